//! `wasmtint inspect`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use wasmtint_core::examine::Summary;
use wasmtint_core::inspect::{GraphFormat, GraphMark, GraphRequest, ModuleInspection, inspect_modules, render_graph};
use wasmtint_core::{DebugMode, EmbedOptions, FunctionId, Message};

use crate::io::save::{Output, OutputKind};
use crate::io::show::{self, HEADING_STYLE};
use crate::io::{advice, load, verdict};

#[derive(clap::Args)]
pub struct Args {
    /// The module: .wasm, .wat, gzip, brotli, a script or page that embeds it, or -
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The secret key, for exact results instead of estimates: a file, or env://NAME
    #[arg(short, long)]
    key: Option<PathBuf>,
    /// Which debug information must remain valid, as for `embed`
    #[arg(long, value_name = "MODE", default_value_t)]
    debug: DebugMode,
    /// The file with the module's DWARF [default: the one that the module names]
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    /// Draw the interference graph of this function. In a component, CORE:INDEX counts core modules from 0
    #[arg(short, long, value_name = "INDEX", help_heading = "Graph")]
    function: Option<FunctionId>,
    #[command(flatten)]
    graph: GraphArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Graph")]
#[group(requires = "function")]
struct GraphArgs {
    /// Where to write the graph [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// dot or svg [default: svg if the file ends in .svg, else dot]
    #[arg(long)]
    format: Option<GraphFormat>,
    /// The excerpt of a large graph that an SVG shows, from 1 [default: the one that the mark changes most]
    #[arg(long = "part", value_name = "N")]
    excerpt_number: Option<usize>,
    /// With -k, show how this message's mark would recolor the function
    #[arg(short, long, value_name = "TEXT", value_parser = Message::from_user_input, allow_hyphen_values = true, requires = "key")]
    message: Option<Message>,
    /// For a module that is already marked, show the constraint edges of this receipt's mark
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    receipt: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    match args.function {
        Some(function) => args.write_graph(function, json)?,
        None => args.print_capacities(json)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn print_capacities(&self, json: bool) -> Result<()> {
        let (modules, key) =
            (load::read_modules(&self.input)?, self.key.as_deref().map(load::read_secret_key).transpose()?);
        let modules = modules.iter().map(|module| Ok((&module.bytes[..], self.load_embed_options(&module.bytes)?)));
        let modules = modules.collect::<Result<Vec<_>>>()?;
        for inspection in inspect_modules(&self.input.to_string_lossy(), &modules, key.as_ref())? {
            match inspection {
                ModuleInspection::Skipped { warning } => show::print_warning(warning),
                ModuleInspection::Analyzed { capacity, summary } => {
                    verdict::print_notes(&summary);
                    advice::format_remedies(&summary.remedies).iter().for_each(show::print_note);
                    if json { show::print_json(&capacity) } else { print_summary(&summary) }?;
                }
            }
        }
        Ok(())
    }

    fn write_graph(&self, function: FunctionId, json: bool) -> Result<()> {
        let GraphArgs { output, format, excerpt_number, receipt, .. } = &self.graph;
        let output_path = output.as_deref().unwrap_or(Path::new("-"));
        let input_paths = self.key.iter().chain(receipt).chain(&self.debug_file).chain([&self.input]);
        let output =
            Output::new(output_path, OutputKind::Text, &input_paths.map(PathBuf::as_path).collect::<Vec<_>>())?;
        let module = load::read_module(&self.input)?;
        let request = GraphRequest {
            function,
            mark: self.load_graph_mark(&module)?,
            format: format.or_else(|| output_path.extension()?.to_str()?.parse().ok()).unwrap_or_default(),
            excerpt_number: *excerpt_number,
        };
        let mut graph = render_graph(&self.input.to_string_lossy(), &module, &request)?;
        graph.excerpt_note.iter().for_each(|note| show::print_note(format_args!("{note}. Choose another with --part")));
        // On standard output, the JSON object contains the graph.
        if let Some(source) = graph.source.take_if(|_| !(json && output.is_stdout())) {
            output.write(source.as_bytes())?;
        }
        if json {
            show::print_json(&graph)
        } else if output.is_stdout() {
            Ok(())
        } else {
            print_summary(&graph.summary(&output_path.to_string_lossy()))
        }
    }

    fn load_graph_mark(&self, module: &[u8]) -> Result<Option<GraphMark>> {
        if let Some(source) = &self.key {
            let message =
                self.graph.message.clone().context("with --function, -k also needs the message: add -m TEXT")?;
            let (key, options) = (load::read_secret_key(source)?.into(), self.load_embed_options(module)?.into());
            return Ok(Some(GraphMark::Planned { key, message, options }));
        }
        self.graph.receipt.as_deref().map(|path| Ok(GraphMark::Embedded(load::read_receipt(path)?.mark()))).transpose()
    }

    /// Returns the options with which `embed` would mark `module`.
    fn load_embed_options(&self, module: &[u8]) -> Result<EmbedOptions> {
        let debug_file = load::read_debug_file(&self.input, module, self.debug_file.as_deref(), self.debug)?;
        Ok(EmbedOptions {
            debug: self.debug,
            external_debug_info: debug_file.map(|(_, dwarf)| dwarf),
            ..EmbedOptions::default()
        })
    }
}

fn print_summary(summary: &Summary) -> Result<()> {
    let rows: Vec<_> = summary.rows.iter().map(|row| (row.label.as_str(), show::escape_text(&row.text))).collect();
    show::print_line(show::format_block(
        format_args!("{HEADING_STYLE}{}{HEADING_STYLE:#}", show::escape_text(&summary.headline)),
        &rows,
    ))
}
