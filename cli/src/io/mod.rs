//! The I/O that all commands share: reading inputs, writing outputs atomically, and printing results.

pub mod advice;
pub mod directory;
pub mod finish;
pub mod ledger_file;
pub mod load;
pub mod save;
pub mod seal_files;
pub mod show;
pub mod verdict;

use std::path::Path;

/// Returns whether `path` is `-`, which denotes standard input or output.
pub fn is_stdio(path: &Path) -> bool {
    path.as_os_str() == "-"
}
