//! Verifies the signatures of time-stamping authorities and their CAs: RSA and ECDSA, over SHA-2.

use der::asn1::ObjectIdentifier as Oid;
use der::oid::AssociatedOid;
use der::referenced::OwnedToRef;
use p256::ecdsa::signature::hazmat::PrehashVerifier;
use rsa::pkcs1::RsaPssParamsOwned;
use rsa::traits::PublicKeyParts;
use sha2::digest::FixedOutputReset;
use sha2::{Digest, Sha256, Sha384, Sha512};
use x509_cert::spki::{AlgorithmIdentifierOwned as Algorithm, SubjectPublicKeyInfoOwned as PublicKeyInfo};

const RSA_ENCRYPTION: Oid = Oid::new_unwrap("1.2.840.113549.1.1.1");
const MGF1: Oid = Oid::new_unwrap("1.2.840.113549.1.1.8");
const RSASSA_PSS: Oid = Oid::new_unwrap("1.2.840.113549.1.1.10");
const SIGNATURE_ALGORITHMS: [(Oid, SignatureScheme, HashAlgorithm); 6] = [
    (Oid::new_unwrap("1.2.840.113549.1.1.11"), SignatureScheme::RsaPkcs1v15, HashAlgorithm::Sha256),
    (Oid::new_unwrap("1.2.840.113549.1.1.12"), SignatureScheme::RsaPkcs1v15, HashAlgorithm::Sha384),
    (Oid::new_unwrap("1.2.840.113549.1.1.13"), SignatureScheme::RsaPkcs1v15, HashAlgorithm::Sha512),
    (Oid::new_unwrap("1.2.840.10045.4.3.2"), SignatureScheme::Ecdsa, HashAlgorithm::Sha256),
    (Oid::new_unwrap("1.2.840.10045.4.3.3"), SignatureScheme::Ecdsa, HashAlgorithm::Sha384),
    (Oid::new_unwrap("1.2.840.10045.4.3.4"), SignatureScheme::Ecdsa, HashAlgorithm::Sha512),
];
const MIN_RSA_MODULUS_BYTES: usize = 256;

/// Why a signature is rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SignatureError {
    Invalid,
    /// The algorithm or key is weak or unknown.
    Unsupported,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HashAlgorithm {
    Sha256,
    Sha384,
    Sha512,
}

impl HashAlgorithm {
    pub fn from_identifier(identifier: &Algorithm) -> Result<Self, SignatureError> {
        match identifier.oid {
            _ if has_parameters(identifier) => Err(SignatureError::Unsupported),
            Sha256::OID => Ok(Self::Sha256),
            Sha384::OID => Ok(Self::Sha384),
            Sha512::OID => Ok(Self::Sha512),
            _ => Err(SignatureError::Unsupported),
        }
    }

    pub fn hash(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => Sha256::digest(bytes).to_vec(),
            Self::Sha384 => Sha384::digest(bytes).to_vec(),
            Self::Sha512 => Sha512::digest(bytes).to_vec(),
        }
    }
}

#[derive(Clone, Copy)]
enum SignatureScheme {
    RsaPkcs1v15,
    RsaPss { salt_bytes: u8 },
    Ecdsa,
}

/// Whether `identifier` has parameters other than `NULL`.
fn has_parameters(identifier: &Algorithm) -> bool {
    identifier.parameters.as_ref().is_some_and(|parameters| !parameters.is_null())
}

fn parse_algorithm(
    identifier: &Algorithm,
    cms_hash: Option<HashAlgorithm>,
) -> Option<(SignatureScheme, HashAlgorithm)> {
    if identifier.oid == RSASSA_PSS {
        let RsaPssParamsOwned { hash, mask_gen, salt_len, .. } = identifier.parameters.as_ref()?.decode_as().ok()?;
        let message_hash = HashAlgorithm::from_identifier(&hash).ok()?;
        let mask_hash = HashAlgorithm::from_identifier(&mask_gen.parameters?).ok()?;
        let scheme = SignatureScheme::RsaPss { salt_bytes: salt_len };
        return (mask_gen.oid == MGF1 && mask_hash == message_hash).then_some((scheme, message_hash));
    }
    let cms_algorithm = cms_hash.map(|hash| (RSA_ENCRYPTION, SignatureScheme::RsaPkcs1v15, hash));
    (SIGNATURE_ALGORITHMS.into_iter().chain(cms_algorithm))
        .find(|(oid, ..)| *oid == identifier.oid && !has_parameters(identifier))
        .map(|(_, scheme, hash)| (scheme, hash))
}

/// Verifies `signature` over `message`. `cms_hash` is the digest algorithm that CMS specifies in a separate field.
pub(super) fn verify_signature(
    key: &PublicKeyInfo,
    algorithm: &Algorithm,
    cms_hash: Option<HashAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> Result<(), SignatureError> {
    let (scheme, hash_algorithm) = parse_algorithm(algorithm, cms_hash).ok_or(SignatureError::Unsupported)?;
    let digest = hash_algorithm.hash(message);
    let is_valid = match (scheme, hash_algorithm) {
        (SignatureScheme::Ecdsa, _) => is_valid_ecdsa(key, &digest, signature)?,
        (_, HashAlgorithm::Sha256) => is_valid_rsa::<Sha256>(key, scheme, &digest, signature)?,
        (_, HashAlgorithm::Sha384) => is_valid_rsa::<Sha384>(key, scheme, &digest, signature)?,
        (_, HashAlgorithm::Sha512) => is_valid_rsa::<Sha512>(key, scheme, &digest, signature)?,
    };
    if is_valid && cms_hash.is_none_or(|hash| hash == hash_algorithm) { Ok(()) } else { Err(SignatureError::Invalid) }
}

fn is_valid_ecdsa(key: &PublicKeyInfo, digest: &[u8], signature: &[u8]) -> Result<bool, SignatureError> {
    if let Ok(key) = p256::ecdsa::VerifyingKey::try_from(key.owned_to_ref()) {
        let signature = p256::ecdsa::Signature::from_der(signature);
        return Ok(signature.and_then(|signature| key.verify_prehash(digest, &signature)).is_ok());
    }
    let key = p384::ecdsa::VerifyingKey::try_from(key.owned_to_ref()).map_err(|_| SignatureError::Unsupported)?;
    let signature = p384::ecdsa::Signature::from_der(signature);
    Ok(signature.and_then(|signature| key.verify_prehash(digest, &signature)).is_ok())
}

fn is_valid_rsa<D: Digest + AssociatedOid + FixedOutputReset>(
    key: &PublicKeyInfo,
    scheme: SignatureScheme,
    digest: &[u8],
    signature: &[u8],
) -> Result<bool, SignatureError> {
    let key = rsa::PublicKey::try_from(key.owned_to_ref()).ok().filter(|key| key.size() >= MIN_RSA_MODULUS_BYTES);
    let key = key.ok_or(SignatureError::Unsupported)?;
    Ok(if let SignatureScheme::RsaPss { salt_bytes } = scheme {
        key.verify(rsa::pss::Pss::<D>::new_with_salt(salt_bytes.into()), digest, signature).is_ok()
    } else {
        key.pkcs1v15_verify_prehash::<D>(digest, signature).is_ok()
    })
}
