//! What goes into a boot image: a line for each part of the JDK that has been used.
//!
//! | Line | Stands for |
//! |---|---|
//! | `class NAME` | A class |
//! | `lambda CLASS METHOD BCI` | A call site |
//! | `lookup CLASS OTHER [METHOD]` | A type test or interface call on an instance of the class |

use ijen_classfile::bytecode::{self, Instruction, InvokeKind};
use ijen_classfile::descriptor;
use ijen_runtime::classes::Lookup;
use ijen_runtime::execution::Activation;
use ijen_runtime::{Class, Definition, Env, KnownMethod, Loader, Module, Obj, Package, Result, Value, vm};
use parking_lot::Mutex;

use crate::invoke::lambdas;
use crate::jdk;

static LINKED_SITES: Mutex<Vec<Activation>> = Mutex::new(Vec::new());

fn is_of_jdk(class: &Class) -> bool {
    let is_stored = |module| jdk().class_path.image.find_class(module, class.name()).is_some();
    class.is_trusted()
        && !class.is_hidden()
        && !class.is_array()
        && class.loader().is_permanent()
        && (class.is_read_in_place() || class.module().name().is_some_and(is_stored))
}

/// The interface of the lambda that an `invokedynamic` makes, if that is what it does.
fn lambda_interface(site: Activation) -> Option<&'static [u8]> {
    let (image, code) = (site.method.class().image(), site.method.code()?);
    let (Instruction::Invoke(InvokeKind::Dynamic, index), _) = bytecode::decode(code.bytecode(), site.bci) else {
        return None;
    };
    lambdas::arguments(image, index)
        .and_then(|_| descriptor::class_name(descriptor::return_type(image.descriptor_of(index))))
}

pub fn note_call_site(site: Activation) {
    let class = site.method.class();
    if class.is_trusted() && !class.is_unloadable() && lambda_interface(site).is_some() {
        LINKED_SITES.lock().push(site);
    }
}

fn line(words: &[&[u8]], numbers: &[u32]) -> Vec<u8> {
    let numbers = numbers.iter().flat_map(|number| format!(" {number}").into_bytes());
    words.join(&b' ').into_iter().chain(numbers).chain([b'\n']).collect()
}

/// The lines for the classes and lambdas that this run has added to an image whose loaders had defined so many classes.
pub fn news(in_image: &[(&'static Loader, usize)]) -> Vec<Vec<u8>> {
    let skipped = |loader| in_image.iter().find(|entry| entry.0 == loader).map_or(0, |entry| entry.1);
    let classes = Loader::permanent().into_iter().flat_map(|loader| loader.defined_after(skipped(loader)));
    let classes = classes.filter(|class| is_of_jdk(class)).map(|class| line(&[b"class", class.name()], &[]));
    let sites = LINKED_SITES.lock();
    let lambdas = sites.iter().filter(|site| is_of_jdk(site.method.class()));
    let lambda =
        |site: &Activation| line(&[b"lambda", site.method.class().name()], &[site.method.position().into(), site.bci]);
    classes.chain(lambdas.map(lambda)).collect()
}

/// `old` with `news`, and with all lookups as they are now.
pub fn extended(old: &[u8], news: Vec<Vec<u8>>) -> Vec<u8> {
    let kept = old.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"lookup"));
    let mut recipe: Vec<u8> = kept.chain(news.iter().map(Vec::as_slice)).flatten().copied().collect();
    for class in Loader::permanent().into_iter().flat_map(Loader::defined_classes) {
        let lookups = Some(class.lookups()).filter(|lookups| !lookups.is_empty() && is_of_jdk(class));
        for lookup in lookups.into_iter().flatten() {
            let (other, position) = match lookup {
                Lookup::Supertype(other) => (other, None),
                Lookup::Method(method) => (method.class(), Some(method.position().into())),
            };
            if is_of_jdk(other) {
                recipe.extend(line(&[b"lookup", class.name(), other.name()], position.as_slice()));
            }
        }
    }
    recipe
}

pub fn follow(env: &mut Env<'_>, recipe: &[u8]) -> Result<()> {
    let lines = || std::str::from_utf8(recipe).unwrap_or_default().lines().map(|it| it.split(' ').collect::<Vec<_>>());
    // The classes must be there before a loader is asked for one, or it would open the JDK's file for itself.
    lines()
        .filter(|words| words[0] == "class")
        .try_for_each(|words| env.scope(|env| load(env, words[1].as_bytes()).map(drop)))?;
    lines().filter(|words| words[0] != "class").try_for_each(|words| env.scope(|env| link(env, &words)))
}

fn link(env: &mut Env<'_>, words: &[&str]) -> Result<()> {
    let number = |word: &str| word.parse::<u32>().expect("the recipe is intact");
    let method = |class: &'static Class, position| &class.methods()[number(position) as usize];
    let Some(class) = load(env, words[1].as_bytes())? else { return Ok(()) };
    class.link(env)?;
    if let ["lambda", _, position, bci] = *words {
        return link_lambda(env, Activation { method: method(class, position), bci: number(bci) });
    }
    if let Some(other) = load(env, words[2].as_bytes())? {
        class
            .look_up(words.get(3).map_or(Lookup::Supertype(other), |position| Lookup::Method(method(other, position))));
    }
    Ok(())
}

fn link_lambda(env: &mut Env<'_>, site: Activation) -> Result<()> {
    match lambda_interface(site).map(|name| load(env, name)).transpose()?.flatten() {
        Some(interface) if !lambdas::may_run_initializer(interface) => {
            site.method.link_call_site(env, site.bci).map(drop)
        }
        _ => Ok(()),
    }
}

/// Defines a class of the JDK as its loader would.
fn load(env: &mut Env<'_>, name: &[u8]) -> Result<Option<&'static Class>> {
    static NAME_PACKAGE: KnownMethod = KnownMethod::new(
        "java/lang/ClassLoader",
        "postDefineClass",
        "(Ljava/lang/Class;Ljava/security/ProtectionDomain;)V",
    );
    let packages = Loader::permanent().into_iter().filter_map(|loader| loader.existing_package(Package::name_of(name)));
    let Some(module) = packages.map(Package::module).find(|module| module.name().is_some()) else { return Ok(None) };
    let (loader, Some(object)) = (module.loader(), module.loader().object(env)) else {
        return vm().boot_loader.load(env, name);
    };
    if let Some(class) = loader.find_loaded(name) {
        return Ok(Some(class));
    }
    let Some(bytes) = module.name().and_then(|module| jdk().class_path.find_in_module(module, name)) else {
        return Ok(None);
    };
    let index = ijen_classfile::parse(&bytes, ijen_classfile::Checks::Trusted).expect("it has been loaded before");
    let image = ijen_classfile::ClassImage::new(&bytes, &index);
    image.interface_names().chain(image.super_name()).try_for_each(|supertype| load(env, supertype).map(drop))?;
    let protection_domain = Some(protection_domain(env, object, module)?);
    let class = loader
        .define(env, Definition { bytes, name: Some(name), protection_domain, is_trusted: true, hidden: None })?;
    NAME_PACKAGE.call(env, &[object.into(), class.mirror(env).into(), protection_domain.into()]).map(|_| Some(class))
}

fn protection_domain<'s>(env: &mut Env<'s>, loader: Obj<'_>, module: &Module) -> Result<Obj<'s>> {
    static URL: KnownMethod = KnownMethod::new("java/net/URL", "<init>", "(Ljava/lang/String;)V");
    static SOURCE: KnownMethod =
        KnownMethod::new("java/security/CodeSource", "<init>", "(Ljava/net/URL;[Ljava/security/CodeSigner;)V");
    static DOMAIN: KnownMethod = KnownMethod::new(
        "java/security/SecureClassLoader",
        "getProtectionDomain",
        "(Ljava/security/CodeSource;)Ljava/security/ProtectionDomain;",
    );
    let location = env.new_string(&**module.location.get().expect("the JDK's modules have locations"))?;
    let url = URL.construct(env, &[location.into()])?;
    let source = SOURCE.construct(env, &[url.into(), Value::Object(None)])?;
    let domain = DOMAIN.call(env, &[loader.into(), source.into()])?.object();
    env.non_null(domain)
}
