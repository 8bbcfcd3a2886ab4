//! The loops inside `String`.

use super::arguments::{Array, Chars, span};
use super::arrays::first_difference;

#[inline]
fn narrow(source: Chars, from: i32, mut target: Array<u8>, to: i32, length: i32, forbidden: u16) -> Option<i32> {
    let units = source.all()?.get(span(from, length))?;
    let bytes = target.all_mut(&[source.object()])?.get_mut(span(to, length))?;
    let mut done = 0;
    for (bytes, units) in bytes.as_chunks_mut::<8>().0.iter_mut().zip(units.as_chunks::<8>().0) {
        if units.iter().fold(0, |bits, unit| bits | unit) & forbidden != 0 {
            break;
        }
        *bytes = units.map(|unit| unit as u8);
        done += 8;
    }
    let rest = bytes[done..].iter_mut().zip(&units[done..]).take_while(|(_, unit)| **unit & forbidden == 0);
    Some((done + rest.map(|(byte, &unit)| *byte = unit as u8).count()) as i32)
}

leaves! {
    fn equals(a: Array<u8>, b: Array<u8>) -> Option<i32> {
        let (a, b) = (a.padded()?, b.padded()?);
                Some((a.0 == b.0 && first_difference(a.1, b.1).is_none_or(|at| at >= a.0)).into())
    }

    fn compare(a: Array<u8>, b: Array<u8>) -> Option<i32> {
        let (a, b) = (a.all()?, b.all()?);
        Some(first_difference(a, b).map_or(a.len() as i32 - b.len() as i32, |at| i32::from(a[at]) - i32::from(b[at])))
    }

    fn index_of_byte(text: Array<u8>, byte: i32, start: i32, end: i32) -> Option<i32> {
        if start >= end {
            return Some(-1);
        }
        let found = memchr::memchr(byte as u8, text.all()?.get(start as usize..end as usize)?);
        Some(found.map_or(-1, |position| start + position as i32))
    }

    fn index_of_bytes(text: Array<u8>, end: i32, sought: Array<u8>, length: i32, start: i32) -> Option<i32> {
        let sought = sought.all()?.get(span(0, length)).filter(|sought| !sought.is_empty())?;
        let text = text.all()?.get(span(0, end))?.get(start.min(end) as usize..)?;
        // A searcher is worth building only for a long text.
        let found = match text.len() {
            ..512 => memchr::memchr_iter(sought[0], text).find(|&at| text[at..].starts_with(sought)),
            _ => memchr::memmem::find(text, sought),
        };
        Some(found.map_or(-1, |position| start + position as i32))
    }

    fn index_of_unit(text: Chars, unit: i32, start: i32, end: i32) -> Option<i32> {
        let (units, unit) = (text.all()?.get(start.min(end) as usize..end as usize)?, u16::try_from(unit).ok());
        let lacks = |group: &&[u16; 16]| !group.iter().fold(false, |found, &other| found | (Some(other) == unit));
        let done = 16 * units.as_chunks().0.iter().take_while(lacks).count();
        Some(units[done..].iter().position(|&other| Some(other) == unit).map_or(-1, |at| start + (done + at) as i32))
    }

    fn count_ascii(bytes: Array<u8>, start: i32, length: i32) -> Option<i32> {
        let bytes = bytes.all()?.get(span(start, length))?;
        let done = 16 * bytes.as_chunks::<16>().0.iter().take_while(|group| group.is_ascii()).count();
        Some((done + bytes[done..].iter().take_while(|byte| byte.is_ascii()).count()) as i32)
    }

    fn inflate(source: Array<u8>, from: i32, target: Chars, to: i32, length: i32) -> Option<()> {
        let (bytes, mut target) = (source.all()?.get(span(from, length))?, target);
        let units = target.all_mut(&[source.object()])?.get_mut(span(to, length))?;
        units.iter_mut().zip(bytes).for_each(|(unit, &byte)| *unit = byte.into());
        Some(())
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
