//! Constants, allocation and type tests.

use ijen_abi::Stub;
use ijen_abi::object::header;
use ijen_abi::x64::{
    Record, allocate_instance, allocate_sized, compare_display, compare_lookup, compare_subtype, field, load_class,
};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Label, Mem, Operand};
use ijen_classfile::{Constant, Kind};
use ijen_runtime::linking::slot;

use super::{Then, Tier, link, profile_type, slow_path, stub_address, throw_if};

/// `kind` gives only the number of slots.
pub fn load_constant(t: &mut impl Tier, index: u16, kind: Kind) {
    match t.method().map(|method| method.class().image().constant(index)) {
        Some(Constant::Integer(value)) => return t.push_constant(value.into(), kind),
        Some(Constant::Float(value)) => return t.push_constant((value.to_bits() as i32).into(), kind),
        Some(Constant::Long(value)) => return t.push_constant(value, kind),
        Some(Constant::Double(value)) => return t.push_constant(value.to_bits() as i64, kind),
        _ => {}
    }
    if let Some(link) = link(t, index, slot::RESOLVED) {
        t.mov(W32, Rax, link.upper() as i32);
        if !link.has(slot::IMMEDIATE) {
            t.mov(W32, Rax, field(Rax, link.cell().offset));
        }
    } else {
        let loaded = t.label();
        t.mov(W32, Rcx, Rax);
        t.shr(W64, Rax, 32);
        t.test(W8, Rcx, i32::from(slot::IMMEDIATE));
        t.jump_if_short(Cond::NOT_ZERO, loaded);
        t.shr(W32, Rcx, 8);
        t.mov(W32, Rax, Mem::indexed(Rcx, Rax, 3, 0));
        t.bind(loaded);
    }
    if kind.slots() == 2 {
        t.mov(W64, Rax, Mem::at(Rax, 0));
    }
    t.push_value(Rax, kind);
}

pub fn new(t: &mut impl Tier, index: u16) {
    t.sync();
    let done = t.label();
    let slow = |t: &mut _, class| slow_path(t, stub_address(Stub::NewInstance), &[class], Then::ResumeWithResult(done));
    if let Some(link) = link(t, index, slot::NEW) {
        // SAFETY: the entry is a class.
        let class = unsafe { link.class() };
        let slow = slow(t, Operand::Imm(class.record_address() as i32));
        allocate_sized(t, Rax, Record::At(class.record_address()), class.shape().size, Rdx, slow);
    } else {
        t.mov(W32, Rcx, Rax);
        t.and(W32, Rcx, header::CLASS as i32);
        let slow = slow(t, Rcx.into());
        allocate_instance(t, Rax, Rcx, Rdx, slow);
    }
    t.bind(done);
    t.push_value(Rax, Kind::Reference);
}

fn ask_runtime(t: &mut impl Tier, class: Reg, supertype: Reg, decided: Label) -> Label {
    slow_path(t, stub_address(Stub::IsSubtype), &[class.into(), supertype.into()], Then::ResumeWithFlag(decided))
}

/// Sets the zero flag if `class` is a subtype of `supertype`.
pub fn compare_any_subtype(t: &mut impl Tier, class: Reg, supertype: Reg, temp: Reg) {
    let decided = t.label();
    let miss = ask_runtime(t, class, supertype, decided);
    compare_subtype(t, class, supertype, temp, miss);
    t.bind(decided);
}

const OBJECT: Reg = Rdi;

/// Goes to `null` if the top operand is null. Otherwise leaves it in [`OBJECT`], and sets the zero flag if it is an
/// instance of the class that is returned.
fn test_top(t: &mut impl Tier, index: u16, null: Label) -> Operand {
    let known = t.known_link(index, slot::RESOLVED);
    if known.is_none() {
        t.sync();
    }
    t.peek(OBJECT, 0);
    profile_type(t);
    // JVMS 6.5 `checkcast`: null does not resolve the class.
    t.test(W32, OBJECT, OBJECT);
    t.jump_if(Cond::ZERO, null);
    let Some(link) = known else {
        t.load_link(index);
        super::link_unless(t, slot::RESOLVED);
        t.and(W32, Rax, header::CLASS as i32);
        t.peek(OBJECT, 0);
        load_class(t, Rcx, OBJECT);
        compare_any_subtype(t, Rcx, Rax, Rdx);
        return Rax.into();
    };
    // SAFETY: the entry is a class.
    let class = unsafe { link.class() };
    let (address, display_slot) = (class.record_address(), class.record().display_slot);
    load_class(t, Rcx, OBJECT);
    if display_slot != 0 {
        compare_display(t, Rcx, Record::At(address), display_slot);
    } else {
        let decided = t.label();
        let miss = ask_runtime(t, Rcx, Rsi, decided);
        t.mov(W32, Rsi, address as i32);
        compare_lookup(t, Rcx, Rsi, Rdx, miss);
        t.bind(decided);
    }
    Operand::Imm(address as i32)
}

pub fn check_cast(t: &mut impl Tier, index: u16) {
    let done = t.label();
    let class = test_top(t, index, done);
    throw_if(t, Cond::NotEqual, Stub::ThrowClassCast, &[OBJECT.into(), class]);
    t.bind(done);
}

pub fn instance_of(t: &mut impl Tier, index: u16) {
    // Null is the answer for null.
    let done = t.label();
    test_top(t, index, done);
    t.set_if(Cond::Equal, OBJECT);
    t.bind(done);
    t.discard(1);
    t.movzx(Rax, W8, OBJECT);
    t.push_value(Rax, Kind::Int);
}
