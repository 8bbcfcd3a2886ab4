//! The view over a parsed class.

use std::fmt;

use crate::error::Cause;
use crate::member::{self, FIELD_WORDS, METHOD_WORDS};
use crate::parse::{PACKED, header};
use crate::reader::u16_at;
use crate::{AccessFlags, Attributes, Field, FormatError, Indexes, MemberKey, Method, mutf8};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
}

impl Version {
    pub const OLDEST_MAJOR: u16 = 45;
    pub const NEWEST_MAJOR: u16 = 69;
    pub const PREVIEW_MINOR: u16 = 0xffff;

    /// JVMS 4.1: from Java 12 on, the minor version only says whether preview features are used.
    pub(crate) fn check(self, newest: u16, preview: bool) -> Result<(), FormatError> {
        match (self.major, self.minor) {
            (Self::OLDEST_MAJOR..=55, _) | (56.., 0) if self.major <= newest => Ok(()),
            (major, Self::PREVIEW_MINOR) if major == newest && preview => Ok(()),
            (major, Self::PREVIEW_MINOR) if major == newest => Err(Cause::PreviewNotEnabled(self).into()),
            _ => Err(Cause::UnsupportedVersion(self, newest).into()),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A class file and its index.
///
/// Accessors that take a constant pool index of one kind expect an entry of that kind. An index from unverified
/// bytecode or from Java code goes through [`constant`](Self::constant), which accepts any.
#[derive(Clone, Copy)]
pub struct ClassImage<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) index: &'a [u32],
}

impl<'a> ClassImage<'a> {
    /// `index` is what [`parse`](crate::parse()) returned for `bytes`, or both are from [`pack`](crate::pack()).
    #[inline]
    pub const fn new(bytes: &'a [u8], index: &'a [u32]) -> Self {
        Self { bytes, index }
    }

    /// The class file, unless the class has been packed.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub fn index(self) -> &'a [u32] {
        self.index
    }

    #[inline]
    pub(crate) fn word(self, at: usize) -> usize {
        self.index[at] as usize
    }

    #[inline]
    pub fn version(self) -> Version {
        Version { minor: (self.index[header::VERSION] >> 16) as u16, major: self.index[header::VERSION] as u16 }
    }

    #[inline]
    pub(crate) fn is_packed(self) -> bool {
        self.index[header::CONSTANT_COUNT] & PACKED != 0
    }

    /// Where the flags, the name and the supertypes start in the class file.
    pub fn header_offset(self) -> usize {
        self.word(header::ACCESS)
    }

    #[inline]
    pub(crate) fn raw_access(self) -> AccessFlags {
        AccessFlags::from_bits_retain(u16_at(self.bytes, self.word(header::ACCESS)))
    }

    #[inline]
    pub fn access(self) -> AccessFlags {
        (self.raw_access() & AccessFlags::OF_CLASS).with_implied_abstract(self.version().major)
    }

    /// The pool index of this class.
    #[inline]
    pub fn this_class(self) -> u16 {
        u16_at(self.bytes, self.word(header::ACCESS) + 2)
    }

    /// The pool index of the superclass, which only `java/lang/Object` lacks.
    #[inline]
    pub fn super_class(self) -> Option<u16> {
        Some(u16_at(self.bytes, self.word(header::ACCESS) + 4)).filter(|&index| index != 0)
    }

    #[inline]
    pub fn name(self) -> &'a [u8] {
        self.class_name(self.this_class())
    }

    pub fn super_name(self) -> Option<&'a [u8]> {
        self.super_class().map(|index| self.class_name(index))
    }

    /// The pool indexes of the direct superinterfaces.
    pub fn interfaces(self) -> Indexes<'a> {
        Indexes::new(&self.bytes[self.word(header::ACCESS) + 6..])
    }

    pub fn interface_names(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.interfaces().map(move |index| self.class_name(index))
    }

    #[inline]
    pub fn field_count(self) -> u16 {
        self.index[header::FIELD_COUNT] as u16
    }

    #[inline]
    pub fn method_count(self) -> u16 {
        self.index[header::METHOD_COUNT] as u16
    }

    #[inline]
    pub fn field(self, position: u16) -> Field<'a> {
        Field::new(self, position, &self.records(header::FIELDS, self.field_count()).0[usize::from(position)])
    }

    #[inline]
    pub fn method(self, position: u16) -> Method<'a> {
        Method::new(self, position, &self.records(header::METHODS, self.method_count()).0[usize::from(position)])
    }

    pub fn fields(self) -> impl ExactSizeIterator<Item = Field<'a>> + DoubleEndedIterator + Clone {
        (0..self.field_count()).map(move |position| self.field(position))
    }

    pub fn methods(self) -> impl ExactSizeIterator<Item = Method<'a>> + DoubleEndedIterator + Clone {
        (0..self.method_count()).map(move |position| self.method(position))
    }

    /// The position of the field that this class itself declares.
    #[inline]
    pub fn find_field(self, key: &MemberKey<'_>) -> Option<u16> {
        let table = self.records::<FIELD_WORDS>(header::FIELDS, self.field_count()).1;
        member::find(table, self.field_count(), key.hash(), |position| self.field(position).key() == *key)
    }

    /// The position of the method that this class itself declares.
    #[inline]
    pub fn find_method(self, key: &MemberKey<'_>) -> Option<u16> {
        let table = self.records::<METHOD_WORDS>(header::METHODS, self.method_count()).1;
        member::find(table, self.method_count(), key.hash(), |position| self.method(position).key() == *key)
    }

    /// A section's records, and the words after them, which begin with its hash table.
    #[inline]
    fn records<const WORDS: usize>(self, section: usize, count: u16) -> (&'a [[u32; WORDS]], &'a [u32]) {
        let (records, rest) = self.index[self.word(section)..].split_at(WORDS * usize::from(count));
        (records.as_chunks().0, rest)
    }

    pub fn attributes(self) -> Attributes<'a> {
        Attributes::new(self, &self.bytes[self.word(header::ATTRIBUTES)..])
    }
}

impl fmt::Debug for ClassImage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&mutf8::to_str(self.name()))
    }
}
