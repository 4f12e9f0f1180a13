//! Components, in which each core module has its own debug information.

use std::assert_matches;

use wasm_encoder::{Component, ComponentSectionId, RawSection};
use wasmparser::{Parser, Validator};
use wasmtint_core::{Carrier, EmbedError, EmbedOptions, Suspect};
use wasmtint_engine::debug_info::DebugError;
use wasmtint_engine::module::Module;
use wasmtint_engine::permutation::ReorderError;
use wasmtint_tests::{read_corpus_module, read_sample};

use crate::local_names::{build_named_sample, list_named_locals, list_unchanged_named_locals};
use crate::objects::render_scene_digests;
use crate::wasm::{append_custom_section, may_call_or_trap, module_preserves};
use crate::{embed_with_defaults, randomize_carriers, try_embed};

/// Builds a component that contains the given core modules and components.
pub fn build_component(children: &[&[u8]]) -> Vec<u8> {
    let mut component = Component::new();
    for data in children {
        let id =
            if Parser::is_component(data) { ComponentSectionId::Component } else { ComponentSectionId::CoreModule };
        component.section(&RawSection { id: id.into(), data });
    }
    component.finish()
}

/// Validates `component`, and returns its `N` core modules.
fn extract_core_modules<const N: usize>(component: &[u8]) -> [&[u8]; N] {
    Validator::new().validate_all(component).unwrap();
    let ranges = Module::parse(component).unwrap().core_modules;
    ranges.into_iter().map(|range| &component[range]).collect::<Vec<_>>().try_into().unwrap()
}

#[test]
fn every_core_module_of_a_component_is_marked() {
    let empty_module = wat::parse_str("(module)").unwrap();
    let original = build_component(&[&empty_module, &read_sample(), &build_component(&[&read_corpus_module("png")])]);
    let marked = embed_with_defaults(&original);
    assert_eq!(marked.module.len(), original.len());
    let [_, marked_sample, marked_png] = extract_core_modules(&marked.module);
    assert_eq!(render_scene_digests(marked_sample), render_scene_digests(&read_sample()));
    for core_module in [marked_sample, marked_png] {
        assert!(Suspect::read(core_module).unwrap().verify(&marked.mark).is_found());
    }
}

#[test]
fn mark_is_detected_after_its_module_is_wrapped_in_a_component() {
    let marked = embed_with_defaults(&read_sample());
    let component = build_component(&[&read_corpus_module("mappings"), &marked.module]);
    assert!(Suspect::read(&component).unwrap().verify(&marked.mark).is_found());
}

#[test]
fn debug_information_constrains_only_its_own_core_module() {
    let (without_dwarf, with_dwarf) = (read_sample(), read_corpus_module("tree-sitter"));
    let randomized = randomize_carriers(&build_component(&[&without_dwarf, &with_dwarf]), &Carrier::DEFAULT);
    let [unconstrained, constrained] = extract_core_modules(&randomized);
    assert!(!module_preserves(&without_dwarf, unconstrained, may_call_or_trap));
    assert!(constrained != with_dwarf && module_preserves(&with_dwarf, constrained, may_call_or_trap));
}

#[test]
fn local_names_stay_valid_in_nested_modules() {
    let module = build_named_sample();
    let recolored =
        randomize_carriers(&build_component(&[&module, &build_component(&[&module])]), &[Carrier::Coloring]);
    let [first, last] = extract_core_modules(&recolored);
    assert!(first.len() == module.len() && last.len() < module.len());
    for core_module in [first, last] {
        assert_eq!(list_named_locals(core_module), list_unchanged_named_locals(&module, core_module));
    }
}

#[test]
fn signature_in_a_nested_module_is_rejected() {
    let signed = build_component(&[&build_component(&[&append_custom_section(&read_sample(), "signature", &[1])])]);
    let error = try_embed(&signed, &EmbedOptions::default()).unwrap_err();
    assert_matches!(error, EmbedError::Debug(DebugError::Signed { section_name }) if section_name == "signature");
}

#[test]
fn section_carriers_are_rejected_for_a_component() {
    for carrier in [Carrier::Exports, Carrier::Functions] {
        let options = EmbedOptions { carriers: vec![Carrier::Coloring, carrier], ..EmbedOptions::default() };
        let error = try_embed(&build_component(&[&read_sample()]), &options).unwrap_err();
        assert_matches!(error, EmbedError::Reorder(ReorderError::Component));
    }
}
