//! The free memory of the reserved range.
//!
//! ```text
//! | regions ->        gap        <- runs of pages, for objects that never move |
//! ```
//!
//! Freed memory is *warm*: still resident, and reused first. Trimming returns it to the system and makes it *cold*.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::extents::Extents;
use crate::memory::{self, Block, HUGE_PAGE, MIB, PAGE};
use crate::tables::{REGION, Tables, space};

/// Either end of the range keeps this much in small pages, so that a small program stays small.
const SMALL_PAGE_MARGIN: usize = 2 * HUGE_PAGE;
const LEAST_MAX_FOR_HUGE_PAGES: usize = 64 * MIB;
/// Under stress, freed regions rest in a queue this long, so that stale references keep finding poison.
const QUARANTINE: usize = 4;

#[derive(Clone, Copy)]
pub struct Poisoner(bool);

impl Poisoner {
    /// Under stress, overwrites memory that no longer holds objects.
    #[inline]
    pub fn poison(self, range: Range<usize>) {
        if self.0 {
            // SAFETY: the caller has freed the range.
            unsafe { memory::poison(range) };
        }
    }
}

pub struct Pool {
    pub tables: Tables,
    pub range: Range<usize>,
    pub max: usize,
    pub is_stressed: bool,
    /// How many warm regions the nursery leaves, so that it is the program that waits for new pages and not a pause.
    pub kept_for_copies: usize,
    gap: Range<usize>,
    /// The most recently used is last.
    warm_regions: VecDeque<usize>,
    cold_regions: Extents,
    warm_pages: Extents,
    cold_pages: Extents,
    taken: usize,
    next_salt: u32,
    awaits_huge_pages: bool,
}

impl Pool {
    pub fn new(tables: Tables, range: Range<usize>, max: usize, is_stressed: bool) -> Self {
        Self {
            tables,
            // Copying reads a little past the end of an object, so the last page stays unused.
            gap: range.start..range.end - PAGE,
            range,
            max,
            is_stressed,
            kept_for_copies: 0,
            warm_regions: VecDeque::new(),
            cold_regions: Extents::default(),
            warm_pages: Extents::default(),
            cold_pages: Extents::default(),
            taken: 0,
            next_salt: 1,
            awaits_huge_pages: max >= LEAST_MAX_FOR_HUGE_PAGES,
        }
    }

    pub fn taken(&self) -> usize {
        self.taken
    }

    pub fn committed(&self) -> usize {
        self.taken + self.warm_regions.len() * REGION + self.warm_pages.bytes()
    }

    /// How much more the maximum allows.
    pub fn headroom(&self) -> usize {
        self.max.saturating_sub(self.taken)
    }

    /// How many regions there are addresses for, whatever the maximum.
    pub fn free_regions(&self) -> usize {
        self.warm_regions.len() + (self.cold_regions.bytes() + self.gap.len()) / REGION
    }

    pub fn has_region(&self) -> bool {
        self.headroom() >= REGION && self.free_regions() > 0
    }

    pub fn has_pages(&mut self, bytes: usize) -> bool {
        if bytes > self.headroom() {
            return false;
        }
        if !self.has_addresses(bytes) {
            // Free memory of different kinds merges once it is all cold.
            self.trim(0, 0);
        }
        self.has_addresses(bytes)
    }

    pub fn has_addresses(&self, bytes: usize) -> bool {
        bytes <= self.gap.len().max(self.warm_pages.longest()).max(self.cold_pages.longest())
    }

    /// Ignores the maximum, which a collection may pass for a moment. Panics if there are no [`Self::free_regions`].
    pub fn take_region(&mut self, space: u8) -> Block {
        let has_cold = self.free_regions() > self.warm_regions.len();
        let warm = match self.is_stressed {
            true if has_cold && self.warm_regions.len() < QUARANTINE => None,
            false if has_cold && space == space::YOUNG && self.warm_regions.len() <= self.kept_for_copies => None,
            // What is still in the cache is worth most to the nursery.
            false if space != space::OLD => self.warm_regions.pop_back(),
            _ => self.warm_regions.pop_front(),
        };
        let start = warm.or_else(|| Some(self.cold_regions.take_lowest(REGION)?.start)).unwrap_or_else(|| {
            assert!(self.gap.len() >= REGION, "no address space is left for a region");
            self.gap.start += REGION;
            self.gap.start - REGION
        });
        self.tables.set_space(start, space);
        self.salt(start);
        self.hand_out(Block { range: start..start + REGION, is_zeroed: warm.is_none() })
    }

    /// Takes every free region below `limit`.
    pub fn take_regions_below(&mut self, limit: usize) -> Vec<usize> {
        self.trim(0, 0);
        let mut regions = Vec::new();
        while self.cold_regions.bytes() > 0 && regions.last().is_none_or(|&last| last < limit) {
            let region = self.cold_regions.take_lowest(REGION).expect("the set is not empty").start;
            self.taken += REGION;
            regions.push(region);
        }
        regions
    }

    /// Frees a region of which only the first `used` bytes were written.
    pub fn free_region(&mut self, start: usize, used: usize) {
        self.tables.set_space(start, space::OTHER);
        self.poisoner().poison(start..start + used);
        self.warm_regions.push_back(start);
        self.taken -= REGION;
    }

    /// `bytes` is whole pages.
    pub fn take_pages(&mut self, bytes: usize) -> Option<Block> {
        if !self.has_pages(bytes) {
            return None;
        }
        if let Some(range) = self.warm_pages.take(bytes) {
            return Some(self.hand_out(Block { range, is_zeroed: false }));
        }
        if bytes >= MIB {
            // An array that keeps growing never fits where it was before.
            self.trim_pages(self.warm_pages.bytes().saturating_sub(bytes));
        }
        let range = self.cold_pages.take(bytes).unwrap_or_else(|| {
            self.gap.end -= bytes;
            self.gap.end..self.gap.end + bytes
        });
        Some(self.hand_out(Block { range, is_zeroed: true }))
    }

    pub fn free_pages(&mut self, range: Range<usize>) {
        self.taken -= range.len();
        self.poisoner().poison(range.clone());
        self.warm_pages.insert(range);
    }

    /// Gives the objects about to be put at `start` hashes unlike those of the ones there before.
    pub fn salt(&mut self, start: usize) {
        self.tables.salt(start).store(self.next_salt, Relaxed);
        // Always odd, so never the zero that stands for immobile objects.
        self.next_salt = self.next_salt.wrapping_add(2);
    }

    pub fn poisoner(&self) -> Poisoner {
        Poisoner(self.is_stressed)
    }

    fn hand_out(&mut self, block: Block) -> Block {
        self.taken += block.range.len();
        if !block.is_zeroed {
            return block;
        }
        let excess = self.committed().saturating_sub(self.max);
        if excess > 0 {
            let warm_pages = self.warm_pages.bytes();
            let regions = (self.warm_regions.len() * REGION).saturating_sub(excess.saturating_sub(warm_pages));
            self.trim(regions, warm_pages.saturating_sub(excess));
        }
        if self.awaits_huge_pages {
            let middle = self.range.start + SMALL_PAGE_MARGIN..self.range.end - SMALL_PAGE_MARGIN;
            if self.gap.start > middle.start || self.gap.end < middle.end {
                self.awaits_huge_pages = false;
                memory::prefer_huge_pages(middle);
            }
        }
        block
    }

    /// Returns warm memory to the system, but for so many bytes of each kind.
    pub fn trim(&mut self, region_bytes: usize, page_bytes: usize) {
        self.trim_pages(page_bytes);
        let kept = region_bytes / REGION;
        if self.warm_regions.len() <= kept {
            return;
        }
        let regions = self.warm_regions.make_contiguous();
        regions.sort_unstable();
        for run in regions[kept..].chunk_by(|low, high| low + REGION == *high) {
            let range = run[0]..run[0] + run.len() * REGION;
            // SAFETY: the regions are free.
            unsafe { memory::release(range.clone()) };
            self.cold_regions.insert(range);
        }
        self.warm_regions.truncate(kept);
        if let Some(last) = self.cold_regions.take_ending_at(self.gap.start) {
            self.gap.start = last.start;
        }
    }

    /// As [`Self::trim`], but by `step` bytes of each kind at most. Returns whether there was any to return.
    pub fn trim_by(&mut self, step: usize, region_bytes: usize, page_bytes: usize) -> bool {
        let before = self.committed();
        let [regions, pages] =
            [self.warm_regions.len() * REGION, self.warm_pages.bytes()].map(|it| it.saturating_sub(step));
        self.trim(regions.max(region_bytes), pages.max(page_bytes));
        self.committed() < before
    }

    fn trim_pages(&mut self, kept: usize) {
        while self.warm_pages.bytes() > kept {
            let excess = (self.warm_pages.bytes() - kept).next_multiple_of(PAGE);
            let range = self.warm_pages.take_lowest(excess).expect("the set is not empty");
            // SAFETY: the pages are free.
            unsafe { memory::release(range.clone()) };
            self.cold_pages.insert(range);
        }
        if let Some(first) = self.cold_pages.take_starting_at(self.gap.end) {
            self.gap.end = first.end;
        }
    }
}
