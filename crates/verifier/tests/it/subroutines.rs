use ijen_classfile::builder::ClassBuilder;
use ijen_classfile::bytecode::Instruction;
use ijen_classfile::bytecode::Opcode::*;
use ijen_classfile::flow::stack_depths;
use ijen_classfile::subroutines::is_needed;
use ijen_classfile::{AccessFlags, Code, Method};
use ijen_verifier::{Error, remove_subroutines};

fn listing(method: Method<'_>) -> String {
    assert!(is_needed(method.code().unwrap()));
    let inlined = remove_subroutines(method, method.code().unwrap()).unwrap();
    let code = Code::new(method.image(), &inlined);
    assert!(!is_needed(code));
    let depths = stack_depths(code);
    let rows = code.instructions().map(|(bci, instruction)| {
        format!("{bci:2} line {:?} depth {:?} {instruction:?}\n", code.line_at(bci), depths.at(bci))
    });
    rows.chain(code.handlers().map(|handler| format!("{handler:?}\n"))).collect()
}

fn refusal(method: Method<'_>) -> String {
    match remove_subroutines(method, method.code().unwrap()) {
        Err(Error::Rejected(rejection)) => rejection.message,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_return_address_need_not_be_stored_first() {
    let listing = listing(crate::method("()I", (1, 2), |code, _| {
        let (outer, inner) = (code.label(), code.label());
        code.branch(Jsr, outer).ops(&[Iconst1, Ireturn]);
        code.bind(outer).ops(&[Nop, Astore0]).branch(Jsr, inner).ops(&[Iconst2, Ireturn]);
        code.bind(inner).op(Pop).op_u8(Ret, 0);
    }));
    assert!(listing.contains("Some(0) IntConst(1)") && !listing.contains("IntConst(2)"), "{listing}");
}

#[test]
fn a_finally_block_is_copied_with_its_handlers() {
    insta::assert_snapshot!(listing(crate::method("(I)V", (1, 3), |code, _| {
        let (finally, leave) = (code.label(), code.label());
        let start = code.line(1).here();
        let end = code.op(Nop).here();
        let any = code.branch(Jsr, finally).bind(leave).op(Return).here();
        code.line(2).op(Astore1).branch(Jsr, finally).ops(&[Aload1, Athrow]);
        code.bind(finally).line(3).ops(&[Astore2, Iload0]).branch(Ifeq, leave).op_u8(Ret, 2);
        let outer = code.line(4).here();
        code.op(Athrow).handler(start, end, any, None).handler(start, outer, outer, None);
    })));
}

#[test]
fn ret_may_leave_two_subroutines() {
    insta::assert_snapshot!(listing(crate::method("(I)V", (1, 3), |code, _| {
        let (outer, inner, both) = (code.label(), code.label(), code.label());
        code.branch(Jsr, outer).op(Return);
        code.bind(outer).op(Astore1).branch(Jsr, inner).ops(&[AconstNull, Athrow]);
        code.bind(inner).ops(&[Astore2, Iload0]).branch(Ifeq, both).op_u8(Ret, 2).bind(both).op_u8(Ret, 1);
    })));
}

#[test]
fn a_subroutine_returns_even_if_only_an_inner_one_does_it() {
    let listing = listing(crate::method("()V", (1, 2), |code, _| {
        let (outer, inner) = (code.label(), code.label());
        code.branch(Jsr, outer).op(Return);
        code.bind(outer).op(Astore0).branch(Jsr, inner).ops(&[AconstNull, Athrow]);
        code.bind(inner).op(Astore1).op_u8(Ret, 0);
    }));
    assert!(listing.contains("depth Some(0) Return(Void)"), "{listing}");
}

fn repeated_calls(calls: usize) -> Method<'static> {
    crate::method("(I)V", (1, 2), |code, _| {
        let (subroutine, done) = (code.label(), code.label());
        (0..calls).fold(&mut *code, |code, _| code.branch(Jsr, subroutine)).op(Return);
        code.bind(subroutine).ops(&[Astore1, Iload0]).branch(Ifeq, done).ops(&[Nop; 10000]).bind(done).op_u8(Ret, 1);
    })
}

#[test]
fn jumps_widen_when_the_copies_are_far_apart() {
    let listing = listing(repeated_calls(5));
    assert!(listing.lines().count() > 50000 && !listing.contains("depth None"));
}

#[test]
fn a_subroutine_whose_copies_do_not_fit_returns_through_a_switch() {
    let method = crate::method("(I)V", (1, 3), |code, _| {
        let subroutine = code.label();
        code.ops(&[AconstNull, Astore1]).branch(Jsr, subroutine).ops(&[Aload1, Pop, Fconst1, Fstore1]);
        (0..6).fold(&mut *code, |code, _| code.branch(Jsr, subroutine)).ops(&[Fload1, Pop, Return]);
        code.bind(subroutine).op(Astore2).ops(&[Nop; 10000]).op_u8(Ret, 2);
    });
    let body = remove_subroutines(method, method.code().unwrap()).unwrap();
    let code = Code::new(method.image(), &body);
    let switches = code.instructions().filter_map(|(_, instruction)| match instruction {
        Instruction::Switch(switch) => Some(switch.case_count()),
        _ => None,
    });
    assert!(switches.eq([7]));
    // The reference and the float no longer share a slot, so the result verifies without knowing of subroutines.
    let rewritten = ClassBuilder::new("T").declare(AccessFlags::STATIC, "m", "(I)V", &[("Code", &body)]).to_image();
    assert_eq!(crate::world::outcome(rewritten).0, None);
}

#[test]
fn recursion_is_refused() {
    let method = crate::method("()V", (1, 1), |code, _| {
        let subroutine = code.label();
        code.branch(Jsr, subroutine).op(Return).bind(subroutine).op(Astore0).branch(Jsr, subroutine).op_u8(Ret, 0);
    });
    assert!(refusal(method).contains("Recursive call to jsr entry"));
}

#[test]
fn an_operand_that_looks_like_jsr_is_not_one() {
    let method = crate::method("()I", (1, 0), |code, _| {
        code.op_u8(Bipush, Jsr as u8).op(Ireturn);
    });
    assert!(!is_needed(method.code().unwrap()));
}
