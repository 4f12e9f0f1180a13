//! Input metadata and module contents that an examination retains only when a report was requested.

use wasmtint_engine::align::Comparison;

use crate::record::ModuleHash;

/// The name, size and hash of an input file, before any unpacking.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FileMetadata {
    /// The file name that the caller supplied.
    pub name: String,
    /// The size in bytes.
    pub size: u64,
    /// The hash of the contents.
    pub sha256: ModuleHash,
}

/// The input files of one examination.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct InputMetadata {
    /// The suspect file.
    pub suspect: FileMetadata,
    /// The originals, in the order in which they were added.
    pub originals: Vec<FileMetadata>,
}

/// The module or raw bytes to which a result refers.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ExaminedContent {
    /// The module, which may be damaged, or the raw bytes. Empty for raw bytes that have no sites.
    pub bytes: Vec<u8>,
    /// Whether `bytes` is a module.
    pub is_module: bool,
    /// The index in [`InputMetadata::originals`] of the original that shares the most code with the module.
    pub original_index: Option<usize>,
    /// The code shared with that original.
    pub comparison: Option<Comparison>,
}

impl ExaminedContent {
    pub(super) fn shared_bytes(&self) -> Option<usize> {
        self.comparison.as_ref().map(|comparison| comparison.shared_bytes)
    }
}
