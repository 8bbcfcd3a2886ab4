//! Limits, sizing, hashes, threads, stress mode and the verifier.

use std::collections::HashSet;

use ijen_abi::ObjRef;
use ijen_abi::object::ARRAY_LENGTH;
use ijen_abi::records::{ShapeKind, ThreadRecord};
use ijen_heap::{Collection, Config, Heap, Pause};

use crate::mock::{MIB, Vm, addresses, define, element, load, set_word, shape, word};
use crate::{FULL, hash};

const LINK: u32 = 4;

fn link_class(size: usize) -> u32 {
    define(shape(ShapeKind::Instance, size as u32, 0b10))
}

/// Grows a list from root 0, amid garbage, until it has `bytes` or the heap is full. Returns the bytes added.
fn grow_list(vm: &mut Vm, bytes: usize) -> usize {
    let class = link_class(64);
    vm.roots.strong.resize(1, ObjRef::NULL);
    let mut added = 0;
    while added < bytes
        && vm.try_allocate(class, 64).is_some()
        && let Some(node) = vm.try_allocate(class, 64)
    {
        set_word(node, LINK, vm.roots.strong[0].0);
        vm.roots.strong[0] = node;
        added += 64;
    }
    added
}

#[test]
fn a_small_heap_fills_nearly_to_its_maximum_and_recovers() {
    let mut vm = Vm::new(8 * MIB, 0);
    vm.verifies = false;
    let live = grow_list(&mut vm, usize::MAX);
    assert!((8 * MIB / 100 * 95..=8 * MIB).contains(&live), "{live}");
    assert!(!vm.heap.has_room(64));
    vm.roots.strong.clear();
    let bytes = define(shape(ShapeKind::PrimitiveArray, 0, 0));
    vm.array(bytes, 8 * MIB as u32 - 8, 1);
    assert_eq!(vm.try_allocate(bytes, 8 * MIB + 8), None);
    assert_eq!(vm.try_allocate(bytes, usize::MAX - 7), None);
}

#[test]
fn regions_are_packed_when_a_large_object_needs_their_addresses() {
    let mut vm = Vm::within(addresses(16 * MIB), 16 * MIB, 0);
    vm.verifies = false;
    grow_list(&mut vm, 14 * MIB);
    vm.collect(FULL, 0);
    let nodes =
        std::iter::successors(Some(vm.roots.strong[0]), |&node| Some(load(node, LINK)).filter(|next| !next.is_null()));
    let highest = nodes.max_by_key(|node| node.0).unwrap();
    set_word(highest, LINK, 0);
    (vm.roots.strong[0], vm.verifies) = (highest, true);
    vm.array(define(shape(ShapeKind::PrimitiveArray, 0, 0)), 15 * MIB as u32, 1);
    assert!(vm.roots.strong[0].0 < highest.0);
}

#[test]
fn memory_goes_back_to_the_system_after_a_spike() {
    let range = addresses(512 * MIB);
    let resident = || {
        let mut pages = vec![0u8; range.len() / 4096];
        // SAFETY: there is a byte for each page.
        assert_eq!(unsafe { libc::mincore(range.start as _, range.len(), pages.as_mut_ptr()) }, 0);
        pages.iter().filter(|&&page| page & 1 != 0).count() * 4096
    };
    let mut vm = Vm::within(range.clone(), 256 * MIB, 0);
    vm.verifies = false;
    assert_eq!(resident(), 0);
    grow_list(&mut vm, 40 * MIB);
    assert!(resident() >= 40 * MIB);
    vm.roots.strong.clear();
    vm.collect(FULL, 0);
    vm.heap.release_free_memory();
    assert_eq!(vm.heap.usage().committed, 0);
    assert!(resident() <= 4 * MIB);
}

#[test]
fn large_objects_that_die_young_need_no_full_collection() {
    let mut vm = Vm::new(64 * MIB, 0);
    let class = define(shape(ShapeKind::PrimitiveArray, 0, 0));
    vm.root(ObjRef::NULL);
    for _ in 0..300 {
        let array = vm.array(class, MIB as u32, 1);
        assert_eq!(word(array, element(1000)), 0);
        set_word(array, element(1000), 1);
        vm.roots.strong[0] = array;
    }
    assert_eq!(vm.count(Pause::Full), 0);
}

#[test]
fn hashes_are_spread_although_addresses_are_reused() {
    let mut vm = Vm::new(16 * MIB, 0);
    let class = define(shape(ShapeKind::PrimitiveArray, 0, 0));
    let (mut hashes, mut buckets) = (HashSet::new(), [0; 64]);
    for _ in 0..640 {
        for length in [0, 0, 0, 0, 0, 0, 0, 0, 0, 40_000] {
            let object = vm.array(class, length, 1);
            let hash = hash(&vm, object);
            assert!(hash > 0);
            hashes.insert(hash);
            buckets[hash as usize % 64] += 1;
        }
        vm.collect(Collection::Young, 0);
    }
    assert!(hashes.len() >= 6398);
    assert!(buckets.iter().all(|count| (55..150).contains(count)), "{buckets:?}");
}

#[test]
fn threads_allocate_and_remember_at_once() {
    const EACH: usize = 2_000;
    let mut vm = Vm::new(64 * MIB, 0);
    let (class, bytes) = (link_class(8), define(shape(ShapeKind::PrimitiveArray, 0, 0)));
    for _ in 0..4 * EACH {
        let holder = vm.allocate(class, 8);
        vm.root(holder);
    }
    vm.collect(FULL, 0);
    let heap = &vm.heap;
    std::thread::scope(|scope| {
        for holders in vm.roots.strong.chunks(EACH) {
            scope.spawn(move || {
                let thread = ThreadRecord::default();
                for &holder in holders {
                    let array = heap.allocate(&thread, 72).unwrap();
                    set_word(array, ARRAY_LENGTH, 64);
                    set_word(array, element(15), holder.0);
                    set_word(holder, LINK, array.0);
                    // SAFETY: the array is new, and the holder is live.
                    unsafe {
                        heap.initialize_header(array, bytes);
                        heap.after_store(&thread, holder, holder.address() + LINK as usize, 1);
                    }
                }
                heap.retire(&thread);
            });
        }
    });
    vm.collect(Collection::Young, 0);
    assert!(vm.roots.strong.iter().all(|&holder| word(load(holder, LINK), element(15)) == holder.0));
}

#[test]
fn a_bulk_store_dirties_every_card_that_it_covers() {
    let mut vm = Vm::new(16 * MIB, 0);
    let array = vm.array(define(shape(ShapeKind::ReferenceArray, 0, 0)), 10_000, 4);
    vm.root(array);
    vm.collect(FULL, 0);
    let value = vm.allocate(link_class(8), 8);
    (125..1023).for_each(|index| set_word(array, element(index), value.0));
    // SAFETY: the elements are within the array.
    unsafe { vm.heap.after_store(&vm.thread, array, array.address() + element(125) as usize, 1023 - 125) };
    let root = vm.root(value);
    vm.collect(Collection::Young, 0);
    assert!((125..1023).all(|index| load(array, element(index)) == vm.roots.strong[root]));
}

#[test]
fn a_long_immobile_array_is_remembered_by_its_cards() {
    let mut vm = Vm::new(16 * MIB, 0);
    let array = vm.heap.allocate_immobile(40_008).unwrap();
    // SAFETY: the array is new.
    unsafe { vm.heap.initialize_header(array, define(shape(ShapeKind::ReferenceArray, 0, 0))) };
    set_word(array, ARRAY_LENGTH, 10_000);
    vm.root(array);
    for kind in [Collection::Young, FULL, Collection::Young] {
        let value = vm.allocate(link_class(8), 8);
        vm.store(array, element(9_999), value);
        let root = vm.root(value);
        vm.collect(kind, 0);
        assert_eq!(load(array, element(9_999)), vm.roots.strong[root]);
    }
}

#[test]
fn stress_collects_at_every_allocation_and_poisons_what_moved() {
    let mut vm = Vm::new(16 * MIB, 1);
    let class = link_class(8);
    vm.root(ObjRef::NULL);
    for count in 0..100 {
        let object = vm.allocate(class, 8);
        assert_eq!(vm.thread.allocation.top, vm.thread.allocation.end);
        assert_eq!(vm.heap.collections(), 2 * count + 1);
        vm.roots.strong[0] = object;
        vm.collect(Collection::Young, 0);
        assert!(
            vm.roots.strong[0] == object
                || word(object, LINK) == 0xF5F5_F5F5
                || vm.pauses.last().unwrap().0 == Pause::Full
        );
    }
    assert!((1..20).contains(&vm.pauses.iter().filter(|pause| pause.0.has_marked_all()).count()));
}

#[test]
fn the_verifier_finds_a_missing_barrier_and_a_stale_reference() {
    let mut vm = Vm::new(16 * MIB, 0);
    let class = link_class(8);
    let holder = vm.allocate(class, 8);
    vm.root(holder);
    vm.collect(FULL, 0);
    let young = vm.allocate(class, 8);
    let fault = |vm: &mut Vm| {
        vm.heap.retire(&vm.thread);
        // SAFETY: the one thread is retired.
        unsafe { vm.heap.verify(&mut vm.roots) }.unwrap_err()
    };
    set_word(vm.roots.strong[0], LINK, young.0);
    assert!(fault(&mut vm).ends_with("without being remembered"));
    set_word(vm.roots.strong[0], LINK, 0);
    vm.collect(Collection::Young, 0);
    vm.root(young);
    assert!(fault(&mut vm).ends_with("is not in allocated memory"));
}

#[test]
fn impossible_heaps_are_refused_with_the_reason() {
    let config = |max_bytes| Config { max_bytes, ..Config::default() };
    assert!(Heap::new(config(1024), None).err().unwrap().to_string().starts_with("Too small"));
    assert!(Heap::new(config(usize::MAX), None).err().unwrap().to_string().contains("32-bit references"));
    let range = addresses(16 * MIB);
    let _first = Heap::within(range.clone(), config(4 * MIB)).unwrap();
    assert!(Heap::within(range, config(4 * MIB)).err().unwrap().to_string().starts_with("Could not reserve"));
}

#[test]
fn large_objects_leave_room_to_copy_the_nursery() {
    let config = Config { max_bytes: 32 * MIB, initial_bytes: 32 * MIB, ..Config::default() };
    let mut vm = Vm::with(addresses(66 * MIB), config);
    let bytes = define(shape(ShapeKind::PrimitiveArray, 0, 0));
    let ballast = vm.array(bytes, 16 * MIB as u32, 1);
    vm.root(ballast);
    for step in 0..200_000 {
        vm.array(bytes, if step % 100 == 0 { 50_000 } else { 1000 }, 1);
    }
    assert!(vm.count(Pause::Young) > 10 && vm.count(Pause::Full) == 0);
}
