//! Run-time modules and packages (JVMS 5.3.6).

use std::fmt::Display;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use ijen_classfile::mutf8;
use parking_lot::RwLock;

use super::{Class, Loader};
use crate::{Env, Global, KnownField, Raw, Reference, vm};

static VM_MODULE: KnownField<usize> = KnownField::new("java/lang/Module", "vmModule");
static MODULE_LOADER: KnownField<Reference> = KnownField::new("java/lang/Module", "loader");
static UNNAMED_MODULE: KnownField<Reference> = KnownField::new("java/lang/ClassLoader", "unnamedModule");

/// Some modules, as those that one reads or exports to.
#[derive(Default)]
struct ModuleSet {
    has_all: AtomicBool,
    has_all_unnamed: AtomicBool,
    listed: RwLock<Vec<&'static Module>>,
}

impl ModuleSet {
    fn contains(&self, module: &Module) -> bool {
        self.has_all.load(Ordering::Acquire)
            || (module.name.is_none() && self.has_all_unnamed.load(Ordering::Acquire))
            || self.listed.read().contains(&module)
    }

    fn insert(&self, module: &'static Module) {
        if !self.contains(module) {
            self.listed.write().push(module);
        }
    }

    fn forget_dead(&self, env: &Env<'_>) {
        self.listed.write().retain(|module| !module.loader.is_dead(env));
    }
}

pub struct Module {
    name: Option<Box<str>>,
    loader: &'static Loader,
    is_open: bool,
    object: OnceLock<Global>,
    reads: ModuleSet,
    pub version: OnceLock<Box<str>>,
    pub location: OnceLock<Box<str>>,
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Module {
    pub fn new(loader: &'static Loader, name: Option<&str>, is_open: bool) -> &'static Self {
        let module = Box::leak(Box::new(Self {
            name: name.map(Into::into),
            loader,
            is_open,
            object: OnceLock::new(),
            reads: ModuleSet::default(),
            version: OnceLock::new(),
            location: OnceLock::new(),
        }));
        loader.add_module(module);
        module
    }

    pub(super) fn root(&self) -> Option<Global> {
        self.object.get().copied()
    }

    pub(super) fn forget_dead(&self, env: &Env<'_>) {
        self.reads.forget_dead(env);
    }

    /// It exists from the start, and has every package of the bootstrap loader until it is bound.
    pub fn java_base() -> &'static Self {
        vm().universe.java_base
    }

    /// The module of a `java.lang.Module`. One that has not been bound counts as unnamed.
    pub fn of(object: Raw<'_>) -> &'static Self {
        // SAFETY: only `bind` sets the field.
        unsafe { (VM_MODULE.get_raw(object) as *const Self).as_ref() }
            .unwrap_or_else(|| Loader::of(MODULE_LOADER.get_raw(object)).unnamed_module())
    }

    /// Joins this module to its `java.lang.Module`, and tells that to the classes already in it.
    pub fn bind(&'static self, env: &Env<'_>, object: Raw<'_>) {
        VM_MODULE.set_raw(object, std::ptr::from_ref(self) as usize);
        // The library ties each module to its loader.
        let roots = if self.loader.is_permanent() { &vm().globals } else { &vm().weak_globals };
        self.object.get_or_init(|| roots.insert(object));
        if self == Self::java_base() || self.name.is_none() {
            let classes = self.loader.defined_classes();
            classes.iter().filter(|class| class.module() == self).for_each(|class| class.refresh_mirror_module(env));
        }
    }

    pub fn is_bound(&self) -> bool {
        self.object.get().is_some()
    }

    pub fn raw_object<'e>(&self, env: &'e Env<'_>) -> Option<Raw<'e>> {
        match self.object.get() {
            Some(object) => object.raw(env),
            None => UNNAMED_MODULE.get_raw(self.loader.raw_object(env)?),
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn loader(&self) -> &'static Loader {
        self.loader
    }

    /// `None` stands for every unnamed module.
    pub fn add_reads(&self, other: Option<&'static Self>) {
        match other {
            Some(other) => self.reads.insert(other),
            None => self.reads.has_all_unnamed.store(true, Ordering::Release),
        }
    }

    pub fn reads(&self, other: &Self) -> bool {
        self.name.is_none() || self == other || other == Self::java_base() || self.reads.contains(other)
    }

    /// As messages name it: `module java.base`, or `unnamed module @0x...`.
    pub fn describe(&self, env: &Env<'_>) -> String {
        match &self.name {
            Some(name) => format!("module {name}"),
            None => format!("unnamed module @{:#010x}", self.raw_object(env).map_or(0, Raw::identity_hash)),
        }
    }
}

/// A run-time package: there is one for each name and defining loader.
pub struct Package {
    name: Box<[u8]>,
    pub(super) loader: &'static Loader,
    module: AtomicPtr<Module>,
    exports: ModuleSet,
}

impl PartialEq for Package {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Package {
    pub(super) fn new(loader: &'static Loader, name: &[u8]) -> &'static Self {
        let is_early = loader.is_bootstrap() && !Module::java_base().is_bound();
        let module = if is_early { Module::java_base() } else { loader.unnamed_module() };
        let module = AtomicPtr::new(std::ptr::from_ref(module).cast_mut());
        Box::leak(Box::new(Self { name: name.into(), loader, module, exports: ModuleSet::default() }))
    }

    /// The package part of a class's name.
    pub fn name_of(class: &[u8]) -> &[u8] {
        &class[..class.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
    }

    /// In internal form.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn external_name(&self) -> String {
        mutf8::to_str(&self.name).replace('/', ".")
    }

    pub fn loader(&self) -> &'static Loader {
        self.loader
    }

    pub fn module(&self) -> &'static Module {
        // SAFETY: the pointer always comes from a `&'static Module`.
        unsafe { &*self.module.load(Ordering::Acquire) }
    }

    pub fn set_module(&self, module: &'static Module) {
        self.module.store(std::ptr::from_ref(module).cast_mut(), Ordering::Release);
    }

    /// `None` stands for every module.
    pub fn export(&self, to: Option<&'static Module>) {
        match to {
            Some(module) => self.exports.insert(module),
            None => self.exports.has_all.store(true, Ordering::Release),
        }
    }

    pub(super) fn forget_dead(&self, env: &Env<'_>) {
        self.exports.forget_dead(env);
    }

    pub fn export_to_all_unnamed(&self) {
        self.exports.has_all_unnamed.store(true, Ordering::Release);
    }

    pub fn is_exported_to(&self, module: &Module) -> bool {
        self.module().is_open || self.exports.contains(module)
    }
}

fn place(env: &Env<'_>, package: &Package) -> String {
    let (module, loader) = (package.module(), package.loader().describe(env));
    let is_jdk = module.location.get().is_some_and(|location| location.starts_with("jrt:/"));
    match (module.name(), module.version.get()) {
        (Some(name), Some(version)) if !is_jdk => format!("module {name}@{version} of loader {loader}"),
        (Some(name), _) => format!("module {name} of loader {loader}"),
        (None, _) => format!("unnamed module of loader {loader}"),
    }
}

/// `a.B is in module a of loader 'app'`.
pub(crate) fn describe_place(env: &Env<'_>, class: &Class) -> String {
    format!("{class} is in {}", place(env, class.package()))
}

/// The same, with the parent of a loader that is not the JDK's: for errors that delegation can cause.
pub(crate) fn describe_lineage(env: &Env<'_>, class: &Class) -> String {
    let parent = (!class.loader().is_permanent()).then(|| class.loader().parent(env).describe(env));
    describe_place(env, class) + &parent.map(|parent| format!(", parent loader {parent}")).unwrap_or_default()
}

pub(crate) fn describe_places(env: &Env<'_>, first: &Class, second: &Class) -> String {
    describe_places_of(env, first, first.package(), second)
}

/// The same, for a first class that does not exist yet.
pub(crate) fn describe_places_of(env: &Env<'_>, first: impl Display, package: &Package, second: &Class) -> String {
    if package.module() == second.module() {
        format!("{first} and {second} are in {}", place(env, package))
    } else {
        format!("{first} is in {}; {}", place(env, package), describe_place(env, second))
    }
}
