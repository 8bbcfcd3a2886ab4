//! The layouts and conventions that generated code, the collector and the runtime share.
//!
//! Everything that machine code reads by offset is declared here once, as a `repr(C)` record.

pub mod address;
pub mod object;
pub mod records;
mod stub;
pub mod x64;

pub use object::ObjRef;
pub use stub::Stub;
