//! The data of a report, and its construction from each kind of examination result.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::collector::rank_relevance;
use super::entry::{MissingReportData, ReportEntry};
use super::file_names::{get_base_name, sanitize_file_name};
use super::shell_command::ShellCommand;
use crate::examine::{ComparisonResult, Finding, InputMetadata, RequiredOriginal, Trace, UnreadInput};
use crate::record::{ModuleHash, Receipt};

/// The examiner's statements. A report repeats them without verification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct ReportMetadata {
    /// The time of the examination.
    #[cfg_attr(feature = "typescript", ts(type = "string"))]
    pub examined_at: Timestamp,
    /// The party that claims the program.
    pub owner: Option<String>,
    /// The person who examined the suspect.
    pub examiner: Option<String>,
    /// The title or reference number of the dispute.
    pub reference: Option<String>,
    /// The location at which the suspect was found.
    pub found_at: Option<String>,
}

impl ReportMetadata {
    /// Returns metadata with only the time of the examination.
    pub fn new(examined_at: Timestamp) -> Self {
        Self { examined_at, owner: None, examiner: None, reference: None, found_at: None }
    }
}

/// The arguments of an examination other than the suspect and the originals, for the command that repeats it.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(default)]
#[non_exhaustive]
pub struct CommandArguments {
    /// The path of the secret key if a message was verified or extracted, and otherwise those of the public keys.
    pub keys: Vec<String>,
    /// The path of the receipt, ledger or case. Without it, a trace is repeated from [`Report::export_receipts`].
    pub record: Option<String>,
    /// The hypothesis count of a verification (`--among`).
    pub among: Option<usize>,
    /// The path of the seal.
    pub seal: Option<String>,
    /// The path of the root certificates.
    pub roots: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ExaminationKind {
    /// One mark was verified or extracted with the secret key.
    SecretKey,
    /// One mark was verified with its receipt.
    Receipt,
    Trace,
    Case,
    Comparison,
}

/// How much of a ledger was tested. A case stores these fields.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LedgerCounts {
    pub marks_tried: usize,
    /// The marks that were detected, but that the suspect did or may inherit from the owner's own build.
    pub marks_inherited: usize,
    pub lines_not_tried: usize,
}

/// The seal that dates a report.
#[derive(Clone, Copy)]
pub(crate) struct SealReference {
    pub hash: ModuleHash,
    pub receipt_count: usize,
}

/// A document that explains an examination to a third party.
pub struct Report<'a> {
    pub(crate) kind: ExaminationKind,
    pub(crate) metadata: ReportMetadata,
    /// In descending order of evidence. There is at least one, and if any is a detected mark then all are.
    pub(crate) entries: Vec<ReportEntry<'a>>,
    pub(crate) ledger_counts: Option<LedgerCounts>,
    /// The hypothesis count of a verification, if it exceeds 1.
    pub(crate) hypothesis_count: Option<usize>,
    pub(crate) unread_inputs: Vec<&'a UnreadInput>,
    /// The originals that would resolve the marks that may be inherited.
    pub(crate) required_originals: Vec<&'a RequiredOriginal>,
    pub(crate) seal: Option<SealReference>,
    pub(crate) commands: Vec<ShellCommand>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(kind: ExaminationKind, metadata: ReportMetadata, mut entries: Vec<ReportEntry<'a>>) -> Self {
        entries.sort_by(|left, right| right.get_evidence_bits().total_cmp(&left.get_evidence_bits()));
        Self {
            kind,
            metadata,
            entries,
            ledger_counts: None,
            hypothesis_count: None,
            unread_inputs: Vec::new(),
            required_originals: Vec::new(),
            seal: None,
            commands: Vec::new(),
        }
    }

    /// Builds the report of verifying or extracting one mark.
    ///
    /// # Errors
    ///
    /// Fails if the examiner was not configured to retain report data.
    pub fn of_finding(
        finding: &'a Finding,
        arguments: &CommandArguments,
        metadata: ReportMetadata,
    ) -> Result<Self, MissingReportData> {
        let (entry, inputs) = (ReportEntry::from_finding(finding)?, finding.inputs.as_ref().ok_or(MissingReportData)?);
        let kind = if finding.receipt.is_some() { ExaminationKind::Receipt } else { ExaminationKind::SecretKey };
        let start_command = |subcommand| ShellCommand::new(subcommand).with_file(&inputs.suspect.name);
        let mut command = match &finding.sought {
            _ if kind == ExaminationKind::Receipt => start_command("verify")
                .with_file_options("--receipt", &arguments.record)
                .with_file_options("-K", &arguments.keys),
            Some(message) => start_command("verify")
                .with_file_options("-k", &arguments.keys)
                .with_option("--message", message.as_str()),
            None => start_command("extract").with_file_options("-k", &arguments.keys),
        };
        let hypothesis_count = arguments.among.filter(|&count| count > 1);
        if let Some(count) = hypothesis_count {
            command = command.with_option("--among", &count.to_string());
        }
        Ok(Self {
            unread_inputs: finding.unread.iter().collect(),
            hypothesis_count,
            commands: vec![command.with_file_options("--original", list_original_paths(inputs))],
            ..Self::new(kind, metadata, vec![entry])
        })
    }

    /// Builds the report of tracing files against one ledger. It lists every recipient that any trace identifies.
    ///
    /// # Errors
    ///
    /// Fails if `traces` is empty, or if the examiner was not configured to retain report data.
    pub fn of_traces(
        traces: &'a [Trace],
        arguments: &CommandArguments,
        metadata: ReportMetadata,
    ) -> Result<Self, MissingReportData> {
        let inputs = traces.first().and_then(|trace| trace.inputs.as_ref()).ok_or(MissingReportData)?;
        let mut report = Self {
            ledger_counts: Some(count_ledger_marks(traces)),
            unread_inputs: traces.iter().flat_map(|trace| &trace.unread).collect(),
            ..Self::new(ExaminationKind::Trace, metadata, collect_trace_entries(traces)?)
        };
        for original in traces.iter().flat_map(Trace::required_originals) {
            if !report.required_originals.contains(&original) {
                report.required_originals.push(original);
            }
        }
        let build_command = |entry| build_trace_command(entry, inputs, arguments, traces[0].marks_tried);
        report.commands = report.entries.iter().map(build_command).collect();
        report.commands.dedup();
        Ok(report)
    }

    /// Builds the report of comparing two programs, which needs no key.
    pub fn of_comparison(result: &'a ComparisonResult, metadata: ReportMetadata) -> Self {
        let inputs = &result.inputs;
        let command = list_original_paths(inputs).fold(ShellCommand::new("compare"), ShellCommand::with_file);
        let entry = ReportEntry::without_mark(inputs, &result.label, Some(&result.content));
        Self {
            unread_inputs: result.unread.iter().collect(),
            commands: vec![
                command.with_file(&inputs.suspect.name).with_file_options("--exclude", &result.excluded_file_names),
            ],
            ..Self::new(ExaminationKind::Comparison, metadata, vec![entry])
        }
    }

    /// Returns the file name and the JSON of each receipt that the report cites. They are confidential.
    pub fn export_receipts(&self) -> Vec<(String, String)> {
        let receipts = self.list_distinct_receipts().into_iter();
        receipts.map(|receipt| (format_receipt_file_name(receipt), receipt.to_json())).collect()
    }

    pub(crate) fn list_distinct_receipts(&self) -> Vec<&'a Receipt> {
        let mut receipts = Vec::new();
        for receipt in self.entries.iter().filter_map(|entry| entry.receipt) {
            if !receipts.contains(&receipt) {
                receipts.push(receipt);
            }
        }
        receipts
    }

    /// Returns a file name for the report, with the suspect's name and the time of the examination.
    pub fn suggest_file_name(&self) -> String {
        let time = format!("{:.0}", self.metadata.examined_at).replace(['-', ':'], "");
        format!("report-{}-{time}.html", sanitize_file_name(get_base_name(&self.entries[0].suspect.name)))
    }
}

/// Returns one entry for each mark in each file or, if there is no match, one for the most relevant module.
fn collect_trace_entries(traces: &[Trace]) -> Result<Vec<ReportEntry<'_>>, MissingReportData> {
    let (mut entries, mut fallback_entries) = (Vec::<ReportEntry<'_>>::new(), Vec::new());
    for trace in traces {
        let (inputs, first_index) = (trace.inputs.as_ref().ok_or(MissingReportData)?, entries.len());
        // Matches are in descending order of evidence, so a mark in several modules is reported where it is strongest.
        for (module, detected) in trace.matches() {
            if entries[first_index..].iter().all(|entry| entry.receipt != Some(&detected.receipt)) {
                entries.push(ReportEntry::from_match(inputs, module, detected));
            }
        }
        fallback_entries.push((false, ReportEntry::without_mark(inputs, &trace.suspect_name, None)));
        for module in &trace.modules {
            let entry = ReportEntry::without_mark(inputs, &module.label, module.content.as_ref());
            fallback_entries.push((module.unresolved > 0, entry));
        }
    }
    if entries.is_empty() {
        let most_relevant = (fallback_entries.into_iter())
            .max_by_key(|(has_unresolved_mark, entry)| (*has_unresolved_mark, entry.content.map(rank_relevance)));
        entries.extend(most_relevant.map(|(_, entry)| entry));
    }
    Ok(entries)
}

fn count_ledger_marks(traces: &[Trace]) -> LedgerCounts {
    let modules = traces.iter().flat_map(|trace| &trace.modules);
    let count_skipped_lines = |trace: &Trace| trace.untried.iter().map(|skipped| skipped.lines.len()).sum();
    LedgerCounts {
        marks_tried: traces[0].marks_tried,
        marks_inherited: modules.map(|module| module.inherited + module.unresolved).max().unwrap_or(0),
        lines_not_tried: traces.iter().map(count_skipped_lines).max().unwrap_or(0),
    }
}

/// Repeats the trace from the ledger or, if `arguments` has none, from the entry's receipt alone.
fn build_trace_command(
    entry: &ReportEntry<'_>,
    inputs: &InputMetadata,
    arguments: &CommandArguments,
    hypothesis_count: usize,
) -> ShellCommand {
    let start_command = |subcommand| ShellCommand::new(subcommand).with_file(&entry.suspect.name);
    match (entry.receipt, &arguments.record) {
        (Some(receipt), None) => start_command("verify")
            .with_file_options("--receipt", [format_receipt_file_name(receipt)])
            .with_file_options("-K", &arguments.keys)
            .with_option("--among", &hypothesis_count.to_string())
            .with_file_options("--original", entry.used_original.map(|original| &original.name)),
        (_, ledger_path) => start_command("trace")
            .with_file_options("--ledger", [ledger_path.as_deref().unwrap_or("ledger.jsonl")])
            .with_file_options("-K", &arguments.keys)
            .with_file_options("--original", list_original_paths(inputs))
            .with_file_options("--seal", &arguments.seal)
            .with_file_options("--tsa-root", &arguments.roots),
    }
}

fn list_original_paths(inputs: &InputMetadata) -> impl Iterator<Item = &str> {
    inputs.originals.iter().map(|original| original.name.as_str())
}

fn format_receipt_file_name(receipt: &Receipt) -> String {
    format!("receipt-{}.json", const_hex::encode(&receipt.digest()[..4]))
}
