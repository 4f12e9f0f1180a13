//! `wasmtint demo`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde::Serialize;
use wasmtint_core::{Detection, EmbedOptions, Message, Suspect, embed};

use super::keygen::generate_key;
use crate::io::save::{Output, OutputKind};
use crate::io::show::{self, HEADING_STYLE};
use crate::io::verdict;

const SAMPLE: &[u8] = include_bytes!("../../assets/sample.wasm");
const MESSAGE: &str = "customer-1";
const OTHER_MESSAGE: &str = "customer-2";

const NEXT_STEPS: &str = "Now try a module of your own:
  wasmtint keygen -o owner.key
  wasmtint embed app.wasm -k owner.key -m customer-1 -o marked.wasm
  wasmtint extract marked.wasm -k owner.key";

#[derive(clap::Args)]
pub struct Args {
    /// Also write the unmarked sample module, for use with the other commands
    #[arg(long, value_name = "FILE")]
    save_sample: Option<PathBuf>,
}

#[derive(Serialize)]
struct JsonResult<'a> {
    #[serde(flatten)]
    extracted: &'a Detection,
    controls: &'a NegativeControls,
}

/// The detections that must fail.
#[derive(Serialize)]
struct NegativeControls {
    other_message: Detection,
    other_key: Detection,
    unmarked: Detection,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    if let Some(path) = &args.save_sample {
        let output = Output::new(path, OutputKind::Module, &[])?;
        ensure!(!output.is_stdout(), "the demo prints to standard output. Pass a file name to --save-sample");
        output.write(SAMPLE)?;
    }
    let key = generate_key()?;
    let marked = embed(SAMPLE, &key, &Message::new(MESSAGE)?, &EmbedOptions::default())?;
    let suspect = Suspect::read(&marked.module)?;
    let extracted = suspect.extract(&key);
    let controls = NegativeControls {
        other_message: suspect.verify(&key.sign(&Message::new(OTHER_MESSAGE)?)),
        other_key: suspect.extract(&generate_key()?),
        unmarked: Suspect::read(SAMPLE)?.verify(&marked.mark),
    };

    if json {
        show::print_json(&JsonResult { extracted: &extracted, controls: &controls })?;
    } else {
        let (before, after) = (show::format_count(SAMPLE.len()), show::format_count(marked.module.len()));
        let changed_byte_count = SAMPLE.iter().zip(&marked.module).filter(|(before, after)| before != after).count();
        let changes = format!(
            "{} bytes, in {} of {} functions",
            show::format_count(changed_byte_count),
            marked.changed_function_count,
            marked.function_count
        );
        show::print_line(show::format_block(
            format_args!(
                "{HEADING_STYLE}1. Mark the sample module with \"{MESSAGE}\" and a temporary key{HEADING_STYLE:#}"
            ),
            &[("Size", format!("{before} bytes before, {after} after")), ("Changed", changes)],
        ))?;
        show::print_line(format_args!("\n{HEADING_STYLE}2. Extract the message, with only the key{HEADING_STYLE:#}"))?;
        show::print_line(verdict::format_detection("the marked copy", &extracted))?;
        show::print_line(format_args!("\n{HEADING_STYLE}3. Check three negative controls{HEADING_STYLE:#}"))?;
        print_control("The unmarked module", &controls.unmarked)?;
        print_control("Another key", &controls.other_key)?;
        print_control(&format!("The message \"{OTHER_MESSAGE}\""), &controls.other_message)?;
        show::print_line(format_args!("\n{NEXT_STEPS}"))?;
    }
    Ok(show::to_exit_code(extracted.is_found()))
}

fn print_control(label: &str, detection: &Detection) -> Result<()> {
    let outcome = if detection.is_found() { "found" } else { "not found" };
    show::print_line(format_args!("  {label:<26}{outcome} ({})", show::format_bits(detection.evidence_bits)))
}
