//! Resolving symbolic references (JVMS 5.4.3), with the checks that go with it, and selecting methods (5.4.6).

mod access;
pub(crate) mod constraints;
mod dynamic;
mod members;
mod quiet;
mod resolve;
mod selection;
pub mod slot;
pub(crate) mod verification;

pub(crate) use access::check_supertype;
pub use dynamic::Adapter;
pub(crate) use dynamic::{CallSites, Specializations};
pub use members::MethodReference;
pub use resolve::FieldAccess;
pub(crate) use resolve::Linkage;
pub use selection::SelectionError;
