//! What threads are doing at one instant, and the dump that shows it.

use std::fmt::Write;

use ijen_runtime::execution::Activation;
use ijen_runtime::{Env, KnownClass, KnownField, Obj, Raw, Reference, Thread, ThreadStatus, World};

use crate::natives::stack_trace;
use crate::{objects, threads};

/// A thread at one instant.
pub struct Snapshot<'s> {
    pub thread: Obj<'s>,
    pub status: i32,
    pub stack: Vec<Activation>,
    pub held: Vec<Obj<'s>>,
    pub awaited: Option<Obj<'s>>,
    /// Whether `awaited` is a blocker of `LockSupport`, and not a monitor.
    pub is_parked: bool,
    pub owner: Option<Obj<'s>>,
}

fn held_monitors<'e>(env: &'e Env<'_>, world: &World, thread: &Thread) -> Vec<Raw<'e>> {
    let awaited = world.awaited_monitor(env, thread);
    // SAFETY: the thread is stopped, and the collector keeps its lock stack current.
    let entered = thread.locked_objects().rev().map(|object| unsafe { Raw::new(env, object) });
    entered.filter(|&object| Some(object) != awaited).collect()
}

fn snapshot<'s>(env: &Env<'s>, world: &World, object: Obj<'s>) -> Option<Snapshot<'s>> {
    const OWNABLE: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
    static SYNCHRONIZER: KnownClass = KnownClass::new(OWNABLE);
    static OWNER: KnownField<Reference> = KnownField::new(OWNABLE, "exclusiveOwnerThread");
    static BLOCKER: KnownField<Reference> = KnownField::new("java/lang/Thread", "parkBlocker");
    const PARKED: i32 = 0x200;
    let (raw, status) = (object.raw(env), threads::status(object.raw(env)));
    let (thread, is_parked) = (threads::vm_thread(raw)?, status & PARKED != 0);
    let awaited = if is_parked { BLOCKER.get_raw(raw) } else { world.awaited_monitor(env, thread) };
    let owner = awaited.and_then(|awaited| match is_parked {
        true => SYNCHRONIZER.is_supertype_of(awaited.class()).then(|| OWNER.get_raw(awaited))?,
        false => world.threads().find(|other| held_monitors(env, world, other).contains(&awaited))?.object(env),
    });
    Some(Snapshot {
        thread: object,
        status,
        stack: stack_trace::of_thread(env, world, raw)?,
        held: held_monitors(env, world, thread).into_iter().map(|object| env.handle(object)).collect(),
        awaited: awaited.map(|object| env.handle(object)),
        is_parked,
        owner: owner.map(|object| env.handle(object)),
    })
}

/// `None` for a thread that is not alive.
pub fn take<'s>(env: &mut Env<'s>, threads: Vec<Option<Obj<'s>>>) -> Vec<Option<Snapshot<'s>>> {
    env.stop_the_world(|env, world| threads.into_iter().map(|thread| snapshot(env, world, thread?)).collect())
}

/// The state, and what the thread does with the object that it awaits.
fn describe_status(status: i32) -> (&'static str, &'static str) {
    use ThreadStatus::*;
    let descriptions = [
        (Sleeping, ("TIMED_WAITING (sleeping)", "")),
        (Waiting, ("WAITING (on object monitor)", "waiting on")),
        (TimedWaiting, ("TIMED_WAITING (on object monitor)", "waiting on")),
        (Parked, ("WAITING (parking)", "parking to wait for")),
        (TimedParked, ("TIMED_WAITING (parking)", "parking to wait for")),
        (Blocked, ("BLOCKED (on object monitor)", "waiting to lock")),
    ];
    descriptions
        .into_iter()
        .find(|&(known, _)| known as i32 == status)
        .map_or(("RUNNABLE", "waiting to lock"), |it| it.1)
}

/// Every thread's state, stack and monitors, in the format that tools know from HotSpot.
pub fn dump(env: &mut Env<'_>) -> String {
    let mut text = String::from("Full thread dump Ijen 64-Bit Server VM:\n");
    let all = threads::live_threads(env).into_iter().map(Some).collect();
    for Snapshot { thread, status, stack, held, awaited, .. } in take(env, all).into_iter().flatten() {
        let name = threads::THREAD_NAME.get(env, thread).map(|name| objects::text_of(env, name)).unwrap_or_default();
        let (id, (state, verb)) = (threads::ID.get(env, thread), describe_status(status));
        let daemon = if threads::is_daemon(thread.raw(env)) { " daemon" } else { "" };
        let _ = writeln!(text, "\n\"{name}\" #{id}{daemon}\n   java.lang.Thread.State: {state}");
        stack.into_iter().for_each(|activation| stack_trace::write_line(&mut text, activation));
        for (verb, object) in awaited.map(|it| (verb, it)).into_iter().chain(held.into_iter().map(|it| ("locked", it)))
        {
            let _ = writeln!(text, "\t- {verb} <{:#010x}> (a {})", object.raw(env).identity_hash(), object.class(env));
        }
    }
    text
}
