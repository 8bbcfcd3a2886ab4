//! `jdk.internal.vm.Continuation`. Its one `StackChunk` holds the arrays of its [`FrozenStack`].

use ijen_runtime::execution::Activation;
use ijen_runtime::execution::continuation::{FrozenStack, Pause, Pinned};
use ijen_runtime::{Env, KnownClass, KnownField, KnownMethod, Method, Obj, Raw, Reference, Result};

use super::unmounting;
use crate::natives::binding::{natives, nothing};

const NAME: &str = "jdk/internal/vm/Continuation";
const CHUNK_NAME: &str = "jdk/internal/vm/StackChunk";
static CHUNK: KnownClass = KnownClass::new(CHUNK_NAME);
static TAIL: KnownField<Reference> = KnownField::new(NAME, "tail");
static SCOPE: KnownField<Reference> = KnownField::new(NAME, "scope");
static PARENT: KnownField<Reference> = KnownField::new(NAME, "parent");
static WORDS: KnownField<Reference> = KnownField::new(CHUNK_NAME, "vmWords");
static REFERENCES: KnownField<Reference> = KnownField::new(CHUNK_NAME, "vmReferences");
/// The library takes a chunk for empty while this is zero.
static IS_FROZEN: KnownField<i32> = KnownField::new(CHUNK_NAME, "sp");
/// The innermost continuation of a platform thread.
static CURRENT: KnownField<Reference> = KnownField::new("java/lang/Thread", "cont");

natives! {
    b"jdk/internal/vm/ContinuationSupport" => {
        b"isSupported0" => || true,
    }
    b"jdk/internal/vm/Continuation" => {
        b"registerNatives" => nothing,
        b"enterSpecial" => enter,
        b"doYield" => |env: &mut Env| freeze(env, Pause::Yield, None).map(|frozen| reason(frozen.err())),
        b"isPinned0" => |env: &mut Env| reason(current(env).and_then(|_| env.pinned(unmounting::is_supported()))),
    }
}

fn reason(pinned: Option<Pinned>) -> i32 {
    match pinned {
        None => 0,
        Some(Pinned::CriticalSection) => 2,
        Some(Pinned::Native) => 3,
        Some(Pinned::Monitor) => 4,
    }
}

/// Whether it is the native method on whose frame continuations run.
#[inline]
pub fn is_base_method(method: &Method) -> bool {
    method.access().is_native() && method.class().name() == NAME.as_bytes() && method.name() == b"enterSpecial"
}

pub fn is_of_scope(continuation: Raw<'_>, scope: Option<Raw<'_>>) -> bool {
    SCOPE.get_raw(continuation) == scope
}

fn current<'s>(env: &Env<'s>) -> Option<Obj<'s>> {
    CURRENT.get_raw(env.thread().object(env)?).map(|continuation| env.handle(continuation))
}

fn arrays<'s>(env: &Env<'s>, chunk: Obj<'_>) -> Option<FrozenStack<'s>> {
    Some(FrozenStack { words: WORDS.get(env, chunk)?, references: REFERENCES.get(env, chunk)? })
}

pub fn frozen<'s>(env: &Env<'s>, continuation: Obj<'_>) -> Option<FrozenStack<'s>> {
    TAIL.get(env, continuation).filter(|&chunk| IS_FROZEN.get(env, chunk) != 0).and_then(|chunk| arrays(env, chunk))
}

fn enter(env: &mut Env<'_>, continuation: Obj<'_>) -> Result<()> {
    static ENTER: KnownMethod = KnownMethod::new(NAME, "enter", "(Ljdk/internal/vm/Continuation;Z)V");
    let Some(chunk) = TAIL.get(env, continuation) else {
        return ENTER.resolve(env).map(|method| env.begin_continuation(method, continuation));
    };
    let frozen = arrays(env, chunk).expect("a continuation that has started is frozen");
    env.check_room_to_thaw(frozen)?;
    if unmounting::reenter(env, frozen) {
        IS_FROZEN.set(env, chunk, 0);
        env.thaw(frozen);
    }
    Ok(())
}

/// Freezes the innermost continuation; see [`Env::freeze`].
pub fn freeze<'s>(
    env: &mut Env<'s>,
    pause: Pause,
    monitor: Option<Obj<'_>>,
) -> Result<Result<FrozenStack<'s>, Pinned>> {
    let Some(continuation) = current(env) else { return Ok(Err(Pinned::Native)) };
    let chunk = TAIL.get(env, continuation).map_or_else(|| CHUNK.allocate(env), Ok)?;
    let outcome = env.freeze((pause, monitor), unmounting::is_supported(), arrays(env, chunk))?;
    Ok(outcome.inspect(|frozen| {
        WORDS.set(env, chunk, Some(frozen.words));
        REFERENCES.set(env, chunk, Some(frozen.references));
        IS_FROZEN.set(env, chunk, 1);
        TAIL.set(env, continuation, Some(chunk));
    }))
}

/// Those of a continuation that is not running and of its parents, up to one of `scope`.
pub fn activations(env: &Env<'_>, innermost: Obj<'_>, scope: Option<Obj<'_>>) -> Vec<Activation> {
    let is_last = |continuation: Obj<'_>| is_of_scope(continuation.raw(env), scope.map(|scope| scope.raw(env)));
    let chain = std::iter::successors(Some(innermost), |&it| PARENT.get(env, it).filter(|_| !is_last(it)));
    chain.filter_map(|continuation| frozen(env, continuation)).flat_map(|frozen| frozen.contents(env).0).collect()
}
