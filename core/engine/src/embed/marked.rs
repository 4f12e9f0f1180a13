//! The results of embedding and of the capacity check.

use super::diagnostics::Limitation;
use super::plan::Plan;
use crate::detect::Detection;
use crate::format::Mark;

/// A marked module that has passed validation, the checker and the detector.
#[derive(Debug)]
pub struct MarkedModule {
    /// The binary.
    pub module: Vec<u8>,
    /// The embedded mark.
    pub mark: Mark,
    /// The result of verifying `mark` in `module`.
    pub detection: Detection,
    /// The number of defined functions.
    pub function_count: usize,
    /// The number of changed functions.
    pub changed_function_count: usize,
    /// The estimated growth of the Brotli-compressed size.
    pub estimated_growth_bytes: usize,
    /// What limited the mark.
    pub limitations: Vec<Limitation>,
    pub(super) plan: Plan,
}

/// The result of a successful capacity check, which applies to every copy of a release.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CapacityCheck {
    /// The estimated evidence in the code of a copy.
    pub evidence_bits: f64,
    /// What limits the marks.
    pub limitations: Vec<Limitation>,
}
