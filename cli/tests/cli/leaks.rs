use serde_json::Value;
use wasmtint_core::input::CAPTURE_SNIPPET;

use crate::support::{SAMPLE, TestDirectory, parse_json_lines};

#[test]
fn capture_prints_the_snippet() {
    let directory = TestDirectory::new();
    assert_eq!(directory.run("capture").assert_status(0).stdout, CAPTURE_SNIPPET);
    assert_eq!(directory.run("capture --json").assert_status(0).parse_json()["script"], CAPTURE_SNIPPET);
}

#[test]
fn unreadable_history_prevents_a_negative_verdict() {
    let directory = TestDirectory::with_marked_module();
    directory.write("leak/app.wasm", SAMPLE);
    let command = "trace leak --ledger receipt -K key.pub --json";
    directory.run(command).assert_status(1);

    directory.write("leak/history.bundle", "# v2 git bundle\n");
    let lines = parse_json_lines(&directory.run(command).assert_status(2).stdout);
    let unreadable_paths: Vec<&Value> =
        lines.iter().filter(|line| line["unread"].is_string()).map(|line| &line["path"]).collect();
    assert_eq!(unreadable_paths, ["leak/history.bundle"]);
}
