//! Rewrites `jsr` and `ret` away, so that nothing that runs or analyses code has to know them.
//!
//! A routine (the method itself, or a subroutine) is what its entry reaches without following a `jsr`. Each `jsr` gets
//! its own copy of the routine it calls, minus the instructions that a caller also reaches: jumping to those is how
//! `break` or an exception leaves a subroutine early. `jsr` becomes `aconst_null; goto`, and `ret` becomes `goto`.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::bytecode::{Instruction, Label, Opcode, Writer, try_decode};
use crate::{ClassImage, Code, Kind};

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

/// A rewritten method. It keeps its handlers and line numbers, and has no other attribute.
#[derive(Clone, Debug)]
pub struct Inlined(Box<[u8]>);

impl Inlined {
    /// `image` is the class of the original method.
    pub fn code<'a>(&'a self, image: ClassImage<'a>) -> Code<'a> {
        Code::new(image, &self.0)
    }

    /// The bytes to give to [`Code::new`].
    pub fn into_body(self) -> Box<[u8]> {
        self.0
    }
}

pub fn inline(code: Code<'_>) -> Result<Inlined, InlineError> {
    match Inliner::new(code, false).run() {
        Err(InlineError::TooLarge) => Inliner::new(code, true).run(),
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
    /// Whether every jump takes a 32-bit offset.
    far: bool,
    writer: Writer,
    routines: BTreeMap<u32, Rc<Routine<'a>>>,
    instances: Vec<Instance<'a>>,
    /// Instructions in all instances. Copies multiply with nesting, so this is checked as it grows.
    size: usize,
}

impl<'a> Inliner<'a> {
    fn new(code: Code<'a>, far: bool) -> Self {
        Self { code, far, writer: Writer::default(), routines: BTreeMap::new(), instances: Vec::new(), size: 0 }
    }

    fn run(mut self) -> Result<Inlined, InlineError> {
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
        body.map(|body| Inlined(body.into())).ok_or(InlineError::TooLarge)
    }

    /// What `entry` reaches, if control comes back from just the subroutines that `returns` accepts.
    fn reach(&self, entry: u32, mut returns: impl FnMut(u32) -> bool) -> Result<Routine<'a>, InlineError> {
        let mut routine = Routine::new();
        let mut pending = vec![entry];
        while let Some(bci) = pending.pop() {
            if routine.contains_key(&bci) {
                continue;
            }
            let (instruction, next) = try_decode(self.code.bytecode(), bci).ok_or(InlineError::Malformed)?;
            routine.insert(bci, (instruction, next));
            match instruction {
                Instruction::Jsr(target) => {
                    pending.extend(((next as usize) < self.code.bytecode().len() && returns(target)).then_some(next));
                }
                _ => instruction.for_each_target(|target| pending.push(target)),
            }
            pending.extend(instruction.falls_through().then_some(next));
            pending.extend(self.code.handlers().filter(|handler| handler.covers(bci)).map(|handler| handler.target));
        }
        Ok(routine)
    }

    /// Whether a subroutine, or any that it calls, has a `ret`.
    fn reaches_ret(&self, entry: u32) -> bool {
        let mut entries = vec![entry];
        let mut searched = 0;
        while let Some(&entry) = entries.get(searched) {
            searched += 1;
            for (instruction, _) in self.reach(entry, |_| true).unwrap_or_default().into_values() {
                match instruction {
                    Instruction::Ret(_) => return true,
                    Instruction::Jsr(callee) if !entries.contains(&callee) => entries.push(callee),
                    _ => {}
                }
            }
        }
        false
    }

    fn routine(&mut self, entry: u32) -> Result<Rc<Routine<'a>>, InlineError> {
        if let Some(routine) = self.routines.get(&entry) {
            return Ok(routine.clone());
        }
        // What follows a call to a subroutine with no `ret` may belong to another routine.
        let mut has_ret = BTreeMap::new();
        let routine = self.reach(entry, |callee| *has_ret.entry(callee).or_insert_with(|| self.reaches_ret(callee)));
        let routine = Rc::new(routine?);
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

    /// A `ret` may leave several subroutines at once: it returns from the one that stored its address in `local`.
    fn return_label(&self, instance: usize, local: u16) -> Result<Label, InlineError> {
        let stores =
            |instance: &&Instance| instance.routine[&instance.entry].0 == Instruction::Store(Kind::Reference, local);
        let left = self.chain(Some(instance)).find(stores).unwrap_or(&self.instances[instance]);
        let (caller, bci) = left.caller.ok_or(InlineError::StrayReturn)?;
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
                Instruction::Ret(local) => self.goto(self.return_label(instance, local)?),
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
