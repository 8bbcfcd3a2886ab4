//! The Rust side of the stubs that generated code calls.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use ijen_abi::ObjRef;
use ijen_abi::address::NO_CLASS;
use ijen_asm::Reg;
use ijen_classfile::bytecode::{self, Instruction, InvokeKind};
use ijen_runtime::execution::{Activation, Frame};
use ijen_runtime::linking::{FieldAccess, SelectionError};
use ijen_runtime::{Arguments, Class, Env, Exception, Method, Obj, Raw, Result, Thread, vm};
use smallvec::SmallVec;

use crate::method_data::MethodData;
use crate::transfer::{Landing, Transfer, stack_top};
use crate::{optimizing, tiering, unwind};

const DIVISION_BY_ZERO: &str = "/ by zero";

/// Returns null to go back to its caller.
pub type Routine = extern "C" fn(&'static Thread) -> *const Landing;

/// What a routine's body may end in.
trait Outcome {
    fn transfer(self, env: &mut Env<'_>) -> Option<Transfer>;
}

impl Outcome for () {
    fn transfer(self, _: &mut Env<'_>) -> Option<Transfer> {
        None
    }
}

impl Outcome for Option<Transfer> {
    fn transfer(self, _: &mut Env<'_>) -> Option<Transfer> {
        self
    }
}

impl Outcome for ijen_runtime::Thrown {
    fn transfer(self, env: &mut Env<'_>) -> Option<Transfer> {
        Some(unwind::unwind(env, self))
    }
}

impl Outcome for Result<()> {
    fn transfer(self, env: &mut Env<'_>) -> Option<Transfer> {
        self.err()?.transfer(env)
    }
}

/// A value in `stub_arguments`.
trait Argument<'s> {
    /// # Safety
    /// `bits` must be what the stub's contract says.
    unsafe fn read(env: &Env<'s>, bits: u64) -> Self;
}

macro_rules! arguments {
    ($($type:ty = |$env:pat_param, $bits:ident| $read:expr;)*) => {$(
        impl<'s> Argument<'s> for $type {
            #[allow(unused_unsafe)]
            unsafe fn read($env: &Env<'s>, $bits: u64) -> Self {
                // SAFETY: the caller vouches for the bits.
                unsafe { $read }
            }
        }
    )*};
}

arguments! {
    i32 = |_, bits| bits as i32;
    u64 = |_, bits| bits;
    &'static Class = |_, bits| Class::from_record(bits as u32);
    &'static Method = |_, bits| Method::at(bits as u32);
    Obj<'s> = |env, bits| env.adopt(ObjRef(bits as u32)).expect("the argument is not null");
}

macro_rules! routines {
    ($($(#[$doc:meta])* fn $name:ident($env:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$doc])*
        pub extern "C" fn $name(thread: &'static Thread) -> *const Landing {
            #[inline(always)]
            fn body($env: &mut Env<'_> $(, $argument: $type)*) $(-> $result)? $body
            #[allow(unused_mut, unused_variables)]
            let mut words = thread.record.stub_arguments.iter().map(|word| word.get());
            // SAFETY: generated code runs on this thread, and has passed what the stub's contract asks for.
            unsafe {
                Env::enter(thread, |env| {
                    $(let $argument = Argument::read(env, words.next().expect("a stub has three arguments"));)*
                    body(env $(, $argument)*).transfer(env).map_or(std::ptr::null(), Transfer::publish)
                })
            }
        }
    )*};
}

fn set_result(env: &Env<'_>, bits: u64) {
    env.thread().record.stub_arguments[0].set(bits);
}

fn set_object_result(env: &Env<'_>, object: Obj<'_>) {
    set_result(env, object.raw(env).reference().0.into());
}

/// The top frame, which is interpreted or baseline, and the instruction that it is at.
fn current_instruction(env: &Env<'_>) -> (Frame, Activation, Instruction<'static>) {
    let frame = Frame::top(env);
    let activation = frame.unoptimized().expect("optimised code does not call this");
    let code = activation.method.code().expect("the method has code");
    (frame, activation, bytecode::decode(code.bytecode(), activation.bci).0)
}

/// What the innermost activation's virtual call has resolved to. A vtable has only the method that was selected.
fn called_method(env: &Env<'_>) -> Option<&'static Method> {
    let Activation { method, bci } = env.frames().for_each_activation(ControlFlow::Break)?;
    let (Instruction::Invoke(InvokeKind::Virtual, index), _) = bytecode::decode(method.code()?.bytecode(), bci) else {
        return None;
    };
    let reference = method.class().image().member_ref(index);
    method.class().resolved_class(reference.class_index)?.find_method(&reference.key())
}

fn set_register(frame: &Frame, register: Reg, bits: u64) {
    // SAFETY: the stub has saved the register there, and restores it on return.
    unsafe { *frame.saved_register(register as u8) = bits };
}

/// The lengths of an array's dimensions, from operand slots.
fn lengths(last: u64, dimensions: usize) -> SmallVec<[i32; 4]> {
    // SAFETY: generated code passes the address of the last of that many slots.
    (0..dimensions).rev().map(|slot| unsafe { *(last as *const u64).add(slot) } as i32).collect()
}

routines! {
    fn entry_check(env) -> Option<Transfer> {
        optimizing::sample(env, true);
        env.poll();
        let frame = Frame::top(env);
        let end = |activation: Activation| frame.at::<u8>(stack_top(activation.method.frame_slots())) as usize;
        let thrown = if env.thread().would_overflow(frame.unoptimized().map_or(frame.exit, end)) {
            env.throw_stack_overflow()
        } else {
            env.thread().take_fault().then(|| env.throw_memory_fault())?
        };
        Some(unwind::unwind_from_caller(env, thrown))
    }

    fn poll(env) -> Result<()> {
        optimizing::sample(env, false);
        env.poll();
        if !env.thread().has_faulted() {
            return Ok(());
        }
        let frame = Frame::top(env);
        if frame.unoptimized().is_none() {
            // Optimised code cannot throw here. The interpreter will, at its next poll.
            optimizing::abandon(env, frame.code);
            return Ok(());
        }
        env.thread().take_fault();
        Err(env.throw_memory_fault())
    }

    fn hot_entry(env) -> Option<Transfer> {
        tiering::on_entry(env, &Frame::top(env))
    }

    fn hot_loop(env) -> Option<Transfer> {
        tiering::on_loop(env, &Frame::top(env))
    }

    fn deoptimize(env) -> Option<Transfer> {
        optimizing::deoptimize(env, &Frame::top(env))
    }

    /// Links the current instruction, and leaves its link slot in `rax`.
    fn link(env) -> Result<()> {
        use Instruction::*;
        let (frame, Activation { method, bci }, instruction) = current_instruction(env);
        let mut field = |index, is_static, is_store| method.link_field(env, index, FieldAccess { is_static, is_store });
        let slot = match instruction {
            GetField(index) => field(index, false, false),
            PutField(index) => field(index, false, true),
            GetStatic(index) => field(index, true, false),
            PutStatic(index) => field(index, true, true),
            Invoke(InvokeKind::Dynamic, _) => method.link_call_site(env, bci),
            Invoke(kind, index) => method.link_invoke(env, index, kind),
            New(index) => method.class().link_new(env, index),
            Ldc(index) | Ldc2(index) | CheckCast(index) | InstanceOf(index) => method.class().link_constant(env, index),
            _ => unreachable!("{instruction:?} has no link slot"),
        };
        slot.map(|slot| set_register(&frame, Reg::Rax, slot.0))
    }

    /// Leaves in `r10` the address of the current instruction's profile entry.
    fn find_profile_entry(env) {
        let (frame, Activation { method, bci }, _) = current_instruction(env);
        set_register(&frame, Reg::R10, MethodData::of(method).profile().entry_address(bci).into());
    }

    /// Does the current instruction, which makes an array.
    fn new_array_here(env, last_length: u64) -> Result<()> {
        let (_, Activation { method, .. }, instruction) = current_instruction(env);
        let (class, dimensions) = match instruction {
            Instruction::NewArray(kind) => (Class::primitive(kind).array_class(env)?, 1),
            Instruction::NewReferenceArray(index) => (method.class().resolve_class(env, index)?.array_class(env)?, 1),
            Instruction::MultiNewArray { class, dimensions } => (method.class().resolve_class(env, class)?, dimensions),
            _ => unreachable!("{instruction:?} makes no array"),
        };
        let array = env.new_multi_array(class, &lengths(last_length, dimensions.into()))?;
        set_object_result(env, array);
        Ok(())
    }

    fn new_instance(env, class: &'static Class) -> Result<()> {
        env.allocate_instance(class).map(|object| set_object_result(env, object))
    }

    fn new_array(env, class: &'static Class, length: i32) -> Result<()> {
        env.new_array(class, length).map(|array| set_object_result(env, array))
    }

    fn new_multi_array(env, class: &'static Class, dimensions: i32, last_length: u64) -> Result<()> {
        let lengths = lengths(last_length, dimensions as usize);
        env.new_multi_array(class, &lengths).map(|array| set_object_result(env, array))
    }

    fn monitor_enter(env, object: Obj<'_>) -> Option<Transfer> {
        env.enter_contended_monitor(object);
        Transfer::take_switch(env)
    }

    fn check_interrupt(env) -> Result<()> {
        env.check_interrupt(None)
    }

    fn monitor_exit(env, object: Obj<'_>) -> Result<()> {
        env.exit_monitor(object)
    }

    fn balanced_monitor_exit(env, object: Obj<'_>) {
        env.thread().try_exit_monitor(object.raw(env));
    }

    fn register_finalizer(env, object: Obj<'_>) -> Result<()> {
        env.register_finalizer(object)
    }

    fn is_subtype(env, class: &'static Class, supertype: u64) {
        // SAFETY: it is a class, unless the code was installed before that was loaded.
        let supertype = (supertype as u32 != NO_CLASS).then(|| unsafe { Class::from_record(supertype as u32) });
        set_result(env, supertype.is_some_and(|supertype| class.check_and_remember_subtype(supertype)).into());
    }

    fn remember(env, object: Obj<'_>) {
        // SAFETY: the stub has seen that the object is watched and not a carded array.
        unsafe { vm().heap.remember(&env.thread().record, object.raw(env).reference()) };
    }

    fn float_remainder(env, left: u64, right: u64) {
        set_result(env, (f32::from_bits(left as u32) % f32::from_bits(right as u32)).to_bits().into());
    }

    fn double_remainder(env, left: u64, right: u64) {
        set_result(env, (f64::from_bits(left) % f64::from_bits(right)).to_bits());
    }

    fn throw(env, exception: Obj<'_>) -> ijen_runtime::Thrown {
        // A loop can be made of nothing but throwing and catching.
        env.poll();
        env.throw_object(exception)
    }

    fn rethrow(env) -> Result<()> {
        env.check_exception()
    }

    fn unwind_from_caller(env, exception: Obj<'_>) -> Option<Transfer> {
        let thrown = env.throw_object(exception);
        Some(unwind::unwind_from_caller(env, thrown))
    }

    fn throw_null_pointer(env) -> ijen_runtime::Thrown {
        env.throw_plain(Exception::NullPointer)
    }

    fn throw_division_by_zero(env) -> ijen_runtime::Thrown {
        env.throw(Exception::Arithmetic, DIVISION_BY_ZERO)
    }

    fn throw_index_out_of_bounds(env, index: i32, length: i32) -> ijen_runtime::Thrown {
        env.throw_index_out_of_bounds(index, length)
    }

    fn throw_class_cast(env, object: Obj<'_>, class: &'static Class) -> ijen_runtime::Thrown {
        env.throw_class_cast(object.class(env), class)
    }

    fn throw_array_store(env, value: Obj<'_>) -> ijen_runtime::Thrown {
        env.throw(Exception::ArrayStore, value.class(env))
    }

    fn new_exception(env, class: &'static Class, first: u64, second: u64) -> Result<()> {
        let thrown = match class.name() {
            b"java/lang/NullPointerException" => env.throw_plain(Exception::NullPointer),
            b"java/lang/ArithmeticException" => env.throw(Exception::Arithmetic, DIVISION_BY_ZERO),
            b"java/lang/ArrayIndexOutOfBoundsException" => env.throw_index_out_of_bounds(first as i32, second as i32),
            name => {
                // SAFETY: both of the others take an object first.
                let actual = unsafe { Obj::read(env, first) }.class(env);
                match name {
                    // SAFETY: its second argument is a class.
                    b"java/lang/ClassCastException" => env.throw_class_cast(actual, unsafe { Argument::read(env, second) }),
                    _ => env.throw(Exception::ArrayStore, actual),
                }
            }
        };
        // Memory or stack may have run out instead.
        if !env.pending_exception().is_some_and(|pending| std::ptr::eq(pending.class(), class)) {
            return Err(thrown);
        }
        set_object_result(env, env.catch(thrown));
        Ok(())
    }

    /// A call of `method` on `receiver` has nothing to run.
    fn throw_selection_error(env, receiver: Obj<'_>, method: &'static Method) -> ijen_runtime::Thrown {
        let class = receiver.class(env);
        let error = class.select(method).err().unwrap_or(SelectionError::Abstract(Some(method)));
        error.throw(env, class, called_method(env).filter(|called| called.key() == method.key()).unwrap_or(method))
    }

    /// The receiver of the current call lacks an interface that it must have.
    fn throw_wrong_receiver(env, receiver: Obj<'_>, interface: &'static Class) -> ijen_runtime::Thrown {
        let class = receiver.class(env);
        if let (_, _, Instruction::Invoke(InvokeKind::Special, _)) = current_instruction(env) {
            let message = format_args!(
                "Receiver class {class} must be the current class or a subtype of interface {interface}"
            );
            return env.throw(Exception::IllegalAccess, message);
        }
        env.throw_not_implemented(class, interface)
    }
}

/// In `rax` and `rdx`.
#[repr(C)]
pub struct NativeResult {
    value: u64,
    landing: *const Landing,
}

/// Runs the native method whose frame has its first local at `first_local`.
pub extern "C" fn call_native(thread: &'static Thread, method: &'static Method, first_local: *mut u64) -> NativeResult {
    let run = |env: &mut Env<'_>| {
        let state = method.state();
        let function = match state.native_function.get() {
            Some(function) => function,
            None => vm().library.link_native(env, method).inspect(|&function| state.native_function.set(function))?,
        };
        if state.native_address.load(Relaxed) != 0 {
            tiering::on_c_call(method);
        }
        // SAFETY: the frame holds the method's arguments until this returns.
        let arguments = unsafe { Arguments::new(first_local) };
        if !method.access().is_synchronized() {
            return function(env, method, arguments);
        }
        // SAFETY: an instance method has a receiver.
        let receiver = (!method.is_static()).then(|| unsafe { arguments.object(0) }).flatten();
        let monitor = receiver.map_or_else(|| method.class().mirror(env), |receiver| env.handle(receiver.raw(env)));
        env.synchronized(monitor, |env| function(env, method, arguments))
    };
    // SAFETY: generated code runs on this thread.
    unsafe {
        Env::enter(thread, |env| match run(env) {
            Ok(value) => {
                NativeResult { value, landing: Transfer::take_switch(env).map_or(std::ptr::null(), Transfer::publish) }
            }
            Err(thrown) => NativeResult { value: 0, landing: unwind::unwind(env, thrown).publish() },
        })
    }
}

/// The method that `receiver` runs for an interface's `method`, or null if the call throws.
pub extern "C" fn select_interface_method(
    thread: &'static Thread,
    method: &'static Method,
    receiver: u32,
) -> Option<&'static Method> {
    // SAFETY: the receiver is an object, and selection reaches no safepoint.
    unsafe { Raw::in_leaf(thread, ObjRef(receiver)) }.class().select(method).ok()
}
