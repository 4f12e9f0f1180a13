//! Iterates over the sections of a binary by decoding only their headers, and removes byte ranges from them.

use std::ops::Range;

use wasm_encoder::SectionId;
use wasmparser::BinaryReader;

use super::features::FEATURES;
use super::patch::overwrite_leb128;

/// The size of the preamble: the magic number and the version.
pub const HEADER_BYTES: usize = 8;
/// The ID of the component section that contains a core module.
pub(crate) const CORE_MODULE_SECTION_ID: u8 = 1;
/// The ID of the component section that contains a nested component.
pub(crate) const COMPONENT_SECTION_ID: u8 = 4;
/// Zero as a five-byte LEB128: a placeholder that any `u32` can overwrite.
pub(crate) const PADDED_LEB128_ZERO: [u8; 5] = [0x80, 0x80, 0x80, 0x80, 0];

/// A section header. Offsets are relative to the start of the outermost binary.
#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub id: u8,
    /// The name of a custom section. Empty for other sections, and if the name is malformed.
    pub name: &'a str,
    /// The offset of the size field, which directly follows the ID.
    pub size_offset: usize,
    /// The byte range that the size field covers.
    pub contents: Range<usize>,
    /// The payload: `contents` without the name of a custom section.
    pub data: Range<usize>,
    /// Whether the declared size extends past the end of the binary. The ranges are then clamped to that end.
    pub is_truncated: bool,
}

impl Section<'_> {
    /// Whether the section has the core module section ID `id`.
    pub fn has_id(&self, id: SectionId) -> bool {
        self.id == id as u8
    }

    /// Whether the section contains a core module or a component, assuming that it belongs to a component.
    pub(crate) fn is_nested_binary(&self) -> bool {
        [CORE_MODULE_SECTION_ID, COMPONENT_SECTION_ID].contains(&self.id)
    }

    /// The byte range of the section, including its ID and size field.
    pub fn full_range(&self) -> Range<usize> {
        self.size_offset - 1..self.data.end
    }
}

/// Whether `bytes` starts with the preamble of a component, as opposed to that of a core module.
pub fn is_component(bytes: &[u8]) -> bool {
    wasmparser::Parser::is_component(bytes)
}

/// Iterates over the top-level sections of the module or component `bytes[binary_range]`. Stops before the first
/// section that is malformed or truncated.
pub(crate) fn read_sections(bytes: &[u8], binary_range: Range<usize>) -> impl Iterator<Item = Section<'_>> {
    read_sections_including_truncated(bytes, binary_range).take_while(|section| !section.is_truncated)
}

/// Like [`read_sections`], but also yields a final truncated section.
pub(crate) fn read_sections_including_truncated(
    bytes: &[u8],
    binary_range: Range<usize>,
) -> impl Iterator<Item = Section<'_>> {
    let mut offset = binary_range.end.min(binary_range.start + HEADER_BYTES);
    std::iter::from_fn(move || {
        let mut reader = create_reader(bytes, offset..binary_range.end);
        let (id, size_offset) = (reader.read_u8().ok()?, offset + 1);
        let size = reader.read_var_u32().ok()? as usize;
        let is_custom = id == SectionId::Custom as u8;
        // A custom section has at least a name length, so two zero bytes are trailing padding.
        if is_custom && size == 0 {
            return None;
        }
        let contents = get_reader_offset(&reader)..get_reader_offset(&reader) + size.min(reader.bytes_remaining());
        let mut contents_reader = create_reader(bytes, contents.clone());
        let name = if is_custom { contents_reader.read_unlimited_string().unwrap_or_default() } else { "" };
        offset = contents.end;
        let data = get_reader_offset(&contents_reader)..contents.end;
        Some(Section { id, name, size_offset, data, is_truncated: contents.len() < size, contents })
    })
}

/// Returns the sections of the valid binary `bytes` and of all binaries nested in it, in unspecified order.
pub fn read_sections_recursively(bytes: &[u8]) -> Vec<Section<'_>> {
    let mut result = Vec::new();
    let mut worklist = Vec::from_iter(Some(0..bytes.len()));
    while let Some(binary_range) = worklist.pop() {
        let is_in_component = is_component(&bytes[binary_range.clone()]);
        for section in read_sections(bytes, binary_range) {
            if is_in_component && section.is_nested_binary() {
                worklist.push(section.data.clone());
            }
            result.push(section);
        }
    }
    result
}

/// Removes the disjoint `ranges` from `bytes`, and reduces the size field of each enclosing section. Size fields keep
/// their widths, so no byte before the first range changes its offset.
pub(crate) fn remove_ranges(bytes: &mut Vec<u8>, mut ranges: Vec<Range<usize>>) {
    if ranges.is_empty() {
        return;
    }
    ranges.sort_unstable_by_key(|range| range.start);
    let mut prefix_sums = vec![0];
    for (index, range) in ranges.iter().enumerate() {
        prefix_sums.push(prefix_sums[index] + range.len());
    }
    let count_removed_before = |offset| prefix_sums[ranges.partition_point(|range| range.start < offset)];
    let size_reductions = read_sections_recursively(bytes).into_iter().map(|section| {
        (section.size_offset, count_removed_before(section.contents.end) - count_removed_before(section.contents.start))
    });
    for (size_offset, removed_bytes) in size_reductions.collect::<Vec<_>>() {
        decrement_leb128(bytes, size_offset, removed_bytes);
    }
    for (index, range) in ranges.iter().enumerate() {
        let retained = range.end..ranges.get(index + 1).map_or(bytes.len(), |next| next.start);
        bytes.copy_within(retained, range.end - prefix_sums[index + 1]);
    }
    bytes.truncate(bytes.len() - prefix_sums[ranges.len()]);
}

/// Subtracts `amount` from the unsigned LEB128 at `offset`, keeping its width.
pub(crate) fn decrement_leb128(bytes: &mut [u8], offset: usize, amount: usize) {
    if let Ok(value) = BinaryReader::new(&bytes[offset..], 0).read_var_u32() {
        overwrite_leb128(&mut bytes[offset..], value - amount as u32);
    }
}

/// Creates a reader of `bytes[range]` that reports offsets relative to the start of `bytes`.
pub fn create_reader(bytes: &[u8], range: Range<usize>) -> BinaryReader<'_> {
    BinaryReader::new_features(&bytes[range.clone()], range.start as u64, FEATURES)
}

/// Returns the current offset of a reader from [`create_reader`].
pub fn get_reader_offset(reader: &BinaryReader) -> usize {
    reader.original_position() as usize
}

/// Advances past a size-prefixed byte sequence, and returns its byte range without the prefix.
pub(crate) fn read_sized_range(reader: &mut BinaryReader) -> wasmparser::Result<Range<usize>> {
    let contents_reader = reader.read_reader()?;
    Ok(get_reader_offset(&contents_reader)..get_reader_offset(reader))
}

#[cfg(test)]
mod tests {
    use super::{Section, read_sections_recursively, remove_ranges};

    #[test]
    fn removing_sections_updates_the_sizes_of_enclosing_sections() {
        let build_component = |custom_section: &str| {
            let core_module = format!("(core module {custom_section} (func))");
            wat::parse_str(format!("(component (component {core_module}) {core_module})")).unwrap()
        };
        let mut bytes = build_component(r#"(@custom "extra" (before func) "payload")"#);
        let ranges: Vec<_> = read_sections_recursively(&bytes)
            .iter()
            .filter(|section| section.name == "extra")
            .map(Section::full_range)
            .collect();
        assert_eq!(ranges.len(), 2);
        remove_ranges(&mut bytes, ranges);
        assert_eq!(bytes, build_component(""));
    }
}
