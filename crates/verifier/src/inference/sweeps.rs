//! The blocks that wait to be run, in the order of repeated sweeps through the code.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Default)]
pub(super) struct Sweeps {
    /// A sweep and a block.
    waiting: BinaryHeap<Reverse<(u32, usize)>>,
    is_waiting: Vec<bool>,
    current: (u32, usize),
}

impl Sweeps {
    pub fn reset(&mut self, block_count: usize) {
        self.waiting.clear();
        self.is_waiting.clear();
        self.is_waiting.resize(block_count, false);
        self.current = (0, 0);
    }

    pub fn add(&mut self, block: usize) {
        if !std::mem::replace(&mut self.is_waiting[block], true) {
            let (sweep, position) = self.current;
            self.waiting.push(Reverse((sweep + u32::from(block <= position), block)));
        }
    }

    /// The next block, and whether it is the first of its sweep.
    pub fn take(&mut self) -> Option<(usize, bool)> {
        let Reverse((sweep, block)) = self.waiting.pop()?;
        self.is_waiting[block] = false;
        Some((block, std::mem::replace(&mut self.current, (sweep, block)).0 != sweep))
    }
}
