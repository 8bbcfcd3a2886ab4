//! Methods with `jsr` that pass inference, and what becomes of them at link time.

use ijen_classfile::bytecode::Opcode::{self, *};
use ijen_classfile::bytecode::Writer;
use ijen_verifier::{Error, ErrorClass, remove_subroutines};

/// The message of the `LinkageError`, if there is one.
fn refusal(write: impl FnOnce(&mut Writer)) -> Option<String> {
    let method = crate::method("(ILjava/lang/Object;)V", (2, 4), |code, _| write(code));
    match remove_subroutines(method, method.code().unwrap()).err()? {
        Error::Rejected(rejection) if rejection.class == ErrorClass::Linkage => Some(rejection.message),
        other => panic!("{other:?}"),
    }
}

/// Calls a subroutine, and after `detour` another that calls it too. The second one's `ret` is at 23.
fn shared_inner_subroutine(code: &mut Writer, detour: Opcode) {
    let (outer, inner, endless) = (code.label(), code.label(), code.label());
    code.branch(Jsr, inner).branch(detour, endless).branch(Jsr, outer).ops(&[Return, Nop, Nop]);
    code.bind(endless).ops(&[Return, Nop, Nop, Nop]);
    code.bind(inner).op(Astore3).op_u8(Ret, 3);
    code.bind(outer).op(Astore2).branch(Jsr, inner).op_u8(Ret, 2);
}

#[test]
fn another_caller_of_an_inner_subroutine_hides_a_return_address() {
    insta::assert_snapshot!(refusal(|code| shared_inner_subroutine(code, Jsr)).unwrap(), @r"
    Illegal class file encountered. Try running with -Xverify:all in method m
    Exception Details:
      Location:
        T.m(ILjava/lang/Object;)V @23: ret
      Reason:
        If each subroutine returns one state to all its callers, local 2 does not hold the return address of just one subroutine
    ");
    assert_eq!(refusal(|code| shared_inner_subroutine(code, Goto)), None);
}

/// Ends with `tail`, which follows a call that only a subroutine with no `ret` could lead to.
fn unverified(tail: &[Opcode]) -> Option<String> {
    refusal(|code| {
        let (returning, endless) = (code.label(), code.label());
        let rest = code.label();
        code.branch(Jsr, returning).branch(Goto, rest);
        code.bind(returning).op(Astore2).op_u8(Ret, 2).bind(endless).ops(&[Pop, Return]);
        code.bind(rest).branch(Jsr, endless).branch(Jsr, returning).ops(tail);
    })
}

#[test]
fn code_after_a_call_that_never_runs_is_judged_by_its_operands() {
    for (tail, cause) in [
        (&[Pop, Return][..], "an operand is missing"),
        (&[Iconst0, Arraylength, Return], "an operand is of the wrong kind"),
        (&[AconstNull, Iconst0, Iconst0, Aastore, Return], "an operand is of the wrong kind"),
        (&[Lconst0, Lconst0, Return], "the operand stack overflows"),
        (&[Nop], "control falls off the end of the code"),
    ] {
        assert!(unverified(tail).is_some_and(|message| message.ends_with(cause)), "{tail:?}");
    }
    for tail in [&[Fconst0, Ineg, Return][..], &[Aload3, Arraylength, Return], &[Lconst0, Iconst0, Return], &[Athrow]] {
        assert_eq!(unverified(tail), None, "{tail:?}");
    }
}

#[test]
fn such_code_must_join_the_rest_with_as_many_operands() {
    let message = refusal(|code| {
        let (returning, endless, join) = (code.label(), code.label(), code.label());
        code.branch(Jsr, returning).bind(join).branch(Jsr, endless);
        code.branch(Jsr, returning).op(Iconst0).branch(Goto, join);
        code.bind(returning).op(Astore2).op_u8(Ret, 2).bind(endless).ops(&[Pop, Return]);
    });
    let message = message.unwrap();
    assert!(message.contains("@3: jsr") && message.ends_with("paths join with 0 and 1 operands"), "{message}");
}

/// Whether a handler of `guarded` is entered. It calls a subroutine, and that brings a fault after another call to light.
fn reaches_handler(before: &[Opcode], guarded: &[Opcode], is_shadowed: bool) -> bool {
    let outcome = refusal(|code| {
        let (returning, endless, rest) = (code.label(), code.label(), code.label());
        let start = code.op(Iload0).branch(Ifeq, rest).ops(before).here();
        let end = code.ops(guarded).here();
        let harmless = code.bind(rest).branch(Jsr, endless).branch(Jsr, returning).ops(&[Pop, Return]).here();
        let caller = code.op(Athrow).here();
        code.op(Pop).branch(Jsr, returning).op(Return);
        code.bind(returning).op(Astore2).op_u8(Ret, 2).bind(endless).ops(&[Pop, Return]);
        if is_shadowed {
            code.handler(start, end, harmless, None);
        }
        code.handler(start, end, caller, None);
    });
    outcome.is_some()
}

#[test]
fn a_handler_is_entered_only_by_what_can_throw_to_it() {
    assert!(reaches_handler(&[], &[Iload0, Iload0, Idiv, Pop], false));
    assert!(!reaches_handler(&[], &[Iload0, Iload0, Idiv, Pop], true));
    assert!(!reaches_handler(&[], &[Iload0, Iload0, Imul, Pop], false));
}

#[test]
fn returns_and_monitor_exits_throw_only_if_monitors_are_unbalanced() {
    let lock = [Aload1, Monitorenter];
    assert!(reaches_handler(&lock, &[Return], false));
    assert!(!reaches_handler(&[], &[Return], false));
    assert!(reaches_handler(&[], &[Aload1, Monitorexit], false));
    assert!(!reaches_handler(&lock, &[Aload1, Monitorexit], false));
    assert!(reaches_handler(&lock, &[AconstNull, Monitorexit], false));
    assert!(reaches_handler(&[lock, lock].concat(), &[Aload1, Monitorexit], false));
    assert!(!reaches_handler(&[AconstNull, Dup, Astore3, Monitorenter], &[Aload3, Monitorexit], false));
}

#[test]
fn an_exit_with_no_monitor_held_unbalances_its_whole_block() {
    let outcome = refusal(|code| {
        let (returning, endless) = (code.label(), code.label());
        let start = code.here();
        let end = code.ops(&[Aload1, Monitorexit]).here();
        let first = code.branch(Jsr, endless).branch(Jsr, returning).ops(&[Pop, Return]).here();
        let second = code.op(Return).here();
        code.op(Pop).branch(Jsr, returning).op(Return);
        code.bind(returning).op(Astore2).op_u8(Ret, 2).bind(endless).ops(&[Pop, Return]);
        code.handler(start, end, first, None).handler(first, second, second, None);
    });
    assert!(outcome.is_some());
}

#[test]
fn the_operand_of_a_monitor_is_judged_only_while_monitors_pair_up() {
    assert!(unverified(&[Aload1, Monitorenter, Iconst0, Monitorenter, Return]).is_some());
    assert_eq!(unverified(&[Aload1, Monitorenter, Aload1, Monitorenter, Iconst0, Monitorenter, Return]), None);
}

#[test]
fn a_monitor_on_a_local_that_was_never_set_pairs_up_too() {
    assert!(unverified(&[Aload3, Monitorenter, Aload3, Monitorexit, Iconst0, Monitorenter, Return]).is_some());
}
