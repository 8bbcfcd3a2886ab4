//! The metadata space: what generated code reads about classes and methods, at addresses that fit 31 bits.
//!
//! Blocks come from a bump pointer. A freed block goes on the list for its size, and is zeroed when it is reused.

use std::ops::{Deref, Range};
use std::ptr::NonNull;

use ijen_abi::address::{METADATA, countdown_address};
use ijen_abi::records::CLASS_ALIGNMENT;
use parking_lot::Mutex;

use crate::vm::fatal;

const GRAIN: usize = 16;
const PAGE: usize = 4096;
const MAPPING_STEP: usize = 8 << 20;
/// No class is defined once less than this is left: it is for the link slots, profiles and code of those that are.
const RESERVE: usize = 128 << 20;
/// Free blocks that lie together are worth joining if they make this much.
const LEAST_JOINED: usize = 64 << 10;
/// Sizes up to this many grains have a list each; larger ones are rounded to a quarter of a power of two.
const EXACT_CLASSES: usize = 64;
const SIZE_CLASSES: usize = EXACT_CLASSES + 4 * 26;

struct Space {
    top: usize,
    mapped: usize,
    used: usize,
    /// The first free block of each size class: plain ones, then those aligned for class records.
    free: [[u32; SIZE_CLASSES]; 2],
    /// Stretches of free blocks that have been joined.
    joined: Vec<Range<usize>>,
    /// The bytes that the last joining left on the lists.
    unjoinable: usize,
}

static SPACE: Mutex<Space> =
    Mutex::new(Space { top: 0, mapped: 0, used: 0, free: [[0; SIZE_CLASSES]; 2], joined: Vec::new(), unjoinable: 0 });

/// The size class of `bytes`, and the size of its blocks.
fn size_class(bytes: usize) -> (usize, usize) {
    let grains = bytes.div_ceil(GRAIN).max(1);
    if grains <= EXACT_CLASSES {
        return (grains - 1, grains * GRAIN);
    }
    let shift = (grains - 1).ilog2() - 2;
    let quarters = ((grains - 1) >> shift) + 1;
    (EXACT_CLASSES + (shift as usize - 4) * 4 + quarters - 5, (quarters << shift) * GRAIN)
}

impl Space {
    fn allocate(&mut self, bytes: usize, is_record: bool) -> usize {
        let (class, size) = size_class(bytes);
        self.used += size;
        let list = &mut self.free[usize::from(is_record)][class];
        if *list != 0 {
            let block = *list as usize;
            // SAFETY: a free block is `size` bytes of our mapping, and starts with the address of the next.
            unsafe {
                *list = *(block as *const u32);
                (block as *mut u8).write_bytes(0, size);
            }
            return block;
        }
        let aligned = |start: usize| start.next_multiple_of(if is_record { CLASS_ALIGNMENT } else { GRAIN });
        if let Some(index) = self.joined.iter().rposition(|range| aligned(range.start) + size <= range.end) {
            let (gap, block) = (self.joined[index].start, aligned(self.joined[index].start));
            self.joined[index].start = block + size;
            if block > gap {
                self.release(gap, block - gap, false);
            }
            if self.joined[index].len() < EXACT_CLASSES * GRAIN {
                let rest = self.joined.swap_remove(index);
                self.release_stretch(rest);
            }
            // SAFETY: the stretch was free, and is in our mapping.
            unsafe { (block as *mut u8).write_bytes(0, size) };
            return block;
        }
        let start = aligned(self.top);
        if start > self.top {
            self.release(METADATA.start + self.top, start - self.top, false);
        }
        self.top = start + size;
        if self.top > self.mapped {
            let end = self.top.next_multiple_of(MAPPING_STEP);
            if end > METADATA.len() {
                fatal(format_args!("the {} MiB for class metadata are used up", METADATA.len() >> 20));
            }
            let range = METADATA.start + self.mapped..METADATA.start + end;
            let countdowns = countdown_address(range.start)..countdown_address(range.end);
            let map = |range| super::map_fixed(range, libc::PROT_READ | libc::PROT_WRITE);
            if let Err(error) = map(range).and_then(|()| map(countdowns)) {
                fatal(format_args!("cannot map memory for class metadata: {error}"));
            }
            self.mapped = end;
        }
        METADATA.start + start
    }

    fn release(&mut self, block: usize, bytes: usize, is_record: bool) {
        let list = &mut self.free[usize::from(is_record)][size_class(bytes).0];
        // SAFETY: the block is in our mapping, and nothing uses it any more.
        unsafe { *(block as *mut u32) = *list };
        *list = block as u32;
    }

    fn release_stretch(&mut self, range: Range<usize>) {
        for block in range.clone().step_by(EXACT_CLASSES * GRAIN) {
            self.release(block, (range.end - block).min(EXACT_CLASSES * GRAIN), false);
        }
    }

    /// Lets what has been freed serve blocks of any size.
    fn join_free_blocks(&mut self) {
        let (mut blocks, mut size) = (std::mem::take(&mut self.joined), 0);
        for class in 0..SIZE_CLASSES {
            size = size_class(size + 1).1;
            for list in &mut self.free {
                let mut block = std::mem::take(&mut list[class]) as usize;
                while block != 0 {
                    blocks.push(block..block + size);
                    // SAFETY: a free block starts with the address of the next.
                    block = unsafe { *(block as *const u32) } as usize;
                }
            }
        }
        blocks.sort_unstable_by_key(|block| block.start);
        for run in blocks.chunk_by(|low, high| low.end == high.start) {
            match run[0].start..run[run.len() - 1].end {
                whole if whole.len() >= LEAST_JOINED => self.joined.push(whole),
                whole => self.release_stretch(whole),
            }
        }
    }

    fn room(&self) -> usize {
        METADATA.len() - self.top + self.joined_bytes()
    }

    fn joined_bytes(&self) -> usize {
        self.joined.iter().map(Range::len).sum()
    }
}

/// Whether another class may be defined.
pub(crate) fn has_room() -> bool {
    let space = SPACE.lock();
    space.top + RESERVE <= METADATA.len() || space.room() >= RESERVE
}

/// The bytes that are mapped and can serve blocks of any size.
pub(crate) fn spare() -> usize {
    SPACE.lock().joined_bytes()
}

/// For after classes have been unloaded. If much has been freed, returns its pages to the system.
pub(crate) fn recover() {
    let mut space = SPACE.lock();
    let listed = |space: &Space| space.top - space.used - space.joined_bytes();
    if listed(&space) > space.unjoinable * 2 + MAPPING_STEP || space.room() < RESERVE {
        space.join_free_blocks();
        space.unjoinable = listed(&space);
        for range in &space.joined {
            let (start, end) = (range.start.next_multiple_of(PAGE), range.end / PAGE * PAGE);
            // SAFETY: the pages are free.
            unsafe { libc::madvise(start as _, end.saturating_sub(start), libc::MADV_DONTNEED) };
        }
    }
}

/// Leaves the first `bytes`, whose countdowns are whole pages, to a boot image. Nothing may have been allocated.
pub(crate) fn start_after(bytes: usize) {
    let mut space = SPACE.lock();
    assert_eq!(space.top, 0);
    (space.top, space.mapped, space.used) = (bytes, bytes, bytes);
}

/// An address after the last block, where a page of countdowns starts.
pub(crate) fn end() -> usize {
    METADATA.start + SPACE.lock().top.next_multiple_of(64 << 10)
}

/// How many bytes are in use.
pub fn used() -> usize {
    SPACE.lock().used
}

/// Zeroed bytes in the metadata space, freed on drop.
pub struct Block {
    address: u32,
    bytes: u32,
    is_record: bool,
}

impl Block {
    pub fn new(bytes: usize) -> Self {
        Self::allocate(bytes, false)
    }

    pub(crate) fn for_class_record(bytes: usize) -> Self {
        Self::allocate(bytes, true)
    }

    fn allocate(bytes: usize, is_record: bool) -> Self {
        Self { address: SPACE.lock().allocate(bytes, is_record) as u32, bytes: bytes as u32, is_record }
    }

    pub fn address(&self) -> u32 {
        self.address
    }

    pub fn as_ptr<T>(&self) -> *mut T {
        self.address as usize as *mut T
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut space = SPACE.lock();
        space.used -= size_class(self.bytes as usize).1;
        space.release(self.address as usize, self.bytes as usize, self.is_record);
    }
}

/// Like `Box<[T]>`, in the metadata space.
pub struct MetaSlice<T> {
    block: Block,
    length: u32,
    marker: std::marker::PhantomData<T>,
}

impl<T> MetaSlice<T> {
    pub fn from_fn(length: usize, mut element: impl FnMut(usize) -> T) -> Self {
        const { assert!(align_of::<T>() <= GRAIN) };
        let block = Block::new(length * size_of::<T>());
        for index in 0..length {
            // SAFETY: the block has room for `length` elements.
            unsafe { block.as_ptr::<T>().add(index).write(element(index)) };
        }
        Self { block, length: length as u32, marker: std::marker::PhantomData }
    }

    /// # Safety
    /// Zero bytes must be a valid `T`.
    pub unsafe fn zeroed(length: usize) -> Self {
        Self { block: Block::new(length * size_of::<T>()), length: length as u32, marker: std::marker::PhantomData }
    }

    pub fn address(&self) -> u32 {
        self.block.address
    }

    fn elements(&self) -> NonNull<[T]> {
        // SAFETY: the metadata space does not include address zero.
        NonNull::slice_from_raw_parts(unsafe { NonNull::new_unchecked(self.block.as_ptr()) }, self.length as usize)
    }
}

impl<T> Deref for MetaSlice<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: every element was initialised by a constructor.
        unsafe { self.elements().as_ref() }
    }
}

impl<T> Drop for MetaSlice<T> {
    fn drop(&mut self) {
        // SAFETY: the elements are initialised, and ours alone.
        unsafe { self.elements().drop_in_place() }
    }
}

/// The address of something that lives in the metadata space.
pub fn address_of<T>(value: &T) -> u32 {
    let address = std::ptr::from_ref(value) as usize;
    debug_assert!(METADATA.contains(&address));
    address as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_class_has_one_size_that_fits() {
        let mut sizes = [0; SIZE_CLASSES];
        for bytes in 0..300_000 {
            let (class, size) = size_class(bytes);
            assert!(size >= bytes && size <= bytes + bytes / 4 + GRAIN);
            assert!(sizes[class] == 0 || sizes[class] == size);
            sizes[class] = size;
        }
    }

    #[test]
    fn a_reused_block_is_zero_again() {
        let first = MetaSlice::from_fn(777, |index| index as u64 + 1);
        let address = first.address();
        drop(first);
        // SAFETY: zero is a `u64`.
        let second = unsafe { MetaSlice::<u64>::zeroed(777) };
        assert_eq!(second.address(), address);
        assert!(second.iter().all(|&word| word == 0));
    }

    #[test]
    fn class_records_are_aligned() {
        let _skew = Block::new(24);
        assert_eq!(Block::for_class_record(100).address() as usize % CLASS_ALIGNMENT, 0);
    }
}
