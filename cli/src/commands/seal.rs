//! `wasmtint seal`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use wasmtint_core::case::{SealSummary, seal_ledger};

use crate::io::save::OutputKind;
use crate::io::seal_files::{SealFiles, load_roots, prepare_output};
use crate::io::{load, show};

#[derive(clap::Args)]
#[command(
    after_help = "Repeat the command once the authority's response is saved as FILE.tsr, to verify the response."
)]
pub struct Args {
    /// The ledger, or - for standard input
    ledger: PathBuf,
    /// The secret key that issued the receipts: a file, or env://NAME
    #[arg(short, long)]
    key: PathBuf,
    /// The seal to write. Its time-stamp request goes to FILE.tsq, and its private leaf list to FILE.leaves
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The root certificates against which to validate an existing token FILE.tsr
    #[arg(long, value_name = "FILE.pem")]
    tsa_root: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let (key, roots) = (load::read_secret_key(&args.key)?, load_roots(args.tsa_root.as_deref())?);
    let inputs: Vec<&Path> = [&args.ledger, &args.key].into_iter().chain(&args.tsa_root).map(AsRef::as_ref).collect();
    let files = SealFiles::new(&args.output);
    let existing = files.load_existing()?;
    let seal_output =
        existing.seal.is_none().then(|| prepare_output(&files.seal, OutputKind::Text, &inputs)).transpose()?;
    let leaf_list_output = existing.leaf_list.is_none().then(|| files.prepare_leaf_list(&inputs)).transpose()?;
    let request_output = prepare_output(&files.request, OutputKind::Text, &inputs)?;

    let describe_failure = || {
        format!("cannot seal {} as {}", show::format_input_path(&args.ledger), show::format_input_path(&args.output))
    };
    let result = seal_ledger(load::open_reader(&args.ledger)?, &key, existing).with_context(describe_failure)?;
    let (seal, leaf_list) = (result.seal().to_json(), result.leaf_list().to_json());
    let request = result.seal().encode_timestamp_request();
    // The seal is committed first: of several concurrent processes, only the one that creates it writes the other files.
    let staged_files = [
        seal_output.as_ref().map(|output| output.stage(seal.as_bytes())).transpose()?,
        leaf_list_output.as_ref().map(|output| output.stage(leaf_list.as_bytes())).transpose()?,
        Some(request_output.stage(&request)?),
    ];
    staged_files.into_iter().flatten().try_for_each(|staged| staged.commit())?;

    let summary = result
        .summarize(files.format_paths(), roots.as_ref())
        .with_context(|| show::format_input_path(&args.output))?;
    summary.warnings.iter().for_each(show::print_warning);
    if json { show::print_json(&summary) } else { print_summary(&summary) }?;
    Ok(ExitCode::SUCCESS)
}

fn print_summary(summary: &SealSummary) -> Result<()> {
    let rows: Vec<_> = summary.rows.iter().map(|(label, value)| (*label, show::escape_text(value))).collect();
    show::print_line(show::format_block(show::escape_text(&summary.headline), &rows))?;
    summary.next_step.iter().for_each(|sentence| show::print_stderr(show::escape_text(sentence)));
    Ok(())
}
