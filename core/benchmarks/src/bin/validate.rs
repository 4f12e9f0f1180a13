//! The baseline of the speed benchmark: reads a file and validates it on one thread, as `wasm-tools validate` does.

use anyhow::Context;
use wasmparser::Validator;
use wasmtint_engine::module::FEATURES;

fn main() -> anyhow::Result<()> {
    let path = std::env::args().nth(1).context("usage: validate FILE.wasm")?;
    Validator::new_with_features(FEATURES).validate_all(&std::fs::read(path)?)?;
    Ok(())
}
