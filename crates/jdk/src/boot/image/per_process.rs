//! What the library learns of its process as it boots: how that is kept out of an image, and learned again after one.
//!
//! `System.initPhase1` and `initPhase3` run in every process. Only the module system and what is the same everywhere
//! come from the image.

use ijen_runtime::{Class, Env, KnownClass, KnownField, KnownMethod, Reference, Result, Value, release, vm};

use crate::boot::{get_static, set_static};
use crate::jdk;
use crate::natives::system;

const LOADERS: &str = "jdk/internal/loader/ClassLoaders";
const CATALOG: &str = "jdk/internal/module/ServicesCatalog";
const BOOTSTRAP: &str = "jdk/internal/module/ModuleBootstrap";

/// Their initialisers read the environment, or set up the C side of native methods.
const INITIALIZED_ANEW: [&str; 12] = [
    "java/io/File",
    "java/io/FileDescriptor",
    "java/io/FileInputStream",
    "java/io/FileOutputStream",
    "java/io/UnixFileSystem",
    "java/lang/System$In",
    "java/lang/System$Out",
    "java/lang/Thread$ThreadIdentifiers",
    "java/lang/invoke/InnerClassLambdaMetafactory",
    LOADERS,
    "jdk/internal/misc/Signal",
    "jdk/internal/util/StaticProperty",
];

/// The classes whose code that reads properties runs in every process, each with the statics that it sets.
const RUN_AGAIN: [(&str, &str); 9] = [
    ("java/lang/ClassLoader", "scl"),
    ("java/lang/System", "in out err initialIn initialErr props lineSeparator notSupportedJnuEncoding"),
    ("java/lang/Terminator", "handler"),
    ("java/lang/VersionProps", ""),
    ("java/nio/charset/Charset", "defaultCharset"),
    ("jdk/internal/misc/VM", "initLevel savedProps directMemory pageAlignDirectMemory"),
    ("jdk/internal/reflect/ReflectionFactory", "config"),
    ("jdk/internal/util/SystemProps", "customTmpdir"),
    (BOOTSTRAP, ""),
];

/// No instance of these may be left.
const OF_THE_PROCESS: [&str; 4] =
    ["java/lang/Thread", "java/lang/ThreadGroup", "java/util/Properties", "java/util/Random"];

fn loaded<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<&'static Class> {
    names.into_iter().filter_map(|name| vm().boot_loader.find_loaded(name.as_bytes())).collect()
}

fn initialized_anew() -> Vec<&'static Class> {
    loaded(INITIALIZED_ANEW.into_iter().chain(release().initialized_anew.iter().copied()))
}

/// The classes that read properties in every process, as well as when an image is made.
pub fn rereading_classes() -> Vec<&'static Class> {
    [initialized_anew(), loaded(RUN_AGAIN.map(|entry| entry.0))].concat()
}

/// Whether each process calls the C functions of this class that an image has.
pub fn calls_c_anew(class: &Class) -> bool {
    !class.is_initialized() || matches!(class.name(), b"java/lang/System" | b"jdk/internal/util/SystemProps$Raw")
}

/// Undoes the classes through which code learns of the process, so that any use of one after boot shows.
pub fn hide_environment(env: &Env<'_>) -> Vec<&'static Class> {
    let classes = loaded(["java/io/File", "java/io/FileDescriptor", "jdk/internal/util/StaticProperty"]);
    ijen_runtime::image::forget_initialization(env, &classes);
    let charset = loaded(["java/nio/charset/Charset"]).into_iter().flat_map(Class::fields);
    charset.filter(|field| field.name() == b"defaultCharset").for_each(|field| field.clear_static(env));
    classes
}

/// Returns the classes of which an image must have no instances.
pub fn forget(env: &mut Env<'_>) -> Result<Vec<&'static Class>> {
    static CLASS_PATH: KnownField<Reference> = KnownField::new("jdk/internal/loader/BuiltinClassLoader", "ucp");
    static REMOVE: KnownMethod =
        KnownMethod::new("jdk/internal/loader/AbstractClassLoaderValue", "removeAll", "(Ljava/lang/ClassLoader;)V");
    // `ClassLoaders` has kept the three loaders for a VM with an archive, and gives them these two things again.
    let (loaders, catalog) = (KnownClass::new(LOADERS).load(env)?, KnownClass::new(CATALOG).load(env)?);
    let catalogs = get_static(env, catalog, "CLV", "Ljdk/internal/loader/ClassLoaderValue;");
    for (name, class) in [("BOOT_LOADER", "Boot"), ("PLATFORM_LOADER", "Platform"), ("APP_LOADER", "App")] {
        let loader = get_static(env, loaders, name, &format!("L{LOADERS}${class}ClassLoader;"));
        loader.object().inspect(|&loader| CLASS_PATH.set(env, loader, None));
        REMOVE.call(env, &[catalogs, loader])?;
    }
    for (class, names) in RUN_AGAIN.into_iter().chain(release().set_anew.iter().copied()) {
        let is_named = |name: &[u8]| names.split(' ').any(|it| it.as_bytes() == name);
        let fields = KnownClass::new(class).load(env)?.fields();
        fields.filter(|field| is_named(field.name())).for_each(|field| field.clear_static(env));
    }
    crate::threads::forget_groups();
    ijen_runtime::image::forget_initialization(env, &initialized_anew());
    Ok([initialized_anew(), loaded(OF_THE_PROCESS)].concat())
}

/// Sets the two constants of a process that belong to classes whose other statics must stay.
pub fn renew(env: &mut Env<'_>) -> Result<()> {
    let map = KnownClass::new("java/util/concurrent/ConcurrentHashMap").load(env)?;
    set_static(env, map, "NCPU", "I", system::available_processors().into());
    // It varies the order in which immutable sets and maps are iterated.
    let salt = ijen_cache::hash(&system::nano_time().to_le_bytes()) as u32;
    let collections = KnownClass::new("java/util/ImmutableCollections").load(env)?;
    set_static(env, collections, "SALT32L", "J", Value::Long(salt.into()));
    set_static(env, collections, "REVERSE", "Z", salt.is_multiple_of(2).into());
    Ok(())
}

/// Calls a static method whose result, which differs between releases, is of no use.
fn call_again(env: &mut Env<'_>, class: &'static Class, name: &str, arguments: &[Value<'_>]) -> Result<()> {
    let mut methods = class.methods().iter();
    let method = methods.find(|it| it.name() == name.as_bytes() && it.argument_kinds().count() == arguments.len());
    env.call(method.unwrap_or_else(|| ijen_runtime::fatal(format_args!("the JDK lacks {class}.{name}"))), arguments)
        .map(drop)
}

/// For a release whose `initPhase1` does not start them.
pub fn start_library_threads(env: &mut Env<'_>) -> Result<()> {
    let starters = loaded(release().thread_starters.iter().copied());
    starters.into_iter().try_for_each(|class| call_again(env, class, "<clinit>", &[]))
}

/// What `System.initPhase2` does with the command line, but for choosing and defining modules.
pub fn apply_module_options(env: &mut Env<'_>) -> Result<()> {
    static CONFIGURATION: KnownField<Reference> = KnownField::new("java/lang/ModuleLayer", "cf");
    static SET_LEVEL: KnownMethod = KnownMethod::new("jdk/internal/misc/VM", "initLevel", "(I)V");
    if super::variant::has_module_options(&jdk().launch) {
        let (bootstrap, system) =
            (KnownClass::new(BOOTSTRAP).load(env)?, KnownClass::new("java/lang/System").load(env)?);
        let layer = get_static(env, system, "bootLayer", "Ljava/lang/ModuleLayer;");
        let configuration = layer.object().and_then(|layer| CONFIGURATION.get(env, layer));
        let steps: [(&str, &[Value<'_>]); 6] = [
            ("<clinit>", &[]),
            ("addModules", &[]),
            ("checkIncubatingStatus", &[configuration.into()]),
            ("addExtraReads", &[layer]),
            ("addExtraExportsAndOpens", &[layer]),
            ("addEnableNativeAccess", &[layer]),
        ];
        steps.into_iter().try_for_each(|(name, arguments)| call_again(env, bootstrap, name, arguments))?;
    }
    SET_LEVEL.call(env, &[2.into()]).map(drop)
}
