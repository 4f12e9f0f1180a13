//! Identifies a public key by the SHA-256 fingerprint of OpenSSH.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ed25519_dalek::VerifyingKey;
use sha2::{Digest, Sha256};

use super::PublicKey;

/// The bytes that precede the 32 bytes of an Ed25519 public key in the SSH wire format.
pub const SSH_PUBLIC_KEY_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

impl PublicKey {
    /// Decodes a compressed Edwards point. Rejects points of small order, for which anyone can sign.
    pub fn from_point(point: &[u8; 32]) -> Option<Self> {
        VerifyingKey::from_bytes(point).ok().filter(|key| !key.is_weak()).map(Self)
    }

    /// The fingerprint that `ssh-keygen -l` prints.
    pub fn fingerprint(&self) -> String {
        compute_fingerprint(self.0.as_bytes())
    }
}

/// The fingerprint of an encoded point, which need not be valid.
pub fn compute_fingerprint(point: &[u8; 32]) -> String {
    let digest = Sha256::new_with_prefix(SSH_PUBLIC_KEY_PREFIX).chain_update(point).finalize();
    format!("SHA256:{}", STANDARD_NO_PAD.encode(digest))
}
