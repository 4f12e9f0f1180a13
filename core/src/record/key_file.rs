//! Parses and serializes key files: PKCS#8 and SubjectPublicKeyInfo as PEM or DER, and OpenSSH's formats.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::pkcs8::KeypairBytes;
use memchr::memmem;
use pkcs8::{EncodePrivateKey, EncodePublicKey, LineEnding, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use wasmtint_engine::format::SSH_PUBLIC_KEY_PREFIX;
use zeroize::Zeroizing;

use super::algorithm::{UNKNOWN_ALGORITHM, decode_pkcs8, identify_ssh_algorithm, require_ed25519};
use super::error::KeyError;
use crate::input::decode_utf8;
use crate::{PublicKey, SecretKey};

/// Maximum size of a key file.
pub const MAX_KEY_BYTES: usize = 64 << 10;

const DER_SEQUENCE_TAG: u8 = 0x30;
/// The end of the object identifier of PBES2, which is within the first 24 bytes of an encrypted PKCS#8 key.
pub(super) const PBES2_OID_SUFFIX: &[u8] = b"\x86\xf7\x0d\x01\x05\x0d";

/// Returns whether `file` is a key file of any algorithm, even a corrupt one.
pub fn is_key_file(file: &[u8]) -> bool {
    !matches!(KeyBlock::parse_first(file), Err(KeyError::Empty | KeyError::Utf16 | KeyError::NotAKey))
}

/// Returns the binary contents of an encrypted key file, or `None` if `file` is anything else.
pub(crate) fn decode_encrypted_key(file: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let is_encrypted = matches!(SecretKey::parse(file, None), Err(KeyError::PassphraseNeeded));
    KeyBlock::parse_first(file).ok().filter(|_| is_encrypted).map(|block| block.contents)
}

/// The file formats of a [`SecretKey`].
pub trait SecretKeyFile: Sized {
    /// Parses a PKCS#8 key, as PEM or DER, or an OpenSSH key.
    ///
    /// # Errors
    ///
    /// Returns [`KeyError::PassphraseNeeded`] if the key is encrypted and `passphrase` is `None`, and another
    /// [`KeyError`] if `file` is not an intact Ed25519 secret key.
    fn parse(file: &[u8], passphrase: Option<&str>) -> Result<Self, KeyError>;

    /// Serializes the key as PKCS#8 PEM, version 1 (without the public key), because OpenSSL reads no other version.
    fn to_pem(&self) -> Zeroizing<String>;
}

/// The file formats of a [`PublicKey`].
pub trait PublicKeyFile: Sized {
    /// Parses the first key of a SubjectPublicKeyInfo or OpenSSH public key file.
    ///
    /// # Errors
    ///
    /// Returns an error if that key is not an intact Ed25519 public key.
    fn parse(file: &[u8]) -> Result<Self, KeyError>;

    /// Parses every key of a file, in any mix of formats. The result is never empty.
    ///
    /// # Errors
    ///
    /// Returns an error if `file` contains no key, or one that is not an intact Ed25519 public key.
    fn parse_all(file: &[u8]) -> Result<Vec<Self>, KeyError>;

    /// Serializes the key as SubjectPublicKeyInfo PEM.
    fn to_pem(&self) -> String;
}

impl SecretKeyFile for SecretKey {
    fn parse(file: &[u8], passphrase: Option<&str>) -> Result<Self, KeyError> {
        let KeyBlock { format, contents } = KeyBlock::parse_first(file)?;
        match (format, passphrase) {
            (KeyFormat::Spki | KeyFormat::SshPublic, _) => Err(KeyError::PublicForSecret),
            (KeyFormat::Pkcs8, _) => decode_pkcs8(&contents),
            #[cfg(feature = "protected-keys")]
            (KeyFormat::EncryptedPkcs8, passphrase) => super::protected_key::decrypt_pkcs8(&contents, passphrase),
            #[cfg(feature = "protected-keys")]
            (KeyFormat::SshSecret, passphrase) => super::protected_key::decode_openssh(&contents, passphrase),
            #[cfg(not(feature = "protected-keys"))]
            (KeyFormat::EncryptedPkcs8 | KeyFormat::SshSecret, _) => Err(KeyError::Unsupported),
        }
    }

    fn to_pem(&self) -> Zeroizing<String> {
        let keypair = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        keypair.to_pkcs8_pem(LineEnding::LF).expect("32 bytes always encode")
    }
}

impl PublicKeyFile for PublicKey {
    fn parse(file: &[u8]) -> Result<Self, KeyError> {
        decode_public_key(KeyBlock::parse_first(file)?)
    }

    fn parse_all(file: &[u8]) -> Result<Vec<Self>, KeyError> {
        KeyBlock::parse_all(file)?.into_iter().map(decode_public_key).collect()
    }

    fn to_pem(&self) -> String {
        self.0.to_public_key_pem(LineEnding::LF).expect("32 bytes always encode")
    }
}

fn decode_public_key(KeyBlock { format, contents }: KeyBlock) -> Result<PublicKey, KeyError> {
    let point = match format {
        KeyFormat::Spki => {
            let key_info = SubjectPublicKeyInfoRef::try_from(&contents[..]).map_err(|_| KeyError::Malformed)?;
            require_ed25519(key_info.algorithm.oid)?;
            key_info.subject_public_key.as_bytes()
        }
        KeyFormat::SshPublic => contents.strip_prefix(SSH_PUBLIC_KEY_PREFIX),
        KeyFormat::Pkcs8 | KeyFormat::EncryptedPkcs8 | KeyFormat::SshSecret => {
            return Err(KeyError::SecretForPublic);
        }
    };
    point.and_then(|point| PublicKey::from_point(point.try_into().ok()?)).ok_or(KeyError::Malformed)
}

enum KeyFormat {
    Pkcs8,
    EncryptedPkcs8,
    SshSecret,
    Spki,
    SshPublic,
}

impl KeyFormat {
    fn from_pem_label(label: &str) -> Result<Self, KeyError> {
        match label {
            "PRIVATE KEY" => Ok(Self::Pkcs8),
            "ENCRYPTED PRIVATE KEY" => Ok(Self::EncryptedPkcs8),
            "OPENSSH PRIVATE KEY" => Ok(Self::SshSecret),
            "PUBLIC KEY" => Ok(Self::Spki),
            _ if label.starts_with("RSA ") => Err(KeyError::Algorithm("RSA")),
            _ if label.starts_with("EC ") => Err(KeyError::Algorithm("ECDSA")),
            _ if label.contains("KEY") => Err(KeyError::Algorithm(UNKNOWN_ALGORITHM)),
            _ => Err(KeyError::NotAKey),
        }
    }

    fn detect_der(file: &[u8]) -> Option<Self> {
        if file.first() != Some(&DER_SEQUENCE_TAG) {
            None
        } else if PrivateKeyInfoRef::try_from(file).is_ok() {
            Some(Self::Pkcs8)
        } else if SubjectPublicKeyInfoRef::try_from(file).is_ok() {
            Some(Self::Spki)
        } else {
            memmem::find(file.get(..24)?, PBES2_OID_SUFFIX).map(|_| Self::EncryptedPkcs8)
        }
    }
}

/// One key of a key file, in binary form.
struct KeyBlock {
    format: KeyFormat,
    contents: Zeroizing<Vec<u8>>,
}

impl KeyBlock {
    fn new(format: KeyFormat, contents: Vec<u8>) -> Self {
        Self { format, contents: Zeroizing::new(contents) }
    }

    fn parse_first(file: &[u8]) -> Result<Self, KeyError> {
        Ok(Self::parse_all(file)?.swap_remove(0))
    }

    fn parse_all(file: &[u8]) -> Result<Vec<Self>, KeyError> {
        match (KeyFormat::detect_der(file), decode_utf8(file)) {
            (Some(format), _) => Ok(vec![Self::new(format, file.into())]),
            (None, Ok(text)) => Self::parse_text(text),
            (None, Err(_)) if matches!(file, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => Err(KeyError::Utf16),
            (None, Err(_)) => Err(KeyError::NotAKey),
        }
    }

    /// Ignores whitespace, including the escapes `\n` and `\r`, because editors and secret stores change it freely.
    fn parse_text(text: &str) -> Result<Vec<Self>, KeyError> {
        let text = Zeroizing::new(text.replace("\\n", " ").replace("\\r", " "));
        let words: Vec<&str> = text.split_whitespace().map(|word| word.trim_start_matches('\u{feff}')).collect();
        let first_word = words.first().ok_or(KeyError::Empty)?;
        let pem_blocks = pem::parse_many(&*Zeroizing::new(words.join(" "))).map_err(|_| KeyError::Malformed)?;
        if text.contains("KEY-----") && pem_blocks.len() < text.matches("-----BEGIN ").count() {
            return Err(KeyError::Malformed);
        }
        let mut keys = Vec::new();
        for block in pem_blocks {
            keys.push(Self::new(KeyFormat::from_pem_label(block.tag())?, block.into_contents()));
        }
        for index in (0..words.len()).filter(|&index| words[index] == "ssh-ed25519") {
            let contents = words.get(index + 1).and_then(|digits| STANDARD.decode(digits).ok());
            keys.push(Self::new(KeyFormat::SshPublic, contents.ok_or(KeyError::Malformed)?));
        }
        if keys.is_empty() {
            return Err(identify_ssh_algorithm(first_word).map_or(KeyError::NotAKey, KeyError::Algorithm));
        }
        Ok(keys)
    }
}
