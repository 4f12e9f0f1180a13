//! Aggregates runs into a profile. Runs are added one at a time, and only their per-function totals are retained.

use std::collections::BTreeMap;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{
    BlockEstimate, Estimate, FORMAT_VERSION, FunctionEstimate, Interval, Probability, Profile, ProfileError,
    parse_versioned,
};

/// In the stored format, the counter with this offset counts a function's calls. No instruction has that offset.
pub(super) const CALL_COUNTER_OFFSET: u32 = 0;

/// The execution count of one basic block. In JSON it is an array of these four fields.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct BlockCount {
    /// The index in the function index space.
    pub function_index: u32,
    /// The module offset of the block, or 0 for the counter of the function's calls.
    pub offset: u32,
    /// The number of instructions in the block.
    pub instruction_count: u32,
    /// The number of times that the block was entered.
    pub execution_count: u64,
}

/// The counts of one run: one execution of an instrumented module on one input.
#[derive(Clone, Debug, Deserialize)]
pub struct ProfileSample {
    /// The SHA-256 of the uninstrumented module.
    #[serde(with = "const_hex::serde::no_prefix")]
    pub module_sha256: [u8; 32],
    /// The executed blocks. Counts of the same block are summed, so the lists of several threads can be concatenated.
    pub blocks: Vec<BlockCount>,
}

impl ProfileSample {
    /// Parses the JSON that `takeRun` returns.
    ///
    /// # Errors
    ///
    /// [`ProfileError::UnsupportedVersion`] or [`ProfileError::InvalidSample`].
    pub fn from_json(json: &[u8]) -> Result<Self, ProfileError> {
        parse_versioned(json, ProfileError::InvalidSample)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BlockKey {
    function_index: u32,
    offset: u32,
    instruction_count: u32,
}

/// Sums over all runs, for one function or block.
#[derive(Default)]
struct Totals {
    entry_count: f64,
    reaching_run_count: u64,
    instruction_fraction: f64,
}

/// Aggregates runs, which must be independent samples from the input distribution of interest.
#[derive(Default)]
pub struct Estimator {
    module_sha256: [u8; 32],
    functions: BTreeMap<u32, Totals>,
    blocks: BTreeMap<BlockKey, Totals>,
    runs: Vec<Vec<(u32, u64)>>,
}

impl Estimator {
    /// Adds one run.
    ///
    /// # Errors
    ///
    /// Fails if `sample` belongs to another module than the preceding samples, executed no instruction, or has counts
    /// that overflow. The estimator is then unchanged.
    pub fn add_sample(&mut self, sample: &ProfileSample) -> Result<(), ProfileError> {
        if !self.runs.is_empty() && sample.module_sha256 != self.module_sha256 {
            return Err(ProfileError::MixedModules);
        }
        let total = sample.blocks.iter().try_fold(0u64, |total, block| {
            total.checked_add(block.execution_count.checked_mul(block.instruction_count.into())?)
        });
        let total_instructions = match total {
            None => return Err(ProfileError::InvalidSample("the total instruction count exceeds 64 bits".into())),
            Some(0) => return Err(ProfileError::EmptySample),
            Some(total) => total as f64,
        };

        let mut block_entries: BTreeMap<BlockKey, f64> = BTreeMap::new();
        let mut function_instructions: BTreeMap<u32, u64> = BTreeMap::new();
        for block in sample.blocks.iter().filter(|block| block.execution_count > 0) {
            let &BlockCount { function_index, offset, instruction_count, execution_count } = block;
            *function_instructions.entry(function_index).or_default() += execution_count * u64::from(instruction_count);
            let entry_count = match offset {
                CALL_COUNTER_OFFSET => &mut self.functions.entry(function_index).or_default().entry_count,
                _ => block_entries.entry(BlockKey { function_index, offset, instruction_count }).or_default(),
            };
            *entry_count += execution_count as f64;
        }
        for (block, entry_count) in block_entries {
            let totals = self.blocks.entry(block).or_default();
            totals.entry_count += entry_count;
            totals.reaching_run_count += 1;
            totals.instruction_fraction += entry_count * f64::from(block.instruction_count) / total_instructions;
        }
        for (&function_index, &instruction_count) in &function_instructions {
            let totals = self.functions.entry(function_index).or_default();
            totals.reaching_run_count += 1;
            totals.instruction_fraction += instruction_count as f64 / total_instructions;
        }
        self.module_sha256 = sample.module_sha256;
        self.runs.push(function_instructions.into_iter().collect());
        Ok(())
    }

    /// Builds the profile. `confidence` is the level of each individual interval.
    ///
    /// # Errors
    ///
    /// [`ProfileError::NoSamples`] if no run was added.
    pub fn build_profile(self, confidence: Probability) -> Result<Profile, ProfileError> {
        let run_count = self.runs.len() as u64;
        if run_count == 0 {
            return Err(ProfileError::NoSamples);
        }
        let mut interval_cache = BTreeMap::new();
        let mut build_estimate = |totals: &Totals| {
            let mean_fraction = (totals.instruction_fraction / run_count as f64).min(1.0);
            Estimate {
                frequency: totals.entry_count / run_count as f64,
                reach_probability: *interval_cache
                    .entry(totals.reaching_run_count)
                    .or_insert_with(|| Interval::clopper_pearson(totals.reaching_run_count, run_count, confidence)),
                instruction_fraction: Interval::hoeffding(mean_fraction, run_count, confidence),
            }
        };
        let mut functions = Vec::new();
        for (&function_index, totals) in &self.functions {
            let first_key = BlockKey { function_index, offset: 0, instruction_count: 0 };
            let blocks = (self.blocks.range(first_key..))
                .take_while(|(key, _)| key.function_index == function_index)
                .map(|(&BlockKey { offset, instruction_count, .. }, totals)| BlockEstimate {
                    offset,
                    instruction_count,
                    estimate: build_estimate(totals),
                })
                .collect();
            functions.push(FunctionEstimate { index: function_index, estimate: build_estimate(totals), blocks });
        }
        let mean_fraction = |function: &FunctionEstimate| function.estimate.instruction_fraction.mean;
        functions.sort_by(|left, right| mean_fraction(right).total_cmp(&mean_fraction(left)));

        // Input files are often grouped by workload, but the sequential test needs exchangeable runs. So shuffle them.
        let mut runs: Vec<_> = (0u64..).zip(self.runs).collect();
        runs.sort_by_cached_key(|(index, _)| <[u8; 32]>::from(Sha256::digest(index.to_le_bytes())));
        Ok(Profile {
            version: FORMAT_VERSION,
            module_sha256: self.module_sha256,
            confidence,
            unreached: build_estimate(&Totals::default()),
            functions,
            runs: runs.into_iter().map(|(_, run)| run).collect(),
        })
    }
}
