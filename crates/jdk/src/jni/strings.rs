//! Strings. Native code always gets a copy, and vouches for the size of every buffer that it passes.

use ijen_classfile::mutf8;
use ijen_runtime::{Env, Exception, KnownField, Obj, Reference, Result, Text};

use super::arrays::{checked_range, copy_out};
use super::binding::CText;
use crate::objects;

pub fn new<'s>(env: &mut Env<'s>, units: *mut u16, length: i32) -> Result<Obj<'s>> {
    // SAFETY: see the module's comment.
    let units = if length > 0 { unsafe { std::slice::from_raw_parts(units, length as usize) } } else { &[] };
    env.new_string(Text::from_utf16(units))
}

pub fn new_from_utf8<'s>(env: &mut Env<'s>, bytes: Option<CText>) -> Result<Option<Obj<'s>>> {
    objects::optional_string(env, bytes)
}

pub fn length(env: &mut Env<'_>, string: Obj<'_>) -> i32 {
    Text::of(string.raw(env)).length() as i32
}

pub fn utf8_length(env: &mut Env<'_>, string: Obj<'_>) -> i64 {
    let text = Text::of(string.raw(env));
    (0..text.length()).map(|index| mutf8::encoded_length(text.unit(index)) as i64).sum()
}

/// A string that `AllocObject` has made has no characters, not even none.
fn with_characters(env: &Env<'_>, string: Obj<'_>) -> Option<()> {
    static VALUE: KnownField<Reference> = KnownField::new("java/lang/String", "value");
    VALUE.get_raw(string.raw(env)).map(drop)
}

pub fn units(env: &mut Env<'_>, string: Obj<'_>, is_copy: *mut u8) -> Option<*mut u16> {
    with_characters(env, string).map(|()| copy_out(&Text::of(string.raw(env)).to_utf16(), is_copy))
}

pub fn utf8(env: &mut Env<'_>, string: Obj<'_>, is_copy: *mut u8) -> Option<*mut u8> {
    with_characters(env, string).map(|()| copy_out(&objects::mutf8_of(env, string), is_copy))
}

fn region(env: &mut Env<'_>, string: Obj<'_>, start: i32, count: i32) -> Result<Vec<u16>> {
    let text = Text::of(string.raw(env));
    let units = checked_range(start, count, text.length()).map(|range| range.map(|index| text.unit(index)).collect());
    units.ok_or_else(|| env.throw_plain(Exception::StringIndexOutOfBounds))
}

fn fill<T>(buffer: *mut T, values: &[T]) {
    if !buffer.is_null() {
        // SAFETY: see the module's comment.
        unsafe { buffer.copy_from_nonoverlapping(values.as_ptr(), values.len()) }
    }
}

pub fn get_region(env: &mut Env<'_>, string: Obj<'_>, start: i32, count: i32, buffer: *mut u16) -> Result<()> {
    region(env, string, start, count).map(|units| fill(buffer, &units))
}

pub fn get_utf8_region(env: &mut Env<'_>, string: Obj<'_>, start: i32, count: i32, buffer: *mut u8) -> Result<()> {
    region(env, string, start, count).map(|units| fill(buffer, &[mutf8::from_utf16(units), vec![0]].concat()))
}
