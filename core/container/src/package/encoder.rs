//! Selects the encoder that writes a changed child back into its parent.

use std::ops::Range;

use memchr::memmem;

use super::digest::DigestNotation;
use crate::archive::zip;
use crate::compression::brotli::BrotliEncoder;
use crate::compression::deflate::GzipEncoder;
use crate::encoding::byte_string::ByteStringStyle;
use crate::encoding::digits::Base64Style;
use crate::format::{self, Format};
use crate::path::Container;

/// A smaller number occurs in many scripts by coincidence.
const MIN_HARD_CODED_LENGTH: usize = 1000;

/// Computes a range of a parent from the contents of a child.
pub(super) enum Encoder {
    Verbatim,
    Gzip(GzipEncoder),
    Brotli(BrotliEncoder),
    String {
        style: StringStyle,
        /// Whether the contents are compressed, so that their length differs between copies.
        is_compressed: bool,
    },
    TarMember {
        header_length: usize,
    },
    ZipMember(zip::MemberEncoder),
    Digest(DigestNotation),
}

impl Encoder {
    /// Returns the encoder for `contents` that were decoded from `range` of unstructured `parent` data, if there is one.
    pub(super) fn for_embedded(
        container: Container,
        parent: &[u8],
        range: &Range<usize>,
        contents: &[u8],
    ) -> Option<Self> {
        let style = match container {
            Container::Brotli if range.len() == parent.len() => {
                return BrotliEncoder::new(parent.len()).map(Self::Brotli);
            }
            Container::Base64 => StringStyle::Base64(Base64Style::infer(&parent[range.clone()])?),
            Container::ByteString => StringStyle::ByteString(ByteStringStyle::infer(parent, range)?),
            _ => return None,
        };
        let is_compressed = Format::detect(contents) != Format::Module && !format::has_text_prefix(contents);
        Some(Self::String { style, is_compressed })
    }
}

pub(super) enum StringStyle {
    Base64(Base64Style),
    ByteString(ByteStringStyle),
}

impl StringStyle {
    pub(super) fn to_container(&self) -> Container {
        match self {
            Self::Base64(_) => Container::Base64,
            Self::ByteString(_) => Container::ByteString,
        }
    }

    /// Encodes `bytes` as the replacement for `source`.
    pub(super) fn encode(&self, source: &[u8], bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Base64(style) => style.encode(source, bytes),
            Self::ByteString(style) => style.encode(bytes),
        }
    }
}

/// Whether `script` has `length` as a decimal literal outside `string_range`.
pub(super) fn has_hard_coded_length(script: &[u8], string_range: &Range<usize>, length: usize) -> bool {
    let literal = length.to_string();
    let contains_literal = |text: &[u8]| {
        let is_alphanumeric_at =
            |offset: Option<usize>| offset.and_then(|offset| text.get(offset)).is_some_and(u8::is_ascii_alphanumeric);
        memmem::find_iter(text, &literal).any(|offset| {
            !is_alphanumeric_at(offset.checked_sub(1)) && !is_alphanumeric_at(Some(offset + literal.len()))
        })
    };
    length >= MIN_HARD_CODED_LENGTH
        && (contains_literal(&script[..string_range.start]) || contains_literal(&script[string_range.end..]))
}
