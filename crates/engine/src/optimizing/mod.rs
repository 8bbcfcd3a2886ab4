//! Where the engine meets the optimising compiler. No optimised code is installed yet.

use ijen_abi::ObjRef;
use ijen_runtime::execution::Frame;
use ijen_runtime::execution::code::Code;
use ijen_runtime::{Class, Env, Method, Obj, World};

use crate::transfer::Transfer;

/// What the optimiser keeps for each method that has baseline code.
#[derive(Default)]
pub struct MethodCompilations {}

/// Asks for optimised code, for a call or for the loop at `osr_bci`. Called again and again while the method is hot.
/// May block under `-Xbatch` and `-Xcomp`.
pub fn request(_env: &mut Env<'_>, _method: &'static Method, _osr_bci: Option<u32>) {}

/// The address of valid code that takes over at this loop header; see [`Transfer::into_optimized_loop`].
pub fn osr_entry(_method: &'static Method, _bci: u32) -> Option<usize> {
    None
}

/// Replaces the top frame, which has called `Stub::Deoptimize`; see [`Transfer::into_interpreter`].
pub fn deoptimize(_env: &mut Env<'_>, _frame: &Frame) -> Transfer {
    unreachable!("there is no optimised code")
}

/// What an exception does in an optimised frame whose stack pointer is `sp`; `None` to go on to its caller.
///
/// Only the top frame, whose `exit` is set, may reach a safepoint. [`crate::unwind::rethrow_in`] makes it the top one.
pub fn catch(_env: &mut Env<'_>, _frame: &Frame, _sp: usize, _exception: Obj<'_>) -> Option<Transfer> {
    unreachable!("there is no optimised code")
}

/// Where optimised code goes on when the instruction at `pc` faults on null. Runs in a signal handler.
pub fn null_check_target(_code: &Code, _pc: usize) -> Option<usize> {
    None
}

pub fn class_defined(_env: &mut Env<'_>, _class: &'static Class) {}

pub fn class_initialized(_class: &'static Class) {}

pub fn call_site_changed(_env: &mut Env<'_>, _site: Obj<'_>) {}

pub fn visit_code_constants(_is_full: bool, _visit: &mut dyn FnMut(&mut ObjRef)) {}

pub fn after_collection(_env: &Env<'_>, _world: &World, _was_full: bool) {}
