//! Distinguishes the WebAssembly text format from JavaScript, and assembles it within the budget.

use crate::budget::Budget;
use crate::error::InputError;
use crate::limits::MAX_TEXT_TOKENS;
use crate::utf8::{self, strip_bom};

/// Cost of one token, in bytes of budget. A small compressed file thus gets a third of [`MAX_TEXT_TOKENS`].
const TOKEN_COST: u64 = 64;

/// The keywords that can follow the first parenthesis of a file.
const TOP_LEVEL_KEYWORDS: [&str; 14] = [
    "module",
    "component",
    "type",
    "rec",
    "import",
    "func",
    "table",
    "memory",
    "global",
    "export",
    "start",
    "elem",
    "data",
    "tag",
];

/// Whether `file` starts like the text format. Scripts can start with a parenthesis and a keyword too, as in
/// `(global => {` and `(module.exports = `.
pub fn is_text_format(file: &[u8]) -> bool {
    let Some(list) = skip_trivia(strip_bom(file)).strip_prefix(b"(") else { return false };
    let list = skip_trivia(list);
    let (first_token, rest) = list.split_at(list.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count());
    let is_script = match skip_trivia(rest) {
        [b')', after_list @ ..] => !matches!(skip_trivia(after_list), [] | [b'(', ..]),
        [next_byte, ..] => !next_byte.is_ascii_alphanumeric() && !b"($\"".contains(next_byte),
        [] => false,
    };
    list.starts_with(b"@") || !is_script && TOP_LEVEL_KEYWORDS.iter().any(|keyword| keyword.as_bytes() == first_token)
}

/// Skips whitespace, line comments and nested block comments.
fn skip_trivia(mut source: &[u8]) -> &[u8] {
    let mut depth = 0usize;
    loop {
        source = match source {
            [b'(', b';', rest @ ..] => {
                depth += 1;
                rest
            }
            [b';', b')', rest @ ..] if depth > 0 => {
                depth -= 1;
                rest
            }
            [b';', b';', rest @ ..] if depth == 0 => &rest[memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())..],
            [byte, rest @ ..] if depth > 0 || byte.is_ascii_whitespace() => rest,
            _ => return source,
        };
    }
}

/// Converts `file` from the text format to the binary format.
pub(crate) fn assemble_module(file: &[u8], budget: &Budget) -> Result<Vec<u8>, InputError> {
    let source = utf8::decode_utf8(file).map_err(|error| InputError::Syntax(error.to_string()))?;
    let token_count = count_weighted_tokens(source.as_bytes());
    if token_count > MAX_TEXT_TOKENS {
        return Err(InputError::TextTooLong);
    }
    budget.charge_bytes(token_count as u64 * TOKEN_COST)?;
    parse_module(source)
}

/// Counts the tokens of `source`, each weighted by the memory that the parser allocates for it.
fn count_weighted_tokens(source: &[u8]) -> usize {
    let mut quarter_tokens = 0;
    for token in source.split_inclusive(|byte| byte.is_ascii_whitespace() || b"()\"".contains(byte)) {
        quarter_tokens += match token {
            [b'a'..=b'z', ..] if token.contains(&b'.') => 4,
            // Blocks, calls and types have separately allocated fields.
            [b'a'..=b'z', ..] if !token.contains(&b'=') => 8,
            [_, _, ..] | [b'"'] => 1,
            _ => 0,
        };
        if quarter_tokens > 4 * MAX_TEXT_TOKENS {
            return quarter_tokens.div_ceil(4);
        }
    }
    // A parenthesis may open a function or a type, unless it opens a comment or an instruction such as `i32.add`.
    let parenthesis_weights = memchr::memchr_iter(b'(', source).map(|offset| match &source[offset + 1..] {
        [b';', ..] => 0,
        [_, _, _, b'.', ..] | [b'l', b'o', b'c', b'a', b'l', b'.', ..] => 3,
        _ => 12,
    });
    parenthesis_weights.fold(quarter_tokens, usize::saturating_add).div_ceil(4)
}

#[cfg(not(feature = "text"))]
fn parse_module(_: &str) -> Result<Vec<u8>, InputError> {
    Err(InputError::Unsupported("WebAssembly text"))
}

/// An error keeps the parser's message, line and column, but not the quoted source line, whose length is unbounded.
#[cfg(feature = "text")]
fn parse_module(source: &str) -> Result<Vec<u8>, InputError> {
    wat::parse_str(source).map_err(|error| {
        let diagnostic = error.to_string();
        let mut lines = diagnostic.lines();
        let message: String = lines.next().unwrap_or_default().chars().take(200).collect();
        InputError::Syntax(match lines.next().and_then(|line| line.split_once("<anon>:")) {
            Some((_, position)) => format!("{message}, at line {}", position.replace(':', ", column ")),
            None => message,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::is_text_format;

    #[test]
    fn text_format_is_distinguished_from_javascript() {
        for text in ["(module)", "\u{feff};; a\r\n(; (; b ;) ;) (module $m (func))", "(func)(func)", "(component\n)"] {
            assert!(is_text_format(text.as_bytes()), "{text}");
        }
        for script in
            ["(module.exports = 1)", "(global => {})", "(data, b) => 1", "(module) => 1", "(function () {})()"]
        {
            assert!(!is_text_format(script.as_bytes()), "{script}");
        }
    }
}
