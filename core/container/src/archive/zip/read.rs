//! Reads the members of a zip archive through its central directory.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use zip::read::{Config, ZipFileEntry};
use zip::unstable::read::ZipIterable;

use crate::archive::member::{Link, Member, decode_name};
use crate::budget::Budget;
use crate::compression::decoder::decompress_prefix;
use crate::edge::Location;
use crate::error::InputError;
use crate::format::Codec;
use crate::path::Container;

const DAMAGED: InputError = InputError::Damaged(Container::Zip);

/// Maximum length of a plausible member name or link target.
const MAX_PLAUSIBLE_PATH_BYTES: usize = 1024;

/// A shorter gap between members is assumed to be extra fields, a data descriptor or padding.
const MIN_UNLISTED_BYTES: u64 = 1024;

/// Parses the central directory. `check_count` can reject the entry count before the entries are allocated.
pub(super) fn read_entries(
    file: impl Read + Seek,
    check_count: impl FnOnce(usize) -> Result<(), InputError>,
) -> Result<Vec<ZipFileEntry<'static>>, InputError> {
    let mut archive = ZipIterable::try_new(file, Config::default()).map_err(|_| DAMAGED)?;
    check_count(archive.len())?;
    archive.files().map_err(|_| DAMAGED)?.collect::<Result<_, _>>().map_err(|_| DAMAGED)
}

/// Passes each member to `visit`, and then each long unlisted range as a synthetic member.
pub(crate) fn read_members(
    mut file: impl Read + Seek,
    budget: &Budget,
    visit: &mut dyn FnMut(Member),
) -> Result<(), InputError> {
    let entries = read_entries(&mut file, |entry_count| budget.charge_members(entry_count))?;
    for entry in &entries {
        let name = entry.name().map_or_else(|_| entry.name_raw().to_vec(), |name| name.as_bytes().to_vec());
        visit(read_member(&mut file, entry, &name, budget).unwrap_or_else(|error| Member::new(&name, Err(error))));
    }
    for gap in find_unlisted_ranges(&entries, file.seek(SeekFrom::End(0)).map_err(InputError::from_io)?) {
        let data = budget.read_range(&mut file, gap.start, gap.end - gap.start);
        // The header of a Chrome extension contains only its signature.
        if !data.as_ref().is_ok_and(|data| gap.start == 0 && data.starts_with(b"Cr24")) {
            visit(Member::new(format!("(unlisted bytes at {})", gap.start).as_bytes(), data));
        }
    }
    Ok(())
}

fn read_member(
    file: &mut (impl Read + Seek),
    entry: &ZipFileEntry<'_>,
    name: &[u8],
    budget: &Budget,
) -> Result<Member, InputError> {
    if entry.compressed_size() == 0 {
        return Ok(Member::new(name, Ok(Vec::new())));
    }
    let (header_offset, mut fixed_fields) = (entry.header_start(), [0; LocalHeader::FIXED_BYTES]);
    file.seek(SeekFrom::Start(header_offset)).and_then(|_| file.read_exact(&mut fixed_fields)).map_err(|_| DAMAGED)?;
    let header = LocalHeader::parse(&fixed_fields).ok_or(DAMAGED)?;
    let codec = header.get_codec()?;
    budget.check_buffer_size(entry.size())?;
    let mut data = budget.read_range(file, header_offset + header.length as u64, entry.compressed_size())?;

    let mut link = None;
    if entry.is_symlink() {
        let target = match codec {
            Some(codec) => decompress_prefix(codec, &data, budget)?.bytes,
            None => data.clone(),
        };
        // The data of a link is a path, even if its name ends in `.wasm`. Anything longer is also walked as data.
        if target.len() <= MAX_PLAUSIBLE_PATH_BYTES {
            data.clear();
        }
        link = Some(Link::Symbolic(decode_name(&target)));
    }
    let mut member = Member::new(name, Ok(data));
    member.header.link = link;
    member.location = Location::ZipMember { header_offset, header_length: header.length, codec, crc32: entry.crc32() };
    Ok(member)
}

/// Returns the long ranges that no directory entry covers, such as a second archive that precedes this one.
fn find_unlisted_ranges(entries: &[ZipFileEntry<'_>], archive_size: u64) -> Vec<Range<u64>> {
    let mut listed_extents = Vec::new();
    for entry in entries {
        let header_length = (LocalHeader::FIXED_BYTES + entry.name_raw().len()) as u64;
        listed_extents.push((entry.header_start(), header_length.saturating_add(entry.compressed_size())));
        listed_extents.push((entry.central_header_start(), header_length));
    }
    listed_extents.push((archive_size, 0));
    listed_extents.sort_unstable();
    let (mut gaps, mut covered_end) = (Vec::new(), 0);
    for (offset, size) in listed_extents.into_iter().filter(|&(offset, _)| offset <= archive_size) {
        if offset.saturating_sub(covered_end) >= MIN_UNLISTED_BYTES {
            gaps.push(covered_end..offset);
        }
        covered_end = offset.saturating_add(size).max(covered_end);
    }
    gaps
}

/// The local file header, which precedes each member's data.
pub(crate) struct LocalHeader<'a> {
    version: u16,
    flags: u16,
    method: u16,
    /// Empty if the input ended before the end of the header.
    pub(crate) name: &'a [u8],
    /// The total length, including the name and the extra fields.
    pub(crate) length: usize,
}

impl<'a> LocalHeader<'a> {
    pub(crate) const MAGIC: &'static [u8] = b"PK\x03\x04";
    const FIXED_BYTES: usize = 30;

    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let fixed_fields = bytes.get(..Self::FIXED_BYTES).filter(|fields| fields.starts_with(Self::MAGIC))?;
        let read_u16 = |offset: usize| u16::from_le_bytes([fixed_fields[offset], fixed_fields[offset + 1]]);
        let name_end = Self::FIXED_BYTES + usize::from(read_u16(26));
        let length = name_end + usize::from(read_u16(28));
        let name = bytes.get(..length).map_or(&[][..], |header| &header[Self::FIXED_BYTES..name_end]);
        Some(Self { version: read_u16(4), flags: read_u16(6), method: read_u16(8), name, length })
    }

    /// Distinguishes a real header from an occurrence of the magic number among a program's constants.
    pub(crate) fn is_plausible(&self) -> bool {
        (1..=MAX_PLAUSIBLE_PATH_BYTES).contains(&self.name.len())
            && !self.name.iter().any(u8::is_ascii_control)
            && (10..=63).contains(&self.version)
            && self.method < 100
    }

    /// Returns `None` for a member that is stored uncompressed.
    pub(crate) fn get_codec(&self) -> Result<Option<Codec>, InputError> {
        match self.method {
            _ if self.flags & 1 != 0 => Err(InputError::Encrypted),
            0 => Ok(None),
            8 => Ok(Some(Codec::Deflate)),
            93 => Ok(Some(Codec::Zstd)),
            95 => Ok(Some(Codec::Xz)),
            9 => Err(InputError::Unsupported("Deflate64")),
            12 => Err(InputError::Unsupported("bzip2")),
            14 => Err(InputError::Unsupported("LZMA")),
            _ => Err(InputError::Unsupported("zip member's compression")),
        }
    }
}
