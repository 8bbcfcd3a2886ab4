//! `jdk.internal.reflect.ConstantPool`, through which the library reads annotations.

use ijen_classfile::{ClassImage, Constant, MemberRef};
use ijen_runtime::known_classes::STRING;
use ijen_runtime::linking::MethodReference;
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
        b"getNameAndTypeRefIndexAt0" => name_and_type_index,
        b"getTagAt0" => tag_at,
        b"getFieldAt0" => field_at::<true>,
        b"getFieldAtIfLoaded0" => field_at::<false>,
        b"getMethodAt0" => method_at::<true>,
        b"getMethodAtIfLoaded0" => method_at::<false>,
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

fn name_and_type_index(env: &mut Env<'_>, this: Unused, class: &'static Class, index: i32) -> Result<i32> {
    use Constant::{Dynamic, FieldRef, InvokeDynamic, MethodRef};
    entry!(FieldRef(_) | MethodRef(_) | Dynamic { .. } | InvokeDynamic { .. } => ())(env, this, class, index)?;
    Ok(class.image().item(index as u16, 2).into())
}

fn tag_at(env: &mut Env<'_>, _: Unused, class: &'static Class, index: i32) -> Result<i8> {
    let image = class.image();
    let inside = u16::try_from(index).ok().filter(|index| (1..image.constant_count()).contains(index));
    inside.map(|index| image.tag(index) as i8).ok_or_else(|| throw_bad_index(env, image, index))
}

/// The class that a member is named through. Unless `may_load`, only one that is loaded already.
fn holder(
    env: &mut Env<'_>,
    user: &'static Class,
    member: MemberRef<'_>,
    may_load: bool,
) -> Result<Option<&'static Class>> {
    if may_load {
        return user.resolve_class(env, member.class_index).map(Some);
    }
    class_if_loaded(env, Unused, user, member.class_index.into())
}

fn field_at<'s, const LOAD: bool>(
    env: &mut Env<'s>,
    this: Unused,
    class: &'static Class,
    index: i32,
) -> Result<Option<Obj<'s>>> {
    let member = entry!(Constant::FieldRef(member) => member)(env, this, class, index)?;
    let Some(class) = holder(env, class, member, LOAD)? else { return Ok(None) };
    let field = class.resolve_field(env, None, &member.key())?;
    reflection::new_field(env, field).map(Some)
}

fn method_at<'s, const LOAD: bool>(
    env: &mut Env<'s>,
    this: Unused,
    class: &'static Class,
    index: i32,
) -> Result<Option<Obj<'s>>> {
    let member = entry!(Constant::MethodRef(member) => member)(env, this, class, index)?;
    let Some(class) = holder(env, class, member, LOAD)? else { return Ok(None) };
    let method = MethodReference { class, key: member.key(), is_interface: member.is_interface }.resolve(env, None)?;
    reflection::new_executable(env, method).map(Some)
}
