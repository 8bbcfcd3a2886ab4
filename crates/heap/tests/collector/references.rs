//! `java.lang.ref`, weak roots and class unloading.

use std::sync::atomic::AtomicU32;

use ijen_abi::ObjRef;
use ijen_abi::object::REFERENT;
use ijen_abi::records::{Shape, ShapeKind};
use ijen_heap::{Collection, Pause};

use crate::FULL;
use crate::mock::{MIB, Vm, define, load, set_word, shape};

const NEXT: u32 = 12;
const FIELD: u32 = 4;

fn node(vm: &mut Vm) -> ObjRef {
    vm.allocate(define(shape(ShapeKind::Instance, 8, 0b10)), 8)
}

/// The tests allocate too little to cause a collection, so `referent` stays valid.
fn reference(vm: &mut Vm, kind: ShapeKind, referent: ObjRef) -> usize {
    let reference = vm.allocate(define(shape(kind, 20, 0b11100)), 20);
    vm.store(reference, REFERENT, referent);
    vm.root(reference)
}

fn referent(vm: &Vm, root: usize) -> ObjRef {
    load(vm.roots.strong[root], REFERENT)
}

/// Collects, and returns the roots that hold the pending references.
fn enqueued(vm: &mut Vm, kind: Collection) -> Vec<usize> {
    let pending = vm.collect(kind, 0);
    let root_of = |reference| vm.roots.strong.iter().position(|root| root == reference).unwrap();
    let mut roots: Vec<_> = pending.iter().map(root_of).collect();
    roots.sort_unstable();
    roots
}

#[test]
fn weak_references_follow_the_living_and_drop_the_dead() {
    for kind in [Collection::Young, FULL] {
        let mut vm = Vm::new(16 * MIB, 0);
        let (living, dead) = (node(&mut vm), node(&mut vm));
        let large = vm.array(define(shape(ShapeKind::PrimitiveArray, 0, 0)), 100_000, 1);
        let root = vm.root(living);
        vm.roots.weak = vec![living, dead, large, ObjRef::NULL];
        let [kept, cleared, cleared_large, _] =
            [living, dead, large, ObjRef::NULL].map(|target| reference(&mut vm, ShapeKind::WeakReference, target));
        assert_eq!(enqueued(&mut vm, kind), [cleared, cleared_large]);
        assert_eq!(referent(&vm, kept), vm.roots.strong[root]);
        assert!(referent(&vm, cleared).is_null());
        assert_eq!(vm.roots.weak, [vm.roots.strong[root], ObjRef::NULL, ObjRef::NULL, ObjRef::NULL]);
        assert_eq!(enqueued(&mut vm, kind), []);
    }
}

#[test]
fn soft_references_are_cleared_only_on_demand() {
    let mut vm = Vm::new(16 * MIB, 0);
    let target = node(&mut vm);
    let [soft, weak] =
        [ShapeKind::SoftReference, ShapeKind::WeakReference].map(|kind| reference(&mut vm, kind, target));
    assert_eq!(enqueued(&mut vm, Collection::Young), []);
    assert_eq!(enqueued(&mut vm, FULL), []);
    assert_eq!(enqueued(&mut vm, Collection::Full { clear_soft: true }), [soft, weak]);
}

#[test]
fn finalization_comes_after_weak_and_before_phantom() {
    for kind in [Collection::Young, FULL] {
        let mut vm = Vm::new(16 * MIB, 0);
        let (outer, inner) = (node(&mut vm), node(&mut vm));
        vm.store(outer, FIELD, inner);
        vm.roots.weak.push(inner);
        let weak = reference(&mut vm, ShapeKind::WeakReference, inner);
        let finals = [outer, inner].map(|target| reference(&mut vm, ShapeKind::FinalReference, target));
        let phantom = reference(&mut vm, ShapeKind::PhantomReference, inner);

        assert_eq!(enqueued(&mut vm, kind), [weak, finals[0], finals[1]]);
        let inner = load(referent(&vm, finals[0]), FIELD);
        assert_eq!([referent(&vm, finals[1]), referent(&vm, phantom), vm.roots.weak[0]], [inner; 3]);
        assert_eq!(load(vm.roots.strong[finals[0]], NEXT), vm.roots.strong[finals[0]]);
        assert_eq!(enqueued(&mut vm, kind), []);

        finals.iter().for_each(|&root| set_word(vm.roots.strong[root], REFERENT, 0));
        assert_eq!(enqueued(&mut vm, kind), [phantom]);
        assert!(referent(&vm, phantom).is_null() && vm.roots.weak[0].is_null());
    }
}

#[test]
fn references_found_young_stay_valid_when_a_full_collection_follows() {
    let mut vm = Vm::new(16 * MIB, 0);
    let dead = node(&mut vm);
    let weak = reference(&mut vm, ShapeKind::WeakReference, dead);
    assert_eq!(vm.collect(Collection::Young, 17 * MIB), [vm.roots.strong[weak]]);
    assert_eq!(vm.pauses[0].0, Pause::Full);
}

#[test]
fn an_instance_keeps_its_unloadable_class() {
    let mut vm = Vm::new(16 * MIB, 0);
    let mirror = vm.heap.allocate_immobile(8).unwrap();
    // SAFETY: the object is new.
    unsafe { vm.heap.initialize_header(mirror, define(shape(ShapeKind::Instance, 8, 0))) };
    vm.roots.weak.push(mirror);
    let class = Shape { is_unloadable: true, mirror: AtomicU32::new(mirror.0), ..shape(ShapeKind::Instance, 8, 0) };
    let instance = vm.allocate(define(class), 8);
    vm.root(instance);
    vm.collect(FULL, 0);
    assert_eq!(vm.roots.weak, [mirror]);
    vm.roots.strong.clear();
    vm.collect(FULL, 0);
    assert_eq!(vm.roots.weak, [ObjRef::NULL]);
    assert_eq!(vm.heap.usage().used, 0);
}
