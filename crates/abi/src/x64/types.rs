//! Subtype tests and method selection.

use std::mem::offset_of;

use ijen_asm::Width::*;
use ijen_asm::{Assembler, Cond, Label, Mem, Reg};

use super::{CALLEE, Record, field};
use crate::object::header;
use crate::records::{CLASS_KEY_SHIFT, ClassRecord, METHOD_KEY_SHIFT, MethodRecord, VTABLE};

/// Loads the class of `object`; `dst` may be `object`. The first instruction faults on null.
pub fn load_class(a: &mut Assembler, dst: Reg, object: Reg) {
    a.mov(W32, dst, field(object, 0));
    a.and(W32, dst, header::CLASS as i32);
}

/// Sets the zero flag if `class` is `expected`.
pub fn compare_class(a: &mut Assembler, class: Reg, expected: Record) -> Option<u32> {
    a.cmp(W32, class, expected.operand());
    expected.field(a)
}

/// Sets the zero flag if `class` is a subclass of `superclass`, whose `display_slot` is given and not zero.
pub fn compare_display(a: &mut Assembler, class: Reg, superclass: Record, display_slot: u32) -> Option<u32> {
    a.cmp(W32, Mem::at(class, display_slot as i32), superclass.operand());
    superclass.field(a)
}

/// Leaves in `entry` the address of the first probe for `key`, and compares the key there. Returns where its value is.
fn probe(a: &mut Assembler, class: Reg, key: Reg, shift: u32, entry: Reg) -> Mem {
    a.mov(W32, entry, key);
    a.shr(W32, entry, shift as i32);
    a.and(W32, entry, Mem::at(class, offset_of!(ClassRecord, lookup_mask) as i32));
    a.add(W32, entry, Mem::at(class, offset_of!(ClassRecord, lookup_table) as i32));
    a.cmp(W32, key, Mem::at(entry, 0));
    Mem::at(entry, 4)
}

/// Follows all the probes for `key`, whose shift is given. Returns where its value is, or goes to `absent`.
pub fn search_lookup(
    a: &mut Assembler,
    class: Reg,
    key: Reg,
    shift: u32,
    [hash, entry]: [Reg; 2],
    absent: Label,
) -> Mem {
    a.mov(W32, hash, key);
    a.shr(W32, hash, shift as i32);
    let next = a.here();
    a.mov(W32, entry, hash);
    a.add(W32, hash, 8);
    a.and(W32, entry, Mem::at(class, offset_of!(ClassRecord, lookup_mask) as i32));
    a.add(W32, entry, Mem::at(class, offset_of!(ClassRecord, lookup_table) as i32));
    a.cmp(W32, Mem::at(entry, 0), 0);
    a.jump_if(Cond::Equal, absent);
    a.cmp(W32, key, Mem::at(entry, 0));
    a.jump_if(Cond::NotEqual, next);
    Mem::at(entry, 4)
}

/// Sets the zero flag if the lookup table of `class` says that it is a subtype of `supertype`, and clears it if it
/// says not. Goes to `miss` if it does not say; [`Stub::IsSubtype`](crate::Stub::IsSubtype) then does.
pub fn compare_lookup(a: &mut Assembler, class: Reg, supertype: Reg, temp: Reg, miss: Label) {
    let answer = probe(a, class, supertype, CLASS_KEY_SHIFT, temp);
    a.jump_if(Cond::NotEqual, miss);
    a.cmp(W32, answer, 1);
}

/// Sets the zero flag if `class` is a subtype of `supertype`, about which nothing is known. `miss` is as for
/// [`compare_lookup`].
pub fn compare_subtype(a: &mut Assembler, class: Reg, supertype: Reg, temp: Reg, miss: Label) {
    let (not_in_display, done) = (a.label(), a.label());
    a.cmp(W32, class, supertype);
    a.jump_if_short(Cond::Equal, done);
    a.mov(W32, temp, Mem::at(supertype, offset_of!(ClassRecord, display_slot) as i32));
    a.test(W32, temp, temp);
    a.jump_if_short(Cond::ZERO, not_in_display);
    a.cmp(W32, supertype, Mem::indexed(class, temp, 0, 0));
    a.jump_short(done);
    a.bind(not_in_display);
    compare_lookup(a, class, supertype, temp, miss);
    a.bind(done);
}

/// Entry `index` of the vtable of `class`.
pub const fn vtable_entry(class: Reg, index: u32) -> Mem {
    Mem::at(class, VTABLE as i32 + 4 * index as i32)
}

/// Puts in [`CALLEE`] the method that `receiver` has at `vtable_index`. The first instruction faults on null.
pub fn select_virtual(a: &mut Assembler, receiver: Reg, vtable_index: u32) {
    load_class(a, CALLEE, receiver);
    a.mov(W32, CALLEE, vtable_entry(CALLEE, vtable_index));
}

/// Replaces the interface method in [`CALLEE`] with the one selected for `class`. Goes to `miss`, with `CALLEE`
/// unchanged, if [`Stub::InterfaceDispatch`](crate::Stub::InterfaceDispatch) must be called instead.
pub fn select_interface(a: &mut Assembler, class: Reg, temp: Reg, miss: Label) {
    let selected = probe(a, class, CALLEE, METHOD_KEY_SHIFT, temp);
    a.jump_if(Cond::NotEqual, miss);
    a.mov(W32, CALLEE, selected);
}

/// Where a call to the method in [`CALLEE`] goes.
pub const CALLEE_ENTRY: Mem = Mem::at(CALLEE, offset_of!(MethodRecord, entry) as i32);
