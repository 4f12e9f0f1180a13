//! Compression formats. All can be decoded; gzip, DEFLATE and Brotli can also be encoded.

pub(crate) mod brotli;
pub(crate) mod decoder;
pub(crate) mod deflate;
pub(crate) mod headerless;
