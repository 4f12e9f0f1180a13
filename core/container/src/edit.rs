//! Range replacements in a byte buffer.

use std::borrow::Cow;
use std::ops::Range;

pub(crate) struct Edit {
    pub(crate) range: Range<usize>,
    pub(crate) replacement: Vec<u8>,
}

/// A range that was copied verbatim from the original buffer.
pub(crate) struct UnchangedRange {
    pub(crate) old_range: Range<usize>,
    pub(crate) new_start: usize,
}

/// An edited buffer. Its unchanged ranges let a compressor reuse output across copies.
pub(crate) struct EditedBytes<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    pub(crate) unchanged_ranges: Vec<UnchangedRange>,
}

/// Applies `edits`, which are sorted by start offset. An edit that starts inside an earlier one is dropped: it is a
/// false match for a digest inside an encoded module.
pub(crate) fn apply_edits(original: &[u8], edits: Vec<Edit>) -> EditedBytes<'static> {
    let capacity = edits
        .iter()
        .fold(original.len(), |size, edit| (size + edit.replacement.len()).saturating_sub(edit.range.len()));
    let (mut bytes, mut unchanged_ranges, mut previous_end) = (Vec::with_capacity(capacity), Vec::new(), 0);
    let final_edit = Edit { range: original.len()..original.len(), replacement: Vec::new() };
    for Edit { range, replacement } in edits.into_iter().chain([final_edit]) {
        let Some(unchanged) = original.get(previous_end..range.start) else { continue };
        unchanged_ranges.push(UnchangedRange { old_range: previous_end..range.start, new_start: bytes.len() });
        bytes.extend_from_slice(unchanged);
        bytes.extend_from_slice(&replacement);
        previous_end = range.end;
    }
    EditedBytes { bytes: Cow::Owned(bytes), unchanged_ranges }
}
