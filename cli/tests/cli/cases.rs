//! `trace --case` and `audit`.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};

use serde_json::{Value, json};
use wasmtint_core::case::{CaseError, audit};
use wasmtint_core::record::{ModuleHash, Receipt};
use wasmtint_core::{Message, SecretKey};

use crate::support::{STAMP, TestDirectory, parse_json_lines};

pub const TRACE: &str = "trace out/acme.wasm --ledger ledger -K key.pub --seal seal --case case.zip";
const LINKED_SAMPLE: &[u8] = include_bytes!("../../assets/sample-linked.wasm");
const DATE_CHECK: &str = "Is the claim dated?";
const BINDING_CHECK: &str = "Is it tied to this program?";

type Members = BTreeMap<String, Vec<u8>>;

impl TestDirectory {
    pub fn read_zip_members(&self, path: &str) -> Members {
        let mut zip = zip::ZipArchive::new(Cursor::new(self.read(path))).unwrap();
        let mut members = Members::new();
        for index in 0..zip.len() {
            let mut entry = zip.by_index(index).unwrap();
            let bytes = members.entry(entry.name().unwrap().into()).or_default();
            entry.read_to_end(bytes).unwrap();
        }
        members
    }

    /// Removes `case.zip`, and runs a `trace` command that writes it again.
    fn recreate_case(&self, trace_command: &str) {
        self.run_shell("rm -f case.zip").assert_status(0);
        self.run(trace_command).assert_status(0);
    }

    /// Returns the JSON result of auditing `case.zip` under `{root}.pem`.
    pub fn audit_case(&self, root: &str) -> Value {
        self.run(&format!("audit case.zip -K key.pub --json --tsa-root {root}.pem")).assert_status(0).parse_json()
    }

    pub fn trace_and_audit(&self, root: &str) -> Value {
        self.recreate_case(TRACE);
        self.audit_case(root)
    }

    /// Writes the case of `suspect` with `original`, checks that it has no linker section, and returns its audit.
    fn audit_with_original(&self, suspect: &str, original: &str) -> Value {
        let options = format!("--ledger ledger -K key.pub --original {original} --with-original --case case.zip");
        self.recreate_case(&format!("trace {suspect} {options}"));
        for (path, bytes) in self.read_zip_members("case.zip") {
            let modules = wasmtint_core::input::find_modules(&bytes[..]).unwrap_or_default();
            assert!(!modules.iter().any(|module| wasmtint_engine::data::has_relocations(&module.bytes)), "{path}");
        }
        self.run("audit case.zip -K key.pub --json").assert_status(0).parse_json()
    }

    fn list_original_members(&self) -> Vec<String> {
        self.read_zip_members("case.zip").into_keys().filter(|path| path.starts_with("original")).collect()
    }
}

fn write_zip(members: &Members) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in members.iter().rev() {
        zip.start_file(path, zip::write::SimpleFileOptions::DEFAULT).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn with_updated_checksums(mut members: Members) -> Members {
    members.remove("SHA256SUMS");
    let checksums: String =
        members.iter().map(|(path, bytes)| format!("{}  {path}\n", ModuleHash::of(bytes))).collect();
    members.insert("SHA256SUMS".into(), checksums.into());
    members
}

fn with_member(members: &Members, path: &str, bytes: impl Into<Vec<u8>>) -> Members {
    members.clone().into_iter().chain([(path.into(), bytes.into())]).collect()
}

fn with_replaced_text(members: &Members, path: &str, old_text: &str, new_text: &str) -> Members {
    let text = str::from_utf8(&members[path]).unwrap();
    assert!(text.contains(old_text), "{old_text}");
    with_updated_checksums(with_member(members, path, text.replace(old_text, new_text)))
}

#[track_caller]
fn assert_invalid_member(members: &Members, expected_member: &str) {
    match audit(&write_zip(members), &[SecretKey::from_seed(&[1; 32]).public_key()], None).err() {
        Some(CaseError::InvalidMember { member, .. }) => assert_eq!(member, expected_member),
        other => panic!("expected {expected_member} to be invalid, but the error is {other:?}"),
    }
}

fn get_answer<'a>(audit: &'a Value, question: &str) -> &'a Value {
    &audit["checks"].as_array().unwrap().iter().find(|check| check["question"] == question).unwrap()["answer"]
}

#[test]
fn audit_repeats_the_trace_and_the_case_discloses_no_other_recipient() {
    let directory = TestDirectory::with_dated_seal();
    directory.run("embed in.wasm -k key --to hooli -o hooli.wasm --ledger ledger").assert_status(0);
    let traced = directory.run(&format!("{TRACE} --json")).assert_status(0).parse_json()["matches"][0].take();
    let audit = directory.audit_case("root");
    for field in ["evidence_bits", "message", "release", "identical"] {
        assert_eq!(audit[field], traced[field], "{field}");
    }
    assert_eq!(json!([audit["verdict"], audit["marks_tried"], audit["sealed_receipts"]]), json!(["found", 4, 3]));
    let receipts = parse_json_lines(&directory.read_text("ledger"));
    assert!(audit["sealed_at"].as_str().unwrap() >= receipts[0]["issued_at"].as_str().unwrap());
    assert_eq!(get_answer(&audit, DATE_CHECK), "yes");
    assert_eq!(
        directory.run("audit case.zip -K key.pub --json").assert_status(0).parse_json()["sealed_at"],
        Value::Null
    );
    directory.run("audit case.zip -K key.pub").assert_status(0).assert_snapshot("audit_without_root");
    directory.run("audit case.zip -K other.pub").assert_rejected("audit_with_other_key");
    directory.run("audit in.wasm -K key.pub").assert_rejected("audit_of_a_module");

    let members = directory.read_zip_members("case.zip");
    assert_eq!(members["suspect-1/acme.wasm"], directory.read("out/acme.wasm"));
    assert!(directory.list_original_members().is_empty());
    let all_text = String::from_utf8_lossy(&Vec::from_iter(members.into_values().flatten())).into_owned();
    assert!(!all_text.contains(directory.read_text("key").lines().nth(1).unwrap()));
    for other_receipt in &receipts[1..] {
        for field in ["message", "signature", "marked_sha256", "receipt_signature"] {
            assert!(!all_text.contains(other_receipt[field].as_str().unwrap()), "{field}");
        }
    }

    directory.recreate_case(&TRACE.replace("out/acme", "hooli"));
    let unsealed = directory.audit_case("root");
    assert_eq!(json!([unsealed["sealed_at"], get_answer(&unsealed, DATE_CHECK)]), json!([null, "no"]));
    directory.run("trace in.wasm --ledger ledger -K key.pub --case none.zip").assert_status(1);
    assert!(!directory.path("none.zip").exists());
}

#[test]
fn existing_case_is_never_replaced() {
    let directory = TestDirectory::with_stamped_copies("acme\nglobex\n");
    directory.run("trace out/acme.wasm --ledger ledger -K key.pub --case case.zip").assert_status(0);
    let case = directory.read("case.zip");
    let trace = "trace out/globex.wasm --ledger ledger -K key.pub";
    directory.run(&format!("{trace} --case case.zip")).assert_rejected("case_is_not_replaced");
    for command in [
        &format!("{trace} --report case.zip"),
        "verify out/acme.wasm -k key -m acme --report case.zip",
        "compare in.wasm out/acme.wasm --report case.zip",
        "seal ledger -k key -o case.zip",
        "embed in.wasm -k key -m hello -o case.zip",
    ] {
        directory.run(command).assert_status(2);
        assert!(directory.read("case.zip") == case, "{command}");
    }
}

#[test]
fn linked_original_is_redacted_in_any_container() {
    let directory = TestDirectory::new();
    directory.write("in.wasm", LINKED_SAMPLE);
    directory.write("list", "acme\n");
    directory.run(&format!("{STAMP} --move-data")).assert_status(0);
    directory
        .run_shell("gzip -k in.wasm; tar -cf in.tar in.wasm; printf '\\0\\2\\1x' >>out/acme.wasm")
        .assert_status(0);
    let trace = "trace out/acme.wasm --ledger ledger -K key.pub --original in.wasm --json";
    let traced = directory.run(trace).assert_status(0).parse_json()["matches"][0].take();
    for (original, expected_member) in [
        ("in.wasm", "original-1/in.redacted.wasm"),
        ("in.wasm.gz", "original-1/in.wasm.gz.redacted.wasm"),
        ("in.tar", "original-1/in.tar.redacted.wasm"),
    ] {
        let audit = directory.audit_with_original("out/acme.wasm", original);
        assert_eq!(directory.list_original_members(), [expected_member]);
        assert_eq!(audit["evidence_bits"], traced["evidence_bits"]);
        assert_eq!(get_answer(&audit, BINDING_CHECK), "yes");
    }
}

#[test]
fn linked_modules_of_a_package_are_redacted() {
    let directory = TestDirectory::new();
    directory.write("release/linked.wasm", LINKED_SAMPLE);
    directory.write("release/plain.wasm", directory.read("in.wasm"));
    directory.run_shell("tar -czf release.tgz release").assert_status(0);
    for release in ["release", "release.tgz"] {
        let copy = format!("acme-{release}");
        directory
            .run_shell(&format!("rm -f ledger; $W embed {release} -k key --to acme -o {copy} --ledger ledger"))
            .assert_status(0);
        let audit = directory.audit_with_original(&copy, release);
        assert_eq!(directory.list_original_members(), [format!("original-1/{release}.redacted.zip")]);
        assert!(audit["evidence_bits_without_original"].is_number());
    }
}

#[test]
fn linked_original_is_withheld_if_the_receipt_records_no_redacted_module() {
    let directory = TestDirectory::new();
    directory
        .run_shell(&format!("cp '{}'/../tests/vectors/format-2/copy/* .", env!("CARGO_MANIFEST_DIR")))
        .assert_status(0);
    directory.write("key.pub", include_bytes!("../../../tests/vectors/key.pub"));
    directory.write("ledger", directory.read("ledger.jsonl"));
    let audit = directory.audit_with_original("marked.wasm", "linked.wasm");
    assert!(directory.list_original_members().is_empty());
    assert_eq!(json!([audit["message"], audit["evidence_bits_without_original"]]), json!(["Zoë", null]));
}

#[test]
fn directory_can_be_the_original_of_a_case() {
    let directory = TestDirectory::new();
    directory.write("release/lib/app.wasm", directory.read("in.wasm"));
    directory
        .run_shell("echo text >release/note; ln -s lib/app.wasm release/current; mkdir release/empty")
        .assert_status(0);
    // The receipt of a message mark records only the hash of the whole directory.
    for (mark_options, copy) in [("--to acme", "acme"), ("-m hello", "hello")] {
        directory
            .run_shell(&format!("rm -f ledger; $W embed release -k key {mark_options} -o {copy} --receipt ledger"))
            .assert_status(0);
        let audit = directory.audit_with_original(copy, "release/");
        assert_eq!(directory.list_original_members(), ["original-1/release.zip"]);
        let mut facts = audit["facts"].as_array().unwrap().iter().flat_map(|group| group.as_array().unwrap());
        let original = facts.find(|fact| fact["label"] == "Original").unwrap();
        let expected_hash = format!("SHA-256 {}", audit["original_sha256"].as_str().unwrap());
        assert_eq!(json!([original["name"], original["hash"]]), json!(["release", expected_hash]));
    }
}

#[test]
fn audit_of_a_modified_case_identifies_the_invalid_member() {
    let directory = TestDirectory::with_dated_seal();
    directory.run(&format!("{TRACE} --original in.wasm --with-original --owner Owner")).assert_status(0);
    let members = directory.read_zip_members("case.zip");
    for (path, bytes) in members.iter().filter(|(path, _)| *path != "SHA256SUMS") {
        let mut modified_bytes = bytes.clone();
        *modified_bytes.last_mut().unwrap() ^= 0x40;
        let modified = with_member(&members, path, modified_bytes);
        assert_invalid_member(&modified, path);
        assert_invalid_member(&members.clone().into_iter().filter(|(other, _)| other != path).collect(), path);
        if !path.starts_with("suspect") {
            assert_invalid_member(&with_updated_checksums(modified), path);
        }
    }
    assert_invalid_member(&with_member(&members, "note.txt", ""), "note.txt");
    for (path, bytes) in [
        ("note.txt", Vec::new()),
        ("suspect-1/acme.wasm", directory.read("out/globex.wasm")),
        ("original-1/in.wasm", directory.read("out/globex.wasm")),
        ("receipt-1.json", directory.read_text("ledger").lines().nth(1).unwrap().into()),
    ] {
        assert_invalid_member(&with_updated_checksums(with_member(&members, path, bytes)), path);
    }
    for (path, old_text, new_text, expected_member) in [
        ("report.html", "Not checked", "Yes", "report.html"),
        ("case.json", "\"Owner\"", "\"Thief\"", "report.html"),
        ("case.json", "\"index\": 0", "\"index\": 1", "receipt-1.json"),
    ] {
        assert_invalid_member(&with_replaced_text(&members, path, old_text, new_text), expected_member);
    }
    let understated = with_replaced_text(&members, "case.json", "\"marks_tried\": 3", "\"marks_tried\": 1");
    directory.write("modified.zip", write_zip(&understated));
    directory.run("audit modified.zip -K key.pub").assert_rejected("audit_of_understated_marks_tried");

    let other_version = with_replaced_text(&understated, "case.json", env!("CARGO_PKG_VERSION"), "0.0.1");
    directory.write("modified.zip", write_zip(&other_version));
    directory
        .run("audit modified.zip -K key.pub --tsa-root root.pem")
        .assert_status(0)
        .assert_snapshot("audit_of_other_version");
}

#[test]
fn sealed_message_mark_claims_only_its_message() {
    let directory = TestDirectory::with_marked_module();
    directory.run("seal receipt -k key -o seal").assert_status(0);
    directory.create_authority();
    directory.issue_token("seal", "tsa", "");
    directory.write("leak.wasm", [&directory.read("marked.wasm")[..], b"\0\x02\x01x"].concat());
    directory.run("trace leak.wasm --ledger receipt -K key.pub --seal seal --case case.zip").assert_status(0);
    let audit = directory.audit_case("root");
    assert_eq!(json!([audit["message"], audit["release"]]), json!(["customer-1", null]));
    assert_eq!([get_answer(&audit, DATE_CHECK), get_answer(&audit, BINDING_CHECK)], ["yes", "not-checked"]);
}

#[test]
fn two_audits_show_the_older_claim_and_the_origin_of_the_thiefs_original() {
    let directory = TestDirectory::new();
    directory.create_authority();
    directory.write("in.wasm", LINKED_SAMPLE);
    directory.write("list", "acme\nglobex\n");
    directory.run(&format!("{STAMP} --move-data --release 1.0")).assert_status(0);
    directory.run("seal ledger -k key -o seal").assert_status(0);
    directory.issue_token("seal", "tsa", "");

    // A token's time is truncated to whole seconds.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let thief_options = "--ledger thief.ledger -K other.pub --seal thief.seal";
    directory.write("stolen.wasm", directory.read("out/acme.wasm"));
    directory
        .run("embed stolen.wasm -k other --to client -o sold.wasm --ledger thief.ledger --max-growth 100")
        .assert_status(0);
    directory.run("seal thief.ledger -k other -o thief.seal").assert_status(0);
    directory.issue_token("thief.seal", "tsa", "");
    let case_options = "--original stolen.wasm --with-original --case thief.zip";
    directory.run(&format!("trace sold.wasm {thief_options} {case_options}")).assert_status(0);
    let thief_audit =
        directory.run("audit thief.zip -K other.pub --tsa-root root.pem --json").assert_status(0).parse_json();

    directory.write("thief-original.wasm", &directory.read_zip_members("thief.zip")["original-1/stolen.wasm"]);
    directory.run(&TRACE.replace("out/acme.wasm", "sold.wasm thief-original.wasm")).assert_status(0);
    let owner_audit = directory.audit_case("root");
    assert!(owner_audit["sealed_at"].as_str().unwrap() < thief_audit["sealed_at"].as_str().unwrap());
    let [in_original, in_sold] = &owner_audit["matches"].as_array().unwrap()[..] else { panic!("{owner_audit}") };
    assert_eq!(json!([in_original["path"], in_original["identical"]]), json!(["thief-original.wasm", true]));
    assert_eq!(in_original["marked_sha256"], thief_audit["original_sha256"]);
    assert_eq!(json!([in_sold["path"], in_sold["message"]]), json!(["sold.wasm", "acme"]));
    assert!(in_sold["evidence_bits"].as_f64().unwrap() >= 128.0, "{in_sold}");
    directory.run(&format!("trace in.wasm {thief_options}")).assert_status(1);
}

#[test]
fn case_size_is_logarithmic_in_the_ledger_size() {
    let directory = TestDirectory::with_stamped_copies("acme\n");
    let key = SecretKey::from_seed(&[1; 32]);
    let issue_receipt = |number: usize| {
        let mark = key.sign(&Message::new(&number.to_string()).unwrap());
        Receipt::issue(&key, &mark, ModuleHash::of(b""), ModuleHash::of(b"")).to_json()
    };
    let [small_size, large_size] = [1, 1000].map(|receipt_count| {
        directory
            .write("ledger", directory.read_text("ledger") + &String::from_iter((1..receipt_count).map(issue_receipt)));
        directory.run_shell("rm -f seal*; $W seal ledger -k key -o seal").assert_status(0);
        directory.recreate_case(TRACE);
        directory.run("audit case.zip -K key.pub").assert_status(0);
        let members = directory.read_zip_members("case.zip").into_iter().filter(|(path, _)| path != "report.html");
        members.map(|(_, bytes)| bytes.len()).sum::<usize>()
    });
    // The audit path has ten hashes of 64 digits, each with its JSON syntax.
    assert!((10 * 64..10 * 90).contains(&(large_size - small_size)), "{small_size}, {large_size}");
}

#[test]
fn old_mark_in_a_newer_program_does_not_date_that_program() {
    let directory = TestDirectory::new();
    directory.create_authority();
    let key = SecretKey::from_seed(&[1; 32]);
    let unrelated = b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x0a\x05\x01\x03\0\x00\x0b";
    let (mark, hash) = (key.sign(&Message::new("acme").unwrap()), ModuleHash::of(unrelated));
    directory.write("unrelated.wasm", unrelated);
    directory.write("ledger", Receipt::issue(&key, &mark, hash, hash).to_json());
    directory
        .run_shell("$W seal ledger -k key -o seal; mkdir out; $W embed in.wasm -k key -m acme -o out/acme.wasm")
        .assert_status(0);
    directory.issue_token("seal", "tsa", "");
    let audit = directory.trace_and_audit("root");
    assert_eq!(json!([get_answer(&audit, BINDING_CHECK), audit["date_warning"]]), json!(["not-checked", null]));
    directory.recreate_case(&format!("{TRACE} --original unrelated.wasm --with-original"));
    let audit = directory.audit_case("root");
    assert!(get_answer(&audit, BINDING_CHECK) == "no" && audit["date_warning"].is_string(), "{audit}");
}
