//! String literals with one character per byte, which recent Emscripten emits instead of base64.
//!
//! Such a literal may be nested in others, as in `eval("…")`, JSON or a HAR file. Each level escapes it again. Its
//! *depth* is the number of rounds of escaping.

mod read;
mod write;

pub(crate) use read::find_embedded;
pub(crate) use write::ByteStringStyle;
