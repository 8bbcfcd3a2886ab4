//! Class loaders, and finding classes through them (JVMS 5.3).

use std::hash::BuildHasher;
use std::sync::OnceLock;

use foldhash::fast::FixedState;
use hashbrown::{HashMap, HashTable};
use ijen_classfile::{Kind, descriptor, mutf8};
use parking_lot::{Mutex, RwLock};

use super::supertypes::Derivations;
use super::{Class, Module, Package};
use crate::{Env, Exception, Global, KnownField, KnownMethod, Obj, Raw, Reference, Result, Text, vm};

const NAME: &str = "java/lang/ClassLoader";
static VM_LOADER: KnownField<usize> = KnownField::new(NAME, "vmLoader");
static KEPT: KnownField<Reference> = KnownField::new(NAME, "vmKeptLoaders");
static PARALLEL_LOCK_MAP: KnownField<Reference> = KnownField::new(NAME, "parallelLockMap");
static NAME_AND_ID: KnownField<Reference> = KnownField::new(NAME, "nameAndId");
static PARENT: KnownField<Reference> = KnownField::new(NAME, "parent");
static LOAD_CLASS: KnownMethod = KnownMethod::new(NAME, "loadClass", "(Ljava/lang/String;)Ljava/lang/Class;");

pub struct Loader {
    /// `None` for the bootstrap loader.
    object: Option<Global>,
    /// Whether it is one of the JDK's three, which last as long as the VM. The root of any other is weak.
    is_permanent: bool,
    /// The loaders that it keeps alive.
    kept: Mutex<Vec<&'static Loader>>,
    modules: Mutex<Vec<&'static Module>>,
    /// The classes for which this is an initiating loader.
    initiated: RwLock<HashTable<&'static Class>>,
    pub(super) derivations: Mutex<Derivations>,
    defined: Mutex<Vec<&'static Class>>,
    packages: Mutex<HashMap<&'static [u8], &'static Package, FixedState>>,
    unnamed_module: OnceLock<&'static Module>,
}

impl PartialEq for Loader {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

pub(super) fn name_hash(name: &[u8]) -> u64 {
    FixedState::default().hash_one(name)
}

impl Loader {
    fn new(object: Option<Global>, is_permanent: bool) -> &'static Self {
        Box::leak(Box::new(Self {
            object,
            is_permanent,
            kept: Mutex::default(),
            modules: Mutex::default(),
            initiated: RwLock::default(),
            derivations: Mutex::default(),
            defined: Mutex::default(),
            packages: Mutex::default(),
            unnamed_module: OnceLock::new(),
        }))
    }

    pub(crate) fn bootstrap() -> &'static Self {
        Self::new(None, true)
    }

    /// The loader of a `java.lang.ClassLoader`; for null, the bootstrap loader.
    pub fn of(object: Option<Raw<'_>>) -> &'static Self {
        static CREATION: Mutex<()> = Mutex::new(());
        let Some(object) = object else { return vm().boot_loader };
        // SAFETY: only this function sets the field.
        let existing = || unsafe { (VM_LOADER.get_raw(object) as *const Self).as_ref() };
        existing().unwrap_or_else(|| {
            let _only_thread = CREATION.lock();
            existing().unwrap_or_else(|| {
                let is_permanent = object.class().loader().is_bootstrap()
                    && object.class().name().starts_with(b"jdk/internal/loader/ClassLoaders$");
                let roots = if is_permanent { &vm().globals } else { &vm().weak_globals };
                let loader = Self::new(Some(roots.insert(object)), is_permanent);
                super::unload::register_loader(loader);
                VM_LOADER.set_raw(object, std::ptr::from_ref(loader) as usize);
                loader
            })
        })
    }

    /// Those of the JDK's three that exist, the bootstrap loader first.
    pub fn permanent() -> Vec<&'static Self> {
        [vm().boot_loader].into_iter().chain(super::unload::permanent_loaders()).collect()
    }

    pub fn is_bootstrap(&self) -> bool {
        self.object.is_none()
    }

    pub fn is_permanent(&self) -> bool {
        self.is_permanent
    }

    pub(crate) fn is_dead(&self, env: &Env<'_>) -> bool {
        !self.is_permanent && self.raw_object(env).is_none()
    }

    pub fn is_bootstrap_or_platform(&self, env: &Env<'_>) -> bool {
        self.raw_object(env).is_none_or(|object| {
            object.class().loader().is_bootstrap()
                && object.class().name() == b"jdk/internal/loader/ClassLoaders$PlatformClassLoader"
        })
    }

    pub fn raw_object<'e>(&self, env: &'e Env<'_>) -> Option<Raw<'e>> {
        self.object?.raw(env)
    }

    pub fn object<'s>(&self, env: &Env<'s>) -> Option<Obj<'s>> {
        self.object?.get(env)
    }

    pub(crate) fn parent(&self, env: &Env<'_>) -> &'static Self {
        Self::of(self.raw_object(env).and_then(|object| PARENT.get_raw(object)))
    }

    /// As messages name it: `'app'`, or its class and identity hash.
    pub fn describe(&self, env: &Env<'_>) -> String {
        let Some(object) = self.raw_object(env) else { return "'bootstrap'".into() };
        NAME_AND_ID.get_raw(object).map_or_else(|| object.class().to_string(), |name| Text::of(name).to_string())
    }

    pub fn unnamed_module(&'static self) -> &'static Module {
        self.unnamed_module.get_or_init(|| Module::new(self, None, true))
    }

    /// The package with this name in internal form, if it has been used or given to a module.
    pub fn existing_package(&self, name: &[u8]) -> Option<&'static Package> {
        self.packages.lock().get(name).copied()
    }

    pub fn package(&'static self, name: &[u8]) -> &'static Package {
        let mut packages = self.packages.lock();
        packages.get(name).copied().unwrap_or_else(|| {
            let package = Package::new(self, name);
            packages.insert(package.name(), package);
            package
        })
    }

    pub fn package_of(&'static self, class: &[u8]) -> &'static Package {
        self.package(Package::name_of(class))
    }

    pub fn packages(&self) -> Vec<&'static Package> {
        self.packages.lock().values().copied().collect()
    }

    /// The classes that it has defined, hidden and array classes included.
    pub fn defined_classes(&self) -> Vec<&'static Class> {
        self.defined.lock().clone()
    }

    /// The classes that it has defined, but for the first `skipped`.
    pub fn defined_after(&self, skipped: usize) -> Vec<&'static Class> {
        self.defined.lock()[skipped..].to_vec()
    }

    /// An empty table points into the executable, which a boot image must not.
    pub(crate) fn allocate_tables(&self) {
        self.initiated.write().reserve(1, |class| class.name_hash());
        self.derivations.lock().reserve(1);
        self.packages.lock().reserve(1);
    }

    pub(super) fn add_defined(&self, class: &'static Class) {
        self.defined.lock().push(class);
    }

    /// The class that this loader has been recorded as an initiating loader of.
    pub fn find_loaded(&self, name: &[u8]) -> Option<&'static Class> {
        self.initiated.read().find(name_hash(name), |class| class.name() == name).copied()
    }

    /// As [`Self::find_loaded`], by [`Class::name_hash`].
    pub fn find_by_name_hash(&self, hash: u64) -> Option<&'static Class> {
        self.initiated.read().find(hash, |class| class.name_hash() == hash).copied()
    }

    /// Records this as an initiating loader of `class`, and returns the class that now has its name here.
    pub(super) fn record(&'static self, env: &mut Env<'_>, class: &'static Class) -> Result<&'static Class> {
        self.keep_alive(env, class.loader())?;
        vm().executor.class_named(env, self, class);
        let recorded = crate::linking::constraints::checked_record(env, self, class, || {
            let (hash, is_same) = (class.name_hash(), |other: &&Class| other.name() == class.name());
            *self.initiated.write().entry(hash, is_same, |class| class.name_hash()).or_insert(class).get()
        })?;
        // Again, for code that was installed in between.
        vm().executor.class_named(env, self, recorded);
        Ok(recorded)
    }

    fn keep_alive(&'static self, env: &mut Env<'_>, other: &'static Self) -> Result<()> {
        if other == self || other.is_permanent || self.kept.lock().contains(&other) {
            return Ok(());
        }
        // A list of pairs in the heap, so that two loaders that keep each other can still die.
        let (other_object, pair) = (other.object(env), env.new_array_of(Class::primitive(Kind::Reference), 2)?);
        pair.set_element(env, 0, other_object);
        let mut kept = self.kept.lock();
        let (pair, object) = (pair.raw(env), self.raw_object(env).expect("the bootstrap loader needs no other"));
        pair.set_element(1, KEPT.get_raw(object));
        KEPT.set_raw(object, Some(pair));
        kept.push(other);
        Ok(())
    }

    pub(super) fn add_module(&self, module: &'static Module) {
        self.modules.lock().push(module);
    }

    pub(super) fn forget_unloaded_classes(&self) {
        self.defined.lock().retain(|class| !class.is_unloaded());
    }

    pub(super) fn forget_dead_modules(&self, env: &Env<'_>) {
        self.modules.lock().iter().for_each(|module| module.forget_dead(env));
        self.packages.lock().values().for_each(|package| package.forget_dead(env));
    }

    /// # Safety
    /// The loader must be dead, and nothing may refer to it, its modules or its packages.
    pub(super) unsafe fn free(&'static self) {
        // SAFETY: all three kinds came from boxes, and the roots of a loader that can die are weak.
        unsafe {
            let loader = Box::from_raw(std::ptr::from_ref(self).cast_mut());
            let modules = loader.modules.into_inner();
            let roots = modules.iter().filter_map(|module| module.root()).chain(loader.object);
            roots.for_each(|root| vm().weak_globals.delete(root));
            modules.into_iter().for_each(|module| drop(Box::from_raw(std::ptr::from_ref(module).cast_mut())));
            let packages: Vec<_> = loader.packages.into_inner().into_values().collect();
            packages.into_iter().for_each(|package| drop(Box::from_raw(std::ptr::from_ref(package).cast_mut())));
        }
    }

    /// Loads a class or array class. If there is none, the bootstrap loader gives `None` and others usually throw
    /// `ClassNotFoundException`.
    pub fn load(&'static self, env: &mut Env<'_>, name: &[u8]) -> Result<Option<&'static Class>> {
        if let [b'[', component @ ..] = name {
            if !descriptor::is_valid_field(name) {
                return Ok(None);
            }
            let component = match descriptor::class_name(component) {
                Some(name) => self.load(env, name)?,
                None => Some(Class::primitive(Kind::of(component))),
            };
            return component.map(|component| component.array_class(env)).transpose();
        }
        if let Some(class) = self.find_loaded(name) {
            return Ok(Some(class));
        }
        if !self.is_bootstrap() && env.thread().is_quiet.get() {
            // The JDK's loaders leave the packages of a module to that module's loader.
            let inherited = vm().boot_loader.find_loaded(name).filter(|class| class.module().name().is_some());
            return inherited.filter(|_| self.is_permanent).map(Some).ok_or_else(|| env.give_up());
        }
        env.scope(|env| match self.object(env) {
            None => {
                let Some(definition) = vm().library.find_boot_class(name) else { return Ok(None) };
                Ok(Some(self.try_define(env, definition)?.unwrap_or_else(|raced| raced)))
            }
            Some(object) if PARALLEL_LOCK_MAP.get_raw(object.raw(env)).is_some() => {
                self.follow_derivation(env, name)?;
                self.call_load_class(env, object, name)
            }
            Some(object) => env.synchronized(object, |env| self.call_load_class(env, object, name)),
        })
    }

    fn call_load_class(
        &'static self,
        env: &mut Env<'_>,
        object: Obj<'_>,
        name: &[u8],
    ) -> Result<Option<&'static Class>> {
        if let Some(class) = self.find_loaded(name) {
            return Ok(Some(class));
        }
        let dotted: Vec<u8> = name.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect();
        let argument = env.new_string(Text::from_mutf8(&dotted))?;
        let mirror = LOAD_CLASS.call(env, &[object.into(), argument.into()])?.object();
        let class = mirror.and_then(|mirror| mirror.raw(env).mirrored());
        class
            .filter(|class| class.name() == name && !class.is_primitive())
            .map(|class| self.record(env, class))
            .transpose()
    }

    /// Loads a class that must exist: a missing one is a `NoClassDefFoundError`.
    pub fn resolve(&'static self, env: &mut Env<'_>, name: &[u8]) -> Result<&'static Class> {
        match self.load(env, name) {
            Ok(Some(class)) => Ok(class),
            Ok(None) => Err(env.throw(Exception::NoClassDefFound, mutf8::to_str(name))),
            Err(thrown) if env.is_pending(Exception::ClassNotFound.class()) => {
                let cause = env.catch(thrown);
                Err(env.throw_caused(Exception::NoClassDefFound, mutf8::to_str(name), cause))
            }
            Err(thrown) => Err(thrown),
        }
    }

    /// The class of a field descriptor or `V`.
    pub fn resolve_type(&'static self, env: &mut Env<'_>, field: &[u8]) -> Result<&'static Class> {
        descriptor::class_name(field)
            .map_or_else(|| Ok(Class::primitive(Kind::of(field))), |name| self.resolve(env, name))
    }
}
