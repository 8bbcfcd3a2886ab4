//! Arrays. Native code vouches for the size of every buffer that it passes.

use std::ops::Range;

use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_classfile::Kind;
use ijen_runtime::memory::Primitive;
use ijen_runtime::{Class, Env, Exception, Obj, Result};

use super::JObject;

/// The modes of `Release*ArrayElements`.
const COMMIT: i32 = 1;
const ABORT: i32 = 2;

pub fn new<'s, const KIND: usize>(env: &mut Env<'s>, length: i32) -> Result<Obj<'s>> {
    env.new_array_of(Class::primitive(Kind::ALL[KIND]), length)
}

pub fn new_of_objects<'s>(
    env: &mut Env<'s>,
    length: i32,
    component: &'static Class,
    first: Option<Obj<'_>>,
) -> Result<Obj<'s>> {
    component.initialize(env)?;
    let array = env.new_array_of(component, length)?;
    if first.is_some() {
        (0..length as usize).for_each(|index| array.set_element(env, index, first));
    }
    Ok(array)
}

pub fn element<'s>(env: &mut Env<'s>, array: Obj<'_>, index: i32) -> Result<Option<Obj<'s>>> {
    let length = array.raw(env).length();
    if index as usize >= length {
        return Err(env.throw_index_out_of_bounds(index, length as i32));
    }
    Ok(array.element(env, index as usize))
}

pub fn set_is_copy(is_copy: *mut u8, value: bool) {
    // SAFETY: the pointer is null or to a `jboolean`.
    if let Some(is_copy) = unsafe { is_copy.as_mut() } {
        *is_copy = value.into();
    }
}

/// A copy for native code, with a zero after it, or null if there is no memory for one.
pub fn copy_out<T: Primitive>(values: &[T], is_copy: *mut u8) -> *mut T {
    set_is_copy(is_copy, true);
    // SAFETY: the new block has room for the values and the zero.
    unsafe {
        let copy = libc::malloc(size_of_val(values) + size_of::<T>()).cast::<T>();
        if !copy.is_null() {
            copy.copy_from_nonoverlapping(values.as_ptr(), values.len());
            copy.add(values.len()).write_bytes(0, 1);
        }
        copy
    }
}

pub fn free_copy(_: &mut Env<'_>, _: JObject, copy: *mut u8) {
    // SAFETY: it came from `copy_out`.
    unsafe { libc::free(copy.cast()) }
}

pub fn elements<T: Primitive>(env: &mut Env<'_>, array: Obj<'_>, is_copy: *mut u8) -> *mut T {
    copy_out(array.raw(env).elements(), is_copy)
}

pub fn release_elements<T: Primitive>(env: &mut Env<'_>, array: Obj<'_>, copy: *mut T, mode: i32) {
    if mode != ABORT {
        // SAFETY: the copy is as long as the array.
        array.raw(env).set_elements(0, unsafe { std::slice::from_raw_parts(copy, array.raw(env).length()) });
    }
    if mode != COMMIT {
        free_copy(env, JObject::default(), copy.cast());
    }
}

pub fn checked_range(start: i32, count: i32, length: usize) -> Option<Range<usize>> {
    (start | count >= 0).then(|| start as usize..start as usize + count as usize).filter(|range| range.end <= length)
}

fn region(env: &mut Env<'_>, array: Obj<'_>, start: i32, count: i32) -> Result<Range<usize>> {
    let length = array.raw(env).length();
    checked_range(start, count, length).ok_or_else(|| {
        let message = match count {
            ..0 => format!("Length {count} is negative"),
            _ => format!(
                "Array region {start}..{} out of bounds for length {length}",
                i64::from(start) + i64::from(count)
            ),
        };
        env.throw(Exception::ArrayIndexOutOfBounds, message)
    })
}

pub fn get_region<T: Primitive>(
    env: &mut Env<'_>,
    array: Obj<'_>,
    start: i32,
    count: i32,
    buffer: *mut T,
) -> Result<()> {
    let range = region(env, array, start, count)?;
    if !range.is_empty() {
        // SAFETY: see the module's comment.
        unsafe { buffer.copy_from(array.raw(env).elements::<T>()[range].as_ptr(), count as usize) };
    }
    Ok(())
}

pub fn set_region<T: Primitive>(
    env: &mut Env<'_>,
    array: Obj<'_>,
    start: i32,
    count: i32,
    buffer: *mut T,
) -> Result<()> {
    let range = region(env, array, start, count)?;
    if !range.is_empty() {
        // SAFETY: see the module's comment.
        array.raw(env).set_elements(range.start, unsafe { std::slice::from_raw_parts(buffer, range.len()) });
    }
    Ok(())
}

pub fn enter_critical(env: &mut Env<'_>, array: Obj<'_>, is_copy: *mut u8) -> *mut u8 {
    set_is_copy(is_copy, false);
    if env.pin(array.raw(env)) { array.raw(env).pointer(ARRAY_ELEMENTS as usize) } else { std::ptr::null_mut() }
}

pub fn exit_critical(env: &mut Env<'_>, array: Obj<'_>) {
    env.unpin(array.raw(env));
}
