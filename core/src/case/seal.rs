//! A seal: the signed Merkle root of a ledger's receipts.

use ed25519_dalek::{Signature, Signer};
use serde::{Deserialize, Serialize};
use wasmtint_engine::format::key::versioned_domain;

use super::error::SealError;
use super::merkle::{self, NodeHash};
use super::token;
use crate::record::ModuleHash;
use crate::record::fields::Hex;
use crate::{PublicKey, SecretKey};

const FORMAT_VERSION: u32 = 1;

/// The JSON object of a seal.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SealFields {
    #[serde(rename = "wasmtint_seal")]
    format_version: u32,
    public_key: Hex<32>,
    #[serde(rename = "receipts")]
    receipt_count: u64,
    root: Hex<32>,
    signature: Hex<64>,
}

impl SealFields {
    fn encode_signed_bytes(&self) -> Vec<u8> {
        let domain = versioned_domain(FORMAT_VERSION, "seal");
        [&domain[..], &self.public_key.0, &self.receipt_count.to_be_bytes(), &self.root.0].concat()
    }
}

/// A commitment to the receipts that one key had issued. It discloses only their number, so it can be published.
///
/// Its signature is valid under its own key.
#[derive(Clone)]
pub struct Seal {
    fields: SealFields,
    public_key: PublicKey,
}

impl Seal {
    /// Signs the Merkle root of `leaves`. The result is deterministic.
    pub(super) fn sign(leaves: &[NodeHash], key: &SecretKey) -> Self {
        let public_key = key.public_key();
        let mut fields = SealFields {
            format_version: FORMAT_VERSION,
            public_key: Hex(public_key.0.to_bytes()),
            receipt_count: leaves.len() as u64,
            root: Hex(merkle::compute_root(leaves)),
            signature: Hex([0; 64]),
        };
        fields.signature = Hex(key.0.sign(&fields.encode_signed_bytes()).to_bytes());
        Self { fields, public_key }
    }

    /// Parses a seal, and verifies its signature.
    ///
    /// # Errors
    ///
    /// Fails if `file` is malformed, has an unknown format version, or has an invalid signature.
    pub fn parse(file: &[u8]) -> Result<Self, SealError> {
        #[derive(Deserialize)]
        struct VersionField {
            wasmtint_seal: u32,
        }
        let file = crate::input::strip_bom(file);
        let VersionField { wasmtint_seal: version } = serde_json::from_slice(file).map_err(|_| SealError::Malformed)?;
        if version != FORMAT_VERSION {
            return Err(SealError::UnsupportedVersion(version));
        }
        let fields: SealFields = serde_json::from_slice(file).map_err(|_| SealError::Malformed)?;
        let signature = Signature::from_bytes(&fields.signature.0);
        let public_key = PublicKey::from_point(&fields.public_key.0)
            .filter(|key| key.0.verify_strict(&fields.encode_signed_bytes(), &signature).is_ok())
            .ok_or(SealError::InvalidSignature)?;
        Ok(Self { fields, public_key })
    }

    /// Returns the canonical bytes, which a token dates: one line of JSON, with its line terminator.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.fields).expect("strings and numbers always serialize") + "\n"
    }

    /// Encodes the RFC 3161 request for a token. The authority learns only the seal's hash.
    pub fn encode_timestamp_request(&self) -> Vec<u8> {
        token::encode_request(self.to_json().as_bytes())
    }

    /// Returns the SHA-256 of [`Seal::to_json`].
    pub(super) fn compute_hash(&self) -> ModuleHash {
        ModuleHash::of(self.to_json().as_bytes())
    }

    pub(super) fn receipt_count(&self) -> u64 {
        self.fields.receipt_count
    }

    pub(super) fn public_key(&self) -> PublicKey {
        self.public_key
    }

    pub(super) fn merkle_root(&self) -> NodeHash {
        self.fields.root.0
    }

    /// Whether `leaves` are exactly the sealed leaves, in order.
    pub(super) fn commits_to(&self, leaves: &[NodeHash]) -> bool {
        leaves.len() as u64 == self.receipt_count() && merkle::compute_root(leaves) == self.merkle_root()
    }
}
