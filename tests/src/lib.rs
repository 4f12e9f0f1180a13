//! Fixtures for the integration tests and the benchmarks. Every function panics on failure.

pub mod extreme_modules;
pub mod false_positives;
mod marking;
mod modules;
mod tools;
pub mod weak_marks;

use std::path::{Path, PathBuf};

pub use marking::{create_message, embed_message, mix_functions};
pub use modules::{get_corpus_path, list_corpus_names, read_corpus_module, read_named_module, read_sample};
pub use tools::{
    create_node_command, create_python_command, measure_brotli_size, run_command, run_wasm_merge, run_wasm_opt,
};
use wasmtint_core::SecretKey;

/// The root of the checkout.
pub fn get_project_directory() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is inside the workspace")
}

/// The directory of external test sets beside the checkout, if it exists.
pub fn find_shared_directory() -> Option<PathBuf> {
    Some(get_project_directory().join("../shared")).filter(|directory| directory.is_dir())
}

/// Derives a deterministic key from `index`.
pub fn create_test_key(index: u8) -> SecretKey {
    SecretKey::from_seed(&[index; 32])
}
