//! The threads that help with a collection.
//!
//! The collecting thread leads: it starts alone, and summons helpers once it finds enough to do, if there are idle
//! processors. It never waits for one to arrive. If they made it no faster, it does without them for a while.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::processors::{idle_processors, read_clock};

/// Memory, not processors, limits more than this many.
const MOST_HELPERS: usize = 15;
const STACK_SIZE: usize = 256 * 1024;
/// Sharing costs about this much, in processors.
const BREAK_EVEN: f64 = 1.2;
const CENSUS_INTERVAL: Duration = Duration::from_millis(2);
/// In jobs that would have had help.
const LONGEST_REST: u32 = 15;

type Job<'a> = &'a (dyn Fn() + Sync + 'a);

pub struct Crew {
    processors: Option<NonZero<usize>>,
    /// Asking the system reads files, so it waits for the first need.
    helpers: OnceLock<usize>,
    board: Arc<Board>,
    /// Under stress: help is summoned at once and awaited, and work is shared in tiny pieces.
    pub is_eager: bool,
}

#[derive(Default)]
struct Board {
    state: Mutex<State>,
    summoned: Condvar,
    left: Condvar,
}

#[derive(Default)]
struct State {
    job: Option<Job<'static>>,
    /// How many more helpers the job may summon.
    allowance: usize,
    summoned: usize,
    /// Of those summoned, the ones that have not arrived and the ones that have not left.
    awaited: usize,
    present: usize,
    threads: usize,
    /// When the first was summoned, and the processor time that the leader had used by then.
    start: Option<(Instant, Duration)>,
    /// When the system was last asked, and how many of the idle processors are left.
    last_census: Option<Instant>,
    idle_processors: usize,
    worked: Duration,
    idled: Duration,
    rest: u32,
    last_rest: u32,
    was_helped: bool,
    is_dismissed: bool,
}

impl Crew {
    pub fn new(processors: Option<NonZero<usize>>) -> Self {
        Self { processors, helpers: OnceLock::new(), board: Arc::default(), is_eager: false }
    }

    pub fn helpers(&self) -> usize {
        let processors = || self.processors.or_else(|| std::thread::available_parallelism().ok());
        *self.helpers.get_or_init(|| processors().map_or(0, |count| count.get() - 1).min(MOST_HELPERS))
    }

    /// Runs `lead`. Each helper that is summoned meanwhile, up to `most_helpers`, runs `help` if it comes in time.
    pub fn lead(&self, most_helpers: usize, help: Job<'_>, lead: impl FnOnce()) {
        struct End<'a>(&'a Crew);
        impl Drop for End<'_> {
            fn drop(&mut self) {
                self.0.end_job();
            }
        }
        let mut state = self.board.state.lock();
        // SAFETY: `End` withdraws the job, and waits for those who took it, before the borrow is over.
        (state.job, state.allowance) =
            (Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(help) }), most_helpers);
        drop(state);
        let _end = End(self);
        lead();
    }

    /// Asks for one more helper. Returns whether one may come.
    pub fn summon(&self) -> bool {
        let mut state = self.board.state.lock();
        if state.allowance == 0 || state.summoned >= self.helpers() {
            return false;
        }
        if state.rest > 0 && !self.is_eager {
            (state.rest, state.allowance) = (state.rest - 1, 0);
            return false;
        }
        if !self.is_eager && !state.claim_processor() {
            return false;
        }
        if state.summoned == state.threads {
            let board = self.board.clone();
            let builder = std::thread::Builder::new().name("Ijen collector".into()).stack_size(STACK_SIZE);
            if builder.spawn(move || board.serve()).is_err() {
                state.allowance = 0;
                return false;
            }
            state.threads += 1;
        }
        state.start.get_or_insert_with(|| (Instant::now(), processor_time()));
        state.allowance -= 1;
        state.summoned += 1;
        state.awaited += 1;
        drop(state);
        self.board.summoned.notify_one();
        true
    }

    /// Whether a helper has come since the last call.
    pub fn take_was_helped(&self) -> bool {
        std::mem::take(&mut self.board.state.lock().was_helped)
    }

    /// Notes processor time that was spent waiting for work.
    pub fn note_idling(&self, time: Duration) {
        self.board.state.lock().idled += time;
    }

    /// Passes each index below `count` once, on up to `threads` threads.
    pub fn for_each(&self, count: usize, threads: usize, task: impl Fn(usize) + Sync) {
        let next = AtomicUsize::new(0);
        let work = || std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&i| i < count).for_each(&task);
        self.lead(threads.saturating_sub(1), &work, || {
            while self.summon() {}
            work();
        });
    }

    fn end_job(&self) {
        let mut state = self.board.state.lock();
        (state.job, state.allowance, state.awaited) = (None, 0, 0);
        self.board.left.wait_while(&mut state, |state| state.present > 0);
        let summoned = std::mem::take(&mut state.summoned);
        let (helped, idled) = (std::mem::take(&mut state.worked), std::mem::take(&mut state.idled));
        let Some((start, before)) = state.start.take() else { return };
        state.idle_processors = state.idle_processors.saturating_add(summoned);
        let worked = (helped + processor_time().saturating_sub(before)).saturating_sub(idled);
        let has_paid = worked > start.elapsed().mul_f64(BREAK_EVEN);
        state.rest = if has_paid { 0 } else { (state.last_rest / 2).min(LONGEST_REST) };
        state.last_rest = if has_paid { 0 } else { (2 * state.last_rest + 1).min(2 * LONGEST_REST) };
    }
}

impl State {
    fn claim_processor(&mut self) -> bool {
        if self.last_census.is_none_or(|last| last.elapsed() > CENSUS_INTERVAL) {
            (self.last_census, self.idle_processors) = (Some(Instant::now()), idle_processors().unwrap_or(usize::MAX));
        }
        self.idle_processors.checked_sub(1).map(|left| self.idle_processors = left).is_some()
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.board.state.lock().is_dismissed = true;
        self.board.summoned.notify_all();
    }
}

impl Board {
    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            self.summoned.wait_while(&mut state, |state| state.awaited == 0 && !state.is_dismissed);
            let Some(job) = state.job else { return };
            state.awaited -= 1;
            state.present += 1;
            state.was_helped = true;
            let worked = MutexGuard::unlocked(&mut state, || {
                let before = processor_time();
                // The others would wait for ever, on a heap that is half collected.
                catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|_| std::process::abort());
                processor_time() - before
            });
            state.worked += worked;
            state.present -= 1;
            self.left.notify_one();
        }
    }
}

/// Of the calling thread.
pub fn processor_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}
