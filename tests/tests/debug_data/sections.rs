//! Source maps, build IDs, code annotations, signatures, and malformed custom sections.

use std::assert_matches;

use wasmparser::Operator;
use wasmtint_core::{Carrier, EmbedError, EmbedOptions, Suspect};
use wasmtint_engine::check::{CheckError, Violation, check_annotations, check_functions};
use wasmtint_engine::debug_info::{ConstraintCause, DebugError, DebugMode, OrderDependentData};
use wasmtint_engine::module::Module;
use wasmtint_engine::permutation::reorder_functions;
use wasmtint_tests::{read_corpus_module, read_sample};

use crate::wasm::{
    append_custom_section, decode_functions, encode_value, extract_custom_sections, find_custom_section,
    get_accessed_local, is_call, may_call_or_trap, module_preserves, strip_custom_sections,
};
use crate::{
    embed_in_all_sites, embed_with_defaults, embed_without_payload, list_constraint_causes, randomize_carriers,
    try_embed,
};

const BRANCH_HINT_SECTION: &str = "metadata.code.branch_hint";

fn load_stripped_png() -> Vec<u8> {
    strip_custom_sections(&read_corpus_module("png"))
}

/// Encodes an annotation section with one annotation on each instruction that `should_annotate` accepts.
fn encode_annotations(module: &[u8], should_annotate: impl Fn(&Operator) -> bool) -> Vec<u8> {
    let import_count = Module::parse(module).unwrap().functions[0].wasm_index;
    let functions = decode_functions(module);
    let mut section = encode_value(&functions.len());
    for (wasm_index, function) in (import_count..).zip(functions) {
        let annotated = function.instructions.iter().filter(|(_, operator)| should_annotate(operator));
        let offsets: Vec<_> = annotated.map(|(address, _)| address - function.addresses.start).collect();
        section.extend([encode_value(&wasm_index), encode_value(&offsets.len())].concat());
        section.extend(offsets.iter().flat_map(|offset| [encode_value(offset), vec![1, (offset % 2) as u8]].concat()));
    }
    section
}

fn is_conditional_branch(operator: &Operator) -> bool {
    matches!(operator, Operator::If { .. } | Operator::BrIf { .. })
}

#[test]
fn each_kind_of_debug_section_preserves_call_and_trap_offsets() {
    let stripped = load_stripped_png();
    assert!(!module_preserves(&stripped, &embed_with_defaults(&stripped).module, may_call_or_trap));
    for (name, data, expected_cause) in [
        ("sourceMappingURL", encode_value("app.wasm.map"), ConstraintCause::SourceMap),
        ("build_id", encode_value("0123456789abcdef"), ConstraintCause::BuildIdWithoutDwarf),
        (".debug_line", Vec::new(), ConstraintCause::LineTables),
    ] {
        let module = append_custom_section(&stripped, name, &data);
        assert_eq!(list_constraint_causes(&module), [expected_cause]);
        for marked in [embed_without_payload(&module).module, randomize_carriers(&module, &Carrier::DEFAULT)] {
            assert!(module_preserves(&module, &marked, may_call_or_trap), "{name}");
            assert!(extract_custom_sections(&module) == extract_custom_sections(&marked), "{name}");
        }
    }
}

#[test]
fn build_id_without_dwarf_preserves_the_locals_at_every_call_and_trap() {
    let list_locals_between_traps = |module: &[u8]| {
        let instructions = decode_functions(module).into_iter().flat_map(|function| function.instructions);
        let operators: Vec<_> = instructions.map(|(_, operator)| operator).collect();
        let list_sorted_locals = |sequence: &[Operator]| {
            let mut locals: Vec<_> = sequence.iter().filter_map(get_accessed_local).collect();
            locals.sort_unstable();
            locals
        };
        operators.split(may_call_or_trap).map(list_sorted_locals).collect::<Vec<_>>()
    };
    let stripped = load_stripped_png();
    let [with_source_map, with_build_id] =
        ["sourceMappingURL", "build_id"].map(|name| append_custom_section(&stripped, name, &encode_value("value")));
    let expected = list_locals_between_traps(&stripped);
    assert!(expected == list_locals_between_traps(&randomize_carriers(&with_build_id, &Carrier::DEFAULT)));
    assert!(expected != list_locals_between_traps(&randomize_carriers(&with_source_map, &Carrier::DEFAULT)));
}

#[test]
fn branch_hints_stay_valid_and_constrain_no_site() {
    let stripped = load_stripped_png();
    let has_valid_hints = |module: &[u8]| {
        find_custom_section(module, BRANCH_HINT_SECTION) == Some(&encode_annotations(module, is_conditional_branch))
    };
    let module =
        append_custom_section(&stripped, BRANCH_HINT_SECTION, &encode_annotations(&stripped, is_conditional_branch));
    let randomized = randomize_carriers(&module, &Carrier::DEFAULT);
    assert!(has_valid_hints(&randomized));
    assert!(strip_custom_sections(&randomized) == randomize_carriers(&stripped, &Carrier::DEFAULT));

    let reordered = randomize_carriers(&module, &Carrier::ALL);
    assert!(find_custom_section(&reordered, BRANCH_HINT_SECTION) != find_custom_section(&module, BRANCH_HINT_SECTION));
    assert!(has_valid_hints(&reordered));
}

#[test]
fn only_annotated_instructions_keep_their_offsets() {
    let is_load = |operator: &Operator| matches!(operator, Operator::I32Load { .. });
    let is_constant = |operator: &Operator| matches!(operator, Operator::I32Const { .. });
    let stripped = load_stripped_png();
    let (annotations, unconstrained) =
        (encode_annotations(&stripped, is_load), randomize_carriers(&stripped, &Carrier::DEFAULT));
    for name in ["metadata.code.trace_inst", "binaryen.removable.if.unused", "binaryen.idempotent"] {
        let module = append_custom_section(&stripped, name, &annotations);
        let randomized = randomize_carriers(&module, &Carrier::DEFAULT);
        assert!(module_preserves(&module, &randomized, is_load), "{name}");
        assert!(!module_preserves(&module, &randomized, is_constant), "{name}");

        let parsed = Module::parse(&module).unwrap();
        let with_stale_annotations = append_custom_section(&unconstrained, name, &annotations);
        assert_eq!(check_annotations(&parsed, &randomized), Ok(()));
        let result = check_annotations(&parsed, &with_stale_annotations);
        assert!(matches!(result, Err(CheckError::Function { violation: Violation::AnnotatedInstructionChanged, .. })));
    }
}

#[test]
fn binaryen_annotations_stay_on_their_calls_and_are_renumbered_with_their_functions() {
    const SECTION_NAME: &str = "binaryen.removable.if.unused";
    let has_valid_annotations =
        |module: &[u8]| find_custom_section(module, SECTION_NAME) == Some(&encode_annotations(module, is_call));
    let stripped = load_stripped_png();
    let annotations = encode_annotations(&stripped, is_call);
    let module = append_custom_section(&stripped, SECTION_NAME, &annotations);
    assert!(has_valid_annotations(&embed_in_all_sites(&module, DebugMode::Strip, None)));

    let reordered = randomize_carriers(&module, &Carrier::ALL);
    assert!(find_custom_section(&reordered, SECTION_NAME) != Some(&annotations));
    assert!(has_valid_annotations(&reordered));

    let mut order: Vec<u32> = (0..decode_functions(&module).len() as u32).collect();
    order.swap(0, 1);
    let with_stale_annotations =
        append_custom_section(&reorder_functions(&stripped, &order).unwrap(), SECTION_NAME, &annotations);
    let result = check_functions(&module, &with_stale_annotations, &order);
    assert!(matches!(result, Err(CheckError::Section { section_id: 0, .. })), "{result:?}");
}

#[test]
fn function_carrier_is_rejected_if_a_section_depends_on_function_order() {
    let options = EmbedOptions { carriers: Carrier::ALL.into(), ..EmbedOptions::default() };
    for (name, data, expected) in [
        ("sourceMappingURL", encode_value("app.wasm.map"), OrderDependentData::SourceMap),
        ("build_id", encode_value("0123456789abcdef"), OrderDependentData::DebugInfo),
        (".debug_line", Vec::new(), OrderDependentData::DebugInfo),
        ("metadata.code.trace_inst", vec![0], OrderDependentData::CodeMetadata),
    ] {
        let error = try_embed(&append_custom_section(&read_sample(), name, &data), &options).unwrap_err();
        assert_matches!(error, EmbedError::Debug(DebugError::FunctionOrderDependency(actual)) if actual == expected);
    }
}

#[test]
fn malformed_custom_section_does_not_prevent_marking() {
    let names = "name producers dylink.0 target_features linking reloc.CODE sourceMappingURL build_id \
        external_debug_info .debug_info .debug_abbrev metadata.code.branch_hint metadata.code.other binaryen.other";
    let stripped = load_stripped_png();
    for name in names.split(' ') {
        for data in [&b""[..], b"\x02\xff\xff\xff\xff\x0f\x01\x80"] {
            let module = append_custom_section(&stripped, name, data);
            // Even when malformed, these two sections indicate external DWARF, which forbids recoloring.
            let forbids_recoloring = ["build_id", "external_debug_info"].contains(&name);
            let marked = if forbids_recoloring { embed_without_payload(&module) } else { embed_with_defaults(&module) };
            let is_removed = ["linking", "reloc.CODE"].contains(&name);
            assert_eq!(find_custom_section(&marked.module, name), (!is_removed).then_some(data), "{name}");
        }
    }
}

/// Inserts a signature as the first section, as wasmsign does.
fn prepend_signature(module: &[u8]) -> Vec<u8> {
    let (preamble, sections) = module.split_at(8);
    [&append_custom_section(preamble, "signature", &[1; 70]), sections].concat()
}

#[test]
fn signed_module_is_rejected_in_every_mode() {
    let appended_signatures = ["signature_delimiter", "signature_wasmsign", "jwt", "wasmcloud_jwt"]
        .map(|name| (name, append_custom_section(&read_sample(), name, b"token")));
    for (name, module) in appended_signatures.into_iter().chain([("signature", prepend_signature(&read_sample()))]) {
        for debug in DebugMode::ALL {
            let error = try_embed(&module, &EmbedOptions { debug, ..EmbedOptions::default() }).unwrap_err();
            assert_matches!(error, EmbedError::Debug(DebugError::Signed { section_name }) if section_name == name);
        }
    }
}

#[test]
fn signing_a_marked_module_leaves_its_evidence_unchanged() {
    let marked = embed_with_defaults(&read_sample());
    let evidence_bits = Suspect::read(&prepend_signature(&marked.module)).unwrap().verify(&marked.mark).evidence_bits;
    assert_eq!(evidence_bits, marked.detection.evidence_bits);
}
