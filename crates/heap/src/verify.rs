//! Checks the heap's invariants over everything reachable. For tests and debugging: it is slow.

use std::collections::HashSet;
use std::ops::Range;

use ijen_abi::ObjRef;
use ijen_abi::address::METADATA;
use ijen_abi::object::header;

use crate::object::{Object, Slot};
use crate::spaces::Spaces;
use crate::tables::{Cards, REGION, region_of, space};
use crate::{Heap, Roots};

impl Heap {
    /// Returns how many objects are reachable by references of any strength, or describes the first fault.
    ///
    /// # Safety
    /// Every other thread is stopped and all are retired. A header within the metadata space names a shape.
    pub unsafe fn verify(&self, roots: &mut impl Roots) -> Result<usize, String> {
        let mut stack = Vec::new();
        roots.visit_strong(true, &mut |slot| stack.push((*slot, ObjRef::NULL)));
        roots.visit_weak(true, &mut |slot| stack.push((*slot, ObjRef::NULL)));
        let (collector, state) = (self.turns.for_pause(), self.state.lock());
        let spaces = &state.spaces;
        let verifier = Verifier {
            spaces,
            large: spaces.large.objects().map(Object::address).collect(),
            remembered: spaces.remembered.iter().map(|object| object.get().address()).collect(),
            recorded: spaces.old.evacuation.recorded().map(Slot::address).collect(),
            unswept: collector.unswept().iter().copied().collect(),
        };
        let mut seen = HashSet::new();
        while let Some((reference, holder)) = stack.pop() {
            if !reference.is_null() && seen.insert(reference) {
                verifier.check(reference, &mut |target| stack.push((target, reference))).map_err(|fault| {
                    let holder = if holder.is_null() { "a root".into() } else { format!("{:#x}", holder.address()) };
                    format!("the object at {:#x}, reached from {holder}, {fault}", reference.address())
                })?;
            }
        }
        Ok(seen.len())
    }
}

struct Verifier<'a> {
    spaces: &'a Spaces,
    large: HashSet<usize>,
    remembered: HashSet<usize>,
    recorded: HashSet<usize>,
    unswept: HashSet<usize>,
}

impl Verifier<'_> {
    /// The allocated memory around an address.
    fn extent(&self, reference: ObjRef) -> Option<Range<usize>> {
        let (spaces, address) = (self.spaces, reference.address());
        if space::is_region(spaces.pool.tables.space(reference)) {
            let region = region_of(address)..region_of(address) + REGION;
            let free = Some(&spaces.eden.range).filter(|free| free.end == region.end);
            Some(region.start..free.map_or(region.end, |free| free.start)).filter(|used| used.contains(&address))
        } else if self.large.contains(&address) {
            Some(address..spaces.pool.range.end)
        } else {
            spaces.immobile.chunks.iter().chain([&spaces.image]).find(|chunk| chunk.contains(&address)).cloned()
        }
    }

    fn check(&self, reference: ObjRef, visit: &mut dyn FnMut(ObjRef)) -> Result<(), &'static str> {
        let require = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
        let tables = self.spaces.pool.tables;
        let extent = self.extent(reference).ok_or("is not in allocated memory")?;
        // SAFETY: the memory is mapped, and the header is checked before it is trusted.
        let object = unsafe { Object::at(reference) };
        let bits = object.header();
        require(METADATA.contains(&((bits & header::CLASS) as usize)), "has no class")?;
        require(bits & header::MOVED == 0, "is marked as moved")?;
        require(bits & header::HASH_STORED == 0 || bits & header::HASHED != 0, "stores a hash without being hashed")?;
        require(object.address() + object.footprint() <= extent.end, "runs past the end of its space")?;

        let (is_young, is_watched) = (tables.is_young(reference), bits & header::WATCHED != 0);
        let is_carded = object.is_carded(object.shape());
        let is_remembered = self.remembered.contains(&object.address());
        require(is_young == (bits & header::AGE != header::AGE), "has an age that does not fit its space")?;
        require(!is_young || !is_watched, "is young but watched")?;
        require(is_young || is_watched || is_remembered && !is_carded, "is old but not watched")?;
        require(!is_carded || self.large.contains(&object.address()), "is a carded array outside the large space")?;
        let is_unswept = self.unswept.contains(&region_of(object.address()));
        require(!is_unswept || tables.is_marked(reference), "was missed by marking")?;
        let mut verdict = Ok(());
        object.for_each_reference(object.shape(), |offset| {
            let (slot, target) = (object.slot(offset), object.slot(offset).get());
            let is_covered = || is_young || if is_carded { Cards(object).is_dirty(offset) } else { is_remembered };
            if tables.is_young(target) && !is_covered() {
                verdict = Err("refers to a young object without being remembered");
            }
            let stays_longer = || tables.batch(slot.address()) < tables.batch(target.address());
            let is_recorded = || self.recorded.contains(&slot.address());
            if tables.space(target) == space::LEAVING && stays_longer() && !is_covered() && !is_recorded() {
                verdict = Err("refers to a region that is being emptied without being recorded");
            }
            visit(target);
        });
        verdict
    }
}
