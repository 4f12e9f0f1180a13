//! Writes outputs atomically, through a temporary file and a rename, and never over a file that cannot be regenerated.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use same_file::Handle;
use tempfile::{NamedTempFile, TempDir};
use wasmtint_core::case::is_case;
use wasmtint_core::record::{MAX_RECORD_BYTES, Receipt};
use wasmtint_core::stamp::{Contents, RecordKind};

use super::{directory, is_stdio, show};

/// The type of an output, which determines its permissions and what it may replace.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputKind {
    /// A binary file. It is never written to a terminal.
    Module,
    /// A binary file or a directory.
    Package,
    /// A report, picture, profile or public key.
    Text,
    /// A confidential record. It is readable only by its owner, and synced to disk.
    Receipt,
    /// A secret key. It is readable only by its owner, synced to disk, and never replaces a file.
    Key,
}

/// A validated output path. Create it before the work starts, so that a wrong path is reported immediately.
pub struct Output {
    path: PathBuf,
    kind: OutputKind,
    /// The receipt that the file already contains, which may be reused but not replaced.
    pub existing_receipt: Option<Receipt>,
    /// The name prefix of the temporary file.
    pub temporary_prefix: String,
    /// If unset, committing fails atomically when the path exists. It is set if the path existed during validation.
    pub may_replace: bool,
}

impl Output {
    /// Rejects a `path` that overlaps one of the command's `other_paths`, or that contains a key or a record.
    pub fn new(path: &Path, kind: OutputKind, other_paths: &[&Path]) -> Result<Self> {
        let mut output = Self {
            path: path.into(),
            kind,
            existing_receipt: None,
            temporary_prefix: ".wasmtint-".into(),
            may_replace: kind != OutputKind::Key && path.exists(),
        };
        output.validate(other_paths).with_context(|| output.format_error_context())?;
        Ok(output)
    }

    fn validate(&mut self, other_paths: &[&Path]) -> Result<()> {
        let is_binary = matches!(self.kind, OutputKind::Module | OutputKind::Package);
        let is_terminal = self.is_stdout() && io::stdout().is_terminal();
        ensure!(
            !(is_binary && is_terminal),
            "binary output is not written to a terminal. Pass a file name, or use a pipe"
        );
        if self.is_stream() {
            return Ok(());
        }
        ensure!(self.kind == OutputKind::Package || !self.path.is_dir(), "the path is a directory. Pass a file name");
        ensure!(
            get_parent_directory(&resolve_path(&self.path)).is_dir(),
            "the parent directory does not exist. Create it first"
        );
        require_distinct(&self.path, other_paths)?;
        if !self.path.is_file() {
            return Ok(());
        }
        let (file, mut prefix) = (File::open(&self.path)?, Vec::new());
        (&file).take(MAX_RECORD_BYTES as u64).read_to_end(&mut prefix)?;
        self.existing_receipt = (self.kind == OutputKind::Receipt).then(|| Receipt::parse(&prefix).ok()).flatten();
        let record_kind = RecordKind::detect(&prefix).filter(|_| self.existing_receipt.is_none());
        // The directory of a large zip archive is not in the prefix.
        if let Some(kind) =
            record_kind.or_else(|| (prefix.starts_with(b"PK") && is_case(&file)).then_some(RecordKind::Case))
        {
            bail!("the file contains {kind}, which would be lost. Choose another name");
        }
        ensure!(
            is_binary || !prefix.starts_with(b"\0asm"),
            "the file contains a module, which would be lost. Choose another name"
        );
        Ok(())
    }

    /// Returns whether the path is a file descriptor, a pipe or a device, which is written to and never replaced.
    pub fn is_stream(&self) -> bool {
        let is_special = fs::metadata(&self.path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
        is_stdio(&self.path) || is_special || is_descriptor(&resolve_path(&self.path))
    }

    /// Returns whether the path is standard output. The command must then print its result elsewhere.
    pub fn is_stdout(&self) -> bool {
        let target = resolve_path(&self.path);
        is_stdio(&self.path) || is_descriptor(&target) && target.ends_with("1")
    }

    fn format_error_context(&self) -> String {
        format!("cannot write {}", show::format_output_path(&self.path))
    }

    /// Writes `bytes` to a temporary file, so that several outputs can be prepared before any is committed.
    pub fn stage<'a>(&'a self, bytes: &'a [u8]) -> Result<StagedOutput<'a>> {
        if self.is_stream() {
            return Ok(StagedOutput { output: self, data: StagedData::Stream(bytes) });
        }
        ensure!(
            !self.path.to_string_lossy().ends_with('/'),
            "{}: a file name cannot end with /",
            self.format_error_context()
        );
        let (target, is_confidential) =
            (resolve_path(&self.path), matches!(self.kind, OutputKind::Receipt | OutputKind::Key));
        let write_temporary = || {
            let create = |path: &Path| build_open_options(is_confidential).write(true).create_new(true).open(path);
            let mut file = self.configure_temporary().make_in(get_parent_directory(&target), create)?;
            file.as_file_mut().write_all(bytes)?;
            if is_confidential {
                // Other outputs can be regenerated after a power failure, so they are not worth a sync.
                file.as_file().sync_all()?;
            } else if let Some(replaced) = fs::metadata(&target).ok().filter(fs::Metadata::is_file) {
                file.as_file().set_permissions(replaced.permissions())?;
            }
            io::Result::Ok(StagedOutput { output: self, data: StagedData::File(file) })
        };
        write_temporary().with_context(|| self.format_error_context())
    }

    /// Like [`Self::stage`], for a copy, which may be a directory.
    pub fn stage_copy<'a>(&'a self, contents: &'a Contents) -> Result<StagedOutput<'a>> {
        let write_temporary = |entries| {
            ensure!(!self.is_stream(), "the copy is a directory, and cannot be written to a stream. Pass a path");
            let directory = self.configure_temporary().tempdir_in(get_parent_directory(&resolve_path(&self.path)))?;
            directory::write_entries(directory.path(), entries)?;
            Ok(StagedOutput { output: self, data: StagedData::Directory(directory) })
        };
        match contents {
            Contents::File(bytes) => self.stage(bytes),
            Contents::Directory(entries) => write_temporary(entries).with_context(|| self.format_error_context()),
        }
    }

    fn configure_temporary(&self) -> tempfile::Builder<'_, '_> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(&self.temporary_prefix).suffix(".part");
        builder
    }

    /// Stages and commits `bytes`.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.stage(bytes)?.commit()
    }
}

/// An output that is written but not yet renamed. Dropping it removes the temporary file.
pub struct StagedOutput<'a> {
    output: &'a Output,
    data: StagedData<'a>,
}

enum StagedData<'a> {
    Stream(&'a [u8]),
    File(NamedTempFile),
    Directory(TempDir),
}

impl StagedOutput<'_> {
    /// Renames the temporary file to the output path.
    pub fn commit(self) -> Result<()> {
        let output = self.output;
        let result = match self.rename_into_place() {
            Err(error) if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::DirectoryNotEmpty) => {
                Err(anyhow::Error::new(error)
                    .context("another process created the path meanwhile. Choose another name"))
            }
            result => result.map_err(Into::into),
        };
        result.with_context(|| output.format_error_context())
    }

    fn rename_into_place(self) -> io::Result<()> {
        let (output, target) = (self.output, &resolve_path(&self.output.path));
        // A rename cannot replace a directory, or replace a file by one, so the old entry is moved aside first.
        let blocks_rename = target.is_dir() || target.is_file() && matches!(self.data, StagedData::Directory(_));
        let backup_directory = (blocks_rename && output.may_replace)
            .then(|| output.configure_temporary().tempdir_in(get_parent_directory(target)))
            .transpose()?;
        let backup_path = backup_directory.as_ref().map(|directory| directory.path().join("old"));
        backup_path.as_ref().map_or(Ok(()), |backup_path| fs::rename(target, backup_path))?;
        let result = match self.data {
            StagedData::Stream(bytes) if output.is_stdout() => show::write_stdout(bytes),
            StagedData::Stream(bytes) => File::options().append(true).open(&output.path)?.write_all(bytes),
            StagedData::File(file) if output.may_replace => file.persist(target).map(drop).map_err(Into::into),
            StagedData::File(file) => file.persist_noclobber(target).map(drop).map_err(Into::into),
            StagedData::Directory(directory) => fs::rename(directory.path(), target),
        };
        if let Some(backup_path) = backup_path.filter(|_| result.is_err()) {
            let _ = fs::rename(backup_path, target);
        }
        result
    }
}

/// Returns options under which a new file has mode 0600 if `is_confidential` is set.
pub fn build_open_options(is_confidential: bool) -> fs::OpenOptions {
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut options = File::options();
    if is_confidential {
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    options
}

/// Rejects an output `path` that is the same file as one of `other_paths`, contains one, or is inside one.
pub fn require_distinct(path: &Path, other_paths: &[&Path]) -> Result<()> {
    let target = resolve_path(path);
    for &other_path in other_paths {
        let (other_name, other_target) = (show::format_input_path(other_path), resolve_path(other_path));
        let open_handle = if is_stdio(other_path) {
            Some(Handle::stdin())
        } else {
            is_descriptor(&other_target).then(|| Handle::from_path(other_path))
        };
        let is_same_file = match open_handle {
            Some(handle) => {
                target.is_file()
                    && handle.is_ok_and(|handle| Handle::from_path(&target).is_ok_and(|file| file == handle))
            }
            None => other_target == target,
        };
        ensure!(
            !is_same_file,
            "the command also uses that file as {other_name}, which would be lost. Choose another name"
        );
        if !is_stdio(other_path) && !other_path.to_string_lossy().starts_with("env://") {
            let name = show::format_input_path(path);
            ensure!(
                !other_target.starts_with(&target),
                "{other_name} is inside {name}, and would be shipped. Keep them apart"
            );
            ensure!(
                !target.starts_with(&other_target),
                "{name} is inside {other_name}, and would be shipped. Keep them apart"
            );
        }
    }
    Ok(())
}

/// Returns whether a resolved `path` denotes an open file descriptor of this process, as `/dev/stdout` does.
fn is_descriptor(path: &Path) -> bool {
    (path.starts_with("/dev") || path.starts_with("/proc")) && get_parent_directory(path).ends_with("fd")
}

/// Canonicalizes `path`, which need not exist. Symbolic links are followed up to a file descriptor.
pub fn resolve_path(path: &Path) -> PathBuf {
    const MAX_SYMLINK_DEPTH: usize = 40;
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            component => resolved.push(component),
        }
        for _ in 0..MAX_SYMLINK_DEPTH {
            let Some(link) = fs::read_link(&resolved).ok().filter(|_| !is_descriptor(&resolved)) else { break };
            let target = get_parent_directory(&resolved).join(link);
            let canonicalize_parent =
                || Some(get_parent_directory(&target).canonicalize().ok()?.join(target.file_name()?));
            resolved = canonicalize_parent().or_else(|| target.canonicalize().ok()).unwrap_or(target);
        }
    }
    resolved
}

/// Returns the parent directory of `path`, or `.` if it has none.
pub fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
