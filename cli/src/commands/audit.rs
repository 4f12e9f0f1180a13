//! `wasmtint audit`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use wasmtint_core::case::{Audit, audit};
use wasmtint_core::report::{Answer, Check};

use crate::io::seal_files::load_roots;
use crate::io::show::{self, ERROR_STYLE, SUCCESS_STYLE, WARNING_STYLE};
use crate::io::{advice, load};
use crate::options::report::{ReportArgs, build_command_arguments, path_to_string};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 the case is valid, with or without a date; 2 it is invalid, or another error.")]
pub struct Args {
    /// The case that `trace --case` wrote
    #[arg(value_name = "CASE.zip")]
    case: PathBuf,
    /// The claimant's public key, from a source that you trust: a file, or env://NAME. Repeat it for several keys
    #[arg(short = 'K', long, value_name = "KEY.pub", required = true)]
    public_key: Vec<PathBuf>,
    /// The root certificates of the time-stamping authorities that you trust. Without them, no date is trusted
    #[arg(long, value_name = "FILE.pem")]
    tsa_root: Option<PathBuf>,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let keys =
        args.public_key.iter().map(|source| load::read_public_keys(source)).collect::<Result<Vec<_>>>()?.concat();
    let inputs: Vec<&Path> =
        args.public_key.iter().chain(&args.tsa_root).chain([&args.case]).map(AsRef::as_ref).collect();
    let report_output = args.report.prepare_output(&inputs)?;
    let roots = load_roots(args.tsa_root.as_deref())?;
    let audited =
        audit(&load::read_bytes(&args.case)?, &keys, roots).with_context(|| show::format_input_path(&args.case))?;
    if let Some(output) = report_output {
        let mut input_paths = build_command_arguments(&args.public_key, Some(&args.case));
        input_paths.roots = args.tsa_root.as_deref().map(path_to_string);
        output.write(audited.build_report(&input_paths, args.report.build_metadata()?).to_html().as_bytes())?;
    }
    let result = audited.summarize();
    if json { show::print_json(&result) } else { print_audit(&result) }?;
    result.date_warning.into_iter().for_each(show::print_warning);
    result.notes.iter().for_each(show::print_warning);
    advice::format_remedies(&result.remedies).iter().for_each(show::print_note);
    Ok(ExitCode::SUCCESS)
}

fn print_audit(audit: &Audit) -> Result<()> {
    let mut fact_rows: Vec<_> =
        audit.facts.iter().flatten().map(|fact| (fact.label, show::escape_text(&fact.to_string()))).collect();
    fact_rows.push(("Case", format!("SHA-256 {}", audit.case_sha256)));
    show::print_line(show::format_block(
        format_args!("{SUCCESS_STYLE}{}{SUCCESS_STYLE:#}", audit.headline),
        &fact_rows,
    ))?;
    let format_check = |Check { question, answer, note, .. }: &Check| match answer {
        Answer::Yes => (*question, format!("{SUCCESS_STYLE}{answer}{SUCCESS_STYLE:#}")),
        Answer::No => (*question, format!("{ERROR_STYLE}{answer}{ERROR_STYLE:#}. {note}")),
        Answer::NotChecked | Answer::InPart => (*question, format!("{WARNING_STYLE}{answer}{WARNING_STYLE:#}. {note}")),
    };
    show::print_line(show::format_block("Checks", &audit.checks.iter().map(format_check).collect::<Vec<_>>()))
}
