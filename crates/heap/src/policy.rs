//! How large the generations are, and when and how the old one is collected.
//!
//! The old space is given room in proportion to what was live when it was last marked. While it is small, a full
//! collection is over quickly and leaves it smallest. Beyond that it is marked in the background.

use std::mem::replace;
use std::time::{Duration, Instant};

use crate::Config;
use crate::cycle::{Effort, Sweeping};
use crate::memory::MIB;
use crate::nursery::Nursery;
use crate::spaces::Spaces;
use crate::tables::REGION;
use crate::young::{Survival, Tenuring};

const LEAST_OLD_GROWTH: usize = 12 * MIB;
const SMALL_OLD_SPACE: usize = 64 * MIB;
/// When collecting the old space takes a tenth of the time, it may grow by as much as is live.
const GROWTH_PER_SHARE: f64 = 10.0;
/// Time in the background counts for less, as the program goes on meanwhile.
const BACKGROUND_WEIGHT: f64 = 0.5;
/// Marking is repeated after so many times its cost even if nothing is promoted, to find what has been dropped. It
/// comes sooner if there are regions to empty.
const PATIENCE: u32 = 200;
const IMPATIENCE: u32 = 10;
const LEAST_COST: Duration = Duration::from_millis(50);
/// In objects for each worker: what a pause marks when the background has fallen behind, unless memory is running out.
const HELP: usize = 400_000;

pub struct Policy {
    config: Config,
    pub nursery: Nursery,
    pub is_marking_requested: bool,
    /// The size of the old space at which it should have been collected, and at which marking has to start for that.
    old_limit: usize,
    marking_threshold: usize,
    marking_time: Option<Instant>,
    /// When the old space was last marked.
    live: usize,
    live_objects: usize,
    growth: f64,
    young_since_old: usize,
    old_collections: usize,
    kept_young: usize,
    promoted: usize,
    large_demand: usize,
    /// The part of the old space's growth that was large objects, and their total by then.
    large_share: f64,
    large_promoted: usize,
    /// Whether most of what was kept young survived again, so that copying it twice was wasted.
    is_ageing_futile: bool,
    last_collection: Instant,
    last_old: Instant,
}

impl Policy {
    pub fn new(config: Config) -> Self {
        let now = Instant::now();
        let mut policy = Self {
            config,
            nursery: Nursery::new(config),
            is_marking_requested: false,
            old_limit: 0,
            marking_threshold: 0,
            marking_time: None,
            live: 0,
            live_objects: 0,
            growth: 1.0,
            young_since_old: 0,
            old_collections: 0,
            kept_young: 0,
            promoted: 0,
            large_demand: 0,
            large_share: 0.0,
            large_promoted: 0,
            is_ageing_futile: false,
            last_collection: now,
            last_old: now,
        };
        policy.limit_old(0, 0);
        policy
    }

    pub fn stress(&self) -> u32 {
        self.config.stress
    }

    pub fn prefers_background(&self, spaces: &Spaces) -> bool {
        // Regions are emptied only by the second marking in a row.
        if self.stress() != 0 { self.old_collections % 4 != 3 } else { spaces.old_bytes() > SMALL_OLD_SPACE }
    }

    /// Spaced out by the size of the heap, so that on average they cost as little as the young ones.
    fn is_stress_due(&self) -> bool {
        self.stress() != 0 && self.young_since_old >= 16 + self.live / 1024 / self.stress() as usize
    }

    /// `is_resting` says that the background has nothing in hand.
    pub fn is_full_due(&self, spaces: &Spaces, is_resting: bool) -> bool {
        is_resting && !self.prefers_background(spaces) && (self.is_stress_due() || spaces.old_bytes() > self.old_limit)
    }

    pub fn is_marking_due(&self, spaces: &Spaces) -> bool {
        // Starting would leave those regions where they are.
        let is_time = || {
            let is_crowded = spaces.old.evacuation.gain() > spaces.pool.headroom();
            !spaces.old.evacuation.is_leaving()
                && (is_crowded || self.marking_time.is_some_and(|at| at < Instant::now()))
        };
        let is_due = self.is_stress_due() || spaces.old_bytes() > self.marking_threshold;
        self.is_marking_requested || is_due && self.prefers_background(spaces) || is_time()
    }

    /// How many objects a pause should mark, if the old space has outgrown the background.
    pub fn help_for_background(&self, spaces: &Spaces) -> Option<usize> {
        if self.stress() != 0 {
            return self.young_since_old.is_multiple_of(2).then_some(self.young_since_old);
        }
        let overdue = (2 * self.old_limit - self.live).min(self.share_of_rest(3, 4));
        // Enough to be done before there is no room to copy the nursery.
        let room = self.config.max_bytes.saturating_sub(spaces.old_bytes() + self.nursery.bytes());
        let needed = self.live_objects.saturating_mul(self.promoted) / room.max(self.promoted).max(1);
        let is_squeezed = spaces.pool.headroom() < 2 * self.nursery.bytes();
        (spaces.old_bytes() > overdue || is_squeezed).then_some(needed.max(HELP))
    }

    /// How many steps of sweeping such a pause takes.
    pub fn help_with_sweeping(&self) -> usize {
        (4 * self.promoted / Sweeping::STEP).max(8)
    }

    pub fn set_maximum(&mut self, bytes: usize) {
        self.config.max_bytes = bytes;
    }

    pub fn should_clear_soft(&self) -> bool {
        self.live > self.config.max_bytes / 8 * 7
    }

    pub fn tenuring(&self, spaces: &Spaces) -> Tenuring {
        // A sample goes on ageing, to show when that pays again.
        let share = if self.is_ageing_futile { 64 } else { 3 };
        Tenuring { survivor_regions: (self.nursery.bytes().min(spaces.young_region_bytes()) / share).div_ceil(REGION) }
    }

    /// `pause` is left out if it says little about the nursery.
    pub fn after_young(&mut self, survival: Survival, pause: Option<Duration>) {
        let now = Instant::now();
        self.young_since_old += 1;
        if self.kept_young > 0 {
            self.is_ageing_futile = survival.again > self.kept_young / 2;
        }
        (self.kept_young, self.promoted) = (survival.kept_young, survival.promoted);
        if let Some(pause) = pause.filter(|_| self.stress() == 0) {
            self.nursery.after_collection(pause.saturating_sub(survival.faulting), now - self.last_collection);
        }
        self.last_collection = now;
    }

    pub fn after_full(&mut self, spaces: &Spaces, pause: Duration) {
        const TYPICAL_OBJECT: usize = 32;
        let growth = self.after_old(spaces, pause, 0.5, 1.5);
        (self.last_collection, self.kept_young, self.is_marking_requested) = (self.last_old, 0, false);
        self.live_objects = self.live / TYPICAL_OBJECT;
        (self.large_share, self.large_promoted) = (0.0, spaces.large.promoted_bytes);
        self.limit_old((self.live as f64 * growth) as usize + self.most_promoted(), self.most_promoted());
        self.schedule_marking(spaces, pause);
    }

    pub fn after_marking(&mut self, spaces: &Spaces, effort: &Effort) {
        let growth = self.after_old(spaces, effort.time.mul_f64(BACKGROUND_WEIGHT), 0.25, 1.0);
        let large = spaces.large.promoted_bytes - replace(&mut self.large_promoted, spaces.large.promoted_bytes);
        (self.live_objects, self.large_share) = (effort.objects, large as f64 / (large + effort.promoted + 1) as f64);
        self.limit_old((self.live as f64 * growth) as usize + self.most_promoted(), effort.promoted_meanwhile);
    }

    /// Returns by how many times the live data the old space has earned to grow.
    fn after_old(&mut self, spaces: &Spaces, cost: Duration, least: f64, most: f64) -> f64 {
        let now = Instant::now();
        let share = cost.as_secs_f64() / (now - self.last_old).as_secs_f64();
        (self.last_old, self.young_since_old, self.live) = (now, 0, spaces.old_bytes());
        self.old_collections += 1;
        // The share falls as the growth rises, so the two balance at their geometric mean.
        self.growth = (self.growth * share * GROWTH_PER_SHARE).sqrt().clamp(least, most);
        self.growth
    }

    pub fn schedule_marking(&mut self, spaces: &Spaces, cost: Duration) {
        let is_wasteful = spaces.old.evacuation.gain() > (self.live / 4).max(SMALL_OLD_SPACE / 2);
        let wait = cost.max(LEAST_COST) * if is_wasteful { IMPATIENCE } else { PATIENCE };
        self.marking_time = (is_wasteful || self.live > SMALL_OLD_SPACE).then(|| self.last_old + wait);
    }

    pub fn shrink_nursery(&mut self) {
        self.nursery.shrink();
    }

    /// Room for what one young collection may promote, so that a large nursery does not make each a full one.
    fn most_promoted(&self) -> usize {
        self.nursery.bytes() / 2
    }

    /// The live data, and a fraction of what the maximum leaves.
    fn share_of_rest(&self, numerator: usize, denominator: usize) -> usize {
        self.live + self.config.max_bytes.saturating_sub(self.live) / denominator * numerator
    }

    /// `lead` is what is expected to be promoted during marking.
    fn limit_old(&mut self, growth: usize, lead: usize) {
        let wanted = (self.live + growth.max(LEAST_OLD_GROWTH)).max(self.config.initial_bytes / 3 * 2);
        // Stop short of the maximum, where the nursery would be squeezed to nothing.
        self.old_limit = wanted.min(self.share_of_rest(3, 4)).next_multiple_of(REGION);
        let room = self.old_limit - self.live;
        self.marking_threshold = (self.old_limit - lead.min(room / 2)).min(self.share_of_rest(5, 8));
    }

    /// How many young regions there may be, so that there is still room to copy them all.
    pub fn young_limit(&self, spaces: &Spaces) -> usize {
        spaces.young.len() + (self.nursery.bytes() / REGION).min(spaces.affordable_regions()).max(1)
    }

    /// How much is expected to be promoted before the old space is next collected.
    pub fn old_room(&self, spaces: &Spaces) -> usize {
        self.old_limit.saturating_sub(spaces.old_bytes())
    }

    pub fn note_large_demand(&mut self, bytes: usize) {
        self.large_demand = bytes;
    }

    /// How much free memory the regions and the large objects will need again by then.
    pub fn reserves(&self, spaces: &Spaces) -> (usize, usize) {
        let (nursery, room) = (self.nursery.bytes(), self.old_room(spaces));
        let (large, copies) = ((room as f64 * self.large_share) as usize, spaces.pool.kept_for_copies * REGION);
        let regions = nursery + copies.max(nursery / 2) + room.saturating_sub(large + spaces.old.unoccupied());
        (regions, nursery / 2 + self.large_demand + large)
    }
}
