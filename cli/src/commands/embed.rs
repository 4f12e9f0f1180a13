//! `wasmtint embed`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use wasmtint_core::Message;
use wasmtint_core::profile::FunctionSelection;
use wasmtint_core::record::Timestamp;
use wasmtint_core::stamp::{CopySummary, IssuedCopy, MarkKind, OutputNames, Stamper};

use crate::io::ledger_file::LedgerFile;
use crate::io::save::{self, Output, OutputKind};
use crate::io::{load, show, verdict};
use crate::options::marking::{MarkingArgs, MarkingInputs};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("mark").required(true))]
pub struct Args {
    /// The recipient: any ID of up to 255 bytes. The mark identifies the recipient and the release, for `trace`
    #[arg(long, value_name = "RECIPIENT", value_parser = Message::from_user_input, allow_hyphen_values = true, group = "mark")]
    to: Option<Message>,
    /// A short message to embed instead, which `extract` recovers with only the key
    #[arg(short, long, value_name = "TEXT", value_parser = Message::from_user_input, allow_hyphen_values = true, group = "mark")]
    #[arg(conflicts_with = "release")]
    message: Option<Message>,
    /// The output path, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Check the release against this ledger, and append the copy's receipt to it, for `trace`
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
    /// Write a receipt, with which a third party can verify the mark without the secret key
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
    #[command(flatten)]
    marking: MarkingArgs,
}

#[derive(Serialize)]
struct JsonResult<'a> {
    #[serde(flatten)]
    copy: CopySummary,
    output: Cow<'a, str>,
    receipt: Option<Cow<'a, str>>,
    ledger: Option<Cow<'a, str>>,
    profile: Option<&'a FunctionSelection>,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let outputs = Outputs::new(&args)?;
    let message = args.to.as_ref().or(args.message.as_ref()).context("pass --to or -m")?;
    let MarkingInputs { release, key, mut options, profile, debug_path } =
        args.marking.load_inputs(if args.to.is_some() { MarkKind::Copy } else { MarkKind::Message })?;
    options.first_recipient = Some(message.clone());
    save::require_distinct(&args.output, debug_path.as_deref().as_slice())?;

    let (ledger_file, ledger) = args.ledger.as_deref().map(LedgerFile::open).transpose()?.unzip();
    let input_name = show::format_input_path(&args.marking.input);
    let stamper = match ledger {
        Some(ledger) => Stamper::with_ledger(release, &key, options, ledger),
        None => Stamper::new(release, &key, options),
    }
    .context(input_name.clone())?;
    let file_name = args.output.file_name().unwrap_or_default().to_string_lossy().into();
    let mut copy = stamper.issue_as(message, file_name, Timestamp::now()).context(input_name)?;
    // Only a ledger can identify an existing file as a release.
    if args.output.is_dir() || ledger_file.is_some() && args.output.is_file() && !outputs.copy.is_stream() {
        let existing = load::read_contents(&args.output)?;
        stamper
            .check_replacement(&existing, &copy)
            .with_context(|| format!("cannot write {}", show::format_input_path(&args.output)))?;
    }
    outputs.write(&mut copy, ledger_file)?;

    let names = OutputNames {
        output: show::format_output_path(&args.output),
        ledger: args.ledger.as_deref().map(show::format_output_path),
        receipt: args.receipt.as_deref().map(show::format_output_path),
    };
    let summary = copy.describe(&names, !args.marking.no_payload, profile.as_ref().map(FunctionSelection::to_string));
    verdict::print_notes(&summary);
    let result = if json {
        show::to_json(&JsonResult {
            copy: copy.summary(),
            output: args.output.to_string_lossy(),
            receipt: args.receipt.as_deref().map(Path::to_string_lossy),
            ledger: args.ledger.as_deref().map(Path::to_string_lossy),
            profile: profile.as_ref(),
        })?
    } else {
        verdict::format_summary(&summary, copy.detection().is_found())
    };
    if outputs.count_stdout_uses() == 0 {
        show::print_line(result)?;
    } else {
        show::print_stderr(result);
    }
    Ok(ExitCode::SUCCESS)
}

struct Outputs {
    copy: Output,
    receipt: Option<Output>,
}

impl Outputs {
    fn new(args: &Args) -> Result<Self> {
        let mut used_paths = args.marking.collect_paths();
        if let Some(ledger) = &args.ledger {
            save::require_distinct(ledger, &used_paths)
                .context(format!("cannot use {} as --ledger", show::format_input_path(ledger)))?;
            used_paths.push(ledger);
        }
        let may_be_directory = args.marking.finish.is_some() || args.marking.input.is_dir();
        let copy = Output::new(
            &args.output,
            if may_be_directory { OutputKind::Package } else { OutputKind::Module },
            &used_paths,
        )?;
        used_paths.push(&args.output);
        let receipt =
            args.receipt.as_ref().map(|path| Output::new(path, OutputKind::Receipt, &used_paths)).transpose()?;
        let outputs = Self { copy, receipt };
        ensure!(
            outputs.count_stdout_uses() < 2,
            "-o and --receipt cannot both be standard output. Pass a file name for one"
        );
        Ok(outputs)
    }

    fn count_stdout_uses(&self) -> usize {
        self.receipt.iter().chain([&self.copy]).filter(|output| output.is_stdout()).count()
    }

    /// Writes the records first, so that a copy never exists without them.
    fn write(&self, copy: &mut IssuedCopy, mut ledger_file: Option<LedgerFile>) -> Result<()> {
        let existing_receipt = self.receipt.as_ref().and_then(|output| output.existing_receipt.as_ref());
        if let Some(existing_receipt) = existing_receipt {
            copy.reuse_receipt(existing_receipt).context("cannot write the --receipt file")?;
        }
        if let Some((ledger_file, line)) = ledger_file.as_mut().zip(copy.new_ledger_line()) {
            ledger_file.append(&line)?;
        }
        let staged_copy = self.copy.stage_copy(&copy.contents)?;
        if let Some(output) = self.receipt.as_ref().filter(|_| existing_receipt.is_none()) {
            output.write(copy.receipt.to_json().as_bytes())?;
        }
        ledger_file.as_mut().map_or(Ok(()), LedgerFile::verify_unchanged)?;
        staged_copy.commit()
    }
}
