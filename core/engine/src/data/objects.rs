//! Partitions the reorderable segments into objects, and finds the pointers to each.
//!
//! The partition is conservative: adjacent bytes stay in one object unless the symbol table shows that they are
//! independent. An object may therefore contain several symbols, each with its own alignment.

use std::ops::Range;

use super::error::{DataError, StaleRelocations};
use super::field::Field;
use super::relocations::{LinkMetadata, Segment, Symbol};

/// Contiguous bytes that move as a unit.
pub(super) struct Object {
    /// The file range in the linked module.
    pub range: Range<usize>,
    pub address: u64,
    /// The maximum alignment of anything in the object. The object may move only by a multiple of it, so `address`
    /// itself is unaligned if the most aligned symbol is not the first.
    pub alignment: u64,
    pub segment_index: usize,
    pub is_read_only: bool,
    /// Whether the address is stored without a relocation.
    pub is_pinned: bool,
}

impl Object {
    pub fn size(&self) -> u64 {
        self.range.len() as u64
    }

    /// The remainder modulo `alignment` that every address of the object must have.
    pub fn residue(&self) -> u64 {
        self.address & (self.alignment - 1)
    }
}

/// A relocated field that refers to an object.
pub(super) struct Pointer {
    pub field: Field,
    pub target_index: usize,
    /// The field's value minus the target's address, with wrapping. The sum may be outside the target.
    pub target_offset: u64,
}

pub(super) struct ObjectTable {
    /// Sorted by file offset. They cover their segments without gaps.
    pub objects: Vec<Object>,
    /// Sorted by the file offset of the field.
    pub pointers: Vec<Pointer>,
}

impl ObjectTable {
    pub fn build(module: &[u8], mut metadata: LinkMetadata) -> Result<Self, DataError> {
        let references = check_fields(module, &mut metadata)?;
        let mut is_referenced = vec![false; metadata.symbols.len()];
        for relocation in metadata.relocations.iter().filter(|relocation| !relocation.is_in_dwarf) {
            is_referenced[relocation.symbol_index] = true;
        }

        let mut segment_symbols = vec![Vec::new(); metadata.segments.len()];
        for (symbol, &is_referenced) in metadata.symbols.iter().zip(&is_referenced) {
            if let Symbol::Movable { segment_index, range } = symbol {
                segment_symbols[*segment_index].push(Extent { range: range.clone(), is_referenced, alignment: 1 });
            }
        }
        let mut table = Self { objects: Vec::new(), pointers: Vec::new() };
        for (segment_index, (segment, symbols)) in metadata.segments.iter().zip(segment_symbols).enumerate() {
            let Some(base_address) = segment.address.filter(|_| !symbols.is_empty()) else { continue };
            if base_address.checked_add(segment.range.len() as u64).is_none() {
                return Err(StaleRelocations::SegmentOutOfBounds(segment_index).into());
            }
            let layout = SegmentLayout { segment, segment_index, base_address };
            let extents = layout.merge_overlapping_symbols(symbols);
            if !metadata.has_data_relocations && layout.has_unlisted_pointer(module, &metadata.segments, &extents) {
                return Err(StaleRelocations::MissingDataRelocations.into());
            }
            table.objects.extend(layout.partition(module, &extents));
        }
        table.pin_objects(&mut metadata);
        table.add_pointers(&metadata, references)?;
        Ok(table)
    }

    /// Returns the index of the object that contains `file_offset`.
    fn find_object(&self, file_offset: usize) -> Option<usize> {
        let index = self.objects.partition_point(|object| object.range.end <= file_offset);
        self.objects.get(index).filter(|object| object.range.start <= file_offset).map(|_| index)
    }

    /// Returns the index of the object that `symbol` moves with. A zero-sized symbol may be at the end of its segment.
    fn find_symbol_object(&self, symbol: &Symbol, segments: &[Segment]) -> Option<usize> {
        let Symbol::Movable { segment_index, range } = symbol else { return None };
        self.find_object(range.start.min(segments[*segment_index].range.end - 1))
    }

    fn pin_objects(&mut self, metadata: &mut LinkMetadata) {
        let fixed_addresses = &mut metadata.fixed_addresses;
        fixed_addresses.sort_unstable();
        for object in &mut self.objects {
            let next = fixed_addresses.get(fixed_addresses.partition_point(|&address| address < object.address));
            object.is_pinned = next.is_some_and(|address| address - object.address < object.size());
        }
        for relocation in metadata.relocations.iter().filter(|relocation| relocation.is_relative) {
            let target_index = self.find_symbol_object(&metadata.symbols[relocation.symbol_index], &metadata.segments);
            for index in [target_index, self.find_object(relocation.field.file_offset)].into_iter().flatten() {
                self.objects[index].is_pinned = true;
            }
        }
    }

    fn add_pointers(&mut self, metadata: &LinkMetadata, references: Vec<Reference>) -> Result<(), StaleRelocations> {
        let symbol_objects: Vec<_> =
            metadata.symbols.iter().map(|symbol| self.find_symbol_object(symbol, &metadata.segments)).collect();
        for Reference { field, symbol_index, value } in references {
            let Some(target_index) = symbol_objects[symbol_index] else { continue };
            if self.find_object(field.file_offset) != self.find_object(field.range().end - 1) {
                return Err(StaleRelocations::InvalidField(field.file_offset));
            }
            let target_offset = value.wrapping_sub(self.objects[target_index].address);
            self.pointers.push(Pointer { field, target_index, target_offset });
        }
        self.pointers.sort_by_key(|pointer| pointer.field.file_offset);
        match self.pointers.array_windows().find(|[left, right]| left.field.range().end > right.field.file_offset) {
            Some([pointer, _]) => Err(StaleRelocations::InvalidField(pointer.field.file_offset)),
            None => Ok(()),
        }
    }

    /// Returns the pointers whose fields are inside an object.
    pub(crate) fn get_inner_pointers(&self, object_index: usize) -> &[Pointer] {
        let range = &self.objects[object_index].range;
        let [start, end] = [range.start, range.end]
            .map(|file_offset| self.pointers.partition_point(|pointer| pointer.field.file_offset < file_offset));
        &self.pointers[start..end]
    }

    /// Updates the pointers in `contents`, the bytes of one object, for the new object `addresses`.
    pub(crate) fn relocate_contents(&self, object_index: usize, contents: &mut [u8], addresses: &[u64]) {
        let start = self.objects[object_index].range.start;
        for Pointer { field, target_index, target_offset } in self.get_inner_pointers(object_index) {
            let output = &mut contents[field.file_offset - start..field.range().end - start];
            field.encode(addresses[*target_index].wrapping_add(*target_offset), output);
        }
    }
}

/// A field that is verified to contain the address of a movable symbol plus its addend.
struct Reference {
    field: Field,
    symbol_index: usize,
    value: u64,
}

/// Checks every relocated field against its symbol, and infers the addresses of passive segments from the fields.
fn check_fields(module: &[u8], metadata: &mut LinkMetadata) -> Result<Vec<Reference>, StaleRelocations> {
    let mut references = Vec::new();
    for relocation in &metadata.relocations {
        let (field, symbol_index) = (relocation.field, relocation.symbol_index);
        let mismatch = StaleRelocations::WrongFieldValue(field.file_offset);
        let value = field.decode(module).ok_or(mismatch)?;
        // The linker writes one of these tombstones in the DWARF of a discarded symbol.
        let tombstones = [u64::MAX, u64::MAX - 1].map(|tombstone| field.truncate_address(tombstone));
        if relocation.is_in_dwarf && tombstones.contains(&value) {
            continue;
        }
        let symbol = metadata.symbols.get(symbol_index).ok_or(StaleRelocations::InvalidSymbol(symbol_index))?;
        let (Symbol::Movable { segment_index, range }, false) = (symbol, relocation.is_relative) else { continue };
        let segment = &mut metadata.segments[*segment_index];
        let offset = ((range.start - segment.range.start) as u64).wrapping_add_signed(relocation.addend);
        let base_address = *segment.address.get_or_insert(field.truncate_address(value.wrapping_sub(offset)));
        if field.truncate_address(base_address.wrapping_add(offset)) != value {
            return Err(mismatch);
        }
        references.push(Reference { field, symbol_index, value });
    }
    Ok(references)
}

/// The file range of one symbol, or of several that overlap.
#[derive(Clone)]
struct Extent {
    range: Range<usize>,
    /// Whether a relocation in code or data refers to one of the symbols.
    is_referenced: bool,
    /// The maximum alignment of the symbols.
    alignment: u64,
}

/// A reorderable segment with a known address.
struct SegmentLayout<'a> {
    segment: &'a Segment,
    segment_index: usize,
    base_address: u64,
}

impl SegmentLayout<'_> {
    fn get_address(&self, file_offset: usize) -> u64 {
        self.base_address + (file_offset - self.segment.range.start) as u64
    }

    /// The linker records no alignment per symbol, so this returns an upper bound: the lowest set bit of the address,
    /// capped at the segment's alignment.
    fn get_alignment(&self, file_offset: usize) -> u64 {
        (self.get_address(file_offset) | self.segment.alignment).isolate_lowest_one()
    }

    /// Returns the maximum alignment of any byte in `range`, or 1 if it is empty.
    fn get_max_alignment(&self, range: Range<usize>) -> u64 {
        range.map(|file_offset| self.get_alignment(file_offset)).max().unwrap_or(1)
    }

    /// Merges the symbols that share bytes, such as aliases and tail-merged strings.
    fn merge_overlapping_symbols(&self, mut extents: Vec<Extent>) -> Vec<Extent> {
        extents.iter_mut().for_each(|extent| extent.alignment = self.get_alignment(extent.range.start));
        extents.sort_by_key(|extent| (extent.range.start, extent.range.end));
        extents.dedup_by(|next, merged| {
            let overlaps = next.range.start < merged.range.end;
            if overlaps {
                merged.range.end = merged.range.end.max(next.range.end);
                merged.is_referenced |= next.is_referenced;
                merged.alignment = merged.alignment.max(next.alignment);
            }
            overlaps
        });
        extents
    }

    /// Starts a new object at each extent that is independent of its predecessor. `extents` is not empty.
    fn partition(&self, module: &[u8], extents: &[Extent]) -> Vec<Object> {
        // A zero-sized symbol may label the end of its predecessor. An unreferenced one may be accessed through a neighbor.
        let is_independent = |extent: &Extent| extent.is_referenced && !extent.range.is_empty();
        let create_object = |start: usize| Object {
            range: start..start,
            address: self.get_address(start),
            alignment: 1,
            segment_index: self.segment_index,
            is_read_only: self.segment.is_read_only,
            is_pinned: false,
        };
        let (mut objects, mut object) = (Vec::new(), create_object(self.segment.range.start));
        let mut is_previous_independent = false;
        for extent in extents {
            let gap = object.range.end..extent.range.start;
            let is_padding =
                (gap.len() as u64) < self.get_alignment(gap.end) && module[gap.clone()].iter().all(|&byte| byte == 0);
            object.range.end = gap.end;
            if !is_padding {
                // The bytes belong to an omitted private symbol, which may start anywhere in the gap.
                object.alignment = object.alignment.max(self.get_max_alignment(gap));
            } else if is_previous_independent && is_independent(extent) {
                objects.push(std::mem::replace(&mut object, create_object(gap.end)));
            }
            object.range.end = extent.range.end;
            object.alignment = object.alignment.max(extent.alignment);
            is_previous_independent = is_independent(extent);
        }
        object.alignment = object.alignment.max(self.get_max_alignment(object.range.end..self.segment.range.end));
        object.range.end = self.segment.range.end;
        objects.extend((!object.range.is_empty()).then_some(object));
        objects
    }

    /// Returns whether a word of data equals the address of an unreferenced extent, as when `reloc.DATA` was stripped.
    fn has_unlisted_pointer(&self, module: &[u8], segments: &[Segment], extents: &[Extent]) -> bool {
        let unreferenced = extents.iter().filter(|extent| !extent.is_referenced);
        let addresses: Vec<u64> = unreferenced.map(|extent| self.get_address(extent.range.start)).collect();
        let mut words = segments.iter().flat_map(|segment| module[segment.range.clone()].as_chunks().0);
        words.any(|word| addresses.binary_search(&u32::from_le_bytes(*word).into()).is_ok())
    }
}
