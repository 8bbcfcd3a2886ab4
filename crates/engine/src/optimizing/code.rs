//! Optimised code that has been installed.

use std::any::Any;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use ijen_abi::ObjRef;
use ijen_jit::{LinkGuard, Location, ObjectId, PATCH_LENGTH, Place, Record, Sites, slot_offset};
use ijen_runtime::execution::Frame;
use ijen_runtime::execution::code::{Code, CodeKind, OptimizedFrames};
use ijen_runtime::memory::account::{Account, Use};
use ijen_runtime::{Method, World};
use parking_lot::Mutex;

use super::install::Linker;
use super::queue::Task;
use super::tables::Tables;
use crate::x64;

pub struct OptimizedCode {
    pub task: Task,
    pub start: usize,
    pub sites: Sites,
    pub null_checks: Box<[(u32, u32)]>,
    pub tables: Tables,
    /// Where the code names objects that can move.
    pub object_fields: Box<[(u32, ObjectId)]>,
    /// Those that were closed when it was installed.
    pub closed_guards: Box<[LinkGuard]>,
    /// Until everything is bound and open.
    pub linker: Mutex<Option<Box<Linker>>>,
    /// Whether young collections look at its references.
    pub is_listed_as_young: AtomicBool,
    /// Whether no new activation can start.
    pub is_retired: AtomicBool,
    /// Whether those that have started will deoptimise as soon as they go on.
    pub is_invalid: AtomicBool,
    /// How often it has deoptimised for a reason that does not retire it.
    pub harmless_exits: AtomicU32,
    /// Whether it is hot code that was compiled for this run alone.
    pub is_tailored: bool,
    pub samples: AtomicU32,
}

/// Where a value of an optimised frame is.
pub fn address_of(frame: &Frame, place: Place) -> *mut u64 {
    match place {
        Place::Register(number @ 16..) => frame.saved_float_register(number - 16),
        Place::Register(number) => frame.saved_register(number),
        Place::Slot(slot) => frame.at(slot_offset(slot)),
    }
}

impl OptimizedFrames for OptimizedCode {
    fn visit_references(&self, frame: &Frame, visit: &mut dyn FnMut(&mut ObjRef)) {
        // SAFETY: the thread is stopped, and the site says that the place holds a reference.
        self.site(frame.pc).for_each_reference(|place| visit(unsafe { &mut *address_of(frame, place).cast() }));
    }

    fn activations(&self, pc: usize, report: &mut dyn FnMut(&'static Method, u32)) {
        self.site(pc).chain().for_each(|(method, bci)| report(self.tables.method(method), bci));
    }

    fn local_object(&self, frame: &Frame, depth: usize, local: usize) -> ObjRef {
        let slots = self.site(frame.pc).frames().nth(depth).map(|values| values.slots).unwrap_or_default();
        match slots.into_iter().find(|&(slot, _)| slot as usize == local) {
            // SAFETY: the thread is stopped, and the site says that the place holds a reference.
            Some((_, Location::Reference(place))) => unsafe { *address_of(frame, place).cast() },
            Some((_, Location::Object(object))) => self.tables.object(object),
            _ => ObjRef::NULL,
        }
    }

    fn named_objects(&self) -> Vec<ObjRef> {
        self.tables.references().collect()
    }
}

impl OptimizedCode {
    #[inline]
    pub fn of(code: &Code) -> Option<&Self> {
        let CodeKind::Optimized(frames) = &code.kind else { return None };
        (&**frames as &dyn Any).downcast_ref()
    }

    #[inline]
    pub fn site(&self, return_address: usize) -> Record<'_> {
        self.sites.find((return_address - self.start) as u32).expect("each safepoint is described")
    }

    pub fn claim(&self, account: &mut Account) {
        account.claim(Use::Code, self);
        account.claim(Use::Code, self.sites.parts().0);
        account.claim(Use::Code, self.sites.parts().1);
        account.claim(Use::Code, &*self.null_checks);
        account.claim(Use::Code, &*self.object_fields);
        account.claim(Use::Code, &*self.closed_guards);
        self.tables.claim(account);
        self.linker.lock().as_deref().inspect(|linker| linker.claim(account));
    }

    /// Fills in a field that no thread can depend on yet, although one may be comparing a class with it.
    pub fn bind_field(&self, offset: u32, value: u32) {
        self.write(offset, &value.to_le_bytes());
    }

    fn write(&self, offset: u32, bytes: &[u8]) {
        for (position, &byte) in bytes.iter().enumerate() {
            // SAFETY: the place is in the code, and nothing else writes to that while the registry is locked.
            unsafe { ((self.start + offset as usize + position) as *mut u8).write_volatile(byte) };
        }
    }

    /// Makes the code name its objects where they are now.
    pub fn update_objects(&self, _: &World) {
        for &(offset, object) in self.object_fields.iter().filter(|_| !self.is_invalid.load(Relaxed)) {
            let (field, reference) = ((self.start + offset as usize) as *mut u32, self.tables.object(object).0);
            // SAFETY: the field is in the code, which no thread is running.
            unsafe {
                if field.read_unaligned() != reference {
                    field.write_unaligned(reference);
                }
            }
        }
    }

    /// Makes the link guard at `offset` do nothing. If the code `is_published`, other threads may be running it.
    pub fn open_link_guard(&self, offset: u32, is_published: bool) {
        let patch: &[u8] = if is_published { &[x64::TEST_IN_PLACE_OF_JUMP] } else { &x64::FIVE_BYTE_NOP };
        self.write(offset, patch);
    }

    /// Makes every call return into a call of the deoptimiser.
    pub fn invalidate(&self, _: &World) {
        self.is_invalid.store(true, Relaxed);
        for (offset, _) in self.sites.iter() {
            let address = self.start + offset as usize;
            // SAFETY: the compiler leaves room after each site, and a stopped thread goes on only at one of them.
            unsafe {
                (address as *mut [u8; PATCH_LENGTH as usize])
                    .write(x64::call_from(address, x64::deoptimize_on_return()))
            };
        }
    }
}

/// Optimised code that has not been freed.
#[derive(Clone, Copy)]
pub struct Installed(pub &'static Code);

impl Deref for Installed {
    type Target = OptimizedCode;

    fn deref(&self) -> &OptimizedCode {
        OptimizedCode::of(self.0).expect("it is optimised code")
    }
}

impl PartialEq for Installed {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}
