use ijen_classfile::{AccessFlags, Kind, MemberKey};

use super::Class;

/// A declared field.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Field {
    class: &'static Class,
    position: u16,
}

impl Field {
    /// The field at `position` among those that `class` declares.
    pub fn new(class: &'static Class, position: u16) -> Self {
        Self { class, position }
    }

    pub fn class(self) -> &'static Class {
        self.class
    }

    pub fn position(self) -> u16 {
        self.position
    }

    pub fn image(self) -> ijen_classfile::Field<'static> {
        self.class.image().field(self.position)
    }

    pub fn name(self) -> &'static [u8] {
        self.image().name()
    }

    pub fn descriptor(self) -> &'static [u8] {
        self.image().descriptor()
    }

    pub fn access(self) -> AccessFlags {
        self.image().access()
    }

    pub fn kind(self) -> Kind {
        self.image().kind()
    }

    /// The offset in an instance or, for a static field, in the class's mirror.
    pub fn offset(self) -> u32 {
        let offset = self.class.field_offsets[usize::from(self.position)];
        if self.access().is_static() { offset + super::mirror::statics_start() } else { offset }
    }

    /// Gives a static field its default value.
    pub fn clear_static(self, env: &crate::Env<'_>) {
        assert!(self.access().is_static());
        // SAFETY: the mirror holds the field, and null needs no barrier.
        unsafe { self.class.raw_mirror(env).pointer::<u8>(self.offset() as usize).write_bytes(0, self.kind().size()) };
    }

    /// Whether not even reflection can change it once it is set.
    pub fn is_trusted_final(self) -> bool {
        self.access().is_final() && (self.access().is_static() || self.class.is_hidden() || self.class.is_record())
    }
}

impl Class {
    /// JVMS 5.4.3.2: this class, its superinterfaces, then its superclass.
    pub fn find_field(&'static self, key: &MemberKey<'_>) -> Option<Field> {
        self.ancestry().find_map(|class| class.find_field_in_interfaces(key))
    }

    fn find_field_in_interfaces(&'static self, key: &MemberKey<'_>) -> Option<Field> {
        self.declared_field(key).or_else(|| {
            // Only a search that will succeed goes down, since the paths through diamonds can be exponentially many.
            let declares = |class: &&'static Class| class.declared_field(key).is_some();
            let reaches = |class: &&'static Class| declares(class) || class.all_interfaces().iter().any(declares);
            self.direct_interfaces().iter().copied().find(reaches)?.find_field_in_interfaces(key)
        })
    }

    /// The field that this class declares at `offset`.
    pub fn field_at(&'static self, offset: u32, is_static: bool) -> Option<Field> {
        let stored = if is_static { offset.checked_sub(super::mirror::statics_start())? } else { offset };
        self.fields()
            .zip(&self.field_offsets)
            .find_map(|(field, &at)| (at == stored && field.access().is_static() == is_static).then_some(field))
    }

    /// Whether the VM has given it fields that it does not declare.
    pub fn has_added_fields(&'static self) -> bool {
        self.field_offsets.len() > self.fields().len()
    }

    /// The offset of an instance field that this class declares or the VM has added to it.
    pub fn instance_field_offset(&'static self, name: &[u8]) -> Option<u32> {
        let declared = self.fields().find(|field| field.name() == name && !field.access().is_static());
        declared.map(Field::offset).or_else(|| self.added_fields().find(|it| it.0.as_bytes() == name).map(|it| it.2))
    }

    /// The instance fields that the VM has added, with their offsets.
    pub fn added_fields(&'static self) -> impl Iterator<Item = (&'static str, Kind, u32)> {
        let offsets = self.field_offsets.iter().skip(self.fields().len());
        let added = self.try_image().into_iter().flat_map(super::layout::added_fields);
        added.zip(offsets).map(|((name, kind), &offset)| (name, kind, offset))
    }
}
