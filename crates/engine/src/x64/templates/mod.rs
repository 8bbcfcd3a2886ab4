//! What each instruction does, written once for the interpreter and the baseline compiler.
//!
//! A template asks its [`Tier`] for operands and link slots. The interpreter answers with code that finds them at run
//! time, and the baseline compiler, where it can, with constants.
//!
//! - The baseline compiler may keep one operand in `rax`. So a template takes its inputs, `rax` last, or calls
//!   [`Tier::sync`], before it changes `rax`. It never uses `r11` to `r15` across a call of the tier.
//! - The collector sees the operand stack as it was before the instruction. So before a safepoint a template syncs and
//!   leaves its inputs in place, unless it is throwing.
//! - An access through null faults, which throws `NullPointerException`.

mod arithmetic;
mod arrays;
mod control;
mod fields;
mod objects;

use std::ops::DerefMut;

pub use control::{enter_monitor_of_method, loop_header};
use ijen_abi::Stub;
use ijen_abi::x64::stub_argument;
use ijen_asm::Reg::{self, *};
use ijen_asm::Width::{self, *};
use ijen_asm::{Cond, Label, Mem, Operand};
use ijen_classfile::Kind;
use ijen_classfile::bytecode::{Instruction, InvokeKind, StackOp, Switch};
use ijen_runtime::Method;
use ijen_runtime::linking::slot::{self, Slot};

use super::emitter::Emitter;
use super::stubs::{self, stub_address};

pub trait Tier: DerefMut<Target = Emitter> + Sized {
    /// The method being compiled. The interpreter has none.
    fn method(&self) -> Option<&'static Method>;
    /// A field of the running method.
    fn method_field(&self, offset: i32) -> Mem;
    /// That of the running method. May change `rax`.
    fn countdown(&mut self) -> Mem;

    fn push_value(&mut self, register: Reg, kind: Kind);
    fn push_constant(&mut self, bits: i64, kind: Kind);
    /// The upper half of an `int` or `float` is undefined.
    fn pop_value(&mut self, register: Reg, kind: Kind);
    /// Pops into `scratch`, unless the value can be used where it is.
    fn pop_operand(&mut self, scratch: Reg, kind: Kind) -> Operand;
    /// Copies the slot that has `depth` others above it to a register other than `rax`.
    fn peek(&mut self, register: Reg, depth: usize);
    fn discard(&mut self, slots: usize);
    /// Puts the whole operand stack in the frame. Keeps the flags.
    fn sync(&mut self);
    /// The top slot, after a sync.
    fn top(&self) -> Mem;

    // The interpreter ignores an operand that it must read from the instruction.
    fn push_int(&mut self, value: i32);
    fn load_local(&mut self, kind: Kind, local: u16);
    fn store_local(&mut self, kind: Kind, local: u16);
    fn increment(&mut self, local: u16, delta: i16);
    fn discard_dimensions(&mut self, dimensions: u8);
    /// After a sync.
    fn goto(&mut self, target: u32);
    /// Jumps by the key in `eax`, after a sync.
    fn switch(&mut self, switch: Switch<'_>);
    fn invoke(&mut self, kind: InvokeKind, index: u16);
    /// Ends one of several paths through an instruction. Only the interpreter has such paths.
    fn next_instruction(&mut self);

    /// The link slot, if it is known now to be usable by an instruction that needs `flag`.
    fn known_link(&self, index: u16, flag: u8) -> Option<Slot>;
    /// Loads the link slot into `rax`.
    fn load_link(&mut self, index: u16);

    /// Emits `update` for this instruction's profile entry. Changes the flags and `r10`.
    fn profile(&mut self, update: impl FnOnce(&mut Emitter, Mem));
    /// Calls a stub, which can then tell where the frame is.
    fn call_stub(&mut self, address: usize);
    fn defer(&mut self, path: SlowPath);
}

/// What a slow path does when its stub returns.
#[derive(Clone, Copy)]
pub enum Then {
    Never,
    Resume(Label),
    /// With the stub's result in `rax`.
    ResumeWithResult(Label),
    /// With the zero flag set if the stub's result is true.
    ResumeWithFlag(Label),
}

/// A call of a stub, out of line.
#[derive(Clone, Copy)]
pub struct SlowPath {
    entry: Label,
    stub: usize,
    arguments: [Option<Operand>; 2],
    then: Then,
}

impl SlowPath {
    pub fn emit(self, t: &mut impl Tier) {
        t.bind(self.entry);
        for (position, argument) in self.arguments.into_iter().flatten().enumerate() {
            t.mov(W64, stub_argument(position), argument);
        }
        t.call_stub(self.stub);
        let resume = match self.then {
            Then::Never => return,
            Then::Resume(label) => label,
            Then::ResumeWithResult(label) => {
                t.mov(W64, Rax, stub_argument(0));
                label
            }
            Then::ResumeWithFlag(label) => {
                t.cmp(W32, stub_argument(0), 1);
                label
            }
        };
        t.jump(resume);
    }
}

/// The label of a slow path that calls `stub`.
pub fn slow_path(t: &mut impl Tier, stub: usize, arguments: &[Operand], then: Then) -> Label {
    let entry = t.label();
    t.defer(SlowPath { entry, stub, arguments: [0, 1].map(|position| arguments.get(position).copied()), then });
    entry
}

/// Calls `stub` out of line if `cond` holds, and goes on.
pub fn call_if(t: &mut impl Tier, cond: Cond, stub: usize) {
    let resume = t.label();
    let slow = slow_path(t, stub, &[], Then::Resume(resume));
    t.jump_if(cond, slow);
    t.bind(resume);
}

fn throw_if(t: &mut impl Tier, cond: Cond, stub: Stub, arguments: &[Operand]) {
    let slow = slow_path(t, stub_address(stub), arguments, Then::Never);
    t.jump_if(cond, slow);
}

/// Links the instruction unless the link slot in `rax` has `flag`. After a sync.
pub fn link_unless(t: &mut impl Tier, flag: u8) {
    t.test(W8, Rax, i32::from(flag));
    call_if(t, Cond::ZERO, stubs::link());
}

/// The link slot if it is known. If not, syncs and leaves it in `rax`.
pub fn link(t: &mut impl Tier, index: u16, flag: u8) -> Option<Slot> {
    t.known_link(index, flag).or_else(|| {
        t.sync();
        t.load_link(index);
        link_unless(t, flag);
        None
    })
}

/// The flag with which a call may use its link slot.
pub fn invoke_flag(kind: InvokeKind) -> u8 {
    match kind {
        InvokeKind::Virtual => slot::INVOKE_VIRTUAL,
        InvokeKind::Special => slot::INVOKE_SPECIAL,
        InvokeKind::Static => slot::INVOKE_STATIC,
        InvokeKind::Interface => slot::INVOKE_INTERFACE,
        InvokeKind::Dynamic => slot::INVOKE_DYNAMIC,
    }
}

pub fn count(t: &mut impl Tier, offset: i32) {
    t.profile(|a, entry| a.inc(W32, entry.offset(offset)));
}

/// Records the class of the object in `rdi`. Changes `r10` and `r11`.
pub fn profile_type(t: &mut impl Tier) {
    t.profile(|a, entry| {
        match entry.base {
            Some(_) => a.lea(W32, R10, entry),
            None => a.mov(W32, R10, entry.disp),
        }
        a.call_to(stubs::record_type());
    });
}

/// Emits `body` for `kind` if that is known, or else for each of `groups`, chosen by the kind in `edx`. The kinds of
/// a group share the code of its first.
fn for_kind<T: Tier>(t: &mut T, kind: Option<Kind>, groups: &[&[Kind]], body: impl Fn(&mut T, Kind)) {
    if let Some(kind) = kind {
        return body(t, kind);
    }
    let (last, others) = groups.split_last().expect("there is a kind");
    for group in others {
        let (chosen, next) = (t.label(), t.label());
        for &kind in &group[1..] {
            t.cmp(W32, Rdx, kind as i32);
            t.jump_if_short(Cond::Equal, chosen);
        }
        t.cmp(W32, Rdx, group[0] as i32);
        t.jump_if(Cond::NotEqual, next);
        t.bind(chosen);
        body(t, group[0]);
        t.next_instruction();
        t.bind(next);
    }
    body(t, last[0]);
}

/// The width of a field or array element.
pub fn width_of(kind: Kind) -> Width {
    [W8, W16, W32, W64][kind.size().trailing_zeros() as usize]
}

/// Extends a narrow value to an `int`.
pub fn load_value(a: &mut Emitter, register: Reg, kind: Kind, source: impl Into<Operand>) {
    match kind {
        Kind::Byte | Kind::Short => a.movsx(W32, register, width_of(kind), source),
        _ => a.movzx(register, width_of(kind), source),
    }
}

pub fn store_value(a: &mut Emitter, place: Mem, kind: Kind, register: Reg) {
    if kind == Kind::Boolean {
        a.and(W32, register, 1);
    }
    a.mov(width_of(kind), place, register);
}

fn shuffle(t: &mut impl Tier, op: StackOp) {
    const REGISTERS: [Reg; 4] = [Rax, Rcx, Rdx, Rsi];
    let (pops, pushed) = op.shuffle();
    if pushed.is_empty() {
        return t.discard(pops);
    }
    REGISTERS[..pops].iter().rev().for_each(|&register| t.pop_value(register, Kind::Int));
    pushed.iter().for_each(|&slot| t.push_value(REGISTERS[slot], Kind::Int));
}

pub fn emit(t: &mut impl Tier, instruction: Instruction<'_>) {
    use Instruction::*;
    match instruction {
        Nop => {}
        NullConst => t.push_constant(0, Kind::Reference),
        IntConst(value) => t.push_int(value),
        LongConst(value) => t.push_constant(value, Kind::Long),
        FloatConst(value) => t.push_constant((value.to_bits() as i32).into(), Kind::Float),
        DoubleConst(value) => t.push_constant(value.to_bits() as i64, Kind::Double),
        Ldc(index) => objects::load_constant(t, index, Kind::Int),
        Ldc2(index) => objects::load_constant(t, index, Kind::Long),
        Load(kind, local) => t.load_local(kind, local),
        Store(kind, local) => t.store_local(kind, local),
        Increment { local, delta } => t.increment(local, delta),
        Stack(op) => shuffle(t, op),
        Binary(op, kind) => arithmetic::binary(t, op, kind),
        Negate(kind) => arithmetic::negate(t, kind),
        Convert(from, to) => arithmetic::convert(t, from, to),
        Compare { kind, unordered } => arithmetic::compare(t, kind, unordered),
        If(condition, target) => control::branch(t, condition, target),
        Goto(target) => {
            t.sync();
            t.goto(target);
        }
        Switch(switch) => {
            t.pop_value(Rax, Kind::Int);
            t.sync();
            t.switch(switch);
        }
        Jsr(_) | Ret(_) => unreachable!("linking takes subroutines out"),
        Return(kind) => control::leave_method(t, kind),
        Throw => control::throw(t),
        MonitorEnter => control::monitor_enter(t),
        MonitorExit => control::monitor_exit(t),
        Invoke(kind, index) => t.invoke(kind, index),
        GetField(index) => fields::get(t, index, false),
        GetStatic(index) => fields::get(t, index, true),
        PutField(index) => fields::put(t, index, false),
        PutStatic(index) => fields::put(t, index, true),
        New(index) => objects::new(t, index),
        CheckCast(index) => objects::check_cast(t, index),
        InstanceOf(index) => objects::instance_of(t, index),
        ArrayLoad(kind) => arrays::load(t, kind),
        ArrayStore(kind) => arrays::store(t, kind),
        ArrayLength => arrays::length(t),
        NewArray(_) | NewReferenceArray(_) | MultiNewArray { .. } => arrays::new(t, instruction),
    }
}
