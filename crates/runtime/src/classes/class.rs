//! A loaded class: an immutable image, and a little state beside it.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, Ordering};

use ijen_abi::records::{ClassRecord, DISPLAY_LENGTH, Shape};
use ijen_classfile::{AccessFlags, ClassImage, Kind, MemberKey, mutf8};
use parking_lot::Mutex;

use super::heritage::Heritage;
use super::lookup_table::LookupTable;
use super::mirror::ConstantCells;
use super::{Field, Loader, Method, Module, Package};
use crate::linking::Linkage;
use crate::memory::account::{Account, Use};
use crate::memory::known_classes::OBJECT;
use crate::memory::metadata::{Block, MetaSlice};
use crate::{Thread, vm};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
#[repr(u8)]
pub enum ClassState {
    Loaded,
    Linked,
    BeingInitialized,
    Initialized,
    /// Its initialiser threw.
    Erroneous,
}

pub(super) enum Form {
    /// Bytes that are borrowed from the JDK's image have no hash.
    Declared {
        bytes: Cow<'static, [u8]>,
        index: Box<[u32]>,
        hash: Option<u64>,
    },
    Array(&'static Class),
    Primitive(Kind),
}

pub struct Class {
    pub(super) record: Block,
    pub(super) form: Form,
    /// In internal form, such as `java/lang/String` or `[I`. A hidden class's ends in `+` and a number.
    pub(super) name: Box<[u8]>,
    pub(super) name_hash: u64,
    pub(super) key: AtomicU64,
    /// Whether it was initialised before the program began.
    pub(super) is_from_boot: AtomicBool,
    pub(super) access: AccessFlags,
    pub(super) is_hidden: bool,
    pub(super) is_trusted: bool,
    pub(super) has_finalizer: bool,
    pub(super) package: &'static Package,
    pub(super) superclass: Option<&'static Class>,
    pub(super) edition_of: Option<&'static Class>,
    /// Every superinterface, the direct ones first.
    pub(super) all_interfaces: Box<[&'static Class]>,
    pub(super) direct_interfaces: u16,
    /// How many superclasses it has.
    pub(super) depth: u32,
    pub(super) vtable_length: u32,
    pub(super) methods: MetaSlice<Method>,
    /// By position; then those of the fields that the VM adds.
    pub(super) field_offsets: Box<[u32]>,
    /// What `shape().more_references` points to.
    pub(super) more_references: Box<[u64]>,
    pub(super) state: AtomicU8,
    pub(super) initializing_thread: AtomicPtr<Thread>,
    /// One slot for each constant pool entry.
    pub(crate) links: OnceLock<MetaSlice<AtomicU64>>,
    pub(super) array_class: OnceLock<&'static Class>,
    pub(crate) heritage: Heritage,
    pub(crate) nest_host: OnceLock<&'static Class>,
    /// Whether its supertypes list it.
    pub(super) has_joined: AtomicBool,
    pub(super) subtypes: Mutex<Vec<&'static Class>>,
    pub(super) lookup_table: Mutex<LookupTable>,
    pub(super) constant_cells: Mutex<ConstantCells>,
    pub(crate) linkage: Mutex<Linkage>,
}

impl PartialEq for Class {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Class {}

impl std::hash::Hash for Class {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.record_address().hash(state);
    }
}

impl Class {
    /// `bool`, for generated code.
    pub const HAS_FINALIZER: i32 = std::mem::offset_of!(Self, has_finalizer) as i32;

    /// # Safety
    /// `address` must be that of a class record.
    #[inline]
    pub unsafe fn from_record(address: u32) -> &'static Self {
        // SAFETY: a record points to its class.
        unsafe { &*(*(address as usize as *const ClassRecord)).class.cast() }
    }

    #[inline]
    pub fn record_address(&self) -> u32 {
        self.record.address()
    }

    #[inline]
    pub fn record(&self) -> &ClassRecord {
        // SAFETY: the block starts with the record.
        unsafe { &*self.record.as_ptr() }
    }

    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.record().shape
    }

    /// The class of a primitive type or `void`. For [`Kind::Reference`], `Object`.
    #[inline]
    pub fn primitive(kind: Kind) -> &'static Self {
        vm().universe.primitive(kind)
    }

    /// The class file, which arrays and primitives lack.
    #[inline]
    pub fn try_image(&self) -> Option<ClassImage<'_>> {
        match &self.form {
            Form::Declared { bytes, index, .. } => Some(ClassImage::new(bytes, index)),
            _ => None,
        }
    }

    #[inline]
    pub fn image(&self) -> ClassImage<'_> {
        self.try_image().expect("the class has a class file")
    }

    #[inline]
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// A hash of its class file, unless that is part of the JDK.
    pub fn content_hash(&self) -> Option<u64> {
        if let Form::Declared { hash, .. } = self.form { hash } else { None }
    }

    /// Claims what it has outside the metadata space.
    pub(crate) fn claim_memory(&self, account: &mut Account) {
        account.claim(Use::Classes, self);
        account.claim(Use::Classes, self.name());
        account.claim(Use::Classes, self.all_interfaces());
        account.claim(Use::Classes, &*self.field_offsets);
        if let Some(image) = self.try_image() {
            account.claim(Use::Classes, image.bytes());
            account.claim(Use::Classes, image.index());
        }
        self.methods().iter().filter_map(Method::existing_state).for_each(|state| account.claim(Use::Classes, state));
    }

    /// Whether its bytes are those in the JDK's image, or have been packed from there.
    pub fn is_read_in_place(&self) -> bool {
        matches!(self.form, Form::Declared { bytes: Cow::Borrowed(_), .. })
    }

    /// Gives a class the bytes and index that [`ijen_classfile::pack`] has made of it.
    ///
    /// # Safety
    /// Nothing else may be using the class, or have a frame in it.
    pub(crate) unsafe fn repack(class: *mut Self, packed_bytes: &'static [u8], packed_index: &[u32]) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Form::Declared { bytes, index, .. } = &mut (*class).form {
                *bytes = packed_bytes.into();
                index.copy_from_slice(packed_index);
            }
            (*class).methods.iter().for_each(|method| method.follow_moved_code());
        }
    }

    /// The same in every run.
    pub fn name_hash(&self) -> u64 {
        self.name_hash
    }

    /// Whether it was initialised before the program began, as it then most likely is in every run.
    pub fn is_from_boot(&self) -> bool {
        self.is_initialized() && self.is_from_boot.load(Ordering::Relaxed)
    }

    /// What `Class.getName` returns, in modified UTF-8.
    pub fn external_name(&self) -> Vec<u8> {
        let mut name: Vec<u8> = self.name.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect();
        if self.element().is_hidden
            && let Some(plus) = name.iter().rposition(|&byte| byte == b'+')
        {
            name[plus] = b'/';
        }
        name
    }

    pub fn descriptor(&self) -> Vec<u8> {
        match self.form {
            Form::Declared { .. } => [b"L", self.name(), b";"].concat(),
            Form::Array(_) => self.name.to_vec(),
            Form::Primitive(kind) => vec![kind.letter()],
        }
    }

    pub fn access(&self) -> AccessFlags {
        self.access
    }

    #[inline]
    pub fn is_interface(&self) -> bool {
        self.access.is_interface()
    }

    #[inline]
    pub fn is_array(&self) -> bool {
        matches!(self.form, Form::Array(_))
    }

    pub fn is_primitive(&self) -> bool {
        matches!(self.form, Form::Primitive(_))
    }

    pub fn is_hidden(&self) -> bool {
        self.is_hidden
    }

    /// Whether it is part of the JDK, and so is neither checked nor verified.
    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    pub fn is_record(&self) -> bool {
        self.access.is_final()
            && self.superclass.is_some_and(|superclass| superclass.name() == b"java/lang/Record")
            && self.image().record_components().is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.has_finalizer
    }

    /// How a value of this type is held.
    pub fn kind(&self) -> Kind {
        if let Form::Primitive(kind) = self.form { kind } else { Kind::Reference }
    }

    #[inline]
    pub fn component(&self) -> Option<&'static Self> {
        if let Form::Array(component) = self.form { Some(component) } else { None }
    }

    /// The class without any array dimensions.
    pub fn element(&self) -> &Self {
        self.component().map_or(self, Self::element)
    }

    /// The class of arrays of this one, if it has been made.
    #[inline]
    pub fn existing_array_class(&self) -> Option<&'static Self> {
        self.array_class.get().copied()
    }

    pub fn package(&self) -> &'static Package {
        self.package
    }

    pub fn module(&self) -> &'static Module {
        self.package.module()
    }

    /// The defining loader.
    #[inline]
    pub fn loader(&self) -> &'static Loader {
        self.package.loader
    }

    /// `Object` for arrays and interfaces too.
    #[inline]
    pub fn superclass(&self) -> Option<&'static Self> {
        self.superclass
    }

    /// This class, then its superclasses.
    pub fn ancestry(&'static self) -> impl Iterator<Item = &'static Self> + Clone {
        std::iter::successors(Some(self), |class| class.superclass)
    }

    pub fn direct_interfaces(&self) -> &[&'static Self] {
        &self.all_interfaces[..self.direct_interfaces.into()]
    }

    pub fn all_interfaces(&self) -> &[&'static Self] {
        &self.all_interfaces
    }

    /// The classes that name this one as superclass or direct superinterface, and can have instances by now. Those of
    /// `Object` are not kept.
    pub fn direct_subtypes(&self) -> Vec<&'static Self> {
        self.subtypes.lock().clone()
    }

    #[inline]
    pub fn state(&self) -> ClassState {
        use ClassState::*;
        [Loaded, Linked, BeingInitialized, Initialized, Erroneous][usize::from(self.state.load(Ordering::Acquire))]
    }

    #[inline]
    pub fn is_initialized(&self) -> bool {
        self.state.load(Ordering::Acquire) == ClassState::Initialized as u8
    }

    #[inline]
    pub fn methods(&self) -> &[Method] {
        &self.methods
    }

    #[inline]
    pub fn declared_method(&self, key: &MemberKey<'_>) -> Option<&Method> {
        Some(&self.methods[usize::from(self.try_image()?.find_method(key)?)])
    }

    pub fn fields(&'static self) -> impl ExactSizeIterator<Item = Field> + Clone {
        (0..self.try_image().map_or(0, ClassImage::field_count)).map(move |position| Field::new(self, position))
    }

    pub fn declared_field(&'static self, key: &MemberKey<'_>) -> Option<Field> {
        Some(Field::new(self, self.try_image()?.find_field(key)?))
    }

    /// JVMS 6.5 `checkcast`: whether an instance of this class is one of `other`.
    #[inline]
    pub fn is_subtype_of(&self, other: &Self) -> bool {
        if other.record().display_slot != 0 {
            return self.record().display[other.depth as usize] == other.record_address();
        }
        self == other || self.is_proper_secondary_subtype_of(other)
    }

    fn is_proper_secondary_subtype_of(&self, other: &Self) -> bool {
        if self.edition_of.or(other.edition_of).is_some() {
            return self.original().is_subtype_of(other.original());
        }
        if other.is_interface() {
            return self.all_interfaces.contains(&other);
        }
        match (self.component(), other.component()) {
            (Some(ours), Some(theirs)) => ours.is_subtype_of(theirs),
            (None, None) if other.depth as usize >= DISPLAY_LENGTH => {
                self.superclass.is_some_and(|superclass| superclass.ancestry().any(|class| class == other))
            }
            _ => false,
        }
    }

    pub fn is_object(&self) -> bool {
        OBJECT.is(self)
    }
}

/// The name that `Class.getName` returns.
impl fmt::Display for Class {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&mutf8::to_str(&self.external_name()))
    }
}

impl fmt::Debug for Class {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
