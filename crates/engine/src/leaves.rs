//! The common cases of busy native methods, which run without a frame because they cannot throw or collect.
//!
//! Each takes the method's argument slots. It returns [`DECLINED`] to have the native method itself called.

use ijen_abi::ObjRef;
use ijen_abi::object::{ARRAY_ELEMENTS, ARRAY_LENGTH};
use ijen_abi::records::ShapeKind;
use ijen_runtime::{Raw, Thread};

pub type Leaf = extern "C" fn(u32, u32, u32, u32, u32, &'static Thread) -> u64;

pub const DECLINED: u64 = u64::MAX;

fn object(thread: &Thread, slot: u32) -> Option<Raw<'_>> {
    // SAFETY: the callers pass a slot that holds a reference, and reach no safepoint.
    (slot != 0).then(|| unsafe { Raw::in_leaf(thread, ObjRef(slot)) })
}

/// `Object.hashCode` and `System.identityHashCode`.
pub extern "C" fn identity_hash(slot: u32, _: u32, _: u32, _: u32, _: u32, thread: &'static Thread) -> u64 {
    object(thread, slot).map_or(0, |object| object.identity_hash() as u32).into()
}

pub extern "C" fn is_instance(mirror: u32, value: u32, _: u32, _: u32, _: u32, thread: &'static Thread) -> u64 {
    let Some(class) = object(thread, mirror).and_then(Raw::mirrored) else { return DECLINED };
    object(thread, value).is_some_and(|value| value.class().is_subtype_of(class)).into()
}

pub extern "C" fn is_assignable_from(to: u32, from: u32, _: u32, _: u32, _: u32, thread: &'static Thread) -> u64 {
    let [to, from] = [to, from].map(|mirror| object(thread, mirror).and_then(Raw::mirrored));
    to.zip(from).map_or(DECLINED, |(to, from)| from.is_subtype_of(to).into())
}

/// `System.arraycopy`, where no element needs a store check.
pub extern "C" fn copy_array(
    source: u32,
    source_start: u32,
    target: u32,
    target_start: u32,
    count: u32,
    thread: &'static Thread,
) -> u64 {
    let (Some(source), Some(target)) = (object(thread, source), object(thread, target)) else { return DECLINED };
    let (class, shape) = (target.class(), target.class().shape());
    let holds_references = shape.kind == ShapeKind::ReferenceArray;
    let is_compatible = source.class() == class || (holds_references && source.class().is_subtype_of(class));
    if !(holds_references || shape.kind == ShapeKind::PrimitiveArray) || !is_compatible {
        return DECLINED;
    }
    // SAFETY: both are arrays.
    let length = |array: Raw<'_>| u64::from(unsafe { array.read::<u32>(ARRAY_LENGTH) });
    // A negative start or count is a huge one here, and so is out of bounds.
    let fits = |array, start| u64::from(start) + u64::from(count) <= length(array);
    if !fits(source, source_start) || !fits(target, target_start) {
        return DECLINED;
    }
    let offset = |start: u32| ARRAY_ELEMENTS as usize + ((start as usize) << shape.element_shift);
    // SAFETY: both ranges are within their arrays, whose elements have the same size.
    unsafe {
        let from = source.pointer::<u8>(offset(source_start));
        target.pointer::<u8>(offset(target_start)).copy_from(from, (count as usize) << shape.element_shift);
        if holds_references && count > 0 {
            target.after_reference_stores(offset(target_start), count as usize);
        }
    }
    0
}
