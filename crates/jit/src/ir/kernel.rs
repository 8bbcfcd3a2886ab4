//! The body of a loop that has been rewritten to do several trips at once.

use ijen_classfile::Kind;

use super::{Op, Ty};

/// The bytes in a vector.
pub const VECTOR_SIZE: usize = 32;

/// Operands are vector registers of the kernel's own, counted from zero. `input` counts the node's inputs.
#[derive(Clone, Copy, Debug)]
pub enum KernelStep {
    /// Comes before the loop.
    Broadcast {
        dst: u8,
        input: usize,
    },
    /// Extends the elements if they are narrower than a lane.
    Load {
        dst: u8,
        input: usize,
        kind: Kind,
    },
    Store {
        src: u8,
        input: usize,
    },
    Arithmetic {
        dst: u8,
        op: Op,
        ty: Ty,
        left: u8,
        right: u8,
    },
    Shift {
        dst: u8,
        op: Op,
        src: u8,
        count: u8,
    },
}

#[derive(Clone, Default, Debug)]
pub struct Kernel {
    /// In bytes.
    pub lane_size: usize,
    pub steps: Vec<KernelStep>,
    pub registers: u8,
    /// The operation that combines the lanes of this register into the node's result.
    pub reduction: Option<(Op, u8)>,
}
