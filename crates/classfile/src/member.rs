//! Fields and methods, and the hash tables that find them.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::reader::u16_at;
use crate::{AccessFlags, Attributes, ClassImage, Code, Indexes, Kind, mutf8};

pub(crate) const FIELD_WORDS: usize = 2;
pub(crate) const METHOD_WORDS: usize = 4;

/// A name and descriptor with their hash, which has no seed because indexes outlive the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MemberKey<'a> {
    hash: u32,
    name: &'a [u8],
    descriptor: &'a [u8],
}

impl<'a> MemberKey<'a> {
    #[inline]
    pub const fn new(name: &'a [u8], descriptor: &'a [u8]) -> Self {
        Self { hash: absorb(absorb(0x243f_6a88_85a3_08d3, name), descriptor) as u32, name, descriptor }
    }

    pub const fn name(&self) -> &'a [u8] {
        self.name
    }

    pub const fn descriptor(&self) -> &'a [u8] {
        self.descriptor
    }

    pub const fn hash(&self) -> u32 {
        self.hash
    }
}

impl Hash for MemberKey<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.hash);
    }
}

impl fmt::Debug for MemberKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", mutf8::to_str(self.name), mutf8::to_str(self.descriptor))
    }
}

/// One folded multiplication per eight bytes. The last word overlaps the one before, so there is no loop over a tail.
#[inline]
const fn absorb(mut state: u64, bytes: &[u8]) -> u64 {
    const fn mix(value: u64) -> u64 {
        let product = value as u128 * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    }
    let length = bytes.len();
    let last = if let Some(last) = bytes.last_chunk() {
        let mut rest = bytes;
        while let Some((word, tail @ [_, ..])) = rest.split_first_chunk() {
            state = mix(state ^ u64::from_le_bytes(*word));
            rest = tail;
        }
        u64::from_le_bytes(*last)
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u32::from_le_bytes(*low) as u64 | (u32::from_le_bytes(*high) as u64) << 32
    } else if length > 0 {
        bytes[0] as u64 | (bytes[length / 2] as u64) << 8 | (bytes[length - 1] as u64) << 16
    } else {
        0
    };
    mix(state.wrapping_add((length as u64) << 40) ^ last)
}

/// Leaves at least a third of the slots empty, so that every probe ends.
#[inline]
fn table_size(count: usize) -> usize {
    (count + count / 2 + 1).next_power_of_two()
}

/// Appends the hash table of the records that run from `start` to the end of `index`.
pub(crate) fn append_table<const WORDS: usize>(index: &mut Vec<u32>, start: usize) {
    let length = index.len() - start;
    let size = table_size(length / WORDS);
    index.resize(start + length + size, 0);
    let (records, table) = index[start..].split_at_mut(length);
    for (record, number) in records.as_chunks::<WORDS>().0.iter().zip(1..) {
        let mut slot = record[1] as usize & (size - 1);
        while table[slot] != 0 {
            slot = (slot + 1) & (size - 1);
        }
        table[slot] = record[1] & 0xffff_0000 | number;
    }
}

#[inline]
pub(crate) fn find(table: &[u32], count: u16, hash: u32, is_match: impl Fn(u16) -> bool) -> Option<u16> {
    let mask = table_size(count.into()) - 1;
    let mut slot = hash as usize;
    loop {
        let entry = table[slot & mask];
        let position = (entry as u16).checked_sub(1)?;
        if (entry ^ hash) >> 16 == 0 && is_match(position) {
            return Some(position);
        }
        slot += 1;
    }
}

macro_rules! member {
    ($Member:ident, $words:ident) => {
        #[derive(Clone, Copy)]
        pub struct $Member<'a> {
            image: ClassImage<'a>,
            record: &'a [u32; $words],
            position: u16,
        }

        impl<'a> $Member<'a> {
            #[inline]
            pub(crate) fn new(image: ClassImage<'a>, position: u16, record: &'a [u32; $words]) -> Self {
                Self { image, record, position }
            }

            #[inline]
            pub(crate) fn item(self, offset: usize) -> u16 {
                u16_at(self.image.bytes, self.record[0] as usize + offset)
            }

            /// Where it starts in the class file.
            pub fn offset(self) -> usize {
                self.record[0] as usize
            }

            pub fn image(self) -> ClassImage<'a> {
                self.image
            }

            pub fn position(self) -> u16 {
                self.position
            }

            #[inline]
            pub fn name(self) -> &'a [u8] {
                self.image.utf8(self.item(2))
            }

            #[inline]
            pub fn descriptor(self) -> &'a [u8] {
                self.image.utf8(self.item(4))
            }

            #[inline]
            pub fn key(self) -> MemberKey<'a> {
                MemberKey { hash: self.record[1], name: self.name(), descriptor: self.descriptor() }
            }

            pub fn attributes(self) -> Attributes<'a> {
                Attributes::new(self.image, &self.image.bytes[self.record[0] as usize + 6..])
            }
        }

        impl fmt::Debug for $Member<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:?}.{:?}", self.image, self.key())
            }
        }
    };
}

member!(Field, FIELD_WORDS);
member!(Method, METHOD_WORDS);

impl Field<'_> {
    #[inline]
    pub fn access(self) -> AccessFlags {
        AccessFlags::from_bits_retain(self.item(0)) & AccessFlags::OF_FIELD
    }

    #[inline]
    pub fn kind(self) -> Kind {
        Kind::of(self.descriptor())
    }

    /// The pool index of the initial value. JVMS 4.7.2: only a static field has one.
    pub fn constant_value(self) -> Option<u16> {
        let body = self.access().is_static().then(|| self.attribute(b"ConstantValue"))??;
        Some(u16_at(body, 0))
    }
}

impl<'a> Method<'a> {
    #[inline]
    pub fn access(self) -> AccessFlags {
        // JVMS 4.6: the other flags of a class initialiser are ignored, and before Java 7 so was a missing `STATIC`.
        if self.is_class_initializer() { AccessFlags::STATIC } else { self.raw_access() }
    }

    #[inline]
    pub(crate) fn raw_access(self) -> AccessFlags {
        AccessFlags::from_bits_retain(self.item(0)) & AccessFlags::OF_METHOD
    }

    #[inline]
    pub fn is_class_initializer(self) -> bool {
        self.record[3] & CLASS_INITIALIZER != 0
    }

    #[inline]
    pub fn is_constructor(self) -> bool {
        self.name() == b"<init>"
    }

    /// The local variable slots that the arguments fill, the receiver included.
    #[inline]
    pub fn argument_slots(self) -> u16 {
        self.record[3] as u16
    }

    #[inline]
    pub fn return_kind(self) -> Kind {
        Kind::ALL[usize::from((self.record[3] >> 16) as u8)]
    }

    /// `None` for an abstract or native method.
    #[inline]
    pub fn code(self) -> Option<Code<'a>> {
        let offset = self.record[2] as usize;
        (offset != 0).then(|| Code::new(self.image, &self.image.bytes[offset..]))
    }

    /// The pool indexes of the classes in the `throws` clause.
    pub fn exceptions(self) -> Indexes<'a> {
        Indexes::new(self.attribute(b"Exceptions").unwrap_or_default())
    }
}

const CLASS_INITIALIZER: u32 = 1 << 24;

/// The last word of a method's record.
#[inline]
pub(crate) fn shape_word(access: AccessFlags, key: &MemberKey<'_>) -> u32 {
    let is_class_initializer = key.name == b"<clinit>";
    let (slots, returns) = crate::descriptor::shape(key.descriptor);
    let slots = slots.saturating_add(u16::from(!access.is_static() && !is_class_initializer));
    (u32::from(is_class_initializer) * CLASS_INITIALIZER) | (returns as u32) << 16 | u32::from(slots)
}
