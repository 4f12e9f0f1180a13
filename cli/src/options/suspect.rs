//! The suspect argument of `verify` and `extract`, and opening a file for examination.

use std::fs::File;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wasmtint_core::examine::{Examiner, InputFile};

use super::original::OriginalArg;
use crate::io::{is_stdio, load};

#[derive(clap::Args)]
pub struct SuspectArgs {
    /// The file to examine: a module, a script or page, an archive, a memory image, or - for standard input
    pub suspect: PathBuf,
    #[command(flatten)]
    pub original: OriginalArg,
    /// List the constraint edges recovered by comparing the suspect's coloring with the original's
    #[arg(long, requires = "original")]
    edges: bool,
}

impl SuspectArgs {
    pub fn build_examiner(&self) -> Result<Examiner> {
        let examiner = self.original.build_examiner()?;
        Ok(if self.edges { examiner.with_edges() } else { examiner })
    }
}

/// A regular file is read on demand. A pipe is not seekable, so it is read into memory.
pub fn open_input_file(path: &Path) -> Result<InputFile<'static>> {
    let file_name = path.to_string_lossy();
    match (!is_stdio(path) && path.is_file()).then(|| File::open(path)) {
        Some(Ok(file)) => Ok(InputFile::from_reader(&file_name, file)),
        _ => Ok(InputFile::from_reader(&file_name, Cursor::new(load::read_bytes(path)?))),
    }
}
