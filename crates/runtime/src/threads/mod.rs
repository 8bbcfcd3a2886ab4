//! Threads, and how they stop and wait for each other.

mod event;
mod monitor;
mod safepoint;
mod thread;

pub use event::Event;
pub(crate) use monitor::MonitorTable;
pub(crate) use safepoint::Threads;
pub use safepoint::World;
pub use thread::{Thread, ThreadStatus};
