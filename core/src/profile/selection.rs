//! Selects the functions to mark, with a bound on their executed instructions that remains valid although the selection
//! depends on the same runs.
//!
//! The selection is a greedy knapsack. A function's *cost* is the running maximum of its mean instruction fraction per
//! bit of evidence, and a function is selected if its cost is at most a threshold. The bound is a prequential test: each
//! run's *loss* is its instruction fraction in the functions that were selected before that run. The losses drive a
//! mixture of test supermartingales, whose final value is an e-value against "the mean fraction exceeds the budget".
//! `docs/profiles.md` proves that maximizing the threshold needs no correction.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use wasmtint_engine::module::{Module, ModuleError};

use super::intervals::find_min_count;
use super::{Probability, Profile};
use crate::record::ModuleHash;
use crate::{EmbedOptions, Embedder, SecretKey};

/// One test supermartingale. Each run multiplies it by `1 + lambda * (budget - loss) / (1 - budget)`.
struct MixtureComponent {
    lambda: f64,
    weight: f64,
}

/// The largest `lambda` needs the fewest runs. The others tolerate runs that execute only previously unseen functions.
const MIXTURE: [MixtureComponent; 3] = [
    MixtureComponent { lambda: 0.999, weight: 0.98 },
    MixtureComponent { lambda: 0.8, weight: 0.01 },
    MixtureComponent { lambda: 0.4, weight: 0.01 },
];

/// Of the runs beyond the minimum, one in this many is used only to estimate costs.
const WARM_UP_DIVISOR: u64 = 5;

/// The bound to guarantee for the functions that marking may change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Budget {
    /// The maximum mean fraction of a run's instructions that those functions may execute.
    #[serde(rename = "share")]
    pub max_fraction: Probability,
    /// The confidence level of the bound.
    pub confidence: Probability,
}

impl Default for Budget {
    fn default() -> Self {
        Self { max_fraction: Probability(0.01), confidence: Probability(0.99) }
    }
}

/// The functions that are excluded from marking, and the bound that holds for all others.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FunctionSelection {
    /// The excluded functions, as indices among the defined functions.
    #[serde(skip)]
    pub(super) excluded_indices: Vec<usize>,
    /// The excluded functions, as indices in the function index space.
    pub hot_functions: Vec<u32>,
    /// The bound for the selected functions as a set.
    pub bound: Budget,
    /// The mean instruction fraction of the selected functions in the profile's own runs. It is not a guarantee.
    #[serde(rename = "observed_share")]
    pub observed_fraction: f64,
    /// The fraction of the expected post-optimization evidence that is in the selected functions.
    #[serde(rename = "evidence_share")]
    pub evidence_fraction: f64,
    /// The number of runs in the profile.
    #[serde(rename = "runs")]
    pub run_count: usize,
}

impl fmt::Display for FunctionSelection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "With {} confidence, on average at most {} of a run's instructions are in changed functions \
             ({:.3}% in the {} runs; hot functions excluded: {})",
            self.bound.confidence,
            self.bound.max_fraction,
            self.observed_fraction * 100.0,
            self.run_count,
            self.hot_functions.len()
        )
    }
}

/// An error in selecting the functions to mark.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SelectionError {
    /// The module is invalid.
    #[error(transparent)]
    Module(#[from] ModuleError),
    /// The module cannot be analyzed for marking.
    #[error("cannot analyze the module")]
    Analysis(#[from] crate::EmbedError),
    /// The profile's hash or function indices do not match the module.
    #[error("the profile is of another module. Instrument and profile exactly the file that you mark")]
    ModuleMismatch,
    /// The bound cannot be guaranteed even for the functions that never ran.
    #[error(
        "too few runs: a bound of {} with {} confidence needs at least {required_count}, and the profile has \
         {run_count}. Add runs (twice that number leaves more functions to mark), or raise the budget",
        budget.max_fraction,
        budget.confidence
    )]
    TooFewRuns {
        /// The requested bound.
        budget: Budget,
        /// The number of runs in the profile.
        run_count: u64,
        /// The total number of runs that suffices, if the additional runs reach no new function.
        required_count: u64,
    },
}

/// One function's contribution to one run.
struct FunctionLoss {
    instruction_fraction: f64,
    /// The function's cost before this run.
    prior_cost: f64,
}

impl Profile {
    /// Excludes the hot functions of `module` from marking by recording them in `options`. The remaining functions have
    /// as much evidence as possible within `budget`.
    ///
    /// # Errors
    ///
    /// Fails if `module` is invalid or was not profiled, or if the profile has too few runs for `budget`.
    pub fn exclude_hot_functions(
        &self,
        module: &[u8],
        key: &SecretKey,
        budget: Budget,
        options: &mut EmbedOptions,
    ) -> Result<FunctionSelection, SelectionError> {
        let evidence_bits = Embedder::new(module, key, options)?.estimate_post_optimization_bits();
        let selection = self.select_functions(module, &evidence_bits, budget)?;
        options.excluded_functions.clone_from(&selection.excluded_indices);
        Ok(selection)
    }

    /// `evidence_bits` has the expected post-optimization evidence of each defined function.
    pub(super) fn select_functions(
        &self,
        module: &[u8],
        evidence_bits: &[f64],
        budget: Budget,
    ) -> Result<FunctionSelection, SelectionError> {
        let functions = Module::parse(module)?.functions;
        if ModuleHash::of(module).0 != self.module_sha256 || evidence_bits.len() != functions.len() {
            return Err(SelectionError::ModuleMismatch);
        }
        let defined_indices: BTreeMap<u32, usize> =
            functions.iter().map(|function| function.wasm_index).zip(0..).collect();
        let run_count = self.runs.len() as u64;
        let warm_up_count = budget.count_warm_up_runs(run_count);
        let (mut fraction_sums, mut costs) = (vec![0.0; functions.len()], vec![0.0f64; functions.len()]);
        let mut losses_by_run = Vec::new();
        for (run, run_number) in self.runs.iter().zip(1..) {
            let total = run.iter().map(|&(_, instruction_count)| instruction_count as f64).sum::<f64>().max(1.0);
            let mut losses = Vec::new();
            for &(function_index, instruction_count) in run {
                let &index = defined_indices.get(&function_index).ok_or(SelectionError::ModuleMismatch)?;
                let instruction_fraction = instruction_count as f64 / total;
                losses.push(FunctionLoss { instruction_fraction, prior_cost: costs[index] });
                fraction_sums[index] += instruction_fraction;
                // Costs never decrease, so the selected set for any threshold only shrinks.
                let mean_fraction = fraction_sums[index] / warm_up_count.max(run_number) as f64;
                costs[index] = costs[index].max(mean_fraction / evidence_bits[index].max(f64::EPSILON));
            }
            losses_by_run.push(losses);
        }
        let compute_run_losses = |threshold: f64| -> Vec<f64> {
            let is_selected = |loss: &&FunctionLoss| loss.prior_cost <= threshold;
            let sum_losses =
                |run: &Vec<FunctionLoss>| run.iter().filter(is_selected).map(|loss| loss.instruction_fraction).sum();
            losses_by_run.iter().map(sum_losses).collect()
        };

        // At threshold 0, a run's loss comes only from functions that no earlier run reached.
        let min_losses = compute_run_losses(0.0);
        if !budget.is_certified(&min_losses, run_count) {
            let required_count =
                run_count + find_min_count(|extra| budget.is_certified(&min_losses, run_count + extra));
            return Err(SelectionError::TooFewRuns { budget, run_count, required_count });
        }
        let mut thresholds = costs.clone();
        thresholds.sort_by(f64::total_cmp);
        let certified_count =
            thresholds.partition_point(|&threshold| budget.is_certified(&compute_run_losses(threshold), run_count));
        let threshold = thresholds[..certified_count].last().copied().unwrap_or(0.0);

        let (selected_indices, excluded_indices): (Vec<usize>, Vec<usize>) =
            (0..costs.len()).partition(|&index| costs[index] <= threshold);
        let sum_selected = |values: &[f64]| selected_indices.iter().fold(0.0, |sum, &index| sum + values[index]);
        Ok(FunctionSelection {
            hot_functions: excluded_indices.iter().map(|&index| functions[index].wasm_index).collect(),
            excluded_indices,
            bound: budget,
            observed_fraction: sum_selected(&fraction_sums) / run_count as f64,
            evidence_fraction: sum_selected(evidence_bits) / evidence_bits.iter().sum::<f64>().max(f64::EPSILON),
            run_count: self.runs.len(),
        })
    }
}

impl Budget {
    /// The minimum number of runs with which this bound can be certified for any selection.
    pub(super) fn min_run_count(self) -> u64 {
        self.min_test_run_count() + 1
    }

    fn min_test_run_count(self) -> u64 {
        find_min_count(|test_run_count| self.rejects_null_hypothesis(&[], test_run_count))
    }

    /// Returns the number of initial runs that only estimate costs. It must be independent of the runs' contents.
    fn count_warm_up_runs(self, run_count: u64) -> u64 {
        run_count.saturating_sub(self.min_test_run_count()).div_ceil(WARM_UP_DIVISOR)
    }

    /// Whether `run_count` runs certify the bound, if the first ones have `losses` and any others have no loss.
    fn is_certified(self, losses: &[f64], run_count: u64) -> bool {
        let warm_up_count = self.count_warm_up_runs(run_count);
        self.rejects_null_hypothesis(
            losses.get(warm_up_count as usize..).unwrap_or_default(),
            run_count - warm_up_count,
        )
    }

    /// Tests the null hypothesis that the mean loss exceeds the budget. Under it the e-value has an expectation of at
    /// most 1, so by Markov's inequality it reaches `1 / (1 - confidence)` with probability at most `1 - confidence`.
    fn rejects_null_hypothesis(self, losses: &[f64], test_run_count: u64) -> bool {
        let budget = self.max_fraction.get();
        let components = MIXTURE.iter().map(|&MixtureComponent { lambda, weight }| {
            let log_factor = |loss: f64| libm::log1p(lambda * (budget - loss.min(1.0)) / (1.0 - budget));
            let lossless_log_product = (test_run_count - losses.len() as u64) as f64 * log_factor(0.0);
            weight * libm::exp(losses.iter().map(|&loss| log_factor(loss)).sum::<f64>() + lossless_log_product)
        });
        components.sum::<f64>() * (1.0 - self.confidence.get()) >= 1.0
    }
}
