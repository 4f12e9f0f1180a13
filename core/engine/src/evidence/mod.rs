//! Hypothesis testing with e-values. This module sees only [`Site`](crate::format::Site)s, and knows nothing of Wasm.
//!
//! The null hypothesis is that the module was produced without knowledge of the mark's signature, so each observation
//! agrees with the signature's bit with probability 1/2, independently. The test statistic is a mixture of likelihood
//! ratios, which is an e-value: its mean under the null is at most 1. By Markov's inequality, it reaches 2^b with
//! probability at most 2^-b. Multiple testing is handled by (weighted) Bonferroni corrections.
//!
//! | Step | Module |
//! |---|---|
//! | Deduplicate the sites by ID | `site_table`, `incremental` |
//! | Apply the layout key | `keyed_observations` |
//! | Compare each observation with its target bit | `trials` |
//! | Mix over cutoffs and agreement probabilities | `channel_mixture` |
//! | Mix over which functions are marked (forward-backward) | `hmm` |
//! | Select the components to evaluate | `model_selection` |
//! | Test for any mark of a key, and decode its message | `pilots`, `extraction` |
//! | Shortlist the marks of a long ledger | `prefilter`, `batch_scorer` |
//!
//! The components and their prior weights are frozen in [`crate::format::mixture`]. This module only selects among
//! them, so its heuristics may be retuned without affecting validity.

mod batch_scorer;
mod channel_mixture;
mod e_value;
mod extraction;
mod hmm;
mod incremental;
mod keyed_observations;
mod model_selection;
mod pilots;
mod prefilter;
mod site_table;
mod trials;

pub use e_value::LogEValue;
pub use incremental::{SiteEditScript, SiteTableUpdate};
pub use keyed_observations::{KeyedObservations, Verification};
pub use site_table::{SiteEntry, SiteTable};

pub use crate::format::mixture::DETECTION_THRESHOLD_BITS;
