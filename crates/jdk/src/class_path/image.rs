//! The JDK's run-time image, `lib/modules`.
//!
//! ```text
//! header | redirects | offsets | locations | strings | contents
//! ```
//!
//! A name's hash picks a redirect, which is either the index of its offset or the seed for a second hash that is. The
//! hash is perfect only for the names in the image, so a location is compared with the name that led to it.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ijen_abi::address::JDK_CLASSES;

const MAGIC: u32 = 0xCAFE_DADA;
const VERSION: u32 = 1 << 16;
const HEADER_BYTES: usize = 28;
const HASH_MULTIPLIER: u32 = 0x0100_0193;

const MODULE: usize = 1;
const PARENT: usize = 2;
const BASE: usize = 3;
const EXTENSION: usize = 4;
const OFFSET: usize = 5;
const COMPRESSED_SIZE: usize = 6;
const SIZE: usize = 7;

pub struct Image {
    /// Never unmapped.
    map: &'static [u8],
    table_length: usize,
    locations: usize,
    strings: usize,
    contents: usize,
}

pub enum Resource<'a> {
    Plain(&'a [u8]),
    /// A zlib stream, and the size that it inflates to.
    Deflated(&'a [u8], usize),
    /// Compressed in some other way.
    Unreadable,
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().copied().map(u32::from_ne_bytes)
}

fn hash(parts: &[&[u8]], seed: u32) -> usize {
    let absorb = |hash: u32, &byte: &u8| hash.wrapping_mul(HASH_MULTIPLIER) ^ u32::from(byte);
    (parts.iter().fold(seed, |hash, part| part.iter().fold(hash, absorb)) & 0x7FFF_FFFF) as usize
}

impl Image {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len() as usize;
        // SAFETY: the address is only a wish, and an installed JDK is replaced, not rewritten in place.
        let map =
            match unsafe { libc::mmap(JDK_CLASSES as _, size, libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0) }
            {
                libc::MAP_FAILED => return Err(io::Error::last_os_error()),
                // SAFETY: that much has just been mapped.
                start => unsafe { std::slice::from_raw_parts(start.cast(), size) },
            };
        // A run that has its classes from a boot image need not touch the mapping at all.
        let mut header = [0; HEADER_BYTES];
        file.read_at(&mut header, 0)?;
        let [magic, version, _, _, length, locations_size, strings_size] =
            std::array::from_fn(|index| word(&header, 4 * index).unwrap_or(0));
        let table_length = length as usize;
        let locations = HEADER_BYTES + 8 * table_length;
        let strings = locations + locations_size as usize;
        let contents = strings + strings_size as usize;
        if (magic, version) != (MAGIC, VERSION) || table_length == 0 || contents > map.len() {
            return Err(io::Error::other("it is not a run-time image of a known version"));
        }
        Ok(Self { map, table_length, locations, strings, contents })
    }

    /// Whether it is where the classes of a boot image expect it.
    pub fn is_at_fixed_address(&self) -> bool {
        self.map.as_ptr() as usize == JDK_CLASSES
    }

    pub fn bytes(&self) -> &[u8] {
        self.map
    }

    /// The class file of the class `name`, in internal form.
    pub fn find_class(&self, module: &str, name: &[u8]) -> Option<Resource<'_>> {
        let path = [b"/", module.as_bytes(), b"/", name, b".class"];
        let index = match word(self.map, HEADER_BYTES + 4 * (hash(&path, HASH_MULTIPLIER) % self.table_length))? as i32
        {
            0 => return None,
            redirect @ ..0 => !redirect as usize,
            seed => hash(&path, seed as u32) % self.table_length,
        };
        let location = self.location(word(self.map, HEADER_BYTES + 4 * (self.table_length + index))? as usize)?;
        let package = ijen_runtime::Package::name_of(name);
        let base = &name[package.len() + usize::from(!package.is_empty())..];
        let is_match = [(MODULE, module.as_bytes()), (PARENT, package), (BASE, base), (EXTENSION, b"class")]
            .into_iter()
            .all(|(attribute, expected)| self.is_string(location[attribute], expected));
        let stored = self.map[self.contents..].get(location[OFFSET]..).filter(|_| is_match)?;
        match location[COMPRESSED_SIZE] {
            0 => stored.get(..location[SIZE]).map(Resource::Plain),
            size => Some(self.unwrap_compressed(stored.get(..size)?, location[SIZE]).unwrap_or(Resource::Unreadable)),
        }
    }

    /// The header has a magic word, two 8-byte sizes, the name of the method, a word for it, and whether the method is
    /// the only one that was applied.
    fn unwrap_compressed<'a>(&self, stored: &'a [u8], size: usize) -> Option<Resource<'a>> {
        let (header, stream) = stored.split_first_chunk::<29>()?;
        (self.is_string(word(header, 20)? as usize, b"zip") && header[28] != 0)
            .then_some(Resource::Deflated(stream, size))
    }

    /// Each attribute is a byte with its kind and length, then a big-endian value.
    fn location(&self, offset: usize) -> Option<[usize; 8]> {
        let (mut attributes, mut bytes) = ([0; 8], self.map.get(self.locations + offset..)?);
        while let [head @ 8..64, rest @ ..] = bytes {
            let (value, rest) = rest.split_at_checked(usize::from(head & 7) + 1)?;
            attributes[usize::from(head >> 3)] = value.iter().fold(0, |value, &byte| value << 8 | usize::from(byte));
            bytes = rest;
        }
        Some(attributes)
    }

    fn is_string(&self, offset: usize, expected: &[u8]) -> bool {
        matches!(self.map[self.strings..].get(offset..).and_then(|text| text.strip_prefix(expected)), Some([0, ..]))
    }
}

#[cfg(test)]
mod tests {
    use super::{Image, Resource};

    #[test]
    fn only_the_classes_in_the_image_are_found() {
        let image = Image::open(&ijen_locate::Jdk::find_any().unwrap().home.join("lib/modules")).unwrap();
        for (module, name) in [("java.base", "java/util/Map$Entry"), ("java.sql", "module-info")] {
            assert!(matches!(image.find_class(module, name.as_bytes()), Some(Resource::Plain([0xCA, 0xFE, ..]))));
        }
        assert!(image.find_class("java.sql", b"java/lang/Object").is_none());
        assert!(
            (0..1000).all(|number| image.find_class("java.base", format!("java/lang/X{number}").as_bytes()).is_none())
        );
    }

    #[test]
    fn another_file_is_refused() {
        assert!(Image::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml").as_ref()).is_err());
    }
}
