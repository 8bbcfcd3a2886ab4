//! Splits argument files and environment variables into arguments. Both are bytes, in whatever encoding.

use std::ffi::OsString;
use std::mem::take;
use std::os::unix::ffi::OsStringExt;

/// An `@argfile`: words, quotes that end with their line, `#` comments, and escapes inside quotes.
pub fn of_argument_file(text: &[u8]) -> Vec<OsString> {
    let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
    let mut bytes = text.iter().copied().peekable();
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut is_in_word = false;
    let mut quote = None;
    // A comment that touches a word erases it back to its last quote, and the rest joins the next word.
    let mut quoted_length = 0;
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (_, b'\n' | b'\r') | (None, b' ' | b'\t' | b'\x0c') => {
                if take(&mut is_in_word) {
                    words.push(OsString::from_vec(take(&mut word)));
                    (quote, quoted_length) = (None, 0);
                }
                continue;
            }
            (None, b'#') => {
                word.truncate(quoted_length);
                bytes.find(is_line_end);
                is_in_word = false;
                continue;
            }
            (None, b'"' | b'\'') => quote = Some(byte),
            (Some(open), _) if open == byte => (quote, quoted_length) = (None, word.len()),
            (Some(_), b'\\') => match bytes.next() {
                Some(b'\n' | b'\r') => {
                    while bytes.next_if(u8::is_ascii_whitespace).is_some() {}
                    is_in_word = bytes.peek().is_some();
                    continue;
                }
                Some(b'n') => word.push(b'\n'),
                Some(b'r') => word.push(b'\r'),
                Some(b't') => word.push(b'\t'),
                Some(b'f') => word.push(b'\x0c'),
                Some(other) => word.push(other),
                None => return words,
            },
            _ => word.push(byte),
        }
        is_in_word = true;
    }
    words.extend((is_in_word && !word.is_empty()).then(|| OsString::from_vec(word)));
    words
}

/// An options variable or `-XX:VMOptionsFile`: words and quotes. `None` if a quote is left open.
pub fn of_variable(text: &[u8]) -> Option<Vec<OsString>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    for &byte in text {
        match (quote, byte) {
            (None, b' ' | b'\t'..=b'\r') => words.extend(word.take()),
            (None, b'"' | b'\'') => {
                word.get_or_insert_default();
                quote = Some(byte);
            }
            (Some(open), _) if open == byte => quote = None,
            _ => word.get_or_insert_default().push(byte),
        }
    }
    quote.is_none().then(|| words.into_iter().chain(word).map(OsString::from_vec).collect())
}
