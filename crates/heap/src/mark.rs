//! Marking: a bit beside each reachable object, and a count of the live bytes in each region.
//!
//! An object is marked when it is pushed, which touches only the bitmap. Between the stack and being scanned it waits
//! in a short queue while it is prefetched.
//!
//! A full collection marks in one go. Background marking (`cycle.rs`) goes in [`Stint`]s, and writes to no object until
//! it settles references.

use std::mem::replace;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ijen_abi::ObjRef;
use ijen_abi::object::{REFERENT, header};
use ijen_abi::records::{Shape, ShapeKind};
use parking_lot::Mutex;

use crate::crew::Crew;
use crate::evacuation::Referrers;
use crate::memory::{CACHE_LINE, PAGE, prefetch};
use crate::object::{self, OLD, Object, SLOT, for_each_field, for_each_in, shape_of};
use crate::references::{self, Discovered, Tracer};
use crate::sharing::{Exchange, Work, Worker};
use crate::tables::{REGION, Tables, space};

const QUEUE: usize = 16;
/// Scanning this many elements is about as much work as an object.
const ELEMENTS_PER_OBJECT: usize = 8;

pub struct LiveBytes {
    first_region: usize,
    counts: Vec<u32>,
}

impl LiveBytes {
    pub fn of(&self, region: usize) -> usize {
        self.counts[region / REGION - self.first_region] as usize
    }
}

/// How far marking goes before it stops.
#[derive(Clone, Copy)]
pub struct Stint<'a> {
    /// Only while the program is stopped.
    pub traces_young: bool,
    /// The old objects that any one worker may scan. It then raises `stop`.
    pub budget: usize,
    pub stop: &'a AtomicBool,
}

/// What marking has found so far.
pub struct Marks {
    /// Marked and not yet scanned. The chores are long reference arrays, taken a page at a time to keep the stack short.
    pub grey: Work<ObjRef, Object>,
    pub discovered: Discovered,
    pub live: LiveBytes,
    pub referrers: Referrers,
    /// The work done, in old objects. A full collection does not count it.
    pub objects: usize,
}

impl Marks {
    /// `regions` covers every region that will be in use.
    pub fn new(regions: Range<usize>, clears_soft: bool) -> Self {
        let live = LiveBytes { first_region: regions.start / REGION, counts: vec![0; regions.len() / REGION] };
        Self {
            grey: Work::new(),
            discovered: Discovered::new(clears_soft),
            live,
            referrers: Referrers::default(),
            objects: 0,
        }
    }

    fn absorb(&mut self, other: Self) {
        self.grey.append(other.grey);
        self.discovered.absorb(other.discovered);
        let counts = self.live.counts.iter_mut().zip(other.live.counts).filter(|(_, count)| *count != 0);
        counts.for_each(|(sum, count)| *sum = sum.wrapping_add(count));
        self.referrers.append(other.referrers);
        self.objects += other.objects;
    }

    /// Marks from what is grey and what `seed` passes. Returns whether it got to the end.
    pub fn trace<const IS_FULL: bool>(
        &mut self,
        tables: Tables,
        crew: &Crew,
        stint: Stint<'_>,
        seed: impl FnOnce(&mut Marker<'_, IS_FULL>),
    ) -> bool {
        let (exchange, helpers, clears_soft) =
            (Exchange::new(crew), Mutex::new(Vec::new()), self.discovered.clears_soft);
        let regions = self.live.first_region * REGION..(self.live.first_region + self.live.counts.len()) * REGION;
        let help = || {
            let mut marks = Self::new(regions.clone(), clears_soft);
            Marker::<IS_FULL>::new(tables, Worker::new(&exchange, false), stint, &mut marks).run_with_others();
            helpers.lock().push(marks);
        };
        let mut marker = Marker::new(tables, Worker::new(&exchange, true), stint, self);
        seed(&mut marker);
        crew.lead(usize::MAX, &help, || marker.run_with_others());
        helpers.into_inner().into_iter().for_each(|marks| self.absorb(marks));
        self.grey.is_empty()
    }

    /// Once all that is strongly reachable is marked. Returns the references to enqueue.
    pub fn settle_references<const IS_FULL: bool>(&mut self, tables: Tables, crew: &Crew) -> Vec<ObjRef> {
        let (exchange, stop) = (Exchange::new(crew), AtomicBool::new(false));
        let stint = Stint { traces_young: true, budget: usize::MAX, stop: &stop };
        let mut marker = Marker::<IS_FULL>::new(tables, Worker::new(&exchange, true), stint, self);
        let pending = references::process(&mut marker);
        marker.finish();
        pending
    }
}

/// One worker's state. Unless `IS_FULL`, the program may be running.
pub struct Marker<'a, const IS_FULL: bool> {
    tables: Tables,
    worker: Worker<'a, ObjRef, Object>,
    stint: Stint<'a>,
    objects: usize,
    /// Its grey objects are those left for another stint.
    marks: &'a mut Marks,
}

impl<'a, const IS_FULL: bool> Marker<'a, IS_FULL> {
    fn new(tables: Tables, mut worker: Worker<'a, ObjRef, Object>, stint: Stint<'a>, marks: &'a mut Marks) -> Self {
        worker.work = replace(&mut marks.grey, Work::new());
        Self { tables, worker, stint, objects: 0, marks }
    }

    #[inline(always)]
    pub fn must_stop(&self) -> bool {
        if !IS_FULL && self.objects > self.stint.budget {
            self.stint.stop.store(true, Relaxed);
        }
        !IS_FULL && self.stint.stop.load(Relaxed)
    }

    pub fn reach_root(&mut self, target: ObjRef) {
        if IS_FULL || self.stint.traces_young || !self.tables.is_young(target) {
            self.reach(target);
        }
    }

    /// Scans an old object again if it is marked, or with `elements` a part of an array.
    pub fn rescan(&mut self, object: Object, elements: Option<Range<usize>>) {
        if self.tables.is_marked(object.reference()) {
            match elements {
                Some(offsets) => for_each_in(offsets, |offset| self.follow(object, offset)),
                None => self.scan_slots(object, shape_of(object.shared_header().load(Relaxed))),
            }
        }
    }

    #[inline(always)]
    fn reach(&mut self, target: ObjRef) {
        if !target.is_null() && self.tables.mark(target, self.worker.is_shared) {
            self.worker.work.stack.push(target);
        }
    }

    #[inline(always)]
    fn follow(&mut self, holder: Object, offset: usize) {
        let target = holder.slot(offset).load();
        if IS_FULL || self.tables.space(target) <= space::OLD || self.note(holder, offset, target) {
            self.reach(target);
        }
    }

    /// For a target that may be young or in a batch. Returns whether it is to be traced now.
    #[inline]
    fn note(&mut self, holder: Object, offset: usize, target: ObjRef) -> bool {
        if self.tables.space(target) != space::SPARSE {
            return self.stint.traces_young || !self.tables.is_young(target);
        }
        if self.is_old(holder) {
            self.marks.referrers.record(self.tables, holder.slot(offset), target);
        }
        true
    }

    #[inline(always)]
    fn is_old(&self, object: Object) -> bool {
        !self.stint.traces_young || !self.tables.is_young(object.reference())
    }

    fn drain(&mut self) {
        self.drain_stack();
        while !self.must_stop()
            && let Some((array, page)) = self.worker.work.next_unit()
        {
            for_each_in(array.elements_on(page), |offset| self.follow(array, offset));
            self.objects += usize::from(self.is_old(array)) * PAGE / SLOT / ELEMENTS_PER_OBJECT;
            self.drain_stack();
        }
    }

    fn run_with_others(mut self) {
        loop {
            self.drain();
            self.marks.grey.append(replace(&mut self.worker.work, Work::new()));
            if !self.worker.find_work() {
                return self.finish();
            }
        }
    }

    fn finish(self) {
        self.marks.objects += self.objects;
    }

    #[inline(never)]
    fn drain_stack(&mut self) {
        let mut queue = [ObjRef::NULL; QUEUE];
        let (mut head, mut tail) = (0, 0);
        loop {
            while tail - head < QUEUE
                && let Some(target) = self.worker.work.stack.pop()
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
            let must_stop = self.must_stop();
            if must_stop || self.worker.advance(1) {
                self.worker.work.stack.extend((head..tail).rev().map(|index| queue[index % QUEUE]));
                head = tail;
                if must_stop {
                    return;
                }
                self.worker.share();
            }
        }
    }

    #[inline(always)]
    fn scan(&mut self, object: Object) {
        let bits = object.shared_header().load(Relaxed);
        // Whatever survives a full collection is old.
        if IS_FULL && bits & OLD != OLD {
            object.set_header(bits | OLD);
        }
        let shape = shape_of(bits);
        if shape.is_unloadable {
            self.reach(ObjRef(shape.mirror.load(Relaxed)));
        }
        self.scan_slots(object, shape);
        if !IS_FULL {
            if bits & header::AGE != header::AGE {
                return;
            }
            self.objects += 1;
        }
        let LiveBytes { first_region, counts } = &mut self.marks.live;
        if let Some(live) = counts.get_mut((object.address() / REGION).wrapping_sub(*first_region)) {
            let end = if shape.kind == ShapeKind::Instance { shape.size as usize } else { object.end(shape) };
            let size = if bits & header::HASH_STORED == 0 { object::aligned(end) } else { object::size_with_hash(end) };
            // The count is of no use where large objects are, and may overflow there.
            *live = live.wrapping_add(size as u32);
        }
    }

    #[inline(always)]
    fn scan_slots(&mut self, object: Object, shape: &Shape) {
        if shape.kind == ShapeKind::Instance {
            for_each_field(shape, |offset| self.follow(object, offset));
        } else if shape.kind != ShapeKind::PrimitiveArray {
            self.scan_other(object, shape);
        }
    }

    #[inline(never)]
    fn scan_other(&mut self, object: Object, shape: &Shape) {
        if shape.kind == ShapeKind::ReferenceArray && object.elements().len() > PAGE {
            return self.worker.work.add_chore(object, object.elements().end.div_ceil(PAGE));
        }
        let is_discovered = shape.kind as u8 >= ShapeKind::SoftReference as u8 && self.discover(object, shape.kind);
        object.for_each_reference(shape, |offset| {
            if !(is_discovered && offset == REFERENT as usize) {
                self.follow(object, offset);
            }
        });
    }

    fn discover(&mut self, reference: Object, kind: ShapeKind) -> bool {
        let referent = reference.referent().load();
        let old_referent = if IS_FULL || self.tables.is_young(referent) { ObjRef::NULL } else { referent };
        let is_discovered =
            !self.has_reached(referent) && self.marks.discovered.discover(reference, kind, old_referent);
        if is_discovered && !IS_FULL {
            self.note(reference, REFERENT as usize, referent);
        }
        is_discovered
    }
}

impl<const IS_FULL: bool> Tracer for Marker<'_, IS_FULL> {
    fn discovered(&mut self) -> &mut Discovered {
        &mut self.marks.discovered
    }

    fn has_reached(&self, object: ObjRef) -> bool {
        object.is_null() || self.tables.is_marked(object)
    }

    fn keep_referent(&mut self, reference: Object) {
        self.reach(reference.referent().get());
        self.drain();
    }
}
