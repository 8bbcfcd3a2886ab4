//! Calls from C into a method handle. Each has a few bytes of code that pass its [`Upcall`] to [`enter`].

use std::cell::OnceCell;

use ijen_classfile::Kind;
use ijen_runtime::execution::code::Reservation;
use ijen_runtime::{Env, Global, KnownField, Obj, Raw, Reference, Result, Thread, Value, fatal, vm};
use smallvec::SmallVec;

use super::{Place, kinds_of, result_registers};
use crate::natives::binding::Unused;
use crate::natives::stack_trace;
use crate::x64::{self, Registers, normalized};
use crate::{invoke, threads};

const HANDLE: &str = "java/lang/invoke/MethodHandle";
const CONVENTION: &str = "jdk/internal/foreign/abi/UpcallLinker$CallRegs";

struct Upcall {
    handle: Global,
    parameters: Vec<(Kind, Place)>,
    result_registers: Vec<(usize, usize)>,
    code: Reservation,
}

fn field<'e>(field: &KnownField<Reference>, object: Raw<'e>) -> Raw<'e> {
    field.get_raw(object).expect("the library has set the field")
}

/// Returns zero if the code space is full.
pub fn make(env: &mut Env<'_>, handle: Obj<'_>, _abi: Unused, convention: Obj<'_>) -> i64 {
    static TYPE: KnownField<Reference> = KnownField::new(HANDLE, "type");
    static PARAMETERS: KnownField<Reference> = KnownField::new(CONVENTION, "argRegs");
    static RESULTS: KnownField<Reference> = KnownField::new(CONVENTION, "retRegs");
    let Some(code) = Reservation::new(x64::THUNK_BYTES) else { return 0 };
    let (handle, convention) = (handle.raw(env), convention.raw(env));
    let upcall = Box::leak(Box::new(Upcall {
        handle: vm().globals.insert(handle),
        parameters: kinds_of(field(&TYPE, handle))
            .0
            .into_iter()
            .zip(Place::all(field(&PARAMETERS, convention)))
            .collect(),
        result_registers: result_registers(field(&RESULTS, convention)),
        code,
    }));
    let thunk = x64::thunk(enter, std::ptr::from_mut(upcall) as usize);
    upcall.code.bytes()[..thunk.len()].copy_from_slice(&thunk);
    upcall.code.start() as i64
}

pub fn free(address: i64) -> bool {
    // SAFETY: the library frees what `make` returned, once, when its arena is closed.
    unsafe {
        let upcall = Box::from_raw(x64::thunk_context(address as usize) as *mut Upcall);
        vm().globals.delete(upcall.handle);
    }
    true
}

/// A native thread that has called Java. It is a daemon until it ends.
struct Visitor(&'static Thread);

impl Drop for Visitor {
    fn drop(&mut self) {
        // JNI may have detached it meanwhile.
        if Thread::current() == Some(self.0) {
            // SAFETY: the thread is ending, outside the VM.
            unsafe { threads::end(self.0) };
        }
    }
}

unsafe extern "C" fn enter(upcall: usize, registers: &mut Registers, stack: *const u64) {
    thread_local!(static VISITOR: OnceCell<Visitor> = const { OnceCell::new() });
    let thread = Thread::current().unwrap_or_else(|| {
        let thread = threads::attach_current();
        VISITOR.with(|visitor| _ = visitor.get_or_init(|| Visitor(thread)));
        thread
    });
    // SAFETY: the thread is in native code, which vouches for the arguments and that the arena is open.
    unsafe {
        thread.run(|env| {
            // The library ends the process if the target throws, so this is a failure to reach it.
            if let Err(thrown) = call(env, &*(upcall as *const Upcall), registers, stack) {
                let exception = env.catch(thrown);
                fatal(format_args!("an upcall cannot pass on {}", stack_trace::describe(env, exception)));
            }
        });
    }
}

/// # Safety
/// `registers` and `stack` must hold the upcall's arguments.
unsafe fn call(env: &mut Env<'_>, upcall: &Upcall, registers: &mut Registers, stack: *const u64) -> Result<()> {
    static FORM: KnownField<Reference> = KnownField::new(HANDLE, "form");
    static ENTRY: KnownField<Reference> = KnownField::new("java/lang/invoke/LambdaForm", "vmentry");
    if env.current_thread().is_none() {
        threads::create_object(env, None, None, true)?;
    }
    let (handle, mut buffer) = (env.non_null(upcall.handle.get(env))?, [0_u64; 4]);
    let mut arguments = SmallVec::<[Value<'_>; 8]>::from_slice(&[handle.into()]);
    for &(kind, place) in &upcall.parameters {
        // SAFETY: the caller vouches for the stack, and no parameter is a reference.
        unsafe {
            let bits = match place {
                Place::Register(register) => registers[register],
                Place::Stack(word) => stack.add(word).read(),
                _ => &raw mut buffer as u64,
            };
            arguments.push(Value::from_slot(env, kind, normalized(kind, bits)));
        }
    }
    // The target may close the arena, and so free `upcall`.
    let results = SmallVec::<[_; 2]>::from_slice(&upcall.result_registers);
    let method = env.non_null(invoke::method_of(field(&ENTRY, field(&FORM, handle.raw(env)))))?;
    let result = env.call(method, &arguments)?.to_slot(env);
    for &(register, word) in &results {
        registers[register] = if results.len() == 1 { result } else { buffer[word] };
    }
    Ok(())
}
