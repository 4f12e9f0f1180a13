//! Builds a case from the report of a trace.

use super::archive::{Members, write_archive};
use super::error::{CaseError, MAX_FINDING_COUNT};
use super::manifest::{
    ClaimedFinding, FORMAT_VERSION, MANIFEST_MEMBER, Manifest, SEAL_MEMBER, TOKEN_MEMBER, format_receipt_path,
};
use super::original::{DisclosedOriginal, disclose_original};
use super::sealed_ledger::{SealedLedger, TimestampedSeal};
use super::verification::CaseVerification;
use crate::contents::Contents;
use crate::examine::FileMetadata;
use crate::record::{ModuleHash, Receipt};
use crate::report::file_names::get_base_name;
use crate::report::{CommandArguments, Report};

/// The findings of a trace, and the files that a third party needs to repeat them.
pub struct Case<'a> {
    report: &'a Report<'a>,
    sealed_ledger: Option<&'a SealedLedger>,
    includes_originals: bool,
}

/// A finished case.
#[non_exhaustive]
pub struct CaseArchive {
    /// The zip archive.
    pub zip: Vec<u8>,
    /// One sentence for each original that the case omits or redacts.
    pub notes: Vec<String>,
}

/// The given files and directories, which are looked up by the hash that they had during the trace.
struct InputIndex<'a>(Vec<(ModuleHash, &'a Contents)>);

impl<'a> InputIndex<'a> {
    fn get_contents(&self, file: &FileMetadata) -> Result<&'a Contents, CaseError> {
        let input = self.0.iter().find(|(hash, _)| *hash == file.sha256);
        input.map(|&(_, contents)| contents).ok_or_else(|| CaseError::InputChanged(file.name.clone()))
    }
}

/// An original that a finding used, and its disclosed form.
type IncludedOriginal<'a> = (&'a FileMetadata, DisclosedOriginal<'a>);

impl<'a> Case<'a> {
    /// Starts the case of every recipient that the `report` of a trace identifies.
    pub fn new(report: &'a Report<'a>, sealed_ledger: Option<&'a SealedLedger>) -> Self {
        Self { report, sealed_ledger, includes_originals: false }
    }

    /// Includes each original that a finding used, with linked modules redacted. Otherwise the case has the evidence
    /// that needs no original.
    #[must_use]
    pub fn with_originals(self) -> Self {
        Self { includes_originals: true, ..self }
    }

    /// Returns the paths of the files and directories that [`Case::to_zip`] needs.
    pub fn list_input_paths(&self) -> Vec<&'a str> {
        let originals = self.list_used_originals().into_iter().filter(|_| self.includes_originals);
        self.list_suspects().into_iter().chain(originals).map(|file| file.name.as_str()).collect()
    }

    /// Builds the archive. `inputs` has the contents of [`Case::list_input_paths`], in any order. For the printed
    /// command, `sources` has the case's own file name as the record, and those of the public keys.
    ///
    /// # Errors
    ///
    /// Fails if there is no finding, if an input is missing or has changed, if the members would not suffice to find a
    /// mark, or if the case exceeds a limit.
    pub fn to_zip(&self, inputs: &[Contents], sources: &CommandArguments) -> Result<CaseArchive, CaseError> {
        if self.report.entries.len() > MAX_FINDING_COUNT {
            return Err(CaseError::TooLarge);
        }
        let inputs = InputIndex(inputs.iter().map(|contents| (contents.compute_hash(), contents)).collect());
        let (receipts, mut notes) = (self.report.list_distinct_receipts(), Vec::new());
        let originals = self.disclose_originals(&inputs, &mut notes)?;
        let has_withheld_original = self.includes_originals && originals.len() < self.list_used_originals().len();
        let mut manifest = self.build_manifest(&receipts, &originals, sources)?;
        let mut members = self.collect_members(&manifest, &receipts, originals, &inputs)?;

        let keys: Vec<_> = receipts.iter().map(|receipt| receipt.public_key()).collect();
        let verification = CaseVerification::new(&manifest, &members, &keys)?;
        verification.check_threshold(&manifest).map_err(|error| match error {
            CaseError::OriginalRequired(recipient) if has_withheld_original => CaseError::OriginalWithheld(recipient),
            error => error,
        })?;
        for (claimed, finding) in manifest.findings.iter_mut().zip(&verification.findings) {
            claimed.evidence_bits = finding.detection.evidence_bits;
        }
        let derived_members = verification.render_derived_members(&manifest);
        for (path, text) in derived_members.into_iter().chain([(MANIFEST_MEMBER, manifest.to_json())]) {
            members.insert(path.into(), text.into_bytes().into());
        }
        Ok(CaseArchive { zip: write_archive(&members)?, notes })
    }

    fn list_suspects(&self) -> Vec<&'a FileMetadata> {
        deduplicate(self.report.entries.iter().map(|entry| entry.suspect))
    }

    fn list_used_originals(&self) -> Vec<&'a FileMetadata> {
        deduplicate(self.report.entries.iter().filter_map(|entry| entry.used_original))
    }

    /// Returns the originals to include, and adds a note for each that is omitted or redacted.
    fn disclose_originals(
        &self,
        inputs: &InputIndex<'a>,
        notes: &mut Vec<String>,
    ) -> Result<Vec<IncludedOriginal<'a>>, CaseError> {
        let mut originals = Vec::new();
        for file in self.list_used_originals() {
            let path = &file.name;
            if !self.includes_originals {
                notes.push(format!("the case omits the original {path}, so its evidence is that without an original"));
                continue;
            }
            let entries = self.report.entries.iter().filter(|entry| entry.used_original == Some(file));
            let receipts: Vec<_> = entries.filter_map(|entry| entry.receipt).collect();
            let Some(disclosed) = disclose_original(get_base_name(path), inputs.get_contents(file)?, &receipts)? else {
                notes.push(format!(
                    "the case omits the original {path}, which has relocations, because the receipt records no \
                     redacted module. Its evidence is that without an original"
                ));
                continue;
            };
            if disclosed.is_redacted {
                notes.push(format!("the case contains only the modules of {path}, without relocations and symbols"));
            }
            originals.push((file, disclosed));
        }
        Ok(originals)
    }

    /// Returns the manifest, in which each finding's evidence is still 0.
    fn build_manifest(
        &self,
        receipts: &[&Receipt],
        originals: &[IncludedOriginal<'_>],
        sources: &CommandArguments,
    ) -> Result<Manifest, CaseError> {
        let suspects = self.list_suspects();
        let findings = self.report.entries.iter().filter(|entry| entry.is_found()).filter_map(|entry| {
            let receipt = entry.receipt?;
            Some(ClaimedFinding {
                suspect_index: suspects.iter().position(|file| *file == entry.suspect)?,
                original_index: originals.iter().position(|(file, _)| Some(*file) == entry.used_original),
                receipt_index: receipts.iter().position(|other| *other == receipt)?,
                evidence_bits: 0.0,
                inclusion_proof: self.sealed_ledger.and_then(|ledger| ledger.build_inclusion_proof(receipt)),
            })
        });
        let findings: Vec<ClaimedFinding> = findings.collect();
        Ok(Manifest {
            format_version: FORMAT_VERSION,
            creator_version: env!("CARGO_PKG_VERSION").into(),
            case_name: get_base_name(sources.record.as_deref().unwrap_or("case.zip")).into(),
            key_names: sources.keys.iter().map(|key| get_base_name(key).into()).collect(),
            metadata: self.report.metadata.clone(),
            ledger_counts: self.report.ledger_counts.filter(|_| !findings.is_empty()).ok_or(CaseError::NoFindings)?,
            suspects: suspects.iter().map(|file| get_base_name(&file.name).into()).collect(),
            originals: originals.iter().map(|(_, disclosed)| disclosed.file_name.clone()).collect(),
            findings,
        })
    }

    /// Returns every member except the manifest and those that are derived from the others.
    fn collect_members(
        &self,
        manifest: &Manifest,
        receipts: &[&Receipt],
        originals: Vec<IncludedOriginal<'a>>,
        inputs: &InputIndex<'a>,
    ) -> Result<Members<'a>, CaseError> {
        let mut members = Members::new();
        for (index, file) in self.list_suspects().into_iter().enumerate() {
            let bytes =
                inputs.get_contents(file)?.as_file().ok_or_else(|| CaseError::InputChanged(file.name.clone()))?;
            members.insert(manifest.format_suspect_path(index), bytes.into());
        }
        for (index, (_, disclosed)) in originals.into_iter().enumerate() {
            members.insert(manifest.format_original_path(index), disclosed.bytes);
        }
        for (index, receipt) in receipts.iter().enumerate() {
            members.insert(format_receipt_path(index), receipt.to_json().into_bytes().into());
        }
        if let Some(sealed_ledger) = self.sealed_ledger.filter(|_| manifest.has_inclusion_proof()) {
            let TimestampedSeal { seal, token } = &sealed_ledger.timestamped_seal;
            members.insert(SEAL_MEMBER.into(), seal.to_json().into_bytes().into());
            members.extend(token.iter().map(|token| (TOKEN_MEMBER.into(), token.as_bytes().into())));
        }
        Ok(members)
    }
}

/// Keeps the first occurrence of each file.
fn deduplicate<'a>(files: impl Iterator<Item = &'a FileMetadata>) -> Vec<&'a FileMetadata> {
    let mut distinct_files = Vec::new();
    for file in files {
        if !distinct_files.contains(&file) {
            distinct_files.push(file);
        }
    }
    distinct_files
}
