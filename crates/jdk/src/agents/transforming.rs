//! Passing class files through agents, as they are loaded and when they are redefined or retransformed.

use std::borrow::Cow;
use std::ffi::{CString, c_char};

use ijen_classfile::ClassImage;
use ijen_runtime::classes::{Draft, Mismatch, Transformed};
use ijen_runtime::{Class, Definition, Env, KnownField, KnownMethod, Loader, Module, Obj, Result};

use super::jvmti::{self, Environment, Status};
use crate::jdk;
use crate::jni::{self, JObject, JniEnv};

type LoadHook = extern "C" fn(
    &Environment,
    JniEnv,
    JObject,
    JObject,
    *const c_char,
    JObject,
    i32,
    *const u8,
    &mut i32,
    &mut *mut u8,
);

/// What agents are told of a class file.
struct Subject<'a> {
    redefined: Option<&'static Class>,
    loader: &'static Loader,
    name: Option<&'a [u8]>,
    protection_domain: Option<Obj<'a>>,
}

impl Subject<'_> {
    /// Passes the bytes through each agent that can retransform, or each that cannot. `None` if none changes them.
    fn show(&self, env: &mut Env<'_>, bytes: &[u8], can_retransform: bool) -> Result<Option<Vec<u8>>> {
        let (name, mut changed) = (self.name.and_then(|name| CString::new(name).ok()), None::<Vec<u8>>);
        for environment in jvmti::environments().into_iter().filter(|it| it.can_retransform() == can_retransform) {
            let Some(hook) = environment.load_hook() else { continue };
            // SAFETY: JVMTI gives the callback this type.
            let hook: LoadHook = unsafe { std::mem::transmute(hook) };
            let (bytes, mut length, mut result) = (changed.as_deref().unwrap_or(bytes), 0, std::ptr::null_mut());
            env.scope(|env| {
                let [class, loader, domain] =
                    [self.redefined.map(|class| class.mirror(env)), self.loader.object(env), self.protection_domain]
                        .map(JObject::of);
                let (name, size) = (name.as_ref().map_or(std::ptr::null(), |name| name.as_ptr()), bytes.len() as i32);
                jni::call_out(env, |jni| {
                    hook(environment, jni, class, loader, name, domain, size, bytes.as_ptr(), &mut length, &mut result);
                })
            })?;
            if !result.is_null() {
                // SAFETY: the agent has allocated and filled that many bytes.
                changed = Some(unsafe { std::slice::from_raw_parts(result, length as usize) }.to_vec());
                jvmti::deallocate(environment, result);
            }
        }
        Ok(changed)
    }

    /// The work of those that cannot retransform is done once, and is what the others start from each time.
    fn pass_through(&self, env: &mut Env<'_>, bytes: &[u8], is_again: bool) -> Result<Option<Transformed>> {
        let settled = if is_again { None } else { self.show(env, bytes, false)? };
        let transformed = match (self.show(env, settled.as_deref().unwrap_or(bytes), true)?, settled) {
            (None, None) => return Ok(None),
            (None, Some(bytes)) => Transformed { bytes, untransformed: None },
            (Some(last), settled) => {
                Transformed { bytes: last, untransformed: settled.or_else(|| Some(bytes.to_vec())) }
            }
        };
        let package = self.name.and_then(|name| self.loader.existing_package(ijen_runtime::Package::name_of(name)));
        package.map(|package| let_read_agents(env, package.module())).transpose()?;
        Ok(Some(transformed))
    }
}

/// What an agent adds to a class is likely to call the agent's own classes.
fn let_read_agents(env: &mut Env<'_>, module: &'static Module) -> Result<()> {
    static TRANSFORMED: KnownMethod =
        KnownMethod::new("jdk/internal/module/Modules", "transformedByAgent", "(Ljava/lang/Module;)V");
    static DONE: parking_lot::Mutex<Vec<usize>> = parking_lot::Mutex::new(Vec::new());
    let Some(object) = module.name().and(module.raw_object(env)).map(|object| env.handle(object)) else {
        return Ok(());
    };
    // Doing it can load more classes of the same module. Only one of the JDK's could be among those.
    if module.loader().is_permanent() {
        let (mut done, address) = (DONE.lock(), std::ptr::from_ref(module) as usize);
        if done.contains(&address) {
            return Ok(());
        }
        done.push(address);
    }
    TRANSFORMED.call(env, &[object.into()]).map(drop)
}

pub fn transform(
    env: &mut Env<'_>,
    loader: &'static Loader,
    definition: &Definition<'_>,
) -> Result<Option<Transformed>> {
    // A thread that is still being attached cannot run an agent's code.
    if env.current_thread().is_none() {
        return Ok(None);
    }
    let Definition { bytes, name, protection_domain, .. } = definition;
    let index = name.is_none().then(|| ijen_classfile::parse(bytes, ijen_classfile::Checks::Lenient { preview: true }));
    let index = index.and_then(std::result::Result::ok);
    let name = name.or(index.as_ref().map(|index| ClassImage::new(bytes, index).name()));
    Subject { redefined: None, loader, name, protection_domain: *protection_domain }.pass_through(env, bytes, false)
}

/// Redefines each class that comes with bytes, and retransforms the others. Either all are changed or none.
pub fn change(env: &mut Env<'_>, changes: Vec<(&'static Class, Option<Vec<u8>>)>) -> Status {
    static COUNT: KnownField<i32> = KnownField::new("java/lang/Class", "classRedefinedCount");
    if !changes.iter().all(|(class, _)| class.is_modifiable()) {
        return Status::UnmodifiableClass;
    }
    let classes: Vec<_> = changes.iter().map(|change| change.0).collect();
    let drafts = changes.into_iter().map(|(class, bytes)| env.scope(|env| draft(env, class, bytes)));
    match drafts.collect() {
        Ok(drafts) => env.publish_drafts(drafts),
        Err(mismatch) => return status_of(env, mismatch),
    }
    classes.iter().map(|class| class.raw_mirror(env)).for_each(|it| COUNT.set_raw(it, COUNT.get_raw(it) + 1));
    Status::Ok
}

fn draft(env: &mut Env<'_>, class: &'static Class, given: Option<Vec<u8>>) -> std::result::Result<Draft, Mismatch> {
    let in_image = || jdk().class_path.find_in_module(class.module().name()?, class.name()).map(Cow::into_owned);
    let is_again = given.is_none();
    let bytes =
        given.or_else(|| class.untransformed()).or_else(in_image).expect("only the JDK's image lends its bytes");
    let (loader, name, protection_domain) = (class.loader(), Some(class.name()), class.protection_domain(env));
    let subject = Subject { redefined: Some(class), loader, name, protection_domain };
    let transformed = subject.pass_through(env, &bytes, is_again).map_err(Mismatch::Linking)?;
    let Transformed { bytes, untransformed } = transformed.unwrap_or(Transformed { bytes, untransformed: None });
    class.draft(env, bytes, untransformed)
}

fn status_of(env: &mut Env<'_>, mismatch: Mismatch) -> Status {
    match mismatch {
        Mismatch::Format(error) if error.java_class().ends_with("VersionError") => Status::UnsupportedVersion,
        Mismatch::Format(_) => Status::InvalidClassFormat,
        Mismatch::Name => Status::NamesDontMatch,
        Mismatch::Hierarchy => Status::HierarchyChanged,
        Mismatch::Modifiers => Status::ClassModifiersChanged,
        Mismatch::Attribute => Status::ClassAttributeChanged,
        Mismatch::Fields => Status::SchemaChanged,
        Mismatch::MethodAdded => Status::MethodAdded,
        Mismatch::MethodDeleted => Status::MethodDeleted,
        Mismatch::MethodModifiers => Status::MethodModifiersChanged,
        Mismatch::Linking(thrown) => match env.catch(thrown).class(env).name() {
            b"java/lang/OutOfMemoryError" => Status::OutOfMemory,
            _ => Status::FailsVerification,
        },
    }
}
