//! `wasmtint extract`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::io::{load, verdict};
use crate::options::suspect::{SuspectArgs, open_input_file};

#[derive(clap::Args)]
pub struct Args {
    /// The secret key: a file, or env://NAME
    #[arg(short, long)]
    key: PathBuf,
    #[command(flatten)]
    input: SuspectArgs,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let (key, suspect) = (load::read_secret_key(&args.key)?, open_input_file(&args.input.suspect)?);
    let finding = args.input.build_examiner()?.extract(suspect, &key)?;
    verdict::print_finding(&finding, json)?;
    Ok(finding.outcome.exit_status().into())
}
