//! The process's allocator. While an image is being made, it allocates where the image will be mapped.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ijen_abi::address::IMAGE_ARENA;

use crate::Class;

const GRAIN: usize = 16;
const SMALL_GRAINS: usize = 16;
const SLAB: usize = 16 << 10;

/// The next free address, or zero unless an image is being made. That is done on one thread.
static TOP: AtomicUsize = AtomicUsize::new(0);
/// The first free block of each small size, and of the size of a class.
static FREE: [AtomicUsize; SMALL_GRAINS + 2] = [const { AtomicUsize::new(0) }; SMALL_GRAINS + 2];
/// The lowest of the larger free stretches. Left unused, they would be mapped along with their neighbours.
static HOLES: AtomicUsize = AtomicUsize::new(0);

struct Hole {
    next: AtomicUsize,
    end: usize,
}

/// An executable must have this as its global allocator to make or use an image.
pub struct Allocator;

pub(super) fn open() {
    TOP.store(IMAGE_ARENA.start, Relaxed);
}

/// Returns where the arena ends.
pub(super) fn close() -> usize {
    TOP.swap(0, Relaxed)
}

/// What `work` allocates stays out of the image.
pub(super) fn outside<T>(work: impl FnOnce() -> T) -> T {
    let (top, result) = (close(), work());
    TOP.store(top, Relaxed);
    result
}

#[inline]
pub fn is_open() -> bool {
    TOP.load(Relaxed) != 0
}

fn free_list(layout: Layout) -> Option<&'static AtomicUsize> {
    match layout.size().div_ceil(GRAIN) {
        grains @ ..=SMALL_GRAINS => Some(&FREE[grains]),
        grains => FREE.last().filter(|_| grains == size_of::<Class>().div_ceil(GRAIN)),
    }
}

#[cold]
fn allocate(layout: Layout) -> *mut u8 {
    let grains = layout.size().div_ceil(GRAIN);
    let Some(list) = free_list(layout).filter(|_| layout.align() <= GRAIN) else {
        return extend(grains * GRAIN, layout.align());
    };
    if list.load(Relaxed) == 0 {
        // Blocks of one size lie together, so that a run writes to few pages when it changes classes or methods.
        let (size, slab) = (grains * GRAIN, extend(SLAB, GRAIN));
        for offset in (0..SLAB / size).rev().map(|block| block * size).filter(|_| !slab.is_null()) {
            // SAFETY: the block is in the new slab.
            unsafe { slab.add(offset).cast::<usize>().write(list.swap(slab as usize + offset, Relaxed)) };
        }
    }
    // SAFETY: a free block starts with the address of the next.
    list.swap(unsafe { (list.load(Relaxed) as *const usize).as_ref() }.copied().unwrap_or(0), Relaxed) as *mut u8
}

/// The hole that `link` leads to.
fn hole(link: &AtomicUsize) -> Option<&'static Hole> {
    // SAFETY: a link is zero or the address of a hole.
    unsafe { (link.load(Relaxed) as *const Hole).as_ref() }
}

/// # Safety
/// The range is whole grains of the arena that nothing uses.
unsafe fn make_hole(Range { mut start, mut end }: Range<usize>) {
    let mut link = &HOLES;
    while let Some(other) = hole(link).filter(|_| link.load(Relaxed) <= end) {
        if other.end < start {
            link = &other.next;
        } else {
            (start, end) = (start.min(link.swap(other.next.load(Relaxed), Relaxed)), end.max(other.end));
        }
    }
    // SAFETY: the caller's promise.
    unsafe { (start as *mut Hole).write(Hole { next: link.swap(start, Relaxed).into(), end }) };
}

fn extend(bytes: usize, alignment: usize) -> *mut u8 {
    let mut link = &HOLES;
    while let Some(&Hole { ref next, end }) = hole(link).filter(|_| alignment <= GRAIN) {
        let start = link.load(Relaxed);
        if start + bytes <= end {
            link.store(next.load(Relaxed), Relaxed);
            // Nothing that comes here would fit in less, and it would lengthen every search.
            if end - (start + bytes) > SMALL_GRAINS * GRAIN {
                // SAFETY: the rest of the hole is free.
                unsafe { make_hole(start + bytes..end) };
            }
            return start as *mut u8;
        }
        link = next;
    }
    let start = TOP.load(Relaxed).next_multiple_of(alignment);
    TOP.store(start + bytes, Relaxed);
    if TOP.load(Relaxed) <= IMAGE_ARENA.end { start as *mut u8 } else { std::ptr::null_mut() }
}

// SAFETY: the arena is mapped while it is open, hands out each block once, and is never unmapped.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        if is_open() { allocate(layout) } else { unsafe { System.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and a block has room for its layout.
        unsafe {
            if !is_open() {
                return System.alloc_zeroed(layout);
            }
            let block = allocate(layout);
            block.write_bytes(0, if block.is_null() { 0 } else { layout.size() });
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is the system's or else the arena's, and so holds at least a word.
        unsafe {
            if !IMAGE_ARENA.contains(&(block as usize)) {
                System.dealloc(block, layout);
            } else if is_open() {
                match free_list(layout) {
                    Some(list) => block.cast::<usize>().write(list.swap(block as usize, Relaxed)),
                    None => make_hole(block as usize..block as usize + layout.size().next_multiple_of(GRAIN)),
                }
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            if !IMAGE_ARENA.contains(&(block as usize)) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_blocks_merge_and_are_used_again() {
        crate::memory::map_fixed(IMAGE_ARENA, libc::PROT_READ | libc::PROT_WRITE).unwrap();
        open();
        let layout = |size| Layout::from_size_align(size, 8).unwrap();
        // SAFETY: each block is freed once, with its own layout.
        unsafe {
            let blocks = [2000; 5].map(|size| Allocator.alloc(layout(size)));
            [3, 1, 2].into_iter().for_each(|position| Allocator.dealloc(blocks[position], layout(2000)));
            let again = [6016, 4000, 2000, 2000].map(|size| Allocator.alloc(layout(size)));
            assert_eq!(again, [blocks[4].add(2000), blocks[1], blocks[3], blocks[4].add(8016)]);
        }
        assert_eq!(close(), IMAGE_ARENA.start + 18016);
    }
}
