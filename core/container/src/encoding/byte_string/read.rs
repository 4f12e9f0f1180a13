//! Scans text for byte strings, and unescapes them at the depth that yields the longest well-formed module.

use crate::budget::Budget;
use crate::edge::Embedded;
use crate::error::InputError;
use crate::format::{WASM_MAGIC, has_known_magic};
use crate::path::Container;
use crate::wasm::extent::{HEADER_BYTES, ModuleExtent};

const MAX_DEPTH: usize = 3;

/// A browser substitutes U+FFFD for each NUL when it saves an HTML document.
const REPLACEMENT_CHARACTER: u32 = 0xfffd;

/// A cursor that applies several rounds of JavaScript unescaping on the fly.
#[derive(Clone, Copy)]
struct Unescaper<'a>(&'a [u8]);

impl Unescaper<'_> {
    /// Returns the next code point after `depth` rounds of unescaping, and whether the last round decoded an escape.
    fn read_unescaped(&mut self, depth: usize) -> Option<(u32, bool)> {
        let Some(outer_depth) = depth.checked_sub(1) else { return Some((self.read_code_point()?, false)) };
        loop {
            let (code_point, _) = self.read_unescaped(outer_depth)?;
            if code_point != u32::from(b'\\') {
                return Some((code_point, false));
            }
            let (selector, _) = self.read_unescaped(outer_depth)?;
            let code_point = match char::from_u32(selector)? {
                '\n' => continue,
                '\r' => {
                    self.consume_char(outer_depth, '\n');
                    continue;
                }
                'x' => self.read_number(outer_depth, 0, 16, 2),
                'u' if self.consume_char(outer_depth, '{') => {
                    let value = self.read_number(outer_depth, 0, 16, 6);
                    self.consume_char(outer_depth, '}');
                    value
                }
                'u' => self.read_number(outer_depth, 0, 16, 4),
                digit @ '0'..='7' => {
                    self.read_number(outer_depth, selector - u32::from(b'0'), 8, if digit < '4' { 2 } else { 1 })
                }
                'b' => 8,
                't' => 9,
                'n' => 10,
                'v' => 11,
                'f' => 12,
                'r' => 13,
                _ => selector,
            };
            return Some((code_point, true));
        }
    }

    /// Decodes the UTF-8 sequences of U+0080 to U+00FF and of U+FFFD. Any other byte is read as Latin-1.
    fn read_code_point(&mut self) -> Option<u32> {
        let (code_point, length) = match *self.0 {
            [lead @ (0xc2 | 0xc3), trail @ 0x80..=0xbf, ..] => (u32::from(lead << 6 | trail & 0x3f), 2),
            [0xef, 0xbf, 0xbd, ..] => (REPLACEMENT_CHARACTER, 3),
            [byte, ..] => (byte.into(), 1),
            [] => return None,
        };
        self.0 = &self.0[length..];
        Some(code_point)
    }

    /// Consumes the next character if `parse` returns a value for it.
    fn consume_if<T>(&mut self, depth: usize, parse: impl Fn(char) -> Option<T>) -> Option<T> {
        let mut lookahead = *self;
        let value = parse(char::from_u32(lookahead.read_unescaped(depth)?.0)?)?;
        *self = lookahead;
        Some(value)
    }

    fn consume_char(&mut self, depth: usize, expected: char) -> bool {
        self.consume_if(depth, |character| (character == expected).then_some(())).is_some()
    }

    fn read_number(&mut self, depth: usize, initial_value: u32, radix: u32, max_digits: usize) -> u32 {
        let digits = (0..max_digits).map_while(|_| self.consume_if(depth, |character| character.to_digit(radix)));
        digits.fold(initial_value, |value, digit| value * radix + digit)
    }

    /// After a closing `quote`, consumes the `+` and the opening quote of a concatenated literal.
    fn consume_concatenation(&mut self, depth: usize, quote: u8) -> bool {
        let consume_separator =
            || self.consume_if(depth, |character| (character == '+' || character.is_ascii_whitespace()).then_some(()));
        // A quote with no separator before it closes the enclosing literal.
        std::iter::from_fn(consume_separator).count() > 0 && self.consume_char(depth, quote.into())
    }
}

pub(super) struct ByteString {
    bytes: Vec<u8>,
    pub(super) depth: usize,
    /// The length of the literal in the source, without its quotes.
    source_length: usize,
}

impl ByteString {
    /// Parses the literal whose opening quote starts `source`. Only a module's section headers reveal the depth, so
    /// each depth is tried. Adds the length of the failed attempts to `backtracked_length`.
    pub(super) fn parse(source: &[u8], backtracked_length: &mut usize) -> Option<Self> {
        let mut best: Option<(usize, Self)> = None;
        for depth in 1..=MAX_DEPTH {
            let mut unescaper = Unescaper(source.get(1..)?);
            if let Some(string) = Self::parse_at_depth(&mut unescaper, source[0], depth) {
                let module_length = ModuleExtent::measure(&string.bytes).map_or(0, |extent| extent.complete_length);
                if module_length == string.bytes.len() {
                    return Some(string);
                }
                if best.as_ref().is_none_or(|(best_length, _)| module_length > *best_length) {
                    best = Some((module_length, string));
                }
            }
            *backtracked_length += source.len() - unescaper.0.len();
        }
        best.map(|(_, string)| string)
    }

    fn parse_at_depth(unescaper: &mut Unescaper<'_>, quote: u8, depth: usize) -> Option<Self> {
        let initial_length = unescaper.0.len();
        let mut string = Self { bytes: Vec::new(), depth, source_length: 0 };
        while let Some((code_point, is_escaped)) = unescaper.read_unescaped(depth) {
            if code_point == u32::from(quote) && !is_escaped {
                if unescaper.consume_concatenation(depth - 1, quote) {
                    continue;
                }
                break;
            }
            let Ok(byte) = u8::try_from(if code_point == REPLACEMENT_CHARACTER { 0 } else { code_point }) else {
                break;
            };
            string.bytes.push(byte);
            string.source_length = initial_length - unescaper.0.len();
            if string.bytes.len() == WASM_MAGIC.len() && !has_known_magic(&string.bytes) {
                return None;
            }
        }
        (string.bytes.len() > HEADER_BYTES).then_some(string)
    }

    fn is_complete_module(&self) -> bool {
        ModuleExtent::measure(&self.bytes)
            .is_some_and(|extent| extent.has_content && extent.complete_length == self.bytes.len())
    }
}

/// Returns the literals that start with a known magic number. Each range includes the opening quote.
pub(crate) fn find_embedded<'a>(
    source: &'a [u8],
    is_binary: bool,
    budget: &'a Budget,
) -> impl Iterator<Item = Result<Embedded<'static>, InputError>> + 'a {
    let mut previous_end = 0;
    memchr::memchr3_iter(b'"', b'\'', b'`', source).filter_map(move |start| {
        let contents = &source[start + 1..];
        // The spellings of the first byte of a module or of gzip data, or a line continuation before that byte.
        let is_candidate = match contents {
            [0, b'a' | b'\\', ..] | [0x1f | 0xef, ..] => true,
            [b'\\', selector, ..] => b"\\0xu3\r\n".contains(selector),
            _ => false,
        };
        if start < previous_end || !is_candidate {
            return None;
        }
        let mut backtracked_length = 0;
        let string = ByteString::parse(&source[start..], &mut backtracked_length);
        if let Err(error) = budget.charge_rescan(backtracked_length) {
            return Some(Err(error));
        }
        let string = string?;
        // In a binary file, the byte before unencoded data may be a quote by coincidence.
        if is_binary && contents[0] < b' ' && !string.is_complete_module() {
            return None;
        }
        previous_end = start + 1 + string.source_length;
        Some(Ok(Embedded::new(Container::ByteString, start..previous_end, string.bytes)))
    })
}
