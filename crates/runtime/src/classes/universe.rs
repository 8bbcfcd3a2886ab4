//! The classes that exist before any can be loaded the usual way.

use std::sync::OnceLock;

use ijen_classfile::Kind;

use super::{Class, Loader, Module};
use crate::memory::known_classes::{CLASS, OBJECT};
use crate::{Env, Result, vm};

#[derive(Clone)]
pub(crate) struct Universe {
    primitives: OnceLock<[&'static Class; Kind::ALL.len()]>,
    pub java_base: &'static Module,
}

impl Universe {
    pub fn new(boot_loader: &'static Loader) -> Self {
        let java_base = Module::new(boot_loader, Some("java.base"), false);
        Self { primitives: OnceLock::new(), java_base }
    }

    #[inline]
    pub fn primitive(&self, kind: Kind) -> &'static Class {
        self.primitives.get().expect("the first classes are loaded")[kind as usize]
    }
}

impl Env<'_> {
    /// Loads `Object` and `Class`, and makes the primitive classes. No Java code runs.
    pub fn load_first_classes(&mut self) -> Result<()> {
        let (vm, object) = (vm(), OBJECT.load(self)?);
        CLASS.load(self)?;
        let primitives = Kind::ALL.map(|kind| if kind.is_reference() { object } else { Class::new_primitive(kind) });
        for class in primitives.into_iter().filter(|class| class.is_primitive()) {
            class.take_key(self);
            vm.boot_loader.add_defined(class);
        }
        vm.universe.primitives.get_or_init(|| primitives);
        vm.boot_loader.defined_classes().into_iter().try_for_each(|class| class.create_mirror(self, None, None))
    }
}
