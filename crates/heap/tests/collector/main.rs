//! The collector against a mock VM, with the heap verified before and after each collection.

#[path = "../mock/mod.rs"]
mod mock;

mod background;
mod graph;
mod parallel;
mod references;
mod spaces;

use ijen_heap::Collection;

const FULL: Collection = Collection::Full { clear_soft: false };

fn hash(vm: &mock::Vm, object: ijen_abi::ObjRef) -> i32 {
    // SAFETY: callers pass a live object.
    unsafe { vm.heap.identity_hash(object) }
}
