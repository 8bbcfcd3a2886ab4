//! Values of a type known only at run time: in fields and elements, in boxes, and widened.

use ijen_classfile::Kind;
use ijen_runtime::{Class, Env, KnownClass, KnownField, Obj, Raw, Result, Value};

struct Wrapper {
    class: KnownClass,
    value: KnownField<()>,
}

const fn wrapper(name: &'static str) -> Wrapper {
    Wrapper { class: KnownClass::new(name), value: KnownField::new(name, "value") }
}

/// By kind.
static WRAPPERS: [Wrapper; 8] = [
    wrapper("java/lang/Boolean"),
    wrapper("java/lang/Byte"),
    wrapper("java/lang/Character"),
    wrapper("java/lang/Short"),
    wrapper("java/lang/Integer"),
    wrapper("java/lang/Long"),
    wrapper("java/lang/Float"),
    wrapper("java/lang/Double"),
];

/// # Safety
/// `object` must have a field or element of `kind` at `offset`.
pub unsafe fn read<'s>(env: &Env<'s>, object: Raw<'_>, offset: usize, kind: Kind) -> Value<'s> {
    // SAFETY: the caller vouches for the place.
    unsafe {
        match kind {
            Kind::Boolean | Kind::Byte => object.pointer::<i8>(offset).read_volatile().into(),
            Kind::Char => object.pointer::<u16>(offset).read_volatile().into(),
            Kind::Short => object.pointer::<i16>(offset).read_volatile().into(),
            Kind::Int => object.pointer::<i32>(offset).read_volatile().into(),
            Kind::Long => object.pointer::<i64>(offset).read_volatile().into(),
            Kind::Float => object.pointer::<f32>(offset).read_volatile().into(),
            Kind::Double => object.pointer::<f64>(offset).read_volatile().into(),
            Kind::Reference => object.read_reference(offset).map(|value| env.handle(value)).into(),
            Kind::Void => Value::Void,
        }
    }
}

/// # Safety
/// As for [`read`], and `value` must fit there.
pub unsafe fn write(env: &Env<'_>, object: Raw<'_>, offset: usize, kind: Kind, value: Value<'_>) {
    let bits = value.to_slot(env);
    // SAFETY: the caller vouches for the place.
    unsafe {
        match kind {
            Kind::Boolean => object.pointer::<u8>(offset).write_volatile(bits as u8 & 1),
            Kind::Byte => object.pointer::<u8>(offset).write_volatile(bits as u8),
            Kind::Char | Kind::Short => object.pointer::<u16>(offset).write_volatile(bits as u16),
            Kind::Int | Kind::Float => object.pointer::<u32>(offset).write_volatile(bits as u32),
            Kind::Long | Kind::Double => object.pointer::<u64>(offset).write_volatile(bits),
            Kind::Reference => object.write_reference(offset, value.object().map(|value| value.raw(env))),
            Kind::Void => {}
        }
    }
}

/// The kind of a value as the operand stack has it.
pub fn kind_of(value: Value<'_>) -> Kind {
    match value {
        Value::Void => Kind::Void,
        Value::Int(_) => Kind::Int,
        Value::Long(_) => Kind::Long,
        Value::Float(_) => Kind::Float,
        Value::Double(_) => Kind::Double,
        Value::Object(_) => Kind::Reference,
    }
}

/// A primitive in a new box, a reference as it is, and null for `void`.
pub fn boxed<'s>(env: &mut Env<'s>, kind: Kind, value: Value<'s>) -> Result<Option<Obj<'s>>> {
    let Some(wrapper) = WRAPPERS.get(kind as usize) else {
        return Ok(if let Value::Object(object) = value { object } else { None });
    };
    let object = wrapper.class.allocate(env)?;
    // SAFETY: the box has such a field.
    unsafe { write(env, object.raw(env), wrapper.value.offset() as usize, kind, value) };
    Ok(Some(object))
}

pub fn unboxed<'s>(env: &Env<'s>, object: Obj<'_>) -> Option<(Kind, Value<'s>)> {
    let object = object.raw(env);
    let (wrapper, kind) = WRAPPERS.iter().zip(Kind::ALL).find(|(wrapper, _)| wrapper.class.is(object.class()))?;
    // SAFETY: the box has such a field.
    Some((kind, unsafe { read(env, object, wrapper.value.offset() as usize, kind) }))
}

/// JLS 5.1.2, or no conversion at all.
pub fn widened(value: Value<'_>, from: Kind, to: Kind) -> Option<Value<'_>> {
    Some(match (value, from, to) {
        _ if from == to => value,
        (_, Kind::Boolean, _) => return None,
        (Value::Int(_), Kind::Byte, Kind::Short) | (Value::Int(_), _, Kind::Int) => value,
        (Value::Int(value), _, Kind::Long) => Value::Long(value.into()),
        (Value::Int(value), _, Kind::Float) => Value::Float(value as f32),
        (Value::Int(value), _, Kind::Double) => Value::Double(value.into()),
        (Value::Long(value), _, Kind::Float) => Value::Float(value as f32),
        (Value::Long(value), _, Kind::Double) => Value::Double(value as f64),
        (Value::Float(value), _, Kind::Double) => Value::Double(value.into()),
        _ => return None,
    })
}

/// `object` as a value of the type `to`, if reflection allows that.
pub fn converted<'s>(env: &Env<'s>, object: Option<Obj<'s>>, to: &Class) -> Option<Value<'s>> {
    if to.is_primitive() {
        let (from, value) = unboxed(env, object?)?;
        return widened(value, from, to.kind());
    }
    object.is_none_or(|object| object.class(env).is_subtype_of(to)).then_some(object.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_widening_conversions_are_made() {
        let targets = |value, from| -> Vec<u8> {
            Kind::ALL.into_iter().filter(|&to| widened(value, from, to).is_some()).map(Kind::letter).collect()
        };
        assert_eq!(targets(Value::Int(1), Kind::Boolean), b"Z");
        assert_eq!(targets(Value::Int(1), Kind::Byte), b"BSIJFD");
        assert_eq!(targets(Value::Int(1), Kind::Char), b"CIJFD");
        assert_eq!(targets(Value::Long(1), Kind::Long), b"JFD");
        assert_eq!(targets(Value::Double(1.0), Kind::Double), b"D");
    }
}
