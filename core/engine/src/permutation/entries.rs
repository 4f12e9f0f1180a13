//! Locates the entries of a section, and permutes them in place.

use std::ops::Range;

use wasmparser::{FromReader, SectionLimited};

use super::error::ReorderError;

/// Returns each entry of `section` with its byte range.
pub fn read_entries<'a, T: FromReader<'a>>(
    section: SectionLimited<'a, T>,
) -> wasmparser::Result<Vec<(T, Range<usize>)>> {
    let (mut reader, mut entries) = (section.into_iter(), Vec::new());
    loop {
        let start = reader.original_position() as usize;
        let Some(entry) = reader.next() else { return Ok(entries) };
        entries.push((entry?, start..reader.original_position() as usize));
    }
}

/// Returns the new index of each old index. Fails unless `order` is a permutation of `0..item_count`.
pub(crate) fn invert_permutation(order: &[u32], item_count: usize) -> Result<Vec<u32>, ReorderError> {
    if order.len() != item_count {
        return Err(ReorderError::NotPermutation);
    }
    let mut inverse = vec![None; item_count];
    for (new_index, &old_index) in (0..).zip(order) {
        *inverse.get_mut(old_index as usize).ok_or(ReorderError::NotPermutation)? = Some(new_index);
    }
    inverse.into_iter().collect::<Option<_>>().ok_or(ReorderError::NotPermutation)
}

/// Rearranges the contiguous `entry_ranges` of `bytes` according to `order`.
pub(crate) fn permute_entries(bytes: &mut [u8], entry_ranges: &[Range<usize>], order: &[u32]) {
    let entries: Vec<_> = order.iter().map(|&old_index| &bytes[entry_ranges[old_index as usize].clone()]).collect();
    let permuted = entries.concat();
    let start = entry_ranges.first().map_or(0, |first| first.start);
    bytes[start..][..permuted.len()].copy_from_slice(&permuted);
}
