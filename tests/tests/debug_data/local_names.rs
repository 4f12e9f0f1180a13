//! The local names in the name section.

use std::collections::BTreeSet;

use wasm_encoder::{IndirectNameMap, NameMap, NameSection};
use wasmparser::{BinaryReader, Name, NameSectionReader};
use wasmtint_core::Carrier;
use wasmtint_engine::module::Module;
use wasmtint_tests::read_sample;

use crate::wasm::{
    append_custom_section, decode_functions, find_custom_section, function_preserves, get_accessed_local,
    strip_custom_sections,
};
use crate::{embed_with_defaults, randomize_carriers};

const COLORING_ONLY: &[Carrier] = &[Carrier::Coloring];

/// Builds a name section for the sample, which has no imports. It names every third local, and then one global.
fn build_name_section() -> Vec<u8> {
    let (mut local_names, mut global_names, mut section) = (IndirectNameMap::new(), NameMap::new(), NameSection::new());
    for (function_index, function) in (0..).zip(decode_functions(&read_sample())) {
        let locals: BTreeSet<u32> =
            function.instructions.iter().filter_map(|(_, operator)| get_accessed_local(operator)).collect();
        let mut names = NameMap::new();
        locals.into_iter().step_by(3).for_each(|local| names.append(local, &format!("f{function_index}_{local}")));
        local_names.append(function_index, &names);
    }
    global_names.append(0, "stack");
    section.locals(&local_names);
    section.globals(&global_names);
    section.as_custom().data.into_owned()
}

pub fn build_named_sample() -> Vec<u8> {
    append_custom_section(&strip_custom_sections(&read_sample()), "name", &build_name_section())
}

/// Returns the function index and local index of each named local. Asserts that the whole section is well formed.
pub fn list_named_locals(module: &[u8]) -> Vec<(u32, u32)> {
    let (mut named_locals, mut subsection_count) = (Vec::new(), 0);
    for subsection in NameSectionReader::new(BinaryReader::new(find_custom_section(module, "name").unwrap(), 0)) {
        subsection_count += 1;
        let Name::Local(functions) = subsection.unwrap() else { continue };
        for function in functions.map(Result::unwrap) {
            for local in function.names.map(Result::unwrap) {
                assert_eq!(local.name, format!("f{}_{}", function.index, local.index));
                named_locals.push((function.index, local.index));
            }
        }
    }
    assert_eq!(subsection_count, 2);
    named_locals
}

/// Returns the named locals of `original` that have exactly the same accesses in `recolored`.
pub fn list_unchanged_named_locals(original: &[u8], recolored: &[u8]) -> Vec<(u32, u32)> {
    let (old_functions, new_functions) = (decode_functions(original), decode_functions(recolored));
    let is_unchanged = |&(function_index, local): &(u32, u32)| {
        let index = function_index as usize;
        function_preserves(&old_functions[index], &new_functions[index], |operator| {
            get_accessed_local(operator) == Some(local)
        })
    };
    list_named_locals(original).into_iter().filter(is_unchanged).collect()
}

#[test]
fn local_name_is_removed_exactly_if_its_accesses_change() {
    let original = build_named_sample();
    let recolored = randomize_carriers(&original, COLORING_ONLY);
    let retained = list_named_locals(&recolored);
    assert_eq!(retained, list_unchanged_named_locals(&original, &recolored));
    assert!(!retained.is_empty() && retained.len() < list_named_locals(&original).len());
}

#[test]
fn removing_names_preserves_function_offsets_and_later_sections() {
    let original = append_custom_section(&build_named_sample(), "last", b"payload");
    let marked = embed_with_defaults(&original).module;
    let list_body_ranges = |module| Module::parse(module).unwrap().functions.into_iter().map(|function| function.body);
    assert!(marked.len() < original.len() && list_body_ranges(&original).eq(list_body_ranges(&marked)));
    assert_eq!(find_custom_section(&marked, "last"), Some(&b"payload"[..]));
}

#[test]
fn named_locals_are_pinned_if_the_name_section_precedes_the_code() {
    let stripped = strip_custom_sections(&read_sample());
    let (preamble, sections) = stripped.split_at(8);
    let original = [&append_custom_section(preamble, "name", &build_name_section()), sections].concat();
    let recolored = randomize_carriers(&original, COLORING_ONLY);
    assert_eq!(list_named_locals(&recolored), list_named_locals(&original));
    assert_eq!(list_unchanged_named_locals(&original, &recolored), list_named_locals(&original));
}

#[test]
fn stale_names_before_a_malformed_subsection_are_removed() {
    const TRUNCATED_SUBSECTION: &[u8] = b"\x09\x7f";
    let section = [&build_name_section()[..], TRUNCATED_SUBSECTION].concat();
    let malformed = randomize_carriers(
        &append_custom_section(&strip_custom_sections(&read_sample()), "name", &section),
        COLORING_ONLY,
    );
    let well_formed = randomize_carriers(&build_named_sample(), COLORING_ONLY);
    let actual = find_custom_section(&malformed, "name").unwrap().strip_suffix(TRUNCATED_SUBSECTION);
    assert!(actual == find_custom_section(&well_formed, "name"));
}
