//! The selection of sites for a mark.

use crate::format::{BucketCutoffs, PayloadClass};

/// Which sites a mark uses, and how they are divided between signature and payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Plan {
    /// The number of selected priority buckets of each channel.
    pub bucket_cutoffs: BucketCutoffs,
    pub payload_class: PayloadClass,
}
