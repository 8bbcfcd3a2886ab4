//! What is kept beside the heap and found by address: spaces, batches, hash salts, mark bits and cards.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

use ijen_abi::ObjRef;
use ijen_abi::address::{CARD_DIRTY, CARD_SHIFT, CARDS, HEAP};
use ijen_abi::object::{ALIGNMENT, REFERENCE_SHIFT, header};

use crate::memory::{self, CACHE_LINE, Mapping, PAGE, ReserveError};
use crate::object::Object;

pub const REGION_SHIFT: u32 = 18;
pub const REGION: usize = 1 << REGION_SHIFT;
pub const CARD: usize = 1 << CARD_SHIFT;
/// The stretch of heap that one word of cards covers.
const CARD_GROUP: usize = CARD * size_of::<u64>();
/// The stretch of heap that one word of mark bits covers.
pub const MARK_SPAN: usize = u64::BITS as usize * ALIGNMENT;

/// What a region-sized stretch of the address space holds. A young collection cares about `LEAVING` and above.
pub mod space {
    /// Nothing, or objects that never move. Null is here too.
    pub const OTHER: u8 = 0;
    pub const OLD: u8 = 1;
    /// Old and in a batch to be evacuated, while marking goes on.
    pub const SPARSE: u8 = 2;
    /// Being filled by the young collection in progress.
    pub const SURVIVOR: u8 = 3;
    /// What `SPARSE` becomes when marking ends.
    pub const LEAVING: u8 = 4;
    /// Objects that never move, some of which may be young.
    pub const YOUNG_LARGE: u8 = 5;
    pub const YOUNG: u8 = 6;

    pub const fn is_region(space: u8) -> bool {
        !matches!(space, OTHER | YOUNG_LARGE)
    }
}

/// The length of the table of spaces. That of batches follows it.
const REGIONS: usize = HEAP.end / REGION;

/// The base address of each table, offset so that it is indexed by absolute address.
#[derive(Clone, Copy)]
pub struct Tables {
    spaces: usize,
    salts: usize,
    marks: usize,
}

impl Tables {
    /// The tables for a heap at `range`, and the mappings that must outlive them.
    pub fn new(range: &Range<usize>) -> Result<(Self, [Mapping; 2]), ReserveError> {
        let space_bytes = 2 * REGIONS;
        let salt_bytes = (range.len() / PAGE * size_of::<u32>()).next_multiple_of(PAGE);
        let mapping = Mapping::new(None, space_bytes + salt_bytes + range.len() / MARK_SPAN * size_of::<u64>())?;
        let cards = Mapping::new(Some(card_address(range.start)), range.len() / CARD)?;
        let spaces = mapping.range().start;
        let salts = (spaces + space_bytes).wrapping_sub(range.start / PAGE * size_of::<u32>());
        let marks = (spaces + space_bytes + salt_bytes).wrapping_sub(range.start / MARK_SPAN * size_of::<u64>());
        Ok((Self { spaces, salts, marks }, [mapping, cards]))
    }

    #[inline(always)]
    fn space_entry(&self, reference: ObjRef) -> &AtomicU8 {
        let region = (reference.0 >> (REGION_SHIFT - REFERENCE_SHIFT)) as usize;
        // SAFETY: the table covers all that a reference can name.
        unsafe { AtomicU8::from_ptr((self.spaces + region) as *mut u8) }
    }

    #[inline(always)]
    pub fn space(&self, reference: ObjRef) -> u8 {
        self.space_entry(reference).load(Relaxed)
    }

    pub fn set_space(&self, address: usize, space: u8) {
        self.space_entry(ObjRef::from_address(address)).store(space, Relaxed);
    }

    #[inline]
    fn batch_entry(&self, address: usize) -> &AtomicU8 {
        // SAFETY: the table covers all that a reference can name.
        unsafe { AtomicU8::from_ptr((self.spaces + REGIONS + address / REGION) as *mut u8) }
    }

    /// The number of the batch that a region is to be evacuated in, or zero.
    #[inline]
    pub fn batch(&self, address: usize) -> u8 {
        self.batch_entry(address).load(Relaxed)
    }

    pub fn set_batch(&self, region: usize, batch: u8) {
        self.batch_entry(region).store(batch, Relaxed);
    }

    #[inline]
    pub fn is_young(&self, reference: ObjRef) -> bool {
        match self.space(reference) {
            space::YOUNG => true,
            space::YOUNG_LARGE => {
                // SAFETY: the reference points into the heap, which is mapped.
                unsafe { Object::at(reference) }.shared_header().load(Relaxed) & header::AGE != header::AGE
            }
            _ => false,
        }
    }

    /// The salt of the region or large object that starts in this page. Immobile objects have zero.
    #[inline]
    pub fn salt(&self, address: usize) -> &AtomicU32 {
        // SAFETY: the table covers the heap.
        unsafe { AtomicU32::from_ptr(self.salts.wrapping_add(address / PAGE * size_of::<u32>()) as *mut u32) }
    }

    /// The identity hash of an object that has not moved since it was hashed. The salt changes whenever memory is
    /// reused, so that successive objects at one address differ.
    #[inline]
    pub fn address_hash(&self, object: Object) -> u32 {
        let is_in_region = space::is_region(self.space(object.reference()));
        let salt = self.salt(if is_in_region { region_of(object.address()) } else { object.address() }).load(Relaxed);
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        let mixed = (u64::from(salt) << 32 | u64::from(object.reference().0)).wrapping_mul(GOLDEN_RATIO);
        (((mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO) >> 33) as u32).max(1)
    }

    #[inline(always)]
    fn mark_word(&self, address: usize) -> *mut u64 {
        self.marks.wrapping_add(address / MARK_SPAN * size_of::<u64>()) as *mut u64
    }

    #[inline(always)]
    fn shared_mark_word(&self, address: usize) -> &AtomicU64 {
        // SAFETY: the table covers the heap.
        unsafe { AtomicU64::from_ptr(self.mark_word(address)) }
    }

    /// One bit for each object that starts in the span around `address`.
    #[inline(always)]
    pub fn marks(&self, address: usize) -> u64 {
        self.shared_mark_word(address).load(Relaxed)
    }

    #[inline(always)]
    pub fn is_marked(&self, reference: ObjRef) -> bool {
        self.marks(reference.address()) & mark_bit(reference.address()) != 0
    }

    /// Returns whether the object was unmarked. `is_shared` says that other threads may be marking.
    #[inline(always)]
    pub fn mark(&self, reference: ObjRef, is_shared: bool) -> bool {
        let (word, bit) = (self.shared_mark_word(reference.address()), mark_bit(reference.address()));
        let marks = word.load(Relaxed);
        if is_shared {
            return marks & bit == 0 && word.fetch_or(bit, Relaxed) & bit == 0;
        }
        word.store(marks | bit, Relaxed);
        marks & bit == 0
    }

    /// Passes the marked objects that start in `range`, which is whole spans, in address order.
    #[inline(always)]
    pub fn for_each_marked(&self, range: Range<usize>, mut visit: impl FnMut(Object)) {
        for span in range.step_by(MARK_SPAN) {
            let mut bits = self.marks(span);
            if bits != 0 {
                let ahead = span + 4 * MARK_SPAN;
                (0..MARK_SPAN / CACHE_LINE).for_each(|line| memory::prefetch(ahead + line * CACHE_LINE));
            }
            while bits != 0 {
                // SAFETY: only objects are marked.
                visit(unsafe { Object::at_address(span + bits.trailing_zeros() as usize * ALIGNMENT) });
                bits &= bits - 1;
            }
        }
    }

    /// Passes what lies before, between and after them, empty or not.
    #[inline(always)]
    pub fn for_each_gap(&self, range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        let mut free = range.start;
        self.for_each_marked(range.clone(), |object| {
            visit(free..object.address());
            free = object.address() + object.footprint();
        });
        visit(free..range.end);
    }

    /// For a few whole spans.
    pub fn unmark(&self, range: Range<usize>) {
        let spans = range.step_by(MARK_SPAN).filter(|&span| self.marks(span) != 0);
        spans.for_each(|span| self.shared_mark_word(span).store(0, Relaxed));
    }

    /// Gives back the bits of whole regions.
    pub fn clear_marks(&self, heap: Range<usize>) {
        // SAFETY: these are the table's own pages.
        unsafe { memory::release(self.mark_word(heap.start) as usize..self.mark_word(heap.end) as usize) };
    }
}

#[inline(always)]
pub const fn region_of(address: usize) -> usize {
    address & !(REGION - 1)
}

#[inline(always)]
pub const fn mark_bit(address: usize) -> u64 {
    1 << (address % MARK_SPAN / ALIGNMENT)
}

#[inline(always)]
const fn card_address(address: usize) -> usize {
    CARDS.start + address / CARD
}

/// The cards of a large reference array. It starts on a page, so it has whole groups of eight to itself.
#[derive(Clone, Copy)]
pub struct Cards(pub Object);

impl Cards {
    #[inline(always)]
    fn card(&self, offset: usize) -> &AtomicU8 {
        // SAFETY: every address in the heap has a card.
        unsafe { AtomicU8::from_ptr(card_address(self.0.address() + offset) as *mut u8) }
    }

    #[inline(always)]
    pub fn dirty(self, offset: usize) {
        self.card(offset).store(CARD_DIRTY, Relaxed);
    }

    pub fn is_dirty(self, offset: usize) -> bool {
        self.card(offset).load(Relaxed) != 0
    }

    /// The offsets of the elements on the card at `offset`.
    #[inline(always)]
    pub fn elements_on(self, offset: usize) -> Range<usize> {
        let elements = self.0.elements();
        offset.max(elements.start)..(offset + CARD).min(elements.end)
    }

    /// Passes the offset of each dirty card, and with `CLEANS` cleans it first. `offsets` starts on a page, and no other
    /// thread uses its cards.
    #[inline(always)]
    pub fn for_each_dirty<const CLEANS: bool>(self, offsets: Range<usize>, mut visit: impl FnMut(usize)) {
        for start in (offsets.start..offsets.end.min(self.0.elements().end)).step_by(CARD_GROUP) {
            let group = card_address(self.0.address() + start) as *mut u64;
            // SAFETY: the cards of a page are whole, aligned words.
            let mut cards = u64::from_le(unsafe { *group });
            if CLEANS && cards != 0 {
                // SAFETY: as above.
                unsafe { *group = 0 };
            }
            while cards != 0 {
                visit(start + cards.trailing_zeros() as usize / 8 * CARD);
                cards &= cards - 1;
            }
        }
    }

    /// Looks at the cards of `bytes` of pages, and not at the array.
    pub fn is_any_dirty(self, bytes: usize) -> bool {
        // SAFETY: every address in the heap has a card, a page's are whole, aligned words, and the program is stopped.
        let groups =
            unsafe { std::slice::from_raw_parts(card_address(self.0.address()) as *const u64, bytes / CARD_GROUP) };
        groups.chunks(64).any(|groups| groups.iter().fold(0, |all, group| all | group) != 0)
    }

    pub fn clean(self) {
        self.for_each_dirty::<true>(0..usize::MAX, |_| ());
    }
}
