//! The parts of classes, methods and threads that machine code and the collector read.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use crate::ObjRef;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum ShapeKind {
    Instance,
    PrimitiveArray,
    ReferenceArray,
    /// An instance of `java.lang.Class`; see [`crate::object::mirror`].
    Mirror,
    SoftReference,
    WeakReference,
    /// Keeps its referent alive and uncleared when it is enqueued, for `finalize`.
    FinalReference,
    PhantomReference,
}

/// What the collector knows of a class. An object's header points at it.
#[repr(C)]
pub struct Shape {
    /// Where the last field ends, in bytes and not rounded up. For mirrors a multiple of 8; unused for arrays.
    pub size: u32,
    pub kind: ShapeKind,
    /// For arrays, the base-2 logarithm of the element size.
    pub element_shift: u8,
    /// Whether the class can be unloaded, in which case each instance keeps `mirror` alive.
    pub is_unloadable: bool,
    /// Bit `n` is set if offset `4 * n` holds a strong reference.
    pub references: u64,
    /// The same for offsets from 256 on: `(size - 1) / 256` further words.
    pub more_references: *const u64,
    /// The `java.lang.Class` of this class, as an [`ObjRef`].
    pub mirror: AtomicU32,
}

pub const CLASS_ALIGNMENT: usize = 256;
pub const DISPLAY_LENGTH: usize = 8;

/// A class, at a multiple of [`CLASS_ALIGNMENT`] in the metadata space. Its vtable follows it: one `u32` address of a
/// [`MethodRecord`] for each entry.
///
/// The lookup table answers what the display and the vtable cannot, and is filled on demand. It is open-addressed,
/// with 8-byte entries: a `u32` key, then a `u32` value. The first probe is at the byte offset
/// `(key >> SHIFT) & lookup_mask`; any other key found there means taking the slow path. Read the mask first.
///
/// | Key | Shift | Value |
/// |---|---|---|
/// | An interface method | [`METHOD_KEY_SHIFT`] | The method selected for this class |
/// | A class whose `display_slot` is 0 | [`CLASS_KEY_SHIFT`] | 1 if this class is a subtype of it, else 0 |
#[repr(C)]
pub struct ClassRecord {
    pub shape: Shape,
    /// The superclasses from `Object` down to this class, as far as they fit, then zeros. Arrays and interfaces
    /// list `Object` alone.
    pub display: [u32; DISPLAY_LENGTH],
    /// The offset in any class record at which this class stands if it is a superclass. Zero for interfaces, arrays
    /// and classes too deep for the display.
    pub display_slot: u32,
    /// For arrays, the record of the component type.
    pub component: u32,
    pub lookup_mask: AtomicU32,
    pub lookup_table: AtomicU32,
    /// The runtime's own description of the class.
    pub class: *const (),
}

pub const VTABLE: usize = size_of::<ClassRecord>();
pub const METHOD_KEY_SHIFT: u32 = 3;
pub const CLASS_KEY_SHIFT: u32 = 5;

/// The start of a method in the metadata space.
#[repr(C)]
pub struct MethodRecord {
    /// Where a call goes: the best code there is for the method now.
    pub entry: AtomicU64,
}

/// A zeroed stretch of heap that one thread allocates from. Both ends are in the units of an [`ObjRef`].
#[derive(Default)]
#[repr(C)]
pub struct AllocationBuffer {
    pub top: Cell<u32>,
    pub end: Cell<u32>,
}

/// The memory that a thread's [`AllocationBuffer`] can grow into. Only the heap reads it.
#[derive(Default)]
#[repr(C)]
pub struct Claim {
    pub end: Cell<u32>,
    pub is_zeroed: Cell<bool>,
    /// The bytes claimed since the last collection.
    pub total: Cell<usize>,
    /// The bytes that the thread has allocated in its life, and those that it has claimed and not yet used.
    pub granted: Cell<usize>,
}

/// One `monitorenter` that has not been undone.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct LockEntry {
    pub object: ObjRef,
    /// Nonzero if an earlier entry holds the same monitor, so that leaving this one touches no header.
    pub is_nested: u32,
}

/// The start of a thread. Generated code keeps its address in a register.
#[derive(Default)]
#[repr(C)]
pub struct ThreadRecord {
    /// Method entries and loops take their slow path when the stack pointer is below this. A request to stop at a
    /// safepoint sets it to the highest address.
    pub stack_limit: AtomicUsize,
    pub allocation: AllocationBuffer,
    /// The address of the first free [`LockEntry`]. The one before it is always readable: a null entry at the bottom.
    pub lock_top: Cell<usize>,
    pub lock_end: Cell<usize>,
    /// The arguments of a [`crate::Stub`], zero-extended. Its result comes back in the first.
    pub stub_arguments: [Cell<u64>; 3],
    /// `Thread.currentThread()`.
    pub current_thread: Cell<ObjRef>,
    /// `Thread.currentCarrierThread()`.
    pub carrier_thread: Cell<ObjRef>,
    pub scoped_value_cache: Cell<ObjRef>,
    /// The exception that Rust code is propagating, or null.
    pub pending_exception: Cell<ObjRef>,
    /// The frame through which this thread last left Java code, or zero if it has no Java frames.
    pub exit_frame: Cell<usize>,
    /// The next free `u32` and the end of the buffer in which the write barrier lists the objects it stopped watching.
    pub remembered_top: Cell<usize>,
    pub remembered_end: Cell<usize>,
    /// Code names a Rust function by its distance from this, since the executable is elsewhere in each process.
    pub origin: Cell<usize>,
    pub claim: Claim,
}

impl ThreadRecord {
    /// Exact unless the thread is taking a new buffer meanwhile.
    pub fn allocated_bytes(&self) -> usize {
        let unused = ObjRef(self.claim.end.get().saturating_sub(self.allocation.top.get())).address();
        self.claim.granted.get().saturating_sub(unused)
    }
}
