//! The fast paths of monitors. The object must not be null. Both sequences go to `slow` with nothing changed.

use std::mem::offset_of;

use ijen_asm::Width::*;
use ijen_asm::{Assembler, Cond, Label, Mem, Reg};

use super::{field, thread};
use crate::object::header;
use crate::records::{LockEntry, ThreadRecord};

const TOP: Mem = thread(offset_of!(ThreadRecord, lock_top));
const END: Mem = thread(offset_of!(ThreadRecord, lock_end));
const ENTRY: i32 = size_of::<LockEntry>() as i32;
const OBJECT: i32 = offset_of!(LockEntry, object) as i32;
const IS_NESTED: i32 = offset_of!(LockEntry, is_nested) as i32;

pub fn monitor_enter(a: &mut Assembler, object: Reg, temp: Reg, slow: Label) {
    let push = a.label();
    a.mov(W64, temp, TOP);
    a.cmp(W64, temp, END);
    a.jump_if(Cond::AboveOrEqual, slow);
    a.mov(W32, Mem::at(temp, IS_NESTED), 1);
    a.cmp(W32, object, Mem::at(temp, OBJECT - ENTRY));
    a.jump_if_short(Cond::Equal, push);
    a.lock().bts(W32, field(object, 0), header::LOCKED.trailing_zeros() as i32);
    a.jump_if(Cond::CARRY, slow);
    a.mov(W32, Mem::at(temp, IS_NESTED), 0);
    a.bind(push);
    a.mov(W32, Mem::at(temp, OBJECT), object);
    a.add(W64, temp, ENTRY);
    a.mov(W64, TOP, temp);
}

/// Also changes `rax`, which can be neither `object` nor `temp`.
pub fn monitor_exit(a: &mut Assembler, object: Reg, temp: Reg, slow: Label) {
    debug_assert!(object != Reg::Rax && temp != Reg::Rax);
    let pop = a.label();
    a.mov(W64, temp, TOP);
    a.cmp(W32, object, Mem::at(temp, OBJECT - ENTRY));
    a.jump_if(Cond::NotEqual, slow);
    a.cmp(W32, Mem::at(temp, IS_NESTED - ENTRY), 0);
    a.jump_if_short(Cond::NotEqual, pop);
    // Expecting a header without CONTENDED makes the exchange fail if a thread is parked.
    a.mov(W32, Reg::Rax, field(object, 0));
    a.and(W32, Reg::Rax, !header::CONTENDED as i32);
    a.lea(W32, temp, Mem::at(Reg::Rax, -(header::LOCKED as i32)));
    a.lock().cmpxchg(W32, field(object, 0), temp);
    a.jump_if(Cond::NotEqual, slow);
    a.bind(pop);
    a.sub(W64, TOP, ENTRY);
}
