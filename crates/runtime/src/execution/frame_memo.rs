//! What freezing needs to know of a frame, remembered by return address.
//!
//! A thread freezes the same few frames over and over, and reading their reference maps would be most of the cost. Code
//! and keepers go only while the world is stopped, so an entry is good until that next happens.

use ijen_abi::ObjRef;

use super::Frame;
use super::code::CodeKind;
use super::frame::{BYTECODE, METHOD};

const ENTRIES: usize = 512;
const MOST_REFERENCES: usize = 17;

#[derive(Clone, Copy, Default, PartialEq)]
struct Key {
    epoch: usize,
    pc: u32,
    /// The next two are for the interpreter, whose frames share their return addresses.
    method: u32,
    bytecode: usize,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    key: Key,
    kept: ObjRef,
    count: u8,
    /// From the frame pointer.
    references: [i16; MOST_REFERENCES],
}

#[derive(Default)]
pub(crate) struct FrameMemo(Vec<Entry>);

impl FrameMemo {
    /// Adds the addresses of the frame's references that are not null to `slots`, and returns what keeps its code: a
    /// keeper, a mirror, or null if that lasts anyway. `None` if it needs a keeper and has none.
    ///
    /// # Safety
    /// The frame must be the current thread's, which is running, in this `epoch`.
    #[inline]
    pub unsafe fn describe(&mut self, frame: &Frame, epoch: usize, slots: &mut Vec<usize>) -> Option<ObjRef> {
        let mut key = Key { epoch, pc: frame.pc as u32, ..Key::default() };
        if let CodeKind::Interpreter = frame.code.kind {
            // SAFETY: such a frame has the slots.
            (key.method, key.bytecode) = unsafe { (*frame.at(METHOD), *frame.at(BYTECODE)) };
        }
        let index = (key.pc ^ key.bytecode as u32).wrapping_mul(0x9E37_79B9) as usize >> (32 - ENTRIES.ilog2());
        let Some(entry) = self.0.get(index).filter(|entry| entry.key == key) else {
            return self.learn(frame, key, index, slots);
        };
        let all = entry.references[..entry.count.into()].iter().map(|&offset| frame.at::<ObjRef>(offset.into()));
        // SAFETY: an earlier frame at this place had references there.
        slots.extend(all.filter(|&slot| !unsafe { *slot }.is_null()).map(|slot| slot as usize));
        Some(entry.kept)
    }

    #[cold]
    fn learn(&mut self, frame: &Frame, key: Key, index: usize, slots: &mut Vec<usize>) -> Option<ObjRef> {
        let kept = match frame.code.kind {
            CodeKind::Interpreter => {
                let class = frame.unoptimized().map(|activation| activation.method.class());
                class.filter(|class| class.is_unloadable()).map_or(ObjRef::NULL, |class| class.mirror_reference())
            }
            _ => frame.code.existing_keeper()?,
        };
        let (mut entry, mut fits) = (Entry { key, kept, ..Entry::default() }, frame.exit == 0);
        frame.visit_references(&mut |slot| {
            let address = std::ptr::from_mut(slot) as usize;
            slots.extend((!slot.is_null()).then_some(address));
            let offset = i16::try_from(address.wrapping_sub(frame.fp) as isize).ok();
            match entry.references.get_mut(usize::from(entry.count)).zip(offset) {
                Some((place, offset)) => (*place, entry.count) = (offset, entry.count + 1),
                None => fits = false,
            }
        });
        if fits {
            self.0.resize(ENTRIES, Entry::default());
            self.0[index] = entry;
        }
        Some(kept)
    }
}
