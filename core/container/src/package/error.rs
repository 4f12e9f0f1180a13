//! Errors from opening a package or writing a copy.

use crate::error::InputError;
use crate::limits::MAX_PACKAGE_BYTES;
use crate::path::Container;

/// The reason why a package cannot be opened or copied. A `path` is a member path, and is empty for the package itself.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are documented with their variants")]
pub enum PackageError {
    /// The package itself cannot be read, or contains no module.
    #[error(transparent)]
    Input(#[from] InputError),
    /// A member cannot be read because of `cause`.
    #[error("{} may contain an unmarked module, so remove it from the package or repair it: {cause}", quote_path(path))]
    UnreadableMember { path: String, cause: InputError },
    /// A module, or a digest of one, is inside a `container` that has no encoder.
    #[error(
        "{} must change, but is packed in {container}, which cannot be written back. \
         Remove it from the package, or mark the module before it is packed",
        quote_path(path)
    )]
    Unwritable { path: String, container: Container },
    /// The package contains version control data, which `description` names.
    #[error(
        "{} is {description}, from which a recipient could restore an unmarked module. \
         Remove it from the package, or pass an export without history, such as the output of `git archive` or `npm pack`",
        quote_path(path)
    )]
    VersionControl { path: String, description: &'static str },
    /// No module was found, but a script appears to contain one.
    #[error(
        "{} appears to contain its module in a custom encoding. Mark the module before it is inlined",
        quote_path(path)
    )]
    CustomEncoding { path: String },
    /// A script has the decoded `length` of an inlined string as a literal, and that length would change.
    #[error(
        "{} hard-codes the length of its inlined data, {length} bytes, which marking changes. \
         Mark the module before it is inlined",
        quote_path(path)
    )]
    HardCodedLength { path: String, length: usize },
    /// An archive or a directory is covered by `signature`.
    #[error(
        "{} is signed ({signature:?}), and marking would invalidate the signature. Mark first, then sign each copy",
        quote_path(path)
    )]
    Signed { path: String, signature: String },
    /// The name or link target of `member` resolves outside its archive or directory.
    #[error(
        "{} has the member {member:?}, whose name or link target resolves outside its root. Remove that member",
        quote_path(path)
    )]
    PathTraversal { path: String, member: String },
    /// Two entries of a directory have this path, or it is both a file and the parent of another entry.
    #[error("the directory has two entries for {0:?}. Pass each path once")]
    DuplicatePath(String),
    /// The total size of a directory's files exceeds [`MAX_PACKAGE_BYTES`].
    #[error(
        "the directory has {size} bytes, which exceeds the limit of {} GiB. Pass only the files that are shipped",
        MAX_PACKAGE_BYTES >> 30
    )]
    TooLarge { size: usize },
    /// An offset or size in a zip archive would overflow its 32-bit field.
    #[error("{} would exceed the 4 GiB limit of a zip archive. Split the package", quote_path(path))]
    ZipOverflow { path: String },
    /// The number of replacement modules differs from the package's module count.
    #[error("{actual} replacement modules were passed, but the package has {expected} modules")]
    ModuleCount { actual: usize, expected: usize },
}

impl PackageError {
    pub(super) fn from_input_error(path: String, cause: InputError) -> Self {
        if path.is_empty() { Self::Input(cause) } else { Self::UnreadableMember { path, cause } }
    }
}

/// Quoting also escapes any control characters in a member name.
fn quote_path(path: &str) -> String {
    if path.is_empty() { "the package".into() } else { format!("{path:?}") }
}
