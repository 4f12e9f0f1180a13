//! Robustness testing: applies common transformations to a marked module, and measures the evidence that remains.

mod mutation;
mod renumber_locals;
mod test_run;
mod transformation;

pub use test_run::{StressMeasurement, StressResult, StressRow, StressTest, WasmOpt};
pub use transformation::{Transformation, drop_functions, mutate};
use wasmtint_engine::module::ModuleError;

/// An error in applying a transformation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StressError {
    /// The input is not a valid module.
    #[error(transparent)]
    Module(#[from] ModuleError),
    /// The module is valid, but the tool that implements the transformation does not support it.
    #[error("{tool} cannot handle this module: {}", reason.escape_debug())]
    Unsupported {
        /// The name of the tool.
        tool: &'static str,
        /// The tool's error message.
        reason: String,
    },
}

#[doc(hidden)]
impl From<wasmparser::Error> for StressError {
    fn from(error: wasmparser::Error) -> Self {
        Self::Module(error.into())
    }
}
