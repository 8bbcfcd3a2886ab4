//! The baseline compiler: one pass that strings a method's templates together.
//!
//! Its frames are the interpreter's, with the stack pointer below the deepest operand. It speculates on nothing, so
//! its code is never thrown away.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::Ordering;

use ijen_abi::Stub;
use ijen_abi::x64::{ARGUMENTS, CALLEE, CALLEE_ENTRY, FRAME, STACK_LIMIT, field, load_class};
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::*;
use ijen_asm::{Cond, Label, Mem, Operand};
use ijen_classfile::bytecode::{self, Instruction, InvokeKind, Switch};
use ijen_classfile::flow::{StackDepths, stack_depths, stack_effect};
use ijen_classfile::{Kind, descriptor};
use ijen_runtime::Method;
use ijen_runtime::classes::Dispatch;
use ijen_runtime::execution::code::{BaselineCode, Code, CodeKind};
use ijen_runtime::execution::frame::MONITOR;
use ijen_runtime::linking::slot::{self, Slot};

use super::calls;
use super::emitter::{Emitter, frame_slot};
use super::stubs::{self, stub_address};
use super::templates::{self, SlowPath, Tier, call_if};
use super::virtual_stack::{Entry, VirtualStack, copy};
use crate::profile::Profile;
use crate::tiering::CALL_WEIGHT;
use crate::transfer::stack_top;

/// A frame is made before the stack limit is checked, so it must be small beside what lies beyond that limit.
const MAX_FRAME_SLOTS: usize = 4096;
const CODE_BYTES_PER_BYTECODE: usize = 14;

struct Compiler<'p> {
    a: Emitter,
    method: &'static Method,
    profile: &'p Profile,
    stack: VirtualStack,
    /// By bci.
    labels: Vec<Option<Label>>,
    bci: u32,
    slow_paths: Vec<(u32, SlowPath)>,
    positions: Vec<(u32, u32)>,
    loops: Vec<(u32, u32)>,
    handlers: Vec<(u32, u32)>,
}

impl Deref for Compiler<'_> {
    type Target = Emitter;

    fn deref(&self) -> &Emitter {
        &self.a
    }
}

impl DerefMut for Compiler<'_> {
    fn deref_mut(&mut self) -> &mut Emitter {
        &mut self.a
    }
}

/// `None` if the frame is too large or the code space is full.
pub fn compile_baseline(method: &'static Method, profile: &Profile) -> Option<&'static Code> {
    let code = method.code().filter(|_| method.frame_slots() <= MAX_FRAME_SLOTS)?;
    let length = code.bytecode().len();
    let mut compiler = Compiler {
        a: Emitter::with_capacity(64 + CODE_BYTES_PER_BYTECODE * length),
        method,
        profile,
        stack: VirtualStack::new(method.max_locals(), code.max_stack().into()),
        labels: vec![None; length],
        bci: 0,
        slow_paths: Vec::with_capacity(2 + length / 8),
        positions: Vec::with_capacity(4 + length / 3),
        loops: Vec::new(),
        handlers: Vec::new(),
    };
    compiler.prologue();
    compiler.body(code, &stack_depths(code));
    for (bci, path) in std::mem::take(&mut compiler.slow_paths) {
        compiler.bci = bci;
        compiler.mark_position();
        path.emit(&mut compiler);
    }
    let Compiler { a, positions, loops, handlers, .. } = compiler;
    let kind = CodeKind::Baseline(BaselineCode {
        method,
        positions: positions.into(),
        loops: loops.into(),
        handlers: handlers.into(),
    });
    a.install(kind, || format!("{method:?} (baseline)"))
}

/// Whether the instruction neither calls, throws nor changes `rax`.
fn is_plain_move(instruction: &Instruction<'_>) -> bool {
    use Instruction::*;
    matches!(instruction, Nop | NullConst | IntConst(_) | FloatConst(_) | Load(..) | Store(..) | Increment { .. })
}

impl Compiler<'_> {
    fn mark_position(&mut self) {
        if self.positions.last().is_none_or(|last| last.1 != self.bci) {
            self.positions.push((self.a.offset(), self.bci));
        }
    }

    fn label_of(&mut self, bci: u32) -> Label {
        *self.labels[bci as usize].get_or_insert_with(|| self.a.label())
    }

    fn restore_stack_pointer(&mut self) {
        self.a.lea(W64, Rsp, Mem::at(FRAME, stack_top(self.method.frame_slots())));
    }

    fn prologue(&mut self) {
        let arguments = self.method.argument_slots();
        self.mark_position();
        self.open_frame();
        self.restore_stack_pointer();
        for slot in 0..arguments {
            let on_stack = Mem::at(FRAME, 8 + 8 * (arguments - slot) as i32).into();
            copy(self, frame_slot(slot), ARGUMENTS.get(slot).map_or(on_stack, |&register| register.into()));
        }
        if self.method.access().is_synchronized() {
            self.mov(W32, Mem::at(FRAME, MONITOR), 0);
        }
        self.cmp(W64, Rsp, STACK_LIMIT);
        call_if(self, Cond::Below, stub_address(Stub::EntryCheck));
        self.a.inc(W32, Mem::absolute(self.profile.address() as i32));
        let countdown = self.countdown();
        self.sub(W32, countdown, CALL_WEIGHT);
        call_if(self, Cond::Sign, stubs::hot_entry());
        templates::enter_monitor_of_method(self);
    }

    fn body(&mut self, code: ijen_classfile::Code<'_>, depths: &StackDepths) {
        let mut is_fallen_into = true;
        for bci in depths.reachable() {
            self.bci = bci;
            if depths.is_entry(bci) {
                self.start_block(depths, is_fallen_into);
            }
            let instruction = bytecode::decode(code.bytecode(), bci).0;
            if !is_plain_move(&instruction) {
                self.stack.free_rax(&mut self.a, stack_effect(&instruction, code.image()).pops.into());
                if !matches!(instruction, Instruction::If(..) | Instruction::Goto(_) | Instruction::Stack(_)) {
                    self.mark_position();
                }
            }
            templates::emit(self, instruction);
            is_fallen_into = instruction.falls_through();
        }
    }

    fn start_block(&mut self, depths: &StackDepths, is_fallen_into: bool) {
        let (bci, label) = (self.bci, self.label_of(self.bci));
        if is_fallen_into {
            self.sync();
        }
        self.stack.reset(depths.at(bci).expect("the block is reachable").into());
        if depths.is_handler_entry(bci) {
            if is_fallen_into {
                self.jump_short(label);
            }
            self.handlers.push((bci, self.a.offset()));
            self.a.mov(W64, self.stack.slot_from_top(0), Rax);
        }
        self.bind(label);
        if depths.is_loop_header(bci) {
            self.loops.push((bci, self.a.offset()));
            self.mark_position();
            templates::loop_header(self);
        }
    }

    fn take(&mut self, kind: Kind) -> Operand {
        let slots = usize::from(kind.slots());
        let operand = self.stack.peek(slots - 1);
        self.stack.discard(slots);
        operand
    }

    /// Jumps to the label of the case among `cases` whose key is in `eax`, or else to `default`.
    fn search(&mut self, switch: Switch<'_>, cases: Range<usize>, labels: &[Label], default: Label) {
        if cases.len() <= 4 {
            for case in cases {
                self.cmp(W32, Rax, switch.case(case).0);
                self.jump_if(Cond::Equal, labels[case]);
            }
            return self.jump(default);
        }
        let (middle, upper) = (cases.start.midpoint(cases.end), self.label());
        self.cmp(W32, Rax, switch.case(middle).0);
        self.jump_if(Cond::GreaterOrEqual, upper);
        self.search(switch, cases.start..middle, labels, default);
        self.bind(upper);
        self.search(switch, middle..cases.end, labels, default);
    }

    /// A static method runs only once its class is initialised, or on the thread that is initialising it. Either way
    /// it may use the statics of that class.
    fn is_own_static(&self, index: u16, link: Slot, flag: u8) -> bool {
        let (method, class) = (self.method, self.method.class());
        if link.is_empty() || !method.is_static() || class.is_initialized() {
            return false;
        }
        match class.image().constant(index) {
            ijen_classfile::Constant::FieldRef(_) if flag & (slot::GET_STATIC | slot::PUT_STATIC) != 0 => {
                class.resolved_field(index).is_some_and(|field| {
                    let may_store = !field.access().is_final() || method.image().is_class_initializer();
                    field.class() == class && field.access().is_static() && (flag == slot::GET_STATIC || may_store)
                })
            }
            ijen_classfile::Constant::MethodRef(_) if flag == slot::INVOKE_STATIC && !link.has(slot::ADAPTER) => {
                // SAFETY: the entry is a method.
                let callee = unsafe { link.method() };
                callee.class() == class && callee.is_static()
            }
            _ => false,
        }
    }

    /// Calls a method that is known, with the arguments passed straight to their registers.
    fn call_known(&mut self, kind: InvokeKind, callee: &Method, slots: usize) {
        let has_stack_arguments = slots > ARGUMENTS.len();
        if has_stack_arguments {
            self.sync();
            self.a.lea(W64, Rsp, self.stack.slot_from_top(0));
        }
        for (slot, register) in (0..slots).zip(ARGUMENTS) {
            if !self.stack.is_padding(slots - 1 - slot) {
                self.peek(register, slots - 1 - slot);
            }
        }
        self.stack.discard(slots);
        self.sync();
        let receiver = ARGUMENTS[0];
        let is_selected = matches!(kind, InvokeKind::Virtual | InvokeKind::Interface);
        let dispatch = if is_selected { callee.dispatch() } else { Dispatch::Direct };
        if dispatch == Dispatch::Direct {
            templates::count(self, 0)
        } else {
            templates::profile_type(self)
        }
        if let Dispatch::Virtual(offset) = dispatch {
            load_class(self, CALLEE, receiver);
            self.mov(W32, CALLEE, Mem::at(CALLEE, offset as i32));
        } else {
            self.mov(W32, CALLEE, callee.address() as i32);
        }
        if dispatch == Dispatch::Interface {
            self.call_to(stub_address(Stub::InterfaceDispatch));
        } else {
            if dispatch == Dispatch::Direct && kind.has_receiver() {
                self.test(W32, field(receiver, 0), receiver);
            }
            self.call_indirect(CALLEE_ENTRY);
        }
        if has_stack_arguments {
            self.restore_stack_pointer();
        }
    }

    /// Calls whatever the link slot says at run time.
    fn call_linked(&mut self, kind: InvokeKind, index: u16, slots: usize) {
        self.sync();
        if kind == InvokeKind::Dynamic {
            let site = self.method.call_site_slot(self.bci).as_ptr() as usize;
            self.mov(W64, Rax, Mem::absolute(site as i32));
            templates::link_unless(self, slot::INVOKE_DYNAMIC);
        } else if let Some(link) = templates::link(self, index, templates::invoke_flag(kind)) {
            self.mov_imm64(Rax, link.0 as i64);
        }
        if matches!(kind, InvokeKind::Virtual | InvokeKind::Interface) {
            self.peek(Rdi, slots - 1);
            templates::profile_type(self);
        } else {
            templates::count(self, 0);
        }
        self.a.lea(W64, Rsp, self.stack.slot_from_top(0));
        self.call_to(calls::linked_call_stub(kind));
        self.restore_stack_pointer();
        self.stack.discard(slots);
    }
}

impl Tier for Compiler<'_> {
    fn method(&self) -> Option<&'static Method> {
        Some(self.method)
    }

    fn method_field(&self, offset: i32) -> Mem {
        Mem::absolute(self.method.address() as i32 + offset)
    }

    fn countdown(&mut self) -> Mem {
        Mem::absolute(self.method.countdown().as_ptr() as i32)
    }

    fn push_value(&mut self, register: Reg, kind: Kind) {
        self.stack.push_register(&mut self.a, register, kind.slots());
    }

    fn push_constant(&mut self, bits: i64, kind: Kind) {
        match i32::try_from(bits) {
            Ok(small) => self.stack.push(Entry::Constant(small), kind.slots()),
            Err(_) => {
                self.mov_imm64(Rax, bits);
                self.push_value(Rax, kind);
            }
        }
    }

    fn pop_value(&mut self, register: Reg, kind: Kind) {
        let source = self.take(kind);
        if source != register.into() {
            self.mov(W64, register, source);
        }
    }

    fn pop_operand(&mut self, scratch: Reg, kind: Kind) -> Operand {
        match self.take(kind) {
            Operand::Reg(register) => {
                self.mov(W64, scratch, register);
                scratch.into()
            }
            operand => operand,
        }
    }

    fn peek(&mut self, register: Reg, depth: usize) {
        self.a.mov(W64, register, self.stack.peek(depth));
    }

    fn discard(&mut self, slots: usize) {
        self.stack.discard(slots);
    }

    fn sync(&mut self) {
        self.stack.sync(&mut self.a);
    }

    fn top(&self) -> Mem {
        self.stack.slot_from_top(0)
    }

    fn push_int(&mut self, value: i32) {
        self.stack.push(Entry::Constant(value), 1);
    }

    fn load_local(&mut self, kind: Kind, local: u16) {
        self.stack.push(Entry::Local(local), kind.slots());
    }

    fn store_local(&mut self, kind: Kind, local: u16) {
        let value = self.take(kind);
        // The second slot is not written, but the collector stops updating a reference there.
        (local..local + kind.slots()).for_each(|local| self.stack.detach_from(&mut self.a, local));
        copy(self, frame_slot(local.into()), value);
    }

    fn increment(&mut self, local: u16, delta: i16) {
        self.stack.detach_from(&mut self.a, local);
        // All 64 bits, so that a later load of the whole slot does not stall.
        self.add(W64, frame_slot(local.into()), i32::from(delta));
    }

    fn discard_dimensions(&mut self, dimensions: u8) {
        self.stack.discard(dimensions.into());
    }

    fn goto(&mut self, target: u32) {
        let label = self.label_of(target);
        self.jump(label);
    }

    fn switch(&mut self, switch: Switch<'_>) {
        let count = switch.case_count();
        let labels: Vec<_> = (0..=count).map(|_| self.label()).collect();
        if let Some(low) = switch.low() {
            let table = self.label();
            self.sub(W32, Rax, low);
            self.cmp(W32, Rax, count as i32);
            self.jump_if(Cond::AboveOrEqual, labels[count]);
            self.lea_label(Rcx, table);
            self.movsx(W64, Rax, W32, Mem::indexed(Rcx, Rax, 2, 0));
            self.add(W64, Rax, Rcx);
            self.jump_indirect(Rax);
            self.bind(table);
            labels[..count].iter().for_each(|&label| self.emit_distance(table, label));
        } else {
            self.search(switch, 0..count, &labels, labels[count]);
        }
        let targets = switch.cases().map(|case| case.1).chain([switch.default()]);
        for (position, (label, target)) in (0..).zip(labels.into_iter().zip(targets)) {
            self.bind(label);
            templates::count(self, 4 * position);
            self.goto(target);
        }
    }

    fn invoke(&mut self, kind: InvokeKind, index: u16) {
        let (parameters, result) = descriptor::shape(self.method.class().image().descriptor_of(index));
        let slots = usize::from(parameters) + usize::from(kind.has_receiver());
        let link = self.known_link(index, templates::invoke_flag(kind));
        match link.filter(|link| !link.has(slot::ADAPTER | slot::CHECK_RECEIVER)) {
            // SAFETY: the entry is a method.
            Some(link) => self.call_known(kind, unsafe { link.method() }, slots),
            None => self.call_linked(kind, index, slots),
        }
        if result != Kind::Void {
            self.push_value(Rax, result);
        }
    }

    fn next_instruction(&mut self) {}

    fn known_link(&self, index: u16, flag: u8) -> Option<Slot> {
        let link = Slot(self.method.class().link_slot(index).load(Ordering::Acquire));
        (link.has(flag) || self.is_own_static(index, link, flag)).then_some(link)
    }

    fn load_link(&mut self, index: u16) {
        let address = self.method.class().link_slot(index).as_ptr() as usize;
        self.mov(W64, Rax, Mem::absolute(address as i32));
    }

    fn profile(&mut self, update: impl FnOnce(&mut Emitter, Mem)) {
        update(&mut self.a, Mem::absolute(self.profile.entry_address(self.bci) as i32));
    }

    fn call_stub(&mut self, address: usize) {
        self.call_to(address);
    }

    fn defer(&mut self, path: SlowPath) {
        self.slow_paths.push((self.bci, path));
    }
}
