//! The table on a report's first page: the files, the marks in them, and the circumstances of the examination.

use std::collections::BTreeSet;

use serde::Serialize;
use wasmtint_engine::detect::format_odds;

use super::entry::ReportEntry;
use super::file_names::get_base_name;
use super::model::{ExaminationKind, LedgerCounts, Report};
use super::text::format_time;
use crate::Mark;
use crate::examine::FileMetadata;
use crate::examine::formatting::{self, format_bits, format_count, format_percent, format_quantity};
use crate::record::{ModuleHash, Receipt};

/// The maximum number of unread inputs that are listed by path.
const MAX_LISTED_UNREAD_INPUTS: usize = 5;

/// One row of the table on the first page.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Fact {
    /// The row's heading.
    pub label: &'static str,
    /// A name from a user or a file. Escape it, and display it as a quotation.
    pub name: Option<String>,
    /// The text after the name. It may quote a certificate, so escape it too.
    pub text: String,
    /// The hash or fingerprint of the named object.
    pub hash: Option<String>,
}

impl Fact {
    fn new(label: &'static str, text: impl Into<String>) -> Self {
        Self { label, name: None, text: text.into(), hash: None }
    }

    fn from_file(label: &'static str, file: &FileMetadata) -> Self {
        let fact = Self::new(label, format_quantity(file.size as usize, "byte"));
        fact.with_name(get_base_name(formatting::display_file_name(&file.name))).with_hash(file.sha256)
    }

    fn with_name<'a>(self, name: impl Into<Option<&'a str>>) -> Self {
        Self { name: name.into().map(String::from), ..self }
    }

    fn with_hash(self, hash: ModuleHash) -> Self {
        Self { hash: Some(format!("SHA-256 {hash}")), ..self }
    }
}

impl std::fmt::Display for Fact {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cells = [self.name.as_ref().map(|name| format!("{name:?}")), Some(self.text.clone()), self.hash.clone()];
        formatter.write_str(&Vec::from_iter(cells.into_iter().flatten().filter(|cell| !cell.is_empty())).join("  "))
    }
}

impl Report<'_> {
    /// Builds the rows in groups: each suspect, each of its marks, and the examination.
    pub(crate) fn build_facts(&self) -> Vec<Vec<Fact>> {
        let (mut groups, mut listed_suspects) = (Vec::new(), Vec::new());
        for suspect in self.entries.iter().map(|entry| entry.suspect) {
            if !listed_suspects.contains(&suspect) {
                listed_suspects.push(suspect);
                groups.push(vec![Fact::from_file("Suspect", suspect)]);
                let entries = self.entries.iter().filter(|entry| entry.suspect == suspect);
                groups.extend(entries.map(|entry| self.build_entry_facts(entry)));
            }
        }
        groups.push(self.build_examination_facts());
        groups
    }

    fn build_entry_facts(&self, entry: &ReportEntry<'_>) -> Vec<Fact> {
        let mut facts = Vec::from_iter(build_nested_content_fact(entry));
        let is_shared_code_first = self.get_headline_fraction().is_some();
        facts.extend(is_shared_code_first.then(|| build_shared_code_fact(entry)));
        facts.extend(entry.mark.iter().flat_map(|mark| build_mark_facts(entry, mark)));
        facts.extend(entry.is_found().then(|| Fact::new("Sealed", self.describe_dating(entry))));
        facts.extend(entry.detection.map(|_| Fact::new("Evidence", describe_evidence(entry))));
        facts.extend((!is_shared_code_first).then(|| build_shared_code_fact(entry)));
        facts.extend(entry.compared_original.map(|original| Fact::from_file("Original", original)));
        facts
    }

    fn build_examination_facts(&self) -> Vec<Fact> {
        let mut facts = Vec::from_iter(self.describe_other_marks().map(|text| Fact::new("Other marks", text)));
        for original in &self.required_originals {
            let fact = Fact::new("Original needed", "to resolve a mark that may be inherited");
            facts.push(fact.with_name(original.release.as_deref()).with_hash(original.sha256));
        }
        for unread in self.unread_inputs.iter().take(MAX_LISTED_UNREAD_INPUTS) {
            let inner_path = unread.path.split_once('!').map_or(get_base_name(&unread.path), |(_, inner)| inner);
            facts.push(Fact::new("Not read", &unread.unread).with_name(inner_path));
        }
        if let unlisted_count @ 1.. = self.unread_inputs.len().saturating_sub(MAX_LISTED_UNREAD_INPUTS) {
            facts.push(Fact::new("Not read", format_quantity(unlisted_count, "more input")));
        }
        let fingerprints: BTreeSet<_> = self.entries.iter().filter_map(|entry| entry.key_fingerprint.clone()).collect();
        facts.extend(
            fingerprints.into_iter().map(|fingerprint| Fact { hash: Some(fingerprint), ..Fact::new("Key", "") }),
        );
        let metadata = &self.metadata;
        let statements =
            [("Owner", &metadata.owner), ("Found at", &metadata.found_at), ("Examiner", &metadata.examiner)];
        for (label, statement) in statements {
            let statement = statement.as_deref().map(str::trim).filter(|statement| !statement.is_empty());
            facts.extend(statement.map(|statement| Fact::new(label, "as the examiner states").with_name(statement)));
        }
        facts.push(Fact::new("Examined", format!("{}, by the examiner's clock", format_time(metadata.examined_at))));
        facts
    }

    fn describe_other_marks(&self) -> Option<String> {
        Some(match (self.ledger_counts, self.hypothesis_count) {
            (Some(ledger_counts), _) => self.describe_ledger_counts(ledger_counts),
            (None, Some(marks)) => format!("The evidence allows for {} marks having been tried.", format_count(marks)),
            (None, None) if self.kind == ExaminationKind::Comparison => return None,
            (None, None) => "No ledger was searched for the marks of other recipients.".into(),
        })
    }

    fn describe_ledger_counts(&self, counts: LedgerCounts) -> String {
        let LedgerCounts { marks_tried, marks_inherited, lines_not_tried } = counts;
        let matched_marks: BTreeSet<_> =
            self.entries.iter().filter_map(|entry| Some(entry.mark.as_ref()?.signature)).collect();
        let unmatched_count = marks_tried.saturating_sub(matched_marks.len()).saturating_sub(marks_inherited);
        let mut text = format!(
            "Of {} tried, {} did not match.",
            format_quantity(marks_tried, "mark"),
            format_count(unmatched_count)
        );
        if marks_inherited > 0 {
            let inherited = format_count(marks_inherited);
            text += &format!(
                " {inherited} matched, but may be inherited from the owner's own build, and cannot name anyone."
            );
        }
        if lines_not_tried > 0 {
            text += &format!(" {} of the ledger could not be tried.", format_quantity(lines_not_tried, "line"));
        }
        if self.kind == ExaminationKind::Case {
            text += " That is stated by the case's author: a case contains no other receipt.";
        }
        text
    }
}

/// Describes the examined content, unless it is the whole suspect file.
fn build_nested_content_fact(entry: &ReportEntry<'_>) -> Option<Fact> {
    let content = entry.content?;
    let hash = Some(ModuleHash::of(&content.bytes)).filter(|hash| *hash != entry.suspect.sha256)?;
    let inner_path = entry.path.strip_prefix(formatting::display_file_name(&entry.suspect.name));
    let inner_path = inner_path.map(|path| path.trim_start_matches(['!', ' '])).filter(|path| !path.is_empty());
    let content_type = if content.is_module { "a module" } else { "data" };
    let fact = Fact::new("Inside it", format!("{content_type} of {}", format_quantity(content.bytes.len(), "byte")));
    Some(fact.with_name(inner_path).with_hash(hash))
}

fn build_shared_code_fact(entry: &ReportEntry<'_>) -> Fact {
    let text = entry.comparison.map_or("Not compared. That needs the original.".into(), |comparison| {
        format!(
            "{} of the original's code, by size, is in the suspect: {} of its {}.",
            format_percent(comparison.shared),
            format_count(comparison.functions.len()),
            format_quantity(comparison.compared_functions, "function")
        )
    });
    Fact::new("Shared code", text)
}

fn build_mark_facts(entry: &ReportEntry<'_>, mark: &Mark) -> Vec<Fact> {
    let label = match (mark.is_copy(), entry.is_found()) {
        (true, true) => "Recipient",
        (true, false) => "Recipient sought",
        (false, true) => "Message",
        (false, false) => "Message sought",
    };
    let mut facts = vec![Fact::new(label, "").with_name(mark.message().as_str())];
    if let Some(release_hash) = mark.release() {
        facts
            .push(Fact::new("Release", "").with_name(entry.receipt.and_then(Receipt::release)).with_hash(release_hash));
    }
    if let Some(issued_at) = entry.receipt.and_then(Receipt::issued_at) {
        facts.push(Fact::new("Issued", format!("{}, as the key's holder states", format_time(issued_at))));
    }
    // A message mark is the same in every release, so its receipt says nothing about a file other than the recorded copy.
    if let Some(receipt) = entry.receipt.filter(|_| entry.is_identical || mark.is_copy()) {
        let text = if entry.is_identical {
            "The suspect contains what the receipt records, byte for byte."
        } else {
            "The suspect's bytes differ from the copy that the receipt records."
        };
        facts.push(Fact::new("Marked copy", text).with_hash(receipt.marked_hash()));
    }
    facts
}

fn describe_evidence(entry: &ReportEntry<'_>) -> String {
    let evidence_bits = entry.get_evidence_bits();
    let mut text = if evidence_bits < 1.0 {
        "0 bits. That is no evidence at all.".into()
    } else {
        let (amount, odds_text) = (format_bits(evidence_bits), format_odds(evidence_bits));
        let zeros =
            odds_text.split_once('^').map_or(String::new(), |(_, exponent)| format!(", a 1 with {exponent} zeros"));
        format!("{amount}. The odds that a file made without this mark scores as high are {odds_text}{zeros}.")
    };
    text.extend(
        entry.bits_without_original.map(|blind_bits| format!(" Without the original: {}.", format_bits(blind_bits))),
    );
    text
}
