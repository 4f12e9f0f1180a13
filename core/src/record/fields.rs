//! The JSON schema of a receipt, and the canonical encoding that its signature covers. No signature is verified here.

use std::fmt;

use jiff::Timestamp;
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use wasmtint_engine::format::key::versioned_domain;
use wasmtint_engine::format::{LayoutKey, ModuleHash};
use zeroize::Zeroizing;

use super::error::ReceiptError;
use crate::input::strip_bom;
use crate::{Mark, Message};

/// The version of a message mark's receipt.
pub(super) const MESSAGE_VERSION: u32 = 1;
/// The version of a copy mark's receipt.
pub(super) const COPY_VERSION: u32 = 2;

/// The parsed, unauthenticated fields of a receipt.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ReceiptFields {
    pub version: u32,
    pub message: Message,
    /// Present only in a ledger, and not signed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issued_at: Option<Timestamp>,
    pub public_key: Hex<32>,
    pub layout_key: Hex<32>,
    pub signature: Hex<64>,
    pub original_sha256: Hex<32>,
    pub marked_sha256: Hex<32>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub original_parts: Box<[Hex<32>]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub marked_parts: Box<[Hex<32>]>,
    pub receipt_signature: Hex<64>,
}

impl ReceiptFields {
    pub fn parse(json: &[u8]) -> Result<Self, ReceiptError> {
        let json = strip_bom(json);
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(ReceiptError::NotAReceipt);
        }
        // Validating UTF-8 once is faster than validating each string.
        let mut values = match str::from_utf8(json) {
            Ok(json) => serde_json::Deserializer::from_str(json).into_iter::<Self>(),
            Err(_) => return Err(classify_parse_error(json, serde_json::from_slice::<Self>(json).err())),
        };
        match values.next() {
            Some(Ok(fields)) => match values.next() {
                None => fields.normalize_for_version(),
                Some(Ok(_)) => Err(ReceiptError::Several),
                Some(Err(error)) => Err(ReceiptError::Malformed(error.to_string())),
            },
            other => Err(classify_parse_error(json, other.and_then(Result::err))),
        }
    }

    /// Drops the fields that the version does not sign, and requires those that it does.
    fn normalize_for_version(self) -> Result<Self, ReceiptError> {
        let has_copy_fields =
            self.release.is_some() && self.issued_at.is_some_and(|time| time.subsec_nanosecond() == 0);
        match self.version {
            MESSAGE_VERSION => {
                Ok(Self { release: None, issued_at: None, original_parts: [].into(), marked_parts: [].into(), ..self })
            }
            COPY_VERSION if has_copy_fields => Ok(self),
            COPY_VERSION => {
                Err(ReceiptError::Malformed("version 2 requires `release`, and `issued_at` in whole seconds".into()))
            }
            version => Err(ReceiptError::Version(version.into())),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and numbers always serialize") + "\n"
    }

    /// The encoding is injective: every field but the last has a fixed length or a length prefix.
    pub fn encode_for_signing(&self) -> Zeroizing<Vec<u8>> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(1024));
        bytes.extend(versioned_domain(self.version, "receipt"));
        let Self { public_key, layout_key, signature, original_sha256, marked_sha256, .. } = self;
        for field in [&public_key.0[..], &layout_key.0, &signature.0, &original_sha256.0, &marked_sha256.0] {
            bytes.extend(field);
        }
        if let (Some(label), Some(time)) = (&self.release, self.issued_at) {
            bytes.extend(time.as_second().to_be_bytes());
            for hashes in [&self.original_parts, &self.marked_parts] {
                bytes.extend((hashes.len() as u64).to_be_bytes());
                bytes.extend(hashes.iter().flat_map(|hash| hash.0));
            }
            bytes.extend((label.as_str().len() as u64).to_be_bytes());
            bytes.extend(label.as_str().as_bytes());
        }
        bytes.extend(self.message.as_str().as_bytes());
        bytes
    }

    pub fn to_mark(&self) -> Mark {
        Mark {
            message: self.message.clone(),
            release: (self.version == COPY_VERSION).then_some(ModuleHash(self.original_sha256.0)),
            layout_key: LayoutKey(Zeroizing::new(self.layout_key.0)),
            signature: self.signature.0,
        }
    }

    pub fn has_copy_hash(&self, hash: ModuleHash) -> bool {
        self.marked_sha256.0 == hash.0 || self.marked_parts.contains(&Hex(hash.0))
    }

    pub fn has_original_hash(&self, hash: ModuleHash) -> bool {
        self.original_sha256.0 == hash.0 || self.original_parts.contains(&Hex(hash.0))
    }
}

/// An unknown version may have other fields, so it is reported in preference to the field that failed to parse.
fn classify_parse_error(json: &[u8], error: Option<serde_json::Error>) -> ReceiptError {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    match (serde_json::from_slice(json), error) {
        (Ok(Versioned { version }), _) if !(MESSAGE_VERSION.into()..=COPY_VERSION.into()).contains(&version) => {
            ReceiptError::Version(version)
        }
        (_, Some(error)) if error.is_eof() => ReceiptError::Truncated,
        (_, Some(error)) => ReceiptError::Malformed(error.to_string()),
        (_, None) => ReceiptError::Malformed("the JSON is not UTF-8".into()),
    }
}

/// A byte array that is serialized as a hexadecimal string.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Hex<const N: usize>(pub [u8; N]);

impl<const N: usize> Serialize for Hex<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(const_hex::Buffer::<N>::new().format(&self.0))
    }
}

impl<'de, const N: usize> Deserialize<'de> for Hex<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Self([0; N]))
    }
}

impl<const N: usize> Visitor<'_> for Hex<N> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} hexadecimal digits", 2 * N)
    }

    fn visit_str<E: de::Error>(mut self, digits: &str) -> Result<Self, E> {
        // The error must not quote the digits: they may be the layout key.
        if digits.len() == 2 * N && const_hex::decode_to_slice(digits, &mut self.0).is_ok() {
            Ok(self)
        } else {
            Err(E::invalid_value(de::Unexpected::Other("another string"), &self))
        }
    }
}
