//! Finding the field or method that a symbolic reference names (JVMS 5.4.3.2 to 5.4.3.4).

use ijen_classfile::{MemberKey, descriptor, mutf8};
use smallvec::SmallVec;

use super::constraints;
use crate::{Class, Env, Exception, Field, Method, Result};

impl Class {
    /// Resolves a field of this class. With an `accessor`, access and loader constraints are checked too.
    pub fn resolve_field(
        &'static self,
        env: &mut Env<'_>,
        accessor: Option<&'static Self>,
        key: &MemberKey<'_>,
    ) -> Result<Field> {
        let Some(field) = self.find_field(key) else {
            let (kind, name) = (descriptor::source_name(key.descriptor()), mutf8::to_str(key.name()));
            return Err(env.throw(
                Exception::NoSuchField,
                format_args!("Class {self} does not have member field '{kind} {name}'"),
            ));
        };
        if let Some(accessor) = accessor {
            accessor.check_field_access(env, self, field)?;
            constraints::check_field(env, accessor, field)?;
        }
        Ok(field)
    }

    /// JVMS 5.4.3.3: the methods of superinterfaces that no other of them overrides.
    pub(super) fn maximally_specific(&self, key: &MemberKey<'_>) -> SmallVec<[&'static Method; 2]> {
        let declared = self.all_interfaces().iter().filter_map(|interface| interface.declared_method(key));
        let all: SmallVec<[_; 8]> =
            declared.filter(|method| !method.is_static() && !method.access().is_private()).collect();
        let is_overridden =
            |method: &Method| all.iter().any(|other| *other != method && other.class().is_subtype_of(method.class()));
        all.iter().copied().filter(|method| !is_overridden(method)).collect()
    }

    /// The method that resolution finds from this class or interface, with no checks.
    pub fn find_method(&'static self, key: &MemberKey<'_>) -> Option<&'static Method> {
        let in_class = self.ancestry().find_map(|class| {
            if class.has_signature_polymorphic_methods()
                && let Some(method) = class.methods().iter().find(|method| method.name() == key.name())
                && method.is_signature_polymorphic()
            {
                return Some(method.specialized(key.descriptor()));
            }
            let is_inherited = |method: &&Method| method.access().is_public() && !method.is_static();
            class.declared_method(key).filter(|method| class == self || !self.is_interface() || is_inherited(method))
        });
        in_class.or_else(|| {
            let candidates = self.maximally_specific(key);
            let mut defaults = candidates.iter().filter(|method| !method.access().is_abstract());
            defaults.next().filter(|_| defaults.next().is_none()).or(candidates.first()).copied()
        })
    }
}

/// A reference to a method, whose class has been resolved.
#[derive(Clone, Copy)]
pub struct MethodReference<'a> {
    pub class: &'static Class,
    pub key: MemberKey<'a>,
    /// Whether it is an `InterfaceMethodref`.
    pub is_interface: bool,
}

impl MethodReference<'_> {
    /// With an `accessor`, access and loader constraints are checked too.
    pub fn resolve(&self, env: &mut Env<'_>, accessor: Option<&'static Class>) -> Result<&'static Method> {
        let Self { class, key, is_interface } = *self;
        if class.is_interface() != is_interface {
            let (found, expected) = if is_interface { ("class", "interface") } else { ("interface", "class") };
            let message = format_args!("Found {found} {class}, but {expected} was expected");
            return Err(env.throw(Exception::IncompatibleClassChange, message));
        }
        let Some(method) = class.find_method(&key).filter(|method| key.name() != b"<init>" || method.class() == class)
        else {
            let method = Method::describe(class, key.name(), key.descriptor());
            return Err(env.throw(Exception::NoSuchMethod, format_args!("'{method}'")));
        };
        if let Some(accessor) = accessor {
            accessor.check_method_access(env, class, method)?;
            constraints::check_method(env, accessor, method)?;
        }
        Ok(method)
    }
}
