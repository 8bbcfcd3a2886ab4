//! The young collection: copies what is reachable out of the nursery, depth first, so that an object's children end
//! up beside it.
//!
//! The unit of work is an [`Edge`], a slot that still names an uncopied object. If it leads far from the last
//! object copied, it waits in a short queue while its target is prefetched. An old object whose edge ends up at a young
//! survivor is remembered for the next collection.
//!
//! A pinned object names itself as its copy for the while, and its region stays young.
//!
//! When several workers copy, one claims an object by writing where its copy will be, and then copies it. The others
//! need only that address.

use std::cmp::Reverse;
use std::mem::{replace, take};
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use ijen_abi::ObjRef;
use ijen_abi::object::{REFERENT, header};
use ijen_abi::records::{Shape, ShapeKind};
use parking_lot::Mutex;

use crate::Roots;
use crate::crew::Crew;
use crate::evacuation::{Batch, Referrers};
use crate::holes::Filler;
use crate::memory::{Block, CACHE_LINE, PAGE, prefetch};
use crate::object::{
    self, Listed, OLD, Object, SLOT, Slot, for_each_field, for_each_field_backwards, for_each_in, shape_of,
};
use crate::references::{self, Discovered, Tracer};
use crate::sharing::{Exchange, Worker};
use crate::spaces::{NO_EDEN, Spaces};
use crate::tables::{CARD, Cards, REGION, Tables, region_of, space};

/// Objects are copied in steps of this many bytes where there is room, so a copy may write past its end by less than one step.
const STEP: usize = 32;
const ONE_YEAR: u32 = 1 << header::AGE_SHIFT;
/// An object of this age is promoted the next time that it survives.
const TENURING_AGE: u32 = 2 * ONE_YEAR;
/// How many edges from roots and old objects are gathered before they are followed, to keep the queue full.
const BATCH: usize = 512;
const LOOKAHEAD: usize = 8;
const WAITING: usize = 16;
/// In words.
const NEAR: u32 = 128;
/// In bytes. An atomic instruction waits for the stores before it, so they had better hit the cache.
const COPIES_AHEAD: usize = 512;
/// The units of chores: a number of remembered objects or recorded slots, and the bytes of an array whose cards are looked at.
const REMEMBERED_UNIT: usize = 256;
const CARDS_UNIT: usize = 32 * PAGE;

pub struct Tenuring {
    /// Survivors that do not fit in this many regions are promoted early.
    pub survivor_regions: usize,
}

pub struct Plan {
    pub tenuring: Tenuring,
    pub pinned: Vec<ObjRef>,
    /// Old regions to empty as well.
    pub batch: Option<Batch>,
}

#[derive(Clone, Copy)]
pub struct Survival {
    /// The most that a worker waited for new memory. That is the cost of a growing heap, not of collecting.
    pub faulting: Duration,
    /// In bytes, as are the others.
    pub promoted: usize,
    pub kept_young: usize,
    /// Of the objects that an earlier collection had kept young.
    pub again: usize,
}

/// Returns the references to enqueue too. Requires [`Spaces::can_copy_young`].
pub fn collect(spaces: &mut Spaces, crew: &Crew, plan: Plan, roots: &mut impl Roots) -> (Vec<ObjRef>, Survival) {
    let (tables, includes_old, batch) = (spaces.pool.tables, plan.batch.is_some(), plan.batch.unwrap_or_default());
    // Each may leave two regions almost empty.
    let most_helpers = (spaces.regions_to_spare() - batch.live() / REGION) / 8;
    let (mut evacuated, taken_before) = (take(&mut spaces.young), spaces.pool.taken());
    if includes_old {
        add_batch(spaces, &batch, &mut evacuated);
    }
    // They are reused from the last on, and prefetching runs from each into the next.
    evacuated.sort_unstable_by_key(|&region| Reverse(region));
    let (unused, pins) = (replace(&mut spaces.eden, NO_EDEN).range, pin(tables, plan.pinned));
    let (tenuring, remembered, exchange) = (plan.tenuring, take(&mut spaces.remembered), Exchange::new(crew));
    let common = Common { tables, tenuring, remembered, batch, exchange, spaces: Mutex::new(spaces) };

    let mut copier = Copier::new(&common, true);
    copier.worker.work.add_chore(Chore::Remembered, common.remembered.len().div_ceil(REMEMBERED_UNIT));
    for cards in common.spaces.lock().large.dirty_arrays() {
        copier.worker.work.add_chore(Chore::Cards(cards), cards.0.elements().end.div_ceil(CARDS_UNIT));
    }
    for (list, slots) in common.batch.slots.iter().enumerate() {
        copier.worker.work.add_chore(Chore::Recorded { list }, slots.len().div_ceil(REMEMBERED_UNIT));
    }
    let helpers = Mutex::new(Vec::new());
    let help = || {
        let mut helper = Copier::new(&common, false);
        helper.drain_with_others();
        helpers.lock().push(helper);
    };
    crew.lead(most_helpers, &help, || {
        roots.visit_strong(includes_old, &mut |slot| copier.trace_root(slot));
        copier.drain_with_others();
    });
    let mut helpers = helpers.into_inner();
    helpers.iter_mut().for_each(|helper| copier.discovered.absorb(take(&mut helper.discovered)));
    let pending = references::process(&mut copier);
    roots.visit_weak(includes_old, &mut |slot| *slot = copier.survivor_of(*slot).unwrap_or(ObjRef::NULL));

    let spaces = &mut **common.spaces.lock();
    let mut survival =
        Survival { promoted: 0, kept_young: spaces.young_region_bytes(), again: 0, faulting: Duration::ZERO };
    helpers.into_iter().chain([copier]).for_each(|copier| copier.hand_in(spaces, &mut survival));
    spaces.pool.kept_for_copies = (spaces.pool.taken() - taken_before) / REGION;
    spaces.old.occupied += survival.promoted;
    spaces.old.intake.promoted += survival.promoted;
    for (object, words) in pins {
        object.first_words().store(words, Relaxed);
        spaces.young.extend(evacuated.extract_if(.., |&mut region| region == region_of(object.address())));
    }
    spaces.young.iter().for_each(|&region| tables.set_space(region, space::YOUNG));
    common.batch.regions.iter().for_each(|region| tables.set_batch(region.start, 0));
    for region in evacuated {
        let used = if region == region_of(unused.start) && !unused.is_empty() { unused.start - region } else { REGION };
        spaces.pool.free_region(region, used);
    }
    spaces.large.sweep_young(&mut spaces.pool);
    (pending, survival)
}

/// Makes the batch's regions young. Their objects have the highest age, and so are promoted.
fn add_batch(spaces: &mut Spaces, batch: &Batch, evacuated: &mut Vec<usize>) {
    let tables = spaces.pool.tables;
    batch.regions.iter().for_each(|region| tables.set_space(region.start, space::YOUNG));
    let is_in_batch = |address| tables.space(ObjRef::from_address(address)) == space::YOUNG;
    evacuated.extend(spaces.old.regions.extract_if(.., |region| is_in_batch(*region)));
    spaces.remembered.retain(|object| !is_in_batch(object.get().address()));
    spaces.old.occupied -= batch.live();
}

/// Returns those of the objects that would have moved, with the first words that they had.
fn pin(tables: Tables, mut pinned: Vec<ObjRef>) -> Vec<(Object, u64)> {
    pinned.retain(|&object| tables.space(object) == space::YOUNG);
    pinned.sort_unstable_by_key(|object| object.0);
    pinned.dedup();
    // SAFETY: roots hold objects.
    let objects = pinned.into_iter().map(|object| unsafe { Object::at(object) });
    objects
        .map(|object| (object, object.first_words().swap(join(header::MOVED, object.reference().0), Relaxed)))
        .collect()
}

#[derive(Clone, Copy)]
struct Edge {
    slot: Slot,
    target: ObjRef,
    /// The object that the slot is in if that is old, or else null.
    old_holder: ObjRef,
}

impl Edge {
    const NONE: Self = Self { slot: Slot::NONE, target: ObjRef::NULL, old_holder: ObjRef::NULL };
}

#[derive(Clone, Copy)]
enum Chore {
    Remembered,
    /// One of the batch's lists of slots.
    Recorded {
        list: usize,
    },
    Cards(Cards),
    /// A large array that was young, a page at a time.
    Elements {
        array: Object,
        old_holder: ObjRef,
    },
}

/// What all workers see.
struct Common<'a> {
    tables: Tables,
    tenuring: Tenuring,
    remembered: Vec<Listed>,
    batch: Batch,
    exchange: Exchange<'a, Edge, Chore>,
    spaces: Mutex<&'a mut Spaces>,
}

/// One worker's state.
struct Copier<'a, 's> {
    tables: Tables,
    worker: Worker<'a, Edge, Chore>,
    /// What is left of the region being filled.
    survivor: Range<usize>,
    promotion: Filler,
    tenuring_age: u32,
    bytes_by_age: [usize; 4],
    faulting: Duration,
    /// For the next collection.
    remembered: Vec<Listed>,
    referrers: Referrers,
    discovered: Discovered,
    common: &'a Common<'s>,
}

impl<'a, 's> Copier<'a, 's> {
    fn new(common: &'a Common<'s>, is_leader: bool) -> Self {
        Self {
            tables: common.tables,
            worker: Worker::new(&common.exchange, is_leader),
            survivor: 0..0,
            promotion: Filler::new(&common.spaces.lock().old.holes),
            tenuring_age: TENURING_AGE,
            bytes_by_age: [0; _],
            faulting: Duration::ZERO,
            remembered: Vec::new(),
            referrers: Referrers::default(),
            discovered: Discovered::default(),
            common,
        }
    }

    fn hand_in(self, spaces: &mut Spaces, survival: &mut Survival) {
        survival.faulting = survival.faulting.max(self.faulting);
        survival.kept_young -= self.survivor.len();
        survival.again += self.bytes_by_age[1] + self.bytes_by_age[2];
        survival.promoted += self.promotion.finish(&mut spaces.old.holes);
        spaces.remembered.extend(self.remembered);
        spaces.old.evacuation.absorb(self.tables, self.referrers);
        if self.survivor.len() > spaces.eden.range.len() {
            spaces.eden = Block { range: self.survivor, is_zeroed: false };
        }
    }

    fn trace_root(&mut self, slot: &mut ObjRef) {
        if self.tables.space(*slot) >= space::LEAVING {
            *slot = self.forward(*slot, true).0;
            self.drain_batch();
        }
    }

    fn do_unit(&mut self, chore: Chore, unit: usize) {
        match chore {
            Chore::Remembered => self.trace_remembered(unit_of(&self.common.remembered, unit)),
            Chore::Recorded { list } => self.trace_recorded(unit_of(&self.common.batch.slots[list], unit)),
            Chore::Cards(cards) => self.trace_cards(cards, unit * CARDS_UNIT..(unit + 1) * CARDS_UNIT),
            Chore::Elements { array, old_holder } => self.trace_elements(array, array.elements_on(unit), old_holder),
        }
    }

    fn trace_cards(&mut self, cards: Cards, offsets: Range<usize>) {
        // Each card waits for the next few to be found, while its elements are prefetched.
        let (mut waiting, mut found) = ([0; LOOKAHEAD], 0);
        let mut trace = |offset| self.trace_elements(cards.0, cards.elements_on(offset), cards.0.reference());
        cards.for_each_dirty::<true>(offsets, |offset| {
            (offset..offset + CARD).step_by(CACHE_LINE).for_each(|line| prefetch(cards.0.address() + line));
            let earlier = replace(&mut waiting[found % LOOKAHEAD], offset);
            if found >= LOOKAHEAD {
                trace(earlier);
            }
            found += 1;
        });
        (found.saturating_sub(LOOKAHEAD)..found).for_each(|index| trace(waiting[index % LOOKAHEAD]));
    }

    #[inline(always)]
    fn trace_elements(&mut self, array: Object, offsets: Range<usize>, old_holder: ObjRef) {
        // Which elements are young is unpredictable, so each is written and only those are kept: no branch.
        let (tables, length, mut kept) = (self.tables, self.worker.work.stack.len(), 0);
        self.worker.work.stack.reserve(offsets.len() / SLOT);
        let spare = self.worker.work.stack.spare_capacity_mut();
        for_each_in(offsets, |offset| {
            let slot = array.slot(offset);
            spare[kept].write(Edge { slot, target: slot.get(), old_holder });
            kept += usize::from(tables.space(slot.get()) >= space::LEAVING);
        });
        // SAFETY: that many were written.
        unsafe { self.worker.work.stack.set_len(length + kept) };
        self.drain_batch();
    }

    fn trace_remembered(&mut self, remembered: &[Listed]) {
        for (index, object) in remembered.iter().map(|object| object.get()).enumerate() {
            if let Some(later) = remembered.get(index + LOOKAHEAD) {
                prefetch(later.get().address());
            }
            // If it is listed twice, another worker may be at it. It is then watched as well as remembered, at worst.
            object.shared_header().store(object.shared_header().load(Relaxed) | header::WATCHED, Relaxed);
            object.for_each_reference(object.shape(), |offset| self.push(object, object, offset, object.reference()));
            self.drain_batch();
        }
    }

    fn trace_recorded(&mut self, slots: &[Slot]) {
        for (index, &slot) in slots.iter().enumerate() {
            if let Some(later) = slots.get(index + LOOKAHEAD) {
                prefetch(later.address());
            }
            // One that holds a young object by now is found through its holder, which has to stay remembered.
            let target = slot.load();
            if self.tables.space(target) == space::YOUNG && self.tables.batch(target.address()) != 0 {
                self.worker.work.stack.push(Edge { slot, target, old_holder: ObjRef::NULL });
            }
        }
        self.drain_batch();
    }

    /// Notes the edge at `offset` of `copy`. It is read from `original`, which is quicker if that has no stores in flight.
    #[inline(always)]
    fn push(&mut self, original: Object, copy: Object, offset: usize, old_holder: ObjRef) {
        let target = original.slot(offset).get();
        if self.tables.space(target) >= space::LEAVING {
            self.worker.work.stack.push(Edge { slot: copy.slot(offset), target, old_holder });
        }
    }

    #[inline(always)]
    fn drain_batch(&mut self) {
        if self.worker.work.stack.len() >= BATCH {
            self.drain_edges();
        }
    }

    fn drain(&mut self) {
        const OBJECTS_PER_UNIT: u32 = 32;
        self.drain_edges();
        while let Some((chore, unit)) = self.worker.work.next_unit() {
            self.do_unit(chore, unit);
            if self.worker.advance(OBJECTS_PER_UNIT) {
                self.worker.share();
            }
            if self.worker.work.chores.is_empty() {
                self.drain_edges();
            }
        }
    }

    fn drain_with_others(&mut self) {
        self.drain();
        while self.worker.find_work() {
            self.drain();
        }
    }

    #[inline(never)]
    fn drain_edges(&mut self) {
        let mut waiting = [Edge::NONE; WAITING];
        let (mut head, mut tail, mut last) = (0, 0, 0);
        loop {
            let popped = self.worker.work.stack.pop();
            let edge = match popped {
                Some(edge) if edge.target.0.abs_diff(last) < NEAR => edge,
                _ => {
                    if let Some(edge) = popped {
                        // An object often comes just before or after the ones that it refers to.
                        prefetch(edge.target.address() - STEP);
                        prefetch(edge.target.address() + STEP);
                        waiting[tail % WAITING] = edge;
                        tail += 1;
                        if tail - head < WAITING {
                            continue;
                        }
                    } else if head == tail {
                        return;
                    }
                    head += 1;
                    waiting[(head - 1) % WAITING]
                }
            };
            let (copy, is_young) = self.forward(edge.target, edge.target.0 > last);
            last = edge.target.0;
            edge.slot.set(copy);
            if is_young && !edge.old_holder.is_null() {
                self.remember(edge);
            }
            if self.worker.advance(1) {
                self.worker.work.stack.extend((head..tail).rev().map(|index| waiting[index % WAITING]));
                head = tail;
                self.worker.share();
            }
        }
    }

    /// Returns where the object is from now on, and whether it is still young or leaving.
    #[inline(always)]
    fn forward(&mut self, target: ObjRef, is_ascending: bool) -> (ObjRef, bool) {
        // SAFETY: roots and fields hold objects.
        let original = unsafe { Object::at(target) };
        if self.tables.space(target) != space::YOUNG {
            return (target, self.tables.space(target) == space::LEAVING || self.reach_large(original));
        }
        let words = original.first_words().load(Acquire);
        let (bits, second_word) = (words as u32, (words >> 32) as u32);
        if bits & header::MOVED != 0 {
            return self.follow(words);
        }
        let shape = shape_of(bits);
        let is_instance = shape.kind == ShapeKind::Instance;
        let end = if is_instance { shape.size as usize } else { object::end_of(shape, second_word) };
        let is_hashed = bits & header::HASHED != 0;
        let size = if is_hashed { object::size_with_hash(end) } else { object::aligned(end) };

        let is_young = bits & header::AGE < self.tenuring_age
            && (self.survivor.start + size <= self.survivor.end || self.refill_survivor());
        if !is_young && self.promotion.free.start + size > self.promotion.free.end {
            self.refill_promotion(size);
        }
        let Range { start: free, end: limit } = if is_young { &mut self.survivor } else { &mut self.promotion.free };
        let (moved, is_shared) = (join(header::MOVED, ObjRef::from_address(*free).0), self.worker.is_shared);
        if is_shared && let Err(words) = original.first_words().compare_exchange(words, moved, AcqRel, Acquire) {
            return self.follow(words);
        }
        prefetch(*free + COPIES_AHEAD);
        // SAFETY: the room was just checked. The heap is mapped beyond any region.
        let copy = unsafe { copy_in_steps(original, replace(free, *free + size)..*limit, size) };
        copy.first_words().store(join(if is_young { bits + ONE_YEAR } else { bits | OLD }, second_word), Relaxed);
        self.bytes_by_age[((bits & header::AGE) >> header::AGE_SHIFT) as usize] += size;
        if is_hashed && bits & header::HASH_STORED == 0 {
            self.store_hash(original, copy, end);
        }

        // Claiming has overwritten a word of the original.
        let source = if is_shared { copy } else { original };
        let old_holder = if is_young { ObjRef::NULL } else { copy.reference() };
        if is_instance {
            // An object is made either before its children or after them. Taking them in the order that continues the
            // last step reads memory in one direction either way, which the processor's prefetcher can follow.
            if is_ascending {
                for_each_field_backwards(shape, |offset| self.push(source, copy, offset, old_holder));
            } else {
                for_each_field(shape, |offset| self.push(source, copy, offset, old_holder));
            }
        } else if shape.kind != ShapeKind::PrimitiveArray {
            self.scan(source, copy, shape, old_holder);
        }
        if !is_shared {
            original.first_words().store(moved, Relaxed);
        }
        (copy.reference(), is_young)
    }

    /// As [`Self::forward`], from the first words of an object that has moved.
    #[inline(always)]
    fn follow(&self, words: u64) -> (ObjRef, bool) {
        let copy = ObjRef((words >> 32) as u32);
        (copy, self.tables.space(copy) != space::OLD)
    }

    #[inline(never)]
    fn scan(&mut self, original: Object, copy: Object, shape: &Shape, old_holder: ObjRef) {
        if shape.kind == ShapeKind::ReferenceArray {
            // The stack reverses them, and this way the elements are copied in order.
            let first = self.worker.work.stack.len();
            for_each_in(original.elements(), |offset| self.push(original, copy, offset, old_holder));
            return self.worker.work.stack[first..].reverse();
        }
        let is_discovered = shape.kind as u8 >= ShapeKind::SoftReference as u8
            && self.tables.space(original.referent().get()) >= space::LEAVING
            && self.discovered.discover(copy, shape.kind, ObjRef::NULL);
        original.for_each_reference(shape, |offset| {
            if !(is_discovered && offset == REFERENT as usize) {
                self.push(original, copy, offset, old_holder);
            }
        });
    }

    #[cold]
    fn store_hash(&self, original: Object, copy: Object, end: usize) {
        copy.slot(object::hash_offset(end)).set_word(self.tables.address_hash(original));
        copy.set_header(copy.header() | header::HASH_STORED);
    }

    /// Ages an object that does not move, with `MOVED` for its mark. Returns whether it is still young.
    #[cold]
    fn reach_large(&mut self, object: Object) -> bool {
        let is_young = |bits| bits & header::AGE != header::AGE;
        let aged = |bits| {
            // Staying young costs a primitive array nothing, but a reference array would be scanned each time.
            let age = if shape_of(bits).kind == ShapeKind::PrimitiveArray { TENURING_AGE } else { ONE_YEAR };
            header::MOVED | if bits & header::AGE < age { bits + ONE_YEAR } else { bits | OLD }
        };
        let claim = |bits| (bits & header::MOVED == 0 && is_young(bits)).then(|| aged(bits));
        let bits = match object.shared_header().fetch_update(Relaxed, Relaxed, claim) {
            Ok(before) => aged(before),
            Err(bits) => return is_young(bits),
        };
        let (shape, old_holder) = (shape_of(bits), if is_young(bits) { ObjRef::NULL } else { object.reference() });
        if shape.kind == ShapeKind::ReferenceArray {
            let pages = object.elements().end.div_ceil(PAGE);
            self.worker.work.add_chore(Chore::Elements { array: object, old_holder }, pages);
        } else {
            self.scan(object, object, shape, old_holder);
        }
        is_young(bits)
    }

    #[inline(never)]
    fn remember(&mut self, edge: Edge) {
        if self.tables.space(edge.target) == space::LEAVING {
            return self.referrers.record(self.tables, edge.slot, edge.target);
        }
        // SAFETY: the edge came from this object.
        let holder = unsafe { Object::at(edge.old_holder) };
        let bits = holder.shared_header().load(Relaxed);
        if bits & header::WATCHED == 0 {
            return;
        }
        if holder.is_carded(shape_of(bits)) {
            Cards(holder).dirty(edge.slot.address() - holder.address());
        } else {
            // Workers change no other bit of an old header, so a race only lists the object twice.
            holder.shared_header().store(bits & !header::WATCHED, Relaxed);
            self.remembered.push(Listed::of(holder));
        }
    }

    #[cold]
    fn refill_survivor(&mut self) -> bool {
        let mut spaces = self.common.spaces.lock();
        if spaces.young.len() >= self.common.tenuring.survivor_regions {
            self.tenuring_age = 0;
            return false;
        }
        let region = spaces.pool.take_region(space::SURVIVOR);
        spaces.young.push(region.range.start);
        drop(spaces);
        self.faulting += region.touch();
        self.survivor = region.range;
        true
    }

    #[inline(never)]
    fn refill_promotion(&mut self, bytes: usize) {
        if self.promotion.refill(bytes) {
            return;
        }
        let mut spaces = self.common.spaces.lock();
        if self.promotion.refill_from(&mut spaces.old.holes, bytes) {
            return;
        }
        let region = spaces.pool.take_region(space::OLD);
        spaces.old.regions.push(region.range.start);
        spaces.old.intake.new_regions += REGION;
        drop(spaces);
        self.faulting += region.touch();
        self.promotion.move_to(region.range);
    }

    /// Where an object is now, unless it is young and has not been reached.
    fn survivor_of(&self, reference: ObjRef) -> Option<ObjRef> {
        if !self.tables.is_young(reference) {
            return Some(reference);
        }
        // SAFETY: roots and fields hold objects.
        let object = unsafe { Object::at(reference) };
        let is_copied = self.tables.space(reference) == space::YOUNG;
        (object.header() & header::MOVED != 0).then(|| if is_copied { object.forwarding().get() } else { reference })
    }
}

impl Tracer for Copier<'_, '_> {
    fn discovered(&mut self) -> &mut Discovered {
        &mut self.discovered
    }

    fn has_reached(&self, object: ObjRef) -> bool {
        self.survivor_of(object).is_some()
    }

    fn keep_referent(&mut self, reference: Object) {
        let is_old = reference.header() & header::AGE == header::AGE;
        self.push(reference, reference, REFERENT as usize, if is_old { reference.reference() } else { ObjRef::NULL });
        self.drain();
    }
}

#[inline(always)]
fn join(header: u32, second_word: u32) -> u64 {
    u64::from(second_word) << 32 | u64::from(header)
}

fn unit_of<T>(list: &[T], unit: usize) -> &[T] {
    list.chunks(REMEMBERED_UNIT).nth(unit).expect("the chore has as many units as the list")
}

/// # Safety
/// `size` bytes are free at the start of `room`. Rounded up to a [`STEP`], as many can be read at `original`.
#[inline(always)]
unsafe fn copy_in_steps(original: Object, room: Range<usize>, size: usize) -> Object {
    let (from, to) = (original.address() as *const u8, room.start as *mut u8);
    // SAFETY: the caller's promise.
    unsafe {
        // A copy that reads past the end of a region may run into itself.
        if room.start + size + STEP > room.end {
            to.copy_from(from, size);
        } else {
            to.copy_from(from, STEP);
            if size > STEP {
                to.add(STEP).copy_from(from.add(STEP), STEP);
                if size > 2 * STEP {
                    to.add(2 * STEP).copy_from_nonoverlapping(from.add(2 * STEP), size - 2 * STEP);
                }
            }
        }
        Object::at_address(room.start)
    }
}
