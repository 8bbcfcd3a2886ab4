//! Monitors.
//!
//! A monitor is two header bits and never inflates. `LOCKED` says that some thread holds it, and that thread's lock
//! stack says that it is the one. A thread that must wait queues up in a side table, by the object's identity hash,
//! and sets `CONTENDED`, which sends the holder's exit here to wake it. The exit clears both bits, so a running thread
//! may take the monitor first; the woken one sets `CONTENDED` again on behalf of those behind it.
//!
//! A virtual thread's entries leave the lock stack with its frames, so it can wait while it is unmounted. A null entry
//! parts them from any that its carrier has.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use ijen_abi::ObjRef;
use ijen_abi::object::header::{CONTENDED, LOCKED};
use ijen_abi::records::LockEntry;

use super::queues::{Line, Queue, Ticket, Waiter};
use super::{Thread, ThreadStatus};
use crate::{Env, Exception, Obj, Raw, Result, vm};

const SPINS: u32 = 40;
/// Unmounting costs less than sleeping, and the holder may be unmounted itself.
const SPINS_BEFORE_UNMOUNTING: u32 = 16;
const FIRST_LOCK_STACK: usize = 32;

/// Threads that keep meeting at a monitor spend their time passing cache lines around. One that stands aside for a
/// moment lets the other do many turns at full speed. A thread that seldom meets another does not wait at all.
#[derive(Default)]
pub(super) struct Backoff {
    last: Cell<Option<Instant>>,
    length: Cell<Duration>,
}

impl Backoff {
    const FREQUENT: Duration = Duration::from_micros(50);
    const SHORTEST: Duration = Duration::from_nanos(250);
    const LONGEST: Duration = Duration::from_micros(8);

    fn pause(&self) {
        let start = Instant::now();
        let is_frequent = self.last.replace(Some(start)).is_some_and(|last| start - last < Self::FREQUENT);
        let longer = (2 * self.length.get()).clamp(Self::SHORTEST, Self::LONGEST);
        self.length.set(if is_frequent { longer } else { Duration::ZERO });
        while is_frequent && start.elapsed() < longer {
            std::hint::spin_loop();
        }
    }
}

/// Clears the lock bits and wakes the next thread that wants the monitor.
fn release(object: Raw<'_>) {
    if object.header().fetch_and(!(LOCKED | CONTENDED), SeqCst) & CONTENDED != 0 {
        let mut queue = Queue::of(object);
        let next = [Line::Entry, Line::UnmountedEntry].map(|line| queue.take_first(line));
        drop(queue);
        next.into_iter().flatten().for_each(|(_, waiter)| waiter.wake());
    }
}

/// Sets `bits`, which include `LOCKED`, if that is clear soon.
fn spin(object: Raw<'_>, bits: u32, spins: u32) -> bool {
    (0..spins).any(|spin| {
        let is_taken = object.header().fetch_update(SeqCst, Relaxed, |old| (old & LOCKED == 0).then_some(old | bits));
        is_taken.inspect_err(|_| (0..=spin / 4).for_each(|_| std::hint::spin_loop())).is_ok()
    })
}

/// The queue of a monitor whose exit will wake a thread, or `None` if the monitor is free.
fn contend(object: Raw<'_>) -> Option<Queue<'_>> {
    let queue = Queue::of(object);
    let marked = object.header().fetch_update(SeqCst, SeqCst, |old| (old & LOCKED != 0).then_some(old | CONTENDED));
    marked.is_ok().then_some(queue)
}

impl Thread {
    /// The entries, after the null one at the bottom.
    fn lock_entries(&self) -> *mut [LockEntry] {
        // SAFETY: only this thread, or one that has stopped it, looks at its lock stack.
        let first = unsafe { (*self.locks.get()).as_mut_ptr().add(1) };
        std::ptr::slice_from_raw_parts_mut(
            first,
            (self.record.lock_top.get() - first as usize) / size_of::<LockEntry>(),
        )
    }

    fn resize_lock_stack(&self, capacity: usize, held: usize) {
        // SAFETY: as in `lock_entries`.
        let locks = unsafe { &mut *self.locks.get() };
        locks.resize(capacity, LockEntry::default());
        self.record.lock_top.set(locks[1 + held..].as_ptr() as usize);
        self.record.lock_end.set(locks.as_ptr_range().end as usize);
    }

    pub(super) fn reset_lock_stack(&self) {
        self.resize_lock_stack(FIRST_LOCK_STACK, 0);
    }

    /// Removes all entries but the first `kept`. They can be read at the result until the next is made.
    pub(crate) fn take_locks(&self, kept: usize) -> *const LockEntry {
        assert!(kept <= self.lock_entries().len());
        let first = self.lock_entries().cast::<LockEntry>().wrapping_add(kept);
        self.record.lock_top.set(first as usize);
        first
    }

    pub(crate) fn push_lock(&self, object: ObjRef, is_nested: bool) {
        if self.record.lock_top.get() == self.record.lock_end.get() {
            let held = self.lock_entries().len();
            self.resize_lock_stack(2 * (held + 1), held);
        }
        let top = self.record.lock_top.replace(self.record.lock_top.get() + size_of::<LockEntry>());
        // SAFETY: there was room.
        unsafe { *(top as *mut LockEntry) = LockEntry { object, is_nested: is_nested.into() } };
    }

    /// The objects whose monitors it has entered, oldest first. It must be the current thread, or stopped.
    pub fn locked_objects(&self) -> impl DoubleEndedIterator<Item = ObjRef> + ExactSizeIterator {
        // SAFETY: as in `lock_entries`.
        unsafe { &*self.lock_entries() }.iter().map(|entry| entry.object)
    }

    /// Where the latest of the current Java thread's entries of `object` is.
    fn find_lock(&self, object: Raw<'_>) -> Option<usize> {
        let latest = self.locked_objects().enumerate().rfind(|&(_, held)| held.is_null() || held == object.reference());
        latest.filter(|(_, held)| !held.is_null()).map(|(position, _)| position)
    }

    pub(crate) fn visit_lock_stack(&self, visit: &mut dyn FnMut(&mut ObjRef)) {
        // SAFETY: as in `lock_entries`.
        unsafe { &mut *self.lock_entries() }.iter_mut().for_each(|entry| visit(&mut entry.object));
    }

    /// Whether the current thread holds `object`'s monitor.
    pub fn holds_monitor(&self, object: Raw<'_>) -> bool {
        object.header().load(Relaxed) & LOCKED != 0 && self.find_lock(object).is_some()
    }

    /// Undoes the current thread's latest entry of `object`'s monitor, if there is one. Never reaches a safepoint.
    pub fn try_exit_monitor(&self, object: Raw<'_>) -> bool {
        let Some(position) = self.find_lock(object) else { return false };
        // SAFETY: as in `lock_entries`.
        let entries = unsafe { &mut *self.lock_entries() };
        let is_nested = entries[position].is_nested != 0;
        entries.copy_within(position + 1.., position);
        self.record.lock_top.set(self.record.lock_top.get() - size_of::<LockEntry>());
        if !is_nested {
            release(object);
        }
        true
    }
}

impl Env<'_> {
    pub fn enter_monitor(&mut self, object: Obj<'_>) {
        let thread = self.thread();
        let is_nested = thread.holds_monitor(object.raw(self));
        if !is_nested {
            self.acquire(object, LOCKED);
        }
        thread.push_lock(object.raw(self).reference(), is_nested);
    }

    /// [`Self::enter_monitor`] for generated code, which has just tried and most likely met another thread. A virtual
    /// thread may be frozen instead.
    pub fn enter_contended_monitor(&mut self, object: Obj<'_>) {
        let thread = self.thread();
        if !thread.holds_monitor(object.raw(self)) {
            if !thread.is_carrying() {
                thread.backoff.pause();
            } else if spin(object.raw(self), LOCKED, SPINS_BEFORE_UNMOUNTING) {
                return thread.push_lock(object.raw(self).reference(), false);
            } else if vm().library.unmount_to_enter(self, object) {
                return;
            }
        }
        self.enter_monitor(object);
    }

    pub fn exit_monitor(&mut self, object: Obj<'_>) -> Result<()> {
        if self.thread().try_exit_monitor(object.raw(self)) { Ok(()) } else { Err(self.throw_not_owner()) }
    }

    pub fn synchronized<R>(&mut self, object: Obj<'_>, body: impl FnOnce(&mut Self) -> R) -> R {
        self.enter_monitor(object);
        let result = body(self);
        self.thread().try_exit_monitor(object.raw(self));
        result
    }

    /// Leaves those of the current Java thread.
    pub(super) fn release_all_monitors(&self) {
        // SAFETY: the collector keeps the lock stack current.
        let latest = || unsafe { Raw::nullable(self, self.thread().locked_objects().next_back()?) };
        while let Some(object) = latest() {
            self.thread().try_exit_monitor(object);
        }
    }

    /// A virtual thread has become the current one, or its carrier has again.
    pub fn change_monitor_owner(&self) {
        let thread = self.thread();
        if thread.locked_objects().len() == 0 {
        } else if thread.is_carrying() {
            thread.push_lock(ObjRef::NULL, true);
        } else {
            // Native code may have entered some and not left them.
            self.release_all_monitors();
            thread.take_locks(thread.locked_objects().len().saturating_sub(1));
        }
    }

    fn throw_not_owner(&mut self) -> crate::Thrown {
        self.throw(Exception::IllegalMonitorState, "current thread is not owner")
    }

    /// Sets `bits`, which include `LOCKED`, once that is clear.
    fn acquire(&mut self, object: Obj<'_>, mut bits: u32) {
        let (thread, mut has_queued) = (self.thread(), false);
        while !spin(object.raw(self), bits, SPINS) {
            let Some(mut queue) = contend(object.raw(self)) else { continue };
            thread.parked_on.set(object.raw(self).reference());
            let ticket = queue.join(Line::Entry, Waiter::Mounted(thread));
            drop(queue);
            self.set_status(ThreadStatus::Blocked);
            self.stay_queued(object, ticket, None);
            (bits, has_queued) = (LOCKED | CONTENDED, true);
        }
        if has_queued {
            self.set_status(ThreadStatus::Runnable);
        }
    }

    /// Sleeps until this thread is out of `object`'s queue. Returns whether it was woken in its turn, rather than
    /// giving up on a notification because of `deadline` or an interrupt.
    fn stay_queued(&mut self, object: Obj<'_>, ticket: Ticket, deadline: Option<Instant>) -> bool {
        let thread = self.thread();
        let was_woken = loop {
            let (mut queue, mut timeout) = (Queue::of(object.raw(self)), None);
            if queue.has(Line::Notification, ticket) {
                timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
                if timeout == Some(Duration::ZERO) || self.is_interrupted() {
                    queue.leave(Line::Notification, ticket);
                    break false;
                }
            } else if !queue.has(Line::Entry, ticket) {
                break true;
            }
            drop(queue);
            self.blocked(|| thread.wakeup.wait(timeout));
        };
        thread.parked_on.set(ObjRef::NULL);
        was_woken
    }

    /// Throws what `Object.wait` throws before it waits.
    pub fn check_may_wait(&mut self, object: Obj<'_>) -> Result<()> {
        if !self.thread().holds_monitor(object.raw(self)) {
            return Err(self.throw_not_owner());
        }
        self.check_interrupt(None)
    }

    /// `Object.wait`. The lock stack keeps its entries meanwhile.
    pub fn wait(&mut self, object: Obj<'_>, timeout: Option<Duration>) -> Result<()> {
        self.check_may_wait(object)?;
        let (thread, raw) = (self.thread(), object.raw(self));
        thread.parked_on.set(raw.reference());
        self.set_status(if timeout.is_some() { ThreadStatus::TimedWaiting } else { ThreadStatus::Waiting });
        let ticket = Queue::of(raw).join(Line::Notification, Waiter::Mounted(thread));
        release(raw);
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let was_notified = self.stay_queued(object, ticket, deadline);
        self.acquire(object, if was_notified { LOCKED | CONTENDED } else { LOCKED });
        self.set_status(ThreadStatus::Runnable);
        // JLS 17.2.4: a notification is never lost to an interrupt.
        if was_notified { Ok(()) } else { self.check_interrupt(None) }
    }

    /// The current thread, which has been frozen, gives up `object`'s monitor to await a notification.
    pub fn wait_unmounted(&self, object: Raw<'_>) -> Ticket {
        let ticket = Queue::of(object).join(Line::Notification, self.as_waiter(object));
        release(object);
        ticket
    }

    /// Queues the current thread, which is frozen, for `object`'s monitor, unless that is free.
    pub fn queue_unmounted(&self, object: Raw<'_>) -> Option<Ticket> {
        contend(object).map(|mut queue| queue.join(Line::UnmountedEntry, self.as_waiter(object)))
    }

    /// Takes a frozen thread out of `object`'s queue, if it is still there. Returns whether it awaited a notification.
    pub fn leave_queue(&self, object: Raw<'_>, ticket: Ticket) -> bool {
        let mut queue = Queue::of(object);
        let waiters = [Line::Notification, Line::UnmountedEntry].map(|line| queue.leave(line, ticket));
        let was_waiting = waiters[0].is_some();
        waiters.into_iter().flatten().for_each(Waiter::dismiss);
        was_waiting
    }

    /// Acquires `object`'s monitor for the current thread, which is frozen, or else queues that for it.
    pub fn acquire_unmounted(&self, object: Raw<'_>) -> Option<Ticket> {
        while !spin(object, LOCKED | CONTENDED, SPINS_BEFORE_UNMOUNTING) {
            if let Some(ticket) = self.queue_unmounted(object) {
                return Some(ticket);
            }
        }
        None
    }

    fn as_waiter(&self, object: Raw<'_>) -> Waiter {
        // SAFETY: the collector keeps the root current, and a carrier has a current thread.
        Waiter::unmounted(unsafe { Raw::new(self, self.thread().record.current_thread.get()) }, object)
    }

    /// `Object.notify` and `notifyAll`. The notified threads sleep on until the monitor is theirs to take.
    pub fn notify(&mut self, object: Obj<'_>, all: bool) -> Result<()> {
        let raw = object.raw(self);
        if !self.thread().holds_monitor(raw) {
            return Err(self.throw_not_owner());
        }
        // Queueing takes the hash, so an object without one has never had a waiter.
        if raw.header().load(Relaxed) & (ijen_abi::object::header::HASHED | ijen_abi::object::header::HASH_STORED) == 0
        {
            return Ok(());
        }
        let mut queue = Queue::of(raw);
        while let Some((ticket, waiter)) = queue.take_first(Line::Notification) {
            raw.header().fetch_or(CONTENDED, SeqCst);
            match &waiter {
                Waiter::Mounted(thread) => thread.set_status(self, ThreadStatus::Blocked),
                Waiter::Unmounted { thread, .. } => {
                    thread.raw(self).into_iter().for_each(|it| vm().library.notified(it))
                }
            }
            queue.rejoin(waiter.entry_line(), ticket, waiter);
            if !all {
                break;
            }
        }
        Ok(())
    }
}
