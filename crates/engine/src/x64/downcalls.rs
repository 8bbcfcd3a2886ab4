//! Calls of foreign functions: one stub for each plan that the library's linker makes.

use ijen_abi::Stub;
use ijen_abi::x64::{ARGUMENTS, FRAME, STACK_LIMIT, field};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Mem, Precision, Xmm};
use ijen_classfile::Kind;
use ijen_runtime::Method;
use ijen_runtime::classes::pinned;
use ijen_runtime::execution::code::{CodeKind, named};
use ijen_runtime::execution::foreign::{Downcall, Place, in_buffer};

use super::c_calls::{self, FUNCTION, NATIVE_FRAME, SAVED_RESULT, argument};
use super::emitter::{Emitter, stub};
use super::stubs::stub_address;

/// For one use of `linkToNative`. It goes to the stub of its last argument, a `NativeEntryPoint`.
pub fn link_to_native(method: &Method) -> usize {
    let last = method.argument_slots().saturating_sub(1).min(ARGUMENTS.len());
    stub(&format!("LinkToNative {last}"), |a| {
        match ARGUMENTS.get(last) {
            Some(&register) => a.mov(W32, Rax, register),
            None => a.mov(W32, Rax, Mem::at(Rsp, 8)),
        }
        a.test(W32, Rax, Rax);
        a.jump_to_if(Cond::ZERO, stub_address(Stub::ThrowNullPointer));
        a.jump_indirect(field(Rax, pinned::DOWNCALL));
    })
}

/// A parameter with its slot.
type Parameter = (Kind, Place, usize);

/// Stubs are shared and never freed.
pub fn downcall_stub(plan: &Downcall) -> usize {
    named(&format!("{plan:?}"), || {
        let (mut a, mut slots) = (Emitter::default(), 0);
        let with_slot = |&(kind, place): &(Kind, Place)| {
            slots += usize::from(kind.slots());
            (kind, place, slots - usize::from(kind.slots()))
        };
        let parameters: Vec<_> = plan.parameters.iter().map(with_slot).collect();
        c_calls::open_native_frame(&mut a, plan.parameters.iter().map(|it| it.0).chain([Kind::Reference]));
        if plan.is_critical {
            a.mov(W64, NATIVE_FRAME, FRAME);
            pass_arguments(&mut a, &parameters);
            call(&mut a, plan, &parameters);
            c_calls::convert_result(&mut a, plan.result);
            a.close_frame_and_return();
        } else {
            let (check, checked) = (a.label(), a.label());
            a.cmp(W64, Rsp, STACK_LIMIT);
            a.jump_if(Cond::Below, check);
            a.bind(checked);
            c_calls::leave_java(
                &mut a,
                (plan.result, false),
                |a| pass_arguments(a, &parameters),
                |a| call(a, plan, &parameters),
            );
            a.bind(check);
            a.call_to(stub_address(Stub::EntryCheck));
            a.jump(checked);
        }
        a.install_essential(CodeKind::Interpreter, "downcall")
    })
}

/// A heap object and its offset become an address.
fn load(a: &mut Emitter, register: Reg, (kind, _, slot): Parameter) {
    a.mov(if kind.slots() == 2 { W64 } else { W32 }, register, argument(slot));
    if kind.is_reference() {
        a.shl(W64, register, ijen_abi::object::REFERENCE_SHIFT as i32);
        a.add(W64, register, argument(slot + 1));
    }
}

fn pass_arguments(a: &mut Emitter, parameters: &[Parameter]) {
    let ends = parameters.iter().map(|parameter| if let Place::Stack(word) = parameter.1 { word + 1 } else { 0 });
    if let Some(words @ 1..) = ends.max() {
        a.sub(W64, Rsp, 8 * words as i32);
    }
    a.and(W64, Rsp, -16);
    // `rax` is an argument of a variadic function, so the function's register is the one to spare.
    for &parameter in parameters {
        match parameter.1 {
            Place::Integer(number) => load(a, Reg::ALL[usize::from(number)], parameter),
            Place::Vector(number) => {
                load(a, FUNCTION, parameter);
                a.mov_float(Precision::Double, Xmm(number), FUNCTION);
            }
            Place::Stack(word) => {
                load(a, FUNCTION, parameter);
                a.mov(W64, Mem::at(Rsp, 8 * word as i32), FUNCTION);
            }
            _ => {}
        }
    }
    parameters.iter().filter(|it| it.1 == Place::Function).for_each(|&function| load(a, FUNCTION, function));
}

/// Leaves a result that has one register in [`SAVED_RESULT`].
fn call(a: &mut Emitter, plan: &Downcall, parameters: &[Parameter]) {
    unsafe extern "C" fn capture(state: *mut i32) {
        // SAFETY: the library has checked the segment.
        unsafe { state.write_unaligned(*libc::__errno_location()) }
    }
    let find = |place| parameters.iter().copied().find(|parameter| parameter.1 == place);
    let take = |a: &mut Emitter, register| match register {
        Place::Vector(number) => a.mov_float(Precision::Double, SAVED_RESULT, Xmm(number)),
        Place::Integer(number) => a.mov(W64, SAVED_RESULT, Reg::ALL[usize::from(number)]),
        _ => unreachable!("a result is in registers"),
    };
    a.call_indirect(FUNCTION);
    if let Some(buffer) = find(Place::ResultBuffer) {
        load(a, Rdi, buffer);
        for (register, offset) in in_buffer(&plan.result_registers) {
            take(a, register);
            a.mov(W64, Mem::at(Rdi, offset as i32), SAVED_RESULT);
        }
    } else {
        plan.result_registers.iter().for_each(|&register| take(a, register));
    }
    if let Some(state) = find(Place::CapturedState) {
        load(a, Rdi, state);
        a.call_rust(capture as *const ());
    }
}
