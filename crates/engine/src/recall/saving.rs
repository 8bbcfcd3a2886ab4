//! Writing what this run has learned, and compiling what it shows would pay in the next.

use std::time::{Duration, Instant};

use hashbrown::HashSet;
use ijen_cache::{Pack, PackWriter};
use ijen_runtime::execution::Outcome;
use ijen_runtime::{Class, Env, vm};
use parking_lot::Mutex;

use super::{BARELY_WARM, PROFILE, STORE, Store, address, code_address, groups_of, outcome_address};
use crate::method_data::{self, MethodData};
use crate::optimizing::{self, Task};

/// A record goes once its class has not been loaded by this many of the runs that wrote the pack.
const MAX_AGE: u32 = 12;
/// Steps of baseline code in one run, below which finding and installing code costs about what it saves.
const MIN_STEPS: u64 = 600;
/// What a step of baseline code takes more than one of optimised code.
const STEP_SAVING: Duration = Duration::from_nanos(4);
/// A method whose code has been made for this many runs is not one that more compiling helps.
const MAX_COMPILATIONS: u8 = 4;
/// Fewer new outcomes than this do not pay for writing the pack.
const MIN_NEW_OUTCOMES: usize = 50;
const FIRST_SAVE_AFTER: Duration = Duration::from_secs(10);

const LEAST_BUDGET: Duration = Duration::from_millis(50);
const MOST_BUDGET: Duration = Duration::from_secs(2);

impl Store {
    fn has_code(&self, task: Task) -> bool {
        code_address(task).is_some_and(|(group, item)| match self.news.lock().get(&(group, item)) {
            Some(news) => news.is_some(),
            None => self.has((group, item)),
        })
    }

    /// The methods that are worth optimising for the next run, the best first, and the time that it would save.
    fn nominees(&self, env: &Env<'_>) -> (Vec<Task>, Duration) {
        let mut nominees = Vec::new();
        for method in method_data::warm_methods(env).into_iter().filter(|method| method.class().key().is_lasting()) {
            let (data, task) = (MethodData::of(method), Task { method, osr_bci: None });
            let Some(profile) = data.existing_profile() else { continue };
            let steps = profile.steps_in_this_run();
            let is_promising = profile.compilations() < MAX_COMPILATIONS && data.optimized.is_compilable();
            if steps >= MIN_STEPS && profile.invocations() > 1 && is_promising && !self.has_code(task) {
                nominees.push((
                    task,
                    steps,
                    steps * 1000 / (100 + method.code().map_or(0, |it| it.bytecode().len())) as u64,
                ));
            }
        }
        nominees.sort_unstable_by_key(|nominee| std::cmp::Reverse(nominee.2));
        let steps: u64 = nominees.iter().map(|nominee| nominee.1).sum();
        (nominees.into_iter().map(|nominee| nominee.0).collect(), STEP_SAVING * steps.min(u32::MAX.into()) as u32)
    }

    /// `unfinished` counts the runs in a row that have run out of time for compiling. It is kept as the pack's note.
    fn save(&self, env: &mut Env<'_>, unfinished: u32, is_last: bool) {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = env.blocked(|| ONE_AT_A_TIME.lock());
        if !ijen_runtime::limits::has_spare(ijen_runtime::classes::class_counts().bytes) {
            return;
        }
        if env.scope(|env| self.write(env, unfinished)) && !is_last {
            env.blocked(|| {
                let written = Pack::open(&self.cache, self.name);
                *self.pack.write() = written;
            });
        }
    }

    /// Returns whether there is a new pack.
    fn write(&self, env: &mut Env<'_>, unfinished: u32) -> bool {
        let news = std::mem::take(&mut *self.news.lock());
        let mut writer = PackWriter::default();
        for method in method_data::warm_methods(env) {
            let profile = MethodData::of(method).existing_profile();
            if let Some(((group, item), profile)) = address(method, PROFILE).zip(profile) {
                let was_compiled = code_address(Task { method, osr_bci: None })
                    .is_some_and(|it| matches!(news.get(&it), Some(Some(_))));
                let record =
                    borsh::to_vec(&profile.to_stored(env, was_compiled)).expect("a vector takes any number of bytes");
                writer.insert(
                    group,
                    item,
                    if profile.steps_in_this_run() < MIN_STEPS { BARELY_WARM } else { 0 },
                    record,
                );
            }
        }
        let outcomes = std::mem::take(&mut *self.outcomes.lock());
        outcomes.into_iter().for_each(|((group, item), evidence)| writer.insert(group, item, 0, evidence));
        let mut loaded: HashSet<_> = Class::all(env).into_iter().flat_map(groups_of).collect();
        for (&key, origin) in self.origins.lock().iter() {
            let (group, item) = outcome_address(Outcome::Inflating(origin.key));
            loaded.insert(group);
            if let Some(class) = Class::with_key(env, key).filter(|_| !self.has((group, item))) {
                // The handle keeps the class loaded while its bytes are written.
                class.mirror(env);
                writer.insert_joined(group, item, 0, origin.length.to_le_bytes().into(), class.image().bytes());
            }
        }
        env.blocked(|| {
            let pack = self.pack.read();
            for entry in pack.entries().iter().filter(|entry| !news.contains_key(&(entry.group, entry.item))) {
                let age = if loaded.contains(&entry.group) { 0 } else { (entry.tag & !BARELY_WARM) + 1 };
                if age <= MAX_AGE {
                    writer.keep(entry, age | entry.tag & BARELY_WARM);
                }
            }
            for ((group, item), record) in news {
                record.into_iter().for_each(|record| writer.insert(group, item, 0, record));
            }
            writer.publish(&pack, &self.cache, self.name, unfinished).is_ok()
        })
    }
}

/// For a program that runs long. The time between saves grows with the time that it has run.
pub fn save_if_due(env: &mut Env<'_>) {
    static LATEST: Mutex<Duration> = Mutex::new(Duration::ZERO);
    let Some(store) = STORE.get() else { return };
    let (now, latest) = (store.opened.elapsed(), *LATEST.lock());
    if now > latest + latest / 2 + FIRST_SAVE_AFTER && !store.news.lock().is_empty() {
        *LATEST.lock() = now;
        store.save(env, 0, false);
    }
}

/// A program that has run before is likely to again, so it gives a share of its time to compiling for that.
pub fn finish(env: &mut Env<'_>) {
    let Some(store) = STORE.get() else { return };
    let (elapsed, (nominees, saving)) = (store.opened.elapsed(), store.nominees(env));
    let (has_run_before, unfinished) = {
        let pack = store.pack.read();
        (pack.exists(), pack.note)
    };
    let will_compile = has_run_before && saving > elapsed / 100;
    let has_news = will_compile
        || !has_run_before
        || !store.news.lock().is_empty()
        || store.outcomes.lock().len() >= MIN_NEW_OUTCOMES;
    if !has_news || !store.cache.is_writable() {
        return;
    }
    // What follows would otherwise come on top of all that the program has needed.
    vm().heap.release_free_memory();
    // Each run that comes back is more reason to expect others.
    let budget = ((elapsed / 2).max(LEAST_BUDGET) * (1 << unfinished.min(3))).min(MOST_BUDGET);
    let is_finished = !will_compile || optimizing::compile_for_later(env, nominees, Instant::now() + budget);
    store.save(env, if is_finished { 0 } else { unfinished.saturating_add(1) }, true);
}
