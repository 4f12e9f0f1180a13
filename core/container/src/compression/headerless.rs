//! Detects Brotli, zlib and raw DEFLATE by trial decompression, since their magic number is absent or too short.

use flate2::{Decompress, FlushDecompress};

use super::brotli;
use super::decoder::{Decompressed, decompress_prefix};
use crate::budget::Budget;
use crate::error::InputError;
use crate::format::{self, Codec, Format, WASM_MAGIC};
use crate::path::Container;

/// Random input does not decompress to this much text.
const MIN_PLAUSIBLE_TEXT_BYTES: usize = 4096;

/// Returns `None` if `input` is in none of the three formats.
pub(crate) fn try_decompress(input: &[u8], budget: &Budget) -> Result<Option<(Container, Decompressed)>, InputError> {
    let zlib = format::has_zlib_header(input).then_some(Codec::Zlib);
    if let Some(codec) = zlib.or_else(|| is_deflated_module(input).then_some(Codec::Deflate)) {
        let output = decompress_prefix(codec, input, budget)?;
        if !output.is_damaged || is_plausible_output(&output.bytes) {
            return Ok(Some((codec.to_container(), output)));
        }
    }
    let output = brotli::decompress_prefix(input, budget)?;
    let is_complete =
        !output.is_damaged && !output.bytes.is_empty() && format::is_padding(&input[output.consumed_length..]);
    // Many prefixes are a valid header of an uncompressed meta-block, so output that is merely copied proves nothing.
    let has_expanded = output.bytes.len() > output.consumed_length;
    Ok((is_complete || has_expanded && is_plausible_output(&output.bytes)).then_some((Container::Brotli, output)))
}

fn is_plausible_output(output: &[u8]) -> bool {
    Format::detect(output) != Format::Unknown
        || output.len() >= MIN_PLAUSIBLE_TEXT_BYTES && format::has_text_prefix(output)
}

fn is_deflated_module(input: &[u8]) -> bool {
    let mut prefix = [0xff; WASM_MAGIC.len()];
    Decompress::new(false).decompress(input, &mut prefix, FlushDecompress::None).is_ok() && prefix == WASM_MAGIC
}
