//! The exports of `wasmtint/tools`: the stress transformations, the classic QP scheme and the assembler.

#[cfg(target_arch = "wasm32")]
use wasm_bindgen::prelude::wasm_bindgen;
use wasmtint_core::classic::{self, Scheme};
use wasmtint_core::input;
use wasmtint_core::stress::Transformation;

use crate::{Result, to_json};

/// Converts a module from the text format to the binary format.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn assemble(text: Vec<u8>) -> Result<Vec<u8>> {
    Ok(input::find_single_module(text)?.into_owned())
}

/// Applies the stress transformation with the name `transformation` to `module`.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn transform(module: &[u8], transformation: &str, seed: u32) -> Result<Vec<u8>> {
    Ok(serde_json::from_value::<Transformation>(transformation.into())?.apply(module, seed.into())?)
}

/// Fills the capacity of the QP scheme in `module` with pseudorandom bits from `seed`.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn embed_qp(module: &[u8], seed: u32) -> Result<Vec<u8>> {
    Ok(classic::embed(module, Scheme::Qp, classic::seeded_bits(seed.into()))?.module)
}

/// Compares the bits that QP extracts from `suspect` with those that [`embed_qp`] embeds for `seed`.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn score_qp(suspect: &[u8], original: &[u8], seed: u32) -> Result<String> {
    to_json(&classic::score(suspect, original, Scheme::Qp, seed.into())?)
}

/// Whether `binary` is a component and not a core module.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn is_component(binary: &[u8]) -> bool {
    wasmtint_core::is_component(binary)
}

/// Returns the Binaryen features that `wasmtint stress` enables, as JSON.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn get_wasm_opt_features() -> Result<String> {
    to_json(&wasmtint_core::wasm_opt::FEATURES)
}

/// The clock that wasm-mutate's e-graph library links to. It is constant, so only the size limits end a saturation.
#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn now() -> f64 {
    0.0
}
