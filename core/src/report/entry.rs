//! One result in a report, in a form that is independent of the kind of examination.

use std::collections::BTreeMap;

use wasmtint_engine::align::Comparison;
use wasmtint_engine::module::Module;

use super::dating::Dating;
use crate::examine::{ExaminedContent, FileMetadata, Finding, InputMetadata, Match, TracedModule};
use crate::record::Receipt;
use crate::{Detection, Mark};

/// The examination results lack the data that a report shows.
#[derive(Debug, thiserror::Error)]
#[error("cannot write a report: no file was read, or the examiner was not configured to retain report data")]
pub struct MissingReportData;

/// One module of a suspect, and at most one mark.
pub(crate) struct ReportEntry<'a> {
    pub suspect: &'a FileMetadata,
    /// The module's path, which starts with that of the suspect.
    pub path: &'a str,
    pub content: Option<&'a ExaminedContent>,
    /// The original that shares the most code with the module.
    pub compared_original: Option<&'a FileMetadata>,
    pub comparison: Option<&'a Comparison>,
    /// The fraction of the module's code that comes from `compared_original`.
    pub suspect_fraction: Option<f64>,
    /// `None` if no single mark was tested or detected.
    pub mark: Option<Mark>,
    pub detection: Option<&'a Detection>,
    pub receipt: Option<&'a Receipt>,
    pub key_fingerprint: Option<String>,
    /// Whether the module is the recorded copy, byte for byte.
    pub is_identical: bool,
    /// The original with which the mark was detected. It may differ from `compared_original`.
    pub used_original: Option<&'a FileMetadata>,
    pub bits_without_original: Option<f64>,
    pub dating: Dating,
}

impl<'a> ReportEntry<'a> {
    pub(super) fn without_mark(inputs: &'a InputMetadata, path: &'a str, content: Option<&'a ExaminedContent>) -> Self {
        Self {
            suspect: &inputs.suspect,
            path,
            content,
            compared_original: content.and_then(|content| inputs.originals.get(content.original_index?)),
            comparison: content.and_then(|content| content.comparison.as_ref()),
            suspect_fraction: None,
            mark: None,
            detection: None,
            receipt: None,
            key_fingerprint: None,
            is_identical: false,
            used_original: None,
            bits_without_original: None,
            dating: Dating::NoSeal,
        }
    }

    pub fn from_finding(finding: &'a Finding) -> Result<Self, MissingReportData> {
        let inputs = finding.inputs.as_ref().ok_or(MissingReportData)?;
        let entry = Self {
            mark: finding.mark.clone(),
            detection: Some(&finding.detection),
            receipt: finding.given_receipt.as_ref(),
            key_fingerprint: finding.key.clone(),
            is_identical: finding.identical,
            bits_without_original: finding.evidence_bits_without_original,
            ..Self::without_mark(inputs, &finding.label, finding.content.as_ref())
        };
        Ok(entry.resolve_original(inputs))
    }

    pub(super) fn from_match(inputs: &'a InputMetadata, module: &'a TracedModule, detected: &'a Match) -> Self {
        let entry = Self {
            mark: Some(detected.receipt.mark()),
            detection: Some(&detected.detection),
            receipt: Some(&detected.receipt),
            key_fingerprint: Some(detected.receipt.public_key().fingerprint()),
            is_identical: detected.identical,
            bits_without_original: detected.evidence_bits_without_original,
            ..Self::without_mark(inputs, &module.label, module.content.as_ref())
        };
        entry.resolve_original(inputs)
    }

    /// Sets `used_original` and `suspect_fraction`.
    fn resolve_original(self, inputs: &'a InputMetadata) -> Self {
        let is_original_of_mark = |original: &&FileMetadata| {
            inputs.originals.len() == 1
                || self.receipt.is_some_and(|receipt| receipt.has_original_hash(original.sha256))
                || self.mark.as_ref().and_then(Mark::release) == Some(original.sha256)
        };
        let used_original = self.bits_without_original.and(inputs.originals.iter().find(is_original_of_mark));
        Self { used_original, suspect_fraction: self.compute_suspect_fraction(), ..self }
    }

    fn compute_suspect_fraction(&self) -> Option<f64> {
        let (comparison, module) = (self.comparison?, self.parse_module()?);
        let matched_function_sizes: BTreeMap<_, _> =
            comparison.functions.iter().map(|pair| (pair.suspect.position, pair.suspect.bytes)).collect();
        // A large function may contain only a little of the original, and a small one may be the remainder of a large one.
        let shared_bytes = comparison.shared_bytes.min(matched_function_sizes.values().sum());
        Some(shared_bytes as f64 / module.code_bytes().max(1) as f64)
    }

    /// Parses the examined content if it is a module, with error recovery.
    pub(super) fn parse_module(&self) -> Option<Module<'a>> {
        let bytes = &self.content.filter(|content| content.is_module)?.bytes;
        Module::parse(bytes).or_else(|_| Module::parse_with_recovery(bytes).map(|(module, _)| module)).ok()
    }

    pub fn get_evidence_bits(&self) -> f64 {
        self.detection.map_or(0.0, |detection| detection.evidence_bits)
    }

    pub fn is_found(&self) -> bool {
        self.detection.is_some_and(Detection::is_found)
    }

    /// Returns the fraction of the original's code that is in the module.
    pub(super) fn get_original_fraction(&self) -> Option<f64> {
        self.comparison.map(|comparison| comparison.shared)
    }
}
