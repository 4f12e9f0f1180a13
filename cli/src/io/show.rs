//! Terminal output: results go to standard output, and diagnostics to standard error. `anstream` strips the colors
//! unless the stream is a terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde::Serialize;

/// The style of a positive result. Format a style with `{}` to set it, and with `{:#}` to reset it.
pub const SUCCESS_STYLE: Style = AnsiColor::Green.on_default().bold();
/// The style of a negative result or a warning.
pub const WARNING_STYLE: Style = AnsiColor::Yellow.on_default().bold();
/// The style of an error.
pub const ERROR_STYLE: Style = AnsiColor::Red.on_default().bold();
/// The style of a heading.
pub const HEADING_STYLE: Style = Style::new().bold();

/// The exit status of any error.
pub const ERROR_EXIT_STATUS: u8 = 2;

/// Returns the exit status of a detection: 0 if the mark was found, and 1 if not.
pub fn to_exit_code(is_found: bool) -> ExitCode {
    ExitCode::from(u8::from(!is_found))
}

/// Prints a line of the result. Apply [`escape_text`] to text from users or modules first.
pub fn print_line(line: impl Display) -> Result<()> {
    ignore_closed_pipe(writeln!(anstream::stdout(), "{line}")).context("cannot write standard output")
}

/// Prints `value` as one line of JSON.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_line(to_json(value)?)
}

/// Serializes `value` as one line of JSON, with terminal control characters escaped.
pub fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(escape_controls(&serde_json::to_string(value)?, |character| format!("\\u{:04x}", u32::from(character))))
}

/// Formats a headline, followed by aligned label-value rows.
pub fn format_block(headline: impl Display, rows: &[(&str, String)]) -> String {
    let width = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    rows.iter().fold(headline.to_string(), |block, (label, value)| block + &format!("\n  {label:<width$}  {value}"))
}

/// Writes `bytes` to standard output unmodified.
pub fn write_stdout(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    ignore_closed_pipe(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// A reader such as `head` may close the pipe early. That must affect neither the work nor the exit status.
fn ignore_closed_pipe(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Prints a line to standard error.
pub fn print_stderr(line: impl Display) {
    // A failure to write to standard error cannot be reported.
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// Prints an escaped note to standard error.
pub fn print_note(message: impl Display) {
    print_stderr(format_args!("{HEADING_STYLE}note:{HEADING_STYLE:#} {}", escape_text(&message.to_string())));
}

/// Prints an escaped warning to standard error.
pub fn print_warning(message: impl Display) {
    print_stderr(format_args!("{WARNING_STYLE}warning:{WARNING_STYLE:#} {}", escape_text(&message.to_string())));
}

/// Prints an escaped error, with its sources and remedies, to standard error.
pub fn print_error(error: &anyhow::Error) {
    print_stderr(format_args!("{ERROR_STYLE}error:{ERROR_STYLE:#} {}", escape_text(&format_error(error))));
}

/// Formats an error, its sources and its remedies on one line. A source that its parent already quotes is omitted.
pub fn format_error(error: &anyhow::Error) -> String {
    let mut causes: Vec<String> = error.chain().map(ToString::to_string).collect();
    causes.dedup_by(|cause, outer| outer.contains(cause.as_str()));
    [causes.join(": ")].into_iter().chain(super::advice::format_error_remedies(error)).collect::<Vec<_>>().join(". ")
}

/// Escapes the control characters, line separators and bidirectional overrides in untrusted text.
pub fn escape_text(text: &str) -> String {
    escape_controls(text, |character| character.escape_default().to_string())
}

fn escape_controls(text: &str, format_escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let is_layout_control = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || is_layout_control {
            escaped.push_str(&format_escape(character))
        } else {
            escaped.push(character)
        }
    }
    escaped
}

/// Returns the display name of an input path.
pub fn format_input_path(path: &Path) -> String {
    if super::is_stdio(path) { "standard input".into() } else { escape_text(&path.to_string_lossy()) }
}

/// Returns the display name of an output path.
pub fn format_output_path(path: &Path) -> String {
    if super::is_stdio(path) { "standard output".into() } else { format_input_path(path) }
}

/// Formats evidence, rounded down so that it is never overstated.
pub fn format_bits(bits: f64) -> String {
    format_quantity(bits as usize, "bit", "bits")
}

/// Formats a number with thousands separators.
pub fn format_count(number: usize) -> String {
    indicatif::HumanCount(number as u64).to_string()
}

/// Formats a number, followed by the singular or plural noun.
pub fn format_quantity(number: usize, singular: &str, plural: &str) -> String {
    format!("{} {}", format_count(number), if number == 1 { singular } else { plural })
}
