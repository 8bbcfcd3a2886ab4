//! Where a method's instructions start, and which handlers cover them.

use ijen_classfile::bytecode::{Opcode, Switch, try_decode};
use ijen_classfile::{Code, Handler};

/// The starts of instructions, and a number for each that has a frame of its own.
#[derive(Default)]
pub(crate) struct Starts {
    /// Per bci: 0 inside an instruction, 1 at the start of one, and from 2 up for the numbers.
    marks: Vec<u32>,
}

impl Starts {
    /// The error is the bci of an instruction that is unknown or cut short.
    pub fn scan(&mut self, bytecode: &[u8]) -> Result<(), u32> {
        self.marks.clear();
        self.marks.resize(bytecode.len(), 0);
        let mut bci = 0;
        while let (Some(&byte), Some(mark)) = (bytecode.get(bci as usize), self.marks.get_mut(bci as usize)) {
            *mark = 1;
            let next = match Opcode::length_of(byte) {
                Some(length) => bci + length,
                None => try_decode(bytecode, bci).ok_or(bci)?.1,
            };
            if next as usize > bytecode.len() {
                return Err(bci);
            }
            bci = next;
        }
        Ok(())
    }

    #[inline]
    pub fn contains(&self, bci: u32) -> bool {
        self.marks.get(bci as usize).is_some_and(|&mark| mark != 0)
    }

    /// Whether a range of instructions can end here.
    pub fn is_end(&self, bci: u32) -> bool {
        self.contains(bci) || bci as usize == self.marks.len()
    }

    pub fn set_number(&mut self, bci: u32, number: usize) {
        self.marks[bci as usize] = number as u32 + 2;
    }

    #[inline]
    pub fn number(&self, bci: u32) -> Option<usize> {
        (*self.marks.get(bci as usize)? as usize).checked_sub(2)
    }
}

/// The handlers that cover an instruction. A walk forwards through the code meets each handler only twice.
#[derive(Default)]
pub(crate) struct Coverage {
    table: Vec<Handler>,
    /// Positions in `table`, ordered by the start of their ranges, and how many of them have begun.
    by_start: Vec<u16>,
    begun: usize,
    /// Positions in `table`, ascending.
    active: Vec<u16>,
    /// The first bci at which `active` changes.
    next_change: u32,
}

impl Coverage {
    pub fn load(&mut self, code: Code<'_>) {
        self.table.clear();
        self.table.extend(code.handlers());
        self.by_start.clear();
        self.by_start.extend(0..self.table.len() as u16);
        self.by_start.sort_unstable_by_key(|&position| self.table[usize::from(position)].start);
        self.rewind();
    }

    pub fn rewind(&mut self) {
        self.active.clear();
        (self.begun, self.next_change) = (0, 0);
    }

    /// Moves forwards to `bci`. Returns whether a handler may have begun.
    #[inline]
    pub fn advance(&mut self, bci: u32) -> bool {
        bci >= self.next_change && self.update(bci)
    }

    fn update(&mut self, bci: u32) -> bool {
        let handler = |position: &u16| self.table[usize::from(*position)];
        let waiting = &self.by_start[self.begun..];
        let (begun, waiting) = waiting.split_at(waiting.partition_point(|position| handler(position).start <= bci));
        self.begun += begun.len();
        self.active.extend(begun);
        self.active.retain(|position| handler(position).end > bci);
        self.active.sort_unstable();
        let ends = self.active.iter().map(|position| handler(position).end);
        self.next_change =
            ends.chain(waiting.first().map(|position| handler(position).start)).min().unwrap_or(u32::MAX);
        !begun.is_empty()
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.active.len()
    }

    #[inline]
    pub fn get(&self, position: usize) -> Handler {
        self.table[usize::from(self.active[position])]
    }
}

/// Before Java 7, the padding of a switch had to be zero.
pub(crate) fn has_legal_padding(code: Code<'_>, bci: u32) -> bool {
    let bci = bci as usize;
    code.image().version().major >= 51 || code.bytecode()[bci + 1..=bci | 3].iter().all(|&byte| byte == 0)
}

pub(crate) fn is_sorted(switch: Switch<'_>) -> bool {
    switch.low().is_some() || switch.cases().is_sorted_by(|earlier, later| earlier.0 < later.0)
}

/// The two bytes that end an `invokeinterface` or `invokedynamic`.
pub(crate) fn trailing_operands(code: Code<'_>, bci: u32) -> [u32; 2] {
    [3, 4].map(|offset| code.bytecode()[bci as usize + offset].into())
}
