//! The checker's own parser of a linked module's segments, symbols and relocations. All ranges are file offsets.

use std::ops::Range;

use wasmparser::{
    BinaryReader, ConstExpr, DataKind, KnownCustom, Linking, LinkingSectionReader, Operator, Parser, Payload,
    RelocSectionReader, RelocationType as Type, SegmentFlags, SymbolFlags, SymbolInfo,
};

use super::error::{DataCheckError, DataViolation, ensure};
use crate::module::{FEATURES, to_usize_range};

const HEADER_BYTES: usize = 8;

pub(super) struct Segment {
    pub range: Range<usize>,
    /// `None` for a passive segment that no relocation refers to.
    pub address: Option<u64>,
    pub log2_alignment: u32,
    pub is_reorderable: bool,
}

impl Segment {
    /// Returns the file range of the `size` bytes at `address`, if this segment contains all of them.
    pub(crate) fn find_range(&self, address: u64, size: u64) -> Option<Range<usize>> {
        let offset = address.checked_sub(self.address?)?;
        let end = offset.checked_add(size).filter(|&end| end <= self.range.len() as u64)?;
        Some(self.range.start + offset as usize..self.range.start + end as usize)
    }
}

/// A data symbol in a reorderable segment.
pub(super) struct Symbol {
    pub segment_index: usize,
    pub range: Range<usize>,
}

/// An `R_WASM_MEMORY_ADDR_*` relocation.
pub(super) struct Relocation {
    relocation_type: Type,
    pub field: Range<usize>,
    pub symbol_index: usize,
    addend: i64,
    is_in_dwarf: bool,
}

impl Relocation {
    pub(crate) fn is_relative(&self) -> bool {
        matches!(self.relocation_type, Type::MemoryAddrLocrelI32 | Type::MemoryAddrTlsSleb | Type::MemoryAddrTlsSleb64)
    }

    pub(crate) fn address_mask(&self) -> u64 {
        if self.field.len() > 5 { u64::MAX } else { u32::MAX.into() }
    }

    /// Whether `value` is the DWARF tombstone that the linker writes for a discarded symbol.
    pub(crate) fn is_tombstone(&self, value: u64) -> bool {
        self.is_in_dwarf && value >= self.address_mask() - 1
    }

    /// Decodes the field as a runtime does. Returns `None` unless the encoding fills the field exactly.
    pub(crate) fn read_value(&self, module: &[u8]) -> Option<u64> {
        let mut reader = BinaryReader::new(&module[self.field.clone()], 0);
        let value = match self.relocation_type {
            Type::MemoryAddrLeb => reader.read_var_u32().map(u64::from),
            Type::MemoryAddrLeb64 => reader.read_var_u64(),
            Type::MemoryAddrSleb | Type::MemoryAddrRelSleb => reader.read_var_i32().map(|value| value as u64),
            Type::MemoryAddrSleb64 | Type::MemoryAddrRelSleb64 => reader.read_var_i64().map(|value| value as u64),
            Type::MemoryAddrI32 => reader.read_u32().map(u64::from),
            Type::MemoryAddrI64 => reader.read_u64(),
            _ => return None,
        };
        Some(value.ok().filter(|_| reader.eof())? & self.address_mask())
    }
}

struct Section {
    /// The contents, without the name of a custom section.
    range: Range<usize>,
    is_dwarf: bool,
}

#[derive(Default)]
pub(super) struct LinkedInput {
    pub segments: Vec<Segment>,
    /// Indexed like the symbol table. `None` for a symbol that cannot move.
    pub symbols: Vec<Option<Symbol>>,
    pub relocations: Vec<Relocation>,
    /// The initial values of globals, and the values of absolute symbols.
    pub fixed_addresses: Vec<u64>,
    /// The `linking` and `reloc.*` sections, including their headers.
    pub metadata_sections: Vec<Range<usize>>,
}

impl LinkedInput {
    pub fn parse(module: &[u8]) -> Result<Self, DataCheckError> {
        ensure(Parser::is_core_wasm(module), DataViolation::InvalidInput, 0)?;
        let mut input = Self::default();
        let mut sections: Vec<Section> = Vec::new();
        let (mut linking, mut relocation_tables) = (None, Vec::new());
        for payload in parse_payloads(module) {
            let payload = payload?;
            let Some((_, range)) = payload.as_section() else { continue };
            let mut section = Section { range: to_usize_range(range), is_dwarf: false };
            match payload {
                Payload::GlobalSection(globals) => {
                    for global in globals {
                        input.fixed_addresses.extend(evaluate_constant(&global?.init_expr)?);
                    }
                }
                Payload::DataSection(segments) => {
                    for segment in segments {
                        input.add_segment(segment?)?;
                    }
                }
                Payload::CustomSection(custom) => {
                    let (name, start) = (custom.name(), sections.last().map_or(HEADER_BYTES, |last| last.range.end));
                    let is_supported = !matches!(name, "dylink" | "dylink.0" | "external_debug_info");
                    ensure(is_supported, DataViolation::InvalidInput, start)?;
                    if name == "linking" || name.starts_with("reloc.") {
                        input.metadata_sections.push(start..section.range.end);
                        match custom.as_known() {
                            KnownCustom::Linking(reader) if linking.is_none() => linking = Some(reader),
                            KnownCustom::Reloc(reader) => relocation_tables.push(reader),
                            _ => return Err(DataViolation::InvalidInput.at(start)),
                        }
                    }
                    section.range.start = section.range.end - custom.data().len();
                    section.is_dwarf = name.starts_with(".debug_");
                }
                _ => {}
            }
            sections.push(section);
        }
        input.add_symbols(&linking.ok_or(DataViolation::InvalidInput.at(module.len()))?)?;
        for table in relocation_tables {
            let missing_section = DataViolation::InvalidInput.at(table.range().start as usize);
            input.add_relocations(&table, sections.get(table.section_index() as usize).ok_or(missing_section)?)?;
        }
        input.infer_passive_addresses(module);
        Ok(input)
    }

    /// Returns the symbol's address plus the addend: the expected value of the field in the input.
    pub(crate) fn resolve_target(&self, relocation: &Relocation) -> Option<u64> {
        let (segment_index, offset) = self.find_target_offset(relocation)?;
        Some(self.segments[segment_index].address?.wrapping_add(offset) & relocation.address_mask())
    }

    /// Returns the segment index of the relocation's target, and its offset in that segment.
    fn find_target_offset(&self, relocation: &Relocation) -> Option<(usize, u64)> {
        let Symbol { segment_index, range } = self.symbols.get(relocation.symbol_index)?.as_ref()?;
        let offset = (range.start - self.segments[*segment_index].range.start) as u64;
        Some((*segment_index, offset.wrapping_add_signed(relocation.addend)))
    }

    fn add_segment(&mut self, segment: wasmparser::Data<'_>) -> Result<(), DataCheckError> {
        let address = match &segment.kind {
            DataKind::Active { offset_expr, .. } => evaluate_constant(offset_expr)?,
            DataKind::Passive => None,
        };
        let end = to_usize_range(segment.range).end;
        let range = end - segment.data.len()..end;
        self.segments.push(Segment { range, address, log2_alignment: 0, is_reorderable: false });
        Ok(())
    }

    fn add_symbols(&mut self, linking: &LinkingSectionReader<'_>) -> Result<(), DataCheckError> {
        for subsection in linking.subsections() {
            let Linking::SegmentInfo(infos) = subsection? else { continue };
            for (segment, info) in self.segments.iter_mut().zip(infos) {
                let info = info?;
                segment.log2_alignment = info.alignment;
                segment.is_reorderable =
                    [".rodata", ".data"].contains(&info.name) && !info.flags.contains(SegmentFlags::TLS);
            }
        }
        for subsection in linking.subsections() {
            let Linking::SymbolTable(table) = subsection? else { continue };
            for info in table {
                let symbol = self.resolve_symbol(info?)?;
                self.symbols.push(symbol);
            }
        }
        Ok(())
    }

    fn resolve_symbol(&mut self, info: SymbolInfo<'_>) -> Result<Option<Symbol>, DataCheckError> {
        let SymbolInfo::Data { flags, symbol: Some(definition), .. } = info else { return Ok(None) };
        if flags.contains(SymbolFlags::ABSOLUTE) {
            self.fixed_addresses.push(definition.offset.into());
            return Ok(None);
        }
        let segment_index = definition.index as usize;
        let Some(segment) = self.segments.get(segment_index).filter(|segment| segment.is_reorderable) else {
            return Ok(None);
        };
        let range = get_subrange(&segment.range, definition.offset, definition.size as usize)?;
        Ok(Some(Symbol { segment_index, range }))
    }

    fn add_relocations(&mut self, table: &RelocSectionReader<'_>, section: &Section) -> Result<(), DataCheckError> {
        for entry in table.entries() {
            let entry = entry?;
            // The codes of the `R_WASM_MEMORY_ADDR_*` types.
            if matches!(entry.ty as u8, 3..=5 | 11 | 14..=17 | 21 | 23 | 25) {
                self.relocations.push(Relocation {
                    relocation_type: entry.ty,
                    field: get_subrange(&section.range, entry.offset, entry.ty.extent())?,
                    symbol_index: entry.index as usize,
                    addend: entry.addend,
                    is_in_dwarf: section.is_dwarf,
                });
            }
        }
        Ok(())
    }

    /// Infers each passive segment's address from the first pointer into it. Every updated pointer is checked against it.
    fn infer_passive_addresses(&mut self, module: &[u8]) {
        for relocation in &self.relocations {
            let Some((segment_index, offset)) = self.find_target_offset(relocation) else { continue };
            let segment = &mut self.segments[segment_index];
            if segment.address.is_none() {
                let value = relocation.read_value(module).filter(|&value| !relocation.is_tombstone(value));
                segment.address = value.map(|value| value.wrapping_sub(offset) & relocation.address_mask());
            }
        }
    }
}

pub(super) fn parse_payloads(binary: &[u8]) -> impl Iterator<Item = wasmparser::Result<Payload<'_>>> {
    let mut parser = Parser::new(0);
    parser.set_features(FEATURES);
    parser.parse_all(binary)
}

/// Returns the value of `expression`, if it is a single integer constant.
pub(super) fn evaluate_constant(expression: &ConstExpr<'_>) -> wasmparser::Result<Option<u64>> {
    Ok(match expression.get_operators_reader().into_iter().collect::<Result<Vec<_>, _>>()?[..] {
        [Operator::I32Const { value }, _] => Some(value.cast_unsigned().into()),
        [Operator::I64Const { value }, _] => Some(value.cast_unsigned()),
        _ => None,
    })
}

fn get_subrange(range: &Range<usize>, offset: u32, size: usize) -> Result<Range<usize>, DataCheckError> {
    ensure(u64::from(offset) + size as u64 <= range.len() as u64, DataViolation::InvalidInput, range.end)?;
    Ok(range.start + offset as usize..range.start + offset as usize + size)
}
