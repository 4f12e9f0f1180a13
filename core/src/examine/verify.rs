//! `verify` and `extract`: test each item of a suspect file under one key, and report the strongest item.

use wasmtint_engine::align::ConstraintEdge;
use wasmtint_engine::evidence::LogEValue;
use wasmtint_engine::format::LayoutKey;
use wasmtint_engine::format::mixture::MAX_EXTRACTION_CANDIDATES;

use super::analyzed_input::{AnalyzedInput, CombinedDetection};
use super::examiner::WithContent;
use super::file_scan::ScannedItem;
use super::{Claim, ExamineError, ExaminedContent, Examiner, Finding, InputFile, Outcome, ReceiptChecks, formatting};
use crate::record::ModuleHash;
use crate::{Mark, SecretKey};

/// Most unmarked files stay below this evidence. Items below it are ranked by relevance instead.
const NOISE_FLOOR_BITS: f64 = 8.0;
/// The evidence at which `extract` reports that some mark of the key is present. That names no recipient, so the
/// threshold is lower than that of a verdict.
const PRESENCE_THRESHOLD_BITS: f64 = 14.0;

/// The result for one item, before the correction for the number of items.
struct ItemFinding {
    combined: CombinedDetection,
    mark: Option<Mark>,
    constraint_edges: Option<Vec<ConstraintEdge>>,
    is_identical: bool,
    /// The e-value for the presence of any mark of the key.
    presence: LogEValue,
}

/// Orders the items of a file. Fields are compared in declaration order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ItemRank {
    evidence_decibits: u64,
    presence_decibits: u64,
    shared_bytes: Option<usize>,
    is_module: bool,
    size: usize,
}

impl ItemRank {
    fn new(item: &ScannedItem<WithContent<ItemFinding>>) -> Self {
        let WithContent { value: finding, content } = &item.result;
        let quantize = |evidence: LogEValue| match evidence.weighted_by(item.weight).rounded_bits() {
            ..NOISE_FLOOR_BITS => 0,
            bits => (10.0 * bits) as u64,
        };
        Self {
            evidence_decibits: quantize(finding.combined.detection.log2_e_value),
            presence_decibits: quantize(finding.presence),
            shared_bytes: content.as_ref().and_then(ExaminedContent::shared_bytes),
            is_module: item.id.is_module(),
            size: item.size,
        }
    }
}

impl Examiner {
    /// Tests whether `suspect` contains the mark of `claim`. It cannot tell whether that mark is inherited, which takes
    /// the ledger: use [`Examiner::trace`] to attribute a leak.
    ///
    /// # Errors
    ///
    /// [`ExamineError::Unreadable`] if `suspect` has no readable module or memory image, or an original is invalid.
    /// [`ExamineError::OtherOriginal`] if the claim's receipt does not record an original.
    pub fn verify(&self, mut suspect: InputFile<'_>, claim: &Claim) -> Result<Finding, ExamineError> {
        let (candidates, receipt) = (claim.build_candidates(&self.originals)?, claim.given_receipt());
        let finding = self.find_strongest(&mut suspect, &candidates[0].mark.layout_key, |input| {
            let results = candidates.iter().map(|candidate| {
                let is_applicable = |index| candidate.original_index.is_none_or(|expected| expected == index);
                let combined = input.detectors[0].verify(&candidate.mark, is_applicable);
                let blind_evidence =
                    combined.blind_evidence.map(|evidence| evidence.weighted_by(candidate.blind_weight));
                (CombinedDetection { blind_evidence, ..combined.weighted_by(candidate.weight) }, &candidate.mark)
            });
            let is_stronger = |next: &CombinedDetection, best: &CombinedDetection| {
                next.detection.is_found() && next.detection.log2_e_value > best.detection.log2_e_value
            };
            let (combined, mark) = results
                .reduce(|best, next| if is_stronger(&next.0, &best.0) { next } else { best })
                .expect("a claim has at least one candidate mark");
            let is_identical = combined.detection.is_found()
                && receipt.is_some_and(|receipt| receipt.has_copy_hash(ModuleHash::of(input.bytes)));
            let combined = combined.correct_for(claim.hypothesis_count);
            ItemFinding { is_identical, ..self.build_item_finding(input, combined, Some(mark.clone())) }
        })?;
        Ok(Finding {
            sought: Some(finding.mark.as_ref().map_or(claim.claimed_message(), Mark::message).clone()),
            release: receipt.and_then(|receipt| receipt.release()).map(String::from),
            key: Some(claim.public_key().fingerprint()),
            receipt: receipt.map(|_| ReceiptChecks { signature_valid: true, expected_key: true }),
            given_receipt: receipt.cloned(),
            ..finding
        })
    }

    /// Searches `suspect` for any message mark of `key`, and decodes its message.
    ///
    /// # Errors
    ///
    /// [`ExamineError::Unreadable`] if `suspect` has no readable module or memory image, or an original is invalid.
    pub fn extract(&self, mut suspect: InputFile<'_>, key: &SecretKey) -> Result<Finding, ExamineError> {
        let finding = self.find_strongest(&mut suspect, &key.layout_key(), |input| {
            let detectors = &input.detectors[0];
            let informed = detectors.informed.iter().map(|detector| detector.extract(key)).enumerate();
            let mut combined = CombinedDetection::new(detectors.blind.extract(key), informed);
            let detector_count = 1 + detectors.informed.len();
            let Some(mark) = combined.detection.message.as_ref().map(|message| key.sign(message)) else {
                let presence = (detectors.informed.iter().chain([&detectors.blind]))
                    .map(|detector| detector.test_presence().correct_for(detector_count))
                    .reduce(LogEValue::sum_with)
                    .unwrap_or_default();
                return ItemFinding { presence, ..self.build_item_finding(input, combined, None) };
            };
            // The blind detector may confirm a message that it cannot decode. That message could have been any
            // candidate of any detector, and the correction covers them all.
            if combined.blind_evidence.is_some_and(|evidence| !evidence.is_significant()) {
                let evidence = detectors.blind.verify(&mark).log2_e_value;
                combined.blind_evidence = Some(evidence.correct_for(detector_count * MAX_EXTRACTION_CANDIDATES));
            }
            self.build_item_finding(input, combined, Some(mark))
        })?;
        Ok(Finding { key: Some(key.public_key().fingerprint()), ..finding })
    }

    fn build_item_finding(
        &self,
        input: &AnalyzedInput<'_>,
        combined: CombinedDetection,
        mark: Option<Mark>,
    ) -> ItemFinding {
        let constraint_edges = self.recovers_edges.then(|| match (combined.original_index, &mark) {
            (Some(index), Some(mark)) if combined.detection.is_found() => input.recover_constraint_edges(index, mark),
            _ => Vec::new(),
        });
        ItemFinding { combined, mark, constraint_edges, is_identical: false, presence: LogEValue::default() }
    }

    fn find_strongest(
        &self,
        suspect: &mut InputFile<'_>,
        layout_key: &LayoutKey,
        detect: impl Fn(&AnalyzedInput<'_>) -> ItemFinding + Sync,
    ) -> Result<Finding, ExamineError> {
        let mut scan = self.scan_file(suspect, &[layout_key], detect)?;
        scan.items.retain(|item| !item.is_undecodable || item.result.value.combined.detection.is_found());
        let Some(best_index) = (0..scan.items.len()).rev().max_by_key(|&index| ItemRank::new(&scan.items[index]))
        else {
            return Err(scan.into_error(&suspect.file_name));
        };
        let ScannedItem { path, label, id, weight, result: WithContent { value: item, content }, .. } =
            scan.items.swap_remove(best_index);
        let CombinedDetection { detection, blind_evidence, .. } = item.combined.weighted_by(weight);
        let is_found = detection.is_found();
        let is_key_present = !is_found && item.presence.weighted_by(weight).rounded_bits() >= PRESENCE_THRESHOLD_BITS;
        Ok(Finding {
            outcome: Outcome::from_search(is_found, scan.has_module_or_memory && scan.unread.is_empty()),
            detection,
            path,
            module: id,
            module_count: scan.module_count,
            sought: None,
            release: None,
            identical: item.is_identical && is_found,
            key_present: is_key_present,
            key: None,
            receipt: None,
            evidence_bits_without_original: blind_evidence.map(LogEValue::rounded_bits),
            constraint_edges: item.constraint_edges,
            unread: scan.unread,
            remarks: scan.remarks,
            inputs: self.collect_input_metadata(suspect)?,
            content,
            mark: item.mark,
            given_receipt: None,
            label: if is_found || is_key_present {
                label
            } else {
                formatting::display_file_name(&suspect.file_name).into()
            },
        })
    }
}
