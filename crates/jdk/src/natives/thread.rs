//! `java.lang.Thread`.

use std::sync::atomic::AtomicI64;
use std::time::Duration;

use ijen_runtime::{Env, Exception, Method, Obj, Result, Thread};

use super::binding::{Unused, natives, nothing};
use super::stack_trace;
use crate::objects;
use crate::threads::{self, THREAD, unmounting};

/// The library gives the main thread the number before this, and counts on from here itself.
static NEXT_ID: AtomicI64 = AtomicI64::new(4);

natives! {
    b"java/lang/Thread" => {
        // Linux ignores priorities, and the last is for other systems.
        b"registerNatives" | b"setPriority0" | b"clearInterruptEvent" => nothing,
        b"currentThread" => current,
        b"currentCarrierThread" => carrier,
        b"setCurrentThread" => set_current,
        b"scopedValueCache" => scoped_value_cache,
        b"findScopedValueBindings" => find_scoped_value_bindings,
        b"start0" => threads::start,
        b"yield0" => |env: &mut Env| env.blocked(std::thread::yield_now),
        b"sleepNanos0" => sleep,
        b"interrupt0" => |env: &mut Env, it: Obj| threads::vm_thread(it.raw(env)).into_iter().for_each(Thread::interrupt),
        b"holdsLock" => |env: &mut Env, object: Obj| env.thread().holds_monitor(object.raw(env)),
        b"setNativeName" => set_native_name,
        b"getNextThreadIdOffset" => || NEXT_ID.as_ptr() as i64,
        b"getThreads" => all,
        b"getStackTrace0" => stack_of,
        b"dumpThreads" => stacks_of,
    }
}

fn current<'s>(env: &mut Env<'s>) -> Option<Obj<'s>> {
    env.current_thread()
}

fn carrier<'s>(env: &mut Env<'s>) -> Option<Obj<'s>> {
    env.thread().object(env).map(|object| env.handle(object))
}

fn scoped_value_cache<'s>(env: &mut Env<'s>) -> Option<Obj<'s>> {
    // SAFETY: the collector keeps the root current.
    unsafe { env.adopt(env.thread().record.scoped_value_cache.get()) }
}

fn set_current(env: &mut Env<'_>, _: Unused, thread: Obj<'_>) {
    env.thread().record.current_thread.set(thread.raw(env).reference());
    if env.thread().locked_objects().len() != 0 && unmounting::is_supported() {
        env.change_monitor_owner();
    }
}

/// The first argument of the innermost `runWith`, which keeps that alive.
fn find_scoped_value_bindings<'s>(env: &mut Env<'s>) -> Option<Obj<'s>> {
    let binds = |method: &Method| {
        let class = method.class();
        let is_binder = matches!(class.name(), b"java/lang/Thread" | b"java/lang/ScopedValue$Carrier");
        is_binder && class.loader().is_bootstrap() && method.name() == b"runWith"
    };
    env.own_frames().find_map(|frame| {
        let (mut depth, mut found) = (0, None);
        frame.activations(&mut |activation| {
            if found.is_none() && binds(activation.method) {
                // SAFETY: that local is such an argument.
                found = unsafe { frame.local_object(env, depth, 1) };
            }
            depth += 1;
        });
        found.map(|bindings| env.handle(bindings))
    })
}

pub fn sleep(env: &mut Env<'_>, nanos: i64) -> Result<()> {
    let nanos = u64::try_from(nanos);
    let nanos = nanos.map_err(|_| env.throw(Exception::IllegalArgument, "nanosecond timeout value out of range"))?;
    env.sleep(Duration::from_nanos(nanos))
}

fn set_native_name(env: &mut Env<'_>, this: Obj<'_>, name: Obj<'_>) {
    if threads::vm_thread(this.raw(env)) == Some(env.thread()) {
        threads::set_native_name(env, name);
    }
}

pub fn all<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    objects::array_of(env, &THREAD, &threads::live_threads(env))
}

fn stack_of<'s>(env: &mut Env<'s>, thread: Obj<'_>) -> Result<Option<Obj<'s>>> {
    let stack = env.stop_the_world(|env, world| stack_trace::of_thread(env, world, thread.raw(env)));
    stack.map(|stack| stack_trace::elements(env, &stack)).transpose()
}

fn stacks_of<'s>(env: &mut Env<'s>, threads: Obj<'_>) -> Result<Obj<'s>> {
    let stacks: Vec<_> = env.stop_the_world(|env, world| {
        let threads = threads.raw(env);
        (0..threads.length()).map(|index| stack_trace::of_thread(env, world, threads.element(index)?)).collect()
    });
    let component = stack_trace::ELEMENT.load(env)?.array_class(env)?;
    let result = env.new_array_of(component, stacks.len() as i32)?;
    for (index, stack) in stacks.iter().enumerate() {
        let elements = stack.as_ref().map(|stack| stack_trace::elements(env, stack)).transpose()?;
        result.set_element(env, index, elements);
    }
    Ok(result)
}
