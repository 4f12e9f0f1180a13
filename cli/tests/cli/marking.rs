//! `embed` and `demo`, and the conventions for inputs, outputs and terminals that all commands share.

use serde_json::json;
use wasmtint_core::record::ModuleHash;
use wasmtint_engine::module::Module;

use crate::support::{RunCommand, SAMPLE, STAMP, TestDirectory, parse_json_lines};

#[test]
fn the_demo_extracts_its_message() {
    let directory = TestDirectory::new();
    let result = directory.run("demo --json --save-sample sample.wasm").assert_status(0).parse_json();
    assert_eq!(result["message"], "customer-1");
    for control in ["unmarked", "other_key", "other_message"] {
        assert_eq!(result["controls"][control]["verdict"], "not-found");
    }
    assert_eq!(directory.read("sample.wasm"), SAMPLE);
}

#[test]
fn a_mark_is_detected_only_with_its_module_key_and_message() {
    let directory = TestDirectory::with_marked_module();
    assert_eq!(directory.read("marked.wasm").len(), SAMPLE.len());
    for command in ["extract marked.wasm -k key", "verify marked.wasm -k key -m customer-1"] {
        let result = directory.run(&format!("{command} --json")).assert_status(0).parse_json();
        assert_eq!((&result["verdict"], &result["message"]), (&"found".into(), &"customer-1".into()));
        assert!(result["evidence_bits"].as_f64().unwrap() >= 64.0);
        assert!(result["carriers"]["colouring"]["sites"].as_u64().unwrap() > 0);
    }
    for command in ["extract in.wasm -k key", "extract marked.wasm -k other", "verify marked.wasm -k key -m customer-2"]
    {
        let result = directory.run(&format!("{command} --json")).assert_status(1).parse_json();
        assert_eq!(result["verdict"], "not-found");
        assert!(result["message"].is_null());
    }
}

#[test]
fn pipes_and_variables_give_the_same_bytes() {
    let directory = TestDirectory::with_marked_module();
    directory
        .run_shell(r#"KEY=$(cat key) "$W" embed - -k env://KEY -m customer-1 -o - <in.wasm >piped.wasm"#)
        .assert_status(0)
        .assert_snapshot("embed_to_stdout");
    assert!(directory.read("piped.wasm") == directory.read("marked.wasm"));
    directory.run_shell(r#""$W" extract - -k - <key"#).assert_rejected("stdin_used_twice");
}

#[test]
fn invalid_input_is_rejected_and_nothing_is_written() {
    let directory = TestDirectory::with_marked_module();
    directory.write("short", &SAMPLE[..500]);
    directory.write("empty", "");
    directory.write("prose", "Dear customer");
    directory.write("invalid", "(module (func (result i32)))");
    directory.write("typo", "(module\n  (func i32.cnst 1))");
    let before = directory.list_files(".");
    for file in ["short", "empty", "prose", "invalid", "typo", "absent"] {
        directory
            .run(&format!("embed -k key -m a -o new --receipt new.json {file}"))
            .assert_rejected(&format!("embed_input_{file}"));
        for command in ["extract -k key", "verify -k key -m a", "inspect"] {
            assert!(directory.run(&format!("{command} {file}")).assert_status(2).stderr.contains(file));
        }
    }
    directory.run("inspect .").assert_rejected("input_is_directory");
    directory.run("embed marked.wasm -k key -m customer-2 -o new").assert_rejected("embed_already_marked");
    directory.run(&format!("embed in.wasm -k key -o new -m {}", "x".repeat(256))).assert_status(2);
    directory.run("embed in.wasm -k key -m a -o new --min-evidence NaN").assert_rejected("embed_invalid_number");
    directory.run("embed in.wasm -k key -m a -o new --carriers paint").assert_rejected("embed_unknown_carrier");
    directory
        .run("embed in.wasm -k key -m a -o new --receipt nowhere/receipt")
        .assert_rejected("output_without_parent");
    assert_eq!(directory.list_files("."), before);
}

#[test]
fn a_tiny_module_is_marked_only_on_request() {
    let directory = TestDirectory::new();
    directory.write("tiny.wat", "\u{feff};; One function.\r\n(module (func))\r\n");
    directory.run("embed tiny.wat -k key -m a -o new").assert_rejected("embed_tiny_module");
    directory
        .run("embed tiny.wat -k key -m a -o new --min-evidence 0 --no-payload")
        .assert_status(0)
        .assert_snapshot("embed_weak_mark");
    assert!(directory.read("new").starts_with(b"\0asm"));
}

#[test]
fn a_profile_keeps_hot_code_unchanged() {
    let directory = TestDirectory::with_marked_module();
    let marked = directory.read("marked.wasm");
    let functions = Module::parse(SAMPLE).unwrap().functions;
    let hot_function =
        functions.iter().find(|function| SAMPLE[function.body.clone()] != marked[function.body.clone()]).unwrap();
    let blocks = [[hot_function.wasm_index as usize, hot_function.body.start + 1, 1, 1000]];
    let sample = json!({ "version": 1, "module_sha256": ModuleHash::of(SAMPLE).to_string(), "blocks": blocks });
    (0..120).for_each(|number| directory.write(&format!("runs/{number}.json"), sample.to_string()));
    directory.run("profile estimate runs -o profile").assert_status(0);

    directory.run("embed in.wasm -k key -m a -o new --profile profile").assert_rejected("embed_profile_too_small");
    directory
        .run("embed in.wasm -k key --to a -o new --profile profile --hot-budget 10")
        .assert_status(0)
        .assert_snapshot("embed_with_profile");
    assert!(directory.read("new")[hot_function.body.clone()] == SAMPLE[hot_function.body.clone()]);
    directory.write("list", "a");
    directory.run(&format!("{STAMP} --profile profile --hot-budget 10")).assert_status(0);
    assert!(directory.read("out/a.wasm") == directory.read("new"));
}

#[test]
fn the_external_debug_file_is_read_from_beside_the_module() {
    let directory = TestDirectory::new();
    directory.write("build/app.wasm", [SAMPLE, b"\0\x1f\x13external_debug_info\x0adebug.wasm"].concat());
    let embed = |output: &str| {
        directory.run(&format!("embed build/app.wasm -k key -m a --no-payload --min-evidence 0 -o {output}"))
    };
    embed("without").assert_status(0);
    // One compilation unit, with no variable that would pin a local.
    let dwarf = r#"(module (@custom ".debug_abbrev" "\01\11\00\00\00\00") (@custom ".debug_info" "\08\00\00\00\04\00\00\00\00\00\04\01"))"#;
    directory.write("dwarf.wat", dwarf);
    directory.run("embed dwarf.wat -k key -m a --no-payload --min-evidence 0 -o build/debug.wasm").assert_status(0);
    embed("with").assert_status(0);
    let measure_coloring = |file| {
        let result = directory.run(&format!("verify {file} -k key -m a --json")).parse_json();
        result["carriers"]["colouring"]["evidence_bits"].as_f64().unwrap()
    };
    assert!(measure_coloring("with") > measure_coloring("without") + 32.0);
    embed("build/debug.wasm").assert_rejected("output_is_debug_file");
}

#[test]
fn a_wrong_output_path_replaces_nothing() {
    let directory = TestDirectory::with_marked_module();
    directory.write("ledger", directory.read_text("receipt").repeat(2));
    directory.write("pretty", directory.read_text("ledger").replace(',', ",\n  "));
    directory.run_shell("ln -s key link").assert_status(0);
    let read_all_files = || directory.list_files(".").iter().map(|name| directory.read(name)).collect::<Vec<_>>();
    let before = read_all_files();
    for output in ["./key", "link", "key.pub", "other", "in.wasm", "receipt", "ledger", "same --receipt ./same"] {
        directory.run(&format!("embed in.wasm -k key -m a -o {output}")).assert_status(2);
    }
    for receipt in ["key", "other", "in.wasm", "marked.wasm", "ledger", "pretty"] {
        directory.run(&format!("embed in.wasm -k key -m a -o new --receipt {receipt}")).assert_status(2);
    }
    directory.run("embed in.wasm -k key -m a -o other").assert_rejected("output_is_key");
    assert!(read_all_files() == before);
    directory.run_shell(r#""$W" embed - -k key -m a -o in.wasm <in.wasm"#).assert_status(2);
    directory.run_shell(r#""$W" embed /dev/stdin -k key -m a -o in.wasm <in.wasm"#).assert_status(2);
    directory
        .run("embed in.wasm -k key -m a -o marked.wasm --receipt receipt")
        .assert_rejected("embed_receipt_conflict");
    directory.run("embed in.wasm -k key -m customer-1 -o marked.wasm --receipt receipt").assert_status(0);
    assert!(read_all_files() == before);
}

#[test]
fn a_receipt_that_appears_meanwhile_is_not_replaced() {
    let directory = TestDirectory::with_marked_module();
    let finish = r#"cp receipt late; cp "$WASMTINT_IN" "$WASMTINT_OUT""#;
    directory
        .create_command("embed in.wasm -k key --to a -o new --receipt late --finish")
        .arg(finish)
        .run()
        .assert_rejected("output_created_meanwhile");
    assert!(directory.read("late") == directory.read("receipt") && !directory.path("new").exists());
}

#[test]
fn descriptors_pipes_and_symlinks_are_not_replaced() {
    let script = r#"
        "$W" embed in.wasm -k key -m a -o new --receipt /dev/stdout >>ledger
        "$W" embed in.wasm -k key -m b -o new --receipt /dev/stdout >>ledger
        "$W" embed in.wasm -k key -m c -o new --receipt /dev/fd/3 3>>ledger
        mkfifo pipe; cat pipe >>ledger &
        ln -s target link
        "$W" embed in.wasm -k key -m d -o link --receipt pipe
        wait; test -p pipe; test -L link; test -f target"#;
    let directory = TestDirectory::new();
    directory.run_shell(script).assert_status(0);
    let messages: Vec<_> =
        parse_json_lines(&directory.read_text("ledger")).iter().map(|line| line["message"].clone()).collect();
    assert_eq!(messages, ["a", "b", "c", "d"]);
}

#[test]
fn a_message_is_trimmed_and_may_start_with_a_hyphen() {
    let directory = TestDirectory::new();
    let embed = |option: &str, text: &str| {
        directory.create_command("embed in.wasm -k key -o new --json").args([option, text]).run()
    };
    for option in ["-m", "--to"] {
        assert_eq!(embed(option, " -acme\u{a0}\r\n").assert_status(0).parse_json()["message"], "-acme");
        embed(option, " ").assert_status(2);
        embed(option, "--receipt=r.json").assert_status(2);
    }
    assert_eq!(
        directory.run("embed in.wasm -k key -o new --json --to=--x").assert_status(0).parse_json()["message"],
        "--x"
    );
    let output =
        directory.create_command("embed in.wasm --max-growth").arg("\u{1b}[2J\r").env("CLICOLOR_FORCE", "1").run();
    let stderr = output.assert_status(2).stderr;
    assert!(stderr.contains("\\u{1b}[2J\\r") && !stderr.contains("\u{1b}[2J"));
}

#[test]
fn control_characters_in_a_message_are_escaped() {
    let directory = TestDirectory::new();
    let message = "a\u{1b}[2J\n\u{9b}\u{202e}";
    let embedded =
        directory.create_command("embed in.wasm -k key -o marked.wasm -m").arg(message).run().assert_status(0);
    let as_json = directory.run("extract marked.wasm -k key --json");
    assert_eq!(as_json.parse_json()["message"], message);
    for output in [embedded, as_json, directory.run("extract marked.wasm -k key")] {
        assert!(
            output.stdout.contains("[2J\\n") && !output.stdout.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{output:?}"
        );
    }
}

#[test]
fn color_follows_the_environment() {
    let directory = TestDirectory::new();
    let has_color = |variables: &[&str]| {
        let output = directory.create_command("inspect absent").envs(variables.iter().map(|name| (name, "1"))).run();
        output.stderr.contains('\u{1b}')
    };
    assert!(has_color(&["CLICOLOR_FORCE"]));
    assert!(!has_color(&["CLICOLOR_FORCE", "NO_COLOR"]));
    assert!(!has_color(&[]));
}

#[test]
fn a_closed_pipe_does_not_change_the_exit_status() {
    let directory = TestDirectory::new();
    let mut child = directory.create_command("verify in.wasm -k key -m a").spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &b""[..]));
}

#[test]
fn completions_list_the_options() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(
            TestDirectory::new().run(&format!("completions {shell}")).assert_status(0).stdout.contains("min-evidence")
        );
    }
}
