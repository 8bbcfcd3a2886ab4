//! The regions of the old space.

use std::ops::Range;

use crate::evacuation::Evacuation;
use crate::holes::{Chains, Holes};
use crate::tables::REGION;

#[derive(Default)]
pub struct OldSpace {
    pub regions: Vec<usize>,
    pub holes: Holes,
    pub evacuation: Evacuation,
    /// The bytes of the regions that hold objects, dead or alive.
    pub occupied: usize,
    pub intake: Intake,
    /// What a full collection would have freed when marking last ended.
    pub compaction_gain: usize,
}

/// What has happened since the old space was last marked, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Intake {
    /// The holes that this left to fill.
    pub offered: usize,
    pub promoted: usize,
    pub new_regions: usize,
}

impl Intake {
    /// The holes that stayed empty while new regions were taken, because nothing fitted them.
    pub fn misfit(&self) -> usize {
        self.offered.saturating_sub(self.promoted.saturating_sub(self.new_regions)).min(self.new_regions)
    }
}

impl OldSpace {
    /// After a full collection: the regions are full, but for `tails`.
    pub fn compacted(regions: Vec<usize>, tails: Vec<Range<usize>>) -> Self {
        let occupied = regions.len() * REGION - tails.iter().map(Range::len).sum::<usize>();
        let (mut old, mut chains) = (Self { regions, occupied, ..Self::default() }, Chains::default());
        tails.into_iter().for_each(|tail| chains.add(tail));
        old.holes.absorb(chains);
        old
    }

    pub fn unoccupied(&self) -> usize {
        (self.regions.len() * REGION).saturating_sub(self.occupied)
    }
}
