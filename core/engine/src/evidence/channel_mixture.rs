//! The mixture e-value of one channel: a weighted average of Bernoulli likelihood ratios, over bucket cutoffs and
//! agreement probabilities, plus a null component for an unused channel.

use std::sync::LazyLock;

use libm::{exp2, floor, log2};

use super::trials::{BucketCounts, ObservationSubset, PerOutcome, TrialHistogram};
use crate::format::mixture::{AGREEMENT_PROBABILITIES, CHANGED_AGREEMENT_PROBABILITY, list_bucket_cutoffs};
use crate::format::{Channel, PRIORITY_BUCKET_COUNT};

/// Components this many bits below the largest are omitted from the sum, which can only lower the e-value.
const NEGLIGIBLE_BITS: f64 = 16.0;

/// Log-likelihood ratios are rounded down to multiples of 2^-30, so their sums are exact and independent of order.
const FIXED_POINT_SCALE: f64 = (1 << 30) as f64;

/// The expected reliability `2q - 1` of an observation, indexed by whether its site is changed and by priority bucket.
pub(super) type ReliabilityTable = [[f64; PRIORITY_BUCKET_COUNT]; 2];

/// An alternative hypothesis for a single trial: its agreement probability `q` at unchanged and at changed sites.
#[derive(Clone, Copy, Default)]
pub(super) struct AgreementModel {
    /// log2 of the likelihood ratio of each outcome.
    pub log2_ratios: PerOutcome,
    /// `2q - 1` at unchanged and at changed sites.
    pub reliabilities: [f64; 2],
}

impl AgreementModel {
    fn new(unchanged_probability: f64, changed_probability: f64) -> Self {
        let likelihoods =
            [1.0 - unchanged_probability, unchanged_probability, 1.0 - changed_probability, changed_probability];
        Self {
            log2_ratios: likelihoods
                .map(|likelihood| floor(log2(2.0 * likelihood) * FIXED_POINT_SCALE) / FIXED_POINT_SCALE),
            reliabilities: [2.0 * unchanged_probability - 1.0, 2.0 * changed_probability - 1.0],
        }
    }

    /// The model with the same `agreement_probability` at all sites.
    pub(crate) fn uniform(agreement_probability: f64) -> Self {
        Self::new(agreement_probability, agreement_probability)
    }
}

/// The uniform models, followed by their variants with [`CHANGED_AGREEMENT_PROBABILITY`].
static AGREEMENT_MODELS: LazyLock<[[AgreementModel; AGREEMENT_PROBABILITIES.len()]; 2]> = LazyLock::new(|| {
    [
        AGREEMENT_PROBABILITIES.map(AgreementModel::uniform),
        AGREEMENT_PROBABILITIES.map(|probability| AgreementModel::new(probability, CHANGED_AGREEMENT_PROBABILITY)),
    ]
});

/// A mixture component: `model` applies to the buckets below `bucket_cutoff`. The null component has cutoff 0.
#[derive(Clone, Copy, Default)]
pub(super) struct MixtureComponent {
    pub bucket_cutoff: usize,
    pub model: AgreementModel,
    /// log2 of the prior weight within the channel's mixture.
    pub log2_prior: f64,
    /// log2 of the likelihood ratio times the prior weight.
    pub log2_weighted_ratio: f64,
}

/// All mixture components of one channel, with the counts on which they are evaluated.
pub(super) struct ChannelMixture<'a> {
    bucket_cutoffs: Vec<usize>,
    models: &'static [AgreementModel],
    counts: &'a BucketCounts,
    log2_null_prior: f64,
    /// log2 of the prior weight of each non-null component.
    log2_component_prior: f64,
}

impl<'a> ChannelMixture<'a> {
    /// The set of components depends only on the bucket sizes in `unweighted`, never on the outcomes. The components
    /// are evaluated on `weighted`, which counts the same trials, possibly weighted by posteriors.
    pub fn new(
        channel: Channel,
        subset: ObservationSubset,
        unweighted: &TrialHistogram,
        weighted: &'a TrialHistogram,
    ) -> Self {
        const ZERO_COUNTS: &BucketCounts = &[[0.0; 4]; PRIORITY_BUCKET_COUNT];
        let Some((raw_counts, counts)) =
            unweighted.get_counts(channel, subset).zip(weighted.get_counts(channel, subset))
        else {
            return Self {
                bucket_cutoffs: Vec::new(),
                models: &[],
                counts: ZERO_COUNTS,
                log2_null_prior: 0.0,
                log2_component_prior: 0.0,
            };
        };
        let has_changed_sites = raw_counts.iter().any(|[.., disagreeing, agreeing]| disagreeing + agreeing > 0.0);
        let models = AGREEMENT_MODELS[..=usize::from(has_changed_sites)].as_flattened();
        let bucket_cutoffs =
            list_bucket_cutoffs(&std::array::from_fn(|bucket| raw_counts[bucket].iter().sum::<f32>().into()));
        let null_prior = if bucket_cutoffs.is_empty() { 1.0 } else { channel.properties().unused_prior };
        let log2_component_prior = log2((1.0 - null_prior) / (bucket_cutoffs.len() * models.len()).max(1) as f64);
        Self { bucket_cutoffs, models, counts, log2_null_prior: log2(null_prior), log2_component_prior }
    }

    /// The maximum a posteriori (MAP) component, which may be the null component.
    pub(crate) fn find_best(&self) -> MixtureComponent {
        let best = self.find_best_non_null();
        if best.bucket_cutoff > 0 && best.log2_weighted_ratio >= self.log2_null_prior {
            best
        } else {
            let log2_prior = self.log2_null_prior;
            MixtureComponent { log2_prior, log2_weighted_ratio: log2_prior, ..MixtureComponent::default() }
        }
    }

    /// The MAP component given that the channel is used. Its ratio may be below 1 if unmarked code dilutes the mark.
    pub(crate) fn find_best_non_null(&self) -> MixtureComponent {
        let (mut max_log2_ratio, mut best_cutoff, mut best_model) = (f64::NEG_INFINITY, 0, &AgreementModel::default());
        self.for_each_component(|bucket_cutoff, model, log2_ratio| {
            if log2_ratio >= max_log2_ratio {
                (max_log2_ratio, best_cutoff, best_model) = (log2_ratio, bucket_cutoff, model);
            }
        });
        MixtureComponent {
            bucket_cutoff: best_cutoff,
            model: *best_model,
            log2_prior: self.log2_component_prior,
            log2_weighted_ratio: max_log2_ratio,
        }
    }

    /// Returns log2 of the mixture's likelihood ratio, and the posterior mean reliabilities.
    pub(crate) fn marginalize(&self) -> (f64, ReliabilityTable) {
        let max_log2_ratio = self.find_best().log2_weighted_ratio;
        let (mut total_weight, mut reliabilities) =
            (exp2(self.log2_null_prior - max_log2_ratio), [[0.0; PRIORITY_BUCKET_COUNT]; 2]);
        self.for_each_component(|bucket_cutoff, model, log2_ratio| {
            if log2_ratio > max_log2_ratio - NEGLIGIBLE_BITS {
                let weight = exp2(log2_ratio - max_log2_ratio);
                total_weight += weight;
                for (by_bucket, reliability) in reliabilities.iter_mut().zip(model.reliabilities) {
                    by_bucket[bucket_cutoff - 1] += reliability * weight;
                }
            }
        });
        for by_bucket in &mut reliabilities {
            (1..PRIORITY_BUCKET_COUNT).rev().for_each(|bucket| by_bucket[bucket - 1] += by_bucket[bucket]);
            by_bucket.iter_mut().for_each(|reliability| *reliability /= total_weight);
        }
        (max_log2_ratio + log2(total_weight), reliabilities)
    }

    /// Calls `visit` with the cutoff, the model and log2 of the weighted likelihood ratio of each non-null component.
    #[inline]
    fn for_each_component(&self, mut visit: impl FnMut(usize, &'static AgreementModel, f64)) {
        let (mut previous_cutoff, mut cumulative) = (0, [0.0_f64; 4]);
        for &bucket_cutoff in &self.bucket_cutoffs {
            for bucket in &self.counts[previous_cutoff..bucket_cutoff] {
                cumulative = std::array::from_fn(|outcome| cumulative[outcome] + f64::from(bucket[outcome]));
            }
            previous_cutoff = bucket_cutoff;
            for model in self.models {
                let log2_ratio: f64 = cumulative.iter().zip(model.log2_ratios).map(|(count, term)| count * term).sum();
                visit(bucket_cutoff, model, self.log2_component_prior + log2_ratio);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::trials::Trial;

    #[test]
    fn the_mixture_has_mean_one_under_the_null_hypothesis() {
        const TRIAL_COUNT: u8 = 10;
        let (channel, subset) = (Channel::Statements, ObservationSubset::default());
        let e_values = (0..1_u32 << TRIAL_COUNT).map(|agreement_mask| {
            let trials = Vec::from_iter((0..TRIAL_COUNT).map(|index| Trial {
                function_index: 0,
                channel,
                priority_bucket: index,
                min_subset: subset,
                outcome: 2 * u8::from(index < 3) + (agreement_mask >> index & 1) as u8,
            }));
            let histogram = TrialHistogram::new(&trials, subset, None);
            exp2(ChannelMixture::new(channel, subset, &histogram, &histogram).marginalize().0)
        });
        let mean = e_values.sum::<f64>() / f64::from(1 << TRIAL_COUNT);
        assert!((0.999..=1.0).contains(&mean), "{mean}");
    }
}
