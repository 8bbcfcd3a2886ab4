//! `StackWalker` until JDK 21, which counts a batch from its start and names each frame's method with a `MemberName`.

use ijen_runtime::execution::Activation;
use ijen_runtime::{Env, KnownField, Method, Obj, Raw, Reference, Result, Value};

use crate::invoke::member_name;
use crate::natives::binding::{Unused, natives};
use crate::natives::stack_walker::{self as newest, BCI, CLASS_INFO_ONLY, SHOW_HIDDEN_FRAMES};

const GET_CALLER_CLASS: i32 = 0x4;

static MEMBER: KnownField<Reference> = KnownField::new("java/lang/StackFrameInfo", "memberName");

natives! {
    b"java/lang/StackStreamFactory$AbstractStackWalker" => {
        b"callStackWalk" => start,
        b"fetchStackFrames" => |env: &mut Env, this: Unused, _: i64, anchor: i64, batch: i32, start: i32, buffer: Obj| {
            Ok(start + newest::fetch(env, this, 0, anchor, 0, start + batch, start, buffer)?)
        },
    }
}

#[allow(clippy::too_many_arguments)]
fn start<'s>(
    env: &mut Env<'s>,
    walker: Obj<'_>,
    mode: i64,
    skipped: i32,
    scope: Option<Obj<'_>>,
    continuation: Option<Obj<'_>>,
    batch: i32,
    start: i32,
    buffer: Obj<'_>,
) -> Result<Value<'s>> {
    let mode = mode as i32 & if mode as i32 & GET_CALLER_CLASS == 0 { !0 } else { !SHOW_HIDDEN_FRAMES };
    newest::start(env, walker, mode, skipped, scope, continuation, start + batch, start, buffer)
}

pub fn start_without_continuations<'s>(
    env: &mut Env<'s>,
    walker: Obj<'_>,
    mode: i64,
    skipped: i32,
    batch: i32,
    first: i32,
    buffer: Obj<'_>,
) -> Result<Value<'s>> {
    start(env, walker, mode, skipped, None, None, batch, first, buffer)
}

pub fn fill(env: &mut Env<'_>, buffer: Obj<'_>, index: usize, activation: Activation, mode: i32) -> Result<()> {
    let Activation { method, bci } = activation;
    if mode & CLASS_INFO_ONLY != 0 {
        buffer.set_element(env, index, Some(method.class().mirror(env)));
        return Ok(());
    }
    let frame = env.non_null(buffer.element(env, index))?;
    let member = env.non_null(MEMBER.get(env, frame))?;
    BCI.set(env, frame, bci);
    member_name::set_method(env, member, method, method.class(), false)
}

pub fn method_of(frame: Raw<'_>) -> &'static Method {
    MEMBER.get_raw(frame).and_then(member_name::method_of).expect("the frame has been filled")
}
