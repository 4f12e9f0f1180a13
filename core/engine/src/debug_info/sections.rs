//! Classifies custom sections, and maps code section addresses to function bodies.

use std::ops::Range;

use wasm_encoder::SectionId;
use wasmparser::{BinaryReader, ExportSectionReader, ExternalKind, ImportSectionReader, TypeRef};

use crate::module::Function;
use crate::module::names::is_annotation_section;
use crate::module::sections::{Section, create_reader, read_sections, read_sections_recursively};

pub(crate) const EXTERNAL_DEBUG_SECTION: &str = "external_debug_info";
pub(crate) const BUILD_ID_SECTION: &str = "build_id";
pub(crate) const SOURCE_MAP_SECTION: &str = "sourceMappingURL";
pub(crate) const NAME_SECTION: &str = "name";
const LINKING_SECTION: &str = "linking";

/// Returns the URL or path in the first `external_debug_info` section of `module`. The value is untrusted input.
pub fn read_external_debug_path(module: &[u8]) -> Option<String> {
    let candidates =
        read_sections_recursively(module).into_iter().filter(|section| section.name == EXTERNAL_DEBUG_SECTION);
    let first_section = candidates.min_by_key(|section| section.data.start)?;
    parse_debug_path(&module[first_section.data]).map(str::to_owned)
}

/// Parses the payload of an `external_debug_info` section.
pub(crate) fn parse_debug_path(payload: &[u8]) -> Option<&str> {
    BinaryReader::new(payload, 0).read_unlimited_string().ok()
}

/// Whether the custom section `name` contains or identifies debug information.
pub(crate) fn is_debug_section(name: &str) -> bool {
    [EXTERNAL_DEBUG_SECTION, BUILD_ID_SECTION, SOURCE_MAP_SECTION, NAME_SECTION].contains(&name)
        || is_dwarf_section(name)
}

fn is_dwarf_section(name: &str) -> bool {
    name.starts_with(".debug_")
}

/// Whether the custom section `name` contains the linker's symbol table or relocations.
pub(crate) fn is_linker_section(name: &str) -> bool {
    name == LINKING_SECTION || name.starts_with("reloc.")
}

/// Whether a change to the code can invalidate the custom section `name`.
pub fn references_code(name: &str) -> bool {
    is_debug_section(name) || is_linker_section(name) || is_annotation_section(name)
}

/// Whether `core_module` is an object file that has not been linked.
pub fn is_relocatable_object(core_module: &[u8]) -> bool {
    SectionTable::new(core_module, 0..core_module.len()).is_relocatable_object()
}

/// Whether the custom section `name` contains a signature over the code: either wasmsign format, or a wasmCloud JWT.
pub fn is_signature_section(name: &str) -> bool {
    ["signature", "signature_delimiter", "signature_wasmsign", "jwt", "wasmcloud_jwt"].contains(&name)
}

/// The sections of one core module or external debug file.
pub struct SectionTable<'a> {
    /// The whole file. In a component, the core module is a subrange of it.
    pub bytes: &'a [u8],
    pub sections: Vec<Section<'a>>,
}

impl<'a> SectionTable<'a> {
    pub fn new(bytes: &'a [u8], module_range: Range<usize>) -> Self {
        Self { bytes, sections: read_sections(bytes, module_range).collect() }
    }

    /// Returns the payload of the first custom section called `name`.
    pub(crate) fn find_custom(&self, name: &str) -> Option<&'a [u8]> {
        self.sections.iter().find(|section| section.name == name).map(|section| &self.bytes[section.data.clone()])
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.sections.iter().any(|section| is_dwarf_section(section.name))
    }

    /// Whether the module has not been linked. A linked module can have a `linking` section too, but it exports its
    /// memory or imports it from the host, whereas an object file imports the linker's `__linear_memory`.
    pub fn is_relocatable_object(&self) -> bool {
        let exports_memory = || {
            let exports = self.open_section(SectionId::Export).and_then(|reader| ExportSectionReader::new(reader).ok());
            exports.into_iter().flatten().map_while(Result::ok).any(|export| export.kind == ExternalKind::Memory)
        };
        let imports_host_memory = || {
            let imports = self.open_section(SectionId::Import).and_then(|reader| ImportSectionReader::new(reader).ok());
            let mut imports = imports.into_iter().flat_map(|section| section.into_imports()).map_while(Result::ok);
            imports.any(|import| matches!(import.ty, TypeRef::Memory(_)) && import.name != "__linear_memory")
        };
        self.find_custom(LINKING_SECTION).is_some() && !exports_memory() && !imports_host_memory()
    }

    /// Whether `debug_file` can belong to this module, judging by build ID and code section size. If neither can be
    /// compared, the file is accepted only if the binary has no other core module.
    pub(crate) fn matches_debug_file(&self, debug_file: &SectionTable, is_only_core_module: bool) -> bool {
        let build_ids = self.find_custom(BUILD_ID_SECTION).zip(debug_file.find_custom(BUILD_ID_SECTION));
        let code_ranges = self.find_code_range().zip(debug_file.find_code_range());
        let is_same_build_id = build_ids.map(|(expected, actual)| expected == actual);
        let is_same_code_size = code_ranges.map(|(expected, actual)| expected.len() == actual.len());
        match (is_same_build_id, is_same_code_size) {
            (Some(false), _) | (_, Some(false)) => false,
            (Some(true), _) | (_, Some(true)) => true,
            (None, None) => is_only_core_module,
        }
    }

    /// Returns the byte range of the contents of the code section.
    pub(crate) fn find_code_range(&self) -> Option<Range<usize>> {
        self.find_section_range(SectionId::Code)
    }

    fn find_section_range(&self, id: SectionId) -> Option<Range<usize>> {
        self.sections.iter().find(|section| section.has_id(id)).map(|section| section.data.clone())
    }

    fn open_section(&self, id: SectionId) -> Option<BinaryReader<'a>> {
        self.find_section_range(id).map(|range| create_reader(self.bytes, range))
    }
}

/// Maps code addresses to the functions of one core module. In DWARF and in relocations, an address is an offset from
/// the start of the code section's contents. A `function_index` here is an index into `functions`.
#[derive(Clone, Copy)]
pub struct CodeAddressMap<'a> {
    pub functions: &'a [Function],
    /// The file offset of address 0.
    pub base_offset: u64,
}

impl CodeAddressMap<'_> {
    /// Converts an index of the function index space. Returns `None` for an imported or nonexistent function.
    pub(crate) fn find_function_index(&self, wasm_index: u32) -> Option<usize> {
        self.functions.binary_search_by_key(&wasm_index, |function| function.wasm_index).ok()
    }

    /// Returns the indices of the functions whose bodies overlap `addresses`.
    pub(crate) fn find_overlapping_functions(&self, addresses: &Range<u64>) -> Range<usize> {
        let [start, end] = [addresses.start, addresses.end].map(|address| address.saturating_add(self.base_offset));
        let first = self.functions.partition_point(|function| function.body.end as u64 <= start);
        first..first + self.functions[first..].partition_point(|function| (function.body.start as u64) < end)
    }

    /// Clamps `addresses` to the body of the function at `function_index`, and converts them to offsets in that body.
    pub(crate) fn to_body_offsets(self, function_index: usize, addresses: &Range<u64>) -> Range<u32> {
        let body = &self.functions[function_index].body;
        let to_offset = |address: u64| address.saturating_add(self.base_offset).saturating_sub(body.start as u64);
        let [start, end] = [addresses.start, addresses.end].map(|address| to_offset(address).min(body.len() as u64));
        start as u32..end as u32
    }
}
