//! Loader constraints (JVMS 5.3.4): loaders whose classes pass each other a type must mean the same class by it.

use std::sync::LazyLock;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use ijen_classfile::{descriptor, mutf8};
use parking_lot::Mutex;

use crate::classes::{Dispatch, describe_lineage};
use crate::{Class, Env, Exception, Field, Loader, Method, Result};

/// Loaders that must agree on a name, which not all of them have loaded yet.
struct Group {
    loaders: Vec<&'static Loader>,
    class: Option<&'static Class>,
}

type Groups = HashMap<Box<[u8]>, Vec<Group>, FixedState>;
static GROUPS: LazyLock<Mutex<Groups>> =
    LazyLock::new(|| Mutex::new(Groups::with_capacity_and_hasher(1, FixedState::default())));

/// All constraints, on their way into or out of a boot image.
#[derive(Default)]
pub(crate) struct Constraints(Groups);

impl Constraints {
    pub fn exchange(&mut self) {
        std::mem::swap(&mut self.0, &mut GROUPS.lock());
    }
}

/// Runs `record`, which makes `loader` an initiating loader of `class`, unless that would break a constraint.
pub(crate) fn checked_record(
    env: &mut Env<'_>,
    loader: &'static Loader,
    class: &'static Class,
    record: impl FnOnce() -> &'static Class,
) -> Result<&'static Class> {
    let mut all = GROUPS.lock();
    let group =
        all.get_mut(class.name()).and_then(|groups| groups.iter_mut().find(|group| group.loaders.contains(&loader)));
    let Some(group) = group else { return Ok(record()) };
    let expected = *group.class.get_or_insert(class);
    if expected == class || loader.find_loaded(class.name()).is_some() {
        return Ok(record());
    }
    drop(all);
    let message = format!(
        "loader constraint violation: loader {} wants to load {} {class}. A different {} with the same name was \
         previously loaded by {}. ({})",
        loader.describe(env),
        class.external_kind(),
        expected.external_kind(),
        expected.loader().describe(env),
        describe_lineage(env, expected),
    );
    Err(env.throw(Exception::Linkage, message))
}

/// Returns whether the two loaders can still agree on `name`, and binds them to.
fn constrain(name: &[u8], loaders: [&'static Loader; 2]) -> bool {
    // Only the JDK's own loaders define these, and each name once.
    if name.starts_with(b"java/") {
        return true;
    }
    let mut all = GROUPS.lock();
    let loaded = loaders.map(|loader| loader.find_loaded(name));
    if let [Some(first), Some(second)] = loaded {
        return first == second;
    }
    let groups = all.entry(name.into()).or_default();
    let is_affected = |group: &Group| loaders.iter().any(|loader| group.loaders.contains(loader));
    let mut classes = groups.iter().filter(|group| is_affected(group)).map(|group| group.class).chain(loaded).flatten();
    let class = classes.next();
    if classes.any(|other| Some(other) != class) {
        return false;
    }
    let mut merged: Vec<_> =
        groups.extract_if(.., |group| is_affected(group)).flat_map(|group| group.loaders).collect();
    for loader in loaders {
        if !merged.contains(&loader) {
            merged.push(loader);
        }
    }
    groups.push(Group { loaders: merged, class });
    true
}

/// The first of `types` on which the loaders of two classes cannot agree.
fn disagreement<'a>(types: impl IntoIterator<Item = &'a [u8]>, first: &Class, second: &Class) -> Option<String> {
    if first.loader() == second.loader() || (first.is_trusted() && second.is_trusted()) {
        return None;
    }
    let element =
        |field: &'a [u8]| descriptor::class_name(&field[field.iter().take_while(|&&byte| byte == b'[').count()..]);
    let culprit =
        types.into_iter().filter_map(element).find(|name| !constrain(name, [first.loader(), second.loader()]))?;
    Some(mutf8::to_str(culprit).into_owned())
}

fn lineages(env: &Env<'_>, first: &Class, second: &Class) -> String {
    format!("{}; {}", describe_lineage(env, first), describe_lineage(env, second))
}

fn signature_types(method: &Method) -> impl Iterator<Item = &[u8]> {
    descriptor::parameters(method.descriptor()).chain([descriptor::return_type(method.descriptor())])
}

pub(super) fn check_field(env: &mut Env<'_>, accessor: &Class, field: Field) -> Result<()> {
    let holder = field.class();
    let Some(culprit) = disagreement([field.descriptor()], accessor, holder) else { return Ok(()) };
    let culprit = culprit.replace('/', ".");
    let message = format!(
        "loader constraint violation: when resolving field \"{}\" of type {culprit}, the class loader {} of the current \
         class, {accessor}, and the class loader {} for the field's defining {}, {holder}, have different Class objects \
         for type {culprit} ({})",
        mutf8::to_str(field.name()),
        accessor.loader().describe(env),
        holder.loader().describe(env),
        holder.external_kind(),
        lineages(env, accessor, holder),
    );
    Err(env.throw(Exception::Linkage, message))
}

pub(super) fn check_method(env: &mut Env<'_>, accessor: &Class, method: &Method) -> Result<()> {
    let holder = method.class();
    if holder.loader() == accessor.loader() {
        return Ok(());
    }
    let Some(culprit) = disagreement(signature_types(method), accessor, holder) else { return Ok(()) };
    let message = format!(
        "loader constraint violation: when resolving {}method '{method}' the class loader {} of the current class, {}, \
         and the class loader {} for the method's defining class, {}, have different Class objects for the type \
         {culprit} used in the signature ({})",
        if holder.is_interface() { "interface " } else { "" },
        accessor.loader().describe(env),
        mutf8::to_str(accessor.name()),
        holder.loader().describe(env),
        mutf8::to_str(holder.name()),
        lineages(env, accessor, holder),
    );
    Err(env.throw(Exception::Linkage, message))
}

/// JVMS 5.4.2: a method and those that it overrides or implements must agree on their types.
pub(crate) fn check_overriding(env: &mut Env<'_>, class: &'static Class) -> Result<()> {
    if !class.heritage.spans_loaders {
        return Ok(());
    }
    for inherited in class.overridden_methods().filter(|method| method.class().loader() != class.loader()) {
        class.declared_method(&inherited.key()).map_or(Ok(()), |selected| check_override(env, selected, inherited))?;
    }
    check_implementations(env, class)
}

fn check_override(env: &mut Env<'_>, selected: &Method, inherited: &Method) -> Result<()> {
    let (class, theirs) = (selected.class(), inherited.class());
    let Some(culprit) = disagreement(signature_types(inherited), class, theirs) else { return Ok(()) };
    let message = format!(
        "loader constraint violation for class {class}: when selecting overriding method '{selected}' the class \
         loader {} of the selected method's type {class}, and the class loader {} for its super type {theirs} have \
         different Class objects for the type {} used in the signature ({})",
        class.loader().describe(env),
        theirs.loader().describe(env),
        culprit.replace('/', "."),
        lineages(env, class, theirs),
    );
    Err(env.throw(Exception::Linkage, message))
}

fn check_implementations(env: &mut Env<'_>, class: &'static Class) -> Result<()> {
    if class.is_interface() {
        return Ok(());
    }
    let names_other_classes =
        |method: &&Method| signature_types(method).any(|field| field.ends_with(b";") && !field.starts_with(b"Ljava/"));
    // Linking the superclass has checked all that this class leaves as it is.
    let may_differ =
        |method: &&Method| !class.direct_interfaces().is_empty() || class.declared_method(&method.key()).is_some();
    let methods = class.all_interfaces().iter().flat_map(|interface| interface.methods());
    for inherited in
        methods.filter(|method| method.dispatch() == Dispatch::Interface).filter(may_differ).filter(names_other_classes)
    {
        let Ok(selected) = class.select_for_interface(inherited) else { continue };
        let (ours, theirs) = (selected.class(), inherited.class());
        if ours == class && class.superclass().is_some_and(|superclass| superclass.is_subtype_of(theirs)) {
            check_override(env, selected, inherited)?;
        }
        let Some(culprit) = disagreement(signature_types(inherited), ours, theirs) else { continue };
        let message = format!(
            "loader constraint violation in interface itable initialization for class {class}: when selecting method \
             '{inherited}' the class loader {} for super interface {theirs}, and the class loader {} of the selected \
             method's {}, {ours} have different Class objects for the type {} used in the signature ({})",
            theirs.loader().describe(env),
            ours.loader().describe(env),
            ours.external_kind(),
            culprit.replace('/', "."),
            lineages(env, theirs, ours),
        );
        return Err(env.throw(Exception::Linkage, message));
    }
    Ok(())
}

/// Strikes dead loaders and their classes from the constraints.
pub(crate) fn forget_dead(env: &Env<'_>) {
    GROUPS.lock().retain(|_, groups| {
        groups.retain_mut(|group| {
            group.loaders.retain(|loader| !loader.is_dead(env));
            group.class = group.class.filter(|class| !class.is_unloaded());
            group.loaders.len() > 1
        });
        !groups.is_empty()
    });
}

impl Class {
    /// Imposes the constraints of resolving this class's member reference to one of `holder`, if they can be met.
    pub fn agree_on_types(&self, index: u16, holder: &Self) -> bool {
        let member = self.image().descriptor_of(index);
        if !member.starts_with(b"(") {
            return disagreement([member], self, holder).is_none();
        }
        disagreement(descriptor::parameters(member).chain([descriptor::return_type(member)]), self, holder).is_none()
    }
}
