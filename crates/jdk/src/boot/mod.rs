//! From an empty process to the library's `main`, and from there to the exit.

mod cache;
mod embedding;
mod image;
mod launcher;
mod properties;

use std::io::Write;
use std::time::SystemTime;

use ijen_classfile::MemberKey;
use ijen_runtime::known_classes::{CLASS, STRING, THROWABLE};
use ijen_runtime::{
    Class, Env, Executor, Field, KnownClass, KnownMethod, Options, Result, Thread, Thrown, Value, Vm, fatal,
};

use crate::class_path::BootClassPath;
use crate::launch::Launch;
use crate::natives::stack_trace;
use crate::shared_library::SharedLibrary;
use crate::{JDK, Jdk, boxing, signals, threads};
pub use cache::remember;
pub use embedding::{destroy, embed};
pub use image::note_call_site;
pub use properties::system_properties;

const SYSTEM: &str = "java/lang/System";

/// Boots the JDK, does what `launch` says, and ends the process.
pub fn run(options: Options, launch: Launch, executor: &'static dyn Executor) -> ! {
    create_vm(options, launch, executor);
    // The first thread's stack has the size that the shell chose, not that of `-Xss`.
    if let Err(error) = threads::spawn(Thread::native_stack_size(None), || halt(main_thread())) {
        fatal(format_args!("cannot start the main thread: {error}"));
    }
    signals::dispatch_forever()
}

fn create_vm(options: Options, launch: Launch, executor: &'static dyn Executor) {
    let jdk = Jdk {
        start_time: SystemTime::now(),
        class_path: BootClassPath::open(&launch),
        libjava: SharedLibrary::of_jdk(&launch.java_home, "libjava.so"),
        launch,
    };
    // A write to the cache that is too large must fail, not end the process.
    signals::install();
    ijen_runtime::limits::read(&options);
    let image = image::map(&jdk, &options, executor);
    if let Err(error) = Vm::create(options, executor, JDK.get_or_init(|| jdk), image) {
        println!("Error occurred during initialization of VM\n{error}");
        halt(1);
    }
    raise_file_limit();
    crate::agents::load();
    // A closed stream is no reason to stop.
    let _ = std::io::stdout().write_all(crate::flags::listing().as_bytes());
}

/// Ends the process, with no shutdown hooks.
pub fn halt(status: i32) -> ! {
    crate::agents::attach::remove_socket();
    if let Some(hook) = JDK.get().and_then(|jdk| jdk.launch.exit_hook) {
        // SAFETY: the embedding program vouches for the function.
        unsafe { std::mem::transmute::<usize, extern "C" fn(i32)>(hook)(status) };
    }
    std::process::exit(status)
}

/// Returns the exit status.
fn main_thread() -> i32 {
    let main = threads::attach_current();
    // SAFETY: the thread has just been attached, and is not used after it ends.
    unsafe {
        let succeeded = main.run(|env| {
            boot_library(env);
            launcher::launch(env).is_ok()
        });
        threads::end(main);
        end_program();
        i32::from(!succeeded)
    }
}

/// Ends the process if that fails.
fn boot_library(env: &mut Env<'_>) {
    if let Err(thrown) = env.scope(initialize) {
        println!("Error occurred during initialization of VM");
        print!("{}", describe(env, thrown));
        halt(1);
    }
    ijen_runtime::vm().finish_boot();
    if let Err(thrown) = env.scope(crate::agents::start) {
        fatal(format_args!("an agent has failed to start: {}", describe(env, thrown)));
    }
}

/// Waits for the program's threads and runs its hooks. It attaches the current thread, for good.
fn end_program() {
    let finish = |env: &mut Env<'_>| {
        if let Err(thrown) = shut_down(env) {
            env.catch(thrown);
        }
        remember(env);
    };
    // SAFETY: the thread has just been attached.
    unsafe { threads::attach_current().run(finish) };
}

/// The pending exception and its stack trace, without running Java code.
fn describe(env: &mut Env<'_>, thrown: Thrown) -> String {
    let exception = env.catch(thrown);
    stack_trace::describe(env, exception)
}

fn initialize(env: &mut Env<'_>) -> Result<()> {
    static PHASE_1: KnownMethod = KnownMethod::new(SYSTEM, "initPhase1", "()V");
    static PHASE_3: KnownMethod = KnownMethod::new(SYSTEM, "initPhase3", "()V");
    if image::is_in_use() { image::renew(env) } else { env.load_first_classes() }?;
    if !ijen_runtime::image::is_being_made() {
        cache::recall_named_program(env);
    }
    STRING.initialize(env)?;
    set_unsafe_constants(env)?;
    KnownClass::new(SYSTEM).initialize(env)?;
    CLASS.initialize(env)?;
    threads::create_groups(env)?;
    threads::create_object(env, Some(b"main"), None, false)?;
    THROWABLE.initialize(env)?;
    // The library counts on the VM to have run these initialisers.
    for name in ["java/lang/Module", "java/lang/reflect/Method", "java/lang/ref/Finalizer"] {
        KnownClass::new(name).initialize(env)?;
    }
    if image::is_in_use() {
        image::start_library_threads(env)?;
    }
    PHASE_1.call(env, &[])?;
    // The reference handler would do this as it wakes, when the heap may be full.
    KnownClass::new("jdk/internal/ref/Cleaner").initialize(env)?;
    env.prepare_spare_errors()?;
    signals::enable_thread_dumps();
    // Reflection refuses to read fields until this has run.
    KnownClass::new("java/lang/invoke/MethodHandleNatives").initialize(env)?;
    set_up_modules(env)?;
    PHASE_3.call(env, &[])?;
    crate::natives::management::start_agent(env)
}

/// Ends the process if that fails, once the library has said why.
fn set_up_modules(env: &mut Env<'_>) -> Result<()> {
    static PHASE_2: KnownMethod = KnownMethod::new(SYSTEM, "initPhase2", "(ZZ)I");
    static REPORT: KnownMethod =
        KnownMethod::new(SYSTEM, "logInitException", "(ZZLjava/lang/String;Ljava/lang/Throwable;)V");
    let errors = &crate::jdk().launch.boot_errors;
    let (to_stderr, has_stack_trace) = (errors.to_stderr.into(), errors.has_stack_trace.into());
    if !image::is_in_use() {
        return PHASE_2.call(env, &[to_stderr, has_stack_trace]).map(|status| {
            if status.int() != 0 {
                halt(1)
            }
        });
    }
    let Err(thrown) = image::apply_module_options(env) else { return Ok(()) };
    let (error, heading) = (env.catch(thrown), env.new_string("Error occurred during initialization of boot layer")?);
    REPORT.call(env, &[to_stderr, has_stack_trace, heading.into(), error.into()])?;
    halt(1)
}

fn static_field(class: &'static Class, name: &str, descriptor: &str) -> Field {
    let field = class.declared_field(&MemberKey::new(name.as_bytes(), descriptor.as_bytes()));
    let field = field.filter(|field| field.access().is_static());
    field.unwrap_or_else(|| fatal(format_args!("the JDK lacks {class}.{name}")))
}

/// Stores into a static field that `class` declares.
pub fn set_static(env: &Env<'_>, class: &'static Class, name: &str, descriptor: &str, value: Value<'_>) {
    let field = static_field(class, name, descriptor);
    // SAFETY: the mirror holds the field.
    unsafe { boxing::write(env, class.raw_mirror(env), field.offset() as usize, field.kind(), value) };
}

fn get_static<'s>(env: &Env<'s>, class: &'static Class, name: &str, descriptor: &str) -> Value<'s> {
    let field = static_field(class, name, descriptor);
    // SAFETY: the mirror holds the field.
    unsafe { boxing::read(env, class.raw_mirror(env), field.offset() as usize, field.kind()) }
}

fn set_unsafe_constants(env: &mut Env<'_>) -> Result<()> {
    let class = KnownClass::new("jdk/internal/misc/UnsafeConstants").initialize(env)?;
    // SAFETY: `sysconf` has no preconditions.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as i32;
    set_static(env, class, "ADDRESS_SIZE0", "I", (size_of::<usize>() as i32).into());
    set_static(env, class, "PAGE_SIZE", "I", page_size.into());
    set_static(env, class, "UNALIGNED_ACCESS", "Z", true.into());
    Ok(())
}

fn shut_down(env: &mut Env<'_>) -> Result<()> {
    static SHUT_DOWN: KnownMethod = KnownMethod::new("java/lang/Shutdown", "shutdown", "()V");
    // Every hook is registered through that class.
    static SHUTDOWN: KnownClass = KnownClass::new("java/lang/Shutdown");
    let may_have_hooks = || SHUTDOWN.if_loaded().is_some_and(Class::is_initialized);
    if threads::are_all_daemons() && !may_have_hooks() {
        return Ok(());
    }
    threads::create_object(env, Some(b"DestroyJavaVM"), None, false)?;
    threads::wait_until_last(env);
    if may_have_hooks() { SHUT_DOWN.call(env, &[]).map(drop) } else { Ok(()) }
}

/// Programs count on the VM to allow as many open files as the system does.
fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are valid for the calls.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && limit.rlim_cur < limit.rlim_max {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
    }
}
