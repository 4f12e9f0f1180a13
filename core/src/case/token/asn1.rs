//! The ASN.1 structures of RFC 3161 (time-stamp protocol) and RFC 5035 (signing certificate attributes).

use der::asn1::{BitString, Int, ObjectIdentifier as Oid, OctetString};
use der::{Any, Sequence};
use x509_cert::spki::AlgorithmIdentifierOwned as Algorithm;

pub(super) const SIGNED_DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.2");
pub(super) const CONTENT_TYPE: Oid = Oid::new_unwrap("1.2.840.113549.1.9.3");
pub(super) const MESSAGE_DIGEST: Oid = Oid::new_unwrap("1.2.840.113549.1.9.4");
pub(super) const TST_INFO: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.1.4");
pub(super) const SIGNING_CERTIFICATE: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.2.12");
pub(super) const SIGNING_CERTIFICATE_V2: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.2.47");

/// The two values of `PKIStatus` that come with a token.
pub(super) const GRANTED: u8 = 0;
pub(super) const GRANTED_WITH_MODIFICATIONS: u8 = 1;

#[derive(Sequence)]
pub(super) struct TimeStampReq {
    pub version: u8,
    pub message_imprint: MessageImprint,
    pub cert_req: bool,
}

#[derive(Clone, Debug, Sequence)]
pub(super) struct MessageImprint {
    pub hash_algorithm: Algorithm,
    pub hashed_message: OctetString,
}

#[derive(Sequence)]
pub(super) struct PkiStatusInfo {
    pub status: u8,
    pub status_string: Option<Vec<String>>,
    pub fail_info: Option<BitString>,
}

/// `SigningCertificate` or `SigningCertificateV2`.
#[derive(Sequence)]
pub(super) struct SigningCertificate {
    pub certs: Vec<EssCertId>,
    pub policies: Option<Vec<Any>>,
}

/// `ESSCertID` or `ESSCertIDv2`. Only the latter has `hash_algorithm`.
#[derive(Sequence)]
pub(super) struct EssCertId {
    pub hash_algorithm: Option<Algorithm>,
    pub cert_hash: OctetString,
    pub issuer_serial: Option<Vec<Any>>,
}

#[derive(Sequence)]
pub(super) struct TstInfo {
    pub version: u8,
    pub policy: Any,
    pub message_imprint: MessageImprint,
    pub serial_number: Any,
    /// A `GeneralizedTime`. Unlike that of a certificate, it may have fractional seconds.
    pub gen_time: Any,
    pub accuracy: Option<Vec<Any>>,
    pub ordering: Option<bool>,
    pub nonce: Option<Int>,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT", optional = "true")]
    pub tsa: Option<Any>,
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", optional = "true", constructed = "true")]
    pub extensions: Option<x509_cert::ext::Extensions>,
}
