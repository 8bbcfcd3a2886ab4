//! The constant pool, and the names and descriptors in it.

use super::{Checked, Checker, show};
use crate::constant::tag;
use crate::error::ensure;
use crate::{NameAndType, ReferenceKind, descriptor, mutf8, scan};

#[derive(Clone, Copy)]
enum Role {
    ClassName,
    FieldName,
    MethodName,
    FieldDescriptor,
    MethodDescriptor,
}

impl Role {
    fn admits(self, text: &[u8], major: u16) -> bool {
        let is_old = major < 49;
        let is_class_name =
            |name: &[u8]| if is_old { is_identifiers(name) } else { descriptor::is_valid_class_name(name) };
        match self {
            Role::MethodName if matches!(text, b"<init>" | b"<clinit>") => true,
            Role::FieldName | Role::MethodName if is_old => is_identifiers(text) && !text.contains(&b'/'),
            Role::FieldName => !text.is_empty() && !scan::contains_any(text, *b".;[/"),
            Role::MethodName => !text.is_empty() && !scan::contains_any(text, *b".;[/<>"),
            Role::ClassName if !text.starts_with(b"[") => is_class_name(text) && !text.ends_with(b"/"),
            Role::ClassName | Role::FieldDescriptor => descriptor::is_field_with(text, is_class_name),
            Role::MethodDescriptor => descriptor::is_method_with(text, is_class_name),
        }
    }
}

/// Before Java 5, a name was made of Java identifiers and slashes. Any character outside ASCII passes here.
fn is_identifiers(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'/' | 0x80..))
        && !scan::contains_pair(name, b'/')
}

impl Checker<'_> {
    /// Every link is checked before any is followed.
    pub(super) fn pool(&mut self) -> Checked {
        let mut entries = 1..self.image.constant_count();
        entries.clone().try_for_each(|index| self.links(index))?;
        entries.try_for_each(|index| self.contents(index))
    }

    fn links(&self, index: u16) -> Checked {
        let image = self.image;
        let tag = image.tag(index);
        let link = |offset, expected| {
            let target = image.item(index, offset);
            ensure!(image.tag(target) == expected, "Invalid constant pool index {target}");
            Ok(())
        };
        let oldest = match tag {
            tag::METHOD_HANDLE | tag::METHOD_TYPE | tag::INVOKE_DYNAMIC => 51,
            tag::DYNAMIC => 55,
            _ => 0,
        };
        ensure!(self.major >= oldest, "Class file version does not support constant tag {tag}");
        ensure!(!matches!(tag, tag::MODULE | tag::PACKAGE), "Unknown constant tag {tag}");
        match tag {
            tag::UTF8 => {
                ensure!(mutf8::is_valid(image.utf8(index), self.major <= 47), "Illegal UTF8 string in constant pool");
            }
            tag::CLASS | tag::STRING | tag::METHOD_TYPE => link(0, tag::UTF8)?,
            tag::FIELD | tag::METHOD | tag::INTERFACE_METHOD => link(0, tag::CLASS).and(link(2, tag::NAME_AND_TYPE))?,
            tag::NAME_AND_TYPE => link(0, tag::UTF8).and(link(2, tag::UTF8))?,
            tag::DYNAMIC | tag::INVOKE_DYNAMIC => {
                link(2, tag::NAME_AND_TYPE)?;
                let bootstrap = image.item(index, 0);
                ensure!(image.attribute(b"BootstrapMethods").is_some(), "Missing BootstrapMethods attribute");
                ensure!(bootstrap < image.bootstrap_method_count(), "Short length on BootstrapMethods");
            }
            _ => {}
        }
        Ok(())
    }

    fn contents(&mut self, index: u16) -> Checked {
        let image = self.image;
        match image.tag(index) {
            tag::CLASS => {
                let is_legal = self.passes(image.item(index, 0), Role::ClassName);
                ensure!(is_legal, "Illegal class name \"{}\"", show(image.class_name(index)));
            }
            tag::NAME_AND_TYPE => {
                let (name, descriptor) = (image.item(index, 0), image.item(index, 2));
                if image.utf8(descriptor).starts_with(b"(") {
                    self.method_name_and_type(name, descriptor)?;
                } else {
                    self.field_name_and_type(name, descriptor)?;
                }
            }
            tag @ (tag::FIELD | tag::DYNAMIC | tag::METHOD | tag::INTERFACE_METHOD | tag::INVOKE_DYNAMIC) => {
                let pair = image.item(index, 2);
                let NameAndType { name, descriptor } = image.name_and_type(pair);
                let is_field = matches!(tag, tag::FIELD | tag::DYNAMIC);
                signature(is_field != descriptor.starts_with(b"("), is_field, name, descriptor)?;
                if tag == tag::METHOD && name.starts_with(b"<") {
                    ensure!(name == b"<init>", "Bad method name at constant pool index {}", image.item(pair, 0));
                    signature(descriptor.ends_with(b"V"), false, name, descriptor)?;
                }
            }
            tag::METHOD_TYPE => {
                let text = image.item(index, 0);
                let is_legal = self.passes(text, Role::MethodDescriptor);
                ensure!(is_legal, "Method type has illegal signature \"{}\"", show(image.utf8(text)));
            }
            tag::METHOD_HANDLE => self.method_handle(index)?,
            _ => {}
        }
        Ok(())
    }

    fn method_handle(&self, index: u16) -> Checked {
        use ReferenceKind::*;
        let (kind, member) = (ReferenceKind::from_byte(self.image.payload::<1>(index)[0]), self.image.item(index, 1));
        ensure!(kind.is_some(), "Bad method handle kind at constant pool index {index}");
        let is_legal = match (kind, self.image.tag(member)) {
            (Some(GetField | GetStatic | PutField | PutStatic), tag::FIELD) => return Ok(()),
            (Some(InvokeVirtual | InvokeStatic | InvokeSpecial | NewInvokeSpecial), tag::METHOD) => true,
            (Some(InvokeStatic | InvokeSpecial), tag::INTERFACE_METHOD) => self.major >= 52,
            (Some(InvokeInterface), tag::INTERFACE_METHOD) => return Ok(()),
            _ => false,
        };
        ensure!(is_legal, "Invalid constant pool index {member} for a method handle");
        let is_constructor = self.image.member_ref(member).name == b"<init>";
        ensure!(is_constructor == (kind == Some(NewInvokeSpecial)), "Bad method name at constant pool index {member}");
        Ok(())
    }

    /// Whether the Utf8 entry at `index` can play the role.
    fn passes(&mut self, index: u16, role: Role) -> bool {
        let (passed, bit) = (&mut self.passed[usize::from(index)], 1 << role as u8);
        if *passed & bit == 0 && role.admits(self.image.utf8(index), self.major) {
            *passed |= bit;
        }
        *passed & bit != 0
    }

    pub(super) fn field_name_and_type(&mut self, name: u16, descriptor: u16) -> Checked {
        self.expect(name, tag::UTF8, "name")?;
        self.expect(descriptor, tag::UTF8, "signature")?;
        let image = self.image;
        let text = |index| show(image.utf8(index));
        ensure!(self.passes(name, Role::FieldName), ["Illegal field name \"{}\" in class ", text(name)], [""]);
        self.descriptor(name, descriptor, Role::FieldDescriptor)
    }

    pub(super) fn method_name_and_type(&mut self, name: u16, descriptor: u16) -> Checked {
        let image = self.image;
        let text = |index| show(image.utf8(index));
        ensure!(self.passes(name, Role::MethodName), ["Illegal method name \"{}\" in class ", text(name)], [""]);
        self.descriptor(name, descriptor, Role::MethodDescriptor)
    }

    #[inline]
    fn descriptor(&mut self, name: u16, index: u16, role: Role) -> Checked {
        if self.passes(index, role) {
            return Ok(());
        }
        let (text, is_field) = (self.image.utf8(index), matches!(role, Role::FieldDescriptor));
        let is_well_shaped = if is_field {
            descriptor::is_field_with(text, |_| true)
        } else {
            descriptor::is_method_with(text, |_| true)
        };
        ensure!(!is_well_shaped || self.major < 49, "Class name is empty or contains illegal character in descriptor");
        signature(false, is_field, self.image.utf8(name), text)
    }
}

#[inline]
pub(super) fn signature(is_legal: bool, is_field: bool, name: &[u8], descriptor: &[u8]) -> Checked {
    let member = if is_field { "Field" } else { "Method" };
    ensure!(is_legal, ["{member} \"{}\" in class ", show(name)], [" has illegal signature \"{}\"", show(descriptor)]);
    Ok(())
}
