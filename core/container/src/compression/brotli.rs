//! Brotli: a decoder that is charged to the budget, and an encoder that infers the original's quality setting.

use std::sync::OnceLock;

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};

use super::decoder::Decompressed;
use crate::budget::Budget;
use crate::error::InputError;

/// The qualities that are tried before [`MAX_QUALITY`], which is 10 to 50 times slower.
const FAST_QUALITIES: [u32; 2] = [5, 9];
const MAX_QUALITY: u32 = 11;

/// Decompresses the stream at the start of `input` into memory.
pub(super) fn decompress_prefix(input: &[u8], budget: &Budget) -> Result<Decompressed, InputError> {
    // The strict decoder rejects the large-window extension, which no browser supports and which can allocate 1 GiB.
    let allocator = StandardAlloc::default();
    let mut state = BrotliState::new_strict(allocator, allocator, allocator);
    let (mut available_input, mut input_offset, mut total_output) = (input.len(), 0, 0);
    let mut bytes = Vec::new();
    let mut chunk = [0; 1 << 14];
    loop {
        let (mut available_output, mut chunk_length) = (chunk.len(), 0);
        let result = BrotliDecompressStream(
            &mut available_input,
            &mut input_offset,
            input,
            &mut available_output,
            &mut chunk_length,
            &mut chunk,
            &mut total_output,
            &mut state,
        );
        let output_size = (bytes.len() + chunk_length) as u64;
        if output_size <= Budget::max_normal_output(input.len() as u64) {
            budget.charge_bytes(chunk_length as u64)?;
        } else {
            budget.charge_high_ratio_bytes(chunk_length as u64)?;
        }
        budget.check_buffer_size(output_size)?;
        // A power of two reaches the limit exactly, whereas doubling the capacity could reserve almost twice the limit.
        let additional_capacity = output_size.next_power_of_two() as usize - bytes.len();
        bytes.try_reserve_exact(additional_capacity).map_err(|_| InputError::DecompressedTooLarge)?;
        bytes.extend_from_slice(&chunk[..chunk_length]);
        match result {
            BrotliResult::NeedsMoreOutput => {}
            BrotliResult::NeedsMoreInput if chunk_length > 0 => {}
            _ => {
                let is_damaged = !matches!(result, BrotliResult::ResultSuccess);
                return Ok(Decompressed { bytes, consumed_length: input_offset.min(input.len()), is_damaged });
            }
        }
    }
}

/// Compresses its first argument at the given quality.
type CompressFn = fn(&[u8], u32) -> Vec<u8>;

pub(crate) struct BrotliEncoder {
    original_compressed_size: usize,
    quality: OnceLock<u32>,
    compress: CompressFn,
}

impl BrotliEncoder {
    /// Returns `None` without the feature `packages`.
    pub(crate) fn new(original_compressed_size: usize) -> Option<Self> {
        COMPRESS.map(|compress| Self { original_compressed_size, quality: OnceLock::new(), compress })
    }

    /// A stream does not record its quality, so this uses the lowest that compresses `original_contents` to within 2%
    /// of their original compressed size.
    pub(crate) fn encode(&self, contents: &[u8], original_contents: &[u8]) -> Vec<u8> {
        let max_size = self.original_compressed_size + self.original_compressed_size / 50;
        let is_sufficient = |&quality: &u32| (self.compress)(original_contents, quality).len() <= max_size;
        let quality =
            self.quality.get_or_init(|| FAST_QUALITIES.into_iter().find(is_sufficient).unwrap_or(MAX_QUALITY));
        (self.compress)(contents, *quality)
    }
}

#[cfg(not(feature = "packages"))]
const COMPRESS: Option<CompressFn> = None;

#[cfg(feature = "packages")]
const COMPRESS: Option<CompressFn> = Some(|mut contents, quality| {
    let (mut output, size_hint) = (Vec::new(), contents.len());
    let lgwin = if size_hint > 4 << 20 { 24 } else { 22 };
    let parameters =
        brotli::enc::BrotliEncoderParams { quality: quality as i32, lgwin, size_hint, ..Default::default() };
    brotli::BrotliCompress(&mut contents, &mut output, &parameters).expect("in-memory I/O cannot fail");
    output
});
