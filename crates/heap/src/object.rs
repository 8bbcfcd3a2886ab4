//! Reading and writing objects: their headers, sizes and reference slots.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use ijen_abi::ObjRef;
use ijen_abi::object::{ALIGNMENT, ARRAY_ELEMENTS, ARRAY_LENGTH, CARDED_ARRAY_LENGTH, REFERENT, header, mirror};
use ijen_abi::records::{Shape, ShapeKind};

use crate::memory::PAGE;

pub const SLOT: usize = size_of::<ObjRef>();

/// The header bits of an old object that is not in the remembered set. No young object reaches the highest age.
pub const OLD: u32 = header::AGE | header::WATCHED;

/// Where a moved object names its copy.
const FORWARDING: usize = 4;
/// `java.lang.ref.Reference.next`.
const REFERENCE_NEXT: usize = 12;

/// The size of an object in bytes, without a stored hash, rounded up to 8.
///
/// # Safety
/// `object` is an object whose header and length have been written.
#[inline]
pub unsafe fn object_size(object: ObjRef) -> usize {
    // SAFETY: the caller's promise.
    let object = unsafe { Object::at(object) };
    aligned(object.end(shape_of(object.shared_header().load(Ordering::Relaxed))))
}

#[inline(always)]
pub const fn aligned(bytes: usize) -> usize {
    (bytes + ALIGNMENT - 1) & !(ALIGNMENT - 1)
}

/// Where an object whose fields stop at `end` stores its hash. It is often padding that the object had anyway.
#[inline(always)]
pub const fn hash_offset(end: usize) -> usize {
    (end + SLOT - 1) & !(SLOT - 1)
}

#[inline(always)]
pub const fn size_with_hash(end: usize) -> usize {
    aligned(hash_offset(end) + SLOT)
}

/// Whether the object's hash still derives from its address, and so must be stored when it moves.
#[inline(always)]
pub const fn must_store_hash(bits: u32) -> bool {
    bits & (header::HASHED | header::HASH_STORED) == header::HASHED
}

#[inline(always)]
pub fn shape_of(bits: u32) -> &'static Shape {
    // SAFETY: headers come from an `Object`, and a class outlives its instances.
    unsafe { &*((bits & header::CLASS) as usize as *const Shape) }
}

/// As [`Object::end`], from the word after the header.
#[inline(always)]
pub fn end_of(shape: &Shape, second_word: u32) -> usize {
    const { assert!(ARRAY_LENGTH as usize == FORWARDING && mirror::SIZE as usize == FORWARDING) };
    match shape.kind {
        ShapeKind::PrimitiveArray | ShapeKind::ReferenceArray => {
            ARRAY_ELEMENTS as usize + ((second_word as usize) << shape.element_shift)
        }
        ShapeKind::Mirror => second_word as usize,
        _ => shape.size as usize,
    }
}

/// A 32-bit word of an [`Object`].
#[derive(Clone, Copy)]
pub struct Slot(usize);

impl Slot {
    /// A filler that is never accessed.
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn word(self) -> u32 {
        // SAFETY: the slot lies in an object.
        unsafe { *(self.0 as *const u32) }
    }

    #[inline(always)]
    pub fn set_word(self, word: u32) {
        // SAFETY: the slot lies in an object, which is only written while no other thread can see it.
        unsafe { *(self.0 as *mut u32) = word };
    }

    #[inline(always)]
    pub fn get(self) -> ObjRef {
        ObjRef(self.word())
    }

    /// As [`Self::get`], while the program may be storing into it.
    #[inline(always)]
    pub fn load(self) -> ObjRef {
        // SAFETY: the slot lies in an object.
        ObjRef(unsafe { AtomicU32::from_ptr(self.0 as *mut u32) }.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub fn set(self, value: ObjRef) {
        self.set_word(value.0);
    }
}

/// The address of an object. Only `shared_header` is for a header that other threads may be changing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object(usize);

impl Object {
    /// # Safety
    /// There is an object at `reference`, or room for one, for as long as the result is used.
    #[inline(always)]
    pub unsafe fn at(reference: ObjRef) -> Self {
        Self(reference.address())
    }

    /// # Safety
    /// As for [`Object::at`].
    #[inline(always)]
    pub unsafe fn at_address(address: usize) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn reference(self) -> ObjRef {
        ObjRef::from_address(self.0)
    }

    #[inline(always)]
    pub fn slot(self, offset: usize) -> Slot {
        Slot(self.0 + offset)
    }

    #[inline(always)]
    pub fn header(self) -> u32 {
        self.slot(0).word()
    }

    #[inline(always)]
    pub fn set_header(self, bits: u32) {
        self.slot(0).set_word(bits);
    }

    #[inline(always)]
    pub fn shared_header(&self) -> &AtomicU32 {
        // SAFETY: an object starts with an aligned header.
        unsafe { AtomicU32::from_ptr(self.0 as *mut u32) }
    }

    /// The header in the low half, and in the high half the word that becomes the forwarding pointer.
    #[inline(always)]
    pub fn first_words(&self) -> &AtomicU64 {
        const { assert!(cfg!(target_endian = "little") && FORWARDING == SLOT) };
        // SAFETY: an object is aligned to 8 bytes, and has as many.
        unsafe { AtomicU64::from_ptr(self.0 as *mut u64) }
    }

    #[inline(always)]
    pub fn shape(self) -> &'static Shape {
        shape_of(self.header())
    }

    #[inline(always)]
    pub fn length(self) -> usize {
        self.slot(ARRAY_LENGTH as usize).word() as usize
    }

    #[inline(always)]
    pub fn forwarding(self) -> Slot {
        self.slot(FORWARDING)
    }

    #[inline(always)]
    pub fn referent(self) -> Slot {
        self.slot(REFERENT as usize)
    }

    #[inline(always)]
    pub fn next_reference(self) -> Slot {
        self.slot(REFERENCE_NEXT)
    }

    /// The offset at which the last field or element ends.
    #[inline(always)]
    pub fn end(self, shape: &Shape) -> usize {
        end_of(shape, self.forwarding().word())
    }

    /// The bytes that the object takes where it is now.
    #[inline(always)]
    pub fn footprint(self) -> usize {
        let bits = self.shared_header().load(Ordering::Relaxed);
        let end = self.end(shape_of(bits));
        if bits & header::HASH_STORED == 0 { aligned(end) } else { size_with_hash(end) }
    }

    #[inline(always)]
    pub fn is_carded(self, shape: &Shape) -> bool {
        shape.kind == ShapeKind::ReferenceArray && self.length() >= CARDED_ARRAY_LENGTH as usize
    }

    /// The offsets of a reference array's elements.
    #[inline(always)]
    pub fn elements(self) -> Range<usize> {
        ARRAY_ELEMENTS as usize..ARRAY_ELEMENTS as usize + self.length() * SLOT
    }

    /// Those of them that are within the array's `page`th 4 KiB.
    #[inline(always)]
    pub fn elements_on(self, page: usize) -> Range<usize> {
        let elements = self.elements();
        elements.start.max(page * PAGE)..elements.end.min((page + 1) * PAGE)
    }

    /// The offsets of a mirror's static references.
    #[inline(always)]
    pub fn statics(self, shape: &Shape) -> Range<usize> {
        let count = self.slot(mirror::STATIC_REFERENCES as usize).word() as usize;
        shape.size as usize..shape.size as usize + count * SLOT
    }

    /// Passes the offset of every reference, a referent included.
    #[inline(always)]
    pub fn for_each_reference(self, shape: &Shape, mut visit: impl FnMut(usize)) {
        let run = match shape.kind {
            ShapeKind::Instance => 0..0,
            ShapeKind::PrimitiveArray => return,
            ShapeKind::ReferenceArray => self.elements(),
            ShapeKind::Mirror => self.statics(shape),
            _ => REFERENT as usize..REFERENT as usize + SLOT,
        };
        for index in 0..run.len() / SLOT {
            visit(run.start + index * SLOT);
        }
        if shape.kind != ShapeKind::ReferenceArray {
            for_each_field(shape, visit);
        }
    }
}

#[inline(always)]
pub fn for_each_in(offsets: Range<usize>, mut visit: impl FnMut(usize)) {
    let mut offset = offsets.start;
    while offset < offsets.end {
        visit(offset);
        offset += SLOT;
    }
}

/// The bytes that one word of a shape's references covers.
const SPAN: usize = u64::BITS as usize * SLOT;

/// Passes the offset of each instance field that holds a strong reference.
#[inline(always)]
pub fn for_each_field(shape: &Shape, mut visit: impl FnMut(usize)) {
    let (mut bits, mut base) = (shape.references, 0);
    loop {
        while bits != 0 {
            visit(base + bits.trailing_zeros() as usize * SLOT);
            bits &= bits - 1;
        }
        base += SPAN;
        if base >= shape.size as usize {
            return;
        }
        // SAFETY: a shape has a further word for each further span of its size.
        bits = unsafe { *shape.more_references.add(base / SPAN - 1) };
    }
}

/// As [`for_each_field`], but from the last, unless the object is unusually long.
#[inline(always)]
pub fn for_each_field_backwards(shape: &Shape, mut visit: impl FnMut(usize)) {
    if shape.size as usize > SPAN {
        return for_each_field(shape, visit);
    }
    let mut bits = shape.references;
    while let Some(index) = bits.checked_ilog2() {
        visit(index as usize * SLOT);
        bits ^= 1 << index;
    }
}

/// An [`Object`] in half the space, for long lists.
#[derive(Clone, Copy)]
pub struct Listed(ObjRef);

impl Listed {
    #[inline(always)]
    pub fn of(object: Object) -> Self {
        Self(object.reference())
    }

    #[inline(always)]
    pub fn get(self) -> Object {
        Object(self.0.address())
    }
}
