//! `wasmtint verify`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use wasmtint_core::Message;
use wasmtint_core::examine::Claim;
use wasmtint_core::report::Report;

use crate::io::{load, show, verdict};
use crate::options::report::{ReportArgs, build_command_arguments};
use crate::options::suspect::{SuspectArgs, open_input_file};

#[derive(clap::Args)]
#[command(override_usage = "wasmtint verify [OPTIONS] <SUSPECT> -k <KEY> -m <TEXT>\n       \
                            wasmtint verify [OPTIONS] <SUSPECT> --receipt <FILE> -K <KEY.pub>")]
pub struct Args {
    /// The secret key: a file, or env://NAME
    #[arg(short, long)]
    key: Option<PathBuf>,
    /// The message to look for or, with --original, the recipient of a copy
    #[arg(short, long, value_name = "TEXT", value_parser = Message::new, allow_hyphen_values = true)]
    message: Option<Message>,
    /// The receipt of the copy to look for
    #[arg(long, value_name = "FILE", conflicts_with = "message")]
    receipt: Option<PathBuf>,
    /// The public key that must have issued the receipt: a file, or env://NAME
    #[arg(short = 'K', long, value_name = "KEY.pub", conflicts_with = "key")]
    public_key: Option<PathBuf>,
    /// Apply a Bonferroni correction for N tested marks, as `trace` does for the marks in its ledger
    #[arg(long = "among", value_name = "N", default_value_t = NonZeroUsize::MIN)]
    hypothesis_count: NonZeroUsize,
    #[command(flatten)]
    input: SuspectArgs,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let (claim, suspect) = (load_claim(&args)?, open_input_file(&args.input.suspect)?);
    let input_paths: Vec<&Path> = ([&args.key, &args.public_key, &args.receipt].into_iter().flatten())
        .chain([&args.input.suspect])
        .chain(&args.input.original.original)
        .map(PathBuf::as_path)
        .collect();
    let (output, examiner) = (args.report.prepare_output(&input_paths)?, args.input.build_examiner()?);
    let examiner = if output.is_some() { examiner.with_report_data() } else { examiner };
    let finding = examiner.verify(suspect, &claim.with_hypothesis_count(args.hypothesis_count.get()))?;
    if let Some(output) = output {
        // The report's command verifies a receipt with the public key, even if the secret key was given here.
        let key =
            args.key.as_deref().map(|key| args.receipt.as_ref().map_or(key.into(), |_| load::get_public_key_path(key)));
        let mut names = build_command_arguments(args.public_key.iter().chain(&key), args.receipt.as_deref());
        names.among = Some(args.hypothesis_count.get());
        output.write(Report::of_finding(&finding, &names, args.report.build_metadata()?)?.to_html().as_bytes())?;
    }
    verdict::print_finding(&finding, json)?;
    Ok(finding.outcome.exit_status().into())
}

fn load_claim(args: &Args) -> Result<Claim> {
    let Some(receipt_path) = &args.receipt else {
        let (Some(key), Some(message)) = (&args.key, &args.message) else {
            bail!("no mark was specified: give -k KEY with -m TEXT, or --receipt FILE with -K KEY.pub");
        };
        return Ok(Claim::from_message(&load::read_secret_key(key)?, message));
    };
    let keys = match (&args.public_key, &args.key) {
        (Some(public_key), _) => load::read_public_keys(public_key)?,
        (None, Some(secret_key)) => vec![load::read_secret_key(secret_key)?.public_key()],
        (None, None) => bail!("--receipt needs the expected issuer, because anyone can issue one: add -K KEY.pub"),
    };
    let receipt = load::read_receipt(receipt_path)?;
    receipt
        .select_key(&keys)
        .and_then(|key| Claim::from_receipt(receipt, &key))
        .with_context(|| show::format_input_path(receipt_path))
}
