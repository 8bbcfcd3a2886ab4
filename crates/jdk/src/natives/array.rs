//! `System.arraycopy` and `java.lang.reflect.Array`.

use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_classfile::Kind;
use ijen_runtime::{Class, Env, Exception, Obj, Result, Thrown, Value};

use super::binding::natives;
use crate::boxing;

natives! {
    b"java/lang/reflect/Array" => {
        b"getLength" => |env: &mut Env, array: Obj| component_of(env, array).map(|_| array.raw(env).length() as i32),
        b"newArray" => new_array,
        b"multiNewArray" => new_multi_array,
        b"get" => get,
        b"getBoolean" => get_as(Kind::Boolean),
        b"getByte" => get_as(Kind::Byte),
        b"getChar" => get_as(Kind::Char),
        b"getShort" => get_as(Kind::Short),
        b"getInt" => get_as(Kind::Int),
        b"getLong" => get_as(Kind::Long),
        b"getFloat" => get_as(Kind::Float),
        b"getDouble" => get_as(Kind::Double),
        b"set" => set,
        b"setBoolean" => set_from::<bool>(Kind::Boolean),
        b"setByte" => set_from::<i8>(Kind::Byte),
        b"setChar" => set_from::<u16>(Kind::Char),
        b"setShort" => set_from::<i16>(Kind::Short),
        b"setInt" => set_from::<i32>(Kind::Int),
        b"setLong" => set_from::<i64>(Kind::Long),
        b"setFloat" => set_from::<f32>(Kind::Float),
        b"setDouble" => set_from::<f64>(Kind::Double),
    }
}

fn component_of(env: &mut Env<'_>, array: Obj<'_>) -> Result<&'static Class> {
    array.class(env).component().ok_or_else(|| env.throw(Exception::IllegalArgument, "Argument is not an array"))
}

/// The component type, and the offset of an element.
fn locate(env: &mut Env<'_>, array: Obj<'_>, index: i32) -> Result<(&'static Class, usize)> {
    let component = component_of(env, array)?;
    if index as usize >= array.raw(env).length() {
        return Err(env.throw_plain(Exception::ArrayIndexOutOfBounds));
    }
    Ok((component, ARRAY_ELEMENTS as usize + index as usize * component.kind().size()))
}

fn mismatch(env: &mut Env<'_>) -> Thrown {
    env.throw(Exception::IllegalArgument, "argument type mismatch")
}

fn require_primitives(env: &mut Env<'_>, array: Obj<'_>) -> Result<()> {
    if component_of(env, array)?.is_primitive() {
        return Ok(());
    }
    Err(env.throw(Exception::IllegalArgument, "Argument is not an array of primitive type"))
}

fn read<'s>(env: &mut Env<'s>, array: Obj<'_>, index: i32) -> Result<(Kind, Value<'s>)> {
    let (component, offset) = locate(env, array, index)?;
    // SAFETY: the element has just been located.
    Ok((component.kind(), unsafe { boxing::read(env, array.raw(env), offset, component.kind()) }))
}

fn get<'s>(env: &mut Env<'s>, array: Obj<'_>, index: i32) -> Result<Option<Obj<'s>>> {
    let (kind, value) = read(env, array, index)?;
    boxing::boxed(env, kind, value)
}

fn get_as<'s>(to: Kind) -> impl FnOnce(&mut Env<'s>, Obj<'s>, i32) -> Result<Value<'s>> {
    move |env, array, index| {
        require_primitives(env, array)?;
        let (from, value) = read(env, array, index)?;
        boxing::widened(value, from, to).ok_or_else(|| mismatch(env))
    }
}

fn set<'s>(env: &mut Env<'s>, array: Obj<'s>, index: i32, value: Option<Obj<'s>>) -> Result<()> {
    let (component, offset) = locate(env, array, index)?;
    match boxing::converted(env, value, component) {
        // SAFETY: the element has just been located, and the value converted to its type.
        Some(value) => unsafe { boxing::write(env, array.raw(env), offset, component.kind(), value) },
        None if !component.is_primitive() => {
            return Err(env.throw(Exception::IllegalArgument, "array element type mismatch"));
        }
        None if value.is_none() => return Err(env.throw_plain(Exception::IllegalArgument)),
        None => return Err(mismatch(env)),
    }
    Ok(())
}

fn set_from<'s, T: Into<Value<'s>>>(from: Kind) -> impl FnOnce(&mut Env<'s>, Obj<'s>, i32, T) -> Result<()> {
    move |env, array, index, value| {
        require_primitives(env, array)?;
        let (component, offset) = locate(env, array, index)?;
        let value = boxing::widened(value.into(), from, component.kind()).ok_or_else(|| mismatch(env))?;
        // SAFETY: the element has just been located, and the value converted to its type.
        unsafe { boxing::write(env, array.raw(env), offset, component.kind(), value) };
        Ok(())
    }
}

fn new_array<'s>(env: &mut Env<'s>, component: &'static Class, length: i32) -> Result<Obj<'s>> {
    if length < 0 {
        return Err(env.throw(Exception::NegativeArraySize, length));
    }
    env.new_array_of(component, length)
}

fn new_multi_array<'s>(env: &mut Env<'s>, element: &'static Class, lengths: Obj<'_>) -> Result<Obj<'s>> {
    let lengths = lengths.raw(env).elements::<i32>().to_vec();
    if !(1..=255).contains(&lengths.len()) {
        return Err(env.throw(Exception::IllegalArgument, "Wrong number of dimensions"));
    }
    let class = lengths.iter().try_fold(element, |class, _| class.array_class(env))?;
    env.new_multi_array(class, &lengths)
}

/// What `aastore` does.
pub fn store_element(env: &mut Env<'_>, array: Obj<'_>, index: i32, value: Option<Obj<'_>>) -> Result<()> {
    let (component, length) = (component_of(env, array)?, array.raw(env).length());
    if index as usize >= length {
        return Err(env.throw_index_out_of_bounds(index, length as i32));
    }
    if let Some(class) = value.map(|value| value.class(env)).filter(|class| !class.is_subtype_of(component)) {
        return Err(env.throw(
            Exception::ArrayStore,
            format_args!("type mismatch: can not store {class} to {component}[{index}]"),
        ));
    }
    array.set_element(env, index as usize, value);
    Ok(())
}

pub fn copy(env: &mut Env<'_>, from: Obj<'_>, from_start: i32, to: Obj<'_>, to_start: i32, count: i32) -> Result<()> {
    let (source, target) = (from.raw(env), to.raw(env));
    let (Some(ours), Some(theirs)) = (source.class().component(), target.class().component()) else {
        let (role, class) =
            if source.class().is_array() { ("destination", target.class()) } else { ("source", source.class()) };
        return Err(env.throw(Exception::ArrayStore, format_args!("arraycopy: {role} type {class} is not an array")));
    };
    let kind = ours.kind();
    if kind != theirs.kind() {
        let (ours, theirs) = (kind_name(kind), kind_name(theirs.kind()));
        let message = format_args!("arraycopy: type mismatch: can not copy {ours}[] into {theirs}[]");
        return Err(env.throw(Exception::ArrayStore, message));
    }
    let fits = |start: i32, length: usize| start as usize + count as usize <= length;
    if from_start | to_start | count < 0 || !fits(from_start, source.length()) || !fits(to_start, target.length()) {
        let sides = [("source", from_start, source.length()), ("destination", to_start, target.length())];
        return Err(throw_bad_range(env, kind, sides, count));
    }
    let (from_start, to_start, count) = (from_start as usize, to_start as usize, count as usize);
    if kind.is_reference() && !ours.is_subtype_of(theirs) {
        // Each element is read once, since another thread may change it after it has been checked.
        for index in 0..count {
            let element = source.element(from_start + index);
            if element.is_some_and(|element| !element.class().is_subtype_of(theirs)) {
                return Err(throw_bad_element(env, ours, theirs));
            }
            target.set_element(to_start + index, element);
        }
        return Ok(());
    }
    let offset = |index: usize| ARRAY_ELEMENTS as usize + index * kind.size();
    // SAFETY: both ranges are in bounds, and every element of the one fits the other.
    unsafe {
        target.pointer::<u8>(offset(to_start)).copy_from(source.pointer(offset(from_start)), count * kind.size());
        if kind.is_reference() && count > 0 {
            target.after_reference_stores(offset(to_start), count);
        }
    }
    Ok(())
}

fn kind_name(kind: Kind) -> &'static str {
    if kind.is_reference() { "object array" } else { kind.name() }
}

#[cold]
fn throw_bad_range(env: &mut Env<'_>, kind: Kind, sides: [(&str, i32, usize); 2], count: i32) -> Thrown {
    let name = kind_name(kind);
    let negative = sides.iter().find(|side| side.1 < 0);
    let message = match negative {
        Some((role, start, length)) => format!("{role} index {start} out of bounds for {name}[{length}]"),
        None if count < 0 => format!("length {count} is negative"),
        None => {
            let end = |start: i32| start as usize + count as usize;
            let (role, start, length) = sides[usize::from(end(sides[0].1) <= sides[0].2)];
            format!("last {role} index {} out of bounds for {name}[{length}]", end(start))
        }
    };
    env.throw(Exception::ArrayIndexOutOfBounds, format_args!("arraycopy: {message}"))
}

#[cold]
fn throw_bad_element(env: &mut Env<'_>, from: &Class, to: &Class) -> Thrown {
    let message = if to.is_subtype_of(from) {
        format!(
            "element type mismatch: can not cast one of the elements of {from}[] to the type of the destination array, \
             {to}"
        )
    } else {
        format!("type mismatch: can not copy {from}[] into {to}[]")
    };
    env.throw(Exception::ArrayStore, format_args!("arraycopy: {message}"))
}
