//! Proves that removing trailing data segments does not change a module's behavior.
//!
//! The proof uses the semantics of instantiation only, and no link metadata.
//!
//! - Only a suffix of the data section is removed, so the other segments keep their indices.
//! - A removed active segment is a no-op. It writes zeros, in bounds, to a memory that the module defines, at
//!   addresses that no retained segment writes. An imported memory may have any contents, so it does not qualify.
//! - No instruction refers to a removed segment. Such an instruction requires a data count section, and an output
//!   with that section is validated.
//! - All other sections are identical, except for the names of the removed segments.

use std::ops::Range;

use wasmparser::{BinaryReader, Data, DataKind, MemoryType, NameMap, Payload, TypeRef, Validator};

use super::error::{DataCheckError, DataViolation, ensure};
use super::input::{evaluate_constant, parse_payloads};
use crate::module::{FEATURES, to_usize_range};

const DATA_NAMES_SUBSECTION: u8 = 9;
const DEFAULT_LOG2_PAGE_SIZE: u32 = 16;

/// Proves that the module or component `after` is `before` without some dead data segments.
///
/// # Errors
///
/// Returns the first violated rule, with its location in `before`.
pub fn check_segment_removal(before: &[u8], after: &[u8]) -> Result<(), DataCheckError> {
    compare_payloads(before, after).map_err(|error| error.resolve_location(before))
}

fn compare_payloads(before: &[u8], after: &[u8]) -> Result<(), DataCheckError> {
    // The memory index space of the current core module. An imported memory is `None`.
    let mut memories: Vec<Option<MemoryType>> = Vec::new();
    let (mut retained_count, mut data_count_offset) = (u32::MAX, None);
    let mut new_payloads = parse_payloads(after);
    for old in parse_payloads(before) {
        let old = old?;
        let offset = old.as_section().map_or(0, |(_, range)| range.start as usize);
        let difference = DataViolation::UnexpectedDifference.at(offset);
        let new = new_payloads.next().and_then(Result::ok).ok_or(difference)?;
        match &old {
            Payload::Version { .. } => (memories, retained_count) = (Vec::new(), u32::MAX),
            Payload::ImportSection(section) => {
                for import in section.clone().into_imports() {
                    memories.extend(matches!(import?.ty, TypeRef::Memory(_)).then_some(None));
                }
            }
            Payload::MemorySection(section) => {
                for memory in section.clone() {
                    memories.push(Some(memory?));
                }
            }
            _ => {}
        }
        let is_equivalent = match (&old, &new) {
            (Payload::Version { range: old, .. }, Payload::Version { range: new, .. }) => {
                before[to_usize_range(old.clone())] == after[to_usize_range(new.clone())]
            }
            // The payloads that follow are those of the nested binary.
            (Payload::ModuleSection { .. }, Payload::ModuleSection { .. })
            | (Payload::ComponentSection { .. }, Payload::ComponentSection { .. }) => true,
            (Payload::DataCountSection { .. }, Payload::DataCountSection { .. }) => {
                data_count_offset = Some(offset);
                true
            }
            (Payload::DataSection(old), Payload::DataSection(new)) => {
                retained_count = new.count();
                let old_segments = old.clone().into_iter().collect::<Result<Vec<_>, _>>()?;
                let new_segments = new.clone().into_iter().collect::<Result<Vec<_>, _>>().map_err(|_| difference)?;
                let (retained, removed) = old_segments.split_at_checked(new_segments.len()).ok_or(difference)?;
                removed.iter().try_for_each(|segment| check_dead_segment(segment, retained, &memories))?;
                let mut pairs = retained.iter().zip(&new_segments);
                pairs.all(|(old, new)| {
                    before[to_usize_range(old.range.clone())] == after[to_usize_range(new.range.clone())]
                })
            }
            (Payload::CustomSection(old), Payload::CustomSection(new)) if [old.name(), new.name()] == ["name"; 2] => {
                old.data() == new.data() || compare_names(old.data(), new.data(), retained_count).unwrap_or(false)
            }
            _ => get_section(before, &old) == get_section(after, &new),
        };
        ensure(is_equivalent, DataViolation::UnexpectedDifference, offset)?;
    }
    ensure(new_payloads.next().is_none(), DataViolation::UnexpectedDifference, before.len())?;
    if let Some(offset) = data_count_offset {
        // Validation also compares the data count with the data section.
        let is_valid = Validator::new_with_features(FEATURES).validate_all(after).is_ok();
        ensure(is_valid, DataViolation::LiveSegmentRemoved, offset)?;
    }
    Ok(())
}

/// Returns the section ID and contents of `payload`, or `None` if it is not a section.
fn get_section<'a>(binary: &'a [u8], payload: &Payload<'_>) -> Option<(u8, Option<&'a [u8]>)> {
    payload.as_section().map(|(id, range)| (id, binary.get(to_usize_range(range))))
}

/// Checks that instantiation has the same result without `segment`.
fn check_dead_segment(
    segment: &Data<'_>,
    retained: &[Data<'_>],
    memories: &[Option<MemoryType>],
) -> Result<(), DataCheckError> {
    let DataKind::Active { memory_index, .. } = segment.kind else { return Ok(()) };
    let start = to_usize_range(segment.range.clone()).end - segment.data.len();
    if let Some(offset) = segment.data.iter().position(|&byte| byte != 0) {
        return Err(DataViolation::LiveSegmentRemoved.at(start + offset));
    }
    let live_segment = DataViolation::LiveSegmentRemoved.at(start);
    let memory = memories.get(memory_index as usize).copied().flatten().ok_or(live_segment)?;
    let addresses = get_written_addresses(segment).ok_or(live_segment)?;
    let memory_size = u128::from(memory.initial) << memory.page_size_log2.unwrap_or(DEFAULT_LOG2_PAGE_SIZE).min(64);
    let may_overlap = |other: &Data<'_>| {
        matches!(other.kind, DataKind::Active { memory_index: other_index, .. } if other_index == memory_index)
            && get_written_addresses(other)
                .is_none_or(|other| other.start < addresses.end && addresses.start < other.end)
    };
    ensure(addresses.end <= memory_size && !retained.iter().any(may_overlap), DataViolation::LiveSegmentRemoved, start)
}

/// Returns the addresses that an active segment writes, if its offset is a constant.
fn get_written_addresses(segment: &Data<'_>) -> Option<Range<u128>> {
    let DataKind::Active { offset_expr, .. } = &segment.kind else { return None };
    let start = u128::from(evaluate_constant(offset_expr).ok()??);
    Some(start..start + segment.data.len() as u128)
}

/// Returns whether the name section `new` is `old` without the names of the segments from `retained_count` on.
fn compare_names(old: &[u8], new: &[u8], retained_count: u32) -> wasmparser::Result<bool> {
    let (mut old, mut new) = (BinaryReader::new(old, 0), BinaryReader::new(new, 0));
    while !old.eof() {
        let (id, new_id) = (old.read_u8()?, new.read_u8()?);
        let (mut old_contents, mut new_contents) = (old.read_reader()?, new.read_reader()?);
        let is_equivalent = if id == DATA_NAMES_SUBSECTION {
            let mut expected = parse_name_map(old_contents)?;
            expected.retain(|&(segment_index, _)| segment_index < retained_count);
            expected == parse_name_map(new_contents)?
        } else {
            old_contents.read_bytes(old_contents.bytes_remaining())?
                == new_contents.read_bytes(new_contents.bytes_remaining())?
        };
        if id != new_id || !is_equivalent {
            return Ok(false);
        }
    }
    Ok(new.eof())
}

fn parse_name_map(reader: BinaryReader<'_>) -> wasmparser::Result<Vec<(u32, &str)>> {
    NameMap::new(reader)?.map(|naming| naming.map(|naming| (naming.index, naming.name))).collect()
}
