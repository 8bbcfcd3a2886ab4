//! Verification by type checking (JVMS 4.10.1): one pass over each method, against its stack map frames.

mod assignability;
mod instructions;
mod members;
mod stack_map;

use ijen_classfile::bytecode::{Instruction, try_decode};
use ijen_classfile::{Code, Method, descriptor, mutf8};

use crate::class::ClassContext;
use crate::error::{Checked, Severity, ensure, fault};
use crate::frame::Frame;
use crate::layout::{Coverage, Starts};
use crate::types::Type;
use stack_map::StackMap;

/// Checks one method after another, in the same buffers.
pub(crate) struct Checker<'c, 'a> {
    class: &'c mut ClassContext<'a>,
    starts: Starts,
    coverage: Coverage,
    stack_map: StackMap,
    frame: Frame,
    max_stack: usize,
    max_locals: usize,
    return_type: Type,
    is_constructor: bool,
    bci: u32,
    /// Whether the handlers that cover this instruction have yet to see the locals as they are.
    are_handlers_stale: bool,
}

impl<'c, 'a> Checker<'c, 'a> {
    pub fn new(class: &'c mut ClassContext<'a>) -> Self {
        Self {
            class,
            starts: Starts::default(),
            coverage: Coverage::default(),
            stack_map: StackMap::default(),
            frame: Frame { locals: Vec::with_capacity(32), stack: Vec::with_capacity(32), ..Frame::default() },
            max_stack: 0,
            max_locals: 0,
            return_type: Type::VOID,
            is_constructor: false,
            bci: 0,
            are_handlers_stale: true,
        }
    }

    pub fn method(&mut self, method: Method<'a>, code: Code<'a>) -> Checked {
        (self.max_stack, self.max_locals) = (code.max_stack().into(), code.max_locals().into());
        self.return_type = self.class.enter(method, &mut self.frame);
        self.is_constructor = method.is_constructor();
        self.bci = 0;
        self.tables(code).and_then(|()| self.instructions(code)).map_err(|mut fault| {
            if fault.severity == Severity::Format {
                fault.message += &format!(" in method '{}'", self.source_form(method));
            }
            fault.locate(self.class.name, method, code, self.bci)
        })
    }

    fn source_form(&self, method: Method<'_>) -> String {
        let parameters: Vec<_> = descriptor::parameters(method.descriptor()).map(descriptor::source_name).collect();
        let result = descriptor::source_name(descriptor::return_type(method.descriptor()));
        format!("{result} {}.{}({})", self.class.external_name(), mutf8::to_str(method.name()), parameters.join(", "))
    }

    fn tables(&mut self, code: Code<'a>) -> Checked {
        self.starts.scan(code.bytecode()).map_err(|bci| {
            self.bci = bci;
            fault!("Bad instruction")
        })?;
        for handler in code.handlers() {
            let (start, end, target) = (handler.start, handler.end, handler.target);
            self.bci = target;
            ensure!(self.starts.contains(start), Format: "Illegal exception table start_pc {start}");
            ensure!(self.starts.is_end(end), Format: "Illegal exception table end_pc {end}");
            ensure!(self.starts.contains(target), Format: "Illegal exception table handler_pc {target}");
            let caught = self.class.caught(handler.catch_type);
            if !self.class.is_assignable(caught, Type::THROWABLE)? {
                let fault = fault!("Catch type is not a subclass of Throwable in exception handler {target}");
                return Err(fault.because(self.class.mismatch(caught, Type::THROWABLE)));
            }
        }
        self.bci = 0;
        for (start, end) in code.local_variable_ranges() {
            ensure!(self.starts.contains(start), Format: "Illegal local variable table start_pc {start}");
            ensure!(self.starts.is_end(end), Format: "Illegal local variable table length {}", end - start);
        }
        self.coverage.load(code);
        self.stack_map.read(code, &self.frame, &mut self.starts, self.class)
    }

    fn instructions(&mut self, code: Code<'a>) -> Checked {
        let bytecode = code.bytecode();
        let mut is_reached = true;
        while (self.bci as usize) < bytecode.len() {
            match self.starts.number(self.bci) {
                Some(number) => self.adopt_frame(number, is_reached)?,
                None => ensure!(is_reached, "Expecting a stack map frame"),
            }
            self.are_handlers_stale |= self.coverage.advance(self.bci);
            // The scan has found every other fault of encoding.
            let (instruction, next) =
                try_decode(bytecode, self.bci).ok_or_else(|| fault!("Illegal newarray instruction"))?;
            // A handler sees the locals as they were before a store. No other change is hidden from it.
            if let Instruction::Store(kind, slot) = instruction {
                self.check_handlers()?;
                self.store(kind, slot.into())?;
            } else {
                self.execute(instruction, code)?;
                self.check_handlers()?;
            }
            (is_reached, self.bci) = (instruction.falls_through(), next);
        }
        ensure!(!is_reached, "Control flow falls through code end");
        Ok(())
    }

    fn adopt_frame(&mut self, number: usize, is_reached: bool) -> Checked {
        if is_reached && let Some(reason) = self.frame_mismatch(number, None)? {
            return Err(fault!("Instruction type does not match stack map").because(reason));
        }
        let declared = self.stack_map.frame(number);
        self.frame.set(declared.locals, declared.stack, declared.is_this_uninitialized);
        self.are_handlers_stale = true;
        Ok(())
    }

    fn frame_at(&self, target: u32) -> Checked<usize> {
        let number = self.starts.number(target);
        number.ok_or_else(|| fault!("Expecting a stackmap frame at branch target {}", target as i32))
    }

    fn jump(&mut self, target: u32) -> Checked {
        let (bci, offset) = (self.bci, target.wrapping_sub(self.bci) as i32);
        ensure!(offset.unsigned_abs() <= 0xffff, "Illegal target of jump or branch (bci {bci} + offset {offset})");
        match self.frame_mismatch(self.frame_at(target)?, None)? {
            None => Ok(()),
            Some(reason) => Err(fault!("Inconsistent stackmap frames at branch target {target}").because(reason)),
        }
    }

    #[inline]
    fn check_handlers(&mut self) -> Checked {
        if self.coverage.count() > 0 && self.are_handlers_stale { self.check_handlers_now() } else { Ok(()) }
    }

    fn check_handlers_now(&mut self) -> Checked {
        self.are_handlers_stale = false;
        for position in 0..self.coverage.count() {
            let handler = self.coverage.get(position);
            let caught = self.class.caught(handler.catch_type);
            ensure!(self.max_stack > 0, "Operand stack overflow");
            if let Some(reason) = self.frame_mismatch(self.frame_at(handler.target)?, Some(caught))? {
                let fault = fault!("Stack map does not match the one at exception handler {}", handler.target);
                return Err(fault.because(reason));
            }
        }
        Ok(())
    }

    /// Why the frame cannot flow to a declared one, with only `caught` on its stack if that is given.
    fn frame_mismatch(&mut self, number: usize, caught: Option<Type>) -> Checked<Option<String>> {
        let declared = self.stack_map.frame(number);
        let stack = if caught.is_some() { caught.as_slice() } else { &self.frame.stack };
        if stack.len() != declared.stack.len() {
            return Ok(Some("Current frame's stack size doesn't match stackmap.".into()));
        }
        for (place, actual, expected) in
            [("locals", &self.frame.locals[..], declared.locals), ("stack", stack, declared.stack)]
        {
            for (slot, &to) in expected.iter().enumerate() {
                let from = actual.get(slot).copied().unwrap_or(Type::TOP);
                if !self.class.is_assignable(from, to)? {
                    return Ok(Some(format!("{} (stack map, {place}[{slot}])", self.class.mismatch(from, to))));
                }
            }
        }
        let loses_flag = self.frame.is_this_uninitialized && !declared.is_this_uninitialized;
        Ok(loses_flag.then(|| "Current frame's flags are not assignable to stack map frame's.".into()))
    }
}
