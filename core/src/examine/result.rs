//! Results of an examination. The serialized fields are the command line's JSON; the skipped fields are for reports.

use serde::Serialize;
use wasmtint_engine::align::ConstraintEdge;

use super::{ExaminedContent, InputMetadata};
use crate::record::{ModuleHash, Receipt};
use crate::{Detection, Mark, Message};

/// The overall verdict of an examination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// A mark was found.
    Found,
    /// At least one module or memory image was examined, all input was read, every mark was tested, and none was found.
    /// The suspect may still be a copy.
    NotFound,
    /// No mark was found, but the conditions of `NotFound` are not met.
    Incomplete,
    /// Tracing found marks, but each may be inherited, so no recipient is named. The `required_originals` of the traced
    /// modules would resolve them.
    Unresolved,
}

impl Outcome {
    /// The outcome of a search in which no mark is unresolved.
    pub(super) fn from_search(is_found: bool, is_complete: bool) -> Self {
        match (is_found, is_complete) {
            (true, _) => Self::Found,
            (false, true) => Self::NotFound,
            (false, false) => Self::Incomplete,
        }
    }

    /// The exit status of the command line: 0 for `Found`, 1 for `NotFound`, and 2 when there is no verdict.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Found => 0,
            Self::NotFound => 1,
            Self::Incomplete | Self::Unresolved => 2,
        }
    }
}

/// Identifies the examined content within a suspect file. Serializes as the module number, or as 0 for raw bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "usize")]
pub enum ContentId {
    /// The module with this 1-based number, in file order.
    Module(usize),
    /// Bytes that are not a module, such as a memory image. They can contain only a data mark.
    RawBytes,
}

impl ContentId {
    /// Whether the content is a module.
    pub fn is_module(self) -> bool {
        matches!(self, Self::Module(_))
    }
}

impl From<ContentId> for usize {
    fn from(id: ContentId) -> Self {
        match id {
            ContentId::Module(number) => number,
            ContentId::RawBytes => 0,
        }
    }
}

/// A file or archive member that could not be read completely.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct UnreadInput {
    /// The file name, followed by the member path if the file is an archive.
    pub path: String,
    /// The reason.
    pub unread: String,
}

impl UnreadInput {
    /// Records that `path` was not read. Front ends use this for a file or directory that they cannot open.
    pub fn new(path: impl Into<String>, reason: impl ToString) -> Self {
        Self { path: path.into(), unread: reason.to_string() }
    }
}

/// Ledger lines whose marks were not tested, grouped by reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct SkippedLines {
    /// The 1-based line numbers, in ascending order.
    pub lines: Vec<usize>,
    /// The reason that these lines share.
    pub reason: String,
}

/// The checks that a receipt passed. A receipt that fails either check causes an error instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct ReceiptChecks {
    /// Both signatures are valid.
    pub signature_valid: bool,
    /// The signing key is the expected key.
    pub expected_key: bool,
}

/// The result of `verify` or `extract`, for the content of the suspect file that has the strongest evidence.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Finding {
    /// The overall verdict.
    pub outcome: Outcome,
    /// The evidence, corrected for every hypothesis that was tested.
    #[serde(flatten)]
    pub detection: Detection,
    /// The file name, followed by the member path if the file is an archive.
    pub path: String,
    /// The module's 1-based number in the file, or 0 in JSON for raw bytes.
    #[cfg_attr(feature = "typescript", ts(type = "number"))]
    pub module: ContentId,
    /// The number of modules in the file.
    #[serde(rename = "modules")]
    pub module_count: usize,
    /// The message that `verify` tested. Absent for `extract`.
    pub sought: Option<Message>,
    /// The release label, if the receipt of a copy mark was given.
    pub release: Option<String>,
    /// Whether the suspect is byte-identical to the copy that the receipt records.
    pub identical: bool,
    /// Whether a mark of the key was detected although no message could be decoded. Copy marks store no message.
    pub key_present: bool,
    /// The fingerprint of the key.
    pub key: Option<String>,
    /// The checks that the receipt passed, if one was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(optional))]
    pub receipt: Option<ReceiptChecks>,
    /// If an original was used, the evidence that does not depend on that original being authentic.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(optional))]
    pub evidence_bits_without_original: Option<f64>,
    /// The recovered constraint edges, if they were requested.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(optional))]
    pub constraint_edges: Option<Vec<ConstraintEdge>>,
    /// The input that could not be read completely.
    pub unread: Vec<UnreadInput>,
    /// Notes on skipped input that cannot contain a mark.
    pub remarks: Vec<String>,
    /// The input files, if report data was requested.
    #[serde(skip)]
    pub(crate) inputs: Option<InputMetadata>,
    /// The examined content, if report data was requested.
    #[serde(skip)]
    pub(crate) content: Option<ExaminedContent>,
    /// The mark that was tested or extracted.
    #[serde(skip)]
    pub(crate) mark: Option<Mark>,
    /// The receipt of the claim, if it had one.
    #[serde(skip)]
    pub(crate) given_receipt: Option<Receipt>,
    /// `path` for display, with the module number if several modules have that path.
    #[serde(skip)]
    pub(crate) label: String,
}

/// A recipient whose mark was found and is not suspected of being inherited.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Match {
    /// The recipient.
    pub message: Message,
    /// The evidence, corrected for the number of marks and modules that were tested.
    pub evidence_bits: f64,
    /// The release label. A message mark has none.
    pub release: Option<String>,
    /// Whether the suspect is byte-identical to this recipient's copy.
    pub identical: bool,
    /// If an original was used, the evidence that does not depend on that original being authentic.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(optional))]
    pub evidence_bits_without_original: Option<f64>,
    /// A receipt with valid signatures by an expected key. A message mark can have several: the preferred one records
    /// the suspect's hash, or else the hash of a given original, or else is the earliest.
    #[serde(skip)]
    pub receipt: Receipt,
    /// The 1-based ledger line number of `receipt`.
    #[serde(skip)]
    pub(crate) line_number: usize,
    /// The evidence by carrier and by function.
    #[serde(skip)]
    pub(crate) detection: Detection,
}

/// An unmarked release that is needed to decide whether a mark is inherited.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct RequiredOriginal {
    /// The release label. The receipt of a message mark has none.
    pub release: Option<String>,
    /// The hash of the input that was marked, as the ledger records it.
    #[cfg_attr(feature = "typescript", ts(type = "string"))]
    pub sha256: ModuleHash,
}

/// The result of tracing one module, or one range of raw bytes.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct TracedModule {
    /// The file name, followed by the member path if the file is an archive.
    pub path: String,
    /// The module's 1-based number in the file, or 0 in JSON for raw bytes.
    #[cfg_attr(feature = "typescript", ts(type = "number"))]
    pub module: ContentId,
    /// The named recipients, in descending order of evidence.
    pub matches: Vec<Match>,
    /// The number of additional marks that the owner's build is known to have included. Their recipients are not named.
    pub inherited: usize,
    /// The number of additional marks that may be inherited. Their recipients are not named.
    pub unresolved: usize,
    /// The originals that would resolve the `unresolved` marks.
    pub required_originals: Vec<RequiredOriginal>,
    /// The examined content, if report data was requested.
    #[serde(skip)]
    pub(crate) content: Option<ExaminedContent>,
    /// `path` for display, with the module number if several modules have that path.
    #[serde(skip)]
    pub label: String,
}

impl TracedModule {
    /// The number of marks that were found but name no recipient.
    pub(super) fn unattributed_count(&self) -> usize {
        self.inherited + self.unresolved
    }

    pub(super) fn has_any_mark(&self) -> bool {
        !self.matches.is_empty() || self.unattributed_count() > 0
    }
}

/// The result of tracing one file.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Trace {
    /// The overall verdict, which accounts for both the file and the ledger.
    pub outcome: Outcome,
    /// Every module, in file order. Raw bytes are listed if they contain a mark or are the file's only content.
    pub modules: Vec<TracedModule>,
    /// The input that could not be read completely.
    pub unread: Vec<UnreadInput>,
    /// Notes on skipped input that cannot contain a mark.
    pub remarks: Vec<String>,
    /// The number of marks in the Bonferroni correction.
    pub marks_tried: usize,
    /// The ledger lines whose marks were not tested.
    pub untried: Vec<SkippedLines>,
    /// The input files, if report data was requested.
    #[serde(skip)]
    pub(crate) inputs: Option<InputMetadata>,
    /// The name of the suspect file.
    #[serde(skip)]
    pub(crate) suspect_name: String,
    /// Whether the file contains a module or a memory image.
    #[serde(skip)]
    pub(super) has_module_or_memory: bool,
}

impl Trace {
    /// Every match with its module, in descending order of evidence.
    pub fn matches(&self) -> impl Iterator<Item = (&TracedModule, &Match)> {
        let mut matches: Vec<_> =
            self.modules.iter().flat_map(|module| module.matches.iter().map(move |found| (module, found))).collect();
        matches.sort_by(|(_, left), (_, right)| right.evidence_bits.total_cmp(&left.evidence_bits));
        matches.into_iter()
    }

    /// The distinct originals that would resolve the unresolved marks of all modules.
    pub fn required_originals(&self) -> Vec<&RequiredOriginal> {
        let mut distinct = Vec::new();
        for original in self.modules.iter().flat_map(|module| &module.required_originals) {
            if !distinct.contains(&original) {
                distinct.push(original);
            }
        }
        distinct
    }
}
