//! How often, and for how long, a thread has been blocked on a monitor or has waited.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::ThreadStatus;

/// Whether stalls are timed as well as counted.
pub static TIMES_STALLS: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u64,
    pub time: Duration,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// Blocked, then waiting.
    tallies: [Tally; 2],
    current: Option<usize>,
    since: Option<Instant>,
}

impl State {
    fn finish(&mut self) {
        if let Some((kind, since)) = self.current.take().zip(self.since.take()) {
            self.tallies[kind].time += since.elapsed();
        }
    }
}

#[derive(Default)]
pub struct Stalls(Mutex<State>);

impl Stalls {
    pub(super) fn note(&self, status: ThreadStatus) {
        let kind = match status {
            ThreadStatus::Runnable | ThreadStatus::Terminated => None,
            ThreadStatus::Blocked => Some(0),
            _ => Some(1),
        };
        let mut state = self.0.lock();
        if state.current != kind {
            state.finish();
            kind.into_iter().for_each(|kind| state.tallies[kind].count += 1);
            (state.current, state.since) = (kind, (kind.is_some() && TIMES_STALLS.load(Relaxed)).then(Instant::now));
        }
    }

    /// Blocked, then waiting, each with any stall that has not ended.
    pub fn tallies(&self) -> [Tally; 2] {
        let mut state = *self.0.lock();
        state.finish();
        state.tallies
    }

    pub fn reset_times(&self) {
        let mut state = self.0.lock();
        state.since = None;
        state.tallies.iter_mut().for_each(|tally| tally.time = Duration::ZERO);
    }

    pub(super) fn reset(&self) {
        *self.0.lock() = State::default();
    }
}
