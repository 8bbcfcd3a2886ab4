//! Class loaders, and finding classes through them (JVMS 5.3).

use std::hash::BuildHasher;
use std::sync::OnceLock;

use foldhash::fast::FixedState;
use hashbrown::{HashMap, HashTable};
use ijen_classfile::{Kind, descriptor, mutf8};
use parking_lot::{Mutex, RwLock};

use super::{Class, Module, Package};
use crate::{Env, Exception, Global, KnownField, KnownMethod, Obj, Raw, Reference, Result, Text, vm};

const NAME: &str = "java/lang/ClassLoader";
static VM_LOADER: KnownField<usize> = KnownField::new(NAME, "vmLoader");
static PARALLEL_LOCK_MAP: KnownField<Reference> = KnownField::new(NAME, "parallelLockMap");
static NAME_AND_ID: KnownField<Reference> = KnownField::new(NAME, "nameAndId");
static LOAD_CLASS: KnownMethod = KnownMethod::new(NAME, "loadClass", "(Ljava/lang/String;)Ljava/lang/Class;");

pub struct Loader {
    /// `None` for the bootstrap loader.
    object: Option<Global>,
    /// The classes for which this is an initiating loader.
    initiated: RwLock<HashTable<&'static Class>>,
    defined: Mutex<Vec<&'static Class>>,
    packages: Mutex<HashMap<&'static [u8], &'static Package>>,
    unnamed_module: OnceLock<&'static Module>,
}

impl PartialEq for Loader {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

fn name_hash(name: &[u8]) -> u64 {
    FixedState::default().hash_one(name)
}

impl Loader {
    fn new(object: Option<Global>) -> &'static Self {
        Box::leak(Box::new(Self {
            object,
            initiated: RwLock::default(),
            defined: Mutex::default(),
            packages: Mutex::default(),
            unnamed_module: OnceLock::new(),
        }))
    }

    pub(crate) fn bootstrap() -> &'static Self {
        Self::new(None)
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
                let loader = Self::new(Some(vm().globals.insert(object)));
                VM_LOADER.set_raw(object, std::ptr::from_ref(loader) as usize);
                loader
            })
        })
    }

    pub fn is_bootstrap(&self) -> bool {
        self.object.is_none()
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

    pub(super) fn add_defined(&self, class: &'static Class) {
        self.defined.lock().push(class);
    }

    /// The class that this loader has been recorded as an initiating loader of.
    pub fn find_loaded(&self, name: &[u8]) -> Option<&'static Class> {
        self.initiated.read().find(name_hash(name), |class| class.name() == name).copied()
    }

    /// Records this as an initiating loader of `class`, and returns the class that now has its name here.
    pub(super) fn record(&'static self, env: &mut Env<'_>, class: &'static Class) -> Result<&'static Class> {
        crate::linking::constraints::checked_record(env, self, class, || {
            let (hash, is_same) = (name_hash(class.name()), |other: &&Class| other.name() == class.name());
            *self.initiated.write().entry(hash, is_same, |class| name_hash(class.name())).or_insert(class).get()
        })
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
        env.scope(|env| match self.object(env) {
            None => {
                let Some(definition) = vm().library.find_boot_class(name) else { return Ok(None) };
                Ok(Some(self.try_define(env, definition)?.unwrap_or_else(|raced| raced)))
            }
            Some(object) if PARALLEL_LOCK_MAP.get_raw(object.raw(env)).is_some() => {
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
