//! Bytecode verification (JVMS 4.9 and 4.10).
//!
//! Where HotSpot departs from the specification, this follows HotSpot: in what is accepted, in which classes get
//! loaded, and in the first line of each message. Programs depend on the first two.
//!
//! The outcome depends only on the class file and on the answers to [`Question`]s, each of which is asked once. To
//! know that a class still verifies, it is enough to ask the same questions in order and get the same answers.
#![forbid(unsafe_code)]

mod checking;
mod class;
mod error;
mod frame;
mod inference;
mod layout;
mod questions;
mod transcript;
mod types;

use ijen_classfile::{ClassImage, Code, Method, subroutines};

use checking::Checker;
use class::ClassContext;
use error::{Checked, Fault, Severity, fault};
pub use error::{Error, ErrorClass, Rejection};
use inference::Inferrer;
pub use questions::{Answer, ClassRef, Classes, Hierarchy, LoadFailed, Question};
pub use transcript::{still_verifies, verify_with_transcript};

/// The class file version that brought stack maps. In it alone they may be wrong or absent.
const STACK_MAPS_OPTIONAL: u16 = 50;

/// Verifies each method of a class that has passed the format checks.
///
/// `name` is the one that the VM knows the class by. It differs from the image's only for a hidden class.
pub fn verify<'a>(image: ClassImage<'a>, name: &'a [u8], hierarchy: &'a mut dyn Hierarchy) -> Result<(), Error> {
    let mut class = ClassContext::new(image, name, hierarchy);
    let major = image.version().major;
    let outcome = match major {
        ..STACK_MAPS_OPTIONAL => infer_all(&mut class),
        _ => check_all(&mut class).or_else(|fault| match fault.severity {
            Severity::Verify | Severity::Format if major == STACK_MAPS_OPTIONAL => fail_over(&mut class, fault),
            _ => Err(fault),
        }),
    };
    outcome.map_err(|fault| fault.into_error())
}

/// The body of a `Code` attribute that does what the method's does without `jsr` and `ret`.
///
/// Only inference can tell which subroutine a `ret` leaves. Here it takes all classes on trust, and so loads none.
pub fn remove_subroutines(method: Method<'_>, code: Code<'_>) -> Result<Box<[u8]>, Error> {
    struct Trusting;

    impl Hierarchy for Trusting {
        fn answer(&mut self, question: Question<'_>) -> Result<Answer, LoadFailed> {
            Ok(if matches!(question, Question::IsProtected(..)) { Answer::No } else { Answer::Yes })
        }
    }

    let (image, hierarchy) = (method.image(), &mut Trusting);
    let mut class = ClassContext::new(image, image.name(), hierarchy);
    let mut inferrer = Inferrer::new(&mut class);
    let rewritten = inferrer.method(method, code).and_then(|()| {
        inferrer.check_shared_returns(method, code)?;
        subroutines::rewrite(method, code, &inferrer.found)
            .map_err(|error| fault!("{error}").locate(image.name(), method, code, 0))
    });
    rewritten.map_err(|fault| fault.into_error())
}

fn bodies(image: ClassImage<'_>) -> impl DoubleEndedIterator<Item = (Method<'_>, Code<'_>)> {
    image.methods().filter_map(|method| Some((method, method.code()?)))
}

fn check_all(class: &mut ClassContext<'_>) -> Checked {
    let mut bodies = bodies(class.image);
    let mut checker = Checker::new(class);
    bodies.try_for_each(|(method, code)| checker.method(method, code))
}

fn infer_all(class: &mut ClassContext<'_>) -> Checked {
    let mut bodies = bodies(class.image).rev();
    let mut inferrer = Inferrer::new(class);
    bodies.try_for_each(|(method, code)| inferrer.method(method, code))
}

/// If inference fails too, it decides the class of the error, and type checking gives the message.
fn fail_over(class: &mut ClassContext<'_>, mut first: Box<Fault>) -> Checked {
    infer_all(class).map_err(|second| {
        first.severity = second.severity;
        first
    })
}
