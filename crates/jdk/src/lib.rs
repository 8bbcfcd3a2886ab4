//! What the JDK's class library asks of a VM.

pub mod launch;
