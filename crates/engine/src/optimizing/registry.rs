//! All installed optimised code and what it relies on. Only this module retires, invalidates or frees any.
//!
//! Code is *retired* when a bet has failed: nothing enters it again, but its other activations go on. It is
//! *invalidated*, with the world stopped, when an assumption breaks: then they deoptimise as their calls return. A
//! collection frees the retired code that no frame is in.
//!
//! In a full collection, only running code keeps more than its literals alive. Other code dies with any object or class.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::{HashMap, HashSet};
use ijen_abi::ObjRef;
use ijen_jit::ObjectId;
use ijen_runtime::classes::ClassKey;
use ijen_runtime::execution::code::Code;
use ijen_runtime::{Class, Env, Loader, Method, Obj, Raw, World, vm};
use parking_lot::{Mutex, MutexGuard};

use super::code::{Installed, OptimizedCode};
use super::hierarchy::Claim;
use super::history::Setback;
use super::install::Reliances;
use crate::method_data::MethodData;
use crate::recall;

/// A young collection looks for code to free once this much more has been retired.
const SWEEP_AFTER: usize = 200;

#[derive(Default)]
pub struct Registry {
    all: Vec<Installed>,
    /// Those that may name young objects.
    young: Vec<Installed>,
    retired_since_sweep: usize,
    claims: HashMap<&'static Class, Vec<(Installed, Claim)>>,
    /// The depths at which a class has had a claim. Other superclasses need no visit.
    claimed_depths: BTreeSet<u32>,
    /// By the identity hash of the call site.
    call_sites: HashMap<i32, Vec<(Installed, ObjectId)>>,
    /// The code that waits for each class to be defined.
    missing_classes: HashMap<ClassKey, Vec<(Installed, ())>>,
    /// By a loader's address and the hash of a name, the class that code expects of it.
    names: HashMap<(usize, u64), Vec<(Installed, ClassKey)>>,
    /// Found to be wrong, and not yet invalidated.
    condemned: Vec<Installed>,
    finalizable: Vec<&'static Class>,
}

/// Held only by a running thread between safepoints, so a thread that has stopped the world can always take it.
static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

pub fn lock<'e>(_: &'e Env<'_>) -> MutexGuard<'e, Registry> {
    REGISTRY.lock()
}

impl Registry {
    pub fn all(&self) -> &[Installed] {
        &self.all
    }

    pub fn holds(&self, class: &'static Class, claim: Claim) -> bool {
        claim.holds(class, &self.finalizable)
    }

    pub fn watch(&mut self, env: &Env<'_>, code: Installed, reliances: Reliances) {
        let Reliances { claims, call_sites, missing_classes, names } = reliances;
        self.claimed_depths.extend(claims.iter().map(|(class, _)| class.depth()));
        claims.into_iter().for_each(|(class, claim)| self.claims.entry(class).or_default().push((code, claim)));
        for id in call_sites {
            let site = code.tables.try_object(env, id).expect("a call site is bound before it is relied on");
            self.call_sites.entry(site.identity_hash()).or_default().push((code, id));
        }
        missing_classes.into_iter().for_each(|key| self.missing_classes.entry(key).or_default().push((code, ())));
        for (loader, name_hash, key) in names {
            self.names.entry((std::ptr::from_ref(loader) as usize, name_hash)).or_default().push((code, key));
        }
        if !code.is_listed_as_young.swap(true, Relaxed) {
            self.young.push(code);
        }
    }

    /// Lets threads enter the code, and no longer any that it replaces.
    pub fn publish(&mut self, code: Installed) {
        self.all.push(code);
        if let Some(replaced) = MethodData::of(code.task.method).optimized.adopt(code) {
            replaced.is_retired.store(true, Relaxed);
            self.retired_since_sweep += 1;
            // A loop may never end, so its frames must leave.
            self.condemned.extend(code.task.osr_bci.map(|_| replaced));
        }
    }

    pub fn retire(&mut self, code: Installed, setback: Setback, why: std::fmt::Arguments<'_>) {
        if !code.is_retired.swap(true, Relaxed) {
            self.retired_since_sweep += 1;
            MethodData::of(code.task.method).optimized.disown(code, setback);
            if code.tables.has_lost_a_reference() {
                recall::offer_again(code.task)
            } else {
                recall::forget(code.task)
            }
            code.task.log(format_args!("made not entrant: {why}"));
        }
    }

    fn broken_by(&self, class: &'static Class) -> Vec<Installed> {
        if class.is_interface() {
            return Vec::new();
        }
        let superclasses = self.claimed_depths.range(..=class.depth()).rev().scan(class, |class, &depth| {
            *class = class.ancestor_at(depth);
            Some(*class)
        });
        let supertypes = superclasses.chain(class.all_interfaces().iter().copied());
        let claims = supertypes.filter_map(|supertype| self.claims.get(supertype)).flatten();
        claims
            .filter(|(code, claim)| !code.is_invalid.load(Relaxed) && !claim.survives(class))
            .map(|entry| entry.0)
            .collect()
    }

    fn still_condemned(&self) -> Vec<Installed> {
        self.condemned.iter().copied().filter(|code| !code.is_invalid.load(Relaxed)).collect()
    }

    fn relying_on(&self, site: Raw<'_>) -> Vec<Installed> {
        let entries = self.call_sites.get(&site.identity_hash()).into_iter().flatten();
        entries
            .filter(|(code, id)| !code.is_invalid.load(Relaxed) && code.tables.object(*id) == site.reference())
            .map(|entry| entry.0)
            .collect()
    }

    fn invalidate_running(&mut self, world: &World) {
        let running = running_code(world);
        for code in self.all.clone().into_iter().filter(|code| running.contains(&code.start)) {
            self.retire(code, Setback::Blameless, format_args!("-XX:+DeoptimizeALot"));
            code.invalidate(world);
        }
    }

    fn sweep(&mut self, world: &World) {
        let dead: Vec<_> = self.all.iter().copied().filter(|code| code.tables.has_lost_a_reference()).collect();
        dead.into_iter()
            .for_each(|code| self.retire(code, Setback::Blameless, format_args!("an object that it names has died")));
        self.retired_since_sweep = 0;
        let running = running_code(world);
        let is_needed = |code: &Installed| !code.is_retired.load(Relaxed) || running.contains(&code.start);
        fn retain<K, T>(lists: &mut HashMap<K, Vec<(Installed, T)>>, is_needed: impl Fn(&Installed) -> bool) {
            lists.retain(|_, list| {
                list.retain(|entry| is_needed(&entry.0));
                !list.is_empty()
            });
        }
        retain(&mut self.claims, is_needed);
        retain(&mut self.call_sites, is_needed);
        retain(&mut self.missing_classes, is_needed);
        retain(&mut self.names, is_needed);
        self.condemned.retain(is_needed);
        self.young.retain(is_needed);
        for code in self.all.extract_if(.., |code| !is_needed(code)) {
            // A map for `perf` cannot say that an address has been reused.
            if !vm().options.perf_map {
                // SAFETY: no frame is in it, nothing enters retired code, and no list has it any more.
                unsafe { code.0.free() };
            }
        }
    }
}

/// The start of each piece of code that has a frame, on a stack or frozen.
pub fn running_code(world: &World) -> HashSet<usize> {
    let mut running = code_on_stacks(world);
    running.extend(Code::with_frozen_frames(world));
    running
}

fn code_on_stacks(world: &World) -> HashSet<usize> {
    world.threads().flat_map(|thread| world.frames(thread)).map(|frame| frame.code.start()).collect()
}

/// Invalidates the code that `find` gives. It asks again once the world has stopped, as code can be freed until then.
fn invalidate(
    env: &mut Env<'_>,
    setback: Setback,
    why: std::fmt::Arguments<'_>,
    find: impl Fn(&Env<'_>, &Registry) -> Vec<Installed>,
) {
    if find(env, &lock(env)).is_empty() {
        return;
    }
    env.stop_the_world(|env, world| {
        let mut registry = lock(env);
        for code in find(env, &registry) {
            registry.retire(code, setback, why);
            code.invalidate(world);
        }
        registry.condemned.retain(|code| !code.is_invalid.load(Relaxed));
    });
}

pub fn class_defined(env: &mut Env<'_>, class: &'static Class) {
    let mut registry = lock(env);
    for (code, ()) in registry.missing_classes.remove(&class.key()).into_iter().flatten() {
        if code.advance(env, &mut registry, Some(class)).is_err() {
            registry.condemned.push(code);
        }
    }
    drop(registry);
    invalidate(env, Setback::Lesson, format_args!("{class} was loaded"), |_, registry| registry.still_condemned());
}

/// Makes the frames in a loop whose code has been replaced deoptimise. They then come to the new code.
pub fn leave_replaced_loops(env: &mut Env<'_>) {
    invalidate(env, Setback::Blameless, format_args!("it has been replaced"), |_, registry| registry.still_condemned());
}

pub fn class_instantiable(env: &mut Env<'_>, class: &'static Class) {
    if class.has_finalizer() {
        lock(env).finalizable.push(class);
    }
    invalidate(env, Setback::Lesson, format_args!("{class} is being initialised"), |_, registry| {
        registry.broken_by(class)
    });
}

pub fn class_named(env: &mut Env<'_>, loader: &Loader, class: &'static Class) {
    let mut registry = lock(env);
    let Some(expecting) = registry.names.remove(&(std::ptr::from_ref(loader) as usize, class.name_hash())) else {
        return;
    };
    registry.condemned.extend(expecting.into_iter().filter(|entry| entry.1 != class.key()).map(|entry| entry.0));
    drop(registry);
    invalidate(env, Setback::Lesson, format_args!("{class} has changed"), |_, registry| registry.still_condemned());
}

pub fn call_site_changed(env: &mut Env<'_>, site: Obj<'_>) {
    invalidate(env, Setback::Recurring, format_args!("a call site has changed"), |env, registry| {
        registry.relying_on(site.raw(env))
    });
}

/// Makes the current thread, which is in `code`, deoptimise as it goes on.
pub fn abandon(env: &mut Env<'_>, code: &'static Code) {
    invalidate(env, Setback::Recurring, format_args!("a memory access has faulted"), |_, _| {
        Some(Installed(code)).filter(|code| !code.is_invalid.load(Relaxed)).into_iter().collect()
    });
}

pub fn classes_redefined(env: &Env<'_>, world: &World, classes: &[&'static Class]) {
    let (mut registry, classes) = (lock(env), classes.iter().copied().collect::<HashSet<_>>());
    for code in registry.all.clone().into_iter().filter(|code| !code.is_invalid.load(Relaxed)) {
        if code.tables.methods().any(|method| classes.contains(method.class().original())) {
            registry.retire(code, Setback::Blameless, format_args!("a class has been redefined"));
            code.invalidate(world);
        }
    }
}

/// Frees all code but that which starts at one of `running`.
pub fn evict(env: &Env<'_>, world: &World, running: &HashSet<usize>) {
    let mut registry = lock(env);
    for code in registry.all.clone().into_iter().filter(|code| !running.contains(&code.start)) {
        registry.retire(code, Setback::Blameless, format_args!("the code space is full"));
    }
    registry.sweep(world);
}

/// No read is hoisted across a call, so only a thread's innermost frame can hold one.
pub fn discard_hoisted_reads(env: &Env<'_>, world: &World, is_affected: &dyn Fn(&Method) -> bool) {
    let mut registry = lock(env);
    let innermost = world.threads().filter_map(|thread| world.frames(thread).next());
    for code in innermost.filter(|frame| OptimizedCode::of(frame.code).is_some()).map(|frame| Installed(frame.code)) {
        if !code.is_invalid.load(Relaxed) && code.tables.methods().any(is_affected) {
            registry.retire(code, Setback::Lesson, format_args!("what it has read may have changed"));
            code.invalidate(world);
        }
    }
}

pub fn visit_code_constants(world: &World, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
    if includes_old {
        return visit_all(world, true, visit);
    }
    REGISTRY.lock().young.iter().for_each(|code| code.tables.visit_references([true, true], visit));
}

pub fn visit_weak_code_constants(world: &World, visit: &mut dyn FnMut(&mut ObjRef)) {
    visit_all(world, false, visit);
}

fn visit_all(world: &World, is_strong: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
    let (registry, running) = (REGISTRY.lock(), code_on_stacks(world));
    for code in &registry.all {
        let is_running = running.contains(&code.start) || code.0.has_outgrown_keeper();
        code.tables.visit_references([is_strong, is_running == is_strong], visit);
    }
}

pub fn classes_unloaded(env: &Env<'_>, world: &World) {
    super::queue::forget_unloaded();
    let mut registry = lock(env);
    registry.finalizable.retain(|class| !class.is_unloaded());
    registry.sweep(world);
}

pub fn after_collection(env: &Env<'_>, world: &World, has_changed_old: bool) {
    let mut registry = lock(env);
    if !registry.all.is_empty() {
        super::start_compiler();
    }
    if vm().options.deoptimize_a_lot {
        registry.invalidate_running(world);
    }
    if has_changed_old || registry.retired_since_sweep >= SWEEP_AFTER {
        registry.sweep(world);
    }
    if has_changed_old { &registry.all } else { &registry.young }.iter().for_each(|code| code.update_objects(world));
    let is_old = |code: &mut Installed| !code.tables.references().any(|object| vm().heap.is_young(object));
    registry.young.extract_if(.., is_old).for_each(|code| code.is_listed_as_young.store(false, Relaxed));
}
