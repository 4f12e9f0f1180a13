//! Differential tests: a marked module must behave exactly like the original in real engines.

mod clients;
mod engine;
mod programs;
mod script;
mod smith;
mod smith_config;
mod spec;
mod transformation;
mod traps;
mod unfold;

use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

/// Prints a line that the test harness does not capture.
fn print_progress(line: &str) {
    writeln!(std::io::stderr(), "{line}").unwrap();
}

/// The seeds of generated modules: the first `count`, or the range `FROM..TO` in `WASMTINT_SEEDS`.
fn get_seeds(count: u64) -> Range<u64> {
    let Ok(range) = std::env::var("WASMTINT_SEEDS") else { return 0..count };
    let (from, to) = range.split_once("..").expect("WASMTINT_SEEDS has the form FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

/// The files with `extension` under `../shared/{directory}`, sorted. A test that calls this is `#[ignore]`d, so
/// that it counts as skipped where that directory is absent.
fn list_shared_files(directory: &str, extension: &str) -> Vec<PathBuf> {
    let root = wasmtint_tests::get_project_directory().join("../shared").join(directory);
    assert!(root.is_dir(), "../shared/{directory} does not exist");
    let (mut pending, mut files) = (vec![root], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|actual| actual == extension) {
            files.push(path);
        }
    }
    files.sort();
    files
}
