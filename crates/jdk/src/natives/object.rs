//! Objects, strings, numbers and references.

use std::time::Duration;

use ijen_abi::object::REFERENT;
use ijen_abi::records::ShapeKind;
use ijen_runtime::known_classes::CLONEABLE;
use ijen_runtime::{Env, Exception, Obj, Result, vm};

use super::binding::{natives, nothing};
use crate::threads::unmounting;

natives! {
    b"java/lang/Object" => {
        b"getClass" => |env: &mut Env, this: Obj| this.class(env),
        b"hashCode" => |env: &mut Env, this: Obj| this.raw(env).identity_hash(),
        b"clone" => clone,
        b"notify" => |env: &mut Env, this: Obj| env.notify(this, false),
        b"notifyAll" => |env: &mut Env, this: Obj| env.notify(this, true),
        b"wait0" => wait,
    }
    b"java/lang/String" => {
        b"intern" => intern,
    }
    b"java/lang/Float" => {
        b"floatToRawIntBits" => |value: f32| value.to_bits() as i32,
        b"intBitsToFloat" => |bits: i32| f32::from_bits(bits as u32),
    }
    b"java/lang/Double" => {
        b"doubleToRawLongBits" => |value: f64| value.to_bits() as i64,
        b"longBitsToDouble" => |bits: i64| f64::from_bits(bits as u64),
    }
    b"java/lang/ref/Reference" | b"java/lang/ref/PhantomReference" => {
        b"refersTo0" => refers_to,
        b"clear0" => clear,
        b"hasReferencePendingList" => |env: &mut Env| env.has_pending_references(),
        b"getAndClearReferencePendingList" => take_pending_references,
        b"waitForReferencePendingList" => |env: &mut Env| env.wait_for_pending_references(),
    }
    b"java/lang/ref/Finalizer" => {
        b"isFinalizationEnabled" => || !vm().options.disable_finalization,
        b"reportComplete" => nothing,
    }
}

fn clone<'s>(env: &mut Env<'s>, this: Obj<'_>) -> Result<Obj<'s>> {
    let class = this.class(env);
    let is_reference =
        !matches!(class.shape().kind, ShapeKind::Instance | ShapeKind::PrimitiveArray | ShapeKind::ReferenceArray);
    if !class.is_array() && (is_reference || !CLONEABLE.is_supertype_of(class)) {
        return Err(env.throw(Exception::CloneNotSupported, class));
    }
    env.clone_object(this)
}

pub fn wait(env: &mut Env<'_>, this: Obj<'_>, millis: i64) -> Result<()> {
    match millis {
        ..0 => Err(env.throw(Exception::IllegalArgument, "timeout value is negative")),
        _ if unmounting::wait(env, this, millis)? => Ok(()),
        0 => env.wait(this, None),
        _ => env.wait(this, Some(Duration::from_millis(millis as u64))),
    }
}

fn intern<'s>(env: &mut Env<'s>, this: Obj<'_>) -> Obj<'s> {
    env.intern(this)
}

fn refers_to(env: &mut Env<'_>, this: Obj<'_>, object: Option<Obj<'_>>) -> bool {
    // SAFETY: the receiver is a `Reference`.
    unsafe { this.raw(env).read_reference(REFERENT as usize) == object.map(|object| object.raw(env)) }
}

fn clear(env: &mut Env<'_>, this: Obj<'_>) {
    // SAFETY: the receiver is a `Reference`.
    unsafe { this.raw(env).write_reference(REFERENT as usize, None) }
}

fn take_pending_references<'s>(env: &mut Env<'s>) -> Option<Obj<'s>> {
    env.take_pending_references()
}
