//! An x86-64 encoder with labels.
//!
//! ```
//! use ijen_asm::{Assembler, Cond, Mem, Reg::*, Width::*};
//!
//! let mut a = Assembler::new();
//! let done = a.label();
//! a.mov(W32, Rax, Mem::scaled(Rdi, 3, 4));
//! a.cmp(W32, Rax, 10);
//! a.jump_if_short(Cond::Less, done);
//! a.add(W32, Rax, Rsi);
//! a.bind(done);
//! a.ret();
//! assert_eq!(a.finish().len(), 15);
//! ```
//!
//! The destination comes first, as in Intel's manuals. To leave a field for later patching, pass [`Imm32`] and ask
//! [`Assembler::last_imm32`], or pass [`Mem::patchable`] and ask [`Assembler::last_disp32`].
#![forbid(unsafe_code)]

mod x64;

pub use x64::*;
