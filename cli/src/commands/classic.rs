//! `wasmtint classic`.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;
use wasmtint_core::classic::{BitString, Host, Scheme, find_qp_ambiguity};

use crate::io::save::{Output, OutputKind};
use crate::io::{load, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Embed bits in the coloring of a DIMACS graph, or in the local allocation of a module
    Embed {
        /// A DIMACS graph or a module
        #[arg(value_name = "IN")]
        input: PathBuf,
        /// qp, qps or qpi
        #[arg(short, long)]
        scheme: Scheme,
        /// The message, such as 01101
        #[arg(short, long)]
        bits: BitString,
        /// Where to write the coloring or the module
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
    },
    /// Decode bits by comparison with the original. An erasure is printed as ?
    Extract {
        /// A coloring or a module
        suspect: PathBuf,
        /// The unmarked graph or module
        #[arg(long, value_name = "IN")]
        original: PathBuf,
        /// qp, qps or qpi
        #[arg(short, long)]
        scheme: Scheme,
        /// The number of embedded bits [default: the full capacity]
        #[arg(short, long, value_name = "BITS")]
        length: Option<usize>,
    },
    /// Show two messages that QP maps to the same graph
    Ambiguity {
        /// A DIMACS graph [default: three vertices and no edges]
        graph: Option<PathBuf>,
    },
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    match args.subcommand {
        Subcommand::Embed { input, scheme, bits, output } => {
            let host = load_host(&input)?;
            let output =
                Output::new(&output, if host.is_module() { OutputKind::Module } else { OutputKind::Text }, &[&input])?;
            let result = host.embed(scheme, &bits).with_context(|| show::format_input_path(&input))?;
            output.write(&result.output)?;
            let text = format_result(&result, json)?;
            if output.is_stdout() {
                show::print_stderr(text)
            } else {
                show::print_line(text)?
            }
            Ok(ExitCode::SUCCESS)
        }
        Subcommand::Extract { suspect, original, scheme, length } => {
            let result = load_host(&original)?.extract(&load::read_bytes(&suspect)?, scheme, length);
            let result = result.with_context(|| show::format_input_path(&suspect))?;
            show::print_line(format_result(&result, json)?)?;
            Ok(show::to_exit_code(result.has_decoded_bit()))
        }
        Subcommand::Ambiguity { graph } => {
            let result = match graph {
                Some(path) => find_qp_ambiguity(Some(&load::read_bytes(&path)?))
                    .with_context(|| show::format_input_path(&path))?,
                None => find_qp_ambiguity(None)?,
            };
            show::print_line(format_result(&result, json)?)?;
            Ok(show::to_exit_code(result.messages.is_some()))
        }
    }
}

fn load_host(path: &Path) -> Result<Host> {
    Host::parse(&load::read_bytes(path)?).with_context(|| show::format_input_path(path))
}

fn format_result(result: &(impl Display + Serialize), json: bool) -> Result<String> {
    if json { show::to_json(result) } else { Ok(result.to_string()) }
}
