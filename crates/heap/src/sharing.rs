//! How the workers of a trace share it.
//!
//! Each has a private stack. One that runs out says so, and the next to look gives it half of what it has. Helpers get
//! work in no other way, so the leader needs no atomic instruction until it has given some away.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::crew::Crew;

/// How many objects a worker traces between two looks at the others.
const STRIDE: u32 = 256;
const EAGER_STRIDE: u32 = 4;
/// A worker summons a helper after this many strides, which take several times as long as waking one.
const STRIDES_FOR_HELP: u32 = 48;
/// How long a worker without work keeps its processor.
const SPIN: Duration = Duration::from_micros(40);
/// A stack shorter than this is taken for the path down a tree, where each entry is worth twice the next.
const SHORT_STACK: usize = 128;

pub struct Work<Item, Chore> {
    pub stack: Vec<Item>,
    /// Long runs of something to scan, which are taken a unit at a time.
    pub chores: Vec<(Chore, Range<usize>)>,
}

impl<Item: Copy, Chore: Copy> Work<Item, Chore> {
    pub fn new() -> Self {
        Self { stack: Vec::new(), chores: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.stack.is_empty() && self.chores.is_empty()
    }

    pub fn append(&mut self, mut other: Self) {
        if self.stack.len() < other.stack.len() {
            std::mem::swap(&mut self.stack, &mut other.stack);
        }
        self.stack.append(&mut other.stack);
        self.chores.append(&mut other.chores);
    }

    pub fn add_chore(&mut self, chore: Chore, units: usize) {
        if units > 0 {
            self.chores.push((chore, 0..units));
        }
    }

    pub fn next_unit(&mut self) -> Option<(Chore, usize)> {
        let (chore, units) = self.chores.pop()?;
        if units.len() > 1 {
            self.chores.push((chore, units.start + 1..units.end));
        }
        Some((chore, units.start))
    }

    fn split(&mut self) -> Option<Self> {
        let mut half = Self::new();
        match (&mut self.chores[..], self.stack.len()) {
            ([(chore, units)], _) if units.len() > 1 => {
                let middle = units.start + units.len() / 2;
                half.chores.push((*chore, middle..units.end));
                units.end = middle;
            }
            ([_, _, ..], _) => half.chores = self.chores.drain(..self.chores.len() / 2).collect(),
            (_, ..2) => return None,
            (_, ..SHORT_STACK) => {
                let mut is_given = false;
                let alternate = |_: &mut Item| {
                    is_given = !is_given;
                    is_given
                };
                half.stack = self.stack.extract_if(.., alternate).collect();
            }
            (_, length) => half.stack = self.stack.drain(..length / 2).collect(),
        }
        Some(half)
    }
}

/// What the workers of one trace have in common.
pub struct Exchange<'a, Item, Chore> {
    crew: &'a Crew,
    state: Mutex<State<Item, Chore>>,
    changed: Condvar,
    /// These two are read without the lock.
    is_work_wanted: AtomicBool,
    changes: AtomicUsize,
}

struct State<Item, Chore> {
    offered: Vec<Work<Item, Chore>>,
    busy: usize,
    waiting: usize,
}

impl<'a, Item: Copy, Chore: Copy> Exchange<'a, Item, Chore> {
    pub fn new(crew: &'a Crew) -> Self {
        let state = Mutex::new(State { offered: Vec::new(), busy: 1, waiting: 0 });
        Self { crew, state, changed: Condvar::new(), is_work_wanted: false.into(), changes: 0.into() }
    }

    fn offer(&self, work: Work<Item, Chore>) {
        let mut state = self.state.lock();
        state.offered.push(work);
        self.note_demand(&state);
        self.changes.fetch_add(1, Relaxed);
        drop(state);
        self.changed.notify_one();
    }

    /// Waits for work, or for the end of the trace.
    fn take(&self, was_busy: bool) -> Option<Work<Item, Chore>> {
        let mut state = self.state.lock();
        state.busy -= usize::from(was_busy);
        state.waiting += 1;
        let mut has_spun = false;
        while state.offered.is_empty() && state.busy > 0 {
            self.note_demand(&state);
            if std::mem::replace(&mut has_spun, true) {
                self.changed.wait(&mut state);
            } else {
                let seen = self.changes.load(Relaxed);
                MutexGuard::unlocked(&mut state, || self.spin(seen));
            }
        }
        state.waiting -= 1;
        let work = state.offered.pop();
        if work.is_some() {
            state.busy += 1;
            self.note_demand(&state);
        } else {
            self.is_work_wanted.store(false, Relaxed);
            self.changes.fetch_add(1, Relaxed);
            self.changed.notify_all();
        }
        work
    }

    fn spin(&self, seen: usize) {
        let start = Instant::now();
        while self.changes.load(Relaxed) == seen && start.elapsed() < SPIN {
            std::hint::spin_loop();
        }
        self.crew.note_idling(start.elapsed().min(SPIN));
    }

    fn note_demand(&self, state: &State<Item, Chore>) {
        self.is_work_wanted.store(state.waiting > state.offered.len(), Relaxed);
    }
}

/// One worker's part in a trace.
pub struct Worker<'a, Item, Chore> {
    pub work: Work<Item, Chore>,
    /// Whether others may be tracing too, so that objects must be claimed atomically.
    pub is_shared: bool,
    exchange: &'a Exchange<'a, Item, Chore>,
    is_busy: bool,
    until_look: u32,
    strides: u32,
}

impl<'a, Item: Copy, Chore: Copy> Worker<'a, Item, Chore> {
    pub fn new(exchange: &'a Exchange<'a, Item, Chore>, is_leader: bool) -> Self {
        let until_look = if exchange.crew.is_eager { EAGER_STRIDE } else { STRIDE };
        Self { work: Work::new(), is_shared: !is_leader, exchange, is_busy: is_leader, until_look, strides: 0 }
    }

    /// Counts work, in objects. Returns whether it is time to [`Self::share`].
    #[inline(always)]
    pub fn advance(&mut self, objects: u32) -> bool {
        let (left, is_due) = self.until_look.overflowing_sub(objects);
        self.until_look = left;
        is_due && self.look()
    }

    #[cold]
    fn look(&mut self) -> bool {
        let Exchange { crew, is_work_wanted, .. } = self.exchange;
        self.until_look = if crew.is_eager { EAGER_STRIDE } else { STRIDE };
        self.strides += 1;
        if is_work_wanted.load(Relaxed) {
            return true;
        }
        let has_summoned = (crew.is_eager || self.strides.is_multiple_of(STRIDES_FOR_HELP)) && crew.summon();
        while has_summoned && crew.is_eager && !self.is_shared && !is_work_wanted.load(Relaxed) {
            std::thread::yield_now();
        }
        is_work_wanted.load(Relaxed)
    }

    #[cold]
    pub fn share(&mut self) {
        if let Some(half) = self.work.split() {
            self.is_shared = true;
            self.exchange.offer(half);
        }
    }

    /// Once its own work is done, waits for more. Returns false when no worker has any, and is not called again.
    pub fn find_work(&mut self) -> bool {
        debug_assert!(self.work.is_empty());
        let found = self.exchange.take(self.is_busy);
        self.is_busy = found.is_some();
        if let Some(mut work) = found {
            self.work.stack.append(&mut work.stack);
            self.work.chores = work.chores;
        }
        self.is_busy
    }
}
