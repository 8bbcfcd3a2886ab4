//! How large the generations are, and when the old one is collected.
//!
//! Memory is spent only where it buys time: the nursery grows while young collections take more than their share of
//! the run, and the old space is given room in proportion to what was live after the last full collection.

use std::time::{Duration, Instant};

use crate::Config;
use crate::memory::MIB;
use crate::spaces::Spaces;
use crate::tables::REGION;
use crate::young::{Survival, Tenuring};

const LEAST_NURSERY: usize = 2 * MIB;
/// The nursery may be this large, plus half the live data.
const NURSERY_ALLOWANCE: usize = 48 * MIB;
const LEAST_OLD_GROWTH: usize = 12 * MIB;
/// When full collections take a tenth of the time, the old space may grow by as much as is live.
const GROWTH_PER_SHARE: f64 = 10.0;
/// How much of the past the measure of young collections keeps at each one.
const DECAY: f64 = 0.6;

pub struct Policy {
    config: Config,
    pub nursery: usize,
    old_limit: usize,
    /// After the last full collection.
    live: usize,
    young_since_full: usize,
    kept_young: usize,
    /// Whether most of what was kept young survived again, so that copying it twice was wasted.
    is_ageing_futile: bool,
    /// Decaying sums, in seconds.
    young_pauses: f64,
    young_periods: f64,
    last_collection: Instant,
    last_full: Instant,
}

impl Policy {
    pub fn new(config: Config) -> Self {
        let now = Instant::now();
        let mut policy = Self {
            config,
            nursery: 0,
            old_limit: 0,
            live: 0,
            young_since_full: 0,
            kept_young: 0,
            is_ageing_futile: false,
            young_pauses: 0.0,
            young_periods: 0.0,
            last_collection: now,
            last_full: now,
        };
        policy.resize_nursery(0);
        policy.limit_old(0);
        policy
    }

    pub fn is_full_due(&self, spaces: &Spaces) -> bool {
        // Spaced out by the size of the heap, so that on average they cost as little as the young ones.
        let is_stress_due = self.config.stress != 0 && self.young_since_full >= 16 + self.live / 1024;
        is_stress_due || spaces.old_bytes() > self.old_limit || !spaces.can_copy_young()
    }

    pub fn should_clear_soft(&self) -> bool {
        self.live > self.config.max_bytes / 8 * 7
    }

    pub fn tenuring(&self, spaces: &Spaces) -> Tenuring {
        // A sample goes on ageing, to show when that pays again.
        let share = if self.is_ageing_futile { 64 } else { 3 };
        Tenuring { survivor_regions: (self.nursery.min(spaces.young_region_bytes()) / share).div_ceil(REGION) }
    }

    pub fn after_young(&mut self, survival: Survival, pause: Duration) {
        let now = Instant::now();
        self.young_since_full += 1;
        if self.kept_young > 0 {
            self.is_ageing_futile = survival.again > self.kept_young / 2;
        }
        self.kept_young = survival.kept_young;
        self.young_pauses = self.young_pauses * DECAY + pause.as_secs_f64();
        self.young_periods = self.young_periods * DECAY + (now - self.last_collection).as_secs_f64();
        self.last_collection = now;
        if self.config.stress != 0 {
            return;
        }
        // Each doubling costs twice the memory of the last, so it has to save more.
        let tolerated = 0.01 * (self.nursery as f64 / MIB as f64).sqrt();
        let share = self.young_pauses / self.young_periods;
        let before = self.nursery;
        if share > tolerated {
            self.resize_nursery(before * 2);
        } else if share < tolerated / 8.0 {
            self.resize_nursery(before - before / 8);
        }
        // A nursery twice the size is collected half as often.
        self.young_pauses *= before as f64 / self.nursery as f64;
    }

    pub fn after_full(&mut self, spaces: &Spaces, pause: Duration) {
        let now = Instant::now();
        let share = pause.as_secs_f64() / (now - self.last_full).as_secs_f64();
        (self.last_full, self.last_collection, self.young_since_full) = (now, now, 0);
        (self.live, self.kept_young) = (spaces.used(), 0);
        self.limit_old((self.live as f64 * (share * GROWTH_PER_SHARE).clamp(0.5, 1.5)) as usize + self.nursery / 2);
        self.resize_nursery(self.nursery);
    }

    pub fn shrink_nursery(&mut self) {
        self.resize_nursery(0);
    }

    fn resize_nursery(&mut self, wanted: usize) {
        let least = LEAST_NURSERY.max(self.config.initial_bytes / 4);
        let bytes = wanted.min(NURSERY_ALLOWANCE + self.live / 2).max(least).min(self.config.max_bytes / 3);
        self.nursery = bytes.next_multiple_of(REGION);
    }

    fn limit_old(&mut self, growth: usize) {
        let wanted = (self.live + growth.max(LEAST_OLD_GROWTH)).max(self.config.initial_bytes / 3 * 2);
        // Stop short of the maximum, where the nursery would be squeezed to nothing.
        let most = self.live + self.config.max_bytes.saturating_sub(self.live) / 4 * 3;
        self.old_limit = wanted.min(most).next_multiple_of(REGION);
    }

    /// How many young regions there may be, so that there is still room to copy them all.
    pub fn young_limit(&self, spaces: &Spaces) -> usize {
        let affordable = spaces.pool.headroom().saturating_sub(spaces.young_region_bytes()) / 2;
        spaces.young.len() + (self.nursery.min(affordable) / REGION).max(1)
    }

    /// How much free memory the regions will need again before the next full collection.
    pub fn region_reserve(&self, spaces: &Spaces) -> usize {
        self.nursery * 3 / 2 + self.old_limit.saturating_sub(spaces.old_bytes())
    }
}
