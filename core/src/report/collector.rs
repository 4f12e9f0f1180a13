//! Retains the traces that a report needs, so that tracing a large directory does not keep every module in memory.

use crate::examine::{ExaminedContent, SkippedLines, Trace, UnreadInput};

/// Accumulates the results of tracing many files, for [`Report::of_traces`](super::Report::of_traces).
#[derive(Default)]
pub struct TraceCollector {
    /// Every trace with a named or unresolved mark or, while there is none, only the most relevant trace.
    traces: Vec<Trace>,
    unread_inputs: Vec<UnreadInput>,
}

impl TraceCollector {
    /// Adds the trace of one file, or the reason why the file was not read.
    pub fn add_result(&mut self, result: Result<Trace, UnreadInput>) {
        let mut trace = match result {
            Ok(trace) => trace,
            Err(unread) => return self.unread_inputs.push(unread),
        };
        self.unread_inputs.append(&mut trace.unread);
        let has_mark =
            |trace: &Trace| trace.modules.iter().any(|module| !module.matches.is_empty() || module.unresolved > 0);
        let rank_trace = |trace: &Trace| {
            let contents = trace.modules.iter().filter_map(|module| module.content.as_ref());
            contents.map(rank_relevance).max()
        };
        if has_mark(&trace) {
            self.traces.pop_if(|previous| !has_mark(previous));
            self.traces.push(trace);
        } else if self.traces.last().is_none_or(|last| !has_mark(last) && rank_trace(last) <= rank_trace(&trace)) {
            self.traces = vec![trace];
        }
    }

    /// Returns the retained traces. The first one carries every unread input, and the ledger's `skipped_lines`.
    pub fn finish(mut self, skipped_lines: Vec<SkippedLines>) -> Vec<Trace> {
        if let Some(first) = self.traces.first_mut() {
            (first.unread, first.untried) = (self.unread_inputs, skipped_lines);
        }
        self.traces
    }
}

/// Without a match, a report describes the module that shares the most code with an original, or else the largest.
pub(super) fn rank_relevance(content: &ExaminedContent) -> impl Ord + use<> {
    (content.comparison.as_ref().map(|comparison| comparison.shared_bytes), content.bytes.len())
}
