//! Classes and their methods.

use std::ffi::{CStr, c_char};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering;

use ijen_classfile::{MemberKey, mutf8};
use ijen_runtime::{Class, Env, Exception, KnownMethod, Loader, Method, Obj, Result};

use super::JObject;
use super::binding::{CText, Done};
use crate::natives::{loader, reflection};
use crate::objects::mirrored;

const LIBRARIES: &str = "jdk/internal/loader/NativeLibraries";

pub fn define(
    env: &mut Env<'_>,
    name: Option<CText>,
    loader: &'static Loader,
    bytes: *mut u8,
    length: i32,
) -> Result<&'static Class> {
    // SAFETY: native code vouches for the buffer.
    let bytes = if length > 0 { unsafe { std::slice::from_raw_parts(bytes, length as usize) } } else { &[] };
    loader::define(env, loader, name, bytes.to_vec(), None)
}

/// That of the native method, or of the class that is loading a library, or else the system loader.
fn calling_loader(env: &mut Env<'_>) -> Result<&'static Loader> {
    static LOADING_CLASS: KnownMethod = KnownMethod::new(LIBRARIES, "getFromClass", "()Ljava/lang/Class;");
    static SYSTEM_LOADER: KnownMethod =
        KnownMethod::new("java/lang/ClassLoader", "getSystemClassLoader", "()Ljava/lang/ClassLoader;");
    Ok(match env.frames().for_each_activation(|activation| ControlFlow::Break(activation.method.class())) {
        Some(class) if class.loader().is_bootstrap() && class.name() == LIBRARIES.as_bytes() => {
            mirrored(LOADING_CLASS.call(env, &[])?.object().map(|mirror| mirror.raw(env))).loader()
        }
        Some(class) => class.loader(),
        None => Loader::of(SYSTEM_LOADER.call(env, &[])?.object().map(|loader| loader.raw(env))),
    })
}

pub fn find(env: &mut Env<'_>, name: CText) -> Result<&'static Class> {
    // HotSpot takes a descriptor for a name, and some libraries pass one.
    let name = name.strip_prefix(b"L").and_then(|rest| rest.strip_suffix(b";")).unwrap_or(name);
    let class = calling_loader(env)?.resolve(env, name)?;
    class.initialize(env).map(|()| class)
}

pub fn find_method<const STATIC: bool>(
    env: &mut Env<'_>,
    class: &'static Class,
    name: CText,
    descriptor: CText,
) -> Result<&'static Method> {
    class.initialize(env)?;
    let is_wanted = |method: &&Method| method.is_static() == STATIC && (name != b"<init>" || method.class() == class);
    class.find_method(&MemberKey::new(name, descriptor)).filter(is_wanted).ok_or_else(|| {
        let [class, name, descriptor] =
            [&*class.descriptor(), name, descriptor].map(|it| mutf8::to_str(it).into_owned());
        let modifier = if STATIC { "static " } else { "" };
        env.throw(Exception::NoSuchMethod, format_args!("{modifier}{class}.{name}{descriptor}"))
    })
}

pub fn from_reflected(env: &mut Env<'_>, executable: Obj<'_>) -> Result<&'static Method> {
    let method = reflection::method_of(executable.raw(env));
    method.class().initialize(env).map(|()| method)
}

pub fn to_reflected<'s>(env: &mut Env<'s>, _: JObject, method: &'static Method) -> Result<Obj<'s>> {
    reflection::new_executable(env, method)
}

pub fn module<'s>(env: &mut Env<'s>, class: &Class) -> Option<Obj<'s>> {
    class.module().raw_object(env).map(|module| env.handle(module))
}

/// A `JNINativeMethod`.
#[repr(C)]
pub struct Registration {
    name: *const c_char,
    descriptor: *const c_char,
    function: usize,
}

pub fn register_natives(
    env: &mut Env<'_>,
    class: &'static Class,
    entries: *mut Registration,
    count: i32,
) -> Result<Done> {
    for index in 0..count.max(0) as usize {
        // SAFETY: native code vouches for its table.
        let (name, descriptor, function) = unsafe {
            let entry = &*entries.add(index);
            (CStr::from_ptr(entry.name).to_bytes(), CStr::from_ptr(entry.descriptor).to_bytes(), entry.function)
        };
        let method = class.ancestry().find_map(|class| class.declared_method(&MemberKey::new(name, descriptor)));
        let Some(native) = method.filter(|method| method.access().is_native()) else {
            let fault = if method.is_some() { "is not declared as native" } else { "name or signature does not match" };
            let method = Method::describe(class, name, descriptor);
            return Err(env.throw(Exception::NoSuchMethod, format_args!("Method '{method}' {fault}")));
        };
        native.state().native_address.store(function, Ordering::Release);
    }
    Ok(Done)
}

pub fn unregister_natives(_: &mut Env<'_>, class: &Class) -> Done {
    let states = class.methods().iter().filter_map(Method::existing_state);
    states.for_each(|state| state.native_address.store(0, Ordering::Release));
    Done
}
