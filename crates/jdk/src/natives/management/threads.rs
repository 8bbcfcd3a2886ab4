//! What threads are doing, and which wait for which.

use std::sync::atomic::{AtomicBool, Ordering};

use ijen_classfile::Kind;
use ijen_runtime::known_classes::OBJECT;
use ijen_runtime::{Env, KnownClass, KnownMethod, Obj, Result, Value};

use crate::natives::binding::natives;
use crate::natives::{stack_trace, system, thread};
use crate::objects;
use crate::threads::snapshot::{self, Snapshot};
use crate::threads::{self, CENSUS, ID, THREAD};

const INFO: &str = "java/lang/management/ThreadInfo";
static IS_CPU_TIME_ENABLED: AtomicBool = AtomicBool::new(true);

natives! {
    b"sun/management/ThreadImpl" => {
        b"getThreads" => thread::all,
        b"getThreadInfo1" => fill_infos,
        b"dumpThreads0" => dump,
        b"findMonitorDeadlockedThreads0" => deadlocked::<false>,
        b"findDeadlockedThreads0" => deadlocked::<true>,
        b"setThreadCpuTimeEnabled0" => |enabled: bool| IS_CPU_TIME_ENABLED.store(enabled, Ordering::Relaxed),
        b"getThreadTotalCpuTime0" => cpu_time::<false>,
        b"getThreadUserCpuTime0" => cpu_time::<true>,
        b"getThreadTotalCpuTime1" => cpu_times::<false>,
        b"getThreadUserCpuTime1" => cpu_times::<true>,
        b"resetPeakThreadCount0" => reset_peak,
    }
}

pub fn is_cpu_time_enabled() -> bool {
    IS_CPU_TIME_ENABLED.load(Ordering::Relaxed)
}

fn reset_peak() {
    let mut census = CENSUS.lock();
    census.peak = census.live;
}

fn with_ids<'s>(env: &Env<'s>, ids: &[i64]) -> Vec<Option<Obj<'s>>> {
    let live = threads::live_threads(env);
    ids.iter().map(|&id| live.iter().copied().find(|&thread| ID.get(env, thread) == id)).collect()
}

/// Zero stands for the current thread.
fn cpu_time<const USER_ONLY: bool>(env: &mut Env<'_>, id: i64) -> i64 {
    let other = || threads::vm_thread(with_ids(env, &[id])[0]?.raw(env));
    let thread = if id == 0 { Some(env.thread()) } else { other() };
    // Linux names a thread's clocks after its ID.
    let read = |id: i32| if id == 0 { 0 } else { system::read_clock(!id << 3 | if USER_ONLY { 5 } else { 6 }) };
    thread.map_or(-1, |thread| read(thread.system_id.load(Ordering::Relaxed)))
}

fn cpu_times<const USER_ONLY: bool>(env: &mut Env<'_>, ids: Obj<'_>, result: Obj<'_>) {
    let mut values = ids.raw(env).elements::<i64>().to_vec();
    values.iter_mut().for_each(|value| *value = cpu_time::<USER_ONLY>(env, *value));
    result.raw(env).set_elements(0, &values);
}

/// Of the threads with these IDs, or of all.
fn snapshots<'s>(env: &mut Env<'s>, ids: Option<Obj<'_>>) -> Vec<Option<Snapshot<'s>>> {
    let threads = match ids {
        Some(ids) => with_ids(env, ids.raw(env).elements()),
        None => threads::live_threads(env).into_iter().map(Some).collect(),
    };
    snapshot::take(env, threads)
}

/// A negative `max_depth` is no limit.
fn new_info<'s>(env: &mut Env<'s>, snapshot: &Snapshot<'_>, max_depth: i32, with_monitors: bool) -> Result<Obj<'s>> {
    static NEW: KnownMethod = KnownMethod::new(
        INFO,
        "<init>",
        "(Ljava/lang/Thread;ILjava/lang/Object;Ljava/lang/Thread;JJJJ[Ljava/lang/StackTraceElement;[Ljava/lang/Object;[I\
         [Ljava/lang/Object;)V",
    );
    const UNKNOWN: Value<'static> = Value::Long(-1);
    let Snapshot { thread, status, awaited, owner, ref stack, ref held, .. } = *snapshot;
    let stack = stack_trace::elements(env, &stack[..stack.len().min(max_depth as usize)])?;
    let held = if with_monitors { &held[..] } else { &[] };
    // A lock stack does not say which frame entered a monitor.
    let (monitors, depths) =
        (objects::array_of(env, &OBJECT, held)?, env.new_primitive_array(Kind::Int, &vec![-1; held.len()])?);
    let state = [thread.into(), status.into(), awaited.into(), owner.into()];
    NEW.construct(env, &[state, [UNKNOWN; 4], [stack.into(), monitors.into(), depths.into(), Value::NULL]].concat())
}

fn store_infos(
    env: &mut Env<'_>,
    all: &[Option<Snapshot<'_>>],
    max_depth: i32,
    with_monitors: bool,
    result: Obj<'_>,
) -> Result<()> {
    for (index, snapshot) in all.iter().enumerate() {
        let info = snapshot.as_ref().map(|snapshot| new_info(env, snapshot, max_depth, with_monitors)).transpose()?;
        result.set_element(env, index, info);
    }
    Ok(())
}

fn fill_infos(env: &mut Env<'_>, ids: Obj<'_>, max_depth: i32, result: Obj<'_>) -> Result<()> {
    let all = snapshots(env, Some(ids));
    store_infos(env, &all, max_depth, false, result)
}

fn dump<'s>(env: &mut Env<'s>, ids: Option<Obj<'_>>, with_monitors: bool, _: bool, max_depth: i32) -> Result<Obj<'s>> {
    let all = snapshots(env, ids);
    let result = objects::empty_array(env, &KnownClass::new(INFO), all.len())?;
    store_infos(env, &all, max_depth, with_monitors, result).map(|()| result)
}

/// The threads that wait in a cycle, or null.
fn deadlocked<'s, const WITH_SYNCHRONIZERS: bool>(env: &mut Env<'s>) -> Result<Option<Obj<'s>>> {
    let all: Vec<_> = snapshots(env, None).into_iter().flatten().collect();
    let blocker = |&index: &usize| {
        let owner = all[index].owner.filter(|_| WITH_SYNCHRONIZERS || !all[index].is_parked)?;
        all.iter().position(|other| other.thread.is_same(env, owner))
    };
    let is_in_cycle =
        |&index: &usize| std::iter::successors(blocker(&index), blocker).take(all.len()).any(|it| it == index);
    let stuck: Vec<_> = (0..all.len()).filter(is_in_cycle).map(|index| all[index].thread).collect();
    (!stuck.is_empty()).then(|| objects::array_of(env, &THREAD, &stuck)).transpose()
}
