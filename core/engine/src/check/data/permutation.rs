//! Proves from the output bytes that a permutation of data objects is a layout that the linker could have produced.
//!
//! The placements are an untrusted certificate: an incorrect one fails one of these steps.
//!
//! 1. The placements permute whole symbols within `.rodata` or `.data`, and preserve every alignment. No object moves
//!    whose address is stored without a relocation.
//! 2. The permutation is inverted. Each relocated field must then differ from the input by the shift of its symbol.
//! 3. With those fields restored, the output must equal the input without its `linking` and `reloc.*` sections.

use super::alignment::check_alignment;
use super::error::{DataCheckError, DataViolation, ensure};
use super::input::{LinkedInput, Relocation, Symbol};
use super::shift_map::{Placement, ShiftMap};

/// Proves that `after` is the linked module `before` with its objects at `placements`, and without link metadata.
///
/// # Errors
///
/// Returns the first violated rule, with its location in `before`.
pub fn check_permutation(before: &[u8], after: &[u8], placements: &[Placement]) -> Result<(), DataCheckError> {
    check_all_steps(before, after, placements).map_err(|error| error.resolve_location(before))
}

fn check_all_steps(before: &[u8], after: &[u8], placements: &[Placement]) -> Result<(), DataCheckError> {
    let input = LinkedInput::parse(before)?;
    let shifts = ShiftMap::new(&input, placements)?;
    let symbol_shifts = compute_symbol_shifts(&input, &shifts)?;
    check_alignment(before, &input, &shifts)?;
    for &address in &input.fixed_addresses {
        if let Some(range) = input.segments.iter().find_map(|segment| segment.find_range(address, 1)) {
            ensure(shifts.get_shift(range.clone())? == 0, DataViolation::PinnedObjectMoved, range.start)?;
        }
    }

    let mut restored = reinsert_link_metadata(&input, before, after)?;
    let contents: Vec<_> = shifts.moves.iter().map(|moved| restored[moved.destination.clone()].to_vec()).collect();
    for (moved, bytes) in shifts.moves.iter().zip(contents) {
        restored[moved.source.clone()].copy_from_slice(&bytes);
    }
    for relocation in &input.relocations {
        let field_offset = relocation.field.start;
        let target_shift =
            *symbol_shifts.get(relocation.symbol_index).ok_or(DataViolation::InvalidInput.at(field_offset))?;
        let field_shift = shifts.get_shift(relocation.field.clone())?;
        if relocation.is_relative() {
            ensure(target_shift == 0 && field_shift == 0, DataViolation::PinnedObjectMoved, field_offset)?;
        } else if target_shift != 0 {
            restore_field(&input, relocation, target_shift, before, &mut restored)?;
        }
    }
    if restored == before {
        return Ok(());
    }
    let common_prefix = restored.iter().zip(before).take_while(|(actual, expected)| actual == expected);
    Err(DataViolation::UnexpectedDifference.at(common_prefix.count()))
}

/// Returns the shift of each symbol, and checks that every object boundary is a symbol start or a segment boundary.
fn compute_symbol_shifts(input: &LinkedInput, shifts: &ShiftMap) -> Result<Vec<i64>, DataCheckError> {
    let mut symbol_shifts = vec![0; input.symbols.len()];
    let mut boundaries: Vec<_> = shifts.moves.iter().flat_map(|moved| [moved.source.start, moved.source.end]).collect();
    boundaries.dedup();
    let is_segment_boundary = |&offset: &usize| {
        input.segments.iter().any(|segment| offset == segment.range.start || offset == segment.range.end)
    };
    let mut is_valid: Vec<bool> = boundaries.iter().map(is_segment_boundary).collect();
    for (symbol, shift) in input.symbols.iter().zip(&mut symbol_shifts) {
        let Some(Symbol { segment_index, range }) = symbol else { continue };
        let segment = &input.segments[*segment_index].range;
        // A zero-sized symbol may label the start of the next object or the end of the previous one.
        let adjacent_bytes = || (range.start - 1).max(segment.start)..(range.end + 1).min(segment.end);
        *shift = shifts.get_shift(if range.is_empty() { adjacent_bytes() } else { range.clone() })?;
        if let Ok(index) = boundaries.binary_search(&range.start) {
            is_valid[index] = true;
        }
    }
    for (offset, is_valid) in boundaries.into_iter().zip(is_valid) {
        ensure(is_valid, DataViolation::InvalidBoundary, offset)?;
    }
    Ok(symbol_shifts)
}

/// Returns `after` with the link metadata of `before`, so that both have the same file offsets.
fn reinsert_link_metadata(input: &LinkedInput, before: &[u8], mut after: &[u8]) -> Result<Vec<u8>, DataCheckError> {
    let mut restored = Vec::with_capacity(before.len());
    for section in &input.metadata_sections {
        let truncation = DataViolation::UnexpectedDifference.at(restored.len() + after.len());
        restored.extend_from_slice(after.split_off(..section.start - restored.len()).ok_or(truncation)?);
        restored.extend_from_slice(&before[section.clone()]);
    }
    restored.extend_from_slice(after);
    ensure(restored.len() == before.len(), DataViolation::UnexpectedDifference, restored.len().min(before.len()))?;
    Ok(restored)
}

/// Checks that the field of `relocation` changed by exactly `shift`, and restores its input value.
fn restore_field(
    input: &LinkedInput,
    relocation: &Relocation,
    shift: i64,
    before: &[u8],
    restored: &mut [u8],
) -> Result<(), DataCheckError> {
    let field = &relocation.field;
    let old_value = relocation.read_value(before).ok_or(DataViolation::InvalidInput.at(field.start))?;
    if relocation.is_tombstone(old_value) {
        return Ok(());
    }
    ensure(input.resolve_target(relocation) == Some(old_value), DataViolation::InvalidInput, field.start)?;
    let expected = old_value.wrapping_add_signed(shift) & relocation.address_mask();
    ensure(relocation.read_value(restored) == Some(expected), DataViolation::WrongPointer, field.start)?;
    restored[field.clone()].copy_from_slice(&before[field.clone()]);
    Ok(())
}
