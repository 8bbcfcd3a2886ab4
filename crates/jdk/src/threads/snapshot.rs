//! What threads are doing at one instant, and the dump that shows it.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::ControlFlow;

use ijen_classfile::flow::monitor_depth;
use ijen_runtime::execution::Activation;
use ijen_runtime::threads::Tally;
use ijen_runtime::{Env, KnownClass, KnownField, Obj, Raw, Reference, Result, Thread, ThreadStatus, World};

use super::unmounting;
use crate::natives::binding::natives;
use crate::natives::stack_trace;
use crate::{jdk, objects, threads};

const OWNABLE: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
static SYNCHRONIZER: KnownClass = KnownClass::new(OWNABLE);
static OWNER: KnownField<Reference> = KnownField::new(OWNABLE, "exclusiveOwnerThread");
const PARKED: i32 = 0x200;

natives! {
    b"jdk/internal/vm/ThreadSnapshot" => {
        b"create" => create,
    }
}

/// A thread at one instant.
pub struct Snapshot<'s> {
    pub thread: Obj<'s>,
    pub status: i32,
    pub stack: Vec<Activation>,
    /// Its monitors, latest first, each with the position in `stack` of the method that entered it, if one did.
    pub held: Vec<(Obj<'s>, Option<usize>)>,
    pub awaited: Option<Obj<'s>>,
    /// Whether `awaited` is a blocker of `LockSupport`, and not a monitor.
    pub is_parked: bool,
    pub owner: Option<Obj<'s>>,
    /// A mounted virtual thread's carrier, or the other way round.
    pub partner: Option<Obj<'s>>,
    pub stalls: [Tally; 2],
}

/// The thread that owns `object`, if that is a synchronizer of `java.util.concurrent`.
fn synchronizer_owner(object: Raw<'_>) -> Option<Raw<'_>> {
    SYNCHRONIZER.is_supertype_of(object.class()).then(|| OWNER.get_raw(object))?
}

/// By the ID of the owner. Only the synchronizers know that, so this visits all objects.
pub fn owned_synchronizers<'s>(env: &Env<'s>, world: &World) -> HashMap<i64, Vec<Obj<'s>>> {
    let mut owned: HashMap<_, Vec<_>> = HashMap::new();
    world.for_each_object(env, |object| {
        if let Some(owner) = synchronizer_owner(object) {
            owned.entry(threads::ID.get_raw(owner)).or_default().push(env.handle(object));
        }
    });
    owned
}

/// The entries of a stopped thread's lock stack, oldest first, each with the Java thread that made it.
fn lock_entries<'e>(env: &'e Env<'_>, thread: &Thread) -> impl Iterator<Item = (Raw<'e>, Option<Raw<'e>>)> {
    // SAFETY: the thread is stopped, and the collector keeps its roots current.
    let raw = move |reference| unsafe { Raw::nullable(env, reference) };
    let of_carrier = thread.locked_objects().position(|object| object.is_null()).unwrap_or(0);
    let owners = [thread.record.current_thread.get(), thread.record.carrier_thread.get()];
    let entries = thread.locked_objects().enumerate();
    entries.filter_map(move |(at, object)| Some((raw(object)?, raw(owners[usize::from(at < of_carrier)]))))
}

/// An unmounted thread that holds it is not found.
fn monitor_owner<'e>(env: &'e Env<'_>, world: &World, monitor: Raw<'_>) -> Option<Raw<'e>> {
    let others = world.threads().filter(|thread| world.awaited_monitor(env, thread) != Some(monitor));
    others.flat_map(|thread| lock_entries(env, thread)).find(|&(object, _)| object == monitor)?.1
}

/// Leaves out hidden methods, and says which of the others made each entry. A lock stack does not, but the bytecode says
/// how many each method has made. Optimised code makes none for an object that does not escape.
fn attribute<'s>(
    env: &Env<'s>,
    all: Vec<Activation>,
    entries: Vec<Obj<'s>>,
) -> (Vec<Activation>, Vec<(Obj<'s>, Option<usize>)>) {
    let mut stack: Vec<_> = all.iter().copied().filter(|it| stack_trace::is_shown(it.method)).collect();
    let (mut entries, mut held, mut depth) = (entries.into_iter().peekable(), Vec::new(), stack.len());
    for &Activation { method, bci } in all.iter().rev() {
        if entries.peek().is_none() {
            break;
        }
        let is_shown = stack_trace::is_shown(method);
        depth -= usize::from(is_shown);
        let is_own = |object: &Obj<'_>| match method.is_static() {
            true => object.raw(env) == method.class().raw_mirror(env),
            false => object.class(env).is_subtype_of(method.class()),
        };
        let own = entries.next_if(|object| method.access().is_synchronized() && is_own(object));
        let blocks = entries.by_ref().take(method.code().map_or(0, |code| monitor_depth(code, bci)));
        held.extend(own.into_iter().chain(blocks).map(|object| (object, is_shown.then_some(depth))));
    }
    held.extend(entries.map(|object| (object, None)));
    held.reverse();
    stack.truncate(jdk().launch.traces.max_depth);
    (stack, held)
}

fn snapshot<'s>(env: &Env<'s>, world: &World, object: Obj<'s>) -> Option<Snapshot<'s>> {
    static BLOCKER: KnownField<Reference> = KnownField::new("java/lang/Thread", "parkBlocker");
    let (raw, handle) = (object.raw(env), |raw| env.handle(raw));
    let (is_virtual, carrier) = (threads::is_virtual(raw.class()), threads::carrier_of(world, raw));
    let partner = carrier.filter(|thread| thread.is_carrying()).and_then(|thread| {
        let partner = if is_virtual { &thread.record.carrier_thread } else { &thread.record.current_thread };
        // SAFETY: the collector keeps the root current.
        unsafe { env.adopt(partner.get()) }
    });
    let (status, (all, entries), monitor) = match carrier.zip(threads::frames(world, raw)) {
        Some((thread, frames)) => {
            let mut all = Vec::new();
            frames.for_each_activation(|activation| {
                all.push(activation);
                ControlFlow::<()>::Continue(())
            });
            let entries = lock_entries(env, thread).filter(|entry| entry.1 == Some(raw)).map(|entry| handle(entry.0));
            let status = thread.object(env).map_or(0, threads::status);
            (status, (all, entries.collect()), world.awaited_monitor(env, thread).map(handle))
        }
        None if is_virtual => {
            let (status, frozen) = unmounting::unmounted(env, object)?;
            let contents = frozen.map(|frozen| frozen.contents(env)).unwrap_or_default();
            (status as i32, contents, frozen.and_then(|frozen| frozen.awaited_monitor(env)))
        }
        None => return None,
    };
    stack_trace::keep_classes(env, &all);
    let (stack, mut held) = attribute(env, all, entries);
    let stalls = carrier.map(|thread| thread.stalls.tallies()).unwrap_or_default();
    if !is_virtual && partner.is_some() {
        let (status, awaited) = (ThreadStatus::Waiting as i32, partner);
        let (thread, owner) = (object, partner);
        return Some(Snapshot { thread, status, stack, held, awaited, is_parked: false, owner, partner, stalls });
    }
    held.retain(|entry| monitor.is_none_or(|monitor| !entry.0.is_same(env, monitor)));
    let is_parked = status & PARKED != 0;
    let awaited = if is_parked { BLOCKER.get(env, object) } else { monitor };
    let owner = awaited.map(|awaited| awaited.raw(env)).and_then(|awaited| match is_parked {
        true => synchronizer_owner(awaited),
        false => monitor_owner(env, world, awaited),
    });
    let owner = owner.map(handle);
    Some(Snapshot { thread: object, status, stack, held, awaited, is_parked, owner, partner, stalls })
}

/// `None` for a thread that is not alive.
pub fn take_in<'s>(env: &Env<'s>, world: &World, threads: Vec<Option<Obj<'s>>>) -> Vec<Option<Snapshot<'s>>> {
    threads.into_iter().map(|thread| snapshot(env, world, thread?)).collect()
}

pub fn take<'s>(env: &mut Env<'s>, threads: Vec<Option<Obj<'s>>>) -> Vec<Option<Snapshot<'s>>> {
    env.stop_the_world(|env, world| take_in(env, world, threads))
}

/// What the library's own thread dumps are made from.
fn create<'s>(env: &mut Env<'s>, thread: Obj<'s>) -> Result<Option<Obj<'s>>> {
    const NAME: &str = "jdk/internal/vm/ThreadSnapshot";
    const LOCK: &str = "jdk/internal/vm/ThreadSnapshot$ThreadLock";
    let Some(snapshot) = take(env, vec![Some(thread)]).remove(0) else { return Ok(None) };
    let held: Vec<_> = snapshot.held.iter().filter_map(|&(object, depth)| Some((object, depth?))).collect();
    let locks = objects::array(env, &KnownClass::new(LOCK), held, |env, (object, depth)| {
        let lock = KnownClass::new(LOCK).allocate(env)?;
        KnownField::<i32>::new(LOCK, "depth").set(env, lock, depth as i32);
        KnownField::<Reference>::new(LOCK, "obj").set(env, lock, Some(object));
        Ok(lock)
    })?;
    let (stack, result) = (stack_trace::elements(env, &snapshot.stack)?, KnownClass::new(NAME).allocate(env)?);
    let is_virtual = threads::is_virtual(thread.class(env));
    let references = [
        ("name", threads::THREAD_NAME.get(env, thread)),
        ("carrierThread", snapshot.partner.filter(|_| is_virtual)),
        ("stackTrace", Some(stack)),
        ("locks", Some(locks)),
        ("blockerObject", snapshot.awaited.filter(|_| is_virtual || snapshot.partner.is_none())),
    ];
    references.into_iter().for_each(|(name, value)| KnownField::<Reference>::new(NAME, name).set(env, result, value));
    // Later updates of JDK 25 have this field.
    if result.class(env).instance_field_offset(b"parkBlockerOwner").is_some() && snapshot.is_parked {
        KnownField::<Reference>::new(NAME, "parkBlockerOwner").set(env, result, snapshot.owner);
    }
    let blocker = if snapshot.is_parked { 0 } else { 2 - i32::from(snapshot.status == ThreadStatus::Blocked as i32) };
    KnownField::<i32>::new(NAME, "threadStatus").set(env, result, snapshot.status);
    KnownField::<i32>::new(NAME, "blockerTypeOrdinal").set(env, result, blocker);
    Ok(Some(result))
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

fn write_lock(env: &Env<'_>, text: &mut String, verb: &str, object: Obj<'_>) {
    let (hash, space) = (object.raw(env).identity_hash(), if verb.is_empty() { "" } else { " " });
    let _ = writeln!(text, "\t- {verb}{space}<{hash:#010x}> (a {})", object.class(env));
}

fn write_stack(env: &Env<'_>, text: &mut String, snapshot: &Snapshot<'_>, awaited: Option<Obj<'_>>) {
    for (depth, &activation) in snapshot.stack.iter().enumerate() {
        stack_trace::write_line(text, activation);
        let awaited = awaited.filter(|_| depth == 0);
        awaited.into_iter().for_each(|object| write_lock(env, text, describe_status(snapshot.status).1, object));
        snapshot.held.iter().filter(|it| it.1 == Some(depth)).for_each(|it| write_lock(env, text, "locked", it.0));
    }
    snapshot.held.iter().filter(|it| it.1.is_none()).for_each(|it| write_lock(env, text, "locked", it.0));
}

/// Every thread's state, stack and monitors, in the format that tools know from HotSpot.
pub fn dump(env: &mut Env<'_>, with_synchronizers: bool) -> String {
    let all = threads::live_threads(env).into_iter().map(Some).collect();
    let mut owned = HashMap::new();
    let all: Vec<_> = env.stop_the_world(|env, world| {
        owned.extend(with_synchronizers.then(|| owned_synchronizers(env, world)).into_iter().flatten());
        let platform = take_in(env, world, all).into_iter().flatten();
        platform.map(|it| (it.partner.and_then(|partner| snapshot(env, world, partner)), it)).collect()
    });
    let mut text = String::from("Full thread dump Ijen 64-Bit Server VM:\n");
    for (mounted, snapshot) in all {
        let thread = snapshot.thread;
        let name = threads::THREAD_NAME.get(env, thread).map(|name| objects::text_of(env, name)).unwrap_or_default();
        let daemon = if threads::is_daemon(thread.raw(env)) { " daemon" } else { "" };
        let _ = writeln!(text, "\n\"{name}\" #{}{daemon}", threads::ID.get(env, thread));
        let Some(mounted) = mounted else {
            let _ = writeln!(text, "   java.lang.Thread.State: {}", describe_status(snapshot.status).0);
            write_stack(env, &mut text, &snapshot, snapshot.awaited);
            if let Some(owned) = owned.get(&threads::ID.get(env, thread)) {
                text.push_str("\n   Locked ownable synchronizers:\n");
                owned.iter().for_each(|&object| write_lock(env, &mut text, "", object));
            }
            continue;
        };
        let id = threads::ID.get(env, mounted.thread);
        let _ = writeln!(text, "   Carrying virtual thread #{id}");
        write_stack(env, &mut text, &snapshot, None);
        let _ = writeln!(text, "   Mounted virtual thread #{id}");
        write_stack(env, &mut text, &mounted, mounted.awaited);
    }
    text
}
