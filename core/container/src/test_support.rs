//! Builders for test inputs. They use the third-party encoders, not this crate's writers.

use std::io::{Cursor, Write};

use base64::Engine;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use zip::write::SimpleFileOptions;

pub(crate) type Members<'a> = &'a [(&'a str, &'a [u8])];

/// Returns deterministic incompressible bytes, from a linear congruential generator.
pub(crate) fn generate_noise(seed: u64, length: usize) -> Vec<u8> {
    let states =
        std::iter::successors(Some(seed), |state| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1)));
    states.skip(2).take(length).map(|state| (state >> 56) as u8).collect()
}

/// Returns a valid module with a data segment that contains `data`.
pub(crate) fn build_module_with_data(data: &[u8]) -> Vec<u8> {
    let literal: String = data.iter().map(|byte| format!("\\{byte:02x}")).collect();
    wat::parse_str(format!("(module (memory 1) (func) (data (i32.const 0) \"{literal}\"))")).unwrap()
}

/// Returns a valid module whose contents and length depend on `seed`.
pub(crate) fn build_module(seed: u64) -> Vec<u8> {
    build_module_with_data(&generate_noise(seed, 2000 + 301 * seed as usize))
}

/// Returns a module that compresses to about half its size, as real ones do. DEFLATE stores the others verbatim.
pub(crate) fn build_compressible_module() -> Vec<u8> {
    build_module_with_data(&generate_noise(1, 3000).iter().map(|byte| byte & 0xf).collect::<Vec<_>>())
}

pub(crate) fn encode_base64(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

pub(crate) fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn compress_zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Returns a Brotli stream with one uncompressed meta-block. `bytes` has 1 to 65,536 bytes.
pub(crate) fn compress_brotli(bytes: &[u8]) -> Vec<u8> {
    let header = (bytes.len() as u32 - 1) << 4 | 1 << 20;
    [&header.to_le_bytes()[..3], bytes, &[3]].concat()
}

/// Returns a zstd frame with one raw block of `bytes`, followed by `zero_block_count` blocks of 128 KiB of zeros.
pub(crate) fn compress_zstd(bytes: &[u8], zero_block_count: usize) -> Vec<u8> {
    let raw_block_header = ((bytes.len() as u32) << 3).to_le_bytes();
    let zero_blocks = [2, 0, 0x10, 0].repeat(zero_block_count);
    [b"\x28\xb5\x2f\xfd\x00\x58", &raw_block_header[..3], bytes, &zero_blocks, &[1, 0, 0]].concat()
}

/// Returns an xz stream with one uncompressed LZMA2 chunk and no checksum. `bytes` has 1 to 65,536 bytes.
pub(crate) fn compress_xz(bytes: &[u8]) -> Vec<u8> {
    let append_crc = |bytes: &[u8]| [bytes, &crc32fast::hash(bytes).to_le_bytes()].concat();
    let pad_to_word = |mut bytes: Vec<u8>| {
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes
    };
    let encode_varint = |mut value: usize| {
        let mut encoded = Vec::new();
        while value >= 0x80 {
            encoded.push(value as u8 | 0x80);
            value >>= 7;
        }
        [encoded, vec![value as u8]].concat()
    };
    let chunk_size = ((bytes.len() - 1) as u16).to_be_bytes();
    let block = [&append_crc(&[2, 0, 0x21, 1, 16, 0, 0, 0])[..], &[1], &chunk_size, bytes, &[0]].concat();
    let index = append_crc(&pad_to_word([vec![0, 1], encode_varint(block.len()), encode_varint(bytes.len())].concat()));
    let footer = [&(index.len() as u32 / 4 - 1).to_le_bytes()[..], &[0, 0]].concat();
    let footer_crc = crc32fast::hash(&footer).to_le_bytes();
    [&b"\xfd7zXZ\0"[..], &append_crc(&[0, 0]), &pad_to_word(block), &index, &footer_crc, &footer, b"YZ"].concat()
}

pub(crate) fn build_tar(members: Members<'_>) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, contents) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(contents.len() as u64);
        header.set_cksum();
        builder.append(&header, *contents).unwrap();
    }
    builder.into_inner().unwrap()
}

pub(crate) fn build_zip(members: Members<'_>) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        writer
            .start_file(*name, SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated))
            .unwrap();
        writer.write_all(contents).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub(crate) fn build_asar(name: &str, contents: &[u8]) -> Vec<u8> {
    let index = serde_json::json!({ "files": { name: { "size": contents.len(), "offset": "0" } } }).to_string();
    let lengths = [4, index.len() + 8, index.len() + 4, index.len()].map(|length| (length as u32).to_le_bytes());
    [lengths.as_flattened(), index.as_bytes(), contents].concat()
}

pub(crate) fn build_warc(uri: &str, body: &[u8]) -> Vec<u8> {
    let response = [b"HTTP/1.1 200 OK\r\n\r\n", body].concat();
    let header = format!("WARC/1.1\r\nWARC-Target-URI: {uri}\r\nContent-Length: {}\r\n\r\n", response.len());
    [header.as_bytes(), &response, b"\r\n\r\n"].concat()
}

pub(crate) fn build_executable(contents: &[u8]) -> Vec<u8> {
    [b"\x7fELF\0\0\0\0", contents, b"\xff\xff"].concat()
}

pub(crate) fn build_base64_script(contents: &[u8]) -> Vec<u8> {
    format!("load(\"{}\");", encode_base64(contents)).into()
}

pub(crate) fn build_byte_string_script(contents: &[u8]) -> Vec<u8> {
    format!("load('{}');", contents.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>()).into()
}

/// Returns a Git pack file whose only object is a blob with `contents`. The checksum is not computed.
pub(crate) fn build_git_pack(contents: &[u8]) -> Vec<u8> {
    let object_header =
        [0xb0 | contents.len() as u8 & 0xf, (contents.len() >> 4) as u8 | 0x80, (contents.len() >> 11) as u8];
    [&b"PACK\0\0\0\x02\0\0\0\x01"[..], &object_header, &compress_zlib(contents), &[0xff; 20]].concat()
}
