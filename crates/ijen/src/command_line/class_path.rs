//! Class path wildcards.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// Replaces each entry `DIR/*` by the JAR files in `DIR`, in the order that the file system gives, as `java` does.
pub fn expand(class_path: &OsStr) -> OsString {
    let entries: Vec<Vec<u8>> = class_path
        .as_bytes()
        .split(|&byte| byte == b':')
        .flat_map(|entry| jars(entry).unwrap_or_else(|| vec![entry.to_vec()]))
        .collect();
    OsString::from_vec(entries.join(&b':'))
}

/// `None` if the entry is not a wildcard, or matches nothing.
fn jars(entry: &[u8]) -> Option<Vec<Vec<u8>>> {
    let folder = entry.strip_suffix(b"*").filter(|folder| folder.is_empty() || folder.ends_with(b"/"))?;
    if Path::new(OsStr::from_bytes(entry)).exists() {
        return None;
    }
    let names = fs::read_dir(Path::new(".").join(OsStr::from_bytes(folder))).ok()?.flatten();
    let jars: Vec<_> = names
        .map(|file| file.file_name().into_vec())
        .filter(|name| (name.ends_with(b".jar") || name.ends_with(b".JAR")) && !name.contains(&b':'))
        .map(|name| [folder, &name].concat())
        .collect();
    (!jars.is_empty()).then_some(jars)
}
