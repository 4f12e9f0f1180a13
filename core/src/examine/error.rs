//! Errors that prevent an examination from producing any result.

use super::formatting;
use crate::record::ReceiptError;

/// An error that prevents an examination from producing any result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExamineError {
    /// The suspect has no readable content, or an original or excluded file has no valid module.
    #[error("{path}: {cause}")]
    Unreadable {
        /// The file name, followed by the member path if the file is an archive.
        path: String,
        /// The parser's or validator's message.
        cause: String,
    },
    /// The hash of an original differs from the one in the receipt.
    #[error("{path}: {cause}")]
    OtherOriginal {
        /// The file name of the original.
        path: String,
        /// The actual and the expected hash.
        cause: ReceiptError,
    },
}

impl ExamineError {
    pub(super) fn unreadable(path: &str, cause: impl ToString) -> Self {
        Self::Unreadable { path: formatting::display_file_name(path).into(), cause: cause.to_string() }
    }
}
