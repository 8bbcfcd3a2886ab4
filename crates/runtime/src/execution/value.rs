//! Java values in Rust, and as the slots that generated code passes.

use std::marker::PhantomData;

use ijen_abi::ObjRef;
use ijen_classfile::Kind;

use crate::{Env, Obj};

/// A value as the operand stack has it: `boolean`, `byte`, `char` and `short` are `Int`s.
#[derive(Clone, Copy)]
pub enum Value<'s> {
    Void,
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Object(Option<Obj<'s>>),
}

impl<'s> Value<'s> {
    pub const NULL: Self = Self::Object(None);

    /// A reference in the result is good only until the next safepoint.
    #[inline]
    pub fn to_slot(self, env: &Env<'_>) -> u64 {
        match self {
            Self::Void | Self::Object(None) => 0,
            Self::Int(value) => (value as u32).into(),
            Self::Long(value) => value as u64,
            Self::Float(value) => value.to_bits().into(),
            Self::Double(value) => value.to_bits(),
            Self::Object(Some(object)) => object.raw(env).reference().0.into(),
        }
    }

    /// # Safety
    /// If `kind` is a reference, `slot` must be null or the present address of an object.
    #[inline]
    pub unsafe fn from_slot(env: &Env<'s>, kind: Kind, slot: u64) -> Self {
        match kind {
            Kind::Void => Self::Void,
            Kind::Long => Self::Long(slot as i64),
            Kind::Float => Self::Float(f32::from_bits(slot as u32)),
            Kind::Double => Self::Double(f64::from_bits(slot)),
            // SAFETY: the caller vouches for it.
            Kind::Reference => Self::Object(unsafe { env.adopt(ObjRef(slot as u32)) }),
            _ => Self::Int(slot as i32),
        }
    }

    pub fn object(self) -> Option<Obj<'s>> {
        let Self::Object(object) = self else { panic!("the value is not a reference") };
        object
    }

    pub fn int(self) -> i32 {
        let Self::Int(value) = self else { panic!("the value is not an int") };
        value
    }

    pub fn long(self) -> i64 {
        let Self::Long(value) = self else { panic!("the value is not a long") };
        value
    }
}

macro_rules! conversions {
    ($($type:ty => $variant:ident,)*) => {$(
        impl<'s> From<$type> for Value<'s> {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Int, i8 => Int, u16 => Int, i16 => Int, i32 => Int, i64 => Long, f32 => Float, f64 => Double,
    Obj<'s> => Object, Option<Obj<'s>> => Object,
}

/// A native method's arguments, by slot, where they lie in its frame.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    first: *mut u64,
    frame: PhantomData<&'a ()>,
}

impl<'a> Arguments<'a> {
    /// # Safety
    /// `first` must be the first local of a native method's frame that lasts for `'a`.
    pub unsafe fn new(first: *mut u64) -> Self {
        Self { first, frame: PhantomData }
    }

    /// The upper half of an `int` or `float` is undefined.
    ///
    /// # Safety
    /// The method must have such a slot.
    #[inline]
    pub unsafe fn bits(self, slot: usize) -> u64 {
        // SAFETY: locals go down from the first.
        unsafe { *self.first.sub(slot) }
    }

    /// The slot itself serves as the handle.
    ///
    /// # Safety
    /// The method must take a reference in that slot.
    #[inline]
    pub unsafe fn object(self, slot: usize) -> Option<Obj<'a>> {
        // SAFETY: the collector updates a native frame's references.
        unsafe { Obj::from_slot(self.first.sub(slot).cast()) }
    }
}
