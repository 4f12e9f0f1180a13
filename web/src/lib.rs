//! The wasm-bindgen exports that the npm package calls.
//!
//! Results cross the boundary as JSON. [`declarations`] generates their TypeScript types.

#![deny(missing_docs)]

#[cfg(feature = "declarations")]
pub mod declarations;
#[cfg(feature = "engine")]
pub mod detection;
#[cfg(feature = "engine")]
pub mod marking;
#[cfg(feature = "engine")]
pub mod tools;

/// An error as the JSON array `[message, remedies]`. It is thrown to JavaScript as a string.
pub struct SerializedError(pub String);

impl<E: std::error::Error + 'static> From<E> for SerializedError {
    fn from(error: E) -> Self {
        let sentences: Vec<_> =
            std::iter::once(error.to_string()).chain(wasmtint_core::remedy::notes_of(&error)).collect();
        Self(serde_json::json!([sentences.join(". "), wasmtint_core::remedies_of(&error)]).to_string())
    }
}

#[cfg(target_arch = "wasm32")]
impl From<SerializedError> for wasm_bindgen::JsValue {
    fn from(error: SerializedError) -> Self {
        error.0.into()
    }
}

/// The result of an exported function.
pub type Result<T> = std::result::Result<T, SerializedError>;

#[cfg(feature = "engine")]
fn to_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}
