//! Reads and writes directory trees as lists of entries.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;
use wasmtint_core::input::MAX_MEMBERS;
use wasmtint_core::package::{Entry, EntryKind, MAX_PACKAGE_BYTES};

/// Reads every entry below `root`. Symbolic links are not followed.
pub fn read_entries(root: &Path) -> Result<Vec<Entry>> {
    let convert_to_utf8 = |path: &Path| {
        path.to_str().map(str::to_owned).with_context(|| format!("the path {path:?} is not UTF-8. Rename the file"))
    };
    let (mut entries, mut total_size) = (Vec::new(), 0);
    for disk_entry in WalkDir::new(root).min_depth(1) {
        let disk_entry = disk_entry?;
        let (path, metadata) = (convert_to_utf8(disk_entry.path().strip_prefix(root)?)?, disk_entry.metadata()?);
        total_size += metadata.len();
        ensure!(
            entries.len() < MAX_MEMBERS && total_size <= MAX_PACKAGE_BYTES as u64,
            "the directory exceeds the limit of {MAX_MEMBERS} entries or {MAX_PACKAGE_BYTES} bytes. \
             Pass only the files that are shipped"
        );
        let file_type = metadata.file_type();
        let kind = if file_type.is_dir() {
            EntryKind::Directory
        } else if file_type.is_symlink() {
            EntryKind::Symlink(convert_to_utf8(&fs::read_link(disk_entry.path())?)?)
        } else if file_type.is_file() {
            EntryKind::File(fs::read(disk_entry.path()).with_context(|| format!("{path:?}"))?)
        } else {
            bail!("{path:?} is a pipe, a socket or a device. Remove it from the directory")
        };
        #[cfg(unix)]
        let mode = walkdir::os::unix::MetadataExt::mode(&metadata) & 0o7777;
        #[cfg(not(unix))]
        let (mode, path) = (0o755, path.replace('\\', "/"));
        entries.push(Entry { path, mode, kind });
    }
    Ok(entries)
}

/// Writes `entries` into the empty directory `root`. Each is created exclusively, so none can overwrite a file or
/// write through a symbolic link.
pub fn write_entries(root: &Path, entries: &[Entry]) -> std::io::Result<()> {
    for Entry { path, kind, .. } in entries {
        match kind {
            EntryKind::Directory => fs::create_dir(root.join(path))?,
            EntryKind::File(bytes) => std::io::Write::write_all(&mut fs::File::create_new(root.join(path))?, bytes)?,
            #[cfg(unix)]
            EntryKind::Symlink(target) => std::os::unix::fs::symlink(target, root.join(path))?,
            #[cfg(windows)]
            EntryKind::Symlink(target) => std::os::windows::fs::symlink_file(target, root.join(path))?,
        }
    }
    // Children come first, because a directory's mode may forbid changes inside it.
    #[cfg(unix)]
    for entry in entries.iter().rev().filter(|entry| !matches!(entry.kind, EntryKind::Symlink(_))) {
        fs::set_permissions(root.join(&entry.path), std::os::unix::fs::PermissionsExt::from_mode(entry.mode))?;
    }
    Ok(())
}
