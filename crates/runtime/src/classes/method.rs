//! A method as the VM runs it.

use std::any::Any;
use std::fmt;
use std::mem::offset_of;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use ijen_abi::address::{METHOD_SHIFT, countdown_address};
use ijen_abi::records::{MethodRecord, VTABLE};
use ijen_classfile::flow::{Liveness, ReferenceMaps};
use ijen_classfile::{AccessFlags, Code, Kind, MemberKey, descriptor, mutf8};

use super::Class;
use crate::execution::origin::NativeLink;
use crate::linking::CallSites;
use crate::memory::metadata;

/// How a call on a receiver finds its target.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Dispatch {
    /// Nothing can override the method.
    Direct,
    /// Through the vtable entry at this offset in the class record.
    Virtual(u32),
    /// Through the lookup table.
    Interface,
}

impl Dispatch {
    pub const DIRECT: i32 = 0;
    pub const INTERFACE: i32 = -1;

    pub(super) fn of_slot(slot: usize) -> Self {
        Self::Virtual((VTABLE + 4 * slot) as u32)
    }

    fn encode(self) -> i32 {
        match self {
            Self::Direct => Self::DIRECT,
            Self::Virtual(offset) => offset as i32,
            Self::Interface => Self::INTERFACE,
        }
    }
}

/// The signature-polymorphic methods that the VM itself implements.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Polymorphic {
    InvokeBasic,
    LinkToStatic,
    LinkToSpecial,
    LinkToVirtual,
    LinkToInterface,
    LinkToNative,
}

impl Polymorphic {
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"invokeBasic" => Self::InvokeBasic,
            b"linkToStatic" => Self::LinkToStatic,
            b"linkToSpecial" => Self::LinkToSpecial,
            b"linkToVirtual" => Self::LinkToVirtual,
            b"linkToInterface" => Self::LinkToInterface,
            b"linkToNative" => Self::LinkToNative,
            _ => return None,
        })
    }
}

/// What only some methods come to need.
#[derive(Default)]
pub struct MethodState {
    /// What runs a native method.
    pub native_function: NativeLink,
    /// The C function behind it, or zero.
    pub native_address: AtomicUsize,
    /// The executor's own data.
    pub executor: OnceLock<Box<dyn Any + Send + Sync>>,
    pub(crate) call_sites: OnceLock<CallSites>,
    reference_maps: OnceLock<Box<ReferenceMaps<'static>>>,
    liveness: OnceLock<Box<Liveness<'static>>>,
    /// The `Code` attribute, if `jsr` and `ret` had to be taken out of the original.
    rewritten_code: OnceLock<Box<[u8]>>,
    /// For one use of a signature-polymorphic method, the descriptor of that use.
    descriptor: Option<Box<[u8]>>,
}

/// Methods live in the metadata space, 64 bytes each.
#[repr(C)]
pub struct Method {
    pub record: MethodRecord,
    // The next four are set when the class is linked.
    bytecode: AtomicPtr<u8>,
    links: AtomicU32,
    max_locals: AtomicU32,
    frame_slots: AtomicU32,
    /// The address of the executor's profile, or zero.
    pub profile: AtomicU32,
    dispatch: i32,
    class: u32,
    /// The address of the method that runs in its place since its class was redefined, or zero.
    successor: AtomicU32,
    argument_slots: u16,
    access: AccessFlags,
    position: u16,
    return_kind: Kind,
    result_slots: u8,
    is_overridden: AtomicBool,
    polymorphic: Option<Polymorphic>,
    state: AtomicPtr<MethodState>,
}

const _: () = assert!(size_of::<Method>() == 1 << METHOD_SHIFT);

impl Method {
    pub const BYTECODE: i32 = offset_of!(Self, bytecode) as i32;
    /// `u32`: the address of the class's link slots.
    pub const LINKS: i32 = offset_of!(Self, links) as i32;
    /// `u32`; for a method without code, its argument slots.
    pub const MAX_LOCALS: i32 = offset_of!(Self, max_locals) as i32;
    /// `u32`: locals and operand stack together.
    pub const FRAME_SLOTS: i32 = offset_of!(Self, frame_slots) as i32;
    pub const PROFILE: i32 = offset_of!(Self, profile) as i32;
    /// `i32`: a vtable offset, [`Dispatch::DIRECT`] or [`Dispatch::INTERFACE`].
    pub const DISPATCH: i32 = offset_of!(Self, dispatch) as i32;
    /// `u32`: the address of the class record.
    pub const CLASS: i32 = offset_of!(Self, class) as i32;
    /// `u32`.
    pub const SUCCESSOR: i32 = offset_of!(Self, successor) as i32;
    /// The address of its [`MethodState`], or null.
    pub const STATE: i32 = offset_of!(Self, state) as i32;
    /// `u16`.
    pub const ARGUMENT_SLOTS: i32 = offset_of!(Self, argument_slots) as i32;
    /// `u16`.
    pub const ACCESS: i32 = offset_of!(Self, access) as i32;
    /// `u8`.
    pub const RETURN_KIND: i32 = offset_of!(Self, return_kind) as i32;
    /// `u8`.
    pub const RESULT_SLOTS: i32 = offset_of!(Self, result_slots) as i32;

    pub(super) fn new(class: u32, image: ijen_classfile::Method<'_>, dispatch: Dispatch) -> Self {
        Self {
            record: MethodRecord { entry: AtomicU64::new(0) },
            bytecode: AtomicPtr::default(),
            links: AtomicU32::new(0),
            max_locals: AtomicU32::new(image.argument_slots().into()),
            frame_slots: AtomicU32::new(image.argument_slots().into()),
            profile: AtomicU32::new(0),
            dispatch: dispatch.encode(),
            class,
            successor: AtomicU32::new(0),
            argument_slots: image.argument_slots(),
            access: image.access(),
            position: image.position(),
            return_kind: image.return_kind(),
            result_slots: image.return_kind().slots() as u8,
            is_overridden: AtomicBool::new(false),
            polymorphic: None,
            state: AtomicPtr::default(),
        }
    }

    /// This signature-polymorphic method as it is called with `descriptor`.
    pub(crate) fn specialize(&self, polymorphic: Polymorphic, descriptor: &[u8]) -> Self {
        let (parameter_slots, return_kind) = descriptor::shape(descriptor);
        let mut method = Self::new(self.class, self.image(), Dispatch::Direct);
        method.argument_slots = parameter_slots + u16::from(!self.is_static());
        (method.return_kind, method.result_slots) = (return_kind, return_kind.slots() as u8);
        method.max_locals = AtomicU32::new(method.argument_slots.into());
        method.frame_slots = AtomicU32::new(method.argument_slots.into());
        method.polymorphic = Some(polymorphic);
        let state = MethodState { descriptor: Some(descriptor.into()), ..MethodState::default() };
        method.state = AtomicPtr::new(Box::into_raw(Box::new(state)));
        method
    }

    /// Makes the method ready to run. `rewritten_code` replaces its `Code` attribute.
    pub(super) fn prepare(&self, links: u32, rewritten_code: Option<Box<[u8]>>) {
        if let Some(code) = rewritten_code {
            self.state().rewritten_code.get_or_init(|| code);
        }
        if let Some(code) = self.code() {
            self.bytecode.store(code.bytecode().as_ptr().cast_mut(), Ordering::Relaxed);
            self.max_locals.store(code.max_locals().into(), Ordering::Relaxed);
            self.frame_slots.store(u32::from(code.max_locals()) + u32::from(code.max_stack()), Ordering::Relaxed);
        }
        self.links.store(links, Ordering::Relaxed);
    }

    /// Forgets where its class's bytes were.
    ///
    /// # Safety
    /// Nothing else may be using the method.
    pub(super) unsafe fn follow_moved_code(&self) {
        // SAFETY: the caller's promise.
        if let Some(state) = unsafe { self.state.load(Ordering::Relaxed).as_mut() } {
            (state.reference_maps, state.liveness) = Default::default();
        }
        if !self.bytecode_address().is_null() {
            self.prepare(self.links.load(Ordering::Relaxed), None);
        }
    }

    /// # Safety
    /// `address` must be that of a method.
    #[inline]
    pub unsafe fn at(address: u32) -> &'static Self {
        // SAFETY: the caller vouches for it.
        unsafe { &*(address as usize as *const Self) }
    }

    #[inline]
    pub fn address(&self) -> u32 {
        metadata::address_of(self)
    }

    #[inline]
    pub fn class(&self) -> &'static Class {
        // SAFETY: the record outlives its methods.
        unsafe { Class::from_record(self.class) }
    }

    /// Calls and loop trips left before the executor looks at the method again.
    #[inline]
    pub fn countdown(&self) -> &AtomicI32 {
        // SAFETY: the table is mapped along with the metadata, and no other method has this entry.
        unsafe { AtomicI32::from_ptr(countdown_address(self.address() as usize) as *mut i32) }
    }

    /// Its place among its class's methods.
    pub fn position(&self) -> u16 {
        self.position
    }

    #[inline]
    pub fn image(&self) -> ijen_classfile::Method<'static> {
        self.class().image().method(self.position)
    }

    pub fn name(&self) -> &'static [u8] {
        self.image().name()
    }

    pub fn descriptor(&self) -> &[u8] {
        self.existing_state().and_then(|state| state.descriptor.as_deref()).unwrap_or_else(|| self.image().descriptor())
    }

    pub fn key(&self) -> MemberKey<'static> {
        self.image().key()
    }

    #[inline]
    pub fn access(&self) -> AccessFlags {
        self.access
    }

    #[inline]
    pub fn is_static(&self) -> bool {
        self.access.is_static()
    }

    /// The receiver included.
    #[inline]
    pub fn argument_slots(&self) -> usize {
        self.argument_slots.into()
    }

    /// The kinds of the arguments, the receiver included.
    pub fn argument_kinds(&self) -> impl Iterator<Item = Kind> {
        (!self.is_static()).then_some(Kind::Reference).into_iter().chain(descriptor::parameter_kinds(self.descriptor()))
    }

    #[inline]
    pub fn return_kind(&self) -> Kind {
        self.return_kind
    }

    /// The code that runs, which has no `jsr` or `ret` once the class is linked.
    pub fn code(&self) -> Option<Code<'_>> {
        match self.existing_state().and_then(|state| state.rewritten_code.get()) {
            Some(body) => Some(Code::new(self.class().image(), body)),
            None => self.image().code(),
        }
    }

    /// Where the bytecode starts. Null until the class is linked, and for a method without code.
    #[inline]
    pub fn bytecode_address(&self) -> *const u8 {
        self.bytecode.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn max_locals(&self) -> usize {
        self.max_locals.load(Ordering::Relaxed) as usize
    }

    /// Locals and operand stack together.
    #[inline]
    pub fn frame_slots(&self) -> usize {
        self.frame_slots.load(Ordering::Relaxed) as usize
    }

    /// The slots on the operand stack before the instruction at `bci`.
    pub fn operand_depth(&'static self, bci: u32) -> u16 {
        self.reference_maps().at(bci).depth
    }

    #[inline]
    pub fn dispatch(&self) -> Dispatch {
        match self.dispatch {
            Dispatch::DIRECT => Dispatch::Direct,
            Dispatch::INTERFACE => Dispatch::Interface,
            offset => Dispatch::Virtual(offset as u32),
        }
    }

    /// Whether a loaded class has put another method in this one's vtable entry.
    pub fn is_overridden(&self) -> bool {
        self.is_overridden.load(Ordering::SeqCst)
    }

    pub(super) fn mark_overridden(&self) {
        if !self.is_overridden() {
            self.is_overridden.store(true, Ordering::SeqCst);
        }
    }

    pub(super) fn is_concrete_instance_method(&self) -> bool {
        !self.is_static() && !self.access.is_abstract()
    }

    pub fn polymorphic(&self) -> Option<Polymorphic> {
        self.polymorphic
    }

    /// Whether the JDK marks it with an annotation of `jdk.internal`, which means nothing on other code.
    pub fn has_jdk_annotation(&self, descriptor: &[u8]) -> bool {
        self.class().is_trusted() && self.image().has_annotation(descriptor)
    }

    #[inline]
    pub fn entry(&self) -> usize {
        self.record.entry.load(Ordering::Acquire) as usize
    }

    /// A method that has a successor keeps the entry that leads there.
    #[inline]
    pub fn set_entry(&self, address: usize) {
        if !self.is_superseded() {
            self.record.entry.store(address as u64, Ordering::Release);
        }
    }

    /// The world must be stopped.
    pub(super) fn supersede(&self, successor: &Self, forwarding_entry: usize) {
        self.set_entry(forwarding_entry);
        self.successor.store(successor.address(), Ordering::Release);
    }

    #[inline]
    pub fn is_superseded(&self) -> bool {
        self.successor.load(Ordering::Relaxed) != 0
    }

    /// What a call of this method runs.
    pub fn current(&'static self) -> &'static Self {
        match self.successor.load(Ordering::Acquire) {
            0 => self,
            // SAFETY: an edition lives as long as its original.
            successor => unsafe { Self::at(successor) },
        }
    }

    /// Sets the entry only if it is still `old`.
    pub fn replace_entry(&self, old: usize, new: usize) {
        let _ = self.record.entry.compare_exchange(old as u64, new as u64, Ordering::Release, Ordering::Relaxed);
    }

    #[inline]
    pub fn existing_state(&self) -> Option<&MethodState> {
        // SAFETY: the pointer is null or a box that lives as long as the method.
        unsafe { self.state.load(Ordering::Acquire).as_ref() }
    }

    #[inline]
    pub fn state(&self) -> &MethodState {
        self.existing_state().unwrap_or_else(|| {
            let fresh = Box::into_raw(Box::default());
            let race = self.state.compare_exchange(std::ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
            // SAFETY: the loser's box was never shared, and the winner's lives as long as the method.
            unsafe { &*race.inspect_err(|_| drop(Box::from_raw(fresh))).err().unwrap_or(fresh) }
        })
    }

    pub(crate) fn reference_maps(&'static self) -> &'static ReferenceMaps<'static> {
        let compute = || ReferenceMaps::compute(self.image(), self.code().expect("a method with a frame has code"));
        self.state().reference_maps.get_or_init(|| Box::new(compute()))
    }

    pub(crate) fn liveness(&'static self) -> &'static Liveness<'static> {
        let compute = || Liveness::compute(self.code().expect("a method with a frame has code"));
        self.state().liveness.get_or_init(|| Box::new(compute()))
    }

    /// As HotSpot's messages spell it: `void a.B.c(int, java.lang.String)`.
    pub fn describe(class: &dyn fmt::Display, name: &[u8], descriptor: &[u8]) -> String {
        let parameters: Vec<_> = descriptor::parameters(descriptor).map(descriptor::source_name).collect();
        let (result, class) = (descriptor::source_name(descriptor::return_type(descriptor)), class.to_string());
        let dot = if class.is_empty() { "" } else { "." };
        format!("{result} {class}{dot}{}({})", mutf8::to_str(name), parameters.join(", "))
    }
}

impl Drop for Method {
    fn drop(&mut self) {
        let state = *self.state.get_mut();
        if !state.is_null() {
            // SAFETY: it came from a box that only this method owns.
            drop(unsafe { Box::from_raw(state) });
        }
    }
}

impl PartialEq for Method {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Method {}

impl std::hash::Hash for Method {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&Self::describe(self.class(), self.name(), self.descriptor()))
    }
}

impl fmt::Debug for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}::{}{}", self.class(), mutf8::to_str(self.name()), mutf8::to_str(self.descriptor()))
    }
}
