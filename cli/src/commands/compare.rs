//! `wasmtint compare`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use wasmtint_core::examine::{Comparison, FunctionLabel, compare, format_percent};
use wasmtint_core::report::Report;

use crate::io::{show, verdict};
use crate::options::report::ReportArgs;
use crate::options::suspect::open_input_file;

/// The number of functions that are listed without `--all`.
const DEFAULT_MAX_ROWS: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 on success, regardless of how much code is shared; 2 on error.")]
pub struct Args {
    /// Your module, marked or not
    original: PathBuf,
    /// The file that may contain its code
    suspect: PathBuf,
    /// Ignore functions that also occur in this module, such as those of a common libc. May be repeated
    #[arg(long, value_name = "MODULE")]
    exclude: Vec<PathBuf>,
    /// List every matched function, not only the largest
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let input_paths = args.exclude.iter().chain([&args.original, &args.suspect]).map(PathBuf::as_path);
    let output = args.report.prepare_output(&input_paths.collect::<Vec<_>>())?;
    let excluded_files = args.exclude.iter().map(|path| open_input_file(path)).collect::<Result<_>>()?;
    let result = compare(open_input_file(&args.original)?, open_input_file(&args.suspect)?, excluded_files)?;
    if let Some(output) = output {
        output.write(Report::of_comparison(&result, args.report.build_metadata()?).to_html().as_bytes())?;
    }
    let summary = result.summary();
    if json {
        show::print_json(&result)?;
    } else {
        show::print_line(verdict::format_summary(&summary, result.comparison.shared_bytes > 0))?;
        print_function_table(&result.comparison, if args.all { usize::MAX } else { DEFAULT_MAX_ROWS })?;
    }
    verdict::print_notes(&summary);
    Ok(ExitCode::SUCCESS)
}

fn print_function_table(comparison: &Comparison, max_rows: usize) -> Result<()> {
    if comparison.functions.is_empty() {
        return Ok(());
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(["Bytes", "Similarity", "Function in the original -> in the suspect"]);
    for pair in comparison.functions.iter().take(max_rows) {
        let is_renamed = pair.suspect.name != pair.original.name;
        let suspect = if is_renamed { format_function(&pair.suspect) } else { pair.suspect.index.to_string() };
        let functions = format!("{} -> {suspect}", format_function(&pair.original));
        table.add_row([show::format_count(pair.original.bytes), format_percent(pair.similarity), functions]);
    }
    table.column_iter_mut().take(2).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    show::print_line(format_args!("\n{}", table.trim_fmt()))?;
    match comparison.functions.len().saturating_sub(max_rows) {
        0 => Ok(()),
        omitted_count => {
            show::print_line(format_args!("and {} more, which --all lists", show::format_count(omitted_count)))
        }
    }
}

fn format_function(function: &FunctionLabel) -> String {
    match &function.name {
        Some(name) => format!("{} ({})", function.index, show::escape_text(name)),
        None => function.index.to_string(),
    }
}
