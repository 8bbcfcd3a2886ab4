//! Returning memory when the program goes idle. A thread watches for that, but only while the heap is large.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ijen_heap::{Collection, Pause};

use super::background::{self, Starter, as_vm_thread};
use crate::threads::Event;
use crate::vm;

/// A heap smaller than this is not worth a thread or a pause.
pub(super) const WORTH_RETURNING: usize = 40 << 20;
const TICK: Duration = Duration::from_secs(1);
/// The most processor time that an idle process uses in a tick.
const IDLE_USE: Duration = Duration::from_millis(30);
/// More than the error of the measure: some thread has run, and may have dropped something.
const ANY_USE: Duration = Duration::from_micros(10);
/// In ticks.
const IDLE_AFTER: u32 = 4;
const LONGEST_INTERVAL: u32 = 1024;

static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static WAKE: Event = Event::new();

/// Due after whatever may have made the heap large.
pub(super) fn watch_if_large() {
    static STARTER: Starter = Starter::new();
    if !IS_WATCHING.load(Relaxed) && is_large(vm().heap.usage().committed) && STARTER.start("Ijen idle", watch) {
        IS_WATCHING.store(true, Relaxed);
        WAKE.set();
    }
}

fn is_large(committed: usize) -> bool {
    committed > WORTH_RETURNING.max(crate::limits::limits().initial_heap)
}

fn watch() {
    let committed = || vm().heap.usage().committed;
    loop {
        let (mut schedule, mut used) = (Schedule::default(), processor_time_of_others());
        while is_large(committed()) {
            std::thread::sleep(TICK);
            if schedule.is_due(processor_time_of_others().saturating_sub(used), committed()) {
                return_memory();
                schedule.after_collection(committed());
            }
            used = processor_time_of_others();
        }
        IS_WATCHING.store(false, Relaxed);
        if !is_large(committed()) {
            WAKE.wait(None);
        }
    }
}

fn return_memory() {
    // A large heap that has little to give back is spared a long pause.
    if as_vm_thread(|env| env.collect_as(Collection::Old)) != Pause::Full {
        while background::is_busy() {
            std::thread::sleep(TICK / 100);
        }
        // Old objects that were dead have kept young ones alive until now.
        let kind =
            if vm().heap.would_compacting_pay() { Collection::Full { clear_soft: false } } else { Collection::Young };
        as_vm_thread(|env| env.collect_as(kind));
    }
    vm().heap.release_free_memory();
    crate::limits::trim_allocator();
}

fn processor_time_of_others() -> Duration {
    let [own, all] = [libc::CLOCK_THREAD_CPUTIME_ID, libc::CLOCK_PROCESS_CPUTIME_ID].map(ijen_heap::read_clock);
    all.saturating_sub(own)
}

/// When to collect. An idle program that keeps its data is disturbed less and less often.
#[derive(Default)]
struct Schedule {
    idle_ticks: u32,
    /// These are since the last idle collection.
    ticks: u32,
    has_run: bool,
    committed: usize,
    interval: u32,
}

impl Schedule {
    /// Called at each tick, with the processor time that the program has used in it.
    fn is_due(&mut self, used: Duration, committed: usize) -> bool {
        self.idle_ticks = if used <= IDLE_USE { self.idle_ticks.saturating_add(1) } else { 0 };
        self.ticks = self.ticks.saturating_add(1);
        self.has_run |= used > ANY_USE;
        if committed > self.committed + WORTH_RETURNING.max(self.committed / 8) {
            (self.interval, self.has_run) = (0, true);
        }
        self.idle_ticks >= IDLE_AFTER && self.has_run && self.ticks >= self.interval
    }

    fn after_collection(&mut self, committed: usize) {
        (self.ticks, self.has_run, self.committed) = (0, false, committed);
        self.interval = (2 * self.interval).clamp(IDLE_AFTER, LONGEST_INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: usize = 1 << 30;
    const TRICKLE: Duration = Duration::from_millis(1);

    /// The ticks at which it collects, from 1.
    fn run(schedule: &mut Schedule, ticks: u32, used: Duration, committed: usize) -> Vec<u32> {
        let mut collects = || schedule.is_due(used, committed).then(|| schedule.after_collection(committed));
        (1..=ticks).filter(|_| collects().is_some()).collect()
    }

    #[test]
    fn a_busy_program_is_left_alone() {
        assert_eq!(run(&mut Schedule::default(), 100, TICK / 10, GIB), []);
    }

    #[test]
    fn a_sleeping_program_is_collected_once_and_again_when_it_stirs() {
        let mut schedule = Schedule::default();
        assert_eq!(run(&mut schedule, 100, Duration::ZERO, GIB), [4]);
        assert_eq!(run(&mut schedule, 1, TRICKLE, GIB), [1]);
    }

    #[test]
    fn collections_thin_out_until_the_next_spike() {
        let mut schedule = Schedule::default();
        assert_eq!(run(&mut schedule, 100, TRICKLE, GIB), [4, 8, 16, 32, 64]);
        assert_eq!(run(&mut schedule, 1, TICK, 2 * GIB), []);
        assert_eq!(run(&mut schedule, 10, TRICKLE, 2 * GIB), [4, 8]);
    }
}
