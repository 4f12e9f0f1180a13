//! Reads and writes the zip archive of a case, and its list of member checksums.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{Cursor, Read, Seek, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::error::{CaseError, MAX_CASE_BYTES, MAX_FINDING_COUNT};
use super::manifest::MANIFEST_MEMBER;
use crate::record::ModuleHash;

pub(super) const CHECKSUM_MEMBER: &str = "SHA256SUMS";
/// Each finding may add a suspect, a receipt and an original, and a zip tool may add an entry for each directory.
const MAX_ENTRY_COUNT: usize = 6 * MAX_FINDING_COUNT + 10;

/// The members of a case by path, except [`CHECKSUM_MEMBER`].
pub(super) type Members<'a> = BTreeMap<String, Cow<'a, [u8]>>;

/// Returns the member at `path`, which the case must have.
pub(super) fn get_member<'a>(members: &'a Members<'_>, path: &str) -> Result<&'a [u8], CaseError> {
    members.get(path).map(AsRef::as_ref).ok_or_else(|| CaseError::invalid_member(path, "the member is missing"))
}

/// Formats the checksums as `sha256sum` does.
fn format_checksums(members: &Members<'_>) -> String {
    members.iter().map(|(path, bytes)| format!("{}  {path}\n", ModuleHash::of(bytes))).collect()
}

/// Writes `members` and their checksums. The output is deterministic.
pub(super) fn write_archive(members: &Members<'_>) -> Result<Vec<u8>, CaseError> {
    let checksums = format_checksums(members);
    let entries = members.iter().map(|(path, bytes)| (path.as_str(), &bytes[..]));
    let entries = entries.chain([(CHECKSUM_MEMBER, checksums.as_bytes())]);
    if entries.clone().map(|(_, bytes)| bytes.len() as u64).sum::<u64>() > MAX_CASE_BYTES {
        return Err(CaseError::TooLarge);
    }
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Deflated).unix_permissions(0o600);
    let write_entries = || {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (path, bytes) in entries {
            zip.start_file(path, options)?;
            zip.write_all(bytes)?;
        }
        zip.finish()
    };
    write_entries().map(Cursor::into_inner).map_err(|_: ZipError| CaseError::TooLarge)
}

/// Whether `file` is a zip archive with all of `paths`. Only its signature and its central directory are read.
pub(super) fn contains_members(mut file: impl Read + Seek, paths: &[&str]) -> bool {
    let mut signature = [0; 2];
    file.rewind().and_then(|()| file.read_exact(&mut signature)).is_ok()
        && signature == *b"PK"
        && ZipArchive::new(file).is_ok_and(|zip| paths.iter().all(|path| zip.index_for_name(path).is_some()))
}

/// Extracts a case, and verifies each member against [`CHECKSUM_MEMBER`].
pub(super) fn read_archive(file: &[u8]) -> Result<Members<'static>, CaseError> {
    let to_case_error = |error: ZipError| CaseError::NotACase(error.to_string());
    let mut zip = ZipArchive::new(Cursor::new(file)).map_err(to_case_error)?;
    if [MANIFEST_MEMBER, CHECKSUM_MEMBER].iter().all(|path| zip.index_for_name(path).is_none()) {
        return Err(CaseError::NotACase(format!("the archive has no member {MANIFEST_MEMBER}")));
    }
    if zip.len() > MAX_ENTRY_COUNT || zip.decompressed_size().is_some_and(|size| size > MAX_CASE_BYTES.into()) {
        return Err(CaseError::TooLarge);
    }
    let paths: Result<Vec<_>, _> = zip.file_names().map(|path| Ok(path?.into_owned())).collect();
    let (mut members, mut remaining_bytes) = (Members::new(), MAX_CASE_BYTES);
    for (index, path) in paths.map_err(to_case_error)?.into_iter().enumerate().filter(|(_, path)| !path.ends_with('/'))
    {
        let entry = zip.by_index(index).map_err(|error| CaseError::invalid_member(&path, error))?;
        if !entry.is_file() {
            return Err(CaseError::invalid_member(&path, "the member is not a regular file"));
        }
        let (size, mut bytes) = (entry.size(), Vec::new());
        remaining_bytes = remaining_bytes.checked_sub(size).ok_or(CaseError::TooLarge)?;
        entry.take(size + 1).read_to_end(&mut bytes).map_err(|error| CaseError::invalid_member(&path, error))?;
        members.insert(path, bytes.into());
    }
    // Otherwise another zip tool could show the auditor other files than those that were verified.
    zip.validate_header_consistency().map_err(to_case_error)?;
    let checksums = get_member(&members, CHECKSUM_MEMBER)?.to_vec();
    members.remove(CHECKSUM_MEMBER);
    verify_checksums(&members, &checksums)?;
    Ok(members)
}

fn verify_checksums(members: &Members<'_>, checksums: &[u8]) -> Result<(), CaseError> {
    let reject = |path: &str, reason: &str| Err(CaseError::invalid_member(path, reason));
    let lines: Option<Vec<(&str, &str)>> =
        str::from_utf8(checksums).ok().and_then(|text| text.lines().map(|line| line.split_once("  ")).collect());
    let Some(lines) = lines else { return reject(CHECKSUM_MEMBER, "a line is not in the format of sha256sum") };
    if let Some((_, path)) = lines.iter().find(|(_, path)| !members.contains_key(*path)) {
        return reject(path, &format!("the member is listed in {CHECKSUM_MEMBER}, but is missing"));
    }
    for (path, bytes) in members {
        let actual_hash = ModuleHash::of(bytes).to_string();
        match lines.iter().find(|(_, listed_path)| listed_path == path) {
            None => return reject(path, &format!("the member is not listed in {CHECKSUM_MEMBER}")),
            Some((expected_hash, _)) if *expected_hash == actual_hash => {}
            Some(_) => return reject(path, &format!("its SHA-256 {actual_hash} differs from {CHECKSUM_MEMBER}")),
        }
    }
    if lines.len() == members.len() { Ok(()) } else { reject(CHECKSUM_MEMBER, "a member is listed twice") }
}
