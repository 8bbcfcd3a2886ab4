//! Reachability, operand stack depths and jump targets, in one visit to each instruction.

use smallvec::{SmallVec, smallvec};

use super::stack_effect;
use crate::Code;
use crate::bytecode::decode;

// Each bci has one word: the depth in its low half, and these flags.
const REACHABLE: u32 = 1 << 16;
const JUMP_TARGET: u32 = 1 << 17;
const LOOP_HEADER: u32 = 1 << 18;
const HANDLER: u32 = 1 << 19;

#[derive(Clone, Debug)]
pub struct StackDepths(Box<[u32]>);

pub fn stack_depths(code: Code<'_>) -> StackDepths {
    let (bytecode, image) = (code.bytecode(), code.image());
    let mut words = vec![0; bytecode.len()].into_boxed_slice();
    let mut pending: SmallVec<[u32; 32]> = smallvec![0];
    /// Returns whether this is the first arrival.
    fn arrive(word: &mut u32, bits: u32) -> bool {
        std::mem::replace(word, *word | REACHABLE | bits) & REACHABLE == 0
    }
    words[0] = REACHABLE;
    while !pending.is_empty() {
        while let Some(mut bci) = pending.pop() {
            let mut depth = words[bci as usize] & 0xffff;
            loop {
                let (instruction, next) = decode(bytecode, bci);
                let effect = stack_effect(&instruction, image);
                depth = depth - u32::from(effect.pops) + u32::from(effect.pushes);
                instruction.for_each_target(|target| {
                    let flags = if target <= bci { JUMP_TARGET | LOOP_HEADER } else { JUMP_TARGET };
                    if arrive(&mut words[target as usize], flags | depth) {
                        pending.push(target);
                    }
                });
                if !instruction.falls_through() || !arrive(&mut words[next as usize], depth) {
                    break;
                }
                bci = next;
            }
        }
        // Old verifiers ignore dead code, so a handler that guards nothing reachable need not make sense.
        for handler in code.handlers() {
            let target = handler.target as usize;
            if words[target] & HANDLER == 0
                && words[handler.start as usize..handler.end as usize].iter().any(|word| word & REACHABLE != 0)
                && arrive(&mut words[target], HANDLER | 1)
            {
                pending.push(handler.target);
            }
        }
    }
    StackDepths(words)
}

impl StackDepths {
    #[inline]
    fn has(&self, bci: u32, flags: u32) -> bool {
        self.0.get(bci as usize).is_some_and(|word| word & flags != 0)
    }

    /// The slots on the operand stack before the instruction at `bci`, or `None` if no reachable one starts there.
    #[inline]
    pub fn at(&self, bci: u32) -> Option<u16> {
        self.is_reachable(bci).then(|| self.0[bci as usize] as u16)
    }

    #[inline]
    pub fn is_reachable(&self, bci: u32) -> bool {
        self.has(bci, REACHABLE)
    }

    #[inline]
    pub fn is_jump_target(&self, bci: u32) -> bool {
        self.has(bci, JUMP_TARGET)
    }

    #[inline]
    pub fn is_handler_entry(&self, bci: u32) -> bool {
        self.has(bci, HANDLER)
    }

    /// Whether a branch at or after `bci` jumps to it.
    #[inline]
    pub fn is_loop_header(&self, bci: u32) -> bool {
        self.has(bci, LOOP_HEADER)
    }

    /// Whether control can arrive other than from the instruction before.
    #[inline]
    pub fn is_entry(&self, bci: u32) -> bool {
        self.has(bci, JUMP_TARGET | HANDLER)
    }

    /// The bci of each reachable instruction, in order.
    pub fn reachable(&self) -> impl Iterator<Item = u32> {
        (0..self.0.len() as u32).filter(|&bci| self.is_reachable(bci))
    }
}
