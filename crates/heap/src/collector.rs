//! What each pause does, and what is done between pauses.

use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use ijen_abi::ObjRef;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::crew::Crew;
use crate::cycle::{Marking, Sweeping};
use crate::heap::{Heap, State, has_room};
use crate::memory::MIB;
use crate::policy::Policy;
use crate::spaces::Spaces;
use crate::{Collection, Config, Errand, Outcome, Pause, Roots, full, young};

/// How much the background gives back at once, while allocation waits: of the heap, and of the heap's mark bits.
const TRIM_STEP: usize = 4 * MIB;
const UNMARK_STEP: usize = 256 * MIB;

/// A pause and the background take turns at the collector.
pub struct Turns {
    collector: Mutex<Collector>,
    is_pause_waiting: AtomicBool,
    pause_ended: Condvar,
}

pub struct Collector {
    crew: Crew,
    /// Apart, because help pays at different times.
    background_crew: Crew,
    phase: Phase,
}

#[derive(Default)]
enum Phase {
    #[default]
    Resting,
    Marking(Box<Marking>),
    Sweeping(Sweeping),
    /// The mark bits are still set from this address on.
    Unmarking(usize),
    Trimming,
}

impl Collector {
    pub fn unswept(&self) -> &[usize] {
        if let Phase::Sweeping(sweeping) = &self.phase { &sweeping.unswept } else { &[] }
    }
}

impl Turns {
    pub fn new(config: Config) -> Self {
        let [crew, background_crew] = [(); 2].map(|()| Crew::new(config.processors));
        let collector = Mutex::new(Collector { crew, background_crew, phase: Phase::Resting });
        Self { collector, is_pause_waiting: AtomicBool::new(false), pause_ended: Condvar::new() }
    }

    /// Stops the background for as long as the result is held.
    pub fn for_pause(&self) -> MutexGuard<'_, Collector> {
        self.is_pause_waiting.store(true, Relaxed);
        let collector = self.collector.lock();
        self.is_pause_waiting.store(false, Relaxed);
        self.pause_ended.notify_all();
        collector
    }

    fn yield_to_pause(&self, collector: &mut MutexGuard<'_, Collector>) {
        self.pause_ended.wait_while(collector, |_| self.is_pause_waiting.load(Relaxed));
    }
}

impl Heap {
    /// Collects, aiming to leave room for an allocation of `needed_bytes`.
    ///
    /// # Safety
    /// Every other thread is stopped and all are retired. Every object is initialised, every store has had its barrier,
    /// and `roots` holds every reference that will be used again. `roots` calls nothing that allocates or locks the heap.
    pub unsafe fn collect(&self, kind: Collection, needed_bytes: usize, roots: &mut impl Roots) -> Outcome {
        let (mut collector, mut state) = (self.turns.for_pause(), self.state.lock());
        let State { spaces, policy, due_since, .. } = &mut *state;
        let start = due_since.take().unwrap_or_else(Instant::now);
        spaces.large.admit_born_old();
        let large_demand = spaces.large.new_bytes;
        let Collector { crew, phase, .. } = &mut *collector;
        let roots = WithPending { roots, pending: Vec::new() };
        let mut pause = Stopped { spaces, policy, crew, phase, roots, number: self.collections() };
        let mut done = pause.run(kind, start);
        if done != Pause::Full && kind == Collection::Young && !has_room(&mut pause.spaces.pool, needed_bytes) {
            done = Pause::Full;
        }
        if done == Pause::Full {
            pause.full(kind == Collection::Full { clear_soft: true }, needed_bytes);
        }
        let pending_references = pause.roots.pending;

        if matches!(kind, Collection::Young | Collection::Background) || done != Pause::Full {
            policy.note_large_demand(large_demand + needed_bytes.min(spaces.pool.max));
            // The background gives back what a marking has freed.
            if matches!(phase, Phase::Resting | Phase::Marking(_)) {
                let (regions, pages) = policy.reserves(spaces);
                spaces.pool.trim(regions, pages);
            }
        } else {
            // A collection that was asked for is a sign that memory is wanted back.
            spaces.pool.trim(policy.nursery.bytes(), 0);
        }
        if matches!(kind, Collection::Young) || !matches!(done, Pause::Marking | Pause::Marked) {
            (spaces.young_limit, spaces.survivor_regions) = (policy.young_limit(spaces), spaces.young.len());
        }
        self.collections.fetch_add(1, Relaxed);
        let has_background_work = phase.has_work(spaces, policy);
        Outcome { pause: done, was_helped: crew.take_was_helped(), has_background_work, pending_references }
    }

    /// Waits while the background is working.
    pub fn has_background_work(&self) -> bool {
        let (collector, state) = (self.turns.collector.lock(), self.state.lock());
        collector.phase.has_work(&state.spaces, &state.policy)
    }

    /// Marks and sweeps until a pause is needed or nothing is left. One thread may call this while the others run.
    pub fn work_in_background(&self) -> Errand {
        let mut collector = self.turns.collector.lock();
        loop {
            self.turns.yield_to_pause(&mut collector);
            let Collector { background_crew, phase, .. } = &mut *collector;
            match phase {
                Phase::Marking(marking) => {
                    background_crew.is_eager = self.stress != 0 && self.collections().is_multiple_of(5);
                    if marking.advance(background_crew, usize::MAX, &self.turns.is_pause_waiting) {
                        return Errand::Pause;
                    }
                }
                Phase::Resting => {
                    let State { spaces, policy, .. } = &*self.state.lock();
                    return match (policy.is_marking_requested, spaces.old.evacuation.is_leaving()) {
                        (true, _) => Errand::Pause,
                        (_, true) => Errand::PauseAtLeisure,
                        _ => Errand::None,
                    };
                }
                _ => phase.tidy(|step| {
                    let State { spaces, policy, .. } = &mut *self.state.lock();
                    step(spaces, policy);
                }),
            }
        }
    }
}

type Step<'a> = &'a mut dyn FnMut(&mut Spaces, &Policy);

impl Phase {
    fn has_work(&self, spaces: &Spaces, policy: &Policy) -> bool {
        !matches!(self, Self::Resting) || policy.is_marking_requested || spaces.old.evacuation.is_leaving()
    }

    /// One step of what follows marking. `locked` lends it the spaces, for as short a time as can be.
    fn tidy(&mut self, mut locked: impl FnMut(Step<'_>)) {
        match self {
            Self::Sweeping(sweeping) => match sweeping.step() {
                Some(mut chains) => locked(&mut |spaces, _| spaces.old.holes.absorb(take(&mut chains))),
                None => locked(&mut |spaces, _| *self = Self::Unmarking(spaces.image.start)),
            },
            &mut Self::Unmarking(from) => locked(&mut |spaces, _| {
                let end = spaces.pool.range.end.min(from + UNMARK_STEP);
                spaces.pool.tables.clear_marks(from..end);
                *self = if end < spaces.pool.range.end { Self::Unmarking(end) } else { Self::Trimming };
            }),
            Self::Trimming => locked(&mut |spaces, policy| {
                let (regions, pages) = policy.reserves(spaces);
                if !spaces.pool.trim_by(TRIM_STEP, regions, pages) {
                    *self = Self::Resting;
                }
            }),
            Self::Resting | Self::Marking(_) => {}
        }
    }
}

/// A pause in progress.
struct Stopped<'a, R> {
    spaces: &'a mut Spaces,
    policy: &'a mut Policy,
    crew: &'a mut Crew,
    phase: &'a mut Phase,
    roots: WithPending<'a, R>,
    number: u64,
}

impl<R: Roots> Stopped<'_, R> {
    /// Does all but a full collection.
    fn run(&mut self, kind: Collection, start: Instant) -> Pause {
        let is_resting = matches!(self.phase, Phase::Resting);
        match (kind, &mut *self.phase) {
            (Collection::Full { .. }, _) => return Pause::Full,
            (Collection::Old, Phase::Resting) if !self.policy.prefers_background(self.spaces) => return Pause::Full,
            (Collection::Old, phase) => self.policy.is_marking_requested = !matches!(phase, Phase::Marking(_)),
            (Collection::Background, Phase::Marking(marking)) => {
                if !marking.puts_off_end(self.spaces) {
                    return self.try_to_end_marking();
                }
            }
            (Collection::Background, Phase::Resting) if self.spaces.old.evacuation.is_leaving() => {}
            (Collection::Background, _) => {
                self.start_marking_if_due();
                return Pause::Marking;
            }
            (Collection::Young, _) => {}
        }
        if !self.spaces.can_copy_young() || self.policy.is_full_due(self.spaces, is_resting) {
            return Pause::Full;
        }
        let done = self.young(start);
        self.start_marking_if_due();
        if self.keep_up() { self.try_to_end_marking().max(done) } else { done }
    }

    /// Under stress, has every `period`th collection wait for a helper.
    fn stress_crew(&mut self, period: u64) {
        self.crew.is_eager = self.policy.stress() != 0 && self.number.is_multiple_of(period);
    }

    fn young(&mut self, start: Instant) -> Pause {
        // Waking a thread takes far longer than most collections under stress.
        self.stress_crew((251 / u64::from(self.policy.stress().max(1))) | 1);
        let Self { spaces, policy, crew, phase, roots, .. } = self;
        if let Phase::Marking(marking) = phase {
            marking.note_stores(spaces);
        }
        spaces.review_remembered_limit();
        let (tables, pinned, room) = (spaces.pool.tables, roots.pinned(), spaces.regions_to_spare());
        // Once sweeping is over, there are holes to copy into.
        let batch =
            matches!(phase, Phase::Resting).then(|| spaces.old.evacuation.next_batch(tables, room, &pinned)).flatten();
        let done = if batch.is_some() { Pause::Mixed } else { Pause::Young };
        let plan = young::Plan { tenuring: policy.tenuring(spaces), pinned, batch };
        let (pending, survival) = young::collect(spaces, crew, plan, roots);
        policy.after_young(survival, (done == Pause::Young).then(|| start.elapsed()));
        roots.pending = pending;
        done
    }

    fn start_marking_if_due(&mut self) {
        let Self { spaces, policy, crew, phase, roots, .. } = self;
        if matches!(phase, Phase::Resting) && policy.is_marking_due(spaces) {
            policy.is_marking_requested = false;
            crew.is_eager = false;
            **phase = Phase::Marking(Box::new(Marking::start(spaces, crew, policy.should_clear_soft(), roots)));
        }
    }

    /// Does some of the background's work if promotion is outrunning it. Returns whether marking has run out.
    fn keep_up(&mut self) -> bool {
        let Self { spaces, policy, crew, phase, .. } = self;
        let Some(budget) = policy.help_for_background(spaces) else { return false };
        if let Phase::Marking(marking) = phase {
            return marking.advance(crew, budget, &AtomicBool::new(false));
        }
        (0..policy.help_with_sweeping()).for_each(|_| phase.tidy(|step| step(spaces, policy)));
        false
    }

    fn try_to_end_marking(&mut self) -> Pause {
        self.stress_crew(3);
        let Self { spaces, policy, crew, phase, roots, .. } = self;
        let Phase::Marking(mut marking) = take(*phase) else { unreachable!("the callers have checked") };
        if !marking.try_to_end(spaces, crew, roots) {
            **phase = Phase::Marking(marking);
            return Pause::Marking;
        }
        let (mut pending, effort, census) = marking.end(spaces, crew, roots);
        roots.pending.append(&mut pending);
        policy.after_marking(spaces, &effort);
        **phase = Phase::Sweeping(census.divide(spaces, policy.old_room(spaces) + effort.promoted_meanwhile));
        policy.schedule_marking(spaces, effort.time);
        Pause::Marked
    }

    fn full(&mut self, must_clear_soft: bool, needed_bytes: usize) {
        self.stress_crew(3);
        let (Self { spaces, policy, crew, phase, roots, .. }, start) = (self, Instant::now());
        if !matches!(take(*phase), Phase::Resting) {
            spaces.clear_marks();
        }
        let mut pending =
            full::collect(spaces, crew, must_clear_soft || policy.should_clear_soft(), needed_bytes, roots);
        roots.pending.append(&mut pending);
        policy.after_full(spaces, start.elapsed());
    }
}

/// The roots, and the references that this pause has found so far.
struct WithPending<'a, R> {
    roots: &'a mut R,
    pending: Vec<ObjRef>,
}

impl<R: Roots> Roots for WithPending<'_, R> {
    fn visit_strong(&mut self, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
        self.roots.visit_strong(includes_old, visit);
        self.pending.iter_mut().for_each(visit);
    }

    fn visit_weak(&mut self, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
        self.roots.visit_weak(includes_old, visit);
    }

    fn pinned(&mut self) -> Vec<ObjRef> {
        self.roots.pinned()
    }
}
