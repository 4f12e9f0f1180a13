//! The options of `embed` and `stamp` that keep the mark out of hot code.

use std::path::PathBuf;

use anyhow::{Context, Result};
use wasmtint_core::profile::{Budget, FunctionSelection, Probability, Profile};
use wasmtint_core::{EmbedOptions, SecretKey};

use crate::io::{load, show};

#[derive(clap::Args)]
#[command(next_help_heading = "Hot code")]
pub struct ProfileArgs {
    /// Exclude the hot functions of this profile from marking (see `wasmtint profile`)
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// The maximum mean fraction of a run's instructions that may be in changed functions
    #[arg(long, value_name = "PERCENT", default_value_t = Budget::default().max_fraction, requires = "profile")]
    hot_budget: Probability,
    /// The confidence level of that bound
    #[arg(long, value_name = "PERCENT", default_value_t = Budget::default().confidence, requires = "profile")]
    confidence: Probability,
}

impl ProfileArgs {
    /// If a profile was given, excludes its hot functions in `options` and returns the resulting guarantee.
    pub fn select_functions(
        &self,
        module: &[u8],
        key: &SecretKey,
        options: &mut EmbedOptions,
    ) -> Result<Option<FunctionSelection>> {
        let Some(path) = &self.profile else { return Ok(None) };
        let profile = Profile::from_json(&load::read_bytes(path)?).with_context(|| show::format_input_path(path))?;
        let budget = Budget { max_fraction: self.hot_budget, confidence: self.confidence };
        profile
            .exclude_hot_functions(module, key, budget, options)
            .map(Some)
            .with_context(|| show::format_input_path(path))
    }
}
