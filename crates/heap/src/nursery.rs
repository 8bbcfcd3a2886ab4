//! How large the nursery is.
//!
//! Twice the nursery is collected half as often, so it saves at most half of the time that young collections take. It
//! grows while that is worth the memory, but no further than the program has earned by paying for collections. A short
//! run stays small: it would spend more on touching new pages than it saved.

use std::time::Duration;

use crate::Config;
use crate::memory::MIB;
use crate::tables::REGION;

// Sizes are in MiB and times in seconds.
const LEAST: f64 = 2.0;
/// What any program may have at first, how fast that rises as it runs, and to where.
const FIRST_ALLOWANCE: f64 = 4.0;
const ALLOWANCE_PER_SECOND: f64 = 12.0;
const FULL_ALLOWANCE: f64 = 48.0;
/// What a second of pauses earns beyond that. Touching as much new memory takes a small part of a second.
const EARNED_PER_SECOND: f64 = 250.0;
/// Pauses earn little until they add up to this.
const HESITATION: f64 = 0.25;
/// Earnings fade over this long, so that in the end a MiB is kept for each 1/15,000 of the time spent in pauses.
const MEMORY: f64 = 60.0;
/// Past a short run, pauses are tolerated less and less, down to this fraction.
const SHORT_RUN: f64 = 2.0;
const LEAST_TOLERANCE: f64 = 0.25;
/// Beyond the allowance, the nursery is kept to a size whose pauses should be no longer than this.
const PAUSE_GOAL: f64 = 0.04;
/// The pause after each growth waits for new pages, so growth comes in steps.
const LEAST_GROWTH: f64 = 1.2;
/// How much of the past the recent measures keep at each collection.
const DECAY: f64 = 0.6;

pub struct Nursery {
    size: f64,
    least: f64,
    most: f64,
    running: f64,
    paid: f64,
    /// Decaying sums.
    pauses: f64,
    periods: f64,
    collections: f64,
}

impl Nursery {
    pub fn new(config: Config) -> Self {
        let most = config.max_bytes as f64 / MIB as f64 / 3.0;
        let least = LEAST.max(config.initial_bytes as f64 / MIB as f64 / 4.0).min(most);
        Self { size: least, least, most, running: 0.0, paid: 0.0, pauses: 0.0, periods: 0.0, collections: 0.0 }
    }

    pub fn bytes(&self) -> usize {
        ((self.size * MIB as f64) as usize).next_multiple_of(REGION)
    }

    /// Keeps what has been earned, so that a program that works in bursts soon has its size back.
    pub fn shrink(&mut self) {
        (self.size, self.pauses, self.periods, self.collections) = (self.least, 0.0, 0.0, 0.0);
    }

    /// `period` is the time since the collection before, and includes the pause.
    pub fn after_collection(&mut self, pause: Duration, period: Duration) {
        let (pause, period) = (pause.as_secs_f64(), period.as_secs_f64());
        self.running += period;
        // Near enough to `exp`, for which every run would have to load libm.
        self.paid = self.paid / (1.0 + period / MEMORY / 8.0).powi(8) + pause;
        self.pauses = self.pauses * DECAY + pause;
        self.periods = self.periods * DECAY + period;
        self.collections = self.collections * DECAY + 1.0;

        // Each doubling costs twice the memory of the last, so it has to save more.
        let tolerated = 0.01 * self.size.sqrt() * (SHORT_RUN / self.running).clamp(LEAST_TOLERANCE, 1.0);
        let wanted = match self.pauses / self.periods / tolerated {
            1.0.. => self.size * 2.0,
            ..0.125 => self.size * 0.875,
            _ => self.size,
        };
        let size = wanted.min(self.limit()).clamp(self.least, self.most);
        if !(1.0..LEAST_GROWTH).contains(&(size / self.size)) || size == self.most {
            self.periods *= size / self.size;
            self.size = size;
        }
    }

    fn limit(&self) -> f64 {
        let allowance = (FIRST_ALLOWANCE + ALLOWANCE_PER_SECOND * self.running).min(FULL_ALLOWANCE);
        let earned = EARNED_PER_SECOND * self.paid * self.paid / (self.paid + HESITATION);
        // At worst a pause is in proportion to the size. The root damps the swings of a measure that lags.
        let within_goal = self.size * (PAUSE_GOAL * self.collections / self.pauses).sqrt();
        (allowance + earned).min(within_goal.max(allowance))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nursery() -> Nursery {
        Nursery::new(Config { max_bytes: 8192 * MIB, ..Config::default() })
    }

    /// Simulates a program that allocates `rate` MiB a second, whose pauses depend on the size. Returns the last size.
    fn run(nursery: &mut Nursery, seconds: f64, rate: f64, pause: impl Fn(f64) -> f64) -> f64 {
        let end = nursery.running + seconds;
        while nursery.running < end {
            let (pause, between) = (pause(nursery.size), nursery.size / rate);
            nursery.after_collection(Duration::from_secs_f64(pause), Duration::from_secs_f64(pause + between));
        }
        nursery.size
    }

    #[test]
    fn it_grows_only_for_a_program_that_keeps_paying() {
        let mut nursery = nursery();
        assert!(run(&mut nursery, 0.2, 1000.0, |_| 0.002) < 12.0);
        assert!((200.0..1500.0).contains(&run(&mut nursery, 20.0, 4000.0, |_| 0.01)));
    }

    #[test]
    fn cheap_collections_keep_it_small() {
        assert!(run(&mut nursery(), 100.0, 1000.0, |_| 0.000_02) <= 8.0);
    }

    #[test]
    fn it_shrinks_when_the_load_falls() {
        let mut nursery = nursery();
        let busy = run(&mut nursery, 30.0, 4000.0, |_| 0.02);
        assert!(busy > 400.0 && run(&mut nursery, 300.0, 50.0, |_| 0.001) < FULL_ALLOWANCE);
    }

    #[test]
    fn pauses_that_grow_with_it_stop_at_the_goal() {
        let pause = |size| size / 2000.0;
        let size = run(&mut nursery(), 120.0, 2000.0, pause);
        assert!((0.6..1.2).contains(&(pause(size) / PAUSE_GOAL)), "{size}");
    }

    #[test]
    fn long_pauses_that_it_does_not_cause_leave_it_the_allowance() {
        let size = run(&mut nursery(), 60.0, 2000.0, |_| 0.5);
        assert!((FULL_ALLOWANCE / LEAST_GROWTH..=FULL_ALLOWANCE).contains(&size), "{size}");
    }
}
