//! Verification by type inference (JVMS 4.10.2), for class files without stack maps.
//!
//! A state is kept for the start of each block. Sweeps run through the changed blocks in the order of the code until
//! none is left. The order matters, because merging two types loads them. Each `jsr` and `ret` is a block of its own,
//! since a return combines the states at both.

mod constraints;
mod instructions;
mod merge;
mod shared_returns;
mod state;
mod sweeps;

use ijen_classfile::bytecode::{Instruction, decode};
use ijen_classfile::subroutines::Subroutines;
use ijen_classfile::{Code, Method, mutf8};

use crate::class::ClassContext;
use crate::error::{Checked, ensure, fault};
use crate::frame::check_storage;
use crate::layout::{Coverage, Starts};
use crate::types::Type;
use state::State;
use sweeps::Sweeps;

#[derive(Default)]
struct Block {
    bci: u32,
    is_reached: bool,
    state: State,
    /// For a `jsr`, the block of the `ret` that comes back to it.
    ret: Option<usize>,
}

/// Verifies one method after another, in the same buffers.
pub(crate) struct Inferrer<'c, 'a> {
    class: &'c mut ClassContext<'a>,
    starts: Starts,
    coverage: Coverage,
    /// The bcis at which blocks start.
    leaders: Vec<u32>,
    /// Those past the number of leaders are spare.
    blocks: Vec<Block>,
    sweeps: Sweeps,
    /// The slots in the states of all blocks.
    stored_slots: usize,
    /// For each `jsr`: its target, its bci and the next.
    calls: Vec<[u32; 3]>,
    pub found: Subroutines,
    state: State,
    /// The arguments of a call, last first, each with the type of its parameter.
    arguments: Vec<(Type, Type)>,
    return_type: Type,
    bci: u32,
    /// Whether the handlers that cover this instruction have yet to see the locals as they are.
    are_handlers_stale: bool,
}

impl<'c, 'a> Inferrer<'c, 'a> {
    pub fn new(class: &'c mut ClassContext<'a>) -> Self {
        Self {
            class,
            starts: Starts::default(),
            coverage: Coverage::default(),
            leaders: Vec::new(),
            blocks: Vec::new(),
            sweeps: Sweeps::default(),
            stored_slots: 0,
            calls: Vec::new(),
            found: Subroutines::default(),
            state: State::default(),
            arguments: Vec::new(),
            return_type: Type::VOID,
            bci: 0,
            are_handlers_stale: true,
        }
    }

    pub fn method(&mut self, method: Method<'a>, code: Code<'a>) -> Checked {
        self.check_constraints(code).and_then(|()| self.run(method, code)).map_err(|mut fault| {
            let [class, name, descriptor] = [self.class.name, method.name(), method.descriptor()].map(mutf8::to_str);
            fault.message.insert_str(0, &format!("(class: {class}, method: {name} signature: {descriptor}) "));
            fault.locate(self.class.name, method, code, self.bci)
        })
    }

    fn create_blocks(&mut self, code: Code<'_>) {
        self.leaders.retain(|&bci| (bci as usize) < code.bytecode().len());
        self.leaders.sort_unstable();
        self.leaders.dedup();
        self.calls.sort_unstable();
        self.blocks.resize_with(self.blocks.len().max(self.leaders.len()), Block::default);
        for (number, (block, &bci)) in self.blocks.iter_mut().zip(&self.leaders).enumerate() {
            (block.bci, block.is_reached, block.ret) = (bci, false, None);
            self.starts.set_number(bci, number);
        }
        self.sweeps.reset(self.leaders.len());
        self.stored_slots = 0;
    }

    fn run(&mut self, method: Method<'a>, code: Code<'a>) -> Checked {
        self.create_blocks(code);
        self.found = Subroutines::default();
        self.coverage.load(code);
        self.return_type = self.class.enter(method, &mut self.state.frame);
        self.state.subroutines.clear();
        self.state.cannot_return = false;
        self.flow_to(0, None)?;
        while let Some((number, starts_sweep)) = self.sweeps.take() {
            if starts_sweep {
                self.coverage.rewind();
            }
            self.run_block(number, code)?;
        }
        Ok(())
    }

    fn run_block(&mut self, number: usize, code: Code<'a>) -> Checked {
        self.state.copy_from(&self.blocks[number].state, None);
        (self.bci, self.are_handlers_stale) = (self.blocks[number].bci, true);
        loop {
            let (instruction, next) = decode(code.bytecode(), self.bci);
            self.are_handlers_stale |= self.coverage.advance(self.bci);
            if matches!(instruction, Instruction::Jsr(_) | Instruction::Ret(_)) {
                self.state.forget_new_objects();
            }
            self.flow_to_handlers()?;
            self.execute(instruction, code)?;
            ensure!(self.state.frame.stack.len() <= code.max_stack().into(), "Stack size too large");
            if instruction.falls_through() && self.starts.contains(next) && self.starts.number(next).is_none() {
                self.bci = next;
                continue;
            }
            if instruction.falls_through() {
                self.flow_to(next, None)?;
            }
            return match instruction {
                Instruction::If(_, target) | Instruction::Goto(target) => self.flow_to(target, None),
                Instruction::Switch(switch) => {
                    switch.cases().try_for_each(|(_, target)| self.flow_to(target, None))?;
                    self.flow_to(switch.default(), None)
                }
                Instruction::Jsr(entry) => {
                    self.found.calls.insert((entry, next));
                    if let Some(ret) = self.blocks[number].ret {
                        self.sweeps.add(ret);
                    }
                    self.flow_to(entry, None)
                }
                Instruction::Ret(slot) => self.return_to_callers(number, self.state.frame.local(slot.into()).payload()),
                _ => Ok(()),
            };
        }
    }

    fn block_at(&self, bci: u32) -> Checked<usize> {
        self.starts.number(bci).ok_or_else(|| fault!("Falling off the end of the code"))
    }

    /// Merges the state into that of a block, with only `caught` on its stack if that is given.
    fn flow_to(&mut self, bci: u32, caught: Option<Type>) -> Checked {
        let number = self.block_at(bci)?;
        let block = &mut self.blocks[number];
        if !std::mem::replace(&mut block.is_reached, true) {
            self.stored_slots += self.state.frame.locals.len() + self.state.frame.stack.len();
            check_storage(self.stored_slots)?;
            block.state.copy_from(&self.state, caught);
        } else if !block.state.absorb(&self.state, caught, self.class)? {
            return Ok(());
        }
        self.sweeps.add(number);
        Ok(())
    }

    #[inline]
    fn flow_to_handlers(&mut self) -> Checked {
        if std::mem::take(&mut self.are_handlers_stale) {
            for position in (0..self.coverage.count()).rev() {
                let handler = self.coverage.get(position);
                let caught = self.class.caught(handler.catch_type);
                self.flow_to(handler.target, Some(caught))?;
            }
        }
        Ok(())
    }

    /// JVMS 4.10.2.5: the locals that the subroutine did not touch keep the types they had at each `jsr`.
    fn return_to_callers(&mut self, ret: usize, entry: u32) -> Checked {
        self.found.returns.insert(self.bci, entry);
        let first = self.calls.partition_point(|call| call[0] < entry);
        let count = self.calls[first..].partition_point(|call| call[0] == entry);
        let at_ret = std::mem::take(&mut self.state);
        for position in (first..first + count).rev() {
            let [_, call, next] = self.calls[position];
            let (call, _) = (self.block_at(call)?, self.block_at(next)?);
            let call = &mut self.blocks[call];
            ensure!(*call.ret.get_or_insert(ret) == ret, "Multiple returns to single jsr");
            if call.is_reached {
                self.state.copy_from(&at_ret, None);
                self.state.leave_subroutine(entry, &call.state)?;
                self.flow_to(next, None)?;
            }
        }
        Ok(())
    }
}
