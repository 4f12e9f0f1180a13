//! Scans text for array literals with one number per byte, as in JavaScript, JSON and C.

use memchr::memmem;

use super::digits::skip_whitespace;
use crate::edge::Embedded;
use crate::format::{WASM_MAGIC, has_known_magic};
use crate::path::Container;
use crate::wasm::extent::HEADER_BYTES;

/// Spellings of the second byte of a module, of gzip data and of zlib data, each with the radix of unprefixed numbers.
/// The first byte is too common to search for.
const SECOND_BYTE_PATTERNS: [(&str, u32); 10] = [
    ("97", 10),
    ("139", 10),
    ("156", 10),
    ("218", 10),
    ("0x61", 10),
    ("0X61", 10),
    ("0x8b", 10),
    ("0x8B", 10),
    ("0x9c", 10),
    ("61 73 6", 16),
];

/// Maximum distance from the start of the first number to the second.
const MAX_LOOKBEHIND_BYTES: usize = 64;

/// Returns the arrays that start with a known magic number.
pub(crate) fn find_embedded(source: &[u8]) -> impl Iterator<Item = Embedded<'static>> {
    SECOND_BYTE_PATTERNS.into_iter().flat_map(move |(pattern, radix)| {
        let mut previous_end = 0;
        memmem::find_iter(source, pattern).filter_map(move |offset| {
            let start = find_previous_number(source, offset).filter(|&start| start >= previous_end)?;
            let array = parse_array(source, start, radix)?;
            previous_end = array.range.end;
            // The magic number of compressed data is too short to be significant in the middle of an array.
            let is_first_element = !source[..start].trim_ascii_end().ends_with(b",");
            (is_first_element || array.bytes.starts_with(WASM_MAGIC)).then_some(array)
        })
    })
}

/// Returns the start of the number that precedes the one at `offset`.
fn find_previous_number(source: &[u8], offset: usize) -> Option<usize> {
    let window_start = offset.saturating_sub(MAX_LOOKBEHIND_BYTES);
    let window = &source[window_start..offset];
    let last_digit =
        window.iter().rposition(|byte| !b", \t\r\n\\nrt".contains(byte)).filter(|index| index + 1 < window.len())?;
    let digits = window[..=last_digit].iter().rev().take_while(|byte| byte.is_ascii_hexdigit() || b"xX".contains(byte));
    Some(window_start + last_digit + 1 - digits.count())
}

fn parse_array(source: &[u8], start: usize, radix: u32) -> Option<Embedded<'static>> {
    let mut bytes = Vec::new();
    let (mut rest, mut end) = (&source[start..], start);
    while let Some((byte, after_number)) = parse_byte(rest, radix) {
        bytes.push(byte);
        if bytes.len() == WASM_MAGIC.len() && !has_known_magic(&bytes) {
            return None;
        }
        end = source.len() - after_number.len();
        rest = skip_whitespace(after_number);
        rest = rest.strip_prefix(b",").map_or(rest, skip_whitespace);
    }
    (bytes.len() > HEADER_BYTES).then(|| Embedded::new(Container::Numbers, start..end, bytes))
}

/// Returns the byte at the start of `source`, and the remaining text. Java and Kotlin write bytes as signed numbers.
fn parse_byte(source: &[u8], radix: u32) -> Option<(u8, &[u8])> {
    let (is_negative, source) = source.strip_prefix(b"-").map_or((false, source), |rest| (true, rest));
    let (radix, digits) = match source {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        _ => (radix, source),
    };
    let digit_values = digits.iter().take(4).map_while(|&digit| char::from(digit).to_digit(radix));
    let (value, length) = digit_values.fold((0, 0), |(value, length), digit| (value * radix + digit, length + 1));
    let byte = u8::try_from(value).ok().filter(|_| length > 0)?;
    Some((if is_negative { byte.wrapping_neg() } else { byte }, &digits[length..]))
}
