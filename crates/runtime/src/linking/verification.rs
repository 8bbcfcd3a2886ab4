//! Runs the verifier (JVMS 5.4.1), and answers its questions from the loaded classes.

use ijen_classfile::{ClassImage, subroutines};
use ijen_verifier::{Classes, Error, ErrorClass, LoadFailed};

use crate::execution::Outcome;
use crate::{Class, Env, Exception, Method, Result, Thrown, Verification, vm};

/// A method, and the body of a `Code` attribute to run in place of its own.
pub(crate) type Rewritten = (&'static Method, Box<[u8]>);

/// Verifies a class if it is due, and returns a body without `jsr` for each method that has one.
pub(crate) fn verify_and_rewrite(env: &mut Env<'_>, class: &'static Class) -> Result<Vec<Rewritten>> {
    let is_due = match vm().options.verification {
        Verification::None => false,
        _ if class.original() != class => true,
        Verification::Remote => !class.is_trusted() && !class.loader().is_bootstrap(),
        Verification::All => !class.is_reflection_accessor(),
    };
    let mut rewritten = Vec::new();
    if !is_due && class.is_trusted() {
        return Ok(rewritten);
    }
    let mut view = View { env, class: class.original(), thrown: None };
    if is_due {
        verify(class, &mut view).map_err(|error| view.throw(error))?;
    }
    for method in class.methods() {
        let Some(code) = method.image().code().filter(|&code| subroutines::is_needed(code)) else { continue };
        let body = ijen_verifier::remove_subroutines(method.image(), code).map_err(|error| view.throw(error))?;
        rewritten.push((method, body));
    }
    Ok(rewritten)
}

fn verify(class: &Class, view: &mut View<'_, '_>) -> std::result::Result<(), Error> {
    let check = class.content_hash().map(Outcome::Verification);
    if let Some(transcript) = check.and_then(|check| vm().executor.recall_outcome(check))
        && ijen_verifier::still_verifies(&transcript, view)?
    {
        return Ok(());
    }
    let transcript = ijen_verifier::verify_with_transcript(class.image(), class.name(), view)?;
    check.into_iter().zip([transcript]).for_each(|(check, transcript)| vm().executor.note_outcome(check, transcript));
    Ok(())
}

struct View<'e, 's> {
    env: &'e mut Env<'s>,
    class: &'static Class,
    thrown: Option<Thrown>,
}

impl View<'_, '_> {
    #[cold]
    fn throw(&mut self, error: Error) -> Thrown {
        match error {
            Error::LoadFailed => self.thrown.take().expect("a failed load has thrown"),
            Error::Rejected(rejection) => {
                let exception = match rejection.class {
                    ErrorClass::Verify => Exception::Verify,
                    ErrorClass::Format => Exception::ClassFormat,
                    ErrorClass::Linkage => Exception::Linkage,
                };
                self.env.throw(exception, rejection.message)
            }
        }
    }
}

impl Classes for View<'_, '_> {
    type Class = &'static Class;

    fn current(&self) -> Self::Class {
        self.class
    }

    fn load(&mut self, name: &[u8]) -> std::result::Result<Self::Class, LoadFailed> {
        self.class.loader().resolve(self.env, name).map_err(|thrown| {
            self.thrown = Some(thrown);
            LoadFailed
        })
    }

    fn image(&self, class: Self::Class) -> ClassImage<'_> {
        class.image()
    }

    fn superclass(&self, class: Self::Class) -> Option<Self::Class> {
        class.superclass()
    }

    fn direct_interfaces(&self, class: Self::Class) -> impl Iterator<Item = Self::Class> {
        class.direct_interfaces().iter().copied()
    }

    fn extends(&self, class: Self::Class, other: Self::Class) -> bool {
        class == other || (!other.is_interface() && class.is_subtype_of(other))
    }

    fn is_in_current_package(&self, class: Self::Class) -> bool {
        std::ptr::eq(class.package(), self.class.package())
    }
}
