//! The `JavaVM` interface, through which native threads join the VM.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use ijen_runtime::{Env, Thread};

use super::binding::Done;
use super::{ERROR, JObject, JniEnv, OK};
use crate::{agents, threads};

const DETACHED: i32 = -2;
const WRONG_VERSION: i32 = -3;

static IS_DESTROYED: AtomicBool = AtomicBool::new(false);

pub fn is_supported_version(version: i32) -> bool {
    matches!(version, 0x1_0001 | 0x1_0002 | 0x1_0004 | 0x1_0006 | 0x1_0008)
        || (version & 0xFFFF == 0 && matches!(version >> 16, 9 | 10 | 19..=21 | 24))
}

/// A `JavaVM` is a pointer to its functions.
static JAVA_VM: LazyLock<Box<[usize; 8]>> = LazyLock::new(|| {
    let null = std::ptr::null();
    let functions: [*const (); 8] =
        [null, null, null, destroy as _, attach::<false> as _, detach as _, get_env as _, attach::<true> as _];
    Box::new(functions.map(|function| function as usize))
});

pub fn java_vm() -> usize {
    std::ptr::from_ref::<Box<_>>(&JAVA_VM) as usize
}

pub fn get_java_vm(_: &mut Env<'_>, result: *mut usize) -> Done {
    // SAFETY: native code vouches for the pointer.
    unsafe { result.write(java_vm()) };
    Done
}

/// The `JavaVM*`, and the thread's `JNIEnv*`.
pub fn interfaces(thread: &'static Thread) -> (usize, usize) {
    (java_vm(), JniEnv::of(thread).0)
}

fn exists() -> bool {
    crate::JDK.get().is_some() && !IS_DESTROYED.load(Ordering::Acquire)
}

extern "C" fn destroy() -> i32 {
    if !exists() || !crate::boot::destroy() {
        return ERROR;
    }
    IS_DESTROYED.store(true, Ordering::Release);
    OK
}

#[repr(C)]
struct AttachArguments {
    version: i32,
    name: *const c_char,
    group: JObject,
}

unsafe extern "C" fn attach<const DAEMON: bool>(
    _: usize,
    result: &mut JniEnv,
    arguments: Option<&AttachArguments>,
) -> i32 {
    if !exists() {
        return ERROR;
    }
    if let Some(thread) = Thread::current() {
        *result = JniEnv::of(thread);
        return OK;
    }
    let arguments = arguments.filter(|arguments| is_supported_version(arguments.version));
    let thread = threads::attach_current();
    // SAFETY: native code vouches for its arguments. The thread has just been attached, and is not used if that fails.
    unsafe {
        let name = arguments.filter(|it| !it.name.is_null()).map(|it| CStr::from_ptr(it.name).to_bytes());
        if thread
            .run(|env| threads::create_object(env, name, arguments.and_then(|it| it.group.get(env)), DAEMON))
            .is_err()
        {
            thread.detach();
            return ERROR;
        }
    }
    *result = JniEnv::of(thread);
    OK
}

extern "C" fn detach() -> i32 {
    match Thread::current().filter(|_| exists()) {
        Some(thread) if thread.record.exit_frame.get() != 0 => return ERROR,
        // SAFETY: the thread is in native code, with no Java frames.
        Some(thread) => unsafe { threads::end(thread) },
        None => {}
    }
    OK
}

extern "C" fn get_env(_: usize, result: &mut JniEnv, version: i32) -> i32 {
    let (jni, status) = match Thread::current().filter(|_| exists()) {
        _ if agents::is_version(version) => (JniEnv(agents::new_environment()), OK),
        None => (JniEnv(0), DETACHED),
        Some(thread) if is_supported_version(version) => (JniEnv::of(thread), OK),
        Some(_) => (JniEnv(0), WRONG_VERSION),
    };
    *result = jni;
    status
}

#[unsafe(no_mangle)]
extern "C" fn JNI_GetCreatedJavaVMs(buffer: Option<&mut usize>, capacity: i32, count: Option<&mut i32>) -> i32 {
    buffer.filter(|_| capacity > 0 && exists()).into_iter().for_each(|first| *first = java_vm());
    count.into_iter().for_each(|count| *count = exists().into());
    OK
}

#[unsafe(no_mangle)]
extern "C" fn JNI_GetDefaultJavaVMInitArgs(version: &mut i32) -> i32 {
    // The JDK's launcher asks in the first version, only to be told of the second.
    if *version == 0x1_0001 {
        *version = 0x1_0002;
        return ERROR;
    }
    if is_supported_version(*version) { OK } else { ERROR }
}

/// # Safety
/// `jni` must be the current thread's, which is in native code.
pub unsafe fn find_boot_class(jni: JniEnv, name: &[u8]) -> JObject {
    let find = |env: &mut Env<'static>| Ok(ijen_runtime::vm().boot_loader.load(env, name)?.map(|it| it.mirror(env)));
    // SAFETY: the caller vouches for the thread.
    unsafe { super::binding::enter::<ijen_runtime::Result<_>>(jni, find) }
}
