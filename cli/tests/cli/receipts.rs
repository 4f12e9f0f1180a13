//! Receipts on the command line.

use serde_json::Value;

use crate::support::{TestDirectory, change_digit_after};

const VERIFY: &str = "verify marked.wasm --receipt edited -K key.pub";

#[test]
fn a_receipt_verifies_in_any_json_formatting() {
    let directory = TestDirectory::with_marked_module();
    assert!(directory.run_shell("ls -l receipt").stdout.starts_with("-rw-------"));
    let receipt: Value = serde_json::from_str(&directory.read_text("receipt")).unwrap();
    directory.write("edited", format!("\u{feff}{receipt:#}\n\n").replace('\n', "\r\n"));
    assert_eq!(directory.run(&format!("{VERIFY} --json")).assert_status(0).parse_json()["message"], "customer-1");
    directory.run("verify in.wasm --receipt receipt -K key.pub").assert_status(1);
}

#[test]
fn a_receipt_must_be_signed_by_the_expected_key() {
    let directory = TestDirectory::with_marked_module();
    directory.run("verify marked.wasm --receipt receipt -K other.pub").assert_rejected("receipt_other_key");
    directory.run("verify marked.wasm --receipt receipt").assert_rejected("receipt_without_key");
}

#[test]
fn a_malformed_receipt_is_rejected_with_its_cause() {
    let directory = TestDirectory::with_marked_module();
    let receipt = directory.read_text("receipt");
    let files = [
        String::new(),
        receipt[..200].into(),
        receipt.repeat(2),
        receipt.replace("layout_key", "layout"),
        receipt.replace("\"version\":1", "\"version\":2"),
        r#"{"seal": [], "version": 7}"#.into(),
        format!("[{receipt}]"),
    ];
    let errors = files.map(|edited| {
        directory.write("edited", edited);
        directory.run(VERIFY).assert_status(2).stderr
    });
    insta::assert_snapshot!("malformed_receipts", errors.concat());
}

#[test]
fn every_field_of_a_copy_receipt_is_signed() {
    let directory = TestDirectory::new();
    let embed = r#"gzip -k in.wasm; "$W" embed in.wasm.gz -k key --to a --release 1.0 -o copy.gz --receipt receipt"#;
    directory.run_shell(embed).assert_status(0);
    let receipt = directory.read_text("receipt");
    let markers = [r#""release":""#, r#""issued_at":"2"#, r#""original_parts":[""#, r#""marked_parts":[""#];
    let edits = markers.map(|marker| change_digit_after(&receipt, marker));
    for edited in edits.into_iter().chain([receipt.replace(r#""version":2"#, r#""version":1"#)]) {
        directory.write("edited", edited);
        directory.run("verify copy.gz --receipt edited -K key.pub").assert_rejected("receipt_invalid_signature");
    }
}
