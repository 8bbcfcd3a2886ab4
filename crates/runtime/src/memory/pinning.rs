//! Keeping an array where it is while native code uses its elements. Collections go on meanwhile.

use ijen_abi::records::ShapeKind;

use super::{Env, Raw};

impl Env<'_> {
    /// Until as many calls of [`Self::unpin`], or the end of the thread. Refuses all but an array of primitives.
    pub fn pin(&self, array: Raw<'_>) -> bool {
        let is_primitive = array.class().shape().kind == ShapeKind::PrimitiveArray;
        self.thread().pins.borrow_mut().extend(is_primitive.then(|| array.reference()));
        is_primitive
    }

    pub fn unpin(&self, array: Raw<'_>) {
        let mut pins = self.thread().pins.borrow_mut();
        if let Some(index) = pins.iter().rposition(|&pinned| pinned == array.reference()) {
            pins.swap_remove(index);
        }
    }
}
