//! Keeping compiled code for the frames that are frozen in the heap.
//!
//! Nothing lists those frames. So such code has a *keeper*: an array of the objects and mirrors that it names, which
//! each stack frozen in it refers to, and which the code itself holds weakly. While the keeper lives the code is not
//! freed, and when the last such stack dies, the code's classes can go in the same collection.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use ijen_abi::ObjRef;
use ijen_classfile::Kind;
use parking_lot::Mutex;

use super::code::{Code, CodeKind};
use crate::{Class, Env, Global, Obj, Raw, Result, World, vm};

static ANY_MADE: AtomicBool = AtomicBool::new(false);
static MAKING: Mutex<()> = Mutex::new(());

#[derive(Default)]
pub(super) struct Keeper {
    /// A weak root, once there has been a keeper. That is immobile, so the root can be set again.
    root: AtomicPtr<ObjRef>,
    /// One more than the length of the keeper, or zero once it is known to be dead.
    length: AtomicU32,
}

impl Keeper {
    fn root(&self) -> Option<Global> {
        // SAFETY: it came from a root that is deleted only with `self`.
        NonNull::new(self.root.load(Acquire)).map(|slot| unsafe { Global::from_slot(slot) })
    }

    fn is_alive(&self, _: &World) -> bool {
        // SAFETY: the world is stopped.
        self.root().is_some_and(|root| !unsafe { root.slot().read() }.is_null())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // SAFETY: code is freed while the world is stopped, and nothing else has the root.
        self.root().into_iter().for_each(|root| unsafe { vm().weak_globals.delete(root) });
    }
}

impl Code {
    fn named_objects(&self) -> Vec<ObjRef> {
        match &self.kind {
            CodeKind::Optimized(code) => code.named_objects(),
            CodeKind::Baseline(code) => vec![code.method.class().mirror_reference()],
            _ => Vec::new(),
        }
    }

    /// The current thread must be running.
    pub(super) fn existing_keeper(&self) -> Option<ObjRef> {
        // SAFETY: the root lasts as long as the code.
        self.keeper.root().map(|root| unsafe { root.slot().read_volatile() }).filter(|keeper| !keeper.is_null())
    }

    /// The current thread must have a frame in this code.
    pub(super) fn keeper<'s>(&self, env: &mut Env<'s>) -> Result<Obj<'s>> {
        if let Some(keeper) = self.keeper.root().and_then(|root| root.get(env)) {
            return Ok(keeper);
        }
        let (class, length) = (Class::primitive(Kind::Reference).array_class(env)?, self.named_objects().len());
        let keeper = env.allocate_array(class, length as i32, true)?;
        for (index, object) in self.named_objects().into_iter().take(length).enumerate() {
            // SAFETY: the collector keeps the references of running code current.
            keeper.raw(env).set_element(index, unsafe { Raw::nullable(env, object) });
        }
        let _making = MAKING.lock();
        match self.keeper.root() {
            Some(root) => match root.get(env) {
                Some(earlier) => return Ok(earlier),
                // SAFETY: this thread is running, and no other writes the slot.
                None => unsafe { root.slot().write_volatile(keeper.raw(env).reference()) },
            },
            None => self.keeper.root.store(vm().weak_globals.insert(keeper.raw(env)).slot(), Release),
        }
        self.keeper.length.store(length as u32 + 1, Relaxed);
        ANY_MADE.store(true, Relaxed);
        Ok(keeper)
    }

    /// Whether it may have frozen frames, and has come to name more objects than their keeper holds. A collection does
    /// not change the answer.
    pub fn has_outgrown_keeper(&self) -> bool {
        let length = self.keeper.length.load(Relaxed) as usize;
        length != 0 && self.named_objects().len() >= length
    }

    /// The start of each piece of code that may have a frozen frame. Not for use during a collection.
    pub fn with_frozen_frames(world: &World) -> Vec<usize> {
        let mut starts = Vec::new();
        if ANY_MADE.load(Relaxed) {
            Self::for_each(|code| match code.keeper.is_alive(world) {
                true => starts.push(code.start()),
                false if code.keeper.root().is_some() => code.keeper.length.store(0, Relaxed),
                false => {}
            });
        }
        starts
    }
}
