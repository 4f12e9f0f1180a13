//! Summarizes DWARF per function: whether it has line information, and which locals and operand stack slots its
//! location expressions read.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{
    AttributeValue, DebugAbbrev, DebugAbbrevOffset, Dwarf, EndianSlice, Expression, LittleEndian, Operation, SectionId,
    UnitHeader,
};

use super::location::{LocalOperand, RangeFields, VariableLocation};
use super::sections::{CodeAddressMap, SectionTable};

type DwarfSlice<'a> = EndianSlice<'a, LittleEndian>;
type UnitRef<'a, 'b> = gimli::UnitRef<'a, DwarfSlice<'b>>;

/// The work budget per byte of DWARF. Compiler output takes less than one step per byte, but lists that many entries
/// share could take quadratic time.
const MAX_STEPS_PER_BYTE: usize = 16;
/// Bounds the work on malformed units, each of which may cost a pass over a whole section.
const MAX_MALFORMED_UNITS: usize = 16;
/// The first DWARF version that gimli does not support.
const FIRST_UNSUPPORTED_VERSION: u64 = 6;

/// The reason why the summary of some DWARF is incomplete.
pub enum DwarfError {
    /// The DWARF violates the format, so a debugger cannot rely on it either.
    Malformed,
    /// The DWARF may be well formed, but it is split, unrelocated, of a newer version, or exceeds the work budget.
    Unsupported,
}

impl From<gimli::Error> for DwarfError {
    fn from(_: gimli::Error) -> Self {
        Self::Malformed
    }
}

/// The DWARF information about one function.
#[derive(Clone, Default)]
pub struct FunctionSummary {
    /// Whether a stack frame in the function is symbolized with a source line or an inlined function.
    pub has_line_info: bool,
    pub has_variables: bool,
    /// Whether a location expression is malformed or calls a DWARF procedure, so that its locals are unknown.
    pub has_unsupported_location: bool,
    pub locations: Vec<VariableLocation>,
}

/// Summarizes the DWARF in `source` for each of `code.functions`. After an error, the summaries are partial.
pub(crate) fn read_dwarf(
    source: &SectionTable,
    code: CodeAddressMap,
) -> (Vec<FunctionSummary>, Result<(), DwarfError>) {
    let get_section = |id: SectionId| source.find_custom(id.name()).unwrap_or_default();
    let mut input_size = code.functions.len();
    let Ok(dwarf) = Dwarf::load(|id| {
        input_size += get_section(id).len();
        Ok::<_, Infallible>(DwarfSlice::new(get_section(id), LittleEndian))
    });
    let mut visitor = DwarfVisitor {
        file: source.bytes,
        code,
        is_relocatable: source.is_relocatable_object(),
        summaries: vec![FunctionSummary::default(); code.functions.len()],
        visited_list_entries: HashMap::default(),
        has_ambiguous_list_entry: false,
        remaining_steps: input_size.saturating_mul(MAX_STEPS_PER_BYTE),
    };
    let result = visitor.visit_units(&dwarf, get_section(SectionId::DebugAbbrev));
    // Tools that scan all of `.debug_line` can use line tables that no unit refers to.
    let has_no_line_info = visitor.summaries.iter().all(|summary| !summary.has_line_info);
    for summary in &mut visitor.summaries {
        summary.has_line_info |= has_no_line_info;
        if visitor.has_ambiguous_list_entry {
            summary.locations.iter_mut().for_each(|location| location.range_fields = None);
        }
    }
    (visitor.summaries, result)
}

/// A subprogram, lexical block or inlined subroutine.
#[derive(Clone, Default)]
struct Scope {
    /// The depth of its debugging information entry.
    depth: isize,
    /// The functions that the enclosing subprogram overlaps.
    function_indices: Range<usize>,
    /// The addresses at which its variables are visible.
    addresses: Range<u64>,
}

struct DwarfVisitor<'a> {
    file: &'a [u8],
    code: CodeAddressMap<'a>,
    is_relocatable: bool,
    summaries: Vec<FunctionSummary>,
    /// The addresses of each location list entry, keyed by the file offset of its expression. Variables can share
    /// lists.
    visited_list_entries: HashMap<usize, Range<u64>>,
    /// Whether one list entry resolves to two address ranges, so that no update of it is correct for both.
    has_ambiguous_list_entry: bool,
    remaining_steps: usize,
}

impl DwarfVisitor<'_> {
    fn consume_steps(&mut self, step_count: usize) -> Result<(), DwarfError> {
        self.remaining_steps = self.remaining_steps.checked_sub(step_count).ok_or(DwarfError::Unsupported)?;
        Ok(())
    }

    /// Visits every compilation unit. Like a debugger, it continues after a malformed one.
    fn visit_units(&mut self, dwarf: &Dwarf<DwarfSlice>, abbreviations: &[u8]) -> Result<(), DwarfError> {
        let (mut result, mut malformed_count) = (Ok(()), 0);
        let (mut units, mut headers) = (dwarf.units(), Vec::new());
        while let Some(header) = units.next().transpose() {
            match header {
                Ok(header) => headers.push(header),
                Err(gimli::Error::UnknownVersion(FIRST_UNSUPPORTED_VERSION)) => return Err(DwarfError::Unsupported),
                // A debugger cannot find any unit after a malformed header, so the remaining bytes are irrelevant.
                Err(_) => break,
            }
        }
        // Each abbreviation table is parsed once, and only up to the start of the next, which keeps the work linear.
        let get_table_offset =
            |header: &UnitHeader<DwarfSlice>| header.debug_abbrev_offset().0.min(abbreviations.len());
        headers.sort_by_key(get_table_offset);
        let mut groups = headers.chunk_by(|left, right| get_table_offset(left) == get_table_offset(right)).peekable();
        while let Some(group) = groups.next() {
            let table_end = groups.peek().map_or(abbreviations.len(), |next| get_table_offset(&next[0]));
            let table = DebugAbbrev::new(&abbreviations[get_table_offset(&group[0])..table_end], LittleEndian);
            let table = table.abbreviations(DebugAbbrevOffset(0)).map(Arc::new);
            for &header in group {
                let unit = table.clone().and_then(|table| gimli::Unit::new_with_abbreviations(dwarf, header, table));
                match unit.map_err(DwarfError::from).and_then(|unit| self.visit_unit(unit.unit_ref(dwarf))) {
                    Ok(()) => {}
                    Err(DwarfError::Unsupported) => return Err(DwarfError::Unsupported),
                    malformed if malformed_count == MAX_MALFORMED_UNITS => return malformed,
                    malformed => (result, malformed_count) = (malformed, malformed_count + 1),
                }
            }
        }
        result
    }

    fn visit_unit(&mut self, unit: UnitRef) -> Result<(), DwarfError> {
        if unit.dwo_id.is_some() {
            return Err(DwarfError::Unsupported);
        }
        // gimli has just parsed these strings and the line program. Units can share them, so they count each time.
        self.consume_steps([unit.name, unit.comp_dir].iter().flatten().map(|string| string.len()).sum())?;
        if let Some(line_program) = unit.line_program.clone() {
            self.consume_steps(line_program.header().unit_length())?;
            for sequence in line_program.sequences()?.1 {
                self.record_line_info(sequence.start..sequence.end)?;
            }
        }
        let mut scopes: Vec<Scope> = Vec::new();
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            self.consume_steps(entry.attrs().len())?;
            while scopes.pop_if(|scope| scope.depth >= entry.depth()).is_some() {}
            let mut scope = Scope { depth: entry.depth(), ..scopes.last().cloned().unwrap_or_default() };
            match entry.tag() {
                gimli::DW_TAG_subprogram => {
                    scope.addresses = self.compute_bounding_range(unit.die_ranges(entry)?)?.unwrap_or_default();
                    scope.function_indices = self.record_line_info(scope.addresses.clone())?;
                    scopes.push(scope.clone());
                }
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine
                    if !scope.function_indices.is_empty() =>
                {
                    scope.addresses = self.compute_bounding_range(unit.die_ranges(entry)?)?.unwrap_or(scope.addresses);
                    scopes.push(scope.clone());
                }
                _ => {}
            }
            for attribute in entry.attrs() {
                let function_indices = scope.function_indices.clone();
                if attribute.name() == gimli::DW_AT_location {
                    self.update_summaries(function_indices.clone(), |summary| summary.has_variables = true)?;
                }
                match attribute.value() {
                    AttributeValue::Exprloc(expression) => {
                        self.visit_expression(expression, unit, function_indices, scope.addresses.clone(), None)?;
                    }
                    value => {
                        if let Some(list) = unit.attr_locations(value)? {
                            self.visit_location_list(list, unit, &function_indices)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn update_summaries(
        &mut self,
        function_indices: Range<usize>,
        update: impl FnMut(&mut FunctionSummary),
    ) -> Result<(), DwarfError> {
        self.consume_steps(function_indices.len())?;
        self.summaries[function_indices].iter_mut().for_each(update);
        Ok(())
    }

    /// Sets `has_line_info` for the functions that overlap `addresses`, and returns their indices.
    fn record_line_info(&mut self, addresses: Range<u64>) -> Result<Range<usize>, DwarfError> {
        let function_indices =
            if self.overlaps_code(&addresses)? { self.code.find_overlapping_functions(&addresses) } else { 0..0 };
        self.update_summaries(function_indices.clone(), |summary| summary.has_line_info = true)?;
        Ok(function_indices)
    }

    fn overlaps_code(&self, addresses: &Range<u64>) -> Result<bool, DwarfError> {
        // No function starts at address 0. It is a tombstone for removed code or, in an object file, a placeholder that
        // the linker relocates.
        if addresses.start == 0 && !addresses.is_empty() && self.is_relocatable {
            return Err(DwarfError::Unsupported);
        }
        Ok(addresses.start > 0 && !self.code.find_overlapping_functions(addresses).is_empty())
    }

    /// Returns the smallest range that contains all of `ranges` that overlap code, or `None` if none does.
    fn compute_bounding_range(
        &mut self,
        mut ranges: gimli::RangeIter<DwarfSlice>,
    ) -> Result<Option<Range<u64>>, DwarfError> {
        let mut bounding_range = None;
        while let Some(gimli::Range { begin, end }) = ranges.next()? {
            self.consume_steps(1)?;
            if self.overlaps_code(&(begin..end))? {
                let previous = bounding_range.unwrap_or(begin..end);
                bounding_range = Some(previous.start.min(begin)..previous.end.max(end));
            }
        }
        Ok(bounding_range)
    }

    /// Visits the entries of `list`, whose variable belongs to the functions `scope_functions`.
    fn visit_location_list(
        &mut self,
        mut list: gimli::LocListIter<DwarfSlice>,
        unit: UnitRef,
        scope_functions: &Range<usize>,
    ) -> Result<(), DwarfError> {
        while let Some(raw_entry) = list.next_raw()? {
            self.consume_steps(1)?;
            let Some(entry) = list.convert_raw(raw_entry.clone())? else { continue };
            let (addresses, expression_offset) = (entry.range.begin..entry.range.end, self.get_file_offset(entry.data));
            let function_indices = self.code.find_overlapping_functions(&addresses);
            let is_within_one_function = function_indices.len() == 1
                && self.code.to_body_offsets(function_indices.start, &addresses).len() as u64
                    == addresses.end.saturating_sub(addresses.start);
            // A default entry is valid throughout its scope, and an optimizer can leave an equally wide range behind.
            if !is_within_one_function {
                let start = scope_functions.start.max(function_indices.start);
                let end = scope_functions.end.min(function_indices.end).max(start);
                self.visit_expression(entry.data, unit, start..end, addresses, None)?;
                continue;
            }
            let previous = self.visited_list_entries.insert(expression_offset, addresses.clone());
            self.has_ambiguous_list_entry |= previous.as_ref().is_some_and(|previous| *previous != addresses);
            if previous.as_ref() != Some(&addresses) {
                let range_fields = RangeFields::locate(&raw_entry, unit.encoding(), self.file, expression_offset);
                self.visit_expression(entry.data, unit, function_indices, addresses, range_fields)?;
            }
        }
        Ok(())
    }

    fn get_file_offset(&self, expression: Expression<DwarfSlice>) -> usize {
        expression.0.offset_from(DwarfSlice::new(self.file, LittleEndian))
    }

    /// Records a location expression that is valid at `addresses` in the functions `function_indices`.
    fn visit_expression(
        &mut self,
        expression: Expression<DwarfSlice>,
        unit: UnitRef,
        function_indices: Range<usize>,
        addresses: Range<u64>,
        range_fields: Option<RangeFields>,
    ) -> Result<(), DwarfError> {
        /// The opcode `DW_OP_WASM_location` and its location type byte precede the local index.
        const BYTES_BEFORE_INDEX: usize = 2;
        self.consume_steps(expression.0.len().saturating_mul(function_indices.len()))?;
        if function_indices.is_empty() {
            return Ok(());
        }
        let (mut locals, mut uses_stack, mut operations) = (Vec::new(), false, expression.operations(unit.encoding()));
        loop {
            let operation_offset = self.get_file_offset(expression) + operations.offset_from(&expression);
            // Marking never changes the value of a local at function entry, so `DW_OP_entry_value` is ignored.
            match operations.next() {
                Ok(None) => break,
                Ok(Some(Operation::WasmLocal { index })) => {
                    locals
                        .push(LocalOperand { local: index, file_offset: Some(operation_offset + BYTES_BEFORE_INDEX) });
                }
                Ok(Some(Operation::WasmStack { .. })) => uses_stack = true,
                Ok(Some(Operation::Call { .. })) | Err(_) => {
                    return self.update_summaries(function_indices, |summary| summary.has_unsupported_location = true);
                }
                Ok(Some(_)) => {}
            }
        }
        for function_index in function_indices.filter(|_| uses_stack || !locals.is_empty()) {
            let offsets = self.code.to_body_offsets(function_index, &addresses);
            if !offsets.is_empty() {
                let (locals, range_fields) = (locals.clone(), range_fields.clone());
                let location = VariableLocation { offsets, locals, uses_stack, range_fields };
                self.summaries[function_index].locations.push(location);
            }
        }
        Ok(())
    }
}
