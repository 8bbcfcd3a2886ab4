//! Hashing, allocating and copying objects of any class.

use ijen_abi::object::{ARRAY_ELEMENTS, ARRAY_LENGTH, FIRST_FIELD, MAX_INLINE_ALLOCATION};
use ijen_abi::records::ShapeKind;
use ijen_runtime::known_classes::CLONEABLE;
use ijen_runtime::{Class, Raw, vm};

use super::arguments::{Object, span, thread};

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

    fn array_length(array: Object) -> Option<i32> {
        array.raw().filter(|array| array.class().is_array()).map(|array| array.length() as i32)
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
            copy.pointer::<u64>(8).copy_from_nonoverlapping(original.pointer(8), size / 8 - 1);
        }
        Some(copy.into())
    }

    fn copy_array(source: Object, from: i32, target: Object, to: i32, length: i32) -> Option<()> {
        let (source, target, from, to) = (source.raw()?, target.raw()?, span(from, length), span(to, length));
        let (source_class, target_class) = (source.class(), target.class());
        let component = source_class.component().and(target_class.component())?;
        if from.end > source.length() || to.end > target.length() {
            return None;
        }
        let holds_references = target_class.shape().kind == ShapeKind::ReferenceArray;
        if source_class != target_class && !source_class.is_subtype_of(target_class) {
            let fits = |index| source.element(index).is_none_or(|element| element.class().is_subtype_of(component));
            (holds_references && source_class.shape().kind == ShapeKind::ReferenceArray && from.clone().all(fits)).then_some(())?;
        }
        let shift = target_class.shape().element_shift;
        let offset = |index: usize| ARRAY_ELEMENTS as usize + (index << shift);
        // SAFETY: both ranges were checked, and the elements are of one size and fit the target.
        unsafe {
            target.pointer::<u8>(offset(to.start)).copy_from(source.pointer(offset(from.start)), from.len() << shift);
            if holds_references {
                target.after_reference_stores(offset(to.start), to.len());
            }
        }
        Some(())
    }
}
