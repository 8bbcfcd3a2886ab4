//! What a method has been seen to do.
//!
//! The counters are 32-bit words that generated code updates without locking. The first counts calls of the method;
//! then come the entries of its instructions:
//!
//! | Instruction | Words |
//! |---|---|
//! | Conditional branch | taken, not taken |
//! | Switch | one for each case, then the default |
//! | Static, special or dynamic call | count |
//! | Virtual or interface call, cast, type test | a [`TypeEntry`] |

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ijen_classfile::Code;
use ijen_classfile::bytecode::{Instruction, InvokeKind};
use ijen_runtime::Class;
use ijen_runtime::memory::metadata::MetaSlice;
use parking_lot::Mutex;

pub const TAKEN: i32 = 0;
pub const NOT_TAKEN: i32 = 4;

/// A call that needs no selection only counts.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TypeEntry {
    /// Objects of any class.
    pub count: u32,
    /// The first two classes seen, each with its count.
    pub rows: [[u32; 2]; 2],
    pub saw_null: u32,
}

impl TypeEntry {
    pub fn classes(self) -> [Option<(&'static Class, u32)>; 2] {
        // SAFETY: generated code stores only the addresses of class records.
        self.rows.map(|[class, count]| (class != 0).then(|| (unsafe { Class::from_record(class) }, count)))
    }

    /// How many objects were of neither class. Threads that race on the counters make it inexact.
    pub fn others(self) -> u32 {
        let listed = self.rows[0][1].saturating_add(self.rows[1][1]);
        if self.rows[1][0] == 0 { 0 } else { self.count.saturating_sub(listed) }
    }
}

const TYPE_WORDS: usize = size_of::<TypeEntry>() / 4;
/// In a set of events, the bit for an exception. Those below are the optimiser's reasons for giving up.
const THROWN: u32 = 1 << 31;

pub struct Profile {
    counters: MetaSlice<AtomicU32>,
    /// Ascending bcis, each with the position of its first counter.
    entries: Box<[(u32, u32)]>,
    /// The positions of those that are [`TypeEntry`]s.
    type_entries: Box<[u32]>,
    /// Ascending bcis, each with the rare events seen there.
    events: Mutex<Vec<(u32, u32)>>,
}

fn words_for(instruction: &Instruction<'_>) -> usize {
    use Instruction::*;
    match instruction {
        If(..) => 2,
        Switch(switch) => switch.case_count() + 1,
        Invoke(InvokeKind::Virtual | InvokeKind::Interface, _) | CheckCast(_) | InstanceOf(_) => TYPE_WORDS,
        Invoke(..) => 1,
        _ => 0,
    }
}

impl Profile {
    pub fn new(code: Code<'_>) -> Self {
        let (mut entries, mut type_entries, mut length) = (Vec::new(), Vec::new(), 1);
        for (bci, instruction) in code.instructions() {
            let words = words_for(&instruction);
            if words == TYPE_WORDS && !matches!(instruction, Instruction::Switch(_)) {
                type_entries.push(length as u32);
            }
            if words > 0 {
                entries.push((bci, length as u32));
                length += words;
            }
        }
        // SAFETY: zero is a count.
        let counters = unsafe { MetaSlice::zeroed(length) };
        Self { counters, entries: entries.into(), type_entries: type_entries.into(), events: Mutex::default() }
    }

    /// The address of the count of calls.
    pub fn address(&self) -> u32 {
        self.counters.address()
    }

    fn words(&self, bci: u32) -> Option<&[AtomicU32]> {
        let position = self.entries.binary_search_by_key(&bci, |entry| entry.0).ok()?;
        let end = self.entries.get(position + 1).map_or(self.counters.len(), |next| next.1 as usize);
        Some(&self.counters[self.entries[position].1 as usize..end])
    }

    pub fn entry_address(&self, bci: u32) -> u32 {
        self.words(bci).expect("the instruction is profiled").as_ptr() as usize as u32
    }

    pub fn invocations(&self) -> u32 {
        self.counters[0].load(Relaxed)
    }

    /// The words of the entry at `bci`, if there is one.
    pub fn counts(&self, bci: u32) -> impl ExactSizeIterator<Item = u32> {
        self.words(bci).unwrap_or_default().iter().map(|word| word.load(Relaxed))
    }

    /// For a virtual or interface call, a cast or a type test.
    pub fn types(&self, bci: u32) -> Option<TypeEntry> {
        let words: &[AtomicU32; TYPE_WORDS] = self.words(bci)?.try_into().ok()?;
        let [count, first, first_count, second, second_count, saw_null] = words.each_ref().map(|w| w.load(Relaxed));
        Some(TypeEntry { count, rows: [[first, first_count], [second, second_count]], saw_null })
    }

    /// Frees the rows of classes that are being unloaded.
    pub fn forget_unloaded(&self) {
        for &position in &self.type_entries {
            for row in self.counters[position as usize + 1..][..4].chunks(2) {
                let class = row[0].load(Relaxed);
                // SAFETY: as in `TypeEntry::classes`.
                if class != 0 && unsafe { Class::from_record(class) }.is_unloaded() {
                    row[0].store(0, Relaxed);
                    let total = &self.counters[position as usize];
                    total.store(total.load(Relaxed).saturating_sub(row[1].swap(0, Relaxed)), Relaxed);
                }
            }
        }
    }

    fn note(&self, bci: u32, event: u32) {
        let mut events = self.events.lock();
        match events.binary_search_by_key(&bci, |entry| entry.0) {
            Ok(position) => events[position].1 |= event,
            Err(position) => events.insert(position, (bci, event)),
        }
    }

    fn has_seen(&self, bci: u32, event: u32) -> bool {
        let events = self.events.lock();
        events.binary_search_by_key(&bci, |entry| entry.0).is_ok_and(|position| events[position].1 & event != 0)
    }

    pub fn note_thrown(&self, bci: u32) {
        self.note(bci, THROWN);
    }

    pub fn has_thrown(&self, bci: u32) -> bool {
        self.has_seen(bci, THROWN)
    }

    pub fn note_trap(&self, bci: u32, reason: u8) {
        self.note(bci, 1 << reason);
    }

    pub fn has_trapped(&self, bci: u32, reason: u8) -> bool {
        self.has_seen(bci, 1 << reason)
    }
}
