//! The `Code` attribute (JVMS 4.7.3).

use crate::bytecode::Instructions;
use crate::reader::{rows, u16_at, u32_at};
use crate::{Attributes, ClassImage};

#[derive(Clone, Copy)]
pub struct Code<'a> {
    image: ClassImage<'a>,
    body: &'a [u8],
}

/// A row of the exception table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handler {
    pub start: u32,
    pub end: u32,
    pub target: u32,
    /// The pool index of the class that is caught, or `None` for any.
    pub catch_type: Option<u16>,
}

impl Handler {
    #[inline]
    pub fn covers(&self, bci: u32) -> bool {
        (self.start..self.end).contains(&bci)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalVariable<'a> {
    pub start: u32,
    pub end: u32,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
    pub slot: u16,
}

impl<'a> Code<'a> {
    /// `body` begins with the body of a well-formed `Code` attribute whose pool indexes are into `image`.
    #[inline]
    pub fn new(image: ClassImage<'a>, body: &'a [u8]) -> Self {
        Self { image, body }
    }

    pub fn image(self) -> ClassImage<'a> {
        self.image
    }

    #[inline]
    pub fn max_stack(self) -> u16 {
        u16_at(self.body, 0)
    }

    #[inline]
    pub fn max_locals(self) -> u16 {
        u16_at(self.body, 2)
    }

    #[inline]
    pub fn bytecode(self) -> &'a [u8] {
        &self.body[8..8 + u32_at(self.body, 4) as usize]
    }

    pub fn instructions(self) -> Instructions<'a> {
        Instructions::new(self.bytecode())
    }

    #[inline]
    fn exception_table(self) -> &'a [u8] {
        &self.body[8 + u32_at(self.body, 4) as usize..]
    }

    /// The handlers, in the order in which they are tried.
    #[inline]
    pub fn handlers(self) -> impl ExactSizeIterator<Item = Handler> + DoubleEndedIterator + Clone + use<'a> {
        rows::<8>(self.exception_table()).iter().map(|row| Handler {
            start: u16_at(row, 0).into(),
            end: u16_at(row, 2).into(),
            target: u16_at(row, 4).into(),
            catch_type: Some(u16_at(row, 6)).filter(|&index| index != 0),
        })
    }

    pub(crate) fn without_attributes(self) -> &'a [u8] {
        &self.body[..8 + self.bytecode().len() + 2 + 8 * self.handlers().len()]
    }

    pub fn attributes(self) -> Attributes<'a> {
        let rest = &self.body[self.without_attributes().len()..];
        let table = if self.image.is_packed() { &self.image.bytes[u32_at(rest, 0) as usize..] } else { rest };
        Attributes::new(self.image, table)
    }

    /// The rows of every table with this name, since a method may have several.
    pub(crate) fn table_rows<const N: usize>(self, name: &'static [u8]) -> impl Iterator<Item = &'a [u8; N]> {
        self.attributes().filter(move |&(found, _)| found == name).flat_map(|(_, table)| rows(table))
    }

    /// Pairs of a bci and the line that starts there, in no particular order.
    pub fn line_numbers(self) -> impl Iterator<Item = (u32, u16)> + use<'a> {
        self.table_rows::<4>(b"LineNumberTable").map(|row| (u16_at(row, 0).into(), u16_at(row, 2)))
    }

    pub fn line_at(self, bci: u32) -> Option<u16> {
        // As in HotSpot, the first row for exactly this bci wins, and otherwise the last of the nearest before it.
        let mut nearest = None;
        for (start, line) in self.line_numbers() {
            if start == bci {
                return Some(line);
            }
            if start < bci && nearest.is_none_or(|(best, _)| start >= best) {
                nearest = Some((start, line));
            }
        }
        nearest.map(|(_, line)| line)
    }

    pub fn local_variables(self) -> impl Iterator<Item = LocalVariable<'a>> {
        self.table_rows::<10>(b"LocalVariableTable").map(move |row| LocalVariable {
            start: variable_range(row).0,
            end: variable_range(row).1,
            name: self.image.utf8(u16_at(row, 4)),
            descriptor: self.image.utf8(u16_at(row, 6)),
            slot: u16_at(row, 8),
        })
    }

    /// The start and end of each local variable.
    pub fn local_variable_ranges(self) -> impl Iterator<Item = (u32, u32)> + use<'a> {
        self.table_rows::<10>(b"LocalVariableTable").map(variable_range)
    }

    pub fn local_name(self, slot: u16, bci: u32) -> Option<&'a [u8]> {
        let mut variables = self.local_variables();
        variables.find(|local| local.slot == slot && (local.start..=local.end).contains(&bci)).map(|local| local.name)
    }

    pub fn stack_map_table(self) -> Option<&'a [u8]> {
        self.attributes().get(b"StackMapTable")
    }
}

fn variable_range(row: &[u8; 10]) -> (u32, u32) {
    let start = u16_at(row, 0).into();
    (start, start + u32::from(u16_at(row, 2)))
}
