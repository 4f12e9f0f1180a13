//! The owner's Ed25519 key pair, domain-separated key derivation with SHA-256, and the signed mark.

use std::fmt;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::Message;

/// SHA-256 of the concatenated `inputs`, with `tag` for domain separation.
pub fn tagged_hash(tag: &str, inputs: &[&[u8]]) -> [u8; 32] {
    let mut hasher = Sha256::new_with_prefix(domain_prefix(tag));
    inputs.iter().for_each(|input| hasher.update(input));
    hasher.finalize().into()
}

/// Version 1 of the domain separation prefix for data that is hashed or signed under `tag`.
fn domain_prefix(tag: &str) -> Vec<u8> {
    versioned_domain(1, tag)
}

/// The domain separation prefix for `tag`. Each tag is versioned separately, so a record format can get a new version
/// without changing marks or file names.
pub fn versioned_domain(version: u32, tag: &str) -> Vec<u8> {
    format!("wasmtint/{version}/{tag}\0").into_bytes()
}

/// The SHA-256 digest of a module, file or package. It displays in lowercase hexadecimal, like `sha256sum`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(type = "string"))]
pub struct ModuleHash(pub [u8; 32]);

impl ModuleHash {
    /// Hashes `module`.
    pub fn of(module: &[u8]) -> Self {
        Self(Sha256::digest(module).into())
    }
}

impl fmt::Display for ModuleHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&const_hex::encode(self.0))
    }
}

impl serde::Serialize for ModuleHash {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The owner's Ed25519 key. It is zeroized on drop, and redacted in `Debug` output.
#[derive(Clone)]
pub struct SecretKey(pub SigningKey);

impl SecretKey {
    /// Creates a key from a `seed` of 32 uniformly random bytes.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// The corresponding public key.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// Derives the key that assigns each site its rank and role. It is the same for all recipients.
    pub fn layout_key(&self) -> LayoutKey {
        LayoutKey(Zeroizing::new(tagged_hash("layout-key", &[self.0.as_bytes()])))
    }

    /// Derives the key that encrypts the payload. It is never stored in a receipt.
    pub(crate) fn payload_key(&self) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(tagged_hash("payload-key", &[self.0.as_bytes()]))
    }

    /// Creates a message mark. The result depends only on the key and `message`, not on any module.
    pub fn sign(&self, message: &Message) -> Mark {
        self.sign_mark(message, None)
    }

    /// Creates a copy mark, which attests that a copy of `release` was issued to `recipient`.
    pub fn sign_copy(&self, recipient: &Message, release: ModuleHash) -> Mark {
        self.sign_mark(recipient, Some(release))
    }

    fn sign_mark(&self, message: &Message, release: Option<ModuleHash>) -> Mark {
        let mut mark = Mark { message: message.clone(), release, layout_key: self.layout_key(), signature: [0; 64] };
        mark.signature = self.0.sign(&mark.signed_bytes()).to_bytes();
        mark
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SecretKey(..)")
    }
}

/// The public key of a [`SecretKey`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(pub VerifyingKey);

/// The secret that determines each site's rank, role and whitening bit. Receipts contain it.
#[derive(Clone, PartialEq, Eq)]
pub struct LayoutKey(pub Zeroizing<[u8; 32]>);

impl fmt::Debug for LayoutKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("LayoutKey(..)")
    }
}

/// A signed message, or a signed recipient and release: everything that a detector needs to test for one copy.
#[derive(Clone, PartialEq, Eq)]
pub struct Mark {
    pub message: Message,
    pub release: Option<ModuleHash>,
    pub layout_key: LayoutKey,
    pub signature: [u8; 64],
}

impl Mark {
    /// The signed message. For a copy mark, this is the recipient.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The release hash of a copy mark, or `None` for a message mark.
    pub fn release(&self) -> Option<ModuleHash> {
        self.release
    }

    /// Whether this is a copy mark. Copy marks have no payload.
    pub fn is_copy(&self) -> bool {
        self.release.is_some()
    }

    /// Whether the signature is valid for `key`. Verification is strict: it rejects non-canonical encodings and weak
    /// keys.
    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        key.0.verify_strict(&self.signed_bytes(), &Signature::from_bytes(&self.signature)).is_ok()
    }

    fn signed_bytes(&self) -> Zeroizing<Vec<u8>> {
        let (layout_key, message) = (&self.layout_key.0[..], self.message.as_str().as_bytes());
        Zeroizing::new(match &self.release {
            None => [&domain_prefix("mark"), layout_key, message].concat(),
            Some(release) => [&domain_prefix("copy-mark"), layout_key, &release.0, message].concat(),
        })
    }
}

impl fmt::Debug for Mark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Mark").field("message", &self.message).finish_non_exhaustive()
    }
}
