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
mod types;

use ijen_classfile::{ClassImage, Code, Method};

use checking::Checker;
use class::ClassContext;
use error::{Checked, Fault, Severity};
pub use error::{Error, Rejection};
use inference::Inferrer;
pub use questions::{Answer, ClassRef, Classes, Hierarchy, LoadFailed, Question};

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

/// Verifies what [`inline`](ijen_classfile::subroutines::inline) made of a verified method, so that the VM's safety
/// does not rest on the inliner's reading of unusual subroutines.
pub fn verify_inlined<'a>(
    method: Method<'a>,
    inlined: Code<'a>,
    name: &'a [u8],
    hierarchy: &'a mut dyn Hierarchy,
) -> Result<(), Error> {
    let mut class = ClassContext::new(method.image(), name, hierarchy);
    Inferrer::new(&mut class).method(method, inlined).map_err(|fault| fault.into_error())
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
