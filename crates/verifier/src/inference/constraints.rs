//! The static constraints (JVMS 4.9.1), which hold for unreachable code too. The same pass finds the blocks.

use ijen_classfile::bytecode::{Instruction, InvokeKind, Opcode, try_decode};
use ijen_classfile::{Code, Kind};

use super::Inferrer;
use crate::class::{Sort, Symbol};
use crate::error::{Checked, Fault, ensure, fault};
use crate::layout;
use crate::types::Type;

impl Inferrer<'_, '_> {
    pub(super) fn check_constraints(&mut self, code: Code<'_>) -> Checked {
        let bytecode = code.bytecode();
        self.starts.scan(bytecode).map_err(|bci| {
            self.bci = bci;
            if is_cut_short(bytecode, bci) {
                fault!("Code stops in the middle of instruction  starting at offset {bci}")
            } else {
                fault!("Illegal instruction found at offset {bci}")
            }
        })?;
        self.calls.clear();
        self.leaders.clear();
        self.leaders.push(0);
        self.bci = 0;
        while (self.bci as usize) < bytecode.len() {
            // The scan has found every other fault of encoding.
            let (instruction, next) =
                try_decode(bytecode, self.bci).ok_or_else(|| fault!("Bad type passed to newarray"))?;
            self.check_operands(instruction, next, code)?;
            self.bci = next;
        }
        ensure!(code.max_stack() > 0 || code.handlers().len() == 0, "Stack size too large");
        for handler in code.handlers().rev() {
            self.bci = handler.target;
            let is_range = self.starts.contains(handler.start) && self.starts.is_end(handler.end);
            ensure!(is_range, Format: "Illegal exception table range");
            ensure!(handler.target > 0 && self.starts.contains(handler.target), Format: "Illegal exception table handler");
            let caught = self.class.caught(handler.catch_type);
            ensure!(self.class.fits(caught, Type::THROWABLE)?, "catch_type not a subclass of Throwable");
            self.leaders.push(handler.target);
        }
        Ok(())
    }

    #[inline(always)]
    fn check_operands(&mut self, instruction: Instruction<'_>, next: u32, code: Code<'_>) -> Checked {
        use Instruction as I;
        let check_local = |slot: u16, kind: Kind| {
            let fits = u32::from(slot) + u32::from(kind.slots()) <= code.max_locals().into();
            if fits { Ok(()) } else { Err(fault!("Illegal local variable number")) }
        };
        match instruction {
            I::Load(kind, slot) | I::Store(kind, slot) => check_local(slot, kind)?,
            I::Increment { local, .. } => check_local(local, Kind::Int)?,
            I::Ret(slot) => {
                check_local(slot, Kind::Reference)?;
                self.leaders.push(self.bci);
            }
            I::If(_, target) | I::Goto(target) | I::Jsr(target) => {
                self.add_target(target, "Illegal target of jump or branch")?;
                self.leaders.push(next);
                if matches!(instruction, I::Jsr(_)) {
                    self.leaders.push(self.bci);
                    self.calls.push([target, self.bci, next]);
                }
            }
            I::Switch(switch) => {
                ensure!(layout::has_legal_padding(code, self.bci), "Non zero padding bytes in switch");
                ensure!(layout::is_sorted(switch), "Unsorted lookup switch");
                self.add_target(switch.default(), "Illegal default target in switch")?;
                switch.cases().try_for_each(|(_, target)| self.add_target(target, "Illegal branch in tableswitch"))?;
            }
            I::Ldc(index) => _ = self.loadable(index, false)?,
            I::Ldc2(index) => _ = self.loadable(index, true)?,
            I::GetStatic(index) | I::PutStatic(index) | I::GetField(index) | I::PutField(index) => {
                self.symbol(index, Sort::Field)?;
            }
            I::Invoke(kind, index) => self.check_call(kind, index, code)?,
            I::CheckCast(index) | I::InstanceOf(index) => _ = self.class_at(index)?,
            I::New(index) => ensure!(self.class_at(index)?.is_class(), "Illegal creation of multi-dimensional array"),
            I::NewReferenceArray(index) => _ = self.array_of(index)?,
            I::MultiNewArray { class, dimensions } => {
                ensure!((1..=self.class_at(class)?.dimensions()).contains(&dimensions), "Illegal dimension argument");
            }
            _ => {}
        }
        Ok(())
    }

    fn add_target(&mut self, target: u32, message: &str) -> Checked {
        ensure!(self.starts.contains(target), "{message}");
        self.leaders.push(target);
        Ok(())
    }

    fn check_call(&mut self, kind: InvokeKind, index: u16, code: Code<'_>) -> Checked {
        ensure!(kind != InvokeKind::Dynamic, "invokedynamic bytecode is not supported in this class file version");
        let method = self.method_at(kind, index)?;
        if method.is_constructor {
            ensure!(kind == InvokeKind::Special, "Must call initializers using invokespecial");
        } else {
            ensure!(!method.is_internal, "Illegal call to internal method");
            if kind == InvokeKind::Special && method.class != self.class.current {
                ensure!(self.class.names_superclass(method.class)?, "Illegal use of nonvirtual function call");
            }
        }
        if kind == InvokeKind::Interface {
            let [count, zero] = layout::trailing_operands(code, self.bci);
            ensure!(count == method.parameter_slots + 1, "Inconsistent args_size for invokeinterface");
            ensure!(zero == 0, "Fourth operand byte of invokeinterface must be zero");
        }
        Ok(())
    }

    #[inline]
    pub(super) fn symbol(&mut self, index: u16, sort: Sort) -> Checked<Symbol> {
        self.class.symbol(index).filter(|symbol| symbol.sort == sort).ok_or_else(|| self.bad_pool_entry(index))
    }

    pub(super) fn method_at(&mut self, kind: InvokeKind, index: u16) -> Checked<Symbol> {
        self.symbol(index, if kind == InvokeKind::Interface { Sort::InterfaceMethod } else { Sort::Method })
    }

    pub(super) fn class_at(&mut self, index: u16) -> Checked<Type> {
        Ok(self.symbol(index, Sort::Class)?.class)
    }

    pub(super) fn array_of(&mut self, index: u16) -> Checked<Type> {
        self.class_at(index)?.array().ok_or_else(|| fault!("Array with too many dimensions"))
    }

    pub(super) fn loadable(&mut self, index: u16, is_wide: bool) -> Checked<Type> {
        self.class.loadable(index, is_wide).ok_or_else(|| self.bad_pool_entry(index))
    }

    #[cold]
    fn bad_pool_entry(&self, index: u16) -> Box<Fault> {
        fault!(
            "Illegal {}",
            if self.class.is_pool_index(index) { "type in constant pool" } else { "constant pool index" }
        )
    }
}

/// Whether a bad instruction's length can be told, and only runs past the end.
#[cold]
fn is_cut_short(bytecode: &[u8], bci: u32) -> bool {
    const LONGEST_SWITCH: usize = 8 << 16;
    let header = match Opcode::from_byte(bytecode[bci as usize]) {
        None => return false,
        Some(Opcode::Wide) => bci + 1,
        Some(Opcode::Lookupswitch) => (bci | 3) + 5,
        Some(Opcode::Tableswitch) => (bci | 3) + 9,
        Some(_) => return true,
    };
    (header as usize) < bytecode.len() && try_decode(&[bytecode, &vec![0; LONGEST_SWITCH]].concat(), bci).is_some()
}
