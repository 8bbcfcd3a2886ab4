//! Class files: parsing, format checks, descriptors and bytecode.
//!
//! [`parse`] reads a class once and yields an index of offsets. [`ClassImage`] is the view over the unchanged bytes
//! and that index. Neither holds a pointer, so both can be stored and mapped back, and [`pack`] makes many of them
//! smaller. Names are byte slices in modified UTF-8.
#![forbid(unsafe_code)]

mod access;
mod attribute;
pub mod builder;
pub mod bytecode;
mod check;
mod code;
mod constant;
pub mod descriptor;
mod error;
mod factory;
pub mod flow;
mod image;
mod member;
pub mod mutf8;
mod pack;
mod parse;
mod reader;
mod scan;
pub mod subroutines;

pub use access::AccessFlags;
pub use attribute::{Attributes, EnclosingMethod, InnerClass, MethodParameter, RecordComponent};
pub use code::{Code, Handler, LocalVariable};
pub use constant::{BootstrapMethod, Constant, MemberRef, NameAndType, ReferenceKind};
pub use descriptor::Kind;
pub use error::FormatError;
pub use image::{ClassImage, Version};
pub use member::{Field, MemberKey, Method};
pub use pack::{Packed, pack};
pub use parse::{Checks, parse, parse_up_to};
pub use reader::Indexes;
