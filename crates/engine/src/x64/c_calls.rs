//! Entries that call C: one stub for each signature of a hot JNI method, and what `downcalls` shares with those.
//!
//! A stub makes the frames that the interpreter's native entry makes, and does what Rust would do behind that one. It
//! leaves to that entry whatever is unusual before the call: a function that is not bound, a safepoint, a full stack,
//! a monitor that is taken.

use std::mem::offset_of;

use ijen_abi::Stub;
use ijen_abi::records::{ClassRecord, ThreadRecord};
use ijen_abi::x64::{
    ARGUMENTS, CALLEE, FRAME, RESULT, STACK_LIMIT, THREAD, monitor_enter, monitor_exit, stub_argument, thread,
};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Mem, Precision, Xmm};
use ijen_classfile::Kind;
use ijen_runtime::classes::MethodState;
use ijen_runtime::execution::code::{CodeKind, named};
use ijen_runtime::execution::frame::{FIRST_LOCAL, MONITOR};
use ijen_runtime::{Method, Thread};

use super::emitter::Emitter;
use super::interpreter::interpreter;
use super::stubs::{self, EXIT_FRAME};

const C_INTEGERS: [Reg; 6] = [Rdi, Rsi, Rdx, Rcx, R8, R9];
const C_FLOATS: u8 = 8;

pub const FUNCTION: Reg = R10;
/// The receiver, or the class of a static method.
const SUBJECT: Reg = R11;
// C keeps the next four.
pub const NATIVE_FRAME: Reg = Rbx;
const OUTER_FLOOR: Reg = R12;
const MARK: Reg = R13;
pub const SAVED_RESULT: Reg = R14;

const HANDLE_TOP: Mem = thread(Thread::HANDLE_TOP);
const HANDLE_FLOOR: Mem = thread(Thread::HANDLE_FLOOR);
const PENDING: Mem = thread(offset_of!(ThreadRecord, pending_exception));
const IS_RUNNING: Mem = thread(Thread::IS_RUNNING);

/// What a slot of the native method's frame holds, and which slot it is.
type Parameter = (Kind, usize);

fn parameters_of(method: &Method) -> impl Iterator<Item = Parameter> {
    method.argument_kinds().scan(0, |next, kind| {
        let slot = std::mem::replace(next, *next + usize::from(kind.slots()));
        Some((kind.on_stack(), slot))
    })
}

/// `method` must have its state.
pub fn jni_entry(method: &Method) -> usize {
    let letters: String = parameters_of(method).map(|(kind, _)| char::from(kind.letter())).collect();
    let (result, role) = (method.return_kind(), if method.is_static() { "static JNI" } else { "JNI" });
    let is_synchronized = method.access().is_synchronized();
    let name = format!(
        "{}{role} ({letters}){}",
        if is_synchronized { "synchronized " } else { "" },
        char::from(result.letter())
    );
    named(&name, || {
        let mut a = Emitter::default();
        let taken = a.label();
        a.mov(W64, FUNCTION, Mem::at(CALLEE, Method::STATE));
        a.mov(W64, FUNCTION, Mem::at(FUNCTION, offset_of!(MethodState, native_address) as i32));
        a.test(W64, FUNCTION, FUNCTION);
        a.jump_to_if(Cond::ZERO, interpreter().native_entry);
        a.cmp(W64, Rsp, STACK_LIMIT);
        a.jump_to_if(Cond::Below, interpreter().native_entry);
        if method.is_static() {
            a.mov(W32, SUBJECT, Mem::at(CALLEE, Method::CLASS));
            a.mov(W32, SUBJECT, Mem::at(SUBJECT, offset_of!(ClassRecord, shape.mirror) as i32));
        } else if is_synchronized {
            a.mov(W32, SUBJECT, ARGUMENTS[0]);
        }
        if is_synchronized {
            monitor_enter(&mut a, SUBJECT, Rax, taken);
        }
        open_native_frame(&mut a, method.argument_kinds());
        if is_synchronized {
            a.mov(W32, Mem::at(FRAME, MONITOR), SUBJECT);
        }
        if method.is_static() {
            // No collection need see this slot: a mirror never moves, and the frame keeps its class alive.
            a.push(SUBJECT);
        }
        let class = method.is_static().then_some((Kind::Reference, method.argument_slots()));
        let parameters: Vec<_> = class.into_iter().chain(parameters_of(method)).collect();
        leave_java(
            &mut a,
            (result, is_synchronized),
            |a| pass_arguments(a, &parameters),
            |a| {
                a.call_indirect(FUNCTION);
                if result.is_floating() {
                    a.mov_float(Precision::Double, SAVED_RESULT, Xmm(0));
                } else {
                    a.mov(W64, SAVED_RESULT, Rax);
                }
            },
        );
        a.bind(taken);
        a.jump_to(interpreter().native_entry);
        a.install_essential(CodeKind::Interpreter, &name)
    })
}

/// The rest of a native method, whose frame is open. `call` runs while the thread counts as stopped, and leaves the
/// result in [`SAVED_RESULT`].
pub fn leave_java(
    a: &mut Emitter,
    (result, is_synchronized): (Kind, bool),
    prepare: impl FnOnce(&mut Emitter),
    call: impl FnOnce(&mut Emitter),
) {
    let (exit, converted, thrown) = (a.label(), a.label(), a.label());
    a.mov(W64, NATIVE_FRAME, FRAME);
    a.call(exit);
    a.cmp(W32, PENDING, 0);
    a.jump_if_short(Cond::NotEqual, converted);
    convert_result(a, result);
    a.bind(converted);
    if is_synchronized {
        let (slow, unlocked) = (a.label(), a.label());
        a.mov(W64, SAVED_RESULT, RESULT);
        a.mov(W32, SUBJECT, Mem::at(FRAME, MONITOR));
        monitor_exit(a, SUBJECT, Rdx, slow);
        a.jump_short(unlocked);
        a.bind(slow);
        a.mov(W64, stub_argument(0), SUBJECT);
        a.call_to(stubs::stub_address(Stub::BalancedMonitorExit));
        a.bind(unlocked);
        a.mov(W64, RESULT, SAVED_RESULT);
    }
    a.cmp(W32, PENDING, 0);
    a.jump_if(Cond::NotEqual, thrown);
    a.close_frame_and_return();
    a.bind(thrown);
    a.call_to(stubs::rethrow());

    a.bind(exit);
    a.open_frame();
    a.push(1);
    prepare(a);
    while_stopped(a, call);
    a.close_frame_and_return();
}

pub fn open_native_frame(a: &mut Emitter, kinds: impl Iterator<Item = Kind>) {
    let widths: Vec<_> = kinds.flat_map(|kind| if kind.slots() == 2 { &[W64, W64][..] } else { &[W32] }).collect();
    a.open_frame();
    a.mov(W64, Rax, CALLEE);
    a.shl(W64, Rax, 32);
    a.push(Rax);
    a.push(0);
    a.push(Rax);
    for (slot, &&width) in widths.iter().enumerate() {
        match ARGUMENTS.get(slot) {
            Some(&register) => a.push(register),
            None => {
                // A load that is wider than the caller's store would wait for that to reach the cache.
                a.mov(width, Rax, Mem::at(FRAME, 16 + 8 * (widths.len() - 1 - slot) as i32));
                a.push(Rax);
            }
        }
    }
}

pub fn argument(slot: usize) -> Mem {
    Mem::at(NATIVE_FRAME, FIRST_LOCAL - 8 * slot as i32)
}

/// A reference is passed as the address of its slot.
fn pass_arguments(a: &mut Emitter, parameters: &[Parameter]) {
    let load = |a: &mut Emitter, register: Reg, (kind, slot): Parameter| {
        let place = argument(slot);
        a.mov(if kind.slots() == 2 { W64 } else { W32 }, register, place);
        if kind.is_reference() {
            let null = a.label();
            a.test(W32, register, register);
            a.jump_if_short(Cond::ZERO, null);
            a.lea(W64, register, place);
            a.bind(null);
        }
    };
    a.lea(W64, C_INTEGERS[0], thread(offset_of!(Thread, jni_functions)));
    let (mut integers, mut floats, mut on_stack) = (C_INTEGERS[1..].iter(), 0, Vec::new());
    for &parameter in parameters {
        if !parameter.0.is_floating() {
            match integers.next() {
                Some(&register) => load(a, register, parameter),
                None => on_stack.push(parameter),
            }
        } else if floats < C_FLOATS {
            load(a, Rax, parameter);
            a.mov_float(Precision::Double, Xmm(floats), Rax);
            floats += 1;
        } else {
            on_stack.push(parameter);
        }
    }
    a.and(W64, Rsp, -16);
    if on_stack.len() % 2 == 1 {
        a.push(Rax);
    }
    for &parameter in on_stack.iter().rev() {
        load(a, Rax, parameter);
        a.push(Rax);
    }
    // A variadic function is told how many floating-point registers to save.
    a.mov(W32, Rax, i32::from(floats));
}

/// Afterwards the thread is running, and its local references are freed.
fn while_stopped(a: &mut Emitter, call: impl FnOnce(&mut Emitter)) {
    extern "C" fn start_running(thread: &Thread) {
        // SAFETY: it is the current thread, which has not touched the heap since it stopped.
        unsafe { thread.start_running() }
    }
    a.mov(W64, EXIT_FRAME, FRAME);
    a.mov(W64, OUTER_FLOOR, HANDLE_FLOOR);
    a.mov(W64, MARK, HANDLE_TOP);
    a.mov(W64, HANDLE_FLOOR, MARK);
    a.mov(W8, IS_RUNNING, 0);
    call(a);

    let (wait, running) = (a.label(), a.label());
    a.mov(W8, IS_RUNNING, 1);
    a.full_fence();
    for flag in Thread::reasons_to_wait() {
        a.load_function(flag.as_ptr().cast());
        a.cmp(W8, Mem::at(Rax, 0), 0);
        a.jump_if_short(Cond::NotEqual, wait);
    }
    a.jump_short(running);
    a.bind(wait);
    a.mov(W64, Rdi, THREAD);
    a.call_rust(start_running as *const ());
    a.bind(running);
    // A freed slot keeps its object until the next handle is made.
    a.mov(W64, HANDLE_TOP, MARK);
    a.mov(W64, HANDLE_FLOOR, OUTER_FLOOR);
}

/// C sets only the low bits of a small result.
pub fn convert_result(a: &mut Emitter, kind: Kind) {
    a.mov(W64, RESULT, SAVED_RESULT);
    match kind {
        Kind::Boolean => {
            a.test(W8, RESULT, RESULT);
            a.set_if(Cond::NOT_ZERO, RESULT);
            a.movzx(RESULT, W8, RESULT);
        }
        Kind::Byte => a.movsx(W32, RESULT, W8, RESULT),
        Kind::Short => a.movsx(W32, RESULT, W16, RESULT),
        Kind::Char => a.movzx(RESULT, W16, RESULT),
        Kind::Reference => {
            let null = a.label();
            a.test(W64, RESULT, RESULT);
            a.jump_if_short(Cond::ZERO, null);
            a.mov(W32, RESULT, Mem::at(RESULT, 0));
            a.bind(null);
        }
        _ => {}
    }
}
