//! Register allocation: a linear scan over SSA form that splits a value wherever it runs short.
//!
//! Blocks are visited in order, with a table of what each register holds. A live value is in one register, or else in
//! its stack slot. When a register is needed, the value whose next likely use is farthest gives it up. A merge starts
//! with the registers of its most frequent predecessor, so that rare paths pay for the moves; a loop starts with the
//! values that it uses most. Constants are made where they are used. Afterwards each value is stored either once,
//! where it is defined, or each time that it leaves a register, whichever runs less often.

mod checker;
mod edges;
mod liveness;
mod scan;
mod slots;

pub use checker::check;
pub use scan::allocate;
use smallvec::SmallVec;

use crate::Place;
use crate::ir::*;

/// General registers come first, then floating-point ones.
pub const REGISTERS: usize = 32;
pub type Register = u8;
pub type RegisterSet = u32;
pub type RegisterFile = [Value; REGISTERS];

/// What the allocator needs to know of a processor.
pub trait Target {
    const GENERAL: RegisterSet;
    const FLOATING: RegisterSet;

    fn demands(&self, graph: &Graph, node: &Node) -> Demands;
    /// Reports the inputs of `node` that would save a move by being in a certain register.
    fn preferences(&self, graph: &Graph, node: &Node, prefer: impl FnMut(Value, Register));
}

/// What a node asks of the allocator.
#[derive(Clone, Copy, Default)]
pub struct Demands {
    /// Bit `n` is set if input `n` must be in a register.
    pub in_register: u8,
    /// The same, where a constant will also do.
    pub in_register_or_constant: u8,
    /// Changed by the node, and used for none of its inputs.
    pub clobbers: RegisterSet,
    /// For a call, the registers that it keeps after all.
    pub keeps: RegisterSet,
    /// How many general registers it needs for itself.
    pub temps: u8,
    pub output: Output,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Output {
    /// May be the register of an input.
    #[default]
    Any,
    /// Written while the inputs and the frame state are still needed.
    Early,
    Fixed(Register),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Loc {
    Register(Register),
    Slot(Value),
    Constant(Value),
}

#[derive(Debug)]
pub struct Instruction {
    pub node: Value,
    pub inputs: SmallVec<[Loc; 4]>,
    pub output: Register,
    pub temps: SmallVec<[Register; 4]>,
    /// For a node with a frame state, its position in [`Allocation::snapshots`].
    pub snapshot: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub value: Value,
    pub from: Loc,
    pub to: Loc,
}

#[derive(Debug)]
pub enum Step {
    Move(Move),
    Run(Instruction),
}

pub struct Snapshot {
    pub registers: RegisterFile,
    /// At a safepoint, those that are live.
    pub references: Box<[Value]>,
}

#[derive(Default)]
pub struct BlockCode {
    pub steps: Vec<Step>,
    /// Made all at once, before the last step, which is then a goto.
    pub edge_moves: Vec<Move>,
}

pub struct Allocation {
    pub blocks: Vec<BlockCode>,
    pub snapshots: Vec<Snapshot>,
    pub slot_count: u32,
    slots: Vec<u32>,
    /// For each value, whether its slot holds it for all of its life.
    is_stored_early: Vec<bool>,
}

impl Allocation {
    /// `None` for a constant.
    pub fn place(&self, loc: Loc) -> Option<Place> {
        match loc {
            Loc::Register(register) => Some(Place::Register(register)),
            Loc::Slot(value) => Some(Place::Slot(self.slots[value.index()])),
            Loc::Constant(_) => None,
        }
    }

    /// Where a live value is at a snapshot.
    #[inline]
    pub fn find(&self, snapshot: &Snapshot, value: Value) -> Place {
        let slot = Place::Slot(self.slots[value.index()]);
        if self.is_stored_early[value.index()] {
            return slot;
        }
        snapshot
            .registers
            .iter()
            .position(|&held| held == value)
            .map_or(slot, |register| Place::Register(register as u8))
    }

    /// Every copy of every live reference, with the value that it is.
    pub fn references<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = (Value, Place)> + 'a {
        snapshot.references.iter().flat_map(move |&value| {
            let register = snapshot.registers.iter().position(|&held| held == value);
            let is_in_slot = register.is_none() || self.is_stored_early[value.index()];
            let slot = is_in_slot.then(|| Place::Slot(self.slots[value.index()]));
            register
                .map(|register| Place::Register(register as u8))
                .into_iter()
                .chain(slot)
                .map(move |place| (value, place))
        })
    }
}

fn members(mut set: RegisterSet) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as Register);
        set &= set.wrapping_sub(1);
        lowest
    })
}
