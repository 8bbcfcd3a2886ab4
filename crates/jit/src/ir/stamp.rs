//! What is known of a value beyond its type.

use ijen_classfile::Kind;

use crate::ClassId;

/// The values that an int can have, both ends included.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Range {
    pub low: i32,
    pub high: i32,
}

impl Range {
    pub const ALL: Self = Self::new(i32::MIN, i32::MAX);
    pub const NOT_NEGATIVE: Self = Self::new(0, i32::MAX);

    pub const fn new(low: i32, high: i32) -> Self {
        Self { low, high }
    }

    /// Everything, if either end has overflowed.
    pub fn of_wide(low: i64, high: i64) -> Self {
        match (i32::try_from(low), i32::try_from(high)) {
            (Ok(low), Ok(high)) => Self { low, high },
            _ => Self::ALL,
        }
    }

    /// For a boolean, what its byte can hold.
    pub const fn of_kind(kind: Kind) -> Self {
        match kind {
            Kind::Boolean => Self::new(0, 255),
            Kind::Byte => Self::new(i8::MIN as i32, i8::MAX as i32),
            Kind::Char => Self::new(0, u16::MAX as i32),
            Kind::Short => Self::new(i16::MIN as i32, i16::MAX as i32),
            _ => Self::ALL,
        }
    }

    pub fn wide(self) -> (i64, i64) {
        (self.low.into(), self.high.into())
    }

    pub fn is_within(self, other: Self) -> bool {
        self.low >= other.low && self.high <= other.high
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        Some(Self::new(self.low.max(other.low), self.high.min(other.high))).filter(|range| range.low <= range.high)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct RefType {
    /// The value is null or an instance of this. It is an interface only where a check has proved it.
    pub class: Option<ClassId>,
    /// And not of a proper subtype.
    pub is_exact: bool,
    pub is_non_null: bool,
}

impl RefType {
    pub const fn exactly(class: ClassId) -> Self {
        Self { class: Some(class), is_exact: true, is_non_null: true }
    }

    pub const fn non_null(self) -> Self {
        Self { is_non_null: true, ..self }
    }

    pub fn exact_class(self) -> Option<ClassId> {
        self.class.filter(|_| self.is_exact)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub enum Stamp {
    #[default]
    Any,
    Int(Range),
    Ref(RefType),
    Null,
}

impl Stamp {
    pub fn range(self) -> Range {
        if let Self::Int(range) = self { range } else { Range::ALL }
    }

    pub fn ref_type(self) -> RefType {
        if let Self::Ref(ref_type) = self { ref_type } else { RefType::default() }
    }
}
