//! The class loading subsystem and the method area: loaders, modules, and the classes that they define.

mod class;
mod define;
mod edition;
mod exclusion;
mod field;
mod heritage;
mod initialize;
mod key;
mod layout;
mod loader;
mod lookup_table;
mod method;
mod mirror;
mod module;
mod supertypes;
mod universe;
mod unload;
mod vtable;

pub use class::{Class, ClassState};
pub use define::{Definition, Hidden, Transformed};
pub(crate) use edition::Editions;
pub use edition::{Draft, Mismatch, TRANSFORMS, redefinitions};
pub use field::Field;
pub use key::ClassKey;
pub(crate) use key::KeyTable;
pub use layout::pinned;
pub use loader::Loader;
pub use lookup_table::Lookup;
pub use method::{Dispatch, Method, MethodState, Polymorphic};
pub use mirror::ConstantCell;
pub use module::{Module, Package};
pub(crate) use module::{describe_lineage, describe_place, describe_places, describe_places_of};
pub(crate) use universe::Universe;
pub use unload::{ClassCounts, LOGS_LOADING, class_counts};
pub(crate) use unload::{count_image_classes, register_loader, unload_dead};
