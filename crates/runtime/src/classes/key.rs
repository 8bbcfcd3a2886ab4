//! Names for classes that mean the same in another run.
//!
//! A key covers a class's bytes, its place among loaders and modules, and the keys of its supertypes. So whatever
//! follows from those, such as layout, selection and subtyping, is the same for equal keys. No two live classes share
//! a key: a repeat takes the next of a short series.

use std::sync::atomic::{AtomicU64, Ordering};

use hashbrown::HashTable;
use ijen_cache::hash_with;
use parking_lot::RwLock;

use super::Class;
use crate::Env;

const MAX_REPEATS: u64 = 16;
/// Set in a key that holds for this run only.
const PASSING: u64 = 1 << 63;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct ClassKey(pub u64);

impl ClassKey {
    pub fn is_lasting(self) -> bool {
        self.0 & PASSING == 0
    }
}

static CLASSES: RwLock<HashTable<(ClassKey, &'static Class)>> = RwLock::new(HashTable::new());

/// The table of keys, on its way into or out of a boot image.
#[derive(Default)]
pub(crate) struct KeyTable(HashTable<(ClassKey, &'static Class)>);

impl KeyTable {
    pub fn exchange(&mut self) {
        std::mem::swap(&mut self.0, &mut CLASSES.write());
    }
}

fn mix(key: u64, word: u64) -> u64 {
    hash_with(&word.to_le_bytes(), key)
}

impl Class {
    #[inline]
    pub fn key(&self) -> ClassKey {
        ClassKey(self.key.load(Ordering::Relaxed))
    }

    /// The class can be unloaded at the next safepoint.
    pub fn with_key(_: &Env<'_>, key: ClassKey) -> Option<&'static Self> {
        CLASSES.read().find(key.0, |entry| entry.0 == key).map(|entry| entry.1)
    }

    /// `None` if something that it depends on has no lasting key.
    fn content_key(&self, env: &Env<'_>) -> Option<u64> {
        // The whole of the JDK's image is part of the name of every file in the cache.
        let (mut key, component) = (self.content_hash().unwrap_or(self.name_hash), self.component());
        if component.is_some() {
            // Its name may hold the address of a hidden class.
            key = 0;
        }
        let loader = self.loader();
        let standing =
            [loader.is_bootstrap(), loader.is_bootstrap_or_platform(env), loader.is_permanent(), self.is_trusted];
        key = hash_with(&standing.map(u8::from), key);
        key = hash_with(self.module().name().unwrap_or_default().as_bytes(), key);
        if self.is_hidden {
            key = hash_with(&self.name[..self.name.iter().rposition(|&byte| byte == b'+').unwrap_or(0)], key);
        }
        let host = self.nest_host.get().copied().filter(|&host| self.is_hidden && host != self);
        for other in self.superclass.iter().chain(self.direct_interfaces()).chain(&component).chain(&host) {
            let other_key = Some(other.key()).filter(|key| key.is_lasting())?;
            key = mix(key, other_key.0 << 1 | u64::from(other.loader() == loader));
        }
        Some(key)
    }

    /// Its supertypes must have theirs.
    pub(super) fn take_key(&'static self, env: &Env<'_>) {
        static PASSING_KEYS: AtomicU64 = AtomicU64::new(0);
        let content = self.content_key(env);
        let mut classes = CLASSES.write();
        let series = (0..MAX_REPEATS).filter_map(|repeat| Some(mix(content?, repeat) & !PASSING));
        let passing = std::iter::repeat_with(|| mix(0, PASSING_KEYS.fetch_add(1, Ordering::Relaxed)) | PASSING);
        let is_free = |&key: &u64| classes.find(key, |entry| entry.0.0 == key).is_none();
        let key = series.chain(passing).find(is_free).expect("the keys never end");
        self.key.store(key, Ordering::Relaxed);
        classes.insert_unique(key, (ClassKey(key), self), |entry| entry.0.0);
    }

    /// For a class that no table lists.
    pub(super) fn take_passing_key(&self) {
        self.key.store(u64::from(self.record_address()) | PASSING, Ordering::Relaxed);
    }

    pub(super) fn release_key(&self) {
        if let Ok(entry) = CLASSES.write().find_entry(self.key().0, |entry| entry.1 == self) {
            entry.remove();
        }
    }

    /// Every class. Any of them can be unloaded at the next safepoint.
    pub fn all(_: &Env<'_>) -> Vec<&'static Self> {
        CLASSES.read().iter().map(|entry| entry.1).collect()
    }
}
