//! What threads are doing, and which wait for which.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use ijen_classfile::Kind;
use ijen_runtime::known_classes::OBJECT;
use ijen_runtime::threads::{TIMES_STALLS, Tally};
use ijen_runtime::{Env, KnownClass, KnownMethod, Obj, Result, Thread, Value, vm};

use crate::natives::binding::natives;
use crate::natives::{stack_trace, system, thread};
use crate::objects;
use crate::threads::snapshot::{self, Snapshot};
use crate::threads::{self, CENSUS, ID, THREAD};

const INFO: &str = "java/lang/management/ThreadInfo";
static IS_CPU_TIME_ENABLED: AtomicBool = AtomicBool::new(true);
pub static SHOWS_ALLOCATION: AtomicBool = AtomicBool::new(true);

natives! {
    b"sun/management/ThreadImpl" => {
        b"getThreads" => thread::all,
        b"getThreadInfo1" => fill_infos,
        b"dumpThreads0" => dump,
        b"findMonitorDeadlockedThreads0" => deadlocked::<false>,
        b"findDeadlockedThreads0" => deadlocked::<true>,
        b"setThreadCpuTimeEnabled0" => |enabled: bool| IS_CPU_TIME_ENABLED.store(enabled, Ordering::Relaxed),
        b"getThreadTotalCpuTime0" => |env: &mut Env, id: i64| measure(env, id, cpu_time::<false>),
        b"getThreadUserCpuTime0" => |env: &mut Env, id: i64| measure(env, id, cpu_time::<true>),
        b"getThreadAllocatedMemory0" => |env: &mut Env, id: i64| measure(env, id, allocated_bytes),
        b"getThreadTotalCpuTime1" => |env: &mut Env, ids: Obj, result: Obj| measure_all(env, ids, result, cpu_time::<false>),
        b"getThreadUserCpuTime1" => |env: &mut Env, ids: Obj, result: Obj| measure_all(env, ids, result, cpu_time::<true>),
        b"getThreadAllocatedMemory1" => |env: &mut Env, ids: Obj, result: Obj| measure_all(env, ids, result, allocated_bytes),
        b"getTotalThreadAllocatedMemory" => total_allocated_bytes,
        b"setThreadAllocatedMemoryEnabled0" => |enabled: bool| SHOWS_ALLOCATION.store(enabled, Ordering::Relaxed),
        b"resetPeakThreadCount0" => reset_peak,
        b"setThreadContentionMonitoringEnabled0" => |enabled: bool| TIMES_STALLS.store(enabled, Ordering::Relaxed),
        b"resetContentionTimes0" => reset_stall_times,
    }
}

pub fn is_cpu_time_enabled() -> bool {
    IS_CPU_TIME_ENABLED.load(Ordering::Relaxed)
}

pub fn is_timing_stalls() -> bool {
    TIMES_STALLS.load(Ordering::Relaxed)
}

/// Zero stands for all threads.
fn reset_stall_times(env: &mut Env<'_>, id: i64) {
    let chosen = threads::live_threads(env).into_iter().filter(|&thread| id == 0 || ID.get(env, thread) == id);
    chosen.filter_map(|thread| threads::vm_thread(thread.raw(env))).for_each(|thread| thread.stalls.reset_times());
}

fn reset_peak() {
    let mut census = CENSUS.lock();
    census.peak = census.live;
}

fn with_ids<'s>(env: &Env<'s>, ids: &[i64]) -> Vec<Option<Obj<'s>>> {
    let live: HashMap<_, _> = threads::live_threads(env).into_iter().map(|it| (ID.get(env, it), it)).collect();
    ids.iter().map(|id| live.get(id).copied()).collect()
}

/// Zero stands for the current thread. One that is virtual or not alive has -1.
fn measure(env: &Env<'_>, id: i64, read: fn(&Thread) -> i64) -> i64 {
    let other = || threads::vm_thread(with_ids(env, &[id])[0]?.raw(env));
    if id == 0 { Some(env.thread()).filter(|thread| !thread.is_carrying()) } else { other() }.map_or(-1, read)
}

fn measure_all(env: &Env<'_>, ids: Obj<'_>, result: Obj<'_>, read: fn(&Thread) -> i64) {
    let threads = with_ids(env, ids.raw(env).elements()).into_iter().map(|it| threads::vm_thread(it?.raw(env)));
    result.raw(env).set_elements(0, &threads.map(|thread| thread.map_or(-1, read)).collect::<Vec<_>>());
}

fn cpu_time<const USER_ONLY: bool>(thread: &Thread) -> i64 {
    // Linux names a thread's clocks after its ID.
    match thread.system_id.load(Ordering::Relaxed) {
        0 => 0,
        id => system::read_clock(!id << 3 | if USER_ONLY { 5 } else { 6 }),
    }
}

fn allocated_bytes(thread: &Thread) -> i64 {
    thread.record.allocated_bytes() as i64
}

/// It never falls, although the threads run while they are counted.
fn total_allocated_bytes() -> i64 {
    static MOST: AtomicUsize = AtomicUsize::new(0);
    let total = vm().allocated_bytes();
    MOST.fetch_max(total, Ordering::Relaxed).max(total) as i64
}

/// The threads with these IDs, or all.
fn chosen<'s>(env: &Env<'s>, ids: Option<Obj<'_>>) -> Vec<Option<Obj<'s>>> {
    match ids {
        Some(ids) => with_ids(env, ids.raw(env).elements()),
        None => threads::live_threads(env).into_iter().map(Some).collect(),
    }
}

#[derive(Clone, Copy)]
struct Request {
    /// Negative for no limit.
    max_depth: i32,
    with_monitors: bool,
    with_synchronizers: bool,
}

fn new_info<'s>(env: &mut Env<'s>, snapshot: &Snapshot<'_>, owned: &[Obj<'_>], request: Request) -> Result<Obj<'s>> {
    static NEW: KnownMethod = KnownMethod::new(
        INFO,
        "<init>",
        "(Ljava/lang/Thread;ILjava/lang/Object;Ljava/lang/Thread;JJJJ[Ljava/lang/StackTraceElement;[Ljava/lang/Object;[I\
         [Ljava/lang/Object;)V",
    );
    let Snapshot { thread, status, awaited, owner, ref stack, ref held, stalls, .. } = *snapshot;
    let length = stack.len().min(request.max_depth as usize);
    let held = held.iter().filter(|(_, depth)| request.with_monitors && depth.is_none_or(|depth| depth < length));
    let (monitors, depths): (Vec<_>, Vec<_>) = held.map(|&(it, depth)| (it, depth.map_or(-1, |it| it as i32))).unzip();
    let arrays = [
        stack_trace::elements(env, &stack[..length])?,
        objects::array_of(env, &OBJECT, &monitors)?,
        env.new_primitive_array(Kind::Int, &depths)?,
        objects::array_of(env, &OBJECT, owned)?,
    ];
    let [[blocks, blocked], [waits, waited]] = stalls
        .map(|Tally { count, time }| [count as i64, if is_timing_stalls() { time.as_millis() as i64 } else { -1 }]);
    let state = [thread.into(), status.into(), awaited.into(), owner.into()];
    NEW.construct(env, &[state, [blocks, blocked, waits, waited].map(Value::Long), arrays.map(Value::from)].concat())
}

fn store_infos<'s>(env: &mut Env<'s>, threads: Vec<Option<Obj<'s>>>, request: Request, result: Obj<'_>) -> Result<()> {
    let (owned, all) = env.stop_the_world(|env, world| {
        let owned = request.with_synchronizers.then(|| snapshot::owned_synchronizers(env, world));
        (owned.unwrap_or_default(), snapshot::take_in(env, world, threads))
    });
    for (index, snapshot) in all.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?))) {
        let owned = owned.get(&ID.get(env, snapshot.thread)).map_or(&[][..], Vec::as_slice);
        env.scope(|env| {
            new_info(env, snapshot, owned, request).map(|info| result.set_element(env, index, Some(info)))
        })?;
    }
    Ok(())
}

fn fill_infos(env: &mut Env<'_>, ids: Obj<'_>, max_depth: i32, result: Obj<'_>) -> Result<()> {
    let request = Request { max_depth, with_monitors: false, with_synchronizers: false };
    store_infos(env, chosen(env, Some(ids)), request, result)
}

fn dump<'s>(
    env: &mut Env<'s>,
    ids: Option<Obj<'_>>,
    with_monitors: bool,
    with_synchronizers: bool,
    max_depth: i32,
) -> Result<Obj<'s>> {
    let threads = chosen(env, ids);
    let result = objects::empty_array(env, &KnownClass::new(INFO), threads.len())?;
    store_infos(env, threads, Request { max_depth, with_monitors, with_synchronizers }, result).map(|()| result)
}

/// The threads that wait in a cycle, or null.
fn deadlocked<'s, const WITH_SYNCHRONIZERS: bool>(env: &mut Env<'s>) -> Result<Option<Obj<'s>>> {
    let all: Vec<_> = snapshot::take(env, chosen(env, None)).into_iter().flatten().collect();
    let blocker = |&index: &usize| {
        let owner = all[index].owner.filter(|_| WITH_SYNCHRONIZERS || !all[index].is_parked)?;
        all.iter().position(|other| other.thread.is_same(env, owner))
    };
    let is_in_cycle =
        |&index: &usize| std::iter::successors(blocker(&index), blocker).take(all.len()).any(|it| it == index);
    let stuck: Vec<_> = (0..all.len()).filter(is_in_cycle).map(|index| all[index].thread).collect();
    (!stuck.is_empty()).then(|| objects::array_of(env, &THREAD, &stuck)).transpose()
}
