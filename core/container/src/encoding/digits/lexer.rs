//! Lexes one string of base64 digits, which include the hexadecimal digits, and records its formatting.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

/// The base64 encoding of the module magic number.
const WASM_PREFIX: &[u8] = b"AGFzbQ";

/// Limits for one string. Digits and separators are buffered before the budget is charged for them.
const MAX_DIGITS: usize = 128 << 20;
const MAX_SEPARATORS: usize = 4 << 20;

/// The line widths that indicate wrapping. After a line of any other width, a line break ends the string.
const WRAP_WIDTHS: Range<usize> = 40..1025;

/// Each enclosing string literal doubles the backslashes of an escape. Longer sequences are not recognized.
const MAX_BACKSLASHES: usize = 8;

const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone),
);

/// Maps each digit of the standard and URL-safe alphabets to the standard alphabet, and any other byte to zero.
const NORMALIZED_DIGITS: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = match byte {
            b'+' | b'-' => b'+',
            b'/' | b'_' => b'/',
            _ if byte.is_ascii_alphanumeric() => byte,
            _ => 0,
        };
        byte += 1;
    }
    table
};

/// The characters of base64 that are not alphanumeric, and so may be escaped.
pub(super) const SYMBOLS: [u8; 3] = *b"+/=";

/// The percent-encodings and HTML character references of [`SYMBOLS`].
const SYMBOL_ESCAPES: [(&[u8], u8); 9] = [
    (b"%2B", b'+'),
    (b"%2F", b'/'),
    (b"%3D", b'='),
    (b"&#43;", b'+'),
    (b"&#47;", b'/'),
    (b"&#61;", b'='),
    (b"&#x2B;", b'+'),
    (b"&#x2F;", b'/'),
    (b"&#x3D;", b'='),
];

pub(super) fn is_digit(byte: u8) -> bool {
    NORMALIZED_DIGITS[usize::from(byte)] != 0
}

/// Source text between two digits, such as a line break or `" + "`.
pub(crate) struct Separator {
    /// The number of digits before the separator.
    pub(crate) digit_index: usize,
    pub(crate) range: Range<usize>,
}

#[derive(Default)]
pub(crate) struct DigitString {
    /// The digits in the standard alphabet, without padding.
    pub(super) digits: Vec<u8>,
    pub(super) separators: Vec<Separator>,
    /// The source range of the first escaped occurrence of each of [`SYMBOLS`].
    pub(super) escapes: [Option<Range<usize>>; 3],
    pub(crate) padding_length: usize,
    /// The source offset after the last digit or padding character.
    pub(crate) end: usize,
}

impl DigitString {
    /// Lexes the string at offset `start` of `source`. Reuses the buffers of `self`.
    pub(crate) fn lex(&mut self, source: &[u8], start: usize) {
        self.digits.clear();
        self.separators.clear();
        (self.escapes, self.padding_length, self.end) = (Default::default(), 0, start);
        let mut offset = start;
        while self.digits.len() < MAX_DIGITS && self.separators.len() < MAX_SEPARATORS {
            let rest = &source[offset..];
            let max_count = rest.len().min(MAX_DIGITS - self.digits.len());
            let digit_count = rest[..max_count].iter().position(|&byte| !is_digit(byte)).unwrap_or(max_count);
            if digit_count > 0 && self.padding_length > 0 {
                return;
            } else if digit_count > 0 {
                self.digits.extend(rest[..digit_count].iter().map(|&byte| NORMALIZED_DIGITS[usize::from(byte)]));
                offset += digit_count;
            } else if let Some((symbol, length)) = lex_symbol(rest) {
                if symbol == b'=' && (self.digits.len() + self.padding_length) % 4 >= 2 {
                    self.padding_length += 1;
                } else if symbol != b'=' && self.padding_length == 0 {
                    self.digits.push(symbol);
                } else {
                    return;
                }
                if let Some(index) = SYMBOLS.iter().position(|&other| other == symbol).filter(|_| length > 1) {
                    self.escapes[index].get_or_insert(offset..offset + length);
                }
                offset += length;
            } else if let Some(length) = self.lex_separator(rest)
                && !rest[length..].starts_with(WASM_PREFIX)
            {
                self.separators.push(Separator { digit_index: self.digits.len(), range: offset..offset + length });
                offset += length;
                continue;
            } else {
                return;
            }
            self.end = offset;
        }
    }

    /// Returns the length of the separator at the start of `rest`, if more digits follow it.
    fn lex_separator(&self, rest: &[u8]) -> Option<usize> {
        let backslash_count = count_backslashes(rest);
        let is_module = self.digits.starts_with(WASM_PREFIX);
        let line_width = self.digits.len() - self.separators.last().map_or(0, |separator| separator.digit_index);
        let after = match &rest[backslash_count..] {
            [b'\r', b'\n', after @ ..] | [b'\n', after @ ..] if backslash_count > 0 => after,
            // A line continuation in a nested string literal.
            [b'n', after @ ..] if backslash_count == 3 => after,
            // A module may be lexed greedily, because its section headers determine where it ends.
            _ if line_width < WRAP_WIDTHS.start && !(is_module && line_width > 0) => return None,
            [b'"' | b'\'' | b'`', after @ ..] => {
                let after = skip_whitespace(after);
                let has_operator = after.starts_with(b"+") || is_module && after.starts_with(b",");
                let after = skip_whitespace(&after[usize::from(has_operator)..]);
                after.strip_prefix(&rest[..=backslash_count])?
            }
            _ if line_width >= WRAP_WIDTHS.end && !is_module => return None,
            [b'\n' | b'\r', ..] => skip_whitespace(rest),
            [b'n' | b'r', ..] if backslash_count > 0 => skip_whitespace(rest),
            _ => return None,
        };
        let has_more_digits = after.first().is_some_and(|&byte| is_digit(byte)) || lex_symbol(after).is_some();
        (has_more_digits && !self.digits.is_empty()).then_some(rest.len() - after.len())
    }

    /// Returns the source offset of the separator that follows exactly `digit_count` digits, if there is one.
    ///
    /// Without padding, the lexer may have continued into the next line or literal. This finds the true end.
    pub(crate) fn find_separator_after(&self, digit_count: usize) -> Option<usize> {
        let separator = self.separators.iter().find(|separator| separator.digit_index == digit_count)?;
        Some(separator.range.start)
    }
}

/// Decodes unpadded digits of the standard alphabet.
pub(super) fn decode_base64(digits: &[u8]) -> Vec<u8> {
    // A single digit in the last group encodes no complete byte.
    LENIENT_BASE64.decode(&digits[..digits.len() - usize::from(digits.len() % 4 == 1)]).unwrap_or_default()
}

fn count_backslashes(source: &[u8]) -> usize {
    source.iter().take(MAX_BACKSLASHES).take_while(|&&byte| byte == b'\\').count()
}

/// Skips literal and escaped whitespace.
pub(crate) fn skip_whitespace(mut source: &[u8]) -> &[u8] {
    loop {
        source = source.trim_ascii_start();
        match source.split_at(count_backslashes(source)) {
            ([_, ..], [b'n' | b'r' | b't' | b'\n' | b'\r', rest @ ..]) => source = rest,
            _ => return source,
        }
    }
}

/// Lexes a literal `=`, or an escape of one of [`SYMBOLS`]. Returns the symbol and its length in the source.
fn lex_symbol(source: &[u8]) -> Option<(u8, usize)> {
    let backslash_count = count_backslashes(source);
    let (hex_digits, length) = match &source[backslash_count..] {
        [b'=', ..] if backslash_count == 0 => return Some((b'=', 1)),
        [b'%' | b'&', ..] => {
            let (escape, symbol) = SYMBOL_ESCAPES.iter().find(|(escape, _)| {
                source.get(..escape.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(escape))
            })?;
            return Some((*symbol, escape.len()));
        }
        _ if backslash_count == 0 => return None,
        [b'/', ..] => return Some((b'/', backslash_count + 1)),
        [b'u', b'0', b'0', high, low, ..] => ([*high, *low], 5),
        [b'x', high, low, ..] => ([*high, *low], 3),
        _ => return None,
    };
    let [symbol] = const_hex::decode_to_array(hex_digits).ok()?;
    SYMBOLS.contains(&symbol).then_some((symbol, backslash_count + length))
}
