//! Turns an ordinary Rust function into a native method.
//!
//! The function may take the [`Env`] first. Its other parameters are the method's, receiver included, as far as it
//! needs them. A parameter that is not an `Option` throws `NullPointerException` for null.

use ijen_classfile::Kind;
use ijen_runtime::{Arguments, Class, Env, Loader, Method, Module, Obj, Result, Value};

/// Defines `find`, which has the natives of some classes by name.
macro_rules! natives {
    ($($class:pat => { $($name:pat => $function:expr,)* })*) => {
        pub fn find(class: &[u8], name: &[u8]) -> Option<ijen_runtime::NativeFunction> {
            match class {
                $($class => match name {
                    $($name => Some(|env, method, arguments| {
                        $crate::natives::binding::Native::run($function, env, method, arguments)
                    }),)*
                    _ => None,
                },)*
                _ => None,
            }
        }
    };
}
pub(crate) use natives;

/// A reference parameter that the function has no use for.
pub struct Unused;

/// For a method whose contract asks nothing of this VM.
pub fn nothing() {}

pub trait Parameter<'s>: Sized {
    const KIND: Kind;

    /// # Safety
    /// The method must take that kind of value in `slot`.
    unsafe fn take(env: &mut Env<'s>, arguments: Arguments<'_>, slot: usize) -> Result<Self>;
}

macro_rules! primitive_parameters {
    ($($type:ty: $kind:ident, |$bits:ident| $value:expr;)*) => {$(
        impl<'s> Parameter<'s> for $type {
            const KIND: Kind = Kind::$kind;

            #[inline]
            unsafe fn take(_: &mut Env<'s>, arguments: Arguments<'_>, slot: usize) -> Result<Self> {
                // SAFETY: the caller vouches for the slot.
                let $bits = unsafe { arguments.bits(slot) };
                Ok($value)
            }
        }

        impl Outcome for $type {
            #[inline]
            fn finish(self, env: &Env<'_>) -> Result<u64> {
                Ok(Value::from(self).to_slot(env))
            }
        }
    )*};
}

primitive_parameters! {
    bool: Boolean, |bits| bits as u8 != 0;
    i8: Byte, |bits| bits as i8;
    u16: Char, |bits| bits as u16;
    i16: Short, |bits| bits as i16;
    i32: Int, |bits| bits as i32;
    i64: Long, |bits| bits as i64;
    f32: Float, |bits| f32::from_bits(bits as u32);
    f64: Double, |bits| f64::from_bits(bits);
}

macro_rules! reference_parameters {
    (<$s:lifetime> $($type:ty: |$env:pat_param, $object:pat_param| $value:expr;)*) => {$(
        impl<$s> Parameter<$s> for $type {
            const KIND: Kind = Kind::Reference;

            #[inline]
            unsafe fn take($env: &mut Env<$s>, arguments: Arguments<'_>, slot: usize) -> Result<Self> {
                // SAFETY: the caller vouches for the slot, and the frame outlives the function's scope.
                let $object: Option<Obj<$s>> = unsafe { arguments.object(slot).and_then(|it| Obj::from_slot(it.slot())) };
                $value
            }
        }
    )*};
}

reference_parameters! { <'s>
    Unused: |_, _| Ok(Unused);
    Option<Obj<'s>>: |_, object| Ok(object);
    Obj<'s>: |env, object| env.non_null(object);
    &'static Class: |env, object| { let class = object.and_then(|it| it.raw(env).mirrored()); env.non_null(class) };
    Option<&'static Class>: |env, object| Ok(object.and_then(|it| it.raw(env).mirrored()));
    &'static Loader: |env, object| Ok(Loader::of(object.map(|it| it.raw(env))));
    &'static Module: |env, object| env.non_null(object).map(|it| Module::of(it.raw(env)));
    Option<&'static Module>: |env, object| Ok(object.map(|it| Module::of(it.raw(env))));
}

pub trait Outcome {
    fn finish(self, env: &Env<'_>) -> Result<u64>;
}

macro_rules! outcomes {
    ($($type:ty: |$env:pat_param, $result:pat_param| $slot:expr;)*) => {$(
        impl Outcome for $type {
            #[inline]
            fn finish(self, $env: &Env<'_>) -> Result<u64> {
                let $result = self;
                Ok($slot)
            }
        }
    )*};
}

outcomes! {
    (): |_, ()| 0;
    Value<'_>: |env, value| value.to_slot(env);
    Obj<'_>: |env, object| Value::from(object).to_slot(env);
    &Class: |_, class| class.mirror_reference().0.into();
}

/// `None` is null.
impl<T: Outcome> Outcome for Option<T> {
    #[inline]
    fn finish(self, env: &Env<'_>) -> Result<u64> {
        self.map_or(Ok(0), |value| value.finish(env))
    }
}

impl<T: Outcome> Outcome for Result<T> {
    #[inline]
    fn finish(self, env: &Env<'_>) -> Result<u64> {
        self?.finish(env)
    }
}

pub trait Native<'s, Signature> {
    /// `method` must begin with the parameters that the function takes, which debug builds check.
    fn run(self, env: &mut Env<'s>, method: &Method, arguments: Arguments<'_>) -> Result<u64>;
}

/// Marks the signatures that start with the [`Env`].
pub struct WithEnv;

fn begins_with(method: &Method, kinds: &[Kind]) -> bool {
    method.argument_kinds().take(kinds.len()).eq(kinds.iter().copied())
}

macro_rules! arities {
    () => { arities!(@one); };
    ($first:ident $($rest:ident)*) => { arities!(@one $first $($rest)*); arities!($($rest)*); };
    (@one $($parameter:ident)*) => {
        impl<'s, Function, R: Outcome, $($parameter: Parameter<'s>),*> Native<'s, (WithEnv, R, ($($parameter,)*))> for Function
        where
            Function: FnOnce(&mut Env<'s>, $($parameter),*) -> R,
        {
            #[inline]
            #[allow(non_snake_case, unused)]
            fn run(self, env: &mut Env<'s>, method: &Method, arguments: Arguments<'_>) -> Result<u64> {
                debug_assert!(begins_with(method, &[$($parameter::KIND),*]), "wrong parameters for {method}");
                let mut slot = 0;
                $(
                    // SAFETY: the function's parameters are the method's.
                    let $parameter = unsafe { $parameter::take(env, arguments, slot)? };
                    slot += usize::from(<$parameter as Parameter<'s>>::KIND.slots());
                )*
                self(env, $($parameter),*).finish(env)
            }
        }

        impl<'s, Function, R: Outcome, $($parameter: Parameter<'s>),*> Native<'s, (R, ($($parameter,)*))> for Function
        where
            Function: FnOnce($($parameter),*) -> R,
        {
            #[inline]
            #[allow(non_snake_case)]
            fn run(self, env: &mut Env<'s>, method: &Method, arguments: Arguments<'_>) -> Result<u64> {
                let with_env = |_: &mut Env<'s>, $($parameter: $parameter),*| self($($parameter),*);
                Native::<(WithEnv, R, ($($parameter,)*))>::run(with_env, env, method, arguments)
            }
        }
    };
}

arities!(A B C D E F G H I J);
