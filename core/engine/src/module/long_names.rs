//! Works around wasmparser's limit of 100,000 bytes per name, which engines do not have, by validating a copy of the
//! binary in which long names are replaced.

use sha2::{Digest, Sha256};
use wasm_encoder::{Encode, SectionId};
use wasmparser::{BinaryReader, ExternalKind, Imports, TypeRef};

use super::patch::overwrite_leb128;
use super::sections::{
    PADDED_LEB128_ZERO, Section, create_reader, get_reader_offset, read_sections_recursively, read_sized_range,
};

const MAX_NAME_BYTES: usize = 100_000;

/// Returns a copy of `bytes` with no name over the limit, or `None` if `bytes` has none. The copy has its code at the
/// same offsets, and is valid if `bytes` is.
pub(crate) fn shorten_long_names(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut copy = None;
    for section in read_sections_recursively(bytes).iter().filter(|section| section.contents.len() > MAX_NAME_BYTES) {
        if section.name.len() > MAX_NAME_BYTES {
            // A name length of zero makes the custom section's name part of its payload.
            overwrite_leb128(&mut copy.get_or_insert_with(|| bytes.to_vec())[section.contents.start..], 0);
        } else if let Some(replacement) = shorten_section_names(bytes, section) {
            copy.get_or_insert_with(|| bytes.to_vec())[section.full_range()].copy_from_slice(&replacement);
        }
    }
    copy
}

/// Re-encodes an import or export section with short names, and pads it to its original size with a custom section.
fn shorten_section_names(bytes: &[u8], section: &Section) -> Option<Vec<u8>> {
    let id = [SectionId::Import, SectionId::Export].into_iter().find(|&id| section.has_id(id))?;
    let (mut reader, mut contents) = (create_reader(bytes, section.data.clone()), Vec::new());
    // A digest keeps distinct names distinct, so duplicate exports are still detected.
    let shorten_name = |name: &[u8]| match str::from_utf8(name) {
        Ok(text) if text.len() > MAX_NAME_BYTES => const_hex::encode(Sha256::digest(text)).into_bytes(),
        _ => name.to_vec(),
    };
    let entry_count = reader.read_var_u32().ok()?;
    entry_count.encode(&mut contents);
    for _ in 0..entry_count {
        contents.extend(reencode_entry(bytes, &mut reader, id, shorten_name).ok()?);
    }
    let mut replacement = vec![section.id];
    contents.encode(&mut replacement);
    replacement.push(SectionId::Custom as u8);
    let padding_size = section
        .full_range()
        .len()
        .checked_sub(replacement.len() + PADDED_LEB128_ZERO.len())
        .filter(|&size| size > 0)?;
    let mut size_field = PADDED_LEB128_ZERO;
    overwrite_leb128(&mut size_field, padding_size as u32);
    replacement.extend(size_field);
    replacement.resize(section.full_range().len(), 0);
    reader.eof().then_some(replacement)
}

/// Reads one import or export entry from `reader`, and returns its encoding with `map_name` applied to its names.
/// An import that wasmparser accepts is returned unchanged.
pub(crate) fn reencode_entry(
    bytes: &[u8],
    reader: &mut BinaryReader,
    section_id: SectionId,
    map_name: impl Fn(&[u8]) -> Vec<u8>,
) -> wasmparser::Result<Vec<u8>> {
    let (mut entry, mut lookahead) = (Vec::new(), reader.clone());
    let mut verbatim_start = get_reader_offset(reader);
    if section_id == SectionId::Import && lookahead.read::<Imports>().is_ok() {
        *reader = lookahead;
    } else {
        let name_count = if section_id == SectionId::Import { 2 } else { 1 };
        for _ in 0..name_count {
            map_name(&bytes[read_sized_range(reader)?]).encode(&mut entry);
        }
        verbatim_start = get_reader_offset(reader);
        if section_id == SectionId::Import {
            reader.read::<TypeRef>()?;
        } else {
            reader.read::<ExternalKind>()?;
            reader.read_var_u32()?;
        }
    }
    entry.extend(&bytes[verbatim_start..get_reader_offset(reader)]);
    Ok(entry)
}
