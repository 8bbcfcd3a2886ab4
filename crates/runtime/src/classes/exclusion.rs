//! Lets one thread at a time finish a class of a given name, so that no class is made known and then loses a race.

use parking_lot::{Condvar, Mutex};

use super::Loader;
use crate::Env;

type Name = (usize, u64);

static IN_PROGRESS: Mutex<Vec<Name>> = Mutex::new(Vec::new());
static FINISHED: Condvar = Condvar::new();

pub(super) struct Turn(Name);

impl Turn {
    /// The holder must not wait for anything that needs the same name.
    pub fn take(env: &mut Env<'_>, loader: &Loader, name_hash: u64) -> Self {
        let name = (std::ptr::from_ref(loader) as usize, name_hash);
        loop {
            let mut in_progress = IN_PROGRESS.lock();
            if !in_progress.contains(&name) {
                in_progress.push(name);
                return Self(name);
            }
            drop(in_progress);
            env.blocked(|| FINISHED.wait_while(&mut IN_PROGRESS.lock(), |names| names.contains(&name)));
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        IN_PROGRESS.lock().retain(|&name| name != self.0);
        FINISHED.notify_all();
    }
}
