//! The arithmetic in which Java differs from the processor.

use ijen_asm::Reg::{Rax, Rdx};
use ijen_asm::Width::*;
use ijen_asm::{Assembler, Cond, Operand, Precision, Reg, UnaryOp, Width, Xmm};

/// Divides `rax` by `divisor`, which is not zero and in neither `rax` nor `rdx`. Leaves the quotient in `rax` and
/// the remainder in `rdx`.
pub fn divide(a: &mut Assembler, width: Width, divisor: Reg) {
    let (ordinary, done) = (a.label(), a.label());
    // The processor traps on MIN / -1, where Java wraps around.
    a.cmp(width, divisor, -1);
    a.jump_if_short(Cond::NotEqual, ordinary);
    a.neg(width, Rax);
    a.xor(W32, Rdx, Rdx);
    a.jump_short(done);
    a.bind(ordinary);
    a.extend_sign_to_rdx(width);
    a.unary(UnaryOp::Idiv, width, divisor);
    a.bind(done);
}

/// `f2i`, `f2l`, `d2i` and `d2l`: NaN gives zero, and a value out of range the nearest integer.
pub fn float_to_integer(a: &mut Assembler, width: Width, dst: Reg, precision: Precision, src: Xmm) {
    let done = a.label();
    a.truncate_float(width, dst, precision, src);
    // Only MIN, the processor's answer to every special case, overflows here.
    a.cmp(width, dst, 1);
    a.jump_if_short(Cond::NoOverflow, done);
    a.xor(W32, dst, dst);
    a.compare_float(precision, src, src);
    a.jump_if_short(Cond::Parity, done);
    // The sign, spread and inverted, with its top bit flipped: MIN if negative, else MAX.
    a.mov_float(precision, dst, src);
    if precision == Precision::Single {
        a.movsx(W64, dst, W32, dst);
    }
    a.sar(W64, dst, 63);
    a.not(width, dst);
    a.btc(width, dst, if width == W64 { 63 } else { 31 });
    a.bind(done);
}

/// `fcmpl` and `dcmpl`, or with `nan_is_greater` `fcmpg` and `dcmpg`.
pub fn compare_floats(a: &mut Assembler, dst: Reg, precision: Precision, left: Xmm, right: Xmm, nan_is_greater: bool) {
    let (first, second) = if nan_is_greater { (right, left) } else { (left, right) };
    a.xor(W32, dst, dst);
    a.compare_float(precision, first, second);
    a.set_if(Cond::Above, dst);
    // The carry is set if `first` is less, or if either is NaN.
    a.sbb(W32, dst, 0);
    if nan_is_greater {
        a.neg(W32, dst);
    }
}

/// `lcmp`. `dst` and `temp` may be inputs.
pub fn compare_longs(a: &mut Assembler, dst: Reg, left: Reg, right: impl Into<Operand>, temp: Reg) {
    a.cmp(W64, left, right);
    a.set_if(Cond::Greater, dst);
    a.set_if(Cond::Less, temp);
    a.sub(W8, dst, temp);
    a.movsx(W32, dst, W8, dst);
}
