//! How deep an instruction is in `synchronized` blocks.

use crate::Code;
use crate::bytecode::{Instruction, decode};

/// The monitors that the code has entered and not left before the instruction at `bci`, on the first path found.
pub fn monitor_depth(code: Code<'_>, bci: u32) -> usize {
    let (mut is_seen, mut pending) = (vec![false; code.bytecode().len()], vec![(0, 0_usize)]);
    while let Some((at, depth)) = pending.pop() {
        if at == bci {
            return depth;
        } else if std::mem::replace(&mut is_seen[at as usize], true) {
            continue;
        }
        // A block's own handler covers its instructions, but so do those around it, which are reached with less.
        pending.extend(code.handlers().filter(|handler| handler.start == at).map(|handler| (handler.target, depth)));
        let (instruction, next) = decode(code.bytecode(), at);
        let depth = match instruction {
            Instruction::MonitorEnter => depth + 1,
            Instruction::MonitorExit => depth.saturating_sub(1),
            _ => depth,
        };
        instruction.for_each_target(|target| pending.push((target, depth)));
        pending.extend(instruction.falls_through().then_some((next, depth)));
    }
    0
}
