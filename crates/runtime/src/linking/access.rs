//! Access control (JVMS 5.4.4).

use ijen_classfile::{AccessFlags, ClassImage, mutf8};

use crate::classes::{describe_places, describe_places_of};
use crate::{Class, Env, Exception, Field, KnownClass, Method, Module, Package, Result, Thrown};

enum Refusal {
    Private,
    Unread,
    Concealed,
}

fn refusal(from: &Package, class: &Class) -> Option<Refusal> {
    let (class, module) = (class.element(), from.module());
    if class.package() == from || class.is_primitive() {
        None
    } else if !class.access().is_public() {
        Some(Refusal::Private)
    } else if class.module() == module || !Module::java_base().is_bound() {
        None
    } else if !module.reads(class.module()) {
        Some(Refusal::Unread)
    } else {
        (!class.package().is_exported_to(module)).then_some(Refusal::Concealed)
    }
}

/// Why modules keep the class called `name` in `from` away from `class`.
fn explain(env: &Env<'_>, refusal: &Refusal, name: &str, from: &Package, class: &Class) -> String {
    let (ours, theirs) = (from.module().describe(env), class.module().describe(env));
    let reason = match refusal {
        Refusal::Unread => format!("{ours} does not read {theirs}"),
        _ => format!("{theirs} does not export {} to {ours}", class.package().external_name()),
    };
    format!("class {name} (in {ours}) cannot access class {class} (in {theirs}) because {reason}")
}

/// JVMS 5.3.5: whether the class in `image` may extend or implement `supertype`.
pub(crate) fn check_supertype(
    env: &mut Env<'_>,
    image: ClassImage<'_>,
    package: &Package,
    supertype: &Class,
) -> Result<()> {
    let name = || mutf8::to_str(image.name()).replace('/', ".");
    if let Some(mut permitted) = supertype.image().permitted_subclasses() {
        let is_permitted = supertype.module() == package.module()
            && (image.access().is_public() || supertype.package() == package)
            && permitted.any(|index| supertype.image().class_name(index) == image.name());
        if !is_permitted {
            let verb = match (supertype.is_interface(), image.access().is_interface()) {
                (false, _) => "inherit from sealed class",
                (true, true) => "extend sealed interface",
                (true, false) => "implement sealed interface",
            };
            return Err(env.throw(
                Exception::IncompatibleClassChange,
                format_args!("class {} cannot {verb} {supertype}", name()),
            ));
        }
    }
    let message = match refusal(package, supertype) {
        None => return Ok(()),
        Some(Refusal::Private) => {
            let role = supertype.external_kind().replace("class", "superclass").replace("interface", "superinterface");
            format!(
                "class {} cannot access its {role} {supertype} ({})",
                name(),
                describe_places_of(env, name(), package, supertype)
            )
        }
        Some(refusal) => {
            let check = if supertype.is_interface() { "superinterface" } else { "superclass access" };
            format!("{check} check failed: {}", explain(env, &refusal, &name(), package, supertype))
        }
    };
    Err(env.throw(Exception::IllegalAccess, message))
}

impl Class {
    pub fn can_access_class(&self, class: &Self) -> bool {
        refusal(self.package(), class).is_none()
    }

    pub fn check_class_access(&self, env: &mut Env<'_>, class: &Self) -> Result<()> {
        let class = class.element();
        let message = match refusal(self.package(), class) {
            None => return Ok(()),
            Some(Refusal::Private) => {
                format!("failed to access class {class} from class {self} ({})", describe_places(env, class, self))
            }
            Some(refusal) => explain(env, &refusal, &self.to_string(), self.package(), class),
        };
        Err(env.throw(Exception::IllegalAccess, message))
    }

    /// The host of this class's nest. A class whose claim cannot be confirmed is its own host.
    pub fn nest_host(&'static self, env: &mut Env<'_>) -> Result<&'static Self> {
        static VM_ERROR: KnownClass = KnownClass::new("java/lang/VirtualMachineError");
        if let Some(host) = self.nest_host.get() {
            return Ok(host);
        }
        let claimed = match self.try_image().and_then(ClassImage::nest_host).map(|index| self.resolve_class(env, index))
        {
            Some(Err(thrown)) if env.is_pending(&VM_ERROR) => return Err(thrown),
            claimed => claimed.and_then(|claimed| claimed.map_err(|thrown| env.catch(thrown)).ok()),
        };
        let lists_us = |image: ClassImage<'_>| image.nest_members().any(|index| image.class_name(index) == self.name());
        let host = claimed.filter(|host| host.package() == self.package() && host.try_image().is_some_and(lists_us));
        Ok(self.nest_host.get_or_init(|| host.unwrap_or(self)))
    }

    /// Whether this class may use a member of `holder`, named through `named`.
    pub fn can_access_member(
        &'static self,
        env: &mut Env<'_>,
        named: &Self,
        holder: &'static Self,
        access: AccessFlags,
    ) -> Result<bool> {
        if access.is_public() || self == holder {
            return Ok(true);
        }
        if access.is_private() {
            return Ok(self.package() == holder.package() && self.nest_host(env)? == holder.nest_host(env)?);
        }
        let is_related = || access.is_static() || self.is_subtype_of(named) || named.is_subtype_of(self);
        Ok(self.package() == holder.package()
            || (access.is_protected() && !self.is_interface() && self.is_subtype_of(holder) && is_related()))
    }

    pub(super) fn check_field_access(&'static self, env: &mut Env<'_>, named: &Self, field: Field) -> Result<()> {
        if self.can_access_member(env, named, field.class(), field.access())? {
            return Ok(());
        }
        let field_name = format!("field {}.{}", field.class(), mutf8::to_str(field.name()));
        Err(self.throw_inaccessible(env, field.class(), field.access(), &field_name))
    }

    pub(super) fn check_method_access(&'static self, env: &mut Env<'_>, named: &Self, method: &Method) -> Result<()> {
        // JLS 10.7: an array's `clone` is public.
        let is_array_clone = named.is_array() && method.name() == b"clone";
        if is_array_clone || self.can_access_member(env, named, method.class(), method.access())? {
            return Ok(());
        }
        Err(self.throw_inaccessible(env, method.class(), method.access(), &format!("method '{method}'")))
    }

    fn throw_inaccessible(&self, env: &mut Env<'_>, holder: &Self, access: AccessFlags, member: &str) -> Thrown {
        let words = [
            (access.is_abstract(), "abstract "),
            (access.is_protected(), "protected "),
            (access.is_private(), "private "),
        ];
        let modifiers: String = words.into_iter().filter_map(|(applies, word)| applies.then_some(word)).collect();
        let places = describe_places(env, self, holder);
        env.throw(Exception::IllegalAccess, format_args!("class {self} tried to access {modifiers}{member} ({places})"))
    }
}

impl Class {
    /// Whether this class may name `other`.
    pub fn can_access(&self, other: &Self) -> bool {
        refusal(self.package(), other).is_none()
    }
}
