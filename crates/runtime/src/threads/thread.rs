//! One operating-system thread that can run Java code.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ijen_abi::ObjRef;
use ijen_abi::records::{LockEntry, ThreadRecord};

use super::monitor::Backoff;
use super::{Event, Stalls};
use crate::execution::continuation::{Freezer, Switch};
use crate::memory::{HandleStack, KnownClass, KnownField, Reference};
use crate::{Env, Exception, Obj, Raw, Result, vm};

/// What Java frames leave of a stack, for native code, the VM, and making a `StackOverflowError`.
const STACK_RESERVE: usize = 256 << 10;
/// How much of that is lent to the constructor of the `StackOverflowError`.
const OVERFLOW_ALLOWANCE: usize = 64 << 10;
/// Baseline frames are a little larger than HotSpot's compiled ones, and programs expect the same depth.
const DEFAULT_STACK: usize = 2 << 20;
const MIN_STACK: usize = 128 << 10;

static THREAD: KnownClass = KnownClass::new("java/lang/Thread");
static HOLDER: KnownField<Reference> = KnownField::new("java/lang/Thread", "holder");
static INTERRUPTED: KnownField<u8> = KnownField::new("java/lang/Thread", "interrupted");
static STATUS: KnownField<i32> = KnownField::new("java/lang/Thread$FieldHolder", "threadStatus");

thread_local! {
    static CURRENT: Cell<Option<&'static Thread>> = const { Cell::new(None) };
}

/// The values of `Thread.FieldHolder.threadStatus`, which are JVMTI's.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(i32)]
pub enum ThreadStatus {
    Runnable = 0x5,
    Sleeping = 0xE1,
    Waiting = 0x191,
    TimedWaiting = 0x1A1,
    Parked = 0x291,
    TimedParked = 0x2A1,
    Blocked = 0x401,
    Terminated = 0x2,
}

/// The object that has the status and settings of a `java.lang.Thread`. A virtual one has none.
pub fn field_holder(thread: Raw<'_>) -> Option<Raw<'_>> {
    if crate::release().has_thread_holder { HOLDER.get_raw(thread) } else { Some(thread) }
}

impl ThreadStatus {
    /// Sets it on a `java.lang.Thread`.
    pub fn store(self, thread: Raw<'_>) {
        if let Some(holder) = field_holder(thread) {
            STATUS.set_raw(holder, self as i32);
        }
    }
}

/// A `Thread` is never freed, only reused, so waking one that has just ended is harmless.
#[derive(Default)]
#[repr(C)]
pub struct Thread {
    pub record: ThreadRecord,
    /// JNI's function table. The address of this field is the thread's `JNIEnv*`.
    pub jni_functions: AtomicPtr<()>,
    /// The executor's own, kept when the thread is reused.
    pub executor_data: AtomicPtr<()>,
    /// The operating system's ID for it, once it is attached.
    pub system_id: AtomicI32,
    /// Whether it may touch the heap. If not, it is as good as stopped.
    pub(super) is_running: AtomicBool,
    pub(crate) handles: HandleStack,
    pub(super) locks: UnsafeCell<Vec<LockEntry>>,
    /// The object whose monitor it is queued on, or null.
    pub(crate) parked_on: Cell<ObjRef>,
    /// The arrays whose elements native code is using in place.
    pub(crate) pins: RefCell<Vec<ObjRef>>,
    pub(super) backoff: Backoff,
    pub stalls: Stalls,
    /// `LockSupport`'s permit.
    permit: Event,
    /// Ends a wait for a monitor, a notification or the end of a sleep.
    pub(super) wakeup: Event,
    stack_start: Cell<usize>,
    stack_end: Cell<usize>,
    /// What `record.stack_limit` is when no safepoint is asked for.
    pub(super) overflow_limit: AtomicUsize,
    /// Whether generated code has skipped a memory access, and an `InternalError` is due.
    pub(super) has_faulted: AtomicBool,
    /// Whether it is making an `OutOfMemoryError`.
    pub(crate) is_out_of_memory: Cell<bool>,
    /// Whether it is in [`Env::with_overdraft`].
    pub(crate) may_overdraw: Cell<bool>,
    pub(super) outlasts_program: Cell<bool>,
    /// Whether it is resolving ahead of the program, and so must run no Java code.
    pub(crate) is_quiet: Cell<bool>,
    /// How many critical sections it has entered and not left. A continuation is not frozen in one of its own.
    pub critical_sections: Cell<u32>,
    /// Set by the running routine or native method, for the stub that called it.
    pub switch: Cell<Option<Switch>>,
    pub(crate) freezer: UnsafeCell<Freezer>,
}

// SAFETY: the cells are touched by the thread itself, by the thread that has stopped the world, or, for `parked_on`,
// under a monitor queue's lock.
unsafe impl Sync for Thread {}
// SAFETY: as above.
unsafe impl Send for Thread {}

impl PartialEq for Thread {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Thread {
    // Offsets, for generated code that calls C.
    pub const IS_RUNNING: usize = offset_of!(Self, is_running);
    pub const HANDLE_TOP: usize = offset_of!(Self, handles.top);
    pub const HANDLE_FLOOR: usize = offset_of!(Self, handles.floor);

    /// How large a native stack must be to give Java code `requested` bytes, or else what `-Xss` says.
    pub fn native_stack_size(requested: Option<usize>) -> usize {
        requested.or(vm().options.stack_size).unwrap_or(DEFAULT_STACK).max(MIN_STACK).saturating_add(STACK_RESERVE)
    }

    #[inline]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    /// A thread that is known to the collector and has no operating-system thread yet; see [`Self::attach`].
    ///
    /// `object` becomes its `java.lang.Thread`.
    pub fn new(object: Option<Raw<'_>>) -> &'static Self {
        vm().threads.register(|thread| {
            let object = object.map_or(ObjRef::NULL, Raw::reference);
            thread.record.current_thread.set(object);
            thread.record.carrier_thread.set(object);
            thread.record.origin.set(crate::execution::origin::origin());
            thread.system_id.store(0, Ordering::Relaxed);
            thread.permit.try_take();
            thread.stalls.reset();
            thread.take_fault();
            thread.reset_lock_stack();
        })
    }

    /// Makes this the calling operating-system thread. It is not running until it calls [`Self::run`].
    pub fn attach(&'static self) {
        let stack = native_stack();
        self.stack_start.set(stack.start);
        self.stack_end.set(stack.end);
        self.set_overflow_limit(self.normal_limit());
        // SAFETY: `gettid` has no preconditions.
        self.system_id.store(unsafe { libc::gettid() }, Ordering::Relaxed);
        CURRENT.set(Some(self));
    }

    /// Undoes [`Self::new`] and [`Self::attach`], releasing any monitors that the thread still holds.
    ///
    /// # Safety
    /// The thread must be the current one or never have been attached, must not be running, and is not used again.
    pub unsafe fn detach(&'static self) {
        if Self::current() == Some(self) {
            // SAFETY: it is current and not running.
            unsafe { self.run(|env| env.release_all_monitors()) };
            CURRENT.set(None);
        }
        vm().threads.unregister(self);
    }

    /// Lets a thread that is outside the VM, such as in native code, use the heap for the length of `body`.
    ///
    /// # Safety
    /// This must be the current thread, and not running.
    #[inline]
    pub unsafe fn run<R>(&'static self, body: impl for<'s> FnOnce(&mut Env<'s>) -> R) -> R {
        // SAFETY: the caller vouches for the thread.
        unsafe {
            self.start_running();
            let result = Env::enter(self, body);
            self.stop_running();
            result
        }
    }

    pub fn stack(&self) -> Range<usize> {
        self.stack_start.get()..self.stack_end.get()
    }

    fn normal_limit(&self) -> usize {
        self.stack_start.get() + STACK_RESERVE.min(self.stack().len() / 2)
    }

    /// Whether a frame that reaches down to `address` would overflow the stack.
    pub fn would_overflow(&self, address: usize) -> bool {
        address < self.overflow_limit.load(Ordering::Relaxed)
    }

    fn set_overflow_limit(&self, limit: usize) {
        let previous = self.overflow_limit.swap(limit, Ordering::SeqCst);
        // Failing means that a safepoint has been asked for; its end installs the new limit.
        let _ = self.record.stack_limit.compare_exchange(previous, limit, Ordering::SeqCst, Ordering::SeqCst);
    }

    /// Runs `body` with more stack, unless that is already in use.
    pub(crate) fn with_overflow_allowance<R>(&self, body: impl FnOnce() -> R) -> Option<R> {
        let normal = self.normal_limit();
        (self.overflow_limit.load(Ordering::Relaxed) == normal).then(|| {
            self.set_overflow_limit(normal - OVERFLOW_ALLOWANCE.min((normal - self.stack_start.get()) / 2));
            let result = body();
            self.set_overflow_limit(normal);
            result
        })
    }

    /// The `java.lang.Thread` of this operating-system thread.
    pub fn object<'e>(&self, env: &'e Env<'_>) -> Option<Raw<'e>> {
        // SAFETY: the collector keeps the root current.
        unsafe { Raw::nullable(env, self.record.carrier_thread.get()) }
    }

    pub(super) fn set_status(&self, env: &Env<'_>, status: ThreadStatus) {
        self.stalls.note(status);
        self.object(env).into_iter().for_each(|thread| status.store(thread));
    }

    /// Whether a virtual thread is mounted on it.
    #[inline]
    pub fn is_carrying(&self) -> bool {
        self.record.current_thread.get() != self.record.carrier_thread.get()
    }

    pub fn unpark(&self) {
        self.permit.set();
    }

    /// Wakes the thread so that it sees `Thread.interrupted`, which the library has set.
    pub fn interrupt(&self) {
        self.permit.set();
        self.wakeup.set();
    }
}

fn native_stack() -> Range<usize> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are initialised by the first call and destroyed by the last.
    unsafe {
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()), 0);
        libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut start, &raw mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    start as usize..start as usize + size
}

impl<'s> Env<'s> {
    /// `Thread.currentThread()`.
    pub fn current_thread(&self) -> Option<Obj<'s>> {
        // SAFETY: the collector keeps the root current.
        unsafe { self.adopt(self.thread().record.current_thread.get()) }
    }

    /// Gives a thread that was made without a `java.lang.Thread` its object.
    pub fn set_thread_object(&self, object: Obj<'_>) {
        let record = &self.thread().record;
        record.current_thread.set(object.raw(self).reference());
        record.carrier_thread.set(object.raw(self).reference());
    }

    /// After an error that can strike between any two instructions, makes the library find its scoped values anew.
    pub(crate) fn forget_scoped_values(&self) {
        // SAFETY: the collector keeps the root current.
        let Some(thread) = (unsafe { Raw::nullable(self, self.thread().record.current_thread.get()) }) else { return };
        let Some(offset) = THREAD.if_loaded().and_then(|it| it.instance_field_offset(b"scopedValueBindings")) else {
            return;
        };
        self.thread().record.scoped_value_cache.set(ObjRef::NULL);
        // SAFETY: a thread has the field. It holds a class until a value is bound.
        unsafe {
            if thread.read_reference(offset as usize).is_some_and(|bindings| bindings.mirrored().is_none()) {
                thread.write_reference(offset as usize, None);
            }
        }
    }

    pub fn set_status(&self, status: ThreadStatus) {
        self.thread().set_status(self, status);
    }

    pub fn is_interrupted(&self) -> bool {
        self.thread().object(self).is_some_and(|thread| INTERRUPTED.get_raw(thread) != 0)
    }

    /// If the thread has been interrupted, clears that and throws `InterruptedException`.
    pub fn check_interrupt(&mut self, message: Option<&str>) -> Result<()> {
        let Some(thread) = self.thread().object(self).filter(|_| self.is_interrupted()) else { return Ok(()) };
        INTERRUPTED.set_raw(thread, 0);
        Err(match message {
            Some(message) => self.throw(Exception::Interrupted, message),
            None => self.throw_plain(Exception::Interrupted),
        })
    }

    /// `LockSupport.park`.
    pub fn park(&mut self, timeout: Option<Duration>) {
        let permit = &self.thread().permit;
        if permit.try_take() || self.is_interrupted() || timeout == Some(Duration::ZERO) {
            return;
        }
        self.set_status(if timeout.is_some() { ThreadStatus::TimedParked } else { ThreadStatus::Parked });
        self.blocked(|| permit.wait(timeout));
        self.set_status(ThreadStatus::Runnable);
    }

    /// `Thread.sleep`.
    pub fn sleep(&mut self, duration: Duration) -> Result<()> {
        let (start, wakeup) = (Instant::now(), &self.thread().wakeup);
        self.set_status(ThreadStatus::Sleeping);
        while !self.is_interrupted()
            && let Some(left) = duration.checked_sub(start.elapsed())
        {
            self.blocked(|| wakeup.wait(Some(left)));
        }
        self.set_status(ThreadStatus::Runnable);
        self.check_interrupt(Some("sleep interrupted"))
    }
}
