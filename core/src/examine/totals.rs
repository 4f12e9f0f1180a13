//! Aggregates the traces of many files into one verdict.

use super::formatting::{format_count, format_quantity};
use super::{Outcome, SkippedLines, Trace, TracedModule, Tracer, UnreadInput};

/// Aggregates the results of [`Examiner::trace_in_batch`](super::Examiner::trace_in_batch).
pub struct TraceTotals<'a> {
    tracer: &'a Tracer,
    module_count: usize,
    matched_module_count: usize,
    matched_raw_count: usize,
    /// The number of modules and raw ranges that have an unresolved mark.
    unresolved_count: usize,
    /// The number of files that have no module, no mark and no read error.
    skipped_file_count: usize,
    unread_count: usize,
    has_module_or_memory: bool,
    detected_invalid_lines: Vec<SkippedLines>,
}

impl<'a> TraceTotals<'a> {
    /// Creates the totals of an empty batch.
    pub fn new(tracer: &'a Tracer) -> Self {
        Self {
            tracer,
            module_count: 0,
            matched_module_count: 0,
            matched_raw_count: 0,
            unresolved_count: 0,
            skipped_file_count: 0,
            unread_count: 0,
            has_module_or_memory: false,
            detected_invalid_lines: Vec::new(),
        }
    }

    /// Adds the result of one file.
    pub fn add_trace(&mut self, trace: &Trace) {
        for result in &trace.modules {
            let has_match = usize::from(!result.matches.is_empty());
            if result.module.is_module() {
                self.module_count += 1;
                self.matched_module_count += has_match;
            } else {
                self.matched_raw_count += has_match;
            }
            self.unresolved_count += usize::from(result.unresolved > 0);
        }
        let is_counted = |result: &TracedModule| result.module.is_module() || result.has_any_mark();
        self.skipped_file_count += usize::from(!trace.modules.iter().any(is_counted) && trace.unread.is_empty());
        self.unread_count += trace.unread.len();
        self.has_module_or_memory |= trace.has_module_or_memory;
        self.detected_invalid_lines.extend_from_slice(&trace.untried);
    }

    /// Counts a file or directory that could not be opened.
    pub fn add_unread_input(&mut self) {
        self.unread_count += 1;
    }

    /// Returns the ledger lines that were not tested. If no recipient is named, this verifies every signature.
    pub fn collect_skipped_lines(&self) -> Vec<SkippedLines> {
        self.tracer.collect_skipped_lines(self.has_match(), &self.detected_invalid_lines)
    }

    /// Checks that the batch, whose display name is `input_name`, contained something to examine.
    ///
    /// # Errors
    ///
    /// Fails if all input was readable, but none of it is a module or a memory image.
    pub fn check_has_content(&self, input_name: &str) -> Result<(), UnreadInput> {
        if self.has_module_or_memory || self.unread_count > 0 || self.has_match() {
            return Ok(());
        }
        let reason = format!(
            "no module or memory image was found in {}, so there is no verdict. If the program downloads or decodes its \
             module at run time, capture the module while it runs. To examine a file as raw bytes, give its path",
            format_quantity(self.skipped_file_count, "file")
        );
        Err(UnreadInput::new(input_name, reason))
    }

    /// Returns the verdict for the whole batch and the ledger.
    pub fn outcome(&self) -> Outcome {
        if self.has_match() {
            Outcome::Found
        } else if self.unresolved_count > 0 {
            Outcome::Unresolved
        } else if self.has_module_or_memory && self.unread_count == 0 && self.collect_skipped_lines().is_empty() {
            Outcome::NotFound
        } else {
            Outcome::Incomplete
        }
    }

    /// Formats the totals as the closing line of `trace`.
    pub fn format_summary(&self) -> String {
        let raw_matches = match self.matched_raw_count {
            0 => String::new(),
            file_count => format!(", and the data in {},", format_quantity(file_count, "other file")),
        };
        let unresolved = match self.unresolved_count {
            0 => String::new(),
            result_count => format!(" {} unresolved.", format_count(result_count)),
        };
        format!(
            "Traced {} of {}{raw_matches} against {}.{unresolved} Skipped {} with no module, and {} that could not be \
             read in full.",
            format_count(self.matched_module_count),
            format_quantity(self.module_count, "module"),
            format_quantity(self.tracer.mark_count(), "mark"),
            format_quantity(self.skipped_file_count, "file"),
            format_count(self.unread_count),
        )
    }

    fn has_match(&self) -> bool {
        self.matched_module_count + self.matched_raw_count > 0
    }
}
