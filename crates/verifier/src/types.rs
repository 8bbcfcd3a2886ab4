//! Verification types (JVMS 4.10.1.2), each in one word, so that equal types are equal words.
//!
//! ```text
//! 63                 32      15         8 7    0
//! [ class id or bci    | .. | dimensions | tag ]
//! ```

use ijen_classfile::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type(u64);

/// The tags below these are those of [`Kind`].
mod tag {
    pub const CLASS: u8 = super::Kind::Reference as u8;
    pub const TOP: u8 = 10;
    pub const LONG_END: u8 = 11;
    pub const DOUBLE_END: u8 = 12;
    pub const NULL: u8 = 13;
    pub const UNINITIALIZED_THIS: u8 = 14;
    pub const UNINITIALIZED: u8 = 15;
    pub const RETURN_ADDRESS: u8 = 16;
}

const DIMENSION: u64 = 1 << 8;

macro_rules! known_classes {
    ($($id:literal $constant:ident $name:literal,)*) => {
        /// The names of the first class ids.
        pub(crate) const KNOWN_CLASSES: &[&[u8]] = &[$($name,)*];

        impl Type {
            $(pub const $constant: Self = Self::class($id);)*
        }
    };
}

known_classes! {
    0 OBJECT b"java/lang/Object",
    1 THROWABLE b"java/lang/Throwable",
    2 CLONEABLE b"java/lang/Cloneable",
    3 SERIALIZABLE b"java/io/Serializable",
    4 STRING b"java/lang/String",
    5 CLASS b"java/lang/Class",
    6 METHOD_HANDLE b"java/lang/invoke/MethodHandle",
    7 METHOD_TYPE b"java/lang/invoke/MethodType",
}

impl Type {
    pub const INT: Self = Self::primitive(Kind::Int);
    pub const FLOAT: Self = Self::primitive(Kind::Float);
    pub const LONG: Self = Self::primitive(Kind::Long);
    pub const DOUBLE: Self = Self::primitive(Kind::Double);
    pub const VOID: Self = Self::primitive(Kind::Void);
    pub const TOP: Self = Self::new(tag::TOP, 0);
    pub const NULL: Self = Self::new(tag::NULL, 0);
    pub const UNINITIALIZED_THIS: Self = Self::new(tag::UNINITIALIZED_THIS, 0);
    const LONG_END: Self = Self::new(tag::LONG_END, 0);
    const DOUBLE_END: Self = Self::new(tag::DOUBLE_END, 0);

    const fn new(tag: u8, payload: u32) -> Self {
        Self(tag as u64 | (payload as u64) << 32)
    }

    /// The kinds narrower than `int` occur only as the elements of arrays.
    pub const fn primitive(kind: Kind) -> Self {
        Self::new(kind as u8, 0)
    }

    pub const fn class(id: u32) -> Self {
        Self::new(tag::CLASS, id)
    }

    pub const fn uninitialized(new_at: u32) -> Self {
        Self::new(tag::UNINITIALIZED, new_at)
    }

    pub const fn return_address(subroutine: u32) -> Self {
        Self::new(tag::RETURN_ADDRESS, subroutine)
    }

    /// The class id or bci.
    pub fn payload(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn dimensions(self) -> u8 {
        (self.0 >> 8) as u8
    }

    pub fn with_dimensions(self, dimensions: u8) -> Self {
        Self(self.0 & !(0xff * DIMENSION) | (u64::from(dimensions) * DIMENSION))
    }

    /// `None` past 255 dimensions.
    pub fn array(self) -> Option<Self> {
        Some(self.with_dimensions(self.dimensions().checked_add(1)?))
    }

    /// The type of an array's components. Null stands for any array, and its components are null.
    pub fn component(self) -> Self {
        if self.is_array() { Self(self.0 - DIMENSION) } else { self }
    }

    /// What is left without any dimension.
    pub fn element(self) -> Self {
        self.with_dimensions(0)
    }

    pub fn is_array(self) -> bool {
        self.dimensions() != 0
    }

    /// Whether an array instruction of this kind can use it.
    pub fn is_array_of(self, kind: Kind) -> bool {
        let holds = |kind| self == Self::primitive(kind).with_dimensions(1);
        self == Self::NULL
            || match kind {
                Kind::Reference => self.is_array() && self.component().is_object(),
                Kind::Byte => holds(Kind::Byte) || holds(Kind::Boolean),
                _ => holds(kind),
            }
    }

    /// A class or interface.
    pub fn is_class(self) -> bool {
        self.0 as u16 == tag::CLASS.into()
    }

    /// An initialised object, an array, or null.
    pub fn is_object(self) -> bool {
        self.is_class() || self.is_array() || self == Self::NULL
    }

    /// The result of a `new`, before its constructor has run.
    pub fn is_new(self) -> bool {
        self.0 as u8 == tag::UNINITIALIZED
    }

    pub fn is_uninitialized(self) -> bool {
        self.is_new() || self == Self::UNINITIALIZED_THIS
    }

    pub fn is_reference(self) -> bool {
        self.is_object() || self.is_uninitialized()
    }

    pub fn is_return_address(self) -> bool {
        self.0 as u8 == tag::RETURN_ADDRESS
    }

    /// What fills the second slot of a long or double.
    pub fn end(self) -> Option<Self> {
        match self {
            Self::LONG => Some(Self::LONG_END),
            Self::DOUBLE => Some(Self::DOUBLE_END),
            _ => None,
        }
    }

    pub fn is_end(self) -> bool {
        matches!(self, Self::LONG_END | Self::DOUBLE_END)
    }

    /// Appends the one or two slots of a value.
    #[inline]
    pub fn append_to(self, slots: &mut Vec<Self>) {
        slots.push(self);
        if let Some(end) = self.end() {
            slots.push(end);
        }
    }

    /// The type as messages spell it.
    pub fn describe(self, class_name: impl FnOnce(u32) -> String) -> String {
        let brackets = "[".repeat(self.dimensions().into());
        match self.0 as u8 {
            tag::CLASS if self.is_array() => format!("'{brackets}L{};'", class_name(self.payload())),
            tag::CLASS => format!("'{}'", class_name(self.payload())),
            tag::TOP => "top".into(),
            tag::LONG_END => "long_2nd".into(),
            tag::DOUBLE_END => "double_2nd".into(),
            tag::NULL => "null".into(),
            tag::UNINITIALIZED_THIS => "uninitializedThis".into(),
            tag::UNINITIALIZED => format!("uninitialized {}", self.payload()),
            tag::RETURN_ADDRESS => "returnAddress".into(),
            kind if self.is_array() => format!("'{brackets}{}'", char::from(Kind::ALL[usize::from(kind)].letter())),
            _ if self == Self::INT => "integer".into(),
            kind => Kind::ALL[usize::from(kind)].name().into(),
        }
    }
}
