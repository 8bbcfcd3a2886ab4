//! What a class remembers of its supertypes, so that deriving and linking a subclass need not visit them all.

use ijen_classfile::{AccessFlags, ClassImage, MemberKey};
use smallvec::SmallVec;

use super::vtable::VtablePlan;
use super::{Class, Method, Package};

/// Up to this depth, asking each superclass is quicker than keeping a list.
const SHALLOW: u32 = 16;

pub(crate) struct Heritage {
    /// Whether any supertype but `Object` has another loader.
    pub spans_loaders: bool,
    /// Whether it is an interface that declares a default method, or has such a superinterface.
    pub has_defaults: bool,
    /// Whether it or a superclass declares an instance method with package access.
    pub has_package_methods: bool,
    deep: Option<Box<Deep>>,
}

/// Each deep class sums up a stretch of classes that starts with itself, as in a Fenwick tree: the `n`th one down takes
/// as many as the lowest set bit of `n` says, and the zeroth takes all the shallow ones. So a method is listed in only
/// a logarithmic number of stretches, and as few lead from any class to `Object`.
struct Deep {
    /// Of the methods in the stretch, sorted.
    method_hashes: Box<[u32]>,
    /// The superclass after the stretch.
    beyond: Option<&'static Class>,
    replaced_slots: SmallVec<[u32; 4]>,
}

impl Heritage {
    pub(super) fn of(
        package: &Package,
        access: AccessFlags,
        superclass: Option<&'static Class>,
        interfaces: &[&'static Class],
        methods: &[Method],
        image: Option<ClassImage<'_>>,
        plan: Option<&VtablePlan>,
    ) -> Self {
        let supertypes = || superclass.iter().chain(interfaces).filter(|class| class.superclass.is_some());
        let declared = || image.into_iter().flat_map(ClassImage::methods);
        let others = AccessFlags::PUBLIC | AccessFlags::PROTECTED | AccessFlags::PRIVATE | AccessFlags::STATIC;
        Self {
            spans_loaders: supertypes().any(|class| class.heritage.spans_loaders || class.loader() != package.loader()),
            has_defaults: supertypes().any(|class| class.heritage.has_defaults)
                || (access.is_interface() && methods.iter().any(Method::is_concrete_instance_method)),
            has_package_methods: superclass.is_some_and(|class| class.heritage.has_package_methods)
                || declared().any(|method| !method.access().intersects(others) && !method.is_constructor()),
            deep: match (superclass, image, plan) {
                (Some(class), Some(image), Some(plan)) if class.depth >= SHALLOW => {
                    Some(Box::new(Deep::of(class, image, plan)))
                }
                _ => None,
            },
        }
    }

    /// In a deep class, the inherited vtable entries that it replaces, in order.
    pub(super) fn replaced_slots(&self) -> Option<&[u32]> {
        self.deep.as_ref().map(|deep| &deep.replaced_slots[..])
    }
}

impl Deep {
    fn of(superclass: &'static Class, image: ClassImage<'_>, plan: &VtablePlan) -> Self {
        let mut method_hashes: Vec<_> = image.methods().map(|method| method.key().hash()).collect();
        let mut beyond = None;
        if superclass.depth == SHALLOW {
            method_hashes.extend(superclass.ancestry().flat_map(Class::methods).map(|method| method.key().hash()));
        } else {
            let mut next = superclass;
            for _ in 0..(superclass.depth - SHALLOW).trailing_zeros() {
                let deep = next.heritage.deep.as_ref().expect("a stretch ends at a deep class");
                method_hashes.extend(&deep.method_hashes);
                next = deep.beyond.expect("no other stretch includes the first");
            }
            beyond = Some(next);
        }
        method_hashes.sort();
        method_hashes.dedup();
        let mut replaced_slots: SmallVec<_> =
            plan.entries.iter().map(|&(slot, _)| slot as u32).filter(|&slot| slot < superclass.vtable_length).collect();
        replaced_slots.sort_unstable();
        replaced_slots.dedup();
        Self { method_hashes: method_hashes.into(), beyond, replaced_slots }
    }
}

impl Class {
    /// How many superclasses it has.
    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// The superclass at this depth, or the class itself if it is no deeper.
    pub fn ancestor_at(&'static self, depth: u32) -> &'static Self {
        let mut class = self;
        while let Some(superclass) = class.superclass.filter(|_| class.depth > depth) {
            let beyond = class.heritage.deep.as_ref().and_then(|deep| deep.beyond);
            class = beyond.filter(|beyond| beyond.depth >= depth).unwrap_or(superclass);
        }
        class
    }

    /// The methods with this name and descriptor that the class and its superclasses declare, nearest first.
    pub(super) fn methods_in_ancestry(&'static self, key: &MemberKey<'_>) -> impl Iterator<Item = &'static Method> {
        let mut next = Some(self);
        std::iter::from_fn(move || {
            while let Some(class) = next {
                match &class.heritage.deep {
                    Some(deep) if deep.method_hashes.binary_search(&key.hash()).is_err() => next = deep.beyond,
                    _ => {
                        next = class.superclass;
                        if let Some(method) = class.declared_method(key) {
                            return Some(method);
                        }
                    }
                }
            }
            None
        })
    }
}

/// The direct interfaces, then the inherited ones.
pub(super) fn all_interfaces(
    mut direct: Vec<&'static Class>,
    superclass: Option<&'static Class>,
) -> Box<[&'static Class]> {
    let lists = direct.iter().chain(&superclass).map(|class| class.all_interfaces()).filter(|list| !list.is_empty());
    let lists: SmallVec<[_; 4]> = lists.collect();
    let mut inherited = lists.concat();
    if lists.len() > 1 {
        inherited.sort_unstable_by_key(|class| class.record_address());
        inherited.dedup();
    }
    drop(lists);
    inherited.retain(|class| !direct.contains(class));
    direct.reserve_exact(inherited.len());
    direct.append(&mut inherited);
    direct.into()
}
