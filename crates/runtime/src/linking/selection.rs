//! Which method a call runs (JVMS 5.4.6, and 6.5 `invokespecial`).

use ijen_classfile::mutf8;

use crate::classes::Dispatch;
use crate::{Class, Env, Exception, Method, Result, Thrown};

/// Why a call has no method to run.
#[derive(Clone, Copy, Debug)]
pub enum SelectionError {
    NotImplemented,
    NotPublic(&'static Method),
    Abstract(Option<&'static Method>),
    Conflict(&'static Method, &'static Method),
}

type Selection = std::result::Result<&'static Method, SelectionError>;

impl Class {
    /// The method that runs when `method` is called on an instance of this class. From a vtable it may be abstract.
    #[inline]
    pub fn select(&'static self, method: &'static Method) -> Selection {
        match method.dispatch() {
            Dispatch::Direct => Ok(method),
            Dispatch::Virtual(offset) => Ok(self.vtable_entry(offset)),
            Dispatch::Interface => self.select_and_remember(method),
        }
    }

    pub(crate) fn select_for_interface(&'static self, method: &Method) -> Selection {
        if !self.is_subtype_of(method.class()) {
            return Err(SelectionError::NotImplemented);
        }
        let key = method.key();
        let can_override = |method: &&Method| !method.is_static() && !method.access().is_private();
        match self.ancestry().find_map(|class| class.declared_method(&key).filter(can_override)) {
            Some(target) if !target.access().is_public() => Err(SelectionError::NotPublic(target)),
            Some(target) if target.access().is_abstract() => Err(SelectionError::Abstract(Some(target))),
            Some(target) => Ok(target),
            None => self.select_default(method),
        }
    }

    fn select_default(&self, method: &Method) -> Selection {
        let candidates = self.maximally_specific(&method.key());
        let mut defaults = candidates.iter().filter(|method| !method.access().is_abstract());
        match (defaults.next(), defaults.next()) {
            (Some(only), None) => Ok(only),
            (Some(first), Some(second)) => Err(SelectionError::Conflict(first, second)),
            (None, _) => Err(SelectionError::Abstract(None)),
        }
    }

    /// The method that `invokespecial` in this class runs for `method`, resolved from `named`.
    pub fn select_special(
        &'static self,
        env: &mut Env<'_>,
        named: &'static Self,
        method: &'static Method,
    ) -> Result<&'static Method> {
        if method.name() == b"<init>" || method.polymorphic().is_some() {
            return Ok(method);
        }
        if named.is_interface() && named != self && !self.direct_interfaces().contains(&named) && !self.is_trusted() {
            let method = Method::describe(named, method.name(), method.descriptor());
            let message =
                format_args!("Interface method reference: '{method}', is in an indirect superinterface of {self}");
            return Err(env.throw(Exception::IncompatibleClassChange, message));
        }
        let is_super_call = !named.is_interface() && named != self && self.is_subtype_of(named);
        let start = self.superclass().filter(|_| is_super_call).unwrap_or(named);
        let key = method.key();
        let is_candidate = |method: &&Method| {
            !method.is_static() && (!start.is_interface() || method.class() == start || method.access().is_public())
        };
        let selected = match start.ancestry().find_map(|class| class.declared_method(&key).filter(is_candidate)) {
            Some(target) if target.access().is_abstract() => Err(SelectionError::Abstract(Some(target))),
            Some(target) => Ok(target),
            None => start.select_default(method),
        };
        selected.map_err(|error| match error {
            SelectionError::Abstract(target) => {
                env.throw(Exception::AbstractMethod, format_args!("'{}'", target.unwrap_or(method)))
            }
            error => error.throw(env, start, method),
        })
    }

    /// What messages call it.
    pub fn external_kind(&self) -> &'static str {
        match (self.is_interface(), self.access().is_abstract()) {
            (true, _) => "interface",
            (_, true) => "abstract class",
            _ => "class",
        }
    }
}

impl SelectionError {
    /// Throws the error for a call of `method` on an instance of `receiver`.
    pub fn throw(self, env: &mut Env<'_>, receiver: &Class, method: &Method) -> Thrown {
        match self {
            Self::NotImplemented => env.throw_not_implemented(receiver, method.class()),
            Self::NotPublic(target) => {
                let target = Method::describe(receiver, target.name(), target.descriptor());
                env.throw(Exception::IllegalAccess, format_args!("'{target}'"))
            }
            Self::Conflict(first, second) => {
                let [first, second] = [first, second]
                    .map(|method| format!("{}.{}", mutf8::to_str(method.class().name()), mutf8::to_str(method.name())));
                env.throw(
                    Exception::IncompatibleClassChange,
                    format_args!("Conflicting default methods: {first} {second}"),
                )
            }
            Self::Abstract(None) if receiver.heritage.has_defaults => {
                let [class, name, descriptor] =
                    [receiver.name(), method.name(), method.descriptor()].map(mutf8::to_str);
                env.throw(Exception::AbstractMethod, format_args!("Method {class}.{name}{descriptor} is abstract"))
            }
            Self::Abstract(selected) => {
                let modifier = |method: &Method| if method.access().is_abstract() { "abstract " } else { "" };
                let (class, signature) = (method.class(), Method::describe(&"", method.name(), method.descriptor()));
                let mut message = format!(
                    "Receiver class {receiver} does not define or inherit an implementation of the resolved method \
                     '{}{signature}' of {} {class}.",
                    modifier(method),
                    class.external_kind(),
                );
                if let Some(selected) = selected.filter(|&selected| selected != method) {
                    message += &format!(" Selected method is '{}{selected}'.", modifier(selected));
                }
                env.throw(Exception::AbstractMethod, message)
            }
        }
    }
}

impl Env<'_> {
    pub fn throw_not_implemented(&mut self, class: &Class, interface: &Class) -> Thrown {
        let message = format_args!("Class {class} does not implement the requested interface {interface}");
        self.throw(Exception::IncompatibleClassChange, message)
    }
}
