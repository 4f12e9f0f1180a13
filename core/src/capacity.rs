//! A module's capacity, with the engine's diagnostics worded for users.

use std::ops::Deref;

use serde::Serialize;
use wasmtint_engine::embed::{CapacityEstimate, estimate_capacity};

use crate::remedy::{Remedy, build_rejection_remedies, build_remedies, format_notes};
use crate::{EmbedError, EmbedOptions, SecretKey};

/// The capacity of a module's code. It dereferences to the measured values.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Capacity {
    #[serde(flatten)]
    estimate: CapacityEstimate,
    /// One note for each limitation of the mark.
    pub notes: Vec<String>,
    /// The changes that remove those limitations or, if copy marks are rejected, that make them succeed.
    pub remedies: Vec<Remedy>,
}

impl Deref for Capacity {
    type Target = CapacityEstimate;

    fn deref(&self) -> &CapacityEstimate {
        &self.estimate
    }
}

/// Validates `module` and measures its capacity under the default options.
///
/// # Errors
///
/// Returns an error if `module` is invalid or signed.
pub fn measure_capacity(module: &[u8]) -> Result<Capacity, EmbedError> {
    measure_capacity_with(module, &EmbedOptions::default(), None)
}

/// Measures the capacity under `options`. With a `key`, the result for copy marks is exactly that of embedding.
///
/// # Errors
///
/// Returns the errors of [`Embedder::new`](crate::Embedder::new).
pub fn measure_capacity_with(
    module: &[u8],
    options: &EmbedOptions,
    key: Option<&SecretKey>,
) -> Result<Capacity, EmbedError> {
    let estimate = estimate_capacity(module, options, key)?;
    let remedies = match &estimate.suggestions {
        Some(suggestions) => build_rejection_remedies(&estimate.limitations, suggestions),
        None => build_remedies(&estimate.limitations),
    };
    Ok(Capacity { notes: format_notes(&estimate.limitations), remedies, estimate })
}
