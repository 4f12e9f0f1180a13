//! `case.json`: the claims of a case, and the paths of its members. It is unsigned, so an audit verifies every claim.

use serde::{Deserialize, Serialize};

use super::error::{CaseError, MAX_FINDING_COUNT};
use super::sealed_ledger::InclusionProof;
use crate::report::ReportMetadata;
use crate::report::file_names::sanitize_file_name;
use crate::report::model::LedgerCounts;

pub(super) const FORMAT_VERSION: u32 = 1;
pub(super) const MANIFEST_MEMBER: &str = "case.json";
pub(super) const INSTRUCTIONS_MEMBER: &str = "README.txt";
pub(super) const REPORT_MEMBER: &str = "report.html";
pub(super) const SEAL_MEMBER: &str = "seal.json";
pub(super) const TOKEN_MEMBER: &str = "seal.json.tsr";
const MAX_MANIFEST_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    #[serde(rename = "wasmtint_case")]
    pub format_version: u32,
    /// The version of wasmtint, which determines the wording of the report and the rounding of the evidence.
    #[serde(rename = "made_by")]
    pub creator_version: String,
    /// The file names of the case and of the public keys in the printed command.
    pub case_name: String,
    pub key_names: Vec<String>,
    #[serde(rename = "particulars")]
    pub metadata: ReportMetadata,
    #[serde(rename = "ledger")]
    pub ledger_counts: LedgerCounts,
    /// File names.
    pub suspects: Vec<String>,
    /// File names. That of a directory ends with `/`.
    pub originals: Vec<String>,
    pub findings: Vec<ClaimedFinding>,
}

/// The claim that one suspect contains one mark. Indices start at 0.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClaimedFinding {
    #[serde(rename = "suspect")]
    pub suspect_index: usize,
    #[serde(rename = "original")]
    pub original_index: Option<usize>,
    #[serde(rename = "receipt")]
    pub receipt_index: usize,
    pub evidence_bits: f64,
    #[serde(rename = "inclusion")]
    pub inclusion_proof: Option<InclusionProof>,
}

impl Manifest {
    pub fn parse(file: &[u8]) -> Result<Self, CaseError> {
        #[derive(Deserialize)]
        struct VersionField {
            wasmtint_case: u32,
        }
        if file.len() > MAX_MANIFEST_BYTES {
            return Err(CaseError::TooLarge);
        }
        let to_case_error = |error| CaseError::invalid_member(MANIFEST_MEMBER, error);
        let VersionField { wasmtint_case: version } = serde_json::from_slice(file).map_err(to_case_error)?;
        if version != FORMAT_VERSION {
            return Err(CaseError::UnsupportedVersion(version));
        }
        let manifest: Self = serde_json::from_slice(file).map_err(to_case_error)?;
        let is_in_range = |finding: &ClaimedFinding| {
            finding.suspect_index < manifest.suspects.len()
                && finding.original_index.is_none_or(|index| index < manifest.originals.len())
        };
        let reject = |reason| Err(CaseError::invalid_member(MANIFEST_MEMBER, reason));
        match manifest.findings.len() {
            0 => reject("`findings` is empty"),
            1..=MAX_FINDING_COUNT if manifest.findings.iter().all(is_in_range) => Ok(manifest),
            1..=MAX_FINDING_COUNT => reject("the `suspect` or `original` index of a finding is out of range"),
            _ => Err(CaseError::TooLarge),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("strings and numbers always serialize") + "\n"
    }

    /// Whether this version of wasmtint created the case, and so must reproduce its evidence and its report exactly.
    pub fn is_by_current_version(&self) -> bool {
        self.creator_version == env!("CARGO_PKG_VERSION")
    }

    pub fn has_inclusion_proof(&self) -> bool {
        self.findings.iter().any(|finding| finding.inclusion_proof.is_some())
    }

    pub fn format_suspect_path(&self, index: usize) -> String {
        format!("suspect-{}/{}", index + 1, sanitize_file_name(&self.suspects[index]))
    }

    pub fn format_original_path(&self, index: usize) -> String {
        let file_name = match self.get_directory_name(index) {
            Some(directory_name) => sanitize_file_name(&format!("{directory_name}.zip")),
            None => sanitize_file_name(&self.originals[index]),
        };
        format!("original-{}/{file_name}", index + 1)
    }

    /// Returns the name of the original at `index` if that is a directory.
    pub fn get_directory_name(&self, index: usize) -> Option<&str> {
        self.originals[index].strip_suffix('/')
    }
}

pub(super) fn format_receipt_path(index: usize) -> String {
    format!("receipt-{}.json", index.saturating_add(1))
}
