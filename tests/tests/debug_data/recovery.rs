//! Error recovery on malformed modules, and names that exceed only wasmparser's length limit.

use std::assert_matches;
use std::ops::Range;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasm_encoder::SectionId;
use wasmparser::Validator;
use wasmtint_engine::module::{FEATURES, Module, ModuleError, RecoveredError, RecoveryReport, to_usize_range};
use wasmtint_tests::{read_corpus_module, read_sample};

use crate::components::build_component;
use crate::embed_with_defaults;
use crate::wasm::{append_custom_section, parse_payloads};

/// The index and body range of each function.
type FunctionList = Vec<(u32, Range<usize>)>;

fn list_functions(module: &Module) -> FunctionList {
    module.functions.iter().map(|function| (function.wasm_index, function.body.clone())).collect()
}

fn parse_functions(bytes: &[u8]) -> FunctionList {
    list_functions(&Module::parse(bytes).unwrap())
}

fn recover_functions(bytes: &[u8]) -> (FunctionList, RecoveryReport) {
    let (module, report) = Module::parse_with_recovery(bytes).unwrap();
    (list_functions(&module), report)
}

fn find_section_range(module: &[u8], section_id: SectionId) -> Range<usize> {
    let mut sections = parse_payloads(module).filter_map(|payload| payload.as_section());
    to_usize_range(sections.find(|(id, _)| *id == section_id as u8).unwrap().1)
}

#[test]
fn valid_module_is_recovered_completely_without_errors() {
    for module in [
        read_corpus_module("lua"),
        read_corpus_module("dart"),
        build_component(&[&read_sample(), &build_component(&[&read_corpus_module("lz4")])]),
    ] {
        let (functions, report) = recover_functions(&module);
        assert!(functions == parse_functions(&module) && report.is_valid() && report.is_complete(), "{report}");
    }
}

#[test]
fn trailing_bytes_lose_no_function() {
    let module = read_corpus_module("png");
    for suffix in [&b" "[..], b"\n", b"\r\n", &[0; 5000], b"\0asm\x01\0\0\0", b"</html>", b"\x01\x02\x03\x04\x05"] {
        let (functions, report) = recover_functions(&[&module, suffix].concat());
        assert!(functions == parse_functions(&module) && report.is_complete(), "{suffix:.9?}: {report}");
        assert_eq!(report.errors, [RecoveredError::TrailingBytes { offset: module.len() }], "{suffix:.9?}");
    }
}

#[test]
fn truncation_loses_only_the_functions_after_it() {
    for module in
        [read_corpus_module("png"), build_component(&[&read_corpus_module("lz4"), &build_component(&[&read_sample()])])]
    {
        for percent in [1, 30, 60, 99] {
            let length = module.len() * percent / 100;
            let (functions, report) = recover_functions(&module[..length]);
            let all_functions = parse_functions(&module);
            assert!(functions.iter().eq(all_functions.iter().filter(|(_, body)| body.end <= length)), "{percent}%");
            assert!(!report.is_complete(), "{percent}%: {report}");
            assert_eq!(report.errors[0], RecoveredError::Truncated { offset: length });
        }
    }
}

#[test]
fn overwritten_code_loses_only_the_functions_that_it_overlaps() {
    let module = read_corpus_module("lua");
    let all_functions = parse_functions(&module);
    let Range { start, end } = all_functions[200].1;
    for overwritten in [start + 5..start + 9, start..end, start - 1..start, start..start + 9000] {
        for fill_byte in [0, 0xff] {
            let mut corrupt = module.clone();
            corrupt[overwritten.clone()].fill(fill_byte);
            let (functions, report) = recover_functions(&corrupt);
            let mut intact_functions = all_functions
                .iter()
                .filter(|(_, body)| body.end <= overwritten.start || body.start > overwritten.end + 2);
            assert!(
                intact_functions.all(|function| functions.contains(function)),
                "{overwritten:?}, {fill_byte}: {report}"
            );
            assert_eq!(report.lost_function_count, all_functions.len() - functions.len());
        }
    }
}

#[test]
fn malformed_section_loses_only_the_functions_that_depend_on_it() {
    use SectionId::*;
    let module = read_corpus_module("lua");
    let function_count = parse_functions(&module).len();
    for section_id in [Type, Import, Function, Table, Memory, Global, Export, Element, Data] {
        let (mut corrupt, range) = (module.clone(), find_section_range(&module, section_id));
        corrupt[range.start + range.len() / 2] = 0xff;
        let (functions, report) = recover_functions(&corrupt);
        let min_percent = if matches!(section_id, Type | Import | Function) { 80 } else { 100 };
        assert!(functions.len() * 100 >= function_count * min_percent, "{section_id:?} section: {report}");
    }
}

#[test]
fn recovery_accepts_random_corruption_and_agrees_with_the_validator() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let module = read_corpus_module("rabin");
    for iteration in 0..3000 {
        let mut corrupt = module.clone();
        let offset_count =
            if iteration % 2 == 0 { find_section_range(&module, SectionId::Code).start } else { module.len() - 4 };
        for _ in 0..=iteration % 5 {
            corrupt[4 + rng.next_u32() as usize % offset_count] = rng.next_u32() as u8;
        }
        let is_valid = Validator::new_with_features(FEATURES).validate_all(&corrupt).is_ok();
        assert_eq!(recover_functions(&corrupt).1.is_valid(), is_valid, "iteration {iteration}");
    }
    assert_matches!(Module::parse_with_recovery(b"GIF89a").err(), Some(ModuleError::NotWasm));
}

#[test]
fn module_with_a_name_over_the_wasmparser_limit_is_marked_and_read() {
    let long_name = "n".repeat(100_001);
    let text = wasmprinter::print_bytes(read_corpus_module("lua")).unwrap();
    let insert_name_after =
        |prefix: &str| wat::parse_str(text.replacen(prefix, &format!("{prefix}{long_name}"), 1)).unwrap();
    let with_custom_section = append_custom_section(&read_sample(), &long_name, b"data");
    for module in [with_custom_section, insert_name_after("(export \""), insert_name_after("(import \"")] {
        let marked = embed_with_defaults(&module).module;
        assert!(marked.len() == module.len() && recover_functions(&marked).1.is_valid());
    }
}

#[test]
fn long_export_names_are_rejected_only_if_they_are_duplicates() {
    let long_name = "n".repeat(100_001);
    let parse_error = |suffix: &str| {
        let text = format!(r#"(module (func (export "{long_name}") (export "{long_name}{suffix}")))"#);
        Module::parse(&wat::parse_str(text).unwrap()).err()
    };
    assert_matches!(parse_error(""), Some(ModuleError::Invalid(_)));
    assert_matches!(parse_error("2"), None);
}
