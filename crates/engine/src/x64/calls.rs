//! The stubs between a call and its callee: from Rust, through a link slot, and through a method handle.
//!
//! None has a frame when it throws, so the exception comes from the call instruction.

use std::mem::offset_of;
use std::sync::OnceLock;

use ijen_abi::Stub;
use ijen_abi::object::header;
use ijen_abi::records::METHOD_KEY_SHIFT;
use ijen_abi::x64::{
    ARGUMENTS, CALLEE, CALLEE_ENTRY, FRAME, THREAD, compare_subtype, field, load_class, search_lookup, stub_argument,
};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Mem};
use ijen_classfile::bytecode::InvokeKind;
use ijen_runtime::classes::{Polymorphic, pinned};
use ijen_runtime::execution::code::{CodeKind, named};
use ijen_runtime::execution::frame::ENTRY_PREVIOUS_EXIT;
use ijen_runtime::linking::{Adapter, slot};
use ijen_runtime::{Method, Thread};

use super::emitter::{Emitter, frame_slot, stub};
use super::stubs::{self, EXIT_FRAME, stub_address};
use crate::routines;

const RECEIVER: Reg = ARGUMENTS[0];
/// Points just above the first argument on the stack.
pub const ARGUMENTS_END: Reg = R10;

/// Reads as many slots as there are argument registers; those past the last argument are never used.
pub fn load_arguments(a: &mut Emitter) {
    for (slot, register) in (1..).zip(ARGUMENTS) {
        a.mov(W64, register, Mem::at(ARGUMENTS_END, -8 * slot));
    }
}

type CallIn = unsafe extern "C" fn(&'static Thread, &'static Method, *const u64, usize) -> u64;

/// The function that calls a method with arguments given by slot.
#[inline]
pub fn call_in() -> CallIn {
    static ADDRESS: OnceLock<usize> = OnceLock::new();
    let generate = || {
        const KEPT: [Reg; 5] = [Rbx, R12, R13, R14, R15];
        let mut a = Emitter::default();
        let (next, pushed) = (a.label(), a.label());
        a.open_frame();
        a.push(Mem::at(Rdi, offset_of!(Thread, record.exit_frame) as i32));
        KEPT.into_iter().for_each(|register| a.push(register));
        a.mov(W64, THREAD, Rdi);
        a.mov(W64, CALLEE, Rsi);
        a.mov(W64, ARGUMENTS_END, Rsp);
        a.bind(next);
        a.sub(W64, Rcx, 1);
        a.jump_if_short(Cond::Below, pushed);
        a.push(Mem::at(Rdx, 0));
        a.add(W64, Rdx, 8);
        a.jump_short(next);
        a.bind(pushed);
        load_arguments(&mut a);
        a.call_indirect(CALLEE_ENTRY);
        a.mov(W64, Rcx, Mem::at(FRAME, ENTRY_PREVIOUS_EXIT));
        a.mov(W64, EXIT_FRAME, Rcx);
        for (position, register) in (1..).zip(KEPT) {
            a.mov(W64, register, Mem::at(FRAME, ENTRY_PREVIOUS_EXIT - 8 * position));
        }
        a.close_frame_and_return();
        a.install_essential(CodeKind::Entry, "call_in")
    };
    let address = *ADDRESS.get_or_init(|| named("call_in", generate));
    // SAFETY: the code above follows the C convention for this signature.
    unsafe { std::mem::transmute::<usize, CallIn>(address) }
}

/// From the link slot in `rax` and the arguments on the stack, sets [`CALLEE`] and [`ARGUMENTS_END`]. Pushes the
/// appendix, if there is one.
pub fn unpack_link(a: &mut Emitter, kind: InvokeKind) {
    a.mov(W64, CALLEE, Rax);
    a.shr(W64, CALLEE, 32);
    if !matches!(kind, InvokeKind::Static | InvokeKind::Interface) {
        let ready = a.label();
        a.test(W8, Rax, i32::from(slot::ADAPTER));
        a.jump_if_short(Cond::ZERO, ready);
        a.mov(W32, Rcx, Mem::at(CALLEE, Adapter::APPENDIX_ARRAY));
        a.mov(W32, Rdx, Mem::at(CALLEE, Adapter::APPENDIX_OFFSET));
        a.mov(W32, CALLEE, Mem::at(CALLEE, Adapter::METHOD));
        a.test(W32, Rcx, Rcx);
        a.jump_if_short(Cond::ZERO, ready);
        a.mov(W32, Rcx, Mem::indexed(Rdx, Rcx, 3, 0));
        a.push(Rcx);
        a.bind(ready);
    }
    a.movzx(Rcx, W16, Mem::at(CALLEE, Method::ARGUMENT_SLOTS));
    a.lea(W64, ARGUMENTS_END, Mem::indexed(Rsp, Rcx, 3, 0));
}

fn check_receiver_not_null(a: &mut Emitter) {
    a.test(W32, RECEIVER, RECEIVER);
    a.jump_to_if(Cond::ZERO, stub_address(Stub::ThrowNullPointer));
}

/// Goes to the method that the receiver selects for [`CALLEE`].
fn dispatch(a: &mut Emitter) {
    let selected = a.label();
    a.mov(W32, Rax, Mem::at(CALLEE, Method::DISPATCH));
    a.test(W32, Rax, Rax);
    a.jump_if_short(Cond::ZERO, selected);
    a.jump_to_if(Cond::Sign, stub_address(Stub::InterfaceDispatch));
    load_class(a, CALLEE, RECEIVER);
    a.mov(W32, CALLEE, Mem::indexed(CALLEE, Rax, 0, 0));
    a.bind(selected);
    a.jump_indirect(CALLEE_ENTRY);
}

/// Checks the receiver as the link slot in `rax` asks, and then does `go`.
fn check_receiver(a: &mut Emitter, go: fn(&mut Emitter)) {
    let (check, miss, decided) = (a.label(), a.label(), a.label());
    check_receiver_not_null(a);
    a.test(W8, Rax, i32::from(slot::CHECK_RECEIVER));
    a.jump_if_short(Cond::NOT_ZERO, check);
    let checked = a.here();
    go(a);
    a.bind(check);
    a.and(W32, Rax, header::CLASS as i32);
    load_class(a, R10, RECEIVER);
    compare_subtype(a, R10, Rax, R11, miss);
    a.bind(decided);
    a.jump_if(Cond::Equal, checked);
    a.mov(W64, stub_argument(0), RECEIVER);
    a.mov(W64, stub_argument(1), Rax);
    a.jump_to(stubs::throw_wrong_receiver());
    a.bind(miss);
    a.mov(W64, stub_argument(0), R10);
    a.mov(W64, stub_argument(1), Rax);
    a.call_to(stub_address(Stub::IsSubtype));
    a.cmp(W32, stub_argument(0), 1);
    a.jump(decided);
}

/// What to call with the arguments loaded and the link slot in `rax`. `None` for the callee itself.
pub fn receiver_stub(kind: InvokeKind) -> Option<usize> {
    match kind {
        InvokeKind::Static | InvokeKind::Dynamic => None,
        InvokeKind::Special => Some(check_and_call()),
        InvokeKind::Virtual | InvokeKind::Interface => Some(check_and_dispatch()),
    }
}

/// What to call with the arguments on the stack and the link slot in `rax`. It may change the stack pointer.
pub fn linked_call_stub(kind: InvokeKind) -> usize {
    static ADDRESSES: [OnceLock<usize>; 5] = [const { OnceLock::new() }; 5];
    *ADDRESSES[kind as usize].get_or_init(|| {
        stub(&format!("linked_call {kind:?}"), |a| {
            a.pop(R14);
            unpack_link(a, kind);
            a.push(R14);
            load_arguments(a);
            match receiver_stub(kind) {
                Some(stub) => a.jump_to(stub),
                None => a.jump_indirect(CALLEE_ENTRY),
            }
        })
    })
}

lazy_stubs! {
    fn check_and_call(a) { check_receiver(a, |a| a.jump_indirect(CALLEE_ENTRY)) }
    fn check_and_dispatch(a) { check_receiver(a, dispatch) }

    pub fn abstract_entry(a) {
        a.mov(W64, stub_argument(0), RECEIVER);
        a.mov(W64, stub_argument(1), CALLEE);
        a.jump_to(stubs::throw_selection_error());
    }

    pub fn forwarding_entry(a) {
        a.mov(W32, CALLEE, Mem::at(CALLEE, Method::SUCCESSOR));
        a.jump_indirect(CALLEE_ENTRY);
    }

    /// Leaves the current frame, and calls the method in `rax` with that frame's first locals.
    pub fn call_again(a) {
        a.mov(W32, CALLEE, Rax);
        a.lea(W64, ARGUMENTS_END, frame_slot(0).offset(8));
        load_arguments(a);
        a.leave();
        a.jump_indirect(CALLEE_ENTRY);
    }
}

pub fn dispatch_interface(a: &mut Emitter) {
    let miss = a.label();
    check_receiver_not_null(a);
    load_class(a, R10, RECEIVER);
    let selected = search_lookup(a, R10, CALLEE, METHOD_KEY_SHIFT, [Rax, R11], miss);
    a.mov(W32, CALLEE, selected);
    a.jump_indirect(CALLEE_ENTRY);

    a.bind(miss);
    a.open_frame();
    ARGUMENTS.into_iter().for_each(|register| a.push(register));
    a.mov(W32, Rdx, RECEIVER);
    a.mov(W64, Rdi, THREAD);
    a.mov(W32, Rsi, CALLEE);
    a.call_rust(routines::select_interface_method as *const ());
    a.mov(W64, ARGUMENTS_END, FRAME);
    load_arguments(a);
    a.leave();
    a.test(W32, Rax, Rax);
    a.jump_to_if(Cond::ZERO, abstract_entry());
    a.mov(W32, CALLEE, Rax);
    a.jump_indirect(CALLEE_ENTRY);
}

pub fn invoke_basic(a: &mut Emitter) {
    check_receiver_not_null(a);
    a.mov(W32, CALLEE, field(RECEIVER, pinned::METHOD_HANDLE_FORM));
    a.mov(W32, CALLEE, field(CALLEE, pinned::LAMBDA_FORM_ENTRY));
    link_to(a, Stub::LinkToStatic);
}

pub fn link_to(a: &mut Emitter, which: Stub) {
    a.mov(W32, CALLEE, field(CALLEE, pinned::MEMBER_NAME_METHOD));
    if which != Stub::LinkToStatic {
        check_receiver_not_null(a);
    }
    match which {
        Stub::LinkToVirtual | Stub::LinkToInterface => dispatch(a),
        _ => a.jump_indirect(CALLEE_ENTRY),
    }
}

/// The entry of `invokeBasic` or a `linkTo` method, as it is called with one descriptor.
pub fn polymorphic_entry(method: &Method) -> usize {
    let target = match method.polymorphic().expect("the method is signature polymorphic") {
        Polymorphic::InvokeBasic => return stub_address(Stub::InvokeBasic),
        Polymorphic::LinkToNative => return super::downcalls::link_to_native(method),
        Polymorphic::LinkToStatic => Stub::LinkToStatic,
        Polymorphic::LinkToSpecial => Stub::LinkToSpecial,
        Polymorphic::LinkToVirtual => Stub::LinkToVirtual,
        Polymorphic::LinkToInterface => Stub::LinkToInterface,
    };
    let member = method.argument_slots().saturating_sub(1);
    stub(&format!("{target:?} {member}"), |a| {
        if let Some(&register) = ARGUMENTS.get(member) {
            a.mov(W32, CALLEE, register);
        } else {
            // The others move up into its place, so that the stack pointer is the same on return.
            a.mov(W32, CALLEE, Mem::at(Rsp, 8));
            for word in 1..=(member - ARGUMENTS.len()) as i32 {
                a.mov(W64, Rax, Mem::at(Rsp, 8 * word + 8));
                a.mov(W64, Mem::at(Rsp, 8 * word), Rax);
            }
        }
        link_to(a, target);
    })
}
