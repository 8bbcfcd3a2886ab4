//! What threads are doing, and which wait for which.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use ijen_classfile::Kind;
use ijen_runtime::known_classes::OBJECT;
use ijen_runtime::threads::{TIMES_STALLS, Tally};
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
    // Only the synchronizers know their owners, so all objects must be visited.
    let mut owned: HashMap<i64, Vec<Obj<'s>>> = HashMap::new();
    let all = env.stop_the_world(|env, world| {
        if request.with_synchronizers {
            world.for_each_object(env, |object| {
                if let Some(owner) = snapshot::synchronizer_owner(object) {
                    owned.entry(ID.get_raw(owner)).or_default().push(env.handle(object));
                }
            });
        }
        snapshot::take_in(env, world, threads)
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
