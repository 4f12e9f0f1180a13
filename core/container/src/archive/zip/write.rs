//! Replaces members of a zip archive and patches its central directory. All other members are copied verbatim.

use std::io::Cursor;
use std::ops::Range;

use flate2::Compression;
use memchr::memmem;
use zip::read::ZipFileEntry;

use super::read::{LocalHeader, read_entries};
use crate::compression::deflate::DeflateEncoder;
use crate::edit::{Edit, EditedBytes};

/// The general purpose flag that moves a member's CRC-32 and sizes to a data descriptor after its data.
const DATA_DESCRIPTOR_FLAG: u8 = 8;

const MAX_DESCRIPTOR_BYTES: usize = 24;
const ZIP64_EXTRA_FIELD_ID: usize = 1;

/// The field offsets of a local or central file header.
struct HeaderLayout {
    flags: usize,
    /// Followed by the compressed size, the uncompressed size, the name length and the extra field length.
    crc32: usize,
    name: usize,
}

const LOCAL_HEADER: HeaderLayout = HeaderLayout { flags: 6, crc32: 14, name: 30 };
const CENTRAL_HEADER: HeaderLayout = HeaderLayout { flags: 8, crc32: 16, name: 46 };

/// The field of a central header that contains the offset of the local header.
const LOCAL_OFFSET_FIELD: usize = 42;

/// The zip64 end record, its locator and the end record: each magic number, and the field that contains an offset.
const END_RECORDS: [(&[u8], Range<usize>); 3] =
    [(b"PK\x06\x06", 48..56), (b"PK\x06\x07", 8..16), (b"PK\x05\x06", 16..20)];

impl HeaderLayout {
    /// Returns the ranges of the uncompressed size, the compressed size and, in a central header, the local header's
    /// offset. The value of a field that is all ones is in the zip64 extra field.
    fn locate_fields(&self, header: &[u8]) -> Option<Vec<Range<usize>>> {
        let read_u16 = |offset: usize| header.get(offset..offset + 2).map(|field| read_field(field) as usize);
        let mut extra_offset = self.name + read_u16(self.crc32 + 12)?;
        let extra_end = extra_offset + read_u16(self.crc32 + 14)?;
        while extra_offset < extra_end && read_u16(extra_offset) != Some(ZIP64_EXTRA_FIELD_ID) {
            extra_offset += 4 + read_u16(extra_offset + 2).unwrap_or(0);
        }
        let mut zip64_offsets = (extra_offset + 4..extra_end.min(header.len()).saturating_sub(7)).step_by(8);
        let locate_field = |offset: usize| match header.get(offset..offset + 4)? {
            [0xff, 0xff, 0xff, 0xff] => zip64_offsets.next().map(|offset| offset..offset + 8),
            _ => Some(offset..offset + 4),
        };
        let offsets = [self.crc32 + 8, self.crc32 + 4, LOCAL_OFFSET_FIELD];
        offsets.into_iter().filter(|&offset| offset < self.name).map(locate_field).collect()
    }

    /// Writes the CRC-32 and the uncompressed and compressed `sizes` into `header`, so that no descriptor is needed.
    fn update_header(&self, header: &mut [u8], crc32: &[u8], sizes: [u64; 2]) -> Option<()> {
        header[self.flags] &= !DATA_DESCRIPTOR_FLAG;
        header[self.crc32..self.crc32 + 4].copy_from_slice(crc32);
        let fields = self.locate_fields(header)?;
        fields.into_iter().zip(sizes).try_for_each(|(field, size)| write_field(&mut header[field], size))
    }
}

/// Reads a little-endian integer of any width.
fn read_field(field: &[u8]) -> u64 {
    field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Returns `None` if `value` overflows the field or equals the zip64 marker.
fn write_field(field: &mut [u8], value: u64) -> Option<()> {
    field.copy_from_slice(&value.to_le_bytes()[..field.len()]);
    (read_field(field) == value && field != [0xff; 4]).then_some(())
}

pub(crate) struct MemberEncoder {
    header_length: usize,
    /// `None` for a member that is stored uncompressed.
    deflate: Option<DeflateEncoder>,
}

impl MemberEncoder {
    pub(crate) fn new(header_length: usize, is_deflated: bool) -> Self {
        Self { header_length, deflate: is_deflated.then(|| DeflateEncoder::new(Compression::default())) }
    }

    /// Encodes `contents` with the local header of `old_member`. Returns `None` if a size overflows its field.
    pub(crate) fn encode(&self, old_member: &[u8], contents: &EditedBytes<'_>) -> Option<Vec<u8>> {
        let mut output = old_member[..self.header_length].to_vec();
        match &self.deflate {
            Some(deflate) => deflate.encode(contents, &mut output),
            None => output.extend_from_slice(&contents.bytes),
        }
        let sizes = [contents.bytes.len(), output.len() - self.header_length].map(|size| size as u64);
        LOCAL_HEADER.update_header(&mut output, &crc32fast::hash(&contents.bytes).to_le_bytes(), sizes)?;
        Some(output)
    }
}

struct MemberOffsets {
    local_header: usize,
    data_end: usize,
    central_header: usize,
}

impl MemberOffsets {
    fn parse(archive: &[u8], entry: &ZipFileEntry<'_>) -> Option<Self> {
        let local_header: usize = entry.header_start().try_into().ok()?;
        let central_header = entry.central_header_start().try_into().ok()?;
        LOCAL_HEADER.locate_fields(archive.get(local_header..)?)?;
        CENTRAL_HEADER.locate_fields(archive.get(central_header..)?)?;
        let data_start = local_header + LocalHeader::parse(&archive[local_header..])?.length;
        let data_end = data_start.checked_add(entry.compressed_size().try_into().ok()?)?;
        Some(Self { local_header, data_end, central_header })
    }
}

/// The layout of the central directory and of the end records.
pub(crate) struct CentralDirectory {
    start: usize,
    /// Sorted by the offset of the local header. No two members overlap.
    members: Vec<MemberOffsets>,
    /// The fields of the end records that contain the offset of the directory or of another end record.
    offset_fields: Vec<Range<usize>>,
}

impl CentralDirectory {
    /// Returns `None` if the directory is malformed or members overlap. The caller has charged for the members.
    pub(crate) fn parse(archive: &[u8]) -> Option<Self> {
        let entries = read_entries(Cursor::new(archive), |_| Ok(())).ok()?;
        let mut members: Vec<_> =
            entries.iter().map(|entry| MemberOffsets::parse(archive, entry)).collect::<Option<_>>()?;
        members.sort_by_key(|member| member.local_header);
        let central_headers = members.iter().map(|member| member.central_header);
        let (start, last_header) = (central_headers.clone().min()?, central_headers.max()?);
        let next_starts = members.iter().skip(1).map(|member| member.local_header).chain([start]);
        if members.iter().zip(next_starts).any(|(member, next_start)| member.data_end > next_start) {
            return None;
        }

        let variable_lengths = archive.get(last_header + CENTRAL_HEADER.crc32 + 12..)?.get(..6)?;
        let mut end =
            last_header + CENTRAL_HEADER.name + variable_lengths.chunks(2).map(read_field).sum::<u64>() as usize;
        let mut offset_fields = Vec::new();
        for (magic, field) in END_RECORDS {
            let rest = archive.get(end..)?;
            // Only the first record has a variable length, and only the last is mandatory.
            let distance =
                if offset_fields.is_empty() { rest.starts_with(magic).then_some(0) } else { memmem::find(rest, magic) };
            if let Some(record_start) = distance.map(|distance| end + distance) {
                end = record_start + field.end;
                offset_fields.push(record_start + field.start..end);
            }
        }
        (!offset_fields.is_empty() && end <= archive.len()).then_some(Self { start, members, offset_fields })
    }

    /// Returns the range from the local header at `header_offset` to the next member or the directory.
    pub(crate) fn get_member_range(&self, header_offset: usize) -> Range<usize> {
        let next_index = self.members.partition_point(|member| member.local_header <= header_offset);
        header_offset..self.members.get(next_index).map_or(self.start, |member| member.local_header)
    }

    /// Returns the name of a signature that is stored outside the members.
    pub(crate) fn find_signature(&self, archive: &[u8]) -> Option<&'static str> {
        if archive.starts_with(b"Cr") {
            return Some("CRX header");
        }
        archive[..self.start].ends_with(b"APK Sig Block 42").then_some("APK Signing Block")
    }

    /// Whether `archive` has non-zero bytes outside its members, its directory and its comment.
    pub(crate) fn has_unlisted_data(&self, archive: &[u8]) -> bool {
        let has_data = |range: Range<usize>| archive.get(range).unwrap_or_default().iter().any(|&byte| byte != 0);
        let mut covered_end = 0;
        for member in &self.members {
            if has_data(covered_end..member.local_header) {
                return true;
            }
            covered_end = member.data_end + MAX_DESCRIPTOR_BYTES;
        }
        // The last field of the end record is the comment length.
        let record_end = self.offset_fields.last().map_or(0, |field| field.end) + 2;
        let comment_length = archive.get(record_end - 2..record_end).map_or(0, read_field) as usize;
        has_data(covered_end..self.start) || has_data(record_end + comment_length..archive.len())
    }

    /// Returns the edit that makes the directory of `archive` consistent with the sorted `member_edits`, or `None` if
    /// an offset or size overflows its field.
    pub(crate) fn build_edit(&self, archive: &[u8], member_edits: &[Edit]) -> Option<Edit> {
        let shift_field =
            |field: &mut [u8], delta: i64| write_field(field, read_field(field).checked_add_signed(delta)?);
        let mut directory = archive[self.start..].to_vec();
        let (mut member_edits, mut size_delta) = (member_edits.iter().peekable(), 0);
        for member in &self.members {
            let header = &mut directory[member.central_header - self.start..];
            let offset_field = CENTRAL_HEADER.locate_fields(header)?.pop()?;
            shift_field(&mut header[offset_field], size_delta)?;
            if let Some(Edit { range, replacement }) =
                member_edits.next_if(|edit| edit.range.start == member.local_header)
            {
                let size_fields = LOCAL_HEADER.locate_fields(replacement)?;
                let sizes = [0, 1].map(|index| read_field(&replacement[size_fields[index].clone()]));
                CENTRAL_HEADER.update_header(header, &replacement[LOCAL_HEADER.crc32..][..4], sizes)?;
                size_delta += replacement.len() as i64 - range.len() as i64;
            }
        }
        for field in &self.offset_fields {
            let field = &mut directory[field.start - self.start..field.end - self.start];
            if field != [0xff; 4] {
                shift_field(field, size_delta)?;
            }
        }
        Some(Edit { range: self.start..archive.len(), replacement: directory })
    }
}
