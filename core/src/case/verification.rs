//! Verifies the members of a case, and repeats its findings. Building and auditing share this code, so they agree.

use std::collections::BTreeSet;

use askama::Template;

use super::archive::{Members, get_member};
use super::directory_archive::unpack_directory;
use super::error::CaseError;
use super::manifest::{
    ClaimedFinding, INSTRUCTIONS_MEMBER, MANIFEST_MEMBER, Manifest, REPORT_MEMBER, SEAL_MEMBER, TOKEN_MEMBER,
    format_receipt_path,
};
use super::seal::Seal;
use super::sealed_ledger::TimestampedSeal;
use super::token::{RootCertificates, Token};
use crate::examine::{Claim, ExamineError, Examiner, Finding, InputFile};
use crate::record::Receipt;
use crate::report::entry::ReportEntry;
use crate::report::model::ExaminationKind;
use crate::report::shell_command::ShellCommand;
use crate::report::text::{escape_invisible, render_template};
use crate::report::{CommandArguments, Report, ReportMetadata};
use crate::{DETECTION_THRESHOLD_BITS, PublicKey};

/// The findings that the members of a case support.
pub(super) struct CaseVerification {
    /// One for each finding of the manifest, in order.
    pub findings: Vec<Finding>,
    timestamped_seal: Option<TimestampedSeal>,
    /// The receipts that have a valid inclusion proof.
    sealed_receipts: Vec<Receipt>,
    /// The paths of the members that were read.
    pub used_members: BTreeSet<String>,
}

#[derive(Template)]
#[template(path = "case.txt")]
struct InstructionsTemplate<'a> {
    command: String,
    members: &'a BTreeSet<String>,
}

/// Reads the members that a manifest refers to, and records which.
struct MemberReader<'a> {
    manifest: &'a Manifest,
    members: &'a Members<'a>,
    used_members: BTreeSet<String>,
}

impl<'a> MemberReader<'a> {
    fn read_member(&mut self, path: &str) -> Result<&'a [u8], CaseError> {
        self.used_members.insert(path.into());
        get_member(self.members, path)
    }

    fn parse_member<T, E: ToString>(&mut self, path: &str, parse: fn(&[u8]) -> Result<T, E>) -> Result<T, CaseError> {
        parse(self.read_member(path)?).map_err(|error| CaseError::invalid_member(path, error))
    }

    fn read_seal(&mut self) -> Result<TimestampedSeal, CaseError> {
        let seal = self.parse_member(SEAL_MEMBER, Seal::parse)?;
        let has_token = self.members.contains_key(TOKEN_MEMBER);
        let token = has_token.then(|| self.parse_member(TOKEN_MEMBER, Token::parse)).transpose()?;
        TimestampedSeal::new(seal, token).map_err(|error| CaseError::invalid_member(TOKEN_MEMBER, error))
    }

    /// Reads the receipt of `finding`, and verifies its inclusion proof, if any.
    fn read_receipt(&mut self, finding: &ClaimedFinding, seal: Option<&Seal>) -> Result<Receipt, CaseError> {
        let path = format_receipt_path(finding.receipt_index);
        let receipt = self.parse_member(&path, Receipt::parse)?;
        if finding.inclusion_proof.as_ref().zip(seal).is_some_and(|(proof, seal)| !proof.is_valid_for(&receipt, seal)) {
            let reason = format!("its inclusion proof in {MANIFEST_MEMBER} does not match the root of {SEAL_MEMBER}");
            return Err(CaseError::invalid_member(&path, reason));
        }
        Ok(receipt)
    }

    fn add_original(&mut self, examiner: Examiner, index: usize) -> Result<Examiner, CaseError> {
        let path = self.manifest.format_original_path(index);
        let examiner = match self.manifest.get_directory_name(index) {
            Some(directory) => examiner.with_original_directory(directory, self.parse_member(&path, unpack_directory)?),
            None => examiner.with_original(&self.manifest.originals[index], self.read_member(&path)?.into()),
        };
        examiner.map_err(|error| CaseError::invalid_member(&path, error))
    }

    fn repeat_finding(&mut self, finding: &ClaimedFinding, claim: &Claim) -> Result<Finding, CaseError> {
        let mut examiner = Examiner::default().with_report_data();
        if let Some(index) = finding.original_index {
            examiner = self.add_original(examiner, index)?;
        }
        let suspect_path = self.manifest.format_suspect_path(finding.suspect_index);
        let suspect = InputFile::new(&self.manifest.suspects[finding.suspect_index], self.read_member(&suspect_path)?);
        examiner.verify(suspect, claim).map_err(|error| match (&error, finding.original_index) {
            (ExamineError::OtherOriginal { cause, .. }, Some(index)) => {
                CaseError::invalid_member(&self.manifest.format_original_path(index), cause)
            }
            _ => CaseError::invalid_member(&suspect_path, error),
        })
    }
}

impl CaseVerification {
    /// Verifies every record before it examines a suspect. Each receipt must be signed by one of `keys`.
    pub fn new(manifest: &Manifest, members: &Members<'_>, keys: &[PublicKey]) -> Result<Self, CaseError> {
        let mut reader = MemberReader { manifest, members, used_members: BTreeSet::new() };
        let timestamped_seal = manifest.has_inclusion_proof().then(|| reader.read_seal()).transpose()?;
        let (mut claims, mut sealed_receipts) = (Vec::new(), Vec::new());
        for finding in &manifest.findings {
            let receipt =
                reader.read_receipt(finding, timestamped_seal.as_ref().map(|timestamped| &timestamped.seal))?;
            if finding.inclusion_proof.is_some() {
                sealed_receipts.push(receipt.clone());
            }
            let fingerprint = receipt.public_key().fingerprint();
            let claim = receipt.select_key(keys).and_then(|key| Claim::from_receipt(receipt, &key));
            let claim = claim.map_err(|_| CaseError::UnexpectedKey(fingerprint))?;
            claims.push(claim.with_hypothesis_count(manifest.ledger_counts.marks_tried));
        }
        let findings = (manifest.findings.iter().zip(&claims))
            .map(|(finding, claim)| reader.repeat_finding(finding, claim))
            .collect::<Result<_, _>>()?;
        Ok(Self { findings, timestamped_seal, sealed_receipts, used_members: reader.used_members })
    }

    /// Builds the report, whose command uses the file names in `sources`.
    pub fn build_report(
        &self,
        manifest: &Manifest,
        sources: &CommandArguments,
        roots: Option<&RootCertificates>,
        metadata: ReportMetadata,
    ) -> Report<'_> {
        let entries: Vec<_> =
            self.findings.iter().filter_map(|finding| ReportEntry::from_finding(finding).ok()).collect();
        let mut report = Report::new(ExaminationKind::Case, metadata, entries);
        report.commands = vec![build_audit_command(sources)];
        report.ledger_counts = Some(manifest.ledger_counts);
        for unread in self.findings.iter().flat_map(|finding| &finding.unread) {
            if !report.unread_inputs.contains(&unread) {
                report.unread_inputs.push(unread);
            }
        }
        if let Some(timestamped_seal) = &self.timestamped_seal {
            timestamped_seal.date_report(&mut report, roots, |receipt| self.sealed_receipts.contains(receipt));
        }
        report
    }

    /// Checks that every mark reaches the threshold, also after the Bonferroni correction for all sealed receipts.
    pub fn check_threshold(&self, manifest: &Manifest) -> Result<(), CaseError> {
        let report = self.build_report(manifest, &CommandArguments::default(), None, manifest.metadata.clone());
        let is_below_threshold = |entry: &&ReportEntry<'_>| {
            entry.get_evidence_bits() - report.compute_seal_correction_bits(entry) < DETECTION_THRESHOLD_BITS
        };
        let Some(entry) = report.entries.iter().find(is_below_threshold) else { return Ok(()) };
        let recipient = entry.receipt.map_or("", |receipt| receipt.message().as_str()).into();
        Err(if entry.is_found() {
            CaseError::InsufficientEvidence(recipient)
        } else {
            CaseError::OriginalRequired(recipient)
        })
    }

    /// Renders the members that are derived from the others. They use no root certificate, which is the auditor's choice.
    pub fn render_derived_members(&self, manifest: &Manifest) -> [(&'static str, String); 2] {
        let sources = CommandArguments {
            keys: manifest.key_names.clone(),
            record: Some(manifest.case_name.clone()),
            ..CommandArguments::default()
        };
        let command = escape_invisible(&build_audit_command(&sources).to_string());
        [
            (REPORT_MEMBER, self.build_report(manifest, &sources, None, manifest.metadata.clone()).to_html()),
            (
                INSTRUCTIONS_MEMBER,
                render_template(&InstructionsTemplate { command, members: &self.used_members }) + "\n",
            ),
        ]
    }
}

fn build_audit_command(sources: &CommandArguments) -> ShellCommand {
    let command = sources.record.iter().fold(ShellCommand::new("audit"), |command, case| command.with_file(case));
    command.with_file_options("-K", &sources.keys).with_file_options("--tsa-root", &sources.roots)
}
