//! Format checking (JVMS 4.8) of a class that has been indexed. Once it passes, no accessor can panic.

mod attributes;
mod pool;

use std::borrow::Cow;

use crate::constant::tag;
use crate::error::{Cause, ensure};
use crate::reader::u16_at;
use crate::{AccessFlags as Flags, ClassImage, Field, FormatError, Method, mutf8};
use attributes::Place;

type Checked<T = ()> = Result<T, FormatError>;

const OBJECT: &[u8] = b"java/lang/Object";

struct Checker<'a> {
    image: ClassImage<'a>,
    major: u16,
    allows_duplicates: bool,
    /// Per pool entry, the roles in which its text has passed. Most names and descriptors are used many times.
    passed: Vec<u8>,
}

pub(crate) fn check(image: ClassImage<'_>, allows_duplicates: bool) -> Checked {
    let mut checker = Checker {
        image,
        allows_duplicates,
        major: image.version().major,
        passed: vec![0; image.constant_count().into()],
    };
    checker.not_a_module(image.raw_access())?;
    checker.pool()?;
    checker.class()?;
    image.fields().try_for_each(|field| checker.field(field))?;
    image.methods().try_for_each(|method| checker.method(method))?;
    checker.attributes(image.attributes(), Place::Class)
}

fn show(name: &[u8]) -> Cow<'_, str> {
    mutf8::to_str(name)
}

fn has_one_visibility(flags: Flags) -> bool {
    (flags & (Flags::PUBLIC | Flags::PRIVATE | Flags::PROTECTED)).bits().count_ones() <= 1
}

impl Checker<'_> {
    fn class(&mut self) -> Checked {
        let image = self.image;
        self.class_flags(image.access())?;
        let name = self.declared_class(image.this_class(), "this class")?;
        match image.super_class() {
            None => ensure!(name == OBJECT, "Invalid superclass index 0"),
            Some(index) => {
                let parent = self.declared_class(index, "superclass")?;
                let is_legal = parent == OBJECT || !image.access().is_interface();
                ensure!(is_legal, "Interfaces must have java.lang.Object as superclass");
            }
        }
        let mut names = smallvec::SmallVec::<[&[u8]; 8]>::new();
        for index in image.interfaces() {
            names.push(self.declared_class(index, "interface")?);
        }
        ensure!(names.is_empty() || image.super_class().is_some(), "java.lang.Object cannot implement an interface");
        names.sort_unstable();
        for pair in names.windows(2) {
            ensure!(pair[0] != pair[1], "Duplicate interface name \"{}\"", show(pair[0]));
        }
        Ok(())
    }

    fn not_a_module(&self, flags: Flags) -> Checked {
        if self.major >= 53 && flags.contains(Flags::MODULE) { Err(Cause::ModuleDescriptor.into()) } else { Ok(()) }
    }

    fn class_flags(&self, flags: Flags) -> Checked {
        let is_legal = if flags.is_interface() {
            flags.is_abstract() && !(self.major >= 49 && flags.intersects(Flags::SUPER | Flags::ENUM))
        } else {
            self.major < 49 || !flags.contains(Flags::ANNOTATION)
        };
        ensure!(
            is_legal && !flags.contains(Flags::ABSTRACT | Flags::FINAL),
            ["Illegal class modifiers in class "],
            [": 0x{flags:X}"]
        );
        Ok(())
    }

    fn field(&mut self, field: Field<'_>) -> Checked {
        let flags = field.access();
        let is_legal = if self.image.access().is_interface() {
            let optional = if self.major < 49 { Flags::SYNTHETIC | Flags::ENUM } else { Flags::SYNTHETIC };
            flags - optional == Flags::PUBLIC | Flags::STATIC | Flags::FINAL
        } else {
            has_one_visibility(flags) && !flags.contains(Flags::FINAL | Flags::VOLATILE)
        };
        ensure!(is_legal, ["Illegal field modifiers in class "], [": 0x{flags:X}"]);
        self.field_name_and_type(field.item(2), field.item(4))?;
        ensure!(
            self.allows_duplicates || self.image.find_field(&field.key()) == Some(field.position()),
            "Duplicate field name \"{}\" with signature \"{}\"",
            show(field.name()),
            show(field.descriptor())
        );
        self.attributes(field.attributes(), Place::Field(field))
    }

    fn method(&mut self, method: Method<'_>) -> Checked {
        self.method_name_and_type(method.item(2), method.item(4))?;
        let is_misplaced = self.image.access().is_interface() && method.is_constructor();
        ensure!(!is_misplaced, ["Interface cannot have a method named <init>, class file "], [""]);
        let is_legal = match method.name() {
            b"<clinit>" if self.major >= 51 => method.descriptor() == b"()V",
            b"<clinit>" | b"<init>" => method.descriptor().ends_with(b"V"),
            _ => true,
        };
        pool::signature(is_legal, false, method.name(), method.descriptor())?;
        let flags = method.raw_access();
        if method.is_class_initializer() {
            ensure!(self.major < 51 || flags.is_static(), "Method <clinit> is not static");
        } else {
            let is_legal = if self.image.access().is_interface() {
                self.are_interface_method_flags(flags)
            } else {
                self.are_class_method_flags(flags, method.is_constructor())
            };
            ensure!(is_legal, ["Method {} in class ", show(method.name())], [" has illegal modifiers: 0x{flags:X}"]);
        }
        ensure!(method.argument_slots() <= 255, "Too many arguments in method signature");
        ensure!(
            self.allows_duplicates || self.image.find_method(&method.key()) == Some(method.position()),
            "Duplicate method name \"{}\" with signature \"{}\"",
            show(method.name()),
            show(method.descriptor())
        );
        if method.access().intersects(Flags::NATIVE | Flags::ABSTRACT) {
            ensure!(method.code().is_none(), "Code attribute in native or abstract methods");
        } else {
            ensure!(method.code().is_some(), "Absent Code attribute in method that is not native or abstract");
        }
        self.attributes(method.attributes(), Place::Method(method))
    }

    fn are_interface_method_flags(&self, flags: Flags) -> bool {
        let never = Flags::NATIVE | Flags::FINAL;
        let hidden = Flags::PRIVATE | Flags::PROTECTED;
        let is_public_abstract = flags.contains(Flags::PUBLIC | Flags::ABSTRACT);
        match self.major {
            ..49 => is_public_abstract && !flags.intersects(never | Flags::STATIC),
            49..52 => {
                is_public_abstract
                    && !flags.intersects(never | hidden | Flags::STATIC | Flags::SYNCHRONIZED | Flags::STRICT)
            }
            52.. => {
                flags.is_public() != flags.is_private()
                    && !flags.intersects(never | Flags::PROTECTED | Flags::SYNCHRONIZED)
                    && self.are_class_method_flags(flags, false)
            }
        }
    }

    fn are_class_method_flags(&self, flags: Flags, is_constructor: bool) -> bool {
        let since =
            |versions: std::ops::Range<u16>, flag| if versions.contains(&self.major) { flag } else { Flags::empty() };
        let mut forbidden = Flags::STATIC | Flags::FINAL | Flags::NATIVE;
        if is_constructor {
            forbidden |= Flags::SYNCHRONIZED | Flags::ABSTRACT | since(49..u16::MAX, Flags::BRIDGE);
        } else if flags.is_abstract() {
            forbidden |= Flags::PRIVATE | since(49..u16::MAX, Flags::SYNCHRONIZED) | since(49..61, Flags::STRICT);
        } else {
            forbidden = Flags::empty();
        }
        has_one_visibility(flags) && !flags.intersects(forbidden)
    }
}

impl<'a> Checker<'a> {
    fn expect(&self, index: u16, tag: u8, role: &str) -> Checked {
        ensure!(self.image.tag(index) == tag, "Invalid constant pool index {index} for {role}");
        Ok(())
    }

    /// Checks the index at `at` in `bytes`, which may be 0.
    fn expect_optional(&self, bytes: &[u8], at: usize, tag: u8, role: &str) -> Checked {
        match u16_at(bytes, at) {
            0 => Ok(()),
            index => self.expect(index, tag, role),
        }
    }

    /// The name of a class that may not be an array.
    fn declared_class(&self, index: u16, role: &str) -> Checked<&'a [u8]> {
        self.expect(index, tag::CLASS, role)?;
        let name = self.image.class_name(index);
        ensure!(!name.starts_with(b"["), "Bad {role} name");
        Ok(name)
    }
}
