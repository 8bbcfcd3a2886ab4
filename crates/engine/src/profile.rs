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

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use borsh::{BorshDeserialize, BorshSerialize};
use ijen_classfile::Code;
use ijen_classfile::bytecode::{Instruction, InvokeKind};
use ijen_jit::{PROFILED_CLASSES, Reason};
use ijen_runtime::classes::ClassKey;
use ijen_runtime::memory::account::{Account, Use};
use ijen_runtime::memory::metadata::MetaSlice;
use ijen_runtime::{Class, Env};
use parking_lot::Mutex;
use smallvec::SmallVec;

pub const TAKEN: i32 = 0;
pub const NOT_TAKEN: i32 = 4;

/// A call that needs no selection only counts.
#[repr(C)]
pub struct TypeEntry {
    /// Objects of any class.
    pub count: u32,
    /// The first classes seen, each with its count. A class that has no row takes one off the last count, and gets
    /// that row if nothing is left. So a common class is found however late it comes.
    pub rows: [[u32; 2]; PROFILED_CLASSES],
    pub saw_null: u32,
}

/// The classes seen at one instruction, by key.
#[derive(Default)]
pub struct Types {
    /// The most frequent first.
    pub classes: SmallVec<[(ClassKey, u32); 2 * PROFILED_CLASSES]>,
    pub others: u32,
    pub saw_null: bool,
}

impl Types {
    fn add(&mut self, words: [u32; TYPE_WORDS], key_of: impl Fn(u32) -> ClassKey) {
        let [total, rows @ .., saw_null] = words;
        self.saw_null |= saw_null != 0;
        // Threads that race on the counters make them inexact, so the rest is believed only when the rows are full.
        let rows = rows.chunks(2).filter(|row| row[0] != 0).map(|row| (row[0], row[1].min(total)));
        if rows.clone().count() == PROFILED_CLASSES {
            self.others = self.others.saturating_add(rows.clone().fold(total, |rest, row| rest.saturating_sub(row.1)));
        }
        for (class, count) in rows {
            match self.classes.iter_mut().find(|row| row.0 == key_of(class)) {
                Some(row) => row.1 = row.1.saturating_add(count),
                None => self.classes.push((key_of(class), count)),
            }
        }
        self.classes.sort_by_key(|row| std::cmp::Reverse(row.1));
        let rare = self.classes.drain(PROFILED_CLASSES.min(self.classes.len())..);
        self.others = rare.fold(self.others, |others, row| others.saturating_add(row.1.max(1)));
    }
}

/// The sum of the profiles of earlier runs.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct StoredProfile {
    /// In a [`TypeEntry`], a class is its position among `classes` plus one.
    counters: Vec<u32>,
    classes: Vec<u64>,
    events: Vec<(u32, u32)>,
    /// How many runs have compiled the method.
    compilations: u8,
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
    earlier: Option<StoredProfile>,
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
    pub fn new(code: Code<'_>, earlier: Option<StoredProfile>) -> Self {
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
        let mut earlier = earlier.filter(|earlier| earlier.counters.len() == length);
        let events =
            Mutex::new(earlier.as_mut().map(|earlier| std::mem::take(&mut earlier.events)).unwrap_or_default());
        Self { counters, entries: entries.into(), type_entries: type_entries.into(), events, earlier }
    }

    pub fn claim(&self, account: &mut Account) {
        account.claim(Use::Profiles, self);
        account.claim(Use::Profiles, &*self.counters);
        account.claim(Use::Profiles, &*self.entries);
        account.claim(Use::Profiles, &*self.type_entries);
        if let Some(earlier) = &self.earlier {
            account.claim(Use::Profiles, &*earlier.counters);
            account.claim(Use::Profiles, &*earlier.classes);
        }
    }

    /// The address of the count of calls.
    pub fn address(&self) -> u32 {
        self.counters.address()
    }

    /// The positions of the counters for `bci`.
    fn words(&self, bci: u32) -> Range<usize> {
        let Ok(position) = self.entries.binary_search_by_key(&bci, |entry| entry.0) else { return 0..0 };
        self.entries[position].1 as usize
            ..self.entries.get(position + 1).map_or(self.counters.len(), |it| it.1 as usize)
    }

    pub fn entry_address(&self, bci: u32) -> u32 {
        self.address() + 4 * self.words(bci).start as u32
    }

    fn total(&self, position: usize) -> u32 {
        self.counters[position]
            .load(Relaxed)
            .saturating_add(self.earlier.as_ref().map_or(0, |it| it.counters[position]))
    }

    pub fn invocations(&self) -> u32 {
        self.total(0)
    }

    pub fn invocations_in_this_run(&self) -> u32 {
        self.counters[0].load(Relaxed)
    }

    /// The calls, branches and type tests that have been counted.
    pub fn steps_in_this_run(&self) -> u64 {
        let count = |position: usize| u64::from(self.counters[position].load(Relaxed));
        let rows = self.type_entries.iter().flat_map(|&entry| entry as usize + 1..entry as usize + TYPE_WORDS);
        (0..self.counters.len()).map(count).sum::<u64>().saturating_sub(rows.map(count).sum())
    }

    pub fn compilations(&self) -> u8 {
        self.earlier.as_ref().map_or(0, |earlier| earlier.compilations)
    }

    /// The words of the entry at `bci`, if there is one.
    pub fn counts(&self, bci: u32) -> impl ExactSizeIterator<Item = u32> {
        self.words(bci).map(|position| self.total(position))
    }

    /// For a virtual or interface call, a cast or a type test.
    pub fn types(&self, env: &Env<'_>, bci: u32) -> Option<Types> {
        let words = self.words(bci);
        (words.len() == TYPE_WORDS).then(|| self.types_at(env, words.start))
    }

    fn types_at(&self, _: &Env<'_>, entry: usize) -> Types {
        let mut types = Types::default();
        let words = std::array::from_fn(|word| self.counters[entry + word].load(Relaxed));
        // SAFETY: generated code stores only the addresses of class records, and none is unloaded while we run.
        types.add(words, |class| unsafe { Class::from_record(class) }.key());
        if let Some(earlier) = &self.earlier {
            let words = std::array::from_fn(|word| earlier.counters[entry + word]);
            types.add(words, |class| ClassKey(earlier.classes[class as usize - 1]));
        }
        types
    }

    pub fn to_stored(&self, env: &Env<'_>, was_compiled: bool) -> StoredProfile {
        // Old counts must not drown out new ones for ever, nor may one that is not zero become so.
        let shift = self.invocations().checked_ilog2().map_or(0, |bits| bits.saturating_sub(20));
        let scaled = |count: u32| (count >> shift).max(count.min(1));
        let mut counters: Vec<_> = (0..self.counters.len()).map(|position| scaled(self.total(position))).collect();
        let mut classes = Vec::new();
        for entry in self.type_entries.iter().map(|&entry| entry as usize) {
            let (types, words) = (self.types_at(env, entry), &mut counters[entry..entry + TYPE_WORDS]);
            let mut listed = scaled(types.others);
            words[1..].fill(0);
            for (row, &(key, count)) in words[1..].chunks_exact_mut(2).zip(&types.classes) {
                let position = classes.iter().position(|&known| known == key.0).unwrap_or_else(|| {
                    classes.push(key.0);
                    classes.len() - 1
                });
                row.copy_from_slice(&[position as u32 + 1, scaled(count)]);
                listed = listed.saturating_add(scaled(count));
            }
            if types.classes.len() == PROFILED_CLASSES {
                words[0] = listed;
            }
            words[TYPE_WORDS - 1] = types.saw_null.into();
        }
        // What was not linked or initialised says nothing about the method.
        let passing =
            [Reason::Uninitialized, Reason::Unresolved].iter().fold(0, |bits, &reason| bits | 1 << reason as u8);
        let events =
            self.events.lock().iter().map(|&(bci, bits)| (bci, bits & !passing)).filter(|it| it.1 != 0).collect();
        StoredProfile {
            counters,
            classes,
            events,
            compilations: self.compilations().saturating_add(was_compiled.into()),
        }
    }

    /// Frees the rows of classes that are being unloaded.
    pub fn forget_unloaded(&self) {
        for &position in &self.type_entries {
            for row in self.counters[position as usize + 1..][..2 * PROFILED_CLASSES].chunks(2) {
                let class = row[0].load(Relaxed);
                // SAFETY: as in `types_at`.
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
