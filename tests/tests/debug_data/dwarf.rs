//! Line tables and frame bases in DWARF, both embedded and in an external debug file.

use std::assert_matches;
use std::collections::BTreeSet;
use std::iter::zip;
use std::ops::Range;

use gimli::{AttributeValue, Operation};
use wasmparser::Operator;
use wasmtint_core::remedy::{Action, Advice};
use wasmtint_core::{Carrier, EmbedError, EmbedOptions};
use wasmtint_engine::debug_info::{ConstraintCause, DebugError, DebugMode, read_external_debug_path};
use wasmtint_tests::{read_corpus_module, read_sample};

use crate::objects::compile_sample;
use crate::wasm::{
    append_custom_section, decode_functions, encode_value, filter_sections, find_custom_section, function_preserves,
    get_accessed_local, get_written_local, load_dwarf, may_call_or_trap, strip_custom_sections,
};
use crate::{
    embed_in_all_sites, embed_with_defaults, embed_with_options, list_constraint_causes, randomize_carriers, try_embed,
};

/// The storage that a `DW_OP_WASM_location` reads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Storage {
    Local(u32),
    Global(u32),
    Stack,
}

/// Returns the start address and frame base of each subprogram. `variables.rs` tests all other locations.
fn read_frame_bases(debug_file: &[u8]) -> gimli::Result<BTreeSet<(u64, Storage)>> {
    let dwarf = load_dwarf(debug_file);
    let (mut frame_bases, mut headers) = (BTreeSet::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let (mut entries, mut function_address, mut expressions) = (unit.entries(), None, Vec::new());
        while let Some(entry) = entries.next_dfs()? {
            if entry.tag() == gimli::DW_TAG_subprogram {
                function_address = dwarf.die_ranges(&unit, entry)?.next()?.map(|range| range.begin);
            }
            if let Some(AttributeValue::Exprloc(expression)) = entry.attr_value(gimli::DW_AT_frame_base) {
                expressions.extend(function_address.map(|address| (address, expression)));
            }
        }
        for (address, expression) in expressions {
            let mut operations = expression.operations(unit.encoding());
            while let Some(operation) = operations.next()? {
                frame_bases.extend(match operation {
                    Operation::WasmLocal { index } => Some((address, Storage::Local(index))),
                    Operation::WasmGlobal { index } => Some((address, Storage::Global(index))),
                    Operation::WasmStack { .. } => Some((address, Storage::Stack)),
                    _ => None,
                });
            }
        }
    }
    Ok(frame_bases)
}

/// Returns the address range of each line table sequence.
fn read_line_ranges(debug_file: &[u8]) -> Vec<Range<u64>> {
    let dwarf = load_dwarf(debug_file);
    let programs = dwarf.units().filter_map(|header| dwarf.unit(header.unwrap()).unwrap().line_program);
    programs.flat_map(|program| program.sequences().unwrap().1).map(|sequence| sequence.start..sequence.end).collect()
}

/// Counts the frame bases in `debug_file` whose value may differ between `original` and `marked` at some address.
fn count_invalid_frame_bases(debug_file: &[u8], original: &[u8], marked: &[u8]) -> usize {
    let frame_bases = read_frame_bases(debug_file).unwrap();
    let (mut checked_count, mut invalid_count) = (0, 0);
    for (original, marked) in zip(decode_functions(original), decode_functions(marked)) {
        let Range { start, end } = original.addresses;
        let in_function = frame_bases.range((start, Storage::Local(0))..(end, Storage::Local(0)));
        for storage in in_function.map(|&(_, storage)| storage).collect::<BTreeSet<_>>() {
            let is_valid = function_preserves(&original, &marked, |operator| match storage {
                Storage::Local(local) => get_written_local(operator) == Some(local),
                Storage::Global(global_index) => *operator == Operator::GlobalSet { global_index },
                Storage::Stack => get_accessed_local(operator).is_none(),
            });
            checked_count += 1;
            invalid_count += usize::from(!is_valid);
        }
    }
    assert!(checked_count > 300, "only {checked_count} frame bases were checked");
    invalid_count
}

/// Asserts that the line tables and frame bases of `debug_file`, which describe `original`, also describe `marked`.
#[track_caller]
fn assert_dwarf_is_valid(debug_file: &[u8], original: &[u8], marked: &[u8]) {
    assert!(original != marked && original.len() == marked.len());
    let extract_immutable_sections =
        |module| filter_sections(module, |name| name.is_some_and(|name| name != ".debug_loc"));
    assert!(extract_immutable_sections(original) == extract_immutable_sections(marked));
    let line_ranges = read_line_ranges(debug_file);
    for (original, marked) in zip(decode_functions(original), decode_functions(marked)) {
        let has_line_info = || line_ranges.iter().any(|range| range.contains(&original.addresses.start));
        assert!(function_preserves(&original, &marked, may_call_or_trap) || !has_line_info());
    }
    assert_eq!(count_invalid_frame_bases(debug_file, original, marked), 0);
}

/// Replaces the DWARF of `module` with a reference to an external file, as `-gseparate-dwarf` does.
fn separate_dwarf(module: &[u8]) -> Vec<u8> {
    append_custom_section(&strip_custom_sections(module), "external_debug_info", &encode_value("app.debug.wasm"))
}

fn build_options(debug_file: &[u8]) -> EmbedOptions {
    EmbedOptions { external_debug_info: Some(debug_file.to_vec()), ..EmbedOptions::default() }
}

#[test]
fn embedded_dwarf_stays_valid() {
    let module = read_corpus_module("tree-sitter");
    assert_dwarf_is_valid(&module, &module, &embed_with_defaults(&module).module);
    assert_dwarf_is_valid(&module, &module, &randomize_carriers(&module, &Carrier::DEFAULT));
    let unconstrained = embed_with_defaults(&strip_custom_sections(&module)).module;
    assert!(count_invalid_frame_bases(&module, &module, &unconstrained) > 0);
}

#[test]
fn only_functions_with_dwarf_are_constrained() {
    // Without `-g`, only the functions of the standard library have DWARF.
    let module = compile_sample("-o sample");
    let marked = embed_in_all_sites(&module, DebugMode::Keep, None);
    let line_ranges = read_line_ranges(&module);
    let (mut described_count, mut reordered_count) = (0, 0);
    for (original, marked) in zip(decode_functions(&module), decode_functions(&marked)) {
        let preserves_loads =
            function_preserves(&original, &marked, |operator| format!("{operator:?}").contains("Load"));
        let has_line_info = line_ranges.iter().any(|range| range.contains(&original.addresses.start));
        assert!(preserves_loads || !has_line_info);
        described_count += usize::from(has_line_info);
        reordered_count += usize::from(!preserves_loads);
    }
    assert!(described_count > 10 && reordered_count > 5, "{described_count} described, {reordered_count} reordered");
}

#[test]
fn external_dwarf_stays_valid() {
    let unstripped = read_corpus_module("tree-sitter");
    let module = separate_dwarf(&unstripped);
    assert_eq!(read_external_debug_path(&module).as_deref(), Some("app.debug.wasm"));
    let only_dwarf = filter_sections(&unstripped, |name| name.is_some_and(|name| name.starts_with(".debug_")));
    for debug_file in [&unstripped, &only_dwarf] {
        assert_dwarf_is_valid(debug_file, &module, &embed_with_options(&module, &build_options(debug_file)).module);
    }
}

#[test]
fn missing_debug_file_is_rejected_with_remedies() {
    let module = separate_dwarf(&read_corpus_module("tree-sitter"));
    assert_eq!(list_constraint_causes(&module), [ConstraintCause::MissingDebugFile]);
    let error = try_embed(&module, &EmbedOptions::default()).unwrap_err();
    let actions: Vec<_> = error.remedies().into_iter().map(|remedy| remedy.action).collect();
    assert!(actions.contains(&Action::DebugFile) && actions.contains(&Action::Debug("traces".into())), "{actions:?}");
}

#[test]
fn debug_file_of_another_build_or_format_is_rejected() {
    let unstripped = read_corpus_module("tree-sitter");
    let module = append_custom_section(&separate_dwarf(&unstripped), "build_id", b"\x02ab");
    for (debug_file, expected) in [
        (read_sample(), DebugError::DebugFileMismatch),
        (append_custom_section(&unstripped, "build_id", b"\x02cd"), DebugError::DebugFileMismatch),
        (b"\x7fELF".to_vec(), DebugError::DebugFileNotWasm),
    ] {
        let error = try_embed(&module, &build_options(&debug_file)).unwrap_err();
        assert_matches!(error, EmbedError::Debug(actual) if actual == expected);
    }
}

#[test]
fn build_id_allows_recoloring_only_with_its_debug_file() {
    let debug_file = append_custom_section(&read_corpus_module("tree-sitter"), "build_id", b"\x02ab");
    let module = append_custom_section(&strip_custom_sections(&debug_file), "build_id", b"\x02ab");
    let options = EmbedOptions {
        carriers: vec![Carrier::Coloring],
        min_evidence: 0.0,
        payload: false,
        ..build_options(&debug_file)
    };
    assert_dwarf_is_valid(&debug_file, &module, &try_embed(&module, &options).unwrap().module);
    assert!(try_embed(&module, &EmbedOptions { external_debug_info: None, ..options }).unwrap().module == module);
}

#[test]
fn split_dwarf_forbids_all_code_changes() {
    let skeleton_unit = b"\x11\0\0\0\x05\0\x04\x04\0\0\0\0dwo id 8\x01";
    let module = append_custom_section(&read_sample(), ".debug_info", skeleton_unit);
    let module = append_custom_section(&module, ".debug_abbrev", b"\x01\x4a\0\0\0\0");
    assert_eq!(list_constraint_causes(&module), [ConstraintCause::UnsupportedDwarf]);
    let options = EmbedOptions { min_evidence: 0.0, payload: false, ..EmbedOptions::default() };
    assert!(try_embed(&module, &options).unwrap().module == module);
}

#[test]
fn units_after_a_malformed_unit_stay_valid() {
    let well_formed = read_corpus_module("tree-sitter");
    let malformed_unit = b"\x08\0\0\0\x04\0\0\0\0\0\x04\x7f";
    let units = [malformed_unit, find_custom_section(&well_formed, ".debug_info").unwrap()].concat();
    let module = append_custom_section(
        &filter_sections(&well_formed, |name| name != Some(".debug_info")),
        ".debug_info",
        &units,
    );
    assert!(read_frame_bases(&module).is_err());
    assert_dwarf_is_valid(&well_formed, &module, &randomize_carriers(&module, &Carrier::DEFAULT));
}
