//! Scans text for base64 and hexadecimal strings that may encode a module or a container.

use memchr::memmem;

use super::lexer::{DigitString, decode_base64, is_digit};
use crate::budget::Budget;
use crate::edge::Embedded;
use crate::error::InputError;
use crate::format::has_known_magic;
use crate::path::Container;
use crate::wasm::extent::{HEADER_BYTES, ModuleExtent};

/// A shorter string encodes at most a module header.
const MIN_DIGITS: usize = 12;

/// Minimum length of a string with no known magic number. A shorter one is an identifier, a digest or a key; a longer
/// one may be Brotli data or another script.
const MIN_DIGITS_WITHOUT_MAGIC: usize = 256;

pub(crate) fn find_embedded<'a>(
    source: &'a [u8],
    budget: &'a Budget,
) -> impl Iterator<Item = Result<Embedded<'static>, InputError>> + 'a {
    let mut string = DigitString::default();
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            let mut start = find_candidate(source, offset)?;
            string.lex(source, start);
            // An uncompressed member of a container also follows a few digits: those of the container's header.
            if let Some(prefix_length) = find_prefixed_module(&source[start..string.end])
                && !has_base64_magic(&string.digits)
            {
                start += prefix_length;
                string.lex(source, start);
            }
            let embedded = (string.digits.len() >= MIN_DIGITS).then(|| decode_string(&string, start)).flatten();
            offset = embedded.as_ref().map_or(string.end, |embedded| embedded.range.end).max(start + 1);
            if let Some(embedded) = embedded {
                return Some(budget.charge_rescan(string.end - embedded.range.end).map(|()| embedded));
            }
        }
    })
}

fn decode_string(string: &DigitString, start: usize) -> Option<Embedded<'static>> {
    let digits = &string.digits;
    let hex = digits.strip_prefix(b"0x").unwrap_or(digits);
    let hex = &hex[..hex.iter().take_while(|digit| digit.is_ascii_hexdigit()).count() & !1];
    let is_hex = hex.len() >= MIN_DIGITS_WITHOUT_MAGIC
        || hex
            .get(..12)
            .and_then(|prefix| const_hex::decode(prefix).ok())
            .is_some_and(|prefix| has_known_magic(&prefix));
    let (container, mut bytes) = if is_hex {
        (Container::Hex, const_hex::decode(hex).ok()?)
    } else if digits.len() >= MIN_DIGITS_WITHOUT_MAGIC || has_base64_magic(digits) {
        (Container::Base64, decode_base64(digits))
    } else {
        return None;
    };
    let mut end = string.end;
    if let Some(ModuleExtent { complete_length, .. }) = ModuleExtent::measure(&bytes)
        && complete_length < bytes.len()
        && let Some(separator_offset) =
            string.find_separator_after(if is_hex { 2 * complete_length } else { (4 * complete_length).div_ceil(3) })
    {
        bytes.truncate(complete_length);
        end = separator_offset;
    }
    (bytes.len() > HEADER_BYTES).then(|| Embedded::new(container, start..end, bytes))
}

fn has_base64_magic(digits: &[u8]) -> bool {
    digits.get(..8).is_some_and(|prefix| has_known_magic(&decode_base64(prefix)))
}

/// Returns the offset of a module that directly follows a few other digits, such as a path or an identifier.
fn find_prefixed_module(source: &[u8]) -> Option<usize> {
    let prefix = &source[..source.len().min(MIN_DIGITS_WITHOUT_MAGIC)];
    (prefix.len() > 2 * MIN_DIGITS).then(|| memmem::find(prefix, b"AGFzbQEAAAA"))?.filter(|&offset| offset > 0)
}

/// Returns the first digit at or after `offset` that may start [`MIN_DIGITS`] digits. Each window is tested from its
/// end, as in Boyer-Moore, so most bytes of a script are skipped.
fn find_candidate(source: &[u8], mut offset: usize) -> Option<usize> {
    let may_be_in_string = |byte: &u8| is_digit(*byte) || matches!(byte, b'\\' | b'\n' | b'\r' | b'%');
    loop {
        match source.get(offset..offset + MIN_DIGITS)?.iter().rposition(|byte| !may_be_in_string(byte)) {
            Some(mismatch_index) => offset += mismatch_index + 1,
            None if is_digit(source[offset]) => return Some(offset),
            None if source[offset] == b'\\' && matches!(source[offset + 1], b'n' | b'r' | b't') => offset += 2,
            None => offset += 1,
        }
    }
}
