//! `java.lang.Class`.

use ijen_classfile::{AccessFlags, ClassImage, InnerClass, Kind, Version, descriptor, mutf8};
use ijen_runtime::known_classes::OBJECT;
use ijen_runtime::{Class, Env, Exception, KnownClass, KnownField, Loader, Obj, Reference, Result};

use super::binding::{natives, nothing};
use super::{constant_pool, loader, reflection};
use crate::objects::{self, class_array, interned, optional_bytes, optional_string};

natives! {
    b"java/lang/Class" => {
        b"registerNatives" => nothing,
        b"forName0" => for_name,
        b"getPrimitiveClass" => primitive,
        b"isInstance" => |env: &mut Env, class: &Class, it: Option<Obj>| it.is_some_and(|it| it.class(env).is_subtype_of(class)),
        b"isAssignableFrom" => |class: &Class, other: &Class| other.is_subtype_of(class),
        b"isHidden" => |class: &Class| class.is_hidden(),
        b"isRecord0" => |class: &Class| class.is_record(),
        b"initClassName" => name,
        b"getSuperclass" => |class: &Class| class.superclass().filter(|_| !class.is_interface()),
        b"getInterfaces0" => interfaces,
        b"getEnclosingMethod0" => enclosing_method,
        b"getDeclaringClass0" => declaring_class,
        b"getDeclaredClasses0" => declared_classes,
        b"getSimpleBinaryName0" => simple_name,
        b"getGenericSignature0" => signature,
        b"getRawAnnotations" => annotations,
        b"getRawTypeAnnotations" => type_annotations,
        b"getConstantPool" => constant_pool::of,
        b"getDeclaredFields0" => reflection::declared_fields,
        b"getDeclaredMethods0" => reflection::declared_methods,
        b"getDeclaredConstructors0" => reflection::declared_constructors,
        b"getRecordComponents0" => reflection::record_components,
        b"desiredAssertionStatus0" => loader::wants_assertions,
        b"getNestHost0" => |env: &mut Env, class: &'static Class| class.nest_host(env),
        b"getNestMembers0" => nest_members,
        b"getPermittedSubclasses0" => permitted_subclasses,
        b"getClassFileVersion0" => file_version,
        b"getClassAccessFlagsRaw0" => access_flags,
    }
}

fn for_name(env: &mut Env<'_>, name: Obj<'_>, initialize: bool, loader: &'static Loader) -> Result<&'static Class> {
    let dotted = objects::mutf8_of(env, name);
    let has_slash = dotted.contains(&b'/');
    let name = objects::replace_byte(&dotted, b'.', b'/');
    let is_valid = !has_slash && (name.starts_with(b"[") || descriptor::is_valid_class_name(&name));
    let class = if is_valid { loader.load(env, &name)? } else { None };
    let Some(class) = class else {
        return Err(env.throw(Exception::ClassNotFound, mutf8::to_str(if has_slash { &dotted } else { &name })));
    };
    if initialize {
        class.initialize(env)?;
    }
    Ok(class)
}

fn primitive(env: &mut Env<'_>, name: Obj<'_>) -> Result<&'static Class> {
    let name = objects::text_of(env, name);
    let kind = Kind::ALL.into_iter().find(|kind| !kind.is_reference() && kind.name() == name);
    kind.map(Class::primitive).ok_or_else(|| env.throw(Exception::ClassNotFound, name))
}

/// What `Class.getName` returns.
pub fn name<'s>(env: &mut Env<'s>, class: &Class) -> Result<Obj<'s>> {
    static NAME: KnownField<Reference> = KnownField::new("java/lang/Class", "name");
    let mirror = class.mirror(env);
    NAME.get(env, mirror)
        .map_or_else(|| interned(env, &class.external_name()).inspect(|&name| NAME.set(env, mirror, Some(name))), Ok)
}

fn interfaces<'s>(env: &mut Env<'s>, class: &Class) -> Result<Obj<'s>> {
    class_array(env, class.direct_interfaces())
}

fn enclosing_method<'s>(env: &mut Env<'s>, class: &'static Class) -> Result<Option<Obj<'s>>> {
    let Some(enclosing) = class.try_image().and_then(ClassImage::enclosing_method) else { return Ok(None) };
    let holder = class.resolve_class(env, enclosing.class)?.mirror(env);
    let name = enclosing.method.map(|method| interned(env, method.name)).transpose()?;
    let descriptor = optional_string(env, enclosing.method.map(|method| method.descriptor))?;
    objects::array_of(env, &OBJECT, &[Some(holder), name, descriptor]).map(Some)
}

/// The row of `holder`'s `InnerClasses` that is about `class`.
fn row_about(holder: &'static Class, class: &Class) -> Option<InnerClass<'static>> {
    let (image, name) = (holder.try_image()?, class.try_image()?.name());
    image.inner_classes().find(|row| image.class_name(row.inner) == name)
}

/// JVMS 4.7.6: a class and the one around it must both record their relation.
fn check_nesting(env: &mut Env<'_>, outer: &'static Class, inner: &'static Class, is_member: bool) -> Result<()> {
    let is_confirmed = match row_about(outer, inner) {
        Some(row) if is_member && row.outer.is_none_or(|it| outer.image().class_name(it) != outer.image().name()) => {
            false
        }
        Some(row) => outer.resolve_class(env, row.inner)? == inner,
        None => false,
    };
    if is_confirmed {
        return Ok(());
    }
    let message = format_args!("{outer} and {inner} disagree on InnerClasses attribute");
    Err(env.throw(Exception::IncompatibleClassChange, message))
}

fn declaring_class(env: &mut Env<'_>, class: &'static Class) -> Result<Option<&'static Class>> {
    let Some(row) = row_about(class, class) else { return Ok(None) };
    let enclosing = row.outer.or_else(|| class.image().enclosing_method().map(|enclosing| enclosing.class));
    let Some(outer) = enclosing.map(|index| class.resolve_class(env, index)).transpose()? else { return Ok(None) };
    check_nesting(env, outer, class, row.outer.is_some())?;
    Ok(row.outer.map(|_| outer))
}

fn declared_classes<'s>(env: &mut Env<'s>, class: &'static Class) -> Result<Obj<'s>> {
    let mut members = Vec::new();
    for row in class.try_image().into_iter().flat_map(ClassImage::inner_classes) {
        if row.outer.is_some_and(|outer| class.image().class_name(outer) == class.name()) {
            members.push(class.resolve_class(env, row.inner)?);
        }
    }
    class_array(env, &members)
}

fn simple_name<'s>(env: &mut Env<'s>, class: &'static Class) -> Result<Option<Obj<'s>>> {
    row_about(class, class).and_then(|row| row.simple_name).map(|name| interned(env, name)).transpose()
}

fn signature<'s>(env: &mut Env<'s>, class: &Class) -> Result<Option<Obj<'s>>> {
    optional_string(env, class.try_image().and_then(ClassImage::signature))
}

fn annotations<'s>(env: &mut Env<'s>, class: &Class) -> Result<Option<Obj<'s>>> {
    optional_bytes(env, class.try_image().and_then(ClassImage::annotations))
}

fn type_annotations<'s>(env: &mut Env<'s>, class: &Class) -> Result<Option<Obj<'s>>> {
    optional_bytes(env, class.try_image().and_then(ClassImage::type_annotations))
}

/// The classes at these pool indexes, without those that cannot be resolved.
fn resolvable(
    env: &mut Env<'_>,
    class: &'static Class,
    indexes: impl Iterator<Item = u16>,
) -> Result<Vec<&'static Class>> {
    static VM_ERROR: KnownClass = KnownClass::new("java/lang/VirtualMachineError");
    let mut classes = Vec::new();
    for index in indexes {
        match class.resolve_class(env, index) {
            Ok(class) => classes.extend(Some(class).filter(|class| !class.is_array())),
            Err(thrown) if env.is_pending(&VM_ERROR) => return Err(thrown),
            Err(thrown) => _ = env.catch(thrown),
        }
    }
    Ok(classes)
}

fn nest_members<'s>(env: &mut Env<'s>, class: &'static Class) -> Result<Obj<'s>> {
    let host = class.nest_host(env)?;
    let mut members = vec![host];
    for member in resolvable(env, host, host.try_image().into_iter().flat_map(ClassImage::nest_members))? {
        if member.nest_host(env)? == host {
            members.push(member);
        }
    }
    class_array(env, &members)
}

fn permitted_subclasses<'s>(env: &mut Env<'s>, class: &'static Class) -> Result<Option<Obj<'s>>> {
    let Some(indexes) = class.try_image().and_then(ClassImage::permitted_subclasses) else { return Ok(None) };
    let classes = resolvable(env, class, indexes)?;
    class_array(env, &classes).map(Some)
}

fn file_version(class: &Class) -> i32 {
    let newest = Version { major: ijen_runtime::release().class_file_major(), minor: 0 };
    let Version { major, minor } = class.element().try_image().map_or(newest, ClassImage::version);
    i32::from(minor) << 16 | i32::from(major)
}

pub fn access_flags(class: &Class) -> i32 {
    if class.is_array() { AccessFlags::empty() } else { class.access() }.bits().into()
}
