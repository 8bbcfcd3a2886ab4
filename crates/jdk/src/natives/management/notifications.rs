//! `GcInfo`, and the thread that tells listeners of collections and of thresholds that pools have passed.

use std::collections::VecDeque;
use std::time::Duration;

use ijen_heap::{Pause, Usage};
use ijen_runtime::memory::CollectionReport;
use ijen_runtime::{Env, Global, KnownClass, KnownMethod, Obj, Result, Thread, Value, vm};
use parking_lot::{Condvar, Mutex};

use super::memory::{AREAS, Area, new_usage};
use crate::natives::binding::{Unused, natives, nothing};
use crate::natives::system;
use crate::{objects, threads};

const COLLECTOR: &str = "com/sun/management/internal/GarbageCollectorExtImpl";
/// How often usage is compared with a threshold between collections.
const POLL: Duration = Duration::from_millis(100);
/// A listener that is this far behind misses the oldest collections.
const MOST_PENDING: usize = 4096;

natives! {
    b"com/sun/management/internal/GarbageCollectorExtImpl" => {
        b"setNotificationEnabled" => |env: &mut Env, _: Unused, _: Unused, is_on: bool| change(env, |it| it.has_listeners = is_on),
    }
    b"com/sun/management/internal/GcInfoBuilder" => {
        b"getNumGcExtAttributes" => || 0_i32,
        b"fillGcAttributeInfo" => nothing,
        b"getLastGcInfo0" => last_info,
    }
    b"sun/management/MemoryPoolImpl" => {
        b"setPoolUsageSensor" => set_sensor::<USAGE>,
        b"setPoolCollectionSensor" => set_sensor::<COLLECTED>,
        b"setUsageThreshold0" => set_threshold::<USAGE>,
        b"setCollectionThreshold0" => set_threshold::<COLLECTED>,
    }
}

const USAGE: usize = 0;
/// What is left when the old space has been collected.
const COLLECTED: usize = 1;

#[derive(Clone, Copy)]
struct Alarm {
    sensor: Option<Global>,
    /// Zero for none.
    threshold: usize,
    is_on: bool,
}

struct Watch {
    has_thread: bool,
    has_listeners: bool,
    has_news: bool,
    alarms: [[Alarm; 2]; AREAS.len()],
    pending: VecDeque<CollectionReport>,
}

static WATCH: Mutex<Watch> = Mutex::new(Watch {
    has_thread: false,
    has_listeners: false,
    has_news: false,
    alarms: [[Alarm { sensor: None, threshold: 0, is_on: false }; 2]; AREAS.len()],
    pending: VecDeque::new(),
});
static NEWS: Condvar = Condvar::new();

pub fn after_collection(report: CollectionReport) {
    let mut watch = WATCH.lock();
    if watch.has_thread && report.pause != Pause::Marking {
        if watch.pending.len() == MOST_PENDING {
            watch.pending.pop_front();
        }
        watch.pending.push_back(report);
        watch.has_news = true;
        NEWS.notify_one();
    }
}

fn change(env: &mut Env<'_>, change: impl FnOnce(&mut Watch)) -> Result<()> {
    let mut watch = WATCH.lock();
    change(&mut watch);
    watch.has_thread = watch.has_thread || threads::spawn(Thread::native_stack_size(None), serve).is_ok();
    watch.has_news = true;
    NEWS.notify_one();
    let has_thread = watch.has_thread;
    drop(watch);
    if has_thread { Ok(()) } else { Err(env.throw_out_of_memory("unable to create the thread for notifications")) }
}

fn set_sensor<const KIND: usize>(env: &mut Env<'_>, pool: Obj<'_>, sensor: Obj<'_>) {
    WATCH.lock().alarms[Area::of(env, pool).position()][KIND].sensor = Some(vm().globals.insert(sensor.raw(env)));
}

fn set_threshold<const KIND: usize>(env: &mut Env<'_>, pool: Obj<'_>, _: i64, bytes: i64) -> Result<()> {
    let area = Area::of(env, pool).position();
    change(env, |watch| watch.alarms[area][KIND].threshold = bytes as usize)
}

fn serve() {
    let thread = threads::attach_current();
    loop {
        let mut watch = WATCH.lock();
        if watch.alarms.iter().any(|alarms| alarms[USAGE].threshold != 0) {
            NEWS.wait_while_for(&mut watch, |watch| !watch.has_news, POLL);
        } else {
            NEWS.wait_while(&mut watch, |watch| !watch.has_news);
        }
        let (report, has_listeners) = (watch.pending.pop_front(), watch.has_listeners);
        watch.has_news = !watch.pending.is_empty();
        drop(watch);
        // SAFETY: the thread is attached and not running.
        unsafe {
            // A listener that throws, or a heap that is full, costs one notification.
            thread.run(|env| _ = deliver(env, report, has_listeners).map_err(|thrown| env.catch(thrown)));
        }
    }
}

fn deliver(env: &mut Env<'_>, report: Option<CollectionReport>, has_listeners: bool) -> Result<()> {
    if env.current_thread().is_none() {
        threads::create_object(env, Some(b"Notification Thread"), threads::system_group(env), true)?;
    }
    for area in &AREAS {
        compare(env, area.position(), USAGE, area.usage())?;
    }
    let Some(report) = report else { return Ok(()) };
    if report.pause.has_marked_all() {
        compare(env, 0, COLLECTED, report.after)?;
    }
    if has_listeners { announce(env, report) } else { Ok(()) }
}

/// Usage must fall below its threshold before it counts again, but each collection that leaves too much counts.
fn compare(env: &mut Env<'_>, area: usize, kind: usize, usage: Usage) -> Result<()> {
    const SENSOR: &str = "sun/management/Sensor";
    static TRIGGER: KnownMethod = KnownMethod::new(SENSOR, "trigger", "(ILjava/lang/management/MemoryUsage;)V");
    static CLEAR: KnownMethod = KnownMethod::new(SENSOR, "clear", "()V");
    let Alarm { sensor, threshold, is_on: was_on } = WATCH.lock().alarms[area][kind];
    let Some(sensor) = sensor.and_then(|sensor| sensor.get(env)) else { return Ok(()) };
    let is_on = threshold != 0 && usage.used >= threshold;
    if is_on && (!was_on || kind == COLLECTED) {
        let usage = new_usage(env, usage)?;
        TRIGGER.call(env, &[sensor.into(), 1.into(), usage.into()])?;
    } else if was_on && !is_on {
        CLEAR.call(env, &[sensor.into()])?;
    }
    WATCH.lock().alarms[area][kind].is_on = is_on;
    Ok(())
}

fn announce(env: &mut Env<'_>, report: CollectionReport) -> Result<()> {
    static BUILDER: KnownMethod =
        KnownMethod::new(COLLECTOR, "getGcInfoBuilder", "()Lcom/sun/management/internal/GcInfoBuilder;");
    static SEND: KnownMethod = KnownMethod::new(
        COLLECTOR,
        "createGCNotification",
        "(JLjava/lang/String;Ljava/lang/String;Ljava/lang/String;Lcom/sun/management/GcInfo;)V",
    );
    let collector = AREAS[0].manager(env)?;
    let builder = BUILDER.call(env, &[collector.into()])?;
    let info = new_info(env, builder, report)?;
    let action = if report.pause.has_marked_all() { "end of major GC" } else { "end of minor GC" };
    let cause = if report.was_requested { "System.gc()" } else { "Allocation Failure" };
    let [name, action, cause] =
        [env.new_string(AREAS[0].manager_name)?, env.new_string(action)?, env.new_string(cause)?];
    let time = Value::Long(system::current_time_millis());
    SEND.call(env, &[collector.into(), time, name.into(), action.into(), cause.into(), info.into()]).map(drop)
}

fn new_info<'s>(env: &mut Env<'s>, builder: Value<'_>, report: CollectionReport) -> Result<Obj<'s>> {
    static USAGE_CLASS: KnownClass = KnownClass::new("java/lang/management/MemoryUsage");
    static NEW: KnownMethod = KnownMethod::new(
        "com/sun/management/GcInfo",
        "<init>",
        "(Lcom/sun/management/internal/GcInfoBuilder;JJJ[Ljava/lang/management/MemoryUsage;\
         [Ljava/lang/management/MemoryUsage;[Ljava/lang/Object;)V",
    );
    // The other pools are shown as they are now.
    let mut usages = |heap: Usage| {
        objects::array(env, &USAGE_CLASS, &AREAS, |env, it| {
            new_usage(env, if it.is_heap() { heap } else { it.usage() })
        })
    };
    let (before, after) = (usages(report.before)?, usages(report.after)?);
    let none = objects::empty_array(env, &ijen_runtime::known_classes::OBJECT, 0)?;
    let [start, end] = [report.start, report.end].map(|time| Value::Long((time - vm().started).as_millis() as i64));
    NEW.construct(
        env,
        &[builder, Value::Long(report.number as i64), start, end, before.into(), after.into(), none.into()],
    )
}

fn last_info<'s>(env: &mut Env<'s>, builder: Obj<'_>) -> Result<Option<Obj<'s>>> {
    let last = vm().collections.lock().last;
    last.map(|report| new_info(env, builder.into(), report)).transpose()
}
