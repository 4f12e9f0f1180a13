//! The errors of parsing and validating a module.

/// The input is not a valid WebAssembly module or component.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModuleError {
    /// The input does not start with the magic number.
    #[error("the input is not WebAssembly: the magic number \\0asm is missing. Pass a .wasm or .wat file")]
    NotWasm,
    /// The input ends inside a section. The value is its length in bytes.
    #[error("the module is truncated: the input ends at offset {0}, inside a section. Copy or build the module again")]
    Truncated(usize),
    /// Decoding or validation failed. The message contains the reason and the offset, with control characters escaped.
    #[error("the module is not valid WebAssembly: {0}. Rebuild the module, or inspect it with `wasm-tools validate`")]
    Invalid(String),
    /// The input is larger than `MAX_MODULE_BYTES`.
    #[error("the module is larger than 1 GiB, the limit of web engines. Split it into smaller modules")]
    TooLarge,
}

#[doc(hidden)]
impl From<wasmparser::Error> for ModuleError {
    fn from(error: wasmparser::Error) -> Self {
        Self::Invalid(error.to_string().escape_debug().to_string())
    }
}
