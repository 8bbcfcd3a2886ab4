//! The `Reference` objects that the collector has dealt with and the library's handler thread has yet to enqueue.

use ijen_abi::ObjRef;
use parking_lot::{Condvar, Mutex};

use super::{Env, KnownField, Obj, Raw, Reference};
use crate::vm;

static DISCOVERED: KnownField<Reference> = KnownField::new("java/lang/ref/Reference", "discovered");

#[derive(Default)]
pub(crate) struct PendingReferences {
    /// The list is linked through `Reference.discovered`.
    first: Mutex<ObjRef>,
    added: Condvar,
}

impl PendingReferences {
    pub(super) fn add(&self, env: &Env<'_>, references: &[ObjRef]) {
        let mut first = self.first.lock();
        for &reference in references {
            // SAFETY: the collector has just reported the one, and keeps the other current.
            let (object, next) = unsafe { (Raw::new(env, reference), Raw::nullable(env, *first)) };
            DISCOVERED.set_raw(object, next);
            *first = reference;
        }
        if !references.is_empty() {
            self.added.notify_all();
        }
    }

    pub(super) fn visit(&self, visit: &mut dyn FnMut(&mut ObjRef)) {
        visit(&mut self.first.lock());
    }
}

impl<'s> Env<'s> {
    pub fn has_pending_references(&self) -> bool {
        !vm().pending_references.first.lock().is_null()
    }

    pub fn take_pending_references(&self) -> Option<Obj<'s>> {
        // SAFETY: the collector keeps the root current.
        unsafe { self.adopt(std::mem::take(&mut *vm().pending_references.first.lock())) }
    }

    pub fn wait_for_pending_references(&mut self) {
        let pending = &vm().pending_references;
        self.blocked(|| pending.added.wait_while(&mut pending.first.lock(), |first| first.is_null()));
    }
}
