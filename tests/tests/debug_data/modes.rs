//! What each debug mode preserves, and how much evidence remains under its constraints.

use wasmtint_core::remedy::{Action, Advice};
use wasmtint_core::{Carrier, EmbedOptions, MarkedModule};
use wasmtint_engine::debug_info::DebugMode;
use wasmtint_tests::{read_corpus_module, read_sample};

use crate::components::build_component;
use crate::wasm::{
    append_custom_section, encode_value, extract_custom_sections, find_custom_section, is_call, list_null_checks,
    may_call_or_trap, module_preserves, strip_custom_sections,
};
use crate::{embed_in_all_sites, try_embed};

fn build_options(debug: DebugMode) -> EmbedOptions {
    EmbedOptions { debug, payload: false, ..EmbedOptions::default() }
}

fn embed_in_mode(module: &[u8], mode: DebugMode) -> MarkedModule {
    try_embed(module, &build_options(mode)).unwrap()
}

#[test]
fn each_mode_preserves_its_documented_offsets_without_debug_sections() {
    let module = strip_custom_sections(&read_corpus_module("lua"));
    for (mode, preserves_calls, preserves_traps) in
        [(DebugMode::Keep, true, false), (DebugMode::Traces, true, true), (DebugMode::Strip, false, false)]
    {
        let marked = embed_in_all_sites(&module, mode, None);
        assert_eq!(module_preserves(&module, &marked, is_call), preserves_calls, "{mode}");
        assert_eq!(module_preserves(&module, &marked, may_call_or_trap), preserves_traps, "{mode}");
    }
}

#[test]
fn source_map_of_a_wasm_gc_module_preserves_null_check_offsets() {
    let module = read_corpus_module("dart");
    let marked = embed_in_all_sites(&module, DebugMode::Keep, None);
    assert!(module_preserves(&module, &marked, may_call_or_trap));
    let null_checks = list_null_checks(&module);
    assert!(null_checks.len() > 1000 && null_checks == list_null_checks(&marked));
    assert!(extract_custom_sections(&module) == extract_custom_sections(&marked));
}

#[test]
fn traces_mode_needs_no_debug_file_and_leaves_location_lists_unchanged() {
    let module =
        append_custom_section(&read_corpus_module("tree-sitter"), "external_debug_info", &encode_value("missing.wasm"));
    let marked = embed_in_mode(&module, DebugMode::Traces).module;
    assert!(module_preserves(&module, &marked, may_call_or_trap));
    assert!(find_custom_section(&marked, ".debug_loc") == find_custom_section(&module, ".debug_loc"));
}

#[test]
fn strip_mode_removes_exactly_the_debug_sections() {
    let stripped = append_custom_section(&strip_custom_sections(&read_sample()), "license", b"MIT");
    let names = ["name", ".debug_info", ".debug_line", "build_id", "sourceMappingURL", "external_debug_info"];
    let module =
        names.iter().fold(stripped.clone(), |module, name| append_custom_section(&module, name, &encode_value("data")));
    assert!(embed_in_mode(&module, DebugMode::Strip).module == embed_in_mode(&stripped, DebugMode::Strip).module);

    let nest_twice = |module: &[u8]| build_component(&[&build_component(&[module]), module]);
    let marked_component = embed_in_mode(&nest_twice(&module), DebugMode::Strip).module;
    wasmparser::Validator::new().validate_all(&marked_component).unwrap();
    assert_eq!(marked_component.len(), nest_twice(&stripped).len());

    let with_all_carriers = EmbedOptions { carriers: Carrier::ALL.into(), ..build_options(DebugMode::Strip) };
    assert!(try_embed(&module, &with_all_carriers).is_ok());
}

#[test]
fn preserving_traces_retains_half_the_evidence_and_a_build_id_retains_64_bits() {
    for name in ["png", "lua", "gofmt"] {
        let module = strip_custom_sections(&read_corpus_module(name));
        let measure_bits = |module: &[u8], mode| embed_in_mode(module, mode).detection.evidence_bits;
        let min_bits = measure_bits(&module, DebugMode::Strip) / 2.0;
        assert!(measure_bits(&module, DebugMode::Traces) >= min_bits, "{name}");
        let with_source_map = append_custom_section(&module, "sourceMappingURL", &encode_value("map"));
        assert!(measure_bits(&with_source_map, DebugMode::Keep) >= min_bits, "{name}");
        let with_build_id = append_custom_section(&module, "build_id", &encode_value("id"));
        assert!(measure_bits(&with_build_id, DebugMode::Keep) >= 64.0, "{name}");
    }
}

#[test]
fn rejection_suggests_the_strictest_mode_that_succeeds() {
    let module = append_custom_section(&strip_custom_sections(&read_sample()), "build_id", &encode_value("id"));
    for mode in [DebugMode::Traces, DebugMode::Strip] {
        let build_unlimited_options = |mode| EmbedOptions { max_growth_percent: Some(100.0), ..build_options(mode) };
        let min_evidence = try_embed(&module, &build_unlimited_options(mode)).unwrap().detection.evidence_bits * 0.8;
        let options = EmbedOptions { min_evidence, ..build_unlimited_options(DebugMode::Keep) };
        let remedies = try_embed(&module, &options).unwrap_err().remedies();
        let suggested_mode = remedies.iter().find_map(|remedy| match &remedy.action {
            Action::Debug(name) => name.parse::<DebugMode>().ok(),
            _ => None,
        });
        let suggested_mode = suggested_mode.unwrap_or_else(|| panic!("no debug mode in {remedies:?}"));
        assert!(
            suggested_mode <= mode && try_embed(&module, &EmbedOptions { debug: suggested_mode, ..options }).is_ok()
        );
    }
}
