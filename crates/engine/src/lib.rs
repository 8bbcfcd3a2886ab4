//! The execution engine: the interpreter, the baseline compiler, and the moves between them and optimised code.
//!
//! [`x64`] generates all machine code but the optimiser's. That code calls [`routines`] for whatever is rare or long.
//! A routine either returns or hands back a [`transfer::Transfer`], which is how exceptions, on-stack replacement and
//! deoptimisation all change frames.

mod eviction;
mod leaves;
mod method_data;
mod optimizing;
mod profile;
mod recall;
mod routines;
mod signals;
mod tiering;
mod transfer;
mod unwind;
mod x64;

use ijen_abi::ObjRef;
use ijen_runtime::execution::{Deflated, Outcome};
use ijen_runtime::memory::account::Account;
use ijen_runtime::{Class, Env, Executor, Loader, Method, Obj, World};
use method_data::MethodData;

pub static EXECUTOR: Engine = Engine;

pub struct Engine;

impl Executor for Engine {
    fn start(&self) {
        signals::install();
    }

    unsafe fn call(&self, env: &mut Env<'_>, method: &'static Method, arguments: &[u64]) -> u64 {
        // SAFETY: the caller vouches for the arguments, and `env` proves that the thread is running.
        unsafe { x64::call_in()(env.thread(), method, arguments.as_ptr(), arguments.len()) }
    }

    fn class_defined(&self, env: &mut Env<'_>, class: &'static Class) {
        optimizing::class_defined(env, class);
    }

    fn class_instantiable(&self, env: &mut Env<'_>, class: &'static Class) {
        optimizing::class_instantiable(env, class);
    }

    fn class_linked(&self, class: &'static Class) {
        tiering::prepare(class);
    }

    fn class_named(&self, env: &mut Env<'_>, loader: &'static Loader, class: &'static Class) {
        optimizing::class_named(env, loader, class);
    }

    fn recall(&self, env: &Env<'_>, cache: ijen_cache::Cache, program: u64) {
        recall::open(env, cache, program);
    }

    fn recall_outcome(&self, outcome: Outcome) -> Option<Vec<u8>> {
        recall::recall_outcome(outcome)
    }

    fn note_outcome(&self, outcome: Outcome, evidence: Vec<u8>) {
        recall::note_outcome(outcome, evidence);
    }

    fn note_inflated(&self, origin: Deflated, class: &Class) {
        recall::note_inflated(origin, class);
    }

    fn remember(&self, env: &mut Env<'_>) {
        recall::finish(env);
    }

    fn claim_memory(&self, env: &Env<'_>, account: &mut Account) {
        method_data::warm_methods(env).into_iter().filter_map(MethodData::existing).for_each(|it| it.claim(account));
        recall::claim_memory(account);
        optimizing::claim_memory(env, account);
    }

    fn compilation_time(&self) -> std::time::Duration {
        tiering::compilation_time()
    }

    fn polymorphic_entry(&self, method: &'static Method) -> usize {
        x64::polymorphic_entry(method)
    }

    fn downcall_stub(&self, plan: &ijen_runtime::execution::foreign::Downcall) -> usize {
        x64::downcall_stub(plan)
    }

    fn forwarding_entry(&self) -> usize {
        x64::forwarding_entry()
    }

    fn classes_redefined(&self, env: &Env<'_>, world: &World, classes: &[&'static Class]) {
        optimizing::classes_redefined(env, world, classes);
    }

    fn call_site_changed(&self, env: &mut Env<'_>, site: Obj<'_>) {
        optimizing::call_site_changed(env, site);
    }

    fn discard_hoisted_reads(&self, env: &Env<'_>, world: &World, is_affected: &dyn Fn(&Method) -> bool) {
        optimizing::discard_hoisted_reads(env, world, is_affected);
    }

    fn visit_code_constants(&self, world: &World, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef)) {
        optimizing::visit_code_constants(world, includes_old, visit);
    }

    fn visit_weak_code_constants(&self, world: &World, visit: &mut dyn FnMut(&mut ObjRef)) {
        optimizing::visit_weak_code_constants(world, visit);
    }

    fn classes_unloaded(&self, env: &Env<'_>, world: &World, classes: &[&'static Class]) {
        optimizing::classes_unloaded(env, world);
        method_data::forget_unloaded(classes);
        recall::forget_unloaded(classes);
    }

    fn after_collection(&self, env: &Env<'_>, world: &World, has_changed_old: bool) {
        optimizing::after_collection(env, world, has_changed_old);
    }
}
