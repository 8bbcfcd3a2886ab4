//! What the runtime needs from the crates above it.

use std::time::Duration;

use ijen_abi::ObjRef;
use ijen_cache::Cache;

use super::foreign::Downcall;
use super::{Activation, Arguments, Value};
use crate::classes::Transformed;
use crate::memory::CollectionReport;
use crate::memory::account::Account;
use crate::{Class, Definition, Env, Loader, Method, Obj, Raw, Result, World};

/// Work that has succeeded on the class file with this hash.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Outcome {
    Format(u64),
    Verification(u64),
    /// Linking the lambda of this constant pool entry.
    Lambda(u64, u16),
    /// By [`Deflated::key`]. The evidence is [`Deflated::length`] and then the class file.
    Inflating(u64),
}

/// The bytes that a class file was inflated from.
#[derive(Clone, Copy)]
pub struct Deflated {
    /// A hash of all the input.
    pub key: u64,
    /// How much of that was read.
    pub length: u32,
}

/// Runs Java code.
pub trait Executor: Sync {
    /// Called once, when the VM has been created.
    fn start(&self);

    /// Calls `method`, and returns its result or leaves an exception pending.
    ///
    /// # Safety
    /// `arguments` must be the method's, by slot, and its class must be linked.
    unsafe fn call(&self, env: &mut Env<'_>, method: &'static Method, arguments: &[u64]) -> u64;

    /// The class has its key. Nothing can name it until this returns.
    fn class_defined(&self, env: &mut Env<'_>, class: &'static Class);

    /// The class has joined the hierarchy. No instance of it can exist until this returns.
    fn class_instantiable(&self, env: &mut Env<'_>, class: &'static Class);

    /// Gives each of the class's methods its first entry. Must not block.
    fn class_linked(&self, class: &'static Class);

    /// `loader` is being recorded as an initiating loader of `class`.
    fn class_named(&self, env: &mut Env<'_>, loader: &'static Loader, class: &'static Class);

    /// Starts to use what earlier runs have left in `cache`. `program` covers the JDK and names the program.
    fn recall(&self, env: &Env<'_>, cache: Cache, program: u64);

    /// The evidence that an earlier run noted.
    fn recall_outcome(&self, outcome: Outcome) -> Option<Vec<u8>>;

    fn note_outcome(&self, outcome: Outcome, evidence: Vec<u8>);

    fn note_inflated(&self, origin: Deflated, class: &Class);

    /// Leaves what this run has learned for the next. The process is about to end.
    fn remember(&self, env: &mut Env<'_>);

    /// Claims its profiles, the tables of its code, and what the compiler and the cache hold.
    fn claim_memory(&self, env: &Env<'_>, account: &mut Account);
    /// How long the compilers have worked.
    fn compilation_time(&self) -> Duration;

    /// The entry for one specialisation of `invokeBasic` or a `linkTo` method.
    fn polymorphic_entry(&self, method: &'static Method) -> usize;

    /// What `linkToNative` goes to for a `NativeEntryPoint` with this plan.
    fn downcall_stub(&self, plan: &Downcall) -> usize;

    /// The entry of any method that passes its calls on to its successor.
    fn forwarding_entry(&self) -> usize;

    /// The methods of these classes have just been given successors.
    fn classes_redefined(&self, env: &Env<'_>, world: &World, classes: &[&'static Class]);

    /// The target of a `CallSite` has just been changed.
    fn call_site_changed(&self, env: &mut Env<'_>, site: Obj<'_>);

    /// Makes each thread that is running code with such a method inlined read afresh what that method reads.
    fn discard_hoisted_reads(&self, env: &Env<'_>, world: &World, is_affected: &dyn Fn(&Method) -> bool);

    /// Shows the collector the references that compiled code keeps alive.
    fn visit_code_constants(&self, world: &World, includes_old: bool, visit: &mut dyn FnMut(&mut ObjRef));

    /// Shows a collection of old objects the other references in compiled code, which it may clear.
    fn visit_weak_code_constants(&self, world: &World, visit: &mut dyn FnMut(&mut ObjRef));

    /// The classes are about to be freed; each of them, and no other, is [`Class::is_unloaded`].
    fn classes_unloaded(&self, env: &Env<'_>, world: &World, classes: &[&'static Class]);

    fn after_collection(&self, env: &Env<'_>, world: &World, has_changed_old: bool);
}

/// Runs a native method, and returns its result as [`Value::to_slot`] gives it.
pub type NativeFunction = fn(&mut Env<'_>, &'static Method, Arguments<'_>) -> Result<u64>;

/// The class library's side of the VM.
pub trait Library: Sync {
    fn find_boot_class<'a>(&self, name: &'a [u8]) -> Option<Definition<'a>>;

    /// Shows agents a class file that is about to be defined. `None` if they leave it as it is.
    fn transform(
        &self,
        env: &mut Env<'_>,
        loader: &'static Loader,
        definition: &Definition<'_>,
    ) -> Result<Option<Transformed>>;

    /// The world is still stopped.
    fn after_collection(&self, report: CollectionReport);

    /// The VM is about to throw an `OutOfMemoryError` for the heap or for classes.
    fn ran_out_of_memory(&self, env: &mut Env<'_>, message: &str);

    /// Freezes the current virtual thread, if it can be, until it has entered `monitor`. Returns whether it has done so.
    fn unmount_to_enter(&self, env: &mut Env<'_>, monitor: Obj<'_>) -> bool;

    /// A virtual thread that was frozen in `Object.wait` has been notified. Must not reach a safepoint.
    fn notified(&self, thread: Raw<'_>);

    /// Finds what runs a native method, or throws `UnsatisfiedLinkError`.
    fn link_native(&self, env: &mut Env<'_>, method: &'static Method) -> Result<NativeFunction>;

    /// Whether all that its linked function does is call the method's C function, by JNI's convention.
    fn runs_in_c(&self, method: &Method) -> bool;

    /// Resolves a `MethodType`, `MethodHandle` or `Dynamic` entry. A primitive comes back unboxed.
    fn resolve_constant<'s>(&self, env: &mut Env<'s>, class: &'static Class, index: u16) -> Result<Value<'s>>;

    /// Runs the bootstrap method of an `InvokeDynamic` entry, and returns the adapter and its appendix.
    fn link_call_site<'s>(
        &self,
        env: &mut Env<'s>,
        site: Activation,
        index: u16,
    ) -> Result<(&'static Method, Option<Obj<'s>>)>;

    /// The adapter and appendix for a call of a signature-polymorphic method such as `invokeExact`.
    fn link_polymorphic_call<'s>(
        &self,
        env: &mut Env<'s>,
        caller: &'static Class,
        method: &'static Method,
        descriptor: &[u8],
    ) -> Result<(&'static Method, Option<Obj<'s>>)>;
}
