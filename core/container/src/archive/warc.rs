//! Reads WARC web archives. Each record is a member, named by its target URI.

use std::io::{BufRead, Read};

use memchr::memmem;

use super::member::Member;
use crate::budget::Budget;
use crate::error::InputError;
use crate::path::Container;

const MAX_HEADER_BYTES: u64 = 1 << 16;
const DAMAGED: InputError = InputError::Damaged(Container::Warc);

pub(crate) fn read_members(
    stream: &mut dyn BufRead,
    budget: &Budget,
    visit: &mut dyn FnMut(Member),
) -> Result<(), InputError> {
    while let Some(header) = read_header(stream)? {
        budget.charge_members(1)?;
        let length = find_field(&header, "content-length").and_then(|value| parse_number(value, 10)).ok_or(DAMAGED)?;
        let block = budget.read_to_end(stream.take(length), length)?;
        let is_truncated = (block.len() as u64) < length;
        visit(Member::new(find_field(&header, "warc-target-uri").unwrap_or(b"record"), Ok(extract_body(block))));
        if is_truncated {
            return Err(DAMAGED);
        }
    }
    Ok(())
}

/// Reads lines up to and including the first blank one. Returns `None` at the end of the archive.
fn read_header(stream: &mut dyn BufRead) -> Result<Option<Vec<u8>>, InputError> {
    let mut stream = stream.take(MAX_HEADER_BYTES);
    let mut header = Vec::new();
    loop {
        let line_start = header.len();
        if stream.read_until(b'\n', &mut header).map_err(InputError::from_io)? == 0 {
            return if header.is_empty() && stream.limit() > 0 { Ok(None) } else { Err(DAMAGED) };
        }
        if header[line_start..].trim_ascii().is_empty() {
            if line_start > 0 {
                return Ok(Some(header));
            }
            header.clear();
        }
    }
}

fn find_field<'a>(header: &'a [u8], field_name: &str) -> Option<&'a [u8]> {
    header.split(|&byte| byte == b'\n').find_map(|line| {
        let (key, value) = line.split_at_checked(field_name.len())?;
        key.eq_ignore_ascii_case(field_name.as_bytes()).then(|| value.strip_prefix(b":"))?.map(<[u8]>::trim_ascii)
    })
}

fn parse_number(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// Returns the body if `block` is an HTTP response, and otherwise `block` itself.
fn extract_body(mut block: Vec<u8>) -> Vec<u8> {
    let Some(header_end) = block.starts_with(b"HTTP/").then(|| memmem::find(&block, b"\r\n\r\n")).flatten() else {
        return block;
    };
    let is_chunked = find_field(&block[..header_end], "transfer-encoding")
        .is_some_and(|value| value.eq_ignore_ascii_case(b"chunked"));
    block.drain(..header_end + 4);
    // Some crawlers decode the chunks but keep the header field.
    is_chunked.then(|| decode_chunks(&block)).flatten().unwrap_or(block)
}

fn decode_chunks(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(line_end) = memchr::memchr(b'\n', rest) {
        let size = parse_number(rest[..line_end].split(|&byte| byte == b';').next()?.trim_ascii(), 16)?;
        if size == 0 {
            break;
        }
        rest = &rest[line_end + 1..];
        let size = size.min(rest.len() as u64) as usize;
        body.extend_from_slice(&rest[..size]);
        rest = rest.get(size + 2..).unwrap_or_default();
    }
    (!body.is_empty()).then_some(body)
}
