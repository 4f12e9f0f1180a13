//! Runs workloads on corpus modules through their own JavaScript clients.

use std::fs;

use wasmtint_core::Carrier;
use wasmtint_core::stress::Transformation;
use wasmtint_tests::{create_node_command, read_corpus_module, read_sample, run_command};

use crate::transformation::{ChangeCounter, Rewrite};

const REWRITES: [Rewrite; 4] = [
    Rewrite::Embed(&Carrier::DEFAULT),
    Rewrite::Randomize(&Carrier::ALL, 1),
    Rewrite::Embed(&Carrier::ALL),
    Rewrite::Randomize(&Carrier::DEFAULT, 2),
];

fn run_client(client: &str, module: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, module).unwrap();
    run_command(create_node_command("tests/behaviour/clients/run.mjs").arg(client).arg(file.path()))
}

fn assert_same_output(client: &str, module: &[u8], rewrites: &[Rewrite]) {
    let expected = run_client(client, module);
    assert!(expected.lines().count() >= 4, "the client printed fewer than 4 results:\n{expected}");
    for rewrite in rewrites {
        let mut counter = ChangeCounter::default();
        let rewritten = rewrite.apply(module, &mut counter).unwrap();
        assert_eq!(run_client(client, &rewritten), expected, "after {rewrite:?}");
        counter.print_counts(&format!("{client} after {rewrite:?}"));
        counter.assert_some_changed();
    }
}

#[test]
fn sqlite_output_is_unchanged() {
    assert_same_output("sqlite", &read_corpus_module("sqlite"), &REWRITES);
}

#[test]
fn lua_output_is_unchanged() {
    assert_same_output("lua", &read_corpus_module("lua"), &REWRITES);
}

#[test]
fn png_output_is_unchanged() {
    assert_same_output("png", &read_corpus_module("png"), &REWRITES);
}

#[test]
fn resvg_output_is_unchanged() {
    assert_same_output("resvg", &read_corpus_module("resvg"), &REWRITES);
}

#[test]
fn esbuild_output_is_unchanged() {
    assert_same_output("esbuild", &read_corpus_module("esbuild"), &REWRITES[..2]);
}

#[test]
fn lz4_output_is_unchanged() {
    assert_same_output("lz4", &read_corpus_module("lz4"), &[Rewrite::EmbedWithoutThreshold, REWRITES[1], REWRITES[3]]);
}

#[test]
fn gofmt_output_is_unchanged() {
    assert_same_output("gofmt", &read_corpus_module("gofmt"), &REWRITES);
}

#[test]
fn dart_output_is_unchanged() {
    // Its source map would prevent most reordering.
    let module = Transformation::Strip.apply(&read_corpus_module("dart"), 0).unwrap();
    assert_same_output("dart", &module, &REWRITES[..2]);
}

#[test]
fn sample_output_is_unchanged() {
    assert_same_output("sample", &read_sample(), &REWRITES);
}
