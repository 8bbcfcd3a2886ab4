//! Field and method descriptors (JVMS 4.3). Given a malformed one, these give a meaningless answer but do not panic.

use crate::scan;

/// A type as the machine sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Kind {
    Boolean,
    Byte,
    Char,
    Short,
    Int,
    Long,
    Float,
    Double,
    Reference,
    Void,
}

impl Kind {
    /// Indexed by discriminant.
    pub const ALL: [Kind; 10] = {
        use Kind::*;
        [Boolean, Byte, Char, Short, Int, Long, Float, Double, Reference, Void]
    };

    /// The kind of a field descriptor, or of `V`.
    #[inline]
    pub const fn of(descriptor: &[u8]) -> Kind {
        match descriptor.first() {
            Some(b'Z') => Kind::Boolean,
            Some(b'B') => Kind::Byte,
            Some(b'C') => Kind::Char,
            Some(b'S') => Kind::Short,
            Some(b'I') => Kind::Int,
            Some(b'J') => Kind::Long,
            Some(b'F') => Kind::Float,
            Some(b'D') => Kind::Double,
            Some(b'L' | b'[') => Kind::Reference,
            _ => Kind::Void,
        }
    }

    /// The element kind that an operand of `newarray` names.
    pub const fn from_array_type(code: u8) -> Option<Kind> {
        use Kind::*;
        match code {
            4..=11 => Some([Boolean, Char, Float, Double, Byte, Short, Int, Long][code as usize - 4]),
            _ => None,
        }
    }

    /// The local variable or operand stack slots that a value fills.
    #[inline]
    pub const fn slots(self) -> u16 {
        match self {
            Kind::Void => 0,
            Kind::Long | Kind::Double => 2,
            _ => 1,
        }
    }

    /// The bytes that a field or array element fills.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Kind::Void => 0,
            Kind::Boolean | Kind::Byte => 1,
            Kind::Char | Kind::Short => 2,
            Kind::Int | Kind::Float | Kind::Reference => 4,
            Kind::Long | Kind::Double => 8,
        }
    }

    /// The kind that a value has on the operand stack.
    #[inline]
    pub const fn on_stack(self) -> Kind {
        match self {
            Kind::Boolean | Kind::Byte | Kind::Char | Kind::Short => Kind::Int,
            other => other,
        }
    }

    pub const fn is_reference(self) -> bool {
        matches!(self, Kind::Reference)
    }

    pub const fn is_floating(self) -> bool {
        matches!(self, Kind::Float | Kind::Double)
    }

    /// The first character of a descriptor of this kind.
    pub const fn letter(self) -> u8 {
        b"ZBCSIJFDLV"[self as usize]
    }

    /// The keyword, for all but references.
    pub const fn name(self) -> &'static str {
        ["boolean", "byte", "char", "short", "int", "long", "float", "double", "reference", "void"][self as usize]
    }
}

/// The field descriptors of a method's parameters.
#[derive(Clone, Debug)]
pub struct Parameters<'a>(&'a [u8]);

impl<'a> Parameters<'a> {
    /// Skips the remaining parameters.
    #[inline]
    pub fn return_type(mut self) -> &'a [u8] {
        while self.next().is_some() {}
        self.0.get(1..).unwrap_or_default()
    }
}

impl<'a> Iterator for Parameters<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let mut last = self.0.iter().position(|&byte| byte != b'[')?;
        match self.0[last] {
            b')' => return None,
            b'L' => last += scan::position(&self.0[last..], b';')?,
            _ => {}
        }
        self.0.split_off(..=last)
    }
}

#[inline]
pub fn parameters(method: &[u8]) -> Parameters<'_> {
    Parameters(method.get(1..).unwrap_or_default())
}

#[inline]
pub fn parameter_kinds(method: &[u8]) -> impl Iterator<Item = Kind> + Clone {
    parameters(method).map(Kind::of)
}

/// The slots that the parameters fill, without any receiver.
#[inline]
pub fn parameter_slots(method: &[u8]) -> u16 {
    shape(method).0
}

#[inline]
pub fn return_type(method: &[u8]) -> &[u8] {
    parameters(method).return_type()
}

#[inline]
pub fn return_kind(method: &[u8]) -> Kind {
    match method {
        [.., b';'] | [.., b'[', _] => Kind::Reference,
        _ => Kind::of(&method[method.len().saturating_sub(1)..]),
    }
}

/// The parameter slots and the return kind.
#[inline]
pub fn shape(method: &[u8]) -> (u16, Kind) {
    let slots = parameters(method).map(|parameter| if matches!(parameter, b"J" | b"D") { 2 } else { 1 });
    (slots.fold(0, u16::saturating_add), return_kind(method))
}

/// The name by which the class of a reference type is loaded: `a/B` for `La/B;`, and an array's descriptor as it is.
#[inline]
pub fn class_name(field: &[u8]) -> Option<&[u8]> {
    match field {
        [b'L', name @ .., b';'] => Some(name),
        [b'[', ..] => Some(field),
        _ => None,
    }
}

/// A type as source code spells it, such as `java.lang.String[]`.
pub fn source_name(field: &[u8]) -> String {
    let dimensions = field.iter().take_while(|&&byte| byte == b'[').count();
    let element = match class_name(&field[dimensions..]) {
        Some(name) => crate::mutf8::to_str(name).replace('/', "."),
        None => Kind::of(&field[dimensions..]).name().to_owned(),
    };
    element + &"[]".repeat(dimensions)
}

/// Whether this is a class name in internal form (JVMS 4.2.1), and not that of an array.
pub fn is_valid_class_name(name: &[u8]) -> bool {
    !matches!(name, [] | [b'/', ..] | [.., b'/'])
        && !scan::contains_any(name, *b".;[")
        && !scan::contains_pair(name, b'/')
}

pub fn is_valid_field(field: &[u8]) -> bool {
    is_field_with(field, is_valid_class_name)
}

pub fn is_valid_method(method: &[u8]) -> bool {
    is_method_with(method, is_valid_class_name)
}

#[inline]
pub(crate) fn is_field_with(field: &[u8], is_class_name: impl Fn(&[u8]) -> bool) -> bool {
    let dimensions = field.iter().take_while(|&&byte| byte == b'[').count();
    dimensions <= 255
        && match &field[dimensions..] {
            [b'L', name @ .., b';'] => is_class_name(name),
            [letter] => matches!(letter, b'Z' | b'B' | b'C' | b'S' | b'I' | b'J' | b'F' | b'D'),
            _ => false,
        }
}

#[inline]
pub(crate) fn is_method_with(method: &[u8], is_class_name: impl Fn(&[u8]) -> bool) -> bool {
    let is_field = |field: &[u8]| is_field_with(field, &is_class_name);
    let mut parameters = parameters(method);
    method.starts_with(b"(")
        && parameters.by_ref().all(is_field)
        && parameters.0.strip_prefix(b")").is_some_and(|returns| returns == b"V" || is_field(returns))
}
