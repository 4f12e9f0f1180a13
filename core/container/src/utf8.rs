//! Decodes UTF-8 text files.

/// A file is not valid UTF-8. The field is the one-based number of the first invalid line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("line {0} is not UTF-8 text. Check that this is the right file, and save it with the encoding UTF-8")]
pub struct TextError(pub usize);

/// Decodes a UTF-8 file, and strips the byte order mark that some editors write.
///
/// # Errors
///
/// Returns the line of the first invalid byte sequence.
pub fn decode_utf8(bytes: &[u8]) -> Result<&str, TextError> {
    let bytes = strip_bom(bytes);
    str::from_utf8(bytes)
        .map_err(|error| TextError(memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count() + 1))
}

/// Strips a leading UTF-8 byte order mark, if there is one.
pub fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
