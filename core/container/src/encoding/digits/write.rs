//! Encodes base64 with the formatting of an existing string.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::lexer::{DigitString, SYMBOLS, Separator, decode_base64};

/// The alphabet, padding, escapes and separators of a base64 string. Ranges refer to that string's source text.
pub(crate) struct Base64Style {
    is_url_safe: bool,
    is_padded: bool,
    separators: Vec<Separator>,
    escapes: [Option<Range<usize>>; 3],
}

impl Base64Style {
    /// Returns the style of `source` and the bytes that it encodes.
    pub(crate) fn parse(source: &[u8]) -> (Self, Vec<u8>) {
        let mut string = DigitString::default();
        string.lex(source, 0);
        let is_url_safe = memchr::memchr2(b'-', b'_', source).is_some();
        let is_padded = string.padding_length > 0 || string.digits.len().is_multiple_of(4) && !is_url_safe;
        let bytes = decode_base64(&string.digits);
        (Self { is_url_safe, is_padded, separators: string.separators, escapes: string.escapes }, bytes)
    }

    /// Returns the style of `source`, or `None` if re-encoding its bytes does not reproduce `source` exactly.
    pub(crate) fn infer(source: &[u8]) -> Option<Self> {
        let (style, bytes) = Self::parse(source);
        (style.encode(source, &bytes) == source).then_some(style)
    }

    pub(crate) fn with_url_safe_alphabet(self) -> Self {
        Self { is_url_safe: true, ..self }
    }

    /// Encodes `bytes`. `source` is the text from which the style was parsed.
    pub(crate) fn encode(&self, source: &[u8], bytes: &[u8]) -> Vec<u8> {
        let mut digits = if self.is_url_safe { URL_SAFE_NO_PAD } else { STANDARD_NO_PAD }.encode(bytes).into_bytes();
        if self.is_padded {
            digits.resize(digits.len().next_multiple_of(4), b'=');
        }
        let append_digits = |digits: &[u8], output: &mut Vec<u8>| {
            if self.escapes.iter().all(Option::is_none) {
                return output.extend_from_slice(digits);
            }
            for digit in digits {
                let escape =
                    SYMBOLS.iter().position(|symbol| symbol == digit).and_then(|index| self.escapes[index].clone());
                output.extend_from_slice(escape.map_or(std::slice::from_ref(digit), |range| &source[range]));
            }
        };
        // Separators after the last digit are kept too, because one may close a literal and open the next.
        let (mut output, mut written_count) = (Vec::with_capacity(source.len()), 0);
        for separator in &self.separators {
            let end = digits.len().min(separator.digit_index);
            append_digits(&digits[written_count..end], &mut output);
            output.extend_from_slice(&source[separator.range.clone()]);
            written_count = end;
        }
        append_digits(&digits[written_count..], &mut output);
        output
    }
}
