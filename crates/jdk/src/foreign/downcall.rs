//! Calls from Java into C. What the library takes for the address of a stub is that of a [`Downcall`].

use ijen_classfile::Kind;
use ijen_runtime::{Arguments, Env, KnownField, Method, Obj, Result};

use super::{Place, kinds_of, result_registers};
use crate::natives::binding::Unused;
use crate::x64::{Call, normalized};

struct Downcall {
    parameters: Vec<(Kind, Place)>,
    result: Kind,
    result_registers: Vec<(usize, usize)>,
    /// A critical function is short and never calls back, so the thread keeps running and heap segments stay put.
    is_critical: bool,
}

#[allow(clippy::too_many_arguments)]
pub fn make(
    env: &mut Env<'_>,
    method_type: Obj<'_>,
    _abi: Unused,
    parameters: Obj<'_>,
    results: Obj<'_>,
    _has_result_buffer: bool,
    _captured_state: i32,
    may_block: bool,
) -> i64 {
    let (kinds, result) = kinds_of(method_type.raw(env));
    let parameters = kinds.into_iter().zip(Place::all(parameters.raw(env))).collect();
    let downcall =
        Downcall { parameters, result, result_registers: result_registers(results.raw(env)), is_critical: !may_block };
    Box::into_raw(Box::new(downcall)) as i64
}

pub fn free(address: i64) -> bool {
    // SAFETY: the library frees what `make` returned, once, when its entry point is unreachable.
    drop(unsafe { Box::from_raw(address as *mut Downcall) });
    true
}

/// `MethodHandle.linkToNative`, whose last argument is the `NativeEntryPoint`.
pub fn call(env: &mut Env<'_>, method: &'static Method, arguments: Arguments<'_>) -> Result<u64> {
    static DOWNCALL: KnownField<usize> =
        KnownField::new("jdk/internal/foreign/abi/NativeEntryPoint", "downcallStubAddress");
    // SAFETY: the library passes the arguments that it described to `make`, then the entry point, which owns the box.
    let downcall = unsafe {
        let entry_point = env.non_null(arguments.object(method.argument_slots() - 1))?;
        &*(DOWNCALL.get(env, entry_point) as *const Downcall)
    };
    let (mut call, mut function, mut buffer, mut captured, mut slot) = (Call::default(), 0, 0, 0, 0);
    for &(kind, place) in &downcall.parameters {
        // SAFETY: as above. An offset follows each reference.
        let bits = unsafe {
            match kind {
                Kind::Reference => {
                    let base = arguments.object(slot).map_or(0, |base| base.raw(env).reference().address());
                    arguments.bits(slot + 1).wrapping_add(base as u64)
                }
                _ => arguments.bits(slot),
            }
        };
        match place {
            Place::Register(register) => call.registers[register] = bits,
            Place::Stack(word) => call.set_stack(word, bits),
            Place::Function => function = bits as usize,
            Place::ResultBuffer => buffer = bits as usize,
            Place::CapturedState => captured = bits as usize,
            Place::Offset => {}
        }
        slot += usize::from(kind.slots());
    }
    // SAFETY: whoever made the handle vouches for the function, and the library for the two buffers.
    unsafe {
        let mut run = || {
            call.make(function);
            if captured != 0 {
                (captured as *mut i32).write_unaligned(*libc::__errno_location());
            }
        };
        if downcall.is_critical {
            run()
        } else {
            env.blocked(run)
        }
        match downcall.result_registers[..] {
            [(register, _)] => return Ok(normalized(downcall.result, call.registers[register])),
            ref all => {
                all.iter().for_each(|&(it, word)| (buffer as *mut u64).add(word).write_unaligned(call.registers[it]))
            }
        }
    }
    Ok(0)
}
