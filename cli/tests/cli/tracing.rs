//! `wasmtint trace`: directory traversal, and ledgers that are damaged, forged or reformatted.

use serde_json::Value;

use crate::support::{CommandOutput, STAMP, TestDirectory, change_digit_after, parse_json_lines};

fn run_trace(directory: &TestDirectory, arguments: &str) -> CommandOutput {
    directory.run(&format!("trace {arguments} --ledger ledger -K key.pub --json"))
}

/// Returns one string for each module: its path, followed by the recipients that it names.
fn list_results(output: &CommandOutput) -> Vec<String> {
    let format_module = |module: Value| {
        let recipients = module["matches"].as_array().unwrap().iter().map(|found| &found["message"]);
        let fields: Vec<_> = [&module["path"]].into_iter().chain(recipients).filter_map(Value::as_str).collect();
        fields.join(" ")
    };
    parse_json_lines(&output.stdout)
        .into_iter()
        .filter(|line| line.get("unread").is_none())
        .map(format_module)
        .collect()
}

fn list_unread_paths(output: &CommandOutput) -> Vec<String> {
    let unread = parse_json_lines(&output.stdout).into_iter().filter(|line| line.get("unread").is_some());
    unread.map(|line| line["path"].as_str().unwrap().into()).collect()
}

#[test]
fn each_copy_names_its_recipient_despite_other_files() {
    let directory = TestDirectory::with_stamped_copies("ann\nbob\ncy\ndi\n");
    directory.write("out/a-broken.wasm", &directory.read("in.wasm")[..500]);
    directory.write("out/notes/readme.txt", "no module here");
    directory.run_shell("mkfifo out/pipe; ln -s . out/loop").assert_status(0);
    let output = run_trace(&directory, "absent out in.wasm").assert_status(0);
    assert_eq!(list_unread_paths(&output), ["absent", "out/a-broken.wasm"]);
    let expected = ["out/ann.wasm ann", "out/bob.wasm bob", "out/cy.wasm cy", "out/di.wasm di", "in.wasm"];
    assert_eq!(list_results(&output), expected);

    directory.write("receipt", directory.read_text("ledger").lines().next().unwrap());
    let verified = directory.run("verify out/ann.wasm --receipt receipt -K key.pub --json").parse_json();
    let uncorrected_bits = verified["evidence_bits"].as_f64().unwrap();
    let corrected_bits = parse_json_lines(&output.stdout)[2]["matches"][0]["evidence_bits"].as_f64().unwrap();
    assert!((uncorrected_bits - corrected_bits - 2.0).abs() < 0.01, "{uncorrected_bits} {corrected_bits}");

    run_trace(&directory, "in.wasm out/notes").assert_status(1);
    run_trace(&directory, "in.wasm absent").assert_status(2);
}

#[test]
fn a_directory_without_a_module_has_no_verdict() {
    let directory = TestDirectory::with_stamped_copies("ann\n");
    directory.write("site/index.html", "<script src=main.js></script>");
    directory.write("site/logo.png", b"\x89PNG\0");
    directory.run_shell("mkdir empty; tar czf site.tgz site").assert_status(0);
    directory.run("trace site --ledger ledger -K key.pub").assert_rejected("trace_no_module");
    for path in ["site", "empty", "site.tgz"] {
        assert_eq!(list_unread_paths(&run_trace(&directory, path).assert_status(2)), [path]);
    }
    for command in ["verify site.tgz --receipt ledger -K key.pub", "extract site.tgz -k key"] {
        assert_eq!(directory.run(command).assert_status(2).stdout, "");
    }
    directory.write("site/memory.bin", [0; 1 << 16]);
    run_trace(&directory, "site").assert_status(1);
}

#[test]
fn a_symlink_to_an_unvisited_directory_is_unread_input() {
    let directory = TestDirectory::with_stamped_copies("ann\n");
    directory.run_shell("mkdir site outside; cp in.wasm site; ln -s . site/loop").assert_status(0);
    run_trace(&directory, "site").assert_status(1);
    directory.run_shell("ln -s ../outside site/link").assert_status(0);
    assert_eq!(list_unread_paths(&run_trace(&directory, "site").assert_status(2)), ["site/link"]);
    run_trace(&directory, "site site/link").assert_status(1);
}

#[test]
fn a_forged_line_names_nobody() {
    let directory = TestDirectory::with_stamped_copies("ann\nbob\n");
    let ledger = directory.read_text("ledger");
    let forged = ledger.replace("bob", "eve");
    directory.write("ledger", &forged);
    let output = run_trace(&directory, "out/bob.wasm").assert_status(2).assert_snapshot("trace_forged_line");
    assert_eq!(list_results(&output), ["out/bob.wasm"]);
    for merged in [format!("{forged}{ledger}"), format!("{ledger}{forged}")] {
        directory.write("ledger", merged);
        assert_eq!(list_results(&run_trace(&directory, "out/bob.wasm").assert_status(0)), ["out/bob.wasm bob"]);
    }
    let (first_line, second_line) = ledger.split_at(ledger.find('\n').unwrap());
    directory.write("ledger", first_line.to_owned() + &change_digit_after(second_line, "\"signature\":\""));
    assert_eq!(run_trace(&directory, "out/bob.wasm").assert_status(2).stderr, output.stderr);
    directory.write("ledger", change_digit_after(&ledger, "\"layout_key\":\""));
    directory.run("trace out --ledger ledger -K key.pub").assert_status(0).assert_snapshot("trace_forged_layout_key");
}

#[test]
fn only_lines_of_the_expected_keys_are_tested() {
    let directory = TestDirectory::with_stamped_copies("ann\n");
    directory.run("trace out --ledger ledger -K other.pub").assert_rejected("trace_no_line_of_key");
    directory.write("list", "eve");
    directory.run(&STAMP.replace("-k key", "-k other")).assert_status(0);
    assert_eq!(list_results(&run_trace(&directory, "out")), ["out/ann.wasm ann", "out/eve.wasm"]);
    assert_eq!(list_results(&run_trace(&directory, "out -K other.pub")), ["out/ann.wasm ann", "out/eve.wasm eve"]);
}

#[test]
fn a_ledger_may_have_byte_order_marks_crlf_and_duplicate_lines() {
    let directory = TestDirectory::with_stamped_copies("ann\nbob\n");
    let expected = run_trace(&directory, "out").assert_status(0);
    directory
        .write("ledger", format!("\u{feff}{}", directory.read_text("ledger")).repeat(2).replace('\n', " \r\n\r\n"));
    let actual = run_trace(&directory, "out");
    assert_eq!((actual.stdout, actual.stderr), (expected.stdout, expected.stderr));
}

#[test]
fn a_file_that_is_not_a_ledger_is_rejected() {
    let directory = TestDirectory::new();
    for (variant, contents) in [("empty", String::new()), ("csv", "ann,bob\n".into()), ("long", "x".repeat(2 << 20))] {
        directory.write("ledger", contents);
        run_trace(&directory, "in.wasm").assert_rejected(&format!("trace_{variant}_ledger"));
    }
}
