//! Allocation and garbage collection: precise, moving and generational. `docs/collector.md` has the overview.
//!
//! The heap knows objects only by their [`Shape`](ijen_abi::records::Shape), and the rest of the VM only as [`Roots`].

mod barrier;
mod buffer;
mod collector;
mod compact;
mod crew;
mod cycle;
mod evacuation;
mod extents;
mod full;
mod heap;
mod holes;
mod image;
mod immobile;
mod large;
mod mark;
mod memory;
mod nursery;
mod object;
mod old;
mod policy;
mod pool;
mod processors;
mod references;
mod sharing;
mod spaces;
mod tables;
mod verify;
mod young;

use std::num::NonZero;

use ijen_abi::ObjRef;

pub use heap::Heap;
pub use memory::ReserveError;
pub use object::object_size;
pub use processors::read_clock;

#[derive(Clone, Copy, Debug, Default)]
pub struct Config {
    pub max_bytes: usize,
    /// The heap may grow to this size before it economises. Zero for none.
    pub initial_bytes: usize,
    /// Refuses every `stress`th allocation and poisons what moves. Zero for off.
    pub stress: u32,
    /// How many threads may collect at once. By default, as many as the process can run.
    pub processors: Option<NonZero<usize>>,
    /// Called by the write barrier, which cannot collect, while [`Heap::remembers_too_much`].
    pub ask_for_collection: Option<fn()>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Collection {
    /// Collects the old space too if that is due, and becomes a full collection if nothing else makes room.
    Young,
    /// A full collection while the old space is small. Otherwise a young one, after which marking starts.
    Old,
    /// The pause that an [`Errand`] asks for.
    Background,
    Full {
        clear_soft: bool,
    },
}

/// What a pause has done.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Pause {
    /// It has freed and moved nothing.
    Marking,
    Young,
    /// A young collection that has emptied some old regions too.
    Mixed,
    /// It has ended background marking, perhaps after a young collection.
    Marked,
    Full,
}

impl Pause {
    /// Whether old objects may have moved or died.
    pub fn has_changed_old(self) -> bool {
        self >= Self::Mixed
    }

    pub fn has_marked_all(self) -> bool {
        self >= Self::Marked
    }
}

/// What the background needs before it can go on.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Errand {
    /// Its work is done.
    None,
    Pause,
    /// Any young collection will do instead.
    PauseAtLeisure,
}

#[derive(Debug)]
pub struct Outcome {
    pub pause: Pause,
    /// Whether any other thread took part.
    pub was_helped: bool,
    /// Whether [`Heap::work_in_background`] should be called. If it is not, later pauses do that work.
    pub has_background_work: bool,
    /// The `Reference` objects to enqueue, at their final addresses.
    pub pending_references: Vec<ObjRef>,
}

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub used: usize,
    pub committed: usize,
    pub max: usize,
}

/// The references into the heap from outside it.
///
/// A collection may call either method more than once. Each call passes each slot once; a slot may hold null. Unless
/// `includes_old`, slots that hold old objects may be left out.
pub trait Roots {
    fn visit_strong(&mut self, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef));

    /// `visit` updates a survivor's slot and nulls a dead object's. Objects awaiting finalization are survivors.
    fn visit_weak(&mut self, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef));

    /// The primitive arrays that must not move. Each is a strong root too, and its elements may be in use throughout.
    fn pinned(&mut self) -> Vec<ObjRef>;
}
