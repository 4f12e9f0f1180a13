//! Measures how much of an original's code a suspect contains, by matching functions. No key is involved.

use serde::Serialize;
use wasmtint_engine::align::{Comparison, IndexedSuspect, Original};
use wasmtint_engine::module::ModuleError;

use super::file_scan::{FileScan, ScannedItem};
use super::{ExamineError, ExaminedContent, InputFile, InputMetadata, UnreadInput};
use crate::input::InputError;

/// The result of `compare`, for the suspect module that contains the most code of the original.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(rename = "Compared"))]
#[non_exhaustive]
pub struct ComparisonResult {
    /// The shared code.
    #[serde(flatten)]
    pub comparison: Comparison,
    /// The suspect's file name, followed by the member path if the file is an archive.
    pub path: String,
    /// The module's 1-based number in the file.
    #[serde(rename = "module")]
    pub module_number: usize,
    /// The number of modules in the file.
    #[serde(rename = "modules")]
    pub module_count: usize,
    /// The input that could not be read completely.
    pub unread: Vec<UnreadInput>,
    /// The suspect and the original, for a report.
    #[serde(skip)]
    pub(crate) inputs: InputMetadata,
    /// The compared module, for a report.
    #[serde(skip)]
    pub(crate) content: ExaminedContent,
    /// The names of the excluded files.
    #[serde(skip)]
    pub(crate) excluded_file_names: Vec<String>,
    /// `path` for display, with the module number if several modules have that path.
    #[serde(skip)]
    pub(crate) label: String,
}

struct ComparedModule {
    comparison: Comparison,
    bytes: Vec<u8>,
}

/// Finds the functions of `original` in `suspect`. Functions that also occur in one of `excluded_files`, such as those
/// of a common libc, are not counted.
///
/// # Errors
///
/// [`ExamineError::Unreadable`] if `original` does not contain exactly one valid module, if an excluded file is not
/// completely readable, if `suspect` contains no module, or if no code is shared and part of `suspect` is unreadable.
pub fn compare(
    mut original: InputFile<'_>,
    mut suspect: InputFile<'_>,
    excluded_files: Vec<InputFile<'_>>,
) -> Result<ComparisonResult, ExamineError> {
    let original_bytes = read_single_module(&mut original)?;
    let to_original_error = |error: ModuleError| ExamineError::unreadable(&original.file_name, error);
    let original_module = Original::parse(&original_bytes).map_err(to_original_error)?;

    let (mut excluded_functions, mut excluded_file_names) = (Vec::new(), Vec::new());
    for mut file in excluded_files {
        let scan = FileScan::scan_modules(&mut file, |module| {
            Ok(original_module
                .match_functions(&IndexedSuspect::new(module)?)
                .map_err(to_original_error)?
                .matched_flags())
        })?;
        if scan.items.is_empty() || !scan.unread.is_empty() {
            return Err(scan.into_error(&file.file_name));
        }
        excluded_functions.extend(scan.items.into_iter().map(|item| item.result));
        excluded_file_names.push(file.file_name);
    }

    let mut scan = FileScan::scan_modules(&mut suspect, |module| {
        let indexed = IndexedSuspect::new(module)?;
        let comparison =
            original_module.match_functions(&indexed).map_err(to_original_error)?.to_comparison(&excluded_functions);
        Ok(ComparedModule { comparison, bytes: module.bytes.to_vec() })
    })?;
    let shared_bytes = |index: usize| scan.items[index].result.comparison.shared_bytes;
    let best_index = (0..scan.items.len()).rev().max_by_key(|&index| (shared_bytes(index), scan.items[index].size));
    // "Nothing is shared" is a valid result only if all code was read.
    let Some(best_index) = best_index.filter(|&index| scan.unread.is_empty() || shared_bytes(index) > 0) else {
        return Err(scan.into_error(&suspect.file_name));
    };
    let ScannedItem { path, label, id, result: ComparedModule { comparison, bytes }, .. } =
        scan.items.swap_remove(best_index);
    Ok(ComparisonResult {
        content: ExaminedContent {
            bytes,
            is_module: true,
            original_index: Some(0),
            comparison: Some(comparison.clone()),
        },
        comparison,
        path,
        module_number: id.into(),
        module_count: scan.module_count,
        unread: scan.unread,
        inputs: InputMetadata { suspect: suspect.compute_metadata()?, originals: vec![original.compute_metadata()?] },
        excluded_file_names,
        label,
    })
}

fn read_single_module(file: &mut InputFile<'_>) -> Result<Vec<u8>, ExamineError> {
    let mut scan = FileScan::scan_modules(file, |module| Ok(module.bytes.to_vec()))?;
    scan.items.retain(|item| !item.is_undecodable);
    scan.items.dedup_by(|next, previous| next.result == previous.result);
    match scan.items.len() {
        1 if scan.unread.is_empty() => Ok(scan.items.remove(0).result),
        0 | 1 => Err(scan.into_error(&file.file_name)),
        module_count => Err(ExamineError::unreadable(&file.file_name, InputError::MultipleModules(module_count))),
    }
}
