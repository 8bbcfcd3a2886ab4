//! Roots that outlive a scope.

use std::ptr::NonNull;

use ijen_abi::ObjRef;
use parking_lot::Mutex;

use super::{Env, Obj, Raw};
use crate::vm;

const CHUNK: usize = 1024;

/// A slot in a [`RootTable`], which holds its object until it is deleted. In a weak table it turns null instead.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Global(NonNull<ObjRef>);

// SAFETY: the slot changes only while the world is stopped.
unsafe impl Send for Global {}
// SAFETY: as above.
unsafe impl Sync for Global {}

impl Global {
    /// # Safety
    /// `slot` must have come from [`Self::slot`], and not have been deleted.
    pub unsafe fn from_slot(slot: NonNull<ObjRef>) -> Self {
        Self(slot)
    }

    pub fn slot(self) -> *mut ObjRef {
        self.0.as_ptr()
    }

    #[inline]
    pub fn raw<'e>(self, env: &'e Env<'_>) -> Option<Raw<'e>> {
        // SAFETY: the collector keeps the slot current, and slots are never unmapped.
        unsafe { Raw::nullable(env, self.0.read()) }
    }

    pub fn get<'s>(self, env: &Env<'s>) -> Option<Obj<'s>> {
        self.raw(env).map(|object| env.handle(object))
    }
}

#[derive(Default)]
struct Slots {
    /// Each is filled up to its capacity and no further, so it never moves.
    chunks: Vec<Vec<ObjRef>>,
    free: Vec<Global>,
    /// The slots that may hold young objects: all that a young collection needs to see.
    young: Vec<Global>,
}

#[derive(Default)]
pub struct RootTable(Mutex<Slots>);

impl RootTable {
    pub fn insert(&self, object: Raw<'_>) -> Global {
        let mut slots = self.0.lock();
        let global = slots.free.pop().unwrap_or_else(|| {
            if slots.chunks.last().is_none_or(|chunk| chunk.len() == CHUNK) {
                slots.chunks.push(Vec::with_capacity(CHUNK));
            }
            let chunk = slots.chunks.last_mut().expect("a chunk was just added");
            chunk.push(ObjRef::NULL);
            Global(NonNull::from(chunk.last_mut().expect("a slot was just added")))
        });
        // SAFETY: the slot is ours and unused.
        unsafe { global.0.write(object.reference()) };
        if vm().heap.is_young(object.reference()) {
            if slots.young.len() == slots.young.capacity() {
                slots.prune_young();
            }
            slots.young.push(global);
        }
        global
    }

    /// # Safety
    /// `global` must be from this table and never used again. The thread must be running.
    pub unsafe fn delete(&self, global: Global) {
        // SAFETY: the caller gives up the slot.
        unsafe { global.0.write(ObjRef::NULL) };
        self.0.lock().free.push(global);
    }

    pub fn contains(&self, slot: *const ObjRef) -> bool {
        self.0.lock().chunks.iter().any(|chunk| chunk.as_ptr_range().contains(&slot))
    }

    pub(crate) fn visit(&self, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
        let mut slots = self.0.lock();
        if includes_old {
            slots.chunks.iter_mut().flatten().for_each(visit);
        } else {
            // SAFETY: the world is stopped.
            slots.young.iter().for_each(|global| visit(unsafe { &mut *global.slot() }));
        }
    }

    /// Called before each collection.
    pub(super) fn prune_young(&self) {
        self.0.lock().prune_young();
    }
}

impl Slots {
    /// A reused slot can be listed twice, and the collector must see it once.
    fn prune_young(&mut self) {
        self.young.retain(|global| {
            // SAFETY: the thread is running, so the slot is current.
            let object = unsafe { global.0.read() };
            !object.is_null() && vm().heap.is_young(object)
        });
        self.young.sort_unstable_by_key(|global| global.0);
        self.young.dedup();
        self.young.reserve(self.young.len());
    }
}
