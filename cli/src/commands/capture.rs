//! `wasmtint capture`: prints the script that saves a running program's modules and memories.

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use wasmtint_core::input::CAPTURE_SNIPPET;

use crate::io::show;

#[derive(Serialize)]
struct CaptureOutput {
    script: &'static str,
}

pub fn run(json: bool) -> Result<ExitCode> {
    if json {
        show::print_json(&CaptureOutput { script: CAPTURE_SNIPPET })
    } else {
        show::print_line(CAPTURE_SNIPPET.trim_end())
    }?;
    Ok(ExitCode::SUCCESS)
}
