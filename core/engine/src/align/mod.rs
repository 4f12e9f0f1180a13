//! Binary diffing of a suspect against its original, for non-blind detection and for measuring shared code.
//!
//! | Step | Method | Module |
//! |---|---|---|
//! | Tokenize each function | Context hashes of the accesses to locals | `summary` |
//! | Retrieve candidate functions | Fingerprints, then an inverted index of sampled n-grams | `ngram_index` |
//! | Align two functions | Patience diff, with move detection | `diff` |
//! | Match the remaining functions | Propagation along the call graph | `function_matching` |
//! | Map webs and locals | Boyer-Moore majority vote | `function_mapping`, `coloring_sites` |
//! | Match statements and operands | Nearest-neighbor search around the aligned position | `order_sites` |
//! | Match unoptimized builds | Set containment of constant bigrams | `constant_matching` |
//!
//! No step uses a key or a mark. Under the null hypothesis, the aligned observations therefore remain independent of
//! the signature, and the e-value remains valid.
//!
//! A *function index* here is an index into [`Module::functions`], which excludes imports.

mod alignment;
mod coloring_sites;
mod comparison;
mod constant_matching;
mod diff;
mod function_mapping;
mod function_matching;
mod indexed_suspect;
mod ngram_index;
mod order_sites;
mod original;
mod summary;

pub use alignment::{Alignment, ConstraintEdge};
pub use comparison::{Comparison, FunctionLabel, FunctionMatch};
pub use indexed_suspect::IndexedSuspect;
pub use original::Original;

use crate::module::{Module, ModuleError};

/// One of the two compared modules is invalid.
#[derive(Debug, thiserror::Error)]
pub enum AlignError {
    /// The original is invalid.
    #[error(transparent)]
    Original(ModuleError),
    /// The suspect is invalid.
    #[error(transparent)]
    Suspect(ModuleError),
}

/// Matches the functions of the module `original` in the module `suspect`. No key is needed.
///
/// `wasmtint_core::examine::compare` also accepts containers, and can exclude library code.
pub fn compare_modules(original: &[u8], suspect: &[u8]) -> Result<Comparison, AlignError> {
    let original = Original::parse(original).map_err(AlignError::Original)?;
    let suspect = Module::parse(suspect).map_err(AlignError::Suspect)?;
    let suspect = IndexedSuspect::new(&suspect).map_err(AlignError::Suspect)?;
    Ok(original.match_functions(&suspect).map_err(AlignError::Original)?.to_comparison(&[]))
}
