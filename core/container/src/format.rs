//! Format detection by magic number. File names are never consulted.

use crate::path::Container;

pub(crate) const WASM_MAGIC: &[u8] = b"\0asm";

/// Length of the prefix that [`Format::detect`] inspects: one tar header.
pub(crate) const PREFIX_BYTES: usize = 512;

/// Magic numbers and names of formats that can contain a module but have no reader.
const UNSUPPORTED_FORMATS: [(&[u8], &str); 13] = [
    (b"7z\xbc\xaf\x27\x1c", "7z"),
    (b"Rar!\x1a\x07", "RAR"),
    (b"\x04\x22\x4d\x18", "LZ4"),
    (b"LZIP\x01", "lzip"),
    (b"\x5d\0\0\x80\0", "LZMA"),
    (b"\x1f\x9d\x90", "Unix compress"),
    (b"MSCF\0\0\0\0", "Microsoft Cabinet"),
    (b"MSWIM\0\0\0", "WIM"),
    (b"hsqs", "SquashFS"),
    (b"xar!\0", "xar"),
    (b"\xff\x06\0\0sNaPpY", "Snappy"),
    (b"Salted__", "OpenSSL encryption"),
    (b"age-encryption.org/", "age encryption"),
];

/// Magic numbers of image, font, audio and document formats.
const MEDIA_MAGICS: [&[u8]; 11] = [
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"GIF8",
    b"RIFF",
    b"wOFF",
    b"wOF2",
    b"OTTO",
    b"\0\x01\0\0\0",
    b"OggS",
    b"ID3",
    b"%PDF",
];

/// A compression format that has a streaming decoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Gzip,
    Zstd,
    Xz,
    Zlib,
    Deflate,
}

impl Codec {
    pub(crate) const MAGICS: [(Self, &[u8]); 3] =
        [(Self::Gzip, b"\x1f\x8b\x08"), (Self::Zstd, b"\x28\xb5\x2f\xfd"), (Self::Xz, b"\xfd7zXZ\0")];

    pub(crate) fn detect(prefix: &[u8]) -> Option<Self> {
        let entry = Self::MAGICS.iter().find(|(_, magic)| prefix.starts_with(magic));
        entry.map(|&(codec, _)| codec).or(is_zstd_skippable_frame(prefix).then_some(Self::Zstd))
    }

    pub(crate) fn to_container(self) -> Container {
        match self {
            Self::Gzip => Container::Gzip,
            Self::Zstd => Container::Zstd,
            Self::Xz => Container::Xz,
            Self::Zlib => Container::Zlib,
            Self::Deflate => Container::Deflate,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Module,
    Compressed(Codec),
    Tar,
    Zip,
    Asar,
    Warc,
    Unsupported(&'static str),
    Unknown,
}

impl Format {
    pub(crate) fn detect(prefix: &[u8]) -> Self {
        if prefix.starts_with(WASM_MAGIC) {
            return Self::Module;
        }
        if let Some(codec) = Codec::detect(prefix) {
            return Self::Compressed(codec);
        }
        match prefix {
            _ if has_tar_header(prefix) => Self::Tar,
            [b'P', b'K', 3, 4, ..] | [b'C', b'r', b'2', b'4', 2 | 3, 0, ..] => Self::Zip,
            [4, 0, 0, 0, ..] if prefix.get(16..).is_some_and(|index| index.starts_with(b"{\"")) => Self::Asar,
            [b'W', b'A', b'R', b'C', b'/', b'0' | b'1', b'.', ..] => Self::Warc,
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Self::Unsupported("bzip2"),
            _ => UNSUPPORTED_FORMATS
                .iter()
                .find(|(magic, _)| prefix.starts_with(magic))
                .map_or(Self::Unknown, |(_, name)| Self::Unsupported(name)),
        }
    }
}

/// The V7 tar format has no magic number, so the header checksum is accepted instead.
fn has_tar_header(prefix: &[u8]) -> bool {
    let Some(block) = prefix.get(..PREFIX_BYTES).filter(|block| block.contains(&0)) else { return false };
    let compute_checksum =
        || block[..148].iter().chain(b"        ").chain(&block[156..]).map(|&byte| u32::from(byte)).sum::<u32>();
    block[257..].starts_with(b"ustar")
        || tar::Header::from_byte_slice(block).cksum().is_ok_and(|checksum| checksum == compute_checksum())
}

pub(crate) fn is_zstd_skippable_frame(prefix: &[u8]) -> bool {
    matches!(prefix, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

/// Whether `prefix` starts with the magic number of a module or of a container.
pub(crate) fn has_known_magic(prefix: &[u8]) -> bool {
    Format::detect(prefix) != Format::Unknown || has_zlib_header(prefix)
}

pub(crate) fn has_zlib_header(prefix: &[u8]) -> bool {
    matches!(prefix, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..])
}

/// Whether `prefix` starts with the magic number of an image, a font, audio or a PDF document.
pub fn has_media_magic(prefix: &[u8]) -> bool {
    MEDIA_MAGICS.iter().any(|magic| prefix.starts_with(magic))
}

/// Whether the first [`PREFIX_BYTES`] are UTF-8 without NUL. The last character may be incomplete.
pub(crate) fn has_text_prefix(bytes: &[u8]) -> bool {
    let prefix = &bytes[..bytes.len().min(PREFIX_BYTES)];
    !prefix.contains(&0) && str::from_utf8(prefix).map_or_else(|error| error.error_len().is_none(), |_| true)
}

/// Whether `bytes` consist of NUL and whitespace, which tools append to a compressed stream.
pub(crate) fn is_padding(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace())
}
