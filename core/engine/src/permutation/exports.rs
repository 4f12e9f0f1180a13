//! Permutes the entries of the export section.

use std::ops::Range;

use wasm_encoder::SectionId;
use wasmparser::{Export, ExportSectionReader};

use super::entries::{invert_permutation, permute_entries, read_entries};
use super::error::ReorderError;
use crate::module::Module;
use crate::module::sections::{create_reader, is_component, read_sections};

/// Returns the export names of a core module in section order, or an empty vector for a component.
pub fn read_export_names<'a>(module: &Module<'a>) -> Vec<&'a str> {
    read_exports(module.bytes).unwrap_or_default().into_iter().map(|(export, _)| export.name).collect()
}

/// Permutes the exports of the core module `bytes` according to `order`.
///
/// # Errors
///
/// Fails if `bytes` is a component or is malformed, or if `order` is not a permutation of its exports.
pub fn reorder_exports(bytes: &mut [u8], order: &[u32]) -> Result<(), ReorderError> {
    let entry_ranges: Vec<_> = read_exports(bytes)?.into_iter().map(|(_, range)| range).collect();
    invert_permutation(order, entry_ranges.len())?;
    permute_entries(bytes, &entry_ranges, order);
    Ok(())
}

fn read_exports(bytes: &[u8]) -> Result<Vec<(Export<'_>, Range<usize>)>, ReorderError> {
    if is_component(bytes) {
        return Err(ReorderError::Component);
    }
    match read_sections(bytes, 0..bytes.len()).find(|section| section.has_id(SectionId::Export)) {
        Some(section) => Ok(read_entries(ExportSectionReader::new(create_reader(bytes, section.data))?)?),
        None => Ok(Vec::new()),
    }
}
