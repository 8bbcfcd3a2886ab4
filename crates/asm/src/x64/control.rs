//! Jumps, calls and padding.

use super::assembler::{Opcode, Reference};
use super::{Assembler, Cond, Label, Operand, Reg};

impl Assembler {
    /// Whether a two-byte jump from here is known to reach `label`.
    #[inline]
    fn is_close_behind(&self, label: Label) -> bool {
        self.offset_of(label).is_some_and(|target| self.offset() + 2 - target <= 128)
    }

    /// Jumps any distance. A close backward jump gets the short form.
    pub fn jump(&mut self, label: Label) {
        if self.is_close_behind(label) {
            return self.jump_short(label);
        }
        self.emit_u8(0xE9);
        self.refer(label, Reference::Rel32);
    }

    /// Jumps at most 127 bytes.
    pub fn jump_short(&mut self, label: Label) {
        self.emit_u8(0xEB);
        self.refer(label, Reference::Rel8);
    }

    pub fn jump_if(&mut self, cond: Cond, label: Label) {
        if self.is_close_behind(label) {
            return self.jump_if_short(cond, label);
        }
        self.emit_bytes(&[0x0F, 0x80 | cond as u8]);
        self.refer(label, Reference::Rel32);
    }

    pub fn jump_if_short(&mut self, cond: Cond, label: Label) {
        self.emit_u8(0x70 | cond as u8);
        self.refer(label, Reference::Rel8);
    }

    pub fn call(&mut self, label: Label) {
        self.emit_u8(0xE8);
        self.refer(label, Reference::Rel32);
    }

    /// Calls the address in a register or in memory.
    pub fn call_indirect(&mut self, target: impl Into<Operand>) {
        self.encode(Opcode::prefixed(0, 0xFF), 2, target.into());
    }

    pub fn jump_indirect(&mut self, target: impl Into<Operand>) {
        self.encode(Opcode::prefixed(0, 0xFF), 4, target.into());
    }

    /// Calls out of this code. Returns the offset of the field that must be set to the target's distance from the
    /// field's end.
    #[must_use]
    pub fn call_rel32(&mut self) -> u32 {
        self.emit_bytes(&[0xE8, 0, 0, 0, 0]);
        self.last_imm32()
    }

    /// As [`Self::call_rel32`].
    #[must_use]
    pub fn jump_rel32(&mut self) -> u32 {
        self.emit_bytes(&[0xE9, 0, 0, 0, 0]);
        self.last_imm32()
    }

    /// As [`Self::call_rel32`].
    #[must_use]
    pub fn jump_if_rel32(&mut self, cond: Cond) -> u32 {
        self.emit_bytes(&[0x0F, 0x80 | cond as u8, 0, 0, 0, 0]);
        self.last_imm32()
    }

    /// `lea dst, [rip + label]`
    pub fn lea_label(&mut self, dst: Reg, label: Label) {
        self.emit_bytes(&[0x48 | dst as u8 >> 3 << 2, 0x8D, (dst as u8 & 7) << 3 | 5]);
        self.refer(label, Reference::Rel32);
    }

    pub fn ret(&mut self) {
        self.emit_u8(0xC3);
    }

    pub fn leave(&mut self) {
        self.emit_u8(0xC9);
    }

    pub fn int3(&mut self) {
        self.emit_u8(0xCC);
    }

    pub fn ud2(&mut self) {
        self.emit_bytes(&[0x0F, 0x0B]);
    }

    pub fn pause(&mut self) {
        self.emit_bytes(&[0xF3, 0x90]);
    }

    /// Fills `length` bytes with few instructions that do nothing.
    pub fn nops(&mut self, mut length: u32) {
        const NOPS: [&[u8]; 9] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0F, 0x1F, 0],
            &[0x0F, 0x1F, 0x40, 0],
            &[0x0F, 0x1F, 0x44, 0, 0],
            &[0x66, 0x0F, 0x1F, 0x44, 0, 0],
            &[0x0F, 0x1F, 0x80, 0, 0, 0, 0],
            &[0x0F, 0x1F, 0x84, 0, 0, 0, 0, 0],
            &[0x66, 0x0F, 0x1F, 0x84, 0, 0, 0, 0, 0],
        ];
        while length > 0 {
            let step = length.min(NOPS.len() as u32);
            self.emit_bytes(NOPS[step as usize - 1]);
            length -= step;
        }
    }

    /// Pads with no-ops until the offset is a multiple of `alignment`.
    pub fn align(&mut self, alignment: u32) {
        self.nops(self.offset().next_multiple_of(alignment) - self.offset());
    }
}
