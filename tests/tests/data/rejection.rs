//! Modules from real tools that cannot have a data mark.

use std::assert_matches;

use wasmtint_engine::data::{DataError, LinkedModule, may_support_data_mark};
use wasmtint_tests::{create_test_key, list_corpus_names, read_corpus_module, run_wasm_opt};

use crate::detection::LINKED_SAMPLE;

#[test]
fn relocations_are_stale_after_wasm_opt() {
    assert_matches!(
        LinkedModule::analyze(&run_wasm_opt(LINKED_SAMPLE, &[]), &create_test_key(1)).err(),
        Some(DataError::Stale(_))
    );
}

#[test]
fn toolchains_without_wasm_ld_are_recognized() {
    let unsupported: Vec<_> =
        list_corpus_names().into_iter().filter(|name| !may_support_data_mark(&read_corpus_module(name))).collect();
    // AssemblyScript, Dart and Go.
    assert_eq!(unsupported, ["rabin", "dart", "esbuild"]);
}
