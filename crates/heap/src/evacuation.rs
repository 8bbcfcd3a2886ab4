//! Emptying sparse old regions, a batch in each young collection.
//!
//! One background marking sets regions aside. The next records the slots that refer into them. From its end they are
//! `LEAVING`, and young collections record the slots that they come across. A batch is then copied as if it were young,
//! with its slots for roots.
//!
//! The highest batch goes first. A slot that will have moved by its target's turn is recorded when it moves.

use std::mem::take;

use ijen_abi::ObjRef;

use crate::memory::MIB;
use crate::object::Slot;
use crate::tables::{REGION, Tables, region_of, space};

/// Of live objects.
const BATCH_BYTES: usize = 6 * MIB;
/// More slots than this lead to a very popular object, and would take too long to update.
const MOST_SLOTS: usize = 1 << 20;
/// How many young collections in a row may be unable to take the next batch.
const MOST_REFUSALS: u32 = 8;
pub const MOST_BYTES: usize = u8::MAX as usize * BATCH_BYTES;

#[derive(Clone, Copy)]
pub struct SparseRegion {
    pub start: usize,
    pub live: usize,
}

#[derive(Default)]
pub struct Batch {
    pub regions: Vec<SparseRegion>,
    /// In old objects. Some are listed twice, and some refer elsewhere by now.
    pub slots: Vec<Vec<Slot>>,
}

/// The slots that one worker has recorded, by batch.
#[derive(Default)]
pub struct Referrers(Vec<Vec<Slot>>);

impl Referrers {
    /// `slot` is in an old object, and `target` is in a batch.
    #[inline]
    pub fn record(&mut self, tables: Tables, slot: Slot, target: ObjRef) {
        let batch = usize::from(tables.batch(target.address()));
        if usize::from(tables.batch(slot.address())) < batch {
            if self.0.len() < batch {
                self.0.resize_with(batch, Vec::new);
            }
            let slots = &mut self.0[batch - 1];
            slots.extend((slots.len() < MOST_SLOTS).then_some(slot));
        }
    }

    pub fn append(&mut self, other: Self) {
        self.0.resize_with(self.0.len().max(other.0.len()), Vec::new);
        for (slots, more) in self.0.iter_mut().zip(other.0) {
            slots.extend(more.into_iter().take(MOST_SLOTS - slots.len()));
        }
    }
}

#[derive(Default)]
pub struct Evacuation {
    /// For the next marking. Nothing is promoted into them.
    pub set_aside: Vec<SparseRegion>,
    batches: Vec<Batch>,
    is_leaving: bool,
    refusals: u32,
}

impl Evacuation {
    /// As marking starts. `is_eager` makes each region a batch.
    pub fn plan(&mut self, tables: Tables, is_eager: bool) {
        let mut regions = take(&mut self.set_aside);
        self.cancel(tables);
        // Neighbours refer to each other, and are freed as one run.
        regions.sort_unstable_by_key(|region| region.start);
        let mut bytes = BATCH_BYTES;
        for region in regions {
            if (bytes >= BATCH_BYTES || is_eager) && self.batches.len() < usize::from(u8::MAX) {
                self.batches.push(Batch::default());
                bytes = 0;
            }
            bytes += region.live;
            tables.set_space(region.start, space::SPARSE);
            tables.set_batch(region.start, self.batches.len() as u8);
            self.batches.last_mut().expect("the first region made one").regions.push(region);
        }
    }

    pub fn absorb(&mut self, tables: Tables, referrers: Referrers) {
        let lists = self.batches.iter_mut().zip(referrers.0);
        lists
            .filter(|(batch, slots)| !slots.is_empty() && !batch.regions.is_empty())
            .for_each(|(batch, slots)| batch.slots.push(slots));
        let is_full = |batch: &Batch| batch.slots.iter().map(Vec::len).sum::<usize>() >= MOST_SLOTS;
        // Those that come after a batch count on it to have moved.
        if let Some(last) = self.batches.iter().rposition(is_full) {
            self.batches[..=last].iter_mut().for_each(|batch| take(batch).stay(tables));
        }
    }

    /// As marking ends. The regions with nothing live are the caller's to free.
    pub fn start_leaving(&mut self, tables: Tables, live: impl Fn(usize) -> usize) {
        for batch in &mut self.batches {
            batch.regions.retain_mut(|region| {
                region.live = live(region.start);
                tables.set_space(region.start, space::LEAVING);
                if region.live == 0 {
                    tables.set_batch(region.start, 0);
                }
                region.live > 0
            });
        }
        self.is_leaving = true;
    }

    /// Whether there is a batch for a young collection to take.
    pub fn is_leaving(&self) -> bool {
        self.is_leaving && self.batches.iter().any(|batch| !batch.regions.is_empty())
    }

    /// Takes the next batch, unless it has more than `most_regions` worth of objects or holds a pinned one.
    pub fn next_batch(&mut self, tables: Tables, most_regions: usize, pinned: &[ObjRef]) -> Option<Batch> {
        if !self.is_leaving() {
            return None;
        }
        while self.batches.pop_if(|batch| batch.regions.is_empty()).is_some() {}
        let holds_pinned =
            |region: &SparseRegion| pinned.iter().any(|object| region_of(object.address()) == region.start);
        let is_ready =
            |batch: &mut Batch| batch.live().div_ceil(REGION) < most_regions && !batch.regions.iter().any(holds_pinned);
        let batch = self.batches.pop_if(is_ready);
        self.refusals = if batch.is_some() { 0 } else { self.refusals + 1 };
        if self.refusals > MOST_REFUSALS {
            self.cancel(tables);
        }
        batch
    }

    /// Leaves every region where it is.
    pub fn cancel(&mut self, tables: Tables) {
        take(self).batches.into_iter().for_each(|batch| batch.stay(tables));
    }

    /// What emptying the regions that are set aside would free.
    pub fn gain(&self) -> usize {
        self.set_aside.iter().map(|region| REGION - region.live).sum()
    }

    pub fn recorded(&self) -> impl Iterator<Item = Slot> {
        self.batches.iter().flat_map(|batch| batch.slots.iter().flatten().copied())
    }
}

impl Batch {
    fn stay(self, tables: Tables) {
        for region in self.regions {
            tables.set_space(region.start, space::OLD);
            tables.set_batch(region.start, 0);
        }
    }

    pub fn live(&self) -> usize {
        self.regions.iter().map(|region| region.live).sum()
    }
}
