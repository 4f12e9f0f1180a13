//! Profile-guided marking, which keeps the mark out of hot code.
//!
//! [`instrument()`] adds basic-block counters to a module. An [`Estimator`] aggregates one [`ProfileSample`] per
//! execution (a *run*) into a [`Profile`], and [`Profile::exclude_hot_functions`] selects the functions to leave
//! unmarked. `docs/profiles.md` defines the file formats and proves the guarantee.

mod basic_blocks;
mod estimate;
mod instrument;
mod intervals;
mod selection;
mod summary;
#[cfg(test)]
mod tests;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::input::strip_bom;
pub use estimate::{BlockCount, Estimator, ProfileSample};
pub use instrument::{InstrumentError, InstrumentedModule, instrument};
pub use intervals::{Interval, Probability};
pub use selection::{Budget, FunctionSelection, SelectionError};
pub use summary::{HotFunction, ProfileSummary};
use wasmtint_engine::module::ModuleError;

/// The version of the JSON formats of runs and profiles.
const FORMAT_VERSION: u32 = 1;

/// Estimates of where a module executes its instructions, from a set of runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    version: u32,
    /// The SHA-256 of the uninstrumented module.
    #[serde(with = "const_hex::serde::no_prefix")]
    module_sha256: [u8; 32],
    /// The confidence level of each individual interval.
    confidence: Probability,
    /// The estimate for every function and block that no run reached.
    unreached: Estimate,
    /// The functions that some run reached, hottest first.
    functions: Vec<FunctionEstimate>,
    /// For each run, pairs of a function index and the number of instructions executed in that function.
    runs: Vec<Vec<(u32, u64)>>,
}

/// The execution statistics of one function or basic block.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean number of entries per run.
    pub frequency: f64,
    /// The probability that a run reaches the code.
    #[serde(rename = "reached")]
    pub reach_probability: Interval,
    /// The mean fraction of a run's instructions that the code executes.
    #[serde(rename = "share")]
    pub instruction_fraction: Interval,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct FunctionEstimate {
    /// The index in the function index space, which starts with the imports.
    index: u32,
    /// Excludes the instructions of callees.
    #[serde(flatten)]
    estimate: Estimate,
    /// The basic blocks that some run reached, in code order.
    blocks: Vec<BlockEstimate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct BlockEstimate {
    /// The module offset of the first instruction.
    offset: u32,
    #[serde(rename = "instructions")]
    instruction_count: u32,
    #[serde(flatten)]
    estimate: Estimate,
}

/// An error in reading or aggregating runs, or in reading a profile.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProfileError {
    /// The file is not a valid run.
    #[error("the file is not a run: {0}. Give the JSON that `takeRun` returns (see docs/profiles.md)")]
    InvalidSample(String),
    /// The file is not a valid profile.
    #[error("the file is not a profile: {0}. Estimate one from your runs")]
    InvalidProfile(String),
    /// The file has this unsupported format version.
    #[error("`version` is {0}, but only version {FORMAT_VERSION} is supported. Use the wasmtint that wrote the file")]
    UnsupportedVersion(u64),
    /// Two runs come from different modules.
    #[error("`module_sha256` differs from that of the preceding runs. Keep only the runs of one build")]
    MixedModules,
    /// A run executed no instruction, so its fractions are undefined.
    #[error("the run executed no instruction. Omit it, and call `takeRun` once per input, after the work is done")]
    EmptySample,
    /// No run was added.
    #[error("no runs were given. Save some from the instrumented module")]
    NoSamples,
    /// The module whose function names were requested is not the profiled one.
    #[error("the runs are of another module: `module_sha256` differs. Give the module that was instrumented")]
    ModuleMismatch,
    /// The module whose function names were requested is invalid.
    #[error(transparent)]
    Module(#[from] ModuleError),
}

impl Profile {
    /// Parses a stored profile.
    ///
    /// # Errors
    ///
    /// [`ProfileError::UnsupportedVersion`] or [`ProfileError::InvalidProfile`].
    pub fn from_json(json: &[u8]) -> Result<Self, ProfileError> {
        parse_versioned(json, ProfileError::InvalidProfile)
    }

    /// Serializes the profile as one line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a profile contains only numbers") + "\n"
    }
}

/// Checks `version` first, because another version may have other fields.
fn parse_versioned<T: DeserializeOwned>(json: &[u8], to_error: fn(String) -> ProfileError) -> Result<T, ProfileError> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    let json = strip_bom(json);
    let convert_error = |error: serde_json::Error| to_error(error.to_string());
    match serde_json::from_slice(json).map_err(convert_error)? {
        Header { version } if version != u64::from(FORMAT_VERSION) => Err(ProfileError::UnsupportedVersion(version)),
        _ => serde_json::from_slice(json).map_err(convert_error),
    }
}
