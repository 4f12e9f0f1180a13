//! Time-stamp tokens (RFC 3161): an authority's signed statement that a hash existed at a given time.

mod asn1;
mod ber;
mod certificate;
mod path;
mod signature;
mod signed_data;
#[cfg(test)]
mod tests;
mod webpki_adapter;

use der::asn1::OctetString;
use der::oid::AssociatedOid;
use der::{Any, Decode, Encode, Tag, Tagged};
use jiff::Timestamp;
use sha2::Sha256;
use x509_cert::spki::AlgorithmIdentifierOwned as Algorithm;

use asn1::{MessageImprint, PkiStatusInfo, TimeStampReq, TstInfo};
use ber::Element;
use certificate::Certificate;
pub(crate) use path::PathError;
pub use path::{RootCertificates, RootCertificatesError};
use signature::{HashAlgorithm, SignatureError};
use signed_data::{VerifiedSignedData, verify_content_info};

/// The maximum size of a token. Real tokens have a few thousand bytes.
const MAX_TOKEN_BYTES: usize = 256 << 10;

/// Why a token is rejected.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    /// The file is neither a `TimeStampResp` nor a `TimeStampToken`.
    #[error(
        "the file is not an RFC 3161 time-stamp token, or is corrupt. Send the seal's request to the authority again"
    )]
    Malformed,
    /// The authority's response has an error status.
    #[error("the authority rejected the request with status {status} ({text:?}). Try again, or use another authority")]
    RequestRejected {
        /// The `PKIStatus`.
        status: u8,
        /// The authority's explanation, which may be empty.
        text: String,
    },
    /// The token does not contain the signer's certificate.
    #[error(
        "the token does not contain a well-formed certificate of its signer. \
         Send the authority the seal's own request, which asks for the certificate"
    )]
    MissingCertificate,
    /// The signature is invalid, or does not cover the token's content.
    #[error("the token's signature is invalid: the token is corrupt, modified or forged. Get a new copy of it")]
    InvalidSignature,
    /// An algorithm or key is weak or unknown.
    #[error(
        "the token is corrupt, or does not use SHA-2 with RSA of at least 2,048 bits or ECDSA on P-256 or P-384. \
         Use another authority"
    )]
    UnsupportedAlgorithm,
    /// The message imprint is not the hash of the seal.
    #[error(
        "the time-stamp token is for another seal: its message imprint is {0}. \
         Use the token that the authority sent for this seal's request"
    )]
    ImprintMismatch(String),
}

impl From<der::Error> for TokenError {
    fn from(_: der::Error) -> Self {
        Self::Malformed
    }
}

impl From<SignatureError> for TokenError {
    fn from(error: SignatureError) -> Self {
        match error {
            SignatureError::Invalid => Self::InvalidSignature,
            SignatureError::Unsupported => Self::UnsupportedAlgorithm,
        }
    }
}

/// Encodes the `TimeStampReq` for `data`. It has no nonce, since a replayed token for the same data is only older.
pub(super) fn encode_request(data: &[u8]) -> Vec<u8> {
    let encode = || {
        let message_imprint = MessageImprint {
            hash_algorithm: Algorithm { oid: Sha256::OID, parameters: Some(Any::null()) },
            hashed_message: OctetString::new(HashAlgorithm::Sha256.hash(data))?,
        };
        TimeStampReq { version: 1, message_imprint, cert_req: true }.to_der()
    };
    encode().expect("a request has a small, fixed size")
}

/// A token whose signature is valid under its own certificate. Anyone can create one, so its time is trusted only
/// after path validation against [`RootCertificates`].
#[derive(Clone, Debug)]
pub struct Token {
    encoding: Vec<u8>,
    time: Timestamp,
    message_imprint: MessageImprint,
    signer: Certificate,
    certificates: Vec<Certificate>,
}

impl Token {
    /// Parses a `TimeStampResp` or a bare `TimeStampToken`, in BER, and verifies its signature.
    ///
    /// # Errors
    ///
    /// Fails if `file` is malformed, has an error status, or has no valid signature of a supported algorithm.
    pub fn parse(file: &[u8]) -> Result<Self, TokenError> {
        let VerifiedSignedData { content, signer, certificates } = verify_content_info(find_content_info(file)?)?;
        let info = TstInfo::from_ber(&content)?;
        if info.version != 1 || info.extensions.iter().flatten().any(|extension| extension.critical) {
            return Err(TokenError::Malformed);
        }
        let time = parse_generalized_time(&info.gen_time).ok_or(TokenError::Malformed)?;
        Ok(Self { encoding: file.into(), time, message_imprint: info.message_imprint, signer, certificates })
    }

    /// The `genTime`, truncated to whole seconds.
    pub(super) fn time(&self) -> Timestamp {
        self.time
    }

    /// Returns the subject of the signer's certificate.
    pub(super) fn format_authority(&self) -> String {
        self.signer.format_subject()
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.encoding
    }

    /// Checks that the token was issued for `data`.
    pub(super) fn verify_imprint(&self, data: &[u8]) -> Result<(), TokenError> {
        let MessageImprint { hash_algorithm, hashed_message } = &self.message_imprint;
        if HashAlgorithm::from_identifier(hash_algorithm)?.hash(data) == hashed_message.as_bytes() {
            Ok(())
        } else {
            Err(TokenError::ImprintMismatch(const_hex::encode(hashed_message.as_bytes())))
        }
    }

    /// Applies the checks of path validation that do not depend on a root certificate.
    pub(super) fn validate_signer(&self) -> Result<(), PathError> {
        path::validate_signer(&self.signer, self.time)
    }

    /// Validates the signer's certificate path, and returns the subject of its root.
    pub(super) fn validate_path(&self, roots: &RootCertificates) -> Result<String, PathError> {
        roots.validate_path(&self.signer, &self.certificates, self.time).map(Certificate::format_subject)
    }
}

/// Returns the `ContentInfo` of a response whose status is a grant, or `file` itself if it is a bare token.
fn find_content_info(file: &[u8]) -> Result<Element<'_>, TokenError> {
    if file.len() > MAX_TOKEN_BYTES {
        return Err(TokenError::Malformed);
    }
    let outermost = Element::parse(file)?;
    let fields = outermost.parse_children(Tag::Sequence)?;
    let Some((status_info, remaining_fields)) = fields.split_first().filter(|(first, _)| first.tag == Tag::Sequence)
    else {
        return Ok(outermost);
    };
    let PkiStatusInfo { status, status_string, .. } = status_info.decode()?;
    match (status, remaining_fields) {
        (asn1::GRANTED | asn1::GRANTED_WITH_MODIFICATIONS, &[content_info]) => Ok(content_info),
        (asn1::GRANTED | asn1::GRANTED_WITH_MODIFICATIONS, _) => Err(TokenError::Malformed),
        _ => Err(TokenError::RequestRejected { status, text: status_string.unwrap_or_default().join(" ") }),
    }
}

fn parse_generalized_time(value: &Any) -> Option<Timestamp> {
    let text = str::from_utf8(value.value()).ok().filter(|_| value.tag() == Tag::GeneralizedTime)?.strip_suffix('Z')?;
    let whole_seconds = text.split_once('.').map_or(text, |(whole_seconds, _)| whole_seconds);
    let (date, time_of_day) = whole_seconds.split_at_checked(8)?;
    format!("{date}T{time_of_day}Z").parse().ok()
}
