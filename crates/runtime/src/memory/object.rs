//! Reading and writing objects.

use std::sync::atomic::{AtomicU32, Ordering};

use ijen_abi::ObjRef;
use ijen_abi::object::{ARRAY_ELEMENTS, ARRAY_LENGTH, header, mirror};
use ijen_abi::records::ShapeKind;

use super::{Env, Obj};
use crate::{Class, Thread, vm};

/// A type that a Java field or array element can hold, other than a reference.
///
/// # Safety
/// Every bit pattern must be a valid value.
pub unsafe trait Primitive: Copy + 'static {}

macro_rules! primitives {
    ($($type:ty)*) => {$(
        // SAFETY: a plain number.
        unsafe impl Primitive for $type {}
    )*};
}
primitives!(i8 u8 i16 u16 i32 u32 i64 u64 f32 f64 usize);

/// An object's address, while the [`Env`] is borrowed and so no collection can happen.
#[derive(Clone, Copy)]
pub struct Raw<'e> {
    reference: ObjRef,
    thread: &'e Thread,
}

impl PartialEq for Raw<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.reference == other.reference
    }
}

impl<'e> Raw<'e> {
    /// # Safety
    /// `reference` must be the present address of an object.
    #[inline]
    pub unsafe fn new(env: &'e Env<'_>, reference: ObjRef) -> Self {
        Self { reference, thread: env.thread() }
    }

    /// # Safety
    /// `reference` must be null or the present address of an object.
    #[inline]
    pub unsafe fn nullable(env: &'e Env<'_>, reference: ObjRef) -> Option<Self> {
        (!reference.is_null()).then_some(Self { reference, thread: env.thread() })
    }

    /// For Rust code that generated code calls without a way to reach a safepoint.
    ///
    /// # Safety
    /// As [`Self::new`]; `thread` must be the current thread, and not reach a safepoint for `'e`.
    #[inline]
    pub unsafe fn in_leaf(thread: &'e Thread, reference: ObjRef) -> Self {
        Self { reference, thread }
    }

    #[inline]
    pub fn reference(self) -> ObjRef {
        self.reference
    }

    /// The address of the byte at `offset`.
    #[inline]
    pub fn pointer<T>(self, offset: usize) -> *mut T {
        (self.reference.address() + offset) as *mut T
    }

    #[inline]
    pub(crate) fn header(self) -> &'e AtomicU32 {
        // SAFETY: every object starts with a header.
        unsafe { &*self.pointer(0) }
    }

    #[inline]
    pub fn class(self) -> &'static Class {
        // SAFETY: a header holds the address of a class record.
        unsafe { Class::from_record(self.header().load(Ordering::Relaxed) & header::CLASS) }
    }

    /// The class that this object mirrors, if it is a `java.lang.Class`.
    #[inline]
    pub fn mirrored(self) -> Option<&'static Class> {
        // SAFETY: a mirror holds the address of a class record there.
        (self.class().shape().kind == ShapeKind::Mirror)
            .then(|| unsafe { Class::from_record(self.read(mirror::CLASS)) })
    }

    #[inline]
    pub fn identity_hash(self) -> i32 {
        // SAFETY: this is an object.
        unsafe { vm().heap.identity_hash(self.reference) }
    }

    /// The object's size in bytes.
    pub fn size(self) -> usize {
        // SAFETY: this is an object.
        unsafe { ijen_heap::object_size(self.reference) }
    }

    /// # Safety
    /// The object must have a `T` at `offset`.
    #[inline]
    pub unsafe fn read<T: Primitive>(self, offset: u32) -> T {
        // SAFETY: the caller vouches for the offset. Other threads may write it, as Java allows.
        unsafe { self.pointer::<T>(offset as usize).read_volatile() }
    }

    /// # Safety
    /// The object must have a `T` at `offset`.
    #[inline]
    pub unsafe fn write<T: Primitive>(self, offset: u32, value: T) {
        // SAFETY: as in `read`.
        unsafe { self.pointer::<T>(offset as usize).write_volatile(value) }
    }

    /// # Safety
    /// The object must have a reference at `offset`.
    #[inline]
    pub unsafe fn read_reference(self, offset: usize) -> Option<Self> {
        // SAFETY: the caller vouches for the offset.
        let reference = ObjRef(unsafe { &*self.pointer::<AtomicU32>(offset) }.load(Ordering::Acquire));
        (!reference.is_null()).then_some(Self { reference, ..self })
    }

    /// # Safety
    /// The object must have a reference at `offset`, of a type that `value` fits.
    #[inline]
    pub unsafe fn write_reference(self, offset: usize, value: Option<Raw<'_>>) {
        // SAFETY: the caller vouches for the offset.
        unsafe {
            (*self.pointer::<AtomicU32>(offset)).store(value.map_or(0, |value| value.reference.0), Ordering::Release);
            self.after_reference_stores(offset, 1);
        }
    }

    /// The write barrier, for references stored through [`Self::pointer`].
    ///
    /// # Safety
    /// The `count` words from `offset` on must be in the object.
    #[inline]
    pub unsafe fn after_reference_stores(self, offset: usize, count: usize) {
        // SAFETY: the caller vouches for the range.
        unsafe { vm().heap.after_store(&self.thread.record, self.reference, self.reference.address() + offset, count) }
    }

    /// The length of this array.
    #[inline]
    pub fn length(self) -> usize {
        assert!(self.class().is_array());
        // SAFETY: this is an array.
        unsafe { self.read::<u32>(ARRAY_LENGTH) as usize }
    }

    #[inline]
    fn primitive_elements<T: Primitive>(self) -> *mut [T] {
        let shape = self.class().shape();
        assert!(shape.kind == ShapeKind::PrimitiveArray && 1 << shape.element_shift == size_of::<T>());
        std::ptr::slice_from_raw_parts_mut(self.pointer(ARRAY_ELEMENTS as usize), self.length())
    }

    /// The elements of this primitive array.
    #[inline]
    pub fn elements<T: Primitive>(self) -> &'e [T] {
        // SAFETY: the array stays put for `'e`, and any bits that a racing thread stores are a `T`.
        unsafe { &*self.primitive_elements() }
    }

    /// Overwrites the elements of this primitive array from `start` on.
    #[inline]
    pub fn set_elements<T: Primitive>(self, start: usize, values: &[T]) {
        let elements = self.primitive_elements::<T>();
        assert!(start <= elements.len() && values.len() <= elements.len() - start);
        // SAFETY: the range was just checked, and `copy` allows `values` to be in the same array.
        unsafe { elements.cast::<T>().add(start).copy_from(values.as_ptr(), values.len()) }
    }

    fn reference_element_offset(self, index: usize) -> usize {
        assert!(self.class().shape().kind == ShapeKind::ReferenceArray && index < self.length());
        ARRAY_ELEMENTS as usize + 4 * index
    }

    /// An element of this reference array.
    #[inline]
    pub fn element(self, index: usize) -> Option<Self> {
        // SAFETY: the offset was checked.
        unsafe { self.read_reference(self.reference_element_offset(index)) }
    }

    /// Stores into this reference array. The caller makes the store check where one is due.
    #[inline]
    pub fn set_element(self, index: usize, value: Option<Raw<'_>>) {
        // SAFETY: the offset was checked.
        unsafe { self.write_reference(self.reference_element_offset(index), value) }
    }
}

impl Obj<'_> {
    #[inline]
    pub fn class(self, env: &Env<'_>) -> &'static Class {
        self.raw(env).class()
    }

    pub fn is_same(self, env: &Env<'_>, other: Obj<'_>) -> bool {
        self.raw(env) == other.raw(env)
    }

    /// An element of this reference array.
    pub fn element<'s>(self, env: &Env<'s>, index: usize) -> Option<Obj<'s>> {
        self.raw(env).element(index).map(|element| env.handle(element))
    }

    pub fn set_element(self, env: &Env<'_>, index: usize, value: Option<Obj<'_>>) {
        self.raw(env).set_element(index, value.map(|value| value.raw(env)));
    }
}
