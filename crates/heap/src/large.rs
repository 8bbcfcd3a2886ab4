//! Large objects. Each has a run of pages to itself and is never copied, but starts young and ages like any other.

use std::sync::atomic::Ordering::Relaxed;

use ijen_abi::object::header;

use crate::memory::{Block, PAGE};
use crate::object::{OLD, Object};
use crate::pool::Pool;
use crate::tables::{Cards, space};

/// The size is kept here because a dead object's class may be gone.
#[derive(Clone, Copy)]
struct Run {
    object: Object,
    bytes: usize,
}

impl Run {
    fn allocate(pool: &mut Pool, bytes: usize) -> Option<(Self, Block)> {
        let pages = pool.take_pages(bytes.checked_next_multiple_of(PAGE)?)?;
        let start = pages.range.start;
        // SAFETY: the pages are this object's until the run is freed.
        let run = Self { object: unsafe { Object::at_address(start) }, bytes: pages.range.len() };
        Some((run, Block { range: start..start + bytes, ..pages }))
    }

    fn dirty_cards(self) -> Option<Cards> {
        Some(Cards(self.object)).filter(|cards| cards.is_any_dirty(self.bytes))
    }

    fn free(self, pool: &mut Pool) {
        pool.free_pages(self.object.address()..self.object.address() + self.bytes);
    }
}

#[derive(Default)]
pub struct LargeSpace {
    young: Vec<Run>,
    old: Vec<Run>,
    /// Old from birth, and not yet looked at because their headers are written after allocation.
    born_old: Vec<Run>,
    /// The old arrays that are remembered card by card.
    carded: Vec<Run>,
    pub young_bytes: usize,
    /// What has become old since the start.
    pub promoted_bytes: usize,
    /// Allocated since the last collection.
    pub new_bytes: usize,
}

impl LargeSpace {
    pub fn allocate(&mut self, pool: &mut Pool, bytes: usize) -> Option<Block> {
        let (run, block) = Run::allocate(pool, bytes)?;
        pool.tables.set_space(block.range.start, space::YOUNG_LARGE);
        pool.salt(block.range.start);
        self.young.push(run);
        self.young_bytes += run.bytes;
        self.new_bytes += run.bytes;
        Some(block)
    }

    pub fn allocate_old(&mut self, pool: &mut Pool, bytes: usize) -> Option<Block> {
        let (run, block) = Run::allocate(pool, bytes)?;
        pool.tables.salt(block.range.start).store(0, Relaxed);
        self.born_old.push(run);
        Some(block)
    }

    /// Begins any collection.
    pub fn admit_born_old(&mut self) {
        while let Some(run) = self.born_old.pop() {
            self.add_old(run);
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.young.iter().chain(&self.old).chain(&self.born_old).map(|run| run.object)
    }

    /// The old arrays that have been stored into.
    pub fn dirty_arrays(&self) -> impl Iterator<Item = Cards> {
        self.carded.iter().filter_map(|run| run.dirty_cards())
    }

    pub fn young_objects(&self) -> impl Iterator<Item = Object> {
        self.young.iter().map(|run| run.object)
    }

    /// Ends a young collection, which has set `MOVED` in the survivors.
    pub fn sweep_young(&mut self, pool: &mut Pool) {
        for run in self.take_young(pool) {
            let bits = run.object.header();
            if bits & header::MOVED == 0 {
                run.free(pool);
                continue;
            }
            run.object.set_header(bits & !header::MOVED);
            if bits & header::AGE == header::AGE {
                self.add_old(run);
            } else {
                pool.tables.set_space(run.object.address(), space::YOUNG_LARGE);
                self.young_bytes += run.bytes;
                self.young.push(run);
            }
        }
    }

    /// Frees what is not marked. The rest is old, and refers to nothing young.
    pub fn sweep_all(&mut self, pool: &mut Pool) {
        self.sweep_old(pool);
        self.dirty_arrays().for_each(Cards::clean);
        for run in self.take_young(pool) {
            if pool.tables.is_marked(run.object.reference()) {
                debug_assert_eq!(run.object.header() & OLD, OLD);
                self.add_old(run);
            } else {
                run.free(pool);
            }
        }
    }

    /// Frees the old objects that are not marked.
    pub fn sweep_old(&mut self, pool: &mut Pool) {
        let tables = pool.tables;
        let is_dead = |run: &mut Run| !tables.is_marked(run.object.reference());
        self.carded.extract_if(.., is_dead).filter_map(Run::dirty_cards).for_each(Cards::clean);
        self.old.extract_if(.., is_dead).for_each(|run| run.free(pool));
    }

    fn take_young(&mut self, pool: &Pool) -> Vec<Run> {
        for run in &self.young {
            pool.tables.set_space(run.object.address(), space::OTHER);
        }
        (self.young_bytes, self.new_bytes) = (0, 0);
        std::mem::take(&mut self.young)
    }

    fn add_old(&mut self, run: Run) {
        if run.object.is_carded(run.object.shape()) {
            self.carded.push(run);
        }
        self.promoted_bytes += run.bytes;
        self.old.push(run);
    }
}
