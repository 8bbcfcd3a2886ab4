/// A general-purpose register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[repr(u8)]
#[rustfmt::skip]
pub enum Reg { Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15 }

impl Reg {
    /// By encoding.
    pub const ALL: [Reg; 16] = {
        use Reg::*;
        [Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15]
    };
}

/// A vector register, 0 to 15.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Xmm(pub u8);

/// The size of an integer operand. Writing 32 bits of a register clears the rest.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Width {
    W8,
    W16,
    W32,
    W64,
}

/// The address `base + (index << shift) + disp`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Mem {
    pub base: Option<Reg>,
    pub index: Option<Reg>,
    pub shift: u8,
    pub disp: i32,
    pub(super) is_patchable: bool,
    /// Whether `disp` is the number of a label.
    pub(super) is_label: bool,
}

impl Mem {
    /// `[disp]`
    pub const fn absolute(disp: i32) -> Self {
        Self { base: None, index: None, shift: 0, disp, is_patchable: false, is_label: false }
    }

    /// `[rip + label]`, for an instruction that has no immediate.
    pub const fn at_label(label: super::Label) -> Self {
        Self { is_label: true, ..Self::absolute(label.0 as i32) }
    }

    /// `[base + disp]`
    pub const fn at(base: Reg, disp: i32) -> Self {
        Self { base: Some(base), ..Self::absolute(disp) }
    }

    /// `[(index << shift) + disp]`
    pub const fn scaled(index: Reg, shift: u8, disp: i32) -> Self {
        Self { index: Some(index), shift, ..Self::absolute(disp) }
    }

    /// `[base + (index << shift) + disp]`
    pub const fn indexed(base: Reg, index: Reg, shift: u8, disp: i32) -> Self {
        Self { base: Some(base), ..Self::scaled(index, shift, disp) }
    }

    pub const fn offset(self, bytes: i32) -> Self {
        Self { disp: self.disp + bytes, ..self }
    }

    /// The same address with a 4-byte displacement, whatever its value.
    pub const fn patchable(self) -> Self {
        Self { is_patchable: true, ..self }
    }
}

/// An immediate that is encoded in four bytes, whatever its value.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Imm32(pub i32);

/// Any operand. An instruction panics on a combination that has no encoding.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Operand {
    Reg(Reg),
    Xmm(Xmm),
    Mem(Mem),
    Imm(i32),
    Imm32(Imm32),
}

macro_rules! operand_from {
    ($($variant:ident($source:ty)),*) => {$(
        impl From<$source> for Operand {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}
operand_from!(Reg(Reg), Xmm(Xmm), Mem(Mem), Imm(i32), Imm32(Imm32));

/// A condition on the flags. `Below` and `Above` are unsigned, `Less` and `Greater` signed.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[repr(u8)]
#[rustfmt::skip]
pub enum Cond {
    Overflow, NoOverflow, Below, AboveOrEqual, Equal, NotEqual, BelowOrEqual, Above,
    Sign, NoSign, Parity, NoParity, Less, GreaterOrEqual, LessOrEqual, Greater,
}

impl Cond {
    pub const ZERO: Self = Self::Equal;
    pub const NOT_ZERO: Self = Self::NotEqual;
    pub const CARRY: Self = Self::Below;

    #[rustfmt::skip]
    pub const fn negated(self) -> Self {
        use Cond::*;
        [
            NoOverflow, Overflow, AboveOrEqual, Below, NotEqual, Equal, Above, BelowOrEqual,
            NoSign, Sign, NoParity, Parity, GreaterOrEqual, Less, Greater, LessOrEqual,
        ][self as usize]
    }
}
