//! Keeps DWARF variable locations valid, in one of two ways. A location that cannot be rewritten *pins* the
//! definitions that reach its range. A location list entry that can be rewritten is *updated* in each copy.

use std::ops::Range;

use super::edit::{FunctionEdit, RecoloredAccess};
use super::function_constraints::{ConstraintSet, WritePin, coalesce_ranges};
use super::location::VariableLocation;
use super::reaching_definitions::WriteGraph;
use crate::module::overwrite_leb128;

/// The maximum number of times that a range is narrowed in search of a subrange in which one local has the value.
const MAX_NARROWING_ATTEMPTS: usize = 3;

/// Adds the constraints under which `locations` stay valid unchanged, and normalizes `constraints`.
pub(crate) fn pin_locations(
    body: &[u8],
    locations: &[VariableLocation],
    constraints: &mut ConstraintSet,
) -> wasmparser::Result<()> {
    let mut graph = WriteGraph::build(body)?;
    for location in locations {
        let Range { start, end } = location.offsets;
        if location.uses_stack {
            // A swap that ends exactly at `start` would also exchange the values on the stack.
            constraints.fixed_ranges.push(start.saturating_sub(1)..end);
        } else if (end as usize) < body.len() {
            // Otherwise the write that terminates the range could be swapped into it.
            constraints.fixed_ranges.push(end - 1..end);
        }
        for local in location.locals.iter().map(|operand| operand.local) {
            let is_subrange = location.offsets.len() < body.len();
            let Some(reaching) = is_subrange.then(|| graph.find_reaching_writes(local, &location.offsets)).flatten()
            else {
                constraints.pins.push(WritePin::for_whole_body(local));
                continue;
            };
            constraints.pins.extend(reaching.write_ranges.into_iter().map(|indices| WritePin {
                local,
                offsets: graph.writes[indices.start].start..graph.writes[indices.end - 1].end,
            }));
        }
    }
    constraints.normalize(body.len());
    let view = constraints.as_view();
    let pinned_count = graph.writes.iter().filter(|write| !view.allows_write_change(write.local, write.start)).count();
    constraints.pinned_write_fraction = pinned_count as f64 / graph.writes.len().max(1) as f64;
    Ok(())
}

/// The new range and local indices of a location in a marked copy.
pub struct LocationUpdate<'a> {
    original: &'a VariableLocation,
    offsets: Range<u32>,
    /// Parallel to `original.locals`.
    locals: Vec<u32>,
}

impl LocationUpdate<'_> {
    /// Writes the update into the DWARF of `marked`. Recoloring preserves the LEB128 width, so each index fits.
    pub fn apply(&self, marked: &mut [u8]) {
        for (operand, &new_local) in self.original.locals.iter().zip(&self.locals) {
            if let Some(file_offset) = operand.file_offset {
                overwrite_leb128(&mut marked[file_offset..], new_local);
            }
        }
        if let Some(fields) = &self.original.range_fields
            && self.offsets != self.original.offsets
        {
            fields.narrow_range(marked, &self.original.offsets, &self.offsets);
        }
    }

    fn is_identity(&self) -> bool {
        self.offsets == self.original.offsets
            && self.original.locals.iter().map(|operand| &operand.local).eq(&self.locals)
    }
}

/// Computes the updates that make `locations` valid after `edit` is applied to `body`. Each location is redirected to
/// the local that now has its value, and narrowed to the subrange in which that local does.
pub(crate) fn compute_location_updates<'a>(
    body: &[u8],
    locations: &'a [VariableLocation],
    edit: &FunctionEdit,
) -> wasmparser::Result<Vec<LocationUpdate<'a>>> {
    let graph = WriteGraph::build(body)?;
    let mut new_locals: Vec<u32> = graph.writes.iter().map(|write| write.local).collect();
    let mut changed_locals = Vec::new();
    for &RecoloredAccess { offset, new_local } in &edit.recolored_accesses {
        if let Ok(index) = graph.writes.binary_search_by_key(&offset, |write| write.start) {
            changed_locals.extend([std::mem::replace(&mut new_locals[index], new_local), new_local]);
        }
    }
    changed_locals.sort_unstable();
    let mut modified_ranges = edit.modified_ranges.clone();
    coalesce_ranges(&mut modified_ranges);
    let mut updater = LocationUpdater { graph, new_locals, changed_locals, modified_ranges };
    let updates = locations.iter().map(|location| updater.update_location(location));
    Ok(updates.filter(|update| !update.is_identity()).collect())
}

/// Relates the writes of a function before and after an edit.
struct LocationUpdater {
    /// The graph of the original body.
    graph: WriteGraph,
    /// The destination of each of `graph.writes` after the edit.
    new_locals: Vec<u32>,
    /// The locals that gained or lost a write, in ascending order.
    changed_locals: Vec<u32>,
    /// Sorted and disjoint. Outside these ranges, swaps have no effect on the values of locals.
    modified_ranges: Vec<Range<u32>>,
}

impl LocationUpdater {
    fn update_location<'a>(&mut self, location: &'a VariableLocation) -> LocationUpdate<'a> {
        let mut offsets = location.offsets.clone();
        let locals: Vec<u32> =
            location.locals.iter().map(|operand| self.find_new_local(operand.local, &mut offsets)).collect();
        // If the range starts or ends inside a modified range, the value may be defined later or overwritten earlier.
        let first_index = self.modified_ranges.partition_point(|modified| modified.end < offsets.start);
        for modified in &self.modified_ranges[first_index..] {
            if modified.start + 1 >= offsets.end || offsets.is_empty() {
                break;
            }
            if !location.uses_stack && !self.writes_any_local(modified, &locals) {
                continue;
            }
            if modified.start < offsets.start {
                // Swapped operands stay on the stack until the operator after the modified range pops them.
                offsets.start = modified.end + u32::from(location.uses_stack);
            } else if location.uses_stack || offsets.end <= modified.end {
                offsets.end = modified.start + 1;
            }
        }
        LocationUpdate { original: location, offsets, locals }
    }

    /// Returns the local that has, after the edit, the value that `old_local` had throughout `offsets`. Narrows
    /// `offsets`, possibly to an empty range, until such a local exists.
    fn find_new_local(&mut self, old_local: u32, offsets: &mut Range<u32>) -> u32 {
        if self.changed_locals.binary_search(&old_local).is_err() {
            return old_local;
        }
        for _ in 0..MAX_NARROWING_ATTEMPTS {
            if Range::is_empty(offsets) {
                break;
            }
            let Some(reaching) = self.graph.find_reaching_writes(old_local, offsets) else { break };
            let (writes, new_locals) = (&self.graph.writes, &self.new_locals);
            let list_write_indices = || reaching.write_ranges.iter().cloned().flatten();
            let definition = list_write_indices().find(|&index| writes[index].local == old_local);
            let new_local =
                definition.filter(|_| !reaching.includes_entry_value).map_or(old_local, |index| new_locals[index]);
            // A write conflicts if it defined the value but does not write `new_local`, or the reverse.
            let conflicts = list_write_indices()
                .filter(|&index| (writes[index].local == old_local) != (new_locals[index] == new_local));
            let Some(conflict) = conflicts.map(|index| &writes[index]).min_by_key(|write| write.start) else {
                return new_local;
            };
            offsets.end = if conflict.start >= offsets.start && conflict.end < offsets.end {
                conflict.end
            } else {
                // The write reaches the range through a control-flow edge, so retry with the first basic block only.
                self.graph.find_block_end(offsets.start).filter(|&end| end < offsets.end).unwrap_or(offsets.start)
            };
        }
        offsets.end = offsets.start;
        old_local
    }

    /// Whether, after the edit, an instruction in `byte_range` writes one of `locals`.
    fn writes_any_local(&self, byte_range: &Range<u32>, locals: &[u32]) -> bool {
        let [first, end] = [byte_range.start, byte_range.end]
            .map(|offset| self.graph.writes.partition_point(|write| write.start < offset));
        self.new_locals[first..end].iter().any(|local| locals.contains(local))
    }
}
