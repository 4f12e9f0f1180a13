//! `wasmtint trace`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use walkdir::WalkDir;
use wasmtint_core::examine::{Examiner, Outcome, Trace, TraceTotals, TracedModule, Tracer, UnreadInput, VerdictLine};

use crate::io::show::{self, SUCCESS_STYLE, WARNING_STYLE};
use crate::io::{advice, is_stdio, load};
use crate::options::case::CaseArgs;
use crate::options::original::OriginalArg;
use crate::options::suspect::open_input_file;

/// The number of files that are traced concurrently before their results are printed in order.
const BATCH_SIZE: usize = 512;

#[derive(clap::Args)]
pub struct Args {
    /// The files and directories to examine, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The ledger that `stamp` wrote
    #[arg(long, value_name = "FILE")]
    ledger: PathBuf,
    /// The public key that must have issued the receipts: a file, or env://NAME. Repeat it for several keys
    #[arg(short = 'K', long, value_name = "KEY.pub", required = true)]
    public_key: Vec<PathBuf>,
    #[command(flatten)]
    original: OriginalArg,
    #[command(flatten)]
    case: CaseArgs,
}

struct SuspectPath {
    path: PathBuf,
    /// Whether the file was found by traversing a directory, as opposed to named by the user.
    is_directory_entry: bool,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let keys =
        args.public_key.iter().map(|source| load::read_public_keys(source)).collect::<Result<Vec<_>>>()?.concat();
    let examiner = args.original.build_examiner()?;
    let examiner = if args.case.is_requested() { examiner.with_report_data() } else { examiner };
    let mut ledger = load::read_ledger(&args.ledger)?;
    let suspects: Vec<_> = args.paths.iter().flat_map(|path| list_suspects(path, &args.paths)).collect();
    let input_paths = (args.public_key.iter().chain(&args.original.original).chain([&args.ledger]))
        .chain(suspects.iter().flatten().map(|suspect| &suspect.path))
        .map(PathBuf::as_path);
    let mut outputs = args.case.prepare_outputs(&mut ledger, &input_paths.collect::<Vec<_>>())?;
    let tracer = Tracer::new(ledger, &keys).with_context(|| show::format_input_path(&args.ledger))?;

    let progress = if suspects.len() > 1 { ProgressBar::new(suspects.len() as u64) } else { ProgressBar::hidden() };
    progress.set_style(ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} files")?);
    let mut totals = TraceTotals::new(&tracer);
    for batch in suspects.chunks(BATCH_SIZE) {
        let results = batch.par_iter().with_max_len(1).map(|suspect| trace_file(suspect, &examiner, &tracer));
        for result in results.inspect(|_| progress.inc(1)).collect::<Result<Vec<_>>>()? {
            match &result {
                Ok(trace) => {
                    totals.add_trace(trace);
                    progress.suspend(|| print_trace(trace, json))?;
                }
                Err(unread) => {
                    totals.add_unread_input();
                    progress.suspend(|| print_unread(unread, json))?;
                }
            }
            outputs.add_result(result);
        }
    }
    progress.finish_and_clear();

    let input_name = args.paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ");
    if let Err(unread) = totals.check_has_content(&input_name) {
        print_unread(&unread, json)?;
        outputs.add_result(Err(unread));
    }
    let (outcome, skipped_lines) = (totals.outcome(), totals.collect_skipped_lines());
    for group in &skipped_lines {
        let message = format!("{}: {group}", show::format_input_path(&args.ledger));
        if outcome == Outcome::Found { show::print_warning(message) } else { show::print_error(&anyhow!(message)) }
    }
    examiner.describe_ignored_inputs(&tracer).into_iter().for_each(show::print_note);
    show::print_stderr(totals.format_summary());
    outputs.write_files(&args.public_key, &args.ledger, skipped_lines)?;
    Ok(outcome.exit_status().into())
}

/// Lists the files under `root`, which is one of `all_roots`.
fn list_suspects(root: &Path, all_roots: &[PathBuf]) -> Vec<Result<SuspectPath, UnreadInput>> {
    if is_stdio(root) || !root.is_dir() {
        return vec![Ok(SuspectPath { path: root.into(), is_directory_entry: false })];
    }
    let classify_entry = |entry: Result<walkdir::DirEntry, walkdir::Error>| match entry {
        // Reading a pipe or a device could block forever. A broken symlink is listed, so that opening it reports it.
        Ok(entry) if entry.path().is_file() || !entry.path().exists() => {
            Some(Ok(SuspectPath { path: entry.into_path(), is_directory_entry: true }))
        }
        Ok(entry) if entry.path_is_symlink() && entry.path().is_dir() && !is_under_any(entry.path(), all_roots) => {
            let reason = "symbolic links to directories are not followed. Add this path to the command line";
            Some(Err(UnreadInput::new(entry.path().to_string_lossy(), reason)))
        }
        Ok(_) => None,
        Err(error) => Some(Err(UnreadInput::new(error.path().unwrap_or(root).to_string_lossy(), &error))),
    };
    WalkDir::new(root).sort_by_file_name().into_iter().filter_map(classify_entry).collect()
}

fn is_under_any(path: &Path, roots: &[PathBuf]) -> bool {
    let Ok(target) = path.canonicalize() else { return false };
    roots.iter().any(|root| root.canonicalize().is_ok_and(|root| target.starts_with(root)))
}

/// The inner error concerns only this file. The outer error aborts the command.
fn trace_file(
    suspect: &Result<SuspectPath, UnreadInput>,
    examiner: &Examiner,
    tracer: &Tracer,
) -> Result<Result<Trace, UnreadInput>> {
    let SuspectPath { path, is_directory_entry } = match suspect {
        Ok(suspect) => suspect,
        Err(unread) => return Ok(Err(unread.clone())),
    };
    Ok(match open_input_file(path) {
        Ok(file) if *is_directory_entry => Ok(examiner.trace_in_batch(file.into_directory_entry(), tracer)?),
        Ok(file) => Ok(examiner.trace_in_batch(file, tracer)?),
        Err(error) => Err(UnreadInput::new(path.to_string_lossy(), error.root_cause())),
    })
}

fn print_trace(trace: &Trace, json: bool) -> Result<()> {
    for module in &trace.modules {
        if json { show::print_json(module) } else { print_verdict_lines(module) }?;
        module
            .notes()
            .into_iter()
            .chain(advice::format_remedies(module.remedy().as_slice()))
            .for_each(show::print_note);
    }
    trace.unread.iter().try_for_each(|unread| print_unread(unread, json))?;
    trace.remarks.iter().for_each(show::print_note);
    Ok(())
}

fn print_verdict_lines(module: &TracedModule) -> Result<()> {
    let label = show::escape_text(&module.label);
    for VerdictLine { verdict, details, is_match, .. } in module.verdict_lines() {
        let style = if is_match { SUCCESS_STYLE } else { WARNING_STYLE };
        show::print_line(format_args!("{label}: {style}{verdict}{style:#}{}", show::escape_text(&details)))?;
    }
    Ok(())
}

fn print_unread(unread: &UnreadInput, json: bool) -> Result<()> {
    show::print_error(&anyhow!("{unread}"));
    if json { show::print_json(unread) } else { Ok(()) }
}
