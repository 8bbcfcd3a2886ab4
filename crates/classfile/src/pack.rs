//! Packing many classes into one run of bytes, with what running code reads kept apart from what it seldom does.
//!
//! ```text
//! classes | names and descriptors | string literals | other texts | line and variable tables
//! ```
//!
//! The index can lead anywhere, so equal pool entries are there once. Pool indexes stay as they are. A method has no
//! `Code` among its attributes, and the body of that ends in the offset of its own attributes. What only a verifier or
//! a debugger reads is left out.

use hashbrown::HashMap;

use crate::constant::tag;
use crate::member::{FIELD_WORDS, METHOD_WORDS};
use crate::parse::{PACKED, header};
use crate::reader::u16_at;
use crate::{Attributes, ClassImage};

/// [`ClassImage::new`] takes `bytes` and one of the indexes, which is as long as the class's own.
pub struct Packed {
    pub bytes: Vec<u8>,
    pub indexes: Vec<Vec<u32>>,
}

/// The classes must be sound, and need no verifying.
pub fn pack(classes: &[ClassImage<'_>]) -> Packed {
    // An offset of zero stands for nothing.
    let mut packer = Packer { bytes: vec![0], constants: HashMap::new(), code_attributes: Vec::new() };
    let mut indexes: Vec<_> = classes.iter().map(|&class| packer.class(class)).collect();
    for texts_of in [names, literals, all_texts] {
        for (&class, index) in classes.iter().zip(&mut indexes) {
            texts_of(class)
                .into_iter()
                .for_each(|at| index[header::WORDS + usize::from(at)] = packer.constant(class, at));
        }
    }
    for (link, attributes) in std::mem::take(&mut packer.code_attributes) {
        let start = packer.attributes(attributes, |_, _| ());
        packer.bytes[link..][..4].copy_from_slice(&start.to_be_bytes());
    }
    Packed { bytes: packer.bytes, indexes }
}

fn names(class: ClassImage<'_>) -> Vec<u16> {
    let mut names = Vec::new();
    for at in 1..class.constant_count() {
        match class.tag(at) {
            tag::CLASS | tag::METHOD_TYPE => names.push(class.item(at, 0)),
            tag::NAME_AND_TYPE => names.extend([class.item(at, 0), class.item(at, 2)]),
            _ => {}
        }
    }
    names.extend(class.fields().flat_map(|field| [field.item(2), field.item(4)]));
    names.extend(class.methods().flat_map(|method| [method.item(2), method.item(4)]));
    names
}

fn literals(class: ClassImage<'_>) -> Vec<u16> {
    (1..class.constant_count()).filter(|&at| class.tag(at) == tag::STRING).map(|at| class.item(at, 0)).collect()
}

fn all_texts(class: ClassImage<'_>) -> Vec<u16> {
    (1..class.constant_count()).filter(|&at| class.tag(at) == tag::UTF8).collect()
}

fn is_kept(attribute: &[u8]) -> bool {
    !matches!(attribute, b"Code" | b"StackMapTable" | b"LocalVariableTypeTable")
        && !attribute.starts_with(b"RuntimeInvisible")
}

struct Packer<'a> {
    bytes: Vec<u8>,
    constants: HashMap<&'a [u8], u32>,
    /// Each with where its offset belongs.
    code_attributes: Vec<(usize, Attributes<'a>)>,
}

impl<'a> Packer<'a> {
    /// Returns where they start.
    fn append(&mut self, bytes: &[u8]) -> u32 {
        self.bytes.extend(bytes);
        u32::try_from(self.bytes.len() - bytes.len()).expect("the classes take under 4 GiB")
    }

    fn constant(&mut self, class: ClassImage<'a>, at: u16) -> u32 {
        let size = match class.tag(at) {
            tag::UTF8 => 3 + class.utf8(at).len(),
            tag => 1 + usize::from(tag::SIZES[usize::from(tag)]),
        };
        let entry = &class.bytes[class.entry(at)..][..size];
        let start = *self.constants.entry(entry).or_insert(self.bytes.len() as u32);
        if start as usize == self.bytes.len() { self.append(entry) } else { start }
    }

    /// Returns where the table starts. `moved` is told of each body, and where it now is.
    fn attributes(&mut self, mut attributes: Attributes<'a>, mut moved: impl FnMut(&'a [u8], u32)) -> u32 {
        let (start, mut count) = (self.append(&[0; 2]), 0u16);
        while let Some((name, body)) = attributes.next_raw() {
            if is_kept(attributes.image.utf8(name)) {
                self.append(&name.to_be_bytes());
                self.append(&(body.len() as u32).to_be_bytes());
                moved(body, self.append(body));
                count += 1;
            }
        }
        self.bytes[start as usize..][..2].copy_from_slice(&count.to_be_bytes());
        start
    }

    fn member(&mut self, class: ClassImage<'a>, offset: usize, attributes: Attributes<'a>) -> u32 {
        let start = self.append(&class.bytes[offset..][..6]);
        self.attributes(attributes, |_, _| ());
        start
    }

    /// Returns the new index, which does not lead to the texts yet.
    fn class(&mut self, class: ClassImage<'a>) -> Vec<u32> {
        let mut index = class.index.to_vec();
        index[header::CONSTANT_COUNT] |= PACKED;
        for at in (1..class.constant_count()).filter(|&at| !matches!(class.tag(at), 0 | tag::UTF8)) {
            index[header::WORDS + usize::from(at)] = self.constant(class, at);
        }
        let head = &class.bytes[class.header_offset()..];
        index[header::ACCESS] = self.append(&head[..8 + 2 * usize::from(u16_at(head, 6))]);
        for field in class.fields() {
            let record = class.word(header::FIELDS) + FIELD_WORDS * usize::from(field.position());
            index[record] = self.member(class, field.offset(), field.attributes());
        }
        for method in class.methods() {
            let record = class.word(header::METHODS) + METHOD_WORDS * usize::from(method.position());
            index[record] = self.member(class, method.offset(), method.attributes());
            if let Some(code) = method.code() {
                index[record + 2] = self.append(code.without_attributes());
                let link = self.append(&[0; 4]);
                self.code_attributes.push((link as usize, code.attributes()));
            }
        }
        let bootstrap_methods = class.attribute(b"BootstrapMethods").unwrap_or_default();
        index[header::ATTRIBUTES] = self.attributes(class.attributes(), |body, start| {
            if std::ptr::eq(body, bootstrap_methods) {
                let entries = &mut index[class.word(header::BOOTSTRAP_METHODS)..];
                let first = entries.first().copied().unwrap_or(0);
                entries.iter_mut().for_each(|entry| *entry = *entry - first + start + 2);
            }
        });
        index
    }
}
