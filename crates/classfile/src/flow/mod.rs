//! Dataflow over one method, which must be verified and free of `jsr` (see [`subroutines`](crate::subroutines)).

mod depths;
mod liveness;
mod monitors;
mod references;
mod slots;

pub use depths::{StackDepths, stack_depths};
pub use liveness::Liveness;
pub use monitors::monitor_depth;
pub use references::{FrameMap, ReferenceMaps};
pub use slots::SlotSet;

use crate::bytecode::Instruction;
use crate::constant::tag;
use crate::{ClassImage, Kind, descriptor};

/// What an instruction does to the operand stack, counted in slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackEffect {
    pub pops: u16,
    pub pushes: u16,
    /// `Void` for [`Instruction::Stack`], which only moves slots.
    pub result: Kind,
}

#[inline(always)]
pub fn stack_effect(instruction: &Instruction<'_>, image: ClassImage<'_>) -> StackEffect {
    use Instruction::*;
    use Kind::{Double, Float, Int, Long, Reference, Void};
    let kind_of = |index| Kind::of(image.descriptor_of(index));
    let (pops, result) = match *instruction {
        Stack(op) => {
            let (pops, pushed) = op.shuffle();
            return StackEffect { pops: pops as u16, pushes: pushed.len() as u16, result: Void };
        }
        Nop | Increment { .. } | Goto(_) | Ret(_) => (0, Void),
        NullConst | New(_) => (0, Reference),
        IntConst(_) | Jsr(_) => (0, Int),
        FloatConst(_) => (0, Float),
        LongConst(_) => (0, Long),
        DoubleConst(_) => (0, Double),
        Ldc(index) | Ldc2(index) => match image.tag(index) {
            tag::INTEGER => (0, Int),
            tag::FLOAT => (0, Float),
            tag::LONG => (0, Long),
            tag::DOUBLE => (0, Double),
            tag::DYNAMIC => (0, kind_of(index)),
            _ => (0, Reference),
        },
        Load(kind, _) => (0, kind),
        Store(kind, _) | Return(kind) => (kind.slots(), Void),
        ArrayLoad(kind) => (2, kind),
        ArrayStore(kind) => (2 + kind.slots(), Void),
        Binary(op, kind) => (kind.slots() + if op.is_shift() { 1 } else { kind.slots() }, kind),
        Negate(kind) => (kind.slots(), kind),
        Convert(from, to) => (from.slots(), to),
        Compare { kind, .. } => (2 * kind.slots(), Int),
        If(condition, _) => (condition.operands(), Void),
        Switch(_) | Throw | MonitorEnter | MonitorExit => (1, Void),
        GetStatic(index) => (0, kind_of(index)),
        PutStatic(index) => (kind_of(index).slots(), Void),
        GetField(index) => (1, kind_of(index)),
        PutField(index) => (1 + kind_of(index).slots(), Void),
        Invoke(kind, index) => {
            let (slots, result) = descriptor::shape(image.descriptor_of(index));
            (slots + u16::from(kind.has_receiver()), result)
        }
        NewArray(_) | NewReferenceArray(_) | CheckCast(_) => (1, Reference),
        MultiNewArray { dimensions, .. } => (dimensions.into(), Reference),
        ArrayLength | InstanceOf(_) => (1, Int),
    };
    StackEffect { pops, pushes: result.slots(), result }
}
