//! Division by a constant, as multiplication by its reciprocal (Granlund and Montgomery).

use super::{Builder, Key, key};
use crate::ir::*;

/// The least `shift` and its `multiplier` such that `n / divisor` is `n * multiplier >> shift`, plus one if `n` is
/// negative, for all `n` of `size` bits. The divisor is above 2, and the multiplier fits `size` bits unsigned.
fn reciprocal(divisor: u64, size: u32) -> (u64, u32) {
    let divisor = u128::from(divisor);
    let candidates = (size..2 * size).map(|shift| ((1 << shift) / divisor + 1, shift));
    let mut exact =
        candidates.filter(|&(multiplier, shift)| multiplier * divisor - (1 << shift) <= 1 << (shift - size + 1));
    let (multiplier, shift) = exact.next().expect("the error is small enough once the shift covers the divisor");
    (multiplier as u64, shift)
}

/// Finds a simpler value that is zero just when `value` is.
pub(super) fn zero_test_key(value: Value) -> Key {
    key(Op::Rem, Ty::Void, &[value])
}

impl Builder<'_, '_> {
    pub(super) fn divide_by_constant(&mut self, op: Op, dividend: Value, divisor: i64) -> Option<Value> {
        let ty = self.graph[dividend].ty;
        let size = if ty.is_wide() { 64 } else { 32 };
        let magnitude = divisor.unsigned_abs();
        if magnitude == 1 << (size - 1) {
            return None;
        }
        let range = self.range(dividend);
        let is_natural = ty == Ty::Int && range.low >= 0;
        if op == Op::Rem && is_natural && magnitude.is_power_of_two() {
            return Some(self.with_constant(Op::And, dividend, magnitude as i64 - 1));
        }
        let quotient = self.quotient(dividend, magnitude, size, is_natural);
        if op == Op::Div {
            return Some(if divisor < 0 { self.pure(Op::Neg, ty, &[quotient]) } else { quotient });
        }
        let product = self.with_constant(Op::Mul, quotient, magnitude as i64);
        let remainder = self.binary(Op::Sub, dividend, product);
        if magnitude.is_power_of_two() {
            let low_bits = self.with_constant(Op::And, dividend, magnitude as i64 - 1);
            self.number(zero_test_key(remainder), low_bits);
        }
        if ty == Ty::Int {
            let most = magnitude as i32 - 1;
            self.narrow_range(remainder, Range::new(if is_natural { 0 } else { -most }, most));
        }
        Some(remainder)
    }

    fn quotient(&mut self, dividend: Value, divisor: u64, size: u32, is_natural: bool) -> Value {
        let ty = self.graph[dividend].ty;
        if divisor == 1 {
            return dividend;
        }
        let sign = if is_natural { self.int(0) } else { self.with_constant(Op::Shr, dividend, (size - 1).into()) };
        if divisor.is_power_of_two() {
            let bias = self.with_constant(Op::And, sign, divisor as i64 - 1);
            let biased = self.binary(Op::Add, dividend, bias);
            return self.with_constant(Op::Shr, biased, divisor.trailing_zeros().into());
        }
        let (multiplier, shift) = reciprocal(divisor, size);
        let floor = if ty.is_wide() {
            let mut high = self.with_constant(Op::MulHigh(true), dividend, multiplier as i64);
            if (multiplier as i64) < 0 {
                high = self.binary(Op::Add, high, dividend);
            }
            self.with_constant(Op::Shr, high, (shift - 64).into())
        } else {
            let wide = self.pure(Op::Convert, Ty::Long, &[dividend]);
            let product = self.with_constant(Op::Mul, wide, multiplier as i64);
            let shifted = self.with_constant(Op::Shr, product, shift.into());
            self.pure(Op::Convert, Ty::Int, &[shifted])
        };
        self.binary(Op::Sub, floor, sign)
    }
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn reciprocals_divide_exactly() {
        for size in [32, 64] {
            let most = (1i128 << (size - 1)) - 1;
            for divisor in (3..2000).chain([most / 3, most / 2, most - 1, most]).filter(|d| d & (d - 1) != 0) {
                let (multiplier, shift) = reciprocal(divisor as u64, size);
                let top = most / divisor * divisor;
                for n in [0, 1, divisor - 1, divisor, top - 1, top, most].into_iter().flat_map(|n| [n, -n, -n - 1]) {
                    assert_eq!(
                        ((n * i128::from(multiplier)) >> shift) + i128::from(n < 0),
                        n / divisor,
                        "{n} / {divisor}"
                    );
                }
            }
        }
    }
}
