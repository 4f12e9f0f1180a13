//! `seal`, leaf lists, and the verification of time-stamp tokens.

use serde_json::{Value, json};
use wasmtint_core::record::{ModuleHash, Receipt};
use wasmtint_core::{Message, SecretKey};

use crate::authority::{P256, P384, RSA};
use crate::cases::TRACE;
use crate::support::{TestDirectory, change_digit_after};

const SEAL: &str = "seal ledger -k key -o seal";

fn reverse_lines(text: &str) -> String {
    text.split_inclusive('\n').rev().collect()
}

#[test]
fn seal_discloses_no_recipient_and_is_never_replaced() {
    let directory = TestDirectory::with_dated_seal();
    let (seal, ledger) = (directory.read_text("seal"), directory.read_text("ledger"));
    assert_eq!(serde_json::from_str::<Value>(&seal).unwrap()["receipts"], 3);
    assert!(seal.len() < 400 && !seal.contains("acme") && !directory.read_text("seal.leaves").contains("acme"));
    directory.run_shell("openssl ts -verify -data seal -in seal.tsr -CAfile root.pem").assert_status(0);

    directory.write("torn", format!("\u{feff}\r\n{}{{\"version\":2,\"mess", ledger.replace('\n', "\r\n\r\n")));
    directory.run("seal torn -k key -o new").assert_status(0).assert_snapshot("seal_skips_torn_line");
    assert_eq!(directory.read_text("new"), seal);
    directory.write("shorter", ledger.split_once('\n').unwrap().1);
    directory.run("seal shorter -k key -o seal").assert_rejected("seal_conflicts_with_existing_seal");
    for protected in ["seal", "seal.tsr", "seal.leaves", "ledger"] {
        let contents = directory.read(protected);
        directory.run(&format!("seal shorter -k key -o {protected}")).assert_status(2);
        directory.run(&format!("trace in.wasm --ledger torn -K key.pub --report {protected}")).assert_status(2);
        assert_eq!(directory.read(protected), contents, "{protected}");
    }
}

#[test]
fn invalid_ledger_is_not_sealed() {
    let directory = TestDirectory::with_stamped_copies("acme\nglobex\n");
    directory.write("forged", directory.read_text("ledger").replace("globex", "hooli"));
    directory.run("seal forged -k key -o new").assert_rejected("seal_rejects_forged_line");
    directory.run("seal ledger -k other -o new").assert_rejected("seal_rejects_other_key");
    assert!(!directory.list_files(".").iter().any(|file_name| file_name.starts_with("new")));
}

#[test]
fn exactly_one_of_several_concurrent_seals_succeeds() {
    let directory = TestDirectory::with_stamped_copies("a\nb\nc\nd\n");
    let ledger = directory.read_text("ledger");
    // Each process checks its output paths, and then blocks on its standard input until all have been started.
    let mut processes = Vec::from_iter(ledger.lines().map(|_| {
        directory.create_command("seal - -k key -o seal --json").stdin(std::process::Stdio::piped()).spawn().unwrap()
    }));
    std::thread::sleep(std::time::Duration::from_millis(500));
    for (process, line) in processes.iter_mut().zip(ledger.lines()) {
        std::io::Write::write_all(&mut process.stdin.take().unwrap(), line.as_bytes()).unwrap();
    }
    let outputs = Vec::from_iter(processes.into_iter().map(|process| process.wait_with_output().unwrap()));
    let successes = Vec::from_iter(ledger.lines().zip(&outputs).filter(|(_, output)| output.status.success()));
    let [(sealed_line, _)] = successes[..] else { panic!("{outputs:?}") };
    directory.write("winner", sealed_line);
    directory.run("seal winner -k key -o expected").assert_status(0);
    for suffix in ["", ".tsq", ".leaves"] {
        assert_eq!(directory.read(&format!("seal{suffix}")), directory.read(&format!("expected{suffix}")));
    }
}

#[test]
fn date_survives_reordering_merging_deduplicating_and_erasing() {
    let directory = TestDirectory::with_stamped_copies("acme\nglobex\ninitech\n");
    let ledger = directory.read_text("ledger");
    directory.write("ledger", ledger.repeat(2));
    directory.run(SEAL).assert_status(0);
    directory.create_authority();
    directory.issue_token("seal", "tsa", "");
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&directory.path("seal.leaves").metadata().unwrap()) & 0o077, 0);

    // A later job issued the same copy again, so the merged ledger has an unsealed receipt for the same mark.
    directory.run("embed in.wasm -k key --to acme -o again.wasm --ledger later --release later").assert_status(0);
    let merged = directory.read_text("later") + &reverse_lines(&ledger);
    let erased = ledger.split_inclusive('\n').next().unwrap().to_owned();
    for edited_ledger in [reverse_lines(&ledger), merged, erased] {
        directory.write("ledger", &edited_ledger);
        let audit = directory.trace_and_audit("root");
        assert!(audit["sealed_at"].is_string() && audit["sealed_receipts"] == 6, "{edited_ledger}");
    }
    directory.write("ledger", reverse_lines(&ledger));
    assert_eq!(directory.run(&format!("{SEAL} --json")).assert_status(0).parse_json()["receipts"], 6);
}

#[test]
fn missing_leaf_list_is_recovered_from_a_ledger_that_still_matches() {
    let directory = TestDirectory::with_dated_seal();
    let (ledger, leaf_list) = (directory.read_text("ledger"), directory.read_text("seal.leaves"));
    directory.run("embed in.wasm -k key --to hooli -o hooli.wasm --ledger later").assert_status(0);
    let grown_ledger = ledger.clone() + &directory.read_text("later");
    let trace = "trace out/acme.wasm --ledger ledger -K key.pub --seal seal";
    for (ledger, command, expected_status) in [(&ledger, SEAL, 0), (&grown_ledger, SEAL, 2), (&grown_ledger, trace, 0)]
    {
        std::fs::remove_file(directory.path("seal.leaves")).unwrap();
        directory.write("ledger", ledger);
        directory.run(command).assert_status(expected_status);
        assert_eq!(directory.read_text("seal.leaves"), leaf_list);
    }
    std::fs::remove_file(directory.path("seal.leaves")).unwrap();
    directory.write("ledger", reverse_lines(&ledger));
    directory.run(trace).assert_rejected("seal_without_leaf_list_needs_ledger_order");
    directory.run(SEAL).assert_status(2);
    assert!(!directory.path("seal.leaves").exists());
}

#[test]
fn modified_seal_or_leaf_list_and_unrelated_ledger_are_rejected() {
    let directory = TestDirectory::with_dated_seal();
    let (seal, leaf_list) = (directory.read_text("seal"), directory.read_text("seal.leaves"));
    directory.write("seal.leaves", change_digit_after(&leaf_list, "[\""));
    directory.run(TRACE).assert_rejected("leaf_list_of_another_seal");
    directory.write("seal.leaves", &leaf_list[..100]);
    directory.run(TRACE).assert_rejected("leaf_list_truncated");
    directory.write("seal.leaves", format!("\u{feff}{}", leaf_list.replace(',', ",\r\n")));
    directory.write("seal", change_digit_after(&seal, "\"root\":\""));
    directory.run(TRACE).assert_rejected("seal_with_invalid_signature");
    directory.write("seal", format!("\u{feff}{}", seal.replace('\n', "\r\n")));
    assert!(directory.trace_and_audit("root")["sealed_at"].is_string());

    let key = SecretKey::from_seed(&[1; 32]);
    let (mark, hash) = (key.sign(&Message::new("other").unwrap()), ModuleHash::of(b""));
    directory.write("ledger", Receipt::issue(&key, &mark, hash, hash).to_json());
    directory.run(&TRACE.replace("case.zip", "new.zip")).assert_rejected("seal_of_another_ledger");
}

#[test]
fn seal_verifies_an_existing_token() {
    let directory = TestDirectory::with_dated_seal();
    let get_dating = |options: &str| {
        directory.run(&format!("{SEAL} --json {options}")).assert_status(0).parse_json()["dating"].take()
    };
    assert_eq!(get_dating("")["kind"], "unchecked");
    assert_eq!(get_dating("--tsa-root root.pem")["kind"], "trusted");
    directory.run(&format!("{SEAL} --tsa-root root.pem")).assert_status(0).assert_snapshot("seal_with_trusted_token");
    directory.issue_certificate("unrelated", P256, "unrelated", "ca_profile", "");
    directory.run(&format!("{SEAL} --tsa-root unrelated.pem")).assert_rejected("seal_with_untrusted_token");

    let mut token = directory.read("seal.tsr");
    *token.last_mut().unwrap() ^= 1;
    directory.write("seal.tsr", token);
    directory.run(SEAL).assert_rejected("token_with_invalid_signature");
    directory.run(TRACE).assert_rejected("token_with_invalid_signature_in_trace");
    directory.write("seal.tsr", "<html>Service unavailable</html>");
    directory.run(SEAL).assert_rejected("token_malformed");
    let past_validity = "-startdate 20200101000000Z -enddate 20210101000000Z";
    directory.issue_certificate("expired", P256, "root", "tsa_profile", past_validity);
    directory.issue_token("seal", "expired", "");
    directory.run(SEAL).assert_rejected("token_with_expired_signer");

    directory.write("shorter", directory.read_text("ledger").lines().next().unwrap());
    directory.write("early.tsr", directory.read("seal.tsr"));
    directory.run("seal shorter -k key -o early").assert_rejected("token_of_another_seal");
    assert!(!directory.path("early").exists());
    std::fs::remove_file(directory.path("seal.tsr")).unwrap();
    assert_eq!(get_dating(""), json!({ "kind": "no-token" }));
}

#[test]
fn rsa_and_ecdsa_tokens_are_trusted_only_under_their_root() {
    let directory = TestDirectory::with_dated_seal();
    let pss_options = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:33";
    directory.issue_certificate("rsa-root", RSA, "rsa-root", "ca_profile", "");
    directory.issue_certificate("intermediate", P384, "rsa-root", "leaf_ca_profile", pss_options);
    directory.issue_certificate("rsa", RSA, "intermediate", "tsa_profile", "");
    directory.issue_certificate("p384", P384, "rsa-root", "tsa_profile", "");
    let bundle = format!("\u{feff}# Roots\n{}{}", directory.read_text("root.pem"), directory.read_text("rsa-root.pem"));
    directory.write("bundle.pem", bundle.replace('\n', "\r\n"));
    for (authority, reply_options) in [("rsa", "-chain intermediate.pem -section legacy_tsa"), ("p384", "-token_out")] {
        directory.issue_token("seal", authority, reply_options);
        assert!(directory.trace_and_audit("bundle")["sealed_at"].is_string(), "{authority}");
        let audit = directory.audit_case("root");
        assert_eq!((&audit["sealed_at"], &audit["dating"]["kind"]), (&Value::Null, &json!("untrusted")));
    }
    directory.run("audit case.zip -K key.pub --tsa-root key.pub").assert_rejected("roots_without_certificate");
}

#[test]
fn invalid_certificate_chain_gives_no_date() {
    let directory = TestDirectory::with_dated_seal();
    directory.issue_certificate("customer", P256, "root", "end_entity_profile", "");
    directory.issue_certificate("impostor", P256, "customer", "tsa_profile", "");
    directory.issue_token("seal", "impostor", "-chain customer.pem");
    let audit = directory.trace_and_audit("root");
    assert_eq!((&audit["sealed_at"], &audit["dating"]["kind"]), (&Value::Null, &json!("untrusted")));

    // The new root has the same subject as the trusted one, but another key.
    directory.run_shell("mv root.pem trusted.pem").assert_status(0);
    directory.create_authority();
    directory.issue_token("seal", "tsa", "-chain root.pem");
    assert_eq!(directory.trace_and_audit("trusted")["sealed_at"], Value::Null);
    assert!(directory.audit_case("root")["sealed_at"].is_string());
}
