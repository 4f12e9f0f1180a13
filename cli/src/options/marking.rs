//! The arguments that `embed` and `stamp` share: the release, the key and the mark options.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use wasmtint_core::profile::FunctionSelection;
use wasmtint_core::stamp::{MarkKind, Release, StampError, StampOptions};
use wasmtint_core::{Carrier, DebugMode, EmbedOptions, Message, SecretKey};

use super::profile::ProfileArgs;
use crate::io::{finish, load, show};

const HELP_HEADING: &str = "Mark options";

#[derive(clap::Args)]
pub struct MarkingArgs {
    /// The release: a module, a script, a directory, a .tgz or a .zip, or - for standard input
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// The secret key: a file, or env://NAME
    #[arg(short, long)]
    key: PathBuf,
    /// The release's label in receipts [default: the package's version, or the file name]
    #[arg(long, value_name = "LABEL", value_parser = Message::from_user_input, allow_hyphen_values = true)]
    release: Option<Message>,
    /// Also mark the data layout, which survives a second marking. IN must be linked with --emit-relocs
    #[arg(long, help_heading = HELP_HEADING)]
    move_data: bool,
    /// A shell command to run before the code is marked. It reads $WASMTINT_IN, and creates $WASMTINT_OUT as a module or a directory
    #[arg(long, value_name = "COMMAND", help_heading = HELP_HEADING)]
    pub finish: Option<String>,
    /// The debug information that must stay valid: keep (all), traces (stack traces), or strip (none; it is removed)
    #[arg(long, value_name = "MODE", default_value_t, help_heading = HELP_HEADING)]
    debug: DebugMode,
    /// The carriers of the code mark. In addition to the defaults, there are exports and functions
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_values_t = Carrier::DEFAULT, value_parser = parse_carrier)]
    #[arg(help_heading = HELP_HEADING)]
    carriers: Vec<Carrier>,
    /// The minimum evidence that verifying the copy must yield
    #[arg(long, value_name = "BITS", default_value_t = EmbedOptions::default().min_evidence, value_parser = parse_nonnegative)]
    #[arg(help_heading = HELP_HEADING, allow_negative_numbers = true)]
    min_evidence: f64,
    /// Do not store the text of -m. The mark is stronger for `verify` and `trace`, but `extract` cannot recover it
    #[arg(long, help_heading = HELP_HEADING)]
    pub no_payload: bool,
    /// The maximum growth of the compressed size [default: 1% or 1 KiB, and less for large modules]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
    #[arg(help_heading = HELP_HEADING, allow_negative_numbers = true)]
    max_growth: Option<f64>,
    /// The module's separate DWARF file, which is kept valid [default: the one that the module refers to]
    #[arg(long, value_name = "FILE", help_heading = HELP_HEADING)]
    debug_file: Option<PathBuf>,
    #[command(flatten)]
    hot_code: ProfileArgs,
}

/// The files that [`MarkingArgs`] refers to, loaded.
pub struct MarkingInputs {
    pub release: Release,
    pub key: SecretKey,
    pub options: StampOptions,
    /// The guarantee of `--profile`.
    pub profile: Option<FunctionSelection>,
    /// The debug file that was read, which no output may replace.
    pub debug_path: Option<PathBuf>,
}

impl MarkingArgs {
    /// Lists the input paths, which no output may replace or contain.
    pub fn collect_paths(&self) -> Vec<&Path> {
        let optional_paths = self.debug_file.iter().chain(&self.hot_code.profile);
        [&self.input, &self.key].into_iter().chain(optional_paths).map(PathBuf::as_path).collect()
    }

    pub fn load_inputs(&self, kind: MarkKind) -> Result<MarkingInputs> {
        let key_file = load::read_key_file(&self.key)?;
        let key = load::parse_secret_key(&self.key, &key_file)?;
        let release = load::read_release(&self.input)?;
        if release.as_module().is_none() && self.hot_code.profile.is_some() {
            return Err(StampError::AmbiguousModule).with_context(|| show::format_input_path(&self.input));
        }
        let module = release.as_module().unwrap_or_default();
        let (debug_path, external_debug_info) =
            load::read_debug_file(&self.input, module, self.debug_file.as_deref(), self.debug)?.unzip();
        let mut options = StampOptions::default();
        options.kind = kind;
        options.label = self.release.clone();
        options.move_data = self.move_data;
        options.finish = self.finish.clone().map(|command| finish::build_shell_step(command, &self.input, &self.key));
        options.key_file = Some(key_file);
        options.embed = EmbedOptions {
            carriers: self.carriers.clone(),
            min_evidence: self.min_evidence,
            payload: !self.no_payload && kind == MarkKind::Message,
            max_growth_percent: self.max_growth,
            external_debug_info,
            debug: self.debug,
            ..EmbedOptions::default()
        };
        let profile = self.hot_code.select_functions(module, &key, &mut options.embed)?;
        Ok(MarkingInputs { release, key, options, profile, debug_path })
    }
}

fn parse_carrier(text: &str) -> Result<Carrier, String> {
    text.trim().parse::<Carrier>().map_err(|error| error.to_string())
}

fn parse_nonnegative(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    number.ok_or("expected a non-negative number, such as 64 or 1.5")
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    parse_nonnegative(text.trim_end_matches('%'))
}
