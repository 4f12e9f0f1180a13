//! Embeds a mark in a module's code.
//!
//! 1. `estimate` models the evidence and the compressed size growth of each priority bucket of sites.
//! 2. `budget` selects buckets greedily, within the growth budget.
//! 3. `rewrite` sets the selected sites to their target bits, and validates and checks each changed function.
//! 4. `attempt` runs the detector on the result, and compares its evidence with the minimum.
//! 5. If that fails, `advisor` searches for option changes with which it succeeds.

mod advisor;
mod analysis_cache;
mod attempt;
mod budget;
#[cfg(feature = "randomize")]
mod calibration;
mod capacity;
mod diagnostics;
mod embedder;
mod error;
mod estimate;
mod marked;
mod options;
mod plan;
mod policy;
#[cfg(feature = "randomize")]
mod randomize;
mod rewrite;
mod selection;
mod tuning;
mod verification_cache;

#[cfg(feature = "randomize")]
pub use calibration::{ChannelSample, sample_channel};
pub use capacity::{Acceptance, CapacityEstimate, estimate_capacity};
pub use diagnostics::{EvidenceLimit, Limitation, OptionChange, Suggestion};
pub use embedder::{Embedder, embed};
pub use error::EmbedError;
pub use marked::{CapacityCheck, MarkedModule};
pub use options::EmbedOptions;
#[cfg(feature = "randomize")]
pub use randomize::{RandomizedModule, copy_site_bits, randomize_sites, randomize_sites_with};
