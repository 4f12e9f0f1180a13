//! A file or a directory tree in memory.

use wasmtint_engine::format::ModuleHash;

use crate::package::{Entry, EntryKind, hash_directory};

/// The contents of a release or a copy.
#[derive(Clone, Debug)]
pub enum Contents {
    /// The bytes of a file.
    File(Vec<u8>),
    /// The entries of a directory tree. In a copy, each entry follows its parent.
    Directory(Vec<Entry>),
}

impl Contents {
    /// Returns the bytes, or `None` for a directory.
    pub fn as_file(&self) -> Option<&[u8]> {
        match self {
            Self::File(bytes) => Some(bytes),
            Self::Directory(_) => None,
        }
    }

    /// Iterates over the relative path and the bytes of each regular file. A single file has an empty path.
    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let entries = if let Self::Directory(entries) = self { &entries[..] } else { &[] };
        let members = entries.iter().filter_map(|entry| match &entry.kind {
            EntryKind::File(bytes) => Some((entry.path.as_str(), &bytes[..])),
            _ => None,
        });
        self.as_file().map(|bytes| ("", bytes)).into_iter().chain(members)
    }

    /// Computes the hash that a receipt records.
    pub fn compute_hash(&self) -> ModuleHash {
        match self {
            Self::File(bytes) => ModuleHash::of(bytes),
            Self::Directory(entries) => ModuleHash(hash_directory(entries)),
        }
    }

    pub(crate) fn count_bytes(&self) -> usize {
        self.files().map(|(_, bytes)| bytes.len()).sum()
    }

    /// Returns whether `self` is `complete` with files missing or truncated, as after a power failure. Replacing it by
    /// `complete` then loses nothing.
    pub(crate) fn is_prefix_of(&self, complete: &Self) -> bool {
        match (self, complete) {
            (Self::File(prefix), Self::File(complete)) => complete.starts_with(prefix),
            (Self::Directory(entries), Self::Directory(complete)) => {
                let by_path: foldhash::HashMap<_, _> =
                    complete.iter().map(|entry| (&entry.path, &entry.kind)).collect();
                entries.iter().all(|entry| match (&entry.kind, by_path.get(&entry.path)) {
                    (EntryKind::File(prefix), Some(EntryKind::File(complete))) => complete.starts_with(prefix),
                    (kind, complete_kind) => complete_kind == Some(&kind),
                })
            }
            _ => false,
        }
    }
}
