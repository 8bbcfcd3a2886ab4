//! Calling Java from Rust.

use smallvec::SmallVec;

use super::Value;
use crate::{Env, Method, Obj, Result, vm};

impl<'s> Env<'s> {
    /// Throws `StackOverflowError` if Rust code has recursed to the limit of the Java stack.
    pub fn check_stack(&mut self) -> Result<()> {
        let marker = 0u8;
        if self.thread().would_overflow(&raw const marker as usize) { Err(self.throw_stack_overflow()) } else { Ok(()) }
    }

    /// Calls exactly `method`. The arguments, receiver first, must have the types that it declares.
    pub fn call(&mut self, method: &'static Method, arguments: &[Value<'_>]) -> Result<Value<'s>> {
        self.check_may_run_java()?;
        if method.is_static() {
            method.class().initialize(self)?;
        } else {
            method.class().link(self)?;
        }
        let mut slots = SmallVec::<[u64; 16]>::new();
        for argument in arguments {
            slots.push(argument.to_slot(self));
            if matches!(argument, Value::Long(_) | Value::Double(_)) {
                slots.push(0);
            }
        }
        assert_eq!(slots.len(), method.argument_slots(), "wrong arguments for {method}");
        // SAFETY: the class is linked, and no safepoint has come between reading the references and using them.
        unsafe {
            let result = vm().executor.call(self, method, &slots);
            self.check_exception().map(|()| Value::from_slot(self, method.return_kind(), result))
        }
    }

    /// Calls the method that the receiver selects, or a static method.
    pub fn call_virtual(&mut self, method: &'static Method, arguments: &[Value<'_>]) -> Result<Value<'s>> {
        if method.is_static() {
            return self.call(method, arguments);
        }
        let class = self.non_null(arguments[0].object())?.class(self);
        let target = class.select(method).map_err(|error| error.throw(self, class, method))?;
        self.call(target, arguments)
    }

    /// Makes an instance of the constructor's class, which must be instantiable.
    pub fn construct(&mut self, constructor: &'static Method, arguments: &[Value<'_>]) -> Result<Obj<'s>> {
        constructor.class().initialize(self)?;
        let object = self.allocate_instance(constructor.class())?;
        let all: SmallVec<[Value<'_>; 8]> = std::iter::once(object.into()).chain(arguments.iter().copied()).collect();
        self.call(constructor, &all).map(|_| object)
    }
}
