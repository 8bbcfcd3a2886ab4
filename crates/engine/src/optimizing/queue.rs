//! The methods that wait to be optimised, and the thread that takes the hottest first.

use std::fmt;
use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ijen_classfile::mutf8;
use ijen_jit::{Bailout, CompiledCode, Request};
use ijen_runtime::{Env, Method, Thread, vm};
use parking_lot::{Condvar, Mutex};

use super::history::Setback;
use super::install::{Refusal, install};
use super::oracle::Oracle;
use super::{registry, stored};
use crate::method_data::MethodData;
use crate::recall;

/// The parser recurses once for each level of inlining.
const STACK_SIZE: usize = 16 << 20;
const MAX_WORKERS: usize = 8;
const LULL: Duration = Duration::from_secs(2);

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
    /// What is to be compiled for the next run, the last first.
    for_later: Vec<Task>,
    /// The threads that are working through that.
    busy_for_later: usize,
    /// Whether the thread has started.
    is_served: bool,
}

impl Queue {
    fn has(&self, task: Task) -> bool {
        self.current == Some(task) || self.waiting.iter().any(|entry| entry.0 == task)
    }
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    waiting: Vec::new(),
    current: None,
    for_later: Vec::new(),
    busy_for_later: 0,
    is_served: false,
});
static ADDED: Condvar = Condvar::new();
static FINISHED: Condvar = Condvar::new();

fn spawn(work: fn(&'static Thread)) -> std::io::Result<()> {
    let builder = std::thread::Builder::new().name("Ijen compiler".into()).stack_size(STACK_SIZE);
    let attached = move || {
        let thread = Thread::new(None);
        thread.attach();
        thread.outlast_the_program();
        work(thread);
    };
    builder.spawn(attached).map(drop)
}

pub fn add(env: &mut Env<'_>, task: Task) {
    let mut queue = QUEUE.lock();
    queue.is_served = queue.is_served || spawn(serve).is_ok();
    if !queue.is_served {
        // The process has run out of threads. Baseline code goes on, and will ask again.
        return;
    }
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
    let mut queue = QUEUE.lock();
    queue.waiting.retain(|entry| !entry.0.method.class().is_unloaded());
    queue.for_later.retain(|task| !task.method.class().is_unloaded());
}

/// Takes the hottest task.
fn take_hottest() -> Option<Task> {
    let mut queue = QUEUE.lock();
    let hottest = (0..queue.waiting.len()).rev().max_by_key(|&position| queue.waiting[position].1)?;
    let (task, _) = queue.waiting.remove(hottest);
    queue.current = Some(task).filter(|task| MethodData::of(task.method).optimized.needs(task.osr_bci));
    queue.current
}

fn finish(
    env: &Env<'_>,
    task: Task,
    oracle: Oracle,
    compiled: Result<CompiledCode, Bailout>,
    is_for_now: bool,
    time: Duration,
) {
    let history = &MethodData::of(task.method).optimized;
    let (tables, manifest) = oracle.finish(env, compiled.as_ref().ok());
    let outcome = compiled.and_then(|compiled| {
        let (size, record) = (compiled.code.len(), manifest.map(|manifest| stored::encode(&manifest, &compiled)));
        let mut registry = registry::lock(env);
        if !is_for_now && task.osr_bci.is_none() {
            history.main_size.store(compiled.main_size, Relaxed);
        }
        match if is_for_now { install(env, &mut registry, task, compiled, tables, None) } else { Ok(()) } {
            Ok(()) => {
                record.into_iter().for_each(|record| recall::keep(task, record));
                task.log(format_args!("compiled to {size} bytes in {} us", time.as_micros()));
            }
            Err(Refusal::NoRoom) => return Err(Bailout("the code space is full")),
            Err(Refusal::NotYet | Refusal::Stale) => {
                history.count_setback(Setback::Recurring);
                task.log(format_args!("dropped: an assumption has failed"));
            }
        }
        Ok(())
    });
    if let Err(Bailout(why)) = outcome {
        history.refuse(task.osr_bci);
        task.log(format_args!("not compiled: {why}"));
    }
}

/// Compiles the task that `take` gives, and returns whether there was one.
fn compile_next(thread: &'static Thread, take: fn() -> Option<Task>, is_for_now: bool) -> bool {
    let begin = |env: &mut Env<'_>| {
        let task = take()?;
        // SAFETY: the oracle is asked only between this thread's runs.
        Some((task, unsafe { Oracle::new(env, task.method, MethodData::of(task.method).optimized.temper()) }))
    };
    // SAFETY: this is the current thread, and it is not running.
    let Some((task, oracle)) = (unsafe { thread.run(begin) }) else { return false };
    let features = super::features();
    let (request, start) =
        (Request { method: oracle.method_id(task.method), osr_bci: task.osr_bci, features }, Instant::now());
    let compiled = ijen_jit::compile(&oracle, &request);
    // SAFETY: as above.
    unsafe { thread.run(|env| finish(env, task, oracle, compiled, is_for_now, start.elapsed())) };
    true
}

fn serve(thread: &'static Thread) {
    loop {
        // While there is code to save, the thread wakes now and then.
        if recall::has_news() {
            ADDED.wait_while_for(&mut QUEUE.lock(), |queue| queue.waiting.is_empty(), LULL);
        } else {
            ADDED.wait_while(&mut QUEUE.lock(), |queue| queue.waiting.is_empty());
        }
        compile_next(thread, take_hottest, true);
        QUEUE.lock().current = None;
        FINISHED.notify_all();
        // SAFETY: this is the current thread, and it is not running.
        unsafe { thread.run(recall::save_if_due) };
    }
}

/// Compiles `tasks` for the cache alone, in order and on all processors, until `deadline`. Returns whether all were begun.
pub fn compile_for_later(env: &mut Env<'_>, mut tasks: Vec<Task>, deadline: Instant) -> bool {
    fn work(thread: &'static Thread) {
        while compile_next(thread, || QUEUE.lock().for_later.pop(), false) {}
        QUEUE.lock().busy_for_later -= 1;
        FINISHED.notify_all();
    }
    tasks.reverse();
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS).min(tasks.len());
    let mut queue = QUEUE.lock();
    queue.waiting.clear();
    queue.for_later = tasks;
    queue.busy_for_later += (0..workers).filter(|_| spawn(work).is_ok()).count();
    drop(queue);
    env.blocked(|| {
        let mut queue = QUEUE.lock();
        FINISHED.wait_while_until(&mut queue, |queue| queue.busy_for_later > 0, deadline);
        std::mem::take(&mut queue.for_later).is_empty()
    })
}
