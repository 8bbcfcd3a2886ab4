//! The function table, in the order of `jni.h`.

use std::sync::LazyLock;

use ijen_classfile::Kind;
use ijen_runtime::{Class, Env, Obj, Result};

use super::binding::{Done, Function};
use super::{arrays, calls, classes, fields, invocation, references, strings};
use crate::natives::{reflection, store_element};
use crate::{objects, threads};

const RESERVED: usize = 4;
/// `Object`, the primitives and `void`.
const RESULT_TYPES: usize = 10;

macro_rules! entries {
    ($($function:expr),* $(,)?) => { [$($function.entry()),*] };
}

macro_rules! for_each_primitive {
    ($module:ident::$function:ident) => {
        for_each_primitive!($module::$function, u8 i8 u16 i16 i32 i64 f32 f64)
    };
    ($module:ident::$function:ident, $($argument:tt)*) => { entries![$($module::$function::<$argument>),*] };
}

macro_rules! getters {
    ($($type:ty)*) => { [$(fields::get::<$type> as *const () as usize),*] };
}

pub static FUNCTIONS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let (selecting, exact) = (calls::selecting().repeat(RESULT_TYPES), calls::exact().repeat(RESULT_TYPES));
    let field_access = [
        &entries![fields::get_object][..],
        &getters!(u8 i8 u16 i16 i32 i64 f32 f64),
        &entries![fields::set_object, fields::set_boolean],
        &for_each_primitive!(fields::set, i8 u16 i16 i32 i64 f32 f64),
    ]
    .concat();
    const _: () = assert!(Kind::Boolean as usize == 0 && Kind::Double as usize == 7);
    [
        &[0; RESERVED][..],
        &entries![
            |_: &mut Env| ijen_runtime::release().jni_version,
            classes::define,
            classes::find,
            classes::from_reflected,
            fields::from_reflected,
            classes::to_reflected,
            |_: &mut Env, class: &'static Class| class.superclass().filter(|_| !class.is_interface()),
            |_: &mut Env, class: &Class, other: &Class| class.is_subtype_of(other),
            fields::to_reflected,
            references::throw,
            references::throw_new,
            references::pending_exception,
            references::describe_exception,
            references::clear_exception,
            references::fatal_error,
            references::push_frame,
            references::pop_frame,
            references::new_global::<false>,
            references::delete_global::<false>,
            references::delete_local,
            references::is_same,
            references::new_local,
            references::ensure_capacity,
            reflection::instantiate,
        ],
        &calls::constructing(),
        &entries![|env: &mut Env, object: Obj| object.class(env), is_instance, classes::find_method::<false>],
        &selecting,
        &exact,
        &entries![fields::find::<false>],
        &field_access,
        &entries![classes::find_method::<true>],
        &selecting,
        &entries![fields::find::<true>],
        &field_access,
        &entries![
            strings::new,
            strings::length,
            strings::units,
            arrays::free_copy,
            strings::new_from_utf8,
            |env: &mut Env, string: Obj| strings::utf8_length(env, string).min(i64::from(i32::MAX) - 1) as i32,
            strings::utf8,
            arrays::free_copy,
            |env: &mut Env, array: Obj| array.raw(env).length() as i32,
            arrays::new_of_objects,
            arrays::element,
            store_element,
        ],
        &for_each_primitive!(arrays::new, 0 1 2 3 4 5 6 7),
        &for_each_primitive!(arrays::elements),
        &for_each_primitive!(arrays::release_elements),
        &for_each_primitive!(arrays::get_region),
        &for_each_primitive!(arrays::set_region),
        &entries![
            classes::register_natives,
            classes::unregister_natives,
            enter_monitor,
            exit_monitor,
            invocation::get_java_vm,
            strings::get_region,
            strings::get_utf8_region,
            arrays::enter_critical,
            arrays::exit_critical,
            strings::units,
            arrays::free_copy,
            references::new_global::<true>,
            references::delete_global::<true>,
        ],
        &[references::has_exception as *const () as usize],
        &entries![
            objects::direct_buffer,
            |env: &mut Env, buffer: Option<Obj>| direct_memory(env, buffer).map(|(address, _)| address),
            |env: &mut Env, buffer: Option<Obj>| direct_memory(env, buffer).map_or(-1, |(_, capacity)| capacity as i64),
            references::kind,
            classes::module,
            |env: &mut Env, thread: Option<Obj>| thread.is_some_and(|thread| threads::is_virtual(thread.class(env))),
            strings::utf8_length,
        ],
    ]
    .concat()
});

fn is_instance(env: &mut Env<'_>, object: Option<Obj<'_>>, class: &Class) -> bool {
    object.is_none_or(|object| object.class(env).is_subtype_of(class))
}

fn enter_monitor(env: &mut Env<'_>, object: Obj<'_>) -> Done {
    env.enter_monitor(object);
    Done
}

fn exit_monitor(env: &mut Env<'_>, object: Obj<'_>) -> Result<Done> {
    env.exit_monitor(object).map(|()| Done)
}

fn direct_memory(env: &Env<'_>, buffer: Option<Obj<'_>>) -> Option<(usize, usize)> {
    objects::direct_memory(buffer?.raw(env))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_table_is_as_long_as_the_one_in_the_jdks_header() {
        let header = ijen_locate::Jdk::find_any().unwrap().home.join("include/jni.h");
        let header = std::fs::read_to_string(header).unwrap();
        let table = header.split("struct JNINativeInterface_ {").nth(1).unwrap().split("};").next().unwrap();
        let names: Vec<_> =
            table.split("JNICALL *").skip(1).map(|rest| rest.split(')').next().unwrap().trim()).collect();
        assert_eq!(super::FUNCTIONS.len(), super::RESERVED + names.len());
        let check = super::RESERVED + names.iter().position(|&name| name == "ExceptionCheck").unwrap();
        assert_eq!(super::FUNCTIONS[check], super::references::has_exception as *const () as usize);
    }
}
