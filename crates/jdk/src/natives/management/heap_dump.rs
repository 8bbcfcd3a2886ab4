//! Heap dumps in the HPROF format, which memory analysers read. An object's ID is its reference.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_classfile::Kind;
use ijen_runtime::{Class, Env, Raw, World};

use crate::natives::system;

const TEXT: u8 = 0x01;
const LOAD_CLASS: u8 = 0x02;
const STACK_TRACE: u8 = 0x05;
const SEGMENT: u8 = 0x1C;
const END: u8 = 0x2C;
// The records in a segment.
const ROOT: u8 = 0xFF;
const CLASS: u8 = 0x20;
const INSTANCE: u8 = 0x21;
const OBJECT_ARRAY: u8 = 0x22;
const PRIMITIVE_ARRAY: u8 = 0x23;

/// The one stack trace, which is empty.
const NO_TRACE: u32 = 1;
const SEGMENT_BYTES: usize = 1 << 20;
/// A record's length has 32 bits, so a longer array is cut.
const MOST_ARRAY_BYTES: usize = u32::MAX as usize - 2 * SEGMENT_BYTES;

type Slot = (&'static [u8], Kind, u32);

fn type_code(kind: Kind) -> u8 {
    use Kind::*;
    let primitives = [Boolean, Char, Float, Double, Byte, Short, Int, Long];
    primitives.iter().position(|&it| it == kind).map_or(2, |position| 4 + position as u8)
}

fn slots(class: &'static Class, are_static: bool) -> Vec<Slot> {
    let declared = class.fields().filter(|field| field.access().is_static() == are_static);
    let added =
        class.added_fields().filter(|_| !are_static).map(|(name, kind, offset)| (name.as_bytes(), kind, offset));
    declared.map(|field| (field.name(), field.kind(), field.offset())).chain(added).collect()
}

fn id(object: Option<Raw<'_>>) -> u32 {
    object.map_or(0, |object| object.reference().0)
}

fn put_words(bytes: &mut Vec<u8>, words: &[u32]) {
    bytes.extend(words.iter().flat_map(|word| word.to_be_bytes()));
}

/// `object` must have such a value there.
fn put_value(bytes: &mut Vec<u8>, object: Raw<'_>, kind: Kind, offset: usize) {
    // SAFETY: the offset is that of a field or an element.
    bytes.extend(unsafe { std::slice::from_raw_parts(object.pointer::<u8>(offset), kind.size()) }.iter().rev());
}

struct Dump {
    file: BufWriter<File>,
    segment: Vec<u8>,
    texts: HashMap<&'static [u8], u32>,
    /// Each class's instance fields, and then those of its superclasses.
    layouts: HashMap<&'static Class, Vec<Slot>>,
}

impl Dump {
    fn start_record(&mut self, tag: u8, length: usize) -> io::Result<()> {
        self.file.write_all(&[tag, 0, 0, 0, 0])?;
        self.file.write_all(&(length as u32).to_be_bytes())
    }

    fn record(&mut self, tag: u8, words: &[u32], rest: &[u8]) -> io::Result<()> {
        let mut bytes = Vec::new();
        put_words(&mut bytes, words);
        self.start_record(tag, bytes.len() + rest.len())?;
        self.file.write_all(&[&bytes, rest].concat())
    }

    /// Writes the segment so far. The caller writes its last `more` bytes.
    fn flush_segment(&mut self, more: usize) -> io::Result<()> {
        self.start_record(SEGMENT, self.segment.len() + more)?;
        self.file.write_all(&self.segment).map(|()| self.segment.clear())
    }

    fn text(&mut self, text: &'static [u8]) -> io::Result<u32> {
        let next = self.texts.len() as u32 + 1;
        let id = *self.texts.entry(text).or_insert(next);
        if id == next { self.record(TEXT, &[id], text).map(|()| id) } else { Ok(id) }
    }

    fn class(&mut self, env: &Env<'_>, class: &'static Class) -> io::Result<()> {
        let (mirror, name) = (class.raw_mirror(env), self.text(class.name())?);
        self.record(LOAD_CLASS, &[self.layouts.len() as u32 + 1, id(Some(mirror)), NO_TRACE, name], &[])?;
        self.layouts.insert(class, class.ancestry().flat_map(|class| slots(class, false)).collect());
        let superclass = id(class.superclass().map(|class| class.raw_mirror(env)));
        let loader = id(class.loader().object(env).map(|loader| loader.raw(env)));
        let size = self.layouts[class].iter().map(|slot| slot.1.size() as u32).sum();
        // What the mirror itself refers to can only be shown among the statics.
        let mut statics = slots(class, true);
        statics.extend(slots(mirror.class(), false).into_iter().filter(|slot| slot.1.is_reference()));
        self.segment.push(CLASS);
        put_words(&mut self.segment, &[id(Some(mirror)), NO_TRACE, superclass, loader, 0, 0, 0, 0, size]);
        self.segment.extend([0, 0]);
        for (slots, has_values) in [(statics, true), (slots(class, false), false)] {
            self.segment.extend((slots.len() as u16).to_be_bytes());
            for (name, kind, offset) in slots {
                let name = self.text(name)?;
                put_words(&mut self.segment, &[name]);
                self.segment.push(type_code(kind));
                if has_values {
                    put_value(&mut self.segment, mirror, kind, offset as usize);
                }
            }
        }
        Ok(())
    }

    fn array(&mut self, array: Raw<'_>, class_id: u32, kind: Kind) -> io::Result<()> {
        let length = array.length().min(MOST_ARRAY_BYTES / kind.size());
        self.segment.push(if kind.is_reference() { OBJECT_ARRAY } else { PRIMITIVE_ARRAY });
        put_words(&mut self.segment, &[id(Some(array)), NO_TRACE, length as u32]);
        if kind.is_reference() {
            put_words(&mut self.segment, &[class_id])
        } else {
            self.segment.push(type_code(kind))
        }
        let is_long = length * kind.size() > SEGMENT_BYTES;
        if is_long {
            self.flush_segment(length * kind.size())?;
        }
        for index in 0..length {
            put_value(&mut self.segment, array, kind, ARRAY_ELEMENTS as usize + index * kind.size());
            if is_long && (self.segment.len() >= SEGMENT_BYTES || index + 1 == length) {
                self.file.write_all(&self.segment).map(|()| self.segment.clear())?;
            }
        }
        Ok(())
    }

    fn object(&mut self, env: &Env<'_>, object: Raw<'_>) -> io::Result<()> {
        let class_id = id(Some(object.class().raw_mirror(env)));
        if let Some(component) = object.class().component() {
            self.array(object, class_id, component.kind())?;
        } else if object.mirrored().is_none_or(Class::is_primitive) {
            let layout = &self.layouts[object.class()];
            let size = layout.iter().map(|slot| slot.1.size() as u32).sum();
            self.segment.push(INSTANCE);
            put_words(&mut self.segment, &[id(Some(object)), NO_TRACE, class_id, size]);
            layout.iter().for_each(|&(_, kind, offset)| put_value(&mut self.segment, object, kind, offset as usize));
        }
        if self.segment.len() >= SEGMENT_BYTES { self.flush_segment(0) } else { Ok(()) }
    }

    fn write(mut self, env: &Env<'_>, world: &World) -> io::Result<()> {
        self.file.write_all(b"JAVA PROFILE 1.0.2\0\0\0\0\x04")?;
        self.file.write_all(&system::current_time_millis().to_be_bytes())?;
        self.record(STACK_TRACE, &[NO_TRACE, 0, 0], &[])?;
        let mut classes = Vec::new();
        world.for_each_object(env, |object| classes.extend(object.mirrored().filter(|class| !class.is_primitive())));
        classes.into_iter().try_for_each(|class| self.class(env, class))?;
        self.flush_segment(0)?;
        for root in world.roots(env) {
            self.segment.push(ROOT);
            put_words(&mut self.segment, &[id(Some(root))]);
        }
        self.flush_segment(0)?;
        let mut outcome = Ok(());
        world.for_each_object(env, |object| {
            if outcome.is_ok() {
                outcome = self.object(env, object);
            }
        });
        outcome?;
        self.flush_segment(0)?;
        self.start_record(END, 0)?;
        self.file.flush()
    }
}

/// Writes the reachable objects to a new file, which only its owner can read.
pub fn write(env: &mut Env<'_>, path: &Path) -> io::Result<()> {
    let file = BufWriter::new(env.blocked(|| File::options().write(true).create_new(true).mode(0o600).open(path))?);
    let dump = Dump { file, segment: Vec::new(), texts: HashMap::new(), layouts: HashMap::new() };
    env.stop_the_world(|env, world| dump.write(env, world))
}
