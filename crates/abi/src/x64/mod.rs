//! The calling convention on x86-64, and the instruction sequences that every tier shares.
//!
//! All tiers call alike, so a caller never knows what runs its callee:
//!
//! - `r15` holds the thread and `rbp` the frame. A call keeps no other register.
//! - `rbx` holds the method, and the call is `call [rbx]`.
//! - Arguments go by JVM slot, the receiver first. Slots 0 to 7 are in `rdi`, `rsi`, `rdx`, `rcx`, `r8`, `r9`, `r12`
//!   and `r13`. The rest are 8-byte words on the stack with the last at `[rsp]`, as an operand stack leaves them; the
//!   caller removes them, and the callee copies them before its first safepoint.
//! - A `long` or `double` is in the first of its two slots, and the second is undefined. Floating-point values travel
//!   as their bits. So neither the interpreter nor a method handle needs a signature to pass arguments on.
//! - The result is in `rax`, in the same form.
//! - A reference is zero-extended. The upper half of an `int` or `float` is undefined.
//! - Every frame starts with `push rbp; mov rbp, rsp`. The stack is aligned to 8 bytes only.
