//! Frame states: what the interpreter needs to take over.

use ijen_classfile::Kind;

use super::{Graph, StateId, Value};
use crate::{MethodId, Resume};

/// One frame, with a link to its caller's.
#[derive(Clone)]
pub struct State {
    pub caller: StateId,
    pub method: MethodId,
    pub bci: u32,
    /// Operand slots in use.
    pub depth: u32,
    /// Its part of [`Graph::state_values`]: locals, operands, and any monitor. Dead slots are none.
    pub slots: std::ops::Range<u32>,
    pub resume: Resume,
    /// Whether this frame or a caller has a handler here, or a monitor to release.
    pub is_protected: bool,
    /// In the innermost frame: the contents of the virtual objects that any of the frames can reach.
    pub objects: Vec<ObjectState>,
}

#[derive(Clone)]
pub struct ObjectState {
    pub object: Value,
    /// Those that are not zero.
    pub fields: Vec<FieldState>,
}

#[derive(Clone, Copy)]
pub struct FieldState {
    pub offset: u32,
    pub kind: Kind,
    pub value: Value,
}

impl Graph {
    pub fn add_state(&mut self, state: State) -> StateId {
        self.states.push(state);
        StateId(self.states.len() as u32 - 1)
    }

    #[inline]
    pub fn slots(&self, state: StateId) -> &[Value] {
        let slots = &self[state].slots;
        &self.state_values[slots.start as usize..slots.end as usize]
    }

    /// `state`, which may be none, and its callers.
    #[inline]
    pub fn frames(&self, state: StateId) -> impl Iterator<Item = StateId> {
        std::iter::successors(state.get(), |&state| self[state].caller.get())
    }

    /// Visits the values that one frame names.
    #[inline]
    pub fn for_each_in_frame(&self, frame: StateId, mut visit: impl FnMut(Value)) {
        self.slots(frame).iter().filter_map(|value| value.get()).for_each(&mut visit);
        self[frame].objects.iter().flat_map(|object| &object.fields).for_each(|field| visit(field.value));
    }

    /// Visits the values that `state` and its callers name.
    #[inline]
    pub fn for_each_in_state(&self, state: StateId, mut visit: impl FnMut(Value)) {
        self.frames(state).for_each(|frame| self.for_each_in_frame(frame, &mut visit));
    }
}
