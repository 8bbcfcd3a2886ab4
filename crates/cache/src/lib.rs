//! The cache on disk. It knows nothing of what its files mean.
//!
//! A file is written under another name and then renamed, so readers see all of it or none. Whatever goes wrong, the
//! cache only seems to be empty.

mod build;
mod folder;
mod pack;

use std::path::PathBuf;

pub use build::build_id;
pub use folder::{Cache, Name, Usage};
pub use pack::{Entry, Pack, PackWriter};
pub use xxhash_rust::xxh3::{xxh3_64 as hash, xxh3_64_with_seed as hash_with};

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Mode {
    #[default]
    On,
    ReadOnly,
    Off,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Settings {
    /// Without one there is no cache.
    pub directory: Option<PathBuf>,
    pub mode: Mode,
    pub max_bytes: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { directory: None, mode: Mode::On, max_bytes: 1 << 30 }
    }
}
