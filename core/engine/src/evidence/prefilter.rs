//! Shortlists the marks of a ledger for full verification. False positives only cost time, but a false negative would
//! lose a mark that verification finds.
//!
//! The pilots cannot exclude a mark, because a barely significant one may have almost no pilot evidence. Every mark is
//! therefore scored against every observation, except in functions that are already attributed to another mark.

use std::borrow::Borrow;

use super::batch_scorer::{BatchScorer, SignatureObservation};
use super::model_selection::ModelSelector;
use super::pilots::ClassCandidate;
use super::trials::{ObservationSubset, get_width_index};
use super::{KeyedObservations, LogEValue};
use crate::format::Mark;
use crate::format::mixture::TransitionModel;

/// With at most this many marks, all are shortlisted without scoring.
const MAX_UNFILTERED_MARKS: usize = 4;
/// Up to this product of marks and observations, a single exhaustive pass takes a fraction of a second.
const MAX_SINGLE_PASS_WORK: usize = 1 << 26;
/// The number of most reliable observations that the first of two passes uses.
const FIRST_PASS_OBSERVATIONS: usize = 512;
/// The minimum pilot evidence for the pilots' channel estimate to be used.
const MIN_PILOT_BITS: f64 = 8.0;
/// The minimum posterior for attributing a function to a mark.
const MIN_ATTRIBUTION_POSTERIOR: f64 = 0.97;

impl KeyedObservations {
    /// The indices of the `marks` whose evidence may reach `threshold_bits` after the Bonferroni correction for
    /// `hypothesis_count`. The second pass is skipped if the first finds a mark and `can_stop_early` returns true.
    pub fn prefilter(
        &self,
        marks: &[impl Borrow<Mark> + Sync],
        hypothesis_count: usize,
        threshold_bits: f64,
        can_stop_early: impl Fn() -> bool,
    ) -> Vec<usize> {
        let required_bits = threshold_bits - LogEValue::default().correct_for(hypothesis_count).log2_e_value();
        // Each observation contributes less than one bit.
        if self.non_pilot_count() as f64 <= required_bits {
            return Vec::new();
        }
        if marks.len() <= MAX_UNFILTERED_MARKS {
            return (0..marks.len()).collect();
        }
        let pilot_estimate =
            self.class_candidates().first().filter(|candidate| candidate.fit.log2_e_value >= MIN_PILOT_BITS);
        let mut observations: Vec<SignatureObservation<'_>> = self
            .by_width
            .iter()
            .zip(0..)
            .flat_map(|(list, width_index)| {
                list.iter().map(move |observation| SignatureObservation { observation, width_index })
            })
            .collect();
        let mut shortlist = Vec::new();
        if let Some(estimate) = pilot_estimate
            && marks.len().saturating_mul(observations.len()) > MAX_SINGLE_PASS_WORK
        {
            shortlist = BatchScorer::new(select_most_reliable(&observations, estimate), None, required_bits)
                .shortlist_marks(marks);
            let mut is_attributed = vec![false; self.function_count];
            shortlist
                .retain(|&index| self.attribute_functions(marks[index].borrow(), required_bits, &mut is_attributed));
            if !shortlist.is_empty() && can_stop_early() {
                return shortlist;
            }
            observations.retain(|entry| !is_attributed[entry.observation.function_index as usize]);
        }
        shortlist.extend(BatchScorer::new(observations, pilot_estimate, required_bits).shortlist_marks(marks));
        shortlist.sort_unstable();
        shortlist.dedup();
        shortlist
    }

    /// Returns whether `mark` reaches `required_bits`, and if so sets `is_attributed` for the functions that contain
    /// it. A second mark in such a function could only have been overwritten by this one, which requires the same
    /// secret key.
    fn attribute_functions(&self, mark: &Mark, required_bits: f64, is_attributed: &mut [bool]) -> bool {
        let verification = self.verify(mark);
        let fit = &verification.fit;
        let is_found = fit.log2_e_value >= required_bits;
        if is_found {
            let selector = ModelSelector::new(&verification.trials, ObservationSubset::ALL, self.function_count);
            let emissions = selector.compute_emissions(fit.subset, &fit.components);
            let model = match emissions.find_best_model().0 {
                // Its transitions are so rare that it would smooth over a short unmarked block.
                TransitionModel::MergedModules => TransitionModel::Blocks,
                model => model,
            };
            for (is_attributed, posterior) in is_attributed.iter_mut().zip(emissions.compute_posteriors(model)) {
                *is_attributed |= posterior >= MIN_ATTRIBUTION_POSTERIOR;
            }
        }
        is_found
    }
}

/// The [`FIRST_PASS_OBSERVATIONS`] signature observations with the highest reliability under `pilot_estimate`.
fn select_most_reliable<'a>(
    observations: &[SignatureObservation<'a>],
    pilot_estimate: &ClassCandidate,
) -> Vec<SignatureObservation<'a>> {
    let max_width_index = get_width_index(pilot_estimate.class.width);
    let mut ranked: Vec<_> = observations
        .iter()
        .filter(|entry| entry.width_index <= max_width_index)
        .map(|&entry| (pilot_estimate.fit.reliability(entry.observation), entry))
        .collect();
    ranked.sort_unstable_by(|left, right| {
        right.0.total_cmp(&left.0).then(left.1.observation.site_id.cmp(&right.1.observation.site_id))
    });
    ranked.into_iter().take(FIRST_PASS_OBSERVATIONS).map(|(_, entry)| entry).collect()
}
