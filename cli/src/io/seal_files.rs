//! The files of a seal: the seal itself, and the request, token and leaf list that are stored beside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use wasmtint_core::case::{ExistingSealFiles, LeafList, RootCertificates, Seal, SealPaths, Token};

use super::save::{Output, OutputKind};
use super::{load, show};

pub struct SealFiles {
    pub seal: PathBuf,
    pub request: PathBuf,
    pub token: PathBuf,
    pub leaf_list: PathBuf,
}

impl SealFiles {
    pub fn new(seal: &Path) -> Self {
        let [request, token, leaf_list] =
            ["tsq", "tsr", "leaves"].map(|extension| seal.with_added_extension(extension));
        Self { seal: seal.into(), request, token, leaf_list }
    }

    pub fn format_paths(&self) -> SealPaths {
        let [seal_file, request_file, token_file, leaf_list_file] =
            [&self.seal, &self.request, &self.token, &self.leaf_list].map(|path| path.to_string_lossy().into_owned());
        SealPaths { seal_file, request_file, leaf_list_file, token_file }
    }

    pub fn load_seal(&self) -> Result<Seal> {
        parse_file(&self.seal, Seal::parse)
    }

    pub fn load_leaf_list(&self) -> Result<Option<LeafList>> {
        parse_file_if_present(&self.leaf_list, LeafList::parse)
    }

    pub fn load_token(&self) -> Result<Option<Token>> {
        parse_file_if_present(&self.token, Token::parse)
    }

    /// Loads the files that exist. A file at the seal's path that is not a seal is left to the checks of [`Output`].
    pub fn load_existing(&self) -> Result<ExistingSealFiles> {
        let seal = self.seal.is_file().then(|| self.load_seal().ok()).flatten();
        Ok(ExistingSealFiles { seal, leaf_list: self.load_leaf_list()?, token: self.load_token()? })
    }

    /// Prepares the creation of the leaf list, which only its owner can read.
    pub fn prepare_leaf_list(&self, inputs: &[&Path]) -> Result<Output> {
        prepare_output(&self.leaf_list, OutputKind::Receipt, inputs)
    }
}

/// Prepares the file of a seal, case or report, which may be neither standard output nor an existing receipt.
pub fn prepare_output(path: &Path, kind: OutputKind, inputs: &[&Path]) -> Result<Output> {
    let output = Output::new(path, kind, inputs)?;
    ensure!(!output.is_stdout(), "a seal, case or report cannot go to standard output. Give a file name");
    let path_name = show::format_input_path(path);
    ensure!(
        output.existing_receipt.is_none(),
        "{path_name} contains a receipt, which would be lost. Choose another name"
    );
    Ok(output)
}

/// Loads the root certificates of `--tsa-root`.
pub fn load_roots(path: Option<&Path>) -> Result<Option<RootCertificates>> {
    path.map(|path| parse_file(path, RootCertificates::parse)).transpose()
}

fn parse_file<T, E: Into<anyhow::Error>>(path: &Path, parse: fn(&[u8]) -> Result<T, E>) -> Result<T> {
    parse(&load::read_bytes(path)?).map_err(Into::into).with_context(|| show::format_input_path(path))
}

/// A dangling symbolic link counts as present, so that it is reported.
fn parse_file_if_present<T, E: Into<anyhow::Error>>(
    path: &Path,
    parse: fn(&[u8]) -> Result<T, E>,
) -> Result<Option<T>> {
    path.symlink_metadata().is_ok().then(|| parse_file(path, parse)).transpose()
}
