//! The stubs through which generated code enters Rust, and the write barrier's slow path.

use std::mem::offset_of;
use std::sync::OnceLock;

use ijen_abi::Stub;
use ijen_abi::address::{CARD_DIRTY, CARD_SHIFT, CARDS};
use ijen_abi::object::{CARDED_ARRAY_LENGTH, header};
use ijen_abi::records::{CLASS_KEY_SHIFT, ClassRecord, ShapeKind, ThreadRecord};
use ijen_abi::x64::{
    ARGUMENTS, CALLEE, CALLEE_ENTRY, FRAME, RESULT, SCRATCH_VECTOR, THREAD, array_length, field, load_class,
    search_lookup, stub_argument, thread,
};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Label, Mem, Precision, UnaryOp, Xmm};
use ijen_jit::PROFILED_CLASSES;
use ijen_runtime::execution::frame::{EXIT_FLOAT_REGISTERS, EXIT_FLOAT_SIZE, EXIT_REGISTERS};

use super::calls;
use super::emitter::{Emitter, stub};
use crate::profile::TypeEntry;
use crate::routines::{self, Routine};
use crate::transfer::Landing;

pub const EXIT_FRAME: Mem = thread(offset_of!(ThreadRecord, exit_frame));

/// How much of its caller a routine must keep.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeps {
    Everything,
    /// For the lower tiers, which hold nothing in vector registers.
    GeneralRegisters,
    /// It throws, so the operand stack of an interpreted or baseline frame is dead.
    NoOperands,
}

fn enter_rust(a: &mut Emitter, routine: Routine, keeps: Keeps) {
    a.open_frame();
    a.push(i32::from(keeps != Keeps::NoOperands));
    a.push(Rax);
    a.load_function(routine as *const ());
    a.jump_to(if keeps == Keeps::GeneralRegisters { call_saving_general() } else { call_saving_all() });
}

fn vector(number: u8) -> Mem {
    Mem::at(FRAME, EXIT_FLOAT_REGISTERS - EXIT_FLOAT_SIZE * i32::from(number))
}

/// The rest of an exit frame, around a call of the routine in `rax`.
fn call_saving(a: &mut Emitter, vectors: u8) {
    Reg::ALL[1..].iter().for_each(|&register| a.push(register));
    a.sub(W64, Rsp, EXIT_FLOAT_SIZE * i32::from(vectors));
    (0..vectors).for_each(|number| a.store_vector(vector(number), Xmm(number)));
    a.mov(W64, EXIT_FRAME, FRAME);
    a.and(W64, Rsp, -16);
    a.mov(W64, Rdi, THREAD);
    a.call_indirect(Rax);
    a.test(W64, Rax, Rax);
    a.jump_to_if(Cond::NOT_ZERO, land());
    restore_and_return(a, vectors);
}

fn restore_and_return(a: &mut Emitter, vectors: u8) {
    (0..vectors).for_each(|number| a.load_vector(Xmm(number), vector(number)));
    for register in Reg::ALL.into_iter().filter(|register| ![Rsp, FRAME, THREAD].contains(register)) {
        a.mov(W64, register, Mem::at(FRAME, EXIT_REGISTERS - 8 * register as i32));
    }
    a.close_frame_and_return();
}

lazy_stubs! {
    fn call_saving_all(a) { call_saving(a, 16) }
    fn call_saving_general(a) { call_saving(a, 0) }

    /// Carries out the [`Landing`] in `rax`.
    pub fn land(a) {
        let at = |offset: usize| Mem::at(Rax, offset as i32);
        let (copy, copied) = (a.label(), a.label());
        a.mov(W64, Rsp, at(offset_of!(Landing, sp)));
        a.mov(W64, Rsi, at(offset_of!(Landing, words)));
        a.mov(W64, Rcx, at(offset_of!(Landing, word_count)));
        a.bind(copy);
        a.sub(W64, Rcx, 1);
        a.jump_if_short(Cond::Below, copied);
        a.mov(W64, Rdx, Mem::indexed(Rsi, Rcx, 3, 0));
        a.mov(W64, Mem::indexed(Rsp, Rcx, 3, 0), Rdx);
        a.jump_short(copy);
        a.bind(copied);
        a.mov(W64, FRAME, at(offset_of!(Landing, fp)));
        a.mov(W64, Rcx, at(offset_of!(Landing, pc)));
        a.mov(W64, RESULT, at(offset_of!(Landing, value)));
        a.mov(W64, Rdi, RESULT);
        a.jump_indirect(Rcx);
    }

    // The next four go on from a frame that is given up.
    pub fn return_from_frame(a) { a.close_frame_and_return() }
    pub fn return_from_routine(a) { restore_and_return(a, 16) }

    pub fn return_interrupted(a) {
        a.leave();
        enter_rust(a, routines::check_interrupt, Keeps::GeneralRegisters);
    }

    /// Calls the method in the upper half of `rax` with the lower half and zero.
    pub fn call_in_place(a) {
        a.leave();
        a.mov(W32, ARGUMENTS[0], Rax);
        a.xor(W32, ARGUMENTS[1], ARGUMENTS[1]);
        a.shr(W64, Rax, 32);
        a.mov(W32, CALLEE, Rax);
        a.jump_indirect(CALLEE_ENTRY);
    }

    pub fn link(a) { enter_rust(a, routines::link, Keeps::GeneralRegisters) }
    pub fn hot_entry(a) { enter_rust(a, routines::hot_entry, Keeps::GeneralRegisters) }
    pub fn hot_loop(a) { enter_rust(a, routines::hot_loop, Keeps::GeneralRegisters) }
    pub fn find_profile_entry(a) { enter_rust(a, routines::find_profile_entry, Keeps::GeneralRegisters) }
    pub fn new_array_here(a) { enter_rust(a, routines::new_array_here, Keeps::GeneralRegisters) }
    /// Looks for a handler for the pending exception.
    pub fn rethrow(a) { enter_rust(a, routines::rethrow, Keeps::NoOperands) }
    pub fn throw_selection_error(a) { enter_rust(a, routines::throw_selection_error, Keeps::NoOperands) }
    pub fn throw_wrong_receiver(a) { enter_rust(a, routines::throw_wrong_receiver, Keeps::NoOperands) }

    /// The index in `rcx` is outside the array in `rax`.
    pub fn throw_outside_array(a) {
        a.mov(W64, stub_argument(0), Rcx);
        a.mov(W32, Rax, array_length(Rax));
        a.mov(W64, stub_argument(1), Rax);
        a.jump_to(stub_address(Stub::ThrowIndexOutOfBounds));
    }

    /// Adds the object in `rdi` to the [`TypeEntry`] at `r10`. Changes only `r11`.
    pub fn record_type(a) {
        let word = |offset: usize| Mem::at(R10, offset as i32);
        let null = a.label();
        a.test(W32, Rdi, Rdi);
        a.jump_if(Cond::ZERO, null);
        load_class(a, R11, Rdi);
        a.inc(W32, word(offset_of!(TypeEntry, count)));
        let rows: [_; PROFILED_CLASSES] = std::array::from_fn(|row| word(offset_of!(TypeEntry, rows) + 8 * row));
        for row in rows {
            let (other, next) = (a.label(), a.label());
            a.cmp(W32, R11, row);
            a.jump_if_short(Cond::NotEqual, other);
            let count = a.here();
            a.inc(W32, row.offset(4));
            a.ret();
            a.bind(other);
            a.cmp(W32, row, 0);
            a.jump_if_short(Cond::NotEqual, next);
            a.mov(W32, row, R11);
            a.jump_short(count);
            a.bind(next);
        }
        let (last, stays) = (rows[PROFILED_CLASSES - 1], a.label());
        a.sub(W32, last.offset(4), 1);
        a.jump_if_short(Cond::Greater, stays);
        a.mov(W32, last, R11);
        a.mov(W32, last.offset(4), 1);
        a.bind(stays);
        a.ret();
        a.bind(null);
        a.mov(W32, word(offset_of!(TypeEntry, saw_null)), 1);
        a.ret();
    }
}

fn remember_field(a: &mut Emitter) {
    const TOP: Mem = thread(offset_of!(ThreadRecord, remembered_top));
    let full = a.label();
    a.push(Rax);
    a.mov(W64, Rax, TOP);
    a.cmp(W64, Rax, thread(offset_of!(ThreadRecord, remembered_end)));
    a.jump_if_short(Cond::Equal, full);
    a.push(Rcx);
    a.mov(W32, Rcx, stub_argument(0));
    a.lock().and(W32, field(Rcx, 0), !header::WATCHED as i32);
    a.mov(W32, Mem::at(Rax, 0), Rcx);
    a.add(W64, TOP, 4);
    a.pop(Rcx);
    a.pop(Rax);
    a.ret();
    a.bind(full);
    a.pop(Rax);
    enter_rust(a, routines::remember, Keeps::Everything);
}

fn remember_element(a: &mut Emitter) {
    let whole = a.label();
    a.push(Rax);
    a.mov(W32, Rax, stub_argument(0));
    a.cmp(W32, array_length(Rax), CARDED_ARRAY_LENGTH as i32);
    a.jump_if_short(Cond::Below, whole);
    load_class(a, Rax, Rax);
    a.cmp(W8, Mem::at(Rax, offset_of!(ClassRecord, shape.kind) as i32), ShapeKind::ReferenceArray as i32);
    a.jump_if_short(Cond::NotEqual, whole);
    a.mov(W64, Rax, stub_argument(1));
    a.shr(W64, Rax, CARD_SHIFT as i32);
    a.mov(W8, Mem::at(Rax, CARDS.start as i32), i32::from(CARD_DIRTY));
    a.pop(Rax);
    a.ret();
    a.bind(whole);
    a.pop(Rax);
    a.jump_to(stub_address(Stub::RememberField));
}

/// Runs `attempt` with four registers to spare. It either leaves the result in `rax` or goes to its label.
fn attempt_before(a: &mut Emitter, routine: Routine, attempt: fn(&mut Emitter, Label)) {
    const SPARE: [Reg; 4] = [Rax, Rcx, Rdx, Rsi];
    let failed = a.label();
    SPARE.into_iter().for_each(|register| a.push(register));
    attempt(a, failed);
    a.mov(W64, stub_argument(0), Rax);
    SPARE.into_iter().rev().for_each(|register| a.pop(register));
    a.ret();
    a.bind(failed);
    SPARE.into_iter().rev().for_each(|register| a.pop(register));
    enter_rust(a, routine, Keeps::Everything);
}

fn is_subtype(a: &mut Emitter) {
    attempt_before(a, routines::is_subtype, |a, absent| {
        a.mov(W32, Rcx, stub_argument(0));
        a.mov(W32, Rdx, stub_argument(1));
        let answer = search_lookup(a, Rcx, Rdx, CLASS_KEY_SHIFT, [Rax, Rsi], absent);
        a.mov(W32, Rax, answer);
    });
}

/// Languages whose only numbers are doubles mostly divide positive whole ones.
fn double_remainder(a: &mut Emitter) {
    attempt_before(a, routines::double_remainder, |a, other| {
        let to_bits = |a: &mut Emitter, whole: Reg| {
            a.int_to_float(Precision::Double, SCRATCH_VECTOR, W64, whole);
            a.mov_float(Precision::Double, Rdx, SCRATCH_VECTOR);
        };
        for (whole, position) in [(Rax, 0), (Rcx, 1)] {
            a.truncate_float(W64, whole, Precision::Double, stub_argument(position));
            a.cmp(W64, whole, position as i32);
            a.jump_if(Cond::Less, other);
            to_bits(a, whole);
            a.cmp(W64, Rdx, stub_argument(position));
            a.jump_if(Cond::NotEqual, other);
        }
        a.xor(W32, Rdx, Rdx);
        a.unary(UnaryOp::Div, W64, Rcx);
        to_bits(a, Rdx);
        a.mov(W64, Rax, Rdx);
    });
}

fn generate(a: &mut Emitter, stub: Stub) {
    use Keeps::{Everything, NoOperands};
    use routines as r;
    let (routine, keeps): (Routine, _) = match stub {
        Stub::EntryCheck => (r::entry_check, Everything),
        Stub::Poll => (r::poll, Everything),
        Stub::NewInstance => (r::new_instance, Everything),
        Stub::NewArray => (r::new_array, Everything),
        Stub::NewMultiArray => (r::new_multi_array, Everything),
        Stub::NewException => (r::new_exception, Everything),
        Stub::MonitorEnter => (r::monitor_enter, Everything),
        Stub::MonitorExit => (r::monitor_exit, Everything),
        Stub::BalancedMonitorExit => (r::balanced_monitor_exit, Everything),
        Stub::RegisterFinalizer => (r::register_finalizer, Everything),
        Stub::Deoptimize => (r::deoptimize, Everything),
        Stub::IsSubtype => return is_subtype(a),
        Stub::FloatRemainder => (r::float_remainder, Everything),
        Stub::DoubleRemainder => return double_remainder(a),
        Stub::Throw => (r::throw, NoOperands),
        Stub::Unwind => (r::unwind_from_caller, NoOperands),
        Stub::ThrowNullPointer => (r::throw_null_pointer, NoOperands),
        Stub::ThrowDivisionByZero => (r::throw_division_by_zero, NoOperands),
        Stub::ThrowIndexOutOfBounds => (r::throw_index_out_of_bounds, NoOperands),
        Stub::ThrowClassCast => (r::throw_class_cast, NoOperands),
        Stub::ThrowArrayStore => (r::throw_array_store, NoOperands),
        Stub::RememberField => return remember_field(a),
        Stub::RememberElement => return remember_element(a),
        Stub::InterfaceDispatch => return calls::dispatch_interface(a),
        Stub::InvokeBasic => return calls::invoke_basic(a),
        Stub::LinkToStatic | Stub::LinkToSpecial | Stub::LinkToVirtual | Stub::LinkToInterface => {
            return calls::link_to(a, stub);
        }
    };
    enter_rust(a, routine, keeps);
}

#[inline]
pub fn stub_address(which: Stub) -> usize {
    static ADDRESSES: [OnceLock<usize>; 64] = [const { OnceLock::new() }; 64];
    *ADDRESSES[which as usize].get_or_init(|| stub(&format!("{which:?}"), |a| generate(a, which)))
}
