//! tar archives: a streaming reader, and a writer that replaces one member and preserves every other byte.

use std::cell::Cell;
use std::io::{self, Read};

use tar::{Archive, EntryType, Header, PaxExtensions};

use super::member::{Link, Member, decode_name};
use crate::budget::Budget;
use crate::edge::Location;
use crate::error::InputError;
use crate::path::Container;

const BLOCK_BYTES: usize = 512;

/// Passes each member to `visit`. Sets `is_skipping` while it discards the data of a member that exceeds a limit.
pub(crate) fn read_members(
    stream: &mut dyn Read,
    is_skipping: &Cell<bool>,
    budget: &Budget,
    visit: &mut dyn FnMut(Member),
) -> Result<(), InputError> {
    let convert_error = |error| InputError::downcast_io(&error).unwrap_or(InputError::Damaged(Container::Tar));
    let mut archive = Archive::new(stream);
    archive.set_ignore_zeros(true);
    let mut previous_end = 0;
    for entry in archive.entries().map_err(convert_error)? {
        let mut entry = entry.map_err(convert_error)?;
        budget.charge_members(1)?;
        let (entry_type, size, data_offset) = (entry.header().entry_type(), entry.size(), entry.raw_file_position());
        let padded_size = size.checked_next_multiple_of(BLOCK_BYTES as u64).unwrap_or(u64::MAX);
        let range = previous_end..data_offset.saturating_add(padded_size);
        previous_end = range.end;
        if entry_type.is_pax_global_extensions() {
            continue;
        }

        // The holes of a sparse file come from no decompressor, so they are charged here.
        let is_sparse = entry_type.is_gnu_sparse();
        let data = budget
            .check_buffer_size(size)
            .and_then(|()| budget.charge_high_ratio_bytes(if is_sparse { size } else { 0 }))
            .and_then(|()| budget.read_to_end(&mut entry, size));
        let must_skip = data.is_err() && !is_sparse;
        let mut member = Member::new(&entry.path_bytes(), data);
        member.location = Location::TarMember { header_length: data_offset.saturating_sub(range.start), range };
        member.header.is_sparse = is_sparse;
        member.header.link = entry.link_name_bytes().and_then(|target| match entry_type {
            EntryType::Symlink => Some(Link::Symbolic(decode_name(&target))),
            EntryType::Link => Some(Link::Hard(decode_name(&target))),
            _ => None,
        });
        visit(member);
        if must_skip {
            is_skipping.set(true);
            let result = io::copy(&mut entry, &mut io::sink());
            is_skipping.set(false);
            result.map_err(convert_error)?;
        }
    }
    Ok(())
}

/// Encodes a member with new `contents`. `headers` are its original header blocks, which declare `old_size`.
pub(crate) fn encode_member(headers: &[u8], old_size: usize, contents: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(headers.len() + contents.len() + BLOCK_BYTES);
    if contents.len() == old_size {
        output.extend_from_slice(headers);
        append_padded(contents, &mut output);
        return output;
    }
    let (mut extensions, member_header) = headers.split_at(headers.len() - BLOCK_BYTES);
    while let Some((block, rest)) = extensions.split_at_checked(BLOCK_BYTES) {
        let header = Header::from_byte_slice(block);
        let size = header.entry_size().map_or(0, |size| size as usize).min(rest.len());
        let (data, next_extensions) = rest.split_at(size.next_multiple_of(BLOCK_BYTES).min(rest.len()));
        if header.entry_type() == EntryType::XHeader {
            append_entry(header, &update_pax_size(&data[..size], contents.len()), &mut output);
        } else {
            output.extend([block, data].concat());
        }
        extensions = next_extensions;
    }
    append_entry(Header::from_byte_slice(member_header), contents, &mut output);
    output
}

fn append_padded(contents: &[u8], output: &mut Vec<u8>) {
    output.extend_from_slice(contents);
    output.resize(output.len().next_multiple_of(BLOCK_BYTES), 0);
}

/// Appends `header`, with its size and checksum updated, and then `contents`.
fn append_entry(header: &Header, contents: &[u8], output: &mut Vec<u8>) {
    let mut header = header.clone();
    header.set_size(contents.len() as u64);
    header.set_cksum();
    output.extend_from_slice(header.as_bytes());
    append_padded(contents, output);
}

/// Replaces the `size` record of a pax extended header, if any. A record's length prefix counts its own digits.
fn update_pax_size(records: &[u8], size: usize) -> Vec<u8> {
    let (mut output, size) = (Vec::new(), size.to_string());
    for record in PaxExtensions::new(records).flatten() {
        let value = if record.key_bytes() == b"size" { size.as_bytes() } else { record.value_bytes() };
        let body = [b" ", record.key_bytes(), b"=", value, b"\n"].concat();
        let add_prefix_length = |length: usize| body.len() + length.to_string().len();
        output.extend(add_prefix_length(add_prefix_length(body.len())).to_string().bytes().chain(body));
    }
    output
}

#[cfg(test)]
mod tests {
    use super::update_pax_size;

    #[test]
    fn pax_record_length_includes_its_own_digits() {
        assert_eq!(update_pax_size(b"9 size=1\n9 path=a\n", 10), b"11 size=10\n9 path=a\n");
    }
}
