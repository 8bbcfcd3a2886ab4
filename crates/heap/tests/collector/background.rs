//! An old space that is large enough to be marked in the background. The tests take the background's turns themselves.

use ijen_abi::ObjRef;
use ijen_abi::object::REFERENT;
use ijen_abi::records::ShapeKind;
use ijen_heap::{Collection, Errand, Pause};

use crate::mock::{MIB, Random, Vm, define, element, load, set_word, shape, word};
use crate::{FULL, hash};

const LENGTH: u32 = 100_000;

/// A root table of arrays of bytes, each of which starts with its index.
struct Table {
    vm: Vm,
    bytes: u32,
}

impl Table {
    fn new() -> Self {
        let mut vm = Vm::new(512 * MIB, 0);
        vm.verifies = false;
        let table = vm.array(define(shape(ShapeKind::ReferenceArray, 0, 0)), LENGTH, 4);
        vm.root(table);
        let mut table = Self { vm, bytes: define(shape(ShapeKind::PrimitiveArray, 0, 0)) };
        (0..LENGTH).for_each(|index| table.fill(index, 1000));
        table.vm.collect(FULL, 0);
        table.vm.pauses.clear();
        table
    }

    fn get(&self, index: u32) -> ObjRef {
        load(self.vm.roots.strong[0], element(index))
    }

    fn set(&self, index: u32, value: ObjRef) {
        self.vm.store(self.vm.roots.strong[0], element(index), value);
    }

    fn fill(&mut self, index: u32, length: u32) {
        let value = self.vm.array(self.bytes, length, 1);
        set_word(value, element(0), index);
        self.set(index, value);
    }

    fn cycle(&mut self) -> Vec<ObjRef> {
        self.vm.collect(Collection::Old, 0);
        self.vm.finish_background()
    }

    fn check(&mut self) {
        self.vm.verifies = true;
        self.vm.collect(Collection::Young, 0);
        assert!((0..LENGTH).all(|index| self.get(index).is_null() || word(self.get(index), element(0)) == index));
        assert_eq!(self.vm.count(Pause::Full), 0);
    }

    /// Replaces random entries, and returns the most memory that it took.
    fn churn(&mut self, steps: u32, length: u32) -> usize {
        let (mut random, mut most) = (Random(0x00C0_FFEE_1234), 0);
        for step in 0..steps {
            self.fill(random.below(LENGTH), length);
            if step % 5_000 == 0 {
                self.vm.collect(Collection::Young, 0);
                self.vm.finish_background();
                most = most.max(self.vm.heap.usage().committed);
            }
        }
        most
    }
}

#[test]
fn holes_are_filled_again() {
    let mut table = Table::new();
    assert!(table.churn(8 * LENGTH, 1000) < 330 * MIB);
    assert!(table.vm.count(Pause::Marked) > 3);
    table.check();
}

#[test]
fn holes_that_nothing_fits_are_closed() {
    let mut table = Table::new();
    let hashes: Vec<_> = (0..LENGTH).step_by(3).map(|index| (index, hash(&table.vm, table.get(index)))).collect();
    // This keeps the old space from being small.
    let ballast = table.vm.array(table.bytes, 70 * MIB as u32, 1);
    table.vm.root(ballast);
    (0..3).for_each(|_| drop(table.vm.collect(Collection::Young, 0)));
    (0..LENGTH).filter(|index| index % 3 != 0).for_each(|index| table.set(index, ObjRef::NULL));
    let before: Vec<_> = hashes.iter().map(|&(index, _)| table.get(index)).collect();
    table.cycle();
    (1..LENGTH).step_by(6).for_each(|index| table.fill(index, 4000));
    (0..3).for_each(|_| drop(table.vm.collect(Collection::Young, 0)));
    (0..2).for_each(|_| drop(table.cycle()));
    assert!(table.vm.count(Pause::Mixed) > 0);
    assert!(hashes.iter().zip(before).any(|(&(index, _), before)| table.get(index) != before));
    assert!(hashes.iter().all(|&(index, expected)| hash(&table.vm, table.get(index)) == expected));
    table.check();
}

#[test]
fn pauses_do_the_work_if_the_background_does_not() {
    let (mut table, mut random) = (Table::new(), Random(0x0BAD_5EED_1234));
    (0..12 * LENGTH).for_each(|_| table.fill(random.below(LENGTH), 1000));
    assert!(table.vm.count(Pause::Marked) > 1);
    table.check();
}

#[test]
fn what_was_dropped_goes_back_to_the_system() {
    let mut table = Table::new();
    (LENGTH / 10..LENGTH).for_each(|index| table.set(index, ObjRef::NULL));
    let before = table.vm.heap.usage().used;
    table.cycle();
    table.vm.heap.release_free_memory();
    assert!(before > 95 * MIB && table.vm.heap.usage().committed < 12 * MIB);
    table.check();
}

#[test]
fn an_object_is_found_wherever_it_is_moved_to_during_marking() {
    let mut table = Table::new();
    let (node, weak) =
        (define(shape(ShapeKind::Instance, 8, 0b10)), define(shape(ShapeKind::WeakReference, 20, 0b11100)));
    let holder = table.vm.allocate(node, 8);
    let holder = table.vm.root(holder);
    // Marking passes these five by, as only references lead to them.
    let references = [0, 1, 2, 3, 4].map(|index| {
        let reference = table.vm.allocate(weak, 20);
        table.vm.store(reference, REFERENT, table.get(index));
        table.vm.root(reference)
    });
    table.vm.collect(FULL, 0);
    table.vm.pauses.clear();
    let [a, b, c, d, dead] = [0, 1, 2, 3, 4].map(|index| table.get(index));
    (0..5).for_each(|index| table.set(index, ObjRef::NULL));
    table.vm.roots.weak = vec![a, dead];
    table.vm.collect(Collection::Old, 0);
    assert_eq!(table.vm.heap.work_in_background(), Errand::Pause);

    table.set(0, a);
    table.vm.store(table.vm.roots.strong[holder], 4, b);
    table.vm.collect(Collection::Young, 0);
    let young = table.vm.allocate(node, 8);
    table.vm.store(young, 4, c);
    table.vm.root(young);
    table.vm.root(d);
    assert_eq!(table.vm.finish_background(), [table.vm.roots.strong[references[4]]]);
    assert_eq!(references.map(|root| load(table.vm.roots.strong[root], REFERENT)), [a, b, c, d, ObjRef::NULL]);
    assert_eq!(table.vm.roots.weak, [a, ObjRef::NULL]);
    table.check();
}

#[test]
fn marking_ends_although_the_program_keeps_storing_everywhere() {
    const NODES: u32 = 1_500_000;
    let mut table = Table::new();
    let (node, objects) = (define(shape(ShapeKind::Instance, 8, 0b10)), define(shape(ShapeKind::ReferenceArray, 0, 0)));
    let nodes = table.vm.array(objects, NODES, 4);
    table.vm.root(nodes);
    for index in 0..NODES {
        let node = table.vm.allocate(node, 8);
        table.vm.store(nodes, element(index), node);
    }
    table.vm.collect(FULL, 0);
    table.vm.pauses.clear();
    table.vm.collect(Collection::Old, 0);
    for round in 0..6 {
        (0..NODES).for_each(|index| table.vm.store(load(nodes, element(index)), 4, nodes));
        assert!(round > 0 || table.vm.heap.remembers_too_much());
        if table.vm.heap.work_in_background() == Errand::Pause {
            table.vm.collect(Collection::Background, 0);
        }
    }
    assert!(table.vm.count(Pause::Marked) == 1 && !table.vm.heap.remembers_too_much());
    table.check();
}

#[test]
fn a_very_popular_object_stays_where_it_is() {
    const SLOTS: u32 = 1_200_000;
    let mut table = Table::new();
    let crowd = table.vm.array(define(shape(ShapeKind::ReferenceArray, 0, 0)), SLOTS, 4);
    table.vm.root(crowd);
    let ballast = table.vm.array(table.bytes, 70 * MIB as u32, 1);
    table.vm.root(ballast);
    let popular = table.get(LENGTH / 2);
    (0..SLOTS).for_each(|index| table.vm.store(crowd, element(index), popular));
    (0..LENGTH).filter(|index| index % 100 != 0).for_each(|index| table.set(index, ObjRef::NULL));
    (0..3).for_each(|_| drop(table.vm.collect(Collection::Young, 0)));
    (0..3).for_each(|_| drop(table.cycle()));
    assert!((0..SLOTS).all(|index| load(crowd, element(index)) == table.get(LENGTH / 2)));
    assert_eq!(table.get(LENGTH / 2), popular);
    table.check();
}
