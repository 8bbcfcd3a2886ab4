//! The methods that wait to be optimised, and the thread that takes the hottest first.

use std::fmt;
use std::io::Write;
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

use ijen_classfile::mutf8;
use ijen_jit::{Bailout, CompiledCode, Features, Request};
use ijen_runtime::{Env, Method, Thread, vm};
use parking_lot::{Condvar, Mutex};

use super::history::Setback;
use super::install::{Bindings, install};
use super::oracle::Oracle;
use crate::method_data::MethodData;

/// The parser recurses once for each level of inlining.
const STACK_SIZE: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub struct Task {
    pub method: &'static Method,
    pub osr_bci: Option<u32>,
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}::{}", self.method.class(), mutf8::to_str(self.method.name()))?;
        self.osr_bci.map_or(Ok(()), |bci| write!(formatter, " @ {bci}"))
    }
}

impl Task {
    /// A line for `-XX:+PrintCompilation`.
    pub fn log(self, event: fmt::Arguments<'_>) {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        if vm().options.print_compilation {
            let size = self.method.code().map_or(0, |code| code.bytecode().len());
            // A closed pipe must not stop the program.
            let _ = writeln!(std::io::stdout(), "{:7} {self} ({size} bytes)  {event}", START.elapsed().as_millis());
        }
    }
}

struct Queue {
    /// Each with how often it has been asked for.
    waiting: Vec<(Task, u32)>,
    current: Option<Task>,
}

impl Queue {
    fn has(&self, task: Task) -> bool {
        self.current == Some(task) || self.waiting.iter().any(|entry| entry.0 == task)
    }
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: Vec::new(), current: None });
static ADDED: Condvar = Condvar::new();
static FINISHED: Condvar = Condvar::new();

pub fn add(env: &mut Env<'_>, task: Task) {
    static START: Once = Once::new();
    START.call_once(|| {
        let thread = std::thread::Builder::new().name("Ijen compiler".into()).stack_size(STACK_SIZE);
        thread
            .spawn(serve)
            .unwrap_or_else(|error| ijen_runtime::fatal(format_args!("cannot start the compiler: {error}")));
    });
    let mut queue = QUEUE.lock();
    if let Some((_, heat)) = queue.waiting.iter_mut().find(|entry| entry.0 == task) {
        *heat += 1;
    } else if queue.current != Some(task) {
        queue.waiting.push((task, 1));
        ADDED.notify_one();
    }
    drop(queue);
    if vm().options.wait_for_compiler || vm().options.compile_at_once {
        env.blocked(|| FINISHED.wait_while(&mut QUEUE.lock(), |queue| queue.has(task)));
    }
}

pub fn forget_unloaded() {
    QUEUE.lock().waiting.retain(|entry| !entry.0.method.class().is_unloaded());
}

/// Takes the hottest task, with an oracle that keeps its class loaded.
fn begin(env: &mut Env<'_>) -> Option<(Task, Oracle)> {
    let mut queue = QUEUE.lock();
    let hottest = (0..queue.waiting.len()).rev().max_by_key(|&position| queue.waiting[position].1)?;
    let (task, _) = queue.waiting.remove(hottest);
    let history = &MethodData::of(task.method).optimized;
    queue.current = Some(task).filter(|task| history.needs(task.osr_bci));
    // SAFETY: `serve` asks the oracle only between its runs.
    Some((queue.current?, unsafe { Oracle::new(env, task.method, history.temper()) }))
}

fn finish(env: &Env<'_>, task: Task, oracle: Oracle, compiled: Result<CompiledCode, Bailout>, time: Duration) {
    let history = &MethodData::of(task.method).optimized;
    let size = compiled.as_ref().map_or(0, |compiled| compiled.code.len());
    let (classes, methods) = (oracle.classes.keys(), oracle.methods.keys());
    let bindings = Bindings { classes, methods, objects: oracle.objects.release(env) };
    match compiled.and_then(|compiled| install(env, task, compiled, bindings)) {
        Ok(true) => task.log(format_args!("compiled to {size} bytes in {} us", time.as_micros())),
        Ok(false) => {
            history.count_setback(Setback::Recurring);
            task.log(format_args!("dropped: an assumption has failed"));
        }
        Err(Bailout(why)) => {
            history.refuse(task.osr_bci);
            task.log(format_args!("not compiled: {why}"));
        }
    }
    QUEUE.lock().current = None;
}

fn serve() {
    let (thread, features) = (Thread::new(None), Features::of_this_processor());
    thread.attach();
    loop {
        ADDED.wait_while(&mut QUEUE.lock(), |queue| queue.waiting.is_empty());
        // SAFETY: this is the current thread, and it is not running.
        if let Some((task, oracle)) = unsafe { thread.run(begin) } {
            let request = Request { method: oracle.method_id(task.method), osr_bci: task.osr_bci, features };
            let start = Instant::now();
            let compiled = ijen_jit::compile(&oracle, &request);
            // SAFETY: as above.
            unsafe { thread.run(|env| finish(env, task, oracle, compiled, start.elapsed())) };
        }
        FINISHED.notify_all();
    }
}
