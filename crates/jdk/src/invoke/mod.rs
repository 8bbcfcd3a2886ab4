//! The VM's half of `java.lang.invoke`.

pub mod lambdas;
mod linkage;
pub mod member_name;

pub use linkage::{link_call_site, link_polymorphic_call, resolve_constant};
pub use member_name::{descriptor_of, find, method_flags};
