//! Reading the values that compiled code takes for constants.

use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_classfile::{Constant as PoolEntry, Kind};
use ijen_runtime::linking::slot::{self, Slot};
use ijen_runtime::{Class, Env, KnownField, Method, Raw, Reference};

static HANDLE_FORM: KnownField<Reference> = KnownField::new("java/lang/invoke/MethodHandle", "form");
static FORM_ENTRY: KnownField<Reference> = KnownField::new("java/lang/invoke/LambdaForm", "vmentry");
static MEMBER_METHOD: KnownField<u32> = KnownField::new("java/lang/invoke/MemberName", "vmMethod");
pub static CALL_SITE_TARGET: KnownField<Reference> = KnownField::new("java/lang/invoke/CallSite", "target");

#[derive(Clone, Copy)]
pub enum Found<'e> {
    /// A primitive, or zero for null.
    Bits(i64),
    Object(Raw<'e>),
}

impl<'e> From<Option<Raw<'e>>> for Found<'e> {
    fn from(object: Option<Raw<'e>>) -> Self {
        object.map_or(Self::Bits(0), Self::Object)
    }
}

/// # Safety
/// `object` must have a value of `kind` at `offset`.
pub unsafe fn read(object: Raw<'_>, offset: u32, kind: Kind) -> Found<'_> {
    // SAFETY: the caller vouches for the place.
    Found::Bits(unsafe {
        match kind {
            Kind::Reference => return object.read_reference(offset as usize).into(),
            Kind::Boolean => object.read::<u8>(offset).into(),
            Kind::Byte => object.read::<i8>(offset).into(),
            Kind::Char => object.read::<u16>(offset).into(),
            Kind::Short => object.read::<i16>(offset).into(),
            Kind::Long | Kind::Double => object.read(offset),
            _ => object.read::<i32>(offset).into(),
        }
    })
}

pub fn element(array: Raw<'_>, index: i32) -> Option<Found<'_>> {
    let kind = array.class().component().filter(|_| (index as usize) < array.length())?.kind();
    let offset = (index as u32).checked_mul(kind.size() as u32)?.checked_add(ARRAY_ELEMENTS)?;
    // SAFETY: the index is in bounds.
    Some(unsafe { read(array, offset, kind) })
}

/// The value of a resolved entry that is not a number.
pub fn pool_value<'e>(env: &'e Env<'_>, class: &Class, index: u16) -> Option<Found<'e>> {
    let link = Some(class.link_state(index)).filter(|link| !link.is_empty())?;
    if !link.has(slot::IMMEDIATE) {
        return Some(link.cell().raw(env).into());
    }
    Some(match class.image().constant(index) {
        PoolEntry::Class(_) => Found::Object(class.resolved_class(index)?.raw_mirror(env)),
        _ if Kind::of(class.image().descriptor_of(index)).slots() == 1 => Found::Bits((link.upper() as i32).into()),
        // SAFETY: the slot of a wide constant holds its address.
        _ => Found::Bits(unsafe { *(link.upper() as usize as *const i64) }),
    })
}

/// The adapter and appendix in the link slot of a call, if the library has linked it.
pub fn adapter<'e>(env: &'e Env<'_>, call: Slot) -> Option<(&'static Method, Option<Raw<'e>>)> {
    // SAFETY: the slot is a call's.
    let adapter = unsafe { call.adapter() }?;
    Some((adapter.method(), adapter.appendix().and_then(|cell| cell.raw(env))))
}

/// The method that a `MemberName` names.
pub fn named_method(member: Raw<'_>) -> Option<&'static Method> {
    // SAFETY: the VM keeps the address of a method there.
    Some(MEMBER_METHOD.get_raw(member)).filter(|&address| address != 0).map(|address| unsafe { Method::at(address) })
}

/// The method that `invokeBasic` runs for a handle.
pub fn handle_target(handle: Raw<'_>) -> Option<&'static Method> {
    named_method(FORM_ENTRY.get_raw(HANDLE_FORM.get_raw(handle)?)?)
}
