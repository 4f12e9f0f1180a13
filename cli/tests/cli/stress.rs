//! `wasmtint stress`.

use crate::support::{RunCommand, TestDirectory};

#[test]
fn each_transformation_has_a_row() {
    let directory = TestDirectory::with_marked_module();
    let output = directory
        .create_command("stress marked.wasm -k key -m customer-1 --json")
        .env("PATH", "")
        .run()
        .assert_status(0);
    insta::assert_snapshot!(output.stderr, @"note: wasm-opt is not on the PATH, so it is skipped. `npm install -g binaryen` installs it");
    let result = output.parse_json();
    let rows = result["transformations"].as_array().unwrap();
    assert_eq!(rows.len(), 8);
    assert!(rows[..5].iter().all(|row| row["verdict"] == "found" && row["extracts"] == true));
    assert_eq!(rows[5]["name"], "drop-functions");
    assert!(rows[5]["evidence_bits"].as_f64() < rows[0]["evidence_bits"].as_f64());
    assert_eq!([&rows[7]["name"], &rows[7]["verdict"]], ["marked-again", "not-found"]);
}

#[test]
fn a_wasm_opt_failure_is_a_skipped_row() {
    let directory = TestDirectory::with_marked_module();
    // Fails at -O2. At other levels, it writes the unmarked module to its last argument.
    let fake_wasm_opt =
        "#!/bin/sh\ncase $2 in -O2) echo fake-error >&2; exit 1;; -O*) for out; do :; done; cp in.wasm $out;; esac";
    directory.write("bin/wasm-opt", fake_wasm_opt);
    let output =
        directory.run_shell("chmod +x bin/*; PATH=$PWD/bin:$PATH $W stress marked.wasm --receipt receipt --json");
    let rows = &output.assert_status(0).parse_json()["transformations"];
    assert!(rows[8]["skipped"].as_str().unwrap().ends_with("fake-error"));
    assert_eq!([&rows[9]["name"], &rows[9]["verdict"]], ["wasm-opt -O3", "not-found"]);
}

#[test]
fn the_mark_must_be_specified_and_present() {
    let directory = TestDirectory::with_marked_module();
    directory.run("stress marked.wasm").assert_rejected("stress_no_mark_specified");
    directory.run("stress marked.wasm --receipt receipt -K other.pub").assert_status(2);
    directory.run("stress marked.wasm --receipt receipt -k other").assert_status(2);
    directory
        .run("stress in.wasm --receipt receipt --no-wasm-opt")
        .assert_status(1)
        .assert_snapshot("stress_unmarked_module");
}

#[test]
fn a_copy_mark_is_specified_by_its_ledger_line() {
    let directory = TestDirectory::new();
    directory.run("embed in.wasm -k key --to acme -o marked.wasm --ledger ledger").assert_status(0);
    directory.run("stress marked.wasm -k key -m acme --no-wasm-opt").assert_status(1);
    let output = directory.run("stress marked.wasm -k key --receipt ledger --no-wasm-opt");
    output.assert_status(0).assert_snapshot("stress_copy_mark");
}
