//! Finds the children of data that has no magic number: a script, an HTML document, Brotli data or any binary file.

use std::ops::Range;

use super::carve::Carver;
use crate::budget::Budget;
use crate::compression::headerless;
use crate::edge::Embedded;
use crate::encoding::{byte_string, digits, number_array};
use crate::error::InputError;
use crate::format::{self, Format};
use crate::path::Container;
use crate::wasm;
use crate::wasm::extent::{MAX_PROBE_BYTES, ModuleExtent};

/// Minimum decoded size of a string that is not a module.
const MIN_CONTAINER_BYTES: usize = 32;

/// Minimum cost of a decoded string, in bytes of budget. It bounds the number of children.
const MIN_STRING_COST: usize = 1 << 10;

pub(super) enum DataClass {
    /// The data is the encoding of exactly one child.
    Wrapper,
    Text {
        /// The strings that decode to media or to text, and so are not a custom encoding of a module.
        identified_ranges: Vec<Range<usize>>,
    },
    Binary,
}

/// Passes each child of `bytes`, and each error, to `visit`.
pub(super) fn scan_data(
    bytes: &[u8],
    budget: &Budget,
    visit: &mut dyn FnMut(Result<Embedded<'_>, InputError>),
) -> DataClass {
    let is_binary = str::from_utf8(bytes).is_err();
    match decode_wrapper(bytes, is_binary, budget) {
        Ok(None) => {}
        Ok(Some(contents)) => {
            let has_trailer = contents.range.end < bytes.len();
            visit(Ok(contents));
            if !has_trailer {
                return DataClass::Wrapper;
            }
        }
        Err(error @ InputError::Syntax(_)) => visit(Err(error)),
        Err(error) => {
            visit(Err(error));
            return DataClass::Wrapper;
        }
    }

    let (mut byte_string_ranges, mut identified_ranges) = (Vec::new(), Vec::new());
    let strings = digits::find_embedded(bytes, budget)
        .chain(byte_string::find_embedded(bytes, is_binary, budget))
        .chain(number_array::find_embedded(bytes).map(Ok));
    for result in strings {
        let result = match result {
            Ok(string) if is_header_fragment(&string.bytes) => continue,
            Ok(string) => budget.charge_bytes(string.bytes.len().max(MIN_STRING_COST) as u64).map(|()| string),
            error => error,
        };
        let Ok(string) = result else {
            visit(result);
            break;
        };
        if string.container == Container::ByteString {
            byte_string_ranges.push(string.range.clone());
        }
        if format::has_media_magic(&string.bytes) || format::has_text_prefix(&string.bytes) {
            identified_ranges.push(string.range.clone());
        }
        visit(Ok(string));
    }
    if !is_binary {
        return DataClass::Text { identified_ranges };
    }

    let mut reported_errors = Vec::new();
    for result in Carver::for_all_formats(bytes, &byte_string_ranges, budget) {
        match result {
            // A second failure to charge means that the budget is exhausted.
            Err(error @ InputError::DecompressedTooLarge) if reported_errors.contains(&error) => break,
            Err(error) if reported_errors.contains(&error) => {}
            Err(error) => {
                reported_errors.push(error.clone());
                visit(Err(error));
            }
            carved => visit(carved),
        }
    }
    // Invalid UTF-8 without low control characters is text in a legacy encoding, such as Latin-1.
    let has_control_characters = bytes.iter().take(format::PREFIX_BYTES).any(|&byte| byte < b'\t');
    if has_control_characters { DataClass::Binary } else { DataClass::Text { identified_ranges } }
}

/// Scripts contain bare module and gzip headers, which they use to detect or to generate such data.
fn is_header_fragment(bytes: &[u8]) -> bool {
    match ModuleExtent::measure(bytes) {
        Some(extent) => extent.complete_length < bytes.len() && bytes.len() <= MAX_PROBE_BYTES,
        None => bytes.len() < MIN_CONTAINER_BYTES,
    }
}

/// Decodes `bytes` from offset 0 as the text format, as UTF-16, or as compressed data with no magic number.
fn decode_wrapper(bytes: &[u8], is_binary: bool, budget: &Budget) -> Result<Option<Embedded<'static>>, InputError> {
    let full_range = 0..bytes.len();
    if wasm::text::is_text_format(bytes) {
        return Ok(Some(Embedded::new(Container::Text, full_range, wasm::text::assemble_module(bytes, budget)?)));
    }
    if !is_binary || format::has_media_magic(bytes) || Format::detect(bytes) != Format::Unknown {
        return Ok(None);
    }
    if let Some((encoding, bom_length)) = encoding_rs::Encoding::for_bom(bytes)
        && encoding != encoding_rs::UTF_8
        && let Some(text) = encoding.decode_without_bom_handling_and_without_replacement(&bytes[bom_length..])
    {
        budget.charge_bytes(text.len() as u64)?;
        return Ok(Some(Embedded::new(Container::Utf16, full_range, text.into_owned().into_bytes())));
    }
    Ok(headerless::try_decompress(bytes, budget)?.map(|(container, output)| {
        let has_trailer = !output.is_damaged && !format::is_padding(&bytes[output.consumed_length..]);
        let range = if has_trailer { 0..output.consumed_length } else { full_range };
        Embedded { is_damaged: output.is_damaged, ..Embedded::new(container, range, output.bytes) }
    }))
}
