//! Streaming decompression of gzip, zstd, xz, zlib and raw DEFLATE, charged to the budget.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use lzma_rust2::XzReader;
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::budget::Budget;
use crate::error::InputError;
use crate::format::{Codec, is_zstd_skippable_frame};

/// Twice the memory that decoding the output of `xz -9` requires.
const XZ_MEMORY_LIMIT_KIB: u32 = 129 << 10;

/// Cost of initializing a decoder, in bytes of budget. It bounds the number of empty streams.
const INITIALIZATION_COST: u64 = 1 << 10;

/// The cost of discarded output is divided by this factor, except for xz, which is slow to decode.
const SKIP_COST_DIVISOR: u64 = 8;

/// Maximum output of one `read` call, so that a bomb exhausts the budget before it fills a large buffer.
const MAX_READ_BYTES: usize = 1 << 16;

/// An empty last block and a checksum, which make the zstd decoder flush its window.
const ZSTD_TERMINATOR: &[u8] = &[1, 0, 0, 0, 0, 0, 0];

/// The decoder of one gzip member, zstd frame or other single stream.
enum StreamDecoder<R: BufRead> {
    Gzip(Box<GzDecoder<R>>),
    Zstd { frame: Box<FrameDecoder>, source: R, is_damaged: bool },
    ZstdSkippable(R),
    Xz(Box<XzReader<R>>),
    Zlib(ZlibDecoder<R>),
    Deflate(DeflateDecoder<R>),
}

impl<R: BufRead> StreamDecoder<R> {
    fn new(codec: Codec, mut source: R) -> io::Result<Self> {
        Ok(match codec {
            Codec::Gzip => Self::Gzip(Box::new(GzDecoder::new(source))),
            Codec::Xz => Self::Xz(Box::new(XzReader::new_mem_limit(source, false, XZ_MEMORY_LIMIT_KIB))),
            Codec::Zlib => Self::Zlib(ZlibDecoder::new(source)),
            Codec::Deflate => Self::Deflate(DeflateDecoder::new(source)),
            Codec::Zstd => {
                let mut magic = [0; 4];
                source.read_exact(&mut magic)?;
                if is_zstd_skippable_frame(&magic) {
                    let mut frame_size = [0; 4];
                    source.read_exact(&mut frame_size)?;
                    io::copy(&mut source.by_ref().take(u32::from_le_bytes(frame_size).into()), &mut io::sink())?;
                    return Ok(Self::ZstdSkippable(source));
                }
                let mut frame = Box::new(FrameDecoder::new());
                frame.init(magic.chain(&mut source)).map_err(io::Error::other)?;
                Self::Zstd { frame, source, is_damaged: false }
            }
        })
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Gzip(decoder) => decoder.read(buffer),
            Self::Xz(decoder) => decoder.read(buffer),
            Self::Zlib(decoder) => decoder.read(buffer),
            Self::Deflate(decoder) => decoder.read(buffer),
            Self::ZstdSkippable(_) => Ok(0),
            Self::Zstd { frame, source, is_damaged } => {
                while frame.can_collect() == 0 && !frame.is_finished() && !*is_damaged {
                    if frame.decode_blocks(&mut *source, BlockDecodingStrategy::UptoBlocks(1)).is_err() {
                        *is_damaged = true;
                        frame.decode_blocks(ZSTD_TERMINATOR, BlockDecodingStrategy::All).map_err(io::Error::other)?;
                    }
                }
                match frame.read(buffer)? {
                    0 if *is_damaged => Err(io::ErrorKind::InvalidData.into()),
                    length => Ok(length),
                }
            }
        }
    }

    fn into_source(self) -> R {
        match self {
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Xz(decoder) => decoder.into_inner(),
            Self::Zlib(decoder) => decoder.into_inner(),
            Self::Deflate(decoder) => decoder.into_inner(),
            Self::Zstd { source, .. } | Self::ZstdSkippable(source) => source,
        }
    }
}

enum DecompressorState<R: BufRead> {
    BeforeStream(R),
    InStream(StreamDecoder<R>),
    Finished,
}

/// Decompresses concatenated streams of one codec, and leaves the source positioned after their zero padding.
///
/// Malformed input sets `is_damaged` and ends the output, so that the prefix stays usable. Exceeding a limit is an error.
pub(crate) struct Decompressor<'a, R: BufRead> {
    codec: Codec,
    state: DecompressorState<R>,
    budget: &'a Budget,
    /// The output that remains before the stream counts as high-ratio data.
    remaining_normal_output: u64,
    is_skipping: Option<&'a Cell<bool>>,
    pub(crate) is_damaged: bool,
}

impl<'a, R: BufRead> Decompressor<'a, R> {
    /// `compressed_size` is an upper bound on the length of `source`.
    pub(crate) fn new(codec: Codec, source: R, compressed_size: u64, budget: &'a Budget) -> Self {
        Self {
            codec,
            state: DecompressorState::BeforeStream(source),
            budget,
            remaining_normal_output: Budget::max_normal_output(compressed_size),
            is_skipping: None,
            is_damaged: false,
        }
    }

    /// The consumer sets `is_skipping` while it discards the output, which then costs less.
    pub(crate) fn with_skip_flag(self, is_skipping: &'a Cell<bool>) -> Self {
        Self { is_skipping: (self.codec != Codec::Xz).then_some(is_skipping), ..self }
    }

    fn charge_output(&mut self, byte_count: u64) -> Result<(), InputError> {
        if self.is_skipping.is_some_and(Cell::get) {
            let discounted_count = byte_count.div_ceil(SKIP_COST_DIVISOR);
            self.budget.charge_high_ratio_bytes(discounted_count).or_else(|_| self.budget.charge_bytes(byte_count))
        } else if let Some(remaining) = self.remaining_normal_output.checked_sub(byte_count) {
            self.remaining_normal_output = remaining;
            self.budget.charge_bytes(byte_count)
        } else {
            self.budget.charge_high_ratio_bytes(byte_count)
        }
    }

    /// Whether another stream of the same codec starts at `lookahead`, which may end inside the magic number.
    fn has_next_stream(&self, lookahead: &[u8]) -> bool {
        Codec::detect(lookahead) == Some(self.codec)
            || !lookahead.is_empty()
                && Codec::MAGICS.iter().any(|&(codec, magic)| codec == self.codec && magic.starts_with(lookahead))
    }

    fn decode_chunk(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match std::mem::replace(&mut self.state, DecompressorState::Finished) {
                DecompressorState::Finished => return Ok(0),
                DecompressorState::BeforeStream(source) => {
                    self.budget.charge_bytes(INITIALIZATION_COST).map_err(io::Error::other)?;
                    self.state = DecompressorState::InStream(StreamDecoder::new(self.codec, source)?);
                }
                DecompressorState::InStream(mut decoder) => {
                    let length = decoder.read(buffer)?;
                    if length > 0 {
                        self.charge_output(length as u64).map_err(io::Error::other)?;
                        self.state = DecompressorState::InStream(decoder);
                        return Ok(length);
                    }
                    let mut source = decoder.into_source();
                    skip_zeros(&mut source)?;
                    if self.has_next_stream(source.fill_buf()?) {
                        self.state = DecompressorState::BeforeStream(source);
                    }
                }
            }
        }
    }
}

impl<R: BufRead> Read for Decompressor<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(MAX_READ_BYTES);
        match if length == 0 { Ok(0) } else { self.decode_chunk(&mut buffer[..length]) } {
            Err(error) if InputError::downcast_io(&error).is_none() => {
                self.is_damaged = true;
                Ok(0)
            }
            result => result,
        }
    }
}

fn skip_zeros(source: &mut impl BufRead) -> io::Result<()> {
    loop {
        match source.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(()),
            zero_count => source.consume(zero_count),
        }
    }
}

pub(crate) struct Decompressed {
    pub(crate) bytes: Vec<u8>,
    /// The number of input bytes that the decoder consumed.
    pub(crate) consumed_length: usize,
    pub(crate) is_damaged: bool,
}

/// Decompresses the stream at the start of `input` into memory.
pub(crate) fn decompress_prefix(codec: Codec, input: &[u8], budget: &Budget) -> Result<Decompressed, InputError> {
    let mut rest = input;
    let mut decompressor = Decompressor::new(codec, &mut rest, input.len() as u64, budget);
    let bytes = budget.read_to_end(&mut decompressor, 0)?;
    let is_damaged = decompressor.is_damaged;
    drop(decompressor);
    Ok(Decompressed { bytes, consumed_length: input.len() - rest.len(), is_damaged })
}
