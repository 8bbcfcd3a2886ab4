//! What each instruction needs of the state, and does to it (JVMS 4.9.2).

use ijen_classfile::bytecode::{Condition, Instruction, InvokeKind, decode};
use ijen_classfile::{Code, Kind, mutf8};

use super::Inferrer;
use super::state::Subroutine;
use crate::class::{Sort, Symbol};
use crate::error::{Checked, ensure, fault};
use crate::frame::{Part, primitive_effect};
use crate::types::Type;

const EMPTY_STACK: &str = "Unable to pop operand off an empty stack";

impl Inferrer<'_, '_> {
    /// The caller checks the depth of the stack and follows any jump.
    #[inline(always)]
    pub(super) fn execute(&mut self, instruction: Instruction<'_>, code: Code<'_>) -> Checked {
        use Instruction as I;
        let result = match instruction {
            I::Load(Kind::Reference, slot) => self.load(slot, Type::is_reference)?,
            I::Load(kind @ (Kind::Long | Kind::Double), slot) => self.load_pair(slot.into(), Type::primitive(kind))?,
            I::Load(kind, slot) => self.load(slot, |value| value == Type::primitive(kind))?,
            I::Increment { local, .. } => return self.load(local, |value| value == Type::INT).map(drop),
            I::Ret(slot) => return self.load(slot, Type::is_return_address).map(drop),
            I::Store(kind, slot) => return self.store(kind, slot.into()),
            I::NullConst => Type::NULL,
            I::Ldc(index) => self.loadable(index, false)?,
            I::Ldc2(index) => self.loadable(index, true)?,
            I::ArrayLoad(Kind::Reference) => self.pop_element(Kind::Reference)?.component(),
            I::ArrayLoad(kind) => self.pop_element(kind).map(|_| Type::primitive(kind.on_stack()))?,
            I::ArrayStore(kind) => return self.pop_kind(kind).and_then(|_| self.pop_element(kind)).map(drop),
            I::Stack(op) => {
                return self.state.frame.shuffle(op, |value, part| {
                    let value = value.ok_or_else(|| fault!("{EMPTY_STACK}"))?;
                    ensure!(part == Part::Upper || !value.is_end(), "Attempt to split long or double on the stack");
                    Ok(())
                });
            }
            I::If(Condition::Null(_), _) => return self.pop_if(Type::is_reference, "object/array").map(drop),
            I::If(Condition::References(_), _) => return self.pop_object().and_then(|_| self.pop_object()).map(drop),
            I::Jsr(entry) => {
                let subroutines = &mut self.state.subroutines;
                ensure!(subroutines.iter().all(|outer| outer.entry != entry), "Recursive call to jsr entry");
                subroutines.push(Subroutine { entry, touched: Default::default() });
                Type::return_address(entry)
            }
            I::Return(kind) => return self.return_value(kind),
            I::GetStatic(index) => self.symbol(index, Sort::Field)?.result,
            I::GetField(index) => {
                let (field, receiver) = (self.symbol(index, Sort::Field)?, self.pop_object()?);
                self.check_field_receiver(index, &field, receiver).map(|()| field.result)?
            }
            I::PutStatic(index) => return self.put(index, true),
            I::PutField(index) => return self.put(index, false),
            I::Invoke(kind, index) => self.invoke(kind, index, code)?,
            I::New(_) => {
                let object = Type::uninitialized(self.bci);
                ensure!(!self.state.frame.stack.contains(&object), "Uninitialized object on stack at creating point");
                self.replace(object, Type::TOP);
                object
            }
            I::NewArray(kind) => self.pop(Type::INT).map(|_| Type::primitive(kind).with_dimensions(1))?,
            I::NewReferenceArray(index) => self.pop(Type::INT).and_then(|_| self.array_of(index))?,
            I::MultiNewArray { class, dimensions } => {
                (0..dimensions).try_for_each(|_| self.pop(Type::INT).map(drop))?;
                self.class_at(class)?
            }
            I::ArrayLength => {
                self.pop_if(|array| array.is_array() || array == Type::NULL, "array").map(|_| Type::INT)?
            }
            I::Throw => {
                let exception = self.pop_if(|value| value.is_class() || value == Type::NULL, "object")?;
                return self.expect(exception, Type::THROWABLE, "Can only throw Throwable objects");
            }
            I::CheckCast(index) => self.pop_object().and_then(|_| self.class_at(index))?,
            I::InstanceOf(_) => self.pop_object().map(|_| Type::INT)?,
            I::MonitorEnter | I::MonitorExit => return self.pop_object().map(drop),
            _ => {
                let [top, second, result] = primitive_effect(&instruction).expect("the rest have rules above");
                self.pop_kind(top).and_then(|_| self.pop_kind(second))?;
                Type::primitive(result)
            }
        };
        if result != Type::VOID {
            result.append_to(&mut self.state.frame.stack);
        }
        Ok(())
    }

    #[inline]
    fn pop_if(&mut self, is_right: impl FnOnce(Type) -> bool, what: &str) -> Checked<Type> {
        let value = self.state.frame.stack.pop().ok_or_else(|| fault!("{EMPTY_STACK}"))?;
        ensure!(is_right(value), "Expecting to find {what} on stack");
        Ok(value)
    }

    #[inline]
    fn pop_object(&mut self) -> Checked<Type> {
        self.pop_if(Type::is_object, "object/array")
    }

    /// Pops a primitive of this type, any object for the type of an object, and nothing for `Void`.
    #[inline]
    fn pop(&mut self, expected: Type) -> Checked<Type> {
        let what = match expected {
            Type::VOID => return Ok(expected),
            Type::INT => "integer",
            Type::FLOAT => "float",
            Type::LONG => "long",
            Type::DOUBLE => "double",
            _ => return self.pop_object(),
        };
        if let Some(end) = expected.end() {
            self.pop_if(|value| value == end, what)?;
        }
        self.pop_if(|value| value == expected, what)
    }

    #[inline]
    fn pop_kind(&mut self, kind: Kind) -> Checked<Type> {
        self.pop(if kind.is_reference() { Type::OBJECT } else { Type::primitive(kind.on_stack()) })
    }

    /// Pops an index and its array.
    fn pop_element(&mut self, kind: Kind) -> Checked<Type> {
        self.pop(Type::INT)?;
        let what = match kind {
            Kind::Int => "array of ints",
            Kind::Long => "array of longs",
            Kind::Float => "array of floats",
            Kind::Double => "array of doubles",
            Kind::Char => "array of chars",
            Kind::Short => "array of shorts",
            Kind::Byte => "array of bytes or Booleans",
            _ => "array of objects or arrays",
        };
        self.pop_if(|array| array.is_array_of(kind), what)
    }

    #[inline]
    fn expect(&mut self, value: Type, expected: Type, message: &str) -> Checked {
        ensure!(self.class.fits(value, expected)?, "{message}");
        Ok(())
    }

    #[inline]
    fn touch(&mut self, slot: usize) {
        if !self.state.subroutines.is_empty() {
            self.state.touch(slot);
            self.are_handlers_stale = true;
        }
    }

    #[inline]
    fn load(&mut self, slot: u16, is_right: impl FnOnce(Type) -> bool) -> Checked<Type> {
        let value = self.state.frame.locals.get(usize::from(slot));
        let value = *value.ok_or_else(|| fault!("Accessing value from uninitialized register {slot}"))?;
        if !is_right(value) {
            ensure!(!value.is_return_address(), "Cannot load return address from register {slot}");
            return Err(fault!("Register {slot} contains wrong type"));
        }
        self.touch(slot.into());
        Ok(value)
    }

    fn load_pair(&mut self, slot: usize, expected: Type) -> Checked<Type> {
        let (locals, next) = (&self.state.frame.locals, slot + 1);
        ensure!(next < locals.len(), "Accessing value from uninitialized register pair {slot}/{next}");
        let is_right = locals[slot] == expected && Some(locals[next]) == expected.end();
        ensure!(is_right, "Register pair {slot}/{next} contains wrong type");
        self.touch(slot);
        self.touch(next);
        Ok(expected)
    }

    fn store(&mut self, kind: Kind, slot: usize) -> Checked {
        let value = match kind {
            Kind::Reference => {
                self.pop_if(|value| value.is_reference() || value.is_return_address(), "object/array")?
            }
            _ => self.pop_kind(kind)?,
        };
        if value.is_return_address() {
            self.found.address_stores.insert(self.bci);
        }
        for (slot, part) in (slot..).zip([value].into_iter().chain(value.end())) {
            self.are_handlers_stale |= self.state.frame.local(slot) != part;
            self.state.frame.set_local(slot, part);
            self.touch(slot);
        }
        Ok(())
    }

    fn replace(&mut self, object: Type, with: Type) {
        for slot in 0..self.state.frame.locals.len() {
            if self.state.frame.locals[slot] == object {
                self.touch(slot);
                self.are_handlers_stale = true;
            }
        }
        self.state.frame.replace(object, with);
    }

    fn return_value(&mut self, kind: Kind) -> Checked {
        let is_unfinished = kind == Kind::Void && self.state.frame.is_this_uninitialized;
        ensure!(!is_unfinished, "Constructor must call super() or this()");
        ensure!(!self.state.cannot_return, "Cannot return normally");
        let value = self.pop_kind(kind)?;
        self.expect(value, self.return_type, "Wrong return type in function")
    }

    fn put(&mut self, index: u16, is_static: bool) -> Checked {
        let field = self.symbol(index, Sort::Field)?;
        // HotSpot lets a constructor store `this` early too, as well as store into it.
        let pop = |this: &mut Self, expected: Type| {
            let is_early = |top: &mut Type| {
                *top == Type::UNINITIALIZED_THIS
                    && expected.is_object()
                    && !is_static
                    && this.class.is_own_field(index, &field)
            };
            if this.state.frame.stack.pop_if(is_early).is_some() { Ok(this.class.current) } else { this.pop(expected) }
        };
        let value = pop(self, field.result)?;
        if !is_static {
            let receiver = pop(self, Type::OBJECT)?;
            self.check_field_receiver(index, &field, receiver)?;
        }
        self.expect(value, field.result, "Bad type in putfield/putstatic")
    }

    fn check_field_receiver(&mut self, index: u16, field: &Symbol, receiver: Type) -> Checked {
        self.expect(receiver, field.class, "Incompatible type for getting or setting field")?;
        self.check_protected(index, field, receiver)
    }

    fn check_protected(&mut self, index: u16, member: &Symbol, receiver: Type) -> Checked {
        let class = &mut *self.class;
        let is_allowed = receiver == class.current
            || !class.is_protected(index, member)?
            || class.fits(receiver, class.current)?
            || (member.sort == Sort::Method && class.is_array_clone(index, member, receiver));
        ensure!(is_allowed, "Bad access to protected data");
        Ok(())
    }

    /// The kinds of all operands are checked before the classes of any.
    fn invoke(&mut self, kind: InvokeKind, index: u16, code: Code<'_>) -> Checked<Type> {
        let method = self.method_at(kind, index)?;
        if method.parameter_slots >= 255 {
            let values = self.class.parameters[method.parameters()].iter().filter(|slot| !slot.is_end()).count();
            let descriptor = mutf8::to_str(self.class.image.descriptor_of(index));
            ensure!(values + usize::from(kind.has_receiver()) < 256, "Signature {descriptor} has too many arguments");
        }
        self.arguments.clear();
        for position in method.parameters().rev() {
            let parameter = self.class.parameters[position];
            if !parameter.is_end() {
                let argument = self.pop(parameter)?;
                self.arguments.push((argument, parameter));
            }
        }
        let mut constructed = None;
        if method.is_constructor {
            let object = self.pop_if(Type::is_uninitialized, "uninitialized object")?;
            constructed = Some((object, self.constructed_class(index, &method, object, code)?));
        } else if kind.has_receiver() {
            let receiver = self.pop_object()?;
            self.expect(receiver, method.class, "Incompatible object argument for function call")?;
            if kind == InvokeKind::Special {
                self.expect(receiver, self.class.current, "Incompatible object argument for invokespecial")?;
            }
            if kind != InvokeKind::Interface {
                self.check_protected(index, &method, receiver)?;
            }
        }
        while let Some((argument, parameter)) = self.arguments.pop() {
            self.expect(argument, parameter, "Incompatible argument to function")?;
        }
        if let Some((object, class)) = constructed {
            self.finish_construction(object, class)?;
        }
        Ok(method.result)
    }

    fn constructed_class(&mut self, index: u16, constructor: &Symbol, object: Type, code: Code<'_>) -> Checked<Type> {
        const WRONG: &str = "Call to wrong initialization method";
        if object.is_new()
            && let (Instruction::New(created), _) = decode(code.bytecode(), object.payload())
        {
            ensure!(self.class_at(created)? == constructor.class, "{WRONG}");
            return self.check_protected(index, constructor, object).map(|()| constructor.class);
        }
        ensure!([self.class.current, self.class.superclass].contains(&constructor.class), "{WRONG}");
        Ok(self.class.current)
    }

    /// A handler may be reached after the object counts as initialised. If that is `this`, it must throw again.
    fn finish_construction(&mut self, object: Type, class: Type) -> Checked {
        let (is_this, cannot_return) = (object == Type::UNINITIALIZED_THIS, self.state.cannot_return);
        self.replace(object, class);
        self.are_handlers_stale |= is_this;
        self.state.cannot_return |= is_this;
        self.flow_to_handlers()?;
        self.state.cannot_return = cannot_return;
        Ok(())
    }
}
