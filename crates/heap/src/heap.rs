//! The heap as the runtime sees it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use ijen_abi::ObjRef;
use ijen_abi::address::{HEAP, IMAGE_HEAP_BYTES};
use ijen_abi::object::{ALIGNMENT, MAX_INLINE_ALLOCATION, header};
use ijen_abi::records::ThreadRecord;
use parking_lot::Mutex;

use crate::buffer::Buffer;
use crate::collector::Turns;
use crate::image::ImageSpace;
use crate::memory::{HUGE_PAGE, KIB, MIB, Mapping, PAGE, ReserveError};
use crate::object::{OLD, Object, hash_offset, shape_of};
use crate::policy::Policy;
use crate::pool::Pool;
use crate::spaces::{NO_EDEN, Spaces};
use crate::tables::{Tables, space};
use crate::{Config, Usage};

const LEAST_MAX: usize = 2 * MIB;
/// A buffer with more than this left is kept when an object does not fit in it.
const TOLERATED_WASTE: usize = KIB;

pub struct Heap {
    pub(crate) tables: Tables,
    pub(crate) state: Mutex<State>,
    /// The image that is being made.
    pub(crate) image: Option<ImageSpace>,
    /// Locked before `state`.
    pub(crate) turns: Turns,
    pub(crate) stress: u32,
    pub(crate) ask_for_collection: Option<fn()>,
    pub(crate) collections: AtomicU64,
    max_bytes: usize,
    mappings: (Mapping, [Mapping; 2]),
}

pub(crate) struct State {
    pub spaces: Spaces,
    pub policy: Policy,
    /// When the nursery ran out. Stopping the threads is part of what a collection costs.
    pub due_since: Option<Instant>,
    /// Under stress: the allocations since one was refused, and the threads that have yet to try again.
    allocations: u32,
    refused_threads: Vec<usize>,
}

impl Heap {
    /// The objects of a boot image come before its own. Those are traced like any other, but never moved or freed.
    /// It takes at most `most_addresses`, or what its maximum needs.
    pub fn new(config: Config, most_addresses: Option<usize>) -> Result<Self, ReserveError> {
        let start = HEAP.start + IMAGE_HEAP_BYTES;
        let bytes = most_addresses.unwrap_or(usize::MAX).max(config.max_bytes).min(HEAP.end - start);
        Self::after_image(start..start + bytes.next_multiple_of(HUGE_PAGE), IMAGE_HEAP_BYTES, config)
    }

    /// A heap in a part of [`HEAP`] whose ends are multiples of 2 MiB. Several can be in one process.
    pub fn within(addresses: Range<usize>, config: Config) -> Result<Self, ReserveError> {
        Self::after_image(addresses, 0, config)
    }

    fn after_image(addresses: Range<usize>, image_bytes: usize, config: Config) -> Result<Self, ReserveError> {
        assert!(HEAP.start <= addresses.start && addresses.end <= HEAP.end);
        assert!(addresses.start.is_multiple_of(HUGE_PAGE) && addresses.end.is_multiple_of(HUGE_PAGE));
        let requested = config.max_bytes;
        if requested < LEAST_MAX {
            return Err(ReserveError::TooSmall { requested, least: LEAST_MAX });
        }
        if requested > addresses.len() {
            return Err(ReserveError::TooLarge { requested, most: addresses.len() });
        }
        // Addresses to spare keep the gaps between large objects from counting against the maximum.
        let bytes = (2 * requested + HUGE_PAGE).next_multiple_of(HUGE_PAGE).min(addresses.len());
        let objects = Mapping::new(Some(addresses.start), bytes)?;
        let (tables, table_mappings) = Tables::new(&(addresses.start - image_bytes..objects.range().end))?;
        let policy = Policy::new(config);
        let mut spaces = Spaces::new(Pool::new(tables, objects.range(), requested, config.stress != 0));
        spaces.young_limit = policy.young_limit(&spaces);
        spaces.image = addresses.start - image_bytes..addresses.start;
        Ok(Self {
            image: None,
            tables,
            state: Mutex::new(State { spaces, policy, due_since: None, allocations: 0, refused_threads: Vec::new() }),
            turns: Turns::new(config),
            stress: config.stress,
            ask_for_collection: config.ask_for_collection,
            max_bytes: config.max_bytes,
            collections: AtomicU64::new(0),
            mappings: (objects, table_mappings),
        })
    }

    /// Zeroed memory for a young object, or `None` for "collect and try again". `bytes` is a multiple of 8. The caller
    /// writes the header and any length before the next collection.
    #[inline]
    pub fn allocate(&self, thread: &ThreadRecord, bytes: usize) -> Option<ObjRef> {
        debug_assert!(bytes > 0 && bytes.is_multiple_of(ALIGNMENT));
        let buffer = &thread.allocation;
        let (top, words) = (buffer.top.get(), bytes / ALIGNMENT);
        if bytes <= MAX_INLINE_ALLOCATION && words <= (buffer.end.get() - top) as usize {
            buffer.top.set(top + words as u32);
            return Some(ObjRef(top));
        }
        self.allocate_outside_buffer(thread, bytes)
    }

    #[cold]
    fn allocate_outside_buffer(&self, thread: &ThreadRecord, bytes: usize) -> Option<ObjRef> {
        let buffer = Buffer(thread);
        if bytes <= MAX_INLINE_ALLOCATION && bytes <= buffer.unused().len() {
            return buffer.take(bytes);
        }
        self.allocate_under_lock(thread, bytes).or_else(|| {
            self.state.lock().due_since.get_or_insert_with(Instant::now);
            None
        })
    }

    fn allocate_under_lock(&self, thread: &ThreadRecord, bytes: usize) -> Option<ObjRef> {
        let (buffer, mut state) = (Buffer(thread), self.state.lock());
        if self.stress != 0 && state.refuses(thread, self.stress) {
            return None;
        }
        let State { spaces, policy, .. } = &mut *state;
        let block = if bytes > MAX_INLINE_ALLOCATION {
            spaces.take_large(bytes, policy.nursery.bytes())?
        } else if self.stress != 0 || !spaces.return_to_eden(buffer.unused()) && buffer.unused().len() > TOLERATED_WASTE
        {
            spaces.take_eden(bytes, bytes)?
        } else {
            buffer.replace(NO_EDEN);
            buffer.replace(spaces.take_eden(bytes, bytes.max(buffer.next_claim()))?);
            state.due_since = None;
            drop(state);
            return buffer.take(bytes);
        };
        drop(state);
        thread.claim.granted.set(thread.claim.granted.get() + bytes);
        Some(ObjRef::from_address(block.into_zeroed().start))
    }

    /// For a small object that cannot be done without, when collecting has left no room. May pass the maximum a little.
    pub fn allocate_past_maximum(&self, bytes: usize) -> Option<ObjRef> {
        const OVERDRAFT: usize = 1 << 20;
        let spaces = &mut self.state.lock().spaces;
        let limits = (spaces.pool.max, spaces.young_limit);
        (spaces.pool.max, spaces.young_limit) = (limits.0 + OVERDRAFT, usize::MAX);
        let block = (bytes <= MAX_INLINE_ALLOCATION).then(|| spaces.take_eden(bytes, bytes));
        (spaces.pool.max, spaces.young_limit) = limits;
        Some(ObjRef::from_address(block??.into_zeroed().start))
    }

    /// As [`Self::allocate`], for an object that is old from birth and never moves.
    pub fn allocate_immobile(&self, bytes: usize) -> Option<ObjRef> {
        debug_assert!(bytes > 0 && bytes.is_multiple_of(ALIGNMENT));
        if let Some(image) = &self.image {
            return image.allocate(bytes);
        }
        let spaces = &mut self.state.lock().spaces;
        let block = if bytes > MAX_INLINE_ALLOCATION {
            spaces.large.allocate_old(&mut spaces.pool, bytes)
        } else {
            spaces.immobile.allocate(&mut spaces.pool, bytes)
        };
        Some(ObjRef::from_address(block?.into_zeroed().start))
    }

    /// # Safety
    /// `object` was just allocated, and `class_record` is the address of a shape that fits it and outlives it.
    #[inline]
    pub unsafe fn initialize_header(&self, object: ObjRef, class_record: u32) {
        let is_immobile =
            self.tables.space(object) != space::YOUNG && self.tables.salt(object.address()).load(Relaxed) == 0;
        // SAFETY: the caller's promise.
        unsafe { Object::at(object) }.set_header(if is_immobile { class_record | OLD } else { class_record });
    }

    /// Takes back the thread's buffers. Due for every thread before a collection, and when a thread ends.
    pub fn retire(&self, thread: &ThreadRecord) {
        self.flush_remembered(thread);
        let unused = Buffer(thread).unused();
        if !unused.is_empty() {
            self.state.lock().spaces.return_to_eden(unused);
        }
        Buffer(thread).replace(NO_EDEN);
        thread.claim.total.set(0);
    }

    /// 31 bits, and never zero.
    ///
    /// # Safety
    /// `object` is an object of this heap, and no collection is in progress.
    #[inline]
    pub unsafe fn identity_hash(&self, object: ObjRef) -> i32 {
        // SAFETY: the caller's promise.
        let object = unsafe { Object::at(object) };
        let bits = object.shared_header().load(Relaxed);
        if bits & header::HASH_STORED != 0 {
            return object.slot(hash_offset(object.end(shape_of(bits)))).word() as i32;
        }
        if bits & header::HASHED == 0 {
            object.shared_header().fetch_or(header::HASHED, Relaxed);
        }
        self.tables.address_hash(object) as i32
    }

    /// Whether a young collection could move or free the object. False for null. Not valid during a collection.
    #[inline]
    pub fn is_young(&self, object: ObjRef) -> bool {
        self.tables.is_young(object)
    }

    /// Whether the maximum leaves room for an allocation. If so just after a collection, and the allocation then fails,
    /// other threads were quicker and the heap is not exhausted.
    pub fn has_room(&self, bytes: usize) -> bool {
        has_room(&mut self.state.lock().spaces.pool, bytes)
    }

    /// Returns all free memory to the system and starts again from a small nursery, for a program that has gone idle.
    pub fn release_free_memory(&self) {
        let State { spaces, policy, .. } = &mut *self.state.lock();
        policy.shrink_nursery();
        spaces.young_limit = policy.young_limit(spaces).min(spaces.young_limit);
        spaces.pool.trim(0, 0);
    }

    /// Whether a full collection would now be short, or would free much more than marking has.
    pub fn would_compacting_pay(&self) -> bool {
        let State { spaces, policy, .. } = &*self.state.lock();
        !policy.prefers_background(spaces) || spaces.old.compaction_gain > 32 * MIB
    }

    /// Keeps the heap from growing past `bytes`, for a process whose other memory leaves it less than its maximum.
    pub fn limit_to(&self, bytes: usize) {
        let State { spaces, policy, .. } = &mut *self.state.lock();
        spaces.pool.max = bytes.max(LEAST_MAX).max(spaces.pool.taken()).min(self.max_bytes);
        policy.set_maximum(spaces.pool.max);
    }

    /// Where the tables beside the heap are, other than the cards.
    pub fn side_tables(&self) -> Range<usize> {
        self.mappings.1[0].range()
    }

    pub fn usage(&self) -> Usage {
        let (spaces, max) = (&self.state.lock().spaces, self.max_bytes);
        Usage { used: spaces.used().min(max), committed: spaces.pool.committed().min(max), max }
    }

    pub fn collections(&self) -> u64 {
        self.collections.load(Relaxed)
    }
}

impl State {
    fn refuses(&mut self, thread: &ThreadRecord, stress: u32) -> bool {
        let thread = std::ptr::from_ref(thread) as usize;
        if let Some(index) = self.refused_threads.iter().position(|&refused| refused == thread) {
            self.refused_threads.swap_remove(index);
            return false;
        }
        self.allocations = (self.allocations + 1) % stress;
        if self.allocations == 0 {
            self.refused_threads.push(thread);
        }
        self.allocations == 0
    }
}

pub(crate) fn has_room(pool: &mut Pool, bytes: usize) -> bool {
    if bytes <= MAX_INLINE_ALLOCATION {
        return pool.has_region();
    }
    bytes.checked_next_multiple_of(PAGE).is_some_and(|bytes| pool.has_pages(bytes))
}
