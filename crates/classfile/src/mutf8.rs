//! Modified UTF-8 (JVMS 4.4.7): NUL takes two bytes, and each half of a surrogate pair takes three.

use std::borrow::Cow;

use crate::scan;

/// The UTF-16 code units. A malformed byte stands for itself.
pub fn utf16_units(mut bytes: &[u8]) -> impl Iterator<Item = u16> + Clone {
    let low = |byte: u8| u16::from(byte & 0x3f);
    std::iter::from_fn(move || {
        let (unit, length) = match *bytes {
            [] => return None,
            [a @ 0xc0..=0xdf, b @ 0x80..=0xbf, ..] => (u16::from(a & 0x1f) << 6 | low(b), 2),
            [a @ 0xe0..=0xef, b @ 0x80..=0xbf, c @ 0x80..=0xbf, ..] => (u16::from(a) << 12 | low(b) << 6 | low(c), 3),
            [a, ..] => (a.into(), 1),
        };
        bytes = &bytes[length..];
        Some(unit)
    })
}

pub fn to_utf16(bytes: &[u8]) -> Vec<u16> {
    utf16_units(bytes).collect()
}

/// The bytes that one code unit takes.
pub fn encoded_length(unit: u16) -> usize {
    match unit {
        1..=0x7f => 1,
        0 | 0x80..=0x7ff => 2,
        _ => 3,
    }
}

pub fn from_utf16(units: impl IntoIterator<Item = u16>) -> Vec<u8> {
    let units = units.into_iter();
    let mut bytes = Vec::with_capacity(units.size_hint().0);
    let tail = |bits: u16| 0x80 | (bits & 0x3f) as u8;
    for unit in units {
        match encoded_length(unit) {
            1 => bytes.push(unit as u8),
            2 => bytes.extend([0xc0 | (unit >> 6) as u8, tail(unit)]),
            _ => bytes.extend([0xe0 | (unit >> 12) as u8, tail(unit >> 6), tail(unit)]),
        }
    }
    bytes
}

/// An unpaired surrogate becomes U+FFFD.
pub fn to_str(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf16_lossy(&to_utf16(bytes)).into(), Cow::Borrowed)
}

pub fn from_str(text: &str) -> Cow<'_, [u8]> {
    if text.bytes().all(|byte| matches!(byte, 1..0xf0)) {
        text.as_bytes().into()
    } else {
        from_utf16(text.encode_utf16()).into()
    }
}

/// Class files before Java 1.4 may spell a character with more bytes than it needs.
pub fn is_valid(mut bytes: &[u8], allow_overlong: bool) -> bool {
    if !scan::any(bytes, |word| word & scan::HIGH_BITS | scan::equal(word, 0)) {
        return true;
    }
    loop {
        let (length, is_shortest) = match *bytes {
            [] => return true,
            [1..=0x7f, ..] => (1, true),
            [a @ 0xc0..=0xdf, b @ 0x80..=0xbf, ..] => (2, a >= 0xc2 || [a, b] == [0xc0, 0x80]),
            [a @ 0xe0..=0xef, b @ 0x80..=0xbf, 0x80..=0xbf, ..] => (3, a > 0xe0 || b >= 0xa0),
            _ => return false,
        };
        if !is_shortest && !allow_overlong {
            return false;
        }
        bytes = &bytes[length..];
    }
}
