//! Searches of short texts, eight bytes at a time. A loop over bytes is what makes format checking slow.

const ONES: u64 = u64::from_le_bytes([1; 8]);
pub(crate) const HIGH_BITS: u64 = ONES << 7;

/// The high bit of each byte of `word` that equals `byte`.
#[inline]
pub(crate) fn equal(word: u64, byte: u8) -> u64 {
    let difference = word ^ (ONES * u64::from(byte));
    !(((difference & !HIGH_BITS) + !HIGH_BITS) | difference) & HIGH_BITS
}

/// Whether `test` sets a bit for any word of `text`. Words may overlap, and a short text has its bytes repeated.
#[inline]
pub(crate) fn any(text: &[u8], test: impl Fn(u64) -> u64) -> bool {
    let last = match (text.last_chunk(), text.first_chunk::<4>().zip(text.last_chunk::<4>()), text) {
        (Some(last), ..) => u64::from_le_bytes(*last),
        (_, Some((low, high)), _) => u64::from(u32::from_le_bytes(*low)) << 32 | u64::from(u32::from_le_bytes(*high)),
        (.., []) => return false,
        (.., [first, ..]) => {
            let middle = (u64::from(text[text.len() / 2]) << 8) | (u64::from(text[text.len() - 1]) << 16);
            ((ONES * u64::from(*first)) & !0xff_ff00) | middle
        }
    };
    text.as_chunks().0.iter().fold(test(last), |found, word| found | test(u64::from_le_bytes(*word))) != 0
}

#[inline]
pub(crate) fn contains_any<const N: usize>(text: &[u8], bytes: [u8; N]) -> bool {
    any(text, |word| bytes.iter().fold(0, |found, &byte| found | equal(word, byte)))
}

/// Whether `byte` occurs twice in a row.
#[inline]
pub(crate) fn contains_pair(text: &[u8], byte: u8) -> bool {
    let Some(last) = text.last_chunk() else { return text.windows(2).any(|pair| pair == [byte; 2]) };
    let pairs = |word: &[u8; 8]| {
        let found = equal(u64::from_le_bytes(*word), byte);
        found & (found >> 8)
    };
    text.array_windows().step_by(7).fold(pairs(last), |found, word| found | pairs(word)) != 0
}

#[inline]
pub(crate) fn position(text: &[u8], byte: u8) -> Option<usize> {
    let (words, tail) = text.as_chunks();
    for (number, word) in words.iter().enumerate() {
        let found = equal(u64::from_le_bytes(*word), byte);
        if found != 0 {
            return Some(8 * number + found.trailing_zeros() as usize / 8);
        }
    }
    Some(8 * words.len() + tail.iter().position(|&other| other == byte)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_is_found_at_every_position_of_every_length() {
        for length in 0..40 {
            let blank = vec![b'/' | 0x80; length];
            assert!(!contains_any(&blank, [b'/', 0]) && position(&blank, b'/').is_none());
            for at in 0..length {
                let mut text = blank.clone();
                text[at] = b'/';
                assert!(contains_any(&text, *b";/") && !contains_pair(&text, b'/'));
                text[at.saturating_sub(1)] = b'/';
                assert_eq!((contains_pair(&text, b'/'), position(&text, b'/')), (at > 0, Some(at.saturating_sub(1))));
            }
        }
    }
}
