//! `wasmtint stress`.

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail};
use wasmtint_core::Message;
use wasmtint_core::stress::{StressMeasurement, StressResult, StressRow, StressTest, WasmOpt};

use crate::io::show::{HEADING_STYLE, SUCCESS_STYLE, WARNING_STYLE};
use crate::io::{load, show};

/// The length of the longest row title. Rows are printed as they are computed, so the table cannot be measured first.
const TITLE_WIDTH: usize = 29;

#[derive(clap::Args)]
#[command(override_usage = "wasmtint stress [OPTIONS] <MARKED> --receipt <FILE>\n       \
                            wasmtint stress [OPTIONS] <MARKED> -k <KEY> -m <TEXT>")]
pub struct Args {
    /// A marked module, or - for standard input
    marked: PathBuf,
    /// The receipt of that copy, or a file with its ledger line
    #[arg(long, value_name = "FILE", conflicts_with = "message")]
    receipt: Option<PathBuf>,
    /// The secret key: a file, or env://NAME. With it, the table also shows whether the message can be extracted
    #[arg(short, long)]
    key: Option<PathBuf>,
    /// The message of that copy, if it was marked with -m
    #[arg(short, long, value_name = "TEXT", value_parser = Message::from_user_input, allow_hyphen_values = true)]
    message: Option<Message>,
    /// The public key that must have issued the receipt: a file, or env://NAME
    #[arg(short = 'K', long, value_name = "KEY.pub", requires = "receipt")]
    public_key: Option<PathBuf>,
    /// The seed of the random transformations
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Do not run wasm-opt, which takes minutes on a large module
    #[arg(long)]
    no_wasm_opt: bool,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let (test, module) = (load_test(&args)?, load::read_module(&args.marked)?);
    let wasm_opt = if args.no_wasm_opt { None } else { find_wasm_opt() };
    let rows = test
        .measure_transformations(&module, args.seed, wasm_opt)
        .with_context(|| show::format_input_path(&args.marked))?;
    let mut result = StressResult::default();
    if json {
        result.rows.extend(rows);
        show::print_json(&result)?;
    } else {
        show::print_line(format_args!(
            "{HEADING_STYLE}{:<TITLE_WIDTH$} {:>9}  Verdict{HEADING_STYLE:#}",
            "After", "Bits"
        ))?;
        for row in rows {
            print_row(&row)?;
            result.rows.push(row);
        }
    }
    result.warning().into_iter().for_each(show::print_warning);
    Ok(result.outcome().exit_status().into())
}

fn load_test(args: &Args) -> Result<StressTest> {
    match (&args.receipt, args.key.as_deref().map(load::read_secret_key).transpose()?, &args.message) {
        (Some(path), key, _) => {
            let receipt = load::read_receipt(path)?;
            if let Some(source) = &args.public_key {
                receipt.select_key(&load::read_public_keys(source)?).with_context(|| show::format_input_path(path))?;
            }
            StressTest::from_receipt(&receipt, key).with_context(|| show::format_input_path(path))
        }
        (None, Some(key), Some(message)) => Ok(StressTest::from_message(key, message)),
        _ => bail!("no mark was specified: give --receipt FILE, or -k KEY with -m TEXT"),
    }
}

fn print_row(row: &StressRow) -> Result<()> {
    let bits = match row.measurement {
        StressMeasurement::Measured { evidence_bits, .. } => show::format_count(evidence_bits as usize),
        StressMeasurement::Skipped { .. } => "-".into(),
    };
    let ((verdict, details), style) =
        (row.format_verdict(), if row.is_found() { SUCCESS_STYLE } else { WARNING_STYLE });
    show::print_line(format_args!(
        "{:<TITLE_WIDTH$} {bits:>9}  {style}{verdict}{style:#}{}",
        row.title,
        show::escape_text(&details)
    ))
}

fn find_wasm_opt() -> Option<WasmOpt> {
    if Command::new("wasm-opt").arg("--version").stdin(Stdio::null()).output().is_err() {
        show::print_note("wasm-opt is not on the PATH, so it is skipped. `npm install -g binaryen` installs it");
        return None;
    }
    Some(|module, arguments| run_wasm_opt(module, arguments).map_err(|error| show::format_error(&error)))
}

fn run_wasm_opt(module: &[u8], arguments: &[&str]) -> Result<Vec<u8>> {
    let directory = tempfile::tempdir()?;
    let [input_path, output_path] = ["in.wasm", "out.wasm"].map(|file_name| directory.path().join(file_name));
    std::fs::write(&input_path, module)?;
    let output = Command::new("wasm-opt").arg(input_path).args(arguments).arg("-o").arg(&output_path).output()?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        bail!("wasm-opt failed ({}): {:.200}", output.status, stderr.lines().next().unwrap_or_default());
    }
    Ok(std::fs::read(output_path)?)
}
