use ijen_classfile::builder::{ClassBuilder, items};
use ijen_classfile::bytecode::Opcode;
use ijen_classfile::{AccessFlags as Flags, Checks, Constant, Kind, MemberKey, parse};

#[test]
fn a_built_class_reads_back() {
    let mut class = ClassBuilder::new("p/A");
    let (long, call) = (class.long(-5), class.interface_method_ref("p/I", "run", "()V"));
    let (nested, wanted, name) = (class.utf8("Lp/Nested;"), class.utf8("Lp/Wanted;"), class.utf8("value"));
    let annotations = [&items(&[2, name, 1, name])[..], b"[\0\x01@", &items(&[nested, 0, wanted, 0])].concat();
    class.extends("p/B").implements("p/I");
    class.field(
        Flags::STATIC,
        "f",
        "J",
        &[("ConstantValue", &items(&[long])), ("RuntimeVisibleAnnotations", &annotations)],
    );
    class.method(Flags::PUBLIC, "m", "(J[D)F", (1, 4), |code, _| {
        code.line(10).ops(&[Opcode::Nop, Opcode::Fconst0]).line(12).op(Opcode::Freturn);
    });
    let image = class.to_image();

    assert_eq!((image.name(), image.super_name()), (&b"p/A"[..], Some(&b"p/B"[..])));
    assert!(image.interface_names().eq([b"p/I"]) && image.member_ref(call).is_interface);
    assert_eq!(
        [long, long + 1, u16::MAX].map(|index| image.constant(index)),
        [Constant::Long(-5), Constant::Unusable, Constant::Unusable]
    );
    let field = image.field(0);
    assert_eq!(field.constant_value(), Some(long));
    assert!(field.has_annotation(b"Lp/Wanted;") && !field.has_annotation(b"Lp/Nested;"));
    let method = image.method(image.find_method(&MemberKey::new(b"m", b"(J[D)F")).unwrap());
    assert_eq!((method.argument_slots(), method.return_kind()), (4, Kind::Float));
    assert_eq!([0, 1, 2].map(|bci| method.code().unwrap().line_at(bci)), [Some(10), Some(10), Some(12)]);
    assert_eq!(image.find_method(&MemberKey::new(b"m", b"()F")), None);
}

/// A method that lists a variable in slot 0, and then one in `slot` in a second table.
fn variables(class: &mut ClassBuilder, table: &str, slot: u16) {
    let (name, descriptor) = (class.utf8("v"), class.utf8("I"));
    let mut row = |table, slot| items(&[class.utf8(table), 0, 12, 1, 0, 1, name, descriptor, slot]);
    let tables = [row("LocalVariableTable", 0), row(table, slot)].concat();
    let code = [items(&[0, 2, 0, 1]), vec![Opcode::Return as u8], items(&[0, 2]), tables].concat();
    class.declare(Flags::STATIC, "m", "()V", &[("Code", &code)]);
}

#[test]
fn each_fault_has_its_message() {
    let faults: &[fn(&mut ClassBuilder)] = &[
        |class| class.major = 44,
        |class| class.major = 70,
        |class| (class.major, class.minor) = (60, 1),
        |class| (class.major, class.minor) = (68, 0xffff),
        |class| (class.major, class.minor) = (69, 0xffff),
        |class| (class.major, class.access) = (53, Flags::MODULE),
        |class| class.access = Flags::ABSTRACT | Flags::FINAL,
        |class| _ = class.constant(2, &[]),
        |class| _ = class.constant(1, &[0, 1, 0]),
        |class| _ = class.constant(7, &[0, 99]),
        |class| _ = class.constant(16, &[0, 1]),
        |class| _ = class.class("a.b"),
        |class| _ = class.method_ref("A", "<init>", "()I"),
        |class| _ = class.field_ref("A", "a/b", "I"),
        |class| _ = class.extends("[I"),
        |class| _ = class.implements("I").implements("J").implements("I"),
        |class| _ = class.field(Flags::PUBLIC | Flags::PRIVATE, "f", "I", &[]),
        |class| _ = class.field(Flags::PUBLIC, "f", "V", &[]),
        |class| _ = class.field(Flags::PUBLIC, "f", "I", &[]).field(Flags::STATIC, "f", "I", &[]),
        |class| _ = class.field(Flags::STATIC, "f", "I", &[("ConstantValue", &[0, 1])]),
        |class| _ = class.declare(Flags::PUBLIC, "m", "()V", &[]),
        |class| _ = class.declare(Flags::ABSTRACT | Flags::STATIC, "m", "()V", &[]),
        |class| _ = class.declare(Flags::NATIVE, "m", &format!("({}I)V", "J".repeat(127)), &[]),
        |class| _ = class.declare(Flags::STATIC, "m", "()V", &[("Code", &[0; 9])]),
        |class| _ = class.method(Flags::STATIC, "m", "(J)V", (0, 1), |code, _| _ = code.op(Opcode::Return)),
        |class| _ = class.attribute("SourceFile", &[0, 1]).attribute("SourceFile", &[0, 1]),
        |class| _ = class.attribute("InnerClasses", &[0, 1]),
        |class| _ = class.name_and_type("unused", "(V)V"),
        |class| {
            class.major = 48;
            class.field(Flags::PUBLIC, "a-b", "I", &[]);
        },
        |class| variables(class, "LocalVariableTable", 0),
        |class| variables(class, "LocalVariableTypeTable", 1),
        |class| _ = class.field(Flags::PUBLIC, "f", "La//b;", &[]),
        |class| _ = class.declare(Flags::NATIVE, "m", "()V", &[("Exceptions", &[0, 0][..]); 2]),
        |class| _ = class.field(Flags::PUBLIC, "f", "I", &[("RuntimeInvisibleAnnotations", &[0, 0][..]); 2]),
        |class| _ = class.attribute("InnerClasses", &items(&[2, 2, 0, 0, 0, 2, 0, 0, 0])),
        // An attribute from a later version is ignored.
        |class| _ = class.attribute("Record", &[9]),
    ];
    let rows = faults.iter().map(|fault| {
        let mut class = ClassBuilder::new("A");
        fault(&mut class);
        match parse(&class.to_bytes(), Checks::Full { preview: false }) {
            Ok(_) => "accepted\n".into(),
            Err(error) => format!("{}: {}\n", error.java_class(), error.message("A")),
        }
    });
    insta::assert_snapshot!(rows.collect::<String>());
}
