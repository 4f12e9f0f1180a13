//! Errors of the classic schemes.

use wasmtint_engine::align::AlignError;
use wasmtint_engine::module::ModuleError;

use super::{DimacsError, Scheme};
use crate::input::InputError;

/// An error in applying a classic scheme.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClassicError {
    /// The input is not a valid module.
    #[error(transparent)]
    Module(#[from] ModuleError),
    /// The suspect or the original is not a valid module.
    #[error(transparent)]
    Alignment(#[from] AlignError),
    /// The file does not contain exactly one module.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The graph or coloring is malformed.
    #[error(transparent)]
    Dimacs(#[from] DimacsError),
    /// The file is neither a DIMACS graph nor a module.
    #[error("as a graph: {graph_error}. As a module: {module_error}")]
    UnknownFormat {
        /// The error from parsing a graph.
        graph_error: DimacsError,
        /// The error from searching for a module.
        module_error: InputError,
    },
    /// The message is longer than the capacity of the host.
    #[error("{scheme} has capacity for only {capacity} of {bit_count} bits in this input. Use a shorter message")]
    InsufficientCapacity {
        /// The selected scheme.
        scheme: Scheme,
        /// The number of bits that fit.
        capacity: usize,
        /// The number of bits requested.
        bit_count: usize,
    },
    /// The input is an object file, whose relocation offsets would become invalid.
    #[error("the input is an object file, whose relocations would break. Link it first")]
    Relocatable,
    /// The added locals make a function exceed an engine limit.
    #[error("the marked module would exceed an engine limit ({0}). Embed fewer bits, or use another scheme")]
    EngineLimit(String),
}

#[doc(hidden)]
impl From<wasmparser::Error> for ClassicError {
    fn from(error: wasmparser::Error) -> Self {
        Self::Module(error.into())
    }
}
