//! The remedies in an error succeed, and `inspect` agrees with `embed`.

use serde_json::json;

use crate::support::{SAMPLE, TestDirectory, parse_json_lines};

#[test]
fn the_options_that_an_error_recommends_succeed_verbatim() {
    let directory = TestDirectory::new();
    for (arguments, snapshot) in
        [("x".repeat(250), "advice_long_message"), ("acme --min-evidence 700".into(), "advice_high_minimum")]
    {
        let command = format!("embed in.wasm -k key -o out.wasm -m {arguments}");
        let error = directory.run(&command).assert_rejected(snapshot).stderr;
        let remedies: Vec<_> =
            error.trim_end().split(". To ").filter_map(|remedy| remedy.split_once(", add ")).collect();
        assert!(!remedies.is_empty(), "{error}");
        for (_, options) in remedies {
            let options = options.replace("and add ", "");
            let result = directory.run(&format!("{command} {options} --json")).assert_status(0).parse_json();
            assert!(result["evidence_bits"].as_f64().unwrap() >= 32.0, "{options}");
            std::fs::remove_file(directory.path("out.wasm")).unwrap();
        }
    }
}

#[test]
fn inspect_and_embed_resolve_the_same_debug_file() {
    let directory = TestDirectory::new();
    directory.write("dist/app.wasm", [SAMPLE, b"\0\x1e\x13external_debug_info\x09app.debug"].concat());
    let requests_debug_file = || {
        ["inspect", "embed -k key -m a --no-payload --min-evidence 0 -o marked.wasm"].map(|command| {
            let result = directory.run(&format!("{command} dist/app.wasm --json")).assert_status(0).parse_json();
            result["remedies"]
                .as_array()
                .unwrap()
                .iter()
                .any(|remedy| remedy["action"] == json!({"kind": "debug-file"}))
        })
    };
    assert_eq!(requests_debug_file(), [true; 2]);
    directory.write("dist/app.debug", SAMPLE);
    assert_eq!(requests_debug_file(), [false; 2]);
}

#[test]
fn a_function_of_a_component_is_qualified_by_its_core_module() {
    let directory = TestDirectory::new();
    let format_core_module = |web_count| {
        format!("(core module (func (local i32) {}))", "(drop (local.tee 0 (i32.const 1)))".repeat(web_count))
    };
    directory.write("two.wat", format!("(component {} {})", format_core_module(1), format_core_module(3)));
    directory.run("inspect two.wat --function 0").assert_rejected("inspect_ambiguous_function");
    assert_eq!(directory.run("inspect two.wat --function 1:0 --json").assert_status(0).parse_json()["webs"], 3);
    directory.run("inspect two.wat").assert_status(0).assert_snapshot("inspect_component");
    directory.run("inspect two.wat --function 2:0").assert_rejected("inspect_unknown_core_module");
}

#[test]
fn inspect_skips_an_invalid_module_if_the_file_has_a_valid_one() {
    let directory = TestDirectory::new();
    // The same section contents, as a malformed type section and as a custom section.
    let [invalid, valid] = ["AGFzbQEAAAABAgFh", "AGFzbQEAAAAAAgFh"].map(|base64| format!("load(\"{base64}\");"));
    directory.write("both.js", [&invalid[..], &valid].concat());
    let output = directory.run("inspect both.js --json").assert_status(0).assert_snapshot("inspect_skipped_module");
    assert_eq!(parse_json_lines(&output.stdout).len(), 1);
    directory.write("one.js", invalid);
    directory.run("inspect one.js").assert_rejected("inspect_only_invalid_module");
}
