//! Filling a class's lookup table, which generated code probes for interface calls and secondary type checks.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use ijen_abi::records::{CLASS_KEY_SHIFT, METHOD_KEY_SHIFT};
use parking_lot::Mutex;

use super::{Class, Method};
use crate::linking::SelectionError;
use crate::memory::metadata::MetaSlice;

const FIRST_LENGTH: usize = 4;
/// Up to this length, a table grows to avoid any collision, since only the first probe is quick.
const COLLISION_FREE_LENGTH: usize = 128;

#[derive(Default)]
pub(super) struct LookupTable {
    /// The last is in use. A thread may still be reading an earlier one.
    generations: Vec<MetaSlice<AtomicU64>>,
    /// Each entry with its hash.
    entries: Vec<(u32, u64)>,
    has_unloadable_key: bool,
}

/// The classes whose tables name one that may die first, so that its address could come to mean another.
static WITH_UNLOADABLE_KEYS: Mutex<Vec<&'static Class>> = Mutex::new(Vec::new());

/// Empties those tables. The world is stopped, so no thread is reading one.
pub(super) fn forget_unloadable_keys() {
    for class in std::mem::take(&mut *WITH_UNLOADABLE_KEYS.lock()) {
        class.record().lookup_mask.store(0, Ordering::Relaxed);
        class.record().lookup_table.store(empty_table(), Ordering::Relaxed);
        *class.lookup_table.lock() = LookupTable::default();
    }
}

/// The table of a class that has none yet: one empty entry.
pub(super) fn empty_table() -> u32 {
    static EMPTY: LazyLock<MetaSlice<AtomicU64>> = LazyLock::new(|| MetaSlice::from_fn(1, |_| AtomicU64::new(0)));
    EMPTY.address()
}

fn probes(table: &[AtomicU64], hash: u32) -> impl Iterator<Item = &AtomicU64> {
    (0..table.len()).map(move |step| &table[(hash as usize / 8 + step) & (table.len() - 1)])
}

/// What a lookup table has been asked about.
#[derive(Clone, Copy)]
pub enum Lookup {
    Supertype(&'static Class),
    Method(&'static Method),
}

impl Class {
    /// Any of them can be unloaded at the next safepoint.
    pub fn lookups(&self) -> Vec<Lookup> {
        // SAFETY: a key is a class, whose value is a truth value, or else a method.
        let lookup = |&(_, entry): &(u32, u64)| unsafe {
            match entry >> 32 {
                0 | 1 => Lookup::Supertype(Class::from_record(entry as u32)),
                _ => Lookup::Method(Method::at(entry as u32)),
            }
        };
        self.lookup_table.lock().entries.iter().map(lookup).collect()
    }

    /// Puts the answer in the table, if there is one.
    pub fn look_up(&'static self, lookup: Lookup) {
        match lookup {
            Lookup::Supertype(other) => _ = self.check_and_remember_subtype(other),
            Lookup::Method(method) => _ = self.select_and_remember(method),
        }
    }

    fn probe(&self, key: u32, shift: u32) -> Option<u32> {
        let mask = self.record().lookup_mask.load(Ordering::Acquire);
        let start = self.record().lookup_table.load(Ordering::Acquire) as usize as *const AtomicU64;
        // SAFETY: tables only grow and are never freed before the class, and the mask is published last.
        let table = unsafe { std::slice::from_raw_parts(start, mask as usize / 8 + 1) };
        let mut entries =
            probes(table, key >> shift).map(|entry| entry.load(Ordering::Relaxed)).take_while(|&entry| entry != 0);
        entries.find(|&entry| entry as u32 == key).map(|entry| (entry >> 32) as u32)
    }

    fn remember(&self, key: u32, shift: u32, value: u32) {
        let mut guard = self.lookup_table.lock();
        if self.probe(key, shift).is_some() {
            return;
        }
        let LookupTable { generations, entries, .. } = &mut *guard;
        let (hash, entry) = (key >> shift, u64::from(value) << 32 | u64::from(key));
        entries.push((hash, entry));
        let insert = |table: &[AtomicU64], (hash, entry): (u32, u64)| {
            let free = probes(table, hash).find(|slot| slot.load(Ordering::Relaxed) == 0);
            free.expect("the table is never full").store(entry, Ordering::Release);
        };
        let suits = |length: usize| {
            let collides = |&(other, _): &(u32, u64)| ((other ^ hash) as usize / 8).is_multiple_of(length);
            2 * entries.len() <= length
                && (length >= COLLISION_FREE_LENGTH || !entries[..entries.len() - 1].iter().any(collides))
        };
        if let Some(table) = generations.last().filter(|table| suits(table.len())) {
            return insert(table, (hash, entry));
        }
        let mut length = generations.last().map_or(FIRST_LENGTH, |table| 2 * table.len());
        while !suits(length) {
            length *= 2;
        }
        let table = MetaSlice::from_fn(length, |_| AtomicU64::new(0));
        entries.iter().for_each(|&entry| insert(&table, entry));
        self.record().lookup_table.store(table.address(), Ordering::Release);
        self.record().lookup_mask.store(8 * (length as u32 - 1), Ordering::Release);
        generations.push(table);
    }

    /// As [`Self::is_subtype_of`], and generated code will find the answer by itself next time.
    pub fn check_and_remember_subtype(&'static self, other: &Self) -> bool {
        if other.record().display_slot != 0 {
            return self.is_subtype_of(other);
        }
        let key = other.record_address();
        if let Some(answer) = self.probe(key, CLASS_KEY_SHIFT) {
            return answer != 0;
        }
        let answer = self.is_subtype_of(other);
        self.remember(key, CLASS_KEY_SHIFT, answer.into());
        if other.is_unloadable() && !std::mem::replace(&mut self.lookup_table.lock().has_unloadable_key, true) {
            WITH_UNLOADABLE_KEYS.lock().push(self);
        }
        answer
    }

    /// Selects the method for a call of an interface's method on an instance of this class.
    pub(crate) fn select_and_remember(
        &'static self,
        method: &'static Method,
    ) -> Result<&'static Method, SelectionError> {
        if let Some(target) = self.probe(method.address(), METHOD_KEY_SHIFT) {
            // SAFETY: the value for a method is a method.
            return Ok(unsafe { Method::at(target) });
        }
        let target = self.select_for_interface(method)?;
        self.remember(method.address(), METHOD_KEY_SHIFT, target.address());
        Ok(target)
    }
}
