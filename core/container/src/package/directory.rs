//! A directory tree as a list of entries, and its hash.

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::error::PackageError;
use crate::archive::{Link, MemberHeader};
use crate::budget::Budget;
use crate::limits::MAX_PACKAGE_BYTES;

/// Receipts store hashes with this domain, so neither the domain nor the encoding after it may change.
const HASH_DOMAIN: &[u8] = b"wasmtint folder 1\0";

/// A file, subdirectory or symbolic link in a directory tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The path relative to the root, with `/` as the separator.
    pub path: String,
    /// The permission bits, which a copy preserves.
    pub mode: u32,
    /// The entry's type and contents.
    pub kind: EntryKind,
}

/// The type and contents of an [`Entry`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file, with its contents.
    File(Vec<u8>),
    /// A directory.
    Directory,
    /// A symbolic link, with its target.
    Symlink(String),
}

impl Entry {
    pub(super) fn as_file(&self) -> Option<&[u8]> {
        if let EntryKind::File(bytes) = &self.kind { Some(bytes) } else { None }
    }

    fn as_symlink(&self) -> Option<&str> {
        if let EntryKind::Symlink(target) = &self.kind { Some(target) } else { None }
    }

    pub(super) fn to_member_header(&self) -> MemberHeader {
        let link = self.as_symlink().map(|target| Link::Symbolic(target.into()));
        MemberHeader { name: self.path.clone(), link, is_sparse: false }
    }
}

/// Hashes the paths and contents of the files and links in `entries`, which may be in any order.
///
/// Modes and empty directories are excluded, because copying a release often changes them.
pub fn hash_directory(entries: &[Entry]) -> [u8; 32] {
    let mut hashed_entries: Vec<_> =
        entries.par_iter().map(|entry| (entry, entry.as_file().map(|bytes| Sha256::digest(bytes).into()))).collect();
    hashed_entries.sort_by_key(|(entry, _)| &entry.path);
    hash_sorted_entries(hashed_entries)
}

/// Computes the directory hash from sorted entries, each file paired with the hash of its contents.
pub(super) fn hash_sorted_entries<'a>(entries: impl IntoIterator<Item = (&'a Entry, Option<[u8; 32]>)>) -> [u8; 32] {
    let mut hasher = Sha256::new_with_prefix(HASH_DOMAIN);
    for (entry, file_hash) in entries {
        let symlink = entry.as_symlink().map(|target| (b'l', Sha256::digest(target).into()));
        if let Some((type_tag, hash)) = file_hash.map(|hash| (b'f', hash)).or(symlink) {
            hasher.update([type_tag]);
            hasher.update((entry.path.len() as u64).to_le_bytes());
            hasher.update(&entry.path);
            hasher.update(hash);
        }
    }
    hasher.finalize().into()
}

/// Checks the size and count of `entries`, and returns the budget for walking them.
pub(super) fn create_budget(entries: &[Entry]) -> Result<Budget, PackageError> {
    let size: usize = entries.iter().filter_map(Entry::as_file).map(<[u8]>::len).sum();
    if size > MAX_PACKAGE_BYTES {
        return Err(PackageError::TooLarge { size });
    }
    let budget = Budget::new(size as u64);
    budget.charge_members(entries.len())?;
    Ok(budget)
}

/// Fails if two of `sorted_entries` have the same path, or if one's ancestor is not a directory.
pub(super) fn check_unique_paths(sorted_entries: &[Entry]) -> Result<(), PackageError> {
    let is_non_directory = |path: &str| {
        let index = sorted_entries.binary_search_by(|entry| entry.path.as_str().cmp(path));
        index.is_ok_and(|index| sorted_entries[index].kind != EntryKind::Directory)
    };
    let duplicate = sorted_entries.array_windows().find(|[left, right]| left.path == right.path);
    let mut ancestors =
        sorted_entries.iter().flat_map(|entry| entry.path.match_indices('/').map(|(offset, _)| &entry.path[..offset]));
    match duplicate.map(|[entry, _]| entry.path.as_str()).or_else(|| ancestors.find(|path| is_non_directory(path))) {
        Some(path) => Err(PackageError::DuplicatePath(path.into())),
        None => Ok(()),
    }
}
