//! Big-endian reads: checked ones for parsing, plain ones for data that has been parsed.

use crate::FormatError;
use crate::error::Cause;

#[inline]
pub(crate) fn u16_at(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes(array_at(bytes, at))
}

#[inline]
pub(crate) fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(array_at(bytes, at))
}

#[inline]
pub(crate) fn array_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes[at..at + N]);
    array
}

/// The `N`-byte rows of a table that starts with a two-byte count.
#[inline]
pub(crate) fn rows<const N: usize>(table: &[u8]) -> &[[u8; N]] {
    match table.split_first_chunk() {
        Some((count, rows)) => &rows.as_chunks().0[..usize::from(u16::from_be_bytes(*count))],
        None => &[],
    }
}

/// A list of constant pool indexes.
#[derive(Clone, Debug, Default)]
pub struct Indexes<'a>(std::slice::Iter<'a, [u8; 2]>);

impl<'a> Indexes<'a> {
    pub(crate) fn new(table: &'a [u8]) -> Self {
        Self(rows(table).iter())
    }
}

impl Iterator for Indexes<'_> {
    type Item = u16;

    #[inline]
    fn next(&mut self) -> Option<u16> {
        self.0.next().copied().map(u16::from_be_bytes)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Indexes<'_> {}

pub(crate) struct Truncated;

impl From<Truncated> for FormatError {
    fn from(_: Truncated) -> Self {
        Cause::Truncated.into()
    }
}

pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// Fits, because `parse` refuses input of 4 GiB or more.
    pub fn offset(&self) -> u32 {
        self.position as u32
    }

    pub fn is_at_end(&self) -> bool {
        self.position == self.bytes.len()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Truncated> {
        let taken = self.bytes.get(self.position..self.position + count).ok_or(Truncated)?;
        self.position += count;
        Ok(taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Truncated> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Truncated> {
        Ok(u16_at(self.take(2)?, 0))
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Truncated> {
        Ok(u32_at(self.take(4)?, 0))
    }

    /// One attribute: the index of its name, and its body.
    #[inline]
    pub fn attribute(&mut self) -> Result<(u16, &'a [u8]), Truncated> {
        let header = self.take(6)?;
        Ok((u16_at(header, 0), self.take(u32_at(header, 2) as usize)?))
    }
}
