//! Small objects that never move. They are old from birth, and are put in the holes of chunks of pages.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use ijen_abi::object::MAX_INLINE_ALLOCATION;

use crate::memory::{Block, PAGE};
use crate::pool::Pool;

const CHUNK: usize = MAX_INLINE_ALLOCATION;
/// How many holes an allocation tries before it takes a new chunk.
const PROBES: usize = 8;

#[derive(Default)]
pub struct ImmobileSpace {
    pub chunks: Vec<Range<usize>>,
    /// Used from the last, which a sweep leaves the longest.
    holes: Vec<Range<usize>>,
}

impl ImmobileSpace {
    pub fn allocate(&mut self, pool: &mut Pool, bytes: usize) -> Option<Block> {
        let fits = |hole: &Range<usize>| hole.len() >= bytes;
        let index = match self.holes.iter().rev().take(PROBES).position(fits) {
            Some(from_end) => self.holes.len() - 1 - from_end,
            None => self.add_chunk(pool).or_else(|| self.holes.iter().position(fits))?,
        };
        let start = self.holes[index].start;
        self.holes[index].start += bytes;
        if self.holes[index].len() < bytes / 2 {
            self.holes.remove(index);
        }
        Some(Block { range: start..start + bytes, is_zeroed: false })
    }

    /// Returns the index of its hole.
    fn add_chunk(&mut self, pool: &mut Pool) -> Option<usize> {
        let chunk = pool.take_pages(CHUNK)?.range;
        for page in chunk.clone().step_by(PAGE) {
            pool.tables.salt(page).store(0, Relaxed);
        }
        self.chunks.push(chunk.clone());
        self.holes.push(chunk);
        Some(self.holes.len() - 1)
    }

    /// Frees what is not marked.
    pub fn sweep(&mut self, pool: &mut Pool) {
        self.holes.clear();
        self.chunks.retain(|chunk| {
            let gaps = &mut self.holes;
            pool.tables.for_each_gap(chunk.clone(), |gap| gaps.extend(Some(gap).filter(|gap| !gap.is_empty())));
            gaps.pop_if(|gap| gap == chunk).map(|empty| pool.free_pages(empty)).is_none()
        });
        self.holes.iter().for_each(|hole| pool.poisoner().poison(hole.clone()));
        self.holes.sort_unstable_by_key(Range::len);
    }
}
