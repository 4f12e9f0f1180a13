//! The tokens of these tests come from an in-process authority, which can emit the encodings of real authorities.

use der::asn1::ObjectIdentifier as Oid;
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{DerSignature, SigningKey};

use super::*;

const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const OCTET_STRING: u8 = 0x04;
const GENERALIZED_TIME: u8 = 0x18;
const DATA: &[u8] = b"seal";
const STORED_TOKEN: &[u8] = include_bytes!("../../../../tests/vectors/format-2/case/seal.tsr");
const STORED_ROOT: &[u8] = include_bytes!("../../../../tests/vectors/format-2/case/root.pem");

fn encode_tlv(identifier: u8, contents: &[&[u8]]) -> Vec<u8> {
    let contents = contents.concat();
    let length = der::Length::try_from(contents.len()).unwrap().to_der().unwrap();
    [&[identifier], &length[..], &contents].concat()
}

fn encode_indefinite_tlv(identifier: u8, contents: &[&[u8]]) -> Vec<u8> {
    [&[identifier, 0x80], &contents.concat()[..], &[0, 0]].concat()
}

fn encode_oid(oid: &str) -> Vec<u8> {
    Oid::new_unwrap(oid).to_der().unwrap()
}

fn encode_algorithm(oid: &str) -> Vec<u8> {
    encode_tlv(SEQUENCE, &[&encode_oid(oid)])
}

fn encode_common_name(common_name: &str) -> Vec<u8> {
    let attribute = encode_tlv(SEQUENCE, &[&encode_oid("2.5.4.3"), &encode_tlv(0x0c, &[common_name.as_bytes()])]);
    encode_tlv(SEQUENCE, &[&encode_tlv(SET, &[&attribute])])
}

fn encode_critical_extension(oid: &str, value: &[u8]) -> Vec<u8> {
    encode_tlv(SEQUENCE, &[&encode_oid(oid), &[1, 1, 0xff], &encode_tlv(OCTET_STRING, &[value])])
}

fn encode_ca_constraint(max_path_length: u8) -> Vec<u8> {
    encode_critical_extension("2.5.29.19", &encode_tlv(SEQUENCE, &[&[1, 1, 0xff, 2, 1, max_path_length]]))
}

fn encode_purpose(oid: &str) -> Vec<u8> {
    encode_critical_extension("2.5.29.37", &encode_tlv(SEQUENCE, &[&encode_oid(oid)]))
}

const ECDSA_WITH_SHA256: &str = "1.2.840.10045.4.3.2";
const SHA256: &str = "2.16.840.1.101.3.4.2.1";
const TIME_STAMPING: &str = "1.3.6.1.5.5.7.3.8";
const SERVER_AUTHENTICATION: &str = "1.3.6.1.5.5.7.3.1";

/// The subject of a certificate. Its key is derived from `key_seed`.
#[derive(Clone)]
struct Entity {
    common_name: &'static str,
    key_seed: u8,
    expiry_year: u32,
    extensions: Vec<Vec<u8>>,
}

impl Entity {
    fn new(common_name: &'static str, key_seed: u8, extension: Vec<u8>) -> Self {
        Self { common_name, key_seed, expiry_year: 2040, extensions: vec![extension] }
    }

    fn derive_key(&self) -> SigningKey {
        SigningKey::from_slice(&[self.key_seed; 32]).unwrap()
    }

    fn sign(&self, message: &[u8]) -> Vec<u8> {
        Signer::<DerSignature>::sign(&self.derive_key(), message).as_bytes().into()
    }

    /// The validity is in `GeneralizedTime`, although RFC 5280 prescribes `UTCTime` before 2050.
    fn issue_certificate(&self, subject: &Self) -> Vec<u8> {
        let encode_year = |year| encode_tlv(GENERALIZED_TIME, &[format!("{year}0101000000Z").as_bytes()]);
        let key_algorithm =
            encode_tlv(SEQUENCE, &[&encode_oid("1.2.840.10045.2.1"), &encode_oid("1.2.840.10045.3.1.7")]);
        let point = subject.derive_key().verifying_key().to_sec1_point(false);
        let tbs = encode_tlv(
            SEQUENCE,
            &[
                &[0xa0, 3, 2, 1, 2],
                &[2, 1, 1],
                &encode_algorithm(ECDSA_WITH_SHA256),
                &encode_common_name(self.common_name),
                &encode_tlv(SEQUENCE, &[&encode_year(2020), &encode_year(subject.expiry_year)]),
                &encode_common_name(subject.common_name),
                &encode_tlv(SEQUENCE, &[&key_algorithm, &encode_tlv(3, &[&[0], point.as_bytes()])]),
                &encode_tlv(0xa3, &[&encode_tlv(SEQUENCE, &[&subject.extensions.concat()])]),
            ],
        );
        encode_tlv(SEQUENCE, &[&tbs, &encode_algorithm(ECDSA_WITH_SHA256), &encode_tlv(3, &[&[0], &self.sign(&tbs)])])
    }
}

/// A root, an intermediate CA and a signer.
#[derive(Clone)]
struct Authority {
    root: Entity,
    intermediate: Entity,
    signer: Entity,
}

impl Authority {
    fn new() -> Self {
        Self {
            root: Entity::new("root", 1, encode_ca_constraint(1)),
            intermediate: Entity::new("intermediate", 2, encode_ca_constraint(0)),
            signer: Entity::new("signer", 3, encode_purpose(TIME_STAMPING)),
        }
    }

    fn create_roots(&self) -> RootCertificates {
        RootCertificates::parse(&self.root.issue_certificate(&self.root)).unwrap()
    }

    /// Returns a token for [`DATA`] with indefinite lengths, segmented content, unsorted signed attributes, an
    /// attribute certificate and revocation information.
    fn issue_token(&self) -> Vec<u8> {
        let encode_hash = |bytes: &[u8]| encode_tlv(OCTET_STRING, &[&HashAlgorithm::Sha256.hash(bytes)]);
        let encode_attribute =
            |oid: Oid, value: &[u8]| encode_tlv(SEQUENCE, &[&oid.to_der().unwrap(), &encode_tlv(SET, &[value])]);
        let imprint = encode_tlv(SEQUENCE, &[&encode_algorithm(SHA256), &encode_hash(DATA)]);
        let time = encode_tlv(GENERALIZED_TIME, &[b"20300102030405.678Z"]);
        let info = encode_tlv(SEQUENCE, &[&[2, 1, 1], &encode_oid("1.2.3.4"), &imprint, &[2, 1, 7], &time]);
        let certificate = self.intermediate.issue_certificate(&self.signer);
        let certificate_id = (0..3).fold(encode_hash(&certificate), |inner, _| encode_tlv(SEQUENCE, &[&inner]));
        let content_type = asn1::TST_INFO.to_der().unwrap();
        let attributes = [
            encode_attribute(asn1::SIGNING_CERTIFICATE_V2, &certificate_id),
            encode_attribute(asn1::MESSAGE_DIGEST, &encode_hash(&info)),
            encode_attribute(asn1::CONTENT_TYPE, &content_type),
        ];
        assert!(!attributes.is_sorted());
        let signer_info = encode_tlv(
            SEQUENCE,
            &[
                &[2, 1, 1],
                &encode_tlv(SEQUENCE, &[&encode_common_name(self.intermediate.common_name), &[2, 1, 1]]),
                &encode_algorithm(SHA256),
                &encode_tlv(0xa0, &[&attributes.concat()]),
                &encode_algorithm(ECDSA_WITH_SHA256),
                &encode_tlv(OCTET_STRING, &[&self.signer.sign(&encode_tlv(SET, &[&attributes.concat()]))]),
            ],
        );
        let segments: Vec<u8> = info.chunks(40).flat_map(|segment| encode_tlv(OCTET_STRING, &[segment])).collect();
        let content = encode_indefinite_tlv(0xa0, &[&encode_indefinite_tlv(0x24, &[&segments])]);
        let other_choice = encode_tlv(0xa1, &[&encode_oid("1.2.3.4"), &[5, 0]]);
        let signed_data = encode_indefinite_tlv(
            SEQUENCE,
            &[
                &[2, 1, 5],
                &encode_tlv(SET, &[&encode_algorithm("1.3.14.3.2.26"), &encode_algorithm(SHA256)]),
                &encode_indefinite_tlv(SEQUENCE, &[&content_type, &content]),
                &encode_indefinite_tlv(
                    0xa0,
                    &[&certificate, &other_choice, &self.root.issue_certificate(&self.intermediate)],
                ),
                &encode_indefinite_tlv(0xa1, &[&other_choice]),
                &encode_tlv(SET, &[&signer_info]),
            ],
        );
        let content_type = asn1::SIGNED_DATA.to_der().unwrap();
        encode_indefinite_tlv(SEQUENCE, &[&content_type, &encode_indefinite_tlv(0xa0, &[&signed_data])])
    }
}

/// Validates the path of an authority that `modify` has changed, against that authority's own root.
fn validate_modified(modify: impl FnOnce(&mut Authority)) -> Result<String, PathError> {
    let mut authority = Authority::new();
    modify(&mut authority);
    Token::parse(&authority.issue_token()).unwrap().validate_path(&authority.create_roots())
}

#[test]
fn signatures_are_verified_over_the_received_bytes() {
    let authority = Authority::new();
    let token = Token::parse(&authority.issue_token()).unwrap();
    assert_eq!(token.time().to_string(), "2030-01-02T03:04:05Z");
    assert_eq!(token.verify_imprint(DATA), Ok(()));
    assert!(matches!(token.verify_imprint(b"other"), Err(TokenError::ImprintMismatch(_))));
    assert_eq!(token.validate_path(&authority.create_roots()), Ok("CN=root".into()));
}

#[test]
fn only_the_two_granted_statuses_are_accepted() {
    let token = Authority::new().issue_token();
    for status in 0..=5 {
        let response = encode_tlv(SEQUENCE, &[&encode_tlv(SEQUENCE, &[&[2, 1, status]]), &token]);
        let expected_error = (status > 1).then(|| TokenError::RequestRejected { status, text: String::new() });
        assert_eq!(Token::parse(&response).err(), expected_error);
    }
}

#[test]
fn critical_policies_and_ca_flag_of_the_signer_are_accepted() {
    let policies = encode_critical_extension("2.5.29.32", &encode_tlv(SEQUENCE, &[&encode_algorithm("1.2.3.4")]));
    let result = validate_modified(|authority| {
        authority.intermediate.extensions.extend([policies.clone(), encode_purpose("2.5.29.37.0")]);
        authority.signer.extensions.extend([policies.clone(), encode_ca_constraint(0)]);
    });
    assert_eq!(result, Ok("CN=root".into()));
}

#[test]
fn every_certificate_must_be_valid_at_the_time_of_the_token() {
    let signer = || "CN=signer".to_owned();
    assert_eq!(validate_modified(|tsa| tsa.signer.expiry_year = 2029), Err(PathError::SignerValidity(signer())));
    assert_eq!(validate_modified(|tsa| tsa.intermediate.expiry_year = 2029), Err(PathError::IssuerValidity(signer())));
    assert_eq!(validate_modified(|tsa| tsa.root.expiry_year = 2029), Err(PathError::IssuerValidity(signer())));
}

#[test]
fn constraints_of_intermediates_and_roots_are_enforced() {
    let signing_only = encode_critical_extension("2.5.29.15", &[3, 2, 7, 0x80]);
    let expected = Err(PathError::IssuerConstraints("CN=signer".into()));
    for extensions in [
        vec![encode_critical_extension("2.5.29.19", &[SEQUENCE, 0])],
        vec![encode_purpose(TIME_STAMPING)],
        vec![encode_ca_constraint(1), signing_only],
        vec![encode_ca_constraint(1), encode_purpose(SERVER_AUTHENTICATION)],
    ] {
        assert_eq!(validate_modified(|tsa| tsa.intermediate.extensions = extensions.clone()), expected);
        assert_eq!(validate_modified(|tsa| tsa.root.extensions = extensions), expected);
    }
    assert_eq!(validate_modified(|tsa| tsa.root.extensions = vec![encode_ca_constraint(0)]), expected);
}

#[test]
fn signer_with_another_purpose_or_an_unknown_critical_extension_is_rejected() {
    assert_eq!(
        validate_modified(|tsa| tsa.signer.extensions = vec![encode_purpose(SERVER_AUTHENTICATION)]),
        Err(PathError::SignerPurpose("CN=signer".into()))
    );
    assert_eq!(
        validate_modified(|tsa| tsa.signer.extensions.push(encode_critical_extension("1.2.3.4", &[5, 0]))),
        Err(PathError::Other("CN=signer".into(), webpki::Error::UnsupportedCriticalExtension))
    );
}

#[test]
fn root_must_match_in_name_and_key() {
    let authority = Authority::new();
    let token = Token::parse(&authority.issue_token()).unwrap();
    let mut impostor = authority.clone();
    impostor.root.key_seed = 9;
    assert_eq!(token.validate_path(&impostor.create_roots()), Err(PathError::Signature("CN=signer".into())));
    assert_eq!(
        token.validate_path(&RootCertificates::parse(STORED_ROOT).unwrap()),
        Err(PathError::UnknownRoot("CN=root".into()))
    );
}

#[test]
fn signer_or_intermediate_can_be_the_trust_anchor() {
    let authority = Authority::new();
    let token = Token::parse(&authority.issue_token()).unwrap();
    for (issuer, anchor) in [(&authority.root, &authority.intermediate), (&authority.intermediate, &authority.signer)] {
        let roots = RootCertificates::parse(&issuer.issue_certificate(anchor)).unwrap();
        assert_eq!(token.validate_path(&roots), Ok(format!("CN={}", anchor.common_name)));
    }
}

#[test]
fn stored_token_is_trusted_and_every_bit_flip_or_truncation_is_rejected() {
    const STATUS_OFFSET: usize = 8;
    let roots = RootCertificates::parse(STORED_ROOT).unwrap();
    assert_eq!(Token::parse(STORED_TOKEN).unwrap().validate_path(&roots), Ok("CN=Example Root".into()));
    for offset in 0..STORED_TOKEN.len() {
        let mut modified = STORED_TOKEN.to_vec();
        // The lowest bit of the status would give "granted with modifications".
        modified[offset] ^= if offset == STATUS_OFFSET { 2 } else { 1 << (offset % 8) };
        assert!(Token::parse(&modified).is_err(), "bit flip at offset {offset}");
        assert!(Token::parse(&STORED_TOKEN[..offset]).is_err(), "truncation at offset {offset}");
    }
}

#[test]
#[ignore = "reads the tokens in ../shared/timestamps"]
fn tokens_of_real_authorities_are_accepted() {
    let directory = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/timestamps");
    for (file_stem, expected_time) in [
        ("2016-b-trust-time-stamp-authority", "2016-04-11T13:48:57Z"),
        ("2016-sp925293", "2016-04-13T13:24:53Z"),
        ("2017-sk-timestamping-authority", "2017-02-27T13:19:31Z"),
        ("2017-timestamp01-d699-d038-d51e", "2017-04-28T00:58:29Z"),
        ("2019-certum-qtst-2017", "2019-01-29T19:52:24Z"),
        ("2019-postsignum-tsa-tsu-1", "2019-11-27T09:28:21Z"),
        ("2019-postsignum-tsa-tsu-2", "2019-12-03T09:56:57Z"),
        ("2020-tsa-izenpe-com", "2020-12-20T17:11:43Z"),
    ] {
        let file = std::fs::read(directory.join(format!("{file_stem}.tst"))).unwrap();
        let token = Token::parse(&file).unwrap_or_else(|error| panic!("{file_stem}: {error}"));
        assert_eq!(token.time().to_string(), expected_time, "{file_stem}");
        assert_eq!(crate::classify::FileRole::detect(&file), crate::classify::FileRole::Token, "{file_stem}");
        // Their roots are not available, so path building must get as far as the missing issuer.
        let result = token.validate_path(&RootCertificates::parse(STORED_ROOT).unwrap());
        assert!(matches!(result, Err(PathError::UnknownRoot(_))), "{file_stem}: {result:?}");
    }
}
