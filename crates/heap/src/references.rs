//! `java.lang.ref`: references are set aside while tracing, then settled from the strongest kind to the weakest.

use std::mem::take;

use ijen_abi::ObjRef;
use ijen_abi::records::ShapeKind;

use crate::memory::prefetch;
use crate::object::{Listed, Object};

const LOOKAHEAD: usize = 12;

#[derive(Clone, Copy)]
pub struct Entry {
    reference: Listed,
    /// As it was when the reference was found, if it was old then, and otherwise null.
    pub old_referent: ObjRef,
}

impl Entry {
    pub fn reference(self) -> Object {
        self.reference.get()
    }
}

/// The live references whose referents have not been traced. Background marking may list one twice.
#[derive(Default)]
pub struct Discovered {
    pub clears_soft: bool,
    /// With the soft ones that are to be cleared.
    weak: Vec<Entry>,
    finals: Vec<Entry>,
    phantom: Vec<Entry>,
}

impl Discovered {
    pub fn new(clears_soft: bool) -> Self {
        Self { clears_soft, ..Self::default() }
    }

    pub fn retain(&mut self, is_kept: impl Fn(Entry) -> bool) {
        for list in [&mut self.weak, &mut self.finals, &mut self.phantom] {
            list.retain(|&entry| is_kept(entry));
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.weak.extend(other.weak);
        self.finals.extend(other.finals);
        self.phantom.extend(other.phantom);
    }

    /// Sets a reference aside, or returns false if its referent is to be traced like any other field.
    pub fn discover(&mut self, reference: Object, kind: ShapeKind, old_referent: ObjRef) -> bool {
        let list = match kind {
            ShapeKind::SoftReference if self.clears_soft => &mut self.weak,
            ShapeKind::WeakReference => &mut self.weak,
            ShapeKind::FinalReference if reference.next_reference().load().is_null() => &mut self.finals,
            ShapeKind::PhantomReference => &mut self.phantom,
            _ => return false,
        };
        list.push(Entry { reference: Listed::of(reference), old_referent });
        true
    }
}

/// A collection whose strong tracing is done.
pub trait Tracer {
    fn discovered(&mut self) -> &mut Discovered;

    fn has_reached(&self, object: ObjRef) -> bool;

    /// Treats the referent as a strong field, and traces all that it reaches.
    fn keep_referent(&mut self, reference: Object);
}

/// Returns the references to enqueue.
pub fn process(tracer: &mut impl Tracer) -> Vec<ObjRef> {
    let mut pending = Vec::new();
    // Reviving objects can discover more references.
    loop {
        let weak = take(&mut tracer.discovered().weak);
        clear_unreached(tracer, weak, &mut pending);
        let finals = take(&mut tracer.discovered().finals);
        if finals.is_empty() {
            break;
        }
        // All are judged before any is revived: finalizable objects that reach each other are finalized together.
        for reference in finals.iter().map(|entry| entry.reference()) {
            if !tracer.has_reached(reference.referent().get()) && reference.next_reference().get().is_null() {
                reference.next_reference().set(reference.reference());
                pending.push(reference.reference());
            }
        }
        finals.into_iter().for_each(|entry| tracer.keep_referent(entry.reference()));
    }
    let phantom = take(&mut tracer.discovered().phantom);
    clear_unreached(tracer, phantom, &mut pending);
    pending
}

fn clear_unreached(tracer: &mut impl Tracer, entries: Vec<Entry>, pending: &mut Vec<ObjRef>) {
    for (index, reference) in entries.iter().map(|entry| entry.reference()).enumerate() {
        if let Some(later) = entries.get(index + LOOKAHEAD) {
            prefetch(later.reference().address());
        }
        if tracer.has_reached(reference.referent().get()) {
            tracer.keep_referent(reference);
        } else {
            reference.referent().set(ObjRef::NULL);
            pending.push(reference.reference());
        }
    }
}
