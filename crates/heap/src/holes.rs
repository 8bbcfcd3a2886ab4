//! The free memory between old objects, which promotion fills before it takes a new region.
//!
//! Holes are listed by their exact size, through their own first words:
//!
//! ```text
//! | size in words | next hole of the chain | next chain, in a chain's first hole |
//! ```
//!
//! Workers share whole chains, so that they seldom need the lock.

use std::mem::take;
use std::ops::Range;

use ijen_abi::ObjRef;
use ijen_abi::object::{ALIGNMENT, MAX_INLINE_ALLOCATION};

use crate::memory::prefetch;
use crate::object::{Object, SLOT, Slot};
use crate::pool::Poisoner;
use crate::tables::{REGION, Tables};

const LEAST_HOLE: usize = 2 * ALIGNMENT;
/// In words. Any object fits a hole of this size, even with its hash, so longer ones are listed with it.
const ROOMY: usize = MAX_INLINE_ALLOCATION / ALIGNMENT + 1;
const SIZE: usize = 0;
const NEXT_HOLE: usize = SLOT;
const NEXT_CHAIN: usize = 2 * SLOT;

fn word(hole: ObjRef, offset: usize) -> Slot {
    // SAFETY: a hole is free memory of three words at least, and belongs to the list that it is on.
    unsafe { Object::at(hole) }.slot(offset)
}

/// A set of sizes in words.
#[derive(Clone, Copy)]
struct Sizes([u64; ROOMY / 64 + 1]);

impl Sizes {
    const NONE: Self = Self([0; _]);

    fn least_from(&self, other: &Self, size: usize) -> Option<usize> {
        let either = |index: usize| self.0[index] | other.0[index];
        let (mut index, mut bits) = (size / 64, either(size / 64) & u64::MAX << (size % 64));
        while bits == 0 {
            index = Some(index + 1).filter(|&next| next < self.0.len())?;
            bits = either(index);
        }
        Some(index * 64 + bits.trailing_zeros() as usize)
    }
}

/// A stack for each size, linked through the word at `LINK`.
struct Stacks<const LINK: usize> {
    /// Empty until the first push.
    tops: Vec<u32>,
    sizes: Sizes,
}

impl<const LINK: usize> Default for Stacks<LINK> {
    fn default() -> Self {
        Self { tops: Vec::new(), sizes: Sizes::NONE }
    }
}

impl<const LINK: usize> Stacks<LINK> {
    #[inline]
    fn top(&mut self, size: usize) -> &mut u32 {
        if self.tops.is_empty() {
            self.tops = vec![0; ROOMY + 1];
        }
        &mut self.tops[size]
    }

    #[inline]
    fn set_top(&mut self, size: usize, hole: ObjRef) {
        *self.top(size) = hole.0;
        let bits = &mut self.sizes.0[size / 64];
        *bits = *bits & !(1 << (size % 64)) | u64::from(!hole.is_null()) << (size % 64);
    }

    #[inline]
    fn push(&mut self, size: usize, hole: ObjRef) {
        word(hole, LINK).set_word(*self.top(size));
        self.set_top(size, hole);
    }

    #[inline]
    fn pop(&mut self, size: usize) -> Option<ObjRef> {
        let hole = Some(ObjRef(*self.top(size))).filter(|hole| !hole.is_null())?;
        let next = word(hole, LINK).get();
        prefetch(next.address());
        self.set_top(size, next);
        Some(hole)
    }
}

/// The holes that one thread has to itself.
#[derive(Default)]
pub struct Chains(Stacks<NEXT_HOLE>);

impl Chains {
    #[inline]
    pub fn add(&mut self, free: Range<usize>) {
        if free.len() >= LEAST_HOLE {
            let (hole, size) = (ObjRef::from_address(free.start), free.len() / ALIGNMENT);
            word(hole, SIZE).set_word(size as u32);
            self.0.push(size.min(ROOMY), hole);
        }
    }

    /// Adds what lies between the marked objects of a region. The program may be running.
    pub fn sweep(&mut self, tables: Tables, poisoner: Poisoner, region: usize) {
        tables.for_each_gap(region..region + REGION, |hole| {
            poisoner.poison(hole.clone());
            self.add(hole);
        });
    }
}

/// The holes that any worker may take.
#[derive(Default)]
pub struct Holes(Stacks<NEXT_CHAIN>);

impl Holes {
    pub fn absorb(&mut self, Chains(mut chains): Chains) {
        let mut from = 0;
        while let Some(size) = chains.sizes.least_from(&Sizes::NONE, from) {
            self.0.push(size, ObjRef(*chains.top(size)));
            from = size + 1;
        }
    }
}

/// Finds places for what one worker promotes: it goes on in a hole while objects fit, and then takes the best fit.
pub struct Filler {
    pub free: Range<usize>,
    /// The bytes that it has used, and what is left of `free`.
    claimed: usize,
    chains: Chains,
    /// What [`Holes`] had when it last looked.
    shared: Sizes,
}

impl Filler {
    pub fn new(holes: &Holes) -> Self {
        Self { free: 0..0, claimed: 0, chains: Chains::default(), shared: holes.0.sizes }
    }

    /// Moves to a hole of its own with `bytes` in it. False if it has none, or a better one may be shared.
    #[inline]
    pub fn refill(&mut self, bytes: usize) -> bool {
        let size = self.chains.0.sizes.least_from(&self.shared, bytes / ALIGNMENT);
        let Some(hole) = size.and_then(|size| self.chains.0.pop(size)) else { return false };
        self.move_to(hole.address()..hole.address() + word(hole, SIZE).word() as usize * ALIGNMENT);
        true
    }

    /// As [`Self::refill`], with the shared holes too.
    pub fn refill_from(&mut self, holes: &mut Holes, bytes: usize) -> bool {
        let Some(size) = self.chains.0.sizes.least_from(&holes.0.sizes, bytes / ALIGNMENT) else {
            self.shared = holes.0.sizes;
            return false;
        };
        if *self.chains.0.top(size) == 0 {
            self.chains.0.set_top(size, holes.0.pop(size).expect("one of the two has this size"));
        }
        self.shared = holes.0.sizes;
        self.refill(bytes)
    }

    #[inline]
    pub fn move_to(&mut self, free: Range<usize>) {
        self.claimed = self.claimed + free.len() - self.free.len();
        self.chains.add(take(&mut self.free));
        self.free = free;
    }

    /// Gives back what is left, and returns how many bytes were used.
    pub fn finish(mut self, holes: &mut Holes) -> usize {
        self.move_to(0..0);
        holes.absorb(self.chains);
        self.claimed
    }
}
