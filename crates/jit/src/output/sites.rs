//! What the VM needs to know at each return address: references, inlined frames, and how to deoptimise.
//!
//! Everything is a LEB128 number. Frames are records of their own, so that sites share their callers' frames:
//!
//! ```text
//! site:   frame, register mask, slot count, slots.., exception action, resume, trap, object count, objects..
//! frame:  caller's frame + 1 or 0, method, bci, operand depth, (slot + 1, location).., 0
//! object: class, form, locks, (offset, kind, location).., 0
//! ```

use borsh::{BorshDeserialize, BorshSerialize};
use ijen_classfile::Kind;

use crate::{ClassId, MethodId, ObjectId, Reason};

/// A place in an optimised frame. A 32-bit value is in the low half, and the other half is undefined.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Place {
    /// A general register by its encoding, or 16 plus a vector register's.
    Register(u8),
    /// The 8 bytes at [`slot_offset`] from the frame pointer.
    Slot(u32),
}

pub const fn slot_offset(slot: u32) -> i32 {
    -8 * (slot as i32 + 1)
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Location {
    Bits(Place),
    Reference(Place),
    Constant(i64),
    Object(ObjectId),
    /// One of the site's [`Site::objects`].
    Virtual(u32),
}

/// How the innermost frame carries on in the interpreter.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Resume {
    /// By executing the instruction at its bci.
    Execute,
    /// By entering the method, whose monitor is not yet held.
    Enter,
    /// By throwing its one operand at its bci.
    Throw,
    /// At the next instruction, with the result of the call pushed.
    After(Kind),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum OnException {
    /// No frame of this code has a handler here, or a method's monitor to release.
    Unwind,
    /// Throw it in the interpreter.
    Deoptimize,
    /// Go to this offset, with the frame pointer set and the exception in the result register.
    LandingPad(u32),
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct FrameValues {
    pub method: MethodId,
    pub bci: u32,
    /// Operand slots in use.
    pub depth: u32,
    /// The live slots, counting locals, then operands, then a synchronized method's monitor.
    pub slots: Vec<(u32, Location)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Form {
    Instance,
    /// With its length.
    Array(u16),
    /// Its one field is always listed. This array holds the boxes that are shared, in ascending order.
    Box(ObjectId),
}

/// An object whose allocation was removed. Fields that are not listed are zero.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct VirtualObject {
    pub class: ClassId,
    pub form: Form,
    /// How many times its monitor has been entered.
    pub locks: u32,
    pub fields: Vec<(u32, Kind, Location)>,
}

/// A site, decoded in full.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Site {
    pub on_exception: OnException,
    pub resume: Resume,
    /// Set if the call is to the deoptimiser.
    pub trap: Option<Reason>,
    pub objects: Vec<VirtualObject>,
}

#[derive(Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Sites {
    /// Return offsets in ascending order, each with the position of its record.
    index: Vec<(u32, u32)>,
    bytes: Vec<u8>,
}

/// The position of a record in a [`Sites`].
#[derive(Clone, Copy)]
pub struct Record<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Sites {
    pub fn find(&self, return_offset: u32) -> Option<Record<'_>> {
        let position = self.index.binary_search_by_key(&return_offset, |entry| entry.0).ok()?;
        Some(Record { bytes: &self.bytes, at: self.index[position].1 as usize })
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, Record<'_>)> {
        self.index.iter().map(|&(offset, at)| (offset, Record { bytes: &self.bytes, at: at as usize }))
    }

    /// The index and the records.
    pub fn parts(&self) -> (&[(u32, u32)], &[u8]) {
        (&self.index, &self.bytes)
    }

    pub fn size_in_bytes(&self) -> usize {
        size_of_val(&self.index[..]) + self.bytes.len()
    }
}

impl<'a> Record<'a> {
    #[inline]
    fn wide(&mut self) -> u64 {
        let (mut value, mut shift) = (0, 0);
        loop {
            let byte = self.bytes[self.at];
            self.at += 1;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return value;
            }
            shift += 7;
        }
    }

    #[inline]
    fn number(&mut self) -> u32 {
        self.wide() as u32
    }

    /// A number that was stored plus one, with zero for none.
    fn optional(&mut self) -> Option<u32> {
        self.number().checked_sub(1)
    }

    fn location(&mut self) -> Location {
        let code = self.number();
        let place = |n: u32| if n < 32 { Place::Register(n as u8) } else { Place::Slot(n - 32) };
        match (code & 3, code >> 2) {
            (0, n) => Location::Bits(place(n)),
            (1, n) => Location::Reference(place(n)),
            (2, n) => Location::Object(ObjectId(n)),
            (_, 0) => {
                let zigzag = self.wide();
                Location::Constant((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
            }
            (_, n) => Location::Virtual(n - 1),
        }
    }

    /// Visits the places that hold references. Returns the rest of the record.
    #[inline]
    pub fn for_each_reference(mut self, mut visit: impl FnMut(Place)) -> Self {
        self.number();
        let mut registers = self.number();
        while registers != 0 {
            visit(Place::Register(registers.trailing_zeros() as u8));
            registers &= registers - 1;
        }
        for _ in 0..self.number() {
            visit(Place::Slot(self.number()));
        }
        self
    }

    /// The records of the frames, innermost first, each past its link.
    fn frame_records(mut self) -> impl Iterator<Item = Self> {
        let mut next = Some(self.number());
        std::iter::from_fn(move || {
            self.at = next? as usize;
            next = self.optional();
            Some(self)
        })
    }

    /// The inlined methods and their bcis, innermost first.
    pub fn chain(self) -> impl Iterator<Item = (MethodId, u32)> + use<'a> {
        self.frame_records().map(|mut frame| (MethodId(frame.number()), frame.number()))
    }

    /// Innermost first.
    pub fn frames(self) -> impl Iterator<Item = FrameValues> + use<'a> {
        self.frame_records().map(|mut frame| FrameValues {
            method: MethodId(frame.number()),
            bci: frame.number(),
            depth: frame.number(),
            slots: std::iter::from_fn(|| Some((frame.optional()?, frame.location()))).collect(),
        })
    }

    fn exception_action(&mut self) -> OnException {
        match self.number() {
            0 => OnException::Unwind,
            1 => OnException::Deoptimize,
            offset => OnException::LandingPad(offset),
        }
    }

    pub fn on_exception(self) -> OnException {
        self.for_each_reference(|_| {}).exception_action()
    }

    pub fn decode(self) -> Site {
        let mut rest = self.for_each_reference(|_| {});
        Site {
            on_exception: rest.exception_action(),
            resume: match rest.number() {
                0 => Resume::Execute,
                1 => Resume::Enter,
                2 => Resume::Throw,
                kind => Resume::After(Kind::ALL[kind as usize - 3]),
            },
            trap: rest.optional().map(|reason| Reason::ALL[reason as usize]),
            objects: (0..rest.number()).map(|_| rest.object()).collect(),
        }
    }

    fn object(&mut self) -> VirtualObject {
        let class = ClassId(self.number());
        let form = match self.optional() {
            None => Form::Instance,
            Some(code) if code & 1 == 0 => Form::Array((code >> 1) as u16),
            Some(code) => Form::Box(ObjectId(code >> 1)),
        };
        let locks = self.number();
        let field = || Some((self.optional()?, Kind::ALL[self.number() as usize], self.location()));
        VirtualObject { class, form, locks, fields: std::iter::from_fn(field).collect() }
    }
}

impl Sites {
    #[inline]
    fn put(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    fn put_optional(&mut self, value: Option<u32>) {
        self.put(value.map_or(0, |value| value + 1));
    }

    #[inline]
    fn put_location(&mut self, location: Location) {
        let number = |place| match place {
            Place::Register(register) => u32::from(register),
            Place::Slot(slot) => slot + 32,
        };
        match location {
            Location::Bits(place) => self.put(number(place) << 2),
            Location::Reference(place) => self.put(number(place) << 2 | 1),
            Location::Object(object) => self.put(object.0 << 2 | 2),
            Location::Virtual(position) => self.put((position + 1) << 2 | 3),
            Location::Constant(bits) => {
                self.put(3u32);
                self.put((bits << 1 ^ bits >> 63) as u64);
            }
        }
    }

    /// Adds a frame record and returns its position, which is `similar` if that record is the same.
    pub(crate) fn add_frame(
        &mut self,
        caller: Option<u32>,
        (method, bci, depth): (MethodId, u32, u32),
        slots: impl Iterator<Item = (u32, Location)>,
        similar: Option<u32>,
    ) -> u32 {
        let start = self.bytes.len();
        self.put_optional(caller);
        [method.0, bci, depth].into_iter().for_each(|number| self.put(number));
        for (slot, location) in slots {
            self.put_optional(Some(slot));
            self.put_location(location);
        }
        self.put_optional(None);
        match similar {
            Some(similar) if self.bytes[similar as usize..].starts_with(&self.bytes[start..]) => {
                self.bytes.truncate(start);
                similar
            }
            _ => start as u32,
        }
    }

    pub(crate) fn add(&mut self, return_offset: u32, frame: u32, references: &[Place], site: &Site) {
        self.index.push((return_offset, self.bytes.len() as u32));
        self.put(frame);
        let registers = references.iter().filter_map(|&p| if let Place::Register(r) = p { Some(r) } else { None });
        let slots = references.iter().filter_map(|&p| if let Place::Slot(slot) = p { Some(slot) } else { None });
        self.put(registers.fold(0u32, |mask, register| mask | 1 << register));
        self.put(slots.clone().count() as u32);
        slots.for_each(|slot| self.put(slot));
        self.put(match site.on_exception {
            OnException::Unwind => 0,
            OnException::Deoptimize => 1,
            OnException::LandingPad(offset) => offset,
        });
        self.put(match site.resume {
            Resume::Execute => 0,
            Resume::Enter => 1,
            Resume::Throw => 2,
            Resume::After(kind) => 3 + kind as u32,
        });
        self.put_optional(site.trap.map(|reason| reason as u32));
        self.put(site.objects.len() as u32);
        for object in &site.objects {
            self.put(object.class.0);
            self.put_optional(match object.form {
                Form::Instance => None,
                Form::Array(length) => Some(u32::from(length) << 1),
                Form::Box(shared) => Some(shared.0 << 1 | 1),
            });
            self.put(object.locks);
            for &(offset, kind, location) in &object.fields {
                self.put_optional(Some(offset));
                self.put(kind as u32);
                self.put_location(location);
            }
            self.put_optional(None);
        }
    }

    pub(crate) fn finish(&mut self) {
        self.index.sort_unstable();
        self.index.shrink_to_fit();
        self.bytes.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_reads_back() {
        let outer = [(0, Location::Reference(Place::Slot(200))), (3, Location::Constant(i64::MIN))];
        let inner = [(1, Location::Virtual(0)), (2, Location::Bits(Place::Register(31)))];
        let fields = vec![(8, Kind::Reference, Location::Object(ObjectId(77)))];
        let site = Site {
            on_exception: OnException::LandingPad(500),
            resume: Resume::After(Kind::Void),
            trap: Some(Reason::LoopLimit),
            objects: vec![VirtualObject { class: ClassId(4), form: Form::Array(0), locks: 2, fields }],
        };
        let references = [Place::Register(3), Place::Slot(200)];

        let mut sites = Sites::default();
        let caller = sites.add_frame(None, (MethodId(0), 7, 1), outer.into_iter(), None);
        assert_eq!(sites.add_frame(None, (MethodId(0), 7, 1), outer.into_iter(), Some(caller)), caller);
        let frame = sites.add_frame(Some(caller), (MethodId(9), 300, 0), inner.into_iter(), Some(caller));
        sites.add(40, frame, &references, &site);
        sites.finish();

        assert!(sites.find(41).is_none());
        let record = sites.find(40).unwrap();
        assert_eq!(record.decode(), site);
        assert_eq!(record.chain().collect::<Vec<_>>(), [(MethodId(9), 300), (MethodId(0), 7)]);
        assert_eq!(record.frames().map(|frame| frame.slots).collect::<Vec<_>>(), [inner, outer]);
        let mut found = Vec::new();
        record.for_each_reference(|place| found.push(place));
        assert_eq!(found, references);
    }
}
