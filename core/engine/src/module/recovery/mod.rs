//! Parses a malformed or truncated module with error recovery. A leaked copy may be corrupt and still contain a mark,
//! so an error discards only the functions that it affects.

mod bodies;
mod context;
mod report;

use std::ops::Range;

use wasm_encoder::SectionId;
use wasmparser::{DataSectionReader, FuncValidatorAllocations, FunctionBody};

pub use report::{RecoveredError, RecoveryReport};

use super::sections::{HEADER_BYTES, Section, create_reader, is_component, read_sections_including_truncated};
use super::{Function, Module, ModuleError, check_magic_and_size};
use bodies::{BodyRanges, locate_bodies};
use context::ValidationContext;

/// The highest section ID that is defined for a core module or a component.
const MAX_SECTION_ID: u8 = 13;
/// Up to this many undecodable trailing bytes are too few to contain a mark.
const MAX_NEGLIGIBLE_TRAILING_BYTES: usize = 256;

impl<'a> Module<'a> {
    /// Returns the valid functions of a possibly malformed module or component, and a report of its errors.
    ///
    /// The functions' `wasm_index` values may have gaps. Every body is validated, so try [`Module::parse`] first.
    ///
    /// # Errors
    ///
    /// Fails only if `bytes` lacks the magic number or is too large.
    pub fn parse_with_recovery(bytes: &'a [u8]) -> Result<(Self, RecoveryReport), ModuleError> {
        check_magic_and_size(bytes)?;
        let module = Module { bytes, core_modules: Vec::new(), functions: Vec::new() };
        let mut parser = RecoveringParser { module, report: RecoveryReport::default() };
        let mut worklist = Vec::from_iter(Some(0..bytes.len()));
        while let Some(binary_range) = worklist.pop() {
            let sections = parser.collect_sections(binary_range.clone());
            if is_component(&bytes[binary_range.clone()]) {
                let nested_binaries = sections.iter().filter(|section| section.is_nested_binary());
                worklist.extend(nested_binaries.rev().map(|section| section.data.clone()));
            } else {
                parser.parse_core_module(binary_range, &sections);
            }
        }
        let RecoveringParser { module, mut report } = parser;
        report.recovered_function_count = module.functions.len();
        if report.is_valid()
            && let Err(ModuleError::Invalid(message)) = Module::parse(bytes)
        {
            report.record_error(RecoveredError::Invalid(message));
        }
        Ok((module, report))
    }
}

struct RecoveringParser<'a> {
    module: Module<'a>,
    report: RecoveryReport,
}

impl<'a> RecoveringParser<'a> {
    /// Returns the non-custom sections of one binary, and records its framing errors. The last may be truncated.
    fn collect_sections(&mut self, binary_range: Range<usize>) -> Vec<Section<'a>> {
        let is_component = is_component(&self.module.bytes[binary_range.clone()]);
        let (mut sections, mut decoded_end) = (Vec::<Section>::new(), binary_range.start + HEADER_BYTES);
        let has_section = |sections: &[Section], id| !is_component && sections.iter().any(|section| section.has_id(id));
        for section in read_sections_including_truncated(self.module.bytes, binary_range.clone()) {
            let is_named = !section.name.is_empty();
            let is_trailing_garbage = if has_section(&sections, SectionId::Code) {
                let is_first_data_section = section.has_id(SectionId::Data) && !has_section(&sections, SectionId::Data);
                !(is_first_data_section || is_named || (section.has_id(SectionId::Custom) && !section.is_truncated))
            } else {
                section.id > MAX_SECTION_ID && section.is_truncated
            };
            if is_trailing_garbage {
                break;
            }
            decoded_end = section.data.end;
            if section.is_truncated {
                self.report.record_error(RecoveredError::Truncated { offset: decoded_end });
                self.report.may_have_lost_code |=
                    !has_section(&sections, SectionId::Code) && !section.has_id(SectionId::Code);
                self.report.may_have_lost_data |= !is_named;
            }
            // In a core module only the first section with each ID is used, which also bounds the length of `sections`.
            let is_duplicate = !is_component && sections.iter().any(|earlier| earlier.id == section.id);
            sections.extend((!is_duplicate && !section.has_id(SectionId::Custom)).then_some(section));
        }
        if decoded_end < binary_range.end {
            self.report.record_error(RecoveredError::TrailingBytes { offset: decoded_end });
            let is_significant = binary_range.end - decoded_end > MAX_NEGLIGIBLE_TRAILING_BYTES;
            self.report.may_have_lost_code |=
                !has_section(&sections, SectionId::Code) && (is_significant || !is_component);
            self.report.may_have_lost_data |= is_significant && !has_section(&sections, SectionId::Data);
        } else if decoded_end > binary_range.end {
            self.report.record_error(RecoveredError::Truncated { offset: binary_range.end });
            self.report.may_have_lost_code = true;
        }
        sections
    }

    /// Adds a core module and those of its functions that validate.
    fn parse_core_module(&mut self, binary_range: Range<usize>, sections: &[Section]) {
        let (bytes, core_index) = (self.module.bytes, self.module.core_modules.len());
        self.module.core_modules.push(binary_range);
        let mut context = ValidationContext::new(bytes, sections);
        for &section_name in &context.malformed_sections {
            self.report.record_error(RecoveredError::MalformedSection { section_name });
        }
        let is_well_formed = |data_section: &Section| {
            let segments = DataSectionReader::new(create_reader(bytes, data_section.data.clone()));
            segments.is_ok_and(|segments| segments.into_iter().all(|segment| segment.is_ok()))
        };
        if sections
            .iter()
            .any(|section| section.has_id(SectionId::Data) && !section.is_truncated && !is_well_formed(section))
        {
            self.report.record_error(RecoveredError::MalformedSection { section_name: "data" });
            self.report.may_have_lost_data = true;
        }
        let code_section = sections.iter().find(|section| section.has_id(SectionId::Code));
        let BodyRanges { expected_count, ranges } =
            code_section.map(|code| locate_bodies(bytes, code, context.declared_function_count)).unwrap_or_default();
        let (previous_count, mut allocations) = (self.module.functions.len(), FuncValidatorAllocations::default());
        for body in ranges {
            let Some(declaration) = context.next_function() else { break };
            let Some(body) = body else { continue };
            let function = Function {
                core_index,
                wasm_index: declaration.index,
                type_index: declaration.ty,
                body,
                resources: declaration.resources,
            };
            let mut validator = function.create_validator(allocations);
            let is_valid = validator.validate(&FunctionBody::new(create_reader(bytes, function.body.clone()))).is_ok();
            allocations = validator.into_allocations();
            self.module.functions.extend(is_valid.then_some(function));
        }
        let recovered_count = self.module.functions.len() - previous_count;
        let lost_count = expected_count.max(context.declared_function_count) - recovered_count;
        self.report.lost_function_count += lost_count;
        if lost_count > 0 && self.report.is_valid() {
            self.report.record_error(RecoveredError::MalformedSection { section_name: "code" });
        }
    }
}
