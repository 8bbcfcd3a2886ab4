//! Fields. An ID holds the declaring class's record in its upper half, and the offset and a static bit in its lower.

use ijen_classfile::{MemberKey, mutf8};
use ijen_runtime::memory::Primitive;
use ijen_runtime::{Class, Env, Exception, Field, Obj, Raw, Result, Thread};

use super::binding::{CText, Parameter, Plain, enter};
use super::{JObject, JniEnv};
use crate::natives::reflection;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct FieldId(u64);

impl Plain for FieldId {
    const ZERO: Self = Self(0);
}

impl FieldId {
    fn of(field: Field) -> Self {
        let place = field.offset() << 1 | u32::from(field.access().is_static());
        Self(u64::from(field.class().record_address()) << 32 | u64::from(place))
    }

    fn offset(self) -> u32 {
        self.0 as u32 >> 1
    }

    fn is_static(self) -> bool {
        self.0 & 1 != 0
    }

    fn class(self) -> &'static Class {
        // SAFETY: native code vouches that the ID is one of ours.
        unsafe { Class::from_record((self.0 >> 32) as u32) }
    }

    /// The object that holds the field. For a static field, `object` may be a subclass.
    fn holder<'e>(self, env: &'e Env<'_>, object: Obj<'_>) -> Raw<'e> {
        if self.is_static() { self.class().raw_mirror(env) } else { object.raw(env) }
    }
}

pub fn find<const STATIC: bool>(
    env: &mut Env<'_>,
    class: &'static Class,
    name: CText,
    descriptor: CText,
) -> Result<FieldId> {
    class.initialize(env)?;
    let field =
        class.find_field(&MemberKey::new(name, descriptor)).filter(|field| field.access().is_static() == STATIC);
    field.map(FieldId::of).ok_or_else(|| {
        let (name, descriptor) = (mutf8::to_str(name), mutf8::to_str(descriptor));
        env.throw(Exception::NoSuchField, if STATIC { name.into() } else { format!("{class}.{name} {descriptor}") })
    })
}

pub fn from_reflected(env: &mut Env<'_>, field: Obj<'_>) -> Result<FieldId> {
    let field = reflection::field_of(field.raw(env));
    field.class().initialize(env).map(|()| FieldId::of(field))
}

pub fn to_reflected<'s>(env: &mut Env<'s>, _: JObject, id: FieldId) -> Result<Option<Obj<'s>>> {
    id.class().field_at(id.offset(), id.is_static()).map(|field| reflection::new_field(env, field)).transpose()
}

/// Native code does this so often that it does not enter the VM, unless a collection is under way.
pub unsafe extern "C" fn get<T: Primitive + Plain>(jni: JniEnv, object: JObject, id: FieldId) -> T {
    // SAFETY: native code vouches that the object has the field, of that type.
    unsafe {
        let slot = if id.is_static() { id.class().shape().mirror.as_ptr().cast() } else { object.slot() };
        Some(slot)
            .filter(|slot| !slot.is_null())
            .and_then(|slot| Thread::peek(slot, id.offset()))
            .unwrap_or_else(|| get_in_vm(jni, object, id))
    }
}

#[cold]
unsafe fn get_in_vm<T: Primitive + Plain>(jni: JniEnv, object: JObject, id: FieldId) -> T {
    // SAFETY: as in `get`.
    unsafe { enter(jni, |env| Obj::take(env, object).map(|object| id.holder(env, object).read::<T>(id.offset()))) }
}

pub fn set<T: Primitive>(env: &mut Env<'_>, object: Obj<'_>, id: FieldId, value: T) {
    // SAFETY: as in `get`.
    unsafe { id.holder(env, object).write(id.offset(), value) }
}

pub fn set_boolean(env: &mut Env<'_>, object: Obj<'_>, id: FieldId, value: u8) {
    set(env, object, id, value & 1);
}

pub fn get_object<'s>(env: &mut Env<'s>, object: Obj<'_>, id: FieldId) -> Option<Obj<'s>> {
    // SAFETY: as in `get`.
    unsafe { id.holder(env, object).read_reference(id.offset() as usize) }.map(|value| env.handle(value))
}

pub fn set_object(env: &mut Env<'_>, object: Obj<'_>, id: FieldId, value: Option<Obj<'_>>) {
    // SAFETY: as in `get`.
    unsafe { id.holder(env, object).write_reference(id.offset() as usize, value.map(|value| value.raw(env))) }
}
