//! Receipt forgeries that a non-strict Ed25519 verifier, or a lack of domain separation, would accept.

use serde_json::Value;
use wasmtint_core::record::{ModuleHash, Receipt, ReceiptError};
use wasmtint_tests::{create_message, create_test_key};

/// The order of the Ed25519 base point, in little-endian hexadecimal.
const GROUP_ORDER: &str = "edd3f55c1a631258d69cf7a2def9de1400000000000000000000000000000010";

fn issue_receipt(text: &str) -> Value {
    let (key, hash) = (create_test_key(1), ModuleHash::of(b"module"));
    serde_json::from_str(&Receipt::issue(&key, &key.sign(&create_message(text)), hash, hash).to_json()).unwrap()
}

fn has_signature_error(receipt: &Value) -> bool {
    matches!(Receipt::parse(receipt.to_string().as_bytes()), Err(ReceiptError::Signature))
}

fn parse_hex_byte(hex: &str, index: usize) -> u16 {
    u16::from_str_radix(&hex[2 * index..][..2], 16).unwrap()
}

#[test]
fn rejects_a_signature_with_a_non_canonical_scalar() {
    let mut receipt = issue_receipt("customer");
    assert!(Receipt::parse(receipt.to_string().as_bytes()).is_ok());
    let (point, scalar) = receipt["receipt_signature"].as_str().unwrap().split_at(64);
    let (mut malleated, mut carry) = (point.to_owned(), 0);
    for index in 0..32 {
        carry = (carry >> 8) + parse_hex_byte(scalar, index) + parse_hex_byte(GROUP_ORDER, index);
        malleated += &format!("{:02x}", carry & 0xff);
    }
    receipt["receipt_signature"] = malleated.into();
    assert!(has_signature_error(&receipt));
}

#[test]
fn rejects_the_identity_point_as_a_public_key() {
    let identity = format!("01{}", "00".repeat(31));
    let mut receipt = issue_receipt("customer");
    receipt["signature"] = format!("{identity}{}", "00".repeat(32)).into();
    receipt["receipt_signature"] = receipt["signature"].clone();
    receipt["public_key"] = identity.into();
    assert!(has_signature_error(&receipt));
}

#[test]
fn rejects_a_signature_from_another_domain_or_message() {
    let (receipt, other_receipt) = (issue_receipt("customer-1"), issue_receipt("customer-2"));
    for (field, value) in [
        ("signature", &receipt["receipt_signature"]),
        ("receipt_signature", &receipt["signature"]),
        ("signature", &other_receipt["signature"]),
        ("message", &other_receipt["message"]),
    ] {
        let mut forged = receipt.clone();
        forged[field] = value.clone();
        assert!(has_signature_error(&forged), "{field}");
    }
}

#[test]
fn reports_an_unsupported_receipt_version() {
    let mut receipt = issue_receipt("customer");
    receipt["version"] = 3.into();
    assert!(matches!(Receipt::parse(receipt.to_string().as_bytes()), Err(ReceiptError::Version(3))));
}
