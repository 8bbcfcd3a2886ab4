//! What a class remembers of its supertypes, so that deriving and linking a subclass need not visit them all.

use std::borrow::Cow;

use ijen_classfile::{AccessFlags, ClassImage, MemberKey};
use smallvec::SmallVec;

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
    /// In a deep class, the short hashes of the methods of it and its superclasses.
    method_hashes: Option<Box<[u16]>>,
}

impl Heritage {
    pub(super) fn of(
        package: &Package,
        access: AccessFlags,
        superclass: Option<&'static Class>,
        interfaces: &[&'static Class],
        methods: &[Method],
        image: Option<ClassImage<'_>>,
    ) -> Self {
        let supertypes = || superclass.iter().chain(interfaces).filter(|class| class.superclass.is_some());
        let declared = || image.into_iter().flat_map(ClassImage::methods);
        let others = AccessFlags::PUBLIC | AccessFlags::PROTECTED | AccessFlags::PRIVATE | AccessFlags::STATIC;
        let method_hashes = superclass.filter(|class| class.depth >= SHALLOW).map(|superclass| {
            let all = || superclass.ancestry().flat_map(Class::methods).map(|method| method.key().hash() as u16);
            let inherited = superclass.heritage.method_hashes.as_deref().map_or_else(|| all().collect(), Cow::Borrowed);
            let hashes = declared().map(|method| method.key().hash() as u16);
            let own: Vec<_> = hashes.filter(|hash| !inherited.contains(hash)).collect();
            [&inherited[..], &own].concat().into()
        });
        Self {
            spans_loaders: supertypes().any(|class| class.heritage.spans_loaders || class.loader() != package.loader()),
            has_defaults: supertypes().any(|class| class.heritage.has_defaults)
                || (access.is_interface() && methods.iter().any(Method::is_concrete_instance_method)),
            has_package_methods: superclass.is_some_and(|class| class.heritage.has_package_methods)
                || declared().any(|method| !method.access().intersects(others) && !method.is_constructor()),
            method_hashes,
        }
    }

    /// False only if neither the class nor a superclass declares such a method.
    pub(super) fn may_declare(&self, key: &MemberKey<'_>) -> bool {
        self.method_hashes.as_ref().is_none_or(|hashes| hashes.contains(&(key.hash() as u16)))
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
