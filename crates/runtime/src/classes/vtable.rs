//! Which methods override which (JVMS 5.4.5), and the vtable that follows from it.
//!
//! Only methods that classes declare have entries. A call that resolves to an interface's method goes through the
//! lookup table even from `invokevirtual`, so a class costs nothing for the interfaces that it implements.

use ijen_abi::records::VTABLE;
use ijen_classfile::{AccessFlags, ClassImage};

use super::{Class, Dispatch, Method, Package};

pub(super) struct VtablePlan {
    /// By position.
    pub dispatch: Vec<Dispatch>,
    /// Entries, and the positions of the methods that go there.
    pub entries: Vec<(usize, u16)>,
    pub length: usize,
}

impl VtablePlan {
    /// Fails with the final method that the class tries to override.
    pub fn of(
        image: ClassImage<'_>,
        package: &Package,
        superclass: Option<&'static Class>,
    ) -> Result<Self, &'static Method> {
        let length = superclass.map_or(0, |class| class.vtable_length as usize);
        let mut plan = Self { dispatch: Vec::with_capacity(image.method_count().into()), entries: Vec::new(), length };
        for method in image.methods() {
            let access = method.access();
            let dispatch = if access.is_static() || access.is_private() || method.is_constructor() {
                Dispatch::Direct
            } else {
                plan.place(method, package, superclass)?
            };
            plan.dispatch.push(dispatch);
        }
        Ok(plan)
    }

    fn place(
        &mut self,
        method: ijen_classfile::Method<'_>,
        package: &Package,
        superclass: Option<&'static Class>,
    ) -> Result<Dispatch, &'static Method> {
        let (key, class_access) = (method.key(), method.image().access());
        let is_open = |access: AccessFlags| access.is_public() || access.is_protected();
        let can_override = |other: &Method| is_open(other.access()) || other.class().package() == package;
        let mut inherited_slot = None;
        for other in superclass.into_iter().flat_map(|class| class.methods_in_ancestry(&key)) {
            if other.is_static() || other.access().is_private() {
                continue;
            }
            if other.access().is_final() && can_override(other) {
                return Err(other);
            }
            let (Dispatch::Virtual(offset), Some(superclass)) = (other.dispatch(), superclass) else { continue };
            // Overriding is transitive: the method now in the entry may be more visible than the first one there.
            // Before version 51, HotSpot looks at the entry alone.
            let is_transitive = method.image().version().major >= 51;
            let overrides = can_override(superclass.vtable_entry(offset)) || (is_transitive && can_override(other));
            if !class_access.is_interface() && overrides {
                let slot = (offset as usize - VTABLE) / 4;
                self.entries.push((slot, method.position()));
                // Sharing the entry of a method with another reach would let subclasses override more than they may.
                let is_alike = is_open(other.access()) == is_open(method.access());
                if is_alike && can_override(other) {
                    inherited_slot.get_or_insert(slot);
                }
            }
            // Where every method is public or protected, each has one entry.
            if !other.class().heritage.has_package_methods {
                break;
            }
        }
        Ok(if class_access.is_interface() {
            Dispatch::Interface
        } else if method.access().is_final() || class_access.is_final() {
            Dispatch::Direct
        } else {
            Dispatch::of_slot(inherited_slot.unwrap_or_else(|| {
                self.entries.push((self.length, method.position()));
                self.length += 1;
                self.length - 1
            }))
        })
    }
}

impl Class {
    /// The addresses of the methods.
    pub(super) fn vtable(&self) -> &[u32] {
        // SAFETY: the vtable follows the record, and does not change once the class is made.
        unsafe {
            std::slice::from_raw_parts(self.record.as_ptr::<u8>().add(VTABLE).cast(), self.vtable_length as usize)
        }
    }

    #[inline]
    pub fn vtable_entry(&self, offset: u32) -> &'static Method {
        // SAFETY: every entry is a method.
        unsafe { Method::at(self.vtable()[(offset as usize - VTABLE) / 4]) }
    }

    /// The inherited methods that this class's own replace in the vtable.
    pub fn overridden_methods(&self) -> impl Iterator<Item = &'static Method> {
        let inherited = self.superclass.map_or(&[][..], Class::vtable);
        let listed = self.heritage.replaced_slots();
        let unlisted = if listed.is_some() { &[] } else { inherited };
        let compared = unlisted.iter().zip(self.vtable()).filter(|(old, new)| old != new).map(|(&old, _)| old);
        let replaced = listed.into_iter().flatten().map(|&slot| inherited[slot as usize]).chain(compared);
        // SAFETY: every entry is a method.
        replaced.map(|method| unsafe { Method::at(method) })
    }
}
