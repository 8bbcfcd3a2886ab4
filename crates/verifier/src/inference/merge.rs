//! Assignability and merging for inference (JVMS 4.10.2.2). An interface stands for any object.

use crate::class::ClassContext;
use crate::error::Checked;
use crate::types::Type;

fn is_array_interface(class: Type) -> bool {
    class == Type::CLONEABLE || class == Type::SERIALIZABLE
}

/// An array of primitives is, for comparing depths, an object.
fn without_primitives(array: Type) -> Type {
    if array.element().is_class() { array } else { Type::OBJECT.with_dimensions(array.dimensions() - 1) }
}

impl ClassContext<'_> {
    #[inline]
    pub(super) fn fits(&mut self, value: Type, target: Type) -> Checked<bool> {
        if value == target || target == Type::TOP { Ok(true) } else { self.fits_other(value, target) }
    }

    fn fits_other(&mut self, value: Type, target: Type) -> Checked<bool> {
        if !value.is_object() || !target.is_object() || target == Type::NULL {
            return Ok(false);
        }
        if value == Type::NULL || target == Type::OBJECT || (value.is_array() && is_array_interface(target)) {
            return Ok(true);
        }
        if value.is_class() && target.is_class() {
            return Ok(self.is_interface(target)? || (value != Type::OBJECT && self.is_subclass(value, target)?));
        }
        let (value, element) = (without_primitives(value), target.element());
        if !element.is_class() || value.dimensions() < target.dimensions() {
            Ok(false)
        } else if value.dimensions() == target.dimensions() {
            self.fits(value.element(), element)
        } else {
            Ok(element == Type::OBJECT || is_array_interface(element))
        }
    }

    /// The position of the first value that does not fit its target.
    pub(super) fn first_misfit<'t>(
        &mut self,
        pairs: impl Iterator<Item = (&'t Type, &'t Type)>,
    ) -> Checked<Option<usize>> {
        for (position, (&value, &target)) in pairs.enumerate() {
            if !self.fits(value, target)? {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    /// The type that covers both. `second` is loaded before `first`, which is not loaded if `second` is an interface.
    pub(super) fn merge(&mut self, first: Type, second: Type) -> Checked<Type> {
        if first == second {
            return Ok(first);
        }
        if !first.is_object() || !second.is_object() {
            return Ok(Type::TOP);
        }
        if first == Type::NULL || second == Type::OBJECT {
            return Ok(second);
        }
        if second == Type::NULL || first == Type::OBJECT {
            return Ok(first);
        }
        if first.is_class() && second.is_class() {
            let has_interface = self.is_interface(second)? || self.is_interface(first)?;
            return if has_interface { Ok(Type::OBJECT) } else { self.common_superclass(second, first) };
        }
        if let Some(interface) = [second, first].into_iter().find(|&class| is_array_interface(class)) {
            return Ok(interface);
        }
        let (first, second) = (without_primitives(first), without_primitives(second));
        if first.dimensions() == second.dimensions() {
            return Ok(self.merge(first.element(), second.element())?.with_dimensions(first.dimensions()));
        }
        let shallower = std::cmp::min_by_key(first, second, |array| array.dimensions());
        let is_kept = is_array_interface(shallower.element());
        Ok(if is_kept { shallower } else { Type::OBJECT.with_dimensions(shallower.dimensions()) })
    }
}
