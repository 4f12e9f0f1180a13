//! Renders result summaries for a terminal.

use anyhow::Result;
use wasmtint_core::Detection;
use wasmtint_core::examine::{Finding, Summary};

use super::advice;
use super::show::{self, SUCCESS_STYLE, WARNING_STYLE};

/// Formats the verdict on `suspect_name`, followed by the message and the evidence.
pub fn format_detection(suspect_name: &str, detection: &Detection) -> String {
    format_summary(&Summary::from_detection(suspect_name, detection), detection.is_found())
}

/// Formats the headline of `summary`, followed by its rows and remedies. `is_success` selects the headline's color.
pub fn format_summary(summary: &Summary, is_success: bool) -> String {
    let style = if is_success { SUCCESS_STYLE } else { WARNING_STYLE };
    let mut rows: Vec<_> = summary.rows.iter().map(|row| (row.label.as_str(), show::escape_text(&row.text))).collect();
    rows.extend(advice::format_remedies(&summary.remedies).into_iter().map(|sentence| ("Next", sentence)));
    show::format_block(format_args!("{style}{}{style:#}", show::escape_text(&summary.headline)), &rows)
}

/// Prints the notes of `summary` to standard error.
pub fn print_notes(summary: &Summary) {
    summary.notes.iter().for_each(show::print_note);
}

/// Prints the result of `verify` or `extract`.
pub fn print_finding(finding: &Finding, json: bool) -> Result<()> {
    let summary = finding.summary();
    if json {
        show::print_json(finding)?;
    } else {
        show::print_line(format_summary(&summary, finding.detection.is_found()))?;
        finding.constraint_edges.iter().flatten().try_for_each(|edge| show::print_line(format_args!("    {edge}")))?;
    }
    print_notes(&summary);
    Ok(())
}
