//! Just enough of a VM to drive the heap: shapes, a root table, and allocation and stores as generated code does them.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ijen_abi::ObjRef;
use ijen_abi::address::{HEAP, METADATA};
use ijen_abi::object::{ARRAY_ELEMENTS, ARRAY_LENGTH};
use ijen_abi::records::{CLASS_ALIGNMENT, Shape, ShapeKind, ThreadRecord};
use ijen_heap::{Collection, Config, Errand, Heap, Pause, Roots};

pub const MIB: usize = 1 << 20;

pub fn shape(kind: ShapeKind, size: u32, references: u64) -> Shape {
    let element_shift = if kind == ShapeKind::ReferenceArray { 2 } else { 0 };
    let (more_references, mirror) = (std::ptr::null(), AtomicU32::new(0));
    Shape { size, kind, element_shift, is_unloadable: false, references, more_references, mirror }
}

/// Returns the address of the class record.
pub fn define(shape: Shape) -> u32 {
    static NEXT: OnceLock<AtomicUsize> = OnceLock::new();
    let next = NEXT.get_or_init(|| {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: replaces no other mapping.
        let start = unsafe { libc::mmap(METADATA.start as _, MIB, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        assert_eq!(start as usize, METADATA.start);
        AtomicUsize::new(METADATA.start)
    });
    let address = next.fetch_add(CLASS_ALIGNMENT, Relaxed);
    // SAFETY: the record is mapped and unused.
    unsafe { (address as *mut Shape).write(shape) };
    address as u32
}

/// A part of the heap's range that no other test has.
pub fn addresses(bytes: usize) -> Range<usize> {
    static NEXT: AtomicUsize = AtomicUsize::new(HEAP.start);
    let start = NEXT.fetch_add(bytes, Relaxed);
    start..start + bytes
}

#[inline(always)]
pub fn word(object: ObjRef, offset: u32) -> u32 {
    // SAFETY: callers name a field of a live object.
    unsafe { *((object.address() + offset as usize) as *const u32) }
}

#[inline(always)]
pub fn set_word(object: ObjRef, offset: u32, value: u32) {
    // SAFETY: callers name a field of a live object.
    unsafe { *((object.address() + offset as usize) as *mut u32) = value };
}

#[inline(always)]
pub fn load(object: ObjRef, offset: u32) -> ObjRef {
    ObjRef(word(object, offset))
}

#[inline(always)]
pub fn element(index: u32) -> u32 {
    ARRAY_ELEMENTS + 4 * index
}

#[derive(Default)]
pub struct RootTable {
    pub strong: Vec<ObjRef>,
    pub weak: Vec<ObjRef>,
    pub pinned: Vec<ObjRef>,
}

impl Roots for RootTable {
    fn visit_strong(&mut self, _: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
        self.strong.iter_mut().chain(&mut self.pinned).for_each(visit);
    }

    fn visit_weak(&mut self, _: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
        self.weak.iter_mut().for_each(visit);
    }

    fn pinned(&mut self) -> Vec<ObjRef> {
        self.pinned.clone()
    }
}

pub struct Vm {
    pub heap: Arc<Heap>,
    pub thread: ThreadRecord,
    pub roots: RootTable,
    pub verifies: bool,
    pub pauses: Vec<(Pause, Duration)>,
    pub helped_collections: usize,
}

impl Vm {
    pub fn new(max_bytes: usize, stress: u32) -> Self {
        Self::within(addresses(2 * max_bytes + 2 * MIB), max_bytes, stress)
    }

    pub fn within(addresses: Range<usize>, max_bytes: usize, stress: u32) -> Self {
        // More than one helper, whatever the machine.
        Self::with(addresses, Config { max_bytes, stress, processors: NonZero::new(4), ..Config::default() })
    }

    pub fn with(addresses: Range<usize>, config: Config) -> Self {
        let heap = Arc::new(Heap::within(addresses, config).unwrap());
        Self {
            heap,
            thread: ThreadRecord::default(),
            roots: RootTable::default(),
            verifies: true,
            pauses: Vec::new(),
            helped_collections: 0,
        }
    }

    /// Returns the pending references.
    pub fn collect(&mut self, kind: Collection, needed_bytes: usize) -> Vec<ObjRef> {
        self.heap.retire(&self.thread);
        self.verify();
        let start = Instant::now();
        // SAFETY: there is one thread, and it keeps its references in the table.
        let outcome = unsafe { self.heap.collect(kind, needed_bytes, &mut self.roots) };
        self.pauses.push((outcome.pause, start.elapsed()));
        self.helped_collections += usize::from(outcome.was_helped);
        self.verify();
        outcome.pending_references
    }

    /// Does the background's work to its end on this thread, and returns the pending references.
    pub fn finish_background(&mut self) -> Vec<ObjRef> {
        let kept = self.roots.strong.len();
        while self.heap.work_in_background() != Errand::None {
            let pending = self.collect(Collection::Background, 0);
            self.roots.strong.extend(pending);
        }
        self.roots.strong.split_off(kept)
    }

    pub fn count(&self, kind: Pause) -> usize {
        self.pauses.iter().filter(|pause| pause.0 == kind).count()
    }

    fn verify(&mut self) {
        if self.verifies {
            // SAFETY: the one thread is retired.
            unsafe { self.heap.verify(&mut self.roots) }.unwrap();
        }
    }

    #[inline(always)]
    pub fn try_allocate(&mut self, class: u32, bytes: usize) -> Option<ObjRef> {
        let bytes = bytes.next_multiple_of(8);
        let object = self.heap.allocate(&self.thread, bytes).or_else(|| self.collect_and_allocate(bytes))?;
        // SAFETY: the object is new.
        unsafe { self.heap.initialize_header(object, class) };
        Some(object)
    }

    #[cold]
    fn collect_and_allocate(&mut self, bytes: usize) -> Option<ObjRef> {
        [Collection::Young, Collection::Full { clear_soft: true }].into_iter().find_map(|kind| {
            self.collect(kind, bytes);
            self.heap.allocate(&self.thread, bytes)
        })
    }

    #[inline(always)]
    pub fn allocate(&mut self, class: u32, bytes: usize) -> ObjRef {
        self.try_allocate(class, bytes).expect("out of memory")
    }

    #[inline(always)]
    pub fn array(&mut self, class: u32, length: u32, element_size: usize) -> ObjRef {
        let array = self.allocate(class, ARRAY_ELEMENTS as usize + length as usize * element_size);
        set_word(array, ARRAY_LENGTH, length);
        array
    }

    #[inline(always)]
    pub fn store(&self, object: ObjRef, offset: u32, value: ObjRef) {
        set_word(object, offset, value.0);
        // SAFETY: callers name a field of a live object.
        unsafe { self.heap.after_store(&self.thread, object, object.address() + offset as usize, 1) };
    }

    /// Returns the index of the new root.
    #[inline(always)]
    pub fn root(&mut self, object: ObjRef) -> usize {
        self.roots.strong.push(object);
        self.roots.strong.len() - 1
    }
}

/// Xorshift, so that every run is the same.
pub struct Random(pub u64);

impl Random {
    #[inline(always)]
    pub fn below(&mut self, bound: u32) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (((self.0 >> 32) * u64::from(bound)) >> 32) as u32
    }
}
