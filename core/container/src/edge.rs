//! The edges of the container tree: how and where a child is stored in its parent.

use std::borrow::Cow;
use std::ops::Range;

use crate::format::Codec;
use crate::path::Container;

pub(crate) struct Edge {
    pub(crate) container: Container,
    /// The child's name, if it is an archive member.
    pub(crate) name: Option<String>,
    pub(crate) location: Location,
}

/// The position of a child's encoded form in its parent, with the details that a writer needs.
pub(crate) enum Location {
    /// The position is not tracked, because the parent's format has no writer.
    Untracked,
    /// The compressed stream with which the parent starts.
    Stream(Codec),
    /// A range of unstructured data.
    Embedded(Range<usize>),
    TarMember {
        /// From the end of the previous member to the end of this member's padding.
        range: Range<u64>,
        /// The length of the member's header and of the extension headers before it.
        header_length: u64,
    },
    ZipMember {
        header_offset: u64,
        header_length: usize,
        codec: Option<Codec>,
        /// The checksum that the central directory records.
        crc32: u32,
    },
}

/// Data decoded from a range of unstructured text or binary data.
pub(crate) struct Embedded<'a> {
    pub(crate) container: Container,
    /// The member name, if the data follows a zip local header.
    pub(crate) name: Option<String>,
    /// The range of the encoded form in the parent.
    pub(crate) range: Range<usize>,
    pub(crate) bytes: Cow<'a, [u8]>,
    /// Whether decoding stopped at an error, so that `bytes` are only a prefix.
    pub(crate) is_damaged: bool,
}

impl<'a> Embedded<'a> {
    pub(crate) fn new(container: Container, range: Range<usize>, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { container, name: None, range, bytes: bytes.into(), is_damaged: false }
    }
}
