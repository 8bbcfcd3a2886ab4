//! The write barrier, and each thread's buffer of remembered objects.

use std::sync::atomic::Ordering::Relaxed;

use ijen_abi::ObjRef;
use ijen_abi::object::header;
use ijen_abi::records::ThreadRecord;

use crate::Heap;
use crate::object::{Listed, Object, SLOT, shape_of};
use crate::tables::{CARD, Cards};

type Buffer = [ObjRef; 256];

impl Heap {
    /// The whole barrier, after references were stored in `slots` slots of `object`, from the address `first_slot` on.
    ///
    /// # Safety
    /// `object` is an object of this heap, the slots are within it, and `thread` is the caller's own.
    #[inline]
    pub unsafe fn after_store(&self, thread: &ThreadRecord, object: ObjRef, first_slot: usize, slots: usize) {
        // SAFETY: the caller's promise.
        let object = unsafe { Object::at(object) };
        if object.shared_header().load(Relaxed) & header::WATCHED != 0 {
            self.after_watched_store(thread, object, first_slot, slots);
        }
    }

    fn after_watched_store(&self, thread: &ThreadRecord, object: Object, first_slot: usize, slots: usize) {
        if !object.is_carded(shape_of(object.shared_header().load(Relaxed))) {
            // SAFETY: it is an object.
            return unsafe { self.remember(thread, object.reference()) };
        }
        let start = first_slot - object.address();
        debug_assert!(start + slots * SLOT <= object.elements().end);
        for card in start / CARD..(start + slots * SLOT).div_ceil(CARD) {
            Cards(object).dirty(card * CARD);
        }
    }

    /// Stops watching `object` and appends it to the thread's buffer, first making room if that is full or missing.
    ///
    /// # Safety
    /// `object` is an old object of this heap and not a carded array, and `thread` is the caller's own.
    pub unsafe fn remember(&self, thread: &ThreadRecord, object: ObjRef) {
        // SAFETY: the caller's promise.
        unsafe { Object::at(object) }.shared_header().fetch_and(!header::WATCHED, Relaxed);
        if thread.remembered_top.get() == thread.remembered_end.get() {
            let buffer = self.flush_remembered(thread).unwrap_or_else(|| Box::new([ObjRef::NULL; _]));
            let start = Box::into_raw(buffer) as usize;
            thread.remembered_top.set(start);
            thread.remembered_end.set(start + size_of::<Buffer>());
            if let Some(ask) = self.ask_for_collection.filter(|_| self.remembers_too_much()) {
                ask();
            }
        }
        let top = thread.remembered_top.get();
        // SAFETY: the buffer has room.
        unsafe { *(top as *mut ObjRef) = object };
        thread.remembered_top.set(top + SLOT);
    }

    /// Takes the thread's buffer, if it has one, and moves its contents to the remembered set.
    pub(crate) fn flush_remembered(&self, thread: &ThreadRecord) -> Option<Box<Buffer>> {
        let start = thread.remembered_end.take().checked_sub(size_of::<Buffer>())?;
        let count = (thread.remembered_top.take() - start) / SLOT;
        // SAFETY: `remember` made the buffer from a box.
        let buffer = unsafe { Box::from_raw(start as *mut Buffer) };
        // SAFETY: old objects move only in a collection, which has first taken every thread's buffer.
        let objects = buffer[..count].iter().map(|&object| Listed::of(unsafe { Object::at(object) }));
        self.state.lock().spaces.remembered.extend(objects);
        Some(buffer)
    }

    /// Whether so many objects have been stored into that a young collection is due.
    pub fn remembers_too_much(&self) -> bool {
        let spaces = &self.state.lock().spaces;
        spaces.remembered.len() > spaces.remembered_limit
    }
}
