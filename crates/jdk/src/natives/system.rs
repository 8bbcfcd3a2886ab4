//! The process, the machine, and what this VM supports.

use std::time::{Duration, SystemTime};

use ijen_runtime::limits::limits;
use ijen_runtime::{Env, Exception, Obj, Result, vm};

use super::binding::{natives, nothing};
use crate::objects::{platform_strings, text_of};
use crate::{boot, jdk, signals};

natives! {
    b"java/lang/System" => {
        b"registerNatives" => nothing,
        b"currentTimeMillis" => current_time_millis,
        b"nanoTime" => nano_time,
        b"identityHashCode" => |env: &mut Env, object: Option<Obj>| object.map_or(0, |it| it.raw(env).identity_hash()),
        b"arraycopy" => super::array::copy,
    }
    b"java/lang/Runtime" => {
        b"availableProcessors" => available_processors,
        b"freeMemory" => free_memory,
        b"totalMemory" => || vm().heap.usage().committed as i64,
        b"maxMemory" => || vm().heap.usage().max as i64,
        b"gc" => |env: &mut Env| if !jdk().launch.ignores_gc_requests { env.collect_garbage() },
    }
    b"java/lang/Shutdown" => {
        b"beforeHalt" => nothing,
        b"halt0" => halt,
    }
    b"jdk/internal/util/SystemProps$Raw" => {
        b"vmProperties" => vm_properties,
    }
    b"jdk/internal/misc/VM" => {
        b"initialize" => nothing,
        b"getNanoTimeAdjustment" => nano_time_adjustment,
        b"getRuntimeArguments" => runtime_arguments,
        b"latestUserDefinedLoader0" => super::reflection::latest_user_defined_loader,
    }
    b"jdk/internal/misc/Signal" => {
        b"findSignal0" => |env: &mut Env, name: Obj| signals::number(&text_of(env, name)),
        b"handle0" => signals::handle,
        b"raise0" => raise,
    }
    // There is no class data archive to use or to write.
    b"jdk/internal/misc/CDS" => {
        b"getCDSConfigStatus" => || 0_i32,
        b"getRandomSeedForDumping" => || 0_i64,
        b"initializeFromArchive" => nothing,
    }
    b"jdk/internal/misc/PreviewFeatures" => {
        b"isPreviewEnabled" => || vm().options.enable_preview,
    }
    // With no vector intrinsics, the library prefers 64 bits, which tells its users not to bother.
    b"jdk/internal/vm/vector/VectorSupport" => {
        b"registerNatives" => || 0_i32,
        b"getMaxLaneCount" => || -1_i32,
        b"getCPUFeatures" => no_features,
    }
    b"jdk/internal/vm/VMSupport" => {
        b"getVMTemporaryDirectory" => temporary_directory,
        b"initAgentProperties" => agent_properties,
    }
    b"jdk/internal/platform/CgroupMetrics" => {
        b"isUseContainerSupport" => || !vm().options.sizing.ignores_containers,
        b"isContainerized0" => || limits().is_contained || has_read_only_groups(),
    }
}

pub fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn current_time_millis() -> i64 {
    since_epoch().as_millis() as i64
}

/// In nanoseconds, or -1 if there is no such clock.
pub fn read_clock(clock: libc::clockid_t) -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid for the call.
    if unsafe { libc::clock_gettime(clock, &mut time) } == 0 { time.tv_sec * 1_000_000_000 + time.tv_nsec } else { -1 }
}

pub fn nano_time() -> i64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// The nanoseconds since `seconds` after the epoch, or -1 if that is more than 2^32 seconds away.
fn nano_time_adjustment(seconds: i64) -> i64 {
    let now = since_epoch();
    let difference = (now.as_secs() as i64).saturating_sub(seconds);
    if difference.unsigned_abs() >= 1 << 32 { -1 } else { difference * 1_000_000_000 + i64::from(now.subsec_nanos()) }
}

pub fn available_processors() -> i32 {
    limits().processors.get() as i32
}

/// A container gets its control groups read-only.
fn has_read_only_groups() -> bool {
    // SAFETY: zeros are a valid `statvfs`, and the path is a C string.
    unsafe {
        let mut mount: libc::statvfs = std::mem::zeroed();
        libc::statvfs(c"/sys/fs/cgroup".as_ptr(), &mut mount) == 0 && mount.f_flag & libc::ST_RDONLY != 0
    }
}

fn free_memory() -> i64 {
    let usage = vm().heap.usage();
    usage.committed.saturating_sub(usage.used) as i64
}

fn halt(env: &mut Env<'_>, status: i32) {
    boot::remember(env);
    env.blocked(|| boot::halt(status));
}

fn vm_properties<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    platform_strings(env, &boot::system_properties())
}

pub fn runtime_arguments<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    platform_strings(env, &jdk().launch.vm_arguments)
}

fn raise(env: &mut Env<'_>, signal: i32) -> Result<()> {
    if signals::raise(signal) { Ok(()) } else { Err(env.throw(Exception::IllegalArgument, "Unhandled signal")) }
}

fn no_features<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    env.new_string("")
}

fn temporary_directory<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    env.new_string("/tmp")
}

/// They are for tools that attach, so the VM has none to add.
fn agent_properties(properties: Obj<'_>) -> Obj<'_> {
    properties
}
