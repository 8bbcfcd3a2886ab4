//! `jdk.internal.reflect.ConstantPool`, through which the library reads annotations.

use ijen_classfile::{ClassImage, Constant, MemberRef};
use ijen_runtime::known_classes::STRING;
use ijen_runtime::{Class, Env, Exception, KnownClass, KnownField, Obj, Reference, Result, Thrown};

use super::binding::{Unused, natives};
use super::reflection;
use crate::objects;

/// A native that takes the entry at an index, if it matches the pattern.
macro_rules! entry {
    ($pattern:pat => $value:expr) => {
        |env: &mut Env, _: Unused, class: &'static Class, index: i32| {
            select(env, class, index, |constant| if let $pattern = constant { Some($value) } else { None })
        }
    };
}

natives! {
    b"jdk/internal/reflect/ConstantPool" => {
        b"getSize0" => |_: Unused, class: &Class| i32::from(class.image().constant_count()),
        b"getIntAt0" => entry!(Constant::Integer(value) => value),
        b"getLongAt0" => entry!(Constant::Long(value) => value),
        b"getFloatAt0" => entry!(Constant::Float(value) => value),
        b"getDoubleAt0" => entry!(Constant::Double(value) => value),
        b"getUTF8At0" => utf8_at,
        b"getStringAt0" => string_at,
        b"getClassAt0" => class_at,
        b"getClassAtIfLoaded0" => class_if_loaded,
        b"getClassRefIndexAt0" => entry!(Constant::FieldRef(member) | Constant::MethodRef(member) => i32::from(member.class_index)),
        b"getMemberRefInfoAt0" => member_names,
        b"getNameAndTypeRefInfoAt0" => name_and_type,
        b"getFieldAt0" => field_at,
        b"getMethodAt0" => method_at,
    }
}

pub fn of<'s>(env: &mut Env<'s>, class: &Class) -> Result<Option<Obj<'s>>> {
    const NAME: &str = "jdk/internal/reflect/ConstantPool";
    static POOL: KnownClass = KnownClass::new(NAME);
    static OWNER: KnownField<Reference> = KnownField::new(NAME, "constantPoolOop");
    let pool = class.try_image().map(|_| POOL.allocate(env)).transpose()?;
    Ok(pool.inspect(|&pool| OWNER.set(env, pool, Some(class.mirror(env)))))
}

pub fn throw_bad_index(env: &mut Env<'_>, image: ClassImage<'_>, index: i32) -> Thrown {
    let is_inside = (1..image.constant_count().into()).contains(&index);
    let message = if is_inside { "Wrong type at constant pool index" } else { "Constant pool index out of bounds" };
    env.throw(Exception::IllegalArgument, message)
}

fn select<T>(
    env: &mut Env<'_>,
    class: &'static Class,
    index: i32,
    pick: impl FnOnce(Constant<'static>) -> Option<T>,
) -> Result<T> {
    let picked = u16::try_from(index).ok().and_then(|index| pick(class.image().constant(index)));
    picked.ok_or_else(|| throw_bad_index(env, class.image(), index))
}

fn utf8_at<'s>(env: &mut Env<'s>, this: Unused, class: &'static Class, index: i32) -> Result<Obj<'s>> {
    let text = entry!(Constant::Utf8(text) => text)(env, this, class, index)?;
    objects::string(env, text)
}

fn string_at<'s>(env: &mut Env<'s>, this: Unused, class: &'static Class, index: i32) -> Result<Obj<'s>> {
    let text = entry!(Constant::String(text) => text)(env, this, class, index)?;
    objects::interned(env, text)
}

fn class_at(env: &mut Env<'_>, this: Unused, class: &'static Class, index: i32) -> Result<&'static Class> {
    entry!(Constant::Class(_) => ())(env, this, class, index)?;
    class.resolve_class(env, index as u16)
}

fn class_if_loaded(
    env: &mut Env<'_>,
    this: Unused,
    class: &'static Class,
    index: i32,
) -> Result<Option<&'static Class>> {
    let name = entry!(Constant::Class(name) => name)(env, this, class, index)?;
    Ok(class.resolved_class(index as u16).or_else(|| class.loader().find_loaded(name)))
}

fn member_names<'s>(env: &mut Env<'s>, this: Unused, class: &'static Class, index: i32) -> Result<Obj<'s>> {
    let MemberRef { class_name, name, descriptor, .. } =
        entry!(Constant::FieldRef(member) | Constant::MethodRef(member) => member)(env, this, class, index)?;
    objects::array(env, &STRING, [class_name, name, descriptor], objects::string)
}

fn name_and_type<'s>(env: &mut Env<'s>, this: Unused, class: &'static Class, index: i32) -> Result<Obj<'s>> {
    let pair = entry!(Constant::NameAndType(pair) => pair)(env, this, class, index)?;
    objects::array(env, &STRING, [pair.name, pair.descriptor], objects::string)
}

fn field_at<'s>(env: &mut Env<'s>, this: Unused, class: &'static Class, index: i32) -> Result<Obj<'s>> {
    let member = entry!(Constant::FieldRef(member) => member)(env, this, class, index)?;
    let field = class.resolve_class(env, member.class_index)?.resolve_field(env, None, &member.key())?;
    reflection::new_field(env, field)
}

fn method_at<'s>(env: &mut Env<'s>, this: Unused, class: &'static Class, index: i32) -> Result<Obj<'s>> {
    let member = entry!(Constant::MethodRef(member) => member)(env, this, class, index)?;
    let (class, key) = (class.resolve_class(env, member.class_index)?, member.key());
    let method =
        ijen_runtime::linking::MethodReference { class, key, is_interface: member.is_interface }.resolve(env, None)?;
    reflection::new_executable(env, method)
}
