//! Locates the function bodies in a code section whose size prefixes may be corrupt. After a corrupt prefix it
//! resynchronizes on the longest sequence of size-prefixed bodies that ends exactly at the end of the section.

use std::ops::Range;

use foldhash::HashMap;

use crate::module::sections::{Section, create_reader, get_reader_offset, read_sized_range};

const END_OPCODE: u8 = 0x0b;
/// The implementation limit of web engines.
const MAX_FUNCTIONS: usize = 1_000_000;

/// The bodies found in a code section.
#[derive(Default)]
pub struct BodyRanges {
    /// The number of bodies that the section should contain.
    pub expected_count: usize,
    /// The byte range of each body, or `None` if it was not located. A truncated section has fewer than expected.
    pub ranges: Vec<Option<Range<usize>>>,
}

/// Locates the bodies of `code_section`. `declared_count` is the number of entries in the function section.
pub(crate) fn locate_bodies(bytes: &[u8], code_section: &Section, declared_count: usize) -> BodyRanges {
    let mut reader = create_reader(bytes, code_section.data.clone());
    let encoded_count = reader.read_var_u32().map_or(0, |count| (count as usize).min(MAX_FUNCTIONS));
    let (first_offset, section_end) = (get_reader_offset(&reader), code_section.data.end);
    let expected_count = if declared_count == 0 { encoded_count } else { declared_count };
    let read_bodies_from = |offset: usize| {
        let mut reader = create_reader(bytes, offset..section_end);
        std::iter::from_fn(move || read_sized_range(&mut reader).ok())
    };
    let mut bodies: Vec<_> = read_bodies_from(first_offset).take(MAX_FUNCTIONS).collect();
    let is_framing_valid = bodies.last().is_some_and(|last| last.end == section_end)
        && [encoded_count, expected_count].contains(&bodies.len());
    if is_framing_valid {
        return BodyRanges { expected_count: bodies.len(), ranges: bodies.into_iter().map(Some).collect() };
    }
    bodies.truncate(expected_count);
    if code_section.is_truncated {
        return BodyRanges { expected_count, ranges: bodies.into_iter().map(Some).collect() };
    }
    // A size prefix is corrupt. Bodies before it are indexed from the start, and bodies after it from the end.
    let plausible_count = bodies.iter().take_while(|body| bytes[(*body).clone()].ends_with(&[END_OPCODE])).count();
    let trusted_count = plausible_count.saturating_sub(1);
    let search_start = bodies[..trusted_count].last().map_or(first_offset, |body| body.end);
    let suffix_offset = find_suffix_offset(bytes, search_start..section_end, expected_count - trusted_count);
    let suffix: Vec<_> = read_bodies_from(suffix_offset).collect();
    let prefix_limit = suffix.first().map_or(section_end, |body| body.start);
    let prefix = bodies.into_iter().take(plausible_count).take_while(|body| body.end < prefix_limit);
    let mut ranges: Vec<_> = prefix.map(Some).collect();
    ranges.resize(expected_count - suffix.len(), None);
    ranges.extend(suffix.into_iter().map(Some));
    BodyRanges { expected_count, ranges }
}

/// Returns the start of the longest sequence of at most `max_count` size-prefixed bodies that ends exactly at the end
/// of `search_range`, by dynamic programming over the offsets in descending order.
fn find_suffix_offset(bytes: &[u8], search_range: Range<usize>, max_count: usize) -> usize {
    let mut body_counts = HashMap::from_iter([(search_range.end, 0)]);
    let (mut best_count, mut best_offset) = (0, search_range.end);
    for offset in search_range.clone().rev() {
        let Some(body_end) = find_body_end(&bytes[..search_range.end], offset) else { continue };
        let Some(&count) = body_counts.get(&body_end) else { continue };
        if count < max_count && body_counts.len() < 4 * MAX_FUNCTIONS {
            body_counts.insert(offset, count + 1);
            (best_count, best_offset) = (best_count, best_offset).max((count + 1, offset));
        }
    }
    best_offset
}

/// Decodes a size prefix at `offset`, and returns the end of that body if its last byte is the `end` opcode. This runs
/// at every offset, and wasmparser's reader would allocate an error for most of them.
fn find_body_end(bytes: &[u8], offset: usize) -> Option<usize> {
    let width = 1 + bytes[offset..].iter().take(4).position(|&byte| byte < 0x80)?;
    let size = bytes[offset..offset + width].iter().rfold(0, |size, byte| size << 7 | usize::from(byte & 0x7f));
    let end = offset + width + size;
    (size > 1 && bytes.get(end - 1) == Some(&END_OPCODE)).then_some(end)
}
