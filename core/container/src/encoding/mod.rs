//! Text encodings of binary data. All can be decoded; base64 and byte strings can also be encoded.

pub(crate) mod byte_string;
pub(crate) mod digits;
pub(crate) mod number_array;
pub(crate) mod opaque;
