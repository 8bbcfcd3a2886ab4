//! When a method moves up a tier.
//!
//! Each method has one countdown, which its calls and loop trips run down. When it runs out in the interpreter, the
//! running thread compiles baseline code and goes there. When it runs out in baseline code, the optimiser is asked.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ijen_runtime::execution::code::{Code, CodeKind};
use ijen_runtime::execution::{Activation, Frame};
use ijen_runtime::{Class, CompileAction, Env, Method, Tiers, vm};

use crate::method_data::MethodData;
use crate::optimizing::{self, Task};
use crate::recall::{self, Recalled};
use crate::transfer::Transfer;
use crate::{eviction, x64};

/// What a call takes off the countdown. A loop trip takes one.
pub const CALL_WEIGHT: i32 = 4;
/// About where interpreting has cost as much as compiling baseline code does.
const BASELINE_AFTER: i32 = 100 * CALL_WEIGHT;
/// For a method that was warm in an earlier run.
pub const BASELINE_AGAIN_AFTER: i32 = 2 * CALL_WEIGHT;
/// For one that only just was.
pub const BASELINE_RELUCTANTLY_AFTER: i32 = 4 * BASELINE_AFTER;
/// How often code from the cache is refused before baseline code is made to bridge the wait.
const REFUSALS_BEFORE_BASELINE: u32 = 6;
const OPTIMIZE_AFTER: i32 = 4000 * CALL_WEIGHT;
/// How long baseline code runs between looks at a method that is already hot.
const RECHECK_AFTER: i32 = 2000 * CALL_WEIGHT;
/// How many such looks must find the same call still looping before its loop is compiled.
const LOOKS_BEFORE_OSR: u32 = 3;
const NEVER: i32 = i32::MAX;

static COMPILATION_NANOSECONDS: AtomicU64 = AtomicU64::new(0);

/// Runs a compiler.
pub fn timed<R>(compile: impl FnOnce() -> R) -> R {
    let (start, result) = (Instant::now(), compile());
    COMPILATION_NANOSECONDS.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
    result
}

pub fn compilation_time() -> Duration {
    Duration::from_nanos(COMPILATION_NANOSECONDS.load(Relaxed))
}

/// Tells one long call from many short ones.
#[derive(Default)]
pub struct LoopWatch {
    invocations: AtomicU32,
    looks: AtomicU32,
}

impl LoopWatch {
    fn is_stuck(&self, invocations: u32) -> bool {
        let is_same_call = self.invocations.swap(invocations, Relaxed) == invocations;
        let looks = if is_same_call { self.looks.load(Relaxed).saturating_add(1) } else { 0 };
        self.looks.store(looks, Relaxed);
        looks >= LOOKS_BEFORE_OSR
    }
}

/// Gives each method of a class its first entry.
pub fn prepare(class: &'static Class) {
    let (interpreter, shortcuts) = (x64::interpreter(), x64::shortcuts_of(class));
    let countdown = if vm().options.compile_at_once { 0 } else { BASELINE_AFTER };
    for method in class.methods() {
        let entry = shortcuts.and_then(|shortcut| shortcut(method)).unwrap_or_else(|| match method.access() {
            access if access.is_native() => interpreter.native_entry,
            access if access.is_abstract() => x64::abstract_entry(),
            _ => interpreter.entry,
        });
        method.countdown().store(countdown, Relaxed);
        method.set_entry(entry);
    }
    recall::prepare(class);
}

/// Counts a call of a native method that has a C function, and gives a hot one an entry for its signature.
pub fn on_c_call(method: &Method) {
    let left = method.countdown().load(Relaxed);
    method.countdown().store(if left > 0 { left - CALL_WEIGHT } else { i32::MAX }, Relaxed);
    if left <= 0 && may_compile(method) && vm().library.runs_in_c(method) {
        method.replace_entry(x64::interpreter().native_entry, x64::jni_entry(method));
    }
}

/// Whether the command line lets `method` be compiled.
pub fn may_compile(method: &Method) -> bool {
    let options = &vm().options;
    let matches = |action| {
        let commands = options.compile_commands.iter().filter(move |command| command.action == action);
        commands.map(|command| command.matches(method.class().name(), method.name()))
    };
    options.tiers != Tiers::Interpreter
        && !matches(CompileAction::Exclude).any(|found| found)
        && matches(CompileAction::CompileOnly).reduce(|a, b| a || b).unwrap_or(true)
}

fn baseline_code(method: &'static Method) -> Option<&'static Code> {
    let compile = || {
        let profile = MethodData::of(method).profile();
        let code = timed(|| x64::compile_baseline(method, profile))?;
        method.profile.store(profile.address(), Relaxed);
        method.countdown().store(if vm().options.tiers == Tiers::Baseline { NEVER } else { OPTIMIZE_AFTER }, Relaxed);
        // A method with a shortcut keeps it, and optimised code may have come first.
        method.replace_entry(x64::interpreter().entry, code.start());
        Some(code)
    };
    let code = may_compile(method).then(|| {
        let mut code = MethodData::of(method).baseline.lock();
        *code = code.or_else(compile);
        *code
    });
    let code = code.flatten();
    if code.is_none() {
        method.countdown().store(NEVER, Relaxed);
    }
    code
}

/// Sends calls back to the lower tiers, which look at the method again once they have seen more of it.
pub fn fall_back(method: &'static Method) {
    let baseline = MethodData::existing(method).and_then(MethodData::baseline_code);
    method.countdown().store(if baseline.is_some() { RECHECK_AFTER } else { BASELINE_AFTER }, Relaxed);
    method.set_entry(baseline.map_or(x64::interpreter().entry, Code::start));
}

/// Sends the calls that go to `code` back to the interpreter.
pub fn forget_baseline(method: &Method, code: &Code) {
    method.countdown().store(BASELINE_AFTER, Relaxed);
    method.replace_entry(code.start(), x64::interpreter().entry);
}

/// Returns whether the optimiser is in use.
fn restart_countdown(method: &Method) -> bool {
    let is_optimizing = vm().options.tiers == Tiers::Optimizing;
    method.countdown().store(if is_optimizing { RECHECK_AFTER } else { NEVER }, Relaxed);
    is_optimizing
}

/// The countdown has run out on entry to the top frame, which holds nothing but its arguments.
pub fn on_entry(env: &mut Env<'_>, frame: &Frame) -> Option<Transfer> {
    let method = frame.unoptimized()?.method;
    let options = &vm().options;
    eviction::make_room(env);
    let is_interpreted = matches!(frame.code.kind, CodeKind::Interpreter);
    match recall::code_for(env, Task { method, osr_bci: None }) {
        Recalled::Installed => return Some(Transfer::call_again(frame, method)),
        Recalled::Later(refusals) => {
            if refusals >= REFUSALS_BEFORE_BASELINE {
                baseline_code(method);
            }
            method.countdown().store(CALL_WEIGHT << refusals >> 1, Relaxed);
            return None;
        }
        Recalled::Nothing => {}
    }
    let running = if is_interpreted {
        let start = baseline_code(method)?.start();
        if options.compile_at_once && options.tiers == Tiers::Optimizing {
            optimizing::request(env, method, None);
        }
        if method.entry() != start && Code::containing(method.entry()).is_some_and(is_shortcut) {
            restart_countdown(method);
            return None;
        }
        x64::interpreter().entry
    } else {
        if restart_countdown(method) {
            optimizing::request(env, method, None);
        }
        frame.code.start()
    };
    (method.entry() != running).then(|| Transfer::call_again(frame, method))
}

fn is_shortcut(code: &Code) -> bool {
    matches!(code.kind, CodeKind::Stubs)
}

/// The top frame is at a loop header, and its countdown has run out or it is interpreted and need not be.
pub fn on_loop(env: &mut Env<'_>, frame: &Frame) -> Option<Transfer> {
    let Activation { method, bci } = frame.unoptimized()?;
    eviction::make_room(env);
    if let CodeKind::Interpreter = frame.code.kind {
        return Some(Transfer::into_baseline_loop(frame, baseline_code(method)?, bci));
    }
    if !restart_countdown(method) {
        return None;
    }
    let data = MethodData::of(method);
    let invocations = data.profile().invocations_in_this_run();
    let is_new = |env: &mut Env<'_>, osr_bci| recall::code_for(env, Task { method, osr_bci }) == Recalled::Nothing;
    if invocations > 1 && is_new(env, None) {
        optimizing::request(env, method, None);
    }
    if is_new(env, Some(bci)) && data.loop_watch.is_stuck(invocations) && optimizing::osr_entry(method, bci).is_none() {
        optimizing::request(env, method, Some(bci));
    }
    let entry = optimizing::osr_entry(method, bci)?;
    // The next frame to come this way should not have to wait as long.
    method.countdown().store(CALL_WEIGHT * 8, Relaxed);
    Some(Transfer::into_optimized_loop(frame, entry))
}
