//! Opcodes, and their decoding into the one normalised form that compilers and analyses match on.

mod decode;
mod opcode;
mod writer;

pub use decode::{Instructions, decode, try_decode};
pub use opcode::Opcode;
pub use writer::{Label, Writer};

use crate::Kind;
use crate::reader::u32_at;

/// An instruction, with its short, wide and numbered forms folded together and its targets absolute.
///
/// A bare `u16` is a local variable slot after a `Kind`, and otherwise a constant pool index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction<'a> {
    Nop,
    NullConst,
    IntConst(i32),
    LongConst(i64),
    FloatConst(f32),
    DoubleConst(f64),
    /// `ldc` and `ldc_w`: one slot.
    Ldc(u16),
    /// `ldc2_w`: two slots.
    Ldc2(u16),
    Load(Kind, u16),
    Store(Kind, u16),
    Increment {
        local: u16,
        delta: i16,
    },
    /// `Byte` serves boolean arrays too.
    ArrayLoad(Kind),
    /// `Byte` serves boolean arrays too.
    ArrayStore(Kind),
    Stack(StackOp),
    /// The count of a shift is an int, whatever the kind.
    Binary(BinaryOp, Kind),
    Negate(Kind),
    /// From, to. `i2b`, `i2c` and `i2s` convert to `Byte`, `Char` and `Short`.
    Convert(Kind, Kind),
    /// Pushes -1, 0 or 1. `unordered` is the result for a NaN, and 0 for `lcmp`.
    Compare {
        kind: Kind,
        unordered: i8,
    },
    If(Condition, u32),
    Goto(u32),
    Jsr(u32),
    /// Returns to the address in this local.
    Ret(u16),
    Switch(Switch<'a>),
    Return(Kind),
    GetStatic(u16),
    PutStatic(u16),
    GetField(u16),
    PutField(u16),
    Invoke(InvokeKind, u16),
    New(u16),
    /// An array of primitives.
    NewArray(Kind),
    /// `anewarray`, with the class of the elements.
    NewReferenceArray(u16),
    MultiNewArray {
        class: u16,
        dimensions: u8,
    },
    ArrayLength,
    Throw,
    CheckCast(u16),
    InstanceOf(u16),
    MonitorEnter,
    MonitorExit,
}

impl Instruction<'_> {
    /// Whether control can pass straight to the next instruction.
    #[inline]
    pub fn falls_through(&self) -> bool {
        use Instruction::*;
        !matches!(self, Goto(_) | Jsr(_) | Ret(_) | Switch(_) | Return(_) | Throw)
    }

    /// Visits each target of a jump. A switch may repeat one.
    #[inline]
    pub fn for_each_target(&self, mut visit: impl FnMut(u32)) {
        match *self {
            Self::If(_, target) | Self::Goto(target) | Self::Jsr(target) => visit(target),
            Self::Switch(switch) => {
                switch.cases().for_each(|(_, target)| visit(target));
                visit(switch.default());
            }
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackOp {
    Pop,
    Pop2,
    Dup,
    DupX1,
    DupX2,
    Dup2,
    Dup2X1,
    Dup2X2,
    Swap,
}

impl StackOp {
    /// How many slots are popped, and which of them are pushed back. Both count from the deepest slot.
    #[inline]
    pub const fn shuffle(self) -> (usize, &'static [usize]) {
        match self {
            Self::Pop => (1, &[]),
            Self::Pop2 => (2, &[]),
            Self::Dup => (1, &[0, 0]),
            Self::DupX1 => (2, &[1, 0, 1]),
            Self::DupX2 => (3, &[2, 0, 1, 2]),
            Self::Dup2 => (2, &[0, 1, 0, 1]),
            Self::Dup2X1 => (3, &[1, 2, 0, 1, 2]),
            Self::Dup2X2 => (4, &[2, 3, 0, 1, 2, 3]),
            Self::Swap => (2, &[1, 0]),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    Ushr,
    And,
    Or,
    Xor,
}

impl BinaryOp {
    pub const fn is_shift(self) -> bool {
        matches!(self, Self::Shl | Self::Shr | Self::Ushr)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Ge,
    Gt,
    Le,
}

impl Comparison {
    pub const fn negated(self) -> Self {
        [Self::Ne, Self::Eq, Self::Ge, Self::Lt, Self::Le, Self::Gt][self as usize]
    }
}

/// What a conditional branch compares. References are compared only with `Eq` and `Ne`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// One int with zero.
    Zero(Comparison),
    /// Two ints.
    Ints(Comparison),
    /// One reference with null.
    Null(Comparison),
    /// Two references.
    References(Comparison),
}

impl Condition {
    pub const fn operands(self) -> u16 {
        match self {
            Self::Zero(_) | Self::Null(_) => 1,
            Self::Ints(_) | Self::References(_) => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InvokeKind {
    Virtual,
    Special,
    Static,
    Interface,
    Dynamic,
}

impl InvokeKind {
    pub const fn has_receiver(self) -> bool {
        !matches!(self, Self::Static | Self::Dynamic)
    }
}

/// A `tableswitch` or `lookupswitch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch<'a> {
    bci: u32,
    default: u32,
    low: Option<i32>,
    /// Offsets for a table; pairs of key and offset for a lookup.
    entries: &'a [u8],
}

impl<'a> Switch<'a> {
    pub fn default(self) -> u32 {
        self.default
    }

    /// The first key of a `tableswitch`, whose keys are consecutive.
    pub fn low(self) -> Option<i32> {
        self.low
    }

    pub fn case_count(self) -> usize {
        self.entries.len() / if self.low.is_some() { 4 } else { 8 }
    }

    /// A key and its target.
    pub fn case(self, position: usize) -> (i32, u32) {
        let (key, at) = match self.low {
            Some(low) => (low + position as i32, 4 * position),
            None => (u32_at(self.entries, 8 * position) as i32, 8 * position + 4),
        };
        (key, self.bci.wrapping_add(u32_at(self.entries, at)))
    }

    /// The keys, which ascend in verified code, and their targets.
    pub fn cases(self) -> impl ExactSizeIterator<Item = (i32, u32)> + Clone + use<'a> {
        (0..self.case_count()).map(move |position| self.case(position))
    }

    pub fn target_for(self, key: i32) -> u32 {
        self.cases().find(|case| case.0 == key).map_or(self.default, |(_, target)| target)
    }
}
