//! Resource limits. Each applies to one input file, across all its nested containers.

/// Maximum decompressed size of one member. Also the amount by which the total decompressed size of a file may exceed
/// [`MAX_NORMAL_RATIO`] times its size.
pub(crate) const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

/// Upper bound on the compression ratio of ordinary data, over all its layers.
pub(crate) const MAX_NORMAL_RATIO: u64 = 32;

/// Maximum number of modules in one file.
pub(crate) const MAX_MODULES: usize = 4096;

/// Maximum number of archive members in one file, or of entries in one directory tree.
pub const MAX_MEMBERS: usize = 250_000;

/// Maximum number of containers around a module.
pub(crate) const MAX_NESTING_DEPTH: usize = 12;

/// Maximum weighted token count of a module in the text format. The parser allocates per token, not per byte.
pub(crate) const MAX_TEXT_TOKENS: usize = 12_000_000;

/// Maximum total size of the files in a directory package.
pub const MAX_PACKAGE_BYTES: usize = 1 << 30;
