//! Errors from stamping.

use std::error::Error;

use wasmtint_engine::data::DataError;

use super::existing::RecordKind;
use super::secrets::SecretKind;
use crate::package::PackageError;
use crate::record::MAX_RECORD_BYTES;
use crate::remedy::{Action, Advice, Remedy};
use crate::{EmbedError, Message};

/// An error that prevents a copy from being issued.
///
/// A `path` is a member path within the package, and is empty if the release is a single file. A `file_name` is the
/// name of a copy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum StampError {
    /// A module cannot be marked.
    #[error("{}{source}", if path.is_empty() { String::new() } else { format!("{path}: ") })]
    Module { path: String, source: EmbedError },
    /// The package cannot be unpacked or repacked.
    #[error("{0}")]
    Package(#[from] PackageError),
    /// The data cannot be permuted.
    #[error("{0}")]
    Data(#[from] DataError),
    /// Every module of the package is too small to analyze.
    #[error("every module in the package is smaller than {min_bytes} bytes. Check that it is the right package")]
    NothingToMark { min_bytes: usize },
    /// The release, or the output of the finish step, contains a secret.
    #[error("{} contains {kind}, which every copy would ship. Remove it from the release", describe_member(path))]
    Secret { path: String, kind: SecretKind },
    /// `move_data` or `finish` is set, and the release is a package.
    #[error("the release is a package, but moving data and the finish step both need the linker's .wasm output")]
    NotLinkerOutput,
    /// A profile or a debug file was passed, and the module that it describes is ambiguous.
    #[error(
        "a profile or a debug file describes one unmodified module, but the release has several modules or a finish step"
    )]
    AmbiguousModule,
    /// The finish step returned an error.
    #[error("the finish step failed: {0}")]
    Finish(#[source] Box<dyn Error + Send + Sync>),
    /// The output of the finish step does not contain the data mark.
    #[error(
        "the data mark has {input_bits:.0} bits before the finish step and {output_bits:.0} after it. Check that the \
         step reads the module that it is passed, and does not rewrite the data"
    )]
    DataMarkLost { input_bits: f64, output_bits: f64 },
    /// The output of the finish step includes a module with the data layout of the unmarked release.
    #[error(
        "{path} in the output of the finish step has the release's original data layout, so it would ship without the \
         data mark. Make the step start from an empty directory, and read only the module that it is passed"
    )]
    UnmarkedDuplicate { path: String },
    /// The release, or the output of the finish step, contains the data mark of another copy.
    #[error(
        "{} contains the data mark of another copy, so a leak would implicate that copy's recipient too. Build from \
         unmarked modules, in a directory without earlier outputs or caches",
        describe_member(path)
    )]
    ForeignDataMark { path: String },
    /// The release, or the output of the finish step, contains marks that the ledger records.
    #[error(
        "{} already contains the mark of {}, so a leak of any new copy would implicate them too. Build from unmarked \
         modules, in a directory without earlier outputs or caches",
        describe_member(path),
        recipients.iter().map(|recipient| format!("\"{}\"", recipient.as_str())).collect::<Vec<_>>().join(" and ")
    )]
    InheritedMarks { path: String, recipients: Vec<Message> },
    /// A copy's evidence would not be significant after the Bonferroni correction for the ledger's size.
    #[error(
        "the copy for \"{}\" would have {evidence_bits:.0} bits of evidence, too few to be traced in a ledger of size \
         {mark_count}, so it was not issued. Mark a larger module",
        recipient.as_str()
    )]
    Untraceable { recipient: Message, evidence_bits: f64, mark_count: usize },
    /// The receipt would exceed [`MAX_RECORD_BYTES`].
    #[error(
        "so many files change that the receipt would have {byte_count} bytes, and the limit is {MAX_RECORD_BYTES}. \
         Split the package"
    )]
    ReceiptTooLarge { byte_count: usize },
    /// The receipt file contains the receipt of a different copy.
    #[error(
        "the file contains the receipt of another copy, for \"{}\", which would be lost. Choose another name, or keep \
         all receipts in a ledger",
        recipient.as_str()
    )]
    ReceiptConflict { recipient: Message },
    /// The ledger records the recipient's mark under another label.
    #[error(
        "the ledger records this release as \"{recorded}\" for \"{}\", and a receipt cannot be changed to \
         \"{requested}\". Use the recorded label, or list only new recipients",
        recipient.as_str()
    )]
    LabelConflict { recipient: Message, recorded: String, requested: String },
    /// A recorded copy exists, and differs from the copy that the current options produce.
    #[error(
        "the existing copy {file_name} was made with other options or by another version, so nothing was written. Use \
         its options, a new output directory, or a list of only the new recipients"
    )]
    CopyConflict { file_name: String },
    /// A file or directory that is not a copy of this release has a copy's name.
    #[error(
        "{file_name} exists in the output directory and is not a copy of this release, so nothing was written. Use a \
         new directory for each release"
    )]
    NameConflict { file_name: String },
    /// The output is a directory with files that the copy does not have.
    #[error("the directory {file_name} contains other files, which would be lost. Remove it, or choose another name")]
    DirectoryNotEmpty { file_name: String },
    /// Replacing the output would delete a file that cannot be regenerated.
    #[error("{output_path} contains {kind}, which would be lost. Move it away, or choose another output")]
    RecordLoss { output_path: String, kind: RecordKind },
}

fn describe_member(path: &str) -> &str {
    if path.is_empty() { "the file" } else { path }
}

impl Advice for StampError {
    fn remedies(&self) -> Vec<Remedy> {
        match self {
            Self::Module { source, .. } => source.remedies(),
            Self::Data(error) => error.remedies(),
            Self::NotLinkerOutput => vec![Remedy::new("build the package from each copy", Action::Finish)],
            Self::AmbiguousModule => vec![Remedy::new("mark hot code too", Action::WithoutProfile)],
            Self::DataMarkLost { .. } => vec![Remedy::new("mark only the code", Action::KeepData)],
            Self::CopyConflict { .. } => vec![Remedy::new("replace the existing copies", Action::Overwrite)],
            Self::NameConflict { .. } => vec![Remedy::new("replace it", Action::Overwrite)],
            _ => Vec::new(),
        }
    }
}
