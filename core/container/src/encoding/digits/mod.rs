//! Base64 and hexadecimal strings in text, which may be line-wrapped, concatenated or escaped.

mod lexer;
mod read;
mod write;

pub(crate) use lexer::{DigitString, skip_whitespace};
pub(crate) use read::find_embedded;
pub(crate) use write::Base64Style;
