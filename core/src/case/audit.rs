//! Verifies every claim of a case, from the case and a public key alone.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;

use super::archive::{Members, get_member, read_archive};
use super::error::CaseError;
use super::manifest::{INSTRUCTIONS_MEMBER, MANIFEST_MEMBER, Manifest, REPORT_MEMBER};
use super::token::RootCertificates;
use super::verification::CaseVerification;
use crate::record::ModuleHash;
use crate::remedy::{Action, Remedy};
use crate::report::entry::ReportEntry;
use crate::report::{Check, CommandArguments, Dating, Fact, Report, ReportMetadata};
use crate::{Message, PublicKey, Verdict};

/// A case that has passed its audit.
pub struct AuditedCase {
    manifest: Manifest,
    verification: CaseVerification,
    roots: Option<RootCertificates>,
    case_hash: ModuleHash,
}

/// The result of an audit, which serializes to its JSON output.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Audit {
    /// Always "found", because a case that claims a mark which is not found fails its audit.
    pub verdict: Verdict,
    /// The first of `matches`.
    #[serde(flatten)]
    pub first_match: AuditMatch,
    /// Every mark that the case claims.
    pub matches: Vec<AuditMatch>,
    /// The hypothesis count of the Bonferroni correction, as the case's author states it.
    pub marks_tried: usize,
    /// The number of receipts in the seal. It is signed, and every match is still found after correcting for it.
    pub sealed_receipts: Option<usize>,
    /// The hash of the case, by which two parties can confirm that they have the same one.
    pub case_sha256: ModuleHash,
    /// The verdict in one line.
    pub headline: String,
    /// The warning to show unless the date is proved.
    pub date_warning: Option<&'static str>,
    /// The rows of the report's first page, in groups.
    pub facts: Vec<Vec<Fact>>,
    /// The report's checks.
    pub checks: Vec<Check>,
    /// What could not be verified.
    pub notes: Vec<String>,
    /// The inputs that would allow further checks.
    pub remedies: Vec<Remedy>,
}

/// One mark in one suspect.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct AuditMatch {
    /// The suspect's file name, with the module's path inside it.
    pub path: String,
    /// The log2 e-value, corrected for the number of marks and modules that were tested.
    pub evidence_bits: f64,
    /// The evidence that does not depend on the original, if the case contains one.
    pub evidence_bits_without_original: Option<f64>,
    /// The recipient, or the text of a message mark.
    pub message: Message,
    /// The release's label. A message mark has none.
    pub release: Option<String>,
    /// Whether the suspect is the recorded copy, byte for byte.
    pub identical: bool,
    /// The fingerprint of the key.
    pub key: String,
    /// The hash of the original that the receipt records.
    pub original_sha256: ModuleHash,
    /// The hash of the copy that the receipt records.
    pub marked_sha256: ModuleHash,
    /// The time at which the receipt provably existed, if the token is trusted.
    #[cfg_attr(feature = "typescript", ts(type = "string | null"))]
    pub sealed_at: Option<Timestamp>,
    /// The result of verifying the seal and its token.
    pub dating: Dating,
}

/// Verifies every member of `case`, and repeats its findings. Its token is trusted only under `roots`.
///
/// # Errors
///
/// Fails if a member is missing, unexpected or inconsistent, if a receipt is not signed by one of `keys`, or if a
/// claimed mark is not found. An untrusted token is not an error: the result then has no date.
pub fn audit(case: &[u8], keys: &[PublicKey], roots: Option<RootCertificates>) -> Result<AuditedCase, CaseError> {
    let members = read_archive(case)?;
    let manifest = Manifest::parse(get_member(&members, MANIFEST_MEMBER)?)?;
    let verification = CaseVerification::new(&manifest, &members, keys)?;
    check_claimed_evidence(&manifest, &verification)?;
    check_hypothesis_count(&manifest, &verification)?;
    reject_unused_members(&members, &verification)?;
    for (path, expected_text) in verification.render_derived_members(&manifest) {
        if get_member(&members, path)? != expected_text.as_bytes() && manifest.is_by_current_version() {
            let reason = format!("its text differs from that derived from {MANIFEST_MEMBER} and the other members");
            return Err(CaseError::invalid_member(path, reason));
        }
    }
    Ok(AuditedCase { manifest, verification, roots, case_hash: ModuleHash::of(case) })
}

fn check_claimed_evidence(manifest: &Manifest, verification: &CaseVerification) -> Result<(), CaseError> {
    for (claimed, finding) in manifest.findings.iter().zip(&verification.findings) {
        let suspect_path = manifest.format_suspect_path(claimed.suspect_index);
        let (claimed_bits, actual_bits) = (claimed.evidence_bits, finding.detection.evidence_bits);
        if !finding.detection.is_found() {
            let reason = format!("the mark that {MANIFEST_MEMBER} claims is not found ({actual_bits} bits)");
            return Err(CaseError::invalid_member(&suspect_path, reason));
        }
        if claimed_bits != actual_bits && manifest.is_by_current_version() {
            let reason = format!("evidence_bits is {claimed_bits}, but {suspect_path} has {actual_bits}");
            return Err(CaseError::invalid_member(MANIFEST_MEMBER, reason));
        }
    }
    Ok(())
}

/// Checks that `marks_tried` is not understated in a way that changes a verdict.
fn check_hypothesis_count(manifest: &Manifest, verification: &CaseVerification) -> Result<(), CaseError> {
    let marks = verification.findings.iter().filter_map(|finding| finding.mark.as_ref());
    let distinct_mark_count = marks.map(|mark| mark.signature).collect::<HashSet<_>>().len();
    let marks_tried = manifest.ledger_counts.marks_tried;
    let reject =
        |reason: String| CaseError::invalid_member(MANIFEST_MEMBER, format!("marks_tried is {marks_tried}, {reason}"));
    if marks_tried < distinct_mark_count {
        return Err(reject(format!("but the case has {distinct_mark_count} distinct marks")));
    }
    verification.check_threshold(manifest).map_err(|error| reject(format!("and {error}")))
}

fn reject_unused_members(members: &Members<'_>, verification: &CaseVerification) -> Result<(), CaseError> {
    let is_expected = |path: &str| {
        verification.used_members.contains(path)
            || [MANIFEST_MEMBER, REPORT_MEMBER, INSTRUCTIONS_MEMBER].contains(&path)
    };
    match members.keys().find(|path| !is_expected(path)) {
        Some(path) => Err(CaseError::invalid_member(path, "no finding uses the member")),
        None => Ok(()),
    }
}

impl AuditedCase {
    /// Builds the report of this audit. `sources` has the file names of the case, the public keys and the roots.
    ///
    /// The owner, reference and location of `metadata` default to those of the case.
    pub fn build_report(&self, sources: &CommandArguments, metadata: ReportMetadata) -> Report<'_> {
        let case_metadata = self.manifest.metadata.clone();
        let metadata = ReportMetadata {
            owner: metadata.owner.or(case_metadata.owner),
            reference: metadata.reference.or(case_metadata.reference),
            found_at: metadata.found_at.or(case_metadata.found_at),
            ..metadata
        };
        self.verification.build_report(&self.manifest, sources, self.roots.as_ref(), metadata)
    }

    /// Returns the values and the text of the report's first page, with the case's own metadata.
    pub fn summarize(&self) -> Audit {
        let report = self.build_report(&CommandArguments::default(), self.manifest.metadata.clone());
        let matches: Vec<AuditMatch> = report.entries.iter().filter_map(AuditMatch::from_entry).collect();
        let version_note = (!self.manifest.is_by_current_version()).then(|| {
            format!(
                "the case states that wasmtint {:?} created it, so its {REPORT_MEMBER}, {INSTRUCTIONS_MEMBER} and \
                 stated evidence were not checked. Rely on this audit alone",
                self.manifest.creator_version
            )
        });
        Audit {
            verdict: Verdict::Found,
            first_match: matches[0].clone(),
            matches,
            marks_tried: self.manifest.ledger_counts.marks_tried,
            sealed_receipts: report.seal.map(|seal| seal.receipt_count),
            case_sha256: self.case_hash,
            headline: report.format_headline(),
            date_warning: report.get_date_warning(),
            facts: report.build_facts(),
            checks: report.evaluate_checks(),
            notes: Vec::from_iter(version_note),
            remedies: Vec::from_iter(
                report.has_unchecked_token().then(|| Remedy::new("check the date", Action::TsaRoot)),
            ),
        }
    }
}

impl AuditMatch {
    fn from_entry(entry: &ReportEntry<'_>) -> Option<Self> {
        let receipt = entry.receipt?;
        Some(Self {
            path: entry.path.into(),
            evidence_bits: entry.get_evidence_bits(),
            evidence_bits_without_original: entry.bits_without_original,
            message: receipt.message().clone(),
            release: receipt.release().map(String::from),
            identical: entry.is_identical,
            key: receipt.public_key().fingerprint(),
            original_sha256: receipt.original_hash(),
            marked_sha256: receipt.marked_hash(),
            sealed_at: entry.dating.trusted_time(),
            dating: entry.dating.clone(),
        })
    }
}
