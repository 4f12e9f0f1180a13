//! Stored formats are frozen. A failure here means that users' files no longer open: fix the code, not the vectors.

use serde_json::Value;

use crate::support::{TestDirectory, parse_json_lines};

const VECTORS_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/vectors");
/// The evidence that a later version may lose on a stored mark.
const MAX_LOST_BITS: f64 = 3.0;

/// Copies the vectors of copy marks, and builds the directory `package` that the ledger's last line records.
fn create_copy_vectors() -> TestDirectory {
    let directory = TestDirectory::new();
    let script = format!(
        "V='{VECTORS_DIRECTORY}'; cp \"$V\"/format-2/copy/* \"$V/key\" \"$V/key.pub\" \"$V/optimised.wasm\" .
         mkdir -p package/lib; cp \"$V/original.wasm\" package/lib/app.wasm; echo text >package/note"
    );
    directory.run_shell(&script).assert_status(0);
    directory
}

#[track_caller]
fn assert_matches_stored_result(actual: &Value, expected: &Value) {
    for (field, expected_value) in expected.as_object().unwrap() {
        if field == "evidence_bits" {
            let lost_bits = expected_value.as_f64().unwrap() - actual[field].as_f64().unwrap();
            assert!(lost_bits <= MAX_LOST_BITS, "lost {lost_bits} bits in {actual}");
        } else {
            assert_eq!(actual[field], *expected_value, "{field} in {actual}");
        }
    }
}

#[test]
fn stored_copies_trace_to_their_recipients_and_releases() {
    let directory = create_copy_vectors();
    let expected_results: Value = serde_json::from_str(&directory.read_text("expected.json")).unwrap();
    for (suspect, expected) in expected_results.as_object().unwrap() {
        let traced = directory
            .run(&format!("trace {suspect} --ledger ledger.jsonl -K key.pub --json"))
            .assert_status(0)
            .parse_json();
        let [actual] = &traced["matches"].as_array().unwrap()[..] else { panic!("{traced}") };
        assert_matches_stored_result(actual, expected);
    }
}

#[test]
fn release_and_recipient_derive_the_stored_mark() {
    let directory = create_copy_vectors();
    for (suspect, recipient, release) in [("marked.wasm", "Zoë", "linked.wasm"), ("member.wasm", "acme", "package")] {
        directory.run(&format!("verify {suspect} -k key -m {recipient} --original {release}")).assert_status(0);
    }
    directory.run("embed package -k key --to acme -o again --ledger new.jsonl").assert_status(0);
    let [actual, expected] =
        ["new.jsonl", "ledger.jsonl"].map(|path| parse_json_lines(&directory.read_text(path)).pop().unwrap());
    for field in ["signature", "original_sha256", "original_parts"] {
        assert!(!expected[field].is_null() && actual[field] == expected[field], "{field}");
    }
}

/// A later version may word a report differently, so the stored case states a version that was never released.
#[test]
fn stored_seal_and_case_are_still_valid() {
    let directory = TestDirectory::new();
    directory.run_shell(&format!("cp '{VECTORS_DIRECTORY}'/format-2/case/* .")).assert_status(0);
    directory.run("seal ledger.jsonl -k key -o again").assert_status(0);
    assert!(directory.read("again") == directory.read("seal"));
    assert!(directory.read("again.tsq") == directory.read("seal.tsq"));
    directory.run("seal ledger.jsonl -k key -o seal --tsa-root root.pem").assert_status(0);
    assert!(directory.read("again.leaves") == directory.read("seal.leaves"));

    let expected: Value = serde_json::from_str(&directory.read_text("expected.json")).unwrap();
    assert_matches_stored_result(&directory.audit_case("root"), &expected);
}
