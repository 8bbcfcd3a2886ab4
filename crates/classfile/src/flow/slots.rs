//! Sets of slots, as bits.

use std::fmt;

use smallvec::{SmallVec, smallvec};

#[derive(Clone, PartialEq, Eq)]
pub struct SlotSet(pub(super) SmallVec<[u64; 2]>);

impl SlotSet {
    pub(super) fn empty(capacity: usize) -> Self {
        Self(smallvec![0; capacity.div_ceil(64)])
    }

    #[inline]
    pub fn contains(&self, slot: usize) -> bool {
        self.0.get(slot / 64).is_some_and(|word| word >> (slot % 64) & 1 != 0)
    }

    #[inline]
    pub(super) fn set(&mut self, slot: usize, present: bool) {
        let word = &mut self.0[slot / 64];
        *word = *word & !(1 << (slot % 64)) | u64::from(present) << (slot % 64);
    }

    /// The members, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(position, &word)| {
            let words = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            words.take_while(|&rest| rest != 0).map(move |rest| 64 * position + rest.trailing_zeros() as usize)
        })
    }

    /// Replaces each word by its combination with that of `other`, and returns whether any changed.
    pub(super) fn combine(&mut self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> bool {
        let pairs = self.0.iter_mut().zip(&other.0);
        pairs.fold(false, |changed, (word, &other)| {
            (std::mem::replace(word, operation(*word, other)) != *word) | changed
        })
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
