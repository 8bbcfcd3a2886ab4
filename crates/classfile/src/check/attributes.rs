//! The attributes that the JVM or reflection reads.

use smallvec::SmallVec;

use super::{Checked, Checker, show};
use crate::attribute::introduced_in;
use crate::constant::tag;
use crate::error::ensure;
use crate::reader::{Reader, rows, u16_at};
use crate::{AccessFlags, Attributes, Code, Field, Indexes, Kind, Method};

#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Class,
    Field(Field<'a>),
    Method(Method<'a>),
    Code(Code<'a>),
    RecordComponent,
}

impl Place<'_> {
    /// For a message about an attribute that several kinds of declaration can have.
    fn for_owner(self, attribute: &[u8]) -> &'static str {
        match self {
            _ if matches!(attribute, b"Code" | b"Exceptions" | b"MethodParameters" | b"ConstantValue") => "",
            Place::Class | Place::Code(_) => "",
            Place::Field(_) => " for field",
            Place::Method(_) => " for method",
            Place::RecordComponent => " for Record component",
        }
    }
}

fn expect_length(name: &[u8], body: &[u8], length: usize) -> Checked {
    ensure!(body.len() == length, "Wrong {} attribute length {}", show(name), body.len());
    Ok(())
}

/// The rows of an attribute that is one table.
fn table<'b, const N: usize>(name: &[u8], body: &'b [u8]) -> Checked<&'b [[u8; N]]> {
    expect_length(name, body, 2 + N * usize::from(Reader::new(body).u16()?))?;
    Ok(rows(body))
}

/// Steps over a nested attribute table, and returns the bytes from its start.
fn skip_attributes<'b>(reader: &mut Reader<'b>, body: &'b [u8]) -> Checked<&'b [u8]> {
    let start = reader.offset() as usize;
    for _ in 0..reader.u16()? {
        reader.attribute()?;
    }
    Ok(&body[start..])
}

impl Checker<'_> {
    pub(super) fn attributes(&mut self, mut attributes: Attributes<'_>, place: Place<'_>) -> Checked {
        let mut seen = SmallVec::<[&[u8]; 8]>::new();
        while let Some((name, body)) = attributes.next_raw() {
            self.expect(name, tag::UTF8, "attribute name")?;
            let name = self.image.utf8(name);
            if self.major >= introduced_in(name) && self.attribute(name, body, place)? {
                ensure!(!seen.contains(&name), "Multiple {} attributes{}", show(name), place.for_owner(name));
                seen.push(name);
            }
        }
        let has = |name: &[u8]| seen.contains(&name);
        ensure!(!(has(b"NestHost") && has(b"NestMembers")), "Conflicting NestHost and NestMembers attributes");
        Ok(())
    }

    /// Returns whether the attribute may appear only once.
    fn attribute(&mut self, name: &[u8], body: &[u8], place: Place<'_>) -> Checked<bool> {
        let single_index =
            |tag, role| expect_length(name, body, 2).and_then(|()| self.expect(u16_at(body, 0), tag, role));
        let expect_class = |index, role: &str| -> Checked {
            ensure!(self.image.tag(index) == tag::CLASS, "{role} {index} has bad constant type");
            Ok(())
        };
        let class_list = |role| {
            table::<2>(name, body)?;
            Indexes::new(body).try_for_each(|index| expect_class(index, role))
        };
        match (place, name) {
            (Place::Code(code), b"LineNumberTable") => {
                for row in table::<4>(name, body)? {
                    ensure!(usize::from(u16_at(row, 0)) < code.bytecode().len(), "Invalid pc in LineNumberTable");
                }
                return Ok(false);
            }
            (Place::Code(code), b"LocalVariableTable" | b"LocalVariableTypeTable") => {
                return self.local_variables(name, body, code).map(|()| false);
            }
            (Place::Code(_), b"StackMapTable") => {}
            (Place::Code(_), _) => return Ok(false),
            (Place::Method(method), b"Code") => self.code(body, method)?,
            (Place::Method(_), b"Exceptions") => {
                table::<2>(name, body)?;
                for index in Indexes::new(body) {
                    ensure!(
                        self.image.tag(index) == tag::CLASS,
                        "Exception name has bad type at constant pool {index}"
                    );
                }
            }
            (Place::Method(_), b"MethodParameters") => {
                expect_length(name, body, 1 + 4 * usize::from(Reader::new(body).u8()?))?;
            }
            (
                Place::Method(_),
                b"AnnotationDefault" | b"RuntimeVisibleParameterAnnotations" | b"RuntimeInvisibleParameterAnnotations",
            ) => {}
            (Place::Field(field), b"ConstantValue") if field.access().is_static() => {
                let tag = match field.kind().on_stack() {
                    Kind::Int => tag::INTEGER,
                    Kind::Long => tag::LONG,
                    Kind::Float => tag::FLOAT,
                    Kind::Double => tag::DOUBLE,
                    _ => tag::STRING,
                };
                expect_length(name, body, 2)?;
                let fits = tag != tag::STRING || field.descriptor() == b"Ljava/lang/String;";
                ensure!(fits && self.image.tag(u16_at(body, 0)) == tag, "Inconsistent constant value type");
            }
            (Place::Class, b"SourceFile") => single_index(tag::UTF8, "SourceFile")?,
            (Place::Class, b"NestHost") => {
                expect_length(name, body, 2)?;
                expect_class(u16_at(body, 0), "Nest-host class_info_index")?;
            }
            (Place::Class, b"NestMembers") => class_list("Nest member class_info_index")?,
            (Place::Class, b"PermittedSubclasses") => {
                ensure!(!self.image.access().is_final(), "PermittedSubclasses attribute in final class");
                class_list("Permitted subclass class_info_index")?;
            }
            (Place::Class, b"EnclosingMethod") => {
                expect_length(name, body, 4)?;
                self.expect(u16_at(body, 0), tag::CLASS, "enclosing class")?;
                self.expect_optional(body, 2, tag::NAME_AND_TYPE, "enclosing method")?;
            }
            (Place::Class, b"InnerClasses") => self.inner_classes(name, body)?,
            (Place::Class, b"BootstrapMethods") => self.bootstrap_methods()?,
            (Place::Class, b"Record") => self.record(body)?,
            (Place::Class, b"SourceDebugExtension") => {}
            (_, b"Signature") => single_index(tag::UTF8, "Signature")?,
            (_, b"RuntimeVisibleAnnotations" | b"RuntimeVisibleTypeAnnotations") => {}
            (_, b"RuntimeInvisibleAnnotations" | b"RuntimeInvisibleTypeAnnotations") => {}
            (Place::RecordComponent, _) => return Ok(false),
            (_, b"Synthetic" | b"Deprecated") => return expect_length(name, body, 0).map(|()| false),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn code(&mut self, body: &[u8], method: Method<'_>) -> Checked {
        let mut reader = Reader::new(body);
        reader.take(4)?;
        let length = reader.u32()?;
        ensure!((1..=0xffff).contains(&length), "Invalid method Code length {length}");
        reader.take(length as usize)?;
        let handler_count = reader.u16()?;
        reader.take(8 * usize::from(handler_count))?;
        skip_attributes(&mut reader, body)?;
        ensure!(reader.is_at_end(), "Code segment has wrong length");

        let code = Code::new(self.image, body);
        ensure!(method.argument_slots() <= code.max_locals(), "Arguments can't fit into locals");
        for handler in code.handlers() {
            ensure!(handler.start < handler.end && handler.end <= length, "Illegal exception table range");
            ensure!(handler.target < length, "Illegal exception table handler");
            handler.catch_type.map_or(Ok(()), |index| self.expect(index, tag::CLASS, "catch type"))?;
        }
        self.attributes(code.attributes(), Place::Code(code))?;
        if self.major >= 49 { self.distinct_variables(code) } else { Ok(()) }
    }

    /// No variable is listed twice, and one that has a generic type has a plain type too.
    fn distinct_variables(&self, code: Code<'_>) -> Checked {
        // A variable is its range, name and slot.
        let sorted = |table| {
            let key = |row: &[u8; 10]| [0, 2, 4, 8].iter().fold(0, |key, &at| key << 16 | u64::from(u16_at(row, at)));
            let mut keys: SmallVec<[u64; 32]> = code.table_rows(table).map(key).collect();
            keys.sort_unstable();
            keys
        };
        let name = |key: u64| show(self.image.utf8((key >> 16) as u16));
        let variables = sorted(b"LocalVariableTable");
        if variables.is_empty() {
            return Ok(());
        }
        let generic = sorted(b"LocalVariableTypeTable");
        for (table, keys) in [("LocalVariableTable", &variables), ("LocalVariableTypeTable", &generic)] {
            for pair in keys.windows(2) {
                ensure!(pair[0] != pair[1], "Duplicated {table} attribute entry for '{}'", name(pair[0]));
            }
        }
        for key in generic {
            let has_match = variables.binary_search(&key).is_ok();
            ensure!(has_match, ["LVTT entry for '{}' in class file ", name(key)], [" does not match any LVT entry"]);
        }
        Ok(())
    }

    fn local_variables(&mut self, name: &[u8], body: &[u8], code: Code<'_>) -> Checked {
        for row in table::<10>(name, body)? {
            let [start, length, variable, descriptor, slot] = [0, 2, 4, 6, 8].map(|at| u16_at(row, at));
            let code_length = code.bytecode().len();
            ensure!(usize::from(start) < code_length, "Invalid pc {start} in {}", show(name));
            ensure!(
                usize::from(start) + usize::from(length) <= code_length,
                "Invalid length {length} in {}",
                show(name)
            );
            let slots = if name == b"LocalVariableTable" {
                self.field_name_and_type(variable, descriptor)?;
                Kind::of(self.image.utf8(descriptor)).slots()
            } else {
                self.expect(variable, tag::UTF8, "name")?;
                self.expect(descriptor, tag::UTF8, "signature")?;
                1
            };
            let fits = slot.checked_add(slots).is_some_and(|end| end <= code.max_locals());
            ensure!(fits, "Invalid index {slot} in {}", show(name));
        }
        Ok(())
    }

    fn inner_classes(&self, name: &[u8], body: &[u8]) -> Checked {
        if self.major < 49 {
            // Old compilers padded this attribute, and HotSpot lets them.
            let mut reader = Reader::new(body);
            reader.u16().and_then(|count| reader.take(8 * usize::from(count)))?;
        } else {
            table::<8>(name, body)?;
        }
        for row in rows::<8>(body) {
            self.expect(u16_at(row, 0), tag::CLASS, "inner class")?;
            if u16_at(row, 2) != 0 {
                self.declared_class(u16_at(row, 2), "outer class")?;
            }
            self.expect_optional(row, 4, tag::UTF8, "inner class name")?;
            ensure!(u16_at(row, 0) != u16_at(row, 2), "Class is both outer and inner class");
            self.not_a_module(AccessFlags::from_bits_retain(u16_at(row, 6)))?;
        }
        if self.major >= 49 {
            let key =
                |row: &[u8; 8]| u64::from_be_bytes(*row) & (!0xffff | u64::from(AccessFlags::OF_INNER_CLASS.bits()));
            let mut keys: SmallVec<[u64; 32]> = rows(body).iter().map(key).collect();
            keys.sort_unstable();
            ensure!(keys.is_sorted_by(|a, b| a < b), "Duplicate entry in InnerClasses attribute");
        }
        self.image.inner_classes().try_for_each(|inner| self.class_flags(inner.access))
    }

    fn bootstrap_methods(&self) -> Checked {
        for position in 0..self.image.bootstrap_method_count() {
            let method = self.image.bootstrap_method(position);
            self.expect(method.handle, tag::METHOD_HANDLE, "bootstrap method")?;
            for argument in method.arguments {
                let is_loadable =
                    matches!(self.image.tag(argument), tag::INTEGER..=tag::STRING | tag::METHOD_HANDLE..=tag::DYNAMIC);
                ensure!(is_loadable, "Invalid constant pool index {argument} for bootstrap argument");
            }
        }
        Ok(())
    }

    fn record(&mut self, body: &[u8]) -> Checked {
        let mut reader = Reader::new(body);
        for _ in 0..reader.u16()? {
            let (name, descriptor) = (reader.u16()?, reader.u16()?);
            self.expect(name, tag::UTF8, "name in Record attribute")?;
            self.expect(descriptor, tag::UTF8, "descriptor in Record attribute")?;
            self.field_name_and_type(name, descriptor)?;
            let attributes = Attributes::new(self.image, skip_attributes(&mut reader, body)?);
            self.attributes(attributes, Place::RecordComponent)?;
        }
        ensure!(reader.is_at_end(), "Record attribute has wrong length");
        Ok(())
    }
}
