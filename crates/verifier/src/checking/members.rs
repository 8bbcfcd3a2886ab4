//! The type rules of field accesses and calls.

use ijen_classfile::Code;
use ijen_classfile::bytecode::{Instruction, InvokeKind, decode};

use super::Checker;
use crate::class::{Sort, Symbol};
use crate::error::{Checked, ensure};
use crate::layout::trailing_operands;
use crate::types::Type;

impl Checker<'_, '_> {
    #[inline]
    pub(super) fn field(&mut self, index: u16, is_static: bool) -> Checked<Symbol> {
        let field = self.class.symbol(index).filter(|symbol| symbol.sort == Sort::Field);
        let field = field.ok_or_else(|| self.bad_pool_entry(index))?;
        ensure!(
            is_static || field.class.is_class(),
            "Expecting reference to class in class {} at constant pool index {index}",
            self.class.external_name()
        );
        Ok(field)
    }

    #[inline]
    pub(super) fn get_field(&mut self, index: u16) -> Checked {
        let field = self.field(index, false)?;
        let receiver = self.pop_slot(field.class)?;
        self.check_protected(index, &field, receiver, "data in getfield")?;
        self.push(field.result)
    }

    pub(super) fn put_field(&mut self, index: u16) -> Checked {
        let field = self.field(index, false)?;
        self.pop(field.result)?;
        let receiver = self.pop_any()?;
        if receiver == Type::UNINITIALIZED_THIS && self.class.is_own_field(index, &field) {
            return Ok(());
        }
        self.expect(receiver, field.class, "Bad type on operand stack in putfield")?;
        self.check_protected(index, &field, receiver, "data in putfield")
    }

    #[inline]
    fn check_protected(&mut self, index: u16, member: &Symbol, receiver: Type, what: &str) -> Checked {
        let class = &mut *self.class;
        if receiver == class.current
            || !class.is_protected(index, member)?
            || (member.sort == Sort::Method && class.is_array_clone(index, member, receiver))
            || class.may_reach_protected(receiver)?
        {
            return Ok(());
        }
        Err(self.unassignable(&format!("Bad access to protected {what}"), receiver, self.class.current))
    }

    pub(super) fn invoke(&mut self, kind: InvokeKind, index: u16, code: Code<'_>) -> Checked {
        let major = code.image().version().major;
        let method = self.class.symbol(index).filter(|symbol| match (kind, symbol.sort) {
            (InvokeKind::Special | InvokeKind::Static, Sort::InterfaceMethod) => major >= 52,
            (InvokeKind::Interface, sort) => sort == Sort::InterfaceMethod,
            (InvokeKind::Dynamic, sort) => sort == Sort::CallSite,
            (_, sort) => sort == Sort::Method,
        });
        let method = method.ok_or_else(|| self.bad_pool_entry(index))?;
        match kind {
            InvokeKind::Interface => {
                let [count, zero] = trailing_operands(code, self.bci);
                ensure!(count == method.parameter_slots + 1, "Inconsistent args count operand in invokeinterface");
                ensure!(zero == 0, "Fourth operand byte of invokeinterface must be zero");
            }
            InvokeKind::Dynamic => ensure!(
                trailing_operands(code, self.bci) == [0, 0],
                "Third and fourth operand bytes of invokedynamic must be zero"
            ),
            _ => {}
        }
        if method.is_internal {
            ensure!(kind == InvokeKind::Special && method.is_constructor, "Illegal call to internal method");
        } else if kind == InvokeKind::Special {
            self.check_special_target(method.class)?;
        }

        for position in method.parameters().rev() {
            self.pop_slot(self.class.parameters[position])?;
        }
        match kind {
            InvokeKind::Special if method.is_constructor => self.construct(index, &method, code)?,
            InvokeKind::Special => _ = self.pop_slot(self.class.current)?,
            InvokeKind::Interface => _ = self.pop_slot(method.class)?,
            InvokeKind::Virtual => {
                let receiver = self.pop_slot(method.class)?;
                self.check_protected(index, &method, receiver, "data in invokevirtual")?;
            }
            InvokeKind::Static | InvokeKind::Dynamic => {}
        }
        self.push(method.result)
    }

    /// JVMS 4.9.2: the current class, a superclass or a direct superinterface.
    fn check_special_target(&mut self, target: Type) -> Checked {
        let class = &mut *self.class;
        if [class.current, class.superclass, Type::OBJECT].contains(&target)
            || class.image.interfaces().any(|index| class.class_at(index) == Some(target))
        {
            return Ok(());
        }
        ensure!(
            class.is_assignable(class.current, target)?,
            "Bad invokespecial instruction: current class isn't assignable to reference class."
        );
        ensure!(
            !class.is_interface(target)?,
            "Bad invokespecial instruction: interface method to invoke is not in a direct superinterface."
        );
        Ok(())
    }

    fn construct(&mut self, index: u16, constructor: &Symbol, code: Code<'_>) -> Checked {
        let object = self.pop_reference()?;
        let is_this = object == Type::UNINITIALIZED_THIS;
        let class = if is_this {
            if ![self.class.current, self.class.superclass].contains(&constructor.class) {
                return Err(self.unassignable("Bad <init> method call", constructor.class, self.class.current));
            }
            self.class.current
        } else if object.is_new()
            && let (Instruction::New(created), _) = decode(code.bytecode(), object.payload())
        {
            let class = self.class_at(created)?;
            if class != constructor.class {
                return Err(self.unassignable("Call to wrong <init> method", class, constructor.class));
            }
            self.check_protected(index, constructor, class, "<init> method")?;
            class
        } else {
            return Err(self.invalid("Bad operand type when invoking <init>", object));
        };

        // The constructor may throw before or after the object counts as initialised, and `this` never does then.
        self.are_handlers_stale |= is_this;
        self.frame.is_this_uninitialized |= is_this;
        self.check_handlers()?;
        self.are_handlers_stale |= is_this || self.frame.locals.contains(&object);
        self.frame.replace(object, class);
        if is_this {
            self.frame.is_this_uninitialized = true;
            self.check_handlers()?;
            self.frame.is_this_uninitialized = false;
        }
        Ok(())
    }
}
