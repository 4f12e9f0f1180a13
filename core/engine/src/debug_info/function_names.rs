//! Reads the symbol names of functions.

use foldhash::HashMap;
use wasm_encoder::SectionId;
use wasmparser::{ExportSectionReader, ExternalKind};

use super::sections::NAME_SECTION;
use crate::module::names::{EntryList, FUNCTION_NAMES_ID, read_subsections};
use crate::module::sections::{create_reader, read_sections};
use crate::module::{Function, Module};

/// The names of a module's functions: from the name section, or from the exports for a function that it omits.
pub struct FunctionNames<'a> {
    /// Keyed by `Function::core_index` and `Function::wasm_index`.
    names: HashMap<(usize, u32), &'a str>,
}

impl<'a> FunctionNames<'a> {
    /// Reads the names. A malformed name section contributes the entries before the error.
    pub fn parse(module: &Module<'a>) -> Self {
        let (bytes, mut names) = (module.bytes, HashMap::default());
        for (core_index, byte_range) in module.core_modules.iter().enumerate() {
            for section in read_sections(bytes, byte_range.clone()) {
                if section.has_id(SectionId::Export) {
                    let exports = ExportSectionReader::new(create_reader(bytes, section.data));
                    let exports = exports.into_iter().flatten().map_while(Result::ok);
                    for export in exports.filter(|export| export.kind == ExternalKind::Func) {
                        names.entry((core_index, export.index)).or_insert(export.name);
                    }
                } else if section.name == NAME_SECTION {
                    let name_maps =
                        read_subsections(bytes, section.data).filter(|subsection| subsection.id == FUNCTION_NAMES_ID);
                    for entry in name_maps.flat_map(|name_map| EntryList::new_flat(bytes, name_map.data)) {
                        names.extend(str::from_utf8(&bytes[entry.value]).map(|name| ((core_index, entry.key), name)));
                    }
                }
            }
        }
        Self { names }
    }

    /// Returns the name of `function`, not demangled. It is untrusted input: escape it for display.
    pub fn get(&self, function: &Function) -> Option<&'a str> {
        self.names.get(&(function.core_index, function.wasm_index)).copied()
    }
}
