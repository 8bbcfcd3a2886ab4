//! A thread's part of the nursery.
//!
//! ```text
//! | objects | zeroed | claimed |
//!           top      end       claim.end
//! ```
//!
//! Zeroing goes a step at a time, so that the step is still in the cache when the thread fills it. Meanwhile optimised
//! code prefetches the next step, which is why a thread that allocates much claims more than one.

use std::ops::Range;

use ijen_abi::ObjRef;
use ijen_abi::object::ZEROING_STEP;
use ijen_abi::records::ThreadRecord;

use crate::memory::{Block, KIB};

/// Most threads allocate little between two collections.
const FIRST_CLAIM: usize = 4 * KIB;

pub struct Buffer<'a>(pub &'a ThreadRecord);

impl Buffer<'_> {
    pub fn unused(&self) -> Range<usize> {
        ObjRef(self.0.allocation.top.get()).address()..ObjRef(self.0.claim.end.get()).address()
    }

    /// Half of what the thread has had since the last collection, which bounds what it can waste.
    pub fn next_claim(&self) -> usize {
        match self.0.claim.total.get() {
            0 => FIRST_CLAIM,
            total => ZEROING_STEP.max(total / 2).next_multiple_of(FIRST_CLAIM),
        }
    }

    pub fn replace(&self, block: Block) {
        let ThreadRecord { allocation, claim, .. } = self.0;
        claim.granted.set(self.0.allocated_bytes() + block.range.len());
        allocation.top.set(ObjRef::from_address(block.range.start).0);
        allocation.end.set(allocation.top.get());
        claim.end.set(ObjRef::from_address(block.range.end).0);
        claim.is_zeroed.set(block.is_zeroed);
        claim.total.set(claim.total.get() + block.range.len());
    }

    /// Takes `bytes` if the claim has as many, and zeroes a step beyond what was zeroed.
    pub fn take(&self, bytes: usize) -> Option<ObjRef> {
        let (ThreadRecord { allocation, claim, .. }, unused) = (self.0, self.unused());
        if bytes > unused.len() {
            return None;
        }
        let zeroed = ObjRef(allocation.end.get()).address();
        let end = (zeroed + ZEROING_STEP).clamp(unused.start + bytes, unused.end);
        Block { range: zeroed..end, is_zeroed: claim.is_zeroed.get() }.into_zeroed();
        allocation.top.set(ObjRef::from_address(unused.start + bytes).0);
        allocation.end.set(ObjRef::from_address(end).0);
        Some(ObjRef::from_address(unused.start))
    }
}
