//! Running a collection: showing the collector every root.

use std::cell::Cell;
use std::io::Write;
use std::time::{Duration, Instant};

use ijen_abi::ObjRef;
use ijen_heap::{Collection, Pause, Roots, Usage};

use super::Env;
use crate::threads::World;
use crate::{Thread, vm};

/// What collections have done so far.
#[derive(Default)]
pub struct CollectionRecord {
    pub time: Duration,
    pub last_full: Option<Instant>,
    /// The most bytes in use when one began.
    pub most_used: usize,
    /// The bytes in use after the last one.
    pub survived: usize,
    pub last: Option<CollectionReport>,
    /// Whether to print a line for each, if the program has overruled the command line.
    pub is_logged: Option<bool>,
}

#[derive(Clone, Copy)]
pub struct CollectionReport {
    /// From one.
    pub number: u64,
    pub pause: Pause,
    pub was_requested: bool,
    pub start: Instant,
    pub end: Instant,
    pub before: Usage,
    pub after: Usage,
}

pub(super) struct VmRoots<'w>(pub &'w World);

impl Roots for VmRoots<'_> {
    fn visit_strong(&mut self, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
        for thread in self.0.threads() {
            visit_thread(self.0, thread, includes_old, visit);
        }
        let vm = vm();
        vm.globals.visit(includes_old, visit);
        vm.image_roots.iter().filter(|_| includes_old).for_each(|&root| visit(&mut { root }));
        vm.pending_references.visit(includes_old, visit);
        vm.executor.visit_code_constants(self.0, includes_old, visit);
    }

    fn visit_weak(&mut self, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
        vm().weak_globals.visit(includes_old, visit);
        if includes_old {
            vm().executor.visit_weak_code_constants(self.0, visit);
        }
    }

    fn pinned(&mut self) -> Vec<ObjRef> {
        self.0.threads().flat_map(|thread| thread.pins.borrow().clone()).collect()
    }
}

fn visit_thread(world: &World, thread: &Thread, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
    let record = &thread.record;
    let own = [
        &record.current_thread,
        &record.carrier_thread,
        &record.scoped_value_cache,
        &record.pending_exception,
        &thread.parked_on,
    ];
    // SAFETY: the thread is stopped, so nothing else reaches its slots.
    let mut visit_cell = |slot: &Cell<ObjRef>| visit(unsafe { &mut *slot.as_ptr() });
    own.into_iter().chain(thread.handles.slots()).for_each(&mut visit_cell);
    thread.pins.borrow_mut().iter_mut().for_each(&mut *visit);
    thread.visit_lock_stack(visit);
    for frame in world.frames(thread) {
        frame.visit_references(visit);
        if includes_old {
            // A running method keeps its class loaded. Mirrors do not move, so a copy serves as the root.
            frame.activations(&mut |activation| visit(&mut activation.method.class().mirror_reference()));
        }
    }
}

pub(super) fn collect(env: &mut Env<'_>, world: &World, kind: Collection, needed_bytes: usize) -> Pause {
    let vm = vm();
    for thread in world.threads() {
        vm.heap.retire(&thread.record);
    }
    let (start, before) = (Instant::now(), vm.heap.usage());
    vm.globals.prune_young();
    vm.weak_globals.prune_young();
    // SAFETY: the world is stopped, and `env` is borrowed exclusively, so no raw reference is alive.
    let outcome = unsafe { vm.heap.collect(kind, needed_bytes, &mut VmRoots(world)) };
    vm.pending_references.add(outcome.pending_references);
    if outcome.pause.has_marked_all() {
        vm.strings.forget_dead(env);
        crate::classes::unload_dead(env, world);
    }
    vm.executor.after_collection(env, world, outcome.pause.has_changed_old());
    if vm.options.verify_heap {
        world.threads().for_each(|thread| vm.heap.retire(&thread.record));
        // SAFETY: the world is stopped, and every thread is retired.
        let verdict = unsafe { vm.heap.verify(&mut VmRoots(world)) };
        verdict.unwrap_or_else(|fault| panic!("after a collection, {fault}"));
    }
    crate::limits::after_collection(outcome.pause.has_changed_old());
    let (number, pause, end, after) = (vm.heap.collections(), outcome.pause, Instant::now(), vm.heap.usage());
    let was_requested = needed_bytes == 0 && matches!(kind, Collection::Full { .. });
    let report = CollectionReport { number, pause, was_requested, start, end, before, after };
    vm.library.after_collection(report);
    super::idle::watch_if_large();
    if outcome.has_background_work {
        super::background::wake();
    }
    let mut record = vm.collections.lock();
    record.time += start.elapsed();
    record.last_full = outcome.pause.has_marked_all().then_some(start).or(record.last_full);
    (record.most_used, record.survived) = (record.most_used.max(before.used), after.used);
    record.last = Some(report).filter(|_| pause != Pause::Marking).or(record.last);
    if record.is_logged.unwrap_or(vm.options.logs_collections) {
        log(pause, before.used, world.elapsed());
    }
    outcome.pause
}

/// In the shape of HotSpot's line, which tools read.
fn log(pause: Pause, used_before: usize, time: Duration) {
    let name = match pause {
        Pause::Marking => "Mark",
        Pause::Young => "Young",
        Pause::Mixed => "Young (Mixed)",
        Pause::Marked => "Remark",
        Pause::Full => "Full",
    };
    let (vm, milliseconds) = (vm(), time.as_secs_f64() * 1e3);
    let (uptime, number, usage) = (vm.started.elapsed().as_secs_f64(), vm.heap.collections() - 1, vm.heap.usage());
    let [before, after, committed] = [used_before, usage.used, usage.committed].map(|bytes| bytes >> 20);
    let sizes = format!("{before}M->{after}M({committed}M)");
    // A closed stream is no reason to stop the program.
    let _ =
        writeln!(std::io::stdout(), "[{uptime:.3}s][info][gc] GC({number}) Pause {name} {sizes} {milliseconds:.3}ms");
}

impl Env<'_> {
    /// A full collection, as `System.gc` asks for.
    pub fn collect_garbage(&mut self) {
        self.collect_as(Collection::Full { clear_soft: false });
    }

    pub(crate) fn collect_as(&mut self, kind: Collection) -> Pause {
        self.stop_the_world(|env, world| collect(env, world, kind, 0))
    }

    /// A full collection that also clears soft references.
    pub(crate) fn collect_all_garbage(&mut self) {
        self.collect_as(Collection::Full { clear_soft: true });
    }
}
