//! The side table in which threads wait for monitors, by identity hash.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Thread;
use crate::{Env, Global, Obj, Raw, vm};

const SHARDS: usize = 64;

/// What a thread waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Line {
    Entry,
    /// Entry too. It has a line of its own, since a thread that is woken there may find no carrier for long.
    UnmountedEntry,
    Notification,
}

/// A place in a line. A notified thread keeps it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

pub(super) enum Waiter {
    /// The monitor is its `parked_on`.
    Mounted(&'static Thread),
    Unmounted {
        thread: Global,
        monitor: Global,
    },
}

impl Waiter {
    pub fn unmounted(thread: Raw<'_>, monitor: Raw<'_>) -> Self {
        Self::Unmounted { thread: vm().globals.insert(thread), monitor: vm().globals.insert(monitor) }
    }

    pub fn entry_line(&self) -> Line {
        if matches!(self, Self::Mounted(_)) { Line::Entry } else { Line::UnmountedEntry }
    }

    fn is_on(&self, object: Raw<'_>) -> bool {
        object.reference()
            == match self {
                Self::Mounted(thread) => thread.parked_on.get(),
                // SAFETY: `object` proves that this thread is running.
                Self::Unmounted { monitor, .. } => unsafe { monitor.slot().read() },
            }
    }

    /// For one that has left its line. The current thread must be running.
    pub fn wake(self) {
        match self {
            Self::Mounted(thread) => thread.wakeup.set(),
            Self::Unmounted { thread, monitor } => {
                // SAFETY: only the waiter had the root.
                unsafe { vm().globals.delete(monitor) };
                vm().monitors.woken.lock().push(thread);
                vm().monitors.has_woken.notify_one();
            }
        }
    }

    /// For one that has left its line by itself. The current thread must be running.
    pub fn dismiss(self) {
        if let Self::Unmounted { thread, monitor } = self {
            // SAFETY: only the waiter had the roots.
            [thread, monitor].into_iter().for_each(|root| unsafe { vm().globals.delete(root) });
        }
    }
}

#[derive(Default)]
struct Shard {
    waiters: BTreeMap<(i32, Line, Ticket), Waiter>,
    tickets: u64,
}

pub(crate) struct MonitorTable {
    shards: [Mutex<Shard>; SHARDS],
    /// The unmounted threads whose turn has come.
    woken: Mutex<Vec<Global>>,
    has_woken: Condvar,
}

impl Default for MonitorTable {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| Mutex::default()), woken: Mutex::default(), has_woken: Condvar::new() }
    }
}

/// One monitor's lines, locked.
pub(super) struct Queue<'e> {
    shard: MutexGuard<'static, Shard>,
    object: Raw<'e>,
    hash: i32,
}

impl<'e> Queue<'e> {
    pub fn of(object: Raw<'e>) -> Self {
        let hash = object.identity_hash();
        Self { shard: vm().monitors.shards[hash as usize % SHARDS].lock(), object, hash }
    }

    pub fn join(&mut self, line: Line, waiter: Waiter) -> Ticket {
        self.shard.tickets += 1;
        let ticket = Ticket(self.shard.tickets);
        self.rejoin(line, ticket, waiter);
        ticket
    }

    pub fn rejoin(&mut self, line: Line, ticket: Ticket, waiter: Waiter) {
        self.shard.waiters.insert((self.hash, line, ticket), waiter);
    }

    pub fn has(&self, line: Line, ticket: Ticket) -> bool {
        self.shard.waiters.contains_key(&(self.hash, line, ticket))
    }

    pub fn leave(&mut self, line: Line, ticket: Ticket) -> Option<Waiter> {
        self.shard.waiters.remove(&(self.hash, line, ticket))
    }

    pub fn take_first(&mut self, line: Line) -> Option<(Ticket, Waiter)> {
        let mut waiters = self.shard.waiters.range((self.hash, line, Ticket(0))..(self.hash, line, Ticket(u64::MAX)));
        let ticket = waiters.find(|(_, waiter)| waiter.is_on(self.object))?.0.2;
        Some((ticket, self.leave(line, ticket)?))
    }
}

impl<'s> Env<'s> {
    /// Waits until it is the turn of some unmounted threads to try for their monitors, and returns those.
    pub fn take_woken_threads(&mut self) -> Vec<Obj<'s>> {
        let table = &vm().monitors;
        let woken = self.blocked(|| {
            let mut woken = table.woken.lock();
            table.has_woken.wait_while(&mut woken, |woken| woken.is_empty());
            std::mem::take(&mut *woken)
        });
        let threads = woken.iter().filter_map(|root| root.get(self)).collect();
        // SAFETY: only the list had the roots.
        woken.into_iter().for_each(|root| unsafe { vm().globals.delete(root) });
        threads
    }
}
