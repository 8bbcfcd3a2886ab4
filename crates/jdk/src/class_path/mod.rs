//! Where the bootstrap loader finds classes.

mod entry;
mod image;
mod zip;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ijen_runtime::{Definition, Module, Package, fatal, vm};
use parking_lot::RwLock;

use crate::launch::Launch;
use entry::Entry;
use image::{Image, Resource};
pub use zip::LIBZIP;

pub struct BootClassPath {
    pub image: &'static Image,
    /// `--patch-module`: each entry with its module.
    patches: Vec<(Vec<u8>, Entry)>,
    /// `-Xbootclasspath/a`, and what agents add.
    appended: RwLock<Vec<&'static Entry>>,
}

impl BootClassPath {
    pub fn open(launch: &Launch) -> Self {
        let path = launch.java_home.join("lib/modules");
        let image =
            Image::open(&path).unwrap_or_else(|error| fatal(format_args!("cannot read {}: {error}", path.display())));
        let mut patches = Vec::new();
        for (_, patch) in launch.properties.iter().filter(|(name, _)| name.as_bytes().starts_with(b"jdk.module.patch."))
        {
            let mut parts = patch.as_bytes().splitn(2, |&byte| byte == b'=');
            let (module, paths) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            patches
                .extend(std::env::split_paths(OsStr::from_bytes(paths)).map(|path| (module.into(), Entry::new(path))));
        }
        let class_path = Self { image: Box::leak(Box::new(image)), patches, appended: RwLock::default() };
        launch.boot_class_path.iter().for_each(|path| class_path.append(path.clone()));
        class_path
    }

    pub fn append(&self, path: PathBuf) {
        self.appended.write().push(Box::leak(Box::new(Entry::new(path))));
    }

    pub fn without_extras(&self) -> Self {
        Self { image: self.image, patches: Vec::new(), appended: RwLock::default() }
    }

    pub fn find<'a>(&self, name: &'a [u8]) -> Option<Definition<'a>> {
        let module = if Module::java_base().is_bound() {
            vm().boot_loader.existing_package(Package::name_of(name)).and_then(|package| package.module().name())
        } else {
            Module::java_base().name()
        };
        let bytes = match module {
            Some(module) => self.find_in_module(module, name)?,
            None => self.appended.read().iter().find_map(|entry| entry.read_class(name))?.into(),
        };
        Some(Definition {
            bytes,
            name: Some(name),
            protection_domain: None,
            is_trusted: module.is_some(),
            hidden: None,
        })
    }

    pub fn find_in_module(&self, module: &str, name: &[u8]) -> Option<Cow<'static, [u8]>> {
        let mut patches = self.patches.iter().filter(|(patched, _)| patched == module.as_bytes());
        if let Some(bytes) = patches.find_map(|(_, entry)| entry.read_class(name)) {
            return Some(bytes.into());
        }
        let bytes = match self.image.find_class(module, name)? {
            Resource::Plain(bytes) => Some(bytes.into()),
            Resource::Deflated(stream, size) => zip::inflate(stream, size).map(Cow::Owned),
            Resource::Unreadable => None,
        };
        bytes.or_else(|| {
            let name = ijen_classfile::mutf8::to_str(name);
            fatal(format_args!(
                "cannot decompress {name} in the JDK's lib/modules; only jlink's zip method is supported"
            ))
        })
    }

    /// The entry of `-Xbootclasspath/a` that has the class `name`.
    pub fn appended_source(&self, name: &[u8]) -> Option<&Path> {
        self.appended.read().iter().find(|entry| entry.read_class(name).is_some()).map(|entry| &*entry.path)
    }

    /// `bytes`, if they are part of the run-time image.
    pub fn within_image(&self, bytes: &[u8]) -> Option<&'static [u8]> {
        let image = self.image.bytes();
        image.get((bytes.as_ptr() as usize).checked_sub(image.as_ptr() as usize)?..)?.get(..bytes.len())
    }
}
