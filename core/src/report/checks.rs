//! The checks of a claim: questions that an opposing expert would ask, each with its answer.

use serde::Serialize;

use super::dating::Dating;
use super::entry::ReportEntry;
use super::model::{ExaminationKind, Report};
use crate::examine::formatting::{format_bits, format_percent, format_quantity};
use crate::{DETECTION_THRESHOLD_BITS, Mark};

/// The log2 e-value that a brute-force search over keys cannot reach.
const KEY_SEARCH_BOUND_BITS: f64 = 128.0;
/// The fraction of its code that each of two programs must share with the other for them to count as the same program.
const MIN_SAME_PROGRAM_FRACTION: f64 = 0.5;
/// Almost any program shares less than this fraction of a suspect's code.
const MIN_SIGNIFICANT_FRACTION: f64 = 0.01;

/// The result of a check, ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    /// The check fails.
    No,
    /// The inputs do not suffice for the check.
    NotChecked,
    /// The check passes for a part of the program.
    InPart,
    /// The check passes.
    Yes,
}

impl From<bool> for Answer {
    fn from(passes: bool) -> Self {
        if passes { Self::Yes } else { Self::No }
    }
}

impl std::fmt::Display for Answer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(match self {
            Self::No => "No",
            Self::NotChecked => "Not checked",
            Self::InPart => "In part",
            Self::Yes => "Yes",
        })
    }
}

/// One question about a claim, and its answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Check {
    /// The question, phrased so that "Yes" supports the claim.
    pub question: &'static str,
    /// The worst answer over all marks of the report.
    pub answer: Answer,
    /// The explanation of that answer.
    pub note: String,
}

/// The result of one check for one entry.
pub(super) struct CheckResult {
    pub answer: Answer,
    note: String,
}

impl CheckResult {
    fn new(answer: impl Into<Answer>, note: impl Into<String>) -> Self {
        Self { answer: answer.into(), note: note.into() }
    }
}

/// Evaluates one check for one entry. Returns `None` if the check does not apply.
type CheckFunction = fn(&Report<'_>, &ReportEntry<'_>) -> Option<CheckResult>;

const CHECKS: [(&str, CheckFunction); 9] = [
    ("Is the claim dated?", |report, entry| Some(check_date(entry, report.kind))),
    ("Is it tied to this program?", |_, entry| entry.is_found().then(|| check_program_binding(entry))),
    ("Is the signature valid?", |_, entry| check_signature(entry)),
    ("Is it the expected key?", check_expected_key),
    ("Is chance ruled out?", check_threshold),
    ("Is a lucky key ruled out?", check_key_search_bound),
    ("Also without the original?", check_key_search_bound_without_original),
    ("Is the ledger's size allowed for?", check_seal_correction),
    ("Was everything examined?", |report, _| {
        (!report.is_complete()).then(|| CheckResult::new(false, "What was not read, or not tried, is listed above."))
    }),
];

impl Report<'_> {
    /// Evaluates the checks that apply to the report.
    pub fn evaluate_checks(&self) -> Vec<Check> {
        let evaluate = |(question, check): (&'static str, CheckFunction)| {
            let results = self.entries.iter().filter_map(|entry| check(self, entry));
            let CheckResult { answer, note } = results.min_by_key(|result| result.answer)?;
            Some(Check { question, answer, note })
        };
        CHECKS.into_iter().filter_map(evaluate).collect()
    }

    /// Returns the further Bonferroni correction, rounded up to whole bits, that applies if the hypothesis count is the
    /// seal's receipt count instead of `marks_tried`.
    pub(crate) fn compute_seal_correction_bits(&self, entry: &ReportEntry<'_>) -> f64 {
        match (self.seal, self.ledger_counts) {
            (Some(seal), Some(counts)) if entry.dating.is_sealed() => {
                let ratio = seal.receipt_count.div_ceil(counts.marks_tried.max(1));
                f64::from(ratio.checked_next_power_of_two().map_or(usize::BITS, usize::ilog2))
            }
            _ => 0.0,
        }
    }
}

pub(super) fn check_date(entry: &ReportEntry<'_>, kind: ExaminationKind) -> CheckResult {
    match entry.dating {
        Dating::Trusted { .. } => CheckResult::new(true, "Of two claims to one program, look for the older."),
        Dating::Unchecked(_) => CheckResult::new(Answer::NotChecked, "That needs the authority's root certificate."),
        _ if kind == ExaminationKind::Comparison => {
            CheckResult::new(false, "Ask for a dated record of the original's SHA-256.")
        }
        _ => CheckResult::new(false, "Ask the claimant for a case with a seal and a time stamp."),
    }
}

/// Checks that the mark was issued for this program. A key's holder can embed any of its marks in any program, including
/// a mark that was sealed long ago for another.
pub(super) fn check_program_binding(entry: &ReportEntry<'_>) -> CheckResult {
    if entry.is_identical {
        return CheckResult::new(true, "The receipt records the SHA-256 of this very copy.");
    }
    if entry.receipt.is_none() && !entry.mark.as_ref().is_some_and(Mark::is_copy) {
        return CheckResult::new(Answer::NotChecked, "A message names no program. Ask for a receipt and the original.");
    }
    let fractions = entry.get_original_fraction().zip(entry.suspect_fraction);
    let Some((original_fraction, suspect_fraction)) =
        fractions.filter(|_| entry.used_original == entry.compared_original)
    else {
        let note = "A key's holder can put an old mark into any program. Ask for the original.";
        return CheckResult::new(Answer::NotChecked, note);
    };
    // An original that is only a common library is contained in many programs, so both fractions matter.
    let answer = match (original_fraction >= MIN_SAME_PROGRAM_FRACTION, suspect_fraction >= MIN_SAME_PROGRAM_FRACTION) {
        (true, true) => Answer::Yes,
        (true, false) if suspect_fraction >= MIN_SIGNIFICANT_FRACTION => Answer::InPart,
        (false, true) => Answer::InPart,
        _ => Answer::No,
    };
    CheckResult::new(
        answer,
        format!("The signed original accounts for {} of this code.", format_percent(suspect_fraction)),
    )
}

fn check_signature(entry: &ReportEntry<'_>) -> Option<CheckResult> {
    let is_valid = entry.mark.as_ref()?.is_signed_by(&entry.receipt?.public_key());
    Some(CheckResult::new(is_valid, "The key above signed the mark and its receipt."))
}

fn check_expected_key(report: &Report<'_>, entry: &ReportEntry<'_>) -> Option<CheckResult> {
    entry.key_fingerprint.as_ref()?;
    Some(if report.kind == ExaminationKind::SecretKey {
        let note = "The examiner held the secret key. Compare it with one that the owner published.";
        CheckResult::new(Answer::NotChecked, note)
    } else {
        CheckResult::new(true, "The examiner gave it. Confirm that it is the owner's.")
    })
}

fn check_threshold(report: &Report<'_>, entry: &ReportEntry<'_>) -> Option<CheckResult> {
    let note = format!("A mark counts as found from {DETECTION_THRESHOLD_BITS} bits.");
    let is_applicable = report.kind != ExaminationKind::Comparison && !report.is_unresolved();
    is_applicable.then(|| CheckResult::new(entry.is_found(), note))
}

fn check_key_search_bound(report: &Report<'_>, entry: &ReportEntry<'_>) -> Option<CheckResult> {
    let corrected_bits = entry.get_evidence_bits() - report.compute_seal_correction_bits(entry);
    let note = format!("Trying many keys gains some bits, but never {KEY_SEARCH_BOUND_BITS}.");
    entry.is_found().then(|| CheckResult::new(corrected_bits >= KEY_SEARCH_BOUND_BITS, note))
}

fn check_key_search_bound_without_original(report: &Report<'_>, entry: &ReportEntry<'_>) -> Option<CheckResult> {
    let corrected_bits = entry.bits_without_original? - report.compute_seal_correction_bits(entry);
    let note = "The same test, in case the original was made to fit.";
    entry.is_found().then(|| CheckResult::new(corrected_bits >= KEY_SEARCH_BOUND_BITS, note))
}

fn check_seal_correction(report: &Report<'_>, entry: &ReportEntry<'_>) -> Option<CheckResult> {
    if report.kind != ExaminationKind::Case {
        return None;
    }
    let Some(seal) = report.seal.filter(|_| entry.dating.is_sealed()) else {
        let note = "Each mark tried is one more chance of a false match. Without a seal, their number is only claimed.";
        return Some(CheckResult::new(Answer::NotChecked, note));
    };
    let (receipts, correction_bits) =
        (format_quantity(seal.receipt_count, "receipt"), report.compute_seal_correction_bits(entry));
    let note = if correction_bits > 0.0 {
        format!(
            "The seal covers {receipts}. Correcting for all of them costs at most {} more.",
            format_bits(correction_bits)
        )
    } else {
        format!("The evidence is corrected for each of the seal's {receipts}.")
    };
    Some(CheckResult::new(entry.get_evidence_bits() - correction_bits >= DETECTION_THRESHOLD_BITS, note))
}
