//! The constant pool (JVMS 4.4) and the bootstrap methods that its dynamic entries name.

use crate::parse::header;
use crate::reader::{array_at, u16_at};
use crate::{ClassImage, Indexes, MemberKey};

pub(crate) mod tag {
    pub const UTF8: u8 = 1;
    pub const INTEGER: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const LONG: u8 = 5;
    pub const DOUBLE: u8 = 6;
    pub const CLASS: u8 = 7;
    pub const STRING: u8 = 8;
    pub const FIELD: u8 = 9;
    pub const METHOD: u8 = 10;
    pub const INTERFACE_METHOD: u8 = 11;
    pub const NAME_AND_TYPE: u8 = 12;
    pub const METHOD_HANDLE: u8 = 15;
    pub const METHOD_TYPE: u8 = 16;
    pub const DYNAMIC: u8 = 17;
    pub const INVOKE_DYNAMIC: u8 = 18;
    pub const MODULE: u8 = 19;
    pub const PACKAGE: u8 = 20;

    /// The bytes that follow each tag of a fixed-size entry, and 0 for any other.
    pub static SIZES: [u8; 256] = {
        let mut sizes = [0; 256];
        let mut tag = 0;
        while tag <= PACKAGE {
            sizes[tag as usize] = match tag {
                CLASS | STRING | METHOD_TYPE | MODULE | PACKAGE => 2,
                METHOD_HANDLE => 3,
                INTEGER | FLOAT | FIELD | METHOD | INTERFACE_METHOD | NAME_AND_TYPE | DYNAMIC | INVOKE_DYNAMIC => 4,
                LONG | DOUBLE => 8,
                _ => 0,
            };
            tag += 1;
        }
        sizes
    };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant<'a> {
    /// Index 0, the second half of a long or double, or an index past the end.
    Unusable,
    Utf8(&'a [u8]),
    Integer(i32),
    Float(f32),
    Long(i64),
    Double(f64),
    Class(&'a [u8]),
    String(&'a [u8]),
    FieldRef(MemberRef<'a>),
    /// A `Methodref` or an `InterfaceMethodref`.
    MethodRef(MemberRef<'a>),
    NameAndType(NameAndType<'a>),
    /// `member` is the pool index of a field or method reference.
    MethodHandle {
        kind: ReferenceKind,
        member: u16,
    },
    MethodType(&'a [u8]),
    Dynamic {
        bootstrap: u16,
        name: &'a [u8],
        descriptor: &'a [u8],
    },
    InvokeDynamic {
        bootstrap: u16,
        name: &'a [u8],
        descriptor: &'a [u8],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemberRef<'a> {
    pub class_index: u16,
    pub class_name: &'a [u8],
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
    pub is_interface: bool,
}

impl<'a> MemberRef<'a> {
    #[inline]
    pub fn key(&self) -> MemberKey<'a> {
        MemberKey::new(self.name, self.descriptor)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NameAndType<'a> {
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
}

/// What a method handle does (JVMS 5.4.3.5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ReferenceKind {
    GetField = 1,
    GetStatic,
    PutField,
    PutStatic,
    InvokeVirtual,
    InvokeStatic,
    InvokeSpecial,
    NewInvokeSpecial,
    InvokeInterface,
}

impl ReferenceKind {
    pub fn from_byte(byte: u8) -> Option<Self> {
        use ReferenceKind::*;
        const ALL: [ReferenceKind; 9] = [
            GetField,
            GetStatic,
            PutField,
            PutStatic,
            InvokeVirtual,
            InvokeStatic,
            InvokeSpecial,
            NewInvokeSpecial,
            InvokeInterface,
        ];
        ALL.get(usize::from(byte.checked_sub(1)?)).copied()
    }

    pub fn is_field(self) -> bool {
        self as u8 <= Self::PutStatic as u8
    }
}

#[derive(Clone, Debug)]
pub struct BootstrapMethod<'a> {
    /// The pool index of a method handle.
    pub handle: u16,
    pub arguments: Indexes<'a>,
}

impl<'a> ClassImage<'a> {
    /// One more than the last index.
    #[inline]
    pub fn constant_count(self) -> u16 {
        self.index[header::CONSTANT_COUNT] as u16
    }

    #[inline]
    pub(crate) fn entry(self, index: u16) -> usize {
        self.word(header::WORDS + usize::from(index))
    }

    /// Where an entry starts in the class file, unless it is unusable.
    pub fn constant_offset(self, index: u16) -> Option<usize> {
        (self.tag(index) != 0).then(|| self.entry(index))
    }

    /// The tag of an entry, or 0 if it is unusable.
    #[inline]
    pub fn tag(self, index: u16) -> u8 {
        if index < self.constant_count() && self.entry(index) != 0 { self.bytes[self.entry(index)] } else { 0 }
    }

    /// The two-byte item at `offset` after an entry's tag.
    #[inline]
    pub fn item(self, index: u16, offset: usize) -> u16 {
        u16_at(self.bytes, self.entry(index) + 1 + offset)
    }

    pub(crate) fn payload<const N: usize>(self, index: u16) -> [u8; N] {
        array_at(self.bytes, self.entry(index) + 1)
    }

    pub fn constant(self, index: u16) -> Constant<'a> {
        let text = || self.utf8(self.item(index, 0));
        match self.tag(index) {
            tag::UTF8 => Constant::Utf8(self.utf8(index)),
            tag::INTEGER => Constant::Integer(i32::from_be_bytes(self.payload(index))),
            tag::FLOAT => Constant::Float(f32::from_be_bytes(self.payload(index))),
            tag::LONG => Constant::Long(i64::from_be_bytes(self.payload(index))),
            tag::DOUBLE => Constant::Double(f64::from_be_bytes(self.payload(index))),
            tag::CLASS => Constant::Class(text()),
            tag::STRING => Constant::String(text()),
            tag::METHOD_TYPE => Constant::MethodType(text()),
            tag::FIELD => Constant::FieldRef(self.member_ref(index)),
            tag::METHOD | tag::INTERFACE_METHOD => Constant::MethodRef(self.member_ref(index)),
            tag::NAME_AND_TYPE => Constant::NameAndType(self.name_and_type(index)),
            tag::METHOD_HANDLE => ReferenceKind::from_byte(self.payload::<1>(index)[0])
                .map_or(Constant::Unusable, |kind| Constant::MethodHandle { kind, member: self.item(index, 1) }),
            tag @ (tag::DYNAMIC | tag::INVOKE_DYNAMIC) => {
                let bootstrap = self.item(index, 0);
                let NameAndType { name, descriptor } = self.name_and_type(self.item(index, 2));
                match tag {
                    tag::DYNAMIC => Constant::Dynamic { bootstrap, name, descriptor },
                    _ => Constant::InvokeDynamic { bootstrap, name, descriptor },
                }
            }
            _ => Constant::Unusable,
        }
    }

    #[inline]
    pub fn utf8(self, index: u16) -> &'a [u8] {
        debug_assert_eq!(self.tag(index), tag::UTF8);
        let at = self.entry(index);
        &self.bytes[at + 3..at + 3 + usize::from(u16_at(self.bytes, at + 1))]
    }

    #[inline]
    pub fn class_name(self, index: u16) -> &'a [u8] {
        debug_assert_eq!(self.tag(index), tag::CLASS);
        self.utf8(self.item(index, 0))
    }

    #[inline]
    pub fn name_and_type(self, index: u16) -> NameAndType<'a> {
        NameAndType { name: self.utf8(self.item(index, 0)), descriptor: self.utf8(self.item(index, 2)) }
    }

    /// A field, method or interface method reference.
    #[inline]
    pub fn member_ref(self, index: u16) -> MemberRef<'a> {
        let class_index = self.item(index, 0);
        let NameAndType { name, descriptor } = self.name_and_type(self.item(index, 2));
        let is_interface = self.bytes[self.entry(index)] == tag::INTERFACE_METHOD;
        MemberRef { class_index, class_name: self.class_name(class_index), name, descriptor, is_interface }
    }

    /// The descriptor of a member reference, a dynamic constant or a dynamic call site.
    #[inline]
    pub fn descriptor_of(self, index: u16) -> &'a [u8] {
        self.utf8(self.item(self.item(index, 2), 2))
    }

    pub fn bootstrap_method_count(self) -> u16 {
        (self.index.len() - self.word(header::BOOTSTRAP_METHODS)) as u16
    }

    pub fn bootstrap_method(self, position: u16) -> BootstrapMethod<'a> {
        let at = self.word(self.word(header::BOOTSTRAP_METHODS) + usize::from(position));
        BootstrapMethod { handle: u16_at(self.bytes, at), arguments: Indexes::new(&self.bytes[at + 2..]) }
    }
}
