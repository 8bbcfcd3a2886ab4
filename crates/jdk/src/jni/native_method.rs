//! Finding and calling the C function behind a native method.

use std::ffi::CString;
use std::fmt::Write;
use std::sync::atomic::Ordering;

use ijen_classfile::{Kind, descriptor, mutf8};
use ijen_runtime::{Arguments, Env, Exception, KnownMethod, Method, NativeFunction, Result, Value};

use super::{JObject, JniEnv, call_out};
use crate::x64::{Call, FIRST_FLOAT, RAX, normalized};
use crate::{jdk, objects};

pub fn link(env: &mut Env<'_>, method: &'static Method) -> Result<NativeFunction> {
    address(env, method).map(|_| call as NativeFunction)
}

#[inline]
fn address(env: &mut Env<'_>, method: &'static Method) -> Result<usize> {
    let cell = &method.state().native_address;
    match cell.load(Ordering::Acquire) {
        0 => env.scope(|env| look_up(env, method)).inspect(|&address| cell.store(address, Ordering::Release)),
        address => Ok(address),
    }
}

fn mangle(symbol: &mut String, name: &[u8]) {
    for unit in mutf8::utf16_units(name) {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii_alphanumeric() => symbol.push(byte.into()),
            Ok(b'/') => symbol.push('_'),
            Ok(b'_') => symbol.push_str("_1"),
            Ok(b';') => symbol.push_str("_2"),
            Ok(b'[') => symbol.push_str("_3"),
            _ => _ = write!(symbol, "_0{unit:04x}"),
        }
    }
}

/// The short name of the function, then the one with its parameters.
fn symbols(class: &[u8], name: &[u8], descriptor: &[u8]) -> [String; 2] {
    let mut short = String::new();
    mangle(&mut short, &[b"Java/", class, b"/", name].concat());
    let mut long = format!("{short}__");
    descriptor::parameters(descriptor).for_each(|parameter| mangle(&mut long, parameter));
    [short, long]
}

#[cold]
fn look_up(env: &mut Env<'_>, method: &'static Method) -> Result<usize> {
    static FIND: KnownMethod = KnownMethod::new(
        "java/lang/ClassLoader",
        "findNative",
        "(Ljava/lang/ClassLoader;Ljava/lang/Class;Ljava/lang/String;Ljava/lang/String;)J",
    );
    let class = method.class();
    let symbols = symbols(class.name(), method.name(), method.descriptor());
    // The VM has loaded libjava, and the library does not know of it.
    let in_libjava = |symbol: &String| Some(jdk().libjava.find(&CString::new(&**symbol).ok()?)).filter(|&it| it != 0);
    if let Some(address) = symbols.iter().filter(|_| class.loader().is_bootstrap()).find_map(in_libjava) {
        return Ok(address);
    }
    for symbol in symbols {
        let (symbol, name) = (env.new_string(symbol.as_str())?, objects::string(env, method.name())?);
        let arguments = [class.loader().object(env).into(), class.mirror(env).into(), symbol.into(), name.into()];
        if let address @ 1.. = FIND.call(env, &arguments)?.long() as usize {
            return Ok(address);
        }
    }
    Err(env.throw(Exception::UnsatisfiedLink, format_args!("'{method}'")))
}

fn call(env: &mut Env<'_>, method: &'static Method, arguments: Arguments<'_>) -> Result<u64> {
    let (function, mut call, mut slot) = (address(env, method)?, Call::default(), 0);
    call.push(JniEnv::of(env.thread()).0 as u64, false);
    if method.is_static() {
        call.push(JObject::of(Some(method.class().mirror(env))).0 as u64, false);
    }
    for kind in method.argument_kinds() {
        // SAFETY: the method takes that kind in that slot.
        let bits = unsafe {
            if kind.is_reference() { JObject::of(arguments.object(slot)).0 as u64 } else { arguments.bits(slot) }
        };
        call.push(bits, kind.is_floating());
        slot += usize::from(kind.slots());
    }
    // SAFETY: whoever provides the function vouches for its type and for the reference that it returns.
    unsafe {
        call_out(env, |_| call.make(function))?;
        Ok(match method.return_kind() {
            Kind::Reference => Value::from(JObject(call.registers[RAX] as usize).get(env)).to_slot(env),
            Kind::Float | Kind::Double => call.registers[FIRST_FLOAT],
            kind => normalized(kind, call.registers[RAX]),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_escaped() {
        let [short, long] = super::symbols("p/A$é".as_bytes(), b"a_b", b"(I[Lp/B;)V");
        assert_eq!(short, "Java_p_A_00024_000e9_a_1b");
        assert_eq!(long, format!("{short}__I_3Lp_B_2"));
    }
}
