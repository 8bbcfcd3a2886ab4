//! Class loading, threads, monitors and frames.

mod options;

pub use options::{CompileAction, CompileCommand, Options, Tiers};
