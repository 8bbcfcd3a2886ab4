//! Visiting every object that the program can reach, for heap dumps and the like.

use ijen_abi::ObjRef;
use ijen_abi::address::HEAP;
use ijen_abi::object::{ARRAY_ELEMENTS, REFERENCE_SHIFT, REFERENT, mirror};
use ijen_abi::records::ShapeKind;
use ijen_heap::Roots;

use super::collection::VmRoots;
use super::{Env, Raw};
use crate::World;

/// How many references one page of marks covers.
const PAGE_BITS: usize = 1 << 18;

fn for_each_reference<'e>(object: Raw<'e>, mut visit: impl FnMut(Option<Raw<'e>>)) {
    let shape = object.class().shape();
    // SAFETY: the shape says where the references are.
    unsafe {
        let mut visit_from = |start: u32, count: usize| {
            (0..count).for_each(|index| visit(object.read_reference(start as usize + 4 * index)));
        };
        match shape.kind {
            ShapeKind::PrimitiveArray => return,
            ShapeKind::ReferenceArray => return visit_from(ARRAY_ELEMENTS, object.length()),
            ShapeKind::Mirror => visit_from(shape.size, object.read::<u32>(mirror::STATIC_REFERENCES) as usize),
            ShapeKind::Instance => {}
            _ => visit_from(REFERENT, 1),
        }
        for word in 0..=(shape.size - 1) / 256 {
            let mut bits = if word == 0 { shape.references } else { *shape.more_references.add(word as usize - 1) };
            while bits != 0 {
                visit_from(256 * word + 4 * bits.trailing_zeros(), 1);
                bits &= bits - 1;
            }
        }
    }
}

impl World {
    /// Some may be listed twice.
    pub fn roots<'e>(&self, env: &'e Env<'_>) -> Vec<Raw<'e>> {
        let mut roots = Vec::new();
        // SAFETY: the world is stopped, so each root is current.
        VmRoots(self).visit_strong(true, &mut |root: &mut ObjRef| roots.extend(unsafe { Raw::nullable(env, *root) }));
        roots
    }

    /// Visits each object that references of any strength lead to, once.
    pub fn for_each_object<'e>(&self, env: &'e Env<'_>, mut visit: impl FnMut(Raw<'e>)) {
        let mut marks: Vec<Vec<u64>> = vec![Vec::new(); (HEAP.end >> REFERENCE_SHIFT) / PAGE_BITS];
        let mut is_new = |object: &Raw<'_>| {
            let bit = object.reference().0 as usize;
            let page = &mut marks[bit / PAGE_BITS];
            page.resize(PAGE_BITS / 64, 0);
            let (word, mask) = (&mut page[bit % PAGE_BITS / 64], 1 << (bit % 64));
            std::mem::replace(word, *word | mask) & mask == 0
        };
        let mut pending: Vec<_> = self.roots(env).into_iter().filter(&mut is_new).collect();
        while let Some(object) = pending.pop() {
            visit(object);
            let classes = [Some(object.class()), object.mirrored().and_then(|class| class.superclass())];
            pending.extend(classes.into_iter().flatten().map(|class| class.raw_mirror(env)).filter(&mut is_new));
            for_each_reference(object, |target| pending.extend(target.filter(&mut is_new)));
        }
    }
}
