//! The natives behind the platform's management beans.

mod commands;
pub mod heap_dump;
mod memory;
mod notifications;
mod options;
mod threads;

use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use ijen_runtime::classes::{LOGS_LOADING, class_counts};
use ijen_runtime::{Env, KnownClass, KnownMethod, NativeFunction, Result, vm};

use super::system;
use crate::threads::CENSUS;
use crate::{boot, jdk};
pub use notifications::after_collection;

const MANAGEMENT: &str = "sun/management/VMManagementImpl";

pub fn find(class: &[u8], name: &[u8]) -> Option<NativeFunction> {
    [general::find, memory::find, notifications::find, commands::find, options::find, threads::find]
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
