//! Linking the call sites of lambdas to their classes, with no method handle in between.
//!
//! The library checks a site and generates its class. The VM adds a factory method to that, which becomes the site's
//! adapter, and keeps the class file in the cache. A later run that finds the same types there defines it at once.

use std::cell::Cell;
use std::sync::OnceLock;

use ijen_cache::hash_with;
use ijen_classfile::{Checks, ClassImage, Constant, descriptor};
use ijen_runtime::classes::Hidden;
use ijen_runtime::execution::Outcome;
use ijen_runtime::{Class, Definition, Env, KnownMethod, Method, Result, vm};

use super::linkage::Linked;

/// Of the name of a lambda's class. JDK 17 adds a number.
const SUFFIX: &[u8] = b"$$Lambda";
const FACTORY: &[u8] = b"get$Lambda";

#[derive(Clone, Copy)]
enum Spinning {
    For(&'static Class),
    Made(&'static Class),
}

thread_local! {
    static SPINNING: Cell<Option<Spinning>> = const { Cell::new(None) };
}

/// Reflection does not show it.
pub fn is_factory(method: &Method) -> bool {
    method.class().is_hidden() && method.name() == FACTORY && method.class().name().windows(8).any(|it| it == SUFFIX)
}

/// The static arguments of an `InvokeDynamic` entry, if it is for a lambda.
pub fn arguments(image: ClassImage<'_>, index: u16) -> Option<impl Iterator<Item = u16>> {
    let Constant::InvokeDynamic { bootstrap, .. } = image.constant(index) else { return None };
    let bootstrap = image.bootstrap_method(bootstrap);
    let Constant::MethodHandle { member, .. } = image.constant(bootstrap.handle) else { return None };
    (image.member_ref(member).class_name == b"java/lang/invoke/LambdaMetafactory").then_some(bootstrap.arguments)
}

/// A hash of all that the library's verdict depends on, if that means the same in another run. It must be resolved.
fn fingerprint(env: &mut Env<'_>, caller: &'static Class, index: u16) -> Result<Option<u64>> {
    let (image, mut classes) = (caller.image(), vec![caller]);
    let mut signatures = vec![image.descriptor_of(index)];
    for argument in arguments(image, index).into_iter().flatten() {
        match image.constant(argument) {
            Constant::MethodType(signature) => signatures.push(signature),
            Constant::MethodHandle { kind, member } if !kind.is_field() => {
                signatures.push(image.member_ref(member).descriptor);
                classes.push(caller.resolve_class(env, image.member_ref(member).class_index)?);
            }
            Constant::Class(_) => classes.push(caller.resolve_class(env, argument)?),
            Constant::Integer(_) => {}
            _ => return Ok(None),
        }
    }
    for signature in signatures {
        for field in descriptor::parameters(signature).chain([descriptor::return_type(signature)]) {
            classes.push(caller.loader().resolve_type(env, field)?);
        }
    }
    let add =
        |hash, class: &&Class| Some(hash_with(&Some(class.key()).filter(|it| it.is_lasting())?.0.to_le_bytes(), hash));
    Ok(classes.iter().try_fold(0, add))
}

/// Whether the program asks the library to treat its classes differently. Like the library, it looks once.
fn is_tuned(env: &mut Env<'_>) -> Result<bool> {
    const SETTINGS: [&str; 3] = [
        "jdk.internal.lambda.disableEagerInitialization",
        "jdk.internal.lambda.dumpProxyClasses",
        "jdk.invoke.LambdaMetafactory.dumpProxyClassFiles",
    ];
    static GET: KnownMethod =
        KnownMethod::new("java/lang/System", "getProperty", "(Ljava/lang/String;)Ljava/lang/String;");
    static ANSWER: OnceLock<bool> = OnceLock::new();
    if let Some(&answer) = ANSWER.get() {
        return Ok(answer);
    }
    let mut is_set = false;
    for name in SETTINGS {
        let name = env.new_string(name)?;
        is_set |= GET.call(env, &[name.into()])?.object().is_some();
    }
    Ok(*ANSWER.get_or_init(|| is_set))
}

/// Whether making an instance of a subtype could run Java code. If that fails, the library must be the one to say so.
pub fn may_run_initializer(class: &Class) -> bool {
    let has_initializer = |class: &&Class| class.methods().iter().any(|method| method.name() == b"<clinit>");
    class.all_interfaces().iter().chain([&class]).any(has_initializer)
}

/// `bootstrap` has the library link the site, whose static arguments have been resolved.
pub fn link<'s>(
    env: &mut Env<'s>,
    caller: &'static Class,
    index: u16,
    bootstrap: impl FnOnce(&mut Env<'s>) -> Result<Linked<'s>>,
) -> Result<Linked<'s>> {
    if arguments(caller.image(), index).is_none() || is_tuned(env)? {
        return bootstrap(env);
    }
    let outcome = caller.content_hash().map(|hash| Outcome::Lambda(hash, index));
    let stored = outcome.zip(fingerprint(env, caller, index)?.map(u64::to_le_bytes));
    let earlier =
        |(outcome, seal): (_, [u8; 8])| Some(vm().executor.recall_outcome(outcome)?.strip_prefix(&seal)?.to_vec());
    if let Some(bytes) = stored.and_then(earlier) {
        let hidden = Some(Hidden { nest_host: Some(caller.nest_host(env)?), class_data: None, is_strong: true });
        let (protection_domain, is_trusted) = (caller.protection_domain(env), false);
        let class = caller
            .loader()
            .define(env, Definition { bytes: bytes.into(), name: None, protection_domain, is_trusted, hidden })?;
        return adapter(env, class);
    }
    let outer = SPINNING.replace(Some(Spinning::For(caller.original())));
    let linked = bootstrap(env);
    let Some(Spinning::Made(class)) = SPINNING.replace(outer).filter(|_| linked.is_ok()) else { return linked };
    if let Some((outcome, seal)) = stored.filter(|_| !class.is_trusted() && !may_run_initializer(class)) {
        vm().executor.note_outcome(outcome, [&seal, class.image().bytes()].concat());
    }
    adapter(env, class)
}

fn adapter<'s>(env: &mut Env<'s>, class: &'static Class) -> Result<Linked<'s>> {
    static IDENTITY: KnownMethod =
        KnownMethod::new("java/util/Objects", "requireNonNull", "(Ljava/lang/Object;)Ljava/lang/Object;");
    let factory = class.methods().last().expect("it has been given a factory");
    class.initialize(env)?;
    if factory.argument_slots() > 0 {
        return Ok((factory, None));
    }
    // A lambda that captures nothing is the same object each time.
    Ok((IDENTITY.resolve(env)?, env.call(factory, &[])?.object()))
}

/// Defines a class for a `Lookup` on `host`, with a factory if it is the one that [`link`] is waiting for.
pub fn define(
    env: &mut Env<'_>,
    host: &'static Class,
    mut definition: Definition<'_>,
    define: impl FnOnce(&mut Env<'_>, Definition<'_>) -> Result<&'static Class>,
) -> Result<&'static Class> {
    let is_awaited = matches!(SPINNING.get(), Some(Spinning::For(caller)) if caller == host)
        && definition.name.is_some_and(|name| name.windows(8).any(|it| it == SUFFIX))
        && definition.hidden.is_some_and(|it| it.is_strong && it.nest_host.is_some() && it.class_data.is_none());
    let index = is_awaited.then(|| ijen_classfile::parse(&definition.bytes, Checks::Trusted).ok()).flatten();
    let Some(bytes) = index.and_then(|index| ClassImage::new(&definition.bytes, &index).with_factory(FACTORY)) else {
        return define(env, definition);
    };
    definition.bytes = bytes.into();
    define(env, definition).inspect(|&class| SPINNING.set(Some(Spinning::Made(class))))
}
