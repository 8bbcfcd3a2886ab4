//! Linking (JVMS 5.4) and initialising (JVMS 5.5) a class.

use std::sync::atomic::Ordering;

use ijen_classfile::{Constant, Kind, MemberKey};
use parking_lot::{Condvar, Mutex};

use super::{Class, ClassState, Method};
use crate::linking::verification::Rewritten;
use crate::memory::known_classes::ERROR;
use crate::{Env, Exception, KnownField, KnownMethod, Obj, Reference, Result, Text, Thrown, vm};

/// Guards every class's changes of state. It is never held while Java code runs.
static STATES: Mutex<()> = Mutex::new(());
static STATE_CHANGED: Condvar = Condvar::new();

impl Class {
    /// Verifies and prepares the class and its supertypes, so that its methods can run.
    #[inline]
    pub fn link(&'static self, env: &mut Env<'_>) -> Result<()> {
        if self.state() == ClassState::Loaded { self.link_now(env) } else { Ok(()) }
    }

    #[cold]
    fn link_now(&'static self, env: &mut Env<'_>) -> Result<()> {
        env.check_stack()?;
        self.superclass.iter().chain(self.direct_interfaces()).try_for_each(|supertype| supertype.link(env))?;
        let rewritten = crate::linking::verification::verify_and_rewrite(env, self)?;
        if !self.is_trusted {
            crate::linking::constraints::check_overriding(env, self)?;
        }

        let _states = STATES.lock();
        if self.state() == ClassState::Loaded {
            self.prepare_methods(rewritten);
            vm().executor.class_linked(self);
            self.state.store(ClassState::Linked as u8, Ordering::Release);
        }
        Ok(())
    }

    pub(super) fn prepare_methods(&self, rewritten: Vec<Rewritten>) {
        let (links, mut rewritten) = (self.link_slots().address(), rewritten.into_iter().peekable());
        for method in self.methods() {
            method.prepare(links, rewritten.next_if(|(other, _)| *other == method).map(|(_, code)| code));
        }
    }

    /// For a boot image: the class is to be initialised again. The caller sees to the link slots that lead to it.
    pub(crate) fn forget_initialization(&'static self, env: &Env<'_>) {
        self.fields().filter(|field| field.access().is_static()).for_each(|field| field.clear_static(env));
        self.state.store(ClassState::Linked as u8, Ordering::Release);
    }

    /// Returns when the class is initialised, or if this thread is the one initialising it.
    #[inline]
    pub fn initialize(&'static self, env: &mut Env<'_>) -> Result<()> {
        if self.is_initialized() || self.is_being_initialized_by(env) { Ok(()) } else { self.initialize_now(env) }
    }

    pub fn is_being_initialized_by(&self, env: &Env<'_>) -> bool {
        std::ptr::eq(self.initializing_thread.load(Ordering::Relaxed), env.thread())
    }

    #[cold]
    fn initialize_now(&'static self, env: &mut Env<'_>) -> Result<()> {
        env.check_may_run_java()?;
        self.link(env)?;
        env.check_stack()?;
        let thread = std::ptr::from_ref(env.thread()).cast_mut();
        let found = env.blocked(|| {
            let mut states = STATES.lock();
            STATE_CHANGED.wait_while(&mut states, |()| self.state() == ClassState::BeingInitialized);
            let found = self.state();
            if found == ClassState::Linked {
                self.initializing_thread.store(thread, Ordering::Relaxed);
                self.state.store(ClassState::BeingInitialized as u8, Ordering::Release);
            }
            found
        });
        match found {
            ClassState::Initialized => return Ok(()),
            ClassState::Erroneous => return Err(self.throw_erroneous(env)),
            _ => {}
        }

        if !self.access.is_abstract() {
            self.join_hierarchy();
            vm().executor.class_instantiable(env, self);
        }
        let outcome = env.scope(|env| self.run_initializers(env).map_err(|thrown| self.record_failure(env, thrown)));
        let states = STATES.lock();
        let state = if outcome.is_ok() { ClassState::Initialized } else { ClassState::Erroneous };
        self.initializing_thread.store(std::ptr::null_mut(), Ordering::Relaxed);
        self.is_from_boot.store(!vm().has_booted(), Ordering::Relaxed);
        self.state.store(state as u8, Ordering::SeqCst);
        drop(states);
        STATE_CHANGED.notify_all();
        outcome
    }

    /// A class that is only loaded, as most of a boot image's are, is of no concern to code about its supertypes.
    fn join_hierarchy(&'static self) {
        static JOINING: Mutex<()> = Mutex::new(());
        let (_only_thread, mut pending) = (JOINING.lock(), smallvec::SmallVec::<[_; 8]>::from_slice(&[self]));
        while let Some(class) = pending.pop() {
            if !class.has_joined.swap(true, Ordering::Relaxed) {
                class.overridden_methods().for_each(super::Method::mark_overridden);
                for &supertype in class.superclass.iter().chain(class.direct_interfaces()).filter(|it| !it.is_object())
                {
                    supertype.subtypes.lock().push(class);
                    pending.push(supertype);
                }
            }
        }
    }

    fn run_initializers(&'static self, env: &mut Env<'_>) -> Result<()> {
        const INITIALIZER: MemberKey<'static> = MemberKey::new(b"<clinit>", b"()V");
        self.set_constant_fields(env)?;
        if !self.is_interface() {
            self.superclass.map(|superclass| superclass.initialize(env)).transpose()?;
            self.initialize_superinterfaces(env)?;
        }
        self.declared_method(&INITIALIZER).map_or(Ok(()), |initializer| env.call(initializer, &[]).map(drop))
    }

    // JVMS 5.5: a superinterface is initialised only if it declares a default method.
    fn initialize_superinterfaces(&self, env: &mut Env<'_>) -> Result<()> {
        let is_due = |interface: &&Class| {
            !interface.is_initialized() && interface.methods().iter().any(Method::is_concrete_instance_method)
        };
        for interface in self.direct_interfaces().iter().filter(|interface| interface.heritage.has_defaults) {
            if interface.all_interfaces().iter().any(is_due) {
                interface.initialize_superinterfaces(env)?;
            }
            if is_due(interface) {
                interface.initialize(env)?;
            }
        }
        Ok(())
    }

    fn set_constant_fields(&'static self, env: &mut Env<'_>) -> Result<()> {
        for field in self.fields() {
            let Some(index) = field.image().constant_value() else { continue };
            let (constant, offset) = (self.image().constant(index), field.offset());
            let string = if let Constant::String(text) = constant {
                Some(env.intern_text(Text::from_mutf8(text))?)
            } else {
                None
            };
            let mirror = self.raw_mirror(env);
            // SAFETY: the format check has matched the constant to the field's type.
            unsafe {
                match (constant, field.kind()) {
                    (Constant::Integer(value), Kind::Boolean) => mirror.write(offset, value as u8 & 1),
                    (Constant::Integer(value), Kind::Byte) => mirror.write(offset, value as u8),
                    (Constant::Integer(value), Kind::Char | Kind::Short) => mirror.write(offset, value as u16),
                    (Constant::Integer(value), _) => mirror.write(offset, value),
                    (Constant::Long(value), _) => mirror.write(offset, value),
                    (Constant::Float(value), _) => mirror.write(offset, value),
                    (Constant::Double(value), _) => mirror.write(offset, value),
                    _ => mirror.write_reference(offset as usize, string.map(|string| string.raw(env))),
                }
            }
        }
        Ok(())
    }

    /// Keeps a description of the exception for later uses of the class, and throws it on as an `Error`.
    fn record_failure(&self, env: &mut Env<'_>, thrown: Thrown) -> Thrown {
        static WRAP: KnownMethod =
            KnownMethod::new("java/lang/ExceptionInInitializerError", "<init>", "(Ljava/lang/Throwable;)V");
        let exception = env.catch(thrown);
        match describe_failure(env, exception).and_then(|cause| self.new_constant_cell(env, Some(cause))) {
            Ok(cell) => self.linkage.lock().initialization_error = Some(cell),
            Err(thrown) => _ = env.catch(thrown),
        }
        if ERROR.is_supertype_of(exception.class(env)) {
            return env.throw_object(exception);
        }
        env.throw_made(|env| WRAP.construct(env, &[exception.into()]))
    }

    fn throw_erroneous(&self, env: &mut Env<'_>) -> Thrown {
        let message = format_args!("Could not initialize class {self}");
        let cause = self.linkage.lock().initialization_error;
        match cause.and_then(|cause| cause.get(env)) {
            Some(cause) => env.throw_caused(Exception::NoClassDefFound, message, cause),
            None => env.throw(Exception::NoClassDefFound, message),
        }
    }
}

/// An error with the stack trace of `exception`, which itself could keep any class alive.
fn describe_failure<'s>(env: &mut Env<'s>, exception: Obj<'_>) -> Result<Obj<'s>> {
    static THREAD_NAME: KnownField<Reference> = KnownField::new("java/lang/Thread", "name");
    static GET_TRACE: KnownMethod =
        KnownMethod::new("java/lang/Throwable", "getStackTrace", "()[Ljava/lang/StackTraceElement;");
    static SET_TRACE: KnownMethod =
        KnownMethod::new("java/lang/Throwable", "setStackTrace", "([Ljava/lang/StackTraceElement;)V");
    let name = env.thread().object(env).and_then(|thread| THREAD_NAME.get_raw(thread));
    let name = name.map(|name| Text::of(name).to_string()).unwrap_or_default();
    let detail = env.exception_message(exception).map(|message| format!(": {message}")).unwrap_or_default();
    let message = format!("Exception {}{detail} [in thread \"{name}\"]", exception.class(env));
    let (class, message) = (Exception::ExceptionInInitializer.class().load(env)?, env.new_string(message.as_str())?);
    let error = env.new_exception(class, Some(message), None)?;
    let trace = GET_TRACE.call(env, &[exception.into()])?;
    SET_TRACE.call(env, &[error.into(), trace])?;
    Ok(error)
}
