//! Parallel DEFLATE and gzip encoders, in the manner of pigz.
//!
//! Each chunk is compressed independently, with the preceding window as its dictionary, and ends with a sync flush.
//! Chunks of unchanged input, which are most of a tarball, are cached and so compressed once for all copies.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use rayon::prelude::*;

use crate::edit::{EditedBytes, UnchangedRange};
use crate::format::Format;

const CHUNK_BYTES: usize = 256 << 10;

/// The DEFLATE window size. A shorter unchanged range is not worth separate chunks.
const WINDOW_BYTES: usize = 32 << 10;

/// An empty block with the BFINAL bit set.
const FINAL_BLOCK: [u8; 2] = [3, 0];

/// The offset of the XFL field in a gzip header, and its value for maximum compression.
const XFL_OFFSET: usize = 8;
const XFL_MAX_COMPRESSION: u8 = 2;

#[derive(PartialEq, Eq, Hash)]
struct ChunkKey {
    /// The start of an unchanged range in the original buffer.
    original_offset: usize,
    /// The chunk, relative to that start.
    range: Range<usize>,
}

pub(crate) struct DeflateEncoder {
    level: Compression,
    chunk_cache: Mutex<HashMap<ChunkKey, Arc<Vec<u8>>>>,
}

impl DeflateEncoder {
    pub(crate) fn new(level: Compression) -> Self {
        Self { level, chunk_cache: Mutex::default() }
    }

    pub(crate) fn encode(&self, contents: &EditedBytes<'_>, output: &mut Vec<u8>) {
        // Partition the input into segments. An unchanged segment is paired with its offset in the original.
        let (mut segments, mut previous_end) = (Vec::new(), 0);
        for UnchangedRange { old_range, new_start } in &contents.unchanged_ranges {
            if old_range.len() >= WINDOW_BYTES {
                let new_end = new_start + old_range.len();
                segments.extend([(previous_end..*new_start, None), (*new_start..new_end, Some(old_range.start))]);
                previous_end = new_end;
            }
        }
        segments.push((previous_end..contents.bytes.len(), None));

        let mut chunks = Vec::new();
        for (range, original_offset) in segments {
            let segment = &contents.bytes[range];
            chunks.extend((0..segment.len()).step_by(CHUNK_BYTES).map(|start| (segment, start, original_offset)));
        }
        let compressed_chunks = chunks.into_par_iter().map(|(segment, start, original_offset)| {
            let range = start..segment.len().min(start + CHUNK_BYTES);
            let dictionary = &segment[start.saturating_sub(WINDOW_BYTES)..start];
            let compress = || Arc::new(self.compress_chunk(dictionary, &segment[range.clone()]));
            let Some(original_offset) = original_offset else { return compress() };
            let key = ChunkKey { original_offset, range: range.clone() };
            let lock_cache = || self.chunk_cache.lock().unwrap_or_else(PoisonError::into_inner);
            let cached_chunk = lock_cache().get(&key).cloned();
            let chunk = cached_chunk.unwrap_or_else(compress);
            lock_cache().insert(key, chunk.clone());
            chunk
        });
        compressed_chunks.collect::<Vec<_>>().iter().for_each(|chunk| output.extend_from_slice(chunk));
        output.extend(FINAL_BLOCK);
    }

    /// Returns byte-aligned blocks whose back-references stay within `dictionary` and `data`.
    fn compress_chunk(&self, dictionary: &[u8], data: &[u8]) -> Vec<u8> {
        let mut compressor = flate2::Compress::new(self.level, false);
        compressor.set_dictionary(dictionary).expect("a new compressor accepts a dictionary");
        // This capacity exceeds the worst-case expansion, so one call consumes all input.
        let mut output = Vec::with_capacity(data.len() + data.len() / 4 + 1024);
        compressor.compress_vec(data, &mut output, flate2::FlushCompress::Sync).expect("compression accepts any input");
        assert!(compressor.total_in() >= data.len() as u64 && output.len() < output.capacity());
        output.shrink_to_fit();
        output
    }
}

pub(crate) struct GzipEncoder {
    header: Vec<u8>,
    deflate: DeflateEncoder,
}

impl GzipEncoder {
    /// Reuses the header and compression level of `original`, which decompresses to `original_contents`.
    pub(crate) fn from_original(original: &[u8], original_contents: &[u8]) -> Self {
        let header = original[..original.len() - GzDecoder::new(original).into_inner().len()].to_vec();
        // The maximum level saves about 1%, which matters for a file that is served to every visitor, not for a tarball.
        let is_max_level =
            header.get(XFL_OFFSET) == Some(&XFL_MAX_COMPRESSION) && Format::detect(original_contents) != Format::Tar;
        let level = if is_max_level { Compression::best() } else { Compression::default() };
        Self { header, deflate: DeflateEncoder::new(level) }
    }

    pub(crate) fn encode(&self, contents: &EditedBytes<'_>) -> Vec<u8> {
        let mut output = self.header.clone();
        self.deflate.encode(contents, &mut output);
        output.extend(crc32fast::hash(&contents.bytes).to_le_bytes());
        // ISIZE is the size modulo 2^32.
        output.extend((contents.bytes.len() as u32).to_le_bytes());
        output
    }
}
