//! `--original` on `extract`, `verify` and `trace`.

use crate::support::{TestDirectory, parse_json_lines};

#[test]
fn every_detection_command_accepts_the_original() {
    let directory = TestDirectory::with_marked_module();
    for command in ["extract -k key", "verify -k key -m customer-1", "verify --receipt receipt -K key.pub"] {
        let run_with_original =
            |suspect| directory.run(&format!("{command} {suspect} --original in.wasm --edges --json"));
        let blind_result = directory.run(&format!("{command} marked.wasm --json")).parse_json();
        let result = run_with_original("marked.wasm").assert_status(0).parse_json();
        assert_eq!(result["message"], "customer-1");
        assert_eq!(result["evidence_bits_without_original"], blind_result["evidence_bits"]);
        assert!(result["constraint_edges"].as_array().unwrap().len() > 10);
        assert!(
            run_with_original("in.wasm").assert_status(1).parse_json()["constraint_edges"]
                .as_array()
                .unwrap()
                .is_empty()
        );
    }
    let trace = "trace marked.wasm in.wasm --ledger receipt -K key.pub --original in.wasm --json";
    let modules = parse_json_lines(&directory.run(trace).assert_status(0).stdout);
    assert_eq!(modules[0]["matches"][0]["message"], "customer-1");
    assert!(modules[1]["matches"].as_array().unwrap().is_empty());
}

#[test]
fn wrong_original_is_rejected_or_unused() {
    let directory = TestDirectory::with_marked_module();
    let verify = "verify marked.wasm --receipt receipt -K key.pub --original marked.wasm";
    directory.run(verify).assert_rejected("original_not_in_receipt");
    let trace = "trace marked.wasm --ledger receipt -K key.pub --original marked.wasm";
    directory.run(trace).assert_status(0).assert_snapshot("original_not_in_ledger");
    directory.write("invalid.wat", "(module (func (result i32)))");
    directory.run("extract marked.wasm -k key --original invalid.wat").assert_rejected("original_is_invalid");
}
