//! Turns an ordinary Rust function into one that native code can call.
//!
//! The function takes the [`Env`], then its parameters as Rust types. If it throws, native code gets zero or null.

use ijen_runtime::{Class, Env, Loader, Method, Obj, Result};

use super::{ERROR, JObject, JniEnv, OK};

/// Runs `body` in the VM, and converts its result when its handles are gone.
///
/// # Safety
/// `jni` must be the current thread's, which is in native code. No handle may leave `body` but as its result.
#[inline]
pub unsafe fn enter<R: Outcome>(jni: JniEnv, body: impl FnOnce(&mut Env<'static>) -> R) -> R::C {
    // SAFETY: the caller vouches for the thread and the handles.
    unsafe {
        let thread = jni.thread();
        thread.start_running();
        let mut env = Env::in_open_scope(thread);
        let mark = env.handle_mark();
        let result = body(&mut env).finish(&env, mark);
        thread.stop_running();
        result
    }
}

/// A type that C and Rust see alike.
pub trait Plain: Copy + 'static {
    const ZERO: Self;
}

macro_rules! plain {
    ($($type:ty)*) => {$(impl Plain for $type { const ZERO: Self = 0 as Self; })*};
}
plain!(u8 i8 u16 i16 i32 i64 usize f32 f64);

impl<T: 'static> Plain for *mut T {
    const ZERO: Self = std::ptr::null_mut();
}

impl Plain for JObject {
    const ZERO: Self = Self(0);
}

impl Plain for () {
    const ZERO: Self = ();
}

pub trait Parameter: Sized {
    type C;

    /// # Safety
    /// `value` must be valid as the JNI specification requires.
    unsafe fn take(env: &mut Env<'static>, value: Self::C) -> Result<Self>;
}

impl<T: Plain> Parameter for T {
    type C = T;

    unsafe fn take(_: &mut Env<'static>, value: T) -> Result<T> {
        Ok(value)
    }
}

macro_rules! references {
    ($($type:ty: |$env:ident, $object:ident| $value:expr;)*) => {$(
        impl Parameter for $type {
            type C = JObject;

            #[inline]
            unsafe fn take($env: &mut Env<'static>, value: JObject) -> Result<Self> {
                // SAFETY: the caller vouches for it.
                let $object = unsafe { value.get($env) };
                $value
            }
        }
    )*};
}

references! {
    Option<Obj<'static>>: |env, object| Ok(object);
    Obj<'static>: |env, object| env.non_null(object);
    &'static Class: |env, object| { let class = object.and_then(|it| it.raw(env).mirrored()); env.non_null(class) };
    &'static Loader: |env, object| Ok(Loader::of(object.map(|it| it.raw(env))));
}

impl Parameter for &'static Method {
    type C = *const Method;

    unsafe fn take(env: &mut Env<'static>, id: *const Method) -> Result<Self> {
        // SAFETY: the caller vouches for it.
        env.non_null(unsafe { id.as_ref() })
    }
}

/// The bytes of a C string, which are there until the function returns.
pub type CText = &'static [u8];

impl Parameter for Option<CText> {
    type C = *const std::ffi::c_char;

    unsafe fn take(_: &mut Env<'static>, text: Self::C) -> Result<Self> {
        // SAFETY: the caller vouches for it.
        Ok((!text.is_null()).then(|| unsafe { std::ffi::CStr::from_ptr(text) }.to_bytes()))
    }
}

impl Parameter for CText {
    type C = *const std::ffi::c_char;

    unsafe fn take(env: &mut Env<'static>, text: Self::C) -> Result<Self> {
        // SAFETY: the caller vouches for it.
        unsafe { <Option<CText> as Parameter>::take(env, text) }.and_then(|text| env.non_null(text))
    }
}

pub trait Outcome {
    type C;
    const FAILURE: Self::C;

    /// Frees the handles made since `mark`.
    ///
    /// # Safety
    /// None of them may be used again.
    unsafe fn finish(self, env: &Env<'_>, mark: usize) -> Self::C;
}

impl<T: Plain> Outcome for T {
    type C = T;
    const FAILURE: T = T::ZERO;

    #[inline]
    unsafe fn finish(self, env: &Env<'_>, mark: usize) -> T {
        // SAFETY: the caller vouches for the handles.
        unsafe { env.release_handles(mark) };
        self
    }
}

impl Outcome for Obj<'_> {
    type C = JObject;
    const FAILURE: JObject = JObject::ZERO;

    #[inline]
    unsafe fn finish(self, env: &Env<'_>, mark: usize) -> JObject {
        let object = self.raw(env);
        // SAFETY: the caller vouches for the handles.
        unsafe { env.release_handles(mark) };
        JObject::of(Some(env.handle(object)))
    }
}

/// The result of a function that returns `JNI_OK` or `JNI_ERR`.
pub struct Done;

macro_rules! outcomes {
    ($($type:ty => $c:ty, $failure:expr, |$env:pat_param, $result:pat_param| $simpler:expr;)*) => {$(
        impl Outcome for $type {
            type C = $c;
            const FAILURE: $c = $failure;

            #[inline]
            unsafe fn finish(self, env: &Env<'_>, mark: usize) -> $c {
                let ($env, $result) = (env, self);
                // SAFETY: the caller vouches for the handles.
                unsafe { $simpler.finish(env, mark) }
            }
        }
    )*};
}

outcomes! {
    bool => u8, 0, |_, value| u8::from(value);
    Done => i32, ERROR, |_, _| OK;
    &Class => JObject, JObject::ZERO, |env, class| class.mirror(env);
    &Method => usize, 0, |_, method| method.address() as usize;
}

impl<T: Outcome> Outcome for Option<T> {
    type C = T::C;
    const FAILURE: T::C = T::FAILURE;

    #[inline]
    unsafe fn finish(self, env: &Env<'_>, mark: usize) -> T::C {
        // SAFETY: the caller vouches for the handles.
        unsafe {
            let Some(value) = self else {
                env.release_handles(mark);
                return T::FAILURE;
            };
            value.finish(env, mark)
        }
    }
}

impl<T: Outcome> Outcome for Result<T> {
    type C = T::C;
    const FAILURE: T::C = T::FAILURE;

    #[inline]
    unsafe fn finish(self, env: &Env<'_>, mark: usize) -> T::C {
        // SAFETY: the caller vouches for the handles.
        unsafe { self.ok().finish(env, mark) }
    }
}

pub trait Function<Signature>: Sized {
    /// The C function. It is safe to call only as the JNI specification allows.
    const ENTRY: *const ();

    fn entry(self) -> usize {
        Self::ENTRY as usize
    }
}

macro_rules! arities {
    () => { arities!(@one); };
    ($first:ident $($rest:ident)*) => { arities!(@one $first $($rest)*); arities!($($rest)*); };
    (@one $($parameter:ident)*) => {
        impl<F, R: Outcome, $($parameter: Parameter),*> Function<(R, $($parameter,)*)> for F
        where
            F: Fn(&mut Env<'static>, $($parameter),*) -> R + Copy,
        {
            const ENTRY: *const () = {
                #[allow(non_snake_case)]
                unsafe extern "C" fn entry<F, R: Outcome, $($parameter: Parameter),*>(
                    jni: JniEnv,
                    $($parameter: $parameter::C),*
                ) -> R::C
                where
                    F: Fn(&mut Env<'static>, $($parameter),*) -> R + Copy,
                {
                    // SAFETY: native code vouches for its arguments. `F` has no data, and a value of it exists.
                    unsafe {
                        let function: F = std::mem::zeroed();
                        enter(jni, |env| -> Result<R> {
                            $(let $parameter = $parameter::take(env, $parameter)?;)*
                            Ok(function(env, $($parameter),*))
                        })
                    }
                }
                assert!(size_of::<F>() == 0);
                entry::<F, R, $($parameter),*> as *const ()
            };
        }
    };
}

arities!(A B C D);
