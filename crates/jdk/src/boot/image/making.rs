//! Booting the JDK for an image, in a process that does nothing else.

use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;

use ijen_classfile::{Constant, Kind};
use ijen_runtime::image::{Maker, resolve_among_loaded};
use ijen_runtime::{Class, Env, Executor, Loader, Options, Raw, Result, Tiers, Vm, vm};

use super::{Notes, per_process, primer, recipe, variant};
use crate::{JDK, Jdk, boot, threads};

/// The value of each property that would tell of the user or the process. It must be gone from the image in the end.
const STAND_IN: &str = "/no-image-holds-this";
const STOOD_IN_FOR: &str = "java.class.path java.io.tmpdir java.library.path os.version user.dir user.home user.name \
                            user.language user.country user.script user.variant line.separator";

/// These cannot have a stand-in, so no code that stays initialised may name them.
const ENCODINGS: &str = "file.encoding native.encoding stderr.encoding stdin.encoding stdout.encoding sun.jnu.encoding";

/// The classes that launching from a JAR file initialises, without those whose initialisers read a property, start a
/// thread or load a library.
const READY: &str = include_str!("ready.txt");

pub fn make(
    real: &Jdk,
    options: &Options,
    executor: &'static dyn Executor,
    recipe: &[u8],
    out: &mut (dyn Write + Send),
) -> io::Result<()> {
    let mut launch = variant::essence(&real.launch);
    launch.properties.extend(STOOD_IN_FOR.split(' ').map(|name| (name.into(), STAND_IN.into())));
    let options = Options {
        tiers: Tiers::Interpreter,
        release: options.release,
        enable_preview: options.enable_preview,
        ..Options::default()
    };
    let jdk = JDK.get_or_init(|| Jdk { class_path: real.class_path.without_extras(), launch, ..*real });
    // SAFETY: there is no other thread.
    unsafe { libc::clearenv() };
    // Padding in the image is copied from the stack, and this thread's has held the command line.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, || {
            let maker = Maker::begin()?;
            Vm::create_for_image(options, executor, jdk).map_err(io::Error::other)?;
            // SAFETY: the thread has just been attached.
            unsafe { threads::attach_current().run(|env| fill_and_write(env, maker, recipe, out)) }
        })?;
        thread.join().expect("a panic ends the process")
    })
}

fn fill_and_write(env: &mut Env<'_>, maker: Maker, recipe: &[u8], out: &mut dyn Write) -> io::Result<()> {
    let refuse = |why: String| Err(io::Error::other(why));
    let failed = |env: &mut Env<'_>, thrown| io::Error::other(boot::describe(env, thrown));
    env.scope(boot::initialize).map_err(|thrown| failed(env, thrown))?;
    let environment = per_process::hide_environment(env);
    env.scope(|env| fill(env, recipe)).map_err(|thrown| failed(env, thrown))?;
    if let Some(class) = environment.iter().find(|class| class.is_initialized()) {
        return refuse(format!("{class} has been used"));
    }
    let classes: Vec<_> = Loader::permanent().into_iter().flat_map(Loader::defined_classes).collect();
    let notes = Notes { settled_properties: &settled_properties(&classes), recipe };
    if let Some(name) = STOOD_IN_FOR.split(' ').chain(ENCODINGS.split(' ')).find(|name| notes.settles(name.as_bytes()))
    {
        return refuse(format!("{name} has been read"));
    }
    let excluded = env.scope(|env| seal(env, &classes)).map_err(|thrown| failed(env, thrown))?;
    for method in classes.iter().flat_map(|class| class.methods()) {
        let has_called_c = method.existing_state().is_some_and(|state| state.native_address.swap(0, Relaxed) != 0);
        if has_called_c && !per_process::calls_c_anew(method.class()) {
            return refuse(format!("{method} has been called"));
        }
    }
    let belongs_to_process = |object: Raw<'_>| {
        let is_bytes = object.class().component() == Some(Class::primitive(Kind::Byte));
        (is_bytes && memchr::memmem::find(object.elements(), STAND_IN.as_bytes()).is_some())
            || excluded.iter().any(|class| object.class().is_subtype_of(class))
    };
    maker.write(env, notes.to_bytes(), belongs_to_process, out)
}

fn fill(env: &mut Env<'_>, recipe: &[u8]) -> Result<()> {
    for name in READY.lines() {
        // An older release may lack it.
        vm().boot_loader.load(env, name.as_bytes())?.into_iter().try_for_each(|class| class.initialize(env))?;
    }
    primer::prime(env)?;
    recipe::follow(env, recipe)
}

/// Runs the last Java code. Returns the classes that the image must have no instances of.
fn seal(env: &mut Env<'_>, classes: &[&'static Class]) -> Result<Vec<&'static Class>> {
    let excluded = per_process::forget(env)?;
    classes.iter().try_for_each(|class| class.link(env))?;
    classes.iter().for_each(|class| resolve_among_loaded(env, class));
    Ok(excluded)
}

/// The names that code may have looked up as properties and will not again, each between line ends.
fn settled_properties(classes: &[&'static Class]) -> Vec<u8> {
    const MODULE_LISTS: [&str; 2] = ["jdk/internal/module/SystemModules", "jdk/internal/module/ModuleLoaderMap"];
    let (mut names, rereading) = (vec![b'\n'], per_process::rereading_classes());
    for class in classes.iter().filter(|class| class.is_initialized() && !rereading.contains(class)) {
        let Some(image) = class.try_image() else { continue };
        for index in (1..image.constant_count()).filter(|&index| !class.link_state(index).is_empty()) {
            let is_name = |text: &[u8]| text.contains(&b'.') && text.iter().all(u8::is_ascii_graphic);
            if let Constant::String(text) = image.constant(index)
                && is_name(text)
                && !MODULE_LISTS.iter().any(|start| class.name().starts_with(start.as_bytes()))
            {
                names.extend([text, b"\n"].concat());
            }
        }
    }
    names
}
