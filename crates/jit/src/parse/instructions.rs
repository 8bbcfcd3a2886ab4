//! What each instruction does.

use ijen_abi::Stub;
use ijen_classfile::bytecode::{self, BinaryOp, Instruction};
use ijen_classfile::{Constant as PoolEntry, Kind};

use super::Parser;
use crate::build::{Condition, Dead};
use crate::ir::*;
use crate::{KnownClass, Reason};

impl Parser<'_, '_> {
    /// `Dead` also stands for an instruction that has sent control on by itself.
    pub(super) fn instruction(&mut self, instruction: Instruction<'_>) -> Result<(), Dead> {
        use Instruction::*;
        let (scope, b) = (&mut self.scope, &mut self.b);
        match instruction {
            Nop => {}
            NullConst => scope.push(Kind::Reference, b.null()),
            IntConst(value) => scope.push(Kind::Int, b.int(value)),
            LongConst(value) => scope.push(Kind::Long, b.long(value)),
            FloatConst(value) => scope.push(Kind::Float, b.float(Ty::Float, value.into())),
            DoubleConst(value) => scope.push(Kind::Double, b.float(Ty::Double, value)),
            Ldc(index) | Ldc2(index) => self.load_constant(index)?,
            Load(kind, local) => scope.push(kind, scope.slots[usize::from(local)]),
            Store(kind, local) => {
                let value = scope.pop(kind);
                scope.set(local.into(), kind, value);
            }
            Increment { local, delta } => {
                let slot = &mut scope.slots[usize::from(local)];
                *slot = b.with_constant(Op::Add, *slot, delta.into());
            }
            Stack(op) => {
                let (popped, pushed) = op.shuffle();
                scope.top -= popped;
                let old = Inputs::from_slice(&scope.slots[scope.top..][..popped]);
                pushed.iter().for_each(|&position| scope.push(Kind::Int, old[position]));
            }
            Binary(op, kind) => self.binary(op, kind)?,
            Negate(kind) => {
                let value = scope.pop(kind);
                scope.push(kind, b.pure(Op::Neg, Ty::of(kind), &[value]));
            }
            Convert(from, to) => {
                let value = scope.pop(from);
                let op = if to.on_stack() == to { Op::Convert } else { Op::Narrow(to) };
                scope.push(to, b.pure(op, Ty::of(to), &[value]));
            }
            Compare { kind, unordered } => {
                let (right, left) = (scope.pop(kind), scope.pop(kind));
                let order = b.pure(Op::Compare(unordered), Ty::Int, &[left, right]);
                let zero = b.int(0);
                // Joined to its branch, the result is in no frame state, and need never be computed.
                if let Some((If(bytecode::Condition::Zero(comparison), target), next)) = self.peek() {
                    return Err(self.conditional(
                        Condition::compare(comparison, order, zero),
                        self.scope.next,
                        target,
                        next,
                    ));
                }
                self.scope.push(Kind::Int, order);
            }
            If(condition, target) => return Err(self.branch(condition, target)),
            Goto(target) => return Err(self.jump(target)),
            Switch(switch) => return Err(self.switch(switch)),
            Jsr(_) | Ret(_) => unreachable!("subroutines are inlined before any tier sees them"),
            Return(kind) => {
                let value = if kind == Kind::Void { Value::NONE } else { scope.pop(kind) };
                return Err(self.return_value(value));
            }
            Throw => {
                let exception = self.pop_non_null()?;
                return Err(self.throw(exception));
            }
            GetStatic(index) => self.get_field(index, true)?,
            PutStatic(index) => self.put_field(index, true)?,
            GetField(index) => self.get_field(index, false)?,
            PutField(index) => self.put_field(index, false)?,
            ArrayLoad(kind) => self.load_element(kind)?,
            ArrayStore(kind) => self.store_element(kind)?,
            ArrayLength => {
                let array = self.pop_non_null()?;
                self.scope.push(Kind::Int, self.b.pure(Op::Length, Ty::Int, &[array]));
            }
            Invoke(kind, index) => self.invoke(kind, index)?,
            New(index) => {
                let class = self.resolved_class(index)?;
                let object = self.new_instance(class)?;
                self.scope.push(Kind::Reference, object);
            }
            NewArray(kind) => {
                let class = self.resolved(self.vm.known_class(KnownClass::ArrayOf(kind)))?;
                self.push_new_array(class, 1);
            }
            NewReferenceArray(index) => {
                let component = self.resolved_class(index)?;
                let class = self.resolved(self.vm.array_of(component))?;
                self.push_new_array(class, 1);
            }
            MultiNewArray { class, dimensions } => {
                let class = self.resolved_class(class)?;
                self.push_new_array(class, dimensions.into());
            }
            CheckCast(index) => self.check_cast(index)?,
            InstanceOf(index) => self.instance_of(index)?,
            MonitorEnter | MonitorExit => {
                let object = self.pop_non_null()?;
                let state = self.scope.during_call(&mut self.b.graph, Kind::Void);
                let op = if instruction == MonitorEnter { Op::MonitorEnter } else { Op::MonitorExit };
                self.b.append(op, Ty::Void, &[object], state);
            }
        }
        Ok(())
    }

    fn load_constant(&mut self, index: u16) -> Result<(), Dead> {
        let image = self.scope.code.image();
        let bits = crate::Constant::Bits;
        let (kind, constant) = match image.constant(index) {
            PoolEntry::Integer(value) => (Kind::Int, bits(value.into())),
            PoolEntry::Long(value) => (Kind::Long, bits(value)),
            PoolEntry::Float(value) => (Kind::Float, bits(value.to_bits().into())),
            PoolEntry::Double(value) => (Kind::Double, bits(value.to_bits() as i64)),
            entry => {
                let is_dynamic = matches!(entry, PoolEntry::Dynamic { .. });
                let kind = if is_dynamic { Kind::of(image.descriptor_of(index)) } else { Kind::Reference };
                let constant = self.resolved(self.vm.resolved_constant(self.scope.method, index))?;
                match entry {
                    PoolEntry::String(_) => {}
                    PoolEntry::Class(_) => self.resolved_class(index).map(|class| self.load_class(class))?,
                    _ => self.wait_for(crate::Gate::Linked(self.scope.info.holder, index)),
                }
                (kind, constant)
            }
        };
        self.scope.push(kind, self.b.constant(Ty::of(kind), constant));
        Ok(())
    }

    fn binary(&mut self, op: BinaryOp, kind: Kind) -> Result<(), Dead> {
        let right = self.scope.pop(if op.is_shift() { Kind::Int } else { kind });
        let left = self.scope.pop(kind);
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && !kind.is_floating() {
            let zero = self.b.graph.constant(Ty::of(kind), 0);
            self.check(!Condition::new(Test::Equal, right, zero), Reason::Division, Stub::ThrowDivisionByZero, &[])?;
        }
        let op = match op {
            BinaryOp::Add => Op::Add,
            BinaryOp::Sub => Op::Sub,
            BinaryOp::Mul => Op::Mul,
            BinaryOp::Div => Op::Div,
            BinaryOp::Rem => Op::Rem,
            BinaryOp::Shl => Op::Shl,
            BinaryOp::Shr => Op::Shr,
            BinaryOp::Ushr => Op::Ushr,
            BinaryOp::And => Op::And,
            BinaryOp::Or => Op::Or,
            BinaryOp::Xor => Op::Xor,
        };
        self.scope.push(kind, self.b.binary(op, left, right));
        Ok(())
    }

    /// An int as a field or result of `kind` holds it.
    pub(super) fn narrow(&mut self, kind: Kind, value: Value) -> Value {
        match kind {
            Kind::Boolean => self.b.with_constant(Op::And, value, 1),
            Kind::Byte | Kind::Char | Kind::Short => self.b.pure(Op::Narrow(kind), Ty::Int, &[value]),
            _ => value,
        }
    }

    pub(super) fn return_value(&mut self, value: Value) -> Dead {
        let value = self.narrow(self.scope.info.definition.return_kind(), value);
        self.unlock_method();
        if self.callers.is_empty() {
            return self.b.end(Op::Return, value.get().as_slice(), StateId::NONE);
        }
        self.scope.returns.push((self.b.suspend(), value));
        Dead
    }

    pub(super) fn unlock_method(&mut self) {
        if let Some(monitor) = self.scope.monitor.get() {
            self.b.append(Op::BalancedMonitorExit, Ty::Void, &[monitor], StateId::NONE);
        }
    }
}
