//! The state of a running VM: class loading and linking, the method area, threads, monitors and frames.
//!
//! It knows nothing of how code is generated, which it leaves to an [`Executor`], and of the class library only the
//! few classes that the JVM specification names; the rest is a [`Library`]'s business.

pub mod classes;
mod exceptions;
pub mod execution;
pub mod image;
pub mod limits;
pub mod linking;
pub mod memory;
mod options;
mod release;
pub mod threads;
mod vm;

pub use classes::{Class, ClassState, Definition, Field, Loader, Method, Module, Package};
pub use exceptions::{Exception, Result, Thrown};
pub use execution::{Arguments, Executor, Library, NativeFunction, Value};
pub use memory::strings::Text;
pub use memory::{Env, Global, KnownClass, KnownField, KnownMethod, Obj, Raw, Reference, known_classes};
pub use options::{CompileAction, CompileCommand, Options, Tiers, Verification};
pub use release::{MainMethods, Release, release};
pub use threads::{Thread, ThreadStatus, World};
pub use vm::{StartError, Vm, fatal, vm};
