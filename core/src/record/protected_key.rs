//! Decodes OpenSSH secret keys, and decrypts PKCS#8 keys (PBES2).

use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::pkcs5::pbes2;
use ssh_key::{Kdf, PrivateKey};
use zeroize::Zeroizing;

use super::algorithm::{UNKNOWN_ALGORITHM, decode_pkcs8, identify_ssh_algorithm};
use super::error::KeyError;
use crate::SecretKey;

// Each limit is far above any tool's default. A corrupt parameter would otherwise hang the process or exhaust its memory.
const MAX_PBKDF2_ROUNDS: u32 = 20_000_000;
const MAX_SCRYPT_BYTES: u128 = 512 << 20;
const MAX_BCRYPT_ROUNDS: u32 = 4096;

pub(super) fn decrypt_pkcs8(der: &[u8], passphrase: Option<&str>) -> Result<SecretKey, KeyError> {
    let key_info = EncryptedPrivateKeyInfoRef::try_from(der).map_err(|error| match error {
        pkcs8::Error::Asn1(error) if matches!(error.kind(), pkcs8::der::ErrorKind::OidUnknown { .. }) => {
            KeyError::Encryption
        }
        _ => KeyError::Malformed,
    })?;
    if !key_info.encryption_algorithm.pbes2().is_some_and(|scheme| is_within_limits(&scheme.kdf)) {
        return Err(KeyError::Encryption);
    }
    let plaintext = key_info.decrypt(passphrase.ok_or(KeyError::PassphraseNeeded)?).map_err(|error| match error {
        pkcs8::Error::EncryptedPrivateKey(pkcs8::pkcs5::Error::UnsupportedAlgorithm { .. }) => KeyError::Encryption,
        _ => KeyError::WrongPassphrase,
    })?;
    decode_pkcs8(plaintext.as_bytes())
}

fn is_within_limits(kdf: &pbes2::Kdf) -> bool {
    match kdf {
        pbes2::Kdf::Pbkdf2(parameters) => parameters.iteration_count <= MAX_PBKDF2_ROUNDS,
        pbes2::Kdf::Scrypt(parameters) => {
            let block_count = u128::from(parameters.cost_parameter)
                * u128::from(parameters.block_size)
                * u128::from(parameters.parallelization);
            parameters.cost_parameter > 1 && (1..=MAX_SCRYPT_BYTES).contains(&(128 * block_count))
        }
        _ => false,
    }
}

pub(super) fn decode_openssh(binary: &[u8], passphrase: Option<&str>) -> Result<SecretKey, KeyError> {
    let mut key = PrivateKey::from_bytes(binary).map_err(|error| match error {
        ssh_key::Error::AlgorithmUnsupported { algorithm } => build_algorithm_error(algorithm.as_str()),
        ssh_key::Error::AlgorithmUnknown => build_algorithm_error(""),
        _ => KeyError::Malformed,
    })?;
    let Some(public_key) = key.public_key().key_data().ed25519().map(|public_key| public_key.0) else {
        return Err(build_algorithm_error(key.algorithm().as_str()));
    };
    if matches!(key.kdf(), Kdf::Bcrypt { rounds, .. } if *rounds > MAX_BCRYPT_ROUNDS) {
        return Err(KeyError::Encryption);
    }
    if key.is_encrypted() {
        key = key.decrypt(passphrase.ok_or(KeyError::PassphraseNeeded)?).map_err(|_| KeyError::WrongPassphrase)?;
    }
    let seed = Zeroizing::new(key.key_data().ed25519().ok_or(KeyError::Malformed)?.private.to_bytes());
    let secret_key = SecretKey::from_seed(&seed);
    if secret_key.public_key().0.to_bytes() == public_key { Ok(secret_key) } else { Err(KeyError::Malformed) }
}

fn build_algorithm_error(key_type: &str) -> KeyError {
    KeyError::Algorithm(identify_ssh_algorithm(key_type).unwrap_or(UNKNOWN_ALGORITHM))
}
