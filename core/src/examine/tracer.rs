//! Indexes the distinct marks of a ledger by layout key, and records the lines that cannot be tested.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;
use wasmtint_engine::data::MemoryImage;
use wasmtint_engine::detect::Detector;
use wasmtint_engine::evidence::SiteTable;
use wasmtint_engine::format::compute_fingerprint;

use super::SkippedLines;
use crate::record::ledger::LedgerLine;
use crate::record::{InvalidLine, Ledger, LedgerError, ModuleHash, Receipt, ReceiptError};
use crate::{Mark, PublicKey};

/// The corrected evidence at which a release is considered to contain a recipient's copy. It is far below the detection
/// threshold, because an optimizer or an original can raise the evidence later. The false-positive rate is 2^-16.
const WEAK_MATCH_BITS: f64 = 16.0;

/// The distinct marks that a ledger records for the expected keys.
pub struct Tracer {
    /// Stably sorted by layout key and mark signature.
    pub(super) lines: Vec<LedgerLine>,
    pub(super) marks: Vec<Mark>,
    /// The index range in `marks` of each layout key.
    pub(super) layout_ranges: Vec<Range<usize>>,
    /// The lines of `marks[i]` are `lines[line_starts[i]..line_starts[i + 1]]`.
    line_starts: Vec<usize>,
    /// The lines that are rejected without verifying every signature.
    skipped_lines: Vec<SkippedLines>,
    /// The incomplete last line of an interrupted `stamp`, for which no copy was written.
    pub(super) torn_line: Option<InvalidLine>,
    /// The cached result of [`Self::verify_all_lines`].
    invalid_lines: OnceLock<Vec<InvalidLine>>,
}

impl Tracer {
    /// Indexes the lines of `ledger` that name one of `keys`. A line's signatures are verified only when its mark is
    /// detected, or when no recipient is named.
    ///
    /// # Errors
    ///
    /// Fails if `ledger` is empty, or has no valid line for any of `keys`.
    pub fn new(ledger: Ledger, keys: &[PublicKey]) -> Result<Self, LedgerError> {
        let Ledger { mut lines, invalid_lines: mut malformed_lines } = ledger;
        let first_key = lines.first().ok_or(LedgerError::Empty)?.fields.public_key;
        let has_other_key =
            |line: &mut LedgerLine| keys.iter().all(|key| *key.0.as_bytes() != line.fields.public_key.0);
        let other_key_lines: Vec<_> =
            lines.extract_if(.., has_other_key).map(|line| (line.number, line.fields.public_key.0)).collect();
        if lines.is_empty() {
            return Err(LedgerError::OtherKey(compute_fingerprint(&first_key.0)));
        }
        let invalid_lines = remove_invalid_layout_keys(&mut lines);
        if lines.is_empty() {
            return Err(LedgerError::Unusable(invalid_lines[0].clone()));
        }
        let torn_line = malformed_lines.pop_if(|line| line.is_torn());
        let mut skipped_lines = SkippedLines::from_errors(malformed_lines.iter().chain(&invalid_lines));
        skipped_lines.extend(SkippedLines::group_by_cause(other_key_lines.into_iter(), |key| {
            format!("the receipt is signed by another key, {}, which was not given", compute_fingerprint(key))
        }));

        let mark_id = |line: &LedgerLine| (line.fields.layout_key, line.fields.signature);
        lines.sort_by_cached_key(mark_id);
        let starts_mark = |&index: &usize| index == 0 || mark_id(&lines[index - 1]) != mark_id(&lines[index]);
        let mut line_starts: Vec<usize> = (0..lines.len()).filter(starts_mark).collect();
        let marks: Vec<Mark> = line_starts.iter().map(|&start| lines[start].fields.to_mark()).collect();
        line_starts.push(lines.len());
        let mut end = 0;
        let layout_ranges = (marks.chunk_by(|left, right| left.layout_key == right.layout_key))
            .map(|group| {
                end += group.len();
                end - group.len()..end
            })
            .collect();
        Ok(Self { lines, marks, layout_ranges, line_starts, skipped_lines, torn_line, invalid_lines: OnceLock::new() })
    }

    /// The number of marks that are tested. A recipient of several releases has one copy mark for each release, or one
    /// message mark for all.
    pub fn mark_count(&self) -> usize {
        self.marks.len()
    }

    /// Returns a receipt for each mark that reaches [`WEAK_MATCH_BITS`] in `module`, whose sites are `site_table`.
    /// Copies made from `module` would inherit those marks.
    pub(crate) fn find_weak_matches(&self, site_table: &SiteTable, module: &[u8]) -> Vec<Receipt> {
        let (memory, hypothesis_count) = (MemoryImage::from_module(module), self.mark_count());
        let mut receipts = Vec::new();
        for range in &self.layout_ranges {
            let marks = &self.marks[range.clone()];
            let detector = Detector::new(site_table, &memory, &marks[0].layout_key);
            for index in detector.prefilter(marks, hypothesis_count, WEAK_MATCH_BITS, || true) {
                if detector.verify(&marks[index]).log2_e_value.correct_for(hypothesis_count).rounded_bits()
                    >= WEAK_MATCH_BITS
                {
                    receipts
                        .extend(self.get_lines(range.start + index).iter().find_map(|line| line.authenticate().ok()));
                }
            }
        }
        receipts
    }

    /// Returns the lines that record the mark at `mark_index`. Their signatures have not been verified.
    pub(super) fn get_lines(&self, mark_index: usize) -> &[LedgerLine] {
        &self.lines[self.line_starts[mark_index]..self.line_starts[mark_index + 1]]
    }

    /// Whether an authentic line records an issued copy with this `hash`.
    pub(super) fn records_copy(&self, hash: ModuleHash) -> bool {
        self.lines.iter().any(|line| line.fields.has_copy_hash(hash) && line.authenticate().is_ok())
    }

    /// Whether an authentic line records an unmarked release with this `hash`.
    pub(super) fn records_original(&self, hash: ModuleHash) -> bool {
        self.lines.iter().any(|line| line.fields.has_original_hash(hash) && line.authenticate().is_ok())
    }

    /// Returns every line that is known not to have been tested. A line whose mark is corrupted matches nothing, so if no
    /// recipient is named, all signatures are verified. Otherwise only `detected_invalid_lines` are added.
    pub(super) fn collect_skipped_lines(
        &self,
        has_match: bool,
        detected_invalid_lines: &[SkippedLines],
    ) -> Vec<SkippedLines> {
        let invalid_lines =
            if has_match { detected_invalid_lines } else { &SkippedLines::from_errors(self.verify_all_lines().iter()) };
        let lines = (self.skipped_lines.iter().chain(invalid_lines))
            .flat_map(|group| group.lines.iter().map(|&line_number| (line_number, &group.reason)));
        SkippedLines::group_by_cause(lines, |reason| (*reason).clone())
    }

    fn verify_all_lines(&self) -> &[InvalidLine] {
        // Blocking in `get_or_init` while another thread uses the thread pool could deadlock.
        self.invalid_lines.get().unwrap_or_else(|| {
            let invalid_lines = self.lines.par_iter().filter_map(|line| line.authenticate().err()).collect();
            self.invalid_lines.get_or_init(|| invalid_lines)
        })
    }
}

/// Removes and returns the lines whose layout key differs from that of the first authentic line of the same public key.
/// Each additional layout key would cost another pass over the suspect.
fn remove_invalid_layout_keys(lines: &mut Vec<LedgerLine>) -> Vec<InvalidLine> {
    let mut layout_keys = HashMap::new();
    let is_invalid = |line: &mut LedgerLine| match layout_keys.get(&line.fields.public_key) {
        Some(layout_key) => *layout_key != line.fields.layout_key,
        None => {
            line.authenticate().map(|_| layout_keys.insert(line.fields.public_key, line.fields.layout_key)).is_err()
        }
    };
    lines
        .extract_if(.., is_invalid)
        .map(|line| InvalidLine { line_number: line.number, error: ReceiptError::Signature })
        .collect()
}

impl SkippedLines {
    pub(super) fn from_errors<'a>(errors: impl Iterator<Item = &'a InvalidLine>) -> Vec<Self> {
        Self::group_by_cause(errors.map(|invalid| (invalid.line_number, invalid.error.to_string())), String::clone)
    }

    /// Groups and deduplicates pairs of line number and cause. The groups are ordered by their first line.
    fn group_by_cause<Cause: Ord>(
        lines: impl Iterator<Item = (usize, Cause)>,
        describe_cause: impl Fn(&Cause) -> String,
    ) -> Vec<Self> {
        let mut lines: Vec<(Cause, usize)> = lines.map(|(line_number, cause)| (cause, line_number)).collect();
        lines.sort_unstable();
        lines.dedup();
        let build_group = |group: &[(Cause, usize)]| Self {
            lines: group.iter().map(|&(_, line_number)| line_number).collect(),
            reason: describe_cause(&group[0].0),
        };
        let mut groups: Vec<Self> = lines.chunk_by(|left, right| left.0 == right.0).map(build_group).collect();
        groups.sort_by_key(|group| group.lines[0]);
        groups
    }
}
