//! Fields. A static is a field of its class's mirror.

use ijen_abi::Stub;
use ijen_abi::x64::{field, jump_if_watched};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Mem};
use ijen_classfile::Kind::{self, *};
use ijen_runtime::linking::FieldAccess;
use ijen_runtime::linking::slot::{self, Slot};

use super::{Then, Tier, for_kind, link, load_value, slow_path, store_value, stub_address};

const OBJECT: Reg = Rax;
/// These two are set when the link slot is not known.
const LINK: Reg = Rsi;
const OFFSET: Reg = Rbx;

/// The most common first.
const KINDS: &[&[Kind]] = &[&[Reference], &[Int, Float], &[Boolean], &[Long, Double], &[Byte], &[Char], &[Short]];

#[derive(Clone, Copy)]
struct Field {
    link: Option<Slot>,
    kind: Option<Kind>,
    is_static: bool,
}

impl Field {
    fn link(t: &mut impl Tier, index: u16, access: FieldAccess) -> Self {
        let link = link(t, index, access.flag());
        let kind = t.method().map(|method| Kind::of(method.class().image().descriptor_of(index)));
        if link.is_none() {
            t.mov(W64, LINK, Rax);
            t.mov(W32, OFFSET, Rax);
            t.shr(W32, OFFSET, slot::OFFSET_SHIFT as i32);
        }
        if kind.is_none() {
            t.mov(W32, Rdx, Rax);
            t.shr(W32, Rdx, slot::KIND_SHIFT as i32);
            t.and(W32, Rdx, (1 << (slot::OFFSET_SHIFT - slot::KIND_SHIFT)) - 1);
        }
        Self { link, kind, is_static: access.is_static }
    }

    /// Loads the object that has the field, and returns where that is.
    fn locate(self, t: &mut impl Tier) -> Mem {
        match (self.is_static, self.link) {
            (false, _) => t.pop_value(OBJECT, Reference),
            (true, Some(link)) => t.mov(W32, OBJECT, link.upper() as i32),
            (true, None) => t.shr(W64, OBJECT, 32),
        }
        self.link.map_or(Mem::indexed(OFFSET, OBJECT, 3, 0), |link| field(OBJECT, link.field_offset()))
    }
}

pub fn get(t: &mut impl Tier, index: u16, is_static: bool) {
    let field = Field::link(t, index, FieldAccess { is_static, is_store: false });
    for_kind(t, field.kind, KINDS, |t, kind| {
        let place = field.locate(t);
        load_value(t, Rax, kind, place);
        t.push_value(Rax, kind);
    });
}

pub fn put(t: &mut impl Tier, index: u16, is_static: bool) {
    let field = Field::link(t, index, FieldAccess { is_static, is_store: true });
    for_kind(t, field.kind, KINDS, |t, kind| {
        t.pop_value(Rcx, kind);
        let place = field.locate(t);
        store_value(t, place, kind, Rcx);
        if kind.is_reference() {
            let done = t.label();
            let watched = slow_path(t, stub_address(Stub::RememberField), &[OBJECT.into()], Then::Resume(done));
            jump_if_watched(t, OBJECT, watched);
            t.bind(done);
        }
        match field.link {
            Some(link) if link.has(slot::VOLATILE) => t.full_fence(),
            Some(_) => {}
            None => {
                let done = t.label();
                t.test(W8, LINK, i32::from(slot::VOLATILE));
                t.jump_if_short(Cond::ZERO, done);
                t.full_fence();
                t.bind(done);
            }
        }
    });
}
