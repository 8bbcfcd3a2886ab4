//! `Call*Method` and `NewObject`. A result goes in both result registers, so one function serves every return type.

use ijen_classfile::{Kind, descriptor};
use ijen_runtime::{Class, Env, Method, Obj, Result, Value};
use smallvec::SmallVec;

use super::binding::{Function, Outcome, Parameter, enter};
use super::{JObject, JniEnv};
use crate::natives::reflection;
use crate::x64::{Returned, VaList, forward_variadic, normalized};

/// Where the arguments of a call are.
trait Source {
    /// # Safety
    /// The next argument must be of that kind.
    unsafe fn next(&mut self, kind: Kind) -> u64;
}

impl Source for *mut u64 {
    unsafe fn next(&mut self, _: Kind) -> u64 {
        // SAFETY: it points into an array of `jvalue`.
        unsafe { std::mem::replace(self, self.add(1)).read() }
    }
}

impl Source for VaList {
    unsafe fn next(&mut self, kind: Kind) -> u64 {
        // SAFETY: the caller vouches for it.
        let bits = unsafe { VaList::next(self, kind.is_floating()) };
        if kind == Kind::Float { (f64::from_bits(bits) as f32).to_bits().into() } else { bits }
    }
}

impl Outcome for Value<'_> {
    type C = Returned;
    const FAILURE: Returned = Returned::of(0);

    unsafe fn finish(self, env: &Env<'_>, mark: usize) -> Returned {
        // SAFETY: the caller vouches for the handles.
        Returned::of(unsafe {
            match self {
                Value::Object(object) => object.finish(env, mark).0 as u64,
                _ => (self.to_slot(env) as i64).finish(env, mark) as u64,
            }
        })
    }
}

fn collect<'s>(
    env: &Env<'s>,
    method: &Method,
    receiver: Option<Obj<'s>>,
    mut source: impl Source,
) -> SmallVec<[Value<'s>; 8]> {
    // SAFETY: native code vouches that its arguments are the method's.
    let next = |kind| unsafe {
        match (kind, source.next(kind)) {
            (Kind::Reference, bits) => JObject(bits as usize).get(env).into(),
            (_, bits) => Value::from_slot(env, kind, normalized(kind, bits)),
        }
    };
    let receiver = receiver.filter(|_| !method.is_static()).map(Value::from);
    receiver.into_iter().chain(descriptor::parameter_kinds(method.descriptor()).map(next)).collect()
}

/// For a static method, `receiver` is its class.
fn call<'s>(env: &mut Env<'s>, receiver: Obj<'s>, method: &'static Method, source: impl Source) -> Result<Value<'s>> {
    let arguments = collect(env, method, Some(receiver), source);
    env.call_virtual(method, &arguments)
}

fn call_exactly<'s>(
    env: &mut Env<'s>,
    receiver: Obj<'s>,
    _: JObject,
    method: &'static Method,
    source: impl Source,
) -> Result<Value<'s>> {
    let arguments = collect(env, method, Some(receiver), source);
    env.call(method, &arguments)
}

fn construct<'s>(
    env: &mut Env<'s>,
    class: &'static Class,
    method: &'static Method,
    source: impl Source,
) -> Result<Value<'s>> {
    let object = reflection::instantiate(env, class)?;
    call_exactly(env, object, JObject::default(), method, source).map(|_| object.into())
}

/// Defines a function that returns the three forms of a call: variadic, with a `va_list`, and with an array.
macro_rules! forms {
    ($name:ident, $function:ident($($parameter:ident: $type:ty),*), $named:literal, $register:literal) => {
        pub fn $name() -> [usize; 3] {
            unsafe extern "C" fn with_list(jni: JniEnv, $($parameter: <$type as Parameter>::C,)* list: &VaList) -> Returned {
                // SAFETY: native code vouches for its arguments.
                unsafe {
                    enter(jni, |env| {
                        $(let $parameter = <$type>::take(env, $parameter)?;)*
                        $function(env, $($parameter,)* *list)
                    })
                }
            }
            #[unsafe(naked)]
            unsafe extern "C" fn variadic() {
                forward_variadic!(with_list, $named, $register)
            }
            let with_array =
                |env: &mut Env<'static>, $($parameter: $type,)* array: *mut u64| $function(env, $($parameter,)* array);
            [variadic as *const () as usize, with_list as *const () as usize, with_array.entry()]
        }
    };
}

forms!(selecting, call(receiver: Obj<'static>, method: &'static Method), 3, "rcx");
forms!(exact, call_exactly(receiver: Obj<'static>, class: JObject, method: &'static Method), 4, "r8");
forms!(constructing, construct(class: &'static Class, method: &'static Method), 3, "rcx");
