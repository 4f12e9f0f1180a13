//! The verdict at the top of a report: the headline, the claim, and the statement or warning about its date.

use super::checks::{Answer, check_date, check_program_binding};
use super::dating::Dating;
use super::entry::ReportEntry;
use super::file_names::get_base_name;
use super::model::{ExaminationKind, Report};
use super::text::format_time;
use crate::Mark;
use crate::examine::formatting::{self, format_percent};
use crate::record::Receipt;

/// The fraction of the original from which shared code is the headline. Libraries give unrelated programs up to 16%.
const MIN_HEADLINE_FRACTION: f64 = 0.25;

/// A fragment of the claim's sentence.
#[derive(Debug, PartialEq)]
pub(super) enum ClaimSpan<'a> {
    Literal(&'static str),
    /// Text from a user or a file, which is displayed as a quotation.
    Quoted(&'a str),
}

impl Report<'_> {
    /// The entry with the most evidence.
    pub(super) fn primary_entry(&self) -> &ReportEntry<'_> {
        &self.entries[0]
    }

    /// Returns the shared fraction of the original's code, if that is the main result.
    pub(super) fn get_headline_fraction(&self) -> Option<f64> {
        let entry = self.primary_entry();
        let has_no_mark = !entry.is_found() && !self.is_unresolved();
        entry.get_original_fraction().filter(|&fraction| {
            self.kind == ExaminationKind::Comparison || (has_no_mark && fraction >= MIN_HEADLINE_FRACTION)
        })
    }

    /// Whether no recipient is named because every detected mark may be inherited.
    pub(super) fn is_unresolved(&self) -> bool {
        !self.primary_entry().is_found() && !self.required_originals.is_empty()
    }

    /// Whether every input was read and every ledger line was tested.
    pub(super) fn is_complete(&self) -> bool {
        self.unread_inputs.is_empty() && self.ledger_counts.is_none_or(|counts| counts.lines_not_tried == 0)
    }

    /// Returns the verdict in one line.
    pub(crate) fn format_headline(&self) -> String {
        let entry = self.primary_entry();
        match (self.get_headline_fraction(), self.list_distinct_receipts().len()) {
            (Some(fraction), _) => format!("{} of the original's code is in the suspect", format_percent(fraction)),
            _ if self.is_unresolved() => "Unresolved: marks were found, but no recipient can be named".into(),
            _ if !entry.is_found() && !self.is_complete() => "No mark was found, but not all was examined".into(),
            _ if !entry.is_found() && entry.mark.is_none() => "No mark was found".into(),
            _ if !entry.is_found() => "The mark was not found".into(),
            (_, 0 | 1) => "The mark was found".into(),
            (_, mark_count) => format!("{mark_count} marks were found"),
        }
    }

    /// Returns the sentence that states exactly what the evidence supports.
    pub(super) fn build_claim(&self) -> Vec<ClaimSpan<'_>> {
        use ClaimSpan::{Literal, Quoted};

        let entry = self.primary_entry();
        let Some(mark) = entry.mark.as_ref().filter(|_| entry.is_found()) else {
            return vec![Literal(self.describe_negative_result())];
        };
        if self.entries.len() > 1 {
            let are_copy_marks = self.entries.iter().all(|entry| entry.mark.as_ref().is_some_and(Mark::is_copy));
            return vec![Literal(if are_copy_marks {
                "Each file below carries the marks listed under it. Each was made for one recipient's copy of one release."
            } else {
                "Each file below carries the marks listed under it. The mark of a message is the same in any program, \
                 and says nothing but that message."
            })];
        }
        let mut spans =
            vec![Literal("The file "), Quoted(get_base_name(formatting::display_file_name(&entry.suspect.name)))];
        let message = Quoted(mark.message().as_str());
        if mark.is_copy() {
            spans.push(Literal(" carries the mark of the copy"));
            if let Some(release) = entry.receipt.and_then(Receipt::release) {
                spans.extend([Literal(" of release "), Quoted(release)]);
            }
            spans.extend([Literal(" that was made for "), message, Literal(".")]);
        } else {
            let caveat = ". Such a mark is the same in any program, and says nothing but its message.";
            spans.extend([Literal(" carries the mark of the message "), message, Literal(caveat)]);
        }
        spans
    }

    fn describe_negative_result(&self) -> &'static str {
        if self.kind == ExaminationKind::Comparison {
            "The two programs below were compared. No mark was looked for."
        } else if self.is_unresolved() {
            "The file below carries marks of several releases. The owner's own build of one release may have included \
             a marked copy of another, so any of them may be inherited. The originals listed below would resolve that."
        } else if self.get_headline_fraction().is_some() {
            "The mark was not found, so no recipient is named. A mark can be removed."
        } else {
            "This report claims nothing about the file below. It may still be a copy."
        }
    }

    /// Returns one sentence for each mark that was found but has no date, which gives the reason.
    pub fn describe_undated_marks(&self) -> Vec<String> {
        let is_undated = |entry: &&ReportEntry<'_>| {
            entry.is_found() && !matches!(entry.dating, Dating::Trusted { .. } | Dating::Unchecked(_))
        };
        let describe_entry = |entry: &ReportEntry<'_>| {
            Some(format!("{:?}: {}", entry.receipt?.message().as_str(), self.describe_dating(entry)))
        };
        self.entries.iter().filter(is_undated).filter_map(describe_entry).collect()
    }

    pub(super) fn describe_dating(&self, entry: &ReportEntry<'_>) -> String {
        entry.dating.describe(self.seal.map_or(0, |seal| seal.receipt_count))
    }

    /// Whether a token was not validated because no root certificate was given.
    pub(crate) fn has_unchecked_token(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.dating, Dating::Unchecked(_)))
    }

    /// Returns the warning to show unless the date of the claim is proved.
    pub fn get_date_warning(&self) -> Option<&'static str> {
        if !self.primary_entry().is_found() {
            let warning = "Dated: No. A comparison does not show which of two programs came first.";
            return self.get_headline_fraction().map(|_| warning);
        }
        match (self.get_worst_date_answer(), self.get_worst_binding_answer()) {
            (Answer::No, _) => Some(
                "Dated: No. Anyone can mark someone else's program with a key of their own, and get a report like this \
                 one. Only a trusted date shows whose claim is older.",
            ),
            (Answer::NotChecked | Answer::InPart, _) => Some(
                "Dated: Not checked. Anyone can make a time stamp that states any date. It counts only once it is \
                 checked against the root certificate of an authority that you trust.",
            ),
            (Answer::Yes, Answer::No) => Some(
                "The date may be another program's: this file has little in common with the original that it covers.",
            ),
            (Answer::Yes, _) => None,
        }
    }

    /// Returns the sentence that states what a trusted date proves.
    pub(super) fn describe_proved_date(&self) -> Option<String> {
        let entry = self.primary_entry();
        let time = format_time(entry.dating.trusted_time().filter(|_| self.get_date_warning().is_none())?);
        if self.entries.len() > 1 {
            return Some(format!("Each mark was recorded by {time}."));
        }
        Some(match (check_program_binding(entry).answer, entry.suspect_fraction.filter(|_| !entry.is_identical)) {
            (Answer::Yes | Answer::InPart, Some(fraction)) => format!(
                "By {time} the key's holder had an original that accounts for {} of this code.",
                format_percent(fraction)
            ),
            (Answer::Yes, None) => format!("By {time} the key's holder had this very copy."),
            _ => format!(
                "The mark was recorded by {time}. Only the original can show that it was recorded for this program."
            ),
        })
    }

    /// Whether every mark is found, dated, and bound to its program.
    pub(super) fn is_proved(&self) -> bool {
        self.primary_entry().is_found()
            && self.get_worst_date_answer().min(self.get_worst_binding_answer()) == Answer::Yes
    }

    fn get_worst_date_answer(&self) -> Answer {
        self.entries.iter().map(|entry| check_date(entry, self.kind).answer).min().unwrap_or(Answer::No)
    }

    fn get_worst_binding_answer(&self) -> Answer {
        self.entries.iter().map(|entry| check_program_binding(entry).answer).min().unwrap_or(Answer::No)
    }
}
