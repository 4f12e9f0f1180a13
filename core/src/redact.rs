//! Redacts a linked module, so that it can be disclosed as the original of a case.
//!
//! Relocations and symbols let anyone move the module's data, and so erase the mark in it. Redaction removes every
//! custom section, which covers `linking`, `reloc.*`, names and DWARF. It also shortens each relocated LEB128
//! immediate, whose padding would identify the constants that are addresses. The module's behavior is unchanged.
//!
//! Receipts store the hash of the result, so the output for a given input must never change.

use std::ops::Range;

use wasm_encoder::{CodeSection, RawSection, SectionId};
use wasmparser::{BinaryReader, KnownCustom, Parser, Payload, RelocationEntry, RelocationType};
use wasmtint_engine::data::has_relocations;

/// Returns the redacted form of `module`.
///
/// Returns `None` if `module` has no linker sections, is a component, or has relocations that do not match its code.
pub(crate) fn redact_linked_module(module: &[u8]) -> Option<Vec<u8>> {
    if !Parser::is_core_wasm(module) || !has_relocations(module) {
        return None;
    }
    let (mut sections, mut bodies, mut relocations) = (Vec::new(), Vec::new(), Vec::new());
    for payload in Parser::new(0).parse_all(module) {
        match payload.ok()? {
            Payload::CustomSection(section) => {
                if let ("reloc.CODE", KnownCustom::Reloc(reader)) = (section.name(), section.as_known()) {
                    relocations = reader.entries().into_iter().collect::<Result<_, _>>().ok()?;
                }
            }
            Payload::CodeSectionEntry(body) => bodies.push(to_usize_range(body.range())),
            payload => sections.extend(payload.as_section().map(|(id, range)| (id, to_usize_range(range)))),
        }
    }
    relocations.sort_by_key(|relocation: &RelocationEntry| relocation.offset);
    let mut redacted = wasm_encoder::Module::new();
    for (id, range) in sections {
        if id == SectionId::Code as u8 {
            redacted.section(&compact_code(module, range.start, &bodies, &relocations)?);
        } else {
            redacted.section(&RawSection { id, data: module.get(range)? });
        }
    }
    Some(redacted.finish())
}

fn to_usize_range(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// Copies `bodies` with each relocated immediate at its minimal width. `relocations` are sorted by their offset, which
/// is relative to `section_offset`.
fn compact_code(
    module: &[u8],
    section_offset: usize,
    bodies: &[Range<usize>],
    relocations: &[RelocationEntry],
) -> Option<CodeSection> {
    let get_offset = |relocation: &RelocationEntry| section_offset.saturating_add(relocation.offset as usize);
    let mut relocations = relocations.iter().peekable();
    let (mut section, mut compacted) = (CodeSection::new(), Vec::new());
    for body in bodies {
        compacted.clear();
        let mut copied_end = body.start;
        while let Some(relocation) = relocations.next_if(|relocation| get_offset(relocation) < body.end) {
            let offset = get_offset(relocation);
            compacted.extend(module.get(copied_end..offset)?);
            copied_end = offset + relocation.ty.extent();
            write_minimal_leb128(module.get(offset..copied_end)?, relocation.ty, &mut compacted)?;
        }
        compacted.extend(module.get(copied_end..body.end)?);
        section.raw(&compacted);
    }
    Some(section)
}

/// Appends the value of `padded` to `output`. Returns `None` unless `padded` is exactly one LEB128 number.
fn write_minimal_leb128(padded: &[u8], relocation_type: RelocationType, output: &mut Vec<u8>) -> Option<()> {
    use RelocationType::*;
    use wasm_encoder::Encode;

    let mut reader = BinaryReader::new(padded, 0);
    match relocation_type {
        TableIndexSleb | TableIndexRelSleb | MemoryAddrSleb | MemoryAddrRelSleb | MemoryAddrTlsSleb => {
            reader.read_var_i32().ok()?.encode(output);
        }
        TableIndexSleb64 | TableIndexRelSleb64 | MemoryAddrSleb64 | MemoryAddrRelSleb64 | MemoryAddrTlsSleb64 => {
            reader.read_var_i64().ok()?.encode(output);
        }
        _ => reader.read_var_u64().ok()?.encode(output),
    }
    reader.eof().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::ModuleHash;

    const LINKED_MODULE: &[u8] = include_bytes!("../../cli/assets/sample-linked.wasm");

    fn parse_payloads(module: &[u8]) -> impl Iterator<Item = Payload<'_>> {
        Parser::new(0).parse_all(module).map(Result::unwrap)
    }

    fn parse_operators(module: &[u8]) -> Vec<wasmparser::Operator<'_>> {
        let bodies = parse_payloads(module).filter_map(|payload| match payload {
            Payload::CodeSectionEntry(body) => Some(body),
            _ => None,
        });
        bodies.flat_map(|body| body.get_operators_reader().unwrap()).map(Result::unwrap).collect()
    }

    #[test]
    fn redaction_keeps_the_operators_and_removes_custom_sections_and_padding() {
        let redacted = redact_linked_module(LINKED_MODULE).unwrap();
        wasmparser::validate(&redacted).unwrap();
        assert!(parse_operators(&redacted) == parse_operators(LINKED_MODULE));
        assert!(!parse_payloads(&redacted).any(|payload| matches!(payload, Payload::CustomSection(_))));

        // An `i32.const` whose five-byte immediate ends in a redundant zero byte.
        let count_padded_constants =
            |module: &[u8]| module.windows(6).filter(|bytes| matches!(bytes, [0x41, _, _, _, 0x80, 0])).count();
        assert!(count_padded_constants(LINKED_MODULE) > 100);
        assert_eq!(count_padded_constants(&redacted), 0);
    }

    #[test]
    fn redacted_bytes_are_frozen() {
        let hash = ModuleHash::of(&redact_linked_module(LINKED_MODULE).unwrap());
        assert_eq!(hash.to_string(), "b38844092e58d8b3473c3fe95a871b673a2cb7810f6c49f1e888f232a9ea641e");
    }

    #[test]
    fn module_without_linker_sections_is_not_redacted() {
        assert_eq!(redact_linked_module(include_bytes!("../../cli/assets/sample.wasm")), None);
    }

    #[test]
    fn stale_relocations_are_rejected() {
        let text = r#"(module (func i32.const 1 drop nop nop nop) (@custom "reloc.CODE" "\02\01\04\04\00\00"))"#;
        assert_eq!(redact_linked_module(&wat::parse_str(text).unwrap()), None);
    }
}
