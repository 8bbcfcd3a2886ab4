//! Changes a random graph of objects of every kind, and compares it with a shadow kept outside the heap.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ijen_abi::ObjRef;
use ijen_abi::object::{CARDED_ARRAY_LENGTH, header, mirror};
use ijen_abi::records::{Shape, ShapeKind};
use ijen_heap::{Collection, Errand, Pause, object_size};

use crate::mock::{MIB, Random, Vm, define, element, load, set_word, shape, word};
use crate::{FULL, hash};

#[derive(Default)]
struct Shadow {
    size: usize,
    /// The offsets of its references: the first, and how many follow.
    slots: (u32, u32),
    edges: BTreeMap<u32, usize>,
    /// The offset and value of a word that is not a reference.
    payload: Option<(u32, u32)>,
    hash: Option<i32>,
    lock_bits: u32,
    fixed_address: Option<ObjRef>,
}

struct Graph {
    vm: Vm,
    random: Random,
    shadows: Vec<Shadow>,
    /// The shadow of each root.
    roots: Vec<usize>,
    pinned: Vec<usize>,
    instances: Vec<(u32, u32, (u32, u32))>,
    bytes: u32,
    objects: u32,
    mirrors: u32,
}

impl Graph {
    fn new(vm: Vm, roots: u32, seed: u64) -> Self {
        static FAR_FIELDS: [u64; 1] = [0b111];
        let wide = Shape { more_references: FAR_FIELDS.as_ptr(), ..shape(ShapeKind::Instance, 272, 3 << 62) };
        let mut instances = vec![(define(wide), 272, (248, 5))];
        for (size, count) in [(4, 0), (8, 0), (16, 2), (20, 3), (40, 4)] {
            instances.push((define(shape(ShapeKind::Instance, size, ((1 << count) - 1) << 2)), size, (8, count)));
        }
        let mut graph = Self {
            vm,
            random: Random(seed),
            shadows: Vec::new(),
            roots: Vec::new(),
            pinned: Vec::new(),
            instances,
            bytes: define(shape(ShapeKind::PrimitiveArray, 0, 0)),
            objects: define(shape(ShapeKind::ReferenceArray, 0, 0)),
            mirrors: define(shape(ShapeKind::Mirror, 24, 1 << 5)),
        };
        for _ in 0..roots {
            let (object, id) = graph.create();
            graph.vm.root(object);
            graph.roots.push(id);
        }
        graph
    }

    fn create(&mut self) -> (ObjRef, usize) {
        let (kind, small) = (self.random.below(1000), self.random.below(40));
        let (object, slots, payload) = match kind {
            0..100 | 200..204 => {
                let length = if kind < 100 { small } else { CARDED_ARRAY_LENGTH - 4 + small / 4 };
                (self.vm.array(self.objects, length, 4), (element(0), length), None)
            }
            100..200 | 204..212 => {
                let length = if kind < 200 { small } else { self.random.below(60_000) };
                (self.vm.array(self.bytes, length, 1), (0, 0), (length >= 4).then(|| element(length / 4 - 1)))
            }
            212..240 => (self.mirror(small), (20, 1 + small), Some(16)),
            _ => {
                let (class, size, slots) = self.instances[small as usize % self.instances.len()];
                (self.vm.allocate(class, size as usize), slots, (size > 4).then_some(4))
            }
        };
        assert!((0..slots.1).all(|index| word(object, slots.0 + 4 * index) == 0));
        let payload = payload.map(|offset| (offset, self.random.below(u32::MAX)));
        if let Some((offset, value)) = payload {
            assert_eq!(word(object, offset), 0);
            set_word(object, offset, value);
        }
        // SAFETY: the object is initialised.
        let size = unsafe { object_size(object) };
        let fixed_address = (size > 32 * 1024 || !self.vm.heap.is_young(object)).then_some(object);
        self.shadows.push(Shadow { size, slots, payload, fixed_address, ..Shadow::default() });
        (object, self.shadows.len() - 1)
    }

    fn mirror(&mut self, statics: u32) -> ObjRef {
        let size = (24 + 4 * statics).next_multiple_of(8);
        let object = self.vm.heap.allocate_immobile(size as usize).unwrap_or_else(|| {
            self.vm.collect(FULL, size as usize);
            self.vm.heap.allocate_immobile(size as usize).unwrap()
        });
        // SAFETY: the object is new.
        unsafe { self.vm.heap.initialize_header(object, self.mirrors) };
        set_word(object, mirror::SIZE, size);
        set_word(object, mirror::STATIC_REFERENCES, statics);
        object
    }

    /// An object a few random steps from a root.
    fn pick(&mut self) -> (ObjRef, usize) {
        let root = self.random.below(self.roots.len() as u32) as usize;
        let (mut object, mut id) = (self.vm.roots.strong[root], self.roots[root]);
        for _ in 0..self.random.below(6) {
            let edges = &self.shadows[id].edges;
            if let Some((&offset, &target)) = edges.iter().nth(self.random.below(edges.len() as u32) as usize) {
                (object, id) = (load(object, offset), target);
            }
        }
        (object, id)
    }

    fn step(&mut self) {
        let (object, id) = if self.random.below(3) == 0 { self.pick() } else { self.create() };
        match self.random.below(100) {
            0..2 => {
                let root = self.random.below(self.roots.len() as u32) as usize;
                (self.vm.roots.strong[root], self.roots[root]) = (object, id);
                return;
            }
            2..30 => {
                let hash = hash(&self.vm, object);
                assert_eq!(*self.shadows[id].hash.get_or_insert(hash), hash);
            }
            30..35 => {
                let bit = 1 << self.random.below(2);
                set_word(object, 0, word(object, 0) ^ bit);
                self.shadows[id].lock_bits ^= bit;
            }
            _ => {}
        }
        // Native code may be using an array of bytes.
        if word(object, 0) & header::CLASS == self.bytes && self.random.below(50) == 0 {
            self.pin(object, id);
        }
        let (holder, holder_id) = self.pick();
        let (first, count) = self.shadows[holder_id].slots;
        if count > 0 {
            let offset = first + 4 * self.random.below(count);
            self.vm.store(holder, offset, object);
            self.shadows[holder_id].edges.insert(offset, id);
        }
    }

    /// In place of the one that has been pinned for longest.
    fn pin(&mut self, object: ObjRef, id: usize) {
        if self.shadows[id].fixed_address.is_none() {
            self.shadows[id].fixed_address = Some(object);
            self.vm.roots.pinned.push(object);
            self.pinned.push(id);
        }
        if self.pinned.len() > 2 {
            self.vm.roots.pinned.remove(0);
            self.shadows[self.pinned.remove(0)].fixed_address = None;
        }
    }

    fn compare(&self) {
        let mut addresses = HashMap::new();
        let mut stack: Vec<_> = self.vm.roots.strong.iter().copied().zip(self.roots.iter().copied()).collect();
        while let Some((object, id)) = stack.pop() {
            if let Some(earlier) = addresses.insert(id, object) {
                assert_eq!(earlier, object);
                continue;
            }
            let shadow = &self.shadows[id];
            // SAFETY: the verifier has passed the object.
            assert_eq!(unsafe { object_size(object) }, shadow.size);
            assert_eq!(word(object, 0) & (header::LOCKED | header::CONTENDED), shadow.lock_bits);
            assert!(shadow.payload.is_none_or(|(offset, value)| word(object, offset) == value));
            assert!(shadow.hash.is_none_or(|expected| hash(&self.vm, object) == expected));
            assert!(shadow.fixed_address.is_none_or(|address| address == object));
            for offset in (0..shadow.slots.1).map(|index| shadow.slots.0 + 4 * index) {
                match shadow.edges.get(&offset) {
                    Some(&target) => stack.push((load(object, offset), target)),
                    None => assert!(load(object, offset).is_null()),
                }
            }
        }
    }

    fn run(mut self, rounds: u32, most_steps: u32) -> Vm {
        for _ in 0..rounds {
            for _ in 0..self.random.below(most_steps) {
                self.step();
            }
            let kind = if self.random.below(10) == 0 { FULL } else { Collection::Young };
            self.vm.collect(kind, 0);
            self.compare();
        }
        self.vm
    }

    /// With another thread marking and sweeping all the while.
    fn run_with_background(mut self, rounds: u32, most_steps: u32) -> Vm {
        let (heap, wants_pause, is_over) = (self.vm.heap.clone(), AtomicBool::new(false), AtomicBool::new(false));
        struct End<'a>(&'a AtomicBool);
        impl Drop for End<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        std::thread::scope(|scope| {
            let _end = End(&is_over);
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    wants_pause.store(heap.work_in_background() != Errand::None, Relaxed);
                    std::thread::sleep(std::time::Duration::from_micros(200));
                }
            });
            for _ in 0..rounds {
                (0..self.random.below(most_steps)).for_each(|_| self.step());
                let kind = match self.random.below(8) {
                    0 => Collection::Old,
                    1..6 if wants_pause.load(Relaxed) => Collection::Background,
                    _ => Collection::Young,
                };
                self.vm.collect(kind, 0);
                self.compare();
            }
        });
        self.vm
    }
}

#[test]
fn graph_survives_in_a_roomy_heap() {
    Graph::new(Vm::new(256 * MIB, 0), 20_000, 0x1234_5678_9ABC).run(25, 60_000);
}

#[test]
fn graph_survives_in_a_small_heap() {
    Graph::new(Vm::new(6 * MIB, 0), 2_000, 0xFEED_F00D_1234).run(60, 8_000);
}

#[test]
fn graph_survives_stress() {
    let mut vm = Vm::new(32 * MIB, 3);
    vm.verifies = false;
    let vm = Graph::new(vm, 200, 0xABCD_EF01_2345).run(100, 1_000);
    assert!(vm.heap.collections() > 5_000);
}

#[test]
fn graph_survives_several_workers() {
    let vm = Graph::new(Vm::new(256 * MIB, 10_000), 10_000, 0x5EED_CAFE_4321).run(20, 30_000);
    assert!(vm.helped_collections > 20);
}

#[test]
fn graph_survives_marking_in_the_background() {
    let vm = Graph::new(Vm::new(128 * MIB, 100_000), 5_000, 0xBAC6_60D5_1234).run_with_background(400, 4_000);
    assert!([Pause::Marking, Pause::Marked, Pause::Mixed, Pause::Full].iter().all(|&kind| vm.count(kind) > 0));
}
