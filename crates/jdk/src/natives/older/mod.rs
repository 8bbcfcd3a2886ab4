//! The native methods of JDK 21 and 17 that the newest release lacks, or declares in another way.

mod security;
pub mod stack_walker;

use ijen_runtime::{Class, Env, KnownField, NativeFunction, Obj, Reference, release};

use super::binding::{natives, nothing};
use super::{counters, object, reflection, stack_trace, thread, unsafe_access};

pub fn find(class: &[u8], name: &[u8]) -> Option<NativeFunction> {
    type Find = fn(&[u8], &[u8]) -> Option<NativeFunction>;
    let groups: &[Find] = match release().number {
        17 => &[until_17::find, until_21::find, security::find, stack_walker::find],
        21 => &[until_21::find, security::find, stack_walker::find],
        _ => &[],
    };
    groups.iter().find_map(|find| find(class, name))
}

mod until_21 {
    use super::*;

    static SIGNERS: KnownField<Reference> = KnownField::new("java/lang/Class", "signers");

    natives! {
        b"java/lang/Class" => {
            b"isArray" => |class: &Class| class.is_array(),
            b"isPrimitive" => |class: &Class| class.is_primitive(),
            b"isInterface" => |class: &Class| class.is_interface(),
            b"getModifiers" => |class: &Class| i32::from(class.modifiers().bits()),
            b"getProtectionDomain0" => security::protection_domain,
            b"getSigners" => signers,
            b"setSigners" => |env: &mut Env, mirror: Obj, signers: Option<Obj>| SIGNERS.set(env, mirror, signers),
        }
        b"java/lang/Thread" => {
            b"sleep0" => thread::sleep,
        }
        b"java/lang/VirtualThread" => {
            b"notifyJvmtiHideFrames" => nothing,
        }
        b"java/lang/StringUTF16" => {
            b"isBigEndian" => || false,
        }
        b"java/util/concurrent/atomic/AtomicLong" => {
            b"VMSupportsCS8" => || true,
        }
        // Optimised code keeps its own record of the call sites that it depends on.
        b"java/lang/invoke/MethodHandleNatives" => {
            b"clearCallSiteContext" => nothing,
        }
        b"jdk/internal/misc/CDS" => {
            b"isDumpingArchive0" | b"isDumpingClassList0" | b"isSharingEnabled0" => || false,
        }
        b"jdk/internal/misc/ScopedMemoryAccess" => {
            b"closeScope0" => |env: &mut Env| {
                unsafe_access::wait_for_scoped_accesses(env);
                true
            },
        }
        b"jdk/internal/reflect/NativeMethodAccessorImpl" => {
            b"invoke0" => reflection::invoke,
        }
        b"jdk/internal/reflect/NativeConstructorAccessorImpl" => {
            b"newInstance0" => reflection::new_instance,
        }
    }

    fn signers<'s>(env: &mut Env<'s>, class: &Class) -> ijen_runtime::Result<Option<Obj<'s>>> {
        SIGNERS.get(env, class.element().mirror(env)).map(|signers| env.clone_object(signers)).transpose()
    }
}

mod until_17 {
    use std::sync::atomic::{Ordering, fence};

    use ijen_runtime::{Exception, Result};

    use super::*;
    use crate::natives::binding::Unused;

    natives! {
        b"java/lang/Object" => {
            b"wait" => object::wait,
        }
        b"java/lang/Thread" => {
            b"sleep" => sleep,
            b"yield" => |env: &mut Env| env.blocked(std::thread::yield_now),
            b"isAlive" => |env: &mut Env, it: Obj| crate::threads::vm_thread(it.raw(env)).is_some(),
            b"stop0" => |env: &mut Env| refuse(env, "stop"),
            b"suspend0" => |env: &mut Env| refuse(env, "suspend"),
            b"resume0" => |env: &mut Env| refuse(env, "resume"),
        }
        b"java/lang/StackTraceElement" => {
            b"initStackTraceElements" => |env: &mut Env, elements: Obj, throwable: Obj| {
                let backtrace = stack_trace::BACKTRACE.get(env, throwable);
                backtrace.map_or(Ok(()), |backtrace| stack_trace::init_elements(env, elements, backtrace))
            },
        }
        b"java/lang/StackStreamFactory$AbstractStackWalker" => {
            b"callStackWalk" => stack_walker::start_without_continuations,
        }
        b"jdk/internal/misc/Unsafe" => {
            b"loadFence" | b"storeFence" => || fence(Ordering::AcqRel),
        }
        b"jdk/internal/perf/Perf" => {
            b"attach" => attach,
        }
    }

    fn sleep(env: &mut Env<'_>, millis: i64) -> Result<()> {
        if millis < 0 {
            return Err(env.throw(Exception::IllegalArgument, "timeout value is negative"));
        }
        thread::sleep(env, millis.saturating_mul(1_000_000))
    }

    /// As later releases do.
    fn refuse(env: &mut Env<'_>, name: &str) -> Result<()> {
        Err(env.throw(Exception::UnsupportedOperation, format_args!("Ijen does not support Thread.{name}")))
    }

    fn attach<'s>(env: &mut Env<'s>, this: Unused, _user: Unused, process: i32) -> Result<Obj<'s>> {
        counters::attach(env, this, process)
    }
}
