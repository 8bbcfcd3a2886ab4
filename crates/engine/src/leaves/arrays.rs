//! Comparing, hashing and filling primitive arrays.

use ijen_runtime::memory::{Primitive, faults};

use super::arguments::{Array, Object, span};

/// The position of the first difference within the shorter slice.
#[inline]
pub fn first_difference(a: &[u8], b: &[u8]) -> Option<usize> {
    let words = a.as_chunks().0.iter().zip(b.as_chunks().0);
    let mut done = 0;
    for (&x, &y) in words {
        match u64::from_le_bytes(x) ^ u64::from_le_bytes(y) {
            0 => done += 8,
            different => return Some(done + different.trailing_zeros() as usize / 8),
        }
    }
    a[done..].iter().zip(&b[done..]).position(|(x, y)| x != y).map(|position| done + position)
}

/// Takes eight elements at a time, so that the multiplications do not wait for each other.
#[inline]
fn polynomial<T: Copy + Into<i32>>(initial: i32, elements: &[T]) -> i32 {
    let step = |hash: i32, &element: &T| hash.wrapping_mul(31).wrapping_add(element.into());
    let (groups, rest) = elements.as_chunks::<8>();
    let hash = groups.iter().fold(initial, |hash, group| {
        let terms = group
            .iter()
            .zip((0..8).rev())
            .map(|(&element, power)| element.into().wrapping_mul(31i32.wrapping_pow(power)));
        hash.wrapping_mul(31i32.wrapping_pow(8)).wrapping_add(terms.fold(0, i32::wrapping_add))
    });
    rest.iter().fold(hash, step)
}

leaves! {
    fn mismatch(a: Object, a_offset: usize, b: Object, b_offset: usize, length: i32, shift: u32) -> Option<i32> {
        let size = usize::try_from(length).ok()? << shift;
        let [a, b] = [a.address().wrapping_add(a_offset), b.address().wrapping_add(b_offset)].map(|start| {
            // SAFETY: the method's callers vouch for both ranges, as those of `Unsafe` do.
            (start != 0).then(|| unsafe { std::slice::from_raw_parts(start as *const u8, size) })
        });
        let (a, b) = (a?, b?);
        // SAFETY: the comparison owns nothing.
        let difference = unsafe { faults::attempt(|| first_difference(a, b)) }?;
        // Without a difference, the result is the complement of how many elements are left unchecked.
        Some(difference.map_or(!0, |position| (position >> shift) as i32))
    }

    fn hash(array: Object, start: i32, length: i32, initial: i32, array_type: u8) -> Option<i32> {
        let (array, range) = (array.raw()?, span(start, length));
        Some(match (array_type, array.class().name()) {
            (4, b"[B") => polynomial(initial, array.elements::<u8>().get(range)?),
            (5, b"[C") => polynomial(initial, array.elements::<u16>().get(range)?),
            (5, b"[B") => {
                let units = array.elements::<u8>().as_chunks().0.get(range)?;
                units.iter().fold(initial, |hash, &unit| hash.wrapping_mul(31).wrapping_add(u16::from_le_bytes(unit).into()))
            }
            (8, b"[B") => polynomial(initial, array.elements::<i8>().get(range)?),
            (9, b"[S") => polynomial(initial, array.elements::<i16>().get(range)?),
            (10, b"[I") => polynomial(initial, array.elements::<i32>().get(range)?),
            _ => return None,
        })
    }

    fn fill<T: Primitive>(array: Array<T>, value: T) -> Option<()> {
        { array }.all_mut(&[]).map(|elements| elements.fill(value))
    }

    fn fill_range<T: Primitive>(array: Array<T>, start: u32, end: u32, value: T) -> Option<()> {
        { array }.all_mut(&[])?.get_mut(start as usize..end as usize).map(|elements| elements.fill(value))
    }
}
