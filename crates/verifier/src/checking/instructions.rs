//! The type rule of each instruction (JVMS 4.10.1.9), apart from those that name a field or method.

use ijen_classfile::bytecode::{Condition, Instruction, Opcode, StackOp};
use ijen_classfile::{Code, Kind};

use super::Checker;
use crate::error::{Checked, Fault, ensure, fault};
use crate::frame::{Part, primitive_effect};
use crate::layout;
use crate::types::Type;

impl<'a> Checker<'_, 'a> {
    #[inline(always)]
    pub(super) fn execute(&mut self, instruction: Instruction<'a>, code: Code<'a>) -> Checked {
        use Instruction as I;
        match instruction {
            I::Load(Kind::Reference, slot) => {
                let value = self.local(slot)?;
                if !value.is_reference() {
                    return Err(self.invalid("Bad local variable type", value));
                }
                self.push(value)
            }
            I::Load(kind, slot) => {
                self.expect_local(slot, Type::primitive(kind))?;
                self.push(Type::primitive(kind))
            }
            I::Store(kind, slot) => self.store(kind, slot.into()),
            I::Increment { local, .. } => self.expect_local(local, Type::INT),
            I::NullConst => self.push(Type::NULL),
            I::Ldc(index) | I::Ldc2(index) => {
                let constant = self.class.loadable(index, matches!(instruction, I::Ldc2(_)));
                self.push(constant.ok_or_else(|| self.bad_pool_entry(index))?)
            }
            I::ArrayLoad(kind) => {
                let array = self.pop_element(kind, code)?;
                self.push(if kind.is_reference() { array.component() } else { Type::primitive(kind.on_stack()) })
            }
            I::ArrayStore(kind) => {
                if kind.is_reference() { self.pop(Type::OBJECT) } else { self.pop_primitive(kind.on_stack()) }?;
                self.pop_element(kind, code).map(drop)
            }
            I::Stack(op) => self.shuffle(op, code),
            I::If(condition @ (Condition::Null(_) | Condition::References(_)), target) => {
                (0..condition.operands()).try_for_each(|_| self.pop_reference().map(drop))?;
                self.jump(target)
            }
            I::Switch(switch) => {
                ensure!(
                    layout::has_legal_padding(code, self.bci),
                    "Nonzero padding byte in lookupswitch or tableswitch"
                );
                self.pop(Type::INT)?;
                ensure!(layout::is_sorted(switch), "Bad lookupswitch instruction");
                self.jump(switch.default())?;
                switch.cases().try_for_each(|(_, target)| self.jump(target))
            }
            I::Jsr(_) | I::Ret(_) => Err(match self.opcode(code) {
                Opcode::Wide => fault!("Bad wide instruction"),
                opcode => fault!("Bad instruction: {:02x}", opcode as u8),
            }),
            I::Return(kind) => self.return_value(kind),
            I::GetStatic(index) => self.field(index, true).and_then(|field| self.push(field.result)),
            I::PutStatic(index) => self.field(index, true).and_then(|field| self.pop(field.result)).map(drop),
            I::GetField(index) => self.get_field(index),
            I::PutField(index) => self.put_field(index),
            I::Invoke(kind, index) => self.invoke(kind, index, code),
            I::New(index) => {
                let class = self.class_at(index)?;
                if class.is_array() {
                    return Err(self.invalid("Illegal new instruction", class));
                }
                self.push(Type::uninitialized(self.bci))
            }
            I::NewArray(kind) => self.pop(Type::INT).and_then(|_| self.push(Type::primitive(kind).with_dimensions(1))),
            I::NewReferenceArray(index) => {
                let array = self.class_at(index)?.array();
                self.pop(Type::INT)?;
                self.push(
                    array.ok_or_else(|| fault!("Illegal anewarray instruction, array has more than 255 dimensions"))?,
                )
            }
            I::MultiNewArray { class, dimensions } => {
                let array = self.class_at(class)?;
                ensure!(array.is_array(), "Illegal constant pool index in multianewarray instruction");
                let fits = (1..=array.dimensions()).contains(&dimensions);
                ensure!(fits, "Illegal dimension in multianewarray instruction: {dimensions}");
                (0..dimensions).try_for_each(|_| self.pop(Type::INT).map(drop))?;
                self.push(array)
            }
            I::ArrayLength => {
                let array = self.pop_reference()?;
                if !array.is_array() && array != Type::NULL {
                    return Err(self.bad_operand(array, code));
                }
                self.push(Type::INT)
            }
            I::Throw => self.pop(Type::THROWABLE).map(drop),
            I::CheckCast(index) | I::InstanceOf(index) => {
                let class = self.class_at(index)?;
                self.pop(Type::OBJECT)?;
                self.push(if matches!(instruction, I::CheckCast(_)) { class } else { Type::INT })
            }
            I::MonitorEnter | I::MonitorExit => self.pop_reference().map(drop),
            _ => {
                let [top, second, result] = primitive_effect(&instruction).expect("the rest have rules above");
                for kind in [top, second] {
                    if kind != Kind::Void {
                        self.pop_primitive(kind)?;
                    }
                }
                match instruction {
                    I::If(_, target) | I::Goto(target) => self.jump(target),
                    _ => self.push(Type::primitive(result)),
                }
            }
        }
    }

    /// Pushes nothing for `Void`.
    #[inline]
    pub(super) fn push(&mut self, value: Type) -> Checked {
        if value != Type::VOID {
            value.append_to(&mut self.frame.stack);
        }
        self.check_depth()
    }

    #[inline]
    fn check_depth(&self) -> Checked {
        ensure!(self.frame.stack.len() <= self.max_stack, "Operand stack overflow");
        Ok(())
    }

    #[inline]
    pub(super) fn pop_any(&mut self) -> Checked<Type> {
        self.frame.stack.pop().ok_or_else(|| fault!("Operand stack underflow"))
    }

    #[inline]
    pub(super) fn pop_slot(&mut self, expected: Type) -> Checked<Type> {
        let value = self.pop_any()?;
        self.expect(value, expected, "Bad type on operand stack").map(|()| value)
    }

    #[inline]
    pub(super) fn pop(&mut self, expected: Type) -> Checked<Type> {
        if let Some(end) = expected.end() {
            self.pop_slot(end)?;
        }
        self.pop_slot(expected)
    }

    /// Unlike `pop`, it reports a stack that is too short before a wrong type.
    #[inline]
    fn pop_primitive(&mut self, kind: Kind) -> Checked<Type> {
        ensure!(self.frame.stack.len() >= kind.slots().into(), "Operand stack underflow");
        self.pop(Type::primitive(kind))
    }

    #[inline]
    pub(super) fn pop_reference(&mut self) -> Checked<Type> {
        let value = self.pop_any()?;
        if value.is_reference() { Ok(value) } else { Err(self.invalid("Bad type on operand stack", value)) }
    }

    /// Pops an index and its array.
    fn pop_element(&mut self, kind: Kind, code: Code<'_>) -> Checked<Type> {
        self.pop(Type::INT)?;
        let array = self.pop_reference()?;
        if array.is_array_of(kind) { Ok(array) } else { Err(self.bad_operand(array, code)) }
    }

    #[inline]
    fn shuffle(&mut self, op: StackOp, code: Code<'_>) -> Checked {
        let outcome = self.frame.shuffle(op, |value, part| match value {
            Some(value) if value != Type::TOP && (part == Part::Upper || !value.is_end()) => Ok(()),
            _ => Err((value, part)),
        });
        match outcome {
            Ok(()) => self.check_depth(),
            Err((None, _)) => Err(fault!("Operand stack underflow")),
            Err((Some(value), Part::Upper)) => Err(self.bad_operand(value, code)),
            Err((Some(value), _)) => Err(self.invalid("Bad type on operand stack", value)),
        }
    }

    #[inline]
    fn local(&self, slot: u16) -> Checked<Type> {
        ensure!(usize::from(slot) < self.max_locals, "Local variable table overflow");
        Ok(self.frame.local(slot.into()))
    }

    /// A store that hits half of a long or double clears the other half, so the first half speaks for both.
    #[inline]
    fn expect_local(&mut self, slot: u16, expected: Type) -> Checked {
        if expected.end().is_some() {
            ensure!(usize::from(slot) + 1 < self.frame.locals.len(), "get long/double overflows locals");
        }
        self.expect(self.local(slot)?, expected, "Bad local variable type")
    }

    #[inline]
    pub(super) fn store(&mut self, kind: Kind, slot: usize) -> Checked {
        let value = if kind.is_reference() { self.pop_reference() } else { self.pop_primitive(kind) }?;
        let last = slot + usize::from(kind.slots()) - 1;
        ensure!(last < self.max_locals, "Local variable table overflow");
        let frame = &mut self.frame;
        if frame.local(slot) == value {
            return Ok(());
        }
        if frame.local(slot).is_end() {
            frame.set_local(slot - 1, Type::TOP);
        }
        if frame.local(last).end().is_some() {
            frame.set_local(last + 1, Type::TOP);
        }
        frame.set_local(last, value.end().unwrap_or(value));
        frame.set_local(slot, value);
        self.are_handlers_stale = true;
        Ok(())
    }

    fn return_value(&mut self, kind: Kind) -> Checked {
        let value = match kind {
            Kind::Void => {
                ensure!(self.return_type == Type::VOID, "Method expects a return value");
                let is_unfinished = self.is_constructor && self.frame.is_this_uninitialized;
                ensure!(!is_unfinished, "Constructor must call super() or this() before return");
                return Ok(());
            }
            Kind::Reference => self.pop_reference()?,
            _ => self.pop(Type::primitive(kind))?,
        };
        ensure!(self.return_type != Type::VOID, "Method does not expect a return value");
        self.expect(value, self.return_type, "Bad return type")
    }

    #[inline]
    pub(super) fn expect(&mut self, value: Type, expected: Type, message: &str) -> Checked {
        if self.class.is_assignable(value, expected)? {
            Ok(())
        } else {
            Err(self.unassignable(message, value, expected))
        }
    }

    pub(super) fn class_at(&mut self, index: u16) -> Checked<Type> {
        self.class.class_at(index).ok_or_else(|| self.bad_pool_entry(index))
    }

    fn opcode(&self, code: Code<'_>) -> Opcode {
        Opcode::ALL[usize::from(code.bytecode()[self.bci as usize])]
    }

    #[cold]
    pub(super) fn unassignable(&self, message: &str, value: Type, expected: Type) -> Box<Fault> {
        fault!("{message}").because(self.class.mismatch(value, expected))
    }

    #[cold]
    pub(super) fn invalid(&self, message: &str, value: Type) -> Box<Fault> {
        fault!("{message}").because(format!("Invalid type: {}", self.class.describe(value)))
    }

    #[cold]
    fn bad_operand(&self, value: Type, code: Code<'_>) -> Box<Fault> {
        self.invalid(&format!("Bad type on operand stack in {}", self.opcode(code).mnemonic()), value)
    }

    #[cold]
    pub(super) fn bad_pool_entry(&self, index: u16) -> Box<Fault> {
        let problem =
            if self.class.is_pool_index(index) { "type at constant pool entry" } else { "constant pool index" };
        fault!("Illegal {problem} {index} in class {}", self.class.external_name())
    }
}
