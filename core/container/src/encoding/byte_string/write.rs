//! Encodes a byte string with the quotes and escapes of an existing literal.

use std::ops::Range;

use super::read::ByteString;

/// The characters that a literal contains unescaped, and the escape syntax for the others.
pub(crate) struct ByteStringStyle {
    quote: u8,
    /// The number of backslashes that start an escape. Each enclosing literal doubles it.
    backslash_count: usize,
    allows_control_characters: bool,
    /// An HTML parser replaces NUL with U+FFFD, which only some decoders expect.
    allows_nul: bool,
    allows_non_ascii: bool,
    /// False for JSON, which has only `\u` escapes.
    allows_hex_escapes: bool,
}

impl ByteStringStyle {
    /// Infers the style of the literal at `range` of `script`. The range includes the opening quote.
    ///
    /// Returns `None` if the literal is unterminated, or is not UTF-8, in which case its encoding is unknown.
    pub(crate) fn infer(script: &[u8], range: &Range<usize>) -> Option<Self> {
        let source = &script[range.clone()];
        let text = str::from_utf8(source).ok().filter(|_| is_terminated(script, range))?;
        let depth = ByteString::parse(source, &mut 0)?.depth;
        let escapes = text.replace("\\\\", "");
        let is_json = source[0] == b'"' && !escapes.contains("\\x") && !escapes.contains("\\0");
        Some(Self {
            quote: source[0],
            backslash_count: 1 << (depth - 1),
            allows_control_characters: depth == 1 && source.contains(&1),
            allows_nul: depth == 1 && source.contains(&0),
            allows_non_ascii: !source.is_ascii(),
            allows_hex_escapes: !is_json,
        })
    }

    /// Returns the opening quote and the escaped `bytes`.
    pub(crate) fn encode(&self, bytes: &[u8]) -> Vec<u8> {
        let is_nested = self.backslash_count > 1;
        let mut output = vec![self.quote];
        for (index, &byte) in bytes.iter().enumerate() {
            let next_byte = bytes.get(index + 1);
            let is_literal = match byte {
                b'\\' | b'\n' | b'\r' => false,
                // The quotes of the enclosing literals are unknown.
                b'"' | b'\'' | b'`' => byte != self.quote && !is_nested,
                b'$' => next_byte != Some(&b'{') || self.quote != b'`' && !is_nested,
                // An HTML parser interprets `</script` and `<!--` even inside a literal.
                b'<' => !matches!(next_byte, Some(b'/' | b'!')),
                0 => self.allows_nul,
                ..b' ' | 0x7f => self.allows_control_characters,
                0x80.. => self.allows_non_ascii,
                _ => true,
            };
            if is_literal {
                output.extend_from_slice(char::from(byte).encode_utf8(&mut [0; 2]).as_bytes());
                continue;
            }
            output.resize(output.len() + self.backslash_count, b'\\');
            match byte {
                b'\\' => output.resize(output.len() + self.backslash_count, b'\\'),
                0 if self.allows_hex_escapes && !next_byte.is_some_and(u8::is_ascii_digit) => output.push(b'0'),
                b'\n' => output.push(b'n'),
                b'\r' => output.push(b'r'),
                _ if byte == self.quote && !is_nested => output.push(byte),
                _ => {
                    output.extend_from_slice(if self.allows_hex_escapes { b"x" } else { b"u00" });
                    output.extend_from_slice(const_hex::Buffer::<1>::new().format(&[byte]).as_bytes());
                }
            }
        }
        output
    }
}

/// Whether the literal at `range` is followed by its opening quote, with the same number of backslashes.
fn is_terminated(script: &[u8], range: &Range<usize>) -> bool {
    let backslash_count = script[..range.start].iter().rev().take_while(|&&byte| byte == b'\\').count();
    script[range.end..].starts_with(&script[range.start - backslash_count..=range.start])
}
