//! Unloading classes (JLS 12.7).
//!
//! A class lives as long as its mirror. The mirror of one that can be unloaded is no root: it is kept alive by its
//! loader, its instances, its frames and its array class's component. A loader in turn keeps alive each other loader
//! whose classes it has been given, so whatever a class has resolved outlives it. After the old space is marked, the classes
//! and loaders that it did not reach are struck from every table and freed.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::{Class, Loader, lookup_table};
use crate::memory::metadata;
use crate::{Env, Global, Raw, Result, World, vm};

/// How many bytes of classes that can be unloaded may pile up before that alone causes a collection.
const FIRST_THRESHOLD: usize = 32 << 20;

/// What a loader brings with it, measured: its objects, tables, package and module, and the first code of its classes.
const LOADER_BYTES: usize = 8 << 10;

/// Whether to print a line for each class that is defined.
pub static LOGS_LOADING: AtomicBool = AtomicBool::new(false);

struct Census {
    /// Each with a weak root for its mirror.
    unloadable: Vec<(&'static Class, Global)>,
    loaders: Vec<&'static Loader>,
    counts: ClassCounts,
    unloadable_bytes: usize,
    threshold: usize,
}

impl Census {
    fn reclaimable_bytes(&self) -> usize {
        self.unloadable_bytes + self.loaders.len() * LOADER_BYTES
    }
}

#[derive(Clone, Copy)]
pub struct ClassCounts {
    pub loaded: u64,
    pub unloaded: u64,
    /// About what the classes that are loaded now take up.
    pub bytes: usize,
}

static CENSUS: Mutex<Census> = Mutex::new(Census {
    unloadable: Vec::new(),
    loaders: Vec::new(),
    counts: ClassCounts { loaded: 0, unloaded: 0, bytes: 0 },
    unloadable_bytes: 0,
    threshold: FIRST_THRESHOLD,
});

pub fn class_counts() -> ClassCounts {
    CENSUS.lock().counts
}

pub(crate) fn register_loader(loader: &'static Loader) {
    CENSUS.lock().loaders.push(loader);
}

pub(super) fn permanent_loaders() -> Vec<&'static Loader> {
    CENSUS.lock().loaders.iter().copied().filter(|loader| loader.is_permanent()).collect()
}

/// The classes of a boot image take none of `-XX:MaxMetaspaceSize`.
pub(crate) fn count_image_classes(count: u64) {
    CENSUS.lock().counts.loaded += count;
}

impl Class {
    pub fn is_unloadable(&self) -> bool {
        self.shape().is_unloadable
    }

    /// Only while the collection that found it dead is ending.
    pub fn is_unloaded(&self) -> bool {
        self.is_unloadable() && self.mirror_reference().is_null()
    }

    /// The class file, and an estimate of what grows beside it.
    fn footprint(&self) -> usize {
        size_of::<Self>() + self.try_image().map_or(0, |image| image.bytes().len() * 3 / 2)
    }

    /// Counts a new class, and roots its mirror.
    pub(super) fn register(&'static self, mirror: Raw<'_>) {
        if LOGS_LOADING.load(Ordering::Relaxed) && self.try_image().is_some() {
            let uptime = vm().started.elapsed().as_secs_f64();
            // A closed stream is no reason to stop the program.
            let _ = writeln!(std::io::stdout(), "[{uptime:.3}s][info][class,load] {self}");
        }
        let mut census = CENSUS.lock();
        census.counts.loaded += u64::from(self.try_image().is_some());
        census.counts.bytes += self.footprint();
        if self.is_unloadable() {
            census.unloadable_bytes += self.footprint();
            census.unloadable.push((self, vm().weak_globals.insert(mirror)));
        } else {
            vm().globals.insert(mirror);
        }
    }
}

impl Env<'_> {
    /// Collects if classes have piled up, since dead ones take little of the heap. Enforces every limit on them.
    pub(super) fn make_room_for_class(&mut self, file_bytes: usize) -> Result<()> {
        let is_over_limit =
            || vm().options.max_metaspace.is_some_and(|limit| class_counts().bytes > limit) || !metadata::has_room();
        let has_piled_up = {
            let mut census = CENSUS.lock();
            let is_due = census.reclaimable_bytes() > census.threshold;
            if is_due {
                census.threshold = usize::MAX;
            }
            is_due
        };
        if is_over_limit() {
            self.collect_garbage();
        } else if has_piled_up {
            self.collect_as(ijen_heap::Collection::Old);
        }
        if is_over_limit() {
            self.collect_all_garbage();
        }
        // A file of nothing but declarations grows the most.
        let has_room = !is_over_limit() && self.find_room(size_of::<Class>() + file_bytes * 8);
        if has_room { Ok(()) } else { Err(self.throw_out_of_memory("Metaspace")) }
    }
}

/// Frees what the collection that has just ended did not reach.
pub(crate) fn unload_dead(env: &Env<'_>, world: &World) {
    let mut census = CENSUS.lock();
    let dead: Vec<_> = census.unloadable.extract_if(.., |(_, mirror)| mirror.raw(env).is_none()).collect();
    let dead_loaders: Vec<_> = census.loaders.extract_if(.., |loader| loader.is_dead(env)).collect();
    for &(class, mirror) in &dead {
        class.release_key();
        class.shape().mirror.store(0, Ordering::Relaxed);
        census.counts.unloaded += u64::from(class.try_image().is_some());
        census.counts.bytes -= class.footprint();
        census.unloadable_bytes -= class.footprint();
        // SAFETY: the root has just left the only list that had it.
        unsafe { vm().weak_globals.delete(mirror) };
    }
    census.threshold = FIRST_THRESHOLD.max(census.reclaimable_bytes() * 5 / 2);
    let live_loaders = census.loaders.clone();
    drop(census);

    let editions: Vec<_> = dead.iter().flat_map(|(class, _)| class.editions()).collect();
    editions.iter().for_each(|edition| edition.shape().mirror.store(0, Ordering::Relaxed));
    let dead: Vec<_> = editions.into_iter().chain(dead.into_iter().map(|(class, _)| class)).collect();
    if !dead.is_empty() {
        vm().executor.classes_unloaded(env, world, &dead);
        lookup_table::forget_unloadable_keys();
        forget_in_relatives(&dead, env);
    }
    if !dead_loaders.is_empty() {
        crate::linking::constraints::forget_dead(env);
        live_loaders.into_iter().chain([vm().boot_loader]).for_each(|loader| loader.forget_dead_modules(env));
    }
    // SAFETY: each came from a box, nothing can reach it, and no table lists it any more.
    unsafe {
        dead.into_iter().for_each(|class| drop(Box::from_raw(std::ptr::from_ref(class).cast_mut())));
        dead_loaders.into_iter().for_each(|loader| loader.free());
    }
    metadata::recover();
}

fn forget_in_relatives(dead: &[&'static Class], env: &Env<'_>) {
    let supertypes = dead.iter().flat_map(|class| class.superclass.iter().chain(class.direct_interfaces()));
    let supertypes: hashbrown::HashSet<_> = supertypes.filter(|class| !class.is_unloaded()).collect();
    supertypes.into_iter().for_each(|class| class.subtypes.lock().retain(|subtype| !subtype.is_unloaded()));

    // Only a hidden class can die before its loader.
    let mut loaders: Vec<_> = dead.iter().map(|class| class.loader()).filter(|loader| !loader.is_dead(env)).collect();
    loaders.sort_unstable_by_key(|&loader| std::ptr::from_ref(loader));
    loaders.dedup();
    loaders.into_iter().for_each(Loader::forget_unloaded_classes);
}
