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
//!
//! A sequence changes the flags, its result and the temporaries that it is given, which must differ from each other
//! and from its inputs unless it says otherwise. It falls through on success. If it names a [`Record::At`], it does
//! so once, and returns the offset of that 32-bit field.

mod arithmetic;
mod monitors;
mod objects;
mod types;

use std::mem::offset_of;

pub use arithmetic::*;
use ijen_asm::{Assembler, Imm32, Mem, Operand, Reg, Width, Xmm};
pub use monitors::*;
pub use objects::*;
pub use types::*;

use crate::object::{ARRAY_LENGTH, REFERENCE_SHIFT};
use crate::records::ThreadRecord;

pub const THREAD: Reg = Reg::R15;
pub const FRAME: Reg = Reg::Rbp;
pub const CALLEE: Reg = Reg::Rbx;
pub const RESULT: Reg = Reg::Rax;
/// Holds nothing from one sequence to the next, so a stub may change it.
pub const SCRATCH_VECTOR: Xmm = Xmm(15);
pub const ARGUMENTS: [Reg; 8] = [Reg::Rdi, Reg::Rsi, Reg::Rdx, Reg::Rcx, Reg::R8, Reg::R9, Reg::R12, Reg::R13];

/// A class record or a method record.
#[derive(Clone, Copy, Debug)]
pub enum Record {
    In(Reg),
    At(u32),
}

impl Record {
    fn operand(self) -> Operand {
        match self {
            Self::In(reg) => reg.into(),
            Self::At(address) => Imm32(address as i32).into(),
        }
    }

    /// Where the instruction just emitted names this record.
    fn field(self, a: &Assembler) -> Option<u32> {
        matches!(self, Self::At(_)).then(|| a.last_imm32())
    }

    /// Puts the record's address in `dst`, unless it is there.
    pub fn load(self, a: &mut Assembler, dst: Reg) -> Option<u32> {
        if !matches!(self, Self::In(reg) if reg == dst) {
            a.mov(Width::W32, dst, self.operand());
        }
        self.field(a)
    }
}

/// A field of the current thread: `thread(offset_of!(ThreadRecord, ..))`.
pub const fn thread(offset: usize) -> Mem {
    Mem::at(THREAD, offset as i32)
}

pub const STACK_LIMIT: Mem = thread(offset_of!(ThreadRecord, stack_limit));

pub const fn stub_argument(index: usize) -> Mem {
    thread(offset_of!(ThreadRecord, stub_arguments) + 8 * index)
}

/// What lies `offset` bytes into `object`.
pub const fn field(object: Reg, offset: u32) -> Mem {
    Mem::scaled(object, REFERENCE_SHIFT as u8, offset as i32)
}

pub const fn array_length(array: Reg) -> Mem {
    field(array, ARRAY_LENGTH)
}
