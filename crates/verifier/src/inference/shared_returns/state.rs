//! What the pass knows at one instruction, and how two paths' knowledge is joined.

use ijen_classfile::Kind;

use crate::error::{Checked, ensure};
use crate::frame::check_storage;

/// References with the same identity, if it is known, count as the same object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Identity {
    /// It was in this position, among the locals and then the operands, at the start of the block.
    Arrived(u32),
    /// It was pushed or unlocked at this bci.
    Made(u32),
    /// It was locked at this bci.
    Locked(u32),
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Number,
    Reference(Identity),
    /// With the entry of its subroutine, if all paths agree on that.
    Address(Option<u32>),
    Mixed,
}

impl Slot {
    pub fn of(kind: Kind, identity: Identity) -> impl Iterator<Item = Self> {
        let slot = if kind.is_reference() { Self::Reference(identity) } else { Self::Number };
        std::iter::repeat_n(slot, kind.slots().into())
    }

    fn join(self, other: Self, position: u32) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Reference(first), Self::Reference(second)) => {
                let is_known = ![first, second].contains(&Identity::Unknown);
                Self::Reference(if is_known { Identity::Arrived(position) } else { Identity::Unknown })
            }
            (Self::Address(_), Self::Address(_)) => Self::Address(None),
            _ => Self::Mixed,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct State {
    /// Only those that are followed.
    pub locals: Vec<Slot>,
    pub stack: Vec<Slot>,
    /// Those that are held, outermost first, for as long as entries and exits pair up.
    pub monitors: Option<Vec<Slot>>,
}

impl State {
    fn slots(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.locals.iter_mut().chain(&mut self.stack).chain(self.monitors.iter_mut().flatten())
    }

    fn rename(&mut self, object: Slot, identity: Identity) {
        self.slots().filter(|slot| **slot == object).for_each(|slot| *slot = Slot::Reference(identity));
    }

    pub fn lock(&mut self, object: Slot, bci: u32) {
        match (object, &mut self.monitors) {
            (Slot::Reference(Identity::Unknown), _) | (_, None) => {}
            (Slot::Reference(Identity::Locked(_)), _) => self.monitors = None,
            (_, Some(held)) => {
                held.push(object);
                self.rename(object, Identity::Locked(bci));
            }
        }
    }

    pub fn unlock(&mut self, object: Slot, bci: u32) {
        let innermost = self.monitors.as_mut().and_then(Vec::pop);
        if innermost == Some(object) && matches!(object, Slot::Reference(Identity::Locked(_))) {
            self.rename(object, Identity::Made(bci));
        } else {
            self.monitors = None;
        }
    }
}

/// Widens what is `known` to cover `state` too. Returns whether it changed.
pub(super) fn absorb(known: &mut Option<State>, state: &State, stored_slots: &mut usize) -> Checked<bool> {
    let Some(known) = known else {
        for (slot, position) in known.insert(state.clone()).slots().zip(0..) {
            if matches!(slot, Slot::Reference(identity) if !matches!(identity, Identity::Locked(_))) {
                *slot = Slot::Reference(Identity::Arrived(position));
            }
            *stored_slots += 1;
        }
        return check_storage(*stored_slots).map(|()| true);
    };
    let depths = [known.stack.len(), state.stack.len()];
    ensure!(depths[0] == depths[1], "paths join with {} and {} operands", depths[0], depths[1]);
    let mut changed =
        known.monitors.take_if(|held| Some(held.len()) != state.monitors.as_ref().map(Vec::len)).is_some();
    let others = state.locals.iter().chain(&state.stack).chain(state.monitors.iter().flatten());
    for ((slot, &other), position) in known.slots().zip(others).zip(0..) {
        changed |= std::mem::replace(slot, slot.join(other, position)) != *slot;
    }
    Ok(changed)
}
