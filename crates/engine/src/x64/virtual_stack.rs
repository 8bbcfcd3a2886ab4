//! The baseline compiler's operand stack, on which a value is not moved until it is needed.

use ijen_asm::Operand;
use ijen_asm::Reg::{self, R11, Rax};
use ijen_asm::Width::W64;
use ijen_asm::{Assembler, Mem};

use super::emitter::frame_slot;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Entry {
    /// In its own slot of the frame.
    Stored,
    /// The second slot of a `long` or `double`.
    Padding,
    Constant(i32),
    Local(u16),
    /// At most one entry is.
    InRax,
}

pub struct VirtualStack {
    entries: Vec<Entry>,
    max_locals: usize,
}

impl VirtualStack {
    pub fn new(max_locals: usize, max_stack: usize) -> Self {
        Self { entries: Vec::with_capacity(max_stack), max_locals }
    }

    /// Starts a block, with everything in the frame.
    pub fn reset(&mut self, depth: usize) {
        self.entries.clear();
        self.entries.resize(depth, Entry::Stored);
    }

    /// The slot of the frame for the entry with `depth` others above it.
    pub fn slot_from_top(&self, depth: usize) -> Mem {
        frame_slot(self.max_locals + self.entries.len() - depth).offset(8)
    }

    fn operand(&self, position: usize) -> Operand {
        match self.entries[position] {
            Entry::Stored | Entry::Padding => frame_slot(self.max_locals + position).into(),
            Entry::Constant(value) => value.into(),
            Entry::Local(local) => frame_slot(local.into()).into(),
            Entry::InRax => Rax.into(),
        }
    }

    pub fn peek(&self, depth: usize) -> Operand {
        self.operand(self.entries.len() - 1 - depth)
    }

    pub fn is_padding(&self, depth: usize) -> bool {
        self.entries[self.entries.len() - 1 - depth] == Entry::Padding
    }

    pub fn discard(&mut self, slots: usize) {
        self.entries.truncate(self.entries.len() - slots);
    }

    pub fn push(&mut self, entry: Entry, slots: u16) {
        self.entries.push(entry);
        if slots == 2 {
            self.entries.push(Entry::Padding);
        }
    }

    pub fn push_register(&mut self, a: &mut Assembler, register: Reg, slots: u16) {
        if register == Rax {
            self.free_rax(a, 0);
            return self.push(Entry::InRax, slots);
        }
        a.mov(W64, frame_slot(self.max_locals + self.entries.len()), register);
        self.push(Entry::Stored, slots);
    }

    /// Stores the entries for which `is_due` holds, apart from the top `kept`. Changes `r11`.
    fn store(&mut self, a: &mut Assembler, kept: usize, is_due: impl Fn(Entry) -> bool) {
        for position in 0..self.entries.len() - kept {
            if is_due(self.entries[position]) {
                copy(a, frame_slot(self.max_locals + position), self.operand(position));
                self.entries[position] = Entry::Stored;
            }
        }
    }

    pub fn sync(&mut self, a: &mut Assembler) {
        self.store(a, 0, |entry| !matches!(entry, Entry::Stored | Entry::Padding));
    }

    /// Stores what is in `rax`, unless that is among the top `kept` entries.
    pub fn free_rax(&mut self, a: &mut Assembler, kept: usize) {
        self.store(a, kept, |entry| entry == Entry::InRax);
    }

    /// Stores the copies of a local that is about to change.
    pub fn detach_from(&mut self, a: &mut Assembler, local: u16) {
        self.store(a, 0, |entry| entry == Entry::Local(local));
    }
}

/// Changes `r11`.
pub fn copy(a: &mut Assembler, slot: Mem, source: Operand) {
    if let Operand::Mem(_) = source {
        a.mov(W64, R11, source);
        a.mov(W64, slot, R11);
    } else {
        a.mov(W64, slot, source);
    }
}
