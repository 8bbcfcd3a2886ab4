//! Which memory belongs to which generation, and allocation from the nursery.

use std::ops::Range;

use crate::immobile::ImmobileSpace;
use crate::large::LargeSpace;
use crate::memory::{Block, PAGE};
use crate::object::Listed;
use crate::old::OldSpace;
use crate::pool::Pool;
use crate::tables::{REGION, space};

pub struct Spaces {
    pub pool: Pool,
    /// The regions of new objects and survivors alike; the headers tell their ages.
    pub young: Vec<usize>,
    /// How many of them there may be before the next collection.
    pub young_limit: usize,
    /// How many of them the last collection left.
    pub survivor_regions: usize,
    /// What is left of the last young region.
    pub eden: Block,
    pub old: OldSpace,
    pub large: LargeSpace,
    pub immobile: ImmobileSpace,
    /// Where the objects of a boot image are, if there are any.
    pub image: Range<usize>,
    /// The old objects, other than carded arrays, that may refer to young ones. There may be duplicates.
    pub remembered: Vec<Listed>,
    /// With more than this many, a young collection is due even if nothing is allocated.
    pub remembered_limit: usize,
}

const LEAST_REMEMBERED_LIMIT: usize = 1 << 20;

pub const NO_EDEN: Block = Block { range: 0..0, is_zeroed: false };

impl Spaces {
    pub fn new(pool: Pool) -> Self {
        Self {
            pool,
            young: Vec::new(),
            young_limit: 0,
            survivor_regions: 0,
            eden: NO_EDEN,
            old: OldSpace::default(),
            large: LargeSpace::default(),
            immobile: ImmobileSpace::default(),
            image: 0..0,
            remembered: Vec::new(),
            remembered_limit: LEAST_REMEMBERED_LIMIT,
        }
    }

    /// Before a young collection. A program that keeps storing into the same objects soon has room for them all, and is
    /// then left alone, unless that would take over 1/32 of the maximum.
    pub fn review_remembered_limit(&mut self) {
        self.remembered_limit = (2 * self.remembered.len()).min(self.pool.max / 128).max(LEAST_REMEMBERED_LIMIT);
    }

    pub fn used(&self) -> usize {
        self.pool.taken() - self.eden.range.len() - self.old.unoccupied()
    }

    pub fn young_region_bytes(&self) -> usize {
        self.young.len() * REGION
    }

    pub fn old_bytes(&self) -> usize {
        self.pool.taken() - self.young_region_bytes() - self.large.young_bytes - self.old.unoccupied()
    }

    pub fn clear_marks(&self) {
        self.pool.tables.clear_marks(self.image.start..self.pool.range.end);
    }

    /// Takes `wanted` bytes of the nursery, or as few as `least` at the end of a region.
    pub fn take_eden(&mut self, least: usize, wanted: usize) -> Option<Block> {
        if self.eden.range.len() < least {
            if self.young.len() >= self.young_limit || !self.pool.has_region() {
                return None;
            }
            self.eden = self.pool.take_region(space::YOUNG);
            self.young.push(self.eden.range.start);
        }
        let start = self.eden.range.start;
        self.eden.range.start += wanted.min(self.eden.range.len());
        Some(Block { range: start..self.eden.range.start, is_zeroed: self.eden.is_zeroed })
    }

    /// Takes pages for a young object, unless a young collection is due first.
    pub fn take_large(&mut self, bytes: usize, nursery_bytes: usize) -> Option<Block> {
        let is_first = self.large.new_bytes == 0;
        // With no room left to copy the nursery, the next collection would have to be a full one.
        let is_crowding = self.pool.headroom() < (self.young_region_bytes() + PAGE).saturating_add(bytes);
        if !is_first && self.large.new_bytes.saturating_add(bytes) > nursery_bytes
            || is_crowding && (!is_first || self.young.len() > self.survivor_regions)
        {
            return None;
        }
        let block = self.large.allocate(&mut self.pool, bytes)?;
        self.young_limit = self.young_limit.min(self.young.len() + self.affordable_regions());
        Some(block)
    }

    /// How many more young regions there could be, with room to copy them all.
    pub fn affordable_regions(&self) -> usize {
        self.pool.headroom().saturating_sub(self.young_region_bytes()) / 2 / REGION
    }

    /// Takes back the unused end of a buffer, which is possible if nothing has been handed out after it.
    pub fn return_to_eden(&mut self, unused: Range<usize>) -> bool {
        let is_last = unused.end == self.eden.range.start;
        if is_last {
            self.eden.range.start = unused.start;
        }
        is_last
    }

    /// Whether the nursery could be copied even if all of it survived.
    pub fn can_copy_young(&self) -> bool {
        self.pool.headroom() >= self.young_region_bytes() && self.pool.free_regions() >= self.most_regions_for_copies()
    }

    /// How many regions of old objects could be copied along with it.
    pub fn regions_to_spare(&self) -> usize {
        let spare = (self.pool.headroom() - self.young_region_bytes()) / REGION;
        spare.min((self.pool.free_regions() - self.most_regions_for_copies()) * 2 / 5)
    }

    fn most_regions_for_copies(&self) -> usize {
        // Storing hashes can double the size of objects, and the end of each region may be wasted.
        self.young.len() * 5 / 2 + 2
    }
}
