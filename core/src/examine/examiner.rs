//! The configuration that all examinations share.

use wasmtint_engine::format::LayoutKey;

use super::analyzed_input::AnalyzedInput;
use super::file_scan::{FileScan, ScanOutput};
use super::original::OriginalRelease;
use super::{ExamineError, ExaminedContent, InputFile, InputMetadata};
use crate::package::Entry;

/// Examines any number of suspects, also concurrently. Each original is analyzed only once.
#[derive(Default)]
pub struct Examiner {
    pub(super) originals: Vec<OriginalRelease>,
    pub(super) recovers_edges: bool,
    retains_report_data: bool,
}

/// A detector's result for one item, and that item's content if report data was requested.
pub(super) struct WithContent<T> {
    pub value: T,
    pub content: Option<ExaminedContent>,
}

impl Examiner {
    /// Adds an unmarked release: a module, or any file that contains modules. An original recovers evidence from a
    /// suspect that was optimized or merged with other code, and identifies inherited marks. It is used only to detect
    /// marks whose receipts record its hash.
    ///
    /// # Errors
    ///
    /// [`ExamineError::Unreadable`] if `bytes` contains no valid module.
    pub fn with_original(self, file_name: &str, bytes: Vec<u8>) -> Result<Self, ExamineError> {
        Ok(self.with_release(OriginalRelease::from_file(file_name, bytes)?))
    }

    /// Like [`Examiner::with_original`], for a release that is a directory.
    ///
    /// # Errors
    ///
    /// [`ExamineError::Unreadable`] if `entries` cannot be read as a package, or contains no valid module.
    pub fn with_original_directory(self, directory_name: &str, entries: Vec<Entry>) -> Result<Self, ExamineError> {
        Ok(self.with_release(OriginalRelease::from_directory(directory_name, entries)?))
    }

    fn with_release(mut self, release: OriginalRelease) -> Self {
        if self.originals.iter().all(|original| original.metadata.sha256 != release.metadata.sha256) {
            self.originals.push(release);
        }
        self
    }

    /// Also recovers constraint edges, by comparing the suspect's coloring with the original's.
    #[must_use]
    pub fn with_edges(self) -> Self {
        Self { recovers_edges: true, ..self }
    }

    /// Retains in each result the file hashes and module contents that a report needs.
    #[must_use]
    pub fn with_report_data(self) -> Self {
        Self { retains_report_data: true, ..self }
    }

    /// Analyzes each item of `suspect` under `layout_keys`, and calls `detect` on it.
    pub(super) fn scan_file<T: Send>(
        &self,
        suspect: &mut InputFile<'_>,
        layout_keys: &[&LayoutKey],
        detect: impl Fn(&AnalyzedInput<'_>) -> T + Sync,
    ) -> Result<FileScan<WithContent<T>>, ExamineError> {
        let visit = |input: &AnalyzedInput<'_>| ScanOutput {
            result: WithContent {
                value: detect(input),
                content: self.retains_report_data.then(|| input.to_examined_content()),
            },
            has_sites: input.has_sites(),
        };
        FileScan::scan(suspect, |input| AnalyzedInput::analyze(input, &self.originals, layout_keys, visit))
    }

    /// Returns `None` unless report data was requested.
    pub(super) fn collect_input_metadata(
        &self,
        suspect: &mut InputFile<'_>,
    ) -> Result<Option<InputMetadata>, ExamineError> {
        if !self.retains_report_data {
            return Ok(None);
        }
        let originals = self.originals.iter().map(|original| original.metadata.clone()).collect();
        Ok(Some(InputMetadata { suspect: suspect.compute_metadata()?, originals }))
    }
}
