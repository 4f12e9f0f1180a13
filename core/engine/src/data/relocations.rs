//! Parses link metadata: a linked module's data segments, symbol table and memory address relocations.

use std::ops::Range;

use wasmparser::{
    DataKind, KnownCustom, Linking, LinkingSectionReader, Parser, Payload, RelocSectionReader, RelocationType,
    SegmentFlags, SymbolFlags, SymbolInfo,
};

use super::error::{DataError, StaleRelocations};
use super::field::{Encoding, Field};
use super::memory::evaluate_constant;
use crate::module::sections::read_sections_recursively;
use crate::module::{FEATURES, to_usize_range};

pub(super) struct Segment {
    /// The file range of the contents.
    pub range: Range<usize>,
    /// `None` for a passive segment, until its address is inferred from a relocation.
    pub address: Option<u64>,
    pub alignment: u64,
    /// Only `.rodata` and `.data` are reorderable. Programs and tools iterate over the other segments.
    pub is_reorderable: bool,
    pub is_read_only: bool,
}

#[derive(Clone)]
pub(super) enum Symbol {
    /// A data symbol in a reorderable segment, with its file range.
    Movable {
        segment_index: usize,
        range: Range<usize>,
    },
    Other,
}

/// A field that should contain a symbol's address plus an addend.
pub(super) struct Relocation {
    pub field: Field,
    pub symbol_index: usize,
    pub addend: i64,
    pub is_in_dwarf: bool,
    /// Whether the value is relative to the field or to thread-local storage. Field and target are then both pinned.
    pub is_relative: bool,
}

/// The contents of the `linking` and `reloc.*` sections, not yet checked against the module's bytes.
#[derive(Default)]
pub(super) struct LinkMetadata {
    pub segments: Vec<Segment>,
    pub symbols: Vec<Symbol>,
    pub relocations: Vec<Relocation>,
    /// Addresses that are stored without a relocation: the values of globals and of absolute symbols.
    pub fixed_addresses: Vec<u64>,
    pub has_data_relocations: bool,
}

/// A possible target of a relocation section.
struct TargetSection<'a> {
    /// The name of its relocation section, without the prefix `reloc.`.
    name: &'a str,
    contents: Range<usize>,
}

impl LinkMetadata {
    /// Parses `module`, which must be valid apart from its function bodies.
    pub fn parse(module: &[u8]) -> Result<Self, DataError> {
        if !Parser::is_core_wasm(module) {
            return Err(DataError::Component);
        }
        let mut metadata = Self::default();
        let (mut sections, mut linking_sections, mut relocation_tables) = (Vec::new(), Vec::new(), Vec::new());
        let mut parser = Parser::new(0);
        parser.set_features(FEATURES);
        for payload in parser.parse_all(module) {
            let payload = payload?;
            let Some((_, contents)) = payload.as_section() else { continue };
            let mut section = TargetSection { name: "", contents: to_usize_range(contents) };
            match payload {
                Payload::ImportSection(imports) if imports_linear_memory(imports.clone()) => {
                    return Err(DataError::NotLinked);
                }
                Payload::GlobalSection(globals) => {
                    let values =
                        globals.into_iter().flatten().filter_map(|global| evaluate_constant(&global.init_expr));
                    metadata.fixed_addresses.extend(values);
                }
                Payload::CodeSectionStart { .. } => section.name = "CODE",
                Payload::DataSection(segments) => {
                    section.name = "DATA";
                    metadata.segments.extend(segments.into_iter().flatten().map(Segment::new));
                }
                Payload::CustomSection(custom) => {
                    section.name = custom.name();
                    section.contents.start = section.contents.end - custom.data().len();
                    match (custom.name(), custom.as_known()) {
                        ("dylink" | "dylink.0", _) => return Err(DataError::PositionIndependent),
                        (_, KnownCustom::Linking(reader)) => linking_sections.push(reader),
                        (name, KnownCustom::Reloc(reader)) => relocation_tables.push((&name["reloc.".len()..], reader)),
                        _ => {}
                    }
                }
                _ => {}
            }
            sections.push(section);
        }

        let has_section = |name: &str| sections.iter().any(|section| section.name == name);
        let has_table = |name: &str| relocation_tables.iter().any(|(target_name, _)| *target_name == name);
        let ([linking], true) = (&linking_sections[..], has_table("CODE")) else {
            return Err(DataError::NoRelocations);
        };
        if has_section("external_debug_info") {
            return Err(DataError::SeparateDwarf);
        }
        if has_section(".debug_info") && !has_table(".debug_info") {
            return Err(StaleRelocations::MissingDwarfRelocations.into());
        }
        metadata.has_data_relocations = has_table("DATA");
        metadata.parse_linking_section(linking)?;
        for (name, table) in &relocation_tables {
            let section = sections.get(table.section_index() as usize).filter(|section| section.name == *name);
            let section = section.ok_or(StaleRelocations::RenumberedSection(table.section_index()))?;
            metadata.parse_relocations(table, section)?;
        }
        Ok(metadata)
    }

    fn parse_linking_section(&mut self, linking: &LinkingSectionReader<'_>) -> Result<(), DataError> {
        let mut symbol_table = Vec::new();
        for subsection in linking.subsections() {
            match subsection? {
                Linking::SymbolTable(table) => symbol_table = table.into_iter().collect::<Result<_, _>>()?,
                Linking::SegmentInfo(infos) if (infos.count() as usize) < self.segments.len() => {
                    return Err(StaleRelocations::SplitSegments(infos.count()).into());
                }
                Linking::SegmentInfo(infos) => {
                    for (segment, info) in self.segments.iter_mut().zip(infos) {
                        let info = info?;
                        segment.alignment = 1 << info.alignment.min(32);
                        segment.is_read_only = info.name == ".rodata";
                        segment.is_reorderable =
                            matches!(info.name, ".rodata" | ".data") && !info.flags.contains(SegmentFlags::TLS);
                    }
                }
                _ => {}
            }
        }
        for info in symbol_table {
            let symbol = self.resolve_symbol(info)?;
            self.symbols.push(symbol);
        }
        Ok(())
    }

    fn resolve_symbol(&mut self, info: SymbolInfo<'_>) -> Result<Symbol, DataError> {
        let SymbolInfo::Data { flags, symbol: Some(definition), .. } = info else { return Ok(Symbol::Other) };
        if flags.contains(SymbolFlags::ABSOLUTE) {
            self.fixed_addresses.push(definition.offset.into());
            return Ok(Symbol::Other);
        }
        let segment_index = definition.index as usize;
        let Some(segment) = self.segments.get(segment_index).filter(|segment| segment.is_reorderable) else {
            return Ok(Symbol::Other);
        };
        if u64::from(definition.offset) + u64::from(definition.size) > segment.range.len() as u64 {
            return Err(StaleRelocations::InvalidSymbol(self.symbols.len()).into());
        }
        let start = segment.range.start + definition.offset as usize;
        Ok(Symbol::Movable { segment_index, range: start..start + definition.size as usize })
    }

    fn parse_relocations(
        &mut self,
        table: &RelocSectionReader<'_>,
        section: &TargetSection<'_>,
    ) -> Result<(), DataError> {
        use RelocationType::*;
        for entry in table.entries() {
            let entry = entry?;
            let (encoding, is_64_bit) = match entry.ty {
                MemoryAddrLeb => (Encoding::UnsignedLeb128, false),
                MemoryAddrLeb64 => (Encoding::UnsignedLeb128, true),
                MemoryAddrSleb | MemoryAddrRelSleb | MemoryAddrTlsSleb => (Encoding::SignedLeb128, false),
                MemoryAddrSleb64 | MemoryAddrRelSleb64 | MemoryAddrTlsSleb64 => (Encoding::SignedLeb128, true),
                MemoryAddrI32 | MemoryAddrLocrelI32 => (Encoding::LittleEndian, false),
                MemoryAddrI64 => (Encoding::LittleEndian, true),
                _ => continue,
            };
            let file_offset = section.contents.start.saturating_add(entry.offset as usize);
            if u64::from(entry.offset) + entry.ty.extent() as u64 > section.contents.len() as u64 {
                return Err(StaleRelocations::InvalidField(file_offset).into());
            }
            self.relocations.push(Relocation {
                field: Field { file_offset, encoding, is_64_bit },
                symbol_index: entry.index as usize,
                addend: entry.addend,
                is_in_dwarf: section.name.starts_with(".debug_"),
                is_relative: matches!(entry.ty, MemoryAddrLocrelI32 | MemoryAddrTlsSleb | MemoryAddrTlsSleb64),
            });
        }
        Ok(())
    }
}

/// Returns the file ranges of the `linking` and `reloc.*` sections, including their headers.
pub(super) fn find_link_metadata(binary: &[u8]) -> Vec<Range<usize>> {
    let mut sections = if binary.starts_with(b"\0asm") { read_sections_recursively(binary) } else { Vec::new() };
    sections.retain(|section| section.name == "linking" || section.name.starts_with("reloc."));
    sections.iter().map(|section| section.full_range()).collect()
}

/// Only relocatable object files import `__linear_memory`.
fn imports_linear_memory(imports: wasmparser::ImportSectionReader<'_>) -> bool {
    imports.into_imports().flatten().any(|import| import.name == "__linear_memory")
}

impl Segment {
    fn new(segment: wasmparser::Data<'_>) -> Self {
        let end = to_usize_range(segment.range).end;
        let address = match segment.kind {
            DataKind::Active { offset_expr, .. } => evaluate_constant(&offset_expr),
            DataKind::Passive => None,
        };
        Self { range: end - segment.data.len()..end, address, alignment: 1, is_reorderable: false, is_read_only: false }
    }
}
