//! Selects the observation subset, the per-channel components and the transition model that maximize the e-value.
//!
//! The full mixture is too large to sum, so two terms of it are evaluated: the whole-module mixture for the best
//! subset, and one HMM term. The HMM term is fitted by hard expectation-maximization (EM): compute the posteriors,
//! select each channel's best component on posterior-weighted counts, and repeat. Every selection is multiplied by its
//! prior weight, so the result is a lower bound of the mixture, and a poor selection can only lower the evidence.

use libm::log2;

use super::LogEValue;
use super::channel_mixture::{AgreementModel, ChannelMixture, MixtureComponent, ReliabilityTable};
use super::hmm::EmissionSequence;
use super::site_table::Observation;
use super::trials::{FORMAT_1_CHANNEL_COUNT, ObservationSubset, SearchPreset, Trial, TrialHistogram};
use crate::format::mixture::{TransitionModel, WHOLE_MODULE_PRIOR};
use crate::format::{CHANNEL_COUNT, Channel};

/// The whole-module evidence above which the estimated subset and cutoffs are taken to be the mark's. Below it,
/// unmarked code may have distorted them.
const RELIABLE_FIT_BITS: f64 = 48.0;
/// The bucket cutoffs of the initial models. A small module selects all rare sites of cost 1, which are below the
/// first. The second suits a part of a larger module.
pub(super) const INITIAL_CUTOFFS: [usize; 2] = [56, 44];
/// The agreement probability of the initial models.
const INITIAL_AGREEMENT_PROBABILITY: f64 = 0.76;
const MAX_EM_ITERATIONS: usize = 2;
/// The minimum evidence of the HMM term for another EM iteration.
const MIN_REFINEMENT_BITS: f64 = 8.0;

/// One mixture component for each channel.
type ChannelComponents = [MixtureComponent; CHANNEL_COUNT];

/// The contribution of one channel to the whole-module mixture.
#[derive(Clone, Copy, Default)]
pub struct ChannelEvidence {
    /// The number of observations below the most likely bucket cutoff.
    pub observation_count: usize,
    /// log2 of the channel's mixture e-value.
    pub log2_e_value: f64,
}

/// The e-value of a set of trials, and the estimated parameters of the mark.
pub struct MixtureFit {
    /// log2 of the e-value. It may be negative.
    pub log2_e_value: f64,
    pub(crate) channels: [ChannelEvidence; CHANNEL_COUNT],
    /// The most likely bucket cutoff of each channel, which is 0 if the channel appears to be unused.
    pub(super) bucket_cutoffs: [usize; CHANNEL_COUNT],
    pub(super) subset: ObservationSubset,
    /// The MAP component of each channel.
    pub(super) components: ChannelComponents,
    /// Each function's probability of being marked, or `None` if the whole-module term dominates.
    posteriors: Option<Vec<f64>>,
    /// For each channel, the expected reliabilities within marked functions.
    reliabilities: Vec<ReliabilityTable>,
}

/// The result of one EM iteration.
struct HmmFit {
    log2_e_value: f64,
    subset: ObservationSubset,
    weighted_histogram: TrialHistogram,
    emissions: EmissionSequence,
}

/// Fits the mixture to the trials of one mark.
pub(super) struct ModelSelector<'a> {
    trials: &'a [Trial],
    /// The subset that contains all of `trials`.
    universe: ObservationSubset,
    function_count: usize,
    histogram: TrialHistogram,
}

impl<'a> ModelSelector<'a> {
    pub fn new(trials: &'a [Trial], universe: ObservationSubset, function_count: usize) -> Self {
        Self { trials, universe, function_count, histogram: TrialHistogram::new(trials, universe, None) }
    }

    /// Approximates the whole-module evidence, in bits, by the MAP components alone.
    pub(crate) fn estimate_whole_module_bits(&self) -> f64 {
        self.select_subset(&self.histogram).1
    }

    /// Evaluates the whole-module term and the HMM term. The parameter estimates are those of the larger.
    pub fn fit(&self) -> MixtureFit {
        let (subset, estimated_bits) = self.select_subset(&self.histogram);
        let whole_module = self.marginalize(subset, &self.histogram);
        let (emissions, model) = self.initialize_hmm(&whole_module, estimated_bits >= RELIABLE_FIT_BITS);
        let hmm = self.run_em(emissions, model, MIN_REFINEMENT_BITS.max(whole_module.log2_e_value));
        let log2_e_value =
            LogEValue::new(whole_module.log2_e_value).sum_with(LogEValue::new(hmm.log2_e_value)).log2_e_value();
        if hmm.log2_e_value <= whole_module.log2_e_value {
            return MixtureFit { log2_e_value, ..whole_module };
        }
        let channels = if hmm.subset == whole_module.subset {
            whole_module.channels
        } else {
            self.marginalize(hmm.subset, &self.histogram).channels
        };
        MixtureFit {
            log2_e_value,
            posteriors: Some(hmm.emissions.compute_posteriors(model)),
            channels,
            ..self.marginalize(hmm.subset, &hmm.weighted_histogram)
        }
    }

    /// The reliabilities of a mark that has one `bucket_cutoff` and `agreement_probability` in all channels of
    /// `preset`, and covers one block of functions. The result has an e-value of 1.
    pub(crate) fn fit_tied(
        &self,
        preset: SearchPreset,
        bucket_cutoff: usize,
        agreement_probability: f64,
    ) -> MixtureFit {
        let (subset, components) = (preset.to_subset(0), tie_components(preset, bucket_cutoff, agreement_probability));
        let tabulate_reliabilities = |component: &MixtureComponent| {
            component.model.reliabilities.map(|reliability| {
                std::array::from_fn(|bucket| f64::from(bucket < component.bucket_cutoff) * reliability)
            })
        };
        let emissions = self.compute_emissions(subset, &components);
        MixtureFit {
            log2_e_value: 0.0,
            channels: [ChannelEvidence::default(); CHANNEL_COUNT],
            bucket_cutoffs: components.map(|component| component.bucket_cutoff),
            subset,
            components,
            posteriors: Some(emissions.compute_posteriors(TransitionModel::MergedModules)),
            reliabilities: components.iter().map(tabulate_reliabilities).collect(),
        }
    }

    /// The likelihood ratio of each function under `components`.
    pub(crate) fn compute_emissions(
        &self,
        subset: ObservationSubset,
        components: &ChannelComponents,
    ) -> EmissionSequence {
        let (mut log2_ratios, mut has_observations) =
            (vec![0.0; self.function_count], vec![false; self.function_count]);
        for trial in self.trials {
            let (component, is_in_subset) = (&components[trial.channel as usize], subset.includes(trial.min_subset));
            let is_selected = is_in_subset & (usize::from(trial.priority_bucket) < component.bucket_cutoff);
            log2_ratios[trial.function_index as usize] +=
                f64::from(is_selected) * component.model.log2_ratios[usize::from(trial.outcome & 3)];
            has_observations[trial.function_index as usize] |= is_in_subset;
        }
        EmissionSequence::new(&log2_ratios, &has_observations)
    }

    /// Returns the best EM iteration. Stops early after one whose evidence is below `min_refinement_bits`.
    fn run_em(&self, mut emissions: EmissionSequence, model: TransitionModel, min_refinement_bits: f64) -> HmmFit {
        let log2_model_prior = log2((1.0 - WHOLE_MODULE_PRIOR) / TransitionModel::ALL.len() as f64);
        let mut best: Option<HmmFit> = None;
        for _ in 0..MAX_EM_ITERATIONS {
            let weighted_histogram =
                TrialHistogram::new(self.trials, self.universe, Some(&emissions.compute_posteriors(model)));
            let (subset, _) = self.select_subset(&weighted_histogram);
            let components =
                Channel::ALL.map(|channel| self.build_mixture(channel, subset, &weighted_histogram).find_best());
            emissions = self.compute_emissions(subset, &components);
            let log2_prior =
                components.iter().map(|component| component.log2_prior).sum::<f64>() + subset.log2_prior(self.universe);
            let log2_e_value = emissions.log2_marginal_ratio(model) + log2_prior + log2_model_prior;
            if best.as_ref().is_none_or(|best| log2_e_value > best.log2_e_value) {
                best = Some(HmmFit { log2_e_value, subset, weighted_histogram, emissions: emissions.clone() });
            }
            if log2_e_value < min_refinement_bits {
                break;
            }
        }
        best.expect("MAX_EM_ITERATIONS is at least 1")
    }

    /// Selects the starting point of EM among a few fixed models. Their likelihood ratios are not counted as evidence.
    fn initialize_hmm(&self, whole_module: &MixtureFit, is_reliable: bool) -> (EmissionSequence, TransitionModel) {
        let (subset, model) = (whole_module.subset, AgreementModel::uniform(INITIAL_AGREEMENT_PROBABILITY));
        let estimated_components = Channel::ALL.map(|channel| {
            let bucket_cutoff = estimate_cutoff(channel, &self.build_mixture(channel, subset, &self.histogram));
            MixtureComponent { bucket_cutoff, model, ..MixtureComponent::default() }
        });
        let mut initial_models = vec![(subset, estimated_components)];
        if is_reliable {
            let has_format_2_channels =
                whole_module.bucket_cutoffs[FORMAT_1_CHANNEL_COUNT..].iter().any(|&cutoff| cutoff > 0);
            let preset = SearchPreset { max_hazard_class: subset.max_hazard_class, has_format_2_channels };
            initial_models.push((subset, tie_components(preset, INITIAL_CUTOFFS[0], INITIAL_AGREEMENT_PROBABILITY)));
        } else {
            // The narrow width is skipped, because the two extremes approximate it.
            let max_width_index = self.universe.width_index;
            for width_index in (0..=max_width_index).filter(|&index| index == 0 || index == max_width_index) {
                for preset in SearchPreset::COMMON {
                    initial_models.extend(INITIAL_CUTOFFS.map(|cutoff| {
                        (preset.to_subset(width_index), tie_components(preset, cutoff, INITIAL_AGREEMENT_PROBABILITY))
                    }));
                }
            }
        }
        let scored_models = initial_models.iter().map(|(subset, components)| {
            let emissions = self.compute_emissions(*subset, components);
            let (model, log2_ratio) = emissions.find_best_model();
            (log2_ratio, (emissions, model))
        });
        scored_models.max_by(|left, right| left.0.total_cmp(&right.0)).expect("initial_models is not empty").1
    }

    /// The subset whose MAP components have the highest weighted likelihood ratio on `histogram`, and log2 of that
    /// ratio.
    fn select_subset(&self, histogram: &TrialHistogram) -> (ObservationSubset, f64) {
        let scored_subsets = self.universe.iter_subsets().map(|subset| {
            let log2_ratios = Channel::ALL
                .map(|channel| self.build_mixture(channel, subset, histogram).find_best().log2_weighted_ratio);
            (subset, log2_ratios.iter().sum::<f64>() + subset.log2_prior(self.universe))
        });
        scored_subsets.max_by(|left, right| left.1.total_cmp(&right.1)).expect("a subset includes itself")
    }

    /// Multiplies the mixtures of all channels on `histogram`. The product is an e-value only if `histogram` is
    /// unweighted.
    fn marginalize(&self, subset: ObservationSubset, histogram: &TrialHistogram) -> MixtureFit {
        let mut fit = MixtureFit {
            log2_e_value: log2(WHOLE_MODULE_PRIOR) + subset.log2_prior(self.universe),
            channels: [ChannelEvidence::default(); CHANNEL_COUNT],
            bucket_cutoffs: [0; CHANNEL_COUNT],
            subset,
            components: [MixtureComponent::default(); CHANNEL_COUNT],
            posteriors: None,
            reliabilities: Vec::with_capacity(CHANNEL_COUNT),
        };
        for (index, channel) in Channel::ALL.into_iter().enumerate() {
            let mixture = self.build_mixture(channel, subset, histogram);
            let (log2_e_value, reliabilities) = mixture.marginalize();
            let selected_counts = histogram
                .get_counts(channel, subset)
                .map_or(&[][..], |counts| &counts[..estimate_cutoff(channel, &mixture)]);
            let observation_count =
                selected_counts.as_flattened().iter().map(|&count| f64::from(count)).sum::<f64>() as usize;
            fit.log2_e_value += log2_e_value;
            fit.channels[index] = ChannelEvidence { observation_count, log2_e_value };
            fit.components[index] = mixture.find_best();
            fit.bucket_cutoffs[index] = fit.components[index].bucket_cutoff;
            fit.reliabilities.push(reliabilities);
        }
        fit
    }

    fn build_mixture<'h>(
        &self,
        channel: Channel,
        subset: ObservationSubset,
        histogram: &'h TrialHistogram,
    ) -> ChannelMixture<'h> {
        ChannelMixture::new(channel, subset, &self.histogram, histogram)
    }
}

impl MixtureFit {
    /// The expected `2p - 1`, where `p` is the probability that `observation` equals its target bit: 0 for noise, and 1
    /// for certainty.
    #[inline]
    pub(super) fn reliability(&self, observation: &Observation) -> f64 {
        let by_bucket = &self.reliabilities[observation.channel as usize][usize::from(observation.is_changed())];
        let is_in_subset = observation.hazard_class <= self.subset.max_hazard_class;
        let posterior =
            self.posteriors.as_ref().map_or(1.0, |posteriors| posteriors[observation.function_index as usize]);
        by_bucket[usize::from(observation.priority_bucket)] * f64::from(is_in_subset) * posterior
    }
}

/// The most likely bucket cutoff. Default channels are assumed to be used, so only opt-in channels can be null.
fn estimate_cutoff(channel: Channel, mixture: &ChannelMixture<'_>) -> usize {
    if channel.properties().is_opt_in { mixture.find_best() } else { mixture.find_best_non_null() }.bucket_cutoff
}

/// The same component in every channel of `preset`, and the null component in the others.
fn tie_components(preset: SearchPreset, bucket_cutoff: usize, agreement_probability: f64) -> ChannelComponents {
    let model = AgreementModel::uniform(agreement_probability);
    let component = MixtureComponent { bucket_cutoff, model, ..MixtureComponent::default() };
    Channel::ALL.map(|channel| if preset.includes_channel(channel) { component } else { MixtureComponent::default() })
}
