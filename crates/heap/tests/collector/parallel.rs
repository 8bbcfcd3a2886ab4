//! Collections with several workers. Under stress, they wait for a helper and share work in tiny pieces.

use std::collections::HashSet;
use std::num::NonZero;

use ijen_abi::ObjRef;
use ijen_abi::object::REFERENT;
use ijen_abi::records::ShapeKind;
use ijen_heap::{Collection, Config};

use crate::mock::{MIB, Vm, addresses, define, element, load, set_word, shape, word};
use crate::{FULL, hash};

/// Stress so rare that only the tests collect, and every reference stays valid until they do.
const RARE: u32 = u32::MAX;
const ROUNDS: [Collection; 6] = [Collection::Young, Collection::Young, Collection::Young, FULL, FULL, FULL];

fn vm(processors: usize, stress: u32) -> Vm {
    let processors = NonZero::new(processors);
    Vm::with(
        addresses(130 * MIB),
        Config { max_bytes: 64 * MIB, initial_bytes: 48 * MIB, stress, processors, ..Config::default() },
    )
}

fn table(vm: &mut Vm, length: u32) -> usize {
    let table = vm.array(define(shape(ShapeKind::ReferenceArray, 0, 0)), length, 4);
    vm.root(table)
}

/// Fills each of `tables` with the same new arrays of bytes, and returns their hashes.
fn fill_alike(vm: &mut Vm, tables: &[usize], length: u32) -> Vec<i32> {
    let bytes = define(shape(ShapeKind::PrimitiveArray, 0, 0));
    let fill = |index| {
        let leaf = vm.array(bytes, if index % 500 == 0 { 40_000 } else { 4 + index % 90 }, 1);
        set_word(leaf, element(0), index);
        tables.iter().for_each(|&table| vm.store(vm.roots.strong[table], element(index), leaf));
        hash(vm, leaf)
    };
    (0..length).map(fill).collect()
}

#[test]
fn an_object_that_workers_race_for_is_copied_once() {
    const LENGTH: u32 = 8_000;
    let mut vm = vm(4, RARE);
    // Those that are longer have cards.
    let tables: Vec<_> = (0..8).map(|number| table(&mut vm, LENGTH + number * 50)).collect();
    for _ in 0..8 {
        let hashes = fill_alike(&mut vm, &tables, LENGTH);
        for kind in ROUNDS {
            vm.collect(kind, 0);
            for index in 0..LENGTH {
                let leaf = load(vm.roots.strong[0], element(index));
                assert_eq!((word(leaf, element(0)), hash(&vm, leaf)), (index, hashes[index as usize]));
                assert!(vm.roots.strong.iter().all(|&table| load(table, element(index)) == leaf));
            }
        }
    }
    assert!(vm.helped_collections >= 8 * 4);
}

#[test]
fn references_that_helpers_find_are_settled() {
    const LENGTH: u32 = 30_000;
    let (weak, node) = (define(shape(ShapeKind::WeakReference, 20, 0b11100)), define(shape(ShapeKind::Instance, 8, 0)));
    for kind in [Collection::Young, FULL] {
        let mut vm = vm(4, RARE);
        let (references, kept) = (table(&mut vm, LENGTH), table(&mut vm, LENGTH));
        for index in 0..LENGTH {
            let (reference, referent) = (vm.allocate(weak, 20), vm.allocate(node, 8));
            vm.store(reference, REFERENT, referent);
            vm.store(vm.roots.strong[references], element(index), reference);
            vm.store(vm.roots.strong[kept], element(index), if index % 3 == 0 { ObjRef::NULL } else { referent });
        }
        let pending = vm.collect(kind, 0);
        assert_eq!((pending.len(), vm.helped_collections), (LENGTH as usize / 3, 1));
        let pending: HashSet<_> = pending.into_iter().collect();
        for index in 0..LENGTH {
            let reference = load(vm.roots.strong[references], element(index));
            assert_eq!(load(reference, REFERENT), load(vm.roots.strong[kept], element(index)));
            assert_eq!(pending.contains(&reference), index % 3 == 0);
        }
    }
}

#[test]
fn small_collections_and_single_processors_get_no_help() {
    for (mut vm, length) in [(vm(4, 0), 1_000), (vm(1, 0), 60_000), (vm(1, RARE), 1_000)] {
        let table = table(&mut vm, length);
        fill_alike(&mut vm, &[table], length);
        ROUNDS.into_iter().for_each(|kind| drop(vm.collect(kind, 0)));
        assert_eq!(vm.helped_collections, 0);
    }
}
