//! JVMTI's environments and function table. A function that is not here returns `JVMTI_ERROR_NOT_AVAILABLE`.

use std::cell::RefCell;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use ijen_runtime::classes::TRANSFORMS;
use ijen_runtime::{Class, Env, KnownMethod, Loader, Result, Thread};
use parking_lot::Mutex;

use super::transforming;
use crate::jni::{self, JObject, JniEnv};
use crate::{jdk, objects};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(i32)]
pub enum Status {
    Ok = 0,
    InvalidClass = 21,
    InvalidClassFormat = 60,
    FailsVerification = 62,
    MethodAdded = 63,
    SchemaChanged = 64,
    HierarchyChanged = 66,
    MethodDeleted = 67,
    UnsupportedVersion = 68,
    NamesDontMatch = 69,
    ClassModifiersChanged = 70,
    MethodModifiersChanged = 71,
    ClassAttributeChanged = 72,
    UnmodifiableClass = 79,
    NotAvailable = 98,
    ClassLoaderUnsupported = 106,
    OutOfMemory = 110,
    UnattachedThread = 115,
}

/// The bits of `jvmtiCapabilities`.
const CAN_RETRANSFORM: u64 = 1 << 37;
const CAN_REDEFINE: u64 = 1 << 9;
const KEEPS_METHOD_ORDER: u64 = 1 << 15;
const POTENTIAL: u64 = CAN_RETRANSFORM | CAN_REDEFINE | KEEPS_METHOD_ORDER;

/// Events, which are numbered from the first in the order of `jvmtiEventCallbacks`.
const VM_INIT: usize = 50;
const CLASS_FILE_LOAD_HOOK: usize = 54;
const EVENTS: usize = CLASS_FILE_LOAD_HOOK + 1 - VM_INIT;

const PHASE_ON_LOAD: i32 = 1;
const PHASE_LIVE: i32 = 4;

/// A `jvmtiEnv`. It is never freed, as an event may be on its way to it.
#[repr(C)]
pub struct Environment {
    functions: &'static [usize; FUNCTION_COUNT],
    capabilities: AtomicU64,
    storage: AtomicUsize,
    callbacks: [AtomicUsize; EVENTS],
    enabled: [AtomicBool; EVENTS],
}

/// In the order of their making, which is the order in which they get events.
static ENVIRONMENTS: Mutex<Vec<&'static Environment>> = Mutex::new(Vec::new());
static IS_LIVE: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// By the address of the environment. `libinstrument` uses it only for the length of a call.
    static THREAD_STORAGE: RefCell<Vec<(usize, usize)>> = const { RefCell::new(Vec::new()) };
}

impl Environment {
    fn callback(&self, event: usize) -> Option<usize> {
        let callback = self.callbacks[event - VM_INIT].load(Relaxed);
        (callback != 0 && self.enabled[event - VM_INIT].load(Relaxed)).then_some(callback)
    }

    pub fn load_hook(&self) -> Option<usize> {
        self.callback(CLASS_FILE_LOAD_HOOK)
    }

    pub fn can_retransform(&self) -> bool {
        self.capabilities.load(Relaxed) & CAN_RETRANSFORM != 0
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }
}

pub fn environments() -> Vec<&'static Environment> {
    ENVIRONMENTS.lock().clone()
}

/// Whether `GetEnv` is asked for JVMTI, in a version up to the JDK's.
pub fn is_version(version: i32) -> bool {
    version >> 28 == 3 && (version >> 16 & 0xFFF) as u32 <= u32::from(ijen_runtime::release().class_file_major()) - 44
}

pub fn new_environment() -> usize {
    let environment = Box::leak(Box::new(Environment {
        functions: &FUNCTIONS,
        capabilities: AtomicU64::new(0),
        storage: AtomicUsize::new(0),
        callbacks: Default::default(),
        enabled: Default::default(),
    }));
    ENVIRONMENTS.lock().push(environment);
    environment.address()
}

pub fn go_live(env: &mut Env<'_>) -> Result<()> {
    IS_LIVE.store(true, Relaxed);
    note_hooks();
    for environment in environments() {
        let Some(callback) = environment.callback(VM_INIT) else { continue };
        // SAFETY: JVMTI gives the callback this type.
        let callback: extern "C" fn(&Environment, JniEnv, JObject) = unsafe { std::mem::transmute(callback) };
        let thread = JObject::of(env.current_thread());
        jni::call_out(env, |jni| callback(environment, jni, thread))?;
    }
    Ok(())
}

fn note_hooks() {
    let environments = ENVIRONMENTS.lock();
    TRANSFORMS.store(IS_LIVE.load(Relaxed) && environments.iter().any(|it| it.load_hook().is_some()), Relaxed);
}

const FUNCTION_COUNT: usize = 156;

static FUNCTIONS: LazyLock<[usize; FUNCTION_COUNT]> = LazyLock::new(|| {
    let written: [(usize, *const ()); 23] = [
        (2, set_event_mode as _),
        (40, named_module as _),
        (45, is_modifiable as _),
        (46, allocate as _),
        (47, deallocate as _),
        (78, loaded_classes as _),
        (79, initiated_classes as _),
        (87, redefine as _),
        (89, capabilities as _),
        (102, thread_storage as _),
        (103, set_thread_storage as _),
        (122, set_callbacks as _),
        (127, dispose as _),
        (133, phase as _),
        (140, potential_capabilities as _),
        (142, add_capabilities as _),
        (143, relinquish_capabilities as _),
        (147, storage as _),
        (148, set_storage as _),
        (149, add_to_boot_search as _),
        (151, add_to_system_search as _),
        (152, retransform as _),
        (154, object_size as _),
    ];
    let mut functions = [unavailable as *const () as usize; _];
    written.into_iter().for_each(|(number, function)| functions[number - 1] = function as usize);
    functions
});

// The agent vouches for every argument of what follows, as JVMTI requires.

type This = &'static Environment;

/// Runs `body` in the VM. The handles that it leaves are the caller's local references.
fn in_vm(body: impl FnOnce(&mut Env<'_>) -> Status) -> Status {
    let Some(thread) = Thread::current() else { return Status::UnattachedThread };
    // SAFETY: this is the current thread, and it is in native code.
    unsafe {
        thread.start_running();
        let status = body(&mut Env::in_open_scope(thread));
        thread.stop_running();
        status
    }
}

fn answer<T>(place: *mut T, value: T) -> Status {
    // SAFETY: see above.
    unsafe { place.write(value) };
    Status::Ok
}

fn class_of(env: &Env<'_>, mirror: JObject) -> Option<&'static Class> {
    // SAFETY: see above.
    unsafe { mirror.get(env) }?.raw(env).mirrored()
}

fn loader_of(env: &Env<'_>, loader: JObject) -> &'static Loader {
    // SAFETY: see above.
    Loader::of(unsafe { loader.get(env) }.map(|loader| loader.raw(env)))
}

fn slice<'a, T>(start: *const T, length: i32) -> &'a [T] {
    // SAFETY: see above.
    if length > 0 { unsafe { std::slice::from_raw_parts(start, length as usize) } } else { &[] }
}

fn text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: see above.
    unsafe { CStr::from_ptr(text) }.to_bytes()
}

extern "C" fn unavailable() -> Status {
    Status::NotAvailable
}

extern "C" fn set_event_mode(this: This, is_enabled: i32, event: i32, thread: usize) -> Status {
    if !matches!(event as usize, VM_INIT | CLASS_FILE_LOAD_HOOK) || thread != 0 {
        return Status::NotAvailable;
    }
    this.enabled[event as usize - VM_INIT].store(is_enabled != 0, Relaxed);
    note_hooks();
    Status::Ok
}

extern "C" fn set_callbacks(this: This, callbacks: *const usize, bytes: i32) -> Status {
    let given = slice(callbacks, if callbacks.is_null() { 0 } else { bytes / size_of::<usize>() as i32 });
    for (index, callback) in this.callbacks.iter().enumerate() {
        callback.store(given.get(index).copied().unwrap_or(0), Relaxed);
    }
    note_hooks();
    Status::Ok
}

extern "C" fn dispose(this: This) -> Status {
    ENVIRONMENTS.lock().retain(|other| !std::ptr::eq(*other, this));
    note_hooks();
    Status::Ok
}

extern "C" fn phase(_: This, result: *mut i32) -> Status {
    answer(result, if IS_LIVE.load(Relaxed) { PHASE_LIVE } else { PHASE_ON_LOAD })
}

/// `jvmtiCapabilities`, which is aligned as an `int`.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Capabilities(u64, u64);

extern "C" fn capabilities(this: This, result: *mut Capabilities) -> Status {
    answer(result, Capabilities(this.capabilities.load(Relaxed), 0))
}

extern "C" fn potential_capabilities(_: This, result: *mut Capabilities) -> Status {
    answer(result, Capabilities(POTENTIAL, 0))
}

extern "C" fn add_capabilities(this: This, &Capabilities(wanted, more): &Capabilities) -> Status {
    if wanted & !POTENTIAL != 0 || more != 0 {
        return Status::NotAvailable;
    }
    this.capabilities.fetch_or(wanted, Relaxed);
    Status::Ok
}

extern "C" fn relinquish_capabilities(this: This, &Capabilities(unwanted, _): &Capabilities) -> Status {
    this.capabilities.fetch_and(!unwanted, Relaxed);
    Status::Ok
}

extern "C" fn storage(this: This, result: *mut usize) -> Status {
    answer(result, this.storage.load(Relaxed))
}

extern "C" fn set_storage(this: This, value: usize) -> Status {
    this.storage.store(value, Relaxed);
    Status::Ok
}

extern "C" fn thread_storage(this: This, thread: usize, result: *mut usize) -> Status {
    let find =
        |all: &Vec<(usize, usize)>| all.iter().find(|entry| entry.0 == this.address()).map_or(0, |entry| entry.1);
    if thread == 0 { answer(result, THREAD_STORAGE.with_borrow(find)) } else { Status::NotAvailable }
}

extern "C" fn set_thread_storage(this: This, thread: usize, value: usize) -> Status {
    if thread != 0 {
        return Status::NotAvailable;
    }
    THREAD_STORAGE.with_borrow_mut(|all| {
        all.retain(|entry| entry.0 != this.address());
        all.extend((value != 0).then_some((this.address(), value)));
    });
    Status::Ok
}

extern "C" fn allocate(_: This, bytes: i64, result: *mut *mut u8) -> Status {
    // SAFETY: `malloc` has no preconditions.
    let memory = unsafe { libc::malloc(bytes.max(1) as usize) };
    if memory.is_null() { Status::OutOfMemory } else { answer(result, memory.cast()) }
}

pub extern "C" fn deallocate(_: This, memory: *mut u8) -> Status {
    // SAFETY: it came from `allocate`.
    unsafe { libc::free(memory.cast()) };
    Status::Ok
}

extern "C" fn named_module(_: This, loader: JObject, package: *const c_char, result: *mut JObject) -> Status {
    in_vm(|env| {
        let module = loader_of(env, loader).existing_package(text(package)).map(|package| package.module());
        let object = module.filter(|module| module.name().is_some()).and_then(|module| module.raw_object(env));
        answer(result, JObject::of(object.map(|object| env.handle(object))))
    })
}

extern "C" fn is_modifiable(_: This, mirror: JObject, result: *mut bool) -> Status {
    in_vm(|env| class_of(env, mirror).map_or(Status::InvalidClass, |class| answer(result, class.is_modifiable())))
}

extern "C" fn object_size(_: This, object: JObject, result: *mut i64) -> Status {
    // SAFETY: see above.
    in_vm(|env| answer(result, unsafe { object.get(env) }.map_or(0, |object| object.raw(env).size() as i64)))
}

fn list(this: This, env: &Env<'_>, classes: &[&'static Class], count: *mut i32, result: *mut *mut JObject) -> Status {
    let (status, listed) = (allocate(this, size_of_val(classes) as i64, result.cast()), classes.len() as i32);
    for (index, class) in classes.iter().enumerate().filter(|_| status == Status::Ok) {
        // SAFETY: there is room for them all.
        unsafe { (*result).add(index).write(JObject::of(Some(class.mirror(env)))) };
    }
    answer(count, listed);
    status
}

extern "C" fn loaded_classes(this: This, count: *mut i32, result: *mut *mut JObject) -> Status {
    in_vm(|env| {
        let mut classes = Class::all(env);
        classes.retain(|class| !class.is_primitive());
        list(this, env, &classes, count, result)
    })
}

extern "C" fn initiated_classes(this: This, loader: JObject, count: *mut i32, result: *mut *mut JObject) -> Status {
    in_vm(|env| {
        let (loader, mut classes) = (loader_of(env, loader), Class::all(env));
        classes.retain(|class| match class.element() {
            element if element.is_primitive() => class.is_array(),
            element => loader.find_loaded(element.name()) == Some(element),
        });
        list(this, env, &classes, count, result)
    })
}

#[repr(C)]
struct ClassDefinition {
    class: JObject,
    length: i32,
    bytes: *const u8,
}

extern "C" fn redefine(_: This, count: i32, definitions: *const ClassDefinition) -> Status {
    in_vm(|env| {
        let take = |it: &ClassDefinition| Some((class_of(env, it.class)?, Some(slice(it.bytes, it.length).to_vec())));
        let changes: Option<_> = slice(definitions, count).iter().map(take).collect();
        changes.map_or(Status::InvalidClass, |changes| transforming::change(env, changes))
    })
}

extern "C" fn retransform(_: This, count: i32, mirrors: *const JObject) -> Status {
    in_vm(|env| {
        let changes: Option<_> = slice(mirrors, count).iter().map(|&it| Some((class_of(env, it)?, None))).collect();
        changes.map_or(Status::InvalidClass, |changes| transforming::change(env, changes))
    })
}

extern "C" fn add_to_boot_search(_: This, path: *const c_char) -> Status {
    jdk().class_path.append(OsStr::from_bytes(text(path)).into());
    Status::Ok
}

extern "C" fn add_to_system_search(_: This, path: *const c_char) -> Status {
    static SYSTEM_LOADER: KnownMethod =
        KnownMethod::new("java/lang/ClassLoader", "getSystemClassLoader", "()Ljava/lang/ClassLoader;");
    let append = |env: &mut Env<'_>| {
        let (loader, path) =
            (SYSTEM_LOADER.call(env, &[])?, objects::platform_string(env, OsStr::from_bytes(text(path)))?);
        let key = ijen_classfile::MemberKey::new(b"appendToClassPathForInstrumentation", b"(Ljava/lang/String;)V");
        let method = env.non_null(loader.object())?.class(env).find_method(&key);
        method.map_or(Ok(Status::ClassLoaderUnsupported), |it| env.call(it, &[loader, path.into()]).map(|_| Status::Ok))
    };
    in_vm(|env| {
        env.scope(append).unwrap_or_else(|thrown| {
            env.catch(thrown);
            Status::ClassLoaderUnsupported
        })
    })
}
