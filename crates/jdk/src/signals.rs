//! Signals that Java code handles. The process's first thread has nothing else to do, so it dispatches them.

use std::ffi::c_int;
use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use ijen_runtime::threads::Event;
use ijen_runtime::{Env, KnownMethod, Result};

use crate::{jdk, threads};

/// How `jdk.internal.misc.Signal` names its own dispatch, and a refusal.
const JAVA_HANDLER: i64 = 2;
const REFUSED: i64 = -1;

const SHUTDOWN: [c_int; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];
const RESERVED: [c_int; 5] = [libc::SIGFPE, libc::SIGILL, libc::SIGSEGV, libc::SIGBUS, libc::SIGQUIT];

/// Linux's, from 1 on.
const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                     TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

static PENDING: [AtomicU32; 65] = [const { AtomicU32::new(0) }; 65];
static ARRIVED: LazyLock<Event> = LazyLock::new(Event::default);

extern "C" fn note(signal: c_int) {
    // SAFETY: `errno` is this thread's, and the interrupted code must find it unchanged.
    unsafe {
        let errno = *libc::__errno_location();
        PENDING[signal as usize].fetch_add(1, Ordering::SeqCst);
        ARRIVED.set();
        *libc::__errno_location() = errno;
    }
}

/// Returns the previous handler. With no `handler`, changes nothing.
fn exchange(signal: c_int, handler: Option<usize>) -> Option<usize> {
    // SAFETY: zeros are a valid `sigaction`, and a handler is a disposition or a function that takes a signal.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (new.sa_sigaction, new.sa_flags) = (handler.unwrap_or(0), libc::SA_RESTART);
        let new = handler.map_or(std::ptr::null(), |_| &raw const new);
        (libc::sigaction(signal, new, &mut old) == 0).then_some(old.sa_sigaction)
    }
}

/// Makes failed writes report an error instead of ending the process. Unlike ignoring, children do not inherit it.
pub fn install() {
    extern "C" fn ignore(_: c_int) {}
    LazyLock::force(&ARRIVED);
    for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
        exchange(signal, Some(ignore as *const () as usize));
    }
}

/// From now on, `SIGQUIT` prints the threads.
pub fn enable_thread_dumps() {
    if !jdk().launch.reduce_signals {
        exchange(libc::SIGQUIT, Some(note as *const () as usize));
    }
}

pub fn number(name: &str) -> i32 {
    let name = match name {
        "IOT" => "ABRT",
        "CLD" => "CHLD",
        "POLL" => "IO",
        name => name,
    };
    NAMES.split(' ').position(|known| known == name).map_or(-1, |position| position as i32 + 1)
}

/// `Signal.handle0`.
pub fn handle(signal: i32, handler: i64) -> i64 {
    let is_shutdown = SHUTDOWN.contains(&signal);
    if RESERVED.contains(&signal) || (is_shutdown && jdk().launch.reduce_signals) {
        return REFUSED;
    }
    // A process that was started with such a signal ignored, as by `nohup`, keeps ignoring it.
    if is_shutdown && exchange(signal, None) == Some(libc::SIG_IGN) {
        return libc::SIG_IGN as i64;
    }
    let ours = note as *const () as usize;
    match exchange(signal, Some(if handler == JAVA_HANDLER { ours } else { handler as usize })) {
        Some(previous) if previous == ours => JAVA_HANDLER,
        Some(previous) => previous as i64,
        None => REFUSED,
    }
}

/// Returns whether the signal was one that Java code may raise.
pub fn raise(signal: i32) -> bool {
    let is_unhandled = jdk().launch.reduce_signals || exchange(signal, None) == Some(libc::SIG_IGN);
    // SAFETY: `raise` has no preconditions.
    !(SHUTDOWN.contains(&signal) && is_unhandled) && unsafe { libc::raise(signal) } == 0
}

/// Hands each signal to the library, for as long as the process lives.
pub fn dispatch_forever() -> ! {
    while PENDING.iter().all(|count| count.load(Ordering::SeqCst) == 0) {
        ARRIVED.wait(None);
    }
    let thread = threads::attach_current();
    loop {
        // SAFETY: the thread is attached and not running.
        unsafe { thread.run(|env| dispatch_pending(env).unwrap_or_else(|thrown| report(env, thrown))) };
        ARRIVED.wait(None);
    }
}

fn dispatch_pending(env: &mut Env<'_>) -> Result<()> {
    static DISPATCH: KnownMethod = KnownMethod::new("jdk/internal/misc/Signal", "dispatch", "(I)V");
    if env.current_thread().is_none() {
        threads::create_object(env, Some(b"Signal Dispatcher"), threads::system_group(env), true)?;
    }
    for (signal, count) in PENDING.iter().enumerate() {
        for _ in 0..count.swap(0, Ordering::SeqCst) {
            if signal as c_int == libc::SIGQUIT {
                if env.blocked(crate::agents::attach::start_if_asked) {
                    continue;
                }
                let text = threads::snapshot::dump(env, false);
                // A closed stream is no reason to stop.
                let _ = env.blocked(|| writeln!(std::io::stdout(), "{text}"));
            } else {
                DISPATCH.call(env, &[(signal as i32).into()])?;
            }
        }
    }
    Ok(())
}

fn report(env: &mut Env<'_>, thrown: ijen_runtime::Thrown) {
    eprintln!("Warning: {} was thrown while dispatching a signal to its handler", env.catch(thrown).class(env));
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_have_the_systems_numbers() {
        let numbers = ["HUP", "TERM", "CLD", "WINCH", "SYS", "NONE"].map(super::number);
        assert_eq!(numbers, [libc::SIGHUP, libc::SIGTERM, libc::SIGCHLD, libc::SIGWINCH, libc::SIGSYS, -1]);
    }
}
