//! Which locals may still be read, on any path that includes exception handlers.

use smallvec::SmallVec;

use super::{SlotSet, stack_depths};
use crate::Code;
use crate::bytecode::{Instruction, decode};

/// Bytes. Each question reads the rest of a block, so long ones are split.
const MAX_BLOCK_SIZE: u32 = 64;

pub struct Liveness<'a> {
    code: Code<'a>,
    blocks: Box<[Block]>,
}

/// A basic block, all of which the same handlers cover.
struct Block {
    start: u32,
    /// The bci of its last instruction.
    last: u32,
    live_in: SlotSet,
}

impl<'a> Liveness<'a> {
    pub fn compute(code: Code<'a>) -> Self {
        let depths = stack_depths(code);
        let mut boundaries: Vec<u32> = code.handlers().flat_map(|handler| [handler.start, handler.end]).collect();
        boundaries.sort_unstable();
        let mut blocks: Vec<Block> = Vec::new();
        let mut follows_branch = false;
        for bci in depths.reachable() {
            match blocks.last_mut() {
                Some(block)
                    if !follows_branch
                        && bci - block.start < MAX_BLOCK_SIZE
                        && !depths.is_entry(bci)
                        && boundaries.binary_search(&bci).is_err() =>
                {
                    block.last = bci;
                }
                _ => blocks.push(Block { start: bci, last: bci, live_in: SlotSet::empty(code.max_locals().into()) }),
            }
            follows_branch = matches!(decode(code.bytecode(), bci).0, Instruction::If(..));
        }

        let mut liveness = Self { code, blocks: blocks.into() };
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for block in (0..liveness.blocks.len()).rev() {
                let live = liveness.at(liveness.blocks[block].start);
                has_changed |= liveness.blocks[block].live_in.combine(&live, |old, new| old | new);
            }
        }
        liveness
    }

    /// The locals that are live before the reachable instruction at `bci`. A long or double counts as both its slots.
    pub fn at(&self, bci: u32) -> SlotSet {
        let mut live = SlotSet::empty(self.code.max_locals().into());
        let add_live_in = |live: &mut SlotSet, start| {
            live.combine(&self.block_of(start).live_in, |a, b| a | b);
        };
        // Each access to a local in the rest of the block: its slots, and whether it reads them.
        let mut accesses = SmallVec::<[(u16, u16, bool); 32]>::new();
        let (mut position, last) = (bci, self.block_of(bci).last);
        while position <= last {
            let (instruction, next) = decode(self.code.bytecode(), position);
            match instruction {
                Instruction::Load(kind, local) => accesses.push((local, kind.slots(), true)),
                Instruction::Store(kind, local) => accesses.push((local, kind.slots(), false)),
                Instruction::Increment { local, .. } => accesses.push((local, 1, true)),
                _ => instruction.for_each_target(|target| add_live_in(&mut live, target)),
            }
            if position == last && instruction.falls_through() {
                add_live_in(&mut live, next);
            }
            position = next;
        }
        for &(local, slots, is_read) in accesses.iter().rev() {
            (local..local + slots).for_each(|slot| live.set(slot.into(), is_read));
        }
        for handler in self.code.handlers().filter(|handler| handler.covers(bci)) {
            add_live_in(&mut live, handler.target);
        }
        live
    }

    fn block_of(&self, bci: u32) -> &Block {
        &self.blocks[self.blocks.partition_point(|block| block.start <= bci) - 1]
    }
}
