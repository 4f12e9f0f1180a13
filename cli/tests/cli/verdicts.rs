//! A verdict claims only what was tested, and names only the recipient whose copy leaked.

use std::fs;

use serde_json::{Value, json};
use wasmtint_core::record::{ModuleHash, Receipt};
use wasmtint_core::{EmbedOptions, Embedder, Message, SecretKey};
use wasmtint_engine::data::{LinkedModule, strip_link_metadata};
use wasmtint_engine::module::Module;

use crate::support::{CommandOutput, SAMPLE, STAMP, TestDirectory, change_digit_after, parse_json_lines};

const LINKED: &[u8] = include_bytes!("../../assets/sample-linked.wasm");

fn create_key() -> SecretKey {
    SecretKey::from_seed(&[1; 32])
}

fn create_message(text: &str) -> Message {
    Message::new(text).unwrap()
}

/// Returns the ledger line of a message mark.
fn issue_line(recipient: &str, original: &[u8], copy: &[u8]) -> String {
    let mark = create_key().sign(&create_message(recipient));
    Receipt::issue(&create_key(), &mark, ModuleHash::of(original), ModuleHash::of(copy)).to_json()
}

fn run_trace(directory: &TestDirectory, arguments: &str) -> CommandOutput {
    directory.run(&format!("trace {arguments} --ledger ledger -K key.pub --json"))
}

fn list_recipients(output: &CommandOutput) -> Vec<String> {
    let lines = parse_json_lines(&output.stdout);
    let matches = lines.iter().filter_map(|line| line["matches"].as_array()).flatten();
    matches.map(|found| found["message"].as_str().unwrap().into()).collect()
}

/// Appends a custom section, which changes the hash but no site.
fn change_hash(module: &[u8]) -> Vec<u8> {
    [module, b"\0\x02\x01a"].concat()
}

/// Returns the bytes after the code section, XORed with a constant so that they no longer parse as sections.
fn simulate_memory_dump(module: &[u8]) -> Vec<u8> {
    let code_end = Module::parse(module).unwrap().functions.last().unwrap().body.end;
    module[code_end..].iter().map(|byte| byte ^ 0x5a).collect()
}

fn mark_data(recipient: &str) -> Vec<u8> {
    let mark = create_key().sign(&create_message(recipient));
    LinkedModule::analyze(LINKED, &create_key()).unwrap().permute_data(&mark).unwrap().module
}

#[test]
fn a_mark_that_may_be_inherited_names_nobody() {
    let directory = TestDirectory::new();
    let embedder = Embedder::new(SAMPLE, &create_key(), &EmbedOptions::default()).unwrap();
    let [first_copy, mut second_copy] =
        ["innocent", "leaker"].map(|recipient| embedder.embed(&create_message(recipient)).unwrap().module);
    // The second release takes half of its code from the first recipient's copy.
    let module = Module::parse(SAMPLE).unwrap();
    let midpoint = module.functions[0].body.start + module.code_bytes() / 2;
    let split = module.functions.iter().find(|function| function.body.end > midpoint).unwrap().body.start;
    let release = [&first_copy[..split], &SAMPLE[split..]].concat();
    second_copy[..split].copy_from_slice(&first_copy[..split]);
    let ledger = issue_line("innocent", SAMPLE, &first_copy) + &issue_line("leaker", &release, &second_copy);
    directory.write("ledger", ledger);
    directory.write("release", &release);
    directory.write("copy", &second_copy);
    directory.write("leak", change_hash(&second_copy));

    for arguments in ["copy", "leak --original release", "leak --original release --original in.wasm"] {
        let output = run_trace(&directory, arguments).assert_status(0);
        assert_eq!((list_recipients(&output), &output.parse_json()["inherited"]), (vec!["leaker".into()], &json!(1)));
        assert!(!(output.stdout + &output.stderr).contains("innocent"));
    }
    let result = run_trace(&directory, "leak").assert_status(2).parse_json();
    assert_eq!([&result["matches"], &result["unresolved"]], [&json!([]), &json!(2)]);
    let required_original = json!({ "release": null, "sha256": ModuleHash::of(&release) });
    assert!(result["required_originals"].as_array().unwrap().contains(&required_original));
    directory.run("trace leak --ledger ledger -K key.pub").assert_status(2).assert_snapshot("trace_unresolved");

    run_trace(&directory, "leak --report report.html --case case.zip").assert_status(2);
    assert!(!directory.path("case.zip").exists() && !directory.read_text("report.html").contains("innocent"));
}

#[test]
fn an_original_identifies_an_inherited_mark_in_a_memory_dump() {
    let (directory, first_copy) = (TestDirectory::new(), mark_data("innocent"));
    let release = change_hash(&first_copy);
    directory.write("ledger", issue_line("innocent", LINKED, &first_copy) + &issue_line("leaker", &release, b""));
    directory.write("release", release);
    directory.write("dump", simulate_memory_dump(&first_copy));
    let result = run_trace(&directory, "dump --original release").assert_status(1).parse_json();
    assert_eq!([&result["matches"], &result["inherited"]], [&json!([]), &json!(1)]);
}

#[test]
fn releases_are_distinguished_whichever_original_is_given() {
    let directory = TestDirectory::with_stamped_copies("ann\nbob\n");
    directory.write("next.wasm", change_hash(SAMPLE));
    directory
        .run(&(STAMP.replace("in.wasm", "next.wasm").replace(" out ", " next ") + " --release 2.0"))
        .assert_status(0);
    directory.write("leak", change_hash(&directory.read("next/bob.wasm")));
    let trace_single_match = |arguments| {
        let matches = run_trace(&directory, arguments).assert_status(0).parse_json()["matches"].take();
        assert_eq!(matches.as_array().unwrap().len(), 1);
        matches[0].clone()
    };
    let identify_copy = |found: &Value| json!([found["message"], found["release"], found["identical"]]);
    let [blind, with_other_original, informed] =
        ["leak", "leak --original in.wasm", "leak --original next.wasm"].map(trace_single_match);
    assert_eq!(identify_copy(&blind), json!(["bob", "2.0", false]));
    assert_eq!(blind, with_other_original);
    assert!(informed["evidence_bits"].as_f64() > blind["evidence_bits"].as_f64());
    assert_eq!(informed["evidence_bits_without_original"], blind["evidence_bits"]);
    assert_eq!(identify_copy(&trace_single_match("out/ann.wasm")), json!(["ann", "in.wasm", true]));

    let ledger = directory.read_text("ledger");
    let [_, first_release, _, second_release] = ledger.lines().collect::<Vec<_>>().try_into().unwrap();
    directory.write("receipt", first_release);
    directory.run("verify leak --receipt receipt -K key.pub").assert_status(1);
    directory.write("receipt", second_release);
    let verified = directory.run("verify leak --receipt receipt -K key.pub --among 4 --original next.wasm --json");
    assert_eq!(verified.assert_status(0).parse_json()["evidence_bits"], informed["evidence_bits"]);

    directory.run("verify leak -k key -m bob --original next.wasm").assert_status(0);
    directory.run("verify leak -k key -m bob --original in.wasm").assert_status(1);
    directory.run("verify leak -k key -m bob").assert_status(1).assert_snapshot("verify_copy_mark_without_original");
    directory.run("extract leak -k key").assert_status(1).assert_snapshot("extract_copy_mark");
    assert_eq!(directory.run("extract leak -k other --json").assert_status(1).parse_json()["key_present"], false);
}

#[test]
fn a_directory_can_be_an_original_and_paths_include_archive_members() {
    let directory = TestDirectory::new();
    directory.write("sdk/lib/app.wasm", SAMPLE);
    directory.write("list", "ann\nbob\n");
    directory.run(&STAMP.replace("in.wasm", "sdk")).assert_status(0);
    directory.run("verify out/bob/lib/app.wasm -k key -m bob --original sdk").assert_status(0);
    directory.run_shell("tar czf leak.tgz -C out bob").assert_status(0);
    let result = run_trace(&directory, "leak.tgz --original sdk").assert_status(0).parse_json();
    assert_eq!(result["path"], "leak.tgz!bob/lib/app.wasm");
    assert_eq!(result["matches"][0]["identical"], true);
    assert!(result["matches"][0]["evidence_bits_without_original"].is_f64());
}

#[test]
fn not_found_requires_every_ledger_line_to_be_tested() {
    let directory = TestDirectory::with_stamped_copies("ann\n");
    let (ann_line, bob_line) = (directory.read_text("ledger"), issue_line("bob", b"", b""));
    let (other_key, hash) = (SecretKey::from_seed(&[2; 32]), ModuleHash([0; 32]));
    let other_key_line = Receipt::issue(&other_key, &other_key.sign(&create_message("eve")), hash, hash).to_json();
    for (variant, appended_lines) in [
        ("truncated", format!("{}\n{bob_line}", &ann_line[..200])),
        ("other_key", other_key_line.repeat(2)),
        ("corrupted", bob_line.repeat(2000) + &change_digit_after(&bob_line, "\"signature\":\"")),
    ] {
        directory.write("ledger", format!("{ann_line}{appended_lines}"));
        run_trace(&directory, "in.wasm").assert_status(2).assert_snapshot(&format!("trace_{variant}_line"));
        assert_eq!(list_recipients(&run_trace(&directory, "out").assert_status(0)), ["ann"]);
    }
    directory.write("ledger", format!("{ann_line}{}", &bob_line[..200]));
    run_trace(&directory, "in.wasm").assert_status(1).assert_snapshot("trace_torn_last_line");

    directory.write("ledger", other_key_line + &ann_line);
    directory.write("both.pub", directory.read_text("other.pub") + &directory.read_text("key.pub"));
    directory.run("trace in.wasm --ledger ledger -K both.pub").assert_status(1);
}

#[test]
fn a_damaged_module_loses_only_its_unreadable_functions() {
    let directory = TestDirectory::with_stamped_copies("ann\n");
    for (module, padded_status, truncated_status) in [(directory.read("out/ann.wasm"), 0, 0), (SAMPLE.to_vec(), 1, 2)] {
        directory.write("padded", [&module[..], b" "].concat());
        assert_eq!(parse_json_lines(&run_trace(&directory, "padded").assert_status(padded_status).stdout).len(), 1);
        directory.write("truncated", &module[..module.len() * 6 / 10]);
        for arguments in ["truncated", "truncated --original in.wasm"] {
            let lines = parse_json_lines(&run_trace(&directory, arguments).assert_status(truncated_status).stdout);
            assert!(lines[1]["path"] == "truncated" && lines[1]["unread"].is_string(), "{lines:?}");
        }
        let verified =
            directory.run("verify truncated --receipt ledger -K key.pub --json").assert_status(truncated_status);
        assert_eq!(verified.parse_json()["unread"][0]["path"], "truncated");
    }
}

#[test]
fn a_data_mark_is_read_from_modules_and_from_raw_bytes() {
    let (directory, marked) = (TestDirectory::new(), mark_data("ann"));
    let other_lines: String = (0..20).map(|index| issue_line(&format!("user-{index}"), LINKED, b"")).collect();
    directory.write("ledger", other_lines + &issue_line("ann", LINKED, b""));
    let functions = Module::parse(&marked).unwrap().functions;
    let mut without_code = marked.clone();
    without_code[functions[0].body.start..functions.last().unwrap().body.end].fill(0xff);
    for (file_name, bytes) in [
        ("module", &marked),
        ("without-code", &without_code),
        ("dump", &simulate_memory_dump(&marked)),
        ("executable", &[&b"\x7fELF\0\0\0\0"[..], &marked].concat()),
    ] {
        directory.write(&format!("leaks/{file_name}"), bytes);
        let result =
            directory.run(&format!("verify leaks/{file_name} -k key -m ann --json")).assert_status(0).parse_json();
        assert!(result["carriers"]["data"]["evidence_bits"].as_f64() > Some(100.0), "{file_name}: {result}");
    }
    assert_eq!(list_recipients(&run_trace(&directory, "leaks").assert_status(0)), ["ann"; 4]);
    directory.run("verify leaks/dump -k key -m bob").assert_status(1);
    assert_eq!(directory.run("extract leaks/dump -k key --json").assert_status(1).parse_json()["key_present"], true);

    // Without sites, this dump counts as a memory image only if the user names it.
    fs::remove_dir_all(directory.path("leaks")).unwrap();
    directory.write("leaks/dump", simulate_memory_dump(&strip_link_metadata(LINKED)));
    assert_eq!(run_trace(&directory, "leaks/dump").assert_status(1).parse_json()["module"], 0);
    assert_eq!(run_trace(&directory, "leaks").assert_status(2).parse_json()["path"], "leaks");
}

#[test]
fn a_message_with_trailing_whitespace_matches_trimmed_and_untrimmed_marks() {
    let directory = TestDirectory::new();
    for text in ["acme", "acme "] {
        let marked = wasmtint_core::embed(SAMPLE, &create_key(), &create_message(text), &EmbedOptions::default());
        directory.write("marked", marked.unwrap().module);
        let output = CommandOutput::from(
            directory.create_command("verify marked -k key --json -m").arg("acme ").output().unwrap(),
        );
        assert_eq!(output.assert_status(0).parse_json()["message"], text);
    }
}
