use crate::support::{TestDirectory, parse_json_lines};

fn extract_evidence_bits(directory: &TestDirectory, file: &str) -> f64 {
    directory.run(&format!("extract {file} -k key --json")).assert_status(0).parse_json()["evidence_bits"]
        .as_f64()
        .unwrap()
}

/// Returns a script with each of `modules` as an array literal.
fn build_script(directory: &TestDirectory, modules: &[&str]) -> String {
    modules.iter().map(|module| format!("load({:?});\n", directory.read(module))).collect()
}

#[test]
fn containers_do_not_change_the_evidence() {
    let directory = TestDirectory::with_marked_module();
    directory.write("app.js", build_script(&directory, &["marked.wasm"]));
    directory.run_shell("gzip <marked.wasm >app.gz; tar czf app.tgz app.js; base64 <app.gz >app.txt").assert_status(0);
    let expected_bits = extract_evidence_bits(&directory, "marked.wasm");
    for file in ["app.js", "app.gz", "app.tgz", "app.txt"] {
        assert_eq!(extract_evidence_bits(&directory, file), expected_bits, "{file}");
    }
}

#[test]
fn bonferroni_correction_for_a_second_module_is_one_bit() {
    let directory = TestDirectory::with_marked_module();
    directory.write("two.js", build_script(&directory, &["in.wasm", "marked.wasm"]));
    let correction = extract_evidence_bits(&directory, "marked.wasm") - extract_evidence_bits(&directory, "two.js");
    assert!((correction - 1.0).abs() < 1e-6);

    let output = directory.run("trace marked.wasm two.js --ledger receipt -K key.pub --json").assert_status(0);
    let lines = parse_json_lines(&output.stdout);
    let get_bits = |line_index: usize| lines[line_index]["matches"][0]["evidence_bits"].as_f64();
    assert_eq!(get_bits(1), None);
    assert!((get_bits(0).unwrap() - get_bits(2).unwrap() - 1.0).abs() < 1e-6);
}

#[test]
fn damaged_and_packed_modules_are_rejected() {
    let directory = TestDirectory::new();
    directory.run_shell("gzip <in.wasm >app.gz").assert_status(0);
    directory.write("truncated.gz", &directory.read("app.gz")[..20_000]);
    directory.run("inspect truncated.gz").assert_rejected("container_truncated_gzip");
    directory.run("profile instrument app.gz -o new").assert_rejected("container_packed_module");
}

#[test]
fn resource_limits_are_reported() {
    let directory = TestDirectory::new();
    directory.run_shell("head -c 1048576 /dev/zero | gzip >zeros.gz").assert_status(0);
    directory.write("bomb.gz", directory.read("zeros.gz").repeat(2048));
    directory.run("inspect bomb.gz").assert_rejected("container_decompressed_size_limit");
    directory.run_shell("cp in.wasm 0.gz; for n in $(seq 13); do gzip <$((n - 1)).gz >$n.gz; done").assert_status(0);
    directory.run("inspect 12.gz").assert_status(0);
    directory.run("inspect 13.gz").assert_rejected("container_nesting_limit");
    directory.write("many.js", "'AGFzbQEAAAAAAgFh',".repeat(4097));
    directory.run("inspect many.js").assert_rejected("container_module_limit");
}
