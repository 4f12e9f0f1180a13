//! Adapts the certificates of time-stamping authorities to `webpki`, which implements the narrower profile of TLS.
//!
//! `webpki` rejects critical certificate policies, which qualified authorities use, and unique identifiers. It also
//! selects a signature algorithm from a static list of encodings, whereas RSASSA-PSS has a free salt length. So it is
//! given a normalized copy of each certificate. The copy's signature field contains the received certificate, and its
//! public key field the received `SubjectPublicKeyInfo`, from which [`ReceivedSignatureVerifier`] verifies the real
//! signature over the received bytes. Every other field of the copy is derived from those same bytes.

use der::asn1::{BitString, ObjectIdentifier as Oid};
use der::oid::AssociatedOid;
use der::{Decode, Encode};
use rustls_pki_types::{AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{BasicConstraints, CertificatePolicies, ExtendedKeyUsage, SubjectAltName};
use x509_cert::spki::{AlgorithmIdentifierOwned as Algorithm, SubjectPublicKeyInfoOwned as PublicKeyInfo};

use super::certificate::{Certificate, CertificateFields, TbsCertificate};

/// The algorithm of every key and signature in a normalized certificate: `id-alg-noSignature`.
const PLACEHOLDER_OID: Oid = Oid::new_unwrap("1.3.6.1.5.5.7.6.2");
/// The DER encoding of [`PLACEHOLDER_OID`].
const PLACEHOLDER_ALGORITHM: AlgorithmIdentifier = AlgorithmIdentifier::from_slice(&[6, 8, 43, 6, 1, 5, 5, 7, 6, 2]);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PathPosition {
    Signer,
    Issuer,
}

/// Returns the copy of `certificate` that `webpki` validates.
pub(super) fn normalize_certificate(
    certificate: &Certificate,
    position: PathPosition,
) -> Result<CertificateDer<'static>, webpki::Error> {
    let is_retained = |extension: &Extension| match extension.extn_id {
        // Any policy is acceptable, so the extension constrains nothing.
        CertificatePolicies::OID => false,
        // RFC 3161 does not forbid the CA flag in a signer's certificate.
        BasicConstraints::OID => position == PathPosition::Issuer,
        ExtendedKeyUsage::OID | SubjectAltName::OID => true,
        _ => extension.critical,
    };
    let encode = || {
        let mut tbs = certificate.fields.tbs.clone();
        tbs.extensions.iter_mut().for_each(|extensions| extensions.retain(is_retained));
        let algorithm = Algorithm { oid: PLACEHOLDER_OID, parameters: None };
        let subject_public_key = BitString::from_bytes(&tbs.public_key.to_der()?)?;
        let tbs = TbsCertificate {
            signature_algorithm: algorithm.clone(),
            public_key: PublicKeyInfo { algorithm: algorithm.clone(), subject_public_key },
            issuer_unique_id: None,
            subject_unique_id: None,
            ..tbs
        };
        let signature = BitString::from_bytes(&certificate.encoding)?;
        CertificateFields { tbs, signature_algorithm: algorithm, signature }.to_der()
    };
    encode().map(CertificateDer::from).map_err(|_| webpki::Error::BadDer)
}

/// Verifies the signature of the received certificate that a normalized one contains.
#[derive(Debug)]
pub(super) struct ReceivedSignatureVerifier;

impl SignatureVerificationAlgorithm for ReceivedSignatureVerifier {
    fn verify_signature(
        &self,
        issuer_key: &[u8],
        _normalized_tbs: &[u8],
        received_certificate: &[u8],
    ) -> Result<(), InvalidSignature> {
        match (PublicKeyInfo::from_der(issuer_key), Certificate::parse(received_certificate)) {
            (Ok(key), Ok(certificate)) => certificate.verify_issuer_signature(&key).map_err(|_| InvalidSignature),
            _ => Err(InvalidSignature),
        }
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        PLACEHOLDER_ALGORITHM
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        PLACEHOLDER_ALGORITHM
    }
}
