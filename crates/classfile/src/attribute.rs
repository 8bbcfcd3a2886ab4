//! Attributes (JVMS 4.7), found by a linear search when they are asked for.

use crate::reader::{Reader, Truncated, rows, u16_at, u32_at};
use crate::{AccessFlags, ClassImage, Constant, Field, Indexes, Method, NameAndType};

/// The names and bodies in an attribute table.
#[derive(Clone)]
pub struct Attributes<'a> {
    pub(crate) image: ClassImage<'a>,
    remaining: u16,
    rest: &'a [u8],
}

/// The oldest class file version in which an attribute means anything. Before it, the attribute goes unchecked.
pub(crate) fn introduced_in(name: &[u8]) -> u16 {
    match name {
        b"Signature" | b"EnclosingMethod" | b"LocalVariableTypeTable" => 49,
        b"StackMapTable" => 50,
        b"BootstrapMethods" => 51,
        b"NestHost" | b"NestMembers" => 55,
        b"Record" => 60,
        b"PermittedSubclasses" => 61,
        _ if name.starts_with(b"Runtime") || name == b"AnnotationDefault" => 49,
        _ => 0,
    }
}

impl<'a> Attributes<'a> {
    #[inline]
    pub(crate) fn new(image: ClassImage<'a>, table: &'a [u8]) -> Self {
        Self { image, remaining: u16_at(table, 0), rest: &table[2..] }
    }

    /// The body of the attribute, unless this version of class file predates it.
    #[inline]
    pub fn get(mut self, name: &[u8]) -> Option<&'a [u8]> {
        let (_, body) = self.find(|&(found, _)| found == name)?;
        (self.image.version().major >= introduced_in(name)).then_some(body)
    }

    /// The next attribute, with its name as a pool index.
    #[inline]
    pub(crate) fn next_raw(&mut self) -> Option<(u16, &'a [u8])> {
        self.remaining = self.remaining.checked_sub(1)?;
        let name = u16_at(self.rest, 0);
        let (body, rest) = self.rest[6..].split_at(u32_at(self.rest, 2) as usize);
        self.rest = rest;
        Some((name, body))
    }

    /// Annotations are never format-checked (JVMS 4.8), so a malformed table counts as having none.
    fn has_annotation(self, descriptor: &[u8]) -> bool {
        let image = self.image;
        let search = |table: &[u8]| -> Result<bool, Truncated> {
            let mut reader = Reader::new(table);
            for _ in 0..reader.u16()? {
                if image.constant(reader.u16()?) == Constant::Utf8(descriptor) {
                    return Ok(true);
                }
                skip_element_pairs(&mut reader, 0)?;
            }
            Ok(false)
        };
        self.get(b"RuntimeVisibleAnnotations").is_some_and(|table| search(table).unwrap_or(false))
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_raw().map(|(name, body)| (self.image.utf8(name), body))
    }
}

fn skip_element_pairs(reader: &mut Reader<'_>, depth: u32) -> Result<(), Truncated> {
    (0..reader.u16()?).try_for_each(|_| reader.u16().and_then(|_name| skip_element_value(reader, depth)))
}

fn skip_element_value(reader: &mut Reader<'_>, depth: u32) -> Result<(), Truncated> {
    const MAX_NESTING: u32 = 64;
    match reader.u8()? {
        _ if depth == MAX_NESTING => Err(Truncated),
        b'@' => reader.u16().and_then(|_type| skip_element_pairs(reader, depth + 1)),
        b'[' => (0..reader.u16()?).try_for_each(|_| skip_element_value(reader, depth + 1)),
        b'e' => reader.take(4).map(drop),
        _ => reader.take(2).map(drop),
    }
}

macro_rules! common_attributes {
    ($($Owner:ident),*) => {$(
        impl<'a> $Owner<'a> {
            /// The body of the named attribute.
            #[inline]
            pub fn attribute(self, name: &[u8]) -> Option<&'a [u8]> {
                self.attributes().get(name)
            }

            /// The generic signature.
            pub fn signature(self) -> Option<&'a [u8]> {
                self.attribute(b"Signature").map(|body| self.attributes().image.utf8(u16_at(body, 0)))
            }

            pub fn annotations(self) -> Option<&'a [u8]> {
                self.attribute(b"RuntimeVisibleAnnotations")
            }

            pub fn type_annotations(self) -> Option<&'a [u8]> {
                self.attribute(b"RuntimeVisibleTypeAnnotations")
            }

            /// Whether there is a run-time visible annotation of a type such as `Ljava/lang/Deprecated;`.
            pub fn has_annotation(self, descriptor: &[u8]) -> bool {
                self.attributes().has_annotation(descriptor)
            }
        }
    )*};
}

common_attributes!(ClassImage, Field, Method, RecordComponent);

/// A row of `InnerClasses`. The classes are pool indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InnerClass<'a> {
    pub inner: u16,
    pub outer: Option<u16>,
    pub simple_name: Option<&'a [u8]>,
    pub access: AccessFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EnclosingMethod<'a> {
    /// A pool index.
    pub class: u16,
    pub method: Option<NameAndType<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MethodParameter {
    /// A pool index, or 0 for no name. It is unchecked: a bad one is for reflection to report.
    pub name_index: u16,
    pub access: AccessFlags,
}

#[derive(Clone, Copy)]
pub struct RecordComponent<'a> {
    image: ClassImage<'a>,
    bytes: &'a [u8],
}

impl<'a> RecordComponent<'a> {
    pub fn name(self) -> &'a [u8] {
        self.image.utf8(u16_at(self.bytes, 0))
    }

    pub fn descriptor(self) -> &'a [u8] {
        self.image.utf8(u16_at(self.bytes, 2))
    }

    pub fn attributes(self) -> Attributes<'a> {
        Attributes::new(self.image, &self.bytes[4..])
    }
}

fn optional_index(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16_at(bytes, at)).filter(|&index| index != 0)
}

impl<'a> ClassImage<'a> {
    pub fn source_file(self) -> Option<&'a [u8]> {
        self.attribute(b"SourceFile").map(|body| self.utf8(u16_at(body, 0)))
    }

    pub fn inner_classes(self) -> impl ExactSizeIterator<Item = InnerClass<'a>> + Clone {
        rows::<8>(self.attribute(b"InnerClasses").unwrap_or_default()).iter().map(move |row| InnerClass {
            inner: u16_at(row, 0),
            outer: optional_index(row, 2),
            simple_name: optional_index(row, 4).map(|index| self.utf8(index)),
            access: (AccessFlags::from_bits_retain(u16_at(row, 6)) & AccessFlags::OF_INNER_CLASS)
                .with_implied_abstract(self.version().major),
        })
    }

    pub fn enclosing_method(self) -> Option<EnclosingMethod<'a>> {
        self.attribute(b"EnclosingMethod").map(|body| EnclosingMethod {
            class: u16_at(body, 0),
            method: optional_index(body, 2).map(|index| self.name_and_type(index)),
        })
    }

    /// The pool index of the class that this one claims as its nest host.
    pub fn nest_host(self) -> Option<u16> {
        self.attribute(b"NestHost").map(|body| u16_at(body, 0))
    }

    pub fn nest_members(self) -> Indexes<'a> {
        Indexes::new(self.attribute(b"NestMembers").unwrap_or_default())
    }

    /// `None` unless the class is sealed.
    pub fn permitted_subclasses(self) -> Option<Indexes<'a>> {
        self.attribute(b"PermittedSubclasses").map(Indexes::new)
    }

    /// `None` unless the class has a `Record` attribute.
    pub fn record_components(self) -> Option<impl ExactSizeIterator<Item = RecordComponent<'a>>> {
        let body = self.attribute(b"Record")?;
        let mut rest = &body[2..];
        Some((0..u16_at(body, 0)).map(move |_| {
            let component = RecordComponent { image: self, bytes: rest };
            let mut attributes = component.attributes();
            while attributes.next_raw().is_some() {}
            rest = attributes.rest;
            component
        }))
    }
}

impl<'a> Method<'a> {
    /// `None` if the method has no `MethodParameters` attribute.
    pub fn method_parameters(self) -> Option<impl ExactSizeIterator<Item = MethodParameter> + use<'a>> {
        let (_count, rows) = self.attribute(b"MethodParameters")?.split_first()?;
        Some(rows.as_chunks::<4>().0.iter().map(|row| MethodParameter {
            name_index: u16_at(row, 0),
            access: AccessFlags::from_bits_retain(u16_at(row, 2)),
        }))
    }

    pub fn parameter_annotations(self) -> Option<&'a [u8]> {
        self.attribute(b"RuntimeVisibleParameterAnnotations")
    }

    pub fn annotation_default(self) -> Option<&'a [u8]> {
        self.attribute(b"AnnotationDefault")
    }
}
