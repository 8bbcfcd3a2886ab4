//! The parts of the System V x86-64 calling convention that Rust cannot express.

use std::arch::naked_asm;

use smallvec::SmallVec;

const INTEGER_REGISTERS: usize = 6;
const FLOAT_REGISTERS: usize = 8;

/// A result of any type: it travels in both `rax` and `xmm0`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Returned {
    pub integer: u64,
    pub float: f64,
}

impl Returned {
    pub const fn of(bits: u64) -> Self {
        Self { integer: bits, float: f64::from_bits(bits) }
    }
}

/// The arguments for a C function whose type is known only at run time.
#[derive(Default)]
pub struct Call {
    /// The integer registers, then the floating-point ones.
    registers: [u64; INTEGER_REGISTERS + FLOAT_REGISTERS],
    integers: usize,
    floats: usize,
    stack: SmallVec<[u64; 8]>,
}

impl Call {
    #[inline]
    pub fn push(&mut self, bits: u64, is_float: bool) {
        let (first, used, room) = if is_float {
            (INTEGER_REGISTERS, &mut self.floats, FLOAT_REGISTERS)
        } else {
            (0, &mut self.integers, INTEGER_REGISTERS)
        };
        if *used < room {
            self.registers[first + *used] = bits;
            *used += 1;
        } else {
            self.stack.push(bits);
        }
    }

    /// # Safety
    /// `function` must take these arguments.
    #[inline]
    pub unsafe fn make(&self, function: usize) -> Returned {
        // SAFETY: the caller vouches for the function.
        unsafe { call(function, self.registers.as_ptr(), self.stack.as_ptr(), self.stack.len()) }
    }
}

#[unsafe(naked)]
unsafe extern "C" fn call(function: usize, registers: *const u64, stack: *const u64, words: usize) -> Returned {
    naked_asm!(
        ".cfi_startproc; push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "mov r11, rdi; mov r10, rsi",
        "test cl, 1; jz 3f; push rax; jmp 3f",
        "2: push qword ptr [rdx + rcx * 8]",
        "3: sub rcx, 1; jae 2b",
        "mov rdi, [r10]; mov rsi, [r10 + 8]; mov rdx, [r10 + 16]",
        "mov rcx, [r10 + 24]; mov r8, [r10 + 32]; mov r9, [r10 + 40]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movq xmm\\n, qword ptr [r10 + 48 + 8 * \\n]; .endr",
        "call r11; leave; .cfi_def_cfa rsp, 8; ret; .cfi_endproc",
    )
}

/// What a `va_list` parameter points to.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    integer_offset: u32,
    float_offset: u32,
    stack: *const u64,
    registers: *const u8,
}

impl VaList {
    /// The bits of the next argument. A `float` arrives as a `double`.
    ///
    /// # Safety
    /// There must be such an argument.
    pub unsafe fn next(&mut self, is_float: bool) -> u64 {
        let (offset, end, step) =
            if is_float { (&mut self.float_offset, 176, 16) } else { (&mut self.integer_offset, 48, 8) };
        // SAFETY: the caller vouches for the argument.
        unsafe {
            if *offset < end {
                *offset += step;
                return self.registers.add((*offset - step) as usize).cast::<u64>().read();
            }
            self.stack = self.stack.add(1);
            self.stack.sub(1).read()
        }
    }
}

/// The body of a naked variadic function. It calls `$target` with the `$named` integer arguments, then a `va_list` in
/// `$register`. The list is at `rsp`, and the registers are saved from `rsp + 32` on.
macro_rules! forward_variadic {
    ($target:path, $named:literal, $register:literal) => {
        std::arch::naked_asm!(
            ".cfi_startproc; sub rsp, 216; .cfi_def_cfa_offset 224",
            "mov [rsp + 48], rdx; mov [rsp + 56], rcx; mov [rsp + 64], r8; mov [rsp + 72], r9",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movaps [rsp + 80 + 16 * \\n], xmm\\n; .endr",
            "mov dword ptr [rsp], {offset}; mov dword ptr [rsp + 4], 48",
            "lea rax, [rsp + 224]; mov [rsp + 8], rax; lea rax, [rsp + 32]; mov [rsp + 16], rax",
            concat!("mov ", $register, ", rsp"),
            "call {target}; add rsp, 216; .cfi_def_cfa_offset 8; ret; .cfi_endproc",
            offset = const 8 * $named,
            target = sym $target,
        )
    };
}
pub(crate) use forward_variadic;

#[cfg(test)]
mod tests {
    use super::*;

    unsafe extern "C" fn weigh(count: usize, _: usize, list: &mut VaList) -> Returned {
        let term = |position| {
            // SAFETY: the test passes that many pairs.
            let (integer, float) = unsafe { (list.next(false), f64::from_bits(list.next(true))) };
            position as u64 * (integer + float as u64)
        };
        Returned::of((1..=count).map(term).sum())
    }

    #[unsafe(naked)]
    unsafe extern "C" fn weigh_variadic() {
        forward_variadic!(weigh, 2, "rdx")
    }

    #[test]
    fn arguments_keep_their_order_past_the_registers() {
        for count in 0..14 {
            let mut call = Call::default();
            [count, 0].into_iter().for_each(|bits| call.push(bits, false));
            for position in 1..=count {
                call.push(position, false);
                call.push((100.0 * position as f64).to_bits(), true);
            }
            // SAFETY: the arguments are those that `weigh` reads.
            let sum = unsafe { call.make(weigh_variadic as *const () as usize) }.integer;
            assert_eq!(sum, (1..=count).map(|position| 101 * position * position).sum());
        }
    }
}
