//! A rule that HotSpot adds for a verified method with `jsr`: it must still make sense if all the callers of a
//! subroutine get back the same state.
//!
//! That state includes what other callers left in the locals, so a return address may be lost. It also goes to calls
//! that inference never reached, and so into code that is not verified. Such code cannot run, but it is judged.
//!
//! The pass knows only whether an operand is a number, a reference or a return address. It also pairs monitors, since
//! that decides whether a return or `monitorexit` leads to a handler.

mod state;

use std::collections::BTreeMap;
use std::mem::discriminant;

use ijen_classfile::bytecode::{BinaryOp, Condition, Instruction, decode};
use ijen_classfile::flow::stack_effect;
use ijen_classfile::{Code, Kind, Method, descriptor, mutf8};

use super::Inferrer;
use super::sweeps::Sweeps;
use crate::error::{Checked, ensure, fault};
use crate::layout::{Coverage, Starts};
use state::{Identity, Slot, State, absorb};

#[derive(Default)]
struct Subroutine {
    /// The bci after each call that counts.
    continuations: Vec<u32>,
    /// What all its `ret` instructions give back.
    returned: Option<State>,
}

struct Pass<'p, 'a> {
    code: Code<'a>,
    starts: &'p Starts,
    coverage: &'p mut Coverage,
    sweeps: &'p mut Sweeps,
    bci: &'p mut u32,
    /// The locals that a `ret` names and, if there are monitors to pair, those that `aload` does. In order.
    /// The flag marks a twin, which takes the references that are stored in the local and nothing else.
    followed: Vec<(u16, bool)>,
    has_twins: bool,
    /// By entry.
    subroutines: BTreeMap<u32, Subroutine>,
    blocks: Vec<Option<State>>,
    stored_slots: usize,
    state: State,
    /// Whether the handlers that cover this instruction have yet to see the state as it is.
    are_handlers_stale: bool,
}

impl<'a> Inferrer<'_, 'a> {
    /// The method must be the last that passed inference, whose blocks this uses.
    pub fn check_shared_returns(&mut self, method: Method<'a>, code: Code<'a>) -> Checked {
        let mut pass = Pass {
            code,
            starts: &self.starts,
            coverage: &mut self.coverage,
            sweeps: &mut self.sweeps,
            bci: &mut self.bci,
            followed: Vec::new(),
            has_twins: false,
            subroutines: BTreeMap::new(),
            blocks: vec![None; self.leaders.len()],
            stored_slots: 0,
            state: State::default(),
            are_handlers_stale: true,
        };
        pass.check(method, &self.leaders).map_err(|cause| {
            let name = mutf8::to_str(method.name());
            fault!(Linkage: "Illegal class file encountered. Try running with -Xverify:all in method {name}")
                .because(format!("If each subroutine returns one state to all its callers, {}", cause.message))
                .locate(self.class.name, method, code, self.bci)
        })
    }
}

impl Pass<'_, '_> {
    /// HotSpot gives a twin to a local that `aload` may find no reference in, and starts again. More monitors may then
    /// pair up, so a method with any must pass both ways.
    fn check(&mut self, method: Method<'_>, leaders: &[u32]) -> Checked {
        let has_monitors = self.survey();
        self.run(method, leaders)?;
        if has_monitors {
            self.followed = self.followed.iter().flat_map(|&(local, _)| [(local, false), (local, true)]).collect();
            (self.has_twins, self.stored_slots) = (true, 0);
            self.blocks.fill(None);
            self.subroutines.values_mut().for_each(|subroutine| subroutine.returned = None);
            self.run(method, leaders)?;
        }
        Ok(())
    }

    /// A call counts if it could be reached were every handler entered and every subroutine to return.
    ///
    /// Returns whether the method enters a monitor.
    fn survey(&mut self) -> bool {
        let bytecode = self.code.bytecode();
        let (mut loaded, mut has_monitors) = (Vec::new(), false);
        let mut is_seen = vec![false; bytecode.len()];
        let mut pending: Vec<_> = self.code.handlers().map(|handler| handler.target).chain([0]).collect();
        while let Some(bci) = pending.pop() {
            if is_seen.get_mut(bci as usize).is_none_or(|is_seen| std::mem::replace(is_seen, true)) {
                continue;
            }
            let (instruction, next) = decode(bytecode, bci);
            instruction.for_each_target(|target| pending.push(target));
            pending.extend(instruction.falls_through().then_some(next));
            match instruction {
                Instruction::Jsr(entry) if self.starts.contains(next) => {
                    self.subroutines.entry(entry).or_default().continuations.push(next);
                    pending.push(next);
                }
                Instruction::Ret(local) => self.followed.push((local, false)),
                Instruction::Load(Kind::Reference, local) => loaded.push((local, false)),
                Instruction::MonitorEnter => has_monitors = true,
                _ => {}
            }
        }
        self.followed.extend(loaded.into_iter().filter(|_| has_monitors));
        self.followed.sort_unstable();
        self.followed.dedup();
        has_monitors
    }

    fn run(&mut self, method: Method<'_>, leaders: &[u32]) -> Checked {
        self.sweeps.reset(leaders.len());
        let receiver = (!method.access().is_static()).then_some(Kind::Reference);
        let parameters = receiver.into_iter().chain(descriptor::parameter_kinds(method.descriptor()));
        let parameters: Vec<_> = parameters.flat_map(|kind| Slot::of(kind, Identity::Unknown)).collect();
        let locals = self.followed.iter().map(|&(local, is_twin)| match is_twin {
            true => Slot::Reference(Identity::Unknown),
            false => *parameters.get(usize::from(local)).unwrap_or(&Slot::Mixed),
        });
        self.state = State { locals: locals.collect(), stack: Vec::new(), monitors: Some(Vec::new()) };
        self.flow_to(0)?;
        while let Some((number, starts_sweep)) = self.sweeps.take() {
            if starts_sweep {
                self.coverage.rewind();
            }
            self.state = self.blocks[number].clone().expect("a block waits only once it is reached");
            (*self.bci, self.are_handlers_stale) = (leaders[number], true);
            self.run_block(number)?;
        }
        Ok(())
    }

    fn run_block(&mut self, number: usize) -> Checked {
        loop {
            let (instruction, next) = decode(self.code.bytecode(), *self.bci);
            // The end of a handler for any exception uncovers those after it.
            let covering = self.coverage.count();
            self.are_handlers_stale |= self.coverage.advance(*self.bci) || self.coverage.count() != covering;
            if self.can_throw(instruction) && std::mem::take(&mut self.are_handlers_stale) {
                self.flow_to_handlers()?;
            }
            let was_paired = self.state.monitors.is_some();
            self.execute(instruction)?;
            // An unpaired exit puts the monitors in doubt from the start of its block.
            if instruction == Instruction::MonitorExit && was_paired && self.state.monitors.is_none() {
                self.blocks[number].iter_mut().for_each(|start| start.monitors = None);
                self.sweeps.add(number);
            }
            let mut outcome = Ok(());
            instruction.for_each_target(|target| {
                if outcome.is_ok() {
                    outcome = self.flow_to(target);
                }
            });
            outcome?;
            match instruction {
                Instruction::Ret(local) => return self.return_to_callers(local),
                _ if !instruction.falls_through() => return Ok(()),
                // HotSpot forgives a branch at the very end.
                Instruction::If(..) if !self.starts.contains(next) => return Ok(()),
                _ if self.starts.number(next).is_some() => return self.flow_to(next),
                _ => ensure!(self.starts.contains(next), "control falls off the end of the code"),
            }
            *self.bci = next;
        }
    }

    fn flow_to(&mut self, bci: u32) -> Checked {
        let number = self.starts.number(bci).expect("a block starts at every target");
        if absorb(&mut self.blocks[number], &self.state, &mut self.stored_slots).inspect_err(|_| *self.bci = bci)? {
            self.sweeps.add(number);
            // The first state to arrive is not kept as it is, so it may yet widen what is.
            self.are_handlers_stale = true;
        }
        Ok(())
    }

    fn flow_to_handlers(&mut self) -> Checked {
        let exception = Slot::Reference(Identity::Arrived(self.followed.len() as u32));
        let stack = std::mem::replace(&mut self.state.stack, vec![exception]);
        for position in 0..self.coverage.count() {
            let handler = self.coverage.get(position);
            self.flow_to(handler.target)?;
            if handler.catch_type.is_none() {
                break;
            }
        }
        self.state.stack = stack;
        Ok(())
    }

    fn return_to_callers(&mut self, local: u16) -> Checked {
        let Some(&mut Slot::Address(Some(entry))) = self.local(local, false) else {
            return Err(fault!("local {local} does not hold the return address of just one subroutine"));
        };
        let mut subroutine = self.subroutines.remove(&entry).unwrap_or_default();
        if absorb(&mut subroutine.returned, &self.state, &mut self.stored_slots)? {
            subroutine.continuations.iter().try_for_each(|&bci| self.flow_to(bci))?;
        }
        self.subroutines.insert(entry, subroutine);
        Ok(())
    }

    fn local(&mut self, local: u16, is_for_reference: bool) -> Option<&mut Slot> {
        let position = self.followed.binary_search(&(local, is_for_reference && self.has_twins)).ok()?;
        Some(&mut self.state.locals[position])
    }

    /// Unlike in inference, only these instructions lead to handlers.
    fn can_throw(&self, instruction: Instruction<'_>) -> bool {
        use Instruction::*;
        match instruction {
            Return(_) => self.state.monitors.as_ref().is_none_or(|held| !held.is_empty()),
            MonitorExit => self.state.monitors.as_ref().is_none_or(Vec::is_empty),
            Binary(BinaryOp::Div | BinaryOp::Rem, Kind::Int | Kind::Long) => true,
            Ldc(_) | Ldc2(_) | Invoke(..) | Throw | CheckCast(_) | InstanceOf(_) | MonitorEnter => true,
            GetStatic(_) | PutStatic(_) | GetField(_) | PutField(_) | ArrayLoad(_) | ArrayStore(_) | ArrayLength => {
                true
            }
            New(_) | NewArray(_) | NewReferenceArray(_) | MultiNewArray { .. } => true,
            _ => false,
        }
    }

    fn execute(&mut self, instruction: Instruction<'_>) -> Checked {
        use Instruction as I;
        let effect = stack_effect(&instruction, self.code.image());
        let pops = if instruction == I::Throw { 0 } else { effect.pops.into() };
        let base = self.state.stack.len().checked_sub(pops).ok_or_else(|| fault!("an operand is missing"))?;
        let popped = &self.state.stack[base..];
        let fits = match instruction {
            I::Stack(_) | I::Throw => true,
            I::MonitorEnter | I::MonitorExit if self.state.monitors.is_none() => true,
            I::Store(Kind::Reference, _) => matches!(popped, [Slot::Reference(_) | Slot::Address(_)]),
            _ => {
                let kinds = self.leading_operands(instruction).into_iter();
                let expected =
                    kinds.flat_map(|kind| Slot::of(kind, Identity::Unknown)).chain(std::iter::repeat(Slot::Number));
                popped.iter().zip(expected).all(|(slot, other)| discriminant(slot) == discriminant(&other))
            }
        };
        ensure!(fits, "an operand is of the wrong kind");
        let popped = self.state.stack.split_off(base);
        self.state.stack.extend(Slot::of(effect.result, Identity::Made(*self.bci)));
        match instruction {
            I::Stack(op) => self.state.stack.extend(op.shuffle().1.iter().map(|&position| popped[position])),
            I::Jsr(entry) => self.state.stack[base] = Slot::Address(Some(entry)),
            I::CheckCast(_) => self.state.stack[base] = popped[0],
            I::Load(Kind::Reference, local) => {
                let reference = self.local(local, true).copied().filter(|slot| matches!(slot, Slot::Reference(_)));
                self.state.stack[base] = reference.unwrap_or(Slot::Reference(Identity::Unknown));
            }
            I::Store(_, first) => {
                for (value, local) in popped.into_iter().zip(first..=u16::MAX) {
                    let slot = self.local(local, matches!(value, Slot::Reference(_)));
                    let changed = slot.is_some_and(|slot| std::mem::replace(slot, value) != value);
                    self.are_handlers_stale |= changed;
                }
            }
            I::MonitorEnter | I::MonitorExit => {
                let step = if instruction == I::MonitorEnter { State::lock } else { State::unlock };
                step(&mut self.state, popped[0], *self.bci);
                self.are_handlers_stale = true;
            }
            _ => {}
        }
        // HotSpot gives every method a spare operand.
        ensure!(self.state.stack.len() <= usize::from(self.code.max_stack()) + 1, "the operand stack overflows");
        Ok(())
    }

    /// The kinds that an instruction pops, deepest first. Any after these are numbers.
    fn leading_operands(&self, instruction: Instruction<'_>) -> Vec<Kind> {
        use Instruction::*;
        use Kind::{Int, Reference};
        let descriptor = |index| self.code.image().descriptor_of(index);
        match instruction {
            Return(kind) => vec![kind],
            ArrayStore(kind) => vec![Reference, Int, kind],
            PutStatic(index) => vec![Kind::of(descriptor(index))],
            PutField(index) => vec![Reference, Kind::of(descriptor(index))],
            Invoke(kind, index) => {
                let receiver = kind.has_receiver().then_some(Reference);
                receiver.into_iter().chain(descriptor::parameter_kinds(descriptor(index))).collect()
            }
            If(Condition::Null(_) | Condition::References(_), _) => vec![Reference; 2],
            ArrayLoad(_) | ArrayLength | GetField(_) | CheckCast(_) | InstanceOf(_) => vec![Reference],
            MonitorEnter | MonitorExit => vec![Reference],
            _ => Vec::new(),
        }
    }
}
