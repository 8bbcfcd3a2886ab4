//! The `Reference` objects that the collector has dealt with and the library's handler thread has yet to enqueue.

use ijen_abi::ObjRef;
use parking_lot::{Condvar, Mutex};

use super::{Env, KnownField, Obj, Raw, Reference};
use crate::vm;

static DISCOVERED: KnownField<Reference> = KnownField::new("java/lang/ref/Reference", "discovered");

/// How many are linked into a list for the handler at a time. It is done on that thread, and not in a pause.
const BATCH: usize = 4096;

#[derive(Default)]
struct Lists {
    /// Those that were young when they were added.
    young: Vec<ObjRef>,
    old: Vec<ObjRef>,
}

impl Lists {
    fn is_empty(&self) -> bool {
        self.young.is_empty() && self.old.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct PendingReferences {
    lists: Mutex<Lists>,
    added: Condvar,
}

impl PendingReferences {
    pub(super) fn add(&self, mut references: Vec<ObjRef>) {
        if !references.is_empty() {
            let mut lists = self.lists.lock();
            lists.young.extend(references.extract_if(.., |reference| vm().heap.is_young(*reference)));
            lists.old.append(&mut references);
            self.added.notify_all();
        }
    }

    pub(super) fn visit(&self, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
        let Lists { young, old } = &mut *self.lists.lock();
        young.iter_mut().chain(if includes_old { &mut old[..] } else { &mut [] }).for_each(visit);
    }
}

impl<'s> Env<'s> {
    pub fn has_pending_references(&self) -> bool {
        !vm().pending_references.lists.lock().is_empty()
    }

    /// Some of them, linked through `Reference.discovered`.
    pub fn take_pending_references(&self) -> Option<Obj<'s>> {
        let Lists { young, old } = &mut *vm().pending_references.lists.lock();
        let (list, mut first) = (if young.is_empty() { old } else { young }, None);
        for reference in list.drain(list.len().saturating_sub(BATCH)..) {
            // SAFETY: the collector keeps the lists current.
            let object = unsafe { Raw::new(self, reference) };
            DISCOVERED.set_raw(object, first.replace(object));
        }
        list.shrink_to(BATCH.max(2 * list.len()).next_power_of_two());
        first.map(|first| self.handle(first))
    }

    pub fn wait_for_pending_references(&mut self) {
        let pending = &vm().pending_references;
        self.blocked(|| pending.added.wait_while(&mut pending.lists.lock(), |lists| lists.is_empty()));
    }
}
