//! Which classes verification loads, and the questions that it asks.

use ijen_classfile::builder::ClassBuilder;
use ijen_classfile::bytecode::Opcode::*;
use ijen_classfile::bytecode::Writer;
use ijen_verifier::{Answer, Error, Hierarchy, LoadFailed, Question, verify};

use crate::world::{World, class, outcome};

fn return_argument(code: &mut Writer, _: &mut ClassBuilder) -> Vec<u8> {
    code.ops(&[Aload1, Areturn]);
    Vec::new()
}

/// Returns the second argument or the third.
fn return_either(code: &mut Writer, _: &mut ClassBuilder) -> Vec<u8> {
    let join = code.label();
    code.op(Iload1).branch(Ifeq, join).ops(&[Aload3, Astore2]).bind(join).ops(&[Aload2, Areturn]);
    Vec::new()
}

#[test]
fn a_class_is_loaded_only_if_its_place_in_the_hierarchy_matters() {
    for major in [49, 52] {
        for (method, loaded) in [
            ("m(LMissing;)LMissing;", &[][..]),
            ("m([LMissing;)[Ljava/lang/Object;", &[]),
            ("m(LMissing;)LShape;", &["Shape"]),
            ("m(LLeft;)Lp/Base;", &["p/Base", "Left"]),
        ] {
            let (error, actual) = outcome(class(major, method, return_argument));
            assert!(error.is_none() && actual == loaded, "{major} {method}: {error:?} {actual:?}");
        }
        assert_eq!(outcome(class(major, "m(LMissing;)LLeft;", return_argument)).0.unwrap(), "missing class");
    }
}

#[test]
fn a_merge_finds_the_common_superclass() {
    assert_eq!(outcome(class(49, "m(ILLeft;LRight;)Lp/Base;", return_either)).0, None);
    assert_eq!(outcome(class(49, "m(I[LLeft;[LRight;)[Lp/Base;", return_either)).0, None);
    assert!(outcome(class(49, "m(ILLeft;LRight;)LLeft;", return_either)).0.unwrap().contains("Wrong return type"));
}

#[test]
fn a_hidden_class_is_not_the_one_that_has_its_name() {
    let image = class(52, "m()LT;", |code, _| {
        code.ops(&[Aload0, Areturn]);
        Vec::new()
    });
    struct Unrelated;
    impl Hierarchy for Unrelated {
        fn answer(&mut self, _: Question<'_>) -> Result<Answer, LoadFailed> {
            Ok(Answer::No)
        }
    }
    assert_eq!(verify(image, b"T", &mut Unrelated), Ok(()));
    assert!(matches!(verify(image, b"T+0x1", &mut Unrelated), Err(Error::Rejected(_))));
}

#[test]
fn questions_can_be_recorded() {
    struct Recorder(World, String);
    impl Hierarchy for Recorder {
        fn answer(&mut self, question: Question<'_>) -> Result<Answer, LoadFailed> {
            let (answer, line) = (self.0.answer(question)?, format!("{question:?}\n"));
            assert!(!self.1.contains(&line), "asked twice: {line}");
            self.1 += &line;
            Ok(answer)
        }
    }
    let image = class(49, "m(ILLeft;LRight;)Lp/Base;", return_either);
    let [first, second] = [(); 2].map(|()| {
        let mut recorder = Recorder(World::around(image), String::new());
        assert_eq!(verify(image, image.name(), &mut recorder), Ok(()));
        recorder.1
    });
    assert!(first.contains("CommonSuperclass") && first == second);
}
