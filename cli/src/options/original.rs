//! The `--original` option of `verify`, `extract` and `trace`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use wasmtint_core::examine::Examiner;

use crate::io::{directory, load, show};

#[derive(clap::Args)]
pub struct OriginalArg {
    /// The unmarked release, exactly as it was given to `stamp` or `embed`. It recovers evidence from a suspect that was
    /// optimized or merged with other code. May be repeated
    #[arg(long, value_name = "IN")]
    pub original: Vec<PathBuf>,
}

impl OriginalArg {
    pub fn build_examiner(&self) -> Result<Examiner> {
        self.original.iter().try_fold(Examiner::default(), |examiner, path| {
            let file_name = path.to_string_lossy();
            Ok(if path.is_dir() {
                examiner.with_original_directory(
                    &file_name,
                    directory::read_entries(path).with_context(|| show::format_input_path(path))?,
                )?
            } else {
                examiner.with_original(&file_name, load::read_bytes(path)?)?
            })
        })
    }
}
