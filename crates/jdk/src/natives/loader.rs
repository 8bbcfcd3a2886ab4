//! Class loaders: defining and finding classes, the bootstrap loader's packages, and assertions.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use ijen_classfile::{Kind, descriptor};
use ijen_runtime::classes::{Hidden, TRANSFORMS};
use ijen_runtime::known_classes::STRING;
use ijen_runtime::{Class, Definition, Env, Exception, KnownClass, KnownField, Loader, Obj, Reference, Result, vm};

use super::binding::{natives, nothing};
use crate::invoke::lambdas;
use crate::jdk;
use crate::objects::{self, internal_name};

natives! {
    b"java/lang/ClassLoader" => {
        b"registerNatives" => nothing,
        b"defineClass0" => define_for_lookup,
        b"defineClass1" => define_from_array,
        b"defineClass2" => define_from_buffer,
        b"findBootstrapClass" => find_bootstrap_class,
        b"findLoadedClass0" => find_loaded_class,
        b"retrieveDirectives" => assertion_directives,
    }
    b"jdk/internal/loader/BootLoader" => {
        b"getSystemPackageNames" => system_package_names,
        b"getSystemPackageLocation" => system_package_location,
        b"setBootLoaderUnnamedModule0" => |env: &mut Env, it: Obj| vm().boot_loader.unnamed_module().bind(env, it.raw(env)),
    }
    b"jdk/internal/jimage/NativeImageBuffer" => {
        b"getNativeMap" => image_buffer,
    }
}

/// The flags of `ClassLoader.defineClass0`.
const NESTMATE: i32 = 1;
const HIDDEN: i32 = 2;
const STRONG: i32 = 4;
const VM_ANNOTATIONS: i32 = 8;

fn copy_range(env: &mut Env<'_>, array: Obj<'_>, start: i32, length: i32) -> Result<Vec<u8>> {
    let bytes = array.raw(env).elements::<u8>().get(start as usize..).and_then(|rest| rest.get(..length as usize));
    bytes.map(<[u8]>::to_vec).ok_or_else(|| env.throw_plain(Exception::ArrayIndexOutOfBounds))
}

/// Defines a class that comes from outside the JDK.
pub fn define(
    env: &mut Env<'_>,
    loader: &'static Loader,
    name: Option<&[u8]>,
    bytes: Vec<u8>,
    protection_domain: Option<Obj<'_>>,
) -> Result<&'static Class> {
    let origin = super::inflater::origin_of(&bytes).filter(|_| !TRANSFORMS.load(Relaxed));
    static FOR_ACCESSORS: KnownClass = KnownClass::new("jdk/internal/reflect/DelegatingClassLoader");
    let is_trusted = name.is_some_and(|name| name.starts_with(b"jdk/internal/reflect/"))
        && loader.raw_object(env).is_some_and(|object| FOR_ACCESSORS.is(object.class()));
    let definition = Definition { bytes: bytes.into(), name, protection_domain, is_trusted, hidden: None };
    loader
        .define(env, definition)
        .inspect(|class| origin.into_iter().for_each(|it| vm().executor.note_inflated(it, class)))
}

pub fn define_from_array(
    env: &mut Env<'_>,
    loader: &'static Loader,
    name: Option<Obj<'_>>,
    bytes: Obj<'_>,
    start: i32,
    length: i32,
    domain: Option<Obj<'_>>,
) -> Result<&'static Class> {
    let (name, bytes) = (name.map(|name| internal_name(env, name)), copy_range(env, bytes, start, length)?);
    define(env, loader, name.as_deref(), bytes, domain)
}

fn define_from_buffer(
    env: &mut Env<'_>,
    loader: &'static Loader,
    name: Option<Obj<'_>>,
    buffer: Obj<'_>,
    start: i32,
    length: i32,
    protection_domain: Option<Obj<'_>>,
) -> Result<&'static Class> {
    static BUILTIN: KnownClass = KnownClass::new("jdk/internal/loader/BuiltinClassLoader");
    let (address, _) = env.non_null(objects::direct_memory(buffer.raw(env)))?;
    // SAFETY: the library passes the position and the remaining bytes of a direct buffer.
    let bytes = unsafe { std::slice::from_raw_parts((address + start as usize) as *const u8, length as usize) };
    // The JDK's own loaders read its classes from our mapping of the image, where they can stay.
    let is_builtin = loader.raw_object(env).is_none_or(|object| BUILTIN.is_supertype_of(object.class()));
    let mapped = jdk().class_path.within_image(bytes).filter(|_| is_builtin);
    let name = name.map(|name| internal_name(env, name));
    let (is_trusted, bytes) = (mapped.is_some(), mapped.map_or_else(|| bytes.to_vec().into(), Cow::Borrowed));
    loader.define(env, Definition { bytes, name: name.as_deref(), protection_domain, is_trusted, hidden: None })
}

#[allow(clippy::too_many_arguments)]
fn define_for_lookup(
    env: &mut Env<'_>,
    loader: &'static Loader,
    lookup: &'static Class,
    name: Option<Obj<'_>>,
    bytes: Obj<'_>,
    start: i32,
    length: i32,
    protection_domain: Option<Obj<'_>>,
    initialize: bool,
    flags: i32,
    class_data: Option<Obj<'_>>,
) -> Result<&'static Class> {
    let (name, bytes) = (name.map(|name| internal_name(env, name)), copy_range(env, bytes, start, length)?.into());
    let nest_host = (flags & NESTMATE != 0).then(|| lookup.nest_host(env)).transpose()?;
    let hidden = (flags & HIDDEN != 0).then_some(Hidden { nest_host, class_data, is_strong: flags & STRONG != 0 });
    let is_trusted = flags & VM_ANNOTATIONS != 0 || (lookup.is_trusted() && loader.is_bootstrap());
    let definition = Definition { bytes, name: name.as_deref(), protection_domain, is_trusted, hidden };
    let class = lambdas::define(env, lookup, definition, |env, definition| loader.define(env, definition))?;
    if initialize { class.initialize(env) } else { class.link(env) }.map(|()| class)
}

fn find_bootstrap_class(env: &mut Env<'_>, name: Option<Obj<'_>>) -> Result<Option<&'static Class>> {
    let name = name.map(|name| internal_name(env, name));
    name.filter(|name| name.starts_with(b"[") || descriptor::is_valid_class_name(name))
        .map_or(Ok(None), |name| vm().boot_loader.load(env, &name))
}

fn find_loaded_class(env: &mut Env<'_>, loader: &'static Loader, name: Option<Obj<'_>>) -> Option<&'static Class> {
    loader.find_loaded(&internal_name(env, name?))
}

/// Where the bootstrap loader read a class from. A generated class has no such place.
fn boot_location(class: &Class) -> Option<&'static OsStr> {
    match class.module().location.get() {
        Some(location) => Some((**location).as_ref()),
        None => jdk().class_path.appended_source(class.name()).map(Path::as_os_str),
    }
}

fn system_package_names<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    let mut names = BTreeSet::new();
    for class in vm().boot_loader.defined_classes() {
        let name = class.package().name();
        if !name.is_empty() && !names.contains(name) && boot_location(class).is_some() {
            names.insert(name);
        }
    }
    objects::array(env, &STRING, names, objects::string)
}

/// Null unless the bootstrap loader has read a class of the package.
fn system_package_location<'s>(env: &mut Env<'s>, name: Obj<'_>) -> Result<Option<Obj<'s>>> {
    let Some(package) = vm().boot_loader.existing_package(&objects::mutf8_of(env, name)) else { return Ok(None) };
    let mut classes = vm().boot_loader.defined_classes().into_iter().filter(|class| class.package() == package);
    classes.find_map(boot_location).map(|location| objects::platform_string(env, location)).transpose()
}

/// The library shares our mapping of the run-time image.
fn image_buffer<'s>(env: &mut Env<'s>, path: Obj<'_>) -> Result<Option<Obj<'s>>> {
    let image = jdk().class_path.image.bytes();
    let is_ours = jdk().launch.java_home.join("lib/modules").as_os_str() == objects::text_of(env, path).as_str();
    is_ours.then(|| objects::direct_buffer(env, image.as_ptr() as usize, image.len() as i64)).transpose()
}

/// A rule for the class comes first, then that for the nearest package around it. Among equals, the last one counts.
pub fn wants_assertions(class: &Class) -> bool {
    let assertions = &jdk().launch.assertions;
    let default = if class.loader().is_bootstrap() { assertions.system } else { assertions.user };
    if assertions.rules.is_empty() {
        return default;
    }
    let (name, package) = (class.to_string(), class.package().external_name());
    let closeness = |rule: &str| match rule.strip_suffix("...") {
        None => (rule == name).then_some(usize::MAX),
        Some(outer) => {
            let is_inside = package.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
            is_inside.then_some(outer.len())
        }
    };
    let applicable = assertions.rules.iter().filter_map(|(rule, enabled)| Some((closeness(rule)?, *enabled)));
    applicable.max_by_key(|&(closeness, _)| closeness).map_or(default, |(_, enabled)| enabled)
}

fn assertion_directives<'s>(env: &mut Env<'s>) -> Result<Obj<'s>> {
    const NAME: &str = "java/lang/AssertionStatusDirectives";
    let assertions = &jdk().launch.assertions;
    let directives = KnownClass::new(NAME).allocate(env)?;
    for (names_field, flags_field, are_packages) in
        [("classes", "classEnabled", false), ("packages", "packageEnabled", true)]
    {
        let rules = assertions.rules.iter().filter(|(rule, _)| rule.ends_with("...") == are_packages);
        let (names, flags): (Vec<_>, Vec<_>) =
            rules.map(|(rule, enabled)| (rule.trim_end_matches("..."), u8::from(*enabled))).unzip();
        let names = objects::array(env, &STRING, names, |env, name| env.new_string(name))?;
        let flags = env.new_primitive_array(Kind::Boolean, &flags)?;
        KnownField::<Reference>::new(NAME, names_field).set(env, directives, Some(names));
        KnownField::<Reference>::new(NAME, flags_field).set(env, directives, Some(flags));
    }
    KnownField::<u8>::new(NAME, "deflt").set(env, directives, assertions.user.into());
    Ok(directives)
}
