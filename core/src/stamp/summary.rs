//! The human-readable summaries of issued copies. They contain user-supplied text, which front ends must escape.

use super::batch::BatchSummary;
use super::copy::{IssuedCopy, ModuleSummary};
use crate::examine::formatting::{format_bits, format_count, format_quantity};
use crate::examine::{Summary, describe_evidence};
use crate::remedy::{Action, Remedy};

const CODE_ONLY_LIMIT: &str =
    "The mark is in the code only: it survives optimizers, but marking the copy again erases it";
const DATA_MARK_GOAL: &str = "survive a second marking, with a module linked with --emit-relocs";

/// The display names of the outputs of one copy or of a batch.
#[derive(Clone, Debug, Default)]
pub struct OutputNames {
    /// The copy, or the directory of a batch.
    pub output: String,
    /// The ledger, if one was given.
    pub ledger: Option<String>,
    /// The receipt file, if one was given.
    pub receipt: Option<String>,
}

impl IssuedCopy {
    /// Describes the copy after it was written. `hot_code` is the guarantee of a profile, if one was used.
    pub fn describe(&self, names: &OutputNames, has_payload: bool, hot_code: Option<String>) -> Summary {
        let measurements = self.summary();
        let is_copy_mark = measurements.release.is_some();
        let weakness = if self.detection().is_found() { "" } else { "too weakly to be found: " };
        let mut summary = Summary::new(format!("Marked {weakness}{}", names.output));
        (summary.notes, summary.remedies) = (measurements.notes, measurements.remedies);

        summary.add_row(if is_copy_mark { "Recipient" } else { "Message" }, measurements.message.as_str().to_owned());
        summary.add_row("Release", measurements.release);
        let scope = if measurements.modules.len() > 1 { ", in the weakest marked module" } else { "" };
        summary.add_row("Evidence", describe_evidence(self.detection()) + scope);
        summary.add_row("Unmarked", describe_unmarked(&measurements.modules));
        let (changed, total) = (
            format_count(measurements.changed_function_count),
            format_quantity(measurements.function_count, "function"),
        );
        summary.add_row("Changed", format!("{changed} of {total}"));
        let original_size = match self.release_byte_count {
            Some(byte_count) if byte_count == measurements.byte_count => ", as before".into(),
            Some(byte_count) => format!(", {} before", format_count(byte_count)),
            None => String::new(),
        };
        let (size, growth) =
            (format_quantity(measurements.byte_count, "byte"), format_count(measurements.estimated_growth_bytes));
        summary.add_row("Size", format!("{size}{original_size}; the code mark adds about {growth} when compressed"));
        summary.add_row(
            "Payload",
            (!has_payload && !is_copy_mark).then(|| "none: use `verify`, not `extract`".to_owned()),
        );
        summary.add_row("Hot code", hot_code);
        summary.add_row("Ledger", names.ledger.as_ref().map(|name| format!("{name} (confidential)")));
        summary.add_row("Receipt", names.receipt.as_ref().map(|name| format!("{name} (confidential)")));
        if is_copy_mark && names.ledger.is_none() && names.receipt.is_none() {
            summary
                .notes
                .push("nothing was recorded: without a ledger or a receipt, `trace` cannot find this copy".into());
            summary
                .add_row("Recorded", "nowhere. Repeat the command with a ledger before you ship the copy".to_owned());
        }
        if measurements.code_only {
            summary.add_row("Limit", CODE_ONLY_LIMIT.to_owned());
            let remedy = self.build.may_support_data_mark().then(|| Remedy::new(DATA_MARK_GOAL, Action::MoveData));
            summary.remedies.extend(remedy);
        }
        summary
    }
}

impl BatchSummary {
    /// Describes the batch. `hot_code` is the guarantee of a profile, if one was used.
    pub fn describe(&self, names: &OutputNames, hot_code: Option<String>) -> Summary {
        let noun = if self.recipient_count == 1 { "copy" } else { "copies" };
        let mut summary =
            Summary::new(format!("Stamped {} {noun} in {}", format_count(self.recipient_count), names.output));
        (summary.notes, summary.remedies) = (self.notes.clone(), self.remedies.clone());

        summary.add_row("Release", self.labels.iter().cloned().reduce(|labels, label| format!("{labels}, {label}")));
        summary.add_row(
            "Written",
            format!("{} now, {} before", format_count(self.written_count), format_count(self.existing_count)),
        );
        let scope = if self.modules.len() > 1 { "marked module of any copy" } else { "copy" };
        summary.add_row("Evidence", format!("{} in the weakest {scope}", format_bits(self.weakest_evidence_bits)));
        summary.add_row("Unmarked", describe_unmarked(&self.modules));
        let new_lines = format_quantity(self.new_line_count, "new line");
        summary.add_row("Ledger", names.ledger.as_ref().map(|name| format!("{name}, with {new_lines} (confidential)")));
        summary.add_row("Hot code", hot_code);
        summary.add_row("Limit", self.code_only.then(|| CODE_ONLY_LIMIT.to_owned()));
        if self.may_support_data_mark {
            summary.remedies.push(Remedy::new(DATA_MARK_GOAL, Action::All(vec![Action::MoveData, Action::Overwrite])));
        }
        summary
    }
}

fn describe_unmarked(modules: &[ModuleSummary]) -> Option<String> {
    let unmarked_count = modules.iter().filter(|module| module.evidence_bits.is_none()).count();
    (unmarked_count > 0).then(|| {
        format!("{} of {}, too small to mark", format_count(unmarked_count), format_quantity(modules.len(), "module"))
    })
}
