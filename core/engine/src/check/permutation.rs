//! Checks a permutation of the exports or of the functions. It shares no code with the modules that apply them.

use std::convert::Infallible;

use wasm_encoder::reencode::{self, Reencode};
use wasmparser::{
    CodeSectionReader, CustomSectionReader, ExportSectionReader, FunctionSectionReader, Name, NameSectionReader,
    Parser, Payload, TypeRef,
};

use super::annotations::{CUSTOM_SECTION_ID, MetadataEntry, is_annotation_section, read_annotations};
use super::{CheckError, create_reader};
use crate::module::{FEATURES, to_usize_range};

const FUNCTION_SECTION_ID: u8 = 3;
const EXPORT_SECTION_ID: u8 = 7;
const CODE_SECTION_ID: u8 = 10;

/// Proves that two core modules differ only in the order of their exports.
pub fn check_exports(original: &[u8], output: &[u8]) -> Result<(), CheckError> {
    let read_sorted_exports = |section| {
        let mut exports =
            ExportSectionReader::new(create_reader(section))?.into_iter().collect::<Result<Vec<_>, _>>()?;
        exports.sort_unstable_by_key(|export| export.name);
        Ok::<_, CheckError>(exports)
    };
    compare_sections(original, output, |section_id, old, new| {
        Ok(old == new || (section_id == EXPORT_SECTION_ID && read_sorted_exports(old)? == read_sorted_exports(new)?))
    })
}

/// Proves that the core module `output` is `original` with its defined functions in `order`, and that every reference,
/// name and annotation still refers to the same function. `order[new_index]` is the old index among defined functions.
pub fn check_functions(original: &[u8], output: &[u8], order: &[u32]) -> Result<(), CheckError> {
    let mut index_map = FunctionIndexMap::new(original, order)?;
    compare_sections(original, output, |section_id, old, new| match section_id {
        CUSTOM_SECTION_ID => index_map.is_custom_section_remapped(old, new),
        // Annotations contain offsets, so no instruction may change its length.
        CODE_SECTION_ID => {
            Ok(is_permuted(&read_bodies(old)?, &read_bodies(new)?, order, |old, new| old.len() == new.len()))
        }
        _ => Ok(true),
    })?;
    // wasm-encoder knows every occurrence of a function index. It re-encodes both modules, the original with new indices.
    let (expected, actual) =
        (index_map.reencode_module(original)?, FunctionIndexMap::default().reencode_module(output)?);
    let read_types =
        |section| FunctionSectionReader::new(create_reader(section))?.into_iter().collect::<Result<Vec<_>, _>>();
    compare_sections(&expected, &actual, |section_id, old, new| match section_id {
        FUNCTION_SECTION_ID => Ok(is_permuted(&read_types(old)?, &read_types(new)?, order, PartialEq::eq)),
        CODE_SECTION_ID => Ok(is_permuted(&read_bodies(old)?, &read_bodies(new)?, order, PartialEq::eq)),
        _ => Ok(old == new),
    })
}

fn create_parser() -> Parser {
    let mut parser = Parser::new(0);
    parser.set_features(FEATURES);
    parser
}

fn read_bodies(section: &[u8]) -> wasmparser::Result<Vec<&[u8]>> {
    CodeSectionReader::new(create_reader(section))?.into_iter().map(|body| Ok(body?.as_bytes())).collect()
}

fn is_permuted<T>(old: &[T], new: &[T], order: &[u32], is_equal: impl Fn(&T, &T) -> bool) -> bool {
    old.len() == order.len()
        && new.len() == order.len()
        && order.iter().zip(new).all(|(&old_index, new)| is_equal(&old[old_index as usize], new))
}

/// Requires two core modules to have the same sections at the same offsets, and `is_equivalent` to hold for each.
fn compare_sections<'a>(
    original: &'a [u8],
    output: &'a [u8],
    is_equivalent: impl Fn(u8, &'a [u8], &'a [u8]) -> Result<bool, CheckError>,
) -> Result<(), CheckError> {
    let list_sections = |bytes| {
        let sections = create_parser().parse_all(bytes).map(|payload| payload.map(|payload| payload.as_section()));
        sections.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()
    };
    let sections = list_sections(original)?;
    if !Parser::is_core_wasm(original) || !Parser::is_core_wasm(output) || sections != list_sections(output)? {
        return Err(CheckError::SectionLayout);
    }
    for (section_id, range) in sections {
        let range = to_usize_range(range);
        if !is_equivalent(section_id, &original[range.clone()], &output[range.clone()])? {
            return Err(CheckError::Section { section_id, offset: range.start });
        }
    }
    Ok(())
}

/// Maps old function indices to new ones. An index beyond its length maps to itself.
#[derive(Default)]
struct FunctionIndexMap(Vec<u32>);

impl FunctionIndexMap {
    fn new(module: &[u8], order: &[u32]) -> Result<Self, CheckError> {
        let mut import_count = 0;
        for payload in create_parser().parse_all(module) {
            if let Payload::ImportSection(section) = payload? {
                for import in section.into_imports() {
                    import_count += u32::from(matches!(import?.ty, TypeRef::Func(_) | TypeRef::FuncExact(_)));
                }
            }
        }
        let mut inverse: Vec<u32> = (0..order.len() as u32).collect();
        inverse.sort_unstable_by_key(|&new_index| order[new_index as usize]);
        if !inverse.iter().zip(0..).all(|(&new_index, old_index)| order[new_index as usize] == old_index) {
            return Err(CheckError::InvalidPermutation { length: order.len() });
        }
        Ok(Self((0..import_count).chain(inverse.iter().map(|new_index| import_count + new_index)).collect()))
    }

    fn map_index(&self, old_index: u32) -> u32 {
        self.0.get(old_index as usize).copied().unwrap_or(old_index)
    }

    fn reencode_module(&mut self, bytes: &[u8]) -> Result<Vec<u8>, CheckError> {
        let mut module = wasm_encoder::Module::new();
        self.parse_core_module(&mut module, create_parser(), bytes)
            .map_err(|error| CheckError::MalformedSection(error.to_string()))?;
        Ok(module.finish())
    }

    fn is_custom_section_remapped(&self, old: &[u8], new: &[u8]) -> Result<bool, CheckError> {
        let old_section = CustomSectionReader::new(create_reader(old))?;
        let new_section = CustomSectionReader::new(create_reader(new))?;
        let read_entries = match old_section.name() {
            name if name != new_section.name() => return Ok(false),
            "name" => read_names,
            name if is_annotation_section(name) => read_annotations,
            _ => return Ok(old == new),
        };
        // A section that was malformed in the original has no meaning to preserve.
        let Ok(mut expected) = read_entries(old_section.data()) else { return Ok(true) };
        expected.iter_mut().for_each(|entry| entry.function_index = self.map_index(entry.function_index));
        // Engines require the entries of each subsection in ascending order of function index.
        expected.sort_by_key(|entry| (entry.subsection_id, entry.function_index));
        Ok(expected == read_entries(new_section.data())?)
    }
}

impl Reencode for FunctionIndexMap {
    type Error = Infallible;

    fn function_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.map_index(index))
    }

    fn parse_custom_section(
        &mut self,
        _: &mut wasm_encoder::Module,
        _: CustomSectionReader,
    ) -> Result<(), reencode::Error> {
        Ok(())
    }
}

/// Reads the names of functions, locals and labels from a `name` section.
fn read_names(section: &[u8]) -> wasmparser::Result<Vec<MetadataEntry<'_>>> {
    let mut entries = Vec::new();
    for subsection in NameSectionReader::new(create_reader(section)) {
        let (subsection_id, functions) = match subsection? {
            Name::Function(namings) => {
                for naming in namings {
                    let naming = naming?;
                    let value = naming.name.as_bytes();
                    entries.push(MetadataEntry { function_index: naming.index, subsection_id: 1, key: 0, value });
                }
                continue;
            }
            Name::Local(functions) => (2, functions),
            Name::Label(functions) => (3, functions),
            _ => continue,
        };
        for function in functions {
            let function = function?;
            for naming in function.names {
                let naming = naming?;
                let value = naming.name.as_bytes();
                entries.push(MetadataEntry { function_index: function.index, subsection_id, key: naming.index, value });
            }
        }
    }
    Ok(entries)
}
