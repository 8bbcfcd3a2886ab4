//! Going on somewhere else than where a routine was called from.
//!
//! Rust code cannot rewrite the stack that it runs on. It describes the new frames, and the stub that called it puts
//! them in place once it has returned.

use std::sync::atomic::Ordering::Relaxed;

use ijen_abi::ObjRef;
use ijen_abi::x64::ARGUMENTS;
use ijen_classfile::bytecode::{self, Instruction};
use ijen_classfile::descriptor;
use ijen_runtime::execution::Frame;
use ijen_runtime::execution::code::{BaselineCode, Code, CodeKind};
use ijen_runtime::execution::continuation::{Pause, Switch};
use ijen_runtime::execution::frame::{BYTECODE, FIRST_LOCAL, MONITOR};
use ijen_runtime::{Env, Method, Thread};
use smallvec::{SmallVec, smallvec};

use crate::x64;

type Words = SmallVec<[u64; 4]>;

/// What the stub reads.
#[derive(Default)]
#[repr(C)]
pub struct Landing {
    pub pc: usize,
    pub fp: usize,
    pub sp: usize,
    /// For the result register and the first argument register.
    pub value: u64,
    /// The words to put on the stack from `sp` up.
    pub words: usize,
    pub word_count: usize,
}

enum Payload {
    /// Highest first.
    Stack(Words),
    /// The landing has its words.
    Borrowed,
    /// Stays where it is; its address is the value.
    Buffer(Words),
}

#[must_use]
pub struct Transfer {
    landing: Landing,
    payload: Payload,
}

/// One activation of a frame that is being deoptimised.
pub struct InterpretedFrame {
    pub method: &'static Method,
    pub bci: u32,
    /// Every local, then the operand stack without the arguments of a call in progress. A dead slot is zero.
    pub slots: Vec<u64>,
    /// The object that a synchronized method has locked, or null.
    pub monitor: ObjRef,
}

/// How the innermost interpreted frame goes on.
#[derive(Clone, Copy, Debug)]
pub enum Resumption {
    /// By executing the instruction at its bci.
    Execute,
    /// By entering the method, whose monitor is not yet held.
    Enter,
    /// By throwing the top operand at its bci.
    Throw,
}

/// The stack pointer of a frame that has `slots` locals and operands, relative to its frame pointer.
pub const fn stack_top(slots: usize) -> i32 {
    FIRST_LOCAL + 8 - 8 * slots as i32
}

fn offset(fp: usize, offset: i32) -> usize {
    fp.wrapping_add_signed(offset as isize)
}

/// Where the call at `bci` returns to in the interpreter.
fn return_site(method: &Method, bci: u32) -> usize {
    let code = method.code().expect("a calling method has code");
    let (Instruction::Invoke(_, index), next) = bytecode::decode(code.bytecode(), bci) else {
        unreachable!("only an invoke instruction calls Java code")
    };
    x64::interpreter().return_site(next - bci, descriptor::return_kind(code.image().descriptor_of(index)).slots())
}

impl Transfer {
    pub fn jump(pc: usize, fp: usize, sp: usize, value: u64) -> Self {
        Self { landing: Landing { pc, fp, sp, value, ..Landing::default() }, payload: Payload::Stack(Words::new()) }
    }

    /// To where one of the code's tables says that `bci` is, in the same frame.
    fn into_baseline(
        frame: &Frame,
        code: &Code,
        table: fn(&BaselineCode) -> &[(u32, u32)],
        bci: u32,
        value: u64,
    ) -> Self {
        let CodeKind::Baseline(baseline) = &code.kind else { unreachable!("it is baseline code") };
        let table = table(baseline);
        let entry = table[table.binary_search_by_key(&bci, |entry| entry.0).expect("the bci has an entry")].1;
        let sp = offset(frame.fp, stack_top(baseline.method.frame_slots()));
        Self::jump(code.start() + entry as usize, frame.fp, sp, value)
    }

    /// From the interpreter to the same loop header in baseline code.
    pub fn into_baseline_loop(frame: &Frame, code: &Code, bci: u32) -> Self {
        Self::into_baseline(frame, code, |code| &code.loops, bci, 0)
    }

    /// To the handler at `bci` of an interpreted or baseline frame.
    pub fn into_handler(frame: &Frame, method: &Method, bci: u32, exception: ObjRef) -> Self {
        if let CodeKind::Baseline(_) = frame.code.kind {
            return Self::into_baseline(frame, frame.code, |code| &code.handlers, bci, exception.0.into());
        }
        // SAFETY: an interpreted frame has the slot, and this thread owns it.
        unsafe { *frame.at(BYTECODE) = method.bytecode_address().add(bci as usize) };
        let sp = offset(frame.fp, stack_top(method.max_locals() + 1));
        let payload = Payload::Stack(smallvec![exception.0.into()]);
        Self { payload, ..Self::jump(x64::interpreter().execute, frame.fp, sp, 0) }
    }

    /// Undoes the entry of an interpreted or baseline frame that has done nothing yet, and calls its method anew.
    pub fn call_again(frame: &Frame, method: &'static Method) -> Self {
        // A collection has updated only the frame's copies of the arguments that came on the stack.
        for (position, slot) in (ARGUMENTS.len()..method.argument_slots()).rev().enumerate() {
            // SAFETY: the caller passed that many words.
            unsafe { *frame.at::<u64>(16).add(position) = *frame.slot(slot) };
        }
        let sp = offset(frame.fp, stack_top(ARGUMENTS.len()));
        Self::jump(x64::call_again(), frame.fp, sp, method.address().into())
    }

    /// Replaces a baseline frame at a loop header with a call of `entry`. Its argument is the address of the frame's
    /// locals, operands and monitor, in that order, which it must read before its first safepoint.
    pub fn into_optimized_loop(frame: &Frame, entry: usize) -> Self {
        let activation = frame.unoptimized().expect("it is a baseline frame");
        let slots = activation.method.max_locals() + usize::from(activation.method.operand_depth(activation.bci));
        // SAFETY: the frame has these slots, and starts with its caller's frame pointer.
        let (mut values, monitor, caller): (Words, u32, usize) =
            unsafe { ((0..slots).map(|slot| *frame.slot(slot)).collect(), *frame.at(MONITOR), *frame.at(0)) };
        values.push(if activation.method.access().is_synchronized() { monitor.into() } else { 0 });
        Self { payload: Payload::Buffer(values), ..Self::jump(entry, caller, frame.fp + 8, 0) }
    }

    /// Replaces `frame` with interpreted ones, given outermost first. No safepoint may follow the reading of their
    /// references.
    pub fn into_interpreter(frame: &Frame, frames: &[InterpretedFrame], resumption: Resumption) -> Self {
        let (mut words, mut fp) = (Words::new(), frame.fp);
        let (innermost, callers) = frames.split_last().expect("a frame has an activation");
        let lay_out = |words: &mut Words, InterpretedFrame { method, bci, slots, monitor }: &InterpretedFrame| {
            words.push(u64::from(method.address()) << 32 | u64::from(monitor.0));
            words.push(method.bytecode_address() as u64 + u64::from(*bci));
            words.push(i64::from(stack_top(slots.len())) as u64);
            words.extend_from_slice(slots);
        };
        for caller in callers {
            lay_out(&mut words, caller);
            words.extend([return_site(caller.method, caller.bci) as u64, fp as u64]);
            fp = frame.fp - 8 * words.len();
        }
        lay_out(&mut words, innermost);
        let interpreter = x64::interpreter();
        let pc = match resumption {
            Resumption::Execute => interpreter.execute,
            Resumption::Enter => interpreter.enter,
            Resumption::Throw => interpreter.throw,
        };
        let sp = frame.fp - 8 * words.len();
        Self { payload: Payload::Stack(words), ..Self::jump(pc, fp, sp, 0) }
    }

    /// Into or out of a continuation, if the running routine or native method has asked for that.
    #[inline]
    pub fn take_switch(env: &Env<'_>) -> Option<Self> {
        env.thread().switch.get().and_then(|_| env.thread().switch.take()).map(|switch| Self::switch(env, switch))
    }

    fn switch(env: &Env<'_>, switch: Switch) -> Self {
        match switch {
            Switch::Begin { exit, method, argument } => {
                Self::jump(x64::call_in_place(), exit, exit, u64::from(method.address()) << 32 | u64::from(argument.0))
            }
            Switch::Leave { fp } => Self::jump(x64::return_from_frame(), fp, fp, 0),
            Switch::Resume { words, sp, fp, pause } => {
                let pc = match pause {
                    Pause::Enter => x64::return_from_routine(),
                    Pause::Reenter { was_notified: false } if env.is_interrupted() => x64::return_interrupted(),
                    _ => x64::return_from_frame(),
                };
                let landing = Landing { pc, fp, sp, value: 0, words: words.addr(), word_count: words.len() };
                Self { landing, payload: Payload::Borrowed }
            }
        }
    }

    /// Puts the transfer where it lasts until this thread's next one.
    pub fn publish(self) -> *const Landing {
        // Not a thread-local: native threads detach, and so run Java code, after those have been dropped.
        let cell = &Thread::current().expect("the thread is attached").executor_data;
        if cell.load(Relaxed).is_null() {
            cell.store(Box::into_raw(Box::new(Self::jump(0, 0, 0, 0))).cast(), Relaxed);
        }
        // SAFETY: the box is this thread's, and the stub has finished with the previous transfer.
        let latest = unsafe { &mut *cell.load(Relaxed).cast::<Self>() };
        *latest = self;
        match &mut latest.payload {
            Payload::Borrowed => {}
            Payload::Stack(words) => {
                words.reverse();
                (latest.landing.words, latest.landing.word_count) = (words.as_ptr() as usize, words.len());
            }
            Payload::Buffer(words) => latest.landing.value = words.as_ptr() as u64,
        }
        &raw const latest.landing
    }
}
