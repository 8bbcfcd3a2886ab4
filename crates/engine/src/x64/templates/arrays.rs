//! Making arrays and reaching their elements.

use std::mem::offset_of;

use ijen_abi::Stub;
use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_abi::records::ClassRecord;
use ijen_abi::x64::{Record, allocate_array, array_length, jump_if_watched, load_class, stub_argument};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Mem};
use ijen_classfile::Kind;
use ijen_classfile::bytecode::Instruction;
use ijen_runtime::Class;

use super::objects::compare_any_subtype;
use super::{Then, Tier, load_value, slow_path, store_value, stub_address, stubs, throw_if};

const ARRAY: Reg = Rax;
const INDEX: Reg = Rcx;
const VALUE: Reg = Rdx;

/// Pops an array and an index into it, and returns where the element is. Changes `rsi`.
fn pop_element(t: &mut impl Tier, kind: Kind) -> Mem {
    let index = t.pop_operand(INDEX, Kind::Int);
    t.mov(W32, INDEX, index);
    t.pop_value(ARRAY, Kind::Reference);
    t.cmp(W32, INDEX, array_length(ARRAY));
    let outside = slow_path(t, stubs::throw_outside_array(), &[], Then::Never);
    t.jump_if(Cond::AboveOrEqual, outside);
    let (shift, start) = (kind.size().trailing_zeros() as u8, ARRAY_ELEMENTS as i32);
    if shift == 0 {
        return Mem::indexed(INDEX, ARRAY, 3, start);
    }
    t.lea(W64, Rsi, Mem::scaled(ARRAY, 3, 0));
    Mem::indexed(Rsi, INDEX, shift, start)
}

fn load_component(t: &mut impl Tier, register: Reg) {
    load_class(t, register, ARRAY);
    t.mov(W32, register, Mem::at(register, offset_of!(ClassRecord, component) as i32));
}

pub fn load(t: &mut impl Tier, kind: Kind) {
    let element = pop_element(t, kind);
    load_value(t, Rax, kind, element);
    t.push_value(Rax, kind);
}

pub fn store(t: &mut impl Tier, kind: Kind) {
    t.pop_value(VALUE, kind);
    let element = pop_element(t, kind);
    let checked = t.label();
    if kind == Kind::Byte {
        // JVMS 6.5 `bastore`: a boolean array keeps only the lowest bit.
        load_component(t, Rdi);
        t.cmp(W32, Rdi, Class::primitive(Kind::Boolean).record_address() as i32);
        t.jump_if_short(Cond::NotEqual, checked);
        t.and(W32, VALUE, 1);
    } else if kind.is_reference() {
        t.test(W32, VALUE, VALUE);
        t.jump_if(Cond::ZERO, checked);
        load_component(t, Rbx);
        load_class(t, Rdi, VALUE);
        compare_any_subtype(t, Rdi, Rbx, R8);
        throw_if(t, Cond::NotEqual, Stub::ThrowArrayStore, &[VALUE.into()]);
    }
    t.bind(checked);
    store_value(t, element, kind, VALUE);
    if kind.is_reference() {
        let done = t.label();
        t.lea(W64, Rsi, element);
        let watched =
            slow_path(t, stub_address(Stub::RememberElement), &[ARRAY.into(), Rsi.into()], Then::Resume(done));
        jump_if_watched(t, ARRAY, watched);
        t.bind(done);
    }
}

pub fn length(t: &mut impl Tier) {
    t.pop_value(Rax, Kind::Reference);
    t.mov(W32, Rax, array_length(Rax));
    t.push_value(Rax, Kind::Int);
}

fn known_class(t: &impl Tier, instruction: Instruction<'_>) -> Option<&'static Class> {
    let holder = t.method()?.class();
    match instruction {
        Instruction::NewArray(kind) => Class::primitive(kind).existing_array_class(),
        Instruction::NewReferenceArray(index) => holder.resolved_class(index)?.existing_array_class(),
        _ => None,
    }
}

pub fn new(t: &mut impl Tier, instruction: Instruction<'_>) {
    t.sync();
    if let Some(class) = known_class(t, instruction) {
        let (done, address) = (t.label(), class.record_address());
        let arguments = [(address as i32).into(), Rcx.into()];
        let slow = slow_path(t, stub_address(Stub::NewArray), &arguments, Then::ResumeWithResult(done));
        let length = t.top();
        t.mov(W32, Rcx, length);
        allocate_array(t, Rax, Record::At(address), Rcx, class.shape().element_shift, Rdx, slow);
        t.bind(done);
    } else {
        let last_length = t.top();
        t.lea(W64, Rax, last_length);
        t.mov(W64, stub_argument(0), Rax);
        t.call_stub(stubs::new_array_here());
        t.mov(W64, Rax, stub_argument(0));
    }
    match instruction {
        Instruction::MultiNewArray { dimensions, .. } => t.discard_dimensions(dimensions),
        _ => t.discard(1),
    }
    t.push_value(Rax, Kind::Reference);
}
