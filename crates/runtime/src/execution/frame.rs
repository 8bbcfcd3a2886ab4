//! Frames, and the one walker over them.
//!
//! Every frame is linked to its caller's through the frame pointer. The interpreter, baseline code and native methods
//! share a layout, in which nothing but that link is an address on the stack:
//!
//! ```text
//!  fp + 16  arguments beyond those in registers
//!  fp +  8  return address
//!  fp       caller's fp
//!  fp -  4  method                    (interpreter and natives)
//!  fp -  8  object of a synchronized method, null until its monitor is entered
//!  fp - 16  address of the bytecode   (interpreter)
//!  fp - 24  where the operand stack ends without the pending call's arguments, relative to fp (interpreter)
//!  fp - 32  locals, going down, then the operand stack
//! ```
//!
//! Java code enters Rust through an *exit frame*, and Rust enters Java through an *entry frame*, which keeps the exit
//! frame before it.

use std::marker::PhantomData;
use std::ops::ControlFlow;

use ijen_abi::ObjRef;
use ijen_classfile::bytecode::{self, Instruction};
use ijen_classfile::descriptor;

use super::code::{Code, CodeKind};
use crate::{Env, Method, Raw, Thread, Tiers, vm};

pub const METHOD: i32 = -4;
pub const MONITOR: i32 = -8;
pub const BYTECODE: i32 = -16;
pub const RESUME_STACK: i32 = -24;
pub const FIRST_LOCAL: i32 = -32;

/// In an exit frame: whether the operand stack of the frame that called is still needed. It is not when throwing.
pub const EXIT_KEEPS_OPERANDS: i32 = -8;
/// In an exit frame that saves registers: the first general register. The others go down from it by number.
pub const EXIT_REGISTERS: i32 = -16;
/// Likewise for the floating-point registers, [`EXIT_FLOAT_SIZE`] bytes each.
pub const EXIT_FLOAT_REGISTERS: i32 = EXIT_REGISTERS - 15 * 8 - EXIT_FLOAT_SIZE;
pub const EXIT_FLOAT_SIZE: i32 = 16;
/// What such a frame takes below its link.
pub const EXIT_SIZE: usize = (15 * EXIT_FLOAT_SIZE - EXIT_FLOAT_REGISTERS) as usize;
/// In an entry frame: the thread's exit frame when it was made.
pub const ENTRY_PREVIOUS_EXIT: i32 = -8;

/// A Java frame of a thread that is stopped or in the VM.
#[derive(Clone, Copy)]
pub struct Frame {
    pub fp: usize,
    /// The return address into this frame.
    pub pc: usize,
    pub code: &'static Code,
    /// The exit frame that this one called, or zero if it called Java code.
    pub exit: usize,
}

/// One method's part of a frame.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Activation {
    pub method: &'static Method,
    /// Zero in a native method.
    pub bci: u32,
}

/// # Safety
/// There must be a `T` there.
unsafe fn read<T>(fp: usize, offset: i32) -> T {
    // SAFETY: the caller vouches for it.
    unsafe { (fp.wrapping_add_signed(offset as isize) as *const T).read() }
}

impl Frame {
    /// The frame that called the one at `fp`, which may be an entry frame.
    ///
    /// # Safety
    /// `fp` must be a Java or exit frame.
    #[inline]
    pub(super) unsafe fn caller_of(fp: usize, exit: usize) -> Self {
        // SAFETY: every frame starts with these two.
        let (fp, pc) = unsafe { (read(fp, 0), read(fp, 8)) };
        Self { fp, pc, code: Code::containing(pc).expect("a return address is in generated code"), exit }
    }

    /// The frame through which the current thread entered Rust from Java.
    #[inline]
    pub fn top(env: &Env<'_>) -> Self {
        let exit = env.thread().record.exit_frame.get();
        assert_ne!(exit, 0, "the thread has Java frames");
        // SAFETY: it is an exit frame.
        unsafe { Self::caller_of(exit, exit) }
    }

    /// The calling frame, which may be an entry frame. This one must not be.
    #[inline]
    pub fn caller(&self) -> Self {
        assert!(!self.is_entry());
        // SAFETY: this is a Java frame.
        unsafe { Self::caller_of(self.fp, 0) }
    }

    #[inline]
    pub fn is_entry(&self) -> bool {
        matches!(self.code.kind, CodeKind::Entry)
    }

    #[inline]
    pub fn at<T>(&self, offset: i32) -> *mut T {
        self.fp.wrapping_add_signed(offset as isize) as *mut T
    }

    /// A local or, after those, a slot of the operand stack.
    #[inline]
    pub fn slot(&self, index: usize) -> *mut u64 {
        self.at::<u64>(FIRST_LOCAL).wrapping_sub(index)
    }

    /// Where the stub that this frame called saved a general register.
    pub fn saved_register(&self, number: u8) -> *mut u64 {
        assert_ne!(self.exit, 0);
        self.exit.wrapping_add_signed(EXIT_REGISTERS as isize - 8 * isize::from(number)) as *mut u64
    }

    pub fn saved_float_register(&self, number: u8) -> *mut u64 {
        assert_ne!(self.exit, 0);
        self.exit.wrapping_add_signed((EXIT_FLOAT_REGISTERS - EXIT_FLOAT_SIZE * i32::from(number)) as isize) as *mut u64
    }

    /// The method and bci, unless this is an optimised or entry frame.
    #[inline]
    pub fn unoptimized(&self) -> Option<Activation> {
        match &self.code.kind {
            // SAFETY: an interpreter frame has its method, and has saved its bytecode pointer before any call.
            CodeKind::Interpreter => unsafe {
                let method = Method::at(read(self.fp, METHOD));
                Some(Activation {
                    method,
                    bci: (read::<usize>(self.fp, BYTECODE) - method.bytecode_address() as usize) as u32,
                })
            },
            CodeKind::Baseline(code) => {
                Some(Activation { method: code.method, bci: code.bci_before(self.pc - self.code.start()) })
            }
            _ => None,
        }
    }

    /// Reports the activations in this frame, innermost first.
    #[inline]
    pub fn activations(&self, report: &mut impl FnMut(Activation)) {
        match &self.code.kind {
            CodeKind::Optimized(code) => {
                code.activations(self.pc, &mut |method, bci| report(Activation { method, bci }))
            }
            _ => self.unoptimized().into_iter().for_each(report),
        }
    }

    /// The object in a local of the activation that is `depth` from the innermost.
    ///
    /// # Safety
    /// The local must be a live reference.
    pub unsafe fn local_object<'e>(&self, env: &'e Env<'_>, depth: usize, local: usize) -> Option<Raw<'e>> {
        // SAFETY: the collector keeps it current.
        unsafe {
            match &self.code.kind {
                CodeKind::Optimized(code) => Raw::nullable(env, code.local_object(self, depth, local)),
                _ => Raw::nullable(env, *self.slot(local).cast()),
            }
        }
    }

    fn keeps_operands(&self) -> bool {
        // SAFETY: it is an exit frame.
        self.exit == 0 || unsafe { read::<u64>(self.exit, EXIT_KEEPS_OPERANDS) } != 0
    }

    pub(crate) fn visit_references(&self, visit: &mut dyn FnMut(&mut ObjRef)) {
        if let CodeKind::Optimized(code) = &self.code.kind {
            return code.visit_references(self, visit);
        }
        let Some(Activation { method, bci }) = self.unoptimized() else { return };
        // SAFETY: the thread is stopped, and only slots that hold references are visited.
        let mut visit_at = |slot: *mut u64| visit(unsafe { &mut *slot.cast() });
        if method.access().is_synchronized() {
            visit_at(self.at(MONITOR));
        }
        if method.bytecode_address().is_null() {
            let mut slot = 0;
            for kind in method.argument_kinds() {
                if kind.is_reference() {
                    visit_at(self.slot(slot));
                }
                slot += usize::from(kind.slots());
            }
            return;
        }
        let map = method.reference_maps().at(bci);
        // Only the top tier lets go of dead locals. Programs count on cold code keeping them, as HotSpot's interpreter
        // does. A method's entry may still need its arguments.
        let is_top_tier = vm().options.tiers == Tiers::Baseline && matches!(self.code.kind, CodeKind::Baseline(_));
        let live = (is_top_tier && bci != 0).then(|| method.liveness().at(bci));
        let kept = map.locals.iter().filter(|&slot| live.as_ref().is_none_or(|live| live.contains(slot)));
        kept.for_each(|slot| visit_at(self.slot(slot)));
        if self.keeps_operands() {
            let depth = usize::from(map.depth) - if self.exit == 0 { pending_argument_slots(method, bci) } else { 0 };
            let operands = map.operands.iter().take_while(|&slot| slot < depth);
            operands.for_each(|slot| visit_at(self.slot(method.max_locals() + slot)));
        }
    }
}

/// The operand slots that the call at `bci` has handed to its callee.
fn pending_argument_slots(method: &Method, bci: u32) -> usize {
    let code = method.code().expect("a calling method has code");
    let Instruction::Invoke(kind, index) = bytecode::decode(code.bytecode(), bci).0 else {
        unreachable!("only an invoke instruction calls Java code")
    };
    usize::from(descriptor::parameter_slots(code.image().descriptor_of(index))) + usize::from(kind.has_receiver())
}

/// A thread's Java frames, innermost first.
pub struct Frames<'a> {
    previous: Option<Frame>,
    exit: usize,
    ends_at_mount: bool,
    stopped: PhantomData<&'a ()>,
}

impl Frames<'_> {
    /// # Safety
    /// The thread must be the current one, or stay stopped.
    pub(crate) unsafe fn of(thread: &Thread) -> Self {
        Self { previous: None, exit: thread.record.exit_frame.get(), ends_at_mount: false, stopped: PhantomData }
    }

    /// Only those of the virtual thread, if one is mounted.
    pub fn above_mount(self) -> Self {
        Self { ends_at_mount: true, ..self }
    }

    /// Only those of the carrier. `None` if no virtual thread is mounted.
    pub fn below_mount(mut self) -> Option<Self> {
        self.find(Frame::is_mount).map(|_| self)
    }

    /// Reports each activation, innermost first, until `report` breaks.
    pub fn for_each_activation<B>(mut self, mut report: impl FnMut(Activation) -> ControlFlow<B>) -> Option<B> {
        self.find_map(|frame| {
            let mut outcome = None;
            frame.activations(&mut |activation| {
                if outcome.is_none() {
                    outcome = report(activation).break_value();
                }
            });
            outcome
        })
    }
}

impl Iterator for Frames<'_> {
    type Item = Frame;

    #[inline]
    fn next(&mut self) -> Option<Frame> {
        loop {
            let frame = match self.previous.take() {
                Some(previous) => previous.caller(),
                None if self.exit == 0 => return None,
                // SAFETY: it is an exit frame.
                None => unsafe { Frame::caller_of(self.exit, self.exit) },
            };
            if self.ends_at_mount && frame.is_mount() {
                self.exit = 0;
                return None;
            }
            if !frame.is_entry() {
                self.previous = Some(frame);
                return Some(frame);
            }
            // SAFETY: it is an entry frame.
            self.exit = unsafe { read(frame.fp, ENTRY_PREVIOUS_EXIT) };
        }
    }
}

impl Env<'_> {
    /// The current thread's frames.
    pub fn frames(&self) -> Frames<'_> {
        // SAFETY: it is the current thread.
        unsafe { Frames::of(self.thread()) }
    }

    /// The frames of the current Java thread, without any carrier's.
    pub fn own_frames(&self) -> Frames<'_> {
        Frames { ends_at_mount: self.thread().is_carrying(), ..self.frames() }
    }
}
