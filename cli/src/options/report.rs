//! The options with which `verify`, `trace`, `compare` and `audit` write a report.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use wasmtint_core::record::Timestamp;
use wasmtint_core::report::{CommandArguments, ReportMetadata};

use crate::io::save::{Output, OutputKind};
use crate::io::seal_files::prepare_output;

/// The argument group of `--report` and `--case`, one of which the metadata options require.
pub const DOCUMENT_GROUP: &str = "document";

#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// Also write a self-contained HTML page that explains the result to a third party. It contains no secret
    #[arg(long, value_name = "FILE.html", group = DOCUMENT_GROUP)]
    report: Option<PathBuf>,
    /// The party that claims the program
    #[arg(long, value_name = "TEXT", requires = DOCUMENT_GROUP)]
    owner: Option<String>,
    /// The person who examined the suspect
    #[arg(long, value_name = "TEXT", requires = DOCUMENT_GROUP)]
    examiner: Option<String>,
    /// The title or reference number of the dispute
    #[arg(long, value_name = "TEXT", requires = DOCUMENT_GROUP)]
    reference: Option<String>,
    /// The location at which the suspect was found
    #[arg(long, value_name = "TEXT", requires = DOCUMENT_GROUP)]
    found_at: Option<String>,
}

impl ReportArgs {
    pub fn is_requested(&self) -> bool {
        self.report.is_some()
    }

    /// Prepares the report's file, if one is requested. It must not be one of the command's `inputs`.
    pub fn prepare_output(&self, inputs: &[&Path]) -> Result<Option<Output>> {
        self.report.as_deref().map(|path| prepare_output(path, OutputKind::Text, inputs)).transpose()
    }

    /// Returns the report's metadata, with the current time.
    pub fn build_metadata(&self) -> Result<ReportMetadata> {
        let unix_time = std::time::UNIX_EPOCH.elapsed().context("the system clock is set to a time before 1970")?;
        let mut metadata = ReportMetadata::new(Timestamp::from_second(unix_time.as_secs().try_into()?)?);
        (metadata.owner, metadata.examiner) = (self.owner.clone(), self.examiner.clone());
        (metadata.reference, metadata.found_at) = (self.reference.clone(), self.found_at.clone());
        Ok(metadata)
    }
}

/// Returns the paths for the command that a report prints. `record` is the receipt, ledger or case.
pub fn build_command_arguments<'a>(
    keys: impl IntoIterator<Item = &'a PathBuf>,
    record: Option<&Path>,
) -> CommandArguments {
    let mut input_paths = CommandArguments::default();
    input_paths.keys = keys.into_iter().map(|key| path_to_string(key)).collect();
    input_paths.record = record.map(path_to_string);
    input_paths
}

pub fn path_to_string(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
