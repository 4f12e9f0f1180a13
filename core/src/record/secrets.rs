//! Recognizes keys and receipts by their syntax, even corrupt ones, so that they are not printed, shipped or replaced.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem;

use super::error::KeyError;
use super::key_file::{MAX_KEY_BYTES, PBES2_OID_SUFFIX, SecretKeyFile};
use crate::SecretKey;
use crate::input::strip_bom;

/// Magic bytes near the start of an Ed25519 PKCS#8 key, an encrypted PKCS#8 key and an OpenSSH key.
const BINARY_KEY_PATTERNS: [&[u8]; 3] = [b"\x06\x03\x2b\x65\x70\x04\x22", PBES2_OID_SUFFIX, b"openssh-key-v1"];
const TEXT_PATTERNS: [&[u8]; 3] = [b"-----BEGIN", b"PRIVATE KEY-----", b"layout_key\""];
/// A shorter base64 string cannot encode a key.
const MIN_KEY_BASE64_LENGTH: usize = 40;
const MAX_ENCODING_DEPTH: u8 = 2;
/// A receipt's `layout_key` field, and the end of an Ed25519 key file, are within this many bytes of the start.
const PREFIX_BYTES: usize = 4096;

/// Returns whether a file that starts with `prefix` is a receipt or a ledger, in any JSON formatting.
pub(crate) fn is_receipt_file(prefix: &[u8]) -> bool {
    let is_json = matches!(strip_bom(prefix).trim_ascii_start(), [b'{' | b'[', ..]);
    is_json && memmem::find(prefix, b"\"layout_key\"").is_some()
}

/// Returns whether `file` is a receipt, a ledger or an Ed25519 secret key, of any owner.
pub(crate) fn is_secret_file(file: &[u8]) -> bool {
    let prefix = &file[..file.len().min(PREFIX_BYTES)];
    let is_pem = strip_bom(prefix).trim_ascii_start().starts_with(b"-----BEGIN");
    let may_be_der = file.len() <= MAX_KEY_BYTES && file.starts_with(b"\x30") && str::from_utf8(prefix).is_err();
    is_receipt_file(prefix)
        || (is_pem || may_be_der)
            && matches!(SecretKey::parse(prefix, None), Ok(_) | Err(KeyError::PassphraseNeeded | KeyError::Unsupported))
}

/// Returns whether a command-line `argument` contains a key or a receipt: verbatim, without its PEM header, or encoded.
pub fn may_be_secret(argument: &str) -> bool {
    contains_secret_pattern(argument.as_bytes(), MAX_ENCODING_DEPTH)
}

fn contains_secret_pattern(bytes: &[u8], remaining_depth: u8) -> bool {
    let contains = |pattern: &[u8]| memmem::find(bytes, pattern).is_some();
    if TEXT_PATTERNS.into_iter().chain(BINARY_KEY_PATTERNS).any(contains) {
        return true;
    }
    let tokens = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    // A prefix such as `env://` or a directory shifts the four-digit groups, so all alignments are decoded.
    let mut decodings = (tokens.filter(|token| token.len() >= MIN_KEY_BASE64_LENGTH))
        .flat_map(|token| (0..4).map(|alignment| &token[alignment..]))
        .filter_map(|digits| STANDARD_NO_PAD.decode(&digits[..digits.len() / 4 * 4]).ok());
    remaining_depth > 0
        && (BINARY_KEY_PATTERNS.into_iter().any(|pattern| contains(const_hex::encode(pattern).as_bytes()))
            || decodings.any(|decoded| contains_secret_pattern(&decoded, remaining_depth - 1)))
}
