//! AVX2 instructions on all 256 bits of a vector register. Memory operands need no alignment.

use super::assembler::Opcode;
use super::{Assembler, FloatOp, Mem, Operand, Precision, ShiftOp, Width, Xmm};

/// An operation on each pair of integer lanes. Comparisons are signed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[rustfmt::skip]
pub enum LaneOp { Add, Sub, Mul, And, Or, Xor, Min, Max }

impl LaneOp {
    fn opcode(self, lane: Width) -> Option<u32> {
        let by_lane: [u32; 4] = match self {
            Self::Add => [0x0FFC, 0x0FFD, 0x0FFE, 0x0FD4],
            Self::Sub => [0x0FF8, 0x0FF9, 0x0FFA, 0x0FFB],
            Self::Mul => [0, 0x0FD5, 0x0F3840, 0],
            Self::And => [0x0FDB; 4],
            Self::Or => [0x0FEB; 4],
            Self::Xor => [0x0FEF; 4],
            Self::Min => [0x0F3838, 0x0FEA, 0x0F3839, 0],
            Self::Max => [0x0F383C, 0x0FEE, 0x0F383D, 0],
        };
        Some(by_lane[lane as usize]).filter(|&bytes| bytes != 0)
    }
}

impl Assembler {
    fn encode_wide(&mut self, prefix: u8, bytes: u32, reg: u8, extra: u8, rm: Operand) {
        self.encode_vex_sized(Opcode::prefixed(prefix, bytes), true, reg, extra, rm);
    }

    pub fn load_lanes(&mut self, dst: Xmm, src: Mem) {
        self.encode_wide(0, 0x0F10, dst.0, 0, src.into());
    }

    pub fn store_lanes(&mut self, dst: Mem, src: Xmm) {
        self.encode_wide(0, 0x0F11, src.0, 0, dst.into());
    }

    /// Loads as many narrower elements as there are lanes, and extends each.
    pub fn load_extending(&mut self, lane: Width, dst: Xmm, from: Width, is_signed: bool, src: Mem) {
        let first = [0x20, 0x23, 0x25][from as usize] + if is_signed { 0 } else { 0x10 };
        self.encode_wide(0x66, 0x0F3800 + first + (lane as u32 - from as u32 - 1), dst.0, 0, src.into());
    }

    /// Copies the lowest lane of `src` to every lane.
    pub fn broadcast(&mut self, lane: Width, dst: Xmm, src: Xmm) {
        self.encode_wide(0x66, [0x0F3878, 0x0F3879, 0x0F3858, 0x0F3859][lane as usize], dst.0, 0, src.into());
    }

    /// Panics if there is no such instruction: `Mul` on 8 bits, or it, `Min` or `Max` on 64.
    pub fn lanes(&mut self, op: LaneOp, lane: Width, dst: Xmm, left: Xmm, right: Xmm) {
        self.encode_wide(0x66, op.opcode(lane).expect("AVX2 has the instruction"), dst.0, left.0, right.into());
    }

    pub fn float_lanes(&mut self, op: FloatOp, precision: Precision, dst: Xmm, left: Xmm, right: Xmm) {
        let left = if op == FloatOp::Sqrt { 0 } else { left.0 };
        self.encode_vex_sized(precision.packed(op as u32), true, dst.0, left, right.into());
    }

    /// Shifts lanes of 16 bits or more. There is no `Sar` of 64.
    pub fn shift_lanes(&mut self, op: ShiftOp, lane: Width, dst: Xmm, src: Xmm, count: u8) {
        let extension = match op {
            ShiftOp::Shr => 2,
            ShiftOp::Sar => 4,
            ShiftOp::Shl => 6,
            ShiftOp::Rol | ShiftOp::Ror => panic!("AVX2 cannot rotate"),
        };
        self.encode_wide(0x66, 0x0F70 + lane as u32, extension, dst.0, src.into());
        self.emit_u8(count);
    }

    /// Swaps the halves of each group of `bytes` bytes: 32, 16 or 8.
    pub fn swap_halves(&mut self, bytes: u32, dst: Xmm, src: Xmm) {
        if bytes == 32 {
            self.encode_wide(0x66, 0x0F3A46, dst.0, src.0, src.into());
            return self.emit_u8(1);
        }
        self.encode_wide(0x66, 0x0F70, dst.0, 0, src.into());
        self.emit_u8(if bytes == 16 { 0b01_00_11_10 } else { 0b10_11_00_01 });
    }
}
