//! Making and reading the library's everyday objects: strings, arrays and buffers.

use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use ijen_classfile::Kind;
use ijen_runtime::known_classes::{CLASS, STRING};
use ijen_runtime::{Class, Env, KnownClass, KnownField, KnownMethod, Obj, Raw, Result, Text};

use crate::{jdk, jni};

pub fn replace_byte(name: &[u8], from: u8, to: u8) -> Vec<u8> {
    name.iter().map(|&byte| if byte == from { to } else { byte }).collect()
}

pub fn mutf8_of(env: &Env<'_>, string: Obj<'_>) -> Vec<u8> {
    Text::of(string.raw(env)).to_mutf8()
}

/// A class or package name with slashes for its dots.
pub fn internal_name(env: &Env<'_>, name: Obj<'_>) -> Vec<u8> {
    let mut name = mutf8_of(env, name);
    name.iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = b'/');
    name
}

pub fn text_of(env: &Env<'_>, string: Obj<'_>) -> String {
    Text::of(string.raw(env)).to_string()
}

/// A string from modified UTF-8.
pub fn string<'s>(env: &mut Env<'s>, bytes: &[u8]) -> Result<Obj<'s>> {
    env.new_string(Text::from_mutf8(bytes))
}

pub fn optional_string<'s>(env: &mut Env<'s>, bytes: Option<&[u8]>) -> Result<Option<Obj<'s>>> {
    bytes.map(|bytes| string(env, bytes)).transpose()
}

pub fn interned<'s>(env: &mut Env<'s>, bytes: &[u8]) -> Result<Obj<'s>> {
    env.intern_text(Text::from_mutf8(bytes))
}

/// A string from the encoding of the user's locale.
pub fn platform_string<'s>(env: &mut Env<'s>, text: &OsStr) -> Result<Obj<'s>> {
    type Decode = unsafe extern "C" fn(jni::JniEnv, *const c_char) -> jni::JObject;
    let Some(text) = Some(text.as_bytes()).filter(|text| !text.is_ascii()).and_then(|text| CString::new(text).ok())
    else {
        return env.new_string(Text::from_latin1(text.as_bytes()));
    };
    // SAFETY: that is the function's type, and it returns a local reference.
    let string = unsafe {
        let decode = jdk().libjava.function::<Decode>(c"JNU_NewStringPlatform");
        jni::call_out(env, |jni| decode(jni, text.as_ptr()))?.get(env)
    };
    env.non_null(string)
}

pub fn platform_strings<'s>(env: &mut Env<'s>, texts: &[impl AsRef<OsStr>]) -> Result<Obj<'s>> {
    array(env, &STRING, texts, |env, text| platform_string(env, text.as_ref()))
}

pub fn optional_bytes<'s>(env: &mut Env<'s>, bytes: Option<&[u8]>) -> Result<Option<Obj<'s>>> {
    bytes.map(|bytes| env.new_primitive_array(Kind::Byte, bytes)).transpose()
}

pub fn empty_array<'s>(env: &mut Env<'s>, component: &KnownClass, length: usize) -> Result<Obj<'s>> {
    let component = component.load(env)?;
    env.new_array_of(component, length as i32)
}

/// An array with an element made from each item.
pub fn array<'s, T>(
    env: &mut Env<'s>,
    component: &KnownClass,
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    mut element: impl for<'i> FnMut(&mut Env<'i>, T) -> Result<Obj<'i>>,
) -> Result<Obj<'s>> {
    let items = items.into_iter();
    let array = empty_array(env, component, items.len())?;
    for (index, item) in items.enumerate() {
        env.scope(|env| element(env, item).map(|element| array.set_element(env, index, Some(element))))?;
    }
    Ok(array)
}

/// An array of objects that exist already.
pub fn array_of<'s, 'e>(
    env: &mut Env<'s>,
    component: &KnownClass,
    elements: &[impl Into<Option<Obj<'e>>> + Copy],
) -> Result<Obj<'s>> {
    let array = empty_array(env, component, elements.len())?;
    elements.iter().enumerate().for_each(|(index, &element)| array.set_element(env, index, element.into()));
    Ok(array)
}

pub fn class_array<'s>(env: &mut Env<'s>, classes: &[&'static Class]) -> Result<Obj<'s>> {
    array(env, &CLASS, classes, |env, class| Ok(class.mirror(env)))
}

/// The class that a field of the library is known to hold the mirror of.
pub fn mirrored(mirror: Option<Raw<'_>>) -> &'static Class {
    mirror.and_then(Raw::mirrored).expect("the library keeps a class there")
}

pub fn direct_buffer<'s>(env: &mut Env<'s>, address: usize, capacity: i64) -> Result<Obj<'s>> {
    static CONSTRUCTOR: KnownMethod = KnownMethod::new("java/nio/DirectByteBuffer", "<init>", "(JJ)V");
    CONSTRUCTOR.construct(env, &[(address as i64).into(), capacity.into()])
}

/// The address and capacity of a direct buffer.
pub fn direct_memory(buffer: Raw<'_>) -> Option<(usize, usize)> {
    static DIRECT: KnownClass = KnownClass::new("sun/nio/ch/DirectBuffer");
    static ADDRESS: KnownField<usize> = KnownField::new("java/nio/Buffer", "address");
    static CAPACITY: KnownField<u32> = KnownField::new("java/nio/Buffer", "capacity");
    DIRECT.is_supertype_of(buffer.class()).then(|| (ADDRESS.get_raw(buffer), CAPACITY.get_raw(buffer) as usize))
}
