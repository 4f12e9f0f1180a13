//! Uses the pilot symbols to test for any mark of a key, to identify its payload class, and to estimate the channel.
//!
//! Pilots are few, so the per-channel mixture, whose prior is spread over a cutoff and an agreement probability in each
//! channel, has little power against a weak mark. It is averaged with a *tied* mixture, in which all channels share
//! those parameters, and whose main unknown is the location of the mark.

use libm::log2;

use super::model_selection::{MixtureFit, ModelSelector};
use super::site_table::Observation;
use super::trials::{ObservationSubset, SearchPreset, Trial};
use super::{KeyedObservations, LogEValue};
use crate::format::PayloadClass;

const CLASS_COUNT: usize = PayloadClass::ALL.len();
const TIED_CUTOFFS: [usize; 5] = [38, 45, 51, 56, 64];
const TIED_AGREEMENT_PROBABILITY: f64 = 0.86;
/// In the tied HMM, the probability that an unmarked pilot follows a marked one.
const TO_UNMARKED_PROBABILITY: f64 = 1.0 / 128.0;
/// The prior weight of a mark without a payload, which includes all copy marks. The other classes divide the remainder.
const NO_PAYLOAD_PRIOR: f64 = 0.5;
/// The per-channel mixture is fitted only for this many classes, ranked by their tied or whole-module evidence.
const MAX_CLASS_CANDIDATES: usize = 3;
/// If any class reaches this evidence, the classes below it are discarded.
const DECISIVE_CLASS_BITS: f64 = 32.0;

/// The pilots' evidence for one payload class.
pub(super) struct ClassCandidate {
    pub class: PayloadClass,
    /// The fit of the per-channel mixture.
    pub fit: MixtureFit,
    pub tied_fit: TiedFit,
}

/// The e-value of the tied mixture for one payload class, and the parameters of its MAP component.
#[derive(Clone, Copy)]
pub(super) struct TiedFit {
    pub log2_e_value: LogEValue,
    bucket_cutoff: usize,
    preset: SearchPreset,
}

impl KeyedObservations {
    /// The pilots' e-value for the hypothesis that the module contains any mark of this layout key.
    pub(crate) fn test_pilots(&self) -> LogEValue {
        let payload_class_prior = (1.0 - NO_PAYLOAD_PRIOR) / (CLASS_COUNT - 1) as f64;
        let weighted_e_values = self.class_candidates().iter().map(|candidate| {
            let prior = if candidate.class == PayloadClass::ABSENT { NO_PAYLOAD_PRIOR } else { payload_class_prior };
            candidate.log2_e_value().weighted_by(prior)
        });
        weighted_e_values.reduce(LogEValue::sum_with).unwrap_or_default()
    }

    /// The most likely payload classes, in descending order of evidence.
    pub(super) fn class_candidates(&self) -> &[ClassCandidate] {
        self.cached_class_candidates.get_or_init(|| self.find_class_candidates())
    }

    fn find_class_candidates(&self) -> Vec<ClassCandidate> {
        let estimate_whole_module_bits = |class: PayloadClass| {
            let universe = ObservationSubset::default();
            let trials: Vec<Trial> =
                self.pilot_trials(class).map(|trial| Trial { min_subset: universe, ..trial }).collect();
            ModelSelector::new(&trials, universe, self.function_count).estimate_whole_module_bits()
        };
        let tied_fits = self.fit_tied_mixtures();
        let mut ranked = PayloadClass::ALL.map(|class| {
            (class, estimate_whole_module_bits(class).max(tied_fits[class.index].log2_e_value.log2_e_value()))
        });
        ranked.sort_by(|left, right| right.1.total_cmp(&left.1));
        // Several classes are decisive if marked modules with different payload classes were merged.
        let decisive_count = ranked.iter().take_while(|(_, bits)| *bits >= DECISIVE_CLASS_BITS).count();
        let candidate_count =
            if decisive_count > 0 { decisive_count.min(MAX_CLASS_CANDIDATES) } else { MAX_CLASS_CANDIDATES };
        let fit_class = |&(class, _): &(PayloadClass, f64)| {
            let trials: Vec<Trial> = self.pilot_trials(class).collect();
            let fit = ModelSelector::new(&trials, ObservationSubset::SINGLE_WIDTH, self.function_count).fit();
            ClassCandidate { class, fit, tied_fit: tied_fits[class.index] }
        };
        let mut candidates: Vec<ClassCandidate> = ranked[..candidate_count].iter().map(fit_class).collect();
        candidates
            .sort_by(|left, right| right.log2_e_value().log2_e_value().total_cmp(&left.log2_e_value().log2_e_value()));
        candidates
    }

    pub(super) fn pilot_trials(&self, class: PayloadClass) -> impl Iterator<Item = Trial> {
        self.pilots.iter().map(move |pilot| Trial::new(pilot, 0, pilot.keyed_bits.pilot_bit(class.index)))
    }

    /// The reliabilities that the MAP component of the tied mixture of `candidate` implies.
    pub(super) fn estimate_tied_reliabilities(&self, candidate: &ClassCandidate) -> MixtureFit {
        let trials: Vec<Trial> = self.pilot_trials(candidate.class).collect();
        let TiedFit { bucket_cutoff, preset, .. } = candidate.tied_fit;
        let selector = ModelSelector::new(&trials, ObservationSubset::SINGLE_WIDTH, self.function_count);
        selector.fit_tied(preset, bucket_cutoff, TIED_AGREEMENT_PROBABILITY)
    }

    fn fit_tied_mixtures(&self) -> [TiedFit; CLASS_COUNT] {
        let mut pilots: Vec<(&Observation, u32)> =
            self.pilots.iter().map(|pilot| (pilot, compute_agreement_mask(pilot))).collect();
        pilots.sort_unstable_by_key(|(pilot, _)| (pilot.function_index, pilot.site_id));
        let zero_e_value = LogEValue::new(f64::MIN);
        let mut fits =
            [TiedFit { log2_e_value: zero_e_value, bucket_cutoff: 0, preset: SearchPreset::COMMON[0] }; CLASS_COUNT];
        let mut max_e_values = [zero_e_value; CLASS_COUNT];
        for preset in SearchPreset::COMMON {
            let mut buckets_and_masks: Vec<(u8, u32)> = pilots
                .iter()
                .filter(|(pilot, _)| {
                    preset.includes_channel(pilot.channel) && pilot.hazard_class <= preset.max_hazard_class
                })
                .map(|&(pilot, mask)| (pilot.priority_bucket, mask))
                .collect();
            for bucket_cutoff in TIED_CUTOFFS.into_iter().rev() {
                buckets_and_masks.retain(|&(bucket, _)| usize::from(bucket) < bucket_cutoff);
                let e_values = run_tied_forward(&buckets_and_masks.iter().map(|&(_, mask)| mask).collect::<Vec<_>>());
                for ((fit, max_e_value), e_value) in fits.iter_mut().zip(&mut max_e_values).zip(e_values) {
                    fit.log2_e_value =
                        fit.log2_e_value.sum_with(e_value.correct_for(TIED_CUTOFFS.len() * SearchPreset::COMMON.len()));
                    if e_value > *max_e_value {
                        (*max_e_value, fit.bucket_cutoff, fit.preset) = (e_value, bucket_cutoff, preset);
                    }
                }
            }
        }
        fits
    }
}

impl ClassCandidate {
    /// The equal-weight mixture of the per-channel and tied e-values.
    fn log2_e_value(&self) -> LogEValue {
        LogEValue::new(self.fit.log2_e_value).correct_for(2).sum_with(self.tied_fit.log2_e_value.correct_for(2))
    }
}

/// Bit `i` of the result is set if `pilot` agrees with the pilot symbol of payload class `i`.
fn compute_agreement_mask(pilot: &Observation) -> u32 {
    (0..CLASS_COUNT).fold(0, |mask, index| mask | u32::from(pilot.keyed_bits.pilot_bit(index) == pilot.bit()) << index)
}

/// The forward algorithm of a two-state HMM over single pilots, for all payload classes at once. A marked pilot agrees
/// with [`TIED_AGREEMENT_PROBABILITY`]. Returns each class's marginal likelihood ratio.
fn run_tied_forward(agreement_masks: &[u32]) -> [LogEValue; CLASS_COUNT] {
    const LANES: usize = 4;
    /// A product of this many likelihood ratios cannot overflow an `f64`.
    const RESCALE_INTERVAL: usize = 1024;
    let ratio_table: [[f64; LANES]; 1 << LANES] = std::array::from_fn(|mask| {
        std::array::from_fn(|lane| {
            if mask >> lane & 1 == 1 {
                2.0 * TIED_AGREEMENT_PROBABILITY
            } else {
                2.0 - 2.0 * TIED_AGREEMENT_PROBABILITY
            }
        })
    });
    let to_marked_probability = 1.0 / (agreement_masks.len() + 2) as f64;
    let (mut unmarked, mut marked, mut log2_scales) = ([0.5; CLASS_COUNT], [0.5; CLASS_COUNT], [0.0; CLASS_COUNT]);
    for chunk in agreement_masks.chunks(RESCALE_INTERVAL) {
        for &mask in chunk {
            let ratios: [_; CLASS_COUNT / LANES] =
                std::array::from_fn(|index| ratio_table[(mask >> (LANES * index)) as usize % (1 << LANES)]);
            for ((unmarked, marked), ratio) in unmarked.iter_mut().zip(&mut marked).zip(ratios.as_flattened()) {
                let emitted = *marked * ratio;
                let net_flow = emitted * TO_UNMARKED_PROBABILITY - *unmarked * to_marked_probability;
                (*unmarked, *marked) = (*unmarked + net_flow, emitted - net_flow);
            }
        }
        for ((unmarked, marked), log2_scale) in unmarked.iter_mut().zip(&mut marked).zip(&mut log2_scales) {
            let total = *unmarked + *marked;
            (*unmarked, *marked, *log2_scale) = (*unmarked / total, *marked / total, *log2_scale + log2(total));
        }
    }
    log2_scales.map(LogEValue::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tied_likelihood_ratio_has_mean_one_under_the_null_hypothesis() {
        let e_values = (0..1 << 10).map(|outcomes: u32| {
            let agreement_masks = Vec::from_iter((0..10).map(|index| outcomes >> index & 1));
            libm::exp2(run_tied_forward(&agreement_masks)[0].log2_e_value())
        });
        let mean = e_values.sum::<f64>() / 1024.0;
        assert!((mean - 1.0).abs() < 1e-9, "{mean}");
    }

    #[test]
    fn detects_a_short_marked_block_among_many_pilots() {
        let mut agreement_masks: Vec<u32> = (0..5000).map(|index| index % 2 * 0b11).collect();
        agreement_masks[2000..2060].iter_mut().for_each(|mask| *mask |= 0b10);
        let [wrong_class, marked_class, ..] = run_tied_forward(&agreement_masks);
        assert_eq!(wrong_class.rounded_bits(), 0.0);
        assert!(marked_class.rounded_bits() > 25.0, "{marked_class:?}");
    }
}
