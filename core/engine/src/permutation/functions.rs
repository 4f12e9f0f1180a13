//! Permutes the defined functions, and patches every function index in place.

use std::ops::Range;

use wasm_encoder::SectionId;
use wasmparser::{
    Element, ElementItems, Export, ExternalKind, FunctionBody, Global, ImportSectionReader, Operator, OperatorsReader,
    SectionLimited, Table, TableInit, TypeRef,
};

use super::entries::{invert_permutation, permute_entries, read_entries};
use super::error::ReorderError;
use crate::module::names::{self, EntryList};
use crate::module::sections::{Section, create_reader, is_component, read_sections};
use crate::module::{Module, overwrite_leb128, to_usize_range};

/// Whether two of `Module::functions` belong to the same core module and have indices of the same LEB128 width.
pub fn can_swap_functions(module: &Module, first_index: usize, second_index: usize) -> bool {
    let [first, second] = [first_index, second_index].map(|function_index| &module.functions[function_index]);
    first.core_index == second.core_index && get_leb128_width(first.wasm_index) == get_leb128_width(second.wasm_index)
}

fn get_leb128_width(value: u32) -> u32 {
    value.max(1).ilog2() / 7 + 1
}

/// Returns the core module `bytes` with its defined functions permuted according to `order`.
///
/// The name section and code annotations are updated. Other debug information is not, so call
/// `DebugConstraints::check_function_reordering` first.
///
/// # Errors
///
/// Fails if `bytes` is a component or is malformed, if `order` is not a permutation of its defined functions, or if the
/// LEB128 width of a function index would change.
pub fn reorder_functions(bytes: &[u8], order: &[u32]) -> Result<Vec<u8>, ReorderError> {
    if is_component(bytes) {
        return Err(ReorderError::Component);
    }
    let inverse_order = invert_permutation(order, order.len())?;
    let mut patcher = IndexPatcher { input: bytes, output: bytes.to_vec(), import_count: 0, inverse_order };
    let (mut type_index_ranges, mut body_ranges) = (Vec::new(), Vec::new());
    for section in read_sections(bytes, 0..bytes.len()) {
        let reader = create_reader(bytes, section.data.clone());
        if section.has_id(SectionId::Function) {
            type_index_ranges
                .extend(read_entries::<u32>(SectionLimited::new(reader)?)?.into_iter().map(|(_, range)| range));
        } else if section.has_id(SectionId::Code) {
            for (body, range) in read_entries::<FunctionBody>(SectionLimited::new(reader)?)? {
                patcher.patch_operators(body.get_operators_reader()?)?;
                body_ranges.push(range);
            }
        } else {
            patcher.patch_section(&section)?;
        }
    }
    if type_index_ranges.len() != order.len() || body_ranges.len() != order.len() {
        return Err(ReorderError::NotPermutation);
    }
    let changes_width = |&index: &u32| get_leb128_width(index) != get_leb128_width(patcher.map_index(index));
    if let Some(wasm_index) = (patcher.import_count..).take(order.len()).find(changes_width) {
        return Err(ReorderError::IndexWidth(wasm_index));
    }
    permute_entries(&mut patcher.output, &type_index_ranges, order);
    permute_entries(&mut patcher.output, &body_ranges, order);
    // Custom sections need a second pass, because they may precede the import section.
    read_sections(bytes, 0..bytes.len()).for_each(|section| patcher.patch_custom_section(section));
    Ok(patcher.output)
}

/// Reads function indices from `input`, and overwrites them at the same offsets in `output`.
struct IndexPatcher<'a> {
    input: &'a [u8],
    output: Vec<u8>,
    /// The number of imported functions.
    import_count: u32,
    /// The new index of each defined function, not counting imports.
    inverse_order: Vec<u32>,
}

impl IndexPatcher<'_> {
    /// Maps an old index of the function index space to the new one. Imports and out-of-range indices are unchanged.
    fn map_index(&self, wasm_index: u32) -> u32 {
        let defined_index = wasm_index.checked_sub(self.import_count);
        let new_index = defined_index.and_then(|index| self.inverse_order.get(index as usize));
        new_index.map_or(wasm_index, |index| self.import_count + index)
    }

    /// Patches `wasm_index`, which is the last field in the given byte range.
    fn patch_trailing_index(&mut self, wasm_index: u32, Range { start, end }: Range<usize>) {
        let continuation_bytes = self.input[start..end - 1].iter().rev().take_while(|&&byte| byte >= 0x80).count();
        let new_index = self.map_index(wasm_index);
        overwrite_leb128(&mut self.output[end - 1 - continuation_bytes..end], new_index);
    }

    fn patch_section(&mut self, section: &Section) -> wasmparser::Result<()> {
        let mut reader = create_reader(self.input, section.data.clone());
        if section.has_id(SectionId::Import) {
            for import in ImportSectionReader::new(reader)?.into_imports() {
                self.import_count += u32::from(matches!(import?.ty, TypeRef::Func(_) | TypeRef::FuncExact(_)));
            }
        } else if section.has_id(SectionId::Table) {
            for table in SectionLimited::<Table>::new(reader)? {
                if let TableInit::Expr(expression) = table?.init {
                    self.patch_operators(expression.get_operators_reader())?;
                }
            }
        } else if section.has_id(SectionId::Global) {
            for global in SectionLimited::<Global>::new(reader)? {
                self.patch_operators(global?.init_expr.get_operators_reader())?;
            }
        } else if section.has_id(SectionId::Export) {
            for (export, range) in read_entries::<Export>(SectionLimited::new(reader)?)? {
                if matches!(export.kind, ExternalKind::Func | ExternalKind::FuncExact) {
                    self.patch_trailing_index(export.index, range);
                }
            }
        } else if section.has_id(SectionId::Start) {
            self.patch_trailing_index(reader.read_var_u32()?, section.data.clone());
        } else if section.has_id(SectionId::Element) {
            for element in SectionLimited::<Element>::new(reader)? {
                self.patch_element_items(element?.items)?;
            }
        }
        Ok(())
    }

    fn patch_element_items(&mut self, items: ElementItems) -> wasmparser::Result<()> {
        match items {
            ElementItems::Functions(indices) => {
                for (wasm_index, range) in read_entries(indices)? {
                    self.patch_trailing_index(wasm_index, range);
                }
            }
            ElementItems::Expressions(_, expressions) => {
                for expression in expressions {
                    self.patch_operators(expression?.get_operators_reader())?;
                }
            }
        }
        Ok(())
    }

    fn patch_operators(&mut self, mut operators: OperatorsReader) -> wasmparser::Result<()> {
        while !operators.eof() {
            let immediate_offset = operators.original_position() + 1;
            if let Operator::Call { function_index }
            | Operator::ReturnCall { function_index }
            | Operator::RefFunc { function_index } = operators.read()?
            {
                self.patch_trailing_index(
                    function_index,
                    to_usize_range(immediate_offset..operators.original_position()),
                );
            }
        }
        Ok(())
    }

    /// Patches a name or annotation section. A malformed one is patched up to its first error.
    fn patch_custom_section(&mut self, section: Section) {
        if names::is_annotation_section(section.name) {
            self.patch_function_map(EntryList::new_nested(self.input, section.data));
        } else if section.name == "name" {
            for subsection in names::read_subsections(self.input, section.data) {
                match subsection.id {
                    names::FUNCTION_NAMES_ID => {
                        self.patch_function_map(EntryList::new_flat(self.input, subsection.data))
                    }
                    names::LOCAL_NAMES_ID | names::LABEL_NAMES_ID => {
                        self.patch_function_map(EntryList::new_nested(self.input, subsection.data));
                    }
                    _ => {}
                }
            }
        }
    }

    /// Patches the keys of a list that is keyed by function index, and restores their ascending order.
    fn patch_function_map(&mut self, mut entries: EntryList) {
        let (mut new_keys, mut entry_ranges) = (Vec::new(), Vec::new());
        while let Some(entry) = entries.next() {
            let new_key = self.map_index(entry.key);
            overwrite_leb128(&mut self.output[entry.byte_range.start..], new_key);
            if !entries.is_malformed() {
                new_keys.push(new_key);
                entry_ranges.push(entry.byte_range);
            }
        }
        let mut order: Vec<u32> = (0..entry_ranges.len() as u32).collect();
        order.sort_by_key(|&entry_index| new_keys[entry_index as usize]);
        permute_entries(&mut self.output, &entry_ranges, &order);
    }
}
