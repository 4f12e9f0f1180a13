//! Searches a byte stream for the owner's secrets by value, in any common encoding.
//!
//! The stream is decoded in every plausible way, and each decoding is searched once for all secrets together. The time
//! is linear in the size of the stream plus the size of the ledger.

mod decode;
mod recipients;
#[cfg(test)]
mod tests;
mod values;

use std::fmt;

use wasm_encoder::SectionId;

pub(super) use decode::search_decodings;
use recipients::RecipientMatcher;
use values::ValueMatcher;

use super::options::StampOptions;
use super::release::WASM_MAGIC;
use crate::record::key_file::decode_encrypted_key;
use crate::record::{Ledger, Recipients, is_receipt_file, is_secret_file};
use crate::{SecretKey, is_component};
use wasmtint_engine::module::sections::read_sections_recursively;

/// The DER of an Ed25519 PKCS#8 key ends with these bytes, followed by the seed.
const PKCS8_SEED_HEADER: &[u8] = b"\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// A secret that no copy may contain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SecretKind {
    /// The secret key, encrypted or not, or a file with another Ed25519 secret key.
    Key,
    /// A receipt, a ledger, or a layout key or signature from one.
    Receipt,
    /// The recipient list, or a large part of the recipients in the list or in the ledger.
    RecipientList,
}

impl fmt::Display for SecretKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Key => "a secret key",
            Self::Receipt => "a receipt or part of a ledger",
            Self::RecipientList => "a list of recipients",
        })
    }
}

pub(super) struct SecretScanner {
    values: ValueMatcher,
    recipients: RecipientMatcher,
}

impl SecretScanner {
    pub fn new(key: &SecretKey, options: &StampOptions, ledger: &Ledger, recipients: Option<&Recipients>) -> Self {
        let mut values = ValueMatcher::with_capacity(2 * ledger.lines.len());
        let seed = key.0.as_bytes();
        values.insert(seed, SecretKind::Key);
        // This also finds the key file of a seed that is too regular to search for by itself.
        values.insert(&[PKCS8_SEED_HEADER, &seed[..7]].concat(), SecretKind::Key);
        if let Some(encrypted) = options.key_file.as_ref().and_then(|file| decode_encrypted_key(file)) {
            // Both formats end with the ciphertext.
            values.insert(&encrypted[encrypted.len().saturating_sub(32)..], SecretKind::Key);
        }
        values.insert(&key.layout_key().0[..], SecretKind::Receipt);
        let mut previous_layout_key = None;
        for fields in ledger.lines.iter().map(|line| &line.fields) {
            if previous_layout_key.replace(fields.layout_key) != Some(fields.layout_key) {
                values.insert(&fields.layout_key.0, SecretKind::Receipt);
            }
            values.insert(&fields.signature.0[..values::PATTERN_BYTES], SecretKind::Receipt);
            values.insert(&fields.receipt_signature.0[..values::PATTERN_BYTES], SecretKind::Receipt);
        }
        Self { values, recipients: RecipientMatcher::new(ledger, recipients) }
    }

    pub fn find_secret(&self, stream: &[u8]) -> Option<SecretKind> {
        if is_secret_file(stream) {
            return Some(if is_receipt_file(stream) { SecretKind::Receipt } else { SecretKind::Key });
        }
        let search = |bytes: &[u8]| {
            self.values.find(bytes).or_else(|| self.recipients.is_match(bytes).then_some(SecretKind::RecipientList))
        };
        split_around_code(stream).into_iter().find_map(|bytes| search_decodings(bytes, &search))
    }
}

/// Omits the code section of a module: it is most of the bytes, and cannot contain a string.
fn split_around_code(stream: &[u8]) -> [&[u8]; 2] {
    let is_core_module = stream.starts_with(WASM_MAGIC) && !is_component(stream);
    let sections = if is_core_module { read_sections_recursively(stream) } else { Vec::new() };
    match sections.iter().find(|section| section.has_id(SectionId::Code)) {
        Some(code) => [&stream[..code.data.start], &stream[code.data.end..]],
        None => [stream, &[]],
    }
}
