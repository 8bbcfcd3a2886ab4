//! Stack traces.
//!
//! A throwable's `backtrace` is an `int[]`: whether the frame that threw is hidden, then a method and a bci for each
//! frame shown. Names and lines are looked up only when someone asks. If some of their classes could be unloaded, it is
//! an `Object[]` of that array and their mirrors.

use std::fmt::Write;
use std::ops::ControlFlow;

use ijen_classfile::{Kind, mutf8};
use ijen_runtime::execution::{Activation, Frames};
use ijen_runtime::{Class, Env, KnownClass, KnownField, Method, Obj, Raw, Reference, Result, World};
use smallvec::SmallVec;

use super::binding::natives;
use super::{class, stack_walker};
use crate::jdk;
use crate::objects::{self, interned};
use crate::threads::{self, continuations};

const NATIVE_LINE: i32 = -2;
const UNKNOWN_LINE: i32 = -1;

pub static BACKTRACE: KnownField<Reference> = KnownField::new("java/lang/Throwable", "backtrace");
static DEPTH: KnownField<i32> = KnownField::new("java/lang/Throwable", "depth");

const NAME: &str = "java/lang/StackTraceElement";
pub static ELEMENT: KnownClass = KnownClass::new(NAME);

natives! {
    b"java/lang/Throwable" => {
        b"fillInStackTrace" => fill_in,
    }
    b"java/lang/StackTraceElement" => {
        b"initStackTraceElements" => init_elements,
        b"initStackTraceElement" => |env: &mut Env, element: Obj, frame: Obj| {
            let activation = stack_walker::activation_of(frame.raw(env));
            init_element(env, element, activation)
        },
    }
}

pub fn is_shown(method: &Method) -> bool {
    jdk().launch.traces.shows_hidden_frames || !is_hidden(method)
}

/// Whether stack traces leave the method out by default.
pub fn is_hidden(method: &Method) -> bool {
    method.class().is_hidden()
        || method.has_jdk_annotation(b"Ljdk/internal/vm/annotation/Hidden;")
        || continuations::is_base_method(method)
}

fn fill_in<'s>(env: &mut Env<'s>, throwable: Obj<'s>) -> Result<Obj<'s>> {
    let (class, traces) = (throwable.class(env), &jdk().launch.traces);
    if !traces.is_recorded {
        return Ok(throwable);
    }
    let mut trace = SmallVec::<[u32; 128]>::from_slice(&[0]);
    let mut unloadable = SmallVec::<[&'static Class; 16]>::new();
    // The frames that are making the throwable are left out: first those with the one name, then the other.
    let mut makers: &[&[u8]] = &[b"fillInStackTrace", b"<init>"];
    let frames = if traces.shows_carrier_frames { env.frames() } else { env.own_frames() };
    frames.for_each_activation(|Activation { method, bci }| {
        while let [name, rest @ ..] = makers {
            if class.is_subtype_of(method.class()) && method.name() == *name {
                return ControlFlow::Continue(());
            }
            makers = rest;
        }
        if is_shown(method) {
            trace.extend([method.address(), bci]);
            if method.class().is_unloadable() && unloadable.last() != Some(&method.class()) {
                unloadable.push(method.class());
            }
        } else if trace.len() == 1 {
            trace[0] = 1;
        }
        if trace.len() / 2 < traces.max_depth { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    // A throwable without a trace is better than another one in its place.
    let backtrace = new_backtrace(env, &trace, &unloadable).map_err(|thrown| env.catch(thrown)).ok();
    BACKTRACE.set(env, throwable, backtrace);
    DEPTH.set(env, throwable, backtrace.map_or(0, |_| trace.len() as i32 / 2));
    Ok(throwable)
}

fn new_backtrace<'s>(env: &mut Env<'s>, trace: &[u32], unloadable: &[&'static Class]) -> Result<Obj<'s>> {
    let words = env.new_primitive_array(Kind::Int, trace)?;
    if unloadable.is_empty() {
        return Ok(words);
    }
    let holder = env.new_array_of(Class::primitive(Kind::Reference), 1 + unloadable.len() as i32)?;
    let kept = std::iter::once(words.raw(env)).chain(unloadable.iter().map(|class| class.raw_mirror(env)));
    kept.enumerate().for_each(|(index, object)| holder.raw(env).set_element(index, Some(object)));
    Ok(holder)
}

fn words(backtrace: Raw<'_>) -> &[u32] {
    let is_holder = backtrace.class().component().is_some_and(|component| !component.is_primitive());
    is_holder.then(|| backtrace.element(0)).flatten().unwrap_or(backtrace).elements()
}

fn activations(backtrace: Raw<'_>) -> impl Iterator<Item = Activation> {
    // SAFETY: `fill_in` stored the addresses of methods.
    let decode = |&[method, bci]: &[u32; 2]| Activation { method: unsafe { Method::at(method) }, bci };
    words(backtrace)[1..].as_chunks().0.iter().map(decode)
}

/// Where a throwable was made, unless that is hidden.
pub fn origin(throwable: Raw<'_>) -> Option<Activation> {
    BACKTRACE.get_raw(throwable).filter(|&trace| words(trace)[0] == 0).and_then(|it| activations(it).next())
}

fn visible(frames: Frames<'_>) -> Vec<Activation> {
    let mut stack = Vec::new();
    frames.for_each_activation(|activation| {
        stack.extend(Some(activation).filter(|activation| is_shown(activation.method)));
        if stack.len() < jdk().launch.traces.max_depth { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    stack
}

/// The stack of a `java.lang.Thread` that is alive and not unmounted. Its classes stay loaded for the scope of `env`.
pub fn of_thread(env: &Env<'_>, world: &World, thread: Raw<'_>) -> Option<Vec<Activation>> {
    let stack = visible(threads::frames(world, thread)?);
    keep_classes(env, &stack);
    Some(stack)
}

/// For the scope of `env`.
pub fn keep_classes(env: &Env<'_>, stack: &[Activation]) {
    let classes = stack.iter().map(|activation| activation.method.class());
    classes.filter(|class| class.is_unloadable()).for_each(|class| _ = class.mirror(env));
}

fn line(Activation { method, bci }: Activation) -> i32 {
    if method.access().is_native() {
        return NATIVE_LINE;
    }
    method.code().and_then(|code| code.line_at(bci)).map_or(UNKNOWN_LINE, i32::from)
}

pub fn init_elements(env: &mut Env<'_>, elements: Obj<'_>, backtrace: Obj<'_>) -> Result<()> {
    let stack: Vec<_> = activations(backtrace.raw(env)).take(elements.raw(env).length()).collect();
    stack.into_iter().enumerate().try_for_each(|(index, activation)| {
        env.scope(|env| {
            let element = env.non_null(elements.element(env, index))?;
            init_element(env, element, activation)
        })
    })
}

fn init_element(env: &mut Env<'_>, element: Obj<'_>, activation: Activation) -> Result<()> {
    static CLASS_OBJECT: KnownField<Reference> = KnownField::new(NAME, "declaringClassObject");
    static LOADER_NAME: KnownField<Reference> = KnownField::new(NAME, "classLoaderName");
    static MODULE_NAME: KnownField<Reference> = KnownField::new(NAME, "moduleName");
    static MODULE_VERSION: KnownField<Reference> = KnownField::new(NAME, "moduleVersion");
    static CLASS_NAME: KnownField<Reference> = KnownField::new(NAME, "declaringClass");
    static METHOD_NAME: KnownField<Reference> = KnownField::new(NAME, "methodName");
    static FILE_NAME: KnownField<Reference> = KnownField::new(NAME, "fileName");
    static LINE: KnownField<i32> = KnownField::new(NAME, "lineNumber");
    static NAME_OF_LOADER: KnownField<Reference> = KnownField::new("java/lang/ClassLoader", "name");
    let (class, module) = (activation.method.class(), activation.method.class().module());
    let references = [
        (&CLASS_OBJECT, Some(class.mirror(env))),
        (&LOADER_NAME, class.loader().object(env).and_then(|loader| NAME_OF_LOADER.get(env, loader))),
        (&MODULE_NAME, module.name().map(|name| env.intern_text(name)).transpose()?),
        (&MODULE_VERSION, module.version.get().map(|version| env.intern_text(&**version)).transpose()?),
        (&CLASS_NAME, Some(class::name(env, class)?)),
        (&METHOD_NAME, Some(interned(env, activation.method.name())?)),
        (&FILE_NAME, class.image().source_file().map(|name| interned(env, name)).transpose()?),
    ];
    references.into_iter().for_each(|(field, value)| field.set(env, element, value));
    LINE.set(env, element, line(activation));
    Ok(())
}

/// A `StackTraceElement[]`.
pub fn elements<'s>(env: &mut Env<'s>, stack: &[Activation]) -> Result<Obj<'s>> {
    objects::array(env, &ELEMENT, stack, |env, &activation| {
        let element = ELEMENT.allocate(env)?;
        init_element(env, element, activation).map(|()| element)
    })
}

/// Much as `printStackTrace` has it, for when the library cannot run.
pub fn describe(env: &Env<'_>, throwable: Obj<'_>) -> String {
    static CAUSE: KnownField<Reference> = KnownField::new("java/lang/Throwable", "cause");
    const MAX_CAUSES: usize = 16;
    let cause = |&throwable: &Obj<'_>| CAUSE.get(env, throwable).filter(|cause| !cause.is_same(env, throwable));
    let mut text = String::new();
    for throwable in std::iter::successors(Some(throwable), cause).take(MAX_CAUSES) {
        let (role, class) = (if text.is_empty() { "" } else { "Caused by: " }, throwable.class(env));
        let message = env.exception_message(throwable).map(|message| format!(": {message}")).unwrap_or_default();
        let _ = writeln!(text, "{role}{class}{message}");
        let stack = BACKTRACE.get_raw(throwable.raw(env)).into_iter().flat_map(activations);
        stack.for_each(|activation| write_line(&mut text, activation));
    }
    text
}

pub fn write_line(text: &mut String, activation: Activation) {
    let (class, name) = (activation.method.class(), mutf8::to_str(activation.method.name()));
    let file = mutf8::to_str(class.image().source_file().unwrap_or(b"Unknown Source"));
    let _ = match line(activation) {
        NATIVE_LINE => writeln!(text, "\tat {class}.{name}(Native Method)"),
        UNKNOWN_LINE => writeln!(text, "\tat {class}.{name}({file})"),
        line => writeln!(text, "\tat {class}.{name}({file}:{line})"),
    };
}
