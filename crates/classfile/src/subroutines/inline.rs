//! Gives each `jsr` its own copy of the subroutine that it calls.
//!
//! A routine (the method itself, or a subroutine) is what its entry reaches without following a `jsr`. A copy leaves
//! out the instructions that a caller also reaches: jumping to those is how `break` or an exception leaves a subroutine
//! early. `jsr` becomes `aconst_null; goto`, and `ret` becomes `goto`.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Output, Subroutines};
use crate::bytecode::{Instruction, Label, Opcode, decode};

/// `None` if the copies do not fit or would never end.
pub(super) fn rewrite(output: Output<'_>, found: &Subroutines) -> Option<Box<[u8]>> {
    let returning = found.returns.values().copied().collect();
    let mut inliner = Inliner { output, found, returning, routines: BTreeMap::new(), instances: Vec::new(), size: 0 };
    inliner.instantiate(0, None)?;
    let mut instance = 0;
    while instance < inliner.instances.len() {
        inliner.write(instance)?;
        instance += 1;
    }
    let code = inliner.output.code;
    inliner.output.finish(code.max_stack(), code.max_locals())
}

/// Instructions by bci, each with the bci that follows it.
type Routine<'a> = BTreeMap<u32, (Instruction<'a>, u32)>;

/// One copy of a routine.
struct Instance<'a> {
    entry: u32,
    routine: Rc<Routine<'a>>,
    /// The calling instance, and the bci after its `jsr`.
    caller: Option<(usize, u32)>,
    /// The instructions that this instance writes out.
    labels: BTreeMap<u32, Label>,
}

/// An instance and its callers, innermost first.
fn chain<'i, 'a>(instances: &'i [Instance<'a>], instance: Option<usize>) -> impl Iterator<Item = &'i Instance<'a>> {
    let innermost = instance.map(|instance| &instances[instance]);
    std::iter::successors(innermost, |instance| instance.caller.map(|(caller, _)| &instances[caller]))
}

fn label(instances: &[Instance<'_>], instance: usize, bci: u32) -> Option<Label> {
    chain(instances, Some(instance)).find_map(|owner| owner.labels.get(&bci).copied())
}

struct Inliner<'a, 'f> {
    output: Output<'a>,
    found: &'f Subroutines,
    /// The entries of the subroutines that have a `ret`.
    returning: BTreeSet<u32>,
    routines: BTreeMap<u32, Rc<Routine<'a>>>,
    instances: Vec<Instance<'a>>,
    /// Instructions in all instances. Copies multiply with nesting, so this is checked as it grows.
    size: usize,
}

impl<'a> Inliner<'a, '_> {
    fn routine(&mut self, entry: u32) -> Rc<Routine<'a>> {
        let code = self.output.code;
        let reach = || {
            let mut routine = Routine::new();
            let mut pending = vec![entry];
            while let Some(bci) = pending.pop() {
                let (instruction, next) = decode(code.bytecode(), bci);
                if routine.insert(bci, (instruction, next)).is_some() {
                    continue;
                }
                match instruction {
                    // What follows a call to a subroutine with no `ret` may belong to another routine.
                    Instruction::Jsr(target) => pending.extend(self.returning.contains(&target).then_some(next)),
                    _ => instruction.for_each_target(|target| pending.push(target)),
                }
                pending.extend(instruction.falls_through().then_some(next));
                pending.extend(code.handlers().filter(|handler| handler.covers(bci)).map(|handler| handler.target));
            }
            Rc::new(routine)
        };
        self.routines.entry(entry).or_insert_with(reach).clone()
    }

    /// Returns the label of the new copy's entry.
    fn instantiate(&mut self, entry: u32, caller: Option<(usize, u32)>) -> Option<Label> {
        let (routine, parent) = (self.routine(entry), caller.map(|(instance, _)| instance));
        let is_own = |bci: &u32| !chain(&self.instances, parent).any(|instance| instance.labels.contains_key(bci));
        let own: Vec<u32> = routine.keys().copied().filter(is_own).collect();
        self.size += own.len();
        if self.size > 0xffff || !is_own(&entry) {
            return None;
        }
        let labels = own.into_iter().map(|bci| (bci, self.output.writer.label())).collect();
        self.instances.push(Instance { entry, routine, caller, labels });
        label(&self.instances, self.instances.len() - 1, entry)
    }

    /// A `ret` may leave several subroutines at once.
    fn return_label(&self, instance: usize, ret: u32) -> Option<Label> {
        let entry = *self.found.returns.get(&ret)?;
        let (caller, bci) = chain(&self.instances, Some(instance)).find(|left| left.entry == entry)?.caller?;
        label(&self.instances, caller, bci)
    }

    fn write(&mut self, instance: usize) -> Option<()> {
        let routine = self.instances[instance].routine.clone();
        let own: Vec<(u32, Label)> = self.instances[instance].labels.clone().into_iter().collect();
        for (position, &(bci, here)) in own.iter().enumerate() {
            let (instruction, next) = routine[&bci];
            self.output.begin(bci, here);
            match instruction {
                Instruction::Jsr(entry) => {
                    let callee = self.instantiate(entry, Some((instance, next)))?;
                    self.output.writer.op(Opcode::AconstNull);
                    self.output.goto(callee);
                }
                Instruction::Ret(_) => self.output.goto(self.return_label(instance, bci)?),
                _ => self.output.copy(instruction, [bci, next], |target| label(&self.instances, instance, target))?,
            }
            if instruction.falls_through() && own.get(position + 1).is_none_or(|following| following.0 != next) {
                self.output.goto(label(&self.instances, instance, next)?);
            }
        }
        let end = self.output.writer.here();
        for handler in self.output.code.handlers() {
            let [first, after] = [handler.start, handler.end].map(|limit| own.partition_point(|&(bci, _)| bci < limit));
            if first < after {
                let (end, target) =
                    (own.get(after).map_or(end, |next| next.1), label(&self.instances, instance, handler.target)?);
                self.output.writer.handler(own[first].1, end, target, handler.catch_type);
            }
        }
        Some(())
    }
}
