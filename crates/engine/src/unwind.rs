//! Finding the handler for an exception (JVMS 2.10).

use ijen_abi::ObjRef;
use ijen_runtime::execution::frame::{EXIT_KEEPS_OPERANDS, MONITOR};
use ijen_runtime::execution::{Activation, Frame};
use ijen_runtime::{Env, Obj, Raw, Thrown};

use crate::method_data::MethodData;
use crate::transfer::Transfer;
use crate::{optimizing, x64};

/// Looks for a handler from the top frame on.
pub fn unwind(env: &mut Env<'_>, thrown: Thrown) -> Transfer {
    let frame = Frame::top(env);
    // SAFETY: every exit frame has the slot.
    unsafe { *(frame.exit.wrapping_add_signed(EXIT_KEEPS_OPERANDS as isize) as *mut u64) = 0 };
    search(env, thrown, frame, frame.exit)
}

/// Looks for a handler from the caller of the top frame on. Reaches no safepoint.
pub fn unwind_from_caller(env: &mut Env<'_>, thrown: Thrown) -> Transfer {
    let top = Frame::top(env);
    search(env, thrown, top.caller(), top.fp)
}

/// Drops the frames above `frame`, whose stack pointer is `sp`, and looks for a handler again.
pub fn rethrow_in(env: &Env<'_>, frame: &Frame, sp: usize, exception: Obj<'_>) -> Transfer {
    let _pending = env.throw_object(exception);
    // The return address into `frame` is still there, so it is as if `frame` had called the stub.
    Transfer::jump(x64::rethrow(), frame.fp, sp - 8, 0)
}

fn search(env: &mut Env<'_>, thrown: Thrown, mut frame: Frame, mut callee: usize) -> Transfer {
    let mut exception = env.catch(thrown);
    loop {
        let sp = callee + 16;
        if frame.is_entry() {
            let _pending = env.throw_object(exception);
            return Transfer::jump(frame.pc, frame.fp, sp, 0);
        }
        let caught = match frame.unoptimized() {
            Some(activation) => catch(env, &frame, sp, activation, &mut exception),
            None => optimizing::catch(env, &frame, sp, exception),
        };
        if let Some(transfer) = caught {
            return transfer;
        }
        (callee, frame) = (frame.fp, frame.caller());
    }
}

fn catch<'s>(
    env: &mut Env<'s>,
    frame: &Frame,
    sp: usize,
    Activation { method, bci }: Activation,
    exception: &mut Obj<'s>,
) -> Option<Transfer> {
    let code = method.code()?;
    if let Some(profile) = MethodData::existing(method).and_then(MethodData::existing_profile) {
        profile.note_thrown(bci);
    }
    for handler in code.handlers().filter(|handler| handler.covers(bci)) {
        if let Some(index) = handler.catch_type {
            // Loading a class takes stack, and must not see the frames that have been left.
            if frame.exit == 0 && method.class().resolved_class(index).is_none() {
                return Some(rethrow_in(env, frame, sp, *exception));
            }
            match method.class().resolve_class(env, index) {
                Ok(class) if exception.class(env).is_subtype_of(class) => {}
                Ok(_) => continue,
                Err(thrown) => {
                    *exception = env.catch(thrown);
                    continue;
                }
            }
        }
        return Some(Transfer::into_handler(frame, method, handler.target, exception.raw(env).reference()));
    }
    if method.access().is_synchronized() {
        // SAFETY: the collector keeps the slot of a synchronized method current.
        if let Some(object) = unsafe { Raw::nullable(env, *frame.at::<ObjRef>(MONITOR)) } {
            env.thread().try_exit_monitor(object);
        }
    }
    None
}
