//! The flags, as `HotSpotDiagnosticMXBean` shows them.

use ijen_classfile::{Kind, MemberKey};
use ijen_runtime::known_classes::STRING;
use ijen_runtime::{Env, KnownClass, KnownMethod, Obj, Result, Value};

use crate::flags::{self, Flag, FlagValue, Origin};
use crate::natives::binding::{natives, nothing};
use crate::{boxing, objects};

natives! {
    b"com/sun/management/internal/Flag" => {
        b"initialize" => nothing,
        b"getInternalFlagCount" => || flags::all().len() as i32,
        b"getAllFlagNames" => names,
        b"getFlags" => get,
        // The library has checked that the flag can be written, and its type.
        b"setBooleanValue" => |env: &mut Env, name: Obj, is_on: bool| flags::change(objects::text_of(env, name), FlagValue::Boolean(is_on)),
        b"setStringValue" => |env: &mut Env, name: Obj, text: Obj| {
            flags::change(objects::text_of(env, name), FlagValue::Text(objects::text_of(env, text)))
        },
    }
}

fn names<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    objects::array(env, &STRING, flags::all(), |env, flag| env.new_string(flag.name.as_str()))
}

fn new_flag<'s>(env: &mut Env<'s>, Flag { name, value, origin }: Flag) -> Result<Obj<'s>> {
    static ORIGINS: KnownClass = KnownClass::new("com/sun/management/VMOption$Origin");
    static NEW: KnownMethod = KnownMethod::new(
        "com/sun/management/internal/Flag",
        "<init>",
        "(Ljava/lang/String;Ljava/lang/Object;ZZLcom/sun/management/VMOption$Origin;)V",
    );
    let origin = match origin {
        Origin::Default => "DEFAULT",
        Origin::Ergonomic => "ERGONOMIC",
        Origin::CommandLine => "VM_CREATION",
        Origin::Management => "MANAGEMENT",
    };
    let origins = ORIGINS.initialize(env)?;
    let field = origins.resolve_field(env, None, &MemberKey::new(origin.as_bytes(), &origins.descriptor()))?;
    // SAFETY: the field is static, so the mirror holds it.
    let origin = unsafe { boxing::read(env, origins.raw_mirror(env), field.offset() as usize, Kind::Reference) };
    let value = match value {
        FlagValue::Boolean(value) => boxing::boxed(env, Kind::Boolean, value.into())?.into(),
        FlagValue::Integer(value) => boxing::boxed(env, Kind::Long, Value::Long(value as i64))?.into(),
        FlagValue::Real(value) => boxing::boxed(env, Kind::Double, value.into())?.into(),
        FlagValue::Text(value) => env.new_string(value.as_str())?.into(),
    };
    let (is_writable, name) = (flags::WRITABLE.contains(&&*name), env.new_string(name.as_str())?);
    NEW.construct(env, &[name.into(), value, is_writable.into(), true.into(), origin])
}

/// Fills `result` with the flags that are named, or with all, and returns how many there are.
fn get(env: &mut Env<'_>, names: Option<Obj<'_>>, result: Obj<'_>, room: i32) -> Result<i32> {
    let text = |names: Obj<'_>, index| names.element(env, index).map(|name| objects::text_of(env, name));
    let names: Option<Vec<_>> =
        names.map(|names| (0..names.raw(env).length()).filter_map(|it| text(names, it)).collect());
    let wanted = flags::all().into_iter().filter(|flag| names.as_ref().is_none_or(|names| names.contains(&flag.name)));
    let mut count = 0;
    for flag in wanted.take(room as usize) {
        env.scope(|env| new_flag(env, flag).map(|flag| result.set_element(env, count, Some(flag))))?;
        count += 1;
    }
    Ok(count as i32)
}
