//! Redefining a class.
//!
//! The class keeps its identity, layout and methods. The new class file becomes an *edition*: a [`Class`] with its own
//! constant pool, link slots and methods, which shares the original's mirror and which nothing can name. Each of the
//! original's methods then passes its calls on to its successor. Frames go on in the edition that they began in.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use ijen_classfile::{AccessFlags, Checks, ClassImage, FormatError, Method as MethodImage};

use super::{Class, ClassState};
use crate::{Env, Thrown, vm};

/// Whether [`crate::Library::transform`] is to see class files.
pub static TRANSFORMS: AtomicBool = AtomicBool::new(false);
/// How often any classes have been redefined.
static REDEFINITIONS: AtomicU32 = AtomicU32::new(0);

pub fn redefinitions() -> u32 {
    REDEFINITIONS.load(Relaxed)
}

/// What a class has once an agent has changed it.
#[derive(Default)]
pub(crate) struct Editions {
    /// The oldest first.
    all: Vec<&'static Class>,
    /// [`redefinitions`] just after the last.
    number: u32,
    untransformed: Option<Vec<u8>>,
}

/// Why a class file cannot stand in for a class.
#[derive(Debug)]
pub enum Mismatch {
    Format(FormatError),
    Name,
    Hierarchy,
    Modifiers,
    /// The nest, the permitted subclasses or the record's components.
    Attribute,
    Fields,
    MethodAdded,
    MethodDeleted,
    MethodModifiers,
    /// Linking has thrown.
    Linking(Thrown),
}

/// A verified edition that is not in use yet.
pub struct Draft {
    edition: Box<Class>,
    untransformed: Option<Vec<u8>>,
}

impl Class {
    /// The class that this is an edition of, or else itself.
    #[inline]
    pub fn original(&self) -> &Self {
        self.edition_of.unwrap_or(self)
    }

    pub fn is_modifiable(&self) -> bool {
        self.try_image().is_some() && !self.is_hidden && self.name() != b"jdk/internal/vm/Continuation"
    }

    fn with_editions<R>(&self, read: impl FnOnce(&Editions) -> R) -> Option<R> {
        self.linkage.lock().editions.as_deref().map(read)
    }

    pub(super) fn editions(&self) -> Vec<&'static Self> {
        self.with_editions(|editions| editions.all.clone()).unwrap_or_default()
    }

    /// Whether it has been redefined since [`redefinitions`] was `number`.
    pub fn is_redefined_since(&self, number: u32) -> bool {
        self.original().with_editions(|editions| editions.number > number).unwrap_or(false)
    }

    pub(super) fn keep_untransformed(&self, bytes: Vec<u8>) {
        self.linkage.lock().editions.get_or_insert_default().untransformed = Some(bytes);
    }

    /// The class file that transforming starts from again, unless that is the one in the JDK's image.
    pub fn untransformed(&self) -> Option<Vec<u8>> {
        let (kept, newest) = self.with_editions(|it| (it.untransformed.clone(), it.all.last().copied())).unzip();
        let newest = newest.flatten().unwrap_or(self);
        kept.flatten().or_else(|| newest.content_hash().map(|_| newest.image().bytes().to_vec()))
    }

    /// Checks and links a class file to take this class's place. It must be modifiable.
    pub fn draft(
        &'static self,
        env: &mut Env<'_>,
        bytes: Vec<u8>,
        untransformed: Option<Vec<u8>>,
    ) -> Result<Draft, Mismatch> {
        let checks = Checks::Full { preview: vm().options.enable_preview };
        let index = ijen_classfile::parse_up_to(crate::release().class_file_major(), &bytes, checks);
        let index = index.map_err(Mismatch::Format)?;
        compare(self.image(), ClassImage::new(&bytes, &index))?;
        self.link(env).map_err(Mismatch::Linking)?;
        let host = self.nest_host(env).map_err(Mismatch::Linking)?;
        let edition = self.assemble_edition(bytes, index);
        edition.nest_host.get_or_init(|| host);
        // SAFETY: nothing keeps the reference unless the draft is published, and then the box is never dropped early.
        let lasting: &'static Self = unsafe { &*std::ptr::from_ref(&*edition) };
        let rewritten = crate::linking::verification::verify_and_rewrite(env, lasting).map_err(Mismatch::Linking)?;
        lasting.prepare_methods(rewritten);
        edition.state.store(ClassState::Linked as u8, Relaxed);
        Ok(Draft { edition, untransformed })
    }
}

impl Env<'_> {
    /// Redefines the classes all at once.
    pub fn publish_drafts(&mut self, drafts: Vec<Draft>) {
        self.stop_the_world(|env, world| {
            let number = REDEFINITIONS.fetch_add(1, Relaxed) + 1;
            let publish = |Draft { edition, untransformed }| {
                let edition: &'static Class = Box::leak(edition);
                let original = edition.original();
                vm().executor.class_linked(edition);
                for successor in edition.methods().iter().filter(|method| method.code().is_some()) {
                    let method = original.declared_method(&successor.key()).expect("both have the same methods");
                    method.supersede(successor, vm().executor.forwarding_entry());
                }
                let mut linkage = original.linkage.lock();
                let editions = linkage.editions.get_or_insert_default();
                editions.all.push(edition);
                (editions.number, editions.untransformed) = (number, untransformed);
                original
            };
            let originals: Vec<_> = drafts.into_iter().map(publish).collect();
            vm().executor.classes_redefined(env, world, &originals);
        });
    }
}

/// Only the code and the constants may differ, and the order of the methods.
fn compare<'a>(old: ClassImage<'a>, new: ClassImage<'a>) -> Result<(), Mismatch> {
    let require = |holds: bool, mismatch| if holds { Ok(()) } else { Err(mismatch) };
    require(old.name() == new.name(), Mismatch::Name)?;
    let has_same_supertypes = old.super_name() == new.super_name() && old.interface_names().eq(new.interface_names());
    require(has_same_supertypes, Mismatch::Hierarchy)?;
    require(old.access() - AccessFlags::SUPER == new.access() - AccessFlags::SUPER, Mismatch::Modifiers)?;

    let relatives = |image: ClassImage<'a>| {
        let names = |indexes: Vec<u16>| {
            let mut names: Vec<_> = indexes.into_iter().map(|index| image.class_name(index)).collect();
            names.sort_unstable();
            names
        };
        let components = image.record_components().map(|all| all.map(|it| (it.name(), it.descriptor())).collect());
        let permitted = image.permitted_subclasses().into_iter().flatten().collect();
        let lists = [image.nest_host().into_iter().collect(), image.nest_members().collect(), permitted].map(names);
        (lists, components as Option<Vec<_>>)
    };
    require(relatives(old) == relatives(new), Mismatch::Attribute)?;
    let fields = |image: ClassImage<'a>| image.fields().map(|field| (field.name(), field.descriptor(), field.access()));
    require(fields(old).eq(fields(new)), Mismatch::Fields)?;

    let counterpart =
        |image: ClassImage<'a>, method: MethodImage<'a>| Some(image.method(image.find_method(&method.key())?));
    require(new.methods().all(|method| counterpart(old, method).is_some()), Mismatch::MethodAdded)?;
    old.methods().try_for_each(|method| {
        require(
            counterpart(new, method).ok_or(Mismatch::MethodDeleted)?.access() == method.access(),
            Mismatch::MethodModifiers,
        )
    })
}
