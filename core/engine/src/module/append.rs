//! Re-encodes a core module with entries appended to its sections. Appending leaves all existing indices unchanged.

use wasm_encoder::{Encode, SectionId};

use super::patch::overwrite_leb128;
use super::sections::{HEADER_BYTES, PADDED_LEB128_ZERO, Section, create_reader, get_reader_offset, read_sections};

/// The section order that the specification requires, which is not the order of the section IDs.
const SECTION_ORDER: [SectionId; 13] = {
    use SectionId::*;
    [Type, Import, Function, Table, Memory, Tag, Global, Export, Start, Element, DataCount, Code, Data]
};

/// The entries to append to one section.
pub struct AppendedEntries<'a> {
    pub section: SectionId,
    /// The number of new entries.
    pub entry_count: usize,
    /// Receives the encoded existing entries, and must write those and the new entries to the output.
    pub write_entries: &'a dyn Fn(&[u8], &mut Vec<u8>),
}

/// Returns `core_module` with `additions` applied, creating sections as needed. A custom section is copied only if
/// `should_retain` accepts its name.
pub fn append_entries(
    core_module: &[u8],
    additions: &[AppendedEntries],
    should_retain: impl Fn(&str) -> bool,
) -> wasmparser::Result<Vec<u8>> {
    let get_rank = |id: u8| SECTION_ORDER.iter().position(|&known_id| known_id as u8 == id);
    let mut pending: Vec<_> = additions.iter().filter(|addition| addition.entry_count > 0).collect();
    pending.sort_by_key(|addition| std::cmp::Reverse(get_rank(addition.section as u8)));
    let mut output = core_module[..HEADER_BYTES].to_vec();
    for section in read_sections(core_module, 0..core_module.len()) {
        while let Some(addition) = pending.pop_if(|next| get_rank(next.section as u8) < get_rank(section.id)) {
            addition.write_section(&mut output, 0, &[]);
        }
        if let Some(addition) = pending.pop_if(|next| section.has_id(next.section)) {
            let (entry_count, entries) = split_count_and_entries(core_module, &section)?;
            addition.write_section(&mut output, entry_count, entries);
        } else if !section.has_id(SectionId::Custom) || should_retain(section.name) {
            output.extend(&core_module[section.full_range()]);
        }
    }
    pending.iter().rev().for_each(|addition| addition.write_section(&mut output, 0, &[]));
    Ok(output)
}

fn split_count_and_entries<'a>(core_module: &'a [u8], section: &Section) -> wasmparser::Result<(usize, &'a [u8])> {
    let mut reader = create_reader(core_module, section.data.clone());
    Ok((reader.read_var_u32()? as usize, &core_module[get_reader_offset(&reader)..section.data.end]))
}

impl AppendedEntries<'_> {
    fn write_section(&self, output: &mut Vec<u8>, existing_count: usize, existing_entries: &[u8]) {
        output.push(self.section as u8);
        write_size_prefixed(output, |output| {
            (existing_count + self.entry_count).encode(output);
            (self.write_entries)(existing_entries, output);
        });
    }
}

/// Writes a size prefix followed by the output of `write_contents`, and returns that size. The prefix is a padded
/// LEB128 that is backpatched, so the contents are not copied.
pub fn write_size_prefixed(output: &mut Vec<u8>, write_contents: impl FnOnce(&mut Vec<u8>)) -> usize {
    let size_offset = output.len();
    output.extend(PADDED_LEB128_ZERO);
    let contents_offset = output.len();
    write_contents(output);
    let size = output.len() - contents_offset;
    overwrite_leb128(&mut output[size_offset..], size as u32);
    size
}
