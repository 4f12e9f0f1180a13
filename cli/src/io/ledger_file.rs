//! Appends to a ledger under an exclusive advisory lock, and detects when another program replaces or edits it.
//!
//! Editors, `sed -i`, rsync and git ignore the lock, and rename a new file over the ledger. Lines appended to the open
//! descriptor would then be lost, so the file's identity is verified around every write.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use same_file::Handle;
use wasmtint_core::record::Ledger;

use super::{is_stdio, save, show};

const MAX_LINE_WARNINGS: usize = 5;

/// An open ledger. Its lock is released on drop, or when the process dies.
pub struct LedgerFile {
    file: File,
    path: PathBuf,
    /// Written before the first new line if the file ends in a torn line, which must not merge with the next.
    line_terminator: String,
    /// The length and modification time after this process last read or wrote the file.
    expected_length: u64,
    expected_modified: Option<SystemTime>,
    /// Every line that this process appended, to be restored if the file is replaced.
    appended_lines: String,
    /// Whether this process created the file, which is then removed on drop if it is still empty.
    is_created: bool,
}

impl LedgerFile {
    /// Opens or creates the ledger, waits for its lock, and parses it.
    pub fn open(path: &Path) -> Result<(Self, Ledger)> {
        let is_created = !path.exists();
        let file =
            open_locked(path).with_context(|| format!("cannot open the ledger {}", show::format_output_path(path)))?;
        let metadata = file.metadata()?;
        let ledger =
            Ledger::read(BufReader::with_capacity(1 << 16, &file)).with_context(|| show::format_input_path(path))?;
        for invalid_line in ledger.invalid_lines().iter().take(MAX_LINE_WARNINGS) {
            show::print_warning(format_args!("{}: {invalid_line}", show::format_input_path(path)));
        }
        #[cfg(unix)]
        if let Err(error) = restrict_to_owner(&file) {
            show::print_warning(format_args!(
                "other users can read the ledger {}: {error}",
                show::format_input_path(path)
            ));
        }
        let ledger_file = Self {
            file,
            path: path.into(),
            line_terminator: ledger.build_line_terminator(),
            expected_length: metadata.len(),
            expected_modified: metadata.modified().ok(),
            appended_lines: String::new(),
            is_created,
        };
        Ok((ledger_file, ledger))
    }

    /// Appends complete `lines`, and returns once they are durable in the file at the ledger's path.
    pub fn append(&mut self, lines: &str) -> Result<()> {
        self.verify_unchanged()?;
        self.write_lines(lines)
            .with_context(|| format!("cannot append to the ledger {}", show::format_input_path(&self.path)))?;
        self.appended_lines += lines;
        self.verify_unchanged()
    }

    /// Fails if another program has replaced or edited the ledger, after restoring the lines of this process in it.
    ///
    /// Continuing would be unsafe, because the release was checked against the previous contents.
    pub fn verify_unchanged(&mut self) -> Result<()> {
        let metadata = self.file.metadata()?;
        let is_unedited = metadata.len() == self.expected_length && metadata.modified().ok() == self.expected_modified;
        if is_unedited && is_open_at(&self.file, &self.path) {
            return Ok(());
        }
        let message = format!(
            "another program replaced or edited the ledger {} while it was in use",
            show::format_input_path(&self.path)
        );
        let restored_count = self.restore_lines().with_context(|| {
            format!("{message}, and lines may be missing. Repair it, and repeat the command before you ship a copy")
        })?;
        bail!(
            "{message}. {} been appended again. Repeat the command to finish",
            show::format_quantity(restored_count, "lost line has", "lost lines have")
        )
    }

    fn restore_lines(&mut self) -> Result<usize> {
        self.is_created = false;
        self.file.unlock()?;
        let (mut current, _) = Self::open(&self.path)?;
        let mut contents = Vec::new();
        current.file.rewind()?;
        current.file.read_to_end(&mut contents)?;
        let current_lines: HashSet<_> = contents.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect();
        let is_lost = |line: &&str| !current_lines.contains(line.as_bytes().trim_ascii());
        let lost_lines: Vec<_> = self.appended_lines.split_inclusive('\n').filter(is_lost).collect();
        if !lost_lines.is_empty() {
            current.write_lines(&lost_lines.concat())?;
        }
        Ok(lost_lines.len())
    }

    fn write_lines(&mut self, lines: &str) -> io::Result<()> {
        let length = self.expected_length;
        let prefix = if length == 0 || self.read_last_byte()? == b'\n' { "" } else { &self.line_terminator };
        let text = [prefix, lines].concat();
        let result = self.file.write_all(text.as_bytes()).and_then(|()| self.file.sync_data());
        if result.is_ok() {
            self.expected_length += text.len() as u64;
        } else {
            // Roll back the partial write. If that fails too, readers skip the torn line.
            let _ = self.file.set_len(length);
        }
        self.expected_modified = self.file.metadata()?.modified().ok();
        if result.is_ok() && length == 0 {
            // The directory entry of a new file must be durable too. Not every system can sync a directory.
            let _ = File::open(save::get_parent_directory(&self.path)).and_then(|directory| directory.sync_all());
        }
        result
    }

    fn read_last_byte(&mut self) -> io::Result<u8> {
        let mut buffer = [0];
        self.file.seek(SeekFrom::End(-1))?;
        self.file.read_exact(&mut buffer)?;
        Ok(buffer[0])
    }
}

impl Drop for LedgerFile {
    fn drop(&mut self) {
        let is_empty = self.file.metadata().is_ok_and(|metadata| metadata.len() == 0);
        if self.is_created && is_empty && is_open_at(&self.file, &self.path) {
            let _ = fs::remove_file(save::resolve_path(&self.path));
        }
    }
}

#[cfg(unix)]
fn restrict_to_owner(file: &File) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mode = file.metadata()?.permissions().mode();
    if mode & 0o077 == 0 { Ok(()) } else { file.set_permissions(PermissionsExt::from_mode(mode & 0o700)) }
}

/// Returns whether `path` still refers to `file`.
fn is_open_at(file: &File, path: &Path) -> bool {
    let handle = file.try_clone().and_then(Handle::from_file);
    handle.is_ok_and(|handle| Handle::from_path(path).is_ok_and(|current| current == handle))
}

fn open_locked(path: &Path) -> Result<File> {
    const MAX_ATTEMPTS: usize = 100;
    for _ in 0..MAX_ATTEMPTS {
        ensure!(!is_stdio(path) && (path.is_file() || !path.exists()), "a ledger must be a regular file");
        let file = save::build_open_options(true).read(true).append(true).create(true).open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                show::print_note(format_args!(
                    "waiting for another process to release {}",
                    show::format_input_path(path)
                ));
                file.lock()?;
            }
            result => result?,
        }
        // The file may have been replaced or removed during the wait.
        if is_open_at(&file, path) {
            return Ok(file);
        }
    }
    bail!("the file was replaced during each of {MAX_ATTEMPTS} attempts to lock it")
}
