//! The representation of an archive member that all archive formats share.

use crate::edge::Location;
use crate::error::InputError;

/// Names are truncated to this length, which is above the path limit of any file system.
const MAX_NAME_BYTES: usize = 8192;

pub(crate) enum Link {
    /// The target is relative to the link's directory.
    Symbolic(String),
    /// The target is relative to the archive's root.
    Hard(String),
}

pub(crate) struct MemberHeader {
    pub(crate) name: String,
    pub(crate) link: Option<Link>,
    pub(crate) is_sparse: bool,
}

pub(crate) struct Member {
    pub(crate) header: MemberHeader,
    pub(crate) location: Location,
    /// The data as stored, which is empty for a directory or a link. If `location` has a codec, the caller decompresses
    /// the data, which it can do on another thread.
    pub(crate) data: Result<Vec<u8>, InputError>,
}

impl Member {
    pub(super) fn new(name: &[u8], data: Result<Vec<u8>, InputError>) -> Self {
        let header = MemberHeader { name: decode_name(name), link: None, is_sparse: false };
        Self { header, location: Location::Untracked, data }
    }
}

pub(super) fn decode_name(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)]).into()
}
