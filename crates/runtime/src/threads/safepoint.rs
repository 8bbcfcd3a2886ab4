//! Stopping the world.
//!
//! A thread is either running, when it may touch the heap and must poll, or not, when it counts as stopped. To stop
//! the world, a thread raises a flag, trips every stack limit, and waits until no other thread is running. A thread
//! that starts to run announces so first and then reads the flag, so one of the two always sees the other.
//!
//! No lock may be held across a safepoint: a running thread that waited for it would never stop.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, fence};
use std::time::{Duration, Instant};

use ijen_abi::ObjRef;
use parking_lot::{Condvar, Mutex};

use super::Thread;
use crate::execution::Frames;
use crate::memory::Primitive;
use crate::{Env, Raw, Vm, vm};

static IS_STOPPING: AtomicBool = AtomicBool::new(false);
/// Counts each stop of the world and each restart, so it is odd while objects may move.
static EPOCH: AtomicUsize = AtomicUsize::new(0);
/// The program is over, and its threads never run again.
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Registry {
    all: Vec<&'static Thread>,
    spare: Vec<&'static Thread>,
    /// By the threads that have ended.
    allocated_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Threads {
    /// `IS_STOPPING` changes only under this lock.
    registry: Mutex<Registry>,
    resumed: Condvar,
}

impl Threads {
    /// A running thread may call this while the world is being stopped; the new one is then seen by that safepoint.
    pub(super) fn register(&self, prepare: impl FnOnce(&Thread)) -> &'static Thread {
        let mut registry = self.registry.lock();
        let thread = registry.spare.pop().unwrap_or_else(|| Box::leak(Box::default()));
        prepare(thread);
        registry.all.push(thread);
        thread
    }

    pub(super) fn unregister(&self, thread: &'static Thread) {
        let mut registry = self.registry.lock();
        self.resumed.wait_while(&mut registry, |_| IS_STOPPING.load(Ordering::SeqCst));
        let record = &thread.record;
        vm().heap.retire(record);
        registry.allocated_bytes += record.claim.granted.take();
        for root in
            [&record.current_thread, &record.carrier_thread, &record.scoped_value_cache, &record.pending_exception]
        {
            root.set(ObjRef::NULL);
        }
        // SAFETY: the thread is over.
        unsafe { Env::in_open_scope(thread).release_handles(0) };
        thread.handles.floor.set(0);
        thread.pins.take();
        registry.all.retain(|&other| other != thread);
        registry.spare.push(thread);
    }

    pub(crate) fn snapshot(&self) -> Vec<&'static Thread> {
        self.registry.lock().all.clone()
    }
}

impl Vm {
    /// By all threads so far.
    pub fn allocated_bytes(&self) -> usize {
        let registry = self.threads.registry.lock();
        registry.allocated_bytes + registry.all.iter().map(|thread| thread.record.allocated_bytes()).sum::<usize>()
    }

    /// Sends each running thread down the slow path of its next poll, and stops none. Returns whether there was one.
    pub fn interrupt_running_threads(&self) -> bool {
        let registry = self.threads.registry.lock();
        let running = registry.all.iter().filter(|thread| thread.is_running.load(Ordering::Relaxed));
        running.inspect(|thread| thread.record.stack_limit.store(usize::MAX, Ordering::SeqCst)).count() > 0
    }
}

/// The proof that every other thread is stopped.
pub struct World {
    threads: Vec<&'static Thread>,
    asked: Instant,
}

impl World {
    /// Since the threads were asked to stop.
    pub fn elapsed(&self) -> Duration {
        self.asked.elapsed()
    }

    pub fn threads(&self) -> impl Iterator<Item = &'static Thread> {
        self.threads.iter().copied()
    }

    /// The object whose monitor `thread` waits to enter or to be notified on.
    pub fn awaited_monitor<'e>(&self, env: &'e Env<'_>, thread: &Thread) -> Option<Raw<'e>> {
        // SAFETY: the thread is stopped, and the collector keeps the root current.
        unsafe { Raw::nullable(env, thread.parked_on.get()) }
    }

    pub fn frames(&self, thread: &Thread) -> Frames<'_> {
        // SAFETY: the thread is stopped for as long as `self` lives.
        unsafe { Frames::of(thread) }
    }
}

impl Thread {
    /// The flags that a thread must read after it has announced that it runs.
    #[inline]
    pub fn reasons_to_wait() -> [&'static AtomicBool; 2] {
        [&IS_STOPPING, &HAS_ENDED]
    }

    /// # Safety
    /// This must be the current thread, and not running.
    #[inline]
    pub unsafe fn start_running(&self) {
        self.is_running.swap(true, Ordering::SeqCst);
        if Self::reasons_to_wait().iter().any(|flag| flag.load(Ordering::SeqCst)) {
            self.wait_for_world();
        }
    }

    /// # Safety
    /// This must be the current thread. It may not touch the heap until it runs again.
    #[inline]
    pub unsafe fn stop_running(&self) {
        self.is_running.store(false, Ordering::Release);
    }

    /// For a running thread, a number that changes whenever the world has been stopped.
    #[inline]
    pub(crate) fn epoch() -> usize {
        EPOCH.load(Ordering::Relaxed)
    }

    /// Reads a field for a thread that is not running, which saves it a fence. `None` if `slot` holds null or the object
    /// may have moved meanwhile.
    ///
    /// # Safety
    /// `slot` must be a root, whose object has a `T` at `offset`.
    #[inline]
    pub unsafe fn peek<T: Primitive>(slot: *const ObjRef, offset: u32) -> Option<T> {
        let is_still = |epoch| {
            fence(Ordering::Acquire);
            EPOCH.load(Ordering::Acquire) == epoch
        };
        let epoch = EPOCH.load(Ordering::Acquire) & !1;
        // SAFETY: the place was an object's when the slot was read, and the heap's addresses stay mapped.
        unsafe {
            let object = Some(slot.read_volatile()).filter(|object| !object.is_null() && is_still(epoch))?;
            Some(((object.address() + offset as usize) as *const T).read_volatile()).filter(|_| is_still(epoch))
        }
    }

    /// Makes each of its polls take the slow path until [`Self::take_fault`]. Safe to call from a signal handler.
    pub fn note_fault(&self) {
        self.has_faulted.store(true, Ordering::SeqCst);
        self.record.stack_limit.store(usize::MAX, Ordering::SeqCst);
    }

    pub fn has_faulted(&self) -> bool {
        self.has_faulted.load(Ordering::SeqCst)
    }

    pub fn take_fault(&self) -> bool {
        self.has_faulted.swap(false, Ordering::SeqCst)
    }

    #[cold]
    fn wait_for_world(&self) {
        self.is_running.store(false, Ordering::SeqCst);
        let threads = &vm().threads;
        let mut registry = threads.registry.lock();
        let is_over = || HAS_ENDED.load(Ordering::SeqCst) && !self.outlasts_program.get();
        threads.resumed.wait_while(&mut registry, |_| IS_STOPPING.load(Ordering::SeqCst) || is_over());
        self.is_running.store(true, Ordering::SeqCst);
    }

    /// For a thread of the VM's own, which never detaches.
    pub fn outlast_the_program(&self) {
        self.outlasts_program.set(true);
    }
}

impl Env<'_> {
    /// Runs `body`, which may block, while collections go ahead without this thread.
    #[inline]
    pub fn blocked<R>(&mut self, body: impl FnOnce() -> R) -> R {
        let thread = self.thread();
        // SAFETY: `body` cannot reach the heap, as that takes the `Env`.
        unsafe {
            thread.stop_running();
            let result = body();
            thread.start_running();
            result
        }
    }

    /// Stops here if another thread is stopping the world.
    #[inline]
    pub fn poll(&mut self) {
        if IS_STOPPING.load(Ordering::SeqCst) {
            self.thread().wait_for_world();
        } else if self.thread().record.stack_limit.load(Ordering::Relaxed) == usize::MAX {
            // A safepoint has begun since the flag was read, or ended before this thread was attached, or there is none.
            let _registry = vm().threads.registry.lock();
            if !IS_STOPPING.load(Ordering::SeqCst) {
                disarm(self.thread());
            }
        }
    }

    /// Runs `body` while every other thread is stopped. `body` must not allocate, block or run Java code.
    pub fn stop_the_world<R>(&mut self, body: impl FnOnce(&mut Self, &World) -> R) -> R {
        self.stop_the_world_before(None, body).expect("there is no deadline")
    }

    fn stop_the_world_before<R>(
        &mut self,
        deadline: Option<Instant>,
        body: impl FnOnce(&mut Self, &World) -> R,
    ) -> Option<R> {
        let (threads, current) = (&vm().threads, self.thread());
        let others = loop {
            let registry = threads.registry.lock();
            if !IS_STOPPING.swap(true, Ordering::SeqCst) {
                registry.all.iter().for_each(|thread| thread.record.stack_limit.store(usize::MAX, Ordering::SeqCst));
                break registry.all.clone();
            }
            drop(registry);
            current.wait_for_world();
        };
        let asked = Instant::now();
        let are_stopped = others.into_iter().all(|thread| thread == current || wait_until_stopped(thread, deadline));

        EPOCH.fetch_add(1, Ordering::SeqCst);
        let result = are_stopped.then(|| body(self, &World { threads: threads.snapshot(), asked }));
        EPOCH.fetch_add(1, Ordering::SeqCst);

        let registry = threads.registry.lock();
        registry.all.iter().for_each(|thread| disarm(thread));
        IS_STOPPING.store(false, Ordering::SeqCst);
        drop(registry);
        threads.resumed.notify_all();
        result
    }

    /// Stops the program's other threads for good, as the end of the process would, so that the VM can take its time.
    /// Returns false if one does not stop: the process must be able to end all the same.
    pub fn end_program(&mut self) -> bool {
        const PATIENCE: Duration = Duration::from_secs(1);
        let end = |env: &mut Self, _: &World| {
            env.thread().outlast_the_program();
            HAS_ENDED.store(true, Ordering::SeqCst);
        };
        self.stop_the_world_before(Some(Instant::now() + PATIENCE), end).is_some()
    }

    /// Every thread that is attached now.
    pub fn threads(&self) -> Vec<&'static Thread> {
        vm().threads.snapshot()
    }
}

fn disarm(thread: &Thread) {
    // A thread that is being attached sets its limit without running, so repeat until the two agree.
    while !thread.has_faulted() {
        let limit = thread.overflow_limit.load(Ordering::SeqCst);
        thread.record.stack_limit.store(limit, Ordering::SeqCst);
        if thread.overflow_limit.load(Ordering::SeqCst) == limit {
            return;
        }
    }
}

fn wait_until_stopped(thread: &Thread, deadline: Option<Instant>) -> bool {
    let mut attempts = 0;
    while thread.is_running.load(Ordering::SeqCst) {
        match attempts {
            ..200 => std::hint::spin_loop(),
            200..220 => std::thread::yield_now(),
            _ if deadline.is_some_and(|deadline| Instant::now() > deadline) => return false,
            _ => std::thread::sleep(Duration::from_micros(20)),
        }
        attempts += 1u64;
    }
    true
}
