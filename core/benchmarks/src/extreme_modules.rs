//! `extreme-modules DIRECTORY` writes modules at the implementation limits of engines, for the speed benchmark.

use std::fs;
use std::path::Path;

use wasmtint_tests::extreme_modules::{MAX_BODY_BYTES, generate_all, repeat_functions};
use wasmtint_tests::read_corpus_module;

pub fn run(arguments: &[&str]) -> anyhow::Result<()> {
    let [output_directory] = arguments else { anyhow::bail!("usage: extreme-modules DIRECTORY") };
    let large_module = ("duckdb 14 times", repeat_functions(&read_corpus_module("duckdb"), 14)?);
    for (name, module) in generate_all(MAX_BODY_BYTES).into_iter().chain([large_module]) {
        fs::write(Path::new(output_directory).join(format!("{name}.wasm")), module)?;
    }
    Ok(())
}
