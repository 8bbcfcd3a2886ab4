//! Assignability for type checking (JVMS 4.10.1.2). It loads the target first, and the source only if it must.

use crate::class::ClassContext;
use crate::error::Checked;
use crate::types::Type;

impl ClassContext<'_> {
    #[inline]
    pub(super) fn is_assignable(&mut self, from: Type, to: Type) -> Checked<bool> {
        if from == to || to == Type::TOP { Ok(true) } else { self.is_other_assignable(from, to) }
    }

    fn is_other_assignable(&mut self, mut from: Type, mut to: Type) -> Checked<bool> {
        if from == Type::NULL {
            return Ok(to.is_object());
        }
        while from.is_array() && to.is_array() {
            (from, to) = (from.component(), to.component());
        }
        if !from.is_object() || !to.is_class() {
            return Ok(false);
        }
        Ok(if to == Type::OBJECT {
            true
        } else if self.is_interface(to)? {
            from.is_class() || to == Type::CLONEABLE || to == Type::SERIALIZABLE
        } else {
            from.is_class() && self.is_subclass(from, to)?
        })
    }

    /// Whether a protected member of a superclass may be used on `receiver`.
    pub(super) fn may_reach_protected(&mut self, receiver: Type) -> Checked<bool> {
        let is_bare_object = receiver == Type::OBJECT && self.image.access().is_interface();
        Ok(!is_bare_object && self.is_assignable(receiver, self.current)?)
    }

    #[cold]
    pub(super) fn mismatch(&self, from: Type, to: Type) -> String {
        format!("Type {} is not assignable to {}", self.describe(from), self.describe(to))
    }
}
