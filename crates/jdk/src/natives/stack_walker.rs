//! `java.lang.StackWalker`, which takes frames in batches while its first call into the VM is still on the stack.

use std::cell::{Cell, OnceCell};

use ijen_runtime::execution::Activation;
use ijen_runtime::{
    Class, Env, Exception, KnownClass, KnownField, KnownMethod, Method, Obj, Raw, Reference, Result, Value, release,
};

use super::binding::{Unused, natives, nothing};
use super::{older, stack_trace};
use crate::threads::continuations;
use crate::{invoke, objects};

pub const CLASS_INFO_ONLY: i32 = 0x2;
pub const SHOW_HIDDEN_FRAMES: i32 = 0x20;
const FILL_LIVE_FRAMES: i32 = 0x100;

const WALKER: &str = "java/lang/StackStreamFactory$AbstractStackWalker";
const RESOLVED: &str = "java/lang/invoke/ResolvedMethodName";
static CLASS_OR_METHOD: KnownField<Reference> = KnownField::new("java/lang/ClassFrameInfo", "classOrMemberName");
static FLAGS: KnownField<i32> = KnownField::new("java/lang/ClassFrameInfo", "flags");
pub static BCI: KnownField<u32> = KnownField::new("java/lang/StackFrameInfo", "bci");
static METHOD: KnownField<u32> = KnownField::new(RESOLVED, "vmMethod");

natives! {
    b"java/lang/StackStreamFactory" => {
        b"checkStackWalkModes" => || true,
    }
    b"java/lang/StackStreamFactory$AbstractStackWalker" => {
        b"callStackWalk" => start,
        b"fetchStackFrames" => fetch,
        // A walk lists the frames of all its continuations at once.
        b"setContinuation" => nothing,
    }
    b"java/lang/StackFrameInfo" => {
        b"expandStackFrameInfo" => expand,
    }
}

/// A walk in progress. It lives in the native frame of [`start`], so the frames to report are those above it.
struct Walk<'s> {
    mode: i32,
    /// The walk ends with the innermost continuation of this scope.
    scope: Option<Obj<'s>>,
    reported: Cell<usize>,
    /// Most walks end in their first batch, so the whole stack is listed only for a second.
    all: OnceCell<Vec<Activation>>,
}

fn is_walker(class: &Class) -> bool {
    let is_base = |class: &Class| class.name() == WALKER.as_bytes();
    class.loader().is_bootstrap()
        && (class.name() == b"java/lang/StackWalker" || is_base(class) || class.superclass().is_some_and(is_base))
}

impl Walk<'_> {
    fn shows(&self, activation: &Activation) -> bool {
        self.mode & SHOW_HIDDEN_FRAMES != 0 || stack_trace::is_shown(activation.method)
    }

    /// The frames to report, up to at least `limit` of them.
    fn list(&self, env: &Env<'_>, limit: usize) -> Vec<Activation> {
        let (mut stack, mut has_begun) = (Vec::new(), false);
        for frame in env.frames().skip_while(|frame| frame.fp < std::ptr::from_ref(self) as usize) {
            if let Some(continuation) = frame.continuation(env) {
                if continuations::is_of_scope(continuation, self.scope.map(|scope| scope.raw(env))) {
                    break;
                }
                continue;
            }
            frame.activations(&mut |activation| {
                has_begun = has_begun || !is_walker(activation.method.class());
                if has_begun && self.shows(&activation) {
                    stack.push(activation);
                }
            });
            if stack.len() >= limit {
                break;
            }
        }
        stack
    }

    /// Fills `buffer` from `start` up to `end`, and returns with how many frames.
    fn report(&self, env: &mut Env<'_>, stack: &[Activation], buffer: Obj<'_>, start: i32, end: i32) -> Result<i32> {
        let before = self.reported.get();
        for (index, &activation) in (start..end).zip(&stack[before..]) {
            env.scope(|env| {
                if !release().has_class_frames {
                    return older::stack_walker::fill(env, buffer, index as usize, activation, self.mode);
                }
                let frame = env.non_null(buffer.element(env, index as usize))?;
                fill(env, frame, activation, self.mode)
            })?;
            self.reported.set(self.reported.get() + 1);
        }
        Ok((self.reported.get() - before) as i32)
    }
}

fn fill(env: &mut Env<'_>, frame: Obj<'_>, Activation { method, bci }: Activation, mode: i32) -> Result<()> {
    static RESOLVED_METHOD: KnownClass = KnownClass::new(RESOLVED);
    static HOLDER: KnownField<Reference> = KnownField::new(RESOLVED, "vmholder");
    let mut named = method.class().mirror(env);
    if mode & CLASS_INFO_ONLY == 0 {
        let mirror = std::mem::replace(&mut named, RESOLVED_METHOD.allocate(env)?);
        METHOD.set(env, named, method.address());
        HOLDER.set(env, named, Some(mirror));
        BCI.set(env, frame, bci);
    }
    CLASS_OR_METHOD.set(env, frame, Some(named));
    FLAGS.set(env, frame, FLAGS.get(env, frame) | invoke::method_flags(env, method));
    Ok(())
}

#[allow(clippy::too_many_arguments)]
pub fn start<'s>(
    env: &mut Env<'s>,
    walker: Obj<'_>,
    mode: i32,
    skipped: i32,
    scope: Option<Obj<'_>>,
    continuation: Option<Obj<'_>>,
    end: i32,
    start: i32,
    buffer: Obj<'_>,
) -> Result<Value<'s>> {
    static CONSUME: KnownMethod = KnownMethod::new(WALKER, "doStackWalk", "(JIIII)Ljava/lang/Object;");
    if mode & FILL_LIVE_FRAMES != 0 {
        return Err(env.throw(Exception::UnsupportedOperation, "Ijen does not support LiveStackFrame yet"));
    }
    let walk = Walk { mode, scope, reported: Cell::new(0), all: OnceCell::new() };
    let stack = match continuation {
        Some(continuation) => {
            let frozen = continuations::activations(env, continuation, scope);
            walk.all.get_or_init(|| frozen.into_iter().filter(|it| walk.shows(it)).collect()).clone()
        }
        None => walk.list(env, end as usize),
    };
    let count = walk.report(env, &stack, buffer, start, end)?;
    let anchor = Value::Long(&raw const walk as i64);
    CONSUME.call(env, &[walker.into(), anchor, skipped.into(), count.into(), start.into(), (start + count).into()])
}

#[allow(clippy::too_many_arguments)]
pub fn fetch(
    env: &mut Env<'_>,
    _: Unused,
    _: i32,
    anchor: i64,
    _: i32,
    end: i32,
    start: i32,
    buffer: Obj<'_>,
) -> Result<i32> {
    if !env.thread().stack().contains(&(anchor as usize)) {
        return Err(env.throw(Exception::Internal, "the stack walk is not open in this thread"));
    }
    // SAFETY: the library passes the anchor of a walk that is open in this thread.
    let walk = unsafe { &*(anchor as *const Walk) };
    let stack = walk.all.get_or_init(|| walk.list(env, usize::MAX));
    walk.report(env, stack, buffer, start, end)
}

/// What a `StackFrameInfo` stands for.
pub fn activation_of(frame: Raw<'_>) -> Activation {
    if !release().has_class_frames {
        return Activation { method: older::stack_walker::method_of(frame), bci: BCI.get_raw(frame) };
    }
    let method = METHOD.get_raw(CLASS_OR_METHOD.get_raw(frame).expect("the frame has been filled"));
    // SAFETY: `fill` stored the address of a method.
    Activation { method: unsafe { Method::at(method) }, bci: BCI.get_raw(frame) }
}

fn expand(env: &mut Env<'_>, frame: Obj<'_>) -> Result<()> {
    static NAME: KnownField<Reference> = KnownField::new("java/lang/StackFrameInfo", "name");
    static TYPE: KnownField<Reference> = KnownField::new("java/lang/StackFrameInfo", "type");
    let method = activation_of(frame.raw(env)).method;
    for (field, text) in [(&NAME, method.name()), (&TYPE, method.descriptor())] {
        if field.get(env, frame).is_none() {
            let text = objects::interned(env, text)?;
            field.set(env, frame, Some(text));
        }
    }
    Ok(())
}
