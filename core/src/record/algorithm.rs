//! Accepts Ed25519 keys, and identifies the algorithm of any other key for the error message.

use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::ALGORITHM_OID;
use pkcs8::{ObjectIdentifier, PrivateKeyInfoRef};

use super::error::KeyError;
use crate::SecretKey;

pub(super) const UNKNOWN_ALGORITHM: &str = "unknown";

pub(super) fn decode_pkcs8(der: &[u8]) -> Result<SecretKey, KeyError> {
    let key_info = PrivateKeyInfoRef::try_from(der).map_err(|_| KeyError::Malformed)?;
    require_ed25519(key_info.algorithm.oid)?;
    SigningKey::try_from(key_info).map(SecretKey).map_err(|_| KeyError::Malformed)
}

pub(super) fn require_ed25519(algorithm: ObjectIdentifier) -> Result<(), KeyError> {
    if algorithm == ALGORITHM_OID {
        return Ok(());
    }
    Err(KeyError::Algorithm(match algorithm.to_string().as_str() {
        "1.2.840.113549.1.1.1" | "1.2.840.113549.1.1.10" => "RSA",
        "1.2.840.10045.2.1" => "ECDSA",
        "1.3.101.110" => "X25519",
        "1.3.101.113" => "Ed448",
        _ => UNKNOWN_ALGORITHM,
    }))
}

/// Returns the display name of the unsupported algorithm that an SSH `key_type` denotes.
pub(super) fn identify_ssh_algorithm(key_type: &str) -> Option<&'static str> {
    [("ssh-rsa", "RSA"), ("ssh-dss", "DSA"), ("ecdsa-sha2-", "ECDSA"), ("sk-", "FIDO (hardware-bound)")]
        .into_iter()
        .find_map(|(prefix, algorithm)| key_type.starts_with(prefix).then_some(algorithm))
}
