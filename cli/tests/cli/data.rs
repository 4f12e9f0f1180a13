//! The data mark, from embedding to tracing.

use crate::support::{CommandOutput, SAMPLE, TestDirectory};

const LINKED_SAMPLE: &[u8] = include_bytes!("../../assets/sample-linked.wasm");

fn create_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("linked.wasm", LINKED_SAMPLE);
    directory
}

fn get_data_bits(output: CommandOutput) -> f64 {
    output.assert_status(0).parse_json()["carriers"]["data"]["evidence_bits"].as_f64().unwrap()
}

#[test]
fn the_data_mark_survives_a_second_embedding() {
    let directory = create_directory();
    let bits = get_data_bits(directory.run("embed linked.wasm -k key -m customer-1 --move-data -o marked.wasm --json"));
    assert!(bits > 210.0, "{bits}");
    assert!(!directory.read("marked.wasm").windows(6).any(|bytes| bytes == b"reloc."));

    directory.run("embed marked.wasm -k other -m x --no-payload --max-growth 100 -o remarked.wasm").assert_status(0);
    assert!((get_data_bits(directory.run("verify remarked.wasm -k key -m customer-1 --json")) - bits).abs() < 0.2);
    directory.run("verify remarked.wasm -k key -m customer-2").assert_status(1);
    directory.run("embed marked.wasm -k other -m x --move-data -o moved.wasm").assert_status(2);
}

#[test]
fn an_xor_masked_copy_is_traced_to_its_recipient() {
    let directory = create_directory();
    directory.write("list", "ann\nbob\ncyd\n");
    directory
        .run("stamp linked.wasm -k key --move-data --recipients list --out-dir out --ledger ledger")
        .assert_status(0);
    let copy = directory.read(&format!("out/{}", directory.list_files("out")[1]));
    directory.write("dump", Vec::from_iter(copy.iter().map(|byte| byte ^ 0x5c)));

    let trace = directory.run("trace dump --ledger ledger -K key.pub --json").assert_status(0).parse_json();
    let [only_match] = &trace["matches"].as_array().unwrap()[..] else { panic!("{trace}") };
    assert_eq!(only_match["message"], "bob");
}

#[test]
fn a_module_without_relocations_is_rejected_with_advice_for_its_toolchain() {
    let directory = TestDirectory::new();
    directory.write("go.wasm", [SAMPLE, b"\0\x0b\x0ago:buildid"].concat());
    for (input, snapshot) in [("in.wasm", "data_without_relocations"), ("go.wasm", "data_unsupported_toolchain")] {
        directory.run(&format!("embed {input} -k key -m a --move-data -o marked.wasm")).assert_rejected(snapshot);
        assert!(!directory.path("marked.wasm").exists());
    }
}
