//! Parses and verifies CMS `SignedData` (RFC 5652) that encapsulates a `TSTInfo`.

use der::asn1::{ObjectIdentifier as Oid, OctetString};
use der::{Any, Tag, TagNumber};
use sha2::Digest;
use x509_cert::ext::pkix::SubjectKeyIdentifier;
use x509_cert::spki::AlgorithmIdentifierOwned as Algorithm;

use super::TokenError;
use super::asn1::{self, SigningCertificate};
use super::ber::{Element, context_tag};
use super::certificate::Certificate;
use super::signature::{HashAlgorithm, verify_signature};

const MAX_CERTIFICATE_COUNT: usize = 16;
/// Version 3 is the minimum for this content type. Attribute certificates raise it to 4, and OCSP responses to 5.
const VERSIONS: std::ops::RangeInclusive<u8> = 3..=5;
const CERTIFICATES_TAG: Tag = context_tag(0);
const REVOCATION_INFO_TAG: Tag = context_tag(1);
const SIGNED_ATTRIBUTES_TAG: Tag = context_tag(0);
const SUBJECT_KEY_IDENTIFIER_TAG: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(0) };
/// The identifier octet of `SET OF`, which replaces the implicit tag of the signed attributes in the signed bytes.
const SET_IDENTIFIER: u8 = 0x31;

/// Signed data whose signature is valid under the signer's certificate.
pub(super) struct VerifiedSignedData {
    /// The encoded `TSTInfo`.
    pub content: Vec<u8>,
    pub signer: Certificate,
    /// All X.509 certificates, including the signer's. The signature does not cover the others.
    pub certificates: Vec<Certificate>,
}

struct SignerInfo<'a> {
    version: u8,
    signer_id: Element<'a>,
    hash_algorithm: HashAlgorithm,
    signed_attributes: Element<'a>,
    signature_algorithm: Algorithm,
    signature: Vec<u8>,
}

/// Parses a `ContentInfo`, and verifies the signature of its only signer.
pub(super) fn verify_content_info(content_info: Element<'_>) -> Result<VerifiedSignedData, TokenError> {
    let fields = unwrap_typed_content(content_info, asn1::SIGNED_DATA)?.parse_children(Tag::Sequence)?;
    let [version, digest_algorithms, encapsulated, ref optional_fields @ .., signer_infos] = fields[..] else {
        return Err(TokenError::Malformed);
    };
    let [signer_info] = signer_infos.parse_fields(Tag::Set)?;
    let signer_info = SignerInfo::parse(signer_info)?;
    let digest_algorithms = digest_algorithms.parse_children(Tag::Set)?;
    let is_signer_hash = |algorithm: &Element<'_>| {
        algorithm.decode().is_ok_and(|id| HashAlgorithm::from_identifier(&id) == Ok(signer_info.hash_algorithm))
    };
    let lists_signer_hash = digest_algorithms.is_empty() || digest_algorithms.iter().any(is_signer_hash);
    if !VERSIONS.contains(&version.decode()?) || !lists_signer_hash {
        return Err(TokenError::Malformed);
    }
    let content = unwrap_typed_content(encapsulated, asn1::TST_INFO)?.decode_octets()?;
    let certificates = parse_certificates(optional_fields)?;
    let signer = certificates.iter().find(|certificate| signer_info.identifies(certificate));
    let signer = signer.ok_or(TokenError::MissingCertificate)?.clone();
    signer_info.verify(&signer, &content)?;
    Ok(VerifiedSignedData { content, signer, certificates })
}

/// Returns the content of a `ContentInfo` or an `EncapsulatedContentInfo`, which must have `expected_type`.
fn unwrap_typed_content(element: Element<'_>, expected_type: Oid) -> Result<Element<'_>, TokenError> {
    let [content_type, tagged_content] = element.parse_fields(Tag::Sequence)?;
    let [content] = tagged_content.parse_fields(context_tag(0))?;
    if content_type.decode::<Oid>()? == expected_type { Ok(content) } else { Err(TokenError::Malformed) }
}

/// Skips attribute certificates, malformed certificates and revocation information, none of which is in a path.
fn parse_certificates(optional_fields: &[Element<'_>]) -> Result<Vec<Certificate>, TokenError> {
    let mut certificates = Vec::new();
    for field in optional_fields.iter().filter(|field| field.tag != REVOCATION_INFO_TAG) {
        let choices = field.parse_children(CERTIFICATES_TAG)?;
        certificates.extend(choices.iter().filter_map(|choice| Certificate::parse(choice.encoding).ok()));
    }
    if certificates.len() <= MAX_CERTIFICATE_COUNT { Ok(certificates) } else { Err(TokenError::Malformed) }
}

impl<'a> SignerInfo<'a> {
    fn parse(element: Element<'a>) -> Result<Self, TokenError> {
        let fields = element.parse_children(Tag::Sequence)?;
        let [version, signer_id, digest_algorithm, signed_attributes, signature_algorithm, signature, ..] = fields[..]
        else {
            return Err(TokenError::Malformed);
        };
        Ok(Self {
            version: version.decode()?,
            signer_id,
            hash_algorithm: HashAlgorithm::from_identifier(&digest_algorithm.decode()?)?,
            signed_attributes,
            signature_algorithm: signature_algorithm.decode()?,
            signature: signature.decode_octets()?,
        })
    }

    /// Whether the `SignerIdentifier` matches `certificate`.
    fn identifies(&self, certificate: &Certificate) -> bool {
        let tbs = &certificate.fields.tbs;
        match (self.version, self.signer_id.tag) {
            (1, Tag::Sequence) => (self.signer_id.decode::<Vec<Any>>())
                .is_ok_and(|issuer_and_serial| issuer_and_serial.iter().eq([&tbs.issuer, &tbs.serial_number])),
            (3, SUBJECT_KEY_IDENTIFIER_TAG) => certificate.test_extension::<SubjectKeyIdentifier>(|key_id| {
                key_id.is_some_and(|key_id| key_id.value.0.as_bytes() == self.signer_id.contents)
            }),
            _ => false,
        }
    }

    /// Verifies the signature over the signed attributes as received, and that they bind `content` and `signer`.
    fn verify(&self, signer: &Certificate, content: &[u8]) -> Result<(), TokenError> {
        let signed_bytes = [&[SET_IDENTIFIER], &self.signed_attributes.encoding[1..]].concat();
        let key = &signer.fields.tbs.public_key;
        verify_signature(key, &self.signature_algorithm, Some(self.hash_algorithm), &signed_bytes, &self.signature)?;

        let require_attribute = |oid| self.find_attribute(oid)?.ok_or(TokenError::Malformed);
        let content_type: Oid = require_attribute(asn1::CONTENT_TYPE)?.decode()?;
        let content_hash: OctetString = require_attribute(asn1::MESSAGE_DIGEST)?.decode()?;
        let is_bound = content_type == asn1::TST_INFO
            && content_hash.as_bytes() == self.hash_algorithm.hash(content)
            && self.binds_certificate(signer)?;
        if is_bound { Ok(()) } else { Err(TokenError::InvalidSignature) }
    }

    /// Whether the signing certificate attribute has the hash of `signer`.
    fn binds_certificate(&self, signer: &Certificate) -> Result<bool, TokenError> {
        let (attribute, is_version_2) = match self.find_attribute(asn1::SIGNING_CERTIFICATE_V2)? {
            Some(attribute) => (attribute, true),
            None => (self.find_attribute(asn1::SIGNING_CERTIFICATE)?.ok_or(TokenError::Malformed)?, false),
        };
        let SigningCertificate { certs, .. } = attribute.decode()?;
        let certificate_id = certs.first().ok_or(TokenError::Malformed)?;
        let actual_hash = match (is_version_2, &certificate_id.hash_algorithm) {
            (false, _) => sha1::Sha1::digest(&signer.encoding).to_vec(),
            (true, None) => HashAlgorithm::Sha256.hash(&signer.encoding),
            (true, Some(algorithm)) => HashAlgorithm::from_identifier(algorithm)?.hash(&signer.encoding),
        };
        Ok(certificate_id.cert_hash.as_bytes() == actual_hash)
    }

    /// Returns the value of the signed attribute `oid`. Fails if it has several.
    fn find_attribute(&self, oid: Oid) -> Result<Option<Element<'a>>, TokenError> {
        let mut values = Vec::new();
        for attribute in self.signed_attributes.parse_children(SIGNED_ATTRIBUTES_TAG)? {
            let [attribute_type, attribute_values] = attribute.parse_fields(Tag::Sequence)?;
            if attribute_type.tag == Tag::ObjectIdentifier && attribute_type.contents == oid.as_bytes() {
                values.extend(attribute_values.parse_children(Tag::Set)?);
            }
        }
        if values.len() <= 1 { Ok(values.pop()) } else { Err(TokenError::Malformed) }
    }
}
