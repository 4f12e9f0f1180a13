//! `wasmtint profile`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use comfy_table::{CellAlignment, Table, presets};
use wasmtint_core::profile::{Budget, Estimator, Probability, ProfileSample, ProfileSummary, instrument};

use crate::io::save::{Output, OutputKind, resolve_path};
use crate::io::{load, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Write a copy of a module that counts the executions of each basic block
    Instrument {
        /// The module, exactly as you will mark it
        #[arg(value_name = "IN")]
        input: PathBuf,
        /// Where to write the instrumented module
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
    },
    /// Aggregate saved runs into a profile for `embed --profile`
    Estimate(EstimateArgs),
}

#[derive(clap::Args)]
struct EstimateArgs {
    /// Files with one run each, or directories of such .json files. The runs must be independent samples
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Where to write the profile
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The confidence level of each interval
    #[arg(long, value_name = "PERCENT", default_value_t = Budget::default().confidence)]
    confidence: Probability,
    /// Report how many runs would estimate every function's instruction fraction to within this many percentage points
    #[arg(long, value_name = "PERCENT", default_value = "5")]
    precision: Probability,
    /// The uninstrumented module, to show the names of its functions
    #[arg(long, value_name = "IN")]
    module: Option<PathBuf>,
    /// The number of hottest functions to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    match args.subcommand {
        Subcommand::Instrument { input, output } => run_instrument(&input, &output, json)?,
        Subcommand::Estimate(args) => run_estimate(&args, json)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn run_instrument(input_path: &Path, output_path: &Path, json: bool) -> Result<()> {
    let output = Output::new(output_path, OutputKind::Module, &[input_path])?;
    let instrumented =
        instrument(&load::read_plain_module(input_path)?).with_context(|| show::format_input_path(input_path))?;
    output.write(&instrumented.module)?;
    instrumented.warning().into_iter().for_each(show::print_warning);
    if output.is_stdout() {
        Ok(())
    } else if json {
        show::print_json(&instrumented)
    } else {
        let summary = instrumented.format_summary(&show::format_input_path(output_path));
        show::print_line(format_args!("{summary}, then run `wasmtint profile estimate`."))
    }
}

fn run_estimate(args: &EstimateArgs, json: bool) -> Result<()> {
    let sample_paths = list_sample_files(&args.runs)?;
    let input_paths: Vec<_> = sample_paths.iter().chain(&args.module).map(PathBuf::as_path).collect();
    let output = Output::new(&args.output, OutputKind::Text, &input_paths)?;
    let mut estimator = Estimator::default();
    for path in &sample_paths {
        let sample = ProfileSample::from_json(&load::read_bytes(path)?);
        sample.and_then(|sample| estimator.add_sample(&sample)).with_context(|| show::format_input_path(path))?;
    }
    let profile = estimator.build_profile(args.confidence)?;
    let summary = match &args.module {
        Some(path) => (profile.summarize(args.top, args.precision, Some(&load::read_plain_module(path)?)))
            .with_context(|| show::format_input_path(path))?,
        None => profile.summarize(args.top, args.precision, None)?,
    };
    output.write(profile.to_json().as_bytes())?;
    if output.is_stdout() {
        Ok(())
    } else if json {
        show::print_json(&summary)
    } else {
        print_summary(&summary)
    }
}

fn list_sample_files(roots: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for root in roots {
        if !root.is_dir() {
            paths.push(root.clone());
            continue;
        }
        for entry in walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
                paths.push(path);
            }
        }
    }
    let mut resolved_paths = BTreeSet::new();
    for path in &paths {
        let is_new = resolved_paths.insert(resolve_path(path));
        ensure!(
            is_new,
            "{} is given twice, which would overstate the confidence. Give it once",
            show::format_input_path(path)
        );
    }
    Ok(paths)
}

fn print_summary(summary: &ProfileSummary) -> Result<()> {
    const CALLS_COLUMN: usize = 2;
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(ProfileSummary::COLUMN_HEADINGS);
    table.add_rows(summary.format_rows().into_iter().map(|row| row.map(|cell| show::escape_text(&cell))));
    table.column_mut(CALLS_COLUMN).into_iter().for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    let requirements = summary.format_run_requirements().join("\n");
    show::print_line(format_args!("{}\n\n{}\n\n{requirements}", summary.format_headline(), table.trim_fmt()))
}
