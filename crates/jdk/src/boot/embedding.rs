//! A VM in a program that is not the launcher.

use ijen_runtime::{Executor, Options, Thread, fatal};

use crate::launch::Launch;
use crate::{jni, signals, threads};

/// Boots the JDK with the calling thread as its main thread. Returns the `JavaVM*` and that thread's `JNIEnv*`.
pub fn embed(options: Options, launch: Launch, executor: &'static dyn Executor) -> (usize, usize) {
    super::create_vm(options, launch, executor);
    let main = threads::attach_current();
    // SAFETY: the thread has just been attached.
    unsafe { main.run(super::boot_library) };
    if let Err(error) = threads::spawn(Thread::native_stack_size(None), || signals::dispatch_forever()) {
        fatal(format_args!("cannot start the thread for signals: {error}"));
    }
    jni::interfaces(main)
}

/// `DestroyJavaVM`. Returns whether the current thread may call it, which it may not under a Java frame.
pub fn destroy() -> bool {
    match Thread::current() {
        Some(thread) if thread.record.exit_frame.get() != 0 => return false,
        // SAFETY: the thread is in native code, with no Java frames.
        Some(thread) => unsafe { threads::end(thread) },
        None => {}
    }
    super::end_program();
    true
}
