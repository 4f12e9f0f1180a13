//! Human-readable text for each result, shared by all front ends. The text includes untrusted input, which the front
//! end must escape.

use std::fmt;

use serde::Serialize;

use super::formatting::{self, format_bits, format_count, format_percent, format_quantity};
use super::{
    ComparisonResult, ExaminedContent, Finding, Match, Outcome, RequiredOriginal, SkippedLines, Trace, TracedModule,
    UnreadInput,
};
use crate::Detection;
use crate::remedy::{Action, Remedy};

/// The maximum number of ledger line numbers in one message.
const MAX_LISTED_LINES: usize = 8;

/// A result as human-readable text.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Summary {
    /// The verdict.
    pub headline: String,
    /// The details.
    pub rows: Vec<SummaryRow>,
    /// Input that was not read, marks that were not tested, and other caveats.
    pub notes: Vec<String>,
    /// Suggested next steps.
    pub remedies: Vec<Remedy>,
}

/// One labeled detail of a [`Summary`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct SummaryRow {
    /// The row heading.
    pub label: String,
    /// The value.
    pub text: String,
}

/// One line of `trace` output. It is split so that a front end can highlight the verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerdictLine {
    /// The verdict, such as "found".
    pub verdict: &'static str,
    /// The text that directly follows `verdict`.
    pub details: String,
    /// Whether the line names a recipient.
    pub is_match: bool,
}

impl Summary {
    pub(crate) fn new(headline: String) -> Self {
        Self { headline, rows: Vec::new(), notes: Vec::new(), remedies: Vec::new() }
    }

    fn from_outcome(outcome: Outcome, suspect_name: &str) -> Self {
        Self::new(match outcome {
            Outcome::Found => format!("Found the mark in {suspect_name}"),
            Outcome::NotFound => format!("Not found in {suspect_name}. That does not prove that it is not a copy"),
            Outcome::Incomplete => {
                format!("No verdict on {suspect_name}. No mark was found, but not everything could be tested")
            }
            Outcome::Unresolved => {
                format!("No verdict on {suspect_name}. It has marks of several releases, and each may be inherited")
            }
        })
    }

    /// Summarizes a `detection` in the module that is displayed as `suspect_name`.
    pub fn from_detection(suspect_name: &str, detection: &Detection) -> Self {
        let mut summary = Self::from_outcome(Outcome::from_search(detection.is_found(), true), suspect_name);
        summary.add_detection_rows(detection);
        summary
    }

    /// Appends a row, unless `text` is `None`.
    pub(crate) fn add_row(&mut self, label: &str, text: impl Into<Option<String>>) {
        self.rows.extend(text.into().map(|text| SummaryRow { label: label.into(), text }));
    }

    fn add_detection_rows(&mut self, detection: &Detection) {
        self.add_row("Message", detection.message.as_ref().map(|message| message.as_str().to_owned()));
        self.add_row("Evidence", describe_evidence(detection));
        let carriers: Vec<_> = (detection.carriers.iter())
            .filter(|(_, evidence)| evidence.evidence_bits >= 1.0)
            .map(|(carrier, evidence)| format!("{carrier} {}", format_bits(evidence.evidence_bits)))
            .collect();
        self.add_row("Carriers", (detection.is_found() && !carriers.is_empty()).then(|| carriers.join(", ")));
    }

    fn add_original_row(&mut self, blind_bits: Option<f64>) {
        self.add_row(
            "Original",
            blind_bits.map(|evidence| format!("used; the evidence without it is {}", format_bits(evidence))),
        );
    }

    fn add_shared_code_row(&mut self, content: Option<&ExaminedContent>) {
        let fraction = content.and_then(|content| content.comparison.as_ref()).map(|comparison| comparison.shared);
        self.add_row(
            "Shared code",
            fraction.map(|fraction| format!("{} of the original's code", format_percent(fraction))),
        );
    }

    fn add_copy_rows(&mut self, release: Option<&String>, is_identical: bool) {
        self.add_row("Release", release.cloned());
        self.add_row("Copy", is_identical.then(|| "identical to the one that was issued, byte for byte".to_owned()));
    }
}

/// Formats the evidence of `detection`, and the false-positive probability that it bounds.
pub(crate) fn describe_evidence(detection: &Detection) -> String {
    if detection.evidence_bits < 1.0 {
        return "0 bits, which is no more than chance gives".into();
    }
    format!("{}. The odds of that by chance are {}", format_bits(detection.evidence_bits), detection.odds())
}

impl Finding {
    /// Returns the result as human-readable text.
    pub fn summary(&self) -> Summary {
        let mut summary = Summary::from_outcome(self.outcome, &self.label);
        if self.key_present {
            summary.headline = format!("A mark of this key is in {}, but no message can be read from it", self.label);
            summary.notes.push("a copy mark stores no message, and a damaged message mark can lose its payload".into());
            summary.remedies.push(Remedy::new("name the recipient", Action::Trace));
        } else {
            let missing_message = self.sought.as_ref().filter(|_| !self.detection.is_found());
            summary.add_row("Sought", missing_message.map(|message| format!("\"{}\"", message.as_str())));
            summary.add_detection_rows(&self.detection);
        }
        summary.add_copy_rows(self.release.as_ref(), self.identical);
        summary.add_original_row(self.evidence_bits_without_original);
        summary.add_shared_code_row(self.content.as_ref());
        summary.add_row(
            "Read",
            (!self.module.is_module()).then(|| "as raw bytes, which can contain only a data mark".into()),
        );
        summary.add_row("Key", self.key.clone().filter(|_| self.sought.is_some()));
        summary.add_row(
            "Receipt",
            self.receipt.map(|_| "its signature is valid, and it is by the key that you gave".into()),
        );
        summary.add_row(
            "Edges",
            self.constraint_edges.as_ref().map(|edges| format!("{} recovered", format_count(edges.len()))),
        );
        summary.notes.extend(self.unread.iter().map(UnreadInput::to_string).chain(self.remarks.iter().cloned()));
        if self.outcome == Outcome::NotFound && !self.key_present {
            if self.sought.is_none() {
                summary.remedies.push(Remedy::new("look for a copy mark, or one that lost its message", Action::Trace));
            } else if self.given_receipt.is_none() && self.evidence_bits_without_original.is_none() {
                summary.remedies.push(Remedy::new("look for this recipient's copy mark as well", Action::Original));
            }
        }
        summary
    }
}

impl Trace {
    /// Returns the result as human-readable text.
    pub fn summary(&self) -> Summary {
        let suspect_name = formatting::display_file_name(&self.suspect_name);
        let mut summary = Summary::from_outcome(self.outcome, suspect_name);
        for (module, found) in self.matches() {
            summary.add_row("Recipient", found.message.as_str().to_owned());
            summary.add_row("In", (module.label != suspect_name).then(|| module.label.clone()));
            summary.add_row("Evidence", describe_evidence(&found.detection));
            summary.add_copy_rows(found.release.as_ref(), found.identical);
            summary.add_original_row(found.evidence_bits_without_original);
            summary.add_shared_code_row(module.content.as_ref());
        }
        if self.outcome != Outcome::Found {
            let contents = self.modules.iter().filter_map(|module| module.content.as_ref());
            summary.add_shared_code_row(contents.max_by_key(|content| content.shared_bytes()));
        }
        self.required_originals().into_iter().for_each(|original| summary.add_row("Needs", original.to_string()));
        summary.add_row("Tried", format_quantity(self.marks_tried, "mark"));
        summary.notes.extend(self.modules.iter().flat_map(TracedModule::notes));
        summary.notes.extend(self.unread.iter().map(UnreadInput::to_string));
        summary.notes.extend(self.untried.iter().map(SkippedLines::to_string).chain(self.remarks.iter().cloned()));
        summary.remedies.extend(self.modules.iter().find_map(TracedModule::remedy));
        summary
    }
}

impl TracedModule {
    /// Returns a line for each match and one for the unresolved marks, or else a single line with the negative verdict.
    pub fn verdict_lines(&self) -> Vec<VerdictLine> {
        let describe_match = |Match { message, release, evidence_bits, identical, .. }: &Match| {
            let release = release.as_ref().map(|label| format!(", release \"{label}\"")).unwrap_or_default();
            let identical = if *identical { ", byte for byte that copy" } else { "" };
            let details =
                format!(" the mark of \"{}\"{release}, {}{identical}", message.as_str(), format_bits(*evidence_bits));
            VerdictLine { verdict: "found", details, is_match: true }
        };
        let mut lines: Vec<_> = self.matches.iter().map(describe_match).collect();
        let (verdict, details) = if self.unresolved > 0 {
            ("unresolved", format!(": {} that may be inherited", format_quantity(self.unresolved, "mark")))
        } else if !lines.is_empty() {
            return lines;
        } else if self.inherited > 0 {
            ("nobody is named", String::new())
        } else if self.module.is_module() {
            ("not found", String::new())
        } else {
            ("not found", " in its raw bytes. It contains no module".into())
        };
        lines.push(VerdictLine { verdict, details, is_match: false });
        lines
    }

    /// Explains the marks that were found but name no recipient.
    pub fn notes(&self) -> Vec<String> {
        let (label, mut notes) = (&self.label, Vec::new());
        if self.inherited > 0 {
            notes.push(format!(
                "{label} has {} that the owner's own build included from another copy. That names nobody",
                format_quantity(self.inherited, "inherited mark")
            ));
        }
        if self.unresolved > 0 {
            let originals: Vec<_> = self.required_originals.iter().map(RequiredOriginal::to_string).collect();
            notes.push(format!(
                "{label} has marks of several releases. A release that was built from a recipient's copy inherits that \
                 recipient's mark, so the recipient of an unresolved mark is not named. Resolving {} needs {}",
                format_quantity(self.unresolved, "mark"),
                originals.join(" and ")
            ));
        }
        notes
    }

    /// Returns the next step, if a mark is unresolved.
    pub fn remedy(&self) -> Option<Remedy> {
        (self.unresolved > 0).then(|| Remedy::new("tell which marks are inherited", Action::Original))
    }
}

impl ComparisonResult {
    /// Returns the result as human-readable text, without the list of functions.
    pub fn summary(&self) -> Summary {
        let (comparison, original_name) =
            (&self.comparison, formatting::display_file_name(&self.inputs.originals[0].name));
        if comparison.compared_functions == 0 {
            let cause = if comparison.excluded_functions == 0 { "has no functions" } else { "has only excluded code" };
            return Summary::new(format!("Nothing to compare: {original_name} {cause}"));
        }
        let headline =
            format!("{} of the code of {original_name} is in {}", format_percent(comparison.shared), self.label);
        let mut summary = Summary::new(headline);
        let functions = format!(
            "{} of {}",
            format_count(comparison.functions.len()),
            format_quantity(comparison.compared_functions, "function")
        );
        let bytes = format!(
            "{} of {}",
            format_count(comparison.shared_bytes),
            format_quantity(comparison.compared_bytes, "byte")
        );
        summary.add_row("Found", format!("{functions}, {bytes}"));
        if !self.excluded_file_names.is_empty() {
            let functions = format_quantity(comparison.excluded_functions, "function");
            summary.add_row("Excluded", format!("{functions}, {}", format_quantity(comparison.excluded_bytes, "byte")));
        } else if comparison.shared_bytes > 0 {
            let note = "any two programs may share libraries. To ignore a library, exclude a module that contains it";
            summary.notes.push(note.into());
        }
        summary.notes.extend(self.unread.iter().map(UnreadInput::to_string));
        summary
    }
}

impl fmt::Display for RequiredOriginal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.release {
            Some(label) => write!(formatter, "the original of release \"{label}\" (SHA-256 {})", self.sha256),
            None => write!(formatter, "the original with SHA-256 {}", self.sha256),
        }
    }
}

impl fmt::Display for UnreadInput {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", formatting::display_file_name(&self.path), self.unread)
    }
}

impl fmt::Display for SkippedLines {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (listed, omitted) = self.lines.split_at(self.lines.len().min(MAX_LISTED_LINES));
        let listed = listed.iter().map(|line_number| format!("line {line_number}")).collect::<Vec<_>>().join(", ");
        let omitted =
            if omitted.is_empty() { String::new() } else { format!(" and {} more", format_count(omitted.len())) };
        let (line_count, reason) = (format_quantity(self.lines.len(), "line"), &self.reason);
        write!(formatter, "{line_count} of the ledger could not be tried ({listed}{omitted}): {reason}")
    }
}
