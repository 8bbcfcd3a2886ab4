//! Where the engine meets the optimising compiler.
//!
//! [`queue`] runs the compiler, which asks the [`oracle`]; [`install`] binds the result to this run; [`registry`] ends
//! it when it is no longer right, and [`deoptimize`] takes its frames back to the interpreter. The oracle's answers
//! go into a [`manifest`], which [`replay`] checks in a later run. [`tailoring`] finds what to compile without one.

mod code;
mod constants;
mod deoptimize;
mod hierarchy;
mod history;
mod install;
mod manifest;
mod oracle;
mod queue;
mod registry;
mod replay;
mod stored;
mod symbols;
mod tables;
mod tailoring;

use code::OptimizedCode;
pub use deoptimize::{catch, deoptimize};
pub use history::MethodCompilations;
use ijen_runtime::execution::code::Code;
use ijen_runtime::memory::account::{Account, Use};
use ijen_runtime::{Env, Method};
pub use install::Refusal;
pub use queue::{Task, compile_for_later, start_compiler};
pub use registry::{
    abandon, after_collection, call_site_changed, class_defined, class_instantiable, class_named, classes_redefined,
    classes_unloaded, discard_hoisted_reads, evict, running_code, visit_code_constants, visit_weak_code_constants,
};
pub use stored::restore;
pub use tailoring::sample;

use crate::method_data::MethodData;

/// Asks for optimised code, for a call or for the loop at `osr_bci`. Called again and again while the method is hot.
/// Blocks under `-Xbatch` and `-Xcomp`.
pub fn request(env: &mut Env<'_>, method: &'static Method, osr_bci: Option<u32>) {
    if MethodData::of(method).optimized.needs(osr_bci) {
        queue::add(env, queue::Task { method, osr_bci });
    }
}

/// What is in the compiler's arenas and belongs to something else must have been claimed.
pub fn claim_memory(env: &Env<'_>, account: &mut Account) {
    registry::lock(env).all().iter().for_each(|code| code.claim(account));
    queue::arenas().into_iter().for_each(|address| account.claim_bytes(Use::Compiler, address, usize::MAX));
}

/// The address of valid code that takes over at this loop header, until the next safepoint.
pub fn osr_entry(method: &'static Method, bci: u32) -> Option<usize> {
    MethodData::of(method).optimized.start(Some(bci))
}

/// Where optimised code goes on when the instruction at `pc` faults on null. Runs in a signal handler.
pub fn null_check_target(code: &Code, pc: usize) -> Option<usize> {
    let code = OptimizedCode::of(code)?;
    let position = code.null_checks.binary_search_by_key(&(pc - code.start), |check| check.0 as usize).ok()?;
    Some(code.start + code.null_checks[position].1 as usize)
}

/// The optional instructions that the processor has and the command line allows.
pub fn features() -> ijen_jit::Features {
    let (all, level) =
        (ijen_jit::Features::of_this_processor(), ijen_runtime::vm().options.max_avx.unwrap_or(u32::MAX));
    ijen_jit::Features {
        avx: all.avx && level >= 1,
        fma: all.fma && level >= 1,
        avx2: all.avx2 && level >= 2,
        avx512: all.avx512 && level >= 3,
        ..all
    }
}
