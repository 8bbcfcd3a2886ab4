//! Continuations: moving the top of a thread's stack to the heap and back.
//!
//! A continuation's frames lie on the *base frame*, which is that of the native method that entered it. Frozen, they are
//! two ordinary arrays, so the collector knows nothing of them:
//!
//! ```text
//! long[]    Header | the stack, from the top down to the base frame | the lock stack's entries
//! Object[]  the awaited monitor | the references of those words | mirrors and keepers of the frames' code
//! ```
//!
//! In the words, a link to a caller is a distance, and each reference has made way for the offset of the next. So only
//! freezing reads reference maps. Frames come back as they left: code that was invalidated meanwhile has been patched,
//! and deoptimises when it is returned to.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ijen_abi::ObjRef;
use ijen_abi::object::ARRAY_ELEMENTS;
use ijen_abi::records::LockEntry;
use ijen_classfile::Kind;

use super::code::CodeKind;
use super::frame::{EXIT_SIZE, METHOD};
use super::frame_memo::FrameMemo;
use super::{Activation, Frame};
use crate::threads::Ticket;
use crate::{Class, Env, Method, Obj, Raw, Result, Thread};

/// The address of the native method whose frames are base frames.
static BASE_METHOD: AtomicU32 = AtomicU32::new(0);

// The slots of a base frame. The first three are its method's arguments.
const CONTINUATION: usize = 0;
const IS_VIRTUAL_THREAD: usize = 2;
const OUTER_LOCKS: usize = 3;
const OUTER_SECTIONS: usize = 4;

/// A stack that was frozen near the limit may come back on a base frame that lies a little deeper.
const THAW_ALLOWANCE: usize = 32 << 10;

/// Why a continuation cannot be frozen.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pinned {
    CriticalSection,
    /// It has a frame of C or Rust.
    Native,
    Monitor,
}

/// What a frozen continuation was doing.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Pause {
    /// It called a native method, whose frame is left out, and which will return zero.
    Yield,
    /// It is in `Stub::MonitorEnter`.
    Enter,
    /// It is in the native method behind `Object.wait`.
    Wait,
    /// The same, but it has been notified or has given up, and only needs the monitor back.
    Reenter { was_notified: bool },
}

/// How generated code goes on after the routine or native method that is running.
#[derive(Clone, Copy)]
pub enum Switch {
    /// With a call of `method(argument, false)`, which takes the place of the exit frame.
    Begin { exit: usize, method: &'static Method, argument: ObjRef },
    /// As if the frame at `fp` had returned.
    Leave { fp: usize },
    /// With `words` on the stack from `sp` up, and a return from the frame at `fp` among them.
    Resume { words: *const [u64], sp: usize, fp: usize, pause: Pause },
}

/// What a thread keeps from one switch to the next.
#[derive(Default)]
pub(crate) struct Freezer {
    memo: FrameMemo,
    /// The addresses of the references in the frames that are being frozen.
    slots: Vec<usize>,
    /// Their keepers and mirrors, which never move.
    kept: Vec<ObjRef>,
    /// The stack that the last switch resumed.
    thawed: Vec<u64>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    stack_words: u32,
    lock_words: u32,
    /// In bytes from the start of the stack. The references end where an offset is `u32::MAX`.
    first_reference: u32,
    pause: Pause,
    ticket: Ticket,
}

const HEADER_WORDS: usize = size_of::<Header>() / 8;
const _: () = assert!(size_of::<LockEntry>() == 8);

/// The arrays of a continuation. Once thawed, they can be used again.
#[derive(Clone, Copy)]
pub struct FrozenStack<'s> {
    pub words: Obj<'s>,
    pub references: Obj<'s>,
}

impl Frame {
    #[inline]
    pub fn is_base(&self) -> bool {
        // SAFETY: such a frame has the slot.
        matches!(self.code.kind, CodeKind::Interpreter)
            && unsafe { *self.at::<u32>(METHOD) } == BASE_METHOD.load(Relaxed)
    }

    /// Whether the frames above this one are a virtual thread's, and those below its carrier's.
    #[inline]
    pub fn is_mount(&self) -> bool {
        // SAFETY: a base frame has the slot.
        self.is_base() && unsafe { *self.slot(IS_VIRTUAL_THREAD) } as u8 != 0
    }

    /// The continuation that runs on this frame, if it is a base frame.
    pub fn continuation<'e>(&self, env: &'e Env<'_>) -> Option<Raw<'e>> {
        // SAFETY: the collector keeps the arguments of a native method current.
        self.is_base().then(|| unsafe { Raw::new(env, *self.slot(CONTINUATION).cast()) })
    }
}

/// Where the top frame of a frozen stack has its link, in words.
fn top_link(pause: Pause) -> usize {
    if pause == Pause::Enter { EXIT_SIZE / 8 } else { 0 }
}

/// Turns the distances in `stack` into the links that it needs at `address`.
fn link(stack: &mut [u64], pause: Pause, address: usize) {
    let mut at = top_link(pause);
    while let Some(word) = stack.get_mut(at) {
        at += *word as usize;
        *word = (address + 8 * at) as u64;
    }
}

impl<'s> FrozenStack<'s> {
    fn header(self, env: &Env<'_>) -> *mut Header {
        assert!(self.words.raw(env).elements::<u64>().len() >= HEADER_WORDS);
        self.words.raw(env).pointer(ARRAY_ELEMENTS as usize)
    }

    fn read_header(self, env: &Env<'_>) -> Header {
        // SAFETY: `freeze` wrote it.
        unsafe { self.header(env).read() }
    }

    pub fn pause(self, env: &Env<'_>) -> (Pause, Ticket) {
        let Header { pause, ticket, .. } = self.read_header(env);
        (pause, ticket)
    }

    /// Notes its place in a monitor's queue. The pause may change only from `Wait` to `Reenter`.
    pub fn set_pause(self, env: &Env<'_>, pause: Pause, ticket: Ticket) {
        let header = self.read_header(env);
        assert_eq!(top_link(header.pause), top_link(pause));
        // SAFETY: the array has room for it.
        unsafe { self.header(env).write(Header { pause, ticket, ..header }) }
    }

    pub fn awaited_monitor(self, env: &Env<'s>) -> Option<Obj<'s>> {
        self.references.element(env, 0)
    }

    /// Gives the stack and then the lock entries, with their references in place.
    fn unpack(self, env: &Env<'_>, into: &mut Vec<u64>) -> Header {
        let (header, references) = (self.read_header(env), self.references.raw(env));
        into.clear();
        let length = (header.stack_words + header.lock_words) as usize;
        into.extend_from_slice(&self.words.raw(env).elements()[HEADER_WORDS..][..length]);
        let mut offset = header.first_reference;
        // SAFETY: it is an array of references, which only the thread that has the continuation writes.
        let references = unsafe { &*reference_slots(references) };
        for reference in references[1..].iter() {
            if offset == u32::MAX {
                break;
            }
            assert!((offset as usize) < 8 * length);
            // SAFETY: the offset has been checked.
            offset = unsafe { into.as_mut_ptr().byte_add(offset as usize).cast::<u32>().replace(reference.0) };
        }
        header
    }

    /// Its activations, innermost first, and its entries of monitors, oldest first. It must stay frozen meanwhile.
    pub fn contents(self, env: &Env<'s>) -> (Vec<Activation>, Vec<Obj<'s>>) {
        let (mut words, mut activations) = (Vec::new(), Vec::new());
        let header = self.unpack(env, &mut words);
        let (stack, locks) = words.split_at_mut(header.stack_words as usize);
        let Range { start, end } = stack.as_ptr_range();
        link(stack, header.pause, start as usize);
        let mut fp = start as usize + 8 * top_link(header.pause);
        while fp < end as usize {
            // SAFETY: it is a copy of a frame, whose code has been kept. The last frame's link is not read.
            let frame = unsafe { Frame::caller_of(fp, 0) };
            frame.activations(&mut |activation| activations.push(activation));
            fp = frame.fp;
        }
        // SAFETY: the references were current a moment ago.
        (activations, locks.iter().filter_map(|&entry| unsafe { env.adopt(ObjRef(entry as u32)) }).collect())
    }
}

fn reference_slots(array: Raw<'_>) -> *mut [ObjRef] {
    assert!(array.class().component().is_some_and(|component| !component.is_primitive()));
    std::ptr::slice_from_raw_parts_mut(array.pointer(ARRAY_ELEMENTS as usize), array.length())
}

/// The frames of the innermost continuation.
struct Extent {
    /// The frame of the top link.
    top: usize,
    /// The frame that the base frame called.
    bottom: usize,
    outer_locks: usize,
}

impl<'s> Env<'s> {
    /// Makes the running native method's frame a base frame, and returns its exit frame.
    fn open_base_frame(&self) -> usize {
        let (frame, thread) = (Frame::top(self), self.thread());
        let method = frame.unoptimized().expect("it is a native method's frame").method.address();
        if BASE_METHOD.load(Relaxed) != method {
            BASE_METHOD.store(method, Relaxed);
        }
        // SAFETY: such a frame has a slot for each argument register.
        unsafe {
            *frame.slot(OUTER_LOCKS) = thread.locked_objects().len() as u64;
            *frame.slot(OUTER_SECTIONS) = thread.critical_sections.get().into();
        }
        frame.exit
    }

    /// Makes the running native method call the static `method(continuation, false)` when it returns. Its own
    /// arguments must be the continuation, anything, and whether that is a virtual thread's. No safepoint may follow.
    pub fn begin_continuation(&self, method: &'static Method, continuation: Obj<'_>) {
        let (exit, argument) = (self.open_base_frame(), continuation.raw(self).reference());
        self.thread().switch.set(Some(Switch::Begin { exit, method, argument }));
    }

    /// Reports the frames of the innermost continuation, unless they are pinned.
    #[inline]
    fn survey(&self, pause: Pause, keeps_monitors: bool, mut report: impl FnMut(&Frame)) -> Result<Extent, Pinned> {
        let mut frame = Frame::top(self);
        let mut top = frame.exit;
        if pause == Pause::Yield {
            (top, frame) = (frame.fp, frame.caller());
        }
        let mut bottom = top;
        while !frame.is_base() {
            if frame.is_entry() {
                return Err(Pinned::Native);
            }
            report(&frame);
            (bottom, frame) = (frame.fp, frame.caller());
        }
        // SAFETY: `open_base_frame` has set them.
        let (outer_locks, outer_sections) =
            unsafe { (*frame.slot(OUTER_LOCKS) as usize, *frame.slot(OUTER_SECTIONS) as u32) };
        let locks = self.thread().locked_objects().len();
        if self.thread().critical_sections.get() != outer_sections {
            Err(Pinned::CriticalSection)
        } else if locks != outer_locks && (!(keeps_monitors && frame.is_mount()) || locks < outer_locks) {
            Err(Pinned::Monitor)
        } else if pause != Pause::Yield && !frame.is_mount() {
            Err(Pinned::Native)
        } else {
            Ok(Extent { top, bottom, outer_locks })
        }
    }

    /// What keeps the caller of the running native method from yielding.
    pub fn pinned(&self, keeps_monitors: bool) -> Option<Pinned> {
        self.survey(Pause::Yield, keeps_monitors, |_| {}).err()
    }

    /// Copies the innermost continuation to the heap, into `spare` if that is large enough, and arranges for the running
    /// routine or native method to return to the base frame. A virtual thread takes its monitors along if it
    /// `keeps_monitors`.
    pub fn freeze(
        &mut self,
        (pause, monitor): (Pause, Option<Obj<'_>>),
        keeps_monitors: bool,
        mut spare: Option<FrozenStack<'s>>,
    ) -> Result<Result<FrozenStack<'s>, Pinned>> {
        let thread = self.thread();
        // A collection can free a keeper that nothing refers to yet, so the frames are surveyed again after one.
        loop {
            // SAFETY: it is this thread's, and is not used after anything here allocates.
            let Freezer { memo, slots, kept, .. } = unsafe { &mut *thread.freezer.get() };
            let (epoch, mut lacks_keeper) = (Thread::epoch(), false);
            slots.clear();
            kept.clear();
            // SAFETY: the frames are this thread's.
            let extent =
                self.survey(pause, keeps_monitors, |frame| match unsafe { memo.describe(frame, epoch, slots) } {
                    Some(keeper) if keeper.is_null() || kept.last() == Some(&keeper) => {}
                    Some(keeper) => kept.push(keeper),
                    None => lacks_keeper = true,
                });
            let extent = match extent {
                Ok(extent) => extent,
                Err(pinned) => return Ok(Err(pinned)),
            };
            let locks = thread.locked_objects().len() - extent.outer_locks;
            let words = HEADER_WORDS + (extent.bottom - extent.top) / 8 + top_link(pause) + locks;
            let lengths = [words, 1 + slots.len() + locks + kept.len()];
            if lacks_keeper {
                self.hold_keepers(pause, keeps_monitors)?;
                continue;
            }
            // One that was made for a deep stack is not kept for a shallow one.
            let fits = |array: &Obj<'_>, length| (length..4 * length + 64).contains(&array.raw(self).length());
            let words = spare.map(|it| it.words).filter(|words| fits(words, lengths[0]));
            let references = spare.map(|it| it.references).filter(|references| fits(references, lengths[1]));
            let mut array = |old: Option<Obj<'s>>, kind, length| {
                old.map_or_else(|| self.new_array_of(Class::primitive(kind), length as i32), Ok)
            };
            let frozen = FrozenStack {
                words: array(words, Kind::Long, lengths[0])?,
                references: array(references, Kind::Reference, lengths[1])?,
            };
            if Thread::epoch() == epoch {
                self.pack(frozen, extent, pause, monitor);
                return Ok(Ok(frozen));
            }
            spare = Some(frozen);
        }
    }

    /// Gives the code of the innermost continuation's frames keepers, which last for this scope.
    #[cold]
    fn hold_keepers(&mut self, pause: Pause, keeps_monitors: bool) -> Result<()> {
        let mut codes = Vec::new();
        let _ = self.survey(pause, keeps_monitors, |frame| codes.push(frame.code));
        codes.retain(|code| !matches!(code.kind, CodeKind::Interpreter));
        codes.into_iter().try_for_each(|code| code.keeper(self).map(drop))
    }

    /// The freezer has what the frames hold, and `frozen` has room for them.
    fn pack(&self, frozen: FrozenStack<'_>, extent: Extent, pause: Pause, monitor: Option<Obj<'_>>) {
        let (thread, Extent { top, bottom, outer_locks }) = (self.thread(), extent);
        // SAFETY: it is this thread's.
        let Freezer { slots, kept, .. } = unsafe { &*thread.freezer.get() };
        let start = top - 8 * top_link(pause);
        let (stack_words, lock_words) = ((bottom - start) / 8, thread.locked_objects().len() - outer_locks);
        let used = 1 + slots.len() + lock_words + kept.len();
        let locks = thread.take_locks(outer_locks);
        // SAFETY: the arrays are long enough and this thread's alone, and the frames are on its stack. No safepoint
        // comes between reading a reference and storing it.
        unsafe {
            let (header, references) = (frozen.header(self), &mut *reference_slots(frozen.references.raw(self)));
            let copy = header.add(1).cast::<u64>();
            copy.copy_from_nonoverlapping(start as *const u64, stack_words);
            copy.add(stack_words).copy_from_nonoverlapping(locks.cast(), lock_words);
            let mut fp = top;
            while fp < bottom {
                let caller = *(fp as *const usize);
                *copy.byte_add(fp - start) = (caller - fp) as u64 / 8;
                fp = caller;
            }
            let (stack_words, lock_words) = (stack_words as u32, lock_words as u32);
            header.write(Header { stack_words, lock_words, first_reference: 0, pause, ticket: Ticket::default() });
            let mut previous = &raw mut (*header).first_reference;
            let in_stack = slots.iter().map(|&slot| (slot - start) as u32);
            let offsets = in_stack.chain((stack_words..stack_words + lock_words).map(|word| 8 * word));
            for (offset, reference) in offsets.zip(&mut references[1..]) {
                *previous = offset;
                previous = copy.byte_add(offset as usize).cast();
                *reference = ObjRef(*previous);
            }
            *previous = u32::MAX;
            references[0] = monitor.map_or(ObjRef::NULL, |monitor| monitor.raw(self).reference());
            references[used - kept.len()..used].copy_from_slice(kept);
            frozen.references.raw(self).after_reference_stores(ARRAY_ELEMENTS as usize, used);
        }
        thread.switch.set(Some(Switch::Leave { fp: bottom }));
    }

    /// Throws `StackOverflowError` unless `frozen` fits on this thread's stack.
    pub fn check_room_to_thaw(&mut self, frozen: FrozenStack<'_>) -> Result<()> {
        let end = self.thread().record.exit_frame.get() + THAW_ALLOWANCE;
        let top = end.saturating_sub(8 * frozen.read_header(self).stack_words as usize);
        if self.thread().would_overflow(top) { Err(self.throw_stack_overflow()) } else { Ok(()) }
    }

    /// Makes the running native method, which is as for [`Self::begin_continuation`], go on with `frozen`. If that
    /// awaited a monitor, this thread has acquired it. No safepoint may follow.
    pub fn thaw(&self, frozen: FrozenStack<'_>) {
        let (thread, bottom) = (self.thread(), self.open_base_frame());
        // SAFETY: the buffer is this thread's, and its last switch is over.
        let words = unsafe { &mut (*thread.freezer.get()).thawed };
        let Header { stack_words, pause, .. } = frozen.unpack(self, words);
        let (stack, locks) = words.split_at_mut(stack_words as usize);
        let sp = bottom - size_of_val(stack);
        link(stack, pause, sp);
        locks.iter().for_each(|&entry| thread.push_lock(ObjRef(entry as u32), entry >> 32 != 0));
        let references = frozen.references.raw(self);
        if pause == Pause::Enter {
            thread.push_lock(references.element(0).expect("it awaited a monitor").reference(), false);
        }
        // SAFETY: the array is this thread's alone.
        unsafe {
            (*reference_slots(references)).fill(ObjRef::NULL);
            references.after_reference_stores(ARRAY_ELEMENTS as usize, references.length());
        }
        thread.switch.set(Some(Switch::Resume { words: stack, sp, fp: sp + 8 * top_link(pause), pause }));
    }
}
