//! The parser's position in one method, inlined or not.

use std::rc::Rc;

use ijen_classfile::flow::Liveness;
use ijen_classfile::{Code, Kind};

use super::flow::Flow;
use crate::build::Path;
use crate::ir::*;
use crate::{MethodId, MethodInfo, Resume};

/// What is worked out once for a method, however often it is inlined.
pub struct Analysis<'vm> {
    pub flow: Flow,
    pub liveness: Liveness<'vm>,
}

/// A jump to a block that has not been parsed, or back to a loop header.
pub struct Edge {
    pub path: Path,
    /// Locals, then operands.
    pub slots: Vec<Value>,
}

/// The paths that leave a method, each with its result or exception.
pub type Exits = Vec<(Path, Value)>;

pub struct Scope<'vm> {
    pub method: MethodId,
    pub info: MethodInfo<'vm>,
    pub code: Code<'vm>,
    pub analysis: Rc<Analysis<'vm>>,
    pub caller: StateId,
    pub is_caller_protected: bool,
    /// How many inlined calls lead here, not counting those that were forced.
    pub depth: u32,
    /// Calls of this scope for each call of the root.
    pub frequency: f32,
    pub monitor: Value,

    pub block: usize,
    pub bci: u32,
    pub next: u32,
    /// Locals, then operands. The second slot of a long or double is none.
    pub slots: Vec<Value>,
    pub top: usize,
    /// Popping erases nothing, so until an instruction pushes, the frame before it is still there.
    pub top_before: usize,
    pub state_before: StateId,

    /// For each block, the jumps to it.
    pub arriving: Vec<Vec<Edge>>,
    pub returns: Exits,
    pub unwinds: Exits,
}

impl Scope<'_> {
    pub fn locals(&self) -> usize {
        self.code.max_locals().into()
    }

    pub fn begin(&mut self, bci: u32, next: u32) {
        (self.bci, self.next, self.top_before, self.state_before) = (bci, next, self.top, StateId::NONE);
    }

    pub fn set(&mut self, slot: usize, kind: Kind, value: Value) {
        self.slots[slot..][..kind.slots().into()].copy_from_slice(&[value, Value::NONE][..kind.slots().into()]);
    }

    pub fn push(&mut self, kind: Kind, value: Value) {
        self.set(self.top, kind, value);
        self.top += usize::from(kind.slots());
    }

    pub fn pop(&mut self, kind: Kind) -> Value {
        self.top -= usize::from(kind.slots());
        self.slots[self.top]
    }

    /// The values in the top `slots` slots.
    pub fn pop_slots(&mut self, slots: usize) -> Inputs {
        self.top -= slots;
        self.slots[self.top..][..slots].iter().filter_map(|value| value.get()).collect()
    }

    /// Whether an exception thrown here needs anything from this frame or its inlined callers.
    pub fn is_protected(&self) -> bool {
        self.is_caller_protected
            || self.monitor != Value::NONE
            || self.code.handlers().any(|handler| handler.covers(self.bci))
    }

    /// The state in which the interpreter would execute this instruction.
    pub fn before(&mut self, graph: &mut Graph) -> StateId {
        if self.state_before == StateId::NONE {
            self.state_before = self.state(graph, Resume::Execute, &self.slots[self.locals()..self.top_before]);
        }
        self.state_before
    }

    /// The state during a call, whose arguments have been popped.
    pub fn during_call(&self, graph: &mut Graph, result: Kind) -> StateId {
        self.state(graph, Resume::After(result), &self.slots[self.locals()..self.top])
    }

    pub fn state(&self, graph: &mut Graph, resume: Resume, operands: &[Value]) -> StateId {
        let live = self.analysis.liveness.at(self.bci);
        let start = graph.state_values.len() as u32;
        let is_kept = |slot| resume == Resume::Enter || live.contains(slot);
        let locals = (0..self.locals()).map(|slot| if is_kept(slot) { self.slots[slot] } else { Value::NONE });
        graph.state_values.extend(locals.chain(operands.iter().copied()).chain(self.monitor.get()));
        graph.add_state(State {
            caller: self.caller,
            method: self.method,
            bci: self.bci,
            depth: operands.len() as u32,
            slots: start..graph.state_values.len() as u32,
            resume,
            is_protected: resume != Resume::Enter && self.is_protected(),
            objects: Vec::new(),
        })
    }
}
