//! `--debug`, and the notes about debug data.

use serde_json::json;

use crate::support::{SAMPLE, TestDirectory};

const EMBED: &str = "embed debug.wasm -k key --to acme -o marked.wasm";

/// Creates a directory whose `debug.wasm` is the sample plus a custom section that contains a length-prefixed `text`.
fn create_directory_with_section(name: &str, text: &str) -> TestDirectory {
    let contents = [&[name.len() as u8], name.as_bytes(), &[text.len() as u8], text.as_bytes()].concat();
    let directory = TestDirectory::new();
    directory.write("debug.wasm", [SAMPLE, &[0, contents.len() as u8], &contents].concat());
    directory
}

fn contains_text(module: &[u8], text: &str) -> bool {
    module.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn a_missing_debug_file_is_rejected_with_remedies_that_succeed() {
    let directory = create_directory_with_section("external_debug_info", "app.debug.wasm");
    directory.run(EMBED).assert_rejected("debug_missing_file");
    assert!(!directory.path("marked.wasm").exists());
    directory.run(&format!("{EMBED} --debug traces")).assert_status(0);
    assert!(contains_text(&directory.read("marked.wasm"), "app.debug.wasm"));
    directory.write("app.debug.wasm", SAMPLE);
    directory.run(EMBED).assert_status(0);
}

#[test]
fn a_source_map_is_retained_with_a_note_or_stripped_for_more_evidence() {
    let directory = create_directory_with_section("sourceMappingURL", "app.wasm.map");
    let retained = directory.run(&format!("{EMBED} --json")).assert_status(0).parse_json();
    assert!(contains_text(&directory.read("marked.wasm"), "app.wasm.map"));
    assert_eq!(retained["remedies"][0]["action"], json!({"kind": "debug", "value": "strip"}));
    directory.run(EMBED).assert_status(0).assert_snapshot("debug_source_map");
    let stripped = directory.run(&format!("{EMBED} --debug strip --json")).assert_status(0).parse_json();
    assert!(!contains_text(&directory.read("marked.wasm"), "app.wasm.map"));
    assert!(stripped["evidence_bits"].as_f64() > retained["evidence_bits"].as_f64());
}

#[test]
fn the_functions_carrier_is_rejected_if_stack_traces_must_stay_valid() {
    let directory = create_directory_with_section("license", "MIT");
    let command = format!("{EMBED} --carriers colouring,statements,operands,functions");
    directory.run(&format!("{command} --debug traces")).assert_rejected("debug_functions_carrier");
    directory.run(&command).assert_status(0);
}
