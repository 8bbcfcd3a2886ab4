//! Keeping the whole process within its limits, so that it meets an `OutOfMemoryError` before the kernel kills it.
//!
//! The heap and everything else draw on one budget. What lies outside the heap is measured, not counted, so it includes
//! whatever native code has allocated. The heap may have what that leaves, and whoever is about to take memory outside
//! the heap asks first. A margin is left for what cannot ask: the compiler, the collector and stacks that deepen.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{MIB, cgroup, limits};
use crate::memory::metadata;
use crate::{Env, vm};

const PAGE: usize = 4096;
/// Requests are granted unseen until they add up to this.
const UNSEEN: usize = MIB / 2;
const LEAST_MARGIN: usize = 8 * MIB;
/// The kernel can drop the pages of files, but the VM would crawl without this much of its own and the JDK's.
const NEEDED_FILE_PAGES: usize = 48 * MIB;
const ADDRESS_MARGIN: usize = 64 * MIB;
/// A program that is refused other memory still needs some heap to say so.
const HEAP_SLACK: usize = 4 * MIB;
const REVIEW_PERIOD: Duration = Duration::from_millis(10);

/// In bytes.
struct Usage {
    addresses: usize,
    anonymous: usize,
    of_files: usize,
}

impl Usage {
    fn now() -> Option<Self> {
        let text = cgroup::read("/proc/self/statm".as_ref())?;
        let mut sizes = text.split(' ').map(|pages| pages.parse().ok().map(|pages: usize| pages * PAGE));
        let (addresses, resident, of_files) = (sizes.next()??, sizes.next()??, sizes.next()??);
        Some(Self { addresses, anonymous: resident.saturating_sub(of_files), of_files })
    }
}

/// Returns whether `bytes` more fit outside the heap, and lets the heap have the rest.
fn review(bytes: usize) -> bool {
    let (limits, committed) = (limits(), vm().heap.usage().committed);
    let Some(usage) = Usage::now() else { return true };
    let has_addresses = limits.addresses.is_none_or(|all| {
        // Addresses that have been taken are seldom given back, but can be used again.
        let is_reusable = || bytes.saturating_add(LEAST_MARGIN) <= metadata::spare().min(free_in_allocator());
        (usage.addresses + ADDRESS_MARGIN).saturating_add(bytes) <= all || is_reusable()
    });
    let Some(limit) = limits.memory else { return has_addresses };
    let margin = LEAST_MARGIN + limit / 16;
    let outside = usage.anonymous.saturating_sub(committed) + usage.of_files.min(NEEDED_FILE_PAGES).min(limit / 4);
    let alone = limit.saturating_sub(margin + outside);
    // Other processes under the same limit never push the heap below the quarter that HotSpot would give it.
    let others = limits.group.as_ref().map_or(0, |group| group.held().saturating_sub(usage.anonymous));
    let shared = alone.saturating_sub(others).max(alone.min(limit / 4));
    let fits = has_addresses && (committed + HEAP_SLACK).saturating_add(bytes) <= alone;
    vm().heap.limit_to(shared.saturating_sub(if fits { bytes } else { 0 }));
    fits
}

fn free_in_allocator() -> usize {
    // SAFETY: this has no preconditions.
    unsafe { libc::mallinfo() }.fordblks as u32 as usize
}

/// Returns the C library's free pages to the system.
pub fn trim_allocator() {
    // SAFETY: this has no preconditions.
    unsafe { libc::malloc_trim(0) };
}

fn is_limited() -> bool {
    limits().memory.or(limits().addresses).is_some() && !crate::image::is_being_made()
}

/// For work that can be left undone: whether it may take `bytes` for a while.
pub fn has_spare(bytes: usize) -> bool {
    !is_limited() || review(bytes)
}

pub fn after_collection(was_full: bool) {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    if limits().memory.is_some() {
        let mut last = LAST.lock();
        if was_full || last.is_none_or(|last| last.elapsed() > REVIEW_PERIOD) {
            *last = Some(Instant::now());
            if !review(0) && was_full {
                trim_allocator();
                review(0);
            }
        }
    }
}

/// Pages that have not been touched would seem to be free.
fn make_resident(start: usize, bytes: usize) {
    if limits().memory.is_some() {
        for address in (start.next_multiple_of(PAGE)..start + bytes).step_by(PAGE) {
            // SAFETY: the callers have just allocated the range, so no other thread uses it.
            unsafe { (address as *mut u8).write_volatile((address as *const u8).read_volatile()) };
        }
    }
}

pub fn after_large_allocation(object: ijen_abi::ObjRef, bytes: usize) {
    make_resident(object.address(), bytes);
}

impl Env<'_> {
    /// Whether the process's limits allow `bytes` more outside the heap, if need be after collecting.
    #[inline]
    pub fn find_room(&mut self, bytes: usize) -> bool {
        !is_limited() || self.find_scarce_room(bytes)
    }

    #[cold]
    fn find_scarce_room(&mut self, bytes: usize) -> bool {
        static GRANTED: AtomicUsize = AtomicUsize::new(0);
        if bytes < UNSEEN && GRANTED.fetch_add(bytes, Relaxed) + bytes < UNSEEN {
            return true;
        }
        let fits = review(bytes) || self.reclaim(bytes);
        GRANTED.store(if fits { 0 } else { UNSEEN }, Relaxed);
        fits
    }

    fn reclaim(&mut self, bytes: usize) -> bool {
        if !vm().has_booted() {
            return true;
        }
        [Self::collect_garbage, Self::collect_all_garbage].into_iter().any(|collect| {
            collect(self);
            vm().heap.release_free_memory();
            // The library's own threads free what dead direct buffers held.
            (0..7).any(|round| {
                self.blocked(|| {
                    std::thread::sleep(Duration::from_millis(1 << round));
                    trim_allocator();
                });
                review(bytes)
            })
        })
    }

    /// Calls `allocate`, which returns a block of `bytes` from the C library, unless there is no room. Zero for none.
    ///
    /// # Safety
    /// The block must be null, or the caller's alone.
    pub unsafe fn allocate_outside(&mut self, bytes: usize, allocate: impl FnOnce() -> usize) -> usize {
        let block = if self.find_room(bytes) { allocate() } else { 0 };
        if block != 0 {
            make_resident(block, bytes);
        }
        block
    }
}
