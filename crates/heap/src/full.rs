//! The full collection: marks everything, frees what is empty, and compacts the regions where that pays.

use std::mem::take;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use ijen_abi::ObjRef;

use crate::Roots;
use crate::compact::{Group, Plan};
use crate::crew::Crew;
use crate::mark::{LiveBytes, Marks, Stint};
use crate::object::Object;
use crate::old::OldSpace;
use crate::spaces::{NO_EDEN, Spaces};
use crate::tables::{REGION, region_of, space};

/// A region with this much live in it is not worth moving, unless memory is short.
const DENSE: usize = REGION / 8 * 7;
/// In regions. Each group leaves one partly empty.
const LEAST_GROUP: usize = 24;
const GROUPS_PER_WORKER: usize = 4;

/// Returns the references to enqueue. Every survivor is old afterwards.
pub fn collect(
    spaces: &mut Spaces,
    crew: &Crew,
    clears_soft: bool,
    needed_bytes: usize,
    roots: &mut impl Roots,
) -> Vec<ObjRef> {
    let tables = spaces.pool.tables;
    spaces.old.evacuation.cancel(tables);
    let mut regions = take(&mut spaces.old).regions;
    regions.append(&mut spaces.young);
    regions.sort_unstable();
    spaces.eden = NO_EDEN;
    spaces.remembered.clear();

    let base = spaces.pool.range.start;
    let used = base..regions.last().map_or(base, |last| last + REGION);
    let mut marks = Marks::new(used, clears_soft);
    let stint = Stint { traces_young: true, budget: usize::MAX, stop: &AtomicBool::new(false) };
    marks.trace::<true>(tables, crew, stint, |marker| roots.visit_strong(true, &mut |slot| marker.reach_root(*slot)));
    let (mut pending, live) = (marks.settle_references::<true>(tables, crew), marks.live);

    spaces.large.sweep_all(&mut spaces.pool);
    spaces.immobile.sweep(&mut spaces.pool);
    for region in regions.extract_if(.., |region| live.of(*region) == 0) {
        spaces.pool.free_region(region, REGION);
    }
    let pins: Vec<_> = roots.pinned().iter().map(|object| region_of(object.address())).collect();
    let pinned: Vec<_> = regions.extract_if(.., |region| pins.contains(region)).collect();
    let Choice { moving, mut staying, is_tight } = choose_moving(spaces, regions, &live, needed_bytes);
    staying.extend(pinned);
    for &region in moving.iter().chain(&staying) {
        tables.set_space(region, space::OLD);
    }

    let least_group = if crew.is_eager { 2 } else { LEAST_GROUP };
    let group_count = match moving.len() / least_group {
        most @ 2.. if !is_tight && crew.helpers() > 0 => most.min((crew.helpers() + 1) * GROUPS_PER_WORKER),
        _ => 1,
    };
    let (plan, groups) = Plan::new(tables, crew, &moving, moving.len().div_ceil(group_count).max(1));
    if !moving.is_empty() {
        move_and_update(spaces, crew, &plan, &groups, &staying);
        roots.visit_strong(true, &mut |slot| *slot = plan.forward(*slot));
        pending.iter_mut().for_each(|reference| *reference = plan.forward(*reference));
    }
    roots.visit_weak(true, &mut |slot| {
        *slot = if slot.is_null() || !tables.is_marked(*slot) { ObjRef::NULL } else { plan.forward(*slot) }
    });

    let mut last_tails = Vec::new();
    for Group { regions, tails } in groups {
        let (filled, emptied) = regions.split_at(tails.len());
        emptied.iter().for_each(|&region| spaces.pool.free_region(region, REGION));
        tails.iter().for_each(|tail| spaces.pool.poisoner().poison(tail.clone()));
        last_tails.extend(tails.last().cloned());
        staying.extend(filled);
    }
    spaces.old = OldSpace::compacted(staying, last_tails);
    spaces.clear_marks();
    pending
}

fn move_and_update(spaces: &Spaces, crew: &Crew, plan: &Plan, groups: &[Group], staying: &[usize]) {
    enum Task<'a> {
        Slide(&'a [usize]),
        Update(Range<usize>),
        UpdateLarge(Object),
    }
    let ranges = staying.iter().map(|&region| region..region + REGION).chain(spaces.immobile.chunks.iter().cloned());
    // The longest come first.
    let tasks: Vec<_> = (groups.iter().map(|group| Task::Slide(group.regions)))
        .chain(spaces.large.objects().map(Task::UpdateLarge))
        .chain([spaces.image.clone()].into_iter().chain(ranges).map(Task::Update))
        .collect();
    let threads = groups.len() + staying.len() / LEAST_GROUP;
    crew.for_each(tasks.len(), threads, |index| match &tasks[index] {
        Task::Slide(regions) => regions.iter().for_each(|&region| plan.slide(region)),
        Task::Update(range) => plan.update_range(range.clone()),
        Task::UpdateLarge(object) => plan.update_large(*object),
    });
}

/// What compacting the sparse ones among `regions` frees.
fn gain(regions: &[usize], live: &LiveBytes) -> usize {
    regions.iter().map(|&region| live.of(region)).filter(|&live| live < DENSE).map(|live| REGION - live).sum()
}

/// Zero if it is too little, since moving anything means visiting everything again.
pub fn worthwhile_gain(regions: &[usize], live: &LiveBytes) -> usize {
    Some(gain(regions, live)).filter(|&gain| gain >= regions.len() * REGION / 16).unwrap_or(0)
}

struct Choice {
    /// In ascending order.
    moving: Vec<usize>,
    staying: Vec<usize>,
    /// Whether every byte counts.
    is_tight: bool,
}

fn choose_moving(spaces: &mut Spaces, mut regions: Vec<usize>, live: &LiveBytes, needed: usize) -> Choice {
    let pool = &mut spaces.pool;
    if needed <= pool.max && !pool.has_addresses(needed) {
        // Only packing the regions at the bottom of the range can make room for so large an object.
        let mut free = pool.take_regions_below(regions.last().copied().unwrap_or(0));
        regions.append(&mut free);
        regions.sort_unstable();
        return Choice { moving: regions, staying: Vec::new(), is_tight: true };
    }
    let (sparse, dense): (Vec<_>, Vec<_>) = regions.iter().partition(|&&region| live.of(region) < DENSE);
    let gain = gain(&sparse, live);
    let is_short = |room: usize| room < needed.saturating_add(pool.max / 8 + REGION);
    let is_tight = is_short(pool.headroom() + gain);
    let (moving, staying) = if pool.is_stressed || is_tight {
        (regions, Vec::new())
    } else if worthwhile_gain(&regions, live) > 0 || is_short(pool.headroom()) {
        (sparse, dense)
    } else {
        (Vec::new(), regions)
    };
    Choice { moving, staying, is_tight }
}
