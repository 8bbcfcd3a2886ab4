//! Vector loops, in AVX2.

use ijen_asm::Width::*;
use ijen_asm::{Cond, FloatOp, LaneOp, Mem, Precision, ShiftOp, Width, Xmm};
use ijen_classfile::Kind;

use super::Emitter;
use super::moves::{SCRATCH, precision, width_of};
use crate::ir::*;
use crate::regalloc::{Instruction, RegisterSet};

/// A kernel takes the highest registers that the allocator has.
const LAST: u8 = 13;

pub fn clobbers(kernel: &Kernel) -> RegisterSet {
    (0..kernel.registers).fold(0, |set, register| set | 1 << (16 + LAST - register))
}

fn vector(register: u8) -> Xmm {
    Xmm(LAST - register)
}

impl Emitter<'_, '_> {
    pub(super) fn kernel(&mut self, at: &Instruction, kernel: &Kernel) {
        let (lane, [trip], done) = (width_of(kernel.lane_size), at.temps(), self.a.label());
        // All of these come first, since old instructions are slow once the upper halves are in use.
        let invariants = kernel.steps.iter().filter_map(|step| match *step {
            KernelStep::Broadcast { dst, input } => Some((vector(dst), input)),
            _ => None,
        });
        for (dst, input) in invariants.clone() {
            let source = self.operand(at.inputs[input]);
            self.a.mov_float(Precision::Double, dst, source);
        }
        invariants.for_each(|(dst, _)| self.a.broadcast(lane, dst, dst));
        self.a.xor(W32, trip, trip);
        self.a.test(W64, at.reg(0), at.reg(0));
        self.a.jump_if(Cond::ZERO, done);

        self.a.align(32);
        let again = self.a.here();
        let element = |input, size: usize| Mem::indexed(at.reg(input), trip, size.ilog2() as u8, 0);
        for &step in &kernel.steps {
            match step {
                KernelStep::Broadcast { .. } => {}
                KernelStep::Load { dst, input, kind } if kind.size() == kernel.lane_size => {
                    self.a.load_lanes(vector(dst), element(input, kind.size()));
                }
                KernelStep::Load { dst, input, kind } => {
                    self.a.load_extending(
                        lane,
                        vector(dst),
                        width_of(kind.size()),
                        kind != Kind::Char,
                        element(input, kind.size()),
                    );
                }
                KernelStep::Store { src, input } => self.a.store_lanes(element(input, kernel.lane_size), vector(src)),
                KernelStep::Arithmetic { dst, op, ty, left, right } => {
                    self.on_lanes(op, ty, lane, [dst, left, right].map(vector))
                }
                KernelStep::Shift { dst, op, src, count } => {
                    let op = match op {
                        Op::Shl => ShiftOp::Shl,
                        Op::Shr => ShiftOp::Sar,
                        _ => ShiftOp::Shr,
                    };
                    self.a.shift_lanes(op, lane, vector(dst), vector(src), count);
                }
            }
        }
        self.a.add(W64, trip, (VECTOR_SIZE / kernel.lane_size) as i32);
        self.a.cmp(W64, trip, at.reg(0));
        self.a.jump_if(Cond::Below, again);
        self.a.bind(done);

        let Some((op, sum)) = kernel.reduction else { return self.a.vzeroupper() };
        let (ty, sum) = (self.graph[at.node].ty, vector(sum));
        for bytes in [32, 16, 8].into_iter().filter(|&bytes| bytes as usize > kernel.lane_size) {
            self.a.swap_halves(bytes, SCRATCH, sum);
            self.on_lanes(op, ty, lane, [sum, sum, SCRATCH]);
        }
        self.a.vzeroupper();
        self.a.mov_float(precision(ty), at.dst(), sum);
    }

    fn on_lanes(&mut self, op: Op, ty: Ty, lane: Width, [dst, left, right]: [Xmm; 3]) {
        let (integer, float) = match op {
            Op::Add => (Some(LaneOp::Add), Some(FloatOp::Add)),
            Op::Sub => (Some(LaneOp::Sub), Some(FloatOp::Sub)),
            Op::Mul => (Some(LaneOp::Mul), Some(FloatOp::Mul)),
            Op::Div => (None, Some(FloatOp::Div)),
            Op::Sqrt => (None, Some(FloatOp::Sqrt)),
            Op::And => (Some(LaneOp::And), None),
            Op::Or => (Some(LaneOp::Or), None),
            Op::Xor => (Some(LaneOp::Xor), None),
            Op::Min => (Some(LaneOp::Min), None),
            Op::Max => (Some(LaneOp::Max), None),
            _ => (None, None),
        };
        match (ty.is_float(), integer, float) {
            (false, Some(op), _) => self.a.lanes(op, lane, dst, left, right),
            (true, _, Some(op)) => self.a.float_lanes(op, precision(ty), dst, left, right),
            _ => unreachable!("no kernel has {op:?} of {ty:?}"),
        }
    }
}
