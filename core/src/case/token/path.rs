//! Certification path validation (RFC 5280, section 6) for a time-stamping authority, at the time of its token.
//!
//! `webpki` builds the path, and checks name chaining, validity periods, basic constraints, name constraints, extended
//! key usage and critical extensions. This module adds what it omits: key usage, the constraints of the root
//! certificate, and the signer profile of RFC 3161.

use base64::Engine;
use der::asn1::ObjectIdentifier as Oid;
use jiff::Timestamp;
use rustls_pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeId, KeyPurposeIdIter, VerifiedPath};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage};

use super::certificate::Certificate;
use super::webpki_adapter::{PathPosition, ReceivedSignatureVerifier, normalize_certificate};

const TIME_STAMPING: Oid = Oid::new_unwrap("1.3.6.1.5.5.7.3.8");
const ANY_EXTENDED_KEY_USAGE: Oid = Oid::new_unwrap("2.5.29.37.0");
/// The extended key usages with which a CA may issue a time-stamping certificate.
const ISSUER_PURPOSES: [Oid; 2] = [TIME_STAMPING, ANY_EXTENDED_KEY_USAGE];

/// The file of root certificates contains no certificate.
#[derive(Debug, thiserror::Error)]
#[error("the file contains no certificate in PEM or DER. Get the root certificate from the time-stamping authority")]
pub struct RootCertificatesError;

/// The root certificates (trust anchors) of the time-stamping authorities that the auditor trusts.
#[derive(Clone, Debug)]
pub struct RootCertificates(Vec<Certificate>);

/// Why a token with a valid signature is not trusted. Each variant has a distinguished name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PathError {
    #[error("the certificate chain ends at \"{0}\", which is not among the given root certificates")]
    UnknownRoot(String),
    #[error("the certificate of \"{0}\" is not issued for time-stamping alone")]
    SignerPurpose(String),
    #[error("the certificate of \"{0}\" was not valid at the time of the token")]
    SignerValidity(String),
    #[error("a CA certificate in the chain of \"{0}\" was not valid at the time of the token")]
    IssuerValidity(String),
    #[error("the basic constraints or key usage of an issuer in the chain of \"{0}\" do not permit that chain")]
    IssuerConstraints(String),
    #[error("a signature in the chain of \"{0}\" is invalid under the given roots, or uses an unsupported algorithm")]
    Signature(String),
    #[error("the certificate chain of \"{0}\" fails path validation with {1}")]
    Other(String, webpki::Error),
}

impl RootCertificates {
    /// Parses one certificate in DER, or any number in PEM. Malformed certificates of a bundle are skipped.
    ///
    /// # Errors
    ///
    /// Fails if `file` contains no well-formed certificate.
    pub fn parse(file: &[u8]) -> Result<Self, RootCertificatesError> {
        let text = String::from_utf8_lossy(file);
        let pem_blocks = text.split("-----BEGIN CERTIFICATE-----").skip(1).filter_map(|block| {
            let base64_text: String = block.split_once("-----END")?.0.split_whitespace().collect();
            base64::engine::general_purpose::STANDARD.decode(base64_text).ok()
        });
        let pem_certificates = pem_blocks.filter_map(|encoding| Certificate::parse(&encoding).ok());
        let roots: Vec<_> = pem_certificates.chain(Certificate::parse(file).ok()).collect();
        if roots.is_empty() { Err(RootCertificatesError) } else { Ok(Self(roots)) }
    }

    /// Returns the root of a path from `signer` through `intermediates` that was valid at `time`.
    pub(super) fn validate_path<'a>(
        &'a self,
        signer: &Certificate,
        intermediates: &[Certificate],
        time: Timestamp,
    ) -> Result<&'a Certificate, PathError> {
        validate_signer(signer, time)?;
        if let Some(root) = self.0.iter().find(|root| root.encoding == signer.encoding) {
            return Ok(root);
        }
        self.build_path(signer, intermediates, time).map_err(|error| describe_error(error, signer, intermediates))
    }

    fn build_path(
        &self,
        signer: &Certificate,
        intermediates: &[Certificate],
        time: Timestamp,
    ) -> Result<&Certificate, webpki::Error> {
        let normalize_issuers = |issuers: &[Certificate]| -> Result<Vec<CertificateDer<'static>>, webpki::Error> {
            issuers.iter().map(|issuer| normalize_certificate(issuer, PathPosition::Issuer)).collect()
        };
        let normalized_signer = normalize_certificate(signer, PathPosition::Signer)?;
        let (normalized_roots, normalized_intermediates) =
            (normalize_issuers(&self.0)?, normalize_issuers(intermediates)?);
        let (roots, anchors): (Vec<_>, Vec<_>) = (self.0.iter().zip(&normalized_roots))
            .filter_map(|(root, normalized)| Some((root, webpki::anchor_from_trusted_cert(normalized).ok()?)))
            .unzip();
        let get_root = |path: &VerifiedPath<'_>| {
            let index = anchors.iter().position(|anchor| std::ptr::eq(anchor, path.anchor()));
            roots[index.expect("a path ends at one of the anchors")]
        };
        let validate_issuers = |path: &VerifiedPath<'_>| {
            let is_in_path = |normalized: &CertificateDer<'_>| {
                path.intermediate_certificates().any(|certificate| certificate.der() == *normalized)
            };
            let mut candidates = intermediates.iter().zip(&normalized_intermediates);
            if candidates.any(|(issuer, normalized)| is_in_path(normalized) && !may_sign_certificates(issuer)) {
                return Err(webpki::Error::EndEntityUsedAsCa);
            }
            validate_root(get_root(path), path.intermediate_certificates().count(), time)
        };
        let end_entity = EndEntityCert::try_from(&normalized_signer)?;
        let path = end_entity.verify_for_usage(
            &[&ReceivedSignatureVerifier],
            &anchors,
            &normalized_intermediates,
            UnixTime::since_unix_epoch(time.as_duration().unsigned_abs()),
            TimeStampingUsage,
            None,
            Some(&validate_issuers),
        )?;
        Ok(get_root(&path))
    }
}

/// Checks the signer's own certificate, which needs no root. RFC 3161, section 2.3, reserves its key for time-stamping.
pub(super) fn validate_signer(signer: &Certificate, time: Timestamp) -> Result<(), PathError> {
    if !signer.is_valid_at(time) {
        return Err(PathError::SignerValidity(signer.format_subject()));
    }
    let has_purpose = signer.test_extension::<ExtendedKeyUsage>(|usage| {
        usage.is_some_and(|usage| usage.is_critical && usage.value.0 == [TIME_STAMPING])
    });
    let may_sign = signer.test_extension::<KeyUsage>(|usage| {
        usage.is_none_or(|usage| usage.value.digital_signature() || usage.value.non_repudiation())
    });
    if has_purpose && may_sign { Ok(()) } else { Err(PathError::SignerPurpose(signer.format_subject())) }
}

fn may_sign_certificates(issuer: &Certificate) -> bool {
    issuer.test_extension::<KeyUsage>(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()))
}

/// Applies to `root` the checks that `webpki` applies only to intermediate certificates.
fn validate_root(root: &Certificate, intermediate_count: usize, time: Timestamp) -> Result<(), webpki::Error> {
    if !root.is_valid_at(time) {
        return Err(webpki::Error::InvalidCertValidity);
    }
    let is_ca = root.test_extension::<BasicConstraints>(|constraints| match constraints.map(|found| found.value) {
        Some(BasicConstraints { ca, path_len_constraint }) => {
            ca && path_len_constraint.is_none_or(|max_length| intermediate_count <= max_length.into())
        }
        // X.509 version 1 has no extensions.
        None => root.fields.tbs.version.is_none(),
    });
    let has_purpose = root.test_extension::<ExtendedKeyUsage>(|usage| {
        usage.is_none_or(|usage| ISSUER_PURPOSES.iter().any(|purpose| usage.value.0.contains(purpose)))
    });
    if is_ca && has_purpose && may_sign_certificates(root) { Ok(()) } else { Err(webpki::Error::EndEntityUsedAsCa) }
}

/// Accepts a certificate that has no extended key usage, or one of [`ISSUER_PURPOSES`].
struct TimeStampingUsage;

impl ExtendedKeyUsageValidator for TimeStampingUsage {
    fn validate(&self, purposes: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        let purposes = purposes.collect::<Result<Vec<_>, _>>()?;
        let is_listed =
            |expected: &Oid| purposes.iter().any(|purpose| *purpose == KeyPurposeId::new(expected.as_bytes()));
        if purposes.is_empty() || ISSUER_PURPOSES.iter().any(is_listed) {
            Ok(())
        } else {
            Err(webpki::Error::EndEntityUsedAsCa)
        }
    }
}

fn describe_error(error: webpki::Error, signer: &Certificate, intermediates: &[Certificate]) -> PathError {
    use webpki::Error::*;

    let subject = signer.format_subject();
    match error {
        UnknownIssuer => {
            let issuers = std::iter::successors(Some(signer), |certificate| {
                intermediates.iter().find(|issuer| issuer.fields.tbs.subject == certificate.fields.tbs.issuer)
            });
            // Names may form a cycle, as that of a self-signed certificate does.
            PathError::UnknownRoot(issuers.take(intermediates.len() + 1).last().unwrap_or(signer).format_issuer())
        }
        CertExpired { .. } | CertNotValidYet { .. } | InvalidCertValidity => PathError::IssuerValidity(subject),
        EndEntityUsedAsCa | PathLenConstraintViolated => PathError::IssuerConstraints(subject),
        InvalidSignatureForPublicKey => PathError::Signature(subject),
        error => PathError::Other(subject, error),
    }
}
