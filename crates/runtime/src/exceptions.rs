//! Throwing from Rust. The exception waits in the thread, and [`Thrown`] says that it is there.

use std::fmt::Display;
use std::sync::OnceLock;

use ijen_abi::ObjRef;
use ijen_classfile::MemberKey;

use crate::memory::known_classes::THROWABLE;
use crate::{Class, Env, Global, KnownClass, KnownField, Obj, Raw, Reference, Text, Value, fatal, vm};

/// An exception is pending in the current thread.
#[derive(Debug)]
#[must_use]
pub struct Thrown(());

pub type Result<T, E = Thrown> = std::result::Result<T, E>;

static MESSAGE: KnownField<Reference> = KnownField::new("java/lang/Throwable", "detailMessage");
static CAUSE: KnownField<Reference> = KnownField::new("java/lang/Throwable", "cause");

/// For when there is no room to make one. They have no stack trace.
static SPARE_OUT_OF_MEMORY: OnceLock<Global> = OnceLock::new();
static SPARE_STACK_OVERFLOW: OnceLock<Global> = OnceLock::new();

macro_rules! exceptions {
    ($($variant:ident $name:literal,)*) => {
        /// The exceptions and errors that the VM itself throws.
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        pub enum Exception { $($variant,)* }

        impl Exception {
            pub fn class(self) -> &'static KnownClass {
                match self {
                    $(Self::$variant => { static CLASS: KnownClass = KnownClass::new($name); &CLASS })*
                }
            }
        }
    };
}

exceptions! {
    AbstractMethod "java/lang/AbstractMethodError",
    Arithmetic "java/lang/ArithmeticException",
    ArrayIndexOutOfBounds "java/lang/ArrayIndexOutOfBoundsException",
    ArrayStore "java/lang/ArrayStoreException",
    BootstrapMethod "java/lang/BootstrapMethodError",
    ClassCast "java/lang/ClassCastException",
    ClassCircularity "java/lang/ClassCircularityError",
    ClassFormat "java/lang/ClassFormatError",
    ClassNotFound "java/lang/ClassNotFoundException",
    CloneNotSupported "java/lang/CloneNotSupportedException",
    ExceptionInInitializer "java/lang/ExceptionInInitializerError",
    IllegalAccess "java/lang/IllegalAccessError",
    IllegalArgument "java/lang/IllegalArgumentException",
    IllegalMonitorState "java/lang/IllegalMonitorStateException",
    IllegalState "java/lang/IllegalStateException",
    IllegalThreadState "java/lang/IllegalThreadStateException",
    IncompatibleClassChange "java/lang/IncompatibleClassChangeError",
    IndexOutOfBounds "java/lang/IndexOutOfBoundsException",
    Instantiation "java/lang/InstantiationError",
    Internal "java/lang/InternalError",
    Interrupted "java/lang/InterruptedException",
    Io "java/io/IOException",
    Linkage "java/lang/LinkageError",
    NegativeArraySize "java/lang/NegativeArraySizeException",
    NoClassDefFound "java/lang/NoClassDefFoundError",
    NoSuchField "java/lang/NoSuchFieldError",
    NoSuchMethod "java/lang/NoSuchMethodError",
    NullPointer "java/lang/NullPointerException",
    OutOfMemory "java/lang/OutOfMemoryError",
    ReflectiveIllegalAccess "java/lang/IllegalAccessException",
    ReflectiveInstantiation "java/lang/InstantiationException",
    Security "java/lang/SecurityException",
    StackOverflow "java/lang/StackOverflowError",
    StringIndexOutOfBounds "java/lang/StringIndexOutOfBoundsException",
    UnsatisfiedLink "java/lang/UnsatisfiedLinkError",
    UnsupportedClassVersion "java/lang/UnsupportedClassVersionError",
    UnsupportedOperation "java/lang/UnsupportedOperationException",
    Verify "java/lang/VerifyError",
}

impl<'s> Env<'s> {
    pub fn throw_object(&self, exception: Obj<'_>) -> Thrown {
        self.thread().record.pending_exception.set(exception.raw(self).reference());
        Thrown(())
    }

    /// Whether Java or native code has left an exception pending.
    #[inline]
    pub fn check_exception(&self) -> Result<()> {
        if self.thread().record.pending_exception.get().is_null() { Ok(()) } else { Err(Thrown(())) }
    }

    pub fn pending_exception(&self) -> Option<Raw<'_>> {
        // SAFETY: the collector keeps the root current.
        unsafe { Raw::nullable(self, self.thread().record.pending_exception.get()) }
    }

    pub fn is_pending(&self, class: &KnownClass) -> bool {
        self.pending_exception().is_some_and(|exception| class.is_supertype_of(exception.class()))
    }

    pub fn catch(&self, _: Thrown) -> Obj<'s> {
        // SAFETY: the collector keeps the root current.
        unsafe { self.adopt(self.thread().record.pending_exception.replace(ObjRef::NULL)) }
            .expect("an exception is pending")
    }

    #[cold]
    pub fn throw(&mut self, exception: Exception, message: impl Display) -> Thrown {
        self.throw_known(exception, Some(&message.to_string()), None)
    }

    /// Throws with no message.
    #[cold]
    pub fn throw_plain(&mut self, exception: Exception) -> Thrown {
        self.throw_known(exception, None, None)
    }

    #[cold]
    pub fn throw_caused(&mut self, exception: Exception, message: impl Display, cause: Obj<'_>) -> Thrown {
        self.throw_known(exception, Some(&message.to_string()), Some(cause))
    }

    fn throw_known(&mut self, exception: Exception, message: Option<&str>, cause: Option<Obj<'_>>) -> Thrown {
        if let Err(thrown) = self.check_may_run_java() {
            return thrown;
        }
        if !THROWABLE.if_loaded().is_some_and(Class::is_initialized) {
            fatal(format_args!("cannot start the JDK: {exception:?}: {}", message.unwrap_or_default()));
        }
        self.throw_made(|env| {
            let class = exception.class().load(env)?;
            let message = message.map(|message| env.new_string(message)).transpose()?;
            env.new_exception(class, message, cause)
        })
    }

    /// Throws what `make` returns, or else what it throws.
    pub fn throw_made(&mut self, make: impl for<'i> FnOnce(&mut Env<'i>) -> Result<Obj<'i>>) -> Thrown {
        if let Err(thrown) = self.check_may_run_java() {
            return thrown;
        }
        self.thread().record.pending_exception.set(ObjRef::NULL);
        self.scope(|env| make(env).map_or_else(|thrown| thrown, |exception| env.throw_object(exception)))
    }

    /// Runs the constructor that takes a message, or the one that takes nothing.
    pub fn new_exception(
        &mut self,
        class: &'static Class,
        message: Option<Obj<'_>>,
        cause: Option<Obj<'_>>,
    ) -> Result<Obj<'s>> {
        let descriptor = if message.is_some() { "(Ljava/lang/String;)V" } else { "()V" };
        let Some(constructor) = class.declared_method(&MemberKey::new(b"<init>", descriptor.as_bytes())) else {
            return Err(self.throw(Exception::NoSuchMethod, format_args!("{class}.<init>{descriptor}")));
        };
        let exception = self.construct(constructor, message.map(Value::from).as_slice())?;
        if cause.is_some() {
            CAUSE.set(self, exception, cause);
        }
        Ok(exception)
    }

    /// An exception's own message, without running Java code.
    pub fn exception_message(&self, exception: Obj<'_>) -> Option<String> {
        MESSAGE.get_raw(exception.raw(self)).map(|message| Text::of(message).to_string())
    }

    /// Throws an exception like `earlier`, with the stack trace of now.
    pub(crate) fn throw_again(&mut self, earlier: Obj<'_>) -> Thrown {
        self.throw_made(|env| {
            let cause = CAUSE.get(env, earlier).filter(|cause| !cause.is_same(env, earlier));
            let (class, message) = (earlier.class(env), MESSAGE.get(env, earlier));
            if class.loader().is_bootstrap() {
                env.new_exception(class, message, cause)
            } else {
                Ok(env.handle(earlier.raw(env)))
            }
        })
    }

    /// Sets aside the errors that may have to be thrown when none can be made. Boot calls this once.
    pub fn prepare_spare_errors(&mut self) -> Result<()> {
        let spares = [
            (&SPARE_OUT_OF_MEMORY, Exception::OutOfMemory, Some("Java heap space")),
            (&SPARE_STACK_OVERFLOW, Exception::StackOverflow, None),
        ];
        for (spare, exception, message) in spares {
            let error = exception.class().allocate(self)?;
            let message = message.map(|message| self.new_string(message)).transpose()?;
            MESSAGE.set(self, error, message);
            spare.get_or_init(|| vm().globals.insert(error.raw(self)));
        }
        // Cached code then needs no gate to name what a failed check throws.
        use Exception::{Arithmetic, ArrayIndexOutOfBounds, ArrayStore, ClassCast, NullPointer};
        for exception in [NullPointer, Arithmetic, ArrayIndexOutOfBounds, ClassCast, ArrayStore] {
            exception.class().initialize(self)?;
        }
        Ok(())
    }

    pub(crate) fn can_give_up(&self) -> bool {
        SPARE_STACK_OVERFLOW.get().is_some()
    }

    /// An error that says nothing about what was being resolved, so that no failure is recorded.
    pub(crate) fn give_up(&self) -> Thrown {
        self.throw_spare(&SPARE_STACK_OVERFLOW, "resolution was given up")
    }

    fn throw_spare(&self, spare: &OnceLock<Global>, reason: &str) -> Thrown {
        match spare.get().and_then(|spare| spare.get(self)) {
            Some(error) => self.throw_object(error),
            None => fatal(format_args!("cannot start the JDK: {reason}")),
        }
    }

    #[cold]
    pub fn throw_out_of_memory(&mut self, message: &str) -> Thrown {
        self.forget_scoped_values();
        if !message.starts_with("unable to create") {
            crate::vm().library.ran_out_of_memory(self, message);
        }
        let is_nested = self.thread().is_out_of_memory.replace(true);
        if is_nested || SPARE_OUT_OF_MEMORY.get().is_none() {
            return self.throw_spare(&SPARE_OUT_OF_MEMORY, "the heap is too small; raise -Xmx");
        }
        let thrown = self.throw(Exception::OutOfMemory, message);
        self.thread().is_out_of_memory.set(false);
        thrown
    }

    #[cold]
    pub fn throw_stack_overflow(&mut self) -> Thrown {
        self.forget_scoped_values();
        self.thread()
            .with_overflow_allowance(|| self.throw_plain(Exception::StackOverflow))
            .unwrap_or_else(|| self.throw_spare(&SPARE_STACK_OVERFLOW, "the stack is too small; raise -Xss"))
    }

    pub fn throw_class_cast(&mut self, from: &Class, to: &Class) -> Thrown {
        let places = crate::classes::describe_places(self, from, to);
        self.throw(Exception::ClassCast, format_args!("class {from} cannot be cast to class {to} ({places})"))
    }

    pub fn throw_index_out_of_bounds(&mut self, index: i32, length: i32) -> Thrown {
        self.throw(Exception::ArrayIndexOutOfBounds, format_args!("Index {index} out of bounds for length {length}"))
    }

    /// The object, or a `NullPointerException`.
    #[inline]
    pub fn non_null<T>(&mut self, object: Option<T>) -> Result<T> {
        object.ok_or_else(|| self.throw_plain(Exception::NullPointer))
    }
}
