//! The machine code of the lower tiers, and of the stubs that every tier calls.

/// Declares functions that generate a stub on first use and return its address.
macro_rules! lazy_stubs {
    ($($(#[$doc:meta])* $visibility:vis fn $name:ident($a:ident) $body:block)*) => {$(
        $(#[$doc])*
        $visibility fn $name() -> usize {
            static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
            *ADDRESS.get_or_init(|| $crate::x64::emitter::stub(stringify!($name), |$a| $body))
        }
    )*};
}

mod baseline;
mod c_calls;
mod calls;
mod context;
mod downcalls;
mod emitter;
mod interpreter;
mod patching;
mod shortcuts;
mod stubs;
mod templates;
mod virtual_stack;

pub use baseline::compile_baseline;
pub use c_calls::jni_entry;
pub use calls::{abstract_entry, call_again, call_in, forwarding_entry, polymorphic_entry};
pub use context::Context;
pub use downcalls::downcall_stub;
pub use interpreter::interpreter;
pub use patching::{FIVE_BYTE_NOP, TEST_IN_PLACE_OF_JUMP, call_from, deoptimize_on_return};
pub use shortcuts::shortcuts_of;
pub use stubs::{call_in_place, rethrow, return_from_frame, return_from_routine, return_interrupted, stub_address};
