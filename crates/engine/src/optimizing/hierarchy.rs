//! What the classes that are loaded now allow the compiler to assume.

use ijen_runtime::classes::Dispatch;
use ijen_runtime::{Class, Method};

/// A search gives up on a hierarchy with more classes than this.
const MAX_SEARCHED: usize = 48;

fn is_concrete(class: &Class) -> bool {
    !class.is_interface() && !class.access().is_abstract()
}

/// The answer that `class` and its subtypes all give, of those that can have instances.
fn unanimous<T: PartialEq>(class: &'static Class, answer: impl Fn(&'static Class) -> Option<T>) -> Option<T> {
    if class.is_array() || class.is_object() {
        return None;
    }
    let (mut pending, mut agreed) = (vec![class], None);
    for _ in 0..MAX_SEARCHED {
        let Some(next) = pending.pop() else { return agreed };
        if is_concrete(next) {
            let answer = answer(next)?;
            if agreed.as_ref().is_some_and(|agreed| *agreed != answer) {
                return None;
            }
            agreed = Some(answer);
        }
        pending.extend(next.direct_subtypes());
    }
    None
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

/// An assumption about the subtypes of one class.
#[derive(Clone, Copy)]
pub enum Claim {
    OnlyTarget { method: &'static Method, target: &'static Method },
    OnlyConcrete(&'static Class),
    NoFinalizer,
}

impl Claim {
    pub fn holds(self, class: &'static Class, finalizable: &[&'static Class]) -> bool {
        match self {
            Self::OnlyTarget { method, target } => only_target(class, method) == Some(target),
            Self::OnlyConcrete(subtype) => only_concrete_subtype(class) == Some(subtype),
            Self::NoFinalizer => !finalizable.iter().any(|subtype| subtype.is_subtype_of(class)),
        }
    }

    pub fn survives(self, new_subtype: &'static Class) -> bool {
        match self {
            Self::NoFinalizer => !new_subtype.has_finalizer(),
            _ if !is_concrete(new_subtype) => true,
            Self::OnlyTarget { method, target } => select(new_subtype, method) == Some(target),
            Self::OnlyConcrete(subtype) => subtype == new_subtype,
        }
    }
}
