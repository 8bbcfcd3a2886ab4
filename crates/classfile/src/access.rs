//! Access and property flags (JVMS 4.1, 4.5, 4.6).

bitflags::bitflags! {
    /// The flags of a class, field, method or parameter. Some bits mean different things for each.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AccessFlags: u16 {
        const PUBLIC = 0x0001;
        const PRIVATE = 0x0002;
        const PROTECTED = 0x0004;
        const STATIC = 0x0008;
        const FINAL = 0x0010;
        const SYNCHRONIZED = 0x0020;
        const SUPER = 0x0020;
        const VOLATILE = 0x0040;
        const BRIDGE = 0x0040;
        const TRANSIENT = 0x0080;
        const VARARGS = 0x0080;
        const NATIVE = 0x0100;
        const INTERFACE = 0x0200;
        const ABSTRACT = 0x0400;
        const STRICT = 0x0800;
        const SYNTHETIC = 0x1000;
        const ANNOTATION = 0x2000;
        const ENUM = 0x4000;
        const MODULE = 0x8000;
    }
}

macro_rules! predicates {
    ($($name:ident $flag:ident,)*) => {
        impl AccessFlags {
            $(#[inline] pub const fn $name(self) -> bool { self.contains(Self::$flag) })*
        }
    };
}

predicates! {
    is_public PUBLIC, is_private PRIVATE, is_protected PROTECTED, is_static STATIC, is_final FINAL,
    is_synchronized SYNCHRONIZED, is_volatile VOLATILE, is_bridge BRIDGE, is_varargs VARARGS, is_native NATIVE,
    is_interface INTERFACE, is_abstract ABSTRACT, is_synthetic SYNTHETIC, is_enum ENUM,
}

impl AccessFlags {
    /// The bits assigned for each kind of declaration. The JVM ignores the others.
    pub(crate) const OF_CLASS: Self = Self::from_bits_retain(0x7631);
    pub(crate) const OF_INNER_CLASS: Self = Self::from_bits_retain(0x763f);
    pub(crate) const OF_FIELD: Self = Self::from_bits_retain(0x50df);
    pub(crate) const OF_METHOD: Self = Self::from_bits_retain(0x1dff);

    /// Compilers before Java 6 left `ABSTRACT` off some interfaces.
    pub(crate) fn with_implied_abstract(self, major_version: u16) -> Self {
        if self.is_interface() && major_version < 50 { self | Self::ABSTRACT } else { self }
    }
}
