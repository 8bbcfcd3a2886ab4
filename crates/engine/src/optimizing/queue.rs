//! The methods that wait to be optimised, and the thread that takes the hottest first.

use std::collections::VecDeque;
use std::fmt;
use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ijen_classfile::mutf8;
use ijen_jit::{Bailout, CompiledCode, Request};
use ijen_runtime::{Env, Method, Thread, limits, vm};
use parking_lot::{Condvar, Mutex};

use super::history::Setback;
use super::install::{Refusal, Source, install};
use super::oracle::Oracle;
use super::tailoring::Sampler;
use super::{registry, stored};
use crate::method_data::MethodData;
use crate::recall;

/// The parser recurses once for each level of inlining.
const STACK_SIZE: usize = 16 << 20;
const MAX_WORKERS: usize = 8;
/// What a large compilation may take.
const WORKER_BYTES: usize = 24 << 20;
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

/// What code is compiled for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    ThisRunAndLater,
    Later,
    /// See [`super::tailoring`].
    ThisRunAlone,
}

struct Queue {
    /// Each with how often it has been asked for.
    waiting: Vec<(Task, u32)>,
    current: Option<Task>,
    /// What is taken when nothing else waits.
    for_tailoring: VecDeque<Task>,
    /// What is to be compiled for the next run, the last first.
    for_later: Vec<Task>,
    /// The threads that are working through that.
    busy_for_later: usize,
    /// Whether the thread has started.
    is_served: bool,
}

impl Queue {
    fn start(&mut self) -> bool {
        self.is_served = self.is_served || spawn(serve).is_ok();
        self.is_served
    }

    fn is_idle(&mut self) -> bool {
        self.waiting.is_empty() && self.for_tailoring.is_empty()
    }

    fn has(&self, task: Task) -> bool {
        self.current == Some(task) || self.waiting.iter().any(|entry| entry.0 == task)
    }
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    waiting: Vec::new(),
    current: None,
    for_tailoring: VecDeque::new(),
    for_later: Vec::new(),
    busy_for_later: 0,
    is_served: false,
});
/// For each compiler thread, an address in the arena that `malloc` has given it.
static ARENAS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static ADDED: Condvar = Condvar::new();
static FINISHED: Condvar = Condvar::new();

fn spawn(work: fn(&'static Thread)) -> std::io::Result<()> {
    let builder = std::thread::Builder::new().name("Ijen compiler".into()).stack_size(STACK_SIZE);
    let attached = move || {
        ARENAS.lock().push(std::ptr::from_ref(&*std::hint::black_box(Box::new(0u8))).addr());
        let thread = Thread::new(None);
        thread.attach();
        thread.outlast_the_program();
        work(thread);
    };
    builder.spawn(attached).map(drop)
}

pub fn arenas() -> Vec<usize> {
    ARENAS.lock().clone()
}

/// For a run that may be long, although all its code has come from the cache.
pub fn start_compiler() {
    QUEUE.lock().start();
}

pub fn add_for_tailoring(task: Task) {
    QUEUE.lock().for_tailoring.push_back(task);
    ADDED.notify_one();
}

pub fn add(env: &mut Env<'_>, task: Task) {
    let mut queue = QUEUE.lock();
    if !queue.start() {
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
    queue.for_tailoring.retain(|task| !task.method.class().is_unloaded());
    queue.for_later.retain(|task| !task.method.class().is_unloaded());
}

/// Takes the hottest task.
fn take_next() -> Option<(Task, Purpose)> {
    let mut queue = QUEUE.lock();
    let history = |task: &Task| &MethodData::of(task.method).optimized;
    let Some(hottest) = (0..queue.waiting.len()).rev().max_by_key(|&position| queue.waiting[position].1) else {
        let task = queue.for_tailoring.pop_front().filter(|task| history(task).start(task.osr_bci).is_some())?;
        return Some((task, Purpose::ThisRunAlone));
    };
    let (task, _) = queue.waiting.remove(hottest);
    queue.current = Some(task).filter(|task| history(task).needs(task.osr_bci));
    queue.current.map(|task| (task, Purpose::ThisRunAndLater))
}

fn finish(env: &mut Env<'_>, task: Task, oracle: Oracle, compiled: Result<CompiledCode, Bailout>, time: Duration) {
    let (history, purpose) = (&MethodData::of(task.method).optimized, oracle.purpose);
    let is_tailored = purpose == Purpose::ThisRunAlone;
    let (tables, manifest) = oracle.finish(env, compiled.as_ref().ok());
    let outcome = compiled.and_then(|compiled| {
        let (size, record) = (compiled.code.len(), manifest.map(|manifest| stored::encode(&manifest, &compiled)));
        let mut registry = registry::lock(env);
        let installed = match purpose {
            Purpose::Later if task.osr_bci.is_none() => {
                history.main_size.store(compiled.main_size, Relaxed);
                Ok(())
            }
            Purpose::Later => Ok(()),
            // The code that was hot has lost a bet since, and this may have made the same.
            Purpose::ThisRunAlone if history.start(task.osr_bci).is_none() => Err(Refusal::Stale),
            _ => install(env, &mut registry, task, compiled, tables, Source::Compiler { is_tailored }),
        };
        match installed {
            Ok(()) => {
                record.into_iter().for_each(|record| recall::keep(task, record));
                let what = if is_tailored { "tailored" } else { "compiled" };
                task.log(format_args!("{what} to {size} bytes in {} us", time.as_micros()));
            }
            Err(Refusal::NoRoom) => return Err(Bailout("the code space is full")),
            Err(Refusal::NotYet | Refusal::Stale) => {
                history.count_setback(if is_tailored { Setback::Blameless } else { Setback::Recurring });
                task.log(format_args!("dropped: an assumption has failed"));
            }
        }
        Ok(())
    });
    if let Err(Bailout(why)) = outcome {
        (!is_tailored).then(|| history.refuse(task.osr_bci));
        task.log(format_args!("not compiled: {why}"));
    } else if is_tailored {
        registry::leave_replaced_loops(env);
    }
}

/// Compiles the task that `take` gives, and returns whether there was one.
fn compile_next(thread: &'static Thread, take: fn() -> Option<(Task, Purpose)>) -> bool {
    let begin = |env: &mut Env<'_>| {
        let (task, purpose) = take()?;
        // SAFETY: the oracle is asked only between this thread's runs.
        Some((task, unsafe { Oracle::new(env, task.method, purpose) }))
    };
    // SAFETY: this is the current thread, and it is not running.
    let Some((task, oracle)) = (unsafe { thread.run(begin) }) else { return false };
    let request = Request {
        method: oracle.method_id(task.method),
        osr_bci: task.osr_bci,
        features: super::features(),
        is_hottest: oracle.purpose == Purpose::ThisRunAlone,
    };
    let start = Instant::now();
    let compiled = crate::tiering::timed(|| ijen_jit::compile(&oracle, &request));
    // SAFETY: as above.
    unsafe { thread.run(|env| finish(env, task, oracle, compiled, start.elapsed())) };
    true
}

fn serve(thread: &'static Thread) {
    let mut sampler = Sampler::new();
    loop {
        // While there is code to save, the thread wakes now and then.
        let save_at = recall::has_news().then(|| Instant::now() + LULL);
        match save_at.into_iter().chain(sampler.as_ref().map(Sampler::next_tick)).min() {
            Some(deadline) => _ = ADDED.wait_while_until(&mut QUEUE.lock(), Queue::is_idle, deadline),
            None => ADDED.wait_while(&mut QUEUE.lock(), Queue::is_idle),
        }
        sampler.iter_mut().for_each(Sampler::tick_if_due);
        compile_next(thread, take_next);
        QUEUE.lock().current = None;
        FINISHED.notify_all();
        // SAFETY: this is the current thread, and it is not running.
        unsafe { thread.run(recall::save_if_due) };
    }
}

/// Compiles `tasks` for the cache alone, in order and on all processors, until `deadline`. Returns whether all were begun.
pub fn compile_for_later(env: &mut Env<'_>, mut tasks: Vec<Task>, deadline: Instant) -> bool {
    fn work(thread: &'static Thread) {
        while compile_next(thread, || QUEUE.lock().for_later.pop().map(|task| (task, Purpose::Later))) {}
        QUEUE.lock().busy_for_later -= 1;
        FINISHED.notify_all();
    }
    tasks.reverse();
    let workers = limits::limits().processors.get().min(MAX_WORKERS).min(tasks.len());
    let workers = (1..=workers).rfind(|count| limits::has_spare(count * WORKER_BYTES)).unwrap_or(0);
    let mut queue = QUEUE.lock();
    queue.waiting.clear();
    queue.for_tailoring.clear();
    queue.for_later = tasks;
    queue.busy_for_later += (0..workers).filter(|_| spawn(work).is_ok()).count();
    drop(queue);
    env.blocked(|| {
        let mut queue = QUEUE.lock();
        FINISHED.wait_while_until(&mut queue, |queue| queue.busy_for_later > 0, deadline);
        std::mem::take(&mut queue.for_later).is_empty()
    })
}
