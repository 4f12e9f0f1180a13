//! Executes a plan for one copy: re-encodes the changed blobs level by level, from the modules to the root.

use rayon::prelude::*;

use super::encoder::{Encoder, has_hard_coded_length};
use super::error::PackageError;
use super::plan::{BlobIndex, Dependency, Plan};
use crate::archive::tar;
use crate::edit::{Edit, EditedBytes, apply_edits};

/// Returns, for each blob, whether it changes when the modules selected by `is_replaced` do.
///
/// Fails if a changed blob cannot be written.
pub(super) fn find_changed_blobs(plan: &Plan, is_replaced: impl Fn(usize) -> bool) -> Result<Vec<bool>, PackageError> {
    if let Some(error) = plan.write_error.as_ref().filter(|_| (0..plan.modules.len()).any(&is_replaced)) {
        return Err(error.clone());
    }
    let mut is_changed = vec![false; plan.blobs.len()];
    for &index in plan.levels.iter().flatten() {
        let blob = &plan.blobs[index];
        let mut changed_inputs =
            blob.dependencies.iter().filter(|dependency| is_changed[dependency.input_blob]).peekable();
        if changed_inputs.peek().is_none() && !blob.module_index.is_some_and(&is_replaced) {
            continue;
        }
        let encoder_error = changed_inputs.find_map(|dependency| dependency.encoder.as_ref().err());
        if let Some(error) = blob.write_error.as_ref().or(encoder_error) {
            return Err(error.clone());
        }
        is_changed[index] = true;
    }
    Ok(is_changed)
}

/// Returns the new contents of each blob, or `None` for a blob that is unchanged.
pub(super) fn rewrite_blobs<'a>(
    plan: &Plan,
    replacements: &[Option<&'a [u8]>],
) -> Result<Vec<Option<EditedBytes<'a>>>, PackageError> {
    let is_changed = find_changed_blobs(plan, |module_index| replacements[module_index].is_some())?;
    let mut new_blobs: Vec<_> = plan.blobs.iter().map(|_| None).collect();
    for level in &plan.levels {
        let rewrite = |&index: &BlobIndex| match plan.blobs[index]
            .module_index
            .and_then(|module_index| replacements[module_index])
        {
            Some(module) => (index, Ok(EditedBytes { bytes: module.into(), unchanged_ranges: Vec::new() })),
            None => (index, rewrite_blob(plan, index, &new_blobs)),
        };
        for (index, result) in level.par_iter().filter(|&&index| is_changed[index]).map(rewrite).collect::<Vec<_>>() {
            new_blobs[index] = Some(result?);
        }
    }
    Ok(new_blobs)
}

fn rewrite_blob(
    plan: &Plan,
    index: BlobIndex,
    new_blobs: &[Option<EditedBytes<'_>>],
) -> Result<EditedBytes<'static>, PackageError> {
    let (blob, original) = (&plan.blobs[index], plan.get_original_bytes(index));
    let create_overflow_error = || PackageError::ZipOverflow { path: blob.path.clone() };
    let build_edit = |Dependency { range, input_blob, encoder }: &Dependency, new_input: &EditedBytes<'_>| {
        let (source, old_input) = (&original[range.clone()], plan.get_original_bytes(*input_blob));
        let replacement = match encoder.as_ref().map_err(Clone::clone)? {
            Encoder::Verbatim => new_input.bytes.to_vec(),
            Encoder::Gzip(gzip) => gzip.encode(new_input),
            Encoder::Brotli(brotli) => brotli.encode(&new_input.bytes, old_input),
            Encoder::String { style, .. } => {
                if new_input.bytes.len() != old_input.len() && has_hard_coded_length(original, range, old_input.len()) {
                    return Err(PackageError::HardCodedLength { path: blob.path.clone(), length: old_input.len() });
                }
                style.encode(source, &new_input.bytes)
            }
            Encoder::TarMember { header_length } => {
                tar::encode_member(&source[..*header_length], old_input.len(), &new_input.bytes)
            }
            Encoder::ZipMember(member) => member.encode(source, new_input).ok_or_else(create_overflow_error)?,
            Encoder::Digest(notation) => notation.format_digest(source, &new_input.bytes),
        };
        Ok(Edit { range: range.clone(), replacement })
    };
    let mut edits = blob
        .dependencies
        .par_iter()
        .filter_map(|dependency| Some(build_edit(dependency, new_blobs[dependency.input_blob].as_ref()?)))
        .collect::<Result<Vec<_>, _>>()?;
    if let Some(directory) = &blob.zip_directory {
        edits.push(directory.build_edit(original, &edits).ok_or_else(create_overflow_error)?);
    }
    Ok(apply_edits(original, edits))
}
