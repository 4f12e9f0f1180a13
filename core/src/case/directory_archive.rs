//! Stores a directory as one member of a case: a nested zip archive without compression.
//!
//! The case compresses the nested archive as a whole, so extracting it again cannot amplify its size.

use std::io::{self, Cursor, Read, Write};

use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::package::{Entry, EntryKind};

const FILE_MODE: u32 = 0o644;

/// Packs the files and symbolic links of `entries`, which are all that the directory hash covers, sorted by path.
pub(super) fn pack_directory(entries: &[Entry]) -> ZipResult<Vec<u8>> {
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).unix_permissions(FILE_MODE);
    let mut sorted_entries = Vec::from_iter(entries);
    sorted_entries.sort_by_key(|entry| &entry.path);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for entry in sorted_entries {
        match &entry.kind {
            EntryKind::File(bytes) => {
                zip.start_file(&entry.path, options)?;
                zip.write_all(bytes)?;
            }
            EntryKind::Symlink(target) => zip.add_symlink(&entry.path, target, options)?,
            EntryKind::Directory => {}
        }
    }
    zip.finish().map(Cursor::into_inner)
}

/// The inverse of [`pack_directory`]. Fails if the entries together are larger than `archive`.
pub(super) fn unpack_directory(archive: &[u8]) -> ZipResult<Vec<Entry>> {
    let mut zip = ZipArchive::new(Cursor::new(archive))?;
    let (mut entries, mut remaining_bytes) = (Vec::new(), archive.len());
    for index in 0..zip.len() {
        let entry = zip.by_index(index)?;
        let (path, is_link, mut bytes) = (entry.name()?.into_owned(), entry.is_symlink(), Vec::new());
        entry.take(remaining_bytes as u64 + 1).read_to_end(&mut bytes)?;
        remaining_bytes = (remaining_bytes.checked_sub(bytes.len()))
            .ok_or_else(|| io::Error::other("the entries are larger than the archive, which must be uncompressed"))?;
        let kind = match is_link {
            true => EntryKind::Symlink(String::from_utf8(bytes).map_err(io::Error::other)?),
            false => EntryKind::File(bytes),
        };
        entries.push(Entry { path, mode: FILE_MODE, kind });
    }
    zip.validate_header_consistency()?;
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_links_survive_a_round_trip() {
        let entries = [
            ("current", EntryKind::Symlink("lib/é\n.wasm".into())),
            ("empty", EntryKind::File(Vec::new())),
            ("lib/é\n.wasm", EntryKind::File(vec![1, 2, 3])),
        ];
        let entries = entries.map(|(path, kind)| Entry { path: path.into(), mode: FILE_MODE, kind });
        assert_eq!(unpack_directory(&pack_directory(&entries).unwrap()).unwrap(), entries);
    }

    #[test]
    fn compressed_archive_cannot_amplify_its_size() {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file("zeros", SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Deflated)).unwrap();
        zip.write_all(&[0; 100_000]).unwrap();
        assert!(unpack_directory(&zip.finish().unwrap().into_inner()).is_err());
    }
}
