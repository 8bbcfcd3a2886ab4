//! Hashing, allocating and copying objects of any class.

use std::ops::Range;

use ijen_abi::object::{ARRAY_ELEMENTS, ARRAY_LENGTH, FIRST_FIELD, MAX_INLINE_ALLOCATION, header};
use ijen_abi::records::ShapeKind;
use ijen_runtime::known_classes::CLONEABLE;
use ijen_runtime::{Class, KnownField, Raw, vm};

use super::arguments::{Object, span, thread};
use super::short::move_bytes;

/// A young object, which needs no write barrier. The caller sets what its size depends on.
#[inline]
fn allocate(class: &Class, bytes: usize) -> Option<Raw<'static>> {
    let (heap, thread) = (&vm().heap, thread());
    let memory =
        (bytes <= MAX_INLINE_ALLOCATION).then(|| heap.allocate(&thread.record, bytes.next_multiple_of(8)))??;
    // SAFETY: the memory is fresh and becomes an object here. A leaf reaches no safepoint.
    unsafe {
        let object = Raw::in_leaf(thread, memory);
        object.write(0, class.record_address());
        Some(object)
    }
}

leaves! {
    fn identity_hash(object: Object) -> Option<i32> {
        Some(object.raw().map_or(0, Raw::identity_hash))
    }

    fn is_instance(mirror: Object, value: Object) -> Option<i32> {
        let class = mirror.raw()?.mirrored()?;
        Some(value.raw().is_some_and(|value| value.class().is_subtype_of(class)).into())
    }

    fn is_assignable_from(to: Object, from: Object) -> Option<i32> {
        Some(from.raw()?.mirrored()?.is_subtype_of(to.raw()?.mirrored()?).into())
    }

    fn is_hidden(mirror: Object) -> Option<i32> {
        Some(mirror.raw()?.mirrored()?.is_hidden().into())
    }

    fn is_array(mirror: Object) -> Option<i32> {
        Some(mirror.raw()?.mirrored()?.is_array().into())
    }

    fn is_interface(mirror: Object) -> Option<i32> {
        Some(mirror.raw()?.mirrored()?.is_interface().into())
    }

    fn is_primitive(mirror: Object) -> Option<i32> {
        Some(mirror.raw()?.mirrored()?.is_primitive().into())
    }

    fn modifiers(mirror: Object) -> Option<i32> {
        static MODIFIERS: KnownField<u16> = KnownField::new("java/lang/Class", "modifiers");
        Some(MODIFIERS.get_raw(mirror.raw()?).into())
    }

    fn superclass(mirror: Object) -> Option<Object> {
        let superclass = mirror.raw()?.mirrored().filter(|class| !class.is_interface())?.superclass()?;
        // SAFETY: a class keeps its superclass's mirror alive, and a leaf reaches no safepoint.
        Some(unsafe { Raw::in_leaf(thread(), superclass.mirror_reference()) }.into())
    }

    fn array_length(array: Object) -> Option<i32> {
        array.array_length().map(|length| length as i32)
    }

    fn new_array(component: Object, length: i32) -> Option<Object> {
        let class = component.raw()?.mirrored()?.existing_array_class()?;
        let array = allocate(class, ARRAY_ELEMENTS as usize + ((length as u32 as usize) << class.shape().element_shift))?;
        // SAFETY: it is an array of that length.
        unsafe { array.write(ARRAY_LENGTH, length) };
        Some(array.into())
    }

    fn clone(original: Object) -> Option<Object> {
        let original = original.raw()?;
        let (class, size) = (original.class(), original.size());
        let is_simple = || class.shape().kind == ShapeKind::Instance && !class.has_finalizer();
        let copy = (class.is_array() || is_simple() && CLONEABLE.is_supertype_of(class)).then(|| allocate(class, size))??;
        // SAFETY: both objects have `size` bytes. Whole words are copied, so no racing store is torn.
        unsafe {
            copy.write(FIRST_FIELD, original.read::<u32>(FIRST_FIELD));
            move_bytes(original.pointer(8), copy.pointer(8), size - 8);
        }
        Some(copy.into())
    }

    fn copy_array(source: Object, from: i32, target: Object, to: i32, length: i32) -> Option<()> {
        let (shape, from, to) = (target.shape()?, span(from, length), span(to, length));
        if from.end > source.array_length()? || to.end > target.array_length()? {
            return None;
        }
        if !std::ptr::eq(source.shape()?, shape) && !elements_fit(source, from.clone(), target)? {
            return None;
        }
        let offset = |index: usize| ARRAY_ELEMENTS as usize + (index << shape.element_shift);
        // SAFETY: both ranges were checked, and the elements are of one size and fit the target.
        unsafe {
            let (start, place) = (source.address() + offset(from.start), target.address() + offset(to.start));
            move_bytes(start as *const u8, place as *mut u8, from.len() << shape.element_shift);
            if shape.kind == ShapeKind::ReferenceArray && target.header() & header::WATCHED != 0 {
                target.raw()?.after_reference_stores(offset(to.start), to.len());
            }
        }
        Some(())
    }
}

/// For arrays of different classes.
#[inline(never)]
fn elements_fit(source: Object, range: Range<usize>, target: Object) -> Option<bool> {
    let (source, component) = (source.raw()?, target.raw()?.class().component()?);
    let declared =
        source.class().component().filter(|declared| !declared.is_primitive() && !component.is_primitive())?;
    let fits = |index| source.element(index).is_none_or(|element| element.class().is_subtype_of(component));
    Some(declared.is_subtype_of(component) || range.into_iter().all(fits))
}
