//! Decodes a `StackMapTable` (JVMS 4.7.4). Frames share their locals where they can.

use std::ops::Range;

use ijen_classfile::Code;
use ijen_classfile::bytecode::Opcode;

use crate::class::ClassContext;
use crate::error::{Checked, ensure, fault};
use crate::frame::{Frame, check_storage};
use crate::layout::Starts;
use crate::types::Type;

#[derive(Default)]
pub(super) struct StackMap {
    frames: Vec<Entry>,
    locals: Vec<Type>,
    stacks: Vec<Type>,
}

#[derive(Clone)]
struct Entry {
    locals: Range<usize>,
    stack: Range<usize>,
    is_this_uninitialized: bool,
}

pub(super) struct Declared<'m> {
    pub locals: &'m [Type],
    pub stack: &'m [Type],
    pub is_this_uninitialized: bool,
}

impl StackMap {
    #[inline]
    pub fn frame(&self, number: usize) -> Declared<'_> {
        let Entry { locals, stack, is_this_uninitialized } = self.frames[number].clone();
        Declared { locals: &self.locals[locals], stack: &self.stacks[stack], is_this_uninitialized }
    }

    /// Numbers the instructions that have a frame.
    pub fn read(
        &mut self,
        code: Code<'_>,
        entry: &Frame,
        starts: &mut Starts,
        class: &mut ClassContext<'_>,
    ) -> Checked {
        let Some(bytes @ [_, ..]) = code.stack_map_table() else { return Ok(()) };
        self.frames.clear();
        self.stacks.clear();
        entry.locals.clone_into(&mut self.locals);
        let mut frame =
            Entry { locals: 0..self.locals.len(), stack: 0..0, is_this_uninitialized: entry.is_this_uninitialized };
        let mut reader = Reader { bytes, code, starts, class, are_offsets_legal: true };
        let count = reader.u16()?;
        let mut next = 0;
        for number in 0..usize::from(count) {
            ensure!(!reader.bytes.is_empty(), UnreadableStackMap: "StackMapTable format error: wrong attribute size");
            let bci = next + self.read_frame(&mut reader, &mut frame)?;
            ensure!(reader.starts.contains(bci), "StackMapTable error: bad offset");
            reader.starts.set_number(bci, number);
            self.frames.push(frame.clone());
            next = bci + 1;
        }
        ensure!(count == 0 || reader.bytes.is_empty(), UnreadableStackMap: "StackMapTable format error: wrong attribute size");
        Ok(())
    }

    /// Turns `frame` into the next one, and returns its offset delta.
    fn read_frame(&mut self, reader: &mut Reader<'_, '_>, frame: &mut Entry) -> Checked<u32> {
        let form = reader.u8()?;
        let delta = if form < 128 { (form % 64).into() } else { reader.u16()? };
        let mut operands = 0;
        match form {
            0..64 | 251 => {}
            64..128 | 247 => operands = 1,
            128..247 => return Err(fault!(UnreadableStackMap: "StackMapTable format error: reserved frame type")),
            248..251 => {
                for _ in form..251 {
                    reader.end_list(!frame.locals.is_empty())?;
                    frame.locals.end -= if self.locals[frame.locals.end - 1].is_end() { 2 } else { 1 };
                }
                frame.is_this_uninitialized = self.locals[frame.locals.clone()].contains(&Type::UNINITIALIZED_THIS);
            }
            252..255 => {
                if frame.locals.end != self.locals.len() {
                    let start = self.locals.len();
                    self.locals.extend_from_within(frame.locals.clone());
                    frame.locals.start = start;
                }
                self.append_locals(reader, frame, (form - 251).into())?;
            }
            255 => {
                (frame.locals.start, frame.is_this_uninitialized) = (self.locals.len(), false);
                let count = reader.u16()?;
                self.append_locals(reader, frame, count)?;
                operands = reader.u16()?;
            }
        }
        let start = self.stacks.len();
        for _ in 0..operands {
            reader.verification_type()?.append_to(&mut self.stacks);
        }
        frame.stack = start..self.stacks.len();
        reader.end_list(frame.stack.len() <= reader.code.max_stack().into())?;
        Ok(delta.into())
    }

    fn append_locals(&mut self, reader: &mut Reader<'_, '_>, frame: &mut Entry, count: u16) -> Checked {
        for _ in 0..count {
            let local = reader.verification_type()?;
            frame.is_this_uninitialized |= local == Type::UNINITIALIZED_THIS;
            local.append_to(&mut self.locals);
        }
        frame.locals.end = self.locals.len();
        check_storage(self.locals.len())?;
        reader.end_list(frame.locals.len() <= reader.code.max_locals().into())
    }
}

struct Reader<'r, 'a> {
    bytes: &'r [u8],
    code: Code<'r>,
    starts: &'r mut Starts,
    class: &'r mut ClassContext<'a>,
    /// Reported at the end of a list of types, since a fault that fail-over does not forgive may follow.
    are_offsets_legal: bool,
}

impl Reader<'_, '_> {
    fn end_list(&self, fits: bool) -> Checked {
        ensure!(fits, Format: "StackMapTable format error: bad type array size");
        ensure!(self.are_offsets_legal, Format: "StackMapTable format error: bad offset for Uninitialized");
        Ok(())
    }

    #[inline]
    fn u8(&mut self) -> Checked<u8> {
        let byte = self.bytes.split_off_first().copied();
        byte.ok_or_else(|| fault!(UnreadableStackMap: "StackMapTable format error: access beyond the end of attribute"))
    }

    #[inline]
    fn u16(&mut self) -> Checked<u16> {
        Ok(u16::from_be_bytes([self.u8()?, self.u8()?]))
    }

    #[inline]
    fn verification_type(&mut self) -> Checked<Type> {
        const SIMPLE: [Type; 7] =
            [Type::TOP, Type::INT, Type::FLOAT, Type::DOUBLE, Type::LONG, Type::NULL, Type::UNINITIALIZED_THIS];
        match self.u8()? {
            tag @ 0..7 => Ok(SIMPLE[usize::from(tag)]),
            7 => {
                let index = self.u16()?;
                let class = self.class.class_at(index);
                class.ok_or_else(|| fault!(UnreadableStackMap: "StackMapTable format error: bad class index"))
            }
            8 => {
                let bci = self.u16()?.into();
                let is_new = self.starts.contains(bci) && self.code.bytecode()[bci as usize] == Opcode::New as u8;
                self.are_offsets_legal &= is_new;
                Ok(Type::uninitialized(bci))
            }
            _ => Err(fault!(UnreadableStackMap: "StackMapTable format error: bad verification type")),
        }
    }
}
