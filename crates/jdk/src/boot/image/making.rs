//! Booting the JDK for an image, in a process that does nothing else.

use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;

use ijen_classfile::{Constant, Kind};
use ijen_runtime::image::{Maker, resolve_among_loaded};
use ijen_runtime::{Class, Env, Executor, KnownClass, Loader, Options, Raw, Result, Tiers, Vm};

use super::{per_process, primer, recipe, variant};
use crate::{JDK, Jdk, boot, threads};

/// The value of each property that would tell of the user or the process. It must be gone from the image in the end.
const STAND_IN: &str = "/no-image-holds-this";
const STOOD_IN_FOR: &str = "java.class.path java.io.tmpdir java.library.path os.version user.dir user.home user.name \
                            user.language user.country user.script user.variant line.separator";

/// The launcher needs these, and their initialisers read nothing of the process.
const READY: &str = include_str!("ready.txt");

pub fn make(
    real: &Jdk,
    options: &Options,
    executor: &'static dyn Executor,
    recipe: &[u8],
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut launch = variant::essence(&real.launch);
    launch.properties.extend(STOOD_IN_FOR.split(' ').map(|name| (name.into(), STAND_IN.into())));
    let options = Options { tiers: Tiers::Interpreter, enable_preview: options.enable_preview, ..Options::default() };
    let jdk = JDK.get_or_init(|| Jdk { class_path: real.class_path.without_extras(), launch, ..*real });
    // SAFETY: there is no other thread.
    unsafe { libc::clearenv() };
    let maker = Maker::begin()?;
    Vm::create_for_image(options, executor, jdk).map_err(io::Error::other)?;
    let make = |env: &mut Env<'_>| {
        let filled = env.scope(|env| fill(env, recipe));
        let (mut notes, excluded) = filled.map_err(|thrown| io::Error::other(boot::describe(env, thrown)))?;
        if let Some(method) = Class::all(env).into_iter().flat_map(Class::methods).find(|it| keeps_c_state(it)) {
            return Err(io::Error::other(format!("{method} has been called")));
        }
        notes.extend([&[0], recipe].concat());
        let belongs_to_process = |object: Raw<'_>| {
            let is_bytes = object.class().component() == Some(Class::primitive(Kind::Byte));
            (is_bytes && memchr::memmem::find(object.elements(), STAND_IN.as_bytes()).is_some())
                || excluded.iter().any(|class| object.class().is_subtype_of(class))
        };
        maker.write(env, notes, belongs_to_process, out)
    };
    // SAFETY: the thread has just been attached.
    unsafe { threads::attach_current().run(make) }
}

/// Unlinks a method from its C function, and returns whether that could have left something that a run would lack.
fn keeps_c_state(method: &ijen_runtime::Method) -> bool {
    let was_linked = method.existing_state().is_some_and(|state| state.native_address.swap(0, Relaxed) != 0);
    let class = method.class();
    was_linked
        && class.is_initialized()
        && !matches!(class.name(), b"java/lang/System" | b"jdk/internal/util/SystemProps$Raw")
}

/// Returns the properties that the image has settled, and the classes that it must have no instances of.
fn fill(env: &mut Env<'_>, recipe: &[u8]) -> Result<(Vec<u8>, Vec<&'static Class>)> {
    boot::initialize(env)?;
    READY.lines().try_for_each(|name| KnownClass::new(name).initialize(env).map(drop))?;
    primer::prime(env)?;
    recipe::follow(env, recipe)?;
    let classes: Vec<_> = Loader::permanent().into_iter().flat_map(Loader::defined_classes).collect();
    let (settled, excluded) = (settled_properties(&classes), per_process::forget(env)?);
    classes.iter().try_for_each(|class| class.link(env))?;
    classes.iter().for_each(|class| resolve_among_loaded(env, class));
    Ok((settled, excluded))
}

/// The names that code may have looked up as properties and will not again, each between line ends.
fn settled_properties(classes: &[&'static Class]) -> Vec<u8> {
    let (mut names, rereading) = (vec![b'\n'], per_process::rereading_classes());
    for class in classes.iter().filter(|class| class.is_initialized() && !rereading.contains(class)) {
        let Some(image) = class.try_image() else { continue };
        for index in (1..image.constant_count()).filter(|&index| !class.link_state(index).is_empty()) {
            let is_name = |text: &[u8]| text.contains(&b'.') && text.iter().all(u8::is_ascii_graphic);
            if let Constant::String(text) = image.constant(index)
                && is_name(text)
                && !class.name().starts_with(b"jdk/internal/module/SystemModules")
            {
                names.extend([text, b"\n"].concat());
            }
        }
    }
    names
}
