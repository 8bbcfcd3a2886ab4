//! Taking over from a baseline frame at a loop header. That frame's slots have no types, so the bytecode must tell.

use ijen_classfile::bytecode::{Instruction, decode};
use ijen_classfile::flow::stack_effect;
use ijen_classfile::{Code, Kind};

use super::Parser;
use crate::Bailout;
use crate::ir::*;

/// The kind as which some path from `bci` first reads `local`.
fn local_kind(code: Code<'_>, bci: u32, local: u16) -> Option<Kind> {
    let mut is_seen = vec![false; code.bytecode().len()];
    let mut pending = vec![bci];
    while let Some(bci) = pending.pop() {
        if std::mem::replace(&mut is_seen[bci as usize], true) {
            continue;
        }
        pending.extend(code.handlers().filter(|handler| handler.covers(bci)).map(|handler| handler.target));
        let (instruction, next) = decode(code.bytecode(), bci);
        match instruction {
            Instruction::Load(kind, read) if read == local => return Some(kind),
            Instruction::Increment { local: read, .. } if read == local => return Some(Kind::Int),
            Instruction::Store(kind, written) if (written..written + kind.slots()).contains(&local) => continue,
            _ => instruction.for_each_target(|target| pending.push(target)),
        }
        pending.extend(instruction.falls_through().then_some(next));
    }
    None
}

/// What some path to `goal` leaves in each operand slot. The second slot of a long or double is `Void`.
fn operand_kinds(code: Code<'_>, goal: u32) -> Option<Vec<Kind>> {
    let mut is_seen = vec![false; code.bytecode().len()];
    let mut pending = vec![(0, Vec::new())];
    while let Some((bci, mut kinds)) = pending.pop() {
        if bci == goal {
            return Some(kinds);
        }
        if std::mem::replace(&mut is_seen[bci as usize], true) {
            continue;
        }
        let handlers = code.handlers().filter(|handler| handler.covers(bci));
        pending.extend(handlers.map(|handler| (handler.target, vec![Kind::Reference])));
        let (instruction, next) = decode(code.bytecode(), bci);
        let effect = stack_effect(&instruction, code.image());
        let popped = kinds.split_off(kinds.len() - usize::from(effect.pops));
        match instruction {
            Instruction::Stack(op) => kinds.extend(op.shuffle().1.iter().map(|&position| popped[position])),
            _ => kinds.extend(&[effect.result.on_stack(), Kind::Void][..effect.pushes.into()]),
        }
        instruction.for_each_target(|target| pending.push((target, kinds.clone())));
        pending.extend(instruction.falls_through().then_some((next, kinds)));
    }
    None
}

impl Parser<'_, '_> {
    /// The one argument is the address of the locals, the operands and the monitor.
    pub(super) fn enter_loop(&mut self, bci: u32) -> Result<(), Bailout> {
        const UNTYPED: Bailout = Bailout("a slot of its frame has no type");
        let code = self.scope.code;
        let mut kinds = vec![Kind::Void; self.scope.locals()];
        for slot in self.scope.analysis.liveness.at(bci).iter() {
            if slot == 0 || kinds[slot - 1].slots() < 2 {
                kinds[slot] = local_kind(code, bci, slot as u16).ok_or(UNTYPED)?;
            }
        }
        kinds.extend(operand_kinds(code, bci).ok_or(UNTYPED)?);

        let buffer = self.b.append(Op::Parameter(0, 1), Ty::Long, &[], StateId::NONE);
        let mut read = |slot: usize, kind| {
            let address = [self.b.null(), self.b.with_constant(Op::Add, buffer, 8 * slot as i64)];
            self.b.load(Address::Raw(None), kind, &address)
        };
        for (slot, &kind) in kinds.iter().enumerate().filter(|&(_, &kind)| kind != Kind::Void) {
            self.scope.slots[slot] = read(slot, kind);
        }
        self.scope.top = kinds.len();
        if self.scope.info.definition.access().is_synchronized() {
            self.scope.monitor = read(kinds.len(), Kind::Reference);
        }
        Ok(())
    }
}
