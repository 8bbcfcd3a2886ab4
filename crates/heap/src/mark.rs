//! Marking for a full collection: a bit beside each reachable object, and a count of the live bytes in each region.
//!
//! An object is marked when it is pushed, which touches only the bitmap. Between the stack and being scanned it waits
//! in a short queue while it is prefetched.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use ijen_abi::ObjRef;
use ijen_abi::object::{REFERENT, header};
use ijen_abi::records::{Shape, ShapeKind};

use crate::memory::{CACHE_LINE, PAGE, prefetch};
use crate::object::{self, OLD, Object, for_each_field, for_each_in, shape_of};
use crate::references::{Discovered, Tracer};
use crate::tables::{REGION, Tables};

const QUEUE: usize = 16;

/// One worker's state.
pub struct Marker {
    tables: Tables,
    stack: Vec<ObjRef>,
    /// Reference arrays and the offsets left to scan. They are taken a page at a time, to keep the stack short.
    arrays: Vec<(Object, Range<usize>)>,
    discovered: Discovered,
    first_region: usize,
    live_bytes: Vec<u32>,
}

impl Marker {
    /// `regions` covers every region in use.
    pub fn new(tables: Tables, regions: Range<usize>, clears_soft: bool) -> Self {
        let mut discovered = Discovered::default();
        discovered.clears_soft = clears_soft;
        Self {
            tables,
            stack: Vec::new(),
            arrays: Vec::new(),
            discovered,
            first_region: regions.start / REGION,
            live_bytes: vec![0; regions.len() / REGION],
        }
    }

    pub fn live_bytes(&self, region: usize) -> usize {
        self.live_bytes[region / REGION - self.first_region] as usize
    }

    #[inline(always)]
    pub fn reach(&mut self, target: ObjRef) {
        if !target.is_null() && self.tables.mark(target) {
            self.stack.push(target);
        }
    }

    pub fn drain(&mut self) {
        self.drain_stack();
        while let Some((array, offsets)) = self.arrays.pop() {
            let split = offsets.end.min(offsets.start + PAGE);
            if split < offsets.end {
                self.arrays.push((array, split..offsets.end));
            }
            for_each_in(offsets.start..split, |offset| self.reach(array.slot(offset).get()));
            self.drain_stack();
        }
    }

    #[inline(never)]
    fn drain_stack(&mut self) {
        let mut queue = [ObjRef::NULL; QUEUE];
        let (mut head, mut tail) = (0, 0);
        loop {
            while tail - head < QUEUE
                && let Some(target) = self.stack.pop()
            {
                prefetch(target.address());
                prefetch(target.address() + CACHE_LINE / 2);
                queue[tail % QUEUE] = target;
                tail += 1;
            }
            if head == tail {
                return;
            }
            // SAFETY: roots and fields hold objects.
            self.scan(unsafe { Object::at(queue[head % QUEUE]) });
            head += 1;
        }
    }

    #[inline(always)]
    fn scan(&mut self, object: Object) {
        let bits = object.header();
        // Whatever survives a full collection is old.
        if bits & OLD != OLD {
            object.set_header(bits | OLD);
        }
        let shape = shape_of(bits);
        if shape.is_unloadable {
            self.reach(ObjRef(shape.mirror.load(Relaxed)));
        }
        let end = if shape.kind == ShapeKind::Instance {
            for_each_field(shape, |offset| self.reach(object.slot(offset).get()));
            shape.size as usize
        } else {
            if shape.kind != ShapeKind::PrimitiveArray {
                self.scan_other(object, shape);
            }
            object.end(shape)
        };
        if let Some(live) = self.live_bytes.get_mut((object.address() / REGION).wrapping_sub(self.first_region)) {
            let size = if bits & header::HASH_STORED == 0 { object::aligned(end) } else { object::size_with_hash(end) };
            *live += size as u32;
        }
    }

    #[inline(never)]
    fn scan_other(&mut self, object: Object, shape: &Shape) {
        if shape.kind == ShapeKind::ReferenceArray && object.elements().len() > PAGE {
            return self.arrays.push((object, object.elements()));
        }
        let is_discovered = shape.kind as u8 >= ShapeKind::SoftReference as u8
            && !self.has_reached(object.referent().get())
            && self.discovered.discover(object, shape.kind);
        object.for_each_reference(shape, |offset| {
            if !(is_discovered && offset == REFERENT as usize) {
                self.reach(object.slot(offset).get());
            }
        });
    }
}

impl Tracer for Marker {
    fn discovered(&mut self) -> &mut Discovered {
        &mut self.discovered
    }

    fn has_reached(&self, object: ObjRef) -> bool {
        object.is_null() || self.tables.is_marked(object)
    }

    fn keep_referent(&mut self, reference: Object) {
        self.reach(reference.referent().get());
        self.drain();
    }
}
