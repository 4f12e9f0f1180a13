//! The ordered leaf hashes of a seal's Merkle tree.
//!
//! They are stored beside the seal, so that an inclusion proof depends neither on the order of the ledger nor on its
//! other lines. The list needs no signature, because the seal's root authenticates it.

use serde::{Deserialize, Serialize};

use super::error::SealError;
use super::merkle::{self, NodeHash};
use super::seal::Seal;
use crate::input::strip_bom;
use crate::record::fields::{Hex, ReceiptFields};

const FORMAT_VERSION: u32 = 1;

/// The JSON object of a leaf list.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LeafListFields {
    #[serde(rename = "wasmtint_leaves")]
    format_version: u32,
    leaves: Vec<Hex<32>>,
}

/// The leaf hashes of a seal, in order. It is private: with it, the holder of a receipt can tell when that was issued
/// relative to the others.
pub struct LeafList {
    pub(super) leaves: Vec<NodeHash>,
}

/// Returns the leaf hash of a receipt. It covers a signature, so computing it for a guessed recipient needs the secret key.
pub(super) fn hash_receipt(receipt: &ReceiptFields) -> NodeHash {
    merkle::hash_leaf(&[&receipt.encode_for_signing(), &receipt.receipt_signature.0])
}

/// Whether a file that starts with `prefix` is a leaf list, which may be corrupt.
pub fn is_leaf_list(prefix: &[u8]) -> bool {
    let object_body = strip_bom(prefix).trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    // A formatter may have sorted the keys.
    object_body.is_some_and(|body| body.starts_with(b"\"wasmtint_leaves\"") || body.starts_with(b"\"leaves\""))
}

impl LeafList {
    /// Parses a leaf list.
    ///
    /// # Errors
    ///
    /// Fails if `file` is malformed or has an unknown format version.
    pub fn parse(file: &[u8]) -> Result<Self, SealError> {
        let fields: LeafListFields =
            serde_json::from_slice(strip_bom(file)).map_err(|_| SealError::MalformedLeafList)?;
        if fields.format_version != FORMAT_VERSION {
            return Err(SealError::UnsupportedVersion(fields.format_version));
        }
        Ok(Self { leaves: fields.leaves.into_iter().map(|leaf| leaf.0).collect() })
    }

    /// Returns one line of JSON, with its line terminator.
    pub fn to_json(&self) -> String {
        let leaves = self.leaves.iter().copied().map(Hex).collect();
        let fields = LeafListFields { format_version: FORMAT_VERSION, leaves };
        serde_json::to_string(&fields).expect("strings and numbers always serialize") + "\n"
    }

    /// Recovers the list of `seal` from the leaves of a ledger that begins with the sealed receipts.
    pub(super) fn recover(seal: &Seal, ledger_leaves: &[NodeHash]) -> Option<Self> {
        let prefix = ledger_leaves.get(..seal.receipt_count().try_into().ok()?)?;
        seal.commits_to(prefix).then(|| Self { leaves: prefix.into() })
    }

    /// Returns the list if `seal` commits to it.
    pub(super) fn verify(self, seal: &Seal) -> Result<Self, SealError> {
        if seal.commits_to(&self.leaves) {
            return Ok(self);
        }
        Err(SealError::LeafListMismatch { leaf_count: self.leaves.len(), receipt_count: seal.receipt_count() })
    }
}
