//! The `wasmtint` command line.

mod commands;
mod io;
mod options;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use wasmtint_core::record::may_be_secret;

use commands::*;

/// Mark WebAssembly modules, and prove whose copy a suspect binary is.
#[derive(Parser)]
#[command(
    name = "wasmtint",
    version,
    after_help = "Start with `wasmtint demo`.\nExit status: 0 done or found, 1 not found, 2 error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Mark a sample module with a throwaway key, and read the mark back
    Demo(demo::Args),
    /// Generate a secret key and its public key
    Keygen(keygen::Args),
    /// Mark a module or a package with a message, or for one recipient
    Embed(embed::Args),
    /// Extract the message of a mark, with the secret key
    Extract(extract::Args),
    /// Test a suspect for one mark, specified by a key and a message or by a receipt
    Verify(verify::Args),
    /// Write one marked copy for each recipient, and record them in a ledger
    Stamp(stamp::Args),
    /// Identify the recipients in a ledger whose marks are in files and directories
    Trace(trace::Args),
    /// Print a script that saves the modules and memories of a running program
    Capture,
    /// Sign a commitment to a ledger, which can be published and timestamped
    Seal(seal::Args),
    /// Verify every claim of a case, offline
    Audit(audit::Args),
    /// Show the capacity of a module, or draw the interference graph of one function
    Inspect(inspect::Args),
    /// Measure the evidence that remains after each of a set of transformations
    Stress(stress::Args),
    /// Measure the fraction of an original's code that is in a suspect, with no key
    Compare(compare::Args),
    /// Measure where a module spends its time, to keep the mark out of hot code
    Profile(profile::Args),
    /// Run the published graph-colouring schemes QP, QPS and QPI
    Classic(classic::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

fn main() -> ExitCode {
    run_command().unwrap_or_else(|error| {
        io::show::print_error(&error);
        ExitCode::from(io::show::ERROR_EXIT_STATUS)
    })
}

fn parse_arguments() -> Result<Cli> {
    let arguments: Vec<_> = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    // Errors quote arguments, so a key given in place of its file name would end up in a log.
    ensure!(
        !arguments.iter().any(|argument| may_be_secret(argument)),
        "an argument contains the text of a key or a receipt. Pass the path of its file or, for a key, env://VARIABLE"
    );
    // These take text that may start with a hyphen, so an unset variable would make the next flag their value.
    for pair in arguments.windows(2).filter(|pair| ["-m", "--message", "--to", "--release"].contains(&&*pair[0])) {
        let is_flag =
            matches!(pair[1].as_bytes(), [b'-', b'-', letter, ..] | [b'-', letter] if letter.is_ascii_alphabetic());
        let [option, next] = [&pair[0], &pair[1]];
        ensure!(
            !is_flag,
            "{option} requires a value, but is followed by the option {next}. To use that as the value, write {option}={next}"
        );
    }
    Ok(Cli::try_parse().unwrap_or_else(|error| {
        // Parse again with control characters escaped, because clap quotes arguments in its errors.
        Cli::try_parse_from(arguments.iter().map(|argument| io::show::escape_text(argument)))
            .err()
            .unwrap_or(error)
            .exit()
    }))
}

fn run_command() -> Result<ExitCode> {
    let Cli { command, json } = parse_arguments()?;
    // The main thread joins the pool. Otherwise it would idle, and the workers could not reuse its allocator arena.
    let pool = rayon::ThreadPoolBuilder::new().use_current_thread().build_global();
    pool.context("cannot start a thread for each core. Set RAYON_NUM_THREADS=1 to use only one")?;
    match command {
        Command::Demo(args) => demo::run(args, json),
        Command::Keygen(args) => keygen::run(args, json),
        Command::Embed(args) => embed::run(args, json),
        Command::Extract(args) => extract::run(args, json),
        Command::Verify(args) => verify::run(args, json),
        Command::Stamp(args) => stamp::run(args, json),
        Command::Trace(args) => trace::run(args, json),
        Command::Capture => capture::run(json),
        Command::Seal(args) => seal::run(args, json),
        Command::Audit(args) => audit::run(args, json),
        Command::Inspect(args) => inspect::run(args, json),
        Command::Stress(args) => stress::run(args, json),
        Command::Compare(args) => compare::run(args, json),
        Command::Profile(args) => profile::run(args, json),
        Command::Classic(args) => classic::run(args, json),
        Command::Completions(args) => completions::run(args, json),
    }
}
