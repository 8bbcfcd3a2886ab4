//! The full collection: marks everything, frees what is empty, and compacts the regions where that pays.

use std::mem::take;

use ijen_abi::ObjRef;

use crate::Roots;
use crate::compact::Plan;
use crate::mark::Marker;
use crate::references::{self, Tracer};
use crate::spaces::{NO_EDEN, Spaces};
use crate::tables::{REGION, space};

/// A region with this much live in it is not worth moving, unless memory is short.
const DENSE: usize = REGION / 8 * 7;

/// Returns the references to enqueue. Every survivor is old afterwards.
pub fn collect(spaces: &mut Spaces, clears_soft: bool, needed_bytes: usize, roots: &mut impl Roots) -> Vec<ObjRef> {
    let tables = spaces.pool.tables;
    let mut regions = take(&mut spaces.old);
    regions.append(&mut spaces.young);
    regions.sort_unstable();
    (spaces.eden, spaces.promotion) = (NO_EDEN, 0..0);
    spaces.remembered.clear();

    let base = spaces.pool.range.start;
    let mut marker = Marker::new(tables, base..regions.last().map_or(base, |last| last + REGION), clears_soft);
    roots.visit_strong(true, &mut |slot| marker.reach(*slot));
    marker.drain();
    let mut pending = references::process(&mut marker);

    spaces.large.sweep_all(&mut spaces.pool);
    spaces.immobile.sweep(&mut spaces.pool);
    for region in regions.extract_if(.., |region| marker.live_bytes(*region) == 0) {
        spaces.pool.free_region(region, REGION);
    }
    let (moving, staying) = choose_moving(spaces, regions, &marker, needed_bytes);
    for &region in moving.iter().chain(&staying) {
        tables.set_space(region, space::OLD);
    }

    let plan = Plan::new(tables, &moving);
    if !moving.is_empty() {
        staying.iter().for_each(|&region| plan.update_range(region..region + REGION));
        spaces.immobile.chunks.iter().for_each(|chunk| plan.update_range(chunk.clone()));
        plan.update_range(spaces.image.clone());
        spaces.large.objects().for_each(|object| plan.update_large(object));
        moving.iter().for_each(|&region| plan.slide(region));
        roots.visit_strong(true, &mut |slot| *slot = plan.forward(*slot));
        pending.iter_mut().for_each(|reference| *reference = plan.forward(*reference));
    }
    roots.visit_weak(true, &mut |slot| {
        *slot = if marker.has_reached(*slot) { plan.forward(*slot) } else { ObjRef::NULL }
    });

    let (filled, emptied) = moving.split_at(plan.tails.len());
    emptied.iter().for_each(|&region| spaces.pool.free_region(region, REGION));
    plan.tails.iter().for_each(|tail| spaces.pool.poison(tail.clone()));
    spaces.promotion = plan.tails.last().cloned().unwrap_or(0..0);
    spaces.old = staying;
    spaces.old.extend(filled);
    tables.clear_marks(spaces.image.start..spaces.pool.range.end);
    pending
}

/// Splits the regions into those to compact, in ascending order, and those to leave.
fn choose_moving(
    spaces: &mut Spaces,
    mut regions: Vec<usize>,
    marker: &Marker,
    needed: usize,
) -> (Vec<usize>, Vec<usize>) {
    let pool = &mut spaces.pool;
    if needed <= pool.max && !pool.has_addresses(needed) {
        // Only packing the regions at the bottom of the range can make room for so large an object.
        let mut free = pool.take_regions_below(regions.last().copied().unwrap_or(0));
        regions.append(&mut free);
        regions.sort_unstable();
        return (regions, Vec::new());
    }
    let (sparse, dense): (Vec<_>, Vec<_>) = regions.iter().partition(|&&region| marker.live_bytes(region) < DENSE);
    let gain: usize = sparse.iter().map(|&region| REGION - marker.live_bytes(region)).sum();
    let is_short = |room: usize| room < needed.saturating_add(pool.max / 8 + REGION);
    if pool.is_stressed || is_short(pool.headroom() + gain) {
        (regions, Vec::new())
    } else if gain >= regions.len() * REGION / 16 || is_short(pool.headroom()) {
        (sparse, dense)
    } else {
        // Moving anything means visiting everything again.
        (Vec::new(), regions)
    }
}
