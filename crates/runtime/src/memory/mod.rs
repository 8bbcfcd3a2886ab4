//! The run-time data areas that all threads share, and the safe ways to reach objects in them.

pub mod account;
mod allocation;
pub(crate) mod background;
mod collection;
pub mod faults;
mod handle;
mod idle;
mod known;
pub mod metadata;
mod object;
mod pinning;
mod reachable;
mod references;
mod roots;
pub mod strings;

pub use collection::{CollectionRecord, CollectionReport};
pub(crate) use handle::HandleStack;
pub use handle::{Env, Obj};
pub use known::{KnownClass, KnownField, KnownMethod, Reference, classes as known_classes};
pub use object::{Primitive, Raw};
pub(crate) use references::PendingReferences;
pub use roots::{Global, RootTable};

use std::io;
use std::ops::Range;

/// Maps zeroed memory at exactly `range`. Pages cost nothing until they are touched.
pub(crate) fn map_fixed(range: Range<usize>, protection: i32) -> io::Result<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: with `MAP_FIXED_NOREPLACE` no existing mapping is affected.
    let mapped = unsafe { libc::mmap(range.start as *mut _, range.len(), protection, flags, -1, 0) };
    match (mapped == libc::MAP_FAILED).then(io::Error::last_os_error) {
        Some(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(io::Error::new(
            error.kind(),
            format!("{:#x} is taken, as it may be in a program that is not position-independent", range.start),
        )),
        error => error.map_or(Ok(()), Err),
    }
}
