//! Runs the external programs that `tests/setup` installs.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::get_project_directory;

/// Runs `command`, which must succeed, and returns its standard output.
pub fn run_command(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}. Run tests/setup"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

/// A command that runs `script`, a path from the root of the checkout, in Node.
pub fn create_node_command(script: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(get_project_directory().join(script));
    command
}

/// A command that runs `script`, a path from the root of the checkout, in the Python that has wasmtime.
pub fn create_python_command(script: &str) -> Command {
    let mut command = Command::new(get_project_directory().join(".tools/venv/bin/python"));
    command.arg("-B").arg(get_project_directory().join(script));
    command
}

/// Runs a Binaryen tool in a directory that contains `inputs`. `BINARYEN_BIN` may name a directory of native tools.
fn run_binaryen(tool: &str, inputs: &[(&str, &[u8])], args: &[&str]) -> Vec<u8> {
    let mut command = match env::var_os("BINARYEN_BIN") {
        Some(directory) => Command::new(std::path::absolute(Path::new(&directory).join(tool)).unwrap()),
        None => create_node_command(&format!("tests/node_modules/binaryen/bin/{tool}")),
    };
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in inputs {
        fs::write(directory.path().join(name), bytes).unwrap();
    }
    run_command(
        command
            .current_dir(&directory)
            .args(wasmtint_core::wasm_opt::feature_flags())
            .args(args)
            .args(["-o", "out.wasm"]),
    );
    fs::read(directory.path().join("out.wasm")).unwrap()
}

/// Runs `wasm-opt` with `args` on `module`.
pub fn run_wasm_opt(module: &[u8], args: &[&str]) -> Vec<u8> {
    run_binaryen("wasm-opt", &[("in.wasm", module)], &[&["in.wasm"], args].concat())
}

/// Merges the code, memories and exports of two modules.
pub fn run_wasm_merge(first: &[u8], second: &[u8]) -> Vec<u8> {
    let args = ["first.wasm", "first", "second.wasm", "second", "--rename-export-conflicts"];
    run_binaryen("wasm-merge", &[("first.wasm", first), ("second.wasm", second)], &args)
}

/// The size of `bytes` under brotli at quality 11, with the largest standard window, like `brotli -q 11`.
pub fn measure_brotli_size(bytes: &[u8]) -> usize {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    run_command(create_node_command("tests/src/brotli-size.mjs").arg(file.path())).trim().parse().unwrap()
}
