//! Keeps one copy of each subroutine. `jsr` pushes a number, and `ret` switches on it.
//!
//! Every caller's locals now flow to every other's, and a slot may hold a reference for one and a number for another.
//! So each kind of value that a slot ever holds gets a slot of its own, which is cleared on entry.

use std::collections::BTreeMap;

use super::{Output, Subroutines};
use crate::bytecode::{Instruction, Opcode, Writer};
use crate::{Kind, Method, descriptor};

/// `None` if the result does not fit.
pub(super) fn rewrite(mut output: Output<'_>, method: Method<'_>, found: &Subroutines) -> Option<Box<[u8]>> {
    let code = output.code;
    let variable = |bci, instruction| match instruction {
        Instruction::Store(_, slot) if found.address_stores.contains(&bci) => Some((slot, Kind::Int)),
        Instruction::Load(kind, slot) | Instruction::Store(kind, slot) => Some((slot, kind)),
        Instruction::Increment { local: slot, .. } | Instruction::Ret(slot) => Some((slot, Kind::Int)),
        _ => None,
    };

    let (mut slots, mut max_locals) = (BTreeMap::new(), 0u16);
    let receiver = (!method.access().is_static()).then_some(Kind::Reference);
    for kind in receiver.into_iter().chain(descriptor::parameter_kinds(method.descriptor())) {
        slots.insert((max_locals, kind.on_stack()), max_locals);
        max_locals += kind.slots();
    }
    let mut labels = BTreeMap::new();
    for (bci, instruction) in code.instructions() {
        labels.insert(bci, output.writer.label());
        if let Some(key @ (_, kind)) = variable(bci, instruction).filter(|key| !slots.contains_key(key)) {
            slots.insert(key, max_locals);
            access(output.writer.op(opcodes(kind)[0]), opcodes(kind)[2], max_locals);
            max_locals = max_locals.checked_add(kind.slots())?;
        }
    }

    let mut instructions = code.instructions();
    while let Some((bci, instruction)) = instructions.next() {
        let next = instructions.next_bci();
        output.begin(bci, labels[&bci]);
        let (slot, kind) = variable(bci, instruction).map_or((0, Kind::Int), |key| (slots[&key], key.1));
        let ([_, load, store], writer) = (opcodes(kind), &mut output.writer);
        match instruction {
            Instruction::Load(..) => access(writer, load, slot),
            Instruction::Store(..) => access(writer, store, slot),
            Instruction::Increment { delta, .. } => {
                writer.op(Opcode::Wide).op_u16(Opcode::Iinc, slot).bytes(&delta.to_be_bytes());
            }
            Instruction::Jsr(entry) => {
                // A bci is halved to fit `sipush`. Calls are at least three bytes apart.
                writer.op_u16(Opcode::Sipush, (next / 2) as u16);
                output.goto(labels[&entry]);
            }
            Instruction::Ret(_) => {
                let calls = found
                    .returns
                    .get(&bci)
                    .into_iter()
                    .flat_map(|&entry| found.calls.range((entry, 0)..(entry + 1, 0)));
                let cases: Vec<_> = calls.map(|&(_, after)| (after as i32 / 2, labels[&after])).collect();
                access(writer, load, slot);
                // Only an unreachable `ret` has no caller.
                writer.switch(&cases, cases.first().map_or(labels[&bci], |case| case.1));
            }
            _ => output.copy(instruction, [bci, next], |target| labels.get(&target).copied())?,
        }
    }
    labels.insert(code.bytecode().len() as u32, output.writer.here());
    for handler in code.handlers() {
        output.writer.handler(
            labels[&handler.start],
            labels[&handler.end],
            labels[&handler.target],
            handler.catch_type,
        );
    }
    // A `ret` needs one more operand than it did, and clearing a long needs two.
    let max_stack = code.max_stack().checked_add(1)?;
    output.finish(max_stack, max_locals)
}

/// What pushes a zero of this kind, what loads one and what stores one.
fn opcodes(kind: Kind) -> [Opcode; 3] {
    use Opcode::*;
    match kind {
        Kind::Long => [Lconst0, Lload, Lstore],
        Kind::Float => [Fconst0, Fload, Fstore],
        Kind::Double => [Dconst0, Dload, Dstore],
        Kind::Reference => [AconstNull, Aload, Astore],
        _ => [Iconst0, Iload, Istore],
    }
}

fn access(writer: &mut Writer, opcode: Opcode, slot: u16) {
    match u8::try_from(slot) {
        Ok(slot) => writer.op_u8(opcode, slot),
        Err(_) => writer.op(Opcode::Wide).op_u16(opcode, slot),
    };
}
