//! The interpreter: one handler for each opcode, generated from the templates when the first class is linked.
//!
//! It runs the class file's own bytes. The machine stack is the operand stack.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use ijen_abi::Stub;
use ijen_abi::address::{METHOD_SHIFT, countdown_address};
use ijen_abi::x64::{ARGUMENTS, CALLEE, CALLEE_ENTRY, FRAME, STACK_LIMIT, THREAD, stub_argument};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Label, Mem, Operand};
use ijen_classfile::Kind;
use ijen_classfile::bytecode::{self, Instruction, InvokeKind, Opcode, Switch};
use ijen_runtime::Method;
use ijen_runtime::execution::code::{CodeKind, named};
use ijen_runtime::execution::frame::{BYTECODE, FIRST_LOCAL, METHOD, RESUME_STACK};
use ijen_runtime::linking::slot::Slot;
use ijen_runtime::memory::metadata::MetaSlice;

use super::calls::{self, ARGUMENTS_END};
use super::emitter::{Emitter, frame_slot};
use super::stubs::{self, EXIT_FRAME, stub_address};
use super::templates::{self, SlowPath, Tier, call_if};
use crate::routines;
use crate::tiering::CALL_WEIGHT;
use crate::transfer::stack_top;

/// The address of the current instruction.
const PC: Reg = R14;
const RUNNING: Reg = R12;
const LINKS: Reg = R13;

/// The handlers of the instructions after `wide` follow the others.
const WIDE_HANDLERS: usize = 256;

pub struct Interpreter {
    pub entry: usize,
    pub native_entry: usize,
    /// For `Object.<init>`, when the object has a finalizer.
    pub finalizable_entry: usize,
    // These three go on in a frame that has been laid out; see `Resumption`.
    pub execute: usize,
    pub enter: usize,
    pub throw: usize,
    /// By whether the call instruction is long, and the slots of its result.
    return_sites: [[usize; 3]; 2],
    _handlers: MetaSlice<AtomicUsize>,
}

impl Interpreter {
    /// Where a call instruction of `length` bytes returns to.
    pub fn return_site(&self, length: u32, result_slots: u16) -> usize {
        self.return_sites[usize::from(length == 5)][usize::from(result_slots)]
    }
}

#[inline]
pub fn interpreter() -> &'static Interpreter {
    static INTERPRETER: LazyLock<&Interpreter> = LazyLock::new(|| {
        let address = named("interpreter", || Box::into_raw(Box::new(generate())) as usize);
        // SAFETY: nothing else has that name, and the box is never freed.
        unsafe { &*(address as *const Interpreter) }
    });
    &INTERPRETER
}

struct Generator {
    a: Emitter,
    handlers: Mem,
    slow_paths: Vec<SlowPath>,
    /// The instruction being generated.
    opcode: Opcode,
    length: i32,
    is_wide: bool,
    return_sites: [[u32; 3]; 2],
}

impl Deref for Generator {
    type Target = Emitter;

    fn deref(&self) -> &Emitter {
        &self.a
    }
}

impl DerefMut for Generator {
    fn deref_mut(&mut self) -> &mut Emitter {
        &mut self.a
    }
}

/// The bytes at `offset` in the current instruction.
const fn operand(offset: i32) -> Mem {
    Mem::at(PC, offset)
}

fn generate() -> Interpreter {
    let handlers = MetaSlice::from_fn(2 * WIDE_HANDLERS, |_| AtomicUsize::new(0));
    let mut g = Generator {
        a: Emitter::with_capacity(24 << 10),
        handlers: Mem::scaled(Rax, 3, handlers.address() as i32),
        slow_paths: Vec::new(),
        opcode: Opcode::Nop,
        length: 0,
        is_wide: false,
        return_sites: [[0; 3]; 2],
    };
    let [entry, enter, execute, throw, finalizable_entry] = g.method_entries();
    let native_entry = g.native_entry();
    let mut offsets = Vec::with_capacity(handlers.len());
    for is_wide in [false, true] {
        for opcode in Opcode::ALL {
            let slot = usize::from(is_wide) * WIDE_HANDLERS + opcode as usize;
            offsets.extend(g.handler(opcode, is_wide).map(|offset| (slot, offset)));
        }
    }
    std::mem::take(&mut g.slow_paths).into_iter().for_each(|path| path.emit(&mut g));

    let start = g.a.install_essential(CodeKind::Interpreter, "interpreter");
    let address = |offset: u32| start + offset as usize;
    offsets.into_iter().for_each(|(slot, offset)| handlers[slot].store(address(offset), Ordering::Relaxed));
    Interpreter {
        entry: address(entry),
        native_entry: address(native_entry),
        finalizable_entry: address(finalizable_entry),
        execute: address(execute),
        enter: address(enter),
        throw: address(throw),
        return_sites: g.return_sites.map(|sites| sites.map(address)),
        _handlers: handlers,
    }
}

impl Generator {
    fn load_u16(&mut self, register: Reg, offset: i32) {
        self.movzx(register, W16, operand(offset));
        self.bswap(W32, register);
        self.shr(W32, register, 16);
    }

    fn load_i16(&mut self, register: Reg, offset: i32) {
        self.movzx(register, W16, operand(offset));
        self.bswap(W64, register);
        self.sar(W64, register, 48);
    }

    fn load_i32(&mut self, register: Reg, source: Mem) {
        self.mov(W32, register, source);
        self.bswap(W32, register);
        self.movsx(W64, register, W32, register);
    }

    fn dispatch(&mut self, step: i32) {
        self.movzx(Rax, W8, operand(step));
        if step != 0 {
            self.add(W64, PC, step);
        }
        self.a.jump_indirect(self.handlers);
    }

    fn reload_registers(&mut self) {
        self.mov(W64, PC, Mem::at(FRAME, BYTECODE));
        self.mov(W32, RUNNING, Mem::at(FRAME, METHOD));
        self.mov(W32, LINKS, Mem::at(RUNNING, Method::LINKS));
    }

    /// Leaves in `register` the stack pointer of a frame with as many slots as the method's field at `offset` says.
    fn stack_for(&mut self, register: Reg, offset: i32) {
        self.mov(W32, Rax, Mem::at(RUNNING, offset));
        self.neg(W64, Rax);
        self.lea(W64, register, Mem::indexed(FRAME, Rax, 3, stack_top(0)));
    }

    /// Makes the frame as far as its arguments, and checks that there is room for the rest.
    fn open_method_frame(&mut self) {
        let (more, copy) = (self.label(), self.label());
        self.open_frame();
        self.mov(W64, Rax, CALLEE);
        self.shl(W64, Rax, 32);
        self.push(Rax);
        self.mov(W64, PC, Mem::at(CALLEE, Method::BYTECODE));
        self.push(PC);
        self.push(Rax);
        ARGUMENTS.into_iter().for_each(|register| self.push(register));
        self.mov(W32, RUNNING, CALLEE);
        self.mov(W32, LINKS, Mem::at(CALLEE, Method::LINKS));
        self.movzx(Rcx, W16, Mem::at(CALLEE, Method::ARGUMENT_SLOTS));
        self.sub(W32, Rcx, ARGUMENTS.len() as i32);
        self.jump_if_short(Cond::BelowOrEqual, more);
        self.bind(copy);
        self.push(Mem::indexed(FRAME, Rcx, 3, 8));
        self.dec(W32, Rcx);
        self.jump_if_short(Cond::NOT_ZERO, copy);
        self.bind(more);
        self.stack_for(Rax, Method::FRAME_SLOTS);
        self.cmp(W64, Rax, STACK_LIMIT);
        call_if(self, Cond::Below, stub_address(Stub::EntryCheck));
    }

    fn method_entries(&mut self) -> [u32; 5] {
        let entry = self.offset();
        self.open_method_frame();
        let countdown = self.countdown();
        self.sub(W32, countdown, CALL_WEIGHT);
        call_if(self, Cond::Sign, stubs::hot_entry());
        let counted = self.here();
        self.stack_for(Rsp, Method::MAX_LOCALS);
        templates::enter_monitor_of_method(self);
        self.dispatch(0);

        let enter = self.offset();
        self.reload_registers();
        self.jump(counted);

        let execute = self.offset();
        self.reload_registers();
        self.dispatch(0);

        let throw = self.offset();
        self.reload_registers();
        templates::emit(self, Instruction::Throw);

        let finalizable_entry = self.offset();
        self.open_method_frame();
        self.mov(W64, Rax, frame_slot(0));
        self.mov(W64, stub_argument(0), Rax);
        self.call_stub(stub_address(Stub::RegisterFinalizer));
        self.jump(counted);
        [entry, enter, execute, throw, finalizable_entry]
    }

    fn native_entry(&mut self) -> u32 {
        let (exit, thrown) = (self.label(), self.label());
        self.align(16);
        let entry = self.offset();
        self.open_method_frame();
        self.lea(W64, Rdx, frame_slot(0));
        self.call(exit);
        self.close_frame_and_return();

        // An exit frame that saves no register.
        self.bind(exit);
        self.open_frame();
        self.push(1);
        self.mov(W64, EXIT_FRAME, FRAME);
        self.mov(W64, Rdi, THREAD);
        self.mov(W32, Rsi, RUNNING);
        self.call_rust(routines::call_native as *const ());
        self.test(W64, Rdx, Rdx);
        self.jump_if_short(Cond::NOT_ZERO, thrown);
        self.close_frame_and_return();
        self.bind(thrown);
        self.mov(W64, Rax, Rdx);
        self.jump_to(stubs::land());
        entry
    }

    /// Returns its offset, if such an instruction can run.
    fn handler(&mut self, opcode: Opcode, is_wide: bool) -> Option<u32> {
        // An instance of the instruction whose operands are all valid: a switch has one case, an array is of ints.
        let mut sample = [0; 24];
        let start = usize::from(is_wide);
        sample[0] = Opcode::Wide as u8;
        sample[start] = opcode as u8;
        match opcode {
            Opcode::Newarray => sample[start + 1] = 10,
            Opcode::Multianewarray | Opcode::Invokeinterface => sample[start + 3] = 1,
            _ => {}
        }
        let decoded = bytecode::try_decode(&sample, 0);
        if opcode == Opcode::Wide && !is_wide {
            let offset = self.offset();
            self.movzx(Rax, W8, operand(1));
            self.a.jump_indirect(self.handlers.offset(8 * WIDE_HANDLERS as i32));
            return Some(offset);
        }
        let (instruction, length) = decoded.filter(|it| !matches!(it.0, Instruction::Jsr(_) | Instruction::Ret(_)))?;
        (self.opcode, self.length, self.is_wide) = (opcode, length as i32, is_wide);
        self.align(16);
        let offset = self.offset();
        templates::emit(self, instruction);
        if instruction.falls_through() && !matches!(instruction, Instruction::Invoke(..)) {
            self.next_instruction();
        }
        Some(offset)
    }

    /// Changes `rcx`.
    fn local(&mut self, local: u16) -> Mem {
        match (self.is_wide, self.length) {
            (true, _) => self.load_u16(Rcx, 2),
            (_, 1) => return frame_slot(local.into()),
            _ => self.movzx(Rcx, W8, operand(1)),
        }
        self.neg(W64, Rcx);
        Mem::indexed(FRAME, Rcx, 3, FIRST_LOCAL)
    }

    /// Jumps by the distance in `rcx`.
    fn jump_by_rcx(&mut self) {
        let backward = self.label();
        self.add(W64, PC, Rcx);
        self.test(W32, Rcx, Rcx);
        self.jump_if_short(Cond::LessOrEqual, backward);
        self.dispatch(0);
        self.bind(backward);
        templates::loop_header(self);
        // A method with a profile has baseline code to go on in.
        self.cmp(W32, Mem::at(RUNNING, Method::PROFILE), 0);
        call_if(self, Cond::NotEqual, stubs::hot_loop());
        self.dispatch(0);
    }

    /// For the key in `eax` and the table at `rbx`: its case in `edx` and that case's entry in `rbx`, or else the
    /// number of cases in `edx`.
    fn find_in_table(&mut self, found: Label) {
        let missing = self.label();
        self.load_i32(Rcx, Mem::at(Rbx, 4));
        self.load_i32(Rdx, Mem::at(Rbx, 8));
        self.sub(W32, Rax, Rcx);
        self.sub(W32, Rdx, Rcx);
        self.inc(W32, Rdx);
        self.cmp(W32, Rax, Rdx);
        self.jump_if_short(Cond::AboveOrEqual, missing);
        self.mov(W32, Rdx, Rax);
        self.lea(W64, Rbx, Mem::indexed(Rbx, Rdx, 2, 12));
        self.jump_short(found);
        self.bind(missing);
    }

    /// As [`Self::find_in_table`], by binary search between `esi` and `edi`.
    fn find_in_pairs(&mut self, found: Label) {
        let (missing, equal, greater) = (self.label(), self.label(), self.label());
        self.xor(W32, Rsi, Rsi);
        self.load_i32(Rdi, Mem::at(Rbx, 4));
        let search = self.here();
        self.cmp(W32, Rsi, Rdi);
        self.jump_if_short(Cond::AboveOrEqual, missing);
        self.lea(W32, Rdx, Mem::indexed(Rsi, Rdi, 0, 0));
        self.shr(W32, Rdx, 1);
        self.load_i32(Rcx, Mem::indexed(Rbx, Rdx, 3, 8));
        self.cmp(W32, Rax, Rcx);
        self.jump_if_short(Cond::Equal, equal);
        self.jump_if_short(Cond::Greater, greater);
        self.mov(W32, Rdi, Rdx);
        self.jump(search);
        self.bind(greater);
        self.lea(W32, Rsi, Mem::at(Rdx, 1));
        self.jump(search);
        self.bind(equal);
        self.lea(W64, Rbx, Mem::indexed(Rbx, Rdx, 3, 12));
        self.jump_short(found);
        self.bind(missing);
        self.load_i32(Rdx, Mem::at(Rbx, 4));
    }
}

impl Tier for Generator {
    fn method(&self) -> Option<&'static Method> {
        None
    }

    fn method_field(&self, offset: i32) -> Mem {
        Mem::at(RUNNING, offset)
    }

    fn countdown(&mut self) -> Mem {
        self.mov(W32, Rax, RUNNING);
        self.shr(W32, Rax, METHOD_SHIFT as i32);
        Mem::scaled(Rax, 2, countdown_address(0) as i32)
    }

    fn push_value(&mut self, register: Reg, kind: Kind) {
        (0..kind.slots()).for_each(|_| self.push(register));
    }

    fn push_constant(&mut self, bits: i64, kind: Kind) {
        self.mov_imm64(Rax, bits);
        self.push_value(Rax, kind);
    }

    fn pop_value(&mut self, register: Reg, kind: Kind) {
        (0..kind.slots()).for_each(|_| self.pop(register));
    }

    fn pop_operand(&mut self, scratch: Reg, kind: Kind) -> Operand {
        self.pop_value(scratch, kind);
        scratch.into()
    }

    fn peek(&mut self, register: Reg, depth: usize) {
        self.mov(W64, register, Mem::at(Rsp, 8 * depth as i32));
    }

    fn discard(&mut self, slots: usize) {
        self.add(W64, Rsp, 8 * slots as i32);
    }

    fn sync(&mut self) {}

    fn top(&self) -> Mem {
        Mem::at(Rsp, 0)
    }

    fn push_int(&mut self, value: i32) {
        match self.length {
            1 => return self.push(value),
            2 => self.movsx(W32, Rax, W8, operand(1)),
            _ => self.load_i16(Rax, 1),
        }
        self.push(Rax);
    }

    fn load_local(&mut self, kind: Kind, local: u16) {
        let local = self.local(local);
        self.mov(W64, Rax, local);
        self.push_value(Rax, kind);
    }

    fn store_local(&mut self, kind: Kind, local: u16) {
        let local = self.local(local);
        self.pop_value(Rax, kind);
        self.mov(W64, local, Rax);
    }

    fn increment(&mut self, local: u16, _: i16) {
        let local = self.local(local);
        if self.is_wide {
            self.load_i16(Rax, 4)
        } else {
            self.movsx(W64, Rax, W8, operand(2))
        }
        self.add(W64, local, Rax);
    }

    fn discard_dimensions(&mut self, _: u8) {
        self.movzx(Rcx, W8, operand(3));
        self.lea(W64, Rsp, Mem::indexed(Rsp, Rcx, 3, 0));
    }

    fn goto(&mut self, _: u32) {
        if self.opcode == Opcode::GotoW {
            self.load_i32(Rcx, operand(1))
        } else {
            self.load_i16(Rcx, 1)
        }
        self.jump_by_rcx();
    }

    fn switch(&mut self, switch: Switch<'_>) {
        let found = self.label();
        // The operands are aligned from the start of the code, which can be anywhere.
        self.lea(W64, Rbx, operand(4));
        self.sub(W64, Rbx, Mem::at(RUNNING, Method::BYTECODE));
        self.and(W32, Rbx, -4);
        self.add(W64, Rbx, Mem::at(RUNNING, Method::BYTECODE));
        if switch.low().is_some() {
            self.find_in_table(found)
        } else {
            self.find_in_pairs(found)
        }
        self.bind(found);
        self.profile(|a, entry| a.inc(W32, Mem::indexed(R10, Rdx, 2, entry.disp)));
        self.load_i32(Rcx, Mem::at(Rbx, 0));
        self.jump_by_rcx();
    }

    fn invoke(&mut self, kind: InvokeKind, index: u16) {
        if kind == InvokeKind::Dynamic {
            self.call_stub(stubs::link());
        } else {
            templates::link(self, index, templates::invoke_flag(kind));
        }
        calls::unpack_link(self, kind);
        self.mov(W64, Rcx, ARGUMENTS_END);
        if matches!(kind, InvokeKind::Virtual | InvokeKind::Interface) {
            self.mov(W64, Rdi, Mem::at(Rcx, -8));
            templates::profile_type(self);
        } else {
            templates::count(self, 0);
        }
        self.mov(W64, ARGUMENTS_END, Rcx);
        self.sub(W64, Rcx, FRAME);
        self.mov(W64, Mem::at(FRAME, RESUME_STACK), Rcx);
        self.mov(W64, Mem::at(FRAME, BYTECODE), PC);
        calls::load_arguments(self);

        let sites = [self.label(), self.label(), self.label()];
        self.cmp(W8, Mem::at(CALLEE, Method::RESULT_SLOTS), 1);
        self.jump_if_short(Cond::Below, sites[0]);
        self.jump_if(Cond::Above, sites[2]);
        for slots in [1, 0, 2] {
            self.bind(sites[slots]);
            match calls::receiver_stub(kind) {
                Some(stub) => self.call_to(stub),
                None => self.call_indirect(CALLEE_ENTRY),
            }
            self.return_sites[usize::from(self.length == 5)][slots] = self.offset();
            self.mov(W64, Rcx, Mem::at(FRAME, RESUME_STACK));
            self.lea(W64, Rsp, Mem::indexed(FRAME, Rcx, 0, 0));
            self.reload_registers();
            (0..slots).for_each(|_| self.push(Rax));
            self.next_instruction();
        }
    }

    fn next_instruction(&mut self) {
        self.dispatch(self.length);
    }

    fn known_link(&self, _: u16, _: u8) -> Option<Slot> {
        None
    }

    fn load_link(&mut self, _: u16) {
        if self.opcode == Opcode::Ldc {
            self.movzx(Rax, W8, operand(1))
        } else {
            self.load_u16(Rax, 1)
        }
        self.mov(W64, Rax, Mem::indexed(LINKS, Rax, 3, 0));
    }

    fn profile(&mut self, update: impl FnOnce(&mut Emitter, Mem)) {
        let done = self.label();
        self.cmp(W32, Mem::at(RUNNING, Method::PROFILE), 0);
        self.jump_if_short(Cond::Equal, done);
        self.call_stub(stubs::find_profile_entry());
        update(self, Mem::at(R10, 0));
        self.bind(done);
    }

    fn call_stub(&mut self, address: usize) {
        self.mov(W64, Mem::at(FRAME, BYTECODE), PC);
        self.call_to(address);
    }

    fn defer(&mut self, path: SlowPath) {
        self.slow_paths.push(path);
    }
}
