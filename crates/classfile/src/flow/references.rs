//! Which slots of an interpreter frame hold references.
//!
//! A forward analysis with one bit per slot, where merging is intersection: verified code never reads a slot on which
//! two paths disagree. Only the state at the start of each block is kept, and a query replays from there.

use super::{SlotSet, stack_depths, stack_effect};
use crate::bytecode::{Instruction, decode};
use crate::{ClassImage, Code, Kind, Method, descriptor};

/// Straight-line code is cut into blocks of about this many bytes, to bound the cost of a query.
const MAX_REPLAY: u32 = 128;

/// A frame before one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameMap {
    /// Operand slots in use.
    pub depth: u16,
    pub locals: SlotSet,
    /// Slot 0 is the deepest.
    pub operands: SlotSet,
}

impl FrameMap {
    fn push(&mut self, is_reference: bool) {
        self.operands.set(self.depth.into(), is_reference);
        self.depth += 1;
    }

    fn pop(&mut self, slots: u16) {
        for _ in 0..slots {
            self.depth -= 1;
            self.operands.set(self.depth.into(), false);
        }
    }

    fn step(&mut self, instruction: &Instruction<'_>, image: ClassImage<'_>) {
        if let Instruction::Stack(op) = instruction {
            let (pops, pushed) = op.shuffle();
            let popped = [0, 1, 2, 3].map(|slot| self.operands.contains(usize::from(self.depth) - pops + slot));
            self.pop(pops as u16);
            return pushed.iter().for_each(|&slot| self.push(popped[slot]));
        }
        if let Instruction::Store(kind, local) = *instruction {
            (local..local + kind.slots()).for_each(|slot| self.locals.set(slot.into(), kind.is_reference()));
        }
        let effect = stack_effect(instruction, image);
        self.pop(effect.pops);
        (0..effect.pushes).for_each(|_| self.push(effect.result.is_reference()));
    }
}

pub struct ReferenceMaps<'a> {
    code: Code<'a>,
    starts: Box<[u32]>,
    /// The state at each start, all of which the analysis reaches.
    states: Box<[Option<FrameMap>]>,
}

impl<'a> ReferenceMaps<'a> {
    /// `code` is the method's own, or its rewriting without subroutines.
    pub fn compute(method: Method<'_>, code: Code<'a>) -> Self {
        let depths = stack_depths(code);
        let mut starts = vec![0];
        for bci in depths.reachable().skip(1) {
            if depths.is_entry(bci) || starts.last().is_some_and(|last| bci - last >= MAX_REPLAY) {
                starts.push(bci);
            }
        }
        let mut maps = Self { code, states: vec![None; starts.len()].into(), starts: starts.into() };

        let mut entry = maps.empty_frame();
        let receiver = (!method.access().is_static()).then_some(Kind::Reference);
        let mut slot = 0;
        for kind in receiver.into_iter().chain(descriptor::parameter_kinds(method.descriptor())) {
            entry.locals.set(slot, kind.is_reference());
            slot += usize::from(kind.slots());
        }
        let mut is_pending = vec![false; maps.starts.len()];
        maps.merge(0, &entry, &mut is_pending);
        while is_pending.contains(&true) {
            for block in 0..is_pending.len() {
                if std::mem::take(&mut is_pending[block]) {
                    maps.propagate(block, &mut is_pending);
                }
            }
        }
        maps
    }

    /// The frame before the reachable instruction at `bci`.
    pub fn at(&self, bci: u32) -> FrameMap {
        let block = self.block_of(bci);
        let mut frame = self.state(block);
        let mut position = self.starts[block];
        while position < bci {
            let (instruction, next) = decode(self.code.bytecode(), position);
            frame.step(&instruction, self.code.image());
            position = next;
        }
        debug_assert_eq!(position, bci, "no instruction starts here");
        frame
    }

    fn empty_frame(&self) -> FrameMap {
        let (locals, operands) = (self.code.max_locals().into(), self.code.max_stack().into());
        FrameMap { depth: 0, locals: SlotSet::empty(locals), operands: SlotSet::empty(operands) }
    }

    fn block_of(&self, bci: u32) -> usize {
        self.starts.partition_point(|&start| start <= bci) - 1
    }

    fn state(&self, block: usize) -> FrameMap {
        self.states[block].clone().expect("blocks start only at reachable instructions")
    }

    fn merge(&mut self, bci: u32, frame: &FrameMap, is_pending: &mut [bool]) {
        let block = self.block_of(bci);
        is_pending[block] |= match &mut self.states[block] {
            Some(state) => {
                state.locals.combine(&frame.locals, |a, b| a & b)
                    | state.operands.combine(&frame.operands, |a, b| a & b)
            }
            unreached => unreached.replace(frame.clone()).is_none(),
        };
    }

    fn propagate(&mut self, block: usize, is_pending: &mut [bool]) {
        let code = self.code;
        let mut frame = self.state(block);
        let mut bci = self.starts[block];
        // A handler needs to hear again only when a local may have stopped being a reference.
        let mut has_lost_reference = true;
        loop {
            for handler in code.handlers() {
                if handler.start == bci || (has_lost_reference && handler.covers(bci)) {
                    let mut caught = FrameMap { locals: frame.locals.clone(), ..self.empty_frame() };
                    caught.push(true);
                    self.merge(handler.target, &caught, is_pending);
                }
            }
            let (instruction, next) = decode(code.bytecode(), bci);
            frame.step(&instruction, code.image());
            has_lost_reference = matches!(instruction, Instruction::Store(kind, _) if !kind.is_reference());
            instruction.for_each_target(|target| self.merge(target, &frame, is_pending));
            if !instruction.falls_through() {
                return;
            }
            if self.starts.get(block + 1) == Some(&next) {
                return self.merge(next, &frame, is_pending);
            }
            bci = next;
        }
    }
}
