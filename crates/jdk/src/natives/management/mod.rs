//! The natives behind the platform's management beans.

mod commands;
pub mod heap_dump;
mod memory;
mod notifications;
mod threads;

use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use ijen_classfile::{Kind, MemberKey};
use ijen_runtime::classes::{LOGS_LOADING, class_counts};
use ijen_runtime::known_classes::STRING;
use ijen_runtime::{Env, KnownClass, KnownMethod, NativeFunction, Obj, Result, Value, vm};

use super::binding::nothing;
use super::system;
use crate::threads::CENSUS;
use crate::{boot, boxing, jdk, objects};
pub use notifications::after_collection;

const MANAGEMENT: &str = "sun/management/VMManagementImpl";

pub fn find(class: &[u8], name: &[u8]) -> Option<NativeFunction> {
    [general::find, memory::find, notifications::find, commands::find, threads::find]
        .into_iter()
        .find_map(|find| find(class, name))
}

mod general {
    use super::*;

    crate::natives::binding::natives! {
        b"sun/management/VMManagementImpl" => {
            b"initOptionalSupportFields" => declare_support,
            b"isThreadCpuTimeEnabled" => threads::is_cpu_time_enabled,
            b"isThreadContentionMonitoringEnabled" => threads::is_timing_stalls,
            b"isThreadAllocatedMemoryEnabled" => || threads::SHOWS_ALLOCATION.load(Relaxed),
            b"getVerboseClass" => || LOGS_LOADING.load(Relaxed),
            b"getVerboseGC" => || vm().collections.lock().is_logged.unwrap_or(vm().options.logs_collections),
            b"getTotalCompileTime" => || vm().executor.compilation_time().as_micros().div_ceil(1000) as i64,
            b"getTotalClassCount" => || class_counts().loaded as i64,
            b"getUnloadedClassCount" => || class_counts().unloaded as i64,
            b"getProcessId" => || std::process::id() as i32,
            b"getVmArguments0" => system::runtime_arguments,
            b"getStartupTime" => || jdk().start_time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |it| it.as_millis() as i64),
            b"getUptime0" => || vm().started.elapsed().as_millis() as i64,
            b"getTotalThreadCount" => || CENSUS.lock().started as i64,
            b"getLiveThreadCount" => || CENSUS.lock().live as i32,
            b"getPeakThreadCount" => || CENSUS.lock().peak as i32,
            b"getDaemonThreadCount" => || CENSUS.lock().daemons as i32,
        }
        b"sun/management/ClassLoadingImpl" => {
            b"setVerboseClass" => |is_on: bool| LOGS_LOADING.store(is_on, Relaxed),
        }
        b"com/sun/management/internal/Flag" => {
            b"initialize" => nothing,
            b"getInternalFlagCount" => || flags().len() as i32,
            b"getAllFlagNames" => flag_names,
            b"getFlags" => get_flags,
        }
    }
}

/// Starts the JDK's JMX server, if the command line has a property for it.
pub fn start_agent(env: &mut Env<'_>) -> Result<()> {
    static START: KnownMethod = KnownMethod::new("jdk/internal/agent/Agent", "startAgent", "()V");
    if jdk().launch.starts_management { START.call(env, &[]).map(drop) } else { Ok(()) }
}

fn declare_support(env: &mut Env<'_>) -> Result<()> {
    let class = KnownClass::new(MANAGEMENT).load(env)?;
    for name in [
        "currentThreadCpuTimeSupport",
        "otherThreadCpuTimeSupport",
        "objectMonitorUsageSupport",
        "synchronizerUsageSupport",
        "threadContentionMonitoringSupport",
        "threadAllocatedMemorySupport",
        "compTimeMonitoringSupport",
        "remoteDiagnosticCommandsSupport",
    ] {
        boot::set_static(env, class, name, "Z", true.into());
    }
    Ok(())
}

/// The flags of HotSpot that libraries read to size things, as they are true of this VM.
fn flags() -> [(&'static str, Kind, Value<'static>); 6] {
    [
        ("UseCompressedOops", Kind::Boolean, true.into()),
        ("UseCompressedClassPointers", Kind::Boolean, true.into()),
        ("CompactStrings", Kind::Boolean, true.into()),
        // The mode in which a monitor does not pin a virtual thread.
        ("LockingMode", Kind::Long, Value::Long(2)),
        ("ObjectAlignmentInBytes", Kind::Long, Value::Long(ijen_abi::object::ALIGNMENT as i64)),
        ("MaxHeapSize", Kind::Long, Value::Long(vm().heap.usage().max as i64)),
    ]
}

fn flag_names<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    objects::array(env, &STRING, flags(), |env, (name, ..)| env.new_string(name))
}

/// Fills `result` with the flags that are named, or with all, and returns how many there are.
fn get_flags(env: &mut Env<'_>, names: Option<Obj<'_>>, result: Obj<'_>, room: i32) -> Result<i32> {
    static NEW: KnownMethod = KnownMethod::new(
        "com/sun/management/internal/Flag",
        "<init>",
        "(Ljava/lang/String;Ljava/lang/Object;ZZLcom/sun/management/VMOption$Origin;)V",
    );
    let origins = KnownClass::new("com/sun/management/VMOption$Origin").initialize(env)?;
    let default = origins.resolve_field(env, None, &MemberKey::new(b"DEFAULT", &origins.descriptor()))?;
    // SAFETY: the field is static, so the mirror holds it.
    let origin = unsafe { boxing::read(env, origins.raw_mirror(env), default.offset() as usize, Kind::Reference) };
    let text = |names: Obj<'_>, index| names.element(env, index).map(|name| objects::text_of(env, name));
    let names: Option<Vec<_>> =
        names.map(|names| (0..names.raw(env).length()).filter_map(|it| text(names, it)).collect());
    let wanted =
        flags().into_iter().filter(|flag| names.as_ref().is_none_or(|names| names.iter().any(|it| it == flag.0)));
    let mut count = 0;
    for (name, kind, value) in wanted.take(room as usize) {
        let (name, value) = (env.new_string(name)?, boxing::boxed(env, kind, value)?);
        let flag = NEW.construct(env, &[name.into(), value.into(), false.into(), true.into(), origin])?;
        result.set_element(env, count, Some(flag));
        count += 1;
    }
    Ok(count as i32)
}
