//! What the classes that are loaded now allow the compiler to assume.

use ijen_runtime::classes::{ClassKey, Dispatch};
use ijen_runtime::{Class, Method};

/// A search gives up on a hierarchy with more classes than this.
const MAX_SEARCHED: usize = 48;

fn is_concrete(class: &Class) -> bool {
    !class.is_interface() && !class.access().is_abstract()
}

/// Whether `class` and its subtypes all pass, of those that can have instances.
fn all_concrete(class: &'static Class, mut passes: impl FnMut(&'static Class) -> bool) -> bool {
    if class.is_array() || class.is_object() {
        return false;
    }
    let mut pending = vec![class];
    for _ in 0..MAX_SEARCHED {
        let Some(next) = pending.pop() else { return true };
        if is_concrete(next) && !passes(next) {
            return false;
        }
        pending.extend(next.direct_subtypes());
    }
    false
}

/// The answer that they all give.
fn unanimous<T: PartialEq + Copy>(class: &'static Class, answer: impl Fn(&'static Class) -> Option<T>) -> Option<T> {
    let mut agreed = None;
    let agrees = |subtype| answer(subtype).is_some_and(|answer| *agreed.get_or_insert(answer) == answer);
    all_concrete(class, agrees).then_some(agreed).flatten()
}

/// `None` if the call throws.
pub fn select(class: &'static Class, method: &'static Method) -> Option<&'static Method> {
    class
        .is_subtype_of(method.class())
        .then(|| class.select(method).ok())?
        .filter(|target| !target.access().is_abstract())
}

pub fn only_target(class: &'static Class, method: &'static Method) -> Option<&'static Method> {
    let inherited = (method.dispatch() != Dispatch::Interface).then(|| select(class, method)).flatten();
    inherited.filter(|target| !target.is_overridden()).or_else(|| unanimous(class, |subtype| select(subtype, method)))
}

pub fn only_concrete_subtype(class: &'static Class) -> Option<&'static Class> {
    unanimous(class, Some)
}

/// An assumption about the subtypes of one class. It goes by keys, as what it expects may not be loaded yet.
#[derive(Clone, Copy)]
pub enum Claim {
    /// The target is given by its class and its position there.
    OnlyTarget {
        method: &'static Method,
        target: (ClassKey, u16),
    },
    OnlyConcrete(ClassKey),
    NoFinalizer,
}

fn place(method: &Method) -> (ClassKey, u16) {
    (method.class().key(), method.position())
}

impl Claim {
    pub fn holds(self, class: &'static Class, finalizable: &[&'static Class]) -> bool {
        match self {
            Self::NoFinalizer => !finalizable.iter().any(|subtype| subtype.is_subtype_of(class)),
            Self::OnlyTarget { method, target } if only_target(class, method).map(place) == Some(target) => true,
            _ => all_concrete(class, |subtype| self.survives(subtype)),
        }
    }

    pub fn survives(self, new_subtype: &'static Class) -> bool {
        match self {
            Self::NoFinalizer => !new_subtype.has_finalizer(),
            _ if !is_concrete(new_subtype) => true,
            Self::OnlyTarget { method, target } => select(new_subtype, method).map(place) == Some(target),
            Self::OnlyConcrete(subtype) => subtype == new_subtype.key(),
        }
    }
}
