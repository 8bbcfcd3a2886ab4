//! The objects of a boot image. Those that never move are allocated in it, and what they reach is copied in at the end.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ijen_abi::ObjRef;
use ijen_abi::address::{HEAP, IMAGE_HEAP_BYTES};
use ijen_abi::object::header;

use crate::memory::{MIB, Mapping, ReserveError};
use crate::object::{OLD, Object, hash_offset, must_store_hash, size_with_hash};
use crate::{Config, Heap};

/// Enough that making an image needs no collection, which would clear the library's weak caches.
const ROOM: usize = 3072 * MIB;

pub(crate) struct ImageSpace {
    room: Mapping,
    top: AtomicUsize,
}

impl ImageSpace {
    pub fn allocate(&self, bytes: usize) -> Option<ObjRef> {
        let start = self.top.fetch_add(bytes, Relaxed);
        (start + bytes <= self.room.range().end).then(|| ObjRef::from_address(start))
    }

    fn used(&self) -> Range<usize> {
        HEAP.start..self.top.load(Relaxed)
    }
}

impl Heap {
    pub fn for_image(most_addresses: Option<usize>) -> Result<Self, ReserveError> {
        let bytes = most_addresses.unwrap_or(ROOM).min(ROOM);
        let mut heap = Self::new(Config { max_bytes: bytes, initial_bytes: bytes, ..Config::default() }, Some(bytes))?;
        let room = Mapping::new(Some(HEAP.start), IMAGE_HEAP_BYTES)?;
        heap.image = Some(ImageSpace { room, top: AtomicUsize::new(HEAP.start) });
        Ok(heap)
    }

    /// The addresses that the image takes up so far.
    pub fn image_range(&self) -> Range<usize> {
        self.image.as_ref().map_or(HEAP.start..HEAP.start, ImageSpace::used)
    }

    /// Copies into the image all that it or `roots` reach, through references of any strength, and lists its objects.
    /// `None` if they do not fit, or if one is an array that needs cards.
    ///
    /// # Safety
    /// The heap must be from [`Self::for_image`]. No other thread may use it, and only the image may be used afterwards.
    pub unsafe fn close_image(&self, roots: impl FnOnce(&mut dyn FnMut(&mut ObjRef))) -> Option<Vec<ObjRef>> {
        let image = self.image.as_ref().filter(|_| self.collections() == 0)?;
        let (mut pending, mut fits) = (walk(image.used()), true);
        pending.reverse();
        roots(&mut |slot| fits &= self.move_into(image, *slot, &mut pending).map(|copy| *slot = copy).is_some());
        // Depth first, so that what a class holds lies together.
        while let Some(reference) = pending.pop().filter(|_| fits) {
            // SAFETY: only objects are pending.
            let object = unsafe { Object::at(reference) };
            object.set_header(object.header() | OLD);
            fits &= !object.is_carded(object.shape());
            object.for_each_reference(object.shape(), |offset| {
                let slot = object.slot(offset);
                fits &= self.move_into(image, slot.get(), &mut pending).map(|copy| slot.set(copy)).is_some();
            });
        }
        fits.then(|| walk(image.used()))
    }

    fn move_into(&self, image: &ImageSpace, reference: ObjRef, pending: &mut Vec<ObjRef>) -> Option<ObjRef> {
        if reference.address() < image.room.range().end {
            return Some(reference);
        }
        // SAFETY: it was in a slot that holds a reference, and is not null.
        let object = unsafe { Object::at(reference) };
        let bits = object.header();
        if bits & header::MOVED != 0 {
            return Some(object.forwarding().get());
        }
        let (end, size) = (object.end(object.shape()), object.footprint());
        let place = image.allocate(if must_store_hash(bits) { size_with_hash(end) } else { size })?;
        // SAFETY: the place is new, and at least as large.
        let copy = unsafe {
            (place.address() as *mut u8).copy_from_nonoverlapping(object.address() as *const u8, size);
            Object::at(place)
        };
        if must_store_hash(bits) {
            copy.slot(hash_offset(end)).set_word(self.tables.address_hash(object));
            copy.set_header(bits | header::HASH_STORED);
        }
        object.set_header(bits | header::MOVED);
        object.forwarding().set(place);
        pending.push(place);
        Some(place)
    }
}

/// The objects that fill `range`.
fn walk(range: Range<usize>) -> Vec<ObjRef> {
    // SAFETY: each object starts where the one before ends.
    let next = |&address: &usize| Some(address + unsafe { Object::at_address(address) }.footprint());
    let starts = std::iter::successors(Some(range.start), |address| (*address < range.end).then(|| next(address))?);
    starts.take_while(|&address| address < range.end).map(ObjRef::from_address).collect()
}
