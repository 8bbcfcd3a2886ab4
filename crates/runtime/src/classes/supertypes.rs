//! Loading the supertypes of a class that is being derived, and noticing when they lead back to it (JVMS 5.3.5).

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use ijen_classfile::{ClassImage, mutf8};
use smallvec::SmallVec;

use super::define::dotted;
use super::{Class, Loader};
use crate::{Env, Exception, Result, Thread};

/// By the name of a class, the threads that are loading one of its supertypes, each with that one's name.
pub(super) type Derivations = HashMap<Box<[u8]>, SmallVec<[(&'static Thread, Box<[u8]>); 1]>, FixedState>;

impl Loader {
    pub(super) fn load_supertypes(
        &'static self,
        env: &mut Env<'_>,
        image: ClassImage<'_>,
        is_hidden: bool,
    ) -> Result<(Option<&'static Class>, Vec<&'static Class>)> {
        env.check_stack()?;
        let name = || dotted(image.name());
        let resolve = |env: &mut Env<'_>, supertype| match is_hidden {
            true => self.resolve(env, supertype),
            false => self.resolve_supertype(env, image.name(), supertype),
        };
        let mut interfaces = Vec::with_capacity(image.interface_names().len());
        for interface in image.interface_names() {
            let interface = resolve(env, interface)?;
            if !interface.is_interface() {
                let (name, place) = (name(), super::describe_place(env, interface));
                let message =
                    format!("class {name} can not implement {interface}, because it is not an interface ({place})");
                return Err(env.throw(Exception::IncompatibleClassChange, message));
            }
            interfaces.push(interface);
        }
        let superclass = image.super_name().map(|name| resolve(env, name)).transpose()?;
        let message = match superclass {
            Some(class) if class.is_interface() => format!("class {} has interface {class} as super class", name()),
            Some(class) if class.access().is_final() => {
                format!("class {} cannot inherit from final class {class}", name())
            }
            _ => return Ok((superclass, interfaces)),
        };
        Err(env.throw(Exception::IncompatibleClassChange, message))
    }

    fn resolve_supertype(&'static self, env: &mut Env<'_>, name: &[u8], supertype: &[u8]) -> Result<&'static Class> {
        if let Some(class) = self.find_loaded(supertype).filter(|_| supertype != name) {
            return Ok(class);
        }
        let thread = env.thread();
        let mut derivations = self.derivations.lock();
        if supertype == name || derivations.get(name).is_some_and(|all| all.iter().any(|other| other.0 == thread)) {
            drop(derivations);
            return Err(env.throw(Exception::ClassCircularity, mutf8::to_str(name)));
        }
        derivations.entry(name.into()).or_default().push((thread, supertype.into()));
        drop(derivations);

        let outcome = self.resolve(env, supertype);

        let mut derivations = self.derivations.lock();
        let all = derivations.get_mut(name).expect("this thread is listed");
        all.retain(|other| other.0 != thread);
        if all.is_empty() {
            derivations.remove(name);
        }
        outcome
    }

    /// Loads the supertype that another thread needs for `name`, before waiting for that thread's lock on the name.
    /// Two threads that enter a circle of classes at different places then each go round it, and neither waits forever.
    pub(super) fn follow_derivation(&'static self, env: &mut Env<'_>, name: &[u8]) -> Result<()> {
        let awaited = self.derivations.lock().get(name).map(|all| all[0].1.clone());
        awaited.map_or(Ok(()), |supertype| self.resolve_supertype(env, name, &supertype).map(drop))
    }
}
