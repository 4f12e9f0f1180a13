//! Checks that code annotations, such as branch hints, still refer to the same instructions.

use wasmparser::{Operator, OperatorsReader};

use super::{CheckError, Violation, create_reader};
use crate::module::Module;

const MODULE_HEADER_BYTES: usize = 8;
pub(crate) const CUSTOM_SECTION_ID: u8 = 0;

/// An entry of a custom section that is keyed by function: a code annotation or a name.
#[derive(PartialEq)]
pub struct MetadataEntry<'a> {
    pub function_index: u32,
    /// The subsection of the `name` section, or 0 for an annotation.
    pub subsection_id: u8,
    /// The offset of the annotated instruction in the body, or the index of the named local or label.
    pub key: u32,
    pub value: &'a [u8],
}

/// Proves that each annotated instruction is unchanged, except for the index of a local.
/// `output` has the layout of `original`, and its functions have not been permuted.
pub fn check_annotations(original: &Module, output: &[u8]) -> Result<(), CheckError> {
    for (core_index, range) in original.core_modules.iter().enumerate() {
        let mut sections = create_reader(&original.bytes[range.clone()]);
        sections.read_bytes(MODULE_HEADER_BYTES)?;
        while !sections.eof() {
            let (section_id, mut section) = (sections.read_u8()?, sections.read_reader()?);
            if section_id != CUSTOM_SECTION_ID || !is_annotation_section(section.read_unlimited_string()?) {
                continue;
            }
            // A malformed section has no meaning to preserve. Offset 0 annotates the whole function.
            let annotations = read_annotations(section.read_bytes(section.bytes_remaining())?).unwrap_or_default();
            for MetadataEntry { function_index, key: offset, .. } in
                annotations.into_iter().filter(|entry| entry.key > 0)
            {
                let Some(body_index) = original.find_function_index(core_index, function_index) else { continue };
                let function = &original.functions[body_index];
                let get_instruction = |bytes| read_instruction(<[u8]>::get(bytes, function.body.clone())?, offset);
                if get_instruction(original.bytes).is_some_and(|expected| Some(expected) != get_instruction(output)) {
                    return Err(Violation::AnnotatedInstructionChanged.at(offset as usize).locate_in(function));
                }
            }
        }
    }
    Ok(())
}

pub(crate) fn is_annotation_section(name: &str) -> bool {
    name.starts_with("metadata.code.") || name.starts_with("binaryen.")
}

pub(crate) fn read_annotations(section: &[u8]) -> wasmparser::Result<Vec<MetadataEntry<'_>>> {
    let (mut entries, mut reader) = (Vec::new(), create_reader(section));
    for _ in 0..reader.read_var_u32()? {
        let function_index = reader.read_var_u32()?;
        for _ in 0..reader.read_var_u32()? {
            let (offset, length) = (reader.read_var_u32()?, reader.read_var_u32()?);
            let value = reader.read_bytes(length as usize)?;
            entries.push(MetadataEntry { function_index, subsection_id: 0, key: offset, value });
        }
    }
    Ok(entries)
}

/// The bytes of the instruction at `offset`, or only its opcode if it accesses a local.
fn read_instruction(body: &[u8], offset: u32) -> Option<&[u8]> {
    let code = body.get(offset as usize..)?;
    let mut operators = OperatorsReader::new(create_reader(code));
    match operators.read().ok()? {
        Operator::LocalGet { .. } | Operator::LocalSet { .. } | Operator::LocalTee { .. } => Some(&code[..1]),
        _ => Some(&code[..operators.original_position() as usize]),
    }
}
