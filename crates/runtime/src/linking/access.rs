//! Access control (JVMS 5.4.4).

use ijen_classfile::{AccessFlags, ClassImage, mutf8};

use crate::classes::{describe_places, describe_places_of};
use crate::{Class, Env, Exception, Field, KnownClass, Method, Module, Package, Result, Thrown, Verification, vm};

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

fn sealing_violation(env: &Env<'_>, image: ClassImage<'_>, package: &Package, sealed: &Class) -> Option<String> {
    let mut permitted = sealed.image().permitted_subclasses()?;
    let name = mutf8::to_str(image.name()).replace('/', ".");
    let [ours, theirs] = [package, sealed.package()];
    if ours.module() != theirs.module() {
        let [ours, theirs] = [ours, theirs].map(|package| {
            let (module, loader) =
                (package.module().name().unwrap_or("unnamed module"), package.loader().describe(env));
            format!("module '{module}' with loader {loader}")
        });
        Some(format!(
            "Failed same module check: subclass {name} is in {ours}, and sealed class {sealed} is in {theirs}"
        ))
    } else if ours != theirs && !image.access().is_public() {
        let [ours, theirs] = [ours, theirs].map(|package| {
            let name = if package.name().is_empty() { "unnamed".into() } else { mutf8::to_str(package.name()) };
            format!("package '{name}' with classloader {}", package.loader().describe(env))
        });
        Some(format!(
            "Failed same package check: non-public subclass {name} is in {ours}, and sealed class {sealed} is in {theirs}"
        ))
    } else {
        (!permitted.any(|index| sealed.image().class_name(index) == image.name())).then(|| {
            format!("Failed listed permitted subclass check: class {name} is not a permitted subclass of {sealed}")
        })
    }
}

/// JVMS 5.3.5: whether the class in `image` may extend or implement `supertype`.
pub(crate) fn check_supertype(
    env: &mut Env<'_>,
    image: ClassImage<'_>,
    package: &Package,
    supertype: &Class,
) -> Result<()> {
    let name = || mutf8::to_str(image.name()).replace('/', ".");
    if let Some(message) = sealing_violation(env, image, package, supertype) {
        return Err(env.throw(Exception::IncompatibleClassChange, message));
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
    /// Until JDK 21, the library generates classes that call any member for reflection, in defiance of all checks.
    pub fn is_reflection_accessor(&self) -> bool {
        let is_magic = |class: &Self| class.name() == b"jdk/internal/reflect/MagicAccessorImpl";
        self.is_trusted()
            && !self.loader().is_permanent()
            && self.superclass().is_some_and(|it| it.ancestry().any(is_magic))
    }

    pub fn can_access_class(&self, class: &Self) -> bool {
        refusal(self.package(), class).is_none() || self.is_reflection_accessor()
    }

    pub fn check_class_access(&self, env: &mut Env<'_>, class: &Self) -> Result<()> {
        let class = class.element();
        let message = match refusal(self.package(), class) {
            None => return Ok(()),
            Some(_) if self.is_reflection_accessor() => return Ok(()),
            Some(Refusal::Private) if self.has_relaxed_access(env, class) => return Ok(()),
            Some(Refusal::Private) => {
                format!("failed to access class {class} from class {self} ({})", describe_places(env, class, self))
            }
            Some(refusal) => explain(env, &refusal, &self.to_string(), self.package(), class),
        };
        Err(env.throw(Exception::IllegalAccess, message))
    }

    /// Old compilers let classes reach into each other. On request, that works within one class path entry.
    fn has_relaxed_access(&self, env: &Env<'_>, other: &Self) -> bool {
        let options = &vm().options;
        let is_old = |class: &Self| class.try_image().is_some_and(|image| image.version().major < 52);
        let is_trusted = match options.verification {
            Verification::None => true,
            Verification::Remote => self.loader().is_permanent(),
            Verification::All => false,
        };
        options.relax_access
            && is_old(self)
            && is_old(other)
            && is_trusted
            && self.loader() == other.loader()
            && self.shares_protection_domain(env, other)
    }

    /// The host of this class's nest. A class whose claim cannot be confirmed is its own host.
    pub fn nest_host(&'static self, env: &mut Env<'_>) -> Result<&'static Self> {
        static VM_ERROR: KnownClass = KnownClass::new("java/lang/VirtualMachineError");
        if let Some(host) = self.nest_host.get() {
            return Ok(host);
        }
        let Some(index) = self.try_image().and_then(ClassImage::nest_host) else {
            return Ok(self.nest_host.get_or_init(|| self));
        };
        let lists_us = |image: ClassImage<'_>| image.nest_members().any(|index| image.class_name(index) == self.name());
        let error = match self.resolve_class(env, index) {
            Err(thrown) if env.is_pending(&VM_ERROR) => return Err(thrown),
            Err(thrown) => {
                let (error, host) = (env.catch(thrown), mutf8::to_str(self.image().class_name(index)));
                let detail = env.exception_message(error).map(|message| format!(": {message}")).unwrap_or_default();
                format!("Nest host resolution of {self} with host {host} failed: {}{detail}", error.class(env))
            }
            Ok(host) => {
                let reason = if host.package() != self.package() {
                    "types are in different packages"
                } else if !host.try_image().is_some_and(lists_us) {
                    "current type is not listed as a nest member"
                } else {
                    return Ok(self.nest_host.get_or_init(|| host));
                };
                let [ours, theirs] = [self, host].map(|class| class.loader().describe(env));
                format!("Type {self} (loader: {ours}) is not a nest member of type {host} (loader: {theirs}): {reason}")
            }
        };
        self.linkage.lock().nest_host_error = Some(error.into());
        Ok(self.nest_host.get_or_init(|| self))
    }

    /// Whether this class may use a member of `holder`, named through `named`.
    pub fn can_access_member(
        &'static self,
        env: &mut Env<'_>,
        named: &Self,
        holder: &'static Self,
        access: AccessFlags,
    ) -> Result<bool> {
        if access.is_public() || self == holder || self.is_reflection_accessor() {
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
        if self.can_access_member(env, named, field.class(), field.access())?
            || self.has_relaxed_access(env, field.class())
        {
            return Ok(());
        }
        let field_name = format!("field {}.{}", field.class(), mutf8::to_str(field.name()));
        Err(self.throw_inaccessible(env, field.class(), field.access(), &field_name))
    }

    pub(super) fn check_method_access(&'static self, env: &mut Env<'_>, named: &Self, method: &Method) -> Result<()> {
        // JLS 10.7: an array's `clone` is public.
        let is_array_clone = named.is_array() && method.name() == b"clone";
        if is_array_clone
            || self.can_access_member(env, named, method.class(), method.access())?
            || self.has_relaxed_access(env, method.class())
        {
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
        let mut places = format!("({})", describe_places(env, self, holder));
        let nest_errors: Vec<_> =
            [self, holder].into_iter().filter_map(|class| class.linkage.lock().nest_host_error.clone()).collect();
        if access.is_private() && !nest_errors.is_empty() {
            places += &format!(", ({})", nest_errors.join(", "));
        }
        env.throw(Exception::IllegalAccess, format_args!("class {self} tried to access {modifiers}{member} {places}"))
    }
}

impl Class {
    /// Whether this class may name `other`.
    pub fn can_access(&self, other: &Self) -> bool {
        refusal(self.package(), other).is_none()
    }
}
