//! The published graph-coloring watermark schemes QP, QPS and QPI, as a baseline for comparison. Marking and detection
//! do not use them.

mod dimacs;
mod error;
mod graph;
mod host;
mod register_allocation;
mod scheme;
#[cfg(test)]
mod tests;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde::Serialize;

pub use dimacs::DimacsError;
pub use error::ClassicError;
pub use host::{AmbiguityResult, BitString, EmbedResult, ExtractResult, Host, find_qp_ambiguity};
pub use register_allocation::{MarkedModule, embed, score};
pub use scheme::Scheme;

/// Returns an infinite pseudorandom bit stream that is determined by `seed`.
pub fn seeded_bits(seed: u64) -> impl Iterator<Item = bool> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    std::iter::repeat_with(move || rng.next_u32() & 1 == 1)
}

/// A comparison of the bits decoded from a suspect with the bits that were embedded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Score {
    /// The number of bits that were decoded correctly.
    #[serde(rename = "right")]
    pub correct_count: usize,
    /// The number of bits that were decoded as the opposite value.
    #[serde(rename = "wrong")]
    pub error_count: usize,
    /// The number of bits for which the coloring is consistent with both values, or with neither.
    #[serde(rename = "undecided")]
    pub erasure_count: usize,
    /// The expected fraction of correct bits if erasures are guessed. An unmarked module scores 0.5.
    #[serde(rename = "share_right")]
    pub accuracy: f64,
}

impl Score {
    fn new(correct_count: usize, error_count: usize, erasure_count: usize) -> Self {
        let accuracy = match correct_count + error_count + erasure_count {
            0 => 0.5,
            bit_count => (correct_count as f64 + erasure_count as f64 / 2.0) / bit_count as f64,
        };
        Self { correct_count, error_count, erasure_count, accuracy }
    }
}
