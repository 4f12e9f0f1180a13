//! `wasmtint completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use serde_json::json;

use crate::io::show;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to write a script for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "wasmtint", &mut script);
    if json {
        show::print_json(&json!({ "shell": args.shell.to_string(), "script": String::from_utf8(script)? }))?;
    } else {
        show::write_stdout(&script)?;
    }
    Ok(ExitCode::SUCCESS)
}
