//! Each rule, under both verifiers.

use ijen_classfile::AccessFlags;
use ijen_classfile::builder::ClassBuilder;
use ijen_classfile::bytecode::Opcode::*;
use ijen_classfile::bytecode::Writer;

use crate::world::{Body, class, outcome};

/// Code without a stack map.
macro_rules! plain {
    (|$code:ident, $class:pat_param| $write:expr) => {
        |$code: &mut Writer, $class: &mut ClassBuilder| {
            $write;
            Vec::new()
        }
    };
}

fn construct<'w>(code: &'w mut Writer, class: &mut ClassBuilder, name: &str) -> &'w mut Writer {
    code.op_u16(Invokespecial, class.method_ref(name, "<init>", "()V"))
}

fn report(cases: &[(&str, &str, Body)]) -> String {
    let mut text = String::new();
    for &(title, method, body) in cases {
        text += &format!("{title}\n");
        for major in [49, 52] {
            let error = outcome(class(major, method, body)).0.unwrap_or("accepted".into());
            let location = format!("(class: T, method: {}) ", method.replace('(', " signature: ("));
            text += &format!("  {major} {}\n", error.lines().next().unwrap().replace(&location, ""));
        }
    }
    text
}

#[test]
fn operands_and_locals() {
    let report = report(&[
        ("wrong kind", "m()I", plain!(|code, _| code.ops(&[Fconst0, Ireturn]))),
        ("wrong return", "m()V", plain!(|code, _| code.ops(&[Iconst0, Ireturn]))),
        ("underflow", "m()V", plain!(|code, _| code.ops(&[Pop, Return]))),
        ("overflow", "m()V", plain!(|code, _| code.ops(&[Lconst0, Dup2, Dup2, Return]))),
        ("split long", "m()V", plain!(|code, _| code.ops(&[Lconst0, Iconst0, Pop2, Return]))),
        ("long under int", "m()J", plain!(|code, _| code.ops(&[Lconst0, Iconst0, DupX2, Pop, Lreturn]))),
        ("unset local", "m()I", plain!(|code, _| code.ops(&[Iload2, Ireturn]))),
        ("overwritten half", "m(J)J", plain!(|code, _| code.ops(&[Iconst0, Istore2, Lload1, Lreturn]))),
        ("local past the limit", "m()V", plain!(|code, _| code.ops(&[Lconst0, Lstore3, Return]))),
        ("booleans as bytes", "m([Z)I", plain!(|code, _| code.ops(&[Aload1, Iconst0, Baload, Ireturn]))),
        ("ints as objects", "m([I)V", plain!(|code, _| code.ops(&[Aload1, Iconst0, Aaload, Return]))),
        ("array as interface", "m([I)LShape;", plain!(|code, _| code.ops(&[Aload1, Areturn]))),
        ("array as Cloneable", "m([[I)[Ljava/lang/Cloneable;", plain!(|code, _| code.ops(&[Aload1, Areturn]))),
        ("throw another class", "m()V", plain!(|code, _| code.ops(&[Aload0, Athrow]))),
    ]);
    insta::assert_snapshot!(report);
}

#[test]
fn encoding() {
    let report = report(&[
        ("no end", "m()V", plain!(|code, _| code.op(Nop))),
        ("unknown opcode", "m()V", plain!(|code, _| code.bytes(&[0xfe]))),
        ("cut short", "m()V", plain!(|code, _| code.ops(&[Return, Sipush]))),
        ("dead code", "m()V", plain!(|code, _| code.ops(&[Return, Pop]))),
        ("jump into an instruction", "m()V", plain!(|code, _| code.op_u16(Goto, 1))),
        ("array of nothing", "m()V", plain!(|code, _| code.op(Iconst0).op_u8(Newarray, 3).op(Return))),
        ("wide constant", "m()V", plain!(|code, class| code.op_u16(LdcW, class.long(1)).op(Return))),
        ("no such constant", "m()V", plain!(|code, _| code.op_u16(New, 999).op(Return))),
        (
            "256 dimensions",
            "m()V",
            plain!(|code, class| {
                code.op(Iconst0).op_u16(Anewarray, class.class(&format!("{}I", "[".repeat(255)))).op(Return)
            }),
        ),
        (
            "unsorted keys",
            "m()V",
            plain!(|code, _| {
                let start = code.here();
                code.op(Iconst0).switch(&[(2, start), (1, start)], start)
            }),
        ),
        (
            "handler inside an instruction",
            "m()V",
            plain!(|code, _| {
                let start = code.here();
                let inside = code.op(Bipush).here();
                code.ops(&[Nop, Return]).handler(start, inside, start, None)
            }),
        ),
    ]);
    insta::assert_snapshot!(report);
}

#[test]
fn construction_and_protected_members() {
    let report = report(&[
        ("no super", "<init>()V", plain!(|code, _| code.op(Return))),
        ("wrong super", "<init>()V", plain!(|code, class| construct(code.op(Aload0), class, "Left").op(Return))),
        (
            "own field early",
            "<init>()V",
            plain!(|code, class| {
                code.ops(&[Aload0, Aload0, Iconst0]).op_u16(Putfield, class.field_ref("T", "own", "I"));
                construct(code, class, "p/Base").op(Return)
            }),
        ),
        (
            "this stored early",
            "<init>()V",
            plain!(|code, class| {
                class.field(AccessFlags::PRIVATE, "me", "LT;", &[]);
                code.ops(&[Aload0, Dup, Dup]).op_u16(Putfield, class.field_ref("T", "me", "LT;"));
                construct(code, class, "p/Base").op(Return)
            }),
        ),
        (
            "inherited field early",
            "<init>()V",
            plain!(|code, class| {
                code.ops(&[Aload0, Iconst0]).op_u16(Putfield, class.field_ref("T", "f", "I")).op(Return)
            }),
        ),
        ("unconstructed", "m()LLeft;", plain!(|code, class| code.op_u16(New, class.class("Left")).op(Areturn))),
        (
            "every copy is constructed",
            "m()LLeft;",
            plain!(|code, class| {
                code.op_u16(New, class.class("Left")).ops(&[Dup, Astore1]);
                construct(code, class, "Left").ops(&[Aload1, Areturn])
            }),
        ),
        ("constructed twice", "m()V", plain!(|code, class| construct(code.op(Aload0), class, "T").op(Return))),
        ("failed super is caught", "<init>()V", |code, class| {
            let start = code.here();
            let end = construct(code.op(Aload0), class, "p/Base").here();
            let handler = code.op(Return).here();
            code.op(Return).handler(start, end, handler, None);
            vec![0, 1, 255, 0, 5, 0, 0, 0, 1, 7, 0, class.class("java/lang/Throwable") as u8]
        }),
        (
            "own protected field",
            "m()I",
            plain!(|code, class| { code.op(Aload0).op_u16(Getfield, class.field_ref("p/Base", "f", "I")).op(Ireturn) }),
        ),
        (
            "a sibling's protected method",
            "m(LLeft;)V",
            plain!(|code, class| {
                code.op(Aload1).op_u16(Invokevirtual, class.method_ref("p/Base", "g", "()V")).op(Return)
            }),
        ),
        (
            "an array's clone",
            "m([I)V",
            plain!(|code, class| {
                let clone = class.method_ref("java/lang/Object", "clone", "()Ljava/lang/Object;");
                code.op(Aload1).op_u16(Invokevirtual, clone).op(Return)
            }),
        ),
        (
            "special call to a sibling",
            "m()V",
            plain!(|code, class| {
                code.op(Aload0).op_u16(Invokespecial, class.method_ref("Left", "g", "()V")).op(Return)
            }),
        ),
    ]);
    insta::assert_snapshot!(report);
}

/// Makes local 1 a float on one path, and leaves the join at bci 6.
fn diamond(code: &mut Writer) -> &mut Writer {
    let join = code.label();
    code.op(Iload1).branch(Ifeq, join).ops(&[Fconst0, Fstore1]).bind(join)
}

#[test]
fn joins_and_stack_maps() {
    fn with(code: &mut Writer, table: &[u8]) -> Vec<u8> {
        diamond(code).op(Return);
        table.into()
    }
    let report = report(&[
        ("local is chopped", "m(I)V", |code, _| with(code, &[0, 1, 250, 0, 6])),
        ("local is kept", "m(I)V", |code, _| with(code, &[0, 1, 6])),
        ("no frame", "m(I)V", |code, _| with(code, &[])),
        ("frame inside an instruction", "m(I)V", |code, _| with(code, &[0, 1, 2])),
        ("too much is chopped", "m(I)V", |code, _| with(code, &[0, 1, 248, 0, 6])),
        ("too few frames", "m(I)V", |code, _| with(code, &[0, 2, 250, 0, 6])),
        ("merged local is read", "m(I)I", |code, _| {
            diamond(code).ops(&[Iload1, Ireturn]);
            vec![0, 1, 250, 0, 6]
        }),
        ("a handler sees a store", "m(I)I", |code, class| {
            let start = code.here();
            let handler = code.ops(&[Fconst0, Fstore1, Iconst0, Ireturn]).here();
            code.ops(&[Iload1, Ireturn]).handler(start, handler, handler, None);
            vec![0, 1, 68, 7, 0, class.class("java/lang/Throwable") as u8]
        }),
        (
            "a subroutine keeps what it does not touch",
            "m(I)F",
            plain!(|code, _| {
                let subroutine = code.label();
                code.branch(Jsr, subroutine).ops(&[Fconst0, Fstore1]).branch(Jsr, subroutine).ops(&[Fload1, Freturn]);
                code.bind(subroutine).op(Astore2).op_u8(Ret, 2)
            }),
        ),
        (
            "a return address is used twice",
            "m()V",
            plain!(|code, _| {
                let subroutine = code.label();
                code.branch(Jsr, subroutine).op_u8(Ret, 2).bind(subroutine).op(Astore2).op_u8(Ret, 2)
            }),
        ),
    ]);
    insta::assert_snapshot!(report);
}

#[test]
fn a_method_cannot_demand_gigabytes() {
    let method = crate::method("(I)V", (1, u16::MAX), |code, _| {
        code.ops(&[Iconst0, Wide]).op_u16(Istore, u16::MAX - 1);
        (0..20_000).fold(code, |code, _| code.op_u16(Goto, 3)).op(Return);
    });
    assert!(outcome(method.image()).0.unwrap().contains("Method is too complex"));
}

#[test]
fn only_version_50_fails_over() {
    let unmapped: Body = plain!(|code, _| diamond(code).op(Return));
    assert_eq!([50, 51].map(|major| outcome(class(major, "m(I)V", unmapped)).0.is_none()), [true, false]);
    let unreadable = outcome(class(50, "m()V", |code, _| {
        code.op(Return);
        vec![0, 1, 200, 0, 0]
    }));
    assert!(unreadable.0.unwrap().starts_with("format: StackMapTable format error: reserved frame type"));
}

#[test]
fn a_message_names_the_method_the_offset_and_the_types() {
    let error = outcome(class(52, "m(LLeft;)LRight;", plain!(|code, _| code.ops(&[Aload1, Areturn])))).0.unwrap();
    let expected = "verify: Bad return type\nException Details:\n  Location:\n    T.m(LLeft;)LRight; @1: areturn\n  \
                    Reason:\n    Type 'Left' is not assignable to 'Right'";
    assert_eq!(error, expected);
}
