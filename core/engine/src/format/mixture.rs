//! The frozen components and prior weights of the mixture e-value. `docs/format-evidence.md` is the specification.
//!
//! Under the null hypothesis, each observation agrees with the signature's bit with probability 1/2, independently. The
//! likelihood ratio for an alternative with agreement probability `q` has a factor `2q` for each agreement and
//! `2(1 - q)` for each disagreement. Its mean under the null is 1, so it is an e-value, and so is any mixture (weighted
//! average) of such ratios. By Markov's inequality, an e-value reaches 2^b with probability at most 2^-b.
//!
//! A component that is selected after seeing the observations is multiplied by its prior weight, which makes it a lower
//! bound of the mixture. The selection method is therefore not part of the format.

use super::{Hazards, PRIORITY_BUCKET_COUNT, PayloadWidth};

/// The evidence, in bits, at which a mark is reported as found. The false-positive probability is at most 2^-32.
pub const DETECTION_THRESHOLD_BITS: f64 = 32.0;

/// The agreement probabilities of the alternative hypotheses.
pub(crate) const AGREEMENT_PROBABILITIES: [f64; 8] = [0.55, 0.61, 0.68, 0.76, 0.84, 0.91, 0.96, 0.995];

/// The agreement probability of sites that differ from the original. Nearly all of them were flipped by the embedder,
/// whereas an unchanged site may have been flipped back. If a channel has such sites, each of its components gets a
/// variant that uses this probability for them.
pub(crate) const CHANGED_AGREEMENT_PROBABILITY: f64 = 0.98;

/// The payload widths with their prior weights. Each width's signature sites are a superset of the previous width's.
pub(crate) const WIDTH_PRIORS: [(PayloadWidth, f64); 3] =
    [(PayloadWidth::Wide, 0.625), (PayloadWidth::Narrow, 0.25), (PayloadWidth::Absent, 0.125)];

/// The prior weight of each maximum hazard class. If debug information made the embedder skip the higher classes, their
/// sites would only dilute the evidence.
pub(crate) const HAZARD_CLASS_PRIORS: [f64; Hazards::CLASS_COUNT] = [0.0625, 0.125, 0.1875, 0.625];

/// The prior weight of the hypothesis that every function is marked. The hidden Markov models divide the remainder.
pub(crate) const WHOLE_MODULE_PRIOR: f64 = 0.75;

/// The prior weights of a mark in the code only, in code and data, and in the data only. They apply if the data has
/// sites.
pub(crate) const CODE_AND_DATA_PRIORS: [f64; 3] = [0.75, 0.125, 0.125];

/// The maximum number of decoded messages that an extraction verifies, and the factor of its Bonferroni correction.
pub const MAX_EXTRACTION_CANDIDATES: usize = 4;

/// The transition model of a two-state hidden Markov model over the functions in module order. The hidden state is
/// whether a function is marked. An unmarked function has a likelihood ratio of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransitionModel {
    /// Whole modules were merged, so about one transition is expected.
    MergedModules,
    /// Marked and unmarked functions form contiguous blocks.
    Blocks,
    /// Each function is marked independently, with probability 1/4.
    Interleaved,
    /// A few functions are unmarked, such as those that a profile excludes.
    MostlyMarked,
}

/// The transition probabilities of a [`TransitionModel`].
#[derive(Clone, Copy, Debug)]
pub struct Transitions {
    /// The probability that a marked function follows an unmarked one.
    pub to_marked: f64,
    /// The probability that an unmarked function follows a marked one.
    pub to_unmarked: f64,
}

impl TransitionModel {
    /// All models. Their prior weights are equal.
    pub const ALL: [Self; 4] = [Self::MergedModules, Self::Blocks, Self::Interleaved, Self::MostlyMarked];

    /// The transition probabilities for a sequence of `function_count` functions with observations.
    pub(crate) fn transitions(self, function_count: usize) -> Transitions {
        let [to_marked, to_unmarked] = match self {
            Self::MergedModules => [1.0 / (function_count + 2) as f64; 2],
            Self::Blocks => [1.0 / 32.0; 2],
            Self::Interleaved => [0.25, 0.75],
            Self::MostlyMarked => [0.875, 0.125],
        };
        Transitions { to_marked, to_unmarked }
    }
}

/// Lists the bucket cutoffs of a channel's mixture components in ascending order, from the number of observations in
/// each priority bucket. Each cutoff covers at least 8 observations, and at most 15/16 of those of the next cutoff.
pub(crate) fn list_bucket_cutoffs(bucket_sizes: &[f64; PRIORITY_BUCKET_COUNT]) -> Vec<usize> {
    let mut cumulative_size: f64 = bucket_sizes.iter().sum();
    let mut max_size = cumulative_size;
    let mut cutoffs = Vec::new();
    for (bucket, &bucket_size) in bucket_sizes.iter().enumerate().rev() {
        if cumulative_size < 8.0 {
            break;
        }
        if bucket_size > 0.0 && cumulative_size <= max_size {
            cutoffs.push(bucket + 1);
            max_size = cumulative_size * 15.0 / 16.0;
        }
        cumulative_size -= bucket_size;
    }
    cutoffs.reverse();
    cutoffs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_prior_sums_to_one() {
        for prior in [&WIDTH_PRIORS.map(|(_, weight)| weight)[..], &HAZARD_CLASS_PRIORS, &CODE_AND_DATA_PRIORS] {
            assert_eq!(prior.iter().sum::<f64>(), 1.0);
        }
    }

    #[test]
    fn cutoffs_are_spaced_geometrically_and_cover_at_least_eight_observations() {
        let mut bucket_sizes = [0.0; PRIORITY_BUCKET_COUNT];
        bucket_sizes[10..15].copy_from_slice(&[7.0, 1.0, 88.0, 3.0, 1.0]);
        assert_eq!(list_bucket_cutoffs(&bucket_sizes), [12, 15]);
        bucket_sizes[14] = 7.0;
        assert_eq!(list_bucket_cutoffs(&bucket_sizes), [12, 14, 15]);
        assert!(list_bucket_cutoffs(&[0.0; PRIORITY_BUCKET_COUNT]).is_empty());
    }
}
