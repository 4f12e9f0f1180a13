//! Determines the length of a binary module from its section headers. The input may be truncated or have trailing data.

use wasmparser::BinaryReader;

pub(crate) const HEADER_BYTES: usize = 8;
const MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

/// Maximum size of a feature-detection probe: a module that a script compiles only to test the engine.
pub(crate) const MAX_PROBE_BYTES: usize = 512;

/// The section IDs of a core module, in the order that the specification requires.
const SECTION_ORDER: [u8; 13] = [1, 2, 3, 4, 5, 13, 6, 7, 8, 9, 12, CODE_SECTION, DATA_SECTION];
const CUSTOM_SECTION: u8 = 0;
const CODE_SECTION: u8 = 10;
const DATA_SECTION: u8 = 11;
const MAX_COMPONENT_SECTION: u8 = 12;

/// The longest well-ordered sequence of sections after a module header.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ModuleExtent {
    /// The end offset of the last complete section.
    pub(crate) complete_length: usize,
    /// Whether an incomplete code section, data section or nested module starts at `complete_length`.
    pub(crate) is_truncated: bool,
    /// Whether there is code, data or a nested module, any of which can carry a mark.
    pub(crate) has_content: bool,
    pub(crate) is_component: bool,
}

impl ModuleExtent {
    /// Returns `None` unless `bytes` start with the header of a module or a component.
    pub(crate) fn measure(bytes: &[u8]) -> Option<Self> {
        let is_component = matches!(bytes, [0, b'a', b's', b'm', _, 0, 1, 0, ..]);
        if !is_component && !bytes.starts_with(MODULE_HEADER) {
            return None;
        }
        let mut extent = Self { complete_length: HEADER_BYTES, is_truncated: false, has_content: false, is_component };
        let mut allowed_ids = &SECTION_ORDER[..];
        while let Some(SectionHeader { id, start, size }) = SectionHeader::parse(bytes, extent.complete_length) {
            let contents = bytes[start..].get(..size);
            if id == CUSTOM_SECTION {
                if contents.is_none_or(|contents| BinaryReader::new(contents, 0).read_unlimited_string().is_err()) {
                    break;
                }
            } else if is_component {
                if id > MAX_COMPONENT_SECTION {
                    break;
                }
            } else {
                let Some(index) = allowed_ids.iter().position(|&allowed_id| allowed_id == id) else { break };
                allowed_ids = &allowed_ids[index + 1..];
            }
            let is_content = if is_component {
                bytes[start..].starts_with(b"\0asm")
            } else {
                matches!(id, CODE_SECTION | DATA_SECTION)
            };
            extent.has_content |= is_content;
            if contents.is_none() {
                extent.is_truncated = is_content;
                break;
            }
            extent.complete_length = start + size;
        }
        Some(extent)
    }

    /// Returns the module's length. A truncated module extends over all `available_length` bytes.
    pub(crate) fn resolve_length(self, available_length: usize) -> usize {
        if self.is_truncated { available_length } else { self.complete_length }
    }
}

struct SectionHeader {
    id: u8,
    /// The offset of the section's contents.
    start: usize,
    size: usize,
}

impl SectionHeader {
    /// Returns `None` for size zero, which no valid section has.
    fn parse(bytes: &[u8], offset: usize) -> Option<Self> {
        let mut reader = BinaryReader::new(&bytes[offset..], 0);
        let (id, size) = (reader.read_u8().ok()?, reader.read_var_u32().ok()?);
        (size > 0).then(|| Self { id, start: offset + reader.current_position(), size: size as usize })
    }
}
