//! Cyclic redundancy checks.

use super::arguments::{Array, span};

fn continue_crc32(crc: u32, bytes: &[u8]) -> i32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    hasher.update(bytes);
    hasher.finalize() as i32
}

leaves! {
    fn crc32_byte(crc: u32, byte: u32) -> Option<i32> {
        Some(continue_crc32(crc, &[byte as u8]))
    }

    fn crc32(crc: u32, bytes: Array<u8>, start: i32, length: i32) -> Option<i32> {
        Some(continue_crc32(crc, bytes.all()?.get(span(start, length))?))
    }

    /// The library keeps this one inverted.
    fn crc32c(crc: u32, bytes: Array<u8>, start: u32, end: u32) -> Option<i32> {
        Some(!::crc32c::crc32c_append(!crc, bytes.all()?.get(start as usize..end as usize)?) as i32)
    }
}
