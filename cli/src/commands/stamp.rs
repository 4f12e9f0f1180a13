//! `wasmtint stamp`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use wasmtint_core::profile::FunctionSelection;
use wasmtint_core::record::{Ledger, ModuleHash, Recipients, Timestamp};
use wasmtint_core::stamp::{BatchSummary, Contents, Destination, MarkKind, OutputNames, StampError, stamp_recipients};

use crate::io::ledger_file::LedgerFile;
use crate::io::save::{self, Output, OutputKind};
use crate::io::{load, show, verdict};
use crate::options::marking::{MarkingArgs, MarkingInputs};

#[derive(clap::Args)]
pub struct Args {
    /// The recipient list: a text file with one ID per line, or a CSV or TSV table
    #[arg(long, value_name = "FILE")]
    recipients: PathBuf,
    /// The table's ID column: its heading, or its number if the table has no header
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// The output directory. It is created if necessary
    #[arg(long, value_name = "DIR")]
    out_dir: PathBuf,
    /// The ledger, to which one receipt per copy is appended. Keep it confidential
    #[arg(long, value_name = "FILE")]
    ledger: PathBuf,
    /// Replace existing copies that differ, such as those of an earlier release. Keys and records are never replaced
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    marking: MarkingArgs,
}

#[derive(Serialize)]
struct JsonResult<'a> {
    #[serde(flatten)]
    batch: &'a BatchSummary,
    profile: Option<&'a FunctionSelection>,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let [list_name, ledger_name, directory_name] =
        [&args.recipients, &args.ledger, &args.out_dir].map(|path| show::format_input_path(path));
    let recipients = Recipients::read(&load::read_bytes(&args.recipients)?, &list_name, args.column.as_deref())
        .context(list_name.clone())?;
    recipients.duplicates().iter().for_each(|duplicate| show::print_warning(format_args!("{list_name}: {duplicate}")));
    let mut input_paths = args.marking.collect_paths();
    save::require_distinct(&args.recipients, &input_paths)
        .context(format!("cannot use {list_name} as --recipients"))?;
    input_paths.push(&args.recipients);
    save::require_distinct(&args.ledger, &input_paths).context(format!("cannot use {ledger_name} as --ledger"))?;
    input_paths.push(&args.ledger);
    save::require_distinct(&args.out_dir, &input_paths).context(format!("cannot use {directory_name} as --out-dir"))?;

    let MarkingInputs { release, key, options, profile, debug_path } = args.marking.load_inputs(MarkKind::Copy)?;
    input_paths.extend(debug_path.as_deref());
    let destination = DirectoryDestination::new(&args, input_paths, recipients.ids().len())?;
    let result = stamp_recipients(release, &key, options, &recipients, args.overwrite, &destination);
    let ledger_result = destination.close();
    // A `StampError` concerns the release. Every other error names its own file.
    let batch = result.map_err(|error| {
        if error.is::<StampError>() { error.context(show::format_input_path(&args.marking.input)) } else { error }
    })?;
    ledger_result?;

    let names = OutputNames { output: directory_name, ledger: Some(ledger_name), receipt: None };
    let summary = batch.describe(&names, profile.as_ref().map(FunctionSelection::to_string));
    verdict::print_notes(&summary);
    if json {
        show::print_json(&JsonResult { batch: &batch, profile: profile.as_ref() })?;
    } else {
        show::print_line(verdict::format_summary(&summary, true))?;
    }
    Ok(ExitCode::SUCCESS)
}

struct DirectoryDestination<'a> {
    directory: &'a Path,
    /// The files that the command reads, which no copy may replace.
    input_paths: Vec<&'a Path>,
    ledger_path: &'a Path,
    /// Set by `read_ledger`.
    ledger_file: Mutex<Option<LedgerFile>>,
    /// Derived from the ledger's path, so the holder of its lock knows that no other process uses this prefix.
    temporary_prefix: String,
    progress_bar: ProgressBar,
}

impl<'a> DirectoryDestination<'a> {
    fn new(args: &'a Args, input_paths: Vec<&'a Path>, recipient_count: usize) -> Result<Self> {
        let style = ProgressStyle::with_template("{bar:40} {human_pos} of {human_len} copies, {eta} left")?;
        let path_hash = ModuleHash::of(save::resolve_path(&args.ledger).as_os_str().as_encoded_bytes());
        Ok(Self {
            directory: &args.out_dir,
            input_paths,
            ledger_path: &args.ledger,
            ledger_file: Mutex::default(),
            temporary_prefix: format!(".wasmtint-{:.16}-", path_hash.to_string()),
            progress_bar: ProgressBar::new(recipient_count as u64)
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
        })
    }

    /// Verifies that the ledger still has the lines of the last copies, and releases its lock.
    fn close(self) -> Result<()> {
        let ledger_file = self.ledger_file.into_inner().expect("a panic ends the command");
        ledger_file.map_or(Ok(()), |mut ledger_file| ledger_file.verify_unchanged())
    }

    fn remove_temporary_files(&self) -> io::Result<()> {
        for entry in fs::read_dir(self.directory)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(self.temporary_prefix.as_bytes()) {
                fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()))?;
            }
        }
        Ok(())
    }
}

impl Destination for DirectoryDestination<'_> {
    type Error = anyhow::Error;

    fn read_ledger(&self) -> Result<Ledger> {
        let (ledger_file, ledger) = LedgerFile::open(self.ledger_path)?;
        *self.ledger_file.lock().expect("a panic ends the command") = Some(ledger_file);
        Ok(ledger)
    }

    fn read_copy(&self, file_name: &str) -> Result<Option<Contents>> {
        let path = self.directory.join(file_name);
        if !path.exists() {
            return Ok(None);
        }
        ensure!(path.is_file() || path.is_dir(), "{} is a pipe or a device. Remove it", show::format_input_path(&path));
        Output::new(&path, OutputKind::Package, &self.input_paths)?;
        load::read_contents(&path).map(Some)
    }

    fn prepare_directory(&self) -> Result<()> {
        (fs::create_dir_all(self.directory).and_then(|()| self.remove_temporary_files()))
            .with_context(|| format!("cannot prepare the directory {}", show::format_input_path(self.directory)))
    }

    fn append_to_ledger(&self, lines: &str) -> Result<()> {
        self.ledger_file.lock().expect("a panic ends the command").as_mut().expect("the ledger was read").append(lines)
    }

    fn write_copy(&self, file_name: &str, contents: &Contents, may_replace: bool) -> Result<()> {
        let mut output = Output::new(&self.directory.join(file_name), OutputKind::Package, &[])?;
        (output.temporary_prefix, output.may_replace) = (self.temporary_prefix.clone(), may_replace);
        // A process with another ledger may have written the same copy meanwhile.
        let is_written = || matches!(self.read_copy(file_name), Ok(Some(existing)) if existing.compute_hash() == contents.compute_hash());
        match output.stage_copy(contents).and_then(|staged| staged.commit()) {
            Err(_) if is_written() => Ok(()),
            result => result.context("stamping stopped, and repeating the command resumes it"),
        }
    }

    fn get_time(&self) -> Timestamp {
        Timestamp::now()
    }

    fn report_progress(&self) {
        self.progress_bar.inc(1);
    }
}
