//! The Java Native Interface.
//!
//! A reference is the address of a slot that the collector updates: an argument in the native method's frame, a local
//! handle, or a global root. Native code counts as stopped. A method ID is the method's address; for a field ID see `fields`.

mod arrays;
mod binding;
mod calls;
mod classes;
mod fields;
mod invocation;
mod native_method;
mod references;
mod strings;
mod table;

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering;

use ijen_abi::ObjRef;
use ijen_runtime::{Env, Obj, Result, Thread};

pub use invocation::{find_boot_class, interfaces, is_supported_version, java_vm};
pub use native_method::link;

const OK: i32 = 0;
const ERROR: i32 = -1;

/// A `JNIEnv*`: the address of a thread's pointer to the function table.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct JniEnv(usize);

impl JniEnv {
    fn of(thread: &'static Thread) -> Self {
        Self(thread.jni_functions.as_ptr() as usize)
    }

    /// # Safety
    /// It must have come from [`Self::of`].
    unsafe fn thread(self) -> &'static Thread {
        // SAFETY: the caller vouches for it.
        unsafe { &*((self.0 - std::mem::offset_of!(Thread, jni_functions)) as *const Thread) }
    }
}

/// A `jobject`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct JObject(usize);

impl JObject {
    pub fn of(object: Option<Obj<'_>>) -> Self {
        Self(object.map_or(0, |object| object.slot() as usize))
    }

    fn slot(self) -> *mut ObjRef {
        self.0 as *mut ObjRef
    }

    /// A handle of our own, since a weak reference could be cleared while it is in use.
    ///
    /// # Safety
    /// It must be null or a valid reference.
    pub unsafe fn get<'s>(self, env: &Env<'s>) -> Option<Obj<'s>> {
        // SAFETY: the caller vouches for the slot.
        unsafe { env.adopt(*self.slot().as_ref()?) }
    }
}

thread_local! {
    /// The floors that `PushLocalFrame` has replaced. It is never dropped, since destructors of a thread's data use JNI.
    static OUTER_FLOORS: RefCell<ManuallyDrop<Vec<usize>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

pub fn prepare(thread: &Thread) {
    thread.jni_functions.store(table::FUNCTIONS.as_ptr().cast_mut().cast(), Ordering::Relaxed);
}

/// Frees what the current thread has kept for JNI.
pub fn finish() {
    OUTER_FLOORS.with_borrow_mut(|floors| **floors = Vec::new());
}

/// Runs native code. The local references that it makes belong to the open scope.
#[inline]
pub fn call_out<R>(env: &mut Env<'_>, code: impl FnOnce(JniEnv) -> R) -> Result<R> {
    let (jni, floor) = (JniEnv::of(env.thread()), env.replace_handle_floor(env.handle_mark()));
    let result = env.blocked(|| code(jni));
    env.replace_handle_floor(floor);
    env.check_exception().map(|()| result)
}
