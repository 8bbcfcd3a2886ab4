//! Branches, returns, throws and monitors.

use std::mem::offset_of;

use ijen_abi::Stub;
use ijen_abi::records::ClassRecord;
use ijen_abi::x64::{self, FRAME, STACK_LIMIT, field, stub_argument};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Mem};
use ijen_classfile::bytecode::{Comparison, Condition};
use ijen_classfile::{AccessFlags, Kind};
use ijen_runtime::Method;
use ijen_runtime::execution::frame::MONITOR;

use super::{Then, Tier, call_if, count, for_kind, load_value, slow_path, stub_address, stubs};
use crate::profile::{NOT_TAKEN, TAKEN};
use crate::x64::emitter::frame_slot;

const OBJECT: Reg = Rcx;

pub fn branch(t: &mut impl Tier, condition: Condition, target: u32) {
    let (Condition::Zero(comparison)
    | Condition::Ints(comparison)
    | Condition::Null(comparison)
    | Condition::References(comparison)) = condition;
    let right = if condition.operands() == 2 { t.pop_operand(Rcx, Kind::Int) } else { 0.into() };
    t.pop_value(Rax, Kind::Int);
    t.sync();
    t.cmp(W32, Rax, right);
    let cond = match comparison {
        Comparison::Eq => Cond::Equal,
        Comparison::Ne => Cond::NotEqual,
        Comparison::Lt => Cond::Less,
        Comparison::Ge => Cond::GreaterOrEqual,
        Comparison::Gt => Cond::Greater,
        Comparison::Le => Cond::LessOrEqual,
    };
    let not_taken = t.label();
    if t.method().is_some() {
        t.jump_if_short(cond.negated(), not_taken);
    } else {
        t.jump_if(cond.negated(), not_taken);
    }
    count(t, TAKEN);
    t.goto(target);
    t.bind(not_taken);
    count(t, NOT_TAKEN);
}

/// Polls, and counts the trip. After a sync.
pub fn loop_header(t: &mut impl Tier) {
    t.cmp(W64, Rsp, STACK_LIMIT);
    call_if(t, Cond::Below, stub_address(Stub::Poll));
    let countdown = t.countdown();
    t.sub(W32, countdown, 1);
    call_if(t, Cond::Sign, stubs::hot_loop());
}

fn if_flagged<T: Tier>(t: &mut T, flag: AccessFlags, body: impl FnOnce(&mut T)) {
    match t.method() {
        Some(method) if method.access().contains(flag) => body(t),
        Some(_) => {}
        None => {
            let (skip, access) = (t.label(), t.method_field(Method::ACCESS));
            t.test(W32, access, i32::from(flag.bits()));
            t.jump_if(Cond::ZERO, skip);
            body(t);
            t.bind(skip);
        }
    }
}

fn lock(t: &mut impl Tier) {
    let done = t.label();
    let slow = slow_path(t, stub_address(Stub::MonitorEnter), &[OBJECT.into()], Then::Resume(done));
    x64::monitor_enter(t, OBJECT, Rdx, slow);
    t.bind(done);
}

fn unlock(t: &mut impl Tier) {
    let done = t.label();
    let slow = slow_path(t, stub_address(Stub::MonitorExit), &[OBJECT.into()], Then::Resume(done));
    x64::monitor_exit(t, OBJECT, Rdx, slow);
    t.bind(done);
}

/// The last step of entering a method.
pub fn enter_monitor_of_method<T: Tier>(t: &mut T) {
    let load_object = |t: &mut T| {
        t.mov(W32, OBJECT, frame_slot(0));
        if_flagged(t, AccessFlags::STATIC, |t| {
            let class = t.method_field(Method::CLASS);
            t.mov(W32, OBJECT, class);
            t.mov(W32, OBJECT, Mem::at(OBJECT, offset_of!(ClassRecord, shape.mirror) as i32));
        });
    };
    if_flagged(t, AccessFlags::SYNCHRONIZED, |t| {
        load_object(t);
        lock(t);
        // Waiting for the monitor may have moved the object.
        load_object(t);
        t.mov(W32, Mem::at(FRAME, MONITOR), OBJECT);
    });
}

pub fn leave_method(t: &mut impl Tier, kind: Kind) {
    use Kind::*;
    if_flagged(t, AccessFlags::SYNCHRONIZED, |t| {
        t.sync();
        t.mov(W32, OBJECT, Mem::at(FRAME, MONITOR));
        unlock(t);
    });
    if kind != Void {
        t.pop_value(Rax, kind);
    }
    // JVMS 6.5 `ireturn`: the value is narrowed to the method's return type.
    let declared = if kind == Int { t.method().map(Method::return_kind) } else { Some(kind) };
    if declared.is_none() {
        let return_kind = t.method_field(Method::RETURN_KIND);
        t.movzx(Rdx, W8, return_kind);
    }
    for_kind(t, declared, &[&[Int], &[Boolean], &[Char], &[Byte], &[Short]], |t, kind| {
        match kind {
            Boolean => t.and(W32, Rax, 1),
            Char | Byte | Short => load_value(t, Rax, kind, Rax),
            _ => {}
        }
        t.close_frame_and_return();
    });
}

fn fault_if_null(t: &mut impl Tier, object: Reg) {
    t.test(W32, field(object, 0), object);
}

pub fn throw(t: &mut impl Tier) {
    t.pop_value(Rax, Kind::Reference);
    fault_if_null(t, Rax);
    t.mov(W64, stub_argument(0), Rax);
    t.call_stub(stub_address(Stub::Throw));
}

fn on_top_object<T: Tier>(t: &mut T, operation: fn(&mut T)) {
    t.sync();
    t.peek(OBJECT, 0);
    fault_if_null(t, OBJECT);
    operation(t);
    t.discard(1);
}

pub fn monitor_enter(t: &mut impl Tier) {
    on_top_object(t, lock);
}

pub fn monitor_exit(t: &mut impl Tier) {
    on_top_object(t, unlock);
}
