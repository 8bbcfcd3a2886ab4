//! The classes of `java.base`, as real input.

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use ijen_classfile::bytecode::Instruction;
use ijen_classfile::flow::{Liveness, ReferenceMaps, stack_depths};
use ijen_classfile::{Checks, ClassImage, Code, Kind, Method, descriptor, pack, parse};
use ijen_locate::Jdk;

const FULL: Checks = Checks::Full { preview: false };

static CLASSES: LazyLock<Vec<ClassImage<'static>>> = LazyLock::new(|| {
    let jdk = Jdk::find_any().unwrap_or_else(|error| panic!("{error}"));
    let folder = tempfile::tempdir().unwrap();
    let mut jimage = Command::new(jdk.tool("jimage"));
    jimage.args(["extract", "--include", r"regex:/java\.base/.*/.*\.class", "--dir"]).arg(folder.path());
    assert!(jimage.arg(jdk.home.join("lib/modules")).status().unwrap().success());
    let mut classes = Vec::new();
    read_all(folder.path(), &mut classes);
    assert!(classes.len() > 5000);
    classes
});

fn read_all(path: &Path, classes: &mut Vec<ClassImage<'static>>) {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| read_all(&entry.unwrap().path(), classes));
    }
    let bytes = fs::read(path).unwrap().leak();
    let index = parse(bytes, FULL).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    classes.push(ClassImage::new(bytes, Box::leak(index)));
}

fn class(name: &str) -> ClassImage<'static> {
    *CLASSES.iter().find(|class| class.name() == name.as_bytes()).unwrap()
}

/// Calls every accessor.
fn read_everything(image: ClassImage<'_>) {
    let names = image.nest_members().chain(image.nest_host()).chain(image.permitted_subclasses().unwrap_or_default());
    let names = names.chain(image.inner_classes().flat_map(|row| row.outer.into_iter().chain([row.inner])));
    black_box(names.chain(image.interfaces()).map(|index| image.class_name(index)).collect::<Vec<_>>());
    black_box((image.name(), image.super_name(), image.source_file(), image.enclosing_method(), image.signature()));
    (0..=image.constant_count()).for_each(|index| _ = black_box(image.constant(index)));
    (0..image.bootstrap_method_count()).for_each(|position| _ = black_box(image.bootstrap_method(position)));
    for component in image.record_components().into_iter().flatten() {
        black_box((component.name(), component.descriptor(), component.signature(), component.has_annotation(b"")));
    }
    for field in image.fields() {
        black_box((field.constant_value(), field.signature(), field.has_annotation(b""), image.has_annotation(b"")));
        assert_eq!(image.find_field(&field.key()), Some(field.position()));
    }
    for method in image.methods() {
        black_box((method.exceptions(), method.signature(), method.has_annotation(b""), method.return_kind()));
        black_box(method.method_parameters().map(Vec::from_iter));
        black_box(method.code().map(|code| (code.line_at(3), code.local_name(9, 0), code.stack_map_table())));
        assert_eq!(image.find_method(&method.key()), Some(method.position()));
    }
}

#[test]
fn checked_and_trusted_parses_agree() {
    for &image in CLASSES.iter() {
        assert_eq!(*parse(image.bytes(), Checks::Trusted).unwrap(), *image.index());
        read_everything(image);
    }
}

/// All that running code and reflection can find out.
fn describe(image: ClassImage<'_>) -> String {
    let attributes = |all: ijen_classfile::Attributes<'_>| {
        let is_read = |name: &[u8]| name != b"Code" && !name.starts_with(b"RuntimeInvisible");
        format!("{:?}", all.filter(|(name, _)| is_read(name)).collect::<Vec<_>>())
    };
    let constants: Vec<_> = (0..=image.constant_count()).map(|index| image.constant(index)).collect();
    let bootstraps: Vec<_> = (0..image.bootstrap_method_count()).map(|it| image.bootstrap_method(it)).collect();
    let fields: Vec<_> = image.fields().map(|it| (it.key(), it.access(), attributes(it.attributes()))).collect();
    let methods = image.methods().map(|method| {
        let code = method.code().map(|code| {
            let tables = (Vec::from_iter(code.line_numbers()), Vec::from_iter(code.local_variables()));
            (code.max_stack(), code.max_locals(), code.bytecode(), Vec::from_iter(code.handlers()), tables)
        });
        (method.key(), method.access(), attributes(method.attributes()), code)
    });
    let head = (image.version(), image.access(), image.name(), image.super_name(), image.interfaces());
    format!("{:?}", (head, constants, bootstraps, fields, Vec::from_iter(methods), attributes(image.attributes())))
}

#[test]
fn packed_classes_are_smaller_and_say_the_same() {
    let classes: Vec<_> = CLASSES.iter().copied().step_by(4).collect();
    let packed = pack(&classes);
    assert!(packed.bytes.len() < classes.iter().map(|class| class.bytes().len()).sum::<usize>() / 4 * 3);
    for (&class, index) in classes.iter().zip(&packed.indexes) {
        let image = ClassImage::new(&packed.bytes, index);
        read_everything(image);
        assert!(describe(image) == describe(class) && index.len() == class.index().len(), "{class:?}");
    }
}

#[test]
fn attributes_say_what_the_source_says() {
    let entry = class("java/util/Map$Entry");
    assert_eq!(entry.source_file(), Some(&b"Map.java"[..]));
    assert_eq!(entry.class_name(entry.nest_host().unwrap()), b"java/util/Map");
    assert!(entry.inner_classes().any(|row| row.simple_name == Some(b"Entry") && row.access.is_static()));
    let record = class("jdk/internal/classfile/impl/RawBytecodeHelper$CodeRange");
    assert!(record.record_components().unwrap().map(|part| part.descriptor()).eq([&b"[B"[..], b"I"]));
    assert!(class("java/lang/constant/ConstantDesc").permitted_subclasses().is_some());
    let value = class("java/lang/String").fields().find(|field| field.name() == b"value").unwrap();
    assert!(value.has_annotation(b"Ljdk/internal/vm/annotation/Stable;"));
}

#[test]
fn a_damaged_class_is_refused_or_safe_to_read() {
    for name in [
        "jdk/internal/classfile/impl/RawBytecodeHelper$CodeRange",
        "java/lang/constant/ConstantDesc",
        "java/lang/Object",
        "java/util/AbstractMap$1",
    ] {
        let mut bytes = class(name).bytes().to_vec();
        for at in 0..bytes.len() {
            assert!(parse(&bytes[..at], Checks::Trusted).is_err());
            let original = bytes[at];
            for damaged in [0, 1, 0xff, original.wrapping_add(1), original.wrapping_sub(1), original ^ 0x10] {
                bytes[at] = damaged;
                let trusted = parse(&bytes, Checks::Trusted);
                if let Ok(index) = parse(&bytes, FULL) {
                    assert_eq!(trusted.as_ref(), Ok(&index));
                    read_everything(ClassImage::new(&bytes, &index));
                }
            }
            bytes[at] = original;
        }
    }
}

/// javac's stack map frames: a bci, then the kind of each local and each operand, with `Void` for top.
fn declared_frames(method: Method<'_>, code: Code<'_>) -> Vec<(u32, Vec<Kind>, Vec<Kind>)> {
    fn number(bytes: &mut &[u8], size: usize) -> usize {
        bytes.split_off(..size).unwrap().iter().fold(0, |value, &byte| value << 8 | usize::from(byte))
    }
    fn kinds(bytes: &mut &[u8], count: usize) -> Vec<Kind> {
        let kind = |_| {
            let tag = number(bytes, 1);
            number(bytes, if tag >= 7 { 2 } else { 0 });
            *[Kind::Void, Kind::Int, Kind::Float, Kind::Double, Kind::Long].get(tag).unwrap_or(&Kind::Reference)
        };
        (0..count).map(kind).collect()
    }
    let bytes = &mut code.stack_map_table().unwrap_or(&[0, 0]);
    let receiver = (!method.access().is_static()).then_some(Kind::Reference);
    let mut locals: Vec<_> = receiver.into_iter().chain(descriptor::parameter_kinds(method.descriptor())).collect();
    let mut next = 0;
    let frames = (0..number(bytes, 2)).map(|_| {
        let form = number(bytes, 1);
        next += 1 + if form < 128 { form % 64 } else { number(bytes, 2) };
        let mut operands = usize::from(matches!(form, 64..=247));
        match form {
            248..=250 => locals.truncate(locals.len() + form - 251),
            252..=254 => locals.extend(kinds(bytes, form - 251)),
            255 => {
                let count = number(bytes, 2);
                locals = kinds(bytes, count);
                operands = number(bytes, 2);
            }
            _ => {}
        }
        let slots = |kinds: &[Kind]| kinds.iter().flat_map(|&kind| vec![kind; kind.slots().max(1).into()]).collect();
        (next as u32 - 1, slots(&locals), slots(&kinds(bytes, operands)))
    });
    frames.collect()
}

#[test]
fn dataflow_agrees_with_javac() {
    for method in CLASSES.iter().flat_map(|class| class.methods()) {
        let Some(code) = method.code() else { continue };
        let (depths, maps, liveness) =
            (stack_depths(code), ReferenceMaps::compute(method, code), Liveness::compute(code));
        for (bci, locals, operands) in
            declared_frames(method, code).into_iter().filter(|frame| depths.is_reachable(frame.0))
        {
            let frame = maps.at(bci);
            assert_eq!(usize::from(frame.depth), operands.len(), "{method:?} at {bci}");
            assert!(
                frame.operands.iter().eq((0..operands.len()).filter(|&slot| operands[slot].is_reference())),
                "{method:?} at {bci}"
            );
            for (slot, kind) in locals.iter().enumerate().filter(|local| *local.1 != Kind::Void) {
                assert_eq!(frame.locals.contains(slot), kind.is_reference(), "{method:?} at {bci}");
            }
            assert!(liveness.at(bci).iter().all(|slot| locals[slot] != Kind::Void), "{method:?} at {bci}");
        }
        for (bci, instruction) in code.instructions() {
            if let (Instruction::Load(kind, slot), Some(depth)) = (instruction, depths.at(bci)) {
                let frame = maps.at(bci);
                assert_eq!(
                    (frame.depth, frame.locals.contains(slot.into())),
                    (depth, kind.is_reference()),
                    "{method:?} at {bci}"
                );
                assert!(liveness.at(bci).contains(slot.into()));
            }
        }
    }
}
