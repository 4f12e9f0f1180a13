//! The errors of embedding.

use super::diagnostics::{EvidenceLimit, Limitation, Suggestion};
use crate::carrier::section_order::SectionOrderError;
use crate::check::CheckError;
use crate::debug_info::DebugError;
use crate::evidence::DETECTION_THRESHOLD_BITS;
use crate::module::ModuleError;
use crate::permutation::ReorderError;

/// The reason why a module was not marked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EmbedError {
    /// The input is not a valid module.
    #[error(transparent)]
    Module(#[from] ModuleError),
    /// Embedding would invalidate a signature or debug data.
    #[error(transparent)]
    Debug(#[from] DebugError),
    /// The exports or functions cannot be permuted.
    #[error(transparent)]
    Reorder(#[from] ReorderError),
    /// The options combine the `functions` carrier with excluded functions.
    #[error("the `functions` carrier renumbers calls in every function, but the profile excludes {0} of them")]
    ExcludedFunctionsRenumbered(usize),
    /// A numeric option is negative or NaN.
    #[error("{name} must be a non-negative number, but is {value}")]
    InvalidOption {
        /// The field of [`EmbedOptions`](super::EmbedOptions).
        name: &'static str,
        /// Its value.
        value: f64,
    },
    /// The module already contains a mark of the same key.
    #[error("the module already contains a mark of this key, whose remains could implicate its recipient")]
    AlreadyMarked,
    /// The detected evidence is below the minimum, or too little of it is expected to survive optimization.
    #[error("insufficient evidence, limited by {cause}: {}", format_deficit(*evidence_bits, *required_bits, *post_optimization_bits))]
    #[non_exhaustive]
    InsufficientEvidence {
        /// The detected evidence, in bits.
        evidence_bits: f64,
        /// The minimum evidence.
        required_bits: f64,
        /// If the evidence reaches the minimum: a lower estimate of the evidence after `wasm-opt -O3`.
        post_optimization_bits: Option<f64>,
        /// The reason.
        cause: EvidenceLimit,
        /// The constraints that applied.
        limitations: Vec<Limitation>,
        /// Option changes that succeeded in a trial, best first.
        suggestions: Vec<Suggestion>,
    },
    /// The message cannot be extracted from the output.
    #[error("the message has {message_bytes} bytes, but the module's payload capacity is {max_message_bytes} bytes")]
    #[non_exhaustive]
    MessageTooLong {
        /// The length of the message.
        message_bytes: usize,
        /// A length that succeeded in a trial, or 0 if none did.
        max_message_bytes: usize,
        /// The constraints that applied.
        limitations: Vec<Limitation>,
        /// Option changes that succeeded in a trial, best first.
        suggestions: Vec<Suggestion>,
    },
    /// The checker rejected a change.
    #[error("internal error: the checker rejected a change: {0}")]
    CheckFailed(#[from] CheckError),
    /// The output fails validation.
    #[error("internal error: the output fails validation")]
    InvalidOutput(#[source] ModuleError),
}

fn format_deficit(evidence_bits: f64, required_bits: f64, post_optimization_bits: Option<f64>) -> String {
    match post_optimization_bits {
        None => format!("the mark has {evidence_bits:.1} bits, but {required_bits} are required"),
        Some(remaining_bits) => format!(
            "the mark has {evidence_bits:.0} bits, but as few as {remaining_bits} may remain after wasm-opt -O3, and \
             detection requires {DETECTION_THRESHOLD_BITS}"
        ),
    }
}

impl From<SectionOrderError> for EmbedError {
    fn from(error: SectionOrderError) -> Self {
        match error {
            SectionOrderError::Permutation(error) => error.into(),
            SectionOrderError::Verification(error) => error.into(),
        }
    }
}
