//! `java.lang.foreign.Linker`. The library assigns each argument its register or stack slot, and the VM moves it there.

mod downcall;
mod upcall;

use ijen_classfile::Kind;
use ijen_runtime::{KnownField, Raw};

use crate::natives::binding::{natives, nothing};
use crate::x64;

natives! {
    b"jdk/internal/vm/ForeignLinkerSupport" => {
        b"isSupported0" => || true,
    }
    b"jdk/internal/foreign/abi/NativeEntryPoint" => {
        b"registerNatives" => nothing,
        b"makeDowncallStub" => downcall::make,
        b"freeDowncallStub0" => downcall::free,
    }
    b"jdk/internal/foreign/abi/UpcallLinker" | b"jdk/internal/foreign/abi/UpcallStubs" => {
        b"registerNatives" => nothing,
        b"makeUpcallStub" => upcall::make,
        b"freeUpcallStub0" => upcall::free,
    }
}

pub use downcall::call as link_to_native;

/// Where a value goes or comes from.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// An index into [`x64::Registers`].
    Register(usize),
    /// An index among the words of the stack arguments.
    Stack(usize),
    Function,
    ResultBuffer,
    CapturedState,
    /// An offset that is added to the heap object before it.
    Offset,
}

impl Place {
    /// From a `VMStorage`.
    fn of(storage: Option<Raw<'_>>) -> Self {
        static TYPE: KnownField<u8> = KnownField::new("jdk/internal/foreign/abi/VMStorage", "type");
        static INDEX: KnownField<u32> = KnownField::new("jdk/internal/foreign/abi/VMStorage", "indexOrOffset");
        const INTEGER: u8 = 0;
        const VECTOR: u8 = 1;
        const STACK: u8 = 3;
        match storage.map(|storage| (TYPE.get_raw(storage), INDEX.get_raw(storage) as usize)) {
            None => Self::Offset,
            Some((INTEGER, number)) => Self::Register(x64::integer_register(number)),
            Some((VECTOR, number)) => Self::Register(x64::FIRST_FLOAT + number),
            Some((STACK, offset)) => Self::Stack(offset / 8),
            Some((_, role)) => [Self::Function, Self::ResultBuffer, Self::CapturedState][role],
        }
    }

    fn all(storages: Raw<'_>) -> impl Iterator<Item = Self> {
        (0..storages.length()).map(move |index| Self::of(storages.element(index)))
    }
}

/// The registers of a result, each with its index among the words of the buffer that holds them if there are several.
fn result_registers(storages: Raw<'_>) -> Vec<(usize, usize)> {
    let mut words = 0;
    let register = |place| {
        let Place::Register(register) = place else { unreachable!("a result is in registers") };
        let size = if (x64::FIRST_FLOAT..x64::RAX).contains(&register) { 2 } else { 1 };
        words += size;
        (register, words - size)
    };
    Place::all(storages).map(register).collect()
}

/// The kinds of a `MethodType`'s parameters and of its result.
fn kinds_of(method_type: Raw<'_>) -> (Vec<Kind>, Kind) {
    let descriptor = crate::invoke::descriptor_of(method_type);
    (
        ijen_classfile::descriptor::parameter_kinds(&descriptor).collect(),
        ijen_classfile::descriptor::return_kind(&descriptor),
    )
}
