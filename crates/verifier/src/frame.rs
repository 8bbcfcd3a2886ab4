//! The types in the locals and on the operand stack, and the changes to them that both verifiers make alike.

use ijen_classfile::Kind;
use ijen_classfile::bytecode::{Condition, Instruction, StackOp};

use crate::error::{Checked, ensure};
use crate::types::Type;

/// Frames times locals can reach gigabytes in a method of 64 KiB. This many slots take 256 MiB.
const MAX_STORED_SLOTS: usize = 1 << 25;

pub(crate) fn check_storage(slots: usize) -> Checked {
    ensure!(slots <= MAX_STORED_SLOTS, "Method is too complex: its frames hold over {MAX_STORED_SLOTS} slots");
    Ok(())
}

#[derive(Default)]
pub(crate) struct Frame {
    /// Locals past the end are `Top`.
    pub locals: Vec<Type>,
    pub stack: Vec<Type>,
    pub is_this_uninitialized: bool,
}

impl Frame {
    #[inline]
    pub fn local(&self, slot: usize) -> Type {
        self.locals.get(slot).copied().unwrap_or(Type::TOP)
    }

    #[inline]
    pub fn set_local(&mut self, slot: usize, value: Type) {
        if slot >= self.locals.len() {
            self.locals.resize(slot + 1, Type::TOP);
        }
        self.locals[slot] = value;
    }

    #[inline]
    pub fn set(&mut self, locals: &[Type], stack: &[Type], is_this_uninitialized: bool) {
        locals.clone_into(&mut self.locals);
        stack.clone_into(&mut self.stack);
        self.is_this_uninitialized = is_this_uninitialized;
    }

    /// Gives every copy of an uninitialised object another type.
    pub fn replace(&mut self, object: Type, with: Type) {
        for slots in [&mut self.locals, &mut self.stack] {
            slots.iter_mut().filter(|slot| **slot == object).for_each(|slot| *slot = with);
        }
        self.is_this_uninitialized &= object != Type::UNINITIALIZED_THIS;
    }

    /// `take` judges each popped slot, from the top. Where the stack runs out it gets `None`, which it must refuse.
    #[inline]
    pub fn shuffle<E>(
        &mut self,
        op: StackOp,
        mut take: impl FnMut(Option<Type>, Part) -> Result<(), E>,
    ) -> Result<(), E> {
        use Part::*;
        let parts: &[Part] = match op {
            StackOp::Pop | StackOp::Dup => &[Single],
            StackOp::DupX1 | StackOp::Swap => &[Single, Single],
            StackOp::Pop2 | StackOp::Dup2 => &[Upper, Lower],
            StackOp::DupX2 => &[Single, Upper, Lower],
            StackOp::Dup2X1 => &[Upper, Lower, Single],
            StackOp::Dup2X2 => &[Upper, Lower, Upper, Lower],
        };
        let mut popped = [Type::TOP; 4];
        for (slot, &part) in popped[..parts.len()].iter_mut().rev().zip(parts) {
            let value = self.stack.pop();
            take(value, part)?;
            *slot = value.unwrap_or(Type::TOP);
        }
        self.stack.extend(op.shuffle().1.iter().map(|&position| popped[position]));
        Ok(())
    }
}

/// The role of a slot in a `dup`, `pop` or `swap`. Only an `Upper` one may be the end of a long or double.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Single,
    Upper,
    Lower,
}

/// For an instruction that takes and gives only primitives: what it pops, top first, then what it pushes.
#[inline(always)]
pub(crate) fn primitive_effect(instruction: &Instruction<'_>) -> Option<[Kind; 3]> {
    use Instruction as I;
    use Kind::{Double, Float, Int, Long, Void};
    Some(match *instruction {
        I::Nop | I::Goto(_) => [Void, Void, Void],
        I::IntConst(_) => [Void, Void, Int],
        I::LongConst(_) => [Void, Void, Long],
        I::FloatConst(_) => [Void, Void, Float],
        I::DoubleConst(_) => [Void, Void, Double],
        I::Binary(op, kind) => [if op.is_shift() { Int } else { kind }, kind, kind],
        I::Negate(kind) => [kind, Void, kind],
        I::Convert(from, to) => [from, Void, to.on_stack()],
        I::Compare { kind, .. } => [kind, kind, Int],
        I::If(Condition::Zero(_), _) | I::Switch(_) => [Int, Void, Void],
        I::If(Condition::Ints(_), _) => [Int, Int, Void],
        _ => return None,
    })
}
