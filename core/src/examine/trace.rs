//! Traitor tracing: tests every mark of a ledger against each module of a suspect file.
//!
//! An approximate prefilter selects candidate marks, the exact detector confirms them with a Bonferroni correction for
//! the number of marks, and `attribution` withholds the recipients whose marks may be inherited.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;

use wasmtint_engine::evidence::LogEValue;

use super::analyzed_input::{AnalyzedInput, CombinedDetection, DetectorSet};
use super::attribution::{Attribution, DetectedMark, SuspectIdentity, attribute_marks};
use super::examiner::WithContent;
use super::file_scan::ScannedItem;
use super::original::OriginalRelease;
use super::{ExamineError, Examiner, InputFile, Match, Outcome, SkippedLines, Trace, TracedModule, Tracer};
use crate::record::ledger::LedgerLine;
use crate::record::{InvalidLine, ModuleHash, Receipt};
use crate::{DETECTION_THRESHOLD_BITS, Mark};

/// A mark that was detected in one item, before the correction for the number of items.
struct ItemMatch {
    combined: CombinedDetection,
    receipt: Receipt,
    line_number: usize,
    is_identical: bool,
}

/// The result of tracing one item.
#[derive(Default)]
struct ItemTrace {
    matches: Vec<(ItemMatch, Attribution)>,
    /// Lines whose mark was detected but whose signatures are invalid.
    invalid_lines: Vec<InvalidLine>,
}

/// A mark that passed the exact detector, with its ledger lines.
struct ConfirmedMark<'a> {
    /// The authentic lines or, if there is none, the invalid lines.
    lines: Vec<&'a LedgerLine>,
    /// Absent if no line is authentic.
    item_match: Option<ItemMatch>,
}

impl Examiner {
    /// Names the recipients whose marks `suspect` contains, except those whose marks may be inherited.
    ///
    /// If no recipient is named, every signature in the ledger is verified. To do that only once for many files, use
    /// [`Examiner::trace_in_batch`].
    ///
    /// # Errors
    ///
    /// [`ExamineError::Unreadable`] if an original is invalid. An unreadable suspect is reported in [`Trace::unread`].
    pub fn trace(&self, suspect: InputFile<'_>, tracer: &Tracer) -> Result<Trace, ExamineError> {
        let mut trace = self.trace_in_batch(suspect, tracer)?;
        trace.untried = tracer.collect_skipped_lines(trace.outcome == Outcome::Found, &trace.untried);
        if trace.outcome == Outcome::NotFound && !trace.untried.is_empty() {
            trace.outcome = Outcome::Incomplete;
        }
        trace.remarks.extend(self.describe_ignored_inputs(tracer));
        Ok(trace)
    }

    /// Traces one of many files. The result does not account for skipped ledger lines: add it to a
    /// [`TraceTotals`](super::TraceTotals), which has the verdict for the whole batch.
    ///
    /// # Errors
    ///
    /// As for [`Examiner::trace`].
    pub fn trace_in_batch(&self, mut suspect: InputFile<'_>, tracer: &Tracer) -> Result<Trace, ExamineError> {
        let layout_keys: Vec<_> =
            tracer.layout_ranges.iter().map(|range| &tracer.marks[range.start].layout_key).collect();
        let scan = self.scan_file(&mut suspect, &layout_keys, |input| self.trace_item(input, tracer))?;
        let (mut modules, mut invalid_lines) = (Vec::new(), Vec::new());
        for mut item in scan.items {
            invalid_lines.append(&mut item.result.value.invalid_lines);
            let is_undecodable = item.is_undecodable;
            let module = build_traced_module(item);
            if !is_undecodable || module.has_any_mark() {
                modules.push(module);
            }
        }
        remove_redundant_raw_results(&mut modules, suspect.requires_content);
        let has_match = modules.iter().any(|module| !module.matches.is_empty());
        let outcome = if !has_match && modules.iter().any(|module| module.unresolved > 0) {
            Outcome::Unresolved
        } else {
            Outcome::from_search(has_match, scan.has_module_or_memory && scan.unread.is_empty())
        };
        Ok(Trace {
            outcome,
            modules,
            unread: scan.unread,
            remarks: scan.remarks,
            marks_tried: tracer.mark_count(),
            untried: SkippedLines::from_errors(invalid_lines.iter()),
            inputs: self.collect_input_metadata(&mut suspect)?,
            suspect_name: suspect.file_name,
            has_module_or_memory: scan.has_module_or_memory,
        })
    }

    /// Describes a torn last ledger line, and each original that no line records. Neither leaves a mark untested.
    pub fn describe_ignored_inputs(&self, tracer: &Tracer) -> Vec<String> {
        let unrecorded_originals = (self.originals.iter())
            .filter(|original| !tracer.lines.iter().any(|line| original.is_recorded_by(line)))
            .map(|OriginalRelease { metadata, .. }| {
                format!("no receipt in the ledger names the original {}, so it adds no evidence", metadata.name)
            });
        tracer.torn_line.iter().map(|line| format!("skipped the ledger's {line}")).chain(unrecorded_originals).collect()
    }

    fn trace_item(&self, input: &AnalyzedInput<'_>, tracer: &Tracer) -> ItemTrace {
        let hash = LazyCell::new(|| ModuleHash::of(input.bytes));
        let is_issued_copy = LazyCell::new(|| tracer.records_copy(*hash));
        let (mut confirmed, mut invalid_lines) = (Vec::new(), Vec::new());
        for (mark_range, detectors) in tracer.layout_ranges.iter().zip(&input.detectors) {
            // Only one mark in an issued copy can be attributed, so the prefilter may stop at the first.
            for mark_index in self.prefilter_marks(detectors, tracer, mark_range, || *is_issued_copy) {
                if self.is_detectable(detectors, tracer, mark_index) {
                    confirmed.push(self.confirm_mark(detectors, tracer, mark_index, *hash, &mut invalid_lines));
                }
            }
        }
        if confirmed.is_empty() {
            return ItemTrace::default();
        }
        let suspect = SuspectIdentity {
            hash: *hash,
            is_issued_copy: *is_issued_copy,
            is_unmarked_release: !*is_issued_copy && tracer.records_original(*hash),
        };
        let detected: Vec<_> = (confirmed.iter())
            .map(|mark| DetectedMark {
                lines: mark.lines.clone(),
                receipt: mark.item_match.as_ref().map(|item_match| &item_match.receipt),
            })
            .collect();
        let attributions = attribute_marks(&detected, suspect, &self.originals);
        let matches = confirmed.into_iter().zip(attributions);
        let matches = matches.filter_map(|(mark, attribution)| Some((mark.item_match?, attribution))).collect();
        ItemTrace { matches, invalid_lines }
    }

    /// Returns the indices in `mark_range` of the marks that the blind or an informed detector may find.
    fn prefilter_marks(
        &self,
        detectors: &DetectorSet,
        tracer: &Tracer,
        mark_range: &Range<usize>,
        can_stop_early: impl Fn() -> bool,
    ) -> Vec<usize> {
        let hypothesis_count = tracer.mark_count();
        let offsets = detectors.blind.prefilter(
            &tracer.marks[mark_range.clone()],
            hypothesis_count,
            DETECTION_THRESHOLD_BITS,
            &can_stop_early,
        );
        let mut candidates: Vec<usize> = offsets.into_iter().map(|offset| mark_range.start + offset).collect();
        for (original, detector) in self.originals.iter().zip(&detectors.informed) {
            let mark_indices: Vec<usize> = (mark_range.clone())
                .filter(|&index| tracer.get_lines(index).iter().any(|line| original.is_recorded_by(line)))
                .collect();
            let marks: Vec<&Mark> = mark_indices.iter().map(|&index| &tracer.marks[index]).collect();
            let offsets = detector.prefilter(&marks, hypothesis_count, DETECTION_THRESHOLD_BITS, &can_stop_early);
            candidates.extend(offsets.into_iter().map(|offset| mark_indices[offset]));
        }
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }

    /// Whether any applicable detector finds the mark. This is an upper bound over its receipts, and verifies none.
    fn is_detectable(&self, detectors: &DetectorSet, tracer: &Tracer, mark_index: usize) -> bool {
        let lines = tracer.get_lines(mark_index);
        (self.originals.iter().zip(&detectors.informed))
            .filter(|(original, _)| lines.iter().any(|line| original.is_recorded_by(line)))
            .map(|(_, detector)| detector)
            .chain([&detectors.blind])
            .any(|detector| detector.verify(&tracer.marks[mark_index]).correct_for(tracer.mark_count()).is_found())
    }

    /// Verifies the lines of a detected mark, and computes its evidence for the preferred one. That is the line that
    /// records `suspect_hash`, or else one that records a given original, or else the earliest, which the oldest seal
    /// covers.
    fn confirm_mark<'a>(
        &self,
        detectors: &DetectorSet,
        tracer: &'a Tracer,
        mark_index: usize,
        suspect_hash: ModuleHash,
        invalid_lines: &mut Vec<InvalidLine>,
    ) -> ConfirmedMark<'a> {
        let all_lines = tracer.get_lines(mark_index);
        let authentic: Vec<(&LedgerLine, Receipt)> = (all_lines.iter())
            .filter_map(|line| Some((line, line.authenticate().map_err(|error| invalid_lines.push(error)).ok()?)))
            .collect();
        let lines = authentic.iter().map(|(line, _)| *line).collect();
        let has_original = |line: &LedgerLine| self.originals.iter().any(|original| original.is_recorded_by(line));
        let preferred = (authentic.into_iter())
            .min_by_key(|(line, receipt)| Reverse((receipt.has_copy_hash(suspect_hash), has_original(line))));
        let Some((line, receipt)) = preferred else {
            return ConfirmedMark { lines: all_lines.iter().collect(), item_match: None };
        };
        let combined = detectors.verify(&receipt.mark(), |index| self.originals[index].is_recorded_by(line));
        let item_match = ItemMatch {
            combined: combined.correct_for(tracer.mark_count()),
            is_identical: receipt.has_copy_hash(suspect_hash),
            receipt,
            line_number: line.number,
        };
        ConfirmedMark { lines, item_match: Some(item_match) }
    }
}

/// Applies the item's Bonferroni weight, and keeps the marks that are still significant.
fn build_traced_module(item: ScannedItem<WithContent<ItemTrace>>) -> TracedModule {
    let ScannedItem { path, label, id, weight, result: WithContent { value: item_trace, content }, .. } = item;
    let mut module = TracedModule {
        path,
        module: id,
        matches: Vec::new(),
        inherited: 0,
        unresolved: 0,
        required_originals: Vec::new(),
        content,
        label,
    };
    for (item_match, attribution) in item_trace.matches {
        let Some(found) = item_match.into_match(weight) else { continue };
        match attribution {
            Attribution::Attributed => module.matches.push(found),
            Attribution::Inherited => module.inherited += 1,
            Attribution::Unresolved(originals) => {
                module.unresolved += 1;
                module.required_originals.extend(originals);
            }
        }
    }
    module.matches.sort_by(|left, right| {
        right.evidence_bits.total_cmp(&left.evidence_bits).then(left.line_number.cmp(&right.line_number))
    });
    module.required_originals.sort_by_key(|original| original.sha256.0);
    module.required_originals.dedup_by_key(|original| original.sha256);
    module.required_originals.sort_by(|left, right| left.release.cmp(&right.release));
    module
}

/// A binary file that embeds a module is also scanned as raw bytes, which repeat the module's data marks. The module's
/// attribution takes precedence, because it also accounts for the marks in the code.
fn remove_redundant_raw_results(results: &mut Vec<TracedModule>, requires_content: bool) {
    if requires_content && results.len() == 1 {
        return;
    }
    let modules = || results.iter().filter(|result| result.module.is_module());
    let module_matches: HashSet<(String, usize)> = modules()
        .flat_map(|module| module.matches.iter().map(|found| (module.path.clone(), found.line_number)))
        .collect();
    let paths_with_unattributed_marks: HashSet<String> =
        modules().filter(|module| module.unattributed_count() > 0).map(|module| module.path.clone()).collect();
    results.retain_mut(|result| {
        if result.module.is_module() {
            return true;
        }
        result.matches.retain(|found| !module_matches.contains(&(result.path.clone(), found.line_number)));
        result.has_any_mark() && !paths_with_unattributed_marks.contains(&result.path)
    });
}

impl ItemMatch {
    /// Returns `None` if the mark is no longer significant after applying `weight`.
    fn into_match(self, weight: f64) -> Option<Match> {
        let CombinedDetection { detection, blind_evidence, .. } = self.combined.weighted_by(weight);
        detection.is_found().then(|| Match {
            message: self.receipt.message().clone(),
            evidence_bits: detection.evidence_bits,
            release: self.receipt.release().map(String::from),
            identical: self.is_identical,
            evidence_bits_without_original: blind_evidence.map(LogEValue::rounded_bits),
            receipt: self.receipt,
            line_number: self.line_number,
            detection,
        })
    }
}
