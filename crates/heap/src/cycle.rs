//! Collecting the old space while the program runs: marking, a last pause, and sweeping.
//!
//! Marking is by incremental update, and needs no barrier of its own. An old object that is stored into is remembered
//! for the next young collection anyway, and is scanned again if it was marked. What is promoted meanwhile is unmarked,
//! and is found in the same way or from the roots.
//!
//! The background leaves young objects alone. When it has nothing left, a pause marks from the roots and the remembered
//! objects, through young and old alike. If that finds too much, the program goes on and it is tried again.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ijen_abi::ObjRef;

use crate::crew::{Crew, processor_time};
use crate::evacuation::{self, SparseRegion};
use crate::holes::{Chains, Holes};
use crate::mark::{Marker, Marks, Stint};
use crate::memory::{MIB, PAGE, prefetch};
use crate::object::{Listed, Object};
use crate::old::Intake;
use crate::pool::Poisoner;
use crate::spaces::Spaces;
use crate::tables::{CARD, Cards, REGION, Tables, space};
use crate::{Roots, full};

/// How many old objects a worker may scan in the first attempt at a last pause. It doubles with each.
const FIRST_BUDGET: usize = 200_000;
const EAGER_BUDGET: usize = 8;
/// The holes of a region with more than this live are not worth finding.
const DENSE: usize = REGION / 16 * 15;
/// Nor is one with more than this worth emptying.
const SPARSE: usize = REGION / 4 * 3;

pub struct Marking {
    tables: Tables,
    marks: Marks,
    /// What has been stored into since it may have been scanned. A long array has a bit for each card.
    objects: Vec<Listed>,
    cards: BTreeMap<Object, Vec<u64>>,
    budget: usize,
    /// Of the leading thread.
    time: Duration,
    promoted_before: usize,
}

/// What a marking took.
pub struct Effort {
    pub time: Duration,
    pub objects: usize,
    /// Into regions: since the marking before, and during this one.
    pub promoted: usize,
    pub promoted_meanwhile: usize,
}

impl Marking {
    pub fn start(spaces: &mut Spaces, crew: &Crew, clears_soft: bool, roots: &mut impl Roots) -> Self {
        let tables = spaces.pool.tables;
        spaces.old.evacuation.plan(tables, spaces.pool.is_stressed);
        let mut marks = Marks::new(spaces.pool.range.clone(), clears_soft);
        let stint = Stint { traces_young: false, budget: 0, stop: &AtomicBool::new(true) };
        marks.trace::<false>(tables, crew, stint, |marker| {
            roots.visit_strong(true, &mut |slot| marker.reach_root(*slot));
        });
        let budget = if spaces.pool.is_stressed { EAGER_BUDGET } else { FIRST_BUDGET };
        let (objects, cards, promoted_before) = (Vec::new(), BTreeMap::new(), spaces.old.intake.promoted);
        Self { tables, marks, objects, cards, budget, time: Duration::ZERO, promoted_before }
    }

    /// Due before a young collection forgets what has been stored into.
    pub fn note_stores(&mut self, spaces: &Spaces) {
        self.objects.extend(spaces.remembered.iter().filter(|object| self.tables.is_marked(object.get().reference())));
        for cards in spaces.large.dirty_arrays().filter(|cards| self.tables.is_marked(cards.0.reference())) {
            let bits = self.cards.entry(cards.0).or_default();
            bits.resize(cards.0.elements().end.div_ceil(CARD * 64), 0);
            cards
                .for_each_dirty::<false>(0..usize::MAX, |offset| bits[offset / CARD / 64] |= 1 << (offset / CARD % 64));
        }
    }

    /// Marks old objects until there are none left, and returns true, or until the stint is over.
    pub fn advance(&mut self, crew: &Crew, budget: usize, stop: &AtomicBool) -> bool {
        let (tables, is_done) = (self.tables, self.trace(crew, Stint { traces_young: false, budget, stop }, |_| ()));
        if is_done {
            // This is quicker than settling them, which reads each reference.
            self.marks.discovered.retain(|entry| entry.old_referent.is_null() || !tables.is_marked(entry.old_referent));
        }
        is_done
    }

    fn trace(&mut self, crew: &Crew, stint: Stint<'_>, seed: impl FnOnce(&mut Marker<'_, false>)) -> bool {
        let (Self { tables, marks, objects, cards, .. }, before) = (&mut *self, processor_time());
        let mut is_done = marks.trace(*tables, crew, stint, |marker| {
            seed(marker);
            rescan_objects(marker, objects);
        });
        // Cards come last, as each is much work and is likely to be stored into again.
        if is_done && !cards.is_empty() {
            is_done = marks.trace(*tables, crew, stint, |marker| rescan_cards(marker, cards));
        }
        self.time += processor_time() - before;
        is_done && self.objects.is_empty() && self.cards.is_empty()
    }

    /// Whether so much has been stored into that a young collection should first pass it to the background. That can
    /// be put off only so often.
    pub fn puts_off_end(&mut self, spaces: &Spaces) -> bool {
        let is_too_much = spaces.remembered.len() > self.budget;
        self.budget = self.budget.saturating_mul(1 + usize::from(is_too_much));
        is_too_much
    }

    /// In a pause: tries to mark all that is left. Returns whether it has.
    pub fn try_to_end(&mut self, spaces: &Spaces, crew: &Crew, roots: &mut impl Roots) -> bool {
        let (tables, budget, stop) = (self.tables, self.budget, &AtomicBool::new(false));
        self.budget = budget.saturating_mul(2);
        if !self.advance(crew, budget, stop) {
            return false;
        }
        self.note_stores(spaces);
        let seed = |marker: &mut Marker<'_, false>| roots.visit_strong(true, &mut |slot| marker.reach_root(*slot));
        if self.trace(crew, Stint { traces_young: true, budget, stop }, seed) {
            return true;
        }
        // Young objects are about to move. Whatever leads to them is a root or is remembered, and so is seen again.
        self.marks.grey.stack.retain(|&object| !tables.is_young(object));
        self.marks.grey.chores.retain(|(array, _)| !tables.is_young(array.reference()));
        self.marks.discovered.retain(|entry| !tables.is_young(entry.reference().reference()));
        spaces.young.iter().for_each(|&region| tables.unmark(region..region + REGION));
        spaces.large.young_objects().for_each(|object| tables.unmark(object.address()..object.address() + PAGE));
        false
    }

    /// In the pause in which [`Self::try_to_end`] succeeded: settles references, and frees what has nothing live.
    pub fn end(mut self, spaces: &mut Spaces, crew: &Crew, roots: &mut impl Roots) -> (Vec<ObjRef>, Effort, Census) {
        let tables = self.tables;
        let pending = self.marks.settle_references::<false>(tables, crew);
        roots.visit_weak(true, &mut |slot| {
            if !slot.is_null() && !tables.is_marked(*slot) {
                *slot = ObjRef::NULL;
            }
        });
        spaces.remembered.retain(|object| tables.is_marked(object.get().reference()));
        spaces.large.sweep_old(&mut spaces.pool);
        spaces.immobile.sweep(&mut spaces.pool);

        let (Marks { live, referrers, objects, .. }, old) = (self.marks, &mut spaces.old);
        old.evacuation.absorb(tables, referrers);
        old.evacuation.start_leaving(tables, |region| live.of(region));
        old.holes = Holes::default();
        for region in old.regions.extract_if(.., |region| live.of(*region) == 0) {
            spaces.pool.free_region(region, REGION);
        }
        old.occupied = old.regions.iter().map(|&region| live.of(region)).sum();
        old.compaction_gain = full::worthwhile_gain(&old.regions, &live);
        let is_staying = |region: &SparseRegion| tables.space(ObjRef::from_address(region.start)) == space::OLD;
        let regions = old.regions.iter().map(|&start| SparseRegion { start, live: live.of(start) });
        let regions = regions.filter(|region| is_staying(region) && region.live <= DENSE).collect();
        let intake = take(&mut old.intake);
        let (promoted, promoted_meanwhile) = (intake.promoted, intake.promoted - self.promoted_before);
        let effort = Effort { time: self.time, objects, promoted, promoted_meanwhile };
        (pending, effort, Census { regions, intake })
    }
}

fn rescan_objects(marker: &mut Marker<'_, false>, objects: &mut Vec<Listed>) {
    const LOOKAHEAD: usize = 8;
    while !marker.must_stop()
        && let Some(object) = objects.pop()
    {
        objects.iter().nth_back(LOOKAHEAD).inspect(|later| prefetch(later.get().address()));
        marker.rescan(object.get(), None);
    }
}

fn rescan_cards(marker: &mut Marker<'_, false>, cards: &mut BTreeMap<Object, Vec<u64>>) {
    while !marker.must_stop()
        && let Some(mut entry) = cards.last_entry()
    {
        let Some(mut bits) = entry.get_mut().pop() else {
            entry.remove();
            continue;
        };
        while bits != 0 {
            let (array, card) = (*entry.key(), entry.get().len() * 64 + bits.trailing_zeros() as usize);
            marker.rescan(array, Some(Cards(array).elements_on(card * CARD)));
            bits &= bits - 1;
        }
    }
}

/// The regions that have room in them, and how the last lot of holes was used.
pub struct Census {
    regions: Vec<SparseRegion>,
    intake: Intake,
}

impl Census {
    /// Keeps holes for `demand` bytes of promotion. The sparsest regions beyond that are set aside to be emptied.
    pub fn divide(mut self, spaces: &mut Spaces, demand: usize) -> Sweeping {
        self.regions.sort_unstable_by_key(|region| region.live);
        let room = |regions: &[SparseRegion]| regions.iter().map(|region| REGION - region.live).sum::<usize>();
        let wanted = room(&self.regions).saturating_sub(demand).max(self.intake.misfit());
        let most_copied = (spaces.old.occupied / 4).clamp(64 * MIB, evacuation::MOST_BYTES);
        let (mut gained, mut copied) = (0, 0);
        let is_worthwhile = |region: &&SparseRegion| {
            (gained, copied) = (gained + REGION - region.live, copied + region.live);
            gained <= wanted && copied <= most_copied && region.live <= SPARSE
        };
        let mut count = self.regions.iter().take_while(is_worthwhile).count();
        if spaces.pool.is_stressed {
            count = self.regions.len() / 2;
        }
        let kept = self.regions.split_off(count);
        spaces.old.intake.offered = room(&kept);
        spaces.old.evacuation.set_aside = self.regions;
        let mut unswept: Vec<_> = kept.iter().map(|region| region.start).collect();
        unswept.sort_unstable();
        Sweeping { tables: spaces.pool.tables, poisoner: spaces.pool.poisoner(), unswept }
    }
}

pub struct Sweeping {
    tables: Tables,
    poisoner: Poisoner,
    pub unswept: Vec<usize>,
}

impl Sweeping {
    pub const STEP: usize = 2 * MIB;

    /// Finds the holes of some more regions, unless there are none left.
    pub fn step(&mut self) -> Option<Chains> {
        let mut chains = (!self.unswept.is_empty()).then(Chains::default)?;
        for region in self.unswept.drain(self.unswept.len().saturating_sub(Self::STEP / REGION)..) {
            chains.sweep(self.tables, self.poisoner, region);
        }
        Some(chains)
    }
}
