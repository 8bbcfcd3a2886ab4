//! The optimised code that one method has, and how its earlier code has fared.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ijen_runtime::vm;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::code::Installed;
use crate::tiering;

/// After this many setbacks a method is compiled without speculation.
const UNSTABLE_AFTER: u32 = 30;
/// After this many it stays in baseline code.
const HOPELESS_AFTER: u32 = 60;

/// For the method's entry or a loop header, where its code starts; `None` if it cannot be compiled.
type Entry = (Option<u32>, Option<usize>);

/// What the optimiser keeps for each method that has baseline code.
#[derive(Default)]
pub struct MethodCompilations {
    entries: Mutex<SmallVec<[Entry; 1]>>,
    setbacks: AtomicU32,
    /// Of the latest code for its entry.
    pub(super) main_size: AtomicU32,
}

impl MethodCompilations {
    pub(super) fn needs(&self, osr_bci: Option<u32>) -> bool {
        self.setbacks.load(Relaxed) < HOPELESS_AFTER && self.entries.lock().iter().all(|entry| entry.0 != osr_bci)
    }

    pub(super) fn is_unstable(&self) -> bool {
        self.setbacks.load(Relaxed) >= UNSTABLE_AFTER
    }

    pub(super) fn loop_entry(&self, bci: u32) -> Option<usize> {
        self.entries.lock().iter().find(|entry| entry.0 == Some(bci))?.1
    }

    pub(super) fn refuse(&self, osr_bci: Option<u32>) {
        self.entries.lock().push((osr_bci, None));
    }

    /// Returns how many there were before.
    pub(super) fn count_setback(&self) -> u32 {
        self.setbacks.fetch_add(1, Relaxed)
    }

    pub(super) fn adopt(&self, code: Installed) {
        self.entries.lock().push((code.task.osr_bci, Some(code.start)));
        if code.task.osr_bci.is_none() {
            code.task.method.set_entry(code.start);
        }
    }

    pub(super) fn disown(&self, code: Installed) {
        let (method, setbacks) = (code.task.method, self.count_setback());
        if code.task.osr_bci.is_none() {
            tiering::fall_back(method);
        }
        if vm().options.compile_at_once {
            method.countdown.store(1 << setbacks.min(12), Relaxed);
        }
        self.entries.lock().retain(|entry| entry.0 != code.task.osr_bci);
    }
}
