//! Property: in a running copy, every static has the alignment and contents that its source code declares.

use rayon::prelude::*;
use wasmtint_engine::data::LinkedModule;
use wasmtint_tests::{create_message, create_test_key};

use crate::generator::{Program, instantiate_modules};

const COPIES_PER_PROGRAM: usize = 4;

#[test]
fn statics_keep_their_declared_alignment() {
    let configurations = [
        ("wasm32-unknown-unknown", "0"),
        ("wasm32-unknown-unknown", "3"),
        ("wasm32-unknown-unknown", "z"),
        ("wasm32-wasip1", "0"),
        ("wasm32-wasip1", "1"),
        ("wasm32-wasip1", "2"),
    ];
    configurations.into_par_iter().enumerate().for_each(|(seed, (target, opt_level))| {
        let (program, key) = (Program::generate(seed as u64), create_test_key(seed as u8));
        let flags = format!("--target={target} -Copt-level={opt_level} -Clink-arg=--emit-relocs");
        let context = format!("seed {seed}, {flags}");
        let original = program.compile(&flags);
        let linked = LinkedModule::analyze(&original, &key).unwrap_or_else(|error| panic!("{context}: {error}"));
        let permute =
            |recipient: usize| linked.permute_data(&key.sign(&create_message(&recipient.to_string()))).unwrap().module;
        let copies: Vec<_> = (0..COPIES_PER_PROGRAM).map(permute).collect();
        let modules: Vec<&[u8]> = [&original].into_iter().chain(&copies).map(Vec::as_slice).collect();

        let instances = instantiate_modules(&modules, false);
        let original_addresses = instances[0].assert_statics(&program, &context);
        for copy in &instances[1..] {
            let addresses = copy.assert_statics(&program, &context);
            let is_aligned_and_moved =
                |&index: &usize| program.statics[index].alignment > 1 && addresses[index] != original_addresses[index];
            let moved_count = (0..addresses.len()).filter(is_aligned_and_moved).count();
            assert!(moved_count >= 10, "{context}: only {moved_count} aligned statics moved");
        }
    });
}
