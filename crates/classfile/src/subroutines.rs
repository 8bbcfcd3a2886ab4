//! Rewrites `jsr` and `ret` away, so that nothing that runs or analyses code has to know them.
//!
//! A routine (the method itself, or a subroutine) is what its entry reaches without following a `jsr`. Each `jsr` gets
//! its own copy of the routine it calls, minus the instructions that a caller also reaches: jumping to those is how
//! `break` or an exception leaves a subroutine early. `jsr` becomes `aconst_null; goto`, and `ret` becomes `goto`.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::Code;
use crate::bytecode::{Instruction, Label, Opcode, Writer, try_decode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InlineError {
    #[error("Illegal instruction or target of jump")]
    Malformed,
    #[error("Recursive call to jsr entry")]
    Recursive,
    #[error("Illegal return from subroutine")]
    StrayReturn,
    #[error("Method is over 65535 bytes long once its subroutines are inlined")]
    TooLarge,
}

/// Whether the method has a subroutine. JVMS 4.9.1 forbids them from Java 7 on.
pub fn is_needed(code: Code<'_>) -> bool {
    let bytecode = code.bytecode();
    code.image().version().major < 51
        && [Opcode::Jsr, Opcode::JsrW].iter().any(|&opcode| bytecode.contains(&(opcode as u8)))
        && std::iter::successors(try_decode(bytecode, 0), |&(_, next)| try_decode(bytecode, next))
            .any(|(instruction, _)| matches!(instruction, Instruction::Jsr(_)))
}

/// For the bci of each `ret` that can be reached, the entry of the subroutine that it leaves. Inference finds these.
pub type Returns = BTreeMap<u32, u32>;

/// The body of a `Code` attribute, with the method's handlers and line numbers and no other attribute.
pub fn inline(code: Code<'_>, returns: &Returns) -> Result<Box<[u8]>, InlineError> {
    match Inliner::new(code, returns, false).run() {
        Err(InlineError::TooLarge) => Inliner::new(code, returns, true).run(),
        result => result,
    }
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

struct Inliner<'a> {
    code: Code<'a>,
    returns: &'a Returns,
    /// The entries of the subroutines that have a `ret`.
    returning: BTreeSet<u32>,
    /// Whether every jump takes a 32-bit offset.
    far: bool,
    writer: Writer,
    routines: BTreeMap<u32, Rc<Routine<'a>>>,
    instances: Vec<Instance<'a>>,
    /// Instructions in all instances. Copies multiply with nesting, so this is checked as it grows.
    size: usize,
}

impl<'a> Inliner<'a> {
    fn new(code: Code<'a>, returns: &'a Returns, far: bool) -> Self {
        Self {
            code,
            returns,
            returning: returns.values().copied().collect(),
            far,
            writer: Writer::default(),
            routines: BTreeMap::new(),
            instances: Vec::new(),
            size: 0,
        }
    }

    fn run(mut self) -> Result<Box<[u8]>, InlineError> {
        self.instantiate(0, None)?;
        let mut instance = 0;
        while instance < self.instances.len() {
            self.write(instance)?;
            instance += 1;
        }
        let mut attributes = self.code.attributes();
        let mut names = std::iter::from_fn(|| attributes.next_raw()).map(|(name, _)| name);
        let line_table = names.find(|&name| self.code.image().utf8(name) == b"LineNumberTable").unwrap_or(0);
        let body = self.writer.finish(self.code.max_stack(), self.code.max_locals(), line_table);
        body.map(Into::into).ok_or(InlineError::TooLarge)
    }

    fn reach(&self, entry: u32) -> Result<Routine<'a>, InlineError> {
        let mut routine = Routine::new();
        let mut pending = vec![entry];
        while let Some(bci) = pending.pop() {
            if routine.contains_key(&bci) {
                continue;
            }
            let (instruction, next) = try_decode(self.code.bytecode(), bci).ok_or(InlineError::Malformed)?;
            routine.insert(bci, (instruction, next));
            match instruction {
                // What follows a call to a subroutine with no `ret` may belong to another routine.
                Instruction::Jsr(target) => pending.extend(self.returning.contains(&target).then_some(next)),
                _ => instruction.for_each_target(|target| pending.push(target)),
            }
            pending.extend(instruction.falls_through().then_some(next));
            pending.extend(self.code.handlers().filter(|handler| handler.covers(bci)).map(|handler| handler.target));
        }
        Ok(routine)
    }

    fn routine(&mut self, entry: u32) -> Result<Rc<Routine<'a>>, InlineError> {
        if let Some(routine) = self.routines.get(&entry) {
            return Ok(routine.clone());
        }
        let routine = Rc::new(self.reach(entry)?);
        self.routines.insert(entry, routine.clone());
        Ok(routine)
    }

    /// An instance and its callers, innermost first.
    fn chain(&self, instance: Option<usize>) -> impl Iterator<Item = &Instance<'a>> {
        let innermost = instance.map(|instance| &self.instances[instance]);
        std::iter::successors(innermost, |instance| instance.caller.map(|(caller, _)| &self.instances[caller]))
    }

    fn label(&self, instance: usize, bci: u32) -> Result<Label, InlineError> {
        self.chain(Some(instance)).find_map(|owner| owner.labels.get(&bci).copied()).ok_or(InlineError::Malformed)
    }

    /// Returns the label of the new copy's entry.
    fn instantiate(&mut self, entry: u32, caller: Option<(usize, u32)>) -> Result<Label, InlineError> {
        let parent = caller.map(|(instance, _)| instance);
        if self.chain(parent).any(|instance| instance.entry == entry) {
            return Err(InlineError::Recursive);
        }
        let routine = self.routine(entry)?;
        let is_own = |bci: &u32| !self.chain(parent).any(|instance| instance.labels.contains_key(bci));
        let own: Vec<u32> = routine.keys().copied().filter(is_own).collect();
        self.size += own.len();
        if self.size > 0xffff {
            return Err(InlineError::TooLarge);
        }
        let labels = own.into_iter().map(|bci| (bci, self.writer.label())).collect();
        self.instances.push(Instance { entry, routine, caller, labels });
        self.label(self.instances.len() - 1, entry)
    }

    /// A `ret` may leave several subroutines at once.
    fn return_label(&self, instance: usize, ret: u32) -> Result<Label, InlineError> {
        let left = self.chain(Some(instance)).find(|instance| Some(&instance.entry) == self.returns.get(&ret));
        let (caller, bci) = left.and_then(|left| left.caller).ok_or(InlineError::StrayReturn)?;
        self.label(caller, bci)
    }

    fn goto(&mut self, target: Label) {
        self.writer.branch(if self.far { Opcode::GotoW } else { Opcode::Goto }, target);
    }

    fn write(&mut self, instance: usize) -> Result<(), InlineError> {
        let routine = self.instances[instance].routine.clone();
        let own: Vec<(u32, Label)> = self.instances[instance].labels.clone().into_iter().collect();
        for (position, &(bci, label)) in own.iter().enumerate() {
            let (instruction, next) = routine[&bci];
            let bytes = &self.code.bytecode()[bci as usize..next as usize];
            self.writer.bind(label);
            if let Some(line) = self.code.line_at(bci) {
                self.writer.line(line);
            }
            match instruction {
                Instruction::Jsr(entry) => {
                    let callee = self.instantiate(entry, Some((instance, next)))?;
                    self.writer.op(Opcode::AconstNull);
                    self.goto(callee);
                }
                Instruction::Ret(_) => self.goto(self.return_label(instance, bci)?),
                Instruction::Goto(target) => self.goto(self.label(instance, target)?),
                Instruction::If(_, target) => {
                    self.branch(Opcode::ALL[usize::from(bytes[0])], self.label(instance, target)?)
                }
                Instruction::Switch(switch) => {
                    let cases = switch.cases().map(|(key, target)| Ok((key, self.label(instance, target)?)));
                    let cases = cases.collect::<Result<Vec<_>, _>>()?;
                    let default = self.label(instance, switch.default())?;
                    self.writer.switch(&cases, default);
                }
                _ => {
                    self.writer.bytes(bytes);
                }
            }
            if instruction.falls_through() && own.get(position + 1).is_none_or(|following| following.0 != next) {
                self.goto(self.label(instance, next)?);
            }
        }
        let end = self.writer.here();
        for handler in self.code.handlers() {
            let [first, after] = [handler.start, handler.end].map(|limit| own.partition_point(|&(bci, _)| bci < limit));
            if first < after {
                let target = self.label(instance, handler.target)?;
                self.writer.handler(
                    own[first].1,
                    own.get(after).map_or(end, |next| next.1),
                    target,
                    handler.catch_type,
                );
            }
        }
        Ok(())
    }

    fn branch(&mut self, opcode: Opcode, target: Label) {
        if self.far {
            let (taken, not_taken) = (self.writer.label(), self.writer.label());
            self.writer.branch(opcode, taken).branch(Opcode::Goto, not_taken);
            self.writer.bind(taken).branch(Opcode::GotoW, target).bind(not_taken);
        } else {
            self.writer.branch(opcode, target);
        }
    }
}
