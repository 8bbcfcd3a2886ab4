//! What a constant pool entry has resolved to, in one word that generated code can test and use.
//!
//! ```text
//!             63                   32 31        12 11   8 7      0
//! class      | mirror                | class record      | flags  |
//! constant   | value or cell's array | cell's offset     | flags  |
//! field      | mirror of its class   | offset     | kind | flags  |
//! method     | method or adapter     | class to check    | flags  |
//! ```
//!
//! Each instruction has a flag that says it may use the slot as it is. One that needs an initialised class gets its
//! flag only once the class is. For `ldc2_w`, the upper half is the address of the value.

use ijen_abi::ObjRef;
use ijen_abi::object::mirror;
use ijen_classfile::Kind;

use super::Adapter;
use crate::classes::ConstantCell;
use crate::{Class, Field, Method};

/// Class and constant entries.
pub const RESOLVED: u8 = 1;
/// `ldc` pushes the upper half. Without this flag, it loads from a cell.
pub const IMMEDIATE: u8 = 2;
pub const NEW: u8 = 4;

pub const GET_FIELD: u8 = 1;
pub const PUT_FIELD: u8 = 2;
pub const GET_STATIC: u8 = 4;
pub const PUT_STATIC: u8 = 8;
pub const VOLATILE: u8 = 16;
pub const STATIC_FIELD: u8 = 32;
pub const KIND_SHIFT: u32 = 8;
pub const OFFSET_SHIFT: u32 = 12;

pub const INVOKE_VIRTUAL: u8 = 1;
pub const INVOKE_SPECIAL: u8 = 2;
pub const INVOKE_STATIC: u8 = 4;
pub const INVOKE_INTERFACE: u8 = 8;
pub const INVOKE_DYNAMIC: u8 = 16;
/// The upper half is the address of an [`Adapter`].
pub const ADAPTER: u8 = 32;
/// For `invokeinterface` and `invokespecial`: the receiver must be an instance of the class in the slot.
pub const CHECK_RECEIVER: u8 = 64;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Slot(pub u64);

impl Slot {
    pub(super) fn new(upper: u32, lower: u32, flags: u8) -> Self {
        Self(u64::from(upper) << 32 | u64::from(lower) | u64::from(flags))
    }

    pub(super) fn of_class(class: &Class) -> Self {
        Self::new(class.mirror_reference().0, class.record_address(), RESOLVED | IMMEDIATE)
    }

    pub(super) fn of_cell(cell: ConstantCell) -> Self {
        Self::new(cell.array.0, cell.offset << 8, RESOLVED)
    }

    pub(super) fn of_field(field: Field) -> Self {
        let access = field.access();
        let flags = (u8::from(access.is_volatile()) * VOLATILE) | (u8::from(access.is_static()) * STATIC_FIELD);
        let place = field.offset() << OFFSET_SHIFT | (field.kind() as u32) << KIND_SHIFT;
        Self::new(field.class().mirror_reference().0, place, flags)
    }

    pub(super) fn of_method(method: &Method, receiver: Option<&Class>) -> Self {
        Self::new(method.address(), receiver.map_or(0, Class::record_address), receiver.map_or(0, |_| CHECK_RECEIVER))
    }

    pub(super) fn with(self, flags: u8) -> Self {
        Self(self.0 | u64::from(flags))
    }

    #[inline]
    pub fn has(self, flag: u8) -> bool {
        self.0 as u8 & flag != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn upper(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn field_offset(self) -> u32 {
        self.0 as u32 >> OFFSET_SHIFT
    }

    pub fn field_kind(self) -> Kind {
        Kind::ALL[(self.0 >> KIND_SHIFT) as usize & 15]
    }

    pub fn cell(self) -> ConstantCell {
        ConstantCell { array: ObjRef(self.upper()), offset: self.0 as u32 >> 8 }
    }

    /// # Safety
    /// This must be the slot of a resolved class, or have [`CHECK_RECEIVER`].
    #[inline]
    pub unsafe fn class(self) -> &'static Class {
        // SAFETY: the caller vouches for the kind of slot.
        unsafe { Class::from_record(self.0 as u32 & !0xFF) }
    }

    /// # Safety
    /// This must be the slot of a resolved field.
    pub unsafe fn field_class(self) -> &'static Class {
        // SAFETY: the upper half is a mirror, which never moves.
        unsafe { Class::from_record(*((ObjRef(self.upper()).address() + mirror::CLASS as usize) as *const u32)) }
    }

    /// The method that is called: the adapter's, if there is one.
    ///
    /// # Safety
    /// This must be the slot of a resolved method or call site.
    pub unsafe fn method(self) -> &'static Method {
        // SAFETY: the caller vouches for the kind of slot.
        unsafe { self.adapter().map_or_else(|| Method::at(self.upper()), Adapter::method) }
    }

    /// # Safety
    /// As for [`Self::method`].
    pub unsafe fn adapter(self) -> Option<&'static Adapter> {
        // SAFETY: the flag says what the upper half is.
        self.has(ADAPTER).then(|| unsafe { &*(self.upper() as usize as *const Adapter) })
    }
}
