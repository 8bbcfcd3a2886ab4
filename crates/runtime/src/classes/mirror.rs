//! A class's `java.lang.Class`, which holds its statics and keeps its resolved constants alive.

use std::sync::atomic::Ordering;

use ijen_abi::ObjRef;
use ijen_abi::object::{ARRAY_ELEMENTS, mirror};
use ijen_classfile::AccessFlags;

use super::Class;
use crate::memory::known_classes::{CLASS, OBJECT};
use crate::{Env, KnownField, Obj, Raw, Reference, Result};

const NAME: &str = "java/lang/Class";
static LOADER: KnownField<Reference> = KnownField::new(NAME, "classLoader");
static MODULE: KnownField<Reference> = KnownField::new(NAME, "module");
static PROTECTION_DOMAIN: KnownField<Reference> = KnownField::new(NAME, "protectionDomain");
static CLASS_DATA: KnownField<Reference> = KnownField::new(NAME, "classData");
static COMPONENT_TYPE: KnownField<Reference> = KnownField::new(NAME, "componentType");
static MODIFIERS: KnownField<u16> = KnownField::new(NAME, "modifiers");
static PRIMITIVE: KnownField<u8> = KnownField::new(NAME, "primitive");
static CONSTANTS: KnownField<Reference> = KnownField::new(NAME, "vmConstants");

const FIRST_CELLS: usize = 6;
const MOST_CELLS: usize = 254;

/// Where the statics start in every mirror.
pub(super) fn statics_start() -> u32 {
    CLASS.if_loaded().expect("java.lang.Class is loaded first").shape().size
}

/// The array that new cells come from. Its first element links to the one before.
#[derive(Default)]
pub(super) struct ConstantCells {
    array: ObjRef,
    used: usize,
    length: usize,
}

/// A reference at a fixed address, alive as long as the class that made it: an element of an array that never moves.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(C)]
pub struct ConstantCell {
    pub array: ObjRef,
    pub offset: u32,
}

impl ConstantCell {
    pub fn raw<'e>(self, env: &'e Env<'_>) -> Option<Raw<'e>> {
        // SAFETY: the array does not move, and the offset is that of an element.
        unsafe { Raw::new(env, self.array).read_reference(self.offset as usize) }
    }

    pub fn get<'s>(self, env: &Env<'s>) -> Option<Obj<'s>> {
        self.raw(env).map(|object| env.handle(object))
    }
}

impl Class {
    pub(crate) fn shares_protection_domain(&self, env: &Env<'_>, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|class| PROTECTION_DOMAIN.get_raw(class.mirror(env).raw(env)));
        ours == theirs
    }

    pub fn protection_domain<'s>(&self, env: &Env<'s>) -> Option<Obj<'s>> {
        PROTECTION_DOMAIN.get(env, self.mirror(env))
    }

    /// The mirror, which never moves.
    #[inline]
    pub fn mirror_reference(&self) -> ObjRef {
        ObjRef(self.shape().mirror.load(Ordering::Acquire))
    }

    #[inline]
    pub fn raw_mirror<'e>(&self, env: &'e Env<'_>) -> Raw<'e> {
        // SAFETY: a class has its mirror before anything can name it.
        unsafe { Raw::new(env, self.mirror_reference()) }
    }

    #[inline]
    pub fn mirror<'s>(&self, env: &Env<'s>) -> Obj<'s> {
        env.handle(self.raw_mirror(env))
    }

    /// What `Class.getModifiers` returns.
    pub fn modifiers(&self) -> AccessFlags {
        let Some(image) = self.try_image() else {
            let visibility = AccessFlags::PUBLIC | AccessFlags::PRIVATE | AccessFlags::PROTECTED;
            return self.component().map_or(self.access, |component| {
                component.modifiers() & visibility | AccessFlags::ABSTRACT | AccessFlags::FINAL
            });
        };
        let own_row = image.inner_classes().find(|row| image.class_name(row.inner) == image.name());
        own_row.map_or(self.access, |row| row.access) - AccessFlags::SUPER
    }

    pub(super) fn create_mirror(
        &'static self,
        env: &mut Env<'_>,
        protection_domain: Option<Obj<'_>>,
        class_data: Option<Obj<'_>>,
    ) -> Result<()> {
        // The classes that come before `java.lang.Class` get theirs when it has been loaded.
        let Some(class_class) = CLASS.if_loaded() else { return Ok(()) };
        let statics = self.fields().filter(|field| field.access().is_static());
        let references = statics.clone().filter(|field| field.kind().is_reference()).count() as u32;
        let end = statics.map(|field| field.offset() + field.kind().size() as u32).max().unwrap_or(statics_start());
        let raw = env.allocate(class_class, end as usize, true)?;
        // SAFETY: these are the fields that the VM adds to `java.lang.Class`.
        unsafe {
            raw.write(mirror::SIZE, end.next_multiple_of(8));
            raw.write(mirror::STATIC_REFERENCES, references);
            raw.write(mirror::CLASS, self.record_address());
        }
        self.register(raw);
        self.shape().mirror.store(raw.reference().0, Ordering::Release);

        let object = self.mirror(env);
        MODIFIERS.set(env, object, self.modifiers().bits());
        PRIMITIVE.set(env, object, self.is_primitive().into());
        LOADER.set(env, object, self.loader().object(env));
        PROTECTION_DOMAIN.set(env, object, protection_domain);
        CLASS_DATA.set(env, object, class_data);
        COMPONENT_TYPE.set(env, object, self.component().map(|component| component.mirror(env)));
        self.refresh_mirror_module(env);
        Ok(())
    }

    pub(super) fn refresh_mirror_module(&self, env: &Env<'_>) {
        MODULE.set_raw(self.raw_mirror(env), self.module().raw_object(env));
    }

    /// A new cell that holds `value` for as long as this class lives.
    pub fn new_constant_cell(&self, env: &mut Env<'_>, value: Option<Obj<'_>>) -> Result<ConstantCell> {
        loop {
            let mut cells = self.constant_cells.lock();
            if cells.used < cells.length {
                let index = cells.used;
                cells.used += 1;
                // SAFETY: the array does not move, and the mirror keeps it alive.
                unsafe { Raw::new(env, cells.array) }.set_element(index, value.map(|value| value.raw(env)));
                return Ok(ConstantCell { array: cells.array, offset: ARRAY_ELEMENTS + 4 * index as u32 });
            }
            let length = (2 * cells.length + 2).clamp(FIRST_CELLS, MOST_CELLS);
            drop(cells);
            let class = OBJECT.load(env)?.array_class(env)?;
            let array = env.allocate_array(class, length as i32, true)?.raw(env);
            let mut cells = self.constant_cells.lock();
            array.set_element(0, CONSTANTS.get_raw(self.raw_mirror(env)));
            CONSTANTS.set_raw(self.raw_mirror(env), Some(array));
            *cells = ConstantCells { array: array.reference(), used: 1, length };
        }
    }
}
