//! A folder or JAR file that the bootstrap loader searches.

use std::path::PathBuf;
use std::sync::OnceLock;

use ijen_classfile::{descriptor, mutf8};

use super::zip::Archive;

pub struct Entry {
    pub path: PathBuf,
    archive: OnceLock<Option<Archive>>,
}

impl Entry {
    pub fn new(path: PathBuf) -> Self {
        Self { path, archive: OnceLock::new() }
    }

    pub fn read_class(&self, name: &[u8]) -> Option<Vec<u8>> {
        let file = descriptor::is_valid_class_name(name).then(|| format!("{}.class", mutf8::to_str(name)))?;
        match self.archive.get_or_init(|| Archive::open(&self.path)) {
            Some(archive) => archive.read(&file),
            None => std::fs::read(self.path.join(file)).ok(),
        }
    }
}
