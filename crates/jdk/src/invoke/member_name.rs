//! The natives of `MethodHandleNatives`, which mostly fill in a `MemberName`: the library's name for a member.

use std::sync::atomic::{Ordering, fence};

use ijen_classfile::{AccessFlags, Kind, MemberKey, ReferenceKind};
use ijen_runtime::classes::Dispatch;
use ijen_runtime::known_classes::{OBJECT, STRING};
use ijen_runtime::linking::MethodReference;
use ijen_runtime::{Class, Env, Exception, Field, KnownField, Method, Obj, Raw, Reference, Result, Text, vm};

use crate::boxing;
use crate::natives::binding::{natives, nothing};
use crate::natives::{reflection, stack_trace};
use crate::objects::{self, mirrored};

const IS_METHOD: i32 = 0x1_0000;
const IS_CONSTRUCTOR: i32 = 0x2_0000;
const IS_FIELD: i32 = 0x4_0000;
const CALLER_SENSITIVE: i32 = 0x10_0000;
const TRUSTED_FINAL: i32 = 0x20_0000;
const HIDDEN_MEMBER: i32 = 0x40_0000;
const KIND_SHIFT: u32 = 24;
const UNCONDITIONAL_LOOKUP: i32 = 0x20;

const MEMBER_NAME: &str = "java/lang/invoke/MemberName";
static HOLDER: KnownField<Reference> = KnownField::new(MEMBER_NAME, "clazz");
static NAME: KnownField<Reference> = KnownField::new(MEMBER_NAME, "name");
static TYPE: KnownField<Reference> = KnownField::new(MEMBER_NAME, "type");
static FLAGS: KnownField<i32> = KnownField::new(MEMBER_NAME, "flags");
static METHOD: KnownField<u32> = KnownField::new(MEMBER_NAME, "vmMethod");
static OFFSET: KnownField<u32> = KnownField::new(MEMBER_NAME, "vmOffset");

natives! {
    b"java/lang/invoke/MethodHandleNatives" => {
        b"registerNatives" => nothing,
        // The library checks the constants that the VM names in the array, and this one names none.
        b"getNamedCon" => || 0_i32,
        b"init" => init,
        b"expand" => expand,
        b"resolve" => resolve,
        b"objectFieldOffset" | b"staticFieldOffset" => |env: &mut Env, member: Obj| i64::from(OFFSET.get(env, member)),
        b"staticFieldBase" => |env: &mut Env, member: Obj| mirrored(HOLDER.get_raw(member.raw(env))),
        b"getMemberVMInfo" => vm_info,
        b"setCallSiteTargetNormal" | b"setCallSiteTargetVolatile" => set_target,
    }
    // A call in bytecode never gets here.
    b"java/lang/invoke/MethodHandle" => {
        b"invoke" => |env: &mut Env| refuse_reflection(env, "invoke"),
        b"invokeExact" => |env: &mut Env| refuse_reflection(env, "invokeExact"),
    }
}

fn refuse_reflection(env: &mut Env<'_>, name: &str) -> Result<()> {
    Err(env.throw(Exception::UnsupportedOperation, format_args!("cannot reflectively invoke MethodHandle.{name}")))
}

/// The method that a resolved member names.
pub fn method_of(member: Raw<'_>) -> Option<&'static Method> {
    // SAFETY: only `set_method` stores there.
    Some(METHOD.get_raw(member)).filter(|&address| address != 0).map(|address| unsafe { Method::at(address) })
}

/// A member's flags, without its reference kind.
pub fn method_flags(env: &Env<'_>, method: &Method) -> i32 {
    let flag = |flag, applies| if applies { flag } else { 0 };
    // One use of a signature-polymorphic method has a fixed number of parameters.
    let access = if method.polymorphic().is_some() { method.access() - AccessFlags::VARARGS } else { method.access() };
    i32::from(access.bits())
        | if method.image().is_constructor() { IS_CONSTRUCTOR } else { IS_METHOD }
        | flag(CALLER_SENSITIVE, reflection::is_caller_sensitive(env, method))
        | flag(HIDDEN_MEMBER, stack_trace::is_hidden(method))
}

/// `named` is the class through which the method was found. A call that selects nothing is special.
pub fn set_method(
    env: &mut Env<'_>,
    member: Obj<'_>,
    method: &'static Method,
    named: &'static Class,
    selects: bool,
) -> Result<()> {
    method.class().link(env)?;
    let (kind, holder) = match method.dispatch() {
        _ if method.is_static() => (ReferenceKind::InvokeStatic, method.class()),
        Dispatch::Virtual(_) if selects => (ReferenceKind::InvokeVirtual, method.class()),
        Dispatch::Interface if selects && named.is_interface() => (ReferenceKind::InvokeInterface, method.class()),
        Dispatch::Interface if selects => (ReferenceKind::InvokeVirtual, named),
        _ => (ReferenceKind::InvokeSpecial, method.class()),
    };
    FLAGS.set(env, member, method_flags(env, method) | (kind as i32) << KIND_SHIFT);
    METHOD.set(env, member, method.address());
    HOLDER.set(env, member, Some(holder.mirror(env)));
    Ok(())
}

fn set_field(env: &Env<'_>, member: Obj<'_>, field: Field, is_store: bool) {
    let kind = match (field.access().is_static(), is_store) {
        (false, false) => ReferenceKind::GetField,
        (true, false) => ReferenceKind::GetStatic,
        (false, true) => ReferenceKind::PutField,
        (true, true) => ReferenceKind::PutStatic,
    };
    let trust = if field.is_trusted_final() { TRUSTED_FINAL } else { 0 };
    FLAGS.set(env, member, i32::from(field.access().bits()) | IS_FIELD | trust | (kind as i32) << KIND_SHIFT);
    OFFSET.set(env, member, field.offset());
    HOLDER.set(env, member, Some(field.class().mirror(env)));
}

/// From a `Field`, `Method` or `Constructor`.
fn init(env: &mut Env<'_>, member: Obj<'_>, reflected: Obj<'_>) -> Result<()> {
    if reflection::is_field(reflected.raw(env)) {
        set_field(env, member, reflection::field_of(reflected.raw(env)), false);
        return Ok(());
    }
    let method = reflection::method_of(reflected.raw(env));
    // The library sees that such a member was left empty, and deals with it.
    if method.is_signature_polymorphic() { Ok(()) } else { set_method(env, member, method, method.class(), true) }
}

/// Fills in the name and type of a resolved member.
fn expand(env: &mut Env<'_>, member: Obj<'_>) -> Result<()> {
    let raw = member.raw(env);
    let is_static = FLAGS.get_raw(raw) & i32::from(AccessFlags::STATIC.bits()) != 0;
    let field = HOLDER.get_raw(raw).and_then(|holder| holder.mirrored()?.field_at(OFFSET.get_raw(raw), is_static));
    let (name, member_type) = match (method_of(raw), field) {
        (Some(method), _) => (method.name(), objects::string(env, method.descriptor())?),
        (_, Some(field)) => {
            (field.name(), reflection::resolve_type(env, field.class(), field.descriptor())?.mirror(env))
        }
        _ => return Err(env.throw(Exception::Internal, "nothing to expand")),
    };
    for (field, value) in [(&NAME, objects::interned(env, name)?), (&TYPE, member_type)] {
        if field.get(env, member).is_none() {
            field.set(env, member, Some(value));
        }
    }
    Ok(())
}

/// The descriptor of a `Class`, a `MethodType` or a `String`.
pub fn descriptor_of(member_type: Raw<'_>) -> Vec<u8> {
    static RESULT: KnownField<Reference> = KnownField::new("java/lang/invoke/MethodType", "rtype");
    static PARAMETERS: KnownField<Reference> = KnownField::new("java/lang/invoke/MethodType", "ptypes");
    if let Some(class) = member_type.mirrored() {
        return class.descriptor();
    }
    if STRING.is(member_type.class()) {
        return Text::of(member_type).to_mutf8();
    }
    let mut descriptor = vec![b'('];
    if let Some(parameters) = PARAMETERS.get_raw(member_type) {
        (0..parameters.length()).for_each(|index| descriptor.extend(mirrored(parameters.element(index)).descriptor()));
    }
    descriptor.push(b')');
    descriptor.extend(mirrored(RESULT.get_raw(member_type)).descriptor());
    descriptor
}

fn resolve<'s>(
    env: &mut Env<'s>,
    member: Obj<'s>,
    caller: Option<&'static Class>,
    lookup_modes: i32,
    is_speculative: bool,
) -> Result<Option<Obj<'s>>> {
    let raw = member.raw(env);
    if METHOD.get_raw(raw) != 0 || OFFSET.get_raw(raw) != 0 {
        return Ok(Some(member));
    }
    let kind = ReferenceKind::from_byte((FLAGS.get_raw(raw) >> KIND_SHIFT) as u8 & 0xF);
    let (Some(kind), Some(class), Some(name), Some(member_type)) =
        (kind, HOLDER.get_raw(raw).and_then(Raw::mirrored), NAME.get_raw(raw), TYPE.get_raw(raw))
    else {
        return Err(env.throw(Exception::IllegalArgument, "nothing to resolve"));
    };
    let (name, descriptor) = (Text::of(name).to_mutf8(), descriptor_of(member_type));
    let key = MemberKey::new(&name, &descriptor);
    // The library probes for pregenerated code this way, and mostly in vain.
    if is_speculative && !kind.is_field() && class.find_method(&key).is_none() {
        return Ok(None);
    }
    let outcome = if kind.is_field() {
        // The library checks access to a field itself.
        let is_store = matches!(kind, ReferenceKind::PutField | ReferenceKind::PutStatic);
        class
            .link(env)
            .and_then(|()| class.resolve_field(env, None, &key))
            .map(|it| set_field(env, member, it, is_store))
    } else {
        // The public lookup stands for no class in particular, so no loader constraints follow from it.
        resolve_method(env, member, kind, class, key, caller.filter(|_| lookup_modes != UNCONDITIONAL_LOOKUP))
    };
    match outcome {
        Err(thrown) if is_speculative => Ok(None).inspect(|_| _ = env.catch(thrown)),
        outcome => outcome.map(|()| Some(member)),
    }
}

fn resolve_method(
    env: &mut Env<'_>,
    member: Obj<'_>,
    kind: ReferenceKind,
    class: &'static Class,
    key: MemberKey<'_>,
    caller: Option<&'static Class>,
) -> Result<()> {
    class.link(env)?;
    let selects = matches!(kind, ReferenceKind::InvokeVirtual | ReferenceKind::InvokeInterface);
    let is_interface = if selects { kind == ReferenceKind::InvokeInterface } else { class.is_interface() };
    let method = MethodReference { class, key, is_interface }.resolve(env, caller)?;
    if key.name() == b"<clinit>" || (method.is_signature_polymorphic() && method.polymorphic().is_none()) {
        return Err(env.throw(Exception::NoSuchMethod, "method resolution failed"));
    }
    if method.is_static() != (kind == ReferenceKind::InvokeStatic) {
        let expected =
            if method.is_static() { "Expected instance not static method" } else { "Expected static method" };
        return Err(env.throw(Exception::IncompatibleClassChange, format_args!("{expected} '{method}'")));
    }
    if !selects && method.access().is_abstract() {
        return Err(env.throw(Exception::AbstractMethod, format_args!("'{method}'")));
    }
    set_method(env, member, method, class, selects)
}

/// For the library's assertions: an index, which is negative for a call that selects nothing, and a target.
fn vm_info<'s>(env: &mut Env<'s>, member: Obj<'s>) -> Result<Obj<'s>> {
    let kind = ReferenceKind::from_byte((FLAGS.get(env, member) >> KIND_SHIFT) as u8 & 0xF);
    let (index, target) = match kind {
        Some(kind) if kind.is_field() => (OFFSET.get(env, member).into(), HOLDER.get(env, member)),
        Some(ReferenceKind::InvokeVirtual | ReferenceKind::InvokeInterface) => {
            (METHOD.get(env, member).into(), Some(member))
        }
        _ => (-1_i64, Some(member)),
    };
    let index = boxing::boxed(env, Kind::Long, index.into())?;
    objects::array_of(env, &OBJECT, &[index, target])
}

fn set_target(env: &mut Env<'_>, site: Obj<'_>, target: Option<Obj<'_>>) {
    static TARGET: KnownField<Reference> = KnownField::new("java/lang/invoke/CallSite", "target");
    TARGET.set(env, site, target);
    fence(Ordering::SeqCst);
    vm().executor.call_site_changed(env, site);
}
