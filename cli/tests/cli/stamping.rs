//! `stamp`, and the ledger under crashes, concurrency and repeated commands.

use std::collections::HashSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use wasmtint_core::record::{Ledger, ModuleHash, Receipt};

use crate::support::{CommandOutput, RunCommand, SAMPLE, STAMP, TestDirectory, parse_json_lines};

const LINKED: &[u8] = include_bytes!("../../assets/sample-linked.wasm");
const IDENTITY_FINISH: &str = r#"cp "$WASMTINT_IN" "$WASMTINT_OUT""#;
const SIGKILL: i32 = 9;

fn generate_list(recipient_count: usize) -> String {
    (0..recipient_count).map(|number| format!("customer-{number}\n")).collect()
}

/// Asserts that each file in `out`, other than temporary files, is a complete copy with a ledger line.
#[track_caller]
fn count_recorded_copies(directory: &TestDirectory) -> usize {
    let ledger = directory.read("ledger");
    let receipts: Vec<_> = ledger.split(|&byte| byte == b'\n').filter_map(|line| Receipt::parse(line).ok()).collect();
    let file_names: Vec<_> = directory.list_files("out").into_iter().filter(|name| !name.starts_with('.')).collect();
    for name in &file_names {
        let hash = ModuleHash::of(&directory.read(&format!("out/{name}")));
        assert!(receipts.iter().any(|receipt| receipt.file() == Some(name) && receipt.marked_hash() == hash), "{name}");
    }
    file_names.len()
}

#[track_caller]
fn assert_resumes(directory: &TestDirectory, expected_copy_count: usize) {
    let old_ledger = directory.read("ledger");
    directory.run(STAMP).assert_status(0);
    assert!(directory.read("ledger").starts_with(&old_ledger));
    assert_eq!([count_recorded_copies(directory), directory.list_files("out").len()], [expected_copy_count; 2]);
}

fn count_ledger_lines(directory: &TestDirectory) -> usize {
    directory.read_text("ledger").lines().count()
}

#[test]
fn stamp_and_embed_write_the_same_copy() {
    let directory = TestDirectory::new();
    directory.write("list", generate_list(2));
    directory.run(STAMP).assert_snapshot("stamp_summary");
    directory.run("embed in.wasm -k key --to customer-1 -o marked.wasm").assert_snapshot("embed_without_record");
    assert!(directory.read("out/customer-1.wasm") == directory.read("marked.wasm"));
    assert!(directory.run_shell("ls -l ledger").stdout.starts_with("-rw-------"));
}

#[test]
fn an_invalid_ledger_path_is_rejected_before_any_write() {
    let directory = TestDirectory::new();
    directory.write("list", "a");
    let other_key = directory.read("other");
    for (case, path) in [("is_key", "other"), ("is_list", "list"), ("in_output", "out/deep/ledger")] {
        directory
            .run(&STAMP.replace("--ledger ledger", &format!("--ledger {path}")))
            .assert_rejected(&format!("ledger_{case}"));
    }
    directory.run(&STAMP.replace("--out-dir out", "--out-dir .")).assert_rejected("stamp_inputs_in_output");
    assert_eq!(directory.read("other"), other_key);
    assert!(directory.list_files("out").is_empty() && !directory.path("ledger").exists());
}

#[test]
fn repeating_the_command_adds_only_what_is_missing() {
    let directory = TestDirectory::with_stamped_copies(&generate_list(3));
    fs::remove_file(directory.path("out/customer-0.wasm")).unwrap();
    directory.write("out/customer-1.wasm", &directory.read("out/customer-1.wasm")[..100]);
    directory.write("list", generate_list(4));
    assert_resumes(&directory, 4);
    assert_eq!(count_ledger_lines(&directory), 4);
}

#[test]
fn an_unrelated_file_is_replaced_only_with_overwrite() {
    let directory = TestDirectory::new();
    directory.write("list", generate_list(20) + "a");
    directory.write("out/a.wasm", "unrelated");
    directory.run(STAMP).assert_rejected("stamp_name_conflict");
    assert_eq!(
        (directory.list_files("out"), directory.read_text("out/a.wasm")),
        (vec!["a.wasm".into()], "unrelated".into())
    );
    assert!(!directory.path("ledger").exists());
    directory.write("list", "a");
    directory.run(&format!("{STAMP} --overwrite")).assert_status(0);
    assert_eq!(count_recorded_copies(&directory), 1);
}

#[test]
fn overwrite_keeps_records_inside_a_copy() {
    let directory = TestDirectory::with_stamped_copies("a");
    directory.write("sdk/app.wasm", SAMPLE);
    let script = r#""$W" seal ledger -k key -o seal; "$W" trace out --ledger ledger -K key.pub --case case.zip
        gzip -k other; tar czf backup.tgz ledger; mkdir -p out/a/private"#;
    directory.run_shell(script).assert_status(0);
    let command = format!("{} --overwrite", STAMP.replace("in.wasm", "sdk"));
    for record in ["key", "other.gz", "ledger", "backup.tgz", "seal", "seal.leaves", "case.zip", "in.wasm"] {
        let path = format!("out/a/private/{record}");
        directory.write(&path, directory.read(record));
        let result = directory.run(&command).assert_status(2);
        assert!(result.stderr.contains(&path["out/".len()..]), "{result:?}");
        fs::remove_file(directory.path(&path)).unwrap();
    }
    directory.run(&command).assert_status(0);
    assert_eq!(directory.list_files("out/a"), ["app.wasm"]);
}

#[test]
fn an_output_does_not_replace_a_recorded_release() {
    let directory = TestDirectory::with_stamped_copies("a");
    directory.write("next.wasm", [SAMPLE, b"\0\x02\x01a"].concat());
    directory.run("embed next.wasm -k key --to a -o in.wasm --ledger ledger").assert_rejected("embed_replaces_release");
    assert!(directory.read("in.wasm") == SAMPLE && count_ledger_lines(&directory) == 1);
    directory.run("embed next.wasm -k key --to a -o out/a.wasm --ledger ledger").assert_status(0);
}

#[test]
fn a_torn_line_is_terminated_and_recorded_again() {
    let directory = TestDirectory::with_stamped_copies("a\n東京\n");
    let ledger = directory.read_text("ledger");
    directory.write("ledger", &ledger.as_bytes()[..=ledger.find('東').unwrap()]);
    directory.run("trace in.wasm --ledger ledger -K key.pub").assert_status(1);
    assert_resumes(&directory, 2);
    assert!(Ledger::read(&directory.read("ledger")[..]).unwrap().invalid_lines().is_empty());
}

#[test]
fn a_killed_process_leaves_no_copy_without_its_line() {
    let directory = TestDirectory::new();
    directory.write("list", generate_list(5000));
    let mut child = directory.create_command(STAMP).env("RAYON_NUM_THREADS", "2").spawn().unwrap();
    while directory.list_files("out").iter().all(|name| name.starts_with('.')) {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_micros(200));
    }
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(SIGKILL));
    assert!((1..5000).contains(&count_recorded_copies(&directory)));

    let recipient_count = count_ledger_lines(&directory) + 2;
    directory.write("list", generate_list(recipient_count));
    assert_resumes(&directory, recipient_count);
}

#[test]
fn lines_are_restored_in_a_ledger_that_is_replaced_meanwhile() {
    let edits = ["cp ledger new; mv new ledger", ": >new; mv new ledger", "rm ledger", ": >ledger"];
    for edit in edits {
        let directory = TestDirectory::new();
        directory.write("in.wasm", LINKED);
        directory.write("list", generate_list(2));
        // With one thread, the second finish step follows the first copy's line.
        let finish = format!("if test -s ledger; then {edit}; fi; {IDENTITY_FINISH}");
        let result = directory
            .create_command(STAMP)
            .args(["--move-data", "--finish", &finish])
            .env("RAYON_NUM_THREADS", "1")
            .run()
            .assert_status(2);
        assert_eq!((count_recorded_copies(&directory), count_ledger_lines(&directory)), (1, 1), "{edit}");
        if edit == "rm ledger" {
            result.assert_rejected("ledger_replaced");
        }
    }
}

#[test]
fn a_full_disk_leaves_no_copy_without_its_line() {
    // The limit is in blocks of 512 bytes.
    for (block_limit, expected_line_count) in [(3, 1), (100, 3)] {
        let directory = TestDirectory::with_stamped_copies(&generate_list(1));
        directory.write("list", generate_list(4));
        directory
            .run_shell(&format!(r#"trap '' XFSZ; ulimit -f {block_limit}; RAYON_NUM_THREADS=2 exec "$W" {STAMP}"#))
            .assert_status(2);
        assert_eq!((count_recorded_copies(&directory), directory.list_files("out").len()), (1, 1));
        assert_eq!(count_ledger_lines(&directory), expected_line_count);
        assert_resumes(&directory, 4);
        assert_eq!(count_ledger_lines(&directory), 4);
    }
}

#[test]
fn temporary_files_of_a_crashed_process_are_removed() {
    let directory = TestDirectory::new();
    directory.write("list", generate_list(2));
    let result = directory.run_shell(&format!(r#"ulimit -c 0; ulimit -f 100; exec "$W" {STAMP}"#));
    assert_eq!((result.status, count_recorded_copies(&directory)), (None, 0));
    assert!(!directory.list_files("out").is_empty());
    assert_resumes(&directory, 2);
}

#[test]
fn concurrent_processes_record_each_copy_once() {
    let directory = TestDirectory::new();
    directory.write("list", generate_list(6));
    for child in [(); 3].map(|()| directory.create_command(STAMP).spawn().unwrap()) {
        CommandOutput::from(child.wait_with_output().unwrap()).assert_status(0);
    }
    let distinct_line_count = directory.read_text("ledger").lines().collect::<HashSet<_>>().len();
    assert_eq!([count_ledger_lines(&directory), distinct_line_count, count_recorded_copies(&directory)], [6; 3]);
}

#[test]
fn a_copy_identifies_its_recipient_and_its_release() {
    let long_id = "x".repeat(255);
    let directory = TestDirectory::with_stamped_copies(&format!("acme\n{long_id}"));
    directory.write("next.wasm", [SAMPLE, b"\0\x02\x01a"].concat());
    directory
        .run("embed next.wasm -k key --to acme -o acme.wasm --release 2.0 --ledger ledger --receipt receipt")
        .assert_status(0);
    let trace_matches = |path: &str| {
        let lines = parse_json_lines(
            &directory.run(&format!("trace {path} --ledger ledger -K key.pub --json")).assert_status(0).stdout,
        );
        let matches = lines.iter().flat_map(|line| line["matches"].as_array().unwrap());
        matches.map(|entry| format!("{} {}", entry["message"], entry["release"])).collect::<Vec<_>>()
    };
    assert_eq!(trace_matches("acme.wasm"), [r#""acme" "2.0""#]);
    assert_eq!(trace_matches("out"), [r#""acme" "in.wasm""#.into(), format!(r#""{long_id}" "in.wasm""#)]);
    directory.run("verify out/acme.wasm --receipt receipt -K key.pub").assert_status(1);
}

#[test]
fn the_first_receipt_of_a_copy_is_kept() {
    let directory = TestDirectory::new();
    let embed = "embed in.wasm -k key --to a -o a.wasm --ledger ledger";
    directory.run(&format!("{embed} --release first")).assert_status(0);
    let line = directory.read_text("ledger");
    for _ in 0..2 {
        directory
            .run(&format!("{embed} --release second --receipt receipt"))
            .assert_status(0)
            .assert_snapshot("embed_recorded_label");
        assert_eq!(directory.read_text("receipt"), line.replace(r#""file":"a.wasm","#, ""));
    }
    directory.write("list", "a\nb");
    directory.run(&format!("{STAMP} --release second")).assert_rejected("stamp_label_conflict");
    assert_eq!(directory.run(&format!("{STAMP} --json")).assert_status(0).parse_json()["new_ledger_lines"], 1);
    assert!(directory.read_text("ledger").starts_with(&line));
    assert_eq!(parse_json_lines(&directory.read_text("ledger"))[1]["release"], "first");
}

#[test]
fn a_lost_ledger_is_rebuilt_with_private_permissions() {
    let directory = TestDirectory::with_stamped_copies(&generate_list(3));
    directory.run_shell("rm ledger; touch ledger; chmod 644 ledger").assert_status(0);
    let result = directory.run(&format!("{STAMP} --json")).assert_status(0).parse_json();
    assert_eq!((&result["written"], &result["new_ledger_lines"]), (&0.into(), &3.into()));
    assert_eq!(count_recorded_copies(&directory), 3);
    assert!(directory.run_shell("ls -l ledger").stdout.starts_with("-rw-------"));
}

#[test]
fn a_recorded_copy_is_kept_unless_the_options_changed() {
    let directory = TestDirectory::with_stamped_copies("a");
    let message_copy = directory
        .run("embed in.wasm -k key -m old -o out/old.wasm --ledger ledger --json")
        .assert_status(0)
        .parse_json();
    let read_copies = || [directory.read("out/a.wasm"), directory.read("out/old.wasm")];
    let old_copies = read_copies();
    directory.write("list", "a\nold\nnew");
    directory.run(&format!("{STAMP} --max-growth 3")).assert_rejected("stamp_copy_conflict");
    let result = directory.run(&format!("{STAMP} --json")).assert_status(0).parse_json();
    assert_eq!((&result["written"], &result["new_ledger_lines"]), (&1.into(), &1.into()));
    assert_eq!(result["weakest_evidence_bits"], message_copy["evidence_bits"]);
    assert!(read_copies() == old_copies);
    let traces =
        parse_json_lines(&directory.run("trace out --ledger ledger -K key.pub --json").assert_status(0).stdout);
    assert_eq!(traces.iter().map(|line| &line["matches"][0]["message"]).collect::<Vec<_>>(), ["a", "new", "old"]);
}

#[test]
fn a_release_that_contains_a_recorded_mark_is_rejected() {
    let directory = TestDirectory::with_stamped_copies("first");
    // The mark is by another key, so only the ledger reveals it.
    for command in ["embed --to second -o new", "embed -m second -o new", "stamp --recipients list --out-dir new"] {
        directory
            .run(&format!("{command} out/first.wasm -k other --ledger ledger"))
            .assert_rejected("stamp_inherited_mark");
    }
    assert!(!directory.path("new").exists() && count_ledger_lines(&directory) == 1);
}

#[test]
fn an_untraceable_mark_is_never_recorded() {
    let directory = TestDirectory::new();
    directory.write("in.wasm", "(module (func))");
    directory.write("list", "a");
    directory.run(&format!("{STAMP} --min-evidence 0")).assert_status(2);
    directory
        .run("embed in.wasm -k key -m a -o new --min-evidence 0 --no-payload --ledger ledger")
        .assert_rejected("embed_untraceable");
    assert!(["out", "new", "ledger"].iter().all(|name| !directory.path(name).exists()));
}

#[test]
fn a_directory_is_copied_completely_and_resumed() {
    let directory = TestDirectory::new();
    directory.write("sdk/lib/app.wasm", SAMPLE);
    directory.write("sdk/probe.wasm", b"\0asm\x01\0\0\0");
    directory.write("sdk/package.json", r#"{"version": "1.4.0"}"#);
    directory.write("list", "a\nb");
    directory
        .run_shell("mkdir sdk/empty; echo true >sdk/run; chmod 750 sdk/run; ln -s lib/app.wasm sdk/link")
        .assert_status(0);
    let stamp = STAMP.replace("in.wasm", "sdk");
    directory.run(&stamp.replace("--ledger ledger", "--ledger sdk/ledger")).assert_rejected("ledger_in_release");
    directory.run(&stamp.replace("--out-dir out", "--out-dir sdk/out")).assert_rejected("stamp_output_in_release");
    directory.write("sdk/list", "a\nb");
    directory.run(&stamp.replace("list", "sdk/list")).assert_rejected("list_in_release");
    fs::remove_file(directory.path("sdk/list")).unwrap();
    directory.run(&stamp).assert_status(0).assert_snapshot("stamp_package_summary");
    let list_tree =
        |root: &str| directory.run_shell(&format!("cd {root}; find . -mindepth 1 -printf '%p %m %l\\n' | sort")).stdout;
    assert_eq!(list_tree("out/a"), list_tree("sdk"));

    let marked = directory.read("out/b/lib/app.wasm");
    directory.write("out/b/lib/app.wasm", &marked[..10]);
    assert_eq!(directory.run(&format!("{stamp} --json")).assert_status(0).parse_json()["written"], 1);
    assert!(directory.read("out/b/lib/app.wasm") == marked && directory.list_files("out") == ["a", "b"]);
    let trace =
        directory.run("trace out/b/lib/app.wasm --ledger ledger -K key.pub --json").assert_status(0).parse_json();
    assert_eq!((&trace["matches"][0]["message"], &trace["matches"][0]["identical"]), (&"b".into(), &true.into()));
    directory.run("embed sdk -k key --to b -o out/a").assert_rejected("embed_directory_not_empty");
}

#[test]
fn secrets_in_a_package_are_rejected() {
    let directory = TestDirectory::with_stamped_copies("acme\nglobex");
    directory.write("sdk/app.wasm", SAMPLE);
    directory.run_shell("openssl pkey -in key -aes256 -passout pass:sesame -out encrypted").assert_status(0);
    let cases = [
        ("key", r#"echo "KEY=\"$(cat key)\"""#),
        ("key", "(echo '# production'; cat encrypted) | base64"),
        ("ledger", "(echo '<<<<<<< HEAD'; cat ledger) | gzip"),
        ("recipients", "sort -r list"),
    ];
    for (case, command) in cases {
        directory.run_shell(&format!("{command} >sdk/config; tar czf sdk.tgz sdk")).assert_status(0);
        let mut embed = directory.create_command("embed sdk.tgz -k encrypted --to initech -o copy.tgz --ledger ledger");
        embed.env("WASMTINT_PASSPHRASE", "sesame").run().assert_rejected(&format!("package_contains_{case}"));
    }
}

#[test]
fn the_output_of_the_finish_command_is_marked() {
    let directory = TestDirectory::new();
    directory.write("list", "$(touch injected)");
    let stamp =
        |finish: &str| directory.create_command(STAMP).args(["--finish", finish]).env("WASMTINT_PASSPHRASE", "x").run();
    stamp(&format!("{IDENTITY_FINISH}; exit 3")).assert_rejected("finish_exit_status");
    stamp("true").assert_rejected("finish_without_output");
    assert!(!directory.path("out").exists() && !directory.path("ledger").exists());
    let result =
        stamp(&format!(r#"test -z "$WASMTINT_PASSPHRASE" && echo log && mkdir "$WASMTINT_OUT" && {IDENTITY_FINISH}"#))
            .assert_status(0);
    assert!(result.stderr.starts_with("log\n") && !result.stdout.contains("log\n"));
    directory
        .run(&format!("trace out/{}/in.wasm --ledger ledger -K key.pub", directory.list_files("out")[0]))
        .assert_status(0);
    assert!(!directory.path("injected").exists());
}

#[test]
fn one_mark_covers_the_permuted_data_and_the_finished_code() {
    let directory = TestDirectory::new();
    directory.write("in.wasm", LINKED);
    directory.write("list", "a\nb");
    let stamp = |finish: &str| directory.create_command(STAMP).args(["--move-data", "--finish", finish]).run();
    let finish = format!(r#"if grep -q reloc.CODE "$WASMTINT_IN"; then exit 1; fi; {IDENTITY_FINISH}"#);
    stamp(r#"test -f cached || cp "$WASMTINT_IN" cached; cp cached "$WASMTINT_OUT""#)
        .assert_rejected("finish_cached_output");
    stamp(r#"cp in.wasm "$WASMTINT_OUT""#).assert_rejected("finish_ignores_input");
    stamp(&format!("{finish}; mkdir once")).assert_status(2);
    assert!(!directory.path("out/b.wasm").exists());
    stamp(&format!("{finish}; echo >>calls")).assert_status(0);
    assert_eq!((count_recorded_copies(&directory), directory.read_text("calls").len()), (2, 2));
    stamp(&finish).assert_status(0);

    let result =
        directory.run("embed in.wasm -k key --to b -o b.wasm --move-data --json").assert_status(0).parse_json();
    assert!(directory.read("b.wasm") == directory.read("out/b.wasm"));
    assert!(
        result["carriers"]["data"]["evidence_bits"].as_f64().unwrap() > 64.0 && result["code_only"] == false,
        "{result}"
    );
    assert_eq!(
        directory.run("embed in.wasm -k key --to b -o code.wasm --json").assert_status(0).parse_json()["code_only"],
        true
    );
    directory.run_shell("! grep -a -e reloc.CODE -e linking b.wasm code.wasm").assert_status(0);
}
