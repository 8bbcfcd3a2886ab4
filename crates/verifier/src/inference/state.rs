//! What inference knows at one instruction, and how two paths' knowledge is joined.

use std::collections::BTreeSet;

use crate::class::ClassContext;
use crate::error::{Checked, ensure, fault};
use crate::frame::Frame;
use crate::types::Type;

#[derive(Clone, PartialEq)]
pub(super) struct Subroutine {
    pub entry: u32,
    /// The locals that have been read or written since the `jsr`.
    pub touched: BTreeSet<usize>,
}

#[derive(Default)]
pub(super) struct State {
    pub frame: Frame,
    /// Those that every path is inside, outermost first.
    pub subroutines: Vec<Subroutine>,
    /// Whether the constructor of `this` may have thrown.
    pub cannot_return: bool,
}

impl State {
    fn stack<'s>(&'s self, caught: &'s Option<Type>) -> &'s [Type] {
        if caught.is_some() { caught.as_slice() } else { &self.frame.stack }
    }

    pub fn copy_from(&mut self, other: &Self, caught: Option<Type>) {
        self.frame.set(&other.frame.locals, other.stack(&caught), other.frame.is_this_uninitialized);
        self.subroutines.clone_from(&other.subroutines);
        self.cannot_return = other.cannot_return;
    }

    pub fn touch(&mut self, slot: usize) {
        self.subroutines.iter_mut().for_each(|subroutine| _ = subroutine.touched.insert(slot));
    }

    /// No uninitialised object passes into or out of a subroutine.
    pub fn forget_new_objects(&mut self) {
        let slots = self.frame.locals.iter_mut().chain(&mut self.frame.stack);
        slots.filter(|slot| slot.is_new()).for_each(|slot| *slot = Type::TOP);
    }

    pub fn leave_subroutine(&mut self, entry: u32, at_call: &Self) -> Checked {
        let depth = self.subroutines.iter().rposition(|subroutine| subroutine.entry == entry);
        let depth = depth.ok_or_else(|| fault!("Illegal return from subroutine"))?;
        for slot in 0..self.frame.locals.len().max(at_call.frame.locals.len()) {
            let source = if self.subroutines[depth].touched.contains(&slot) { &self.frame } else { &at_call.frame };
            self.frame.set_local(slot, source.local(slot));
        }
        self.subroutines.truncate(depth);
        Ok(())
    }

    /// Widens this state to cover `other` too. Returns whether it changed.
    pub fn absorb(&mut self, other: &Self, caught: Option<Type>, class: &mut ClassContext<'_>) -> Checked<bool> {
        let mut changed = absorb_stack(&mut self.frame.stack, other.stack(&caught), class)?;
        changed |= absorb_locals(&mut self.frame.locals, &other.frame.locals, class)?;
        changed |= absorb_subroutines(&mut self.subroutines, &other.subroutines);
        for (flag, other) in [
            (&mut self.frame.is_this_uninitialized, other.frame.is_this_uninitialized),
            (&mut self.cannot_return, other.cannot_return),
        ] {
            changed |= other && !std::mem::replace(flag, true);
        }
        Ok(changed)
    }
}

fn absorb_stack(stack: &mut [Type], other: &[Type], class: &mut ClassContext<'_>) -> Checked<bool> {
    ensure!(stack.len() == other.len(), "Inconsistent stack height {} != {}", other.len(), stack.len());
    if class.first_misfit(other.iter().zip(&*stack).rev())?.is_none() {
        return Ok(false);
    }
    for (slot, &value) in stack.iter_mut().zip(other).rev() {
        *slot = class.merge(*slot, value)?;
        ensure!(*slot != Type::TOP, "Mismatched stack types");
    }
    Ok(true)
}

fn absorb_locals(locals: &mut Vec<Type>, other: &[Type], class: &mut ClassContext<'_>) -> Checked<bool> {
    let is_shortened = other.len() < locals.len();
    locals.truncate(other.len());
    let Some(first) = class.first_misfit(other.iter().zip(&*locals))? else { return Ok(is_shortened) };
    for (slot, &value) in locals.iter_mut().zip(other).skip(first) {
        *slot = class.merge(value, *slot)?;
    }
    while locals.pop_if(|last| *last == Type::TOP).is_some() {}
    Ok(true)
}

/// Keeps the subroutines that both are inside, in the same order.
fn absorb_subroutines(subroutines: &mut Vec<Subroutine>, mut others: &[Subroutine]) -> bool {
    let mut changed = false;
    subroutines.retain_mut(|subroutine| {
        let Some(position) = others.iter().position(|other| other.entry == subroutine.entry) else {
            changed = true;
            return false;
        };
        changed |= !others[position].touched.is_subset(&subroutine.touched);
        subroutine.touched.extend(&others[position].touched);
        others = &others[position + 1..];
        true
    });
    changed
}
