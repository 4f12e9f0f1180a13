//! Parses the name section, and code annotation sections, which have the layout of its local names subsection.
//!
//! Parsing is lenient: a malformed list yields its entries up to the error, because some tools still display those.

use std::ops::Range;

use wasmparser::BinaryReader;

use super::sections::{create_reader, get_reader_offset, read_sized_range};

/// The ID of the function names subsection.
pub(crate) const FUNCTION_NAMES_ID: u8 = 1;
/// The ID of the local names subsection.
pub(crate) const LOCAL_NAMES_ID: u8 = 2;
/// The ID of the label names subsection.
pub(crate) const LABEL_NAMES_ID: u8 = 3;

/// A subsection of the name section. Offsets are relative to the start of the binary.
pub struct Subsection {
    pub id: u8,
    /// The offset of its size field.
    pub size_offset: usize,
    /// The byte range of its name map.
    pub data: Range<usize>,
}

/// Iterates over the subsections of the name section whose payload is `bytes[payload]`.
pub(crate) fn read_subsections(bytes: &[u8], payload: Range<usize>) -> impl Iterator<Item = Subsection> {
    let mut reader = create_reader(bytes, payload);
    std::iter::from_fn(move || {
        let id = reader.read_u8().ok()?;
        Some(Subsection { id, size_offset: get_reader_offset(&reader), data: read_sized_range(&mut reader).ok()? })
    })
}

/// A key-value pair of an [`EntryList`].
pub struct ListEntry {
    /// A function index, a local index or an instruction offset.
    pub key: u32,
    /// The byte range of the whole entry.
    pub byte_range: Range<usize>,
    /// The byte range of a name or annotation without its length prefix, or of an inner list with its count.
    pub value: Range<usize>,
}

/// An iterator over a count-prefixed vector of key-value pairs.
pub struct EntryList<'a> {
    reader: BinaryReader<'a>,
    remaining_count: u32,
    is_nested: bool,
    is_malformed: bool,
}

impl<'a> EntryList<'a> {
    /// Reads a list whose values are byte strings: a name map, or the annotations of one function.
    pub(crate) fn new_flat(bytes: &'a [u8], byte_range: Range<usize>) -> Self {
        Self::new(create_reader(bytes, byte_range), false)
    }

    /// Reads a list whose values are flat lists, one per function. A malformed value extends to the end of
    /// `byte_range`.
    pub(crate) fn new_nested(bytes: &'a [u8], byte_range: Range<usize>) -> Self {
        Self::new(create_reader(bytes, byte_range), true)
    }

    fn new(mut reader: BinaryReader<'a>, is_nested: bool) -> Self {
        let count = reader.read_var_u32().ok();
        Self { reader, remaining_count: count.unwrap_or(0), is_nested, is_malformed: count.is_none() }
    }

    /// Whether a decoding error has occurred so far.
    pub(crate) fn is_malformed(&self) -> bool {
        self.is_malformed
    }

    fn read_entry(&mut self) -> wasmparser::Result<ListEntry> {
        let start = get_reader_offset(&self.reader);
        let key = self.reader.read_var_u32()?;
        let value = if self.is_nested { self.skip_inner_list() } else { read_sized_range(&mut self.reader)? };
        Ok(ListEntry { key, byte_range: start..value.end, value })
    }

    /// Advances past an inner list, and returns its byte range.
    fn skip_inner_list(&mut self) -> Range<usize> {
        let (start, mut inner) = (get_reader_offset(&self.reader), Self::new(self.reader.clone(), false));
        inner.by_ref().for_each(drop);
        self.is_malformed = inner.is_malformed;
        let length =
            if self.is_malformed { self.reader.bytes_remaining() } else { get_reader_offset(&inner.reader) - start };
        self.reader = inner.reader;
        start..start + length
    }
}

impl Iterator for EntryList<'_> {
    type Item = ListEntry;

    fn next(&mut self) -> Option<ListEntry> {
        self.remaining_count = self.remaining_count.checked_sub(1).filter(|_| !self.is_malformed)?;
        let entry = self.read_entry().ok();
        self.is_malformed |= entry.is_none();
        entry
    }
}

/// Whether the custom section `name` annotates instructions by their offsets within function bodies.
pub(crate) fn is_annotation_section(name: &str) -> bool {
    name.starts_with("metadata.code.") || name.starts_with("binaryen.")
}

/// Whether the payloads of the annotation section `name` are known to contain no function index. Renumbering functions
/// then only requires updating the section's keys.
pub(crate) fn is_renumberable_annotation_section(name: &str) -> bool {
    ["metadata.code.branch_hint", "metadata.code.inline"].contains(&name) || name.starts_with("binaryen.")
}
