//! The prefilter's scoring kernel. It scores many marks against the same observations, with one mark per SIMD lane.
//!
//! A mark is shortlisted if either of two approximate statistics exceeds its threshold:
//!
//! - A generalized likelihood ratio in the Gaussian approximation, which tracks the whole-module mixture.
//! - A CUSUM statistic over the functions, which tracks the hidden Markov model.
//!
//! The thresholds are well below the scores of a mark that verification finds, and are rarely reached under the null.

use std::borrow::Borrow;

use libm::{exp2, log2};
use multiversion::multiversion;
use rayon::prelude::*;

use super::model_selection::INITIAL_CUTOFFS;
use super::pilots::ClassCandidate;
use super::site_table::Observation;
use super::trials::{NO_PAYLOAD_INDEX, ObservationSubset, SearchPreset, get_width_index};
use crate::format::{Channel, Mark, SignatureStreamBatch};

const LANES: usize = 32;
type Lanes = [f32; LANES];

/// The whole-module score merges the priority buckets of each octave.
const BUCKETS_PER_OCTAVE: u8 = 4;
/// The typical maximum log2 likelihood ratio of one channel under the null hypothesis. In full verification, the
/// channel's prior costs about twice as much.
const NULL_CHANNEL_BITS: f32 = 3.0;
/// The threshold of the whole-module score, as a fraction of the required evidence.
const WHOLE_MODULE_THRESHOLD_FRACTION: f64 = 0.27;
/// The margin of the CUSUM threshold over log2 of the function count, which is the typical maximum under the null.
const CUSUM_MARGIN_BITS: f64 = 7.0;
/// The CUSUM's agreement probability. It is low enough to gain evidence even if only half of the sites are selected.
const AGREEMENT_PROBABILITY: f32 = 0.7;
/// The bucket cutoff of the hypotheses that cover a single channel.
const SINGLE_CHANNEL_CUTOFF: usize = 60;
/// The subsets that are scored: each preset with a wide payload and with none. They approximate all other subsets.
const SUBSETS: [ObservationSubset; 2 * SearchPreset::COMMON.len()] = {
    let (mut subsets, mut index) = ([ObservationSubset::ALL; 2 * SearchPreset::COMMON.len()], 0);
    while index < subsets.len() {
        subsets[index] = SearchPreset::COMMON[index / 2].to_subset([0, NO_PAYLOAD_INDEX][index % 2]);
        index += 1;
    }
    subsets
};
/// The number of hypotheses about which sites are selected. Each has its own CUSUM.
const HYPOTHESIS_COUNT: usize = INITIAL_CUTOFFS.len() * SUBSETS.len() + 1 + Channel::ALL.len();

/// A non-pilot observation, with the lowest width index at which it carries the signature.
#[derive(Clone, Copy)]
pub(super) struct SignatureObservation<'a> {
    pub observation: &'a Observation,
    pub width_index: u8,
}

impl SignatureObservation<'_> {
    fn min_subset(&self) -> ObservationSubset {
        ObservationSubset::containing(self.observation, self.width_index)
    }

    fn histogram_bin(&self) -> HistogramBin {
        HistogramBin {
            channel: self.observation.channel as u8,
            is_changed: self.observation.is_changed(),
            octave: self.observation.priority_bucket / BUCKETS_PER_OCTAVE,
            subset_mask: pack_bits(SUBSETS.map(|subset| subset.includes(self.min_subset()))) as u8,
        }
    }

    /// One bit for each hypothesis that selects the observation: each initial cutoff in each subset, then the pilots'
    /// estimate, then each single channel.
    fn compute_hypothesis_mask(&self, pilot_estimate: Option<&ClassCandidate>) -> u64 {
        let (channel, bucket) = (self.observation.channel, usize::from(self.observation.priority_bucket));
        let min_subset = self.min_subset();
        let is_in_preset = |index: usize| {
            SearchPreset::COMMON[index / 2].includes_channel(channel) && SUBSETS[index].includes(min_subset)
        };
        let by_preset =
            (0..SUBSETS.len()).flat_map(|index| INITIAL_CUTOFFS.map(|cutoff| bucket < cutoff && is_in_preset(index)));
        let by_pilots = pilot_estimate.is_some_and(|ClassCandidate { class, fit, .. }| {
            let subset = ObservationSubset { width_index: get_width_index(class.width), ..fit.subset };
            subset.includes(min_subset) && bucket < fit.bucket_cutoffs[channel as usize]
        });
        let by_channel = Channel::ALL.map(|single| single == channel && bucket < SINGLE_CHANNEL_CUTOFF);
        pack_bits(by_preset.chain([by_pilots]).chain(by_channel))
    }
}

/// An observation in the form that the kernel reads.
struct PackedObservation {
    site_id: u64,
    bit: bool,
    bin_index: u16,
    /// One bit for each hypothesis that selects the observation.
    hypothesis_mask: u64,
    /// In the last observation of a function, the union of that function's hypothesis masks. Otherwise empty.
    flush_mask: u64,
}

/// A group of observations in the whole-module score. Bins sort by channel, and then by ascending priority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HistogramBin {
    channel: u8,
    is_changed: bool,
    octave: u8,
    /// One bit for each of [`SUBSETS`] that contains the bin.
    subset_mask: u8,
}

/// Observations that are preprocessed for scoring any number of marks.
pub(super) struct BatchScorer {
    observations: Vec<PackedObservation>,
    /// The nonempty bins in ascending order, with their sizes.
    bins: Vec<(HistogramBin, f32)>,
    whole_module_threshold_bits: f32,
    cusum_threshold_ratio: f32,
}

impl BatchScorer {
    /// `required_bits` is the uncorrected evidence from which a mark must be shortlisted.
    pub fn new(
        mut observations: Vec<SignatureObservation<'_>>,
        pilot_estimate: Option<&ClassCandidate>,
        required_bits: f64,
    ) -> Self {
        observations.sort_by_key(|entry| entry.observation.function_index);
        let mut bins: Vec<HistogramBin> = observations.iter().map(SignatureObservation::histogram_bin).collect();
        bins.sort_unstable();
        let bins: Vec<_> =
            bins.chunk_by(|left, right| left == right).map(|group| (group[0], group.len() as f32)).collect();
        let (mut packed, mut function_count) = (Vec::with_capacity(observations.len()), 0_u32);
        for function in
            observations.chunk_by(|left, right| left.observation.function_index == right.observation.function_index)
        {
            let mut function_mask = 0;
            for (index, entry) in function.iter().enumerate() {
                let (bin, hypothesis_mask) = (entry.histogram_bin(), entry.compute_hypothesis_mask(pilot_estimate));
                function_mask |= hypothesis_mask;
                packed.push(PackedObservation {
                    site_id: entry.observation.site_id,
                    bit: entry.observation.bit(),
                    bin_index: bins.partition_point(|(other, _)| *other < bin) as u16,
                    hypothesis_mask,
                    flush_mask: if index + 1 == function.len() { function_mask } else { 0 },
                });
            }
            function_count += 1;
        }
        Self {
            observations: packed,
            bins,
            whole_module_threshold_bits: (WHOLE_MODULE_THRESHOLD_FRACTION * required_bits) as f32,
            cusum_threshold_ratio: exp2(log2(f64::from(function_count + 1)) + CUSUM_MARGIN_BITS) as f32,
        }
    }

    /// The indices of the `marks` that exceed either threshold.
    pub(crate) fn shortlist_marks(&self, marks: &[impl Borrow<Mark> + Sync]) -> Vec<usize> {
        let shortlist_batch = |(batch_index, batch): (usize, &[_])| {
            let is_shortlisted = score_batch(self, &SignatureStreamBatch::new(batch.iter().map(Borrow::borrow)));
            (0..batch.len()).filter(move |&lane| is_shortlisted[lane]).map(move |lane| batch_index * LANES + lane)
        };
        let marks = if self.observations.is_empty() { &[] } else { marks };
        marks.par_chunks(LANES).enumerate().flat_map_iter(shortlist_batch).collect()
    }

    /// The maximum over subsets of the sum over channels of the best cutoff's excess over [`NULL_CHANNEL_BITS`].
    /// `agreement_counts` is indexed by bin.
    #[inline(always)]
    fn compute_whole_module_scores(&self, agreement_counts: &[Lanes]) -> Lanes {
        let mut best_scores = [0.0_f32; LANES];
        for subset_index in 0..SUBSETS.len() {
            let (mut scores, mut agreement_counts) = ([0.0; LANES], agreement_counts.iter());
            let by_channel = self
                .bins
                .chunk_by(|(left, _), (right, _)| (left.channel, left.is_changed) == (right.channel, right.is_changed));
            for channel_bins in by_channel {
                let (mut max_bits, mut agreements, mut trial_count) = ([NULL_CHANNEL_BITS; LANES], [0.0; LANES], 0.0);
                for ((bin, bin_size), bin_agreements) in channel_bins.iter().zip(&mut agreement_counts) {
                    if bin.subset_mask >> subset_index & 1 == 1 {
                        trial_count += bin_size;
                        let bits_per_squared_margin = std::f32::consts::LOG2_E / (2.0 * trial_count);
                        for lane in 0..LANES {
                            agreements[lane] += bin_agreements[lane];
                            let margin = fast_max(2.0 * agreements[lane] - trial_count, 0.0);
                            max_bits[lane] = fast_max(max_bits[lane], margin * margin * bits_per_squared_margin);
                        }
                    }
                }
                (0..LANES).for_each(|lane| scores[lane] += max_bits[lane] - NULL_CHANNEL_BITS);
            }
            (0..LANES).for_each(|lane| best_scores[lane] = fast_max(best_scores[lane], scores[lane]));
        }
        best_scores
    }
}

fn pack_bits(bits: impl IntoIterator<Item = bool>) -> u64 {
    bits.into_iter().zip(0..).map(|(bit, shift)| u64::from(bit) << shift).sum()
}

/// Compiles to one instruction, unlike `f32::max`, which handles NaN.
#[inline(always)]
fn fast_max(left: f32, right: f32) -> f32 {
    if left > right { left } else { right }
}

/// The likelihood ratios of one hypothesis.
#[derive(Clone, Copy)]
struct CusumState {
    /// The ratio of the current function so far.
    function: Lanes,
    /// The maximum ratio of a block that ends here, if all its functions are marked.
    contiguous: Lanes,
    /// The same maximum if each function of the block is marked with probability 1/4.
    interleaved: Lanes,
}

/// Returns whether each lane's mark exceeds a threshold. Overflow counts as a high score, and underflow resets the
/// CUSUM.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
fn score_batch(scorer: &BatchScorer, streams: &SignatureStreamBatch<LANES>) -> [bool; LANES] {
    const ONES: Lanes = [1.0; LANES];
    let mut agreement_counts = vec![[0.0; LANES]; scorer.bins.len()];
    let mut states = [CusumState { function: ONES, contiguous: ONES, interleaved: ONES }; HYPOTHESIS_COUNT];
    let mut max_ratios = ONES;
    for observation in &scorer.observations {
        let target_bits = streams.bits(observation.site_id);
        let bin_agreements = &mut agreement_counts[usize::from(observation.bin_index)];
        let mut ratios = [0.0; LANES];
        for lane in 0..LANES {
            let agreement = (target_bits[lane] ^ u32::from(!observation.bit)) as i32 as f32;
            bin_agreements[lane] += agreement;
            ratios[lane] = (2.0 - 2.0 * AGREEMENT_PROBABILITY) + (4.0 * AGREEMENT_PROBABILITY - 2.0) * agreement;
        }
        let mut hypothesis_mask = observation.hypothesis_mask;
        while hypothesis_mask != 0 {
            let function = &mut states[hypothesis_mask.trailing_zeros() as usize].function;
            for lane in 0..LANES {
                function[lane] *= ratios[lane];
            }
            hypothesis_mask &= hypothesis_mask - 1;
        }
        let mut flush_mask = observation.flush_mask;
        while flush_mask != 0 {
            let CusumState { function, contiguous, interleaved } = &mut states[flush_mask.trailing_zeros() as usize];
            for lane in 0..LANES {
                contiguous[lane] = fast_max(contiguous[lane] * function[lane], 1.0);
                interleaved[lane] = fast_max(interleaved[lane] * (0.75 + 0.25 * function[lane]), 1.0);
                max_ratios[lane] = fast_max(max_ratios[lane], fast_max(contiguous[lane], interleaved[lane]));
            }
            *function = ONES;
            flush_mask &= flush_mask - 1;
        }
    }
    let scores = scorer.compute_whole_module_scores(&agreement_counts);
    std::array::from_fn(|lane| {
        scores[lane] >= scorer.whole_module_threshold_bits || max_ratios[lane] >= scorer.cusum_threshold_ratio
    })
}
