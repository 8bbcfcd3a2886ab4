//! Classes and members of the JDK that the VM names. Each is a `static` that is looked up on first use.

use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use ijen_classfile::MemberKey;

use super::{Env, Obj, Primitive, Raw};
use crate::release::OlderMethod;
use crate::vm::fatal;
use crate::{Class, Exception, Method, Result, Value, release, vm};

/// A class of the bootstrap loader.
pub struct KnownClass {
    name: &'static str,
    class: OnceLock<&'static Class>,
}

impl KnownClass {
    pub const fn new(name: &'static str) -> Self {
        Self { name, class: OnceLock::new() }
    }

    /// The class, if it has been loaded. If not, no object is an instance of it.
    #[inline]
    pub fn if_loaded(&self) -> Option<&'static Class> {
        self.class.get().copied().or_else(|| {
            let class = vm().boot_loader.find_loaded(release().class_name(self.name).as_bytes())?;
            Some(*self.class.get_or_init(|| class))
        })
    }

    #[inline]
    pub fn load(&self, env: &mut Env<'_>) -> Result<&'static Class> {
        self.if_loaded().map_or_else(|| vm().boot_loader.resolve(env, self.name.as_bytes()), Ok)
    }

    pub fn initialize(&self, env: &mut Env<'_>) -> Result<&'static Class> {
        let class = self.load(env)?;
        class.initialize(env)?;
        Ok(class)
    }

    /// An instance on which no constructor has run.
    pub fn allocate<'s>(&self, env: &mut Env<'s>) -> Result<Obj<'s>> {
        let class = self.initialize(env)?;
        env.allocate_instance(class)
    }

    pub fn is(&self, class: &Class) -> bool {
        self.if_loaded().is_some_and(|known| known == class.original())
    }

    pub fn is_supertype_of(&self, class: &Class) -> bool {
        self.if_loaded().is_some_and(|known| class.is_subtype_of(known))
    }
}

/// The classes that several parts of the VM name.
pub mod classes {
    use super::KnownClass;

    pub static OBJECT: KnownClass = KnownClass::new("java/lang/Object");
    pub static CLASS: KnownClass = KnownClass::new("java/lang/Class");
    pub static STRING: KnownClass = KnownClass::new("java/lang/String");
    pub static THROWABLE: KnownClass = KnownClass::new("java/lang/Throwable");
    pub static ERROR: KnownClass = KnownClass::new("java/lang/Error");
    pub static LINKAGE_ERROR: KnownClass = KnownClass::new("java/lang/LinkageError");
    pub static CLONEABLE: KnownClass = KnownClass::new("java/lang/Cloneable");
    pub static SERIALIZABLE: KnownClass = KnownClass::new("java/io/Serializable");
}

/// The type of a [`KnownField`] that holds a reference.
pub enum Reference {}

/// An instance field, declared or added by the VM, of a class of the bootstrap loader. A `boolean` is a `u8`.
pub struct KnownField<T> {
    class: KnownClass,
    name: &'static str,
    offset: AtomicU32,
    marker: PhantomData<fn() -> T>,
}

impl<T> KnownField<T> {
    pub const fn new(class: &'static str, name: &'static str) -> Self {
        Self { class: KnownClass::new(class), name, offset: AtomicU32::new(0), marker: PhantomData }
    }

    /// The field's offset. Its class must have been loaded.
    #[inline]
    pub fn offset(&self) -> u32 {
        match self.offset.load(Ordering::Relaxed) {
            0 => self.look_up(),
            offset => offset,
        }
    }

    #[cold]
    fn look_up(&self) -> u32 {
        let offset = self.class.if_loaded().and_then(|class| class.instance_field_offset(self.name.as_bytes()));
        let offset = offset.unwrap_or_else(|| fatal(format_args!("the JDK lacks {}.{}", self.class.name, self.name)));
        self.offset.store(offset, Ordering::Relaxed);
        offset
    }

    #[inline]
    fn offset_in(&self, object: Raw<'_>) -> u32 {
        assert!(self.class.is_supertype_of(object.class()), "not an instance of {}", self.class.name);
        self.offset()
    }
}

impl<T: Primitive> KnownField<T> {
    #[inline]
    pub fn get_raw(&self, object: Raw<'_>) -> T {
        // SAFETY: the object has the field.
        unsafe { object.read(self.offset_in(object)) }
    }

    #[inline]
    pub fn set_raw(&self, object: Raw<'_>, value: T) {
        // SAFETY: the object has the field.
        unsafe { object.write(self.offset_in(object), value) }
    }

    /// The field's address, for atomic operations.
    #[inline]
    pub fn pointer(&self, object: Raw<'_>) -> *mut T {
        object.pointer(self.offset_in(object) as usize)
    }

    #[inline]
    pub fn get(&self, env: &Env<'_>, object: Obj<'_>) -> T {
        self.get_raw(object.raw(env))
    }

    #[inline]
    pub fn set(&self, env: &Env<'_>, object: Obj<'_>, value: T) {
        self.set_raw(object.raw(env), value);
    }
}

impl KnownField<Reference> {
    #[inline]
    pub fn get_raw<'e>(&self, object: Raw<'e>) -> Option<Raw<'e>> {
        // SAFETY: the object has the field.
        unsafe { object.read_reference(self.offset_in(object) as usize) }
    }

    #[inline]
    pub fn set_raw(&self, object: Raw<'_>, value: Option<Raw<'_>>) {
        // SAFETY: the object has the field.
        unsafe { object.write_reference(self.offset_in(object) as usize, value) }
    }

    #[inline]
    pub fn get<'s>(&self, env: &Env<'s>, object: Obj<'_>) -> Option<Obj<'s>> {
        self.get_raw(object.raw(env)).map(|value| env.handle(value))
    }

    #[inline]
    pub fn set(&self, env: &Env<'_>, object: Obj<'_>, value: Option<Obj<'_>>) {
        self.set_raw(object.raw(env), value.map(|value| value.raw(env)));
    }
}

/// A method or constructor that a class of the bootstrap loader declares.
pub struct KnownMethod {
    class: KnownClass,
    name: &'static str,
    descriptor: &'static str,
    method: OnceLock<&'static Method>,
}

impl KnownMethod {
    pub const fn new(class: &'static str, name: &'static str, descriptor: &'static str) -> Self {
        Self { class: KnownClass::new(class), name, descriptor, method: OnceLock::new() }
    }

    pub fn resolve(&self, env: &mut Env<'_>) -> Result<&'static Method> {
        if let Some(method) = self.method.get() {
            return Ok(method);
        }
        let Self { name, descriptor, .. } = self;
        let descriptor = self.older().map_or(*descriptor, |older| older.descriptor);
        match self.class.load(env)?.declared_method(&MemberKey::new(name.as_bytes(), descriptor.as_bytes())) {
            Some(method) => Ok(self.method.get_or_init(|| method)),
            None => Err(env.throw(Exception::NoSuchMethod, format_args!("{}.{name}{descriptor}", self.class.name))),
        }
    }

    fn older(&self) -> Option<&'static OlderMethod> {
        release().method(self.class.name, self.name, self.descriptor)
    }

    /// Calls the method, selected by its receiver if it has one.
    pub fn call<'s>(&self, env: &mut Env<'s>, arguments: &[Value<'_>]) -> Result<Value<'s>> {
        let method = self.resolve(env)?;
        env.call_virtual(method, self.older().map(|it| it.adapt(arguments)).as_deref().unwrap_or(arguments))
    }

    /// Makes an object with this constructor.
    pub fn construct<'s>(&self, env: &mut Env<'s>, arguments: &[Value<'_>]) -> Result<Obj<'s>> {
        let constructor = self.resolve(env)?;
        env.construct(constructor, self.older().map(|it| it.adapt(arguments)).as_deref().unwrap_or(arguments))
    }
}
