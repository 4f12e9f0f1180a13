//! The result of `profile estimate`: the hottest functions, and the number of additional runs that are needed.

use std::collections::BTreeMap;

use serde::Serialize;
use wasmtint_engine::debug_info::FunctionNames;
use wasmtint_engine::module::Module;

use super::intervals::find_min_count;
use super::{Budget, Estimate, Interval, Probability, Profile, ProfileError};
use crate::demangle::format_function_label;
use crate::examine::formatting::format_quantity;
use crate::record::ModuleHash;

/// An overview of a profile. It serializes to the JSON of `profile estimate`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProfileSummary {
    /// The number of runs in the profile.
    #[serde(rename = "runs")]
    pub run_count: usize,
    /// The number of functions that some run reached.
    #[serde(rename = "functions_reached")]
    pub reached_function_count: usize,
    /// The confidence level of each interval.
    pub confidence: Probability,
    /// The hottest functions, in descending order.
    pub hottest: Vec<HotFunction>,
    /// The approximate number of additional runs that would reach the requested precision.
    pub more_runs_for_precision: usize,
    /// The minimum number of additional runs that the default budget needs.
    pub more_runs_for_budget: usize,
    #[serde(skip)]
    precision: Probability,
    #[serde(skip)]
    unreached: Estimate,
}

/// One function of a [`ProfileSummary`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HotFunction {
    /// The index in the function index space.
    pub index: u32,
    /// The statistics of the function, excluding its callees.
    #[serde(flatten)]
    pub estimate: Estimate,
    #[serde(skip)]
    display_name: String,
}

impl Profile {
    /// Summarizes the `function_count` hottest functions. `precision` is the target margin of each function's
    /// instruction fraction. If the profiled `module` is given, the functions are displayed with their names.
    ///
    /// # Errors
    ///
    /// [`ProfileError::ModuleMismatch`] if `module` is not the profiled module.
    pub fn summarize(
        &self,
        function_count: usize,
        precision: Probability,
        module: Option<&[u8]>,
    ) -> Result<ProfileSummary, ProfileError> {
        let mut names = module.map(|module| self.read_function_names(module)).transpose()?.unwrap_or_default();
        let hottest = self.functions.iter().take(function_count).map(|function| HotFunction {
            index: function.index,
            estimate: function.estimate,
            display_name: names.remove(&function.index).unwrap_or_else(|| format!("function {}", function.index)),
        });
        let count_missing_runs = |required_count: u64| required_count.saturating_sub(self.runs.len() as u64) as usize;
        let budget = Budget { confidence: self.confidence, ..Budget::default() };
        Ok(ProfileSummary {
            run_count: self.runs.len(),
            reached_function_count: self.functions.len(),
            confidence: self.confidence,
            hottest: hottest.collect(),
            more_runs_for_precision: count_missing_runs(self.estimate_run_count(precision)),
            more_runs_for_budget: count_missing_runs(budget.min_run_count()),
            precision,
            unreached: self.unreached,
        })
    }

    fn read_function_names(&self, module: &[u8]) -> Result<BTreeMap<u32, String>, ProfileError> {
        if ModuleHash::of(module).0 != self.module_sha256 {
            return Err(ProfileError::ModuleMismatch);
        }
        let module = Module::parse(module)?;
        let names = FunctionNames::parse(&module);
        Ok(module
            .functions
            .iter()
            .map(|function| (function.wasm_index, format_function_label(&names, function)))
            .collect())
    }

    /// Estimates the total number of runs at which the margin of every instruction fraction is at most `precision`.
    pub(super) fn estimate_run_count(&self, precision: Probability) -> u64 {
        // An interval is widest when its mean is 0.5.
        let means = self.functions.iter().map(|function| function.estimate.instruction_fraction.mean);
        let worst_mean = means.min_by(|left, right| (left - 0.5).abs().total_cmp(&(right - 0.5).abs())).unwrap_or(0.0);
        find_min_count(|run_count| {
            Interval::hoeffding(worst_mean, run_count, self.confidence).margin() <= precision.get()
        })
    }
}

impl ProfileSummary {
    /// The column headings of [`ProfileSummary::format_rows`].
    pub const COLUMN_HEADINGS: [&str; 4] =
        ["Fraction of instructions", "Probability of reaching", "Calls per run", "Function"];

    /// Formats the line above the table.
    pub fn format_headline(&self) -> String {
        let (runs, functions) =
            (format_quantity(self.run_count, "run"), format_quantity(self.reached_function_count, "function"));
        format!("{runs} reached {functions}. Each interval holds with {} confidence.", self.confidence)
    }

    /// Formats one table row for each hot function, and one for unreached code. Function names are not escaped.
    pub fn format_rows(&self) -> Vec<[String; 4]> {
        let format_row = |(name, estimate): (&str, Estimate)| {
            let Estimate { frequency, reach_probability, instruction_fraction } = estimate;
            [
                format_interval(instruction_fraction),
                format_interval(reach_probability),
                format!("{frequency:.1}"),
                name.into(),
            ]
        };
        let hottest = self.hottest.iter().map(|function| (function.display_name.as_str(), function.estimate));
        hottest.chain([("any that no run reached", self.unreached)]).map(format_row).collect()
    }

    /// Formats the lines below the table, which state how many more runs are needed.
    pub fn format_run_requirements(&self) -> Vec<String> {
        let for_precision = match self.more_runs_for_precision {
            0 => "no more runs".into(),
            run_count => format!("about {}", format_quantity(run_count, "more run")),
        };
        let mut lines = vec![format!("Estimating every fraction to within {} needs {for_precision}.", self.precision)];
        if self.more_runs_for_budget > 0 {
            let (budget, runs) =
                (Budget::default().max_fraction, format_quantity(self.more_runs_for_budget, "more run"));
            lines.push(format!("Marking with a budget of {budget} needs at least {runs}."));
        }
        lines
    }
}

/// The limits are rounded outward, so that the printed interval keeps its coverage.
fn format_interval(interval: Interval) -> String {
    let (low, high) = ((interval.low * 1e4).floor() / 100.0, (interval.high * 1e4).ceil() / 100.0);
    format!("{:6.2}% ({low:.2} to {high:.2})", interval.mean * 100.0)
}
