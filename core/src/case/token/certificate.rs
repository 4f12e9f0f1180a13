//! An X.509 certificate (RFC 5280) that retains the encoding in which it was received.

use der::asn1::BitString;
use der::oid::AssociatedOid;
use der::{Any, Decode, Encode, Sequence, Tag};
use jiff::Timestamp;
use x509_cert::ext::Extension;
use x509_cert::name::Name;
use x509_cert::spki::{AlgorithmIdentifierOwned as Algorithm, SubjectPublicKeyInfoOwned as PublicKeyInfo};
use x509_cert::time::Time;

use super::ber::Element;
use super::signature::{SignatureError, verify_signature};

#[derive(Clone, Debug, Sequence)]
pub(super) struct CertificateFields {
    pub tbs: TbsCertificate,
    pub signature_algorithm: Algorithm,
    pub signature: BitString,
}

/// The signed ("to be signed") fields. The serial number and the names stay undecoded, and are compared as bytes.
#[derive(Clone, Debug, Sequence)]
pub(super) struct TbsCertificate {
    /// Absent in X.509 version 1.
    #[asn1(context_specific = "0", optional = "true")]
    pub version: Option<u8>,
    pub serial_number: Any,
    pub signature_algorithm: Algorithm,
    pub issuer: Any,
    pub validity: Validity,
    pub subject: Any,
    pub public_key: PublicKeyInfo,
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", optional = "true")]
    pub issuer_unique_id: Option<BitString>,
    #[asn1(context_specific = "2", tag_mode = "IMPLICIT", optional = "true")]
    pub subject_unique_id: Option<BitString>,
    #[asn1(context_specific = "3", optional = "true")]
    pub extensions: Option<Vec<Extension>>,
}

#[derive(Clone, Debug, Sequence)]
pub(super) struct Validity {
    not_before: Time,
    not_after: Time,
}

#[derive(Clone, Debug)]
pub(super) struct Certificate {
    pub encoding: Vec<u8>,
    pub fields: CertificateFields,
}

/// The decoded value of an extension.
pub(super) struct ExtensionValue<T> {
    pub value: T,
    pub is_critical: bool,
}

impl Certificate {
    pub fn parse(encoding: &[u8]) -> der::Result<Self> {
        Ok(Self { fields: CertificateFields::from_der(encoding)?, encoding: encoding.into() })
    }

    pub fn format_subject(&self) -> String {
        format_distinguished_name(&self.fields.tbs.subject)
    }

    pub fn format_issuer(&self) -> String {
        format_distinguished_name(&self.fields.tbs.issuer)
    }

    pub fn is_valid_at(&self, time: Timestamp) -> bool {
        let Validity { not_before, not_after } = self.fields.tbs.validity;
        let period = not_before.to_unix_duration().as_secs()..=not_after.to_unix_duration().as_secs();
        u64::try_from(time.as_second()).is_ok_and(|seconds| period.contains(&seconds))
    }

    /// Applies `predicate` to the extension `T`, or to `None` if it is absent. A malformed or repeated extension fails.
    pub fn test_extension<'a, T>(&'a self, predicate: impl FnOnce(Option<ExtensionValue<T>>) -> bool) -> bool
    where
        T: Decode<'a> + AssociatedOid,
    {
        let mut matches = self.fields.tbs.extensions.iter().flatten().filter(|extension| extension.extn_id == T::OID);
        match (matches.next(), matches.next()) {
            (None, _) => predicate(None),
            (Some(extension), None) => T::from_der(extension.extn_value.as_bytes())
                .is_ok_and(|value| predicate(Some(ExtensionValue { value, is_critical: extension.critical }))),
            (Some(_), Some(_)) => false,
        }
    }

    /// Verifies the signature over the received bytes of the `TBSCertificate`.
    pub fn verify_issuer_signature(&self, issuer_key: &PublicKeyInfo) -> Result<(), SignatureError> {
        let CertificateFields { tbs, signature_algorithm, signature } = &self.fields;
        let fields = Element::parse(&self.encoding).and_then(|element| element.parse_fields(Tag::Sequence));
        match (fields, signature.as_bytes()) {
            (Ok([signed, _, _]), Some(signature)) if tbs.signature_algorithm == *signature_algorithm => {
                verify_signature(issuer_key, signature_algorithm, None, signed.encoding, signature)
            }
            _ => Err(SignatureError::Invalid),
        }
    }
}

/// Formats `encoded_name` as in RFC 4514, or in hexadecimal if it is malformed.
fn format_distinguished_name(encoded_name: &Any) -> String {
    let decoded = encoded_name.to_der().and_then(|encoding| Name::from_der(&encoding));
    decoded.map_or_else(|_| const_hex::encode(encoded_name.value()), |decoded| decoded.to_string())
}
