//! `wasmtint compare`.

use crate::support::TestDirectory;

#[test]
fn compare_needs_no_key_and_can_exclude_code() {
    let directory = TestDirectory::with_marked_module();
    directory.write("empty.wat", "(module)");
    let result = directory.run("compare in.wasm marked.wasm --json").assert_status(0).parse_json();
    assert_eq!(result["shared"], 1.0);
    assert_eq!(directory.run("compare in.wasm empty.wat --json").assert_status(0).parse_json()["shared"], 0.0);

    let compare = |options: &str| directory.run(&format!("compare in.wasm marked.wasm {options}")).assert_status(0);
    compare("").assert_snapshot("compare_default");
    assert!(compare("--all").stdout.lines().count() > result["functions"].as_array().unwrap().len());
    compare("--exclude empty.wat --exclude in.wasm").assert_snapshot("compare_everything_excluded");
}

#[test]
fn compare_names_the_invalid_file() {
    let directory = TestDirectory::new();
    directory.write("invalid.wat", "(module (func (result i32)))");
    let rejected = directory.run("compare invalid.wat in.wasm").assert_rejected("compare_invalid_module");
    for arguments in ["in.wasm invalid.wat", "in.wasm in.wasm --exclude invalid.wat"] {
        assert_eq!(directory.run(&format!("compare {arguments}")).assert_status(2).stderr, rejected.stderr);
    }
}

#[test]
fn compare_escapes_function_names() {
    let directory = TestDirectory::new();
    directory.write("named.wat", r#"(module (func (@name "a\1b[2J\nb")))"#);
    assert!(directory.run("compare named.wat named.wat").assert_status(0).stdout.contains(r"0 (a\u{1b}[2J\nb)"));
}
