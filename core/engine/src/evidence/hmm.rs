//! A two-state hidden Markov model (HMM) of which functions are marked, so that unmarked code does not dilute a mark.
//!
//! A marked function emits its observations with the likelihood ratio of the chosen mixture components, and an unmarked
//! one with ratio 1. The forward algorithm sums over all state sequences, which is a mixture of e-values. The
//! forward-backward algorithm computes each function's posterior probability of being marked.

use libm::{exp2, log2};

use crate::format::mixture::{TransitionModel, Transitions};

/// A value for the unmarked state and for the marked state.
type PerState = [f64; 2];

const INITIAL_DISTRIBUTION: PerState = [0.5; 2];
/// The forward variables are rescaled when their sum falls below this, to prevent underflow.
const RESCALE_THRESHOLD: f64 = 1e-100;

#[derive(Clone)]
struct Emission {
    function_index: u32,
    /// The likelihoods, scaled so that the larger is 1.
    likelihoods: PerState,
}

/// The emission likelihoods of the functions that have observations, in module order.
#[derive(Clone)]
pub(super) struct EmissionSequence {
    emissions: Vec<Emission>,
    function_count: usize,
    /// log2 of the product of all scale factors.
    log2_scale: f64,
}

impl EmissionSequence {
    /// Both slices are indexed by function. `log2_ratios` has each function's log2 likelihood ratio if it is marked.
    pub fn new(log2_ratios: &[f64], has_observations: &[bool]) -> Self {
        let scale_likelihoods = |log2_ratio: f64| match log2_ratio {
            0.0 => [1.0, 1.0],
            0.0.. => [exp2(-log2_ratio), 1.0],
            _ => [1.0, exp2(log2_ratio)],
        };
        let emissions =
            (0..).zip(log2_ratios).filter(|(function_index, _)| has_observations[*function_index as usize]).map(
                |(function_index, &log2_ratio)| Emission { function_index, likelihoods: scale_likelihoods(log2_ratio) },
            );
        Self {
            emissions: emissions.collect(),
            function_count: log2_ratios.len(),
            log2_scale: log2_ratios.iter().map(|log2_ratio| log2_ratio.max(0.0)).sum(),
        }
    }

    /// log2 of the marginal likelihood ratio under `model`.
    pub(crate) fn log2_marginal_ratio(&self, model: TransitionModel) -> f64 {
        self.run_forward([model])[0]
    }

    /// The model with the highest marginal likelihood ratio, and log2 of that ratio.
    pub(crate) fn find_best_model(&self) -> (TransitionModel, f64) {
        let scored_models = TransitionModel::ALL.into_iter().zip(self.run_forward(TransitionModel::ALL));
        scored_models.max_by(|left, right| left.1.total_cmp(&right.1)).expect("TransitionModel::ALL is not empty")
    }

    /// The forward-backward algorithm: each function's posterior probability of being marked, or 1/2 if it has no
    /// observations.
    pub(crate) fn compute_posteriors(&self, model: TransitionModel) -> Vec<f64> {
        let transitions = model.transitions(self.emissions.len());
        let mut predicted = INITIAL_DISTRIBUTION;
        let forward = self.emissions.iter().map(|emission| {
            let filtered = normalize(multiply(predicted, emission.likelihoods));
            predicted = apply_transitions(transitions, filtered);
            filtered
        });
        let forward: Vec<PerState> = forward.collect();
        let Transitions { to_marked, to_unmarked } = transitions;
        let (mut posteriors, mut backward) = (vec![0.5; self.function_count], [1.0; 2]);
        for (emission, filtered) in self.emissions.iter().zip(forward).rev() {
            posteriors[emission.function_index as usize] = normalize(multiply(filtered, backward))[1];
            let [unmarked, marked] = normalize(multiply(backward, emission.likelihoods));
            backward = [
                unmarked * (1.0 - to_marked) + marked * to_marked,
                unmarked * to_unmarked + marked * (1.0 - to_unmarked),
            ];
        }
        posteriors
    }

    /// The forward algorithm. The recurrences of all `models` are interleaved, to hide their floating-point latency.
    fn run_forward<const N: usize>(&self, models: [TransitionModel; N]) -> [f64; N] {
        let transitions = models.map(|model| model.transitions(self.emissions.len()));
        let (mut log2_scales, mut forwards) = ([self.log2_scale; N], [INITIAL_DISTRIBUTION; N]);
        for emission in &self.emissions {
            for ((forward, log2_scale), transitions) in forwards.iter_mut().zip(&mut log2_scales).zip(transitions) {
                *forward = apply_transitions(transitions, multiply(*forward, emission.likelihoods));
                if forward[0] + forward[1] < RESCALE_THRESHOLD {
                    *log2_scale += log2(forward[0] + forward[1]);
                    *forward = normalize(*forward);
                }
            }
        }
        std::array::from_fn(|index| log2_scales[index] + log2(forwards[index][0] + forwards[index][1]))
    }
}

#[inline]
fn apply_transitions(Transitions { to_marked, to_unmarked }: Transitions, [unmarked, marked]: PerState) -> PerState {
    [unmarked * (1.0 - to_marked) + marked * to_unmarked, unmarked * to_marked + marked * (1.0 - to_unmarked)]
}

#[inline]
fn multiply(left: PerState, right: PerState) -> PerState {
    [left[0] * right[0], left[1] * right[1]]
}

#[inline]
fn normalize([unmarked, marked]: PerState) -> PerState {
    let scale = 1.0 / (unmarked + marked);
    [unmarked * scale, marked * scale]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_dense_sequence(log2_ratios: &[f64]) -> EmissionSequence {
        EmissionSequence::new(log2_ratios, &vec![true; log2_ratios.len()])
    }

    #[test]
    fn forward_backward_matches_enumeration_of_all_state_sequences() {
        let log2_ratios = [1.5, -3.0, 0.0, 7.25, -0.5];
        let (length, sequence) = (log2_ratios.len(), create_dense_sequence(&log2_ratios));
        for model in TransitionModel::ALL {
            let Transitions { to_marked, to_unmarked } = model.transitions(length);
            let matrix = [[1.0 - to_marked, to_marked], [to_unmarked, 1.0 - to_unmarked]];
            let compute_joint = |state_mask: usize| {
                let state = |index: usize| state_mask >> index & 1;
                let prior = 0.5 * (1..length).map(|index| matrix[state(index - 1)][state(index)]).product::<f64>();
                prior * exp2((0..length).filter(|&index| state(index) == 1).map(|index| log2_ratios[index]).sum())
            };
            let marginal: f64 = (0..1 << length).map(compute_joint).sum();
            assert!((sequence.log2_marginal_ratio(model) - log2(marginal)).abs() < 1e-9, "{model:?}");
            for (index, posterior) in sequence.compute_posteriors(model).into_iter().enumerate() {
                let joint: f64 = (0..1 << length).filter(|mask| mask >> index & 1 == 1).map(compute_joint).sum();
                assert!((posterior - joint / marginal).abs() < 1e-9, "{model:?}, function {index}");
            }
        }
    }

    #[test]
    fn locates_a_marked_block_among_many_unmarked_functions() {
        let mut log2_ratios = vec![-40.0; 4000];
        log2_ratios[1000..1100].fill(30.0);
        let sequence = create_dense_sequence(&log2_ratios);
        let (model, log2_ratio) = sequence.find_best_model();
        assert_eq!(model, TransitionModel::MergedModules);
        assert!((2970.0..2980.0).contains(&log2_ratio), "{log2_ratio}");
        let posteriors = sequence.compute_posteriors(model);
        let marked_indices: Vec<usize> = (0..posteriors.len()).filter(|&index| posteriors[index] > 0.5).collect();
        assert_eq!(marked_indices, Vec::from_iter(1000..1100));
    }

    #[test]
    fn functions_without_observations_do_not_affect_the_marginal_ratio() {
        let sparse = EmissionSequence::new(&[4.0, 0.0, 0.0, -2.0], &[true, false, false, true]);
        let dense = create_dense_sequence(&[4.0, -2.0]);
        assert_eq!(sparse.run_forward(TransitionModel::ALL), dense.run_forward(TransitionModel::ALL));
    }
}
