//! The threads that collect while the program runs, or have it stop when it would not by itself.

use std::time::Duration;

use ijen_heap::{Collection, Errand};
use parking_lot::Mutex;

use super::Env;
use crate::threads::Event;
use crate::{Thread, vm};

/// How long sparse regions wait for a young collection that the program would have had anyway.
const LEISURE: Duration = Duration::from_millis(200);

static WAKE: Event = Event::new();
static MARKER: Starter = Starter::new();

/// A thread of the VM's own that starts at first need.
pub(super) struct Starter(Mutex<bool>);

impl Starter {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(false))
    }

    /// Returns whether the thread runs. A process that has run out of threads tries again at the next call.
    pub(super) fn start(&self, name: &str, body: fn()) -> bool {
        let mut is_started = self.0.lock();
        *is_started = *is_started || std::thread::Builder::new().name(name.into()).spawn(body).is_ok();
        *is_started
    }
}

/// Runs `body` on the current thread, which is not attached, and is again not afterwards.
pub(super) fn as_vm_thread<R>(body: impl FnOnce(&mut Env<'_>) -> R) -> R {
    assert!(Thread::current().is_none());
    let thread = Thread::new(None);
    thread.attach();
    // SAFETY: this is the current thread, it is not running, and `thread` is not used again.
    unsafe {
        let result = thread.run(body);
        thread.detach();
        result
    }
}

pub(super) fn wake() {
    if MARKER.start("Ijen marker", work) {
        WAKE.set();
    }
}

pub(super) fn is_busy() -> bool {
    let is_started = *MARKER.0.lock();
    is_started && vm().heap.has_background_work()
}

/// For a program that stores into very many old objects and allocates little.
pub(crate) fn ask_for_collection() {
    static STARTER: Starter = Starter::new();
    static ASKED: Event = Event::new();
    let serve = || loop {
        ASKED.wait(None);
        if vm().heap.remembers_too_much() {
            as_vm_thread(|env| env.collect_as(Collection::Young));
        }
    };
    if STARTER.start("Ijen barrier", serve) {
        ASKED.set();
    }
}

fn work() {
    let pause = || as_vm_thread(|env| env.collect_as(Collection::Background));
    loop {
        match vm().heap.work_in_background() {
            Errand::Pause => drop(pause()),
            Errand::PauseAtLeisure => {
                let collections = vm().heap.collections();
                std::thread::sleep(LEISURE);
                if vm().heap.collections() == collections && vm().heap.work_in_background() != Errand::None {
                    pause();
                }
            }
            Errand::None => WAKE.wait(None),
        }
    }
}
