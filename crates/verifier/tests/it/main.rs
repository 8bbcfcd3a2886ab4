//! Tests through the public interface, in one executable so that they link once.

mod loading;
mod rules;
mod shared_returns;
mod subroutines;
mod world;

use ijen_classfile::builder::ClassBuilder;
use ijen_classfile::bytecode::Writer;
use ijen_classfile::{AccessFlags, Method};

/// A static method, alone in its class.
fn method(descriptor: &str, limits: (u16, u16), write: impl FnOnce(&mut Writer, &mut ClassBuilder)) -> Method<'static> {
    ClassBuilder::new("T").method(AccessFlags::STATIC, "m", descriptor, limits, write).to_image().method(0)
}
