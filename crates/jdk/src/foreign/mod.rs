//! `java.lang.foreign.Linker`. The library assigns each argument its register or stack slot, and the VM moves it there.

mod upcall;

use ijen_classfile::Kind;
use ijen_runtime::execution::foreign::{Downcall, Place};
use ijen_runtime::{Env, KnownField, Obj, Raw, vm};

use crate::natives::binding::{Unused, natives, nothing};

natives! {
    b"jdk/internal/vm/ForeignLinkerSupport" => {
        b"isSupported0" => || true,
    }
    b"jdk/internal/foreign/abi/NativeEntryPoint" => {
        b"registerNatives" => nothing,
        b"makeDowncallStub" => make_downcall,
        // Calls with the same plan share a stub, which stays.
        b"freeDowncallStub0" => || true,
    }
    b"jdk/internal/foreign/abi/UpcallLinker" | b"jdk/internal/foreign/abi/UpcallStubs" => {
        b"registerNatives" => nothing,
        b"makeUpcallStub" => upcall::make,
        b"freeUpcallStub0" => upcall::free,
    }
}

/// From a `VMStorage`.
fn place(storage: Option<Raw<'_>>) -> Place {
    static TYPE: KnownField<u8> = KnownField::new("jdk/internal/foreign/abi/VMStorage", "type");
    static INDEX: KnownField<u32> = KnownField::new("jdk/internal/foreign/abi/VMStorage", "indexOrOffset");
    const INTEGER: u8 = 0;
    const VECTOR: u8 = 1;
    const STACK: u8 = 3;
    match storage.map(|storage| (TYPE.get_raw(storage), INDEX.get_raw(storage) as usize)) {
        None => Place::Offset,
        Some((INTEGER, number)) => Place::Integer(number as u8),
        Some((VECTOR, number)) => Place::Vector(number as u8),
        Some((STACK, offset)) => Place::Stack(offset / 8),
        Some((_, role)) => [Place::Function, Place::ResultBuffer, Place::CapturedState][role],
    }
}

fn places(storages: Raw<'_>) -> impl Iterator<Item = Place> {
    (0..storages.length()).map(move |index| place(storages.element(index)))
}

#[allow(clippy::too_many_arguments)]
fn make_downcall(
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
    let parameters = kinds.into_iter().zip(places(parameters.raw(env))).collect();
    let result_registers = places(results.raw(env)).collect();
    vm().executor.downcall_stub(&Downcall { parameters, result, result_registers, is_critical: !may_block }) as i64
}

/// The kinds of a `MethodType`'s parameters and of its result.
fn kinds_of(method_type: Raw<'_>) -> (Vec<Kind>, Kind) {
    let descriptor = crate::invoke::descriptor_of(method_type);
    (
        ijen_classfile::descriptor::parameter_kinds(&descriptor).collect(),
        ijen_classfile::descriptor::return_kind(&descriptor),
    )
}
