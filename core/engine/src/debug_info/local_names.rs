//! Reads the local names of a name section, and removes those that recoloring has invalidated.

use std::ops::Range;

use crate::module::names::{EntryList, LOCAL_NAMES_ID, read_subsections};
use crate::module::sections::{Section, decrement_leb128};

/// One entry of the local names subsection. Offsets are relative to the start of the file.
#[derive(Clone, Debug)]
pub struct LocalName {
    /// The index of the function in the function index space.
    pub wasm_function_index: u32,
    pub local: u32,
    entry_range: Range<usize>,
    /// The offset of the entry count of the function's name map.
    count_offset: usize,
    /// The offset of the subsection's size field.
    subsection_size_offset: usize,
}

/// Returns the local names in the name section `section`.
pub(crate) fn read_local_names(bytes: &[u8], section: &Section) -> Vec<LocalName> {
    let mut names = Vec::new();
    for subsection in read_subsections(bytes, section.data.clone()).filter(|subsection| subsection.id == LOCAL_NAMES_ID)
    {
        for function in EntryList::new_nested(bytes, subsection.data) {
            names.extend(EntryList::new_flat(bytes, function.value.clone()).map(|entry| LocalName {
                wasm_function_index: function.key,
                local: entry.key,
                entry_range: entry.byte_range,
                count_offset: function.value.start,
                subsection_size_offset: subsection.size_offset,
            }));
        }
    }
    names
}

impl LocalName {
    /// Decrements the enclosing entry count and subsection size. Returns the byte range that the caller must remove.
    pub(crate) fn prepare_removal(&self, marked: &mut [u8]) -> Range<usize> {
        decrement_leb128(marked, self.count_offset, 1);
        decrement_leb128(marked, self.subsection_size_offset, self.entry_range.len());
        self.entry_range.clone()
    }
}
