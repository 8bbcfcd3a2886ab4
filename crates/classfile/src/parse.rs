//! The single pass that builds a class's index.
//!
//! ```text
//! header             the words named in `header`
//! constants          per pool entry: the offset of its tag, or 0 if the entry is unusable
//! fields             per field:  offset, hash
//! field table        open addressing; a slot is 0, or the hash's top half above (position + 1)
//! methods            per method: offset, hash, offset of the Code body or 0, return kind and argument slots
//! method table       as the field table
//! bootstrap methods  per entry: its offset
//! ```

use crate::constant::tag;
use crate::error::ensure;
use crate::member::{self, FIELD_WORDS, METHOD_WORDS};
use crate::reader::{Reader, u16_at};
use crate::{AccessFlags, ClassImage, FormatError, MemberKey, Version, check};

pub(crate) mod header {
    /// The offset of `access_flags`, which follows the constant pool.
    pub const ACCESS: usize = 0;
    /// The offset of the class's `attributes_count`.
    pub const ATTRIBUTES: usize = 1;
    pub const FIELD_COUNT: usize = 2;
    pub const METHOD_COUNT: usize = 3;
    /// Where three sections of the index begin.
    pub const FIELDS: usize = 4;
    pub const METHODS: usize = 5;
    pub const BOOTSTRAP_METHODS: usize = 6;
    /// The minor version above the major.
    pub const VERSION: usize = 7;
    /// With the flag [`PACKED`](super::PACKED).
    pub const CONSTANT_COUNT: usize = 8;
    pub const WORDS: usize = 9;
}

/// The bytes are not a class file, but come from [`pack`](crate::pack()).
pub(crate) const PACKED: u32 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// Only what indexing needs. The accessors may panic if the class is malformed.
    Trusted,
    /// The version check and the format checks of JVMS 4.8.
    Full { preview: bool },
    /// The same, but a member may be declared twice. The first declaration counts.
    Lenient { preview: bool },
}

/// Builds the index that [`ClassImage::new`](crate::ClassImage::new) takes. No input makes it panic.
pub fn parse(bytes: &[u8], checks: Checks) -> Result<Box<[u32]>, FormatError> {
    parse_up_to(Version::NEWEST_MAJOR, bytes, checks)
}

/// As [`parse`], for a release whose `newest` major version may be an earlier one.
pub fn parse_up_to(newest: u16, bytes: &[u8], checks: Checks) -> Result<Box<[u32]>, FormatError> {
    ensure!(u32::try_from(bytes.len()).is_ok(), "Size of 4 GiB or more");
    let mut reader = Reader::new(bytes);
    let magic = reader.u32()?;
    ensure!(magic == 0xcafe_babe, "Incompatible magic value {magic}");
    let version = Version { minor: reader.u16()?, major: reader.u16()? };
    if let Checks::Full { preview } | Checks::Lenient { preview } = checks {
        version.check(newest, preview)?;
    }
    let constant_count = usize::from(reader.u16()?);
    ensure!(constant_count >= 1, "Illegal constant pool size {constant_count}");

    // Members take about as many words as the pool does, so the index seldom has to grow.
    let mut index = Vec::with_capacity(header::WORDS + 32 + 3 * constant_count);
    index.resize(header::WORDS + constant_count, 0);
    index[header::VERSION] = u32::from(version.minor) << 16 | u32::from(version.major);
    index[header::CONSTANT_COUNT] = constant_count as u32;
    let mut parser = Parser { bytes, reader, index, constant_count };
    parser.constants()?;
    parser.index[header::ACCESS] = parser.reader.offset();
    let interface_count = u16_at(parser.reader.take(8)?, 6);
    parser.reader.take(2 * usize::from(interface_count))?;
    parser.fields()?;
    parser.methods()?;
    parser.class_attributes()?;
    ensure!(parser.reader.is_at_end(), ["Extra bytes at the end of class file "], [""]);
    if checks != Checks::Trusted {
        check::check(ClassImage::new(bytes, &parser.index), matches!(checks, Checks::Lenient { .. }))?;
    }
    Ok(parser.index.into_boxed_slice())
}

struct Parser<'a> {
    bytes: &'a [u8],
    reader: Reader<'a>,
    index: Vec<u32>,
    constant_count: usize,
}

impl<'a> Parser<'a> {
    fn constants(&mut self) -> Result<(), FormatError> {
        let reader = &mut self.reader;
        let mut entries = self.index[header::WORDS + 1..].iter_mut();
        while let Some(entry) = entries.next() {
            *entry = reader.offset();
            let tag = reader.u8()?;
            let size = if tag == tag::UTF8 { reader.u16()? } else { u16::from(tag::SIZES[usize::from(tag)]) };
            ensure!(size != 0 || tag == tag::UTF8, "Unknown constant tag {tag}");
            reader.take(usize::from(size))?;
            if matches!(tag, tag::LONG | tag::DOUBLE) {
                ensure!(entries.next().is_some(), "Invalid constant pool entry {}", self.constant_count - 1);
            }
        }
        Ok(())
    }

    #[inline]
    fn utf8(&self, index: u16) -> Result<&'a [u8], FormatError> {
        let at =
            self.index[header::WORDS..][..self.constant_count].get(usize::from(index)).map_or(0, |&at| at as usize);
        // Offset 0 holds the magic number, whose first byte is no tag.
        ensure!(self.bytes[at] == tag::UTF8, "Invalid constant pool index {index}");
        Ok(&self.bytes[at + 3..][..usize::from(u16_at(self.bytes, at + 1))])
    }

    /// Indexes the part that fields and methods share, and returns the flags, key and attribute count.
    #[inline]
    fn member(&mut self) -> Result<(AccessFlags, MemberKey<'a>, u16), FormatError> {
        let offset = self.reader.offset();
        let head = self.reader.take(8)?;
        let key = MemberKey::new(self.utf8(u16_at(head, 2))?, self.utf8(u16_at(head, 4))?);
        self.index.extend([offset, key.hash()]);
        Ok((AccessFlags::from_bits_retain(u16_at(head, 0)), key, u16_at(head, 6)))
    }

    fn fields(&mut self) -> Result<(), FormatError> {
        let count = self.reader.u16()?;
        let start = self.index.len();
        self.index[header::FIELD_COUNT] = count.into();
        self.index[header::FIELDS] = start as u32;
        for _ in 0..count {
            let (_, _, attribute_count) = self.member()?;
            for _ in 0..attribute_count {
                self.reader.attribute()?;
            }
        }
        member::append_table::<FIELD_WORDS>(&mut self.index, start);
        Ok(())
    }

    fn methods(&mut self) -> Result<(), FormatError> {
        let count = self.reader.u16()?;
        let start = self.index.len();
        self.index[header::METHOD_COUNT] = count.into();
        self.index[header::METHODS] = start as u32;
        // No Utf8 entry has index 0, and `Full` refuses an attribute that claims it.
        let mut code_name = 0;
        for _ in 0..count {
            let (access, key, attribute_count) = self.member()?;
            let mut code = 0;
            for _ in 0..attribute_count {
                let body = self.reader.offset().wrapping_add(6);
                let (name, _) = self.reader.attribute()?;
                if code == 0 && (name == code_name || self.utf8(name)? == b"Code") {
                    (code, code_name) = (body, name);
                }
            }
            self.index.extend([code, member::shape_word(access, &key)]);
        }
        member::append_table::<METHOD_WORDS>(&mut self.index, start);
        Ok(())
    }

    fn class_attributes(&mut self) -> Result<(), FormatError> {
        self.index[header::ATTRIBUTES] = self.reader.offset();
        self.index[header::BOOTSTRAP_METHODS] = self.index.len() as u32;
        let has_bootstrap_methods = u16_at(self.bytes, 6) >= 51;
        for _ in 0..self.reader.u16()? {
            let (name, body) = self.reader.attribute()?;
            if has_bootstrap_methods && self.utf8(name)? == b"BootstrapMethods" {
                let start = self.reader.offset() - body.len() as u32;
                let mut entries = Reader::new(body);
                for _ in 0..entries.u16()? {
                    self.index.push(start + entries.offset());
                    let argument_count = u16_at(entries.take(4)?, 2);
                    entries.take(2 * usize::from(argument_count))?;
                }
                ensure!(entries.is_at_end(), "Bad length on BootstrapMethods");
            }
        }
        Ok(())
    }
}
