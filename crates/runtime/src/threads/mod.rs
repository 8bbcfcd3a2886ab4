//! Threads, and how they stop and wait for each other.

mod event;
mod monitor;
mod queues;
mod safepoint;
mod stalls;
mod thread;

pub use event::Event;
pub(crate) use queues::MonitorTable;
pub use queues::Ticket;
pub(crate) use safepoint::Threads;
pub use safepoint::World;
pub use stalls::{Stalls, TIMES_STALLS, Tally};
pub use thread::{Thread, ThreadStatus, field_holder};
