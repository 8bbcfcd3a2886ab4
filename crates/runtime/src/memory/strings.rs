//! `java.lang.String`, and the table of interned strings.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use ijen_abi::ObjRef;
use ijen_classfile::descriptor::Kind;
use ijen_classfile::mutf8;
use parking_lot::Mutex;

use super::known_classes::STRING;
use super::{Env, Global, KnownField, Obj, Raw, Reference};
use crate::{Result, vm};

static VALUE: KnownField<Reference> = KnownField::new("java/lang/String", "value");
static CODER: KnownField<u8> = KnownField::new("java/lang/String", "coder");

/// A string's characters as the JDK stores them: a byte each if all fit, else UTF-16 in the machine's byte order.
#[derive(PartialEq, Eq, Hash)]
pub struct Text<'a> {
    bytes: Cow<'a, [u8]>,
    is_wide: bool,
}

impl<'a> Text<'a> {
    /// The characters of a `java.lang.String`.
    pub fn of(string: Raw<'a>) -> Self {
        let bytes = VALUE.get_raw(string).map_or(&[][..], Raw::elements);
        Self { bytes: bytes.into(), is_wide: CODER.get_raw(string) != 0 }
    }

    pub fn from_latin1(bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.into(), is_wide: false }
    }

    pub fn from_utf16(units: &[u16]) -> Self {
        let is_wide = units.iter().any(|&unit| unit > 0xFF);
        let bytes: Vec<u8> = if is_wide {
            units.iter().flat_map(|unit| unit.to_ne_bytes()).collect()
        } else {
            units.iter().map(|&unit| unit as u8).collect()
        };
        Self { bytes: bytes.into(), is_wide }
    }

    pub fn from_mutf8(bytes: &'a [u8]) -> Self {
        if bytes.is_ascii() { Self::from_latin1(bytes) } else { Self::from_utf16(&mutf8::to_utf16(bytes)) }
    }

    /// The length in UTF-16 units.
    pub fn length(&self) -> usize {
        self.bytes.len() >> usize::from(self.is_wide)
    }

    pub fn unit(&self, index: usize) -> u16 {
        if self.is_wide {
            u16::from_ne_bytes([self.bytes[2 * index], self.bytes[2 * index + 1]])
        } else {
            self.bytes[index].into()
        }
    }

    pub fn to_utf16(&self) -> Vec<u16> {
        (0..self.length()).map(|index| self.unit(index)).collect()
    }

    pub fn to_mutf8(&self) -> Vec<u8> {
        if !self.is_wide && self.bytes.is_ascii() && !self.bytes.contains(&0) {
            self.bytes.to_vec()
        } else {
            mutf8::from_utf16(self.to_utf16())
        }
    }

    fn table_hash(&self) -> u64 {
        FixedState::default().hash_one(self)
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        if text.is_ascii() {
            Self::from_latin1(text.as_bytes())
        } else {
            Self::from_utf16(&text.encode_utf16().collect::<Vec<_>>())
        }
    }
}

impl std::fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&String::from_utf16_lossy(&self.to_utf16()))
    }
}

/// The interned strings of a boot image, which never die, each with part of its hash.
#[derive(Default)]
pub(crate) struct ImageStrings(HashTable<(u32, ObjRef)>);

#[derive(Default)]
pub(crate) struct StringTable {
    /// Held weakly, each with its hash.
    added: Mutex<HashTable<(u64, Global)>>,
    /// Kept apart, so that its pages stay clean and collections pass it over.
    of_image: ImageStrings,
}

impl StringTable {
    pub fn new(of_image: ImageStrings) -> Self {
        Self { of_image, added: Mutex::default() }
    }

    /// The strings must have been moved into the image.
    pub fn to_image(&self, env: &Env<'_>) -> ImageStrings {
        let added = self.added.lock();
        let mut table = HashTable::with_capacity(added.len());
        for &(hash, string) in added.iter() {
            let entry = (hash as u32, string.raw(env).expect("nothing has been collected").reference());
            table.insert_unique(hash, entry, |_| unreachable!("the table has room"));
        }
        ImageStrings(table)
    }

    fn find_in_image<'e>(&self, env: &'e Env<'_>, text: &Text<'_>, hash: u64) -> Option<Raw<'e>> {
        // SAFETY: the objects of an image never move or die.
        let string = |entry: &(u32, ObjRef)| unsafe { Raw::new(env, entry.1) };
        self.of_image.0.find(hash, |entry| entry.0 == hash as u32 && Text::of(string(entry)) == *text).map(string)
    }

    fn find<'e>(table: &HashTable<(u64, Global)>, env: &'e Env<'_>, text: &Text<'_>, hash: u64) -> Option<Raw<'e>> {
        let is_match = |&(other, string): &(u64, Global)| {
            other == hash && string.raw(env).is_some_and(|string| Text::of(string) == *text)
        };
        let added = table.find(hash, is_match).and_then(|(_, string)| string.raw(env));
        added.or_else(|| vm().strings.find_in_image(env, text, hash))
    }

    pub(super) fn forget_dead(&self, env: &Env<'_>) {
        Self::sweep(&mut self.added.lock(), env);
    }

    fn sweep(table: &mut HashTable<(u64, Global)>, env: &Env<'_>) {
        table.retain(|&mut (_, string)| {
            let is_alive = string.raw(env).is_some();
            if !is_alive {
                // SAFETY: the table held the only copy.
                unsafe { vm().weak_globals.delete(string) };
            }
            is_alive
        });
    }
}

impl<'s> Env<'s> {
    pub fn new_string<'t>(&mut self, text: impl Into<Text<'t>>) -> Result<Obj<'s>> {
        let text = text.into();
        self.escape(|env| {
            let value = env.new_primitive_array(Kind::Byte, &text.bytes)?;
            let class = STRING.load(env)?;
            let string = env.allocate_instance(class)?;
            VALUE.set(env, string, Some(value));
            CODER.set(env, string, text.is_wide.into());
            Ok(string)
        })
    }

    /// The one interned string with these characters.
    pub fn intern_text<'t>(&mut self, text: impl Into<Text<'t>>) -> Result<Obj<'s>> {
        let text = text.into();
        if let Some(string) = StringTable::find(&vm().strings.added.lock(), self, &text, text.table_hash()) {
            return Ok(self.handle(string));
        }
        let string = self.new_string(text)?;
        Ok(self.intern(string))
    }

    /// `String.intern`.
    pub fn intern(&self, string: Obj<'_>) -> Obj<'s> {
        let string = string.raw(self);
        let text = Text::of(string);
        let hash = text.table_hash();
        let mut table = vm().strings.added.lock();
        self.handle(StringTable::find(&table, self, &text, hash).unwrap_or_else(|| {
            // Strings also die in young collections, and should not make the table grow.
            if table.len() == table.capacity() {
                StringTable::sweep(&mut table, self);
                let room = table.len() / 2;
                table.reserve(room, |&(hash, _)| hash);
            }
            table.insert_unique(hash, (hash, vm().weak_globals.insert(string)), |&(hash, _)| hash);
            string
        }))
    }
}
