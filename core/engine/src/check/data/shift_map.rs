//! Converts the embedder's placements to a map from file offsets to shifts, and checks that the map is a bijection.

use std::ops::Range;

use serde::Serialize;

use super::error::{DataCheckError, DataLocation, DataViolation, ensure};
use super::input::LinkedInput;

/// The address of a data object in the linked module and in a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Placement {
    /// The address in the linked module.
    #[cfg_attr(feature = "typescript", ts(type = "number"))]
    pub from: u64,
    /// The address in the copy.
    #[cfg_attr(feature = "typescript", ts(type = "number"))]
    pub to: u64,
    /// The size in bytes, including trailing padding.
    #[cfg_attr(feature = "typescript", ts(type = "number"))]
    pub size: u64,
}

/// A moved object, as file offsets of the input.
pub(super) struct ObjectMove {
    pub source: Range<usize>,
    pub destination: Range<usize>,
}

impl ObjectMove {
    fn shift(&self) -> i64 {
        self.destination.start as i64 - self.source.start as i64
    }
}

pub(super) struct ShiftMap {
    /// Sorted by source. Bytes outside all sources have a shift of 0.
    pub moves: Vec<ObjectMove>,
}

impl ShiftMap {
    /// Checks that each object stays in one reorderable segment, and that sources and destinations cover the same bytes.
    pub fn new(input: &LinkedInput, placements: &[Placement]) -> Result<Self, DataCheckError> {
        let mut moves = Vec::new();
        for &Placement { from, to, size } in placements.iter().filter(|placement| placement.from != placement.to) {
            let mut segments = input.segments.iter().filter(|segment| segment.is_reorderable && size > 0);
            let object_move = segments.find_map(|segment| {
                Some(ObjectMove { source: segment.find_range(from, size)?, destination: segment.find_range(to, size)? })
            });
            let location = DataLocation::Address(from);
            moves.push(object_move.ok_or(DataCheckError { violation: DataViolation::OutsideSegment, location })?);
        }
        moves.sort_by_key(|object_move| object_move.source.start);
        let sources = coalesce_ranges(moves.iter().map(|object_move| object_move.source.clone()).collect())?;
        let destinations = coalesce_ranges(moves.iter().map(|object_move| object_move.destination.clone()).collect())?;
        // Both lists cover the same number of bytes, so neither is a proper prefix of the other.
        for (source, destination) in sources.iter().zip(&destinations) {
            ensure(source == destination, DataViolation::NotPermutation, source.start)?;
        }
        Ok(Self { moves })
    }

    /// Returns the shift of the non-empty `range`, which must not contain an object boundary.
    pub(crate) fn get_shift(&self, range: Range<usize>) -> Result<i64, DataCheckError> {
        let first = self.moves.get(self.moves.partition_point(|object_move| object_move.source.end <= range.start));
        let Some(object_move) = first.filter(|object_move| object_move.source.start < range.end) else { return Ok(0) };
        let source = &object_move.source;
        ensure(source.start <= range.start, DataViolation::InvalidBoundary, source.start)?;
        ensure(range.end <= source.end, DataViolation::InvalidBoundary, source.end)?;
        Ok(object_move.shift())
    }
}

/// Sorts `ranges` and merges adjacent ones. Overlapping ranges are an error.
fn coalesce_ranges(mut ranges: Vec<Range<usize>>) -> Result<Vec<Range<usize>>, DataCheckError> {
    ranges.sort_by_key(|range| range.start);
    let mut coalesced: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match coalesced.last_mut() {
            Some(last) if last.end > range.start => return Err(DataViolation::NotPermutation.at(range.start)),
            Some(last) if last.end == range.start => last.end = range.end,
            _ => coalesced.push(range),
        }
    }
    Ok(coalesced)
}
