//! The native methods that only the VM can answer. They are bound by name, ahead of any C code.

mod array;
pub mod binding;
mod class;
mod constant_pool;
mod counters;
mod inflater;
pub mod loader;
pub mod management;
mod module;
mod null_pointer;
mod object;
mod older;
pub mod reflection;
pub mod stack_trace;
mod stack_walker;
pub mod system;
mod thread;
mod unsafe_access;

use ijen_runtime::{Method, NativeFunction};

pub use array::store_element;

pub fn find(method: &Method) -> Option<NativeFunction> {
    let groups = [
        older::find,
        object::find,
        unsafe_access::find,
        class::find,
        system::find,
        thread::find,
        loader::find,
        module::find,
        array::find,
        reflection::find,
        stack_trace::find,
        crate::invoke::find,
        stack_walker::find,
        constant_pool::find,
        null_pointer::find,
        inflater::find,
        counters::find,
        management::find,
        crate::foreign::find,
        crate::threads::continuations::find,
        crate::threads::snapshot::find,
        crate::threads::unmounting::find,
    ];
    let class = Some(method.class()).filter(|class| class.loader().is_bootstrap())?;
    groups.into_iter().find_map(|find| find(class.name(), method.name()))
}
