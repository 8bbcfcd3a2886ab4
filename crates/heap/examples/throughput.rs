//! Measures the collector under a mock VM: `cargo run --release -p ijen-heap --example throughput -- trees|map|stress`.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/mock/mod.rs"]
mod mock;

use std::time::{Duration, Instant};

use ijen_abi::ObjRef;
use ijen_abi::records::ShapeKind;
use ijen_heap::{Config, Pause};
use mock::{MIB, Random, Vm, addresses, define, element, load, set_word, shape, word};

const LEFT: u32 = 4;
const RIGHT: u32 = 8;

fn tree(vm: &mut Vm, class: u32, depth: u32) -> ObjRef {
    if depth == 0 {
        return vm.allocate(class, 12);
    }
    for _ in [LEFT, RIGHT] {
        let child = tree(vm, class, depth - 1);
        vm.root(child);
    }
    let node = vm.allocate(class, 12);
    for field in [RIGHT, LEFT] {
        set_word(node, field, vm.roots.strong.pop().unwrap().0);
    }
    node
}

fn count(node: ObjRef) -> u64 {
    if node.is_null() { 0 } else { 1 + count(load(node, LEFT)) + count(load(node, RIGHT)) }
}

/// Short-lived trees of many sizes, beside one that stays.
fn trees(vm: &mut Vm, most_depth: u32) {
    let class = define(shape(ShapeKind::Instance, 12, 0b110));
    let lasting = tree(vm, class, most_depth);
    vm.root(lasting);
    for depth in (4..most_depth).step_by(4) {
        for _ in 0..1 << (most_depth - depth + 4) {
            assert_eq!(count(tree(vm, class, depth)), (2 << depth) - 1);
        }
    }
    assert_eq!(count(vm.roots.strong[0]), (2 << most_depth) - 1);
}

/// Replaces random entries of a large hash table, each with a value of its own, amid short-lived garbage.
fn map(vm: &mut Vm) {
    const BUCKETS: u32 = 1 << 20;
    const KEY: u32 = 4;
    const VALUE: u32 = 8;
    let entry_class = define(shape(ShapeKind::Instance, 20, 0b11100));
    let bytes_class = define(shape(ShapeKind::PrimitiveArray, 0, 0));
    let table = vm.array(define(shape(ShapeKind::ReferenceArray, 0, 0)), BUCKETS, 4);
    vm.root(table);
    let mut random = Random(1);
    for _ in 0..20 * BUCKETS {
        vm.array(bytes_class, 120, 1);
        let value = vm.array(bytes_class, 24, 1);
        vm.root(value);
        let (entry, key) = (vm.allocate(entry_class, 20), random.below(BUCKETS));
        set_word(entry, KEY, key);
        set_word(entry, VALUE, vm.roots.strong.pop().unwrap().0);
        vm.store(table, element(key), entry);
    }
    let entries = (0..BUCKETS).map(|key| (key, load(table, element(key))));
    assert!(entries.filter(|(_, entry)| !entry.is_null()).all(|(key, entry)| word(entry, KEY) == key));
}

fn main() {
    let workload = std::env::args().nth(1).unwrap_or_default();
    let start = Instant::now();
    let config = Config { max_bytes: 4096 * MIB, stress: u32::from(workload == "stress"), ..Config::default() };
    let mut vm = Vm::with(addresses(8194 * MIB), config);
    vm.verifies = false;
    match workload.as_str() {
        "trees" => trees(&mut vm, 21),
        "map" => map(&mut vm),
        "stress" => trees(&mut vm, 13),
        _ => return eprintln!("usage: throughput trees|map|stress"),
    }
    println!("total {:.2?}", start.elapsed());
    for kind in [Pause::Young, Pause::Mixed, Pause::Marked, Pause::Full] {
        let pauses: Vec<_> = vm.pauses.iter().filter(|pause| pause.0 == kind).map(|pause| pause.1).collect();
        let (sum, longest) = (pauses.iter().sum::<Duration>(), pauses.iter().copied().max().unwrap_or_default());
        println!("{kind:?}: {} collections, {sum:.2?}, longest {longest:.2?}", pauses.len());
    }
    println!("helped: {}", vm.helped_collections);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    println!("{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap());
}
