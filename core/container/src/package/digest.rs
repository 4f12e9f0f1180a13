//! Finds the digests in a text, and formats new digests in the same notation.
//!
//! A digest is matched to its file by value, so no URL has to be resolved and no manifest format has to be parsed.

use std::ops::Range;

use memchr::memmem;
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::encoding::digits::{Base64Style, DigitString};

/// Maximum source length of a base64 digest: the longest digest, with many of its digits escaped.
const MAX_BASE64_SOURCE_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum DigestAlgorithm {
    Sha256,
    Sha384,
    Sha512,
}

impl DigestAlgorithm {
    pub(super) const ALL: [Self; 3] = [Self::Sha256, Self::Sha384, Self::Sha512];

    pub(super) fn output_length(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }

    fn from_output_length(length: usize) -> Option<Self> {
        Self::ALL.into_iter().find(|algorithm| algorithm.output_length() == length)
    }

    pub(super) fn compute_digest(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => Sha256::digest(bytes).to_vec(),
            Self::Sha384 => Sha384::digest(bytes).to_vec(),
            Self::Sha512 => Sha512::digest(bytes).to_vec(),
        }
    }
}

pub(super) struct DigestNotation {
    algorithm: DigestAlgorithm,
    /// `None` for hexadecimal.
    base64: Option<Base64Style>,
}

impl DigestNotation {
    pub(super) fn is_hex(&self) -> bool {
        self.base64.is_none()
    }

    /// Returns the digest of `bytes`, formatted like the old digest in `source`.
    pub(super) fn format_digest(&self, source: &[u8], bytes: &[u8]) -> Vec<u8> {
        let digest = self.algorithm.compute_digest(bytes);
        match &self.base64 {
            Some(style) => style.encode(source, &digest),
            None if source.iter().any(u8::is_ascii_uppercase) => const_hex::encode_upper(digest).into(),
            None => const_hex::encode(digest).into(),
        }
    }
}

/// An occurrence of a digest in a text.
pub(super) struct DigestReference {
    pub(super) range: Range<usize>,
    pub(super) digest: Vec<u8>,
    pub(super) notation: DigestNotation,
}

pub(super) fn find_references(text: &[u8]) -> Vec<DigestReference> {
    let base64_references = memmem::find_iter(text, b"sha").filter_map(|offset| parse_base64_reference(text, offset));
    base64_references.chain(find_hex_references(text)).collect()
}

/// Parses `sha384-…`, as in Subresource Integrity, import maps and `blazor.boot.json`, or `sha256=…`, as in a wheel.
fn parse_base64_reference(text: &[u8], offset: usize) -> Option<DigestReference> {
    let start = offset + "sha256-".len();
    let (bit_count, separator) = text.get(offset + "sha".len()..start)?.split_at(3);
    let digest_length = str::from_utf8(bit_count).ok()?.parse::<usize>().ok()? / 8;
    let algorithm = DigestAlgorithm::from_output_length(digest_length).filter(|_| matches!(separator, b"-" | b"="))?;
    let mut string = DigitString::default();
    string.lex(&text[start..text.len().min(start + MAX_BASE64_SOURCE_BYTES)], 0);
    let range = start..start + string.find_separator_after((4 * digest_length).div_ceil(3)).unwrap_or(string.end);
    let (style, digest) = Base64Style::parse(&text[range.clone()]);
    let is_wheel_record = separator == b"=" && text.get(range.end) == Some(&b',') && string.padding_length == 0;
    let base64 = Some(if is_wheel_record { style.with_url_safe_alphabet() } else { style });
    (digest.len() == digest_length).then_some(DigestReference {
        range,
        digest,
        notation: DigestNotation { algorithm, base64 },
    })
}

/// Finds bare hexadecimal digests, as in `SHA256SUMS`.
fn find_hex_references(text: &[u8]) -> impl Iterator<Item = DigestReference> {
    let mut start = 0;
    text.split(|byte| !byte.is_ascii_alphanumeric()).filter_map(move |token| {
        let range = start..start + token.len();
        start = range.end + 1;
        let notation =
            DigestNotation { algorithm: DigestAlgorithm::from_output_length(token.len() / 2)?, base64: None };
        Some(DigestReference { range, digest: const_hex::decode(token).ok()?, notation })
    })
}
