//! Derives the debug constraints from the custom sections that refer to the code of each core module.

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;
use wasm_encoder::SectionId;
use wasmparser::{Parser, RelocSectionReader};

use super::cause::ConstraintCause;
use super::constraints::{DebugConstraints, FunctionDebugInfo};
use super::dwarf::{DwarfError, read_dwarf};
use super::error::DebugError;
use super::function_constraints::{ConstraintSet, EffectLevel};
use super::local_names::read_local_names;
use super::location::{LocalOperand, VariableLocation};
use super::mode::DebugMode;
use super::sections::{
    self, BUILD_ID_SECTION, CodeAddressMap, EXTERNAL_DEBUG_SECTION, NAME_SECTION, SOURCE_MAP_SECTION, SectionTable,
};
use super::variables::pin_locations;
use crate::module::Module;
use crate::module::names::{EntryList, is_annotation_section, is_renumberable_annotation_section};
use crate::module::sections::{Section, create_reader, read_sections_recursively};

/// Computes the constraints on marking `module` in `mode`. `debug_file` is its external DWARF file, if available.
///
/// # Errors
///
/// Fails if the module is signed, if `debug_file` is not a core module or matches none of `module`, or if `mode` would
/// strip a relocatable object.
pub fn collect_constraints(
    module: &Module,
    mode: DebugMode,
    debug_file: Option<&[u8]>,
) -> Result<DebugConstraints, DebugError> {
    let module_sections = read_sections_recursively(module.bytes);
    if let Some(signature) = module_sections.iter().find(|section| sections::is_signature_section(section.name)) {
        return Err(DebugError::Signed { section_name: signature.name.into() });
    }
    if debug_file.is_some_and(|file| !Parser::is_core_wasm(file)) {
        return Err(DebugError::DebugFileNotWasm);
    }
    let mut constraints = DebugConstraints::new(mode);
    if mode == DebugMode::Strip {
        let debug_sections = module_sections.iter().filter(|section| sections::is_debug_section(section.name));
        constraints.removed_sections.extend(debug_sections.map(Section::full_range));
    }
    if debug_file.is_none() && !module_sections.iter().any(|section| sections::references_code(section.name)) {
        return Ok(constraints);
    }
    let debug_file = debug_file.map(|file| SectionTable::new(file, 0..file.len()));
    let (mut is_debug_file_used, mut remaining_functions) = (false, &module.functions[..]);
    for (core_index, byte_range) in module.core_modules.iter().enumerate() {
        let function_count = remaining_functions.partition_point(|function| function.core_index == core_index);
        let functions;
        (functions, remaining_functions) = remaining_functions.split_at(function_count);
        let table = SectionTable::new(module.bytes, byte_range.clone());
        let matching_file =
            debug_file.as_ref().filter(|file| table.matches_debug_file(file, module.core_modules.len() == 1));
        let mut collector = ConstraintCollector {
            table: &table,
            code: CodeAddressMap {
                functions,
                base_offset: table.find_code_range().map_or(0, |code| code.start as u64),
            },
            is_relocatable: table.is_relocatable_object(),
            functions: vec![FunctionDebugInfo::new(constraints.default_constraints.clone()); function_count],
            pinned_locations: vec![Vec::new(); function_count],
            causes: BTreeSet::new(),
        };
        if collector.is_relocatable && !constraints.removed_sections.is_empty() {
            return Err(DebugError::StripRelocatableObject);
        }
        if mode == DebugMode::Keep && !functions.is_empty() {
            collector.add_debug_info(matching_file);
        }
        for section in &table.sections {
            collector.add_section(section, module, mode, &mut constraints.removed_sections);
        }
        collector.finish();
        constraints.functions.append(&mut collector.functions);
        constraints.causes.append(&mut collector.causes);
        is_debug_file_used |= matching_file.is_some();
    }
    if debug_file.is_some() && !is_debug_file_used {
        return Err(DebugError::DebugFileMismatch);
    }
    Ok(constraints)
}

/// Accumulates the constraints of one core module. Its vectors are parallel to `code.functions`.
struct ConstraintCollector<'a> {
    table: &'a SectionTable<'a>,
    code: CodeAddressMap<'a>,
    is_relocatable: bool,
    functions: Vec<FunctionDebugInfo>,
    /// The variable locations that cannot be rewritten, and so must stay valid unchanged.
    pinned_locations: Vec<Vec<VariableLocation>>,
    causes: BTreeSet<ConstraintCause>,
}

impl ConstraintCollector<'_> {
    /// Adds the constraints of DWARF and source maps, embedded or external.
    fn add_debug_info(&mut self, debug_file: Option<&SectionTable>) {
        let table = self.table;
        if debug_file.is_none() {
            match table.find_custom(EXTERNAL_DEBUG_SECTION).map(sections::parse_debug_path) {
                Some(Some(_)) => {
                    return self.constrain_all(ConstraintCause::MissingDebugFile, ConstraintSet::forbid_all_changes);
                }
                Some(None) => {
                    self.constrain_all(ConstraintCause::MalformedDwarf, ConstraintSet::preserve_locals_at_traps)
                }
                None => {}
            }
            // Symbol servers look up DWARF by build ID.
            if table.find_custom(BUILD_ID_SECTION).is_some() && table.find_custom(".debug_info").is_none() {
                self.constrain_all(ConstraintCause::BuildIdWithoutDwarf, ConstraintSet::preserve_locals_at_traps);
            }
        }
        if table.find_custom(SOURCE_MAP_SECTION).is_some() {
            self.constrain_all(ConstraintCause::SourceMap, ConstraintSet::preserve_stack_traces);
        }
        if table.has_dwarf() {
            // In an object file the ranges are relocated, so the linker would overwrite an update.
            self.add_dwarf(table, !self.is_relocatable);
        }
        if let Some(debug_file) = debug_file {
            self.add_dwarf(debug_file, false);
        }
    }

    /// Adds the constraints of the DWARF in `source`. If `is_writable`, each copy can update its location lists.
    fn add_dwarf(&mut self, source: &SectionTable, is_writable: bool) {
        let (summaries, result) = read_dwarf(source, self.code);
        let mut cause = ConstraintCause::LineTables;
        for ((summary, info), pinned) in summaries.into_iter().zip(&mut self.functions).zip(&mut self.pinned_locations)
        {
            if summary.has_variables || !summary.locations.is_empty() {
                cause = if is_writable { ConstraintCause::UpdatedVariables } else { ConstraintCause::PinnedVariables };
                info.constraints.restrict_swaps(EffectLevel::LocalsOnly);
            } else if summary.has_line_info {
                info.constraints.preserve_stack_traces();
            }
            if summary.has_unsupported_location {
                self.causes.insert(ConstraintCause::UnsupportedDwarf);
                info.constraints.forbid_all_changes();
            }
            for location in summary.locations {
                if is_writable && location.range_fields.is_some() {
                    info.updatable_locations.push(location);
                } else {
                    pinned.push(location);
                }
            }
        }
        match result {
            Ok(()) => _ = self.causes.insert(cause),
            Err(DwarfError::Malformed) => {
                self.constrain_all(ConstraintCause::MalformedDwarf, ConstraintSet::preserve_locals_at_traps);
            }
            Err(DwarfError::Unsupported) => {
                self.constrain_all(ConstraintCause::UnsupportedDwarf, ConstraintSet::forbid_all_changes);
            }
        }
    }

    /// Adds the constraints of a name, annotation or relocation section. Other sections are ignored.
    fn add_section(
        &mut self,
        section: &Section,
        module: &Module,
        mode: DebugMode,
        removed_sections: &mut Vec<Range<usize>>,
    ) {
        match section.name {
            NAME_SECTION if mode != DebugMode::Strip => {
                let precedes_code = module.functions.last().is_some_and(|last| section.data.end <= last.body.end);
                if !precedes_code || mode == DebugMode::Keep {
                    self.add_local_names(section, precedes_code);
                }
            }
            name if is_annotation_section(name) => self.add_annotations(section),
            name if sections::is_linker_section(name) && !self.is_relocatable => {
                self.causes.insert(ConstraintCause::DroppedRelocations);
                removed_sections.push(section.full_range());
            }
            name if sections::is_linker_section(name) => {
                self.causes.insert(ConstraintCause::RelocatableObject);
                if name.starts_with("reloc.") && self.add_relocations(section).is_err() {
                    self.constrain_all(ConstraintCause::RelocatableObject, ConstraintSet::forbid_swaps);
                }
            }
            _ => {}
        }
    }

    /// If the section `precedes_code`, removing a name would shift that code, so the named locals are pinned instead.
    fn add_local_names(&mut self, section: &Section, precedes_code: bool) {
        for name in read_local_names(self.table.bytes, section) {
            let Some(function_index) = self.code.find_function_index(name.wasm_function_index) else { continue };
            if precedes_code {
                self.causes.insert(ConstraintCause::NamesBeforeCode);
                self.pinned_locations[function_index].push(VariableLocation {
                    offsets: 0..self.code.functions[function_index].body.len() as u32,
                    locals: vec![LocalOperand { local: name.local, file_offset: None }],
                    uses_stack: false,
                    range_fields: None,
                });
            } else {
                self.functions[function_index].local_names.push(name);
            }
        }
    }

    /// Fixes each annotated instruction at its offset.
    fn add_annotations(&mut self, section: &Section) {
        let (bytes, is_renumberable) = (self.table.bytes, is_renumberable_annotation_section(section.name));
        let cause = ConstraintCause::CodeAnnotations { is_renumberable };
        // Branch hints annotate branches, which swaps almost never cover, so they are not reported as a cause.
        let is_branch_hints = section.name == "metadata.code.branch_hint";
        let mut function_entries = EntryList::new_nested(bytes, section.data.clone());
        for entry in function_entries.by_ref() {
            let Some(function_index) = self.code.find_function_index(entry.key) else { continue };
            // Offset 0 annotates the function as a whole.
            let offsets = EntryList::new_flat(bytes, entry.value).map(|annotation| annotation.key);
            for offset in offsets.filter(|&offset| offset > 0) {
                self.functions[function_index].constraints.fixed_ranges.push(offset..offset.saturating_add(1));
                self.causes.extend((!is_branch_hints).then_some(cause));
            }
        }
        self.causes.extend((!is_renumberable).then_some(cause));
        if function_entries.is_malformed() && !is_branch_hints {
            self.constrain_all(
                ConstraintCause::CodeAnnotations { is_renumberable: false },
                ConstraintSet::forbid_swaps,
            );
        }
    }

    /// Fixes each relocated immediate in the code section at its offset.
    fn add_relocations(&mut self, section: &Section) -> wasmparser::Result<()> {
        let relocations = RelocSectionReader::new(create_reader(self.table.bytes, section.data.clone()))?;
        let target_section = self.table.sections.get(relocations.section_index() as usize);
        if target_section.is_some_and(|target| target.has_id(SectionId::Code)) {
            for relocation in relocations.entries() {
                let address = u64::from(relocation?.offset);
                let addresses = address..address + 1;
                for function_index in self.code.find_overlapping_functions(&addresses) {
                    let offsets = self.code.to_body_offsets(function_index, &addresses);
                    self.functions[function_index].constraints.fixed_ranges.push(offsets);
                }
            }
        }
        Ok(())
    }

    fn constrain_all(&mut self, cause: ConstraintCause, constrain: impl Fn(&mut ConstraintSet)) {
        self.functions.iter_mut().for_each(|info| constrain(&mut info.constraints));
        self.causes.insert(cause);
    }

    /// Converts the pinned locations to write pins, and normalizes the constraints of every function.
    fn finish(&mut self) {
        let bytes = self.table.bytes;
        let functions = (&mut self.functions, &self.pinned_locations, self.code.functions).into_par_iter();
        functions.for_each(|(info, pinned, function)| {
            let body = &bytes[function.body.clone()];
            if pinned.is_empty() {
                info.constraints.normalize(body.len());
            } else if pin_locations(body, pinned, &mut info.constraints).is_err() {
                info.constraints.forbid_all_changes();
            }
        });
    }
}
