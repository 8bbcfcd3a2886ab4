//! Calls from C into a method handle. Each has a few bytes of code that pass its [`Upcall`] to [`enter`].

use std::cell::OnceCell;

use ijen_classfile::Kind;
use ijen_runtime::classes::pinned;
use ijen_runtime::execution::code::Reservation;
use ijen_runtime::execution::foreign::{Place, in_buffer};
use ijen_runtime::{Env, Global, KnownField, Method, Obj, Raw, Reference, Result, Thread, fatal, vm};
use smallvec::SmallVec;

use super::{kinds_of, places};
use crate::natives::binding::Unused;
use crate::natives::stack_trace;
use crate::threads;
use crate::x64::{self, Registers, normalized};

const HANDLE: &str = "java/lang/invoke/MethodHandle";
const CONVENTION: &str = "jdk/internal/foreign/abi/UpcallLinker$CallRegs";

struct Upcall {
    handle: Global,
    parameters: Vec<(Kind, Place)>,
    /// Each with its index among the words of the buffer that holds them if there are several.
    result_registers: [Option<(usize, usize)>; 2],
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
    let results: Vec<_> = places(field(&RESULTS, convention)).collect();
    let mut results = in_buffer(&results).map(|(register, offset)| (x64::index_of(register), offset / 8));
    let upcall = Box::leak(Box::new(Upcall {
        handle: vm().globals.insert(handle),
        parameters: kinds_of(field(&TYPE, handle)).0.into_iter().zip(places(field(&PARAMETERS, convention))).collect(),
        result_registers: [results.next(), results.next()],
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
    if env.thread().record.current_thread.get().is_null() {
        threads::create_object(env, None, None, true)?;
    }
    let (handle, mut buffer) = (upcall.handle.raw(env).expect("the root is strong"), [0_u64; 4]);
    let mut slots = SmallVec::<[u64; 16]>::new();
    slots.push(handle.reference().0.into());
    for &(kind, place) in &upcall.parameters {
        let bits = match place {
            Place::Integer(_) | Place::Vector(_) => registers[x64::index_of(place)],
            // SAFETY: the caller vouches for the stack.
            Place::Stack(word) => unsafe { stack.add(word).read() },
            _ => &raw mut buffer as u64,
        };
        (0..kind.slots()).for_each(|_| slots.push(normalized(kind, bits)));
    }
    // The target may close the arena, and so free `upcall`.
    let results = upcall.result_registers;
    // SAFETY: this is what `invokeBasic` does, with the handle's own parameters, of which none is a reference.
    let result = unsafe {
        let form = handle.read_reference(pinned::METHOD_HANDLE_FORM as usize);
        let member = form.and_then(|form| form.read_reference(pinned::LAMBDA_FORM_ENTRY as usize));
        let method = Method::at(member.expect("the handle is prepared").read(pinned::MEMBER_NAME_METHOD));
        vm().executor.call(env, method, &slots)
    };
    match results {
        [Some((register, _)), None] => registers[register] = result,
        _ => results.into_iter().flatten().for_each(|(register, word)| registers[register] = buffer[word]),
    }
    env.check_exception()
}
