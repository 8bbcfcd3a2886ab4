//! Virtual threads that unmount with their monitors, to enter one, and in `Object.wait`.
//!
//! All that the library asks of the VM for this since JDK 24 is here. With an older library, a monitor pins its thread.

use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use ijen_runtime::execution::continuation::{FrozenStack, Pause};
use ijen_runtime::{Env, KnownClass, KnownField, Obj, Raw, Reference, Result, ThreadStatus};

use super::continuations;
use crate::natives::binding::{natives, nothing};

const NAME: &str = "java/lang/VirtualThread";
static VIRTUAL_THREAD: KnownClass = KnownClass::new(NAME);
static STATE: KnownField<i32> = KnownField::new(NAME, "state");
static CONTINUATION: KnownField<Reference> = KnownField::new(NAME, "cont");
static BLOCK_PERMIT: KnownField<u8> = KnownField::new(NAME, "blockPermit");
static NOTIFIED: KnownField<u8> = KnownField::new(NAME, "notified");
static TIMEOUT: KnownField<i64> = KnownField::new(NAME, "timeout");
static IS_LISTED: KnownField<u8> = KnownField::new(NAME, "onWaitingList");
static NEXT: KnownField<Reference> = KnownField::new(NAME, "next");

// The values of `state`. The library finishes each change that the VM starts, once the thread has left its carrier.
const NEW: i32 = 0;
const RUNNING: i32 = 2;
const PARKED: i32 = 4;
const TIMED_PARKED: i32 = 7;
const BLOCKING: i32 = 12;
const BLOCKED: i32 = 13;
const WAITING: i32 = 15;
const WAIT: i32 = 16;
const TIMED_WAITING: i32 = 17;
const TIMED_WAIT: i32 = 18;
const TERMINATED: i32 = 99;
const SUSPENDED: i32 = 1 << 8;

natives! {
    b"java/lang/VirtualThread" => {
        // The second is for the flight recorder.
        b"registerNatives" | b"postPinnedEvent" => nothing,
        b"takeVirtualThreadListToUnblock" => take_woken,
    }
}

pub fn is_supported() -> bool {
    static IS_SUPPORTED: OnceLock<bool> = OnceLock::new();
    let ask = |class| {
        *IS_SUPPORTED.get_or_init(|| ijen_runtime::Class::instance_field_offset(class, b"blockPermit").is_some())
    };
    VIRTUAL_THREAD.if_loaded().is_some_and(ask)
}

fn state(thread: Raw<'_>) -> &AtomicI32 {
    // SAFETY: the object stays put for as long as it is a `Raw`.
    unsafe { AtomicI32::from_ptr(STATE.pointer(thread)) }
}

/// For a virtual thread without a carrier, its status and its frames. `None` if it has not started or has ended.
pub fn unmounted<'s>(env: &Env<'s>, thread: Obj<'_>) -> Option<(ThreadStatus, Option<FrozenStack<'s>>)> {
    let status = match STATE.get(env, thread) & !SUSPENDED {
        NEW | TERMINATED => return None,
        PARKED => ThreadStatus::Parked,
        TIMED_PARKED => ThreadStatus::TimedParked,
        BLOCKING | BLOCKED => ThreadStatus::Blocked,
        WAIT => ThreadStatus::Waiting,
        TIMED_WAIT => ThreadStatus::TimedWaiting,
        _ => ThreadStatus::Runnable,
    };
    Some((status, continuations::frozen(env, CONTINUATION.get(env, thread)?)))
}

/// Freezes the current thread if it is a virtual one that can be.
fn freeze<'s>(env: &mut Env<'s>, pause: Pause, monitor: Obj<'_>) -> Option<(Obj<'s>, FrozenStack<'s>)> {
    let thread = (env.thread().is_carrying() && is_supported()).then(|| env.current_thread())??;
    if STATE.get(env, thread) != RUNNING {
        return None;
    }
    // Without memory for its frames, it waits on its carrier.
    let frozen = continuations::freeze(env, pause, Some(monitor)).map_err(|thrown| env.catch(thrown));
    Some((thread, frozen.ok()?.ok()?))
}

/// Returns whether the current thread has been frozen, to go on once it has entered `monitor`.
pub fn enter(env: &mut Env<'_>, monitor: Obj<'_>) -> bool {
    let Some((thread, frozen)) = freeze(env, Pause::Enter, monitor) else { return false };
    match env.queue_unmounted(monitor.raw(env)) {
        Some(ticket) => frozen.set_pause(env, Pause::Enter, ticket),
        None => BLOCK_PERMIT.set(env, thread, 1),
    }
    state(thread.raw(env)).store(BLOCKING, SeqCst);
    true
}

/// Returns whether the current thread has been frozen in `Object.wait`.
pub fn wait(env: &mut Env<'_>, monitor: Obj<'_>, millis: i64) -> Result<bool> {
    if !env.thread().is_carrying() {
        return Ok(false);
    }
    env.check_may_wait(monitor)?;
    let Some((thread, frozen)) = freeze(env, Pause::Wait, monitor) else { return Ok(false) };
    NOTIFIED.set(env, thread, 0);
    TIMEOUT.set(env, thread, millis);
    state(thread.raw(env)).store(if millis == 0 { WAITING } else { TIMED_WAITING }, SeqCst);
    frozen.set_pause(env, Pause::Wait, env.wait_unmounted(monitor.raw(env)));
    Ok(true)
}

pub fn notified(thread: Raw<'_>) {
    NOTIFIED.set_raw(thread, 1);
    // The thread may be on its way to one of these states, and looks at the flag when it is there.
    std::sync::atomic::fence(SeqCst);
    let _ = state(thread).fetch_update(SeqCst, SeqCst, |state| matches!(state, WAIT | TIMED_WAIT).then_some(BLOCKED));
}

/// Acquires any monitor that `frozen` awaits, and returns whether it can go on. If not, it blocks again.
#[inline]
pub fn reenter<'s>(env: &Env<'s>, frozen: FrozenStack<'s>) -> bool {
    let Some(monitor) = frozen.awaited_monitor(env) else { return true };
    let (pause, ticket) = frozen.pause(env);
    let was_notified = !env.leave_queue(monitor.raw(env), ticket);
    let ticket = env.acquire_unmounted(monitor.raw(env));
    let pause = if pause == Pause::Wait { Pause::Reenter { was_notified } } else { pause };
    frozen.set_pause(env, pause, ticket.unwrap_or_default());
    ticket.and_then(|_| env.current_thread()).inspect(|thread| state(thread.raw(env)).store(BLOCKING, SeqCst)).is_none()
}

/// The first of a list, in the order in which they were woken.
fn take_woken<'s>(env: &mut Env<'s>) -> Option<Obj<'s>> {
    env.take_woken_threads().into_iter().rev().fold(None, |first, thread| {
        if IS_LISTED.get(env, thread) != 0 {
            return first;
        }
        IS_LISTED.set(env, thread, 1);
        NEXT.set(env, thread, first);
        Some(thread)
    })
}
