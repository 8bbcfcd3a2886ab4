//! The loops inside `String`.

use zerocopy::IntoBytes;

use super::arguments::{Array, Chars, span};
use super::arrays::{first_difference, pair_position, position};
use super::processor::widest;
use super::short::{matches, narrow_all, widen};

/// Narrows groups of `N` times eight units from `done` on, until one has a `forbidden` bit.
#[inline(always)]
fn narrow_groups<const N: usize>(units: &[u16], bytes: &mut [u8], mut done: usize, forbidden: u16) -> usize {
    let (units, bytes) =
        (units[done..].as_chunks().0.as_chunks::<N>().0, bytes[done..].as_chunks_mut().0.as_chunks_mut().0);
    for (bytes, units) in bytes.iter_mut().zip(units) {
        let Some(narrowed) = narrow_all(units, forbidden) else { break };
        (*bytes, done) = (narrowed, done + 8 * N);
    }
    done
}

#[inline(always)]
fn narrow(source: Chars, from: i32, mut target: Array<u8>, to: i32, length: i32, forbidden: u16) -> Option<i32> {
    let units = source.all()?.get(span(from, length))?;
    let bytes = target.all_mut(&[source.object()])?.get_mut(span(to, length))?;
    let done = narrow_groups::<8>(units, bytes, 0, forbidden);
    let done = narrow_groups::<1>(units, bytes, done, forbidden);
    let rest = bytes[done..].iter_mut().zip(&units[done..]).take_while(|pair| pair.1 & forbidden == 0);
    Some((done + rest.map(|(byte, &unit)| *byte = unit as u8).count()) as i32)
}

/// The slices have one length. Short ones take two groups that overlap, so that no loop and no remainder is left.
#[inline(always)]
fn widen_all(bytes: &[u8], units: &mut [u16]) -> Option<()> {
    #[inline(always)]
    fn both_ends<const N: usize>(bytes: &[u8], units: &mut [u16]) -> Option<()> {
        let widen_group = |bytes: &[u8; N], units: &mut [u16; N]| {
            units
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(bytes.as_chunks().0)
                .for_each(|(units, &bytes)| *units = widen(bytes));
        };
        widen_group(bytes.first_chunk()?, units.first_chunk_mut()?);
        widen_group(bytes.last_chunk()?, units.last_chunk_mut()?);
        Some(())
    }
    #[inline(never)]
    fn in_loop(bytes: &[u8], units: &mut [u16]) {
        widest!(bytes.len(), units.iter_mut().zip(bytes).for_each(|(unit, &byte)| *unit = byte.into()));
    }
    match bytes.len() {
        8..=16 => both_ends::<8>(bytes, units)?,
        17..=32 => both_ends::<16>(bytes, units)?,
        _ => in_loop(bytes, units),
    }
    Some(())
}

#[inline(always)]
fn order<A: Copy + Into<i32>, B: Copy + Into<i32>>(a: &[A], b: &[B], difference: Option<usize>) -> i32 {
    difference.map_or(a.len() as i32 - b.len() as i32, |at| a[at].into() - b[at].into())
}

/// Choosing wider instructions takes longer than searching a short text.
#[inline(always)]
fn find_byte(text: &[u8], byte: u8) -> Option<usize> {
    let found_in = |at: usize| {
        let bits = matches(text[at..].first_chunk()?, byte);
        (bits != 0).then(|| at + bits.trailing_zeros() as usize)
    };
    match text.len() {
        ..16 => text.iter().position(|&other| other == byte),
        // What is sought is often near the start of a long text.
        length => found_in(0).or_else(|| match length {
            ..=32 => found_in(length - 16),
            _ => memchr::memchr(byte, &text[16..]).map(|at| 16 + at),
        }),
    }
}

/// Looks first for places where both ends of `sought` match.
#[inline(always)]
fn find_in_short(text: &[u8], sought: &[u8]) -> Option<usize> {
    let ends = text.get(sought.len() - 1..)?;
    let is_at = |at: usize| text[at..].iter().zip(sought).all(|(a, b)| a == b);
    let Some(last_group) = ends.len().checked_sub(16) else { return (0..ends.len()).find(|&at| is_at(at)) };
    for group in (0..ends.len()).step_by(16).map(|group| group.min(last_group)) {
        let mut bits = matches(text[group..].first_chunk()?, sought[0]);
        bits &= matches(ends[group..].first_chunk()?, sought[sought.len() - 1]);
        while bits != 0 {
            let at = group + bits.trailing_zeros() as usize;
            if is_at(at) {
                return Some(at);
            }
            bits &= bits - 1;
        }
    }
    None
}

#[inline(never)]
fn find_in_long(text: &[u8], sought: &[u8]) -> Option<usize> {
    memchr::memmem::find(text, sought)
}

/// As [`find_in_short`], in UTF-16.
#[inline(always)]
fn search<T: Copy + Into<u16>>(text: Chars, end: i32, sought: &[T], start: i32) -> Option<i32> {
    let (text, mut at) = (text.all()?.get(span(0, end))?, start as u32 as usize);
    let (first, last) = ((*sought.first()?).into(), (*sought.last()?).into());
    text.get(at..)?;
    // The worst case is quadratic, and a leaf holds up every safepoint.
    let mut budget = 1usize << 22;
    while let Some(ends) = text.get(at + sought.len() - 1..)
        && let Some(gap) = pair_position(&text[at..], ends, move |a, b| (a == first) & (b == last))
    {
        at += gap;
        match text[at..].iter().zip(sought).position(|(&unit, &other)| unit != other.into()) {
            Some(matched) => budget = budget.checked_sub(matched)?,
            None => return Some(at as i32),
        }
        at += 1;
    }
    Some(-1)
}

leaves! {
    fn equals(a: Array<u8>, b: Array<u8>) -> Option<i32> {
        let (Some(a), Some(b)) = (a.padded(), b.padded()) else { return Some((a.object() == b.object()).into()) };
        let ((length, a), (other_length, b)) = (a, b);
        if length != other_length || length > 64 {
            return Some((length == other_length && a[..length] == b[..length]).into());
        }
        let differences = a.as_chunks().0.iter().zip(b.as_chunks().0).map(|(&a, &b)| u64::from_le_bytes(a) ^ u64::from_le_bytes(b));
        let found = differences.enumerate().find(|&(_, bits)| bits != 0);
        Some(found.is_none_or(|(word, bits)| 8 * word + bits.trailing_zeros() as usize / 8 >= length).into())
    }

    fn compare(a: Array<u8>, b: Array<u8>) -> Option<i32> {
        let (a, b) = (a.all()?, b.all()?);
        Some(order(a, b, first_difference(a, b)))
    }

    fn compare_units(a: Chars, b: Chars) -> Option<i32> {
        let (a, b) = (a.all()?, b.all()?);
        Some(order(a, b, first_difference(a.as_bytes(), b.as_bytes()).map(|at| at / 2)))
    }

    fn compare_mixed(a: Array<u8>, b: Chars) -> Option<i32> {
        let (a, b) = (a.all()?, b.all()?);
        Some(order(a, b, pair_position(a, b, |byte, unit| u16::from(byte) != unit)))
    }

    fn compare_mixed_reversed(a: Chars, b: Array<u8>) -> Option<i32> {
        let (a, b) = (a.all()?, b.all()?);
        Some(order(a, b, pair_position(a, b, |unit, byte| u16::from(byte) != unit)))
    }

    fn index_of_byte(text: Array<u8>, byte: i32, start: i32, end: i32) -> Option<i32> {
        if start >= end {
            return Some(-1);
        }
        let found = find_byte(text.all()?.get(start as usize..end as usize)?, byte.try_into().ok()?);
        Some(found.map_or(-1, |position| start + position as i32))
    }

    fn index_of_bytes(text: Array<u8>, end: i32, sought: Array<u8>, length: i32, start: i32) -> Option<i32> {
        let sought = sought.all()?.get(span(0, length)).filter(|sought| !sought.is_empty())?;
        let text = text.all()?.get(span(0, end))?.get(start.min(end) as usize..)?;
        // A searcher is worth building only for a long text.
        let found = if text.len() < 512 { find_in_short(text, sought) } else { find_in_long(text, sought) };
        Some(found.map_or(-1, |position| start + position as i32))
    }

    fn index_of_unit(text: Chars, unit: i32, start: i32, end: i32) -> Option<i32> {
        let units = text.all()?.get(start.min(end) as usize..end as usize)?;
        let found = u16::try_from(unit).ok().and_then(|unit| position(units, move |other| other == unit));
        Some(found.map_or(-1, |at| start + at as i32))
    }

    fn index_of_units(text: Chars, end: i32, sought: Chars, length: i32, start: i32) -> Option<i32> {
        search(text, end, sought.all()?.get(span(0, length))?, start)
    }

    fn index_of_narrow_units(text: Chars, end: i32, sought: Array<u8>, length: i32, start: i32) -> Option<i32> {
        search(text, end, sought.all()?.get(span(0, length))?, start)
    }

    fn count_ascii(bytes: Array<u8>, start: i32, length: i32) -> Option<i32> {
        Some(position(bytes.all()?.get(span(start, length))?, |byte| !byte.is_ascii()).map_or(length, |at| at as i32))
    }

    fn inflate(source: Array<u8>, from: i32, target: Chars, to: i32, length: i32) -> Option<()> {
        widen_all(source.all()?.get(span(from, length))?, { target }.all_mut(&[source.object()])?.get_mut(span(to, length))?)
    }

    fn inflate_to_chars(source: Array<u8>, from: i32, target: Array<u16>, to: i32, length: i32) -> Option<()> {
        widen_all(source.all()?.get(span(from, length))?, { target }.all_mut(&[])?.get_mut(span(to, length))?)
    }

    fn compress(source: Chars, from: i32, target: Array<u8>, to: i32, length: i32) -> Option<i32> {
        narrow(source, from, target, to, length, 0xFF00)
    }

    fn compress_ascii(source: Chars, from: i32, target: Array<u8>, to: i32, length: i32) -> Option<i32> {
        narrow(source, from, target, to, length, 0xFF80)
    }

    fn copy_chars(source: Chars, start: u32, end: u32, target: Chars, to: i32) -> Option<()> {
        let units = source.all()?.get(start as usize..end as usize)?;
        { target }.all_mut(&[source.object()])?.get_mut(span(to, units.len() as i32)).map(|place| place.copy_from_slice(units))
    }
}
