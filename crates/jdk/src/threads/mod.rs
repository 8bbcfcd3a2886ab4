//! The life of a `java.lang.Thread`: starting, attaching and ending.

pub mod continuations;
pub mod snapshot;
pub mod unmounting;

use std::ffi::c_void;
use std::io;
use std::sync::OnceLock;

use ijen_runtime::execution::Frames;
use ijen_runtime::release;
use ijen_runtime::threads::field_holder;
use ijen_runtime::{
    Env, Global, KnownClass, KnownField, KnownMethod, Obj, Raw, Reference, Result, Text, Thread, ThreadStatus, Thrown,
    World, vm,
};
use parking_lot::{Condvar, Mutex};

use crate::jni;

const NAME: &str = "java/lang/Thread";
pub static THREAD: KnownClass = KnownClass::new(NAME);
pub static THREAD_NAME: KnownField<Reference> = KnownField::new(NAME, "name");
pub static ID: KnownField<i64> = KnownField::new(NAME, "tid");
/// The address of the VM's thread while this one is alive.
static VM_THREAD: KnownField<usize> = KnownField::new(NAME, "eetop");
static STACK_SIZE: KnownField<i64> = KnownField::new("java/lang/Thread$FieldHolder", "stackSize");
static DAEMON: KnownField<u8> = KnownField::new("java/lang/Thread$FieldHolder", "daemon");
static STATUS: KnownField<i32> = KnownField::new("java/lang/Thread$FieldHolder", "threadStatus");

/// What a thread takes at first, here and in the kernel.
const RESIDENT_BYTES: usize = 128 << 10;

static SYSTEM_GROUP: OnceLock<Global> = OnceLock::new();
static MAIN_GROUP: OnceLock<Global> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Census {
    pub live: usize,
    pub daemons: usize,
    pub peak: usize,
    pub started: usize,
}

pub static CENSUS: Mutex<Census> = Mutex::new(Census { live: 0, daemons: 0, peak: 0, started: 0 });
static THREAD_ENDED: Condvar = Condvar::new();

fn count_in(is_daemon: bool) {
    let mut census = CENSUS.lock();
    census.live += 1;
    census.daemons += usize::from(is_daemon);
    census.started += 1;
    census.peak = census.peak.max(census.live);
}

fn count_out(is_daemon: bool) {
    let mut census = CENSUS.lock();
    census.live -= 1;
    census.daemons -= usize::from(is_daemon);
    THREAD_ENDED.notify_all();
}

pub fn are_all_daemons() -> bool {
    let census = CENSUS.lock();
    census.live == census.daemons
}

/// Returns when the current thread is the only one that is no daemon.
pub fn wait_until_last(env: &mut Env<'_>) {
    env.blocked(|| THREAD_ENDED.wait_while(&mut CENSUS.lock(), |census| census.live - census.daemons > 1));
}

/// The VM's side of a thread that is alive.
pub fn vm_thread(object: Raw<'_>) -> Option<&'static Thread> {
    // SAFETY: only this module sets the field, and a `Thread` is never freed.
    unsafe { (VM_THREAD.get_raw(object) as *const Thread).as_ref() }
}

pub fn status(object: Raw<'_>) -> i32 {
    field_holder(object).map_or(0, |holder| STATUS.get_raw(holder))
}

pub fn is_daemon(object: Raw<'_>) -> bool {
    field_holder(object).is_some_and(|holder| DAEMON.get_raw(holder) != 0)
}

pub fn is_virtual(class: &ijen_runtime::Class) -> bool {
    static VIRTUAL: KnownClass = KnownClass::new("java/lang/BaseVirtualThread");
    VIRTUAL.is_supertype_of(class)
}

/// What a platform thread or a mounted virtual thread runs on.
pub fn carrier_of(world: &World, object: Raw<'_>) -> Option<&'static Thread> {
    vm_thread(object).or_else(|| world.threads().find(|it| it.record.current_thread.get() == object.reference()))
}

/// The frames of a platform thread, or of a virtual thread that is mounted and has its frames back.
pub fn frames<'w>(world: &'w World, object: Raw<'_>) -> Option<Frames<'w>> {
    let thread = carrier_of(world, object)?;
    let of_carrier = thread.is_carrying().then(|| world.frames(thread).below_mount()).flatten();
    match vm_thread(object) {
        Some(_) => of_carrier.or_else(|| Some(world.frames(thread))),
        None => of_carrier.map(|_| world.frames(thread).above_mount()),
    }
}

/// The platform threads that are alive.
pub fn live_threads<'s>(env: &Env<'s>) -> Vec<Obj<'s>> {
    let objects = env.threads().into_iter().filter_map(|thread| thread.object(env));
    let is_listed = |&object: &Raw<'_>| vm_thread(object).is_some() && status(object) != 0;
    objects.filter(is_listed).map(|object| env.handle(object)).collect()
}

/// Runs `body` on a new operating-system thread, which is not joined.
pub fn spawn<F: FnOnce() + Send + 'static>(stack_size: usize, body: F) -> io::Result<()> {
    extern "C" fn start<F: FnOnce()>(body: *mut c_void) -> *mut c_void {
        // SAFETY: it is the box that `spawn` gave up.
        unsafe { Box::from_raw(body.cast::<F>())() };
        std::ptr::null_mut()
    }
    let (body, mut attributes, mut id) = (Box::into_raw(Box::new(body)), std::mem::MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are initialised first and destroyed last. The box goes to the thread if there is one.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setdetachstate(attributes.as_mut_ptr(), libc::PTHREAD_CREATE_DETACHED);
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack_size.min(1 << 40).next_multiple_of(1 << 16));
        let error = libc::pthread_create(&mut id, attributes.as_ptr(), start::<F>, body.cast());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if error != 0 {
            drop(Box::from_raw(body));
            return Err(io::Error::from_raw_os_error(error));
        }
    }
    Ok(())
}

/// Gives the calling operating-system thread the name that `top` and debuggers show.
pub fn set_native_name(env: &Env<'_>, name: Obj<'_>) {
    let mut name = crate::objects::mutf8_of(env, name);
    name.push(0);
    // SAFETY: the name is a C string, which the kernel cuts to length.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// `Thread.start0`.
pub fn start(env: &mut Env<'_>, object: Obj<'_>) -> Result<()> {
    if ijen_runtime::image::is_being_made() {
        return Ok(());
    }
    if !env.find_room(RESIDENT_BYTES) {
        return Err(refuse_thread(env));
    }
    let raw = object.raw(env);
    let requested = field_holder(raw).map(|holder| STACK_SIZE.get_raw(holder)).filter(|&size| size > 0);
    let stack_size = Thread::native_stack_size(requested.map(|size| size as usize));
    let (thread, is_daemon) = (Thread::new(Some(raw)), is_daemon(raw));
    VM_THREAD.set_raw(raw, std::ptr::from_ref(thread) as usize);
    count_in(is_daemon);
    if let Some((status, dormant)) = idle_status(raw).zip(DORMANT.lock().as_mut()) {
        status.store(raw);
        dormant.push((thread, stack_size));
        return Ok(());
    }
    ThreadStatus::Runnable.store(raw);
    launch(thread, stack_size).map_err(|_| {
        VM_THREAD.set(env, object, 0);
        field_holder(object.raw(env)).into_iter().for_each(|holder| STATUS.set_raw(holder, 0));
        count_out(is_daemon);
        // SAFETY: it was never attached.
        env.blocked(|| unsafe { thread.detach() });
        refuse_thread(env)
    })
}

fn refuse_thread(env: &mut Env<'_>) -> Thrown {
    env.throw_out_of_memory("unable to create native thread: possibly out of memory or process/resource limits reached")
}

fn launch(thread: &'static Thread, stack_size: usize) -> io::Result<()> {
    static RUN: KnownMethod = KnownMethod::new(NAME, "run", "()V");
    spawn(stack_size, move || {
        attach(thread);
        // SAFETY: the thread has just been attached, and is not used after it ends.
        unsafe {
            thread.run(|env| {
                let object = env.current_thread();
                if let Some(name) = object.and_then(|object| THREAD_NAME.get(env, object)) {
                    set_native_name(env, name);
                }
                env.set_status(ThreadStatus::Runnable);
                // An exception stays pending for `end`.
                let _ = RUN.call(env, &[object.into()]);
            });
            end(thread);
        }
    })
}

/// The library's threads that have no work until the first collection, with their stack sizes. They get no
/// operating-system thread before then. `None` afterwards.
static DORMANT: Mutex<Option<Vec<(&'static Thread, usize)>>> = Mutex::new(Some(Vec::new()));

/// If it is such a thread, the state in which it waits.
fn idle_status(object: Raw<'_>) -> Option<ThreadStatus> {
    let is_cleaner = || THREAD_NAME.get_raw(object).is_some_and(|name| Text::of(name) == "Common-Cleaner".into());
    match object.class().name() {
        b"java/lang/ref/Reference$ReferenceHandler" => Some(ThreadStatus::Runnable),
        b"java/lang/ref/Finalizer$FinalizerThread" => Some(ThreadStatus::Waiting),
        b"jdk/internal/misc/InnocuousThread" if is_cleaner() => Some(ThreadStatus::TimedWaiting),
        _ => None,
    }
}

/// One that the system refuses is tried again the next time.
pub fn wake_dormant() {
    DORMANT.lock().take_if(|dormant| {
        dormant.retain(|&(thread, stack_size)| launch(thread, stack_size).is_err());
        dormant.is_empty()
    });
}

fn attach(thread: &'static Thread) {
    jni::prepare(thread);
    thread.attach();
}

/// Makes the calling operating-system thread known to the VM. It has no `java.lang.Thread` until [`create_object`].
pub fn attach_current() -> &'static Thread {
    let thread = Thread::new(None);
    attach(thread);
    thread
}

/// Makes the system and main thread groups.
pub fn create_groups(env: &mut Env<'_>) -> Result<()> {
    const GROUP: &str = "java/lang/ThreadGroup";
    const MAX_PRIORITY: i32 = 10;
    static ROOT: KnownMethod = KnownMethod::new(GROUP, "<init>", "()V");
    static CHILD: KnownMethod = KnownMethod::new(GROUP, "<init>", "(Ljava/lang/ThreadGroup;Ljava/lang/String;IZ)V");
    let (system, name) = (ROOT.construct(env, &[])?, env.new_string("main")?);
    let main = CHILD.construct(env, &[system.into(), name.into(), MAX_PRIORITY.into(), false.into()])?;
    SYSTEM_GROUP.get_or_init(|| vm().globals.insert(system.raw(env)));
    MAIN_GROUP.get_or_init(|| vm().globals.insert(main.raw(env)));
    Ok(())
}

/// For a boot image. No thread can be made afterwards.
pub fn forget_groups() {
    // SAFETY: nothing reads the roots again.
    [&SYSTEM_GROUP, &MAIN_GROUP]
        .into_iter()
        .flat_map(OnceLock::get)
        .for_each(|&root| unsafe { vm().globals.delete(root) });
}

pub fn system_group<'s>(env: &Env<'s>) -> Option<Obj<'s>> {
    SYSTEM_GROUP.get()?.get(env)
}

/// Gives an attached thread its `java.lang.Thread`, by default in the main group and with a numbered name.
pub fn create_object(env: &mut Env<'_>, name: Option<&[u8]>, group: Option<Obj<'_>>, is_daemon: bool) -> Result<()> {
    static NAMED: KnownMethod = KnownMethod::new(NAME, "<init>", "(Ljava/lang/ThreadGroup;Ljava/lang/String;)V");
    static UNNAMED: KnownMethod = KnownMethod::new(NAME, "<init>", "(Ljava/lang/ThreadGroup;Ljava/lang/Runnable;)V");
    static ADD: KnownMethod = KnownMethod::new("java/lang/ThreadGroup", "add", "(Ljava/lang/Thread;)V");
    static PRIORITY: KnownField<i32> = KnownField::new(NAME, "priority");
    const NORMAL_PRIORITY: i32 = 5;
    let group = group.or_else(|| MAIN_GROUP.get()?.get(env));
    let (object, name) = (THREAD.allocate(env)?, crate::objects::optional_string(env, name)?);
    // The constructor takes a thread that is already current for one that is being attached.
    env.set_thread_object(object);
    if !release().has_thread_holder {
        PRIORITY.set(env, object, NORMAL_PRIORITY);
    }
    if name.is_some() { &NAMED } else { &UNNAMED }.call(env, &[object.into(), group.into(), name.into()])?;
    field_holder(object.raw(env)).into_iter().for_each(|holder| DAEMON.set_raw(holder, is_daemon.into()));
    // The library adds the main thread itself.
    if !release().has_thread_holder && vm().has_booted() {
        ADD.call(env, &[group.into(), object.into()])?;
    }
    VM_THREAD.set(env, object, std::ptr::from_ref(env.thread()) as usize);
    env.set_status(ThreadStatus::Runnable);
    count_in(is_daemon);
    Ok(())
}

fn report_uncaught(env: &mut Env<'_>, object: Obj<'_>, thrown: Thrown) {
    static DISPATCH: KnownMethod = KnownMethod::new(NAME, "dispatchUncaughtException", "(Ljava/lang/Throwable;)V");
    let exception = env.catch(thrown);
    if let Err(thrown) = DISPATCH.call(env, &[object.into(), exception.into()]) {
        let class = env.catch(thrown).class(env);
        let name = THREAD_NAME.get(env, object).map(|name| crate::objects::text_of(env, name)).unwrap_or_default();
        eprintln!("\nException: {class} thrown from the UncaughtExceptionHandler in thread \"{name}\"");
    }
}

/// Reports any pending exception, wakes the threads that join this one, and detaches it.
///
/// # Safety
/// `thread` must be the current one and not running, and is not used again.
pub unsafe fn end(thread: &'static Thread) {
    static EXIT: KnownMethod = KnownMethod::new(NAME, "exit", "()V");
    let leave = |env: &mut Env<'_>| {
        let object = env.handle(thread.object(env).filter(|&object| vm_thread(object).is_some())?);
        if let Err(thrown) = env.check_exception() {
            report_uncaught(env, object, thrown);
        }
        if let Err(thrown) = EXIT.call(env, &[object.into()]) {
            env.catch(thrown);
        }
        env.synchronized(object, |env| {
            env.set_status(ThreadStatus::Terminated);
            VM_THREAD.set(env, object, 0);
            count_out(is_daemon(object.raw(env)));
            env.notify(object, true).ok()
        })
    };
    // SAFETY: the caller vouches for the thread.
    unsafe {
        thread.run(leave);
        thread.detach();
    }
    jni::finish();
}
