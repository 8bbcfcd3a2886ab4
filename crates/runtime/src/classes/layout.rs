//! Where fields go.
//!
//! A class's fields follow its superclass's, largest first and otherwise as declared, and smaller ones fill the gaps
//! that alignment leaves. So classes with the same fields have the same offsets, which some libraries rely on.

use std::ops::Range;

use ijen_abi::object::FIRST_FIELD;
use ijen_abi::records::ShapeKind;
use ijen_classfile::{ClassImage, Kind};
use smallvec::SmallVec;

use super::Class;

/// Offsets that generated code uses before the classes are loaded.
pub mod pinned {
    pub const METHOD_HANDLE_FORM: u32 = 4;
    pub const LAMBDA_FORM_ENTRY: u32 = 4;
    /// `MemberName.vmMethod`: the address of the method that it names.
    pub const MEMBER_NAME_METHOD: u32 = 4;
    /// `NativeEntryPoint.downcallStubAddress`.
    pub const DOWNCALL: u32 = 8;
}

/// Keeps `@Contended` instances off each other's cache lines.
const CONTENTION_PADDING: u32 = 64;

/// The fields that come first in a class of the bootstrap loader, in order. The VM adds those it does not declare.
fn leading_fields(class: &[u8]) -> &'static [(&'static str, Kind)] {
    use Kind::{Int, Long, Reference};
    match class {
        b"java/lang/Class" => &[
            ("vmSize", Int),
            ("vmStaticReferences", Int),
            ("vmClass", Int),
            ("vmConstants", Reference),
            ("protectionDomain", Reference),
            ("signers", Reference),
            ("modifiers", Kind::Char),
            ("primitive", Kind::Boolean),
        ],
        b"java/lang/ClassLoader" => &[("vmKeptLoaders", Reference), ("vmLoader", Long)],
        b"java/lang/Module" => &[("vmModule", Long)],
        b"java/lang/ref/Reference" => &[("referent", Reference), ("queue", Reference), ("next", Reference)],
        b"java/lang/invoke/MethodHandle" => &[("form", Reference)],
        b"java/lang/invoke/LambdaForm" => &[("vmentry", Reference)],
        b"java/lang/invoke/MemberName" => &[("vmMethod", Int), ("vmOffset", Int)],
        b"java/lang/invoke/ResolvedMethodName" => &[("vmMethod", Int)],
        b"jdk/internal/vm/StackChunk" => &[("vmWords", Reference), ("vmReferences", Reference)],
        b"jdk/internal/foreign/abi/NativeEntryPoint" => &[("downcallStubAddress", Long)],
        _ => &[],
    }
}

pub(super) fn added_fields(image: ClassImage<'_>) -> impl Iterator<Item = (&'static str, Kind)> {
    let is_added = move |(name, _): &(&str, Kind)| image.fields().all(|field| field.name() != name.as_bytes());
    leading_fields(image.name()).iter().copied().filter(is_added)
}

/// Hands out aligned offsets.
#[derive(Default)]
struct Packer {
    end: u32,
    gaps: SmallVec<[Range<u32>; 4]>,
}

impl Packer {
    fn place(&mut self, size: u32) -> u32 {
        let fits = |gap: &Range<u32>| gap.start.next_multiple_of(size) + size <= gap.end;
        let gap = self.gaps.iter().position(fits).map(|position| self.gaps.remove(position));
        let start = gap.as_ref().map_or(self.end, |gap| gap.start);
        let offset = start.next_multiple_of(size);
        self.end = self.end.max(offset + size);
        let rest = [start..offset, offset + size..gap.map_or(0, |gap| gap.end)];
        self.gaps.extend(rest.into_iter().filter(|gap| !gap.is_empty()));
        offset
    }
}

#[derive(Default)]
pub(super) struct Layout {
    /// By position, then for each added field. A static's counts from the start of the mirror's statics.
    pub offsets: Vec<u32>,
    pub size: u32,
    /// Bit `n` is set if offset `4 * n` holds a strong reference.
    pub references: SmallVec<[u64; 1]>,
}

impl Layout {
    pub fn of(image: ClassImage<'_>, superclass: Option<&Class>, is_boot: bool) -> Self {
        let mut layout = Self { offsets: vec![u32::MAX; image.field_count().into()], ..Self::default() };
        layout.references.push(superclass.map_or(0, |class| class.shape().references));
        layout.references.extend(superclass.into_iter().flat_map(|class| class.more_references.iter().copied()));
        let is_contended = is_boot && image.has_annotation(b"Ljdk/internal/vm/annotation/Contended;");
        let padding = if is_contended { CONTENTION_PADDING } else { 0 };
        let start = superclass.map_or(FIRST_FIELD, |class| class.shape().size);
        let mut instance = Packer { end: start + padding, ..Packer::default() };

        for &(name, kind) in if is_boot { leading_fields(image.name()) } else { &[] } {
            let offset = instance.place(kind.size() as u32);
            match image.fields().position(|field| field.name() == name.as_bytes()) {
                Some(position) => layout.offsets[position] = offset,
                None => layout.offsets.push(offset),
            }
            if kind.is_reference() && name != "referent" {
                layout.mark_reference(offset);
            }
        }

        let mut statics = Packer::default();
        let mut fields: SmallVec<[(usize, Kind, bool); 32]> =
            image.fields().map(|field| (field.position().into(), field.kind(), field.access().is_static())).collect();
        fields.sort_by_key(|&(_, kind, is_static)| (!(is_static && kind.is_reference()), 8 - kind.size()));
        for (position, kind, is_static) in fields {
            if layout.offsets[position] == u32::MAX {
                let offset = if is_static { &mut statics } else { &mut instance }.place(kind.size() as u32);
                layout.offsets[position] = offset;
                if kind.is_reference() && !is_static {
                    layout.mark_reference(offset);
                }
            }
        }
        layout.size = instance.end + padding;
        if is_boot && image.name() == b"java/lang/Class" {
            layout.size = layout.size.next_multiple_of(8);
        }
        layout.references.resize((layout.size as usize - 1) / 256 + 1, 0);
        layout
    }

    fn mark_reference(&mut self, offset: u32) {
        let (word, bit) = (offset as usize / 256, offset / 4 % 64);
        if word >= self.references.len() {
            self.references.resize(word + 1, 0);
        }
        self.references[word] |= 1 << bit;
    }
}

pub(super) fn shape_kind(name: &[u8], superclass: Option<&Class>, is_boot: bool) -> ShapeKind {
    match if is_boot { name } else { b"" } {
        b"java/lang/Class" => ShapeKind::Mirror,
        b"java/lang/ref/SoftReference" => ShapeKind::SoftReference,
        b"java/lang/ref/WeakReference" => ShapeKind::WeakReference,
        b"java/lang/ref/FinalReference" => ShapeKind::FinalReference,
        b"java/lang/ref/PhantomReference" => ShapeKind::PhantomReference,
        _ => superclass.map_or(ShapeKind::Instance, |class| class.shape().kind),
    }
}

#[cfg(test)]
mod tests {
    use super::Packer;

    #[test]
    fn small_fields_fill_the_gap_after_the_header() {
        let mut packer = Packer { end: 4, ..Packer::default() };
        assert_eq!([8, 8, 2, 1, 1, 1].map(|size| packer.place(size)), [8, 16, 4, 6, 7, 24]);
        assert_eq!(packer.end, 25);
    }

    #[test]
    fn a_gap_is_split_around_an_aligned_field() {
        let mut packer = Packer { end: 9, ..Packer::default() };
        assert_eq!([8, 4, 2, 1, 4].map(|size| packer.place(size)), [16, 12, 10, 9, 24]);
    }
}
