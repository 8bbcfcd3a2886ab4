//! Multiplication for `BigInteger`, 64 bits at a time. Its arrays have the most significant 32 bits first.

use smallvec::{SmallVec, smallvec};

use super::arguments::{Array, Object, span};

/// The least significant first.
type Limbs = SmallVec<[u64; 130]>;

fn read(array: &Array<u32>, length: i32) -> Option<Limbs> {
    let pairs = array.all()?.get(span(0, length)).filter(|words| !words.is_empty())?.rchunks(2);
    Some(pairs.map(|pair| pair.iter().fold(0, |limb, &word| limb << 32 | u64::from(word))).collect())
}

fn write(limbs: &[u64], mut array: Array<u32>, length: i32) -> Option<Object> {
    let halves = limbs.iter().flat_map(|&limb| [limb as u32, (limb >> 32) as u32]);
    array.all_mut(&[])?.get_mut(span(0, length))?.iter_mut().rev().zip(halves).for_each(|(word, half)| *word = half);
    Some(array.object())
}

/// Adds `factor * limbs` to the start of `sum`, and returns the carry.
#[inline]
fn add_product(sum: &mut [u64], limbs: &[u64], factor: u64) -> u64 {
    sum.iter_mut().zip(limbs).fold(0, |carry, (total, &limb)| {
        let wide = u128::from(limb) * u128::from(factor) + u128::from(*total) + u128::from(carry);
        *total = wide as u64;
        (wide >> 64) as u64
    })
}

fn product(a: &[u64], b: &[u64]) -> Limbs {
    let mut product: Limbs = smallvec![0; a.len() + b.len()];
    for (position, &factor) in a.iter().enumerate() {
        product[position + b.len()] = add_product(&mut product[position..], b, factor);
    }
    product
}

/// Divides `value` by 2 to the size of `modulus`, modulo `modulus`. `inverse * modulus` is -1 in 64 bits.
fn reduce<'a>(value: &'a mut [u64], modulus: &[u64], inverse: u64) -> &'a [u64] {
    let mut overflow = false;
    for position in 0..modulus.len() {
        let factor = value[position].wrapping_mul(inverse);
        let carry = add_product(&mut value[position..], modulus, factor);
        let top = &mut value[position + modulus.len()];
        (*top, overflow) = top.carrying_add(carry, overflow);
    }
    let result = &mut value[modulus.len()..];
    while overflow || result.iter().rev().ge(modulus.iter().rev()) {
        let mut borrow = false;
        result.iter_mut().zip(modulus).for_each(|(limb, &other)| (*limb, borrow) = limb.borrowing_sub(other, borrow));
        overflow &= !borrow;
    }
    result
}

fn montgomery(
    a: &Array<u32>,
    b: &Array<u32>,
    modulus: &Array<u32>,
    length: i32,
    inverse: u64,
    result: Array<u32>,
) -> Option<Object> {
    let modulus = read(modulus, length).filter(|_| length % 2 == 0)?;
    write(reduce(&mut product(&read(a, length)?, &read(b, length)?), &modulus, inverse), result, length)
}

leaves! {
    fn multiply(a: Array<u32>, a_length: i32, b: Array<u32>, b_length: i32, result: Array<u32>) -> Option<Object> {
        write(&product(&read(&a, a_length)?, &read(&b, b_length)?), result, a_length + b_length)
    }

    fn square(a: Array<u32>, length: i32, result: Array<u32>, result_length: i32) -> Option<Object> {
        let limbs = read(&a, length).filter(|_| result_length == 2 * length)?;
        write(&product(&limbs, &limbs), result, result_length)
    }

    fn montgomery_multiply(
        a: Array<u32>, b: Array<u32>, modulus: Array<u32>, length: i32, inverse: u64, result: Array<u32>,
    ) -> Option<Object> {
        montgomery(&a, &b, &modulus, length, inverse, result)
    }

    fn montgomery_square(a: Array<u32>, modulus: Array<u32>, length: i32, inverse: u64, result: Array<u32>) -> Option<Object> {
        montgomery(&a, &a, &modulus, length, inverse, result)
    }
}
