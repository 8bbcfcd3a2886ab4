//! Making room in a code space that is full.
//!
//! Optimised code does not count its calls, so nothing says which is cold. All code that has no frame goes, the
//! profiles stay, and what is still hot earns its code again.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ijen_abi::address::CODE;
use ijen_runtime::execution::code::Code;
use ijen_runtime::{Env, vm};

use crate::{method_data, optimizing};

/// The rest is for stubs, compilations under way and fragmentation.
const MOST_USED: usize = (CODE.end - CODE.start) / 8 * 7;

/// The bytes that the last eviction had to leave.
static SURVIVED: AtomicUsize = AtomicUsize::new(0);

fn is_due() -> bool {
    let limit = vm().options.max_code.unwrap_or(MOST_USED).min(MOST_USED);
    // Running code alone may pass the limit, which must not make every compilation evict.
    Code::space_used() > limit.max(SURVIVED.load(Relaxed) + limit / 16)
}

pub fn make_room(env: &mut Env<'_>) {
    if !is_due() {
        return;
    }
    env.stop_the_world(|env, world| {
        if is_due() {
            let running = optimizing::running_code(world);
            optimizing::evict(env, world, &running);
            method_data::evict_baseline(world, &running);
            SURVIVED.store(Code::space_used(), Relaxed);
        }
    });
}
