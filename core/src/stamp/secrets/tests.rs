use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::*;
use crate::record::{ModuleHash, Receipt};
use crate::{Message, PublicKeyFile, SecretKeyFile};

const SAMPLE: &[u8] = include_bytes!("../../../../cli/assets/sample.wasm");

fn create_key(label: &str) -> SecretKey {
    SecretKey::from_seed(&ModuleHash::of(label.as_bytes()).0)
}

fn create_ledger(key: &SecretKey, ids: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let hash = ModuleHash::of(b"release");
    let issue = |id: &str| Receipt::issue(key, &key.sign_copy(&Message::new(id).unwrap(), hash), hash, hash).to_json();
    ids.into_iter().map(|id| issue(id.as_ref())).collect()
}

fn create_scanner(key: &SecretKey, ledger: &str, list: &str, column: Option<&str>) -> SecretScanner {
    let recipients = Recipients::read(list.as_bytes(), "", column).unwrap();
    SecretScanner::new(key, &StampOptions::default(), &Ledger::read(ledger.as_bytes()).unwrap(), Some(&recipients))
}

fn wrap_lines(text: &str, width: usize, separator: &str) -> Vec<u8> {
    text.as_bytes().chunks(width).collect::<Vec<_>>().join(separator.as_bytes())
}

fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

/// Encodes `value` in each supported way, at each base64 alignment, and surrounds it with other text.
fn encode_all(value: &[u8]) -> Vec<Vec<u8>> {
    let format_bytes = |format: fn(&u8) -> String| value.iter().map(format).collect::<String>();
    let hex = const_hex::encode(value);
    let mut encodings = vec![
        value.to_vec(),
        hex.to_uppercase().into(),
        format!("a{hex}").into(),
        wrap_lines(&hex, 30, "\n    "),
        format_bytes(|byte| format!("{byte:02x}:")).into(),
        format_bytes(|byte| format!("{byte:#04x}, ")).into(),
        format_bytes(|byte| format!("\\x{byte:02x}")).into(),
        encode_utf16(&hex, u16::to_be_bytes),
        serde_json::to_vec(value).unwrap(),
        serde_json::to_vec_pretty(value).unwrap(),
        format_bytes(|byte| format!("{}, ", byte.cast_signed())).into(),
    ];
    for padding in 0..3 {
        let padded = [&b"\n\n"[..padding], value].concat();
        let base64 = STANDARD.encode(&padded);
        encodings.extend([
            format!("{}{base64}", &"key"[..=padding]).into(),
            URL_SAFE_NO_PAD.encode(&padded).into(),
            wrap_lines(&base64, 10, "\r\n"),
            wrap_lines(&base64.replace('/', "\\/").replace('+', "\\u002B"), usize::MAX, ""),
            wrap_lines(&base64, 16, "\\n"),
            encode_utf16(&base64, u16::to_le_bytes),
        ]);
    }
    encodings.into_iter().map(|encoded| [b"const value = \"", &encoded[..], b"\";"].concat()).collect()
}

#[test]
fn keys_and_receipts_are_found_in_every_encoding() {
    let (key, retired_key) = (create_key("owner"), create_key("retired"));
    let ledger = create_ledger(&retired_key, ["a", "b"]);
    let receipt = Receipt::parse(ledger.lines().last().unwrap().as_bytes()).unwrap();
    let scanner = create_scanner(&key, &ledger, "a", None);
    let secrets = [
        (key.0.as_bytes().to_vec(), SecretKind::Key),
        (key.to_pem().as_bytes().to_vec(), SecretKind::Key),
        (key.layout_key().0.to_vec(), SecretKind::Receipt),
        (retired_key.layout_key().0.to_vec(), SecretKind::Receipt),
        (receipt.fields.signature.0.to_vec(), SecretKind::Receipt),
        (receipt.fields.receipt_signature.0.to_vec(), SecretKind::Receipt),
        (ledger.into_bytes(), SecretKind::Receipt),
    ];
    for (secret, expected) in secrets {
        for stream in encode_all(&secret) {
            assert_eq!(scanner.find_secret(&stream), Some(expected), "{}", stream.escape_ascii());
        }
    }
    for stream in encode_all(key.public_key().to_pem().as_bytes()) {
        assert_eq!(scanner.find_secret(&stream), None, "{}", stream.escape_ascii());
    }
}

#[test]
fn a_value_is_found_at_every_offset_with_every_stride() {
    let value = ModuleHash::of(b"value").0;
    for pattern_count in [0, 1 << 12, 1 << 15] {
        let mut matcher = ValueMatcher::with_capacity(pattern_count);
        matcher.insert(&value, SecretKind::Key);
        for offset in 0..20 {
            assert_eq!(matcher.find(&[&vec![0; offset], &value[16..]].concat()), Some(SecretKind::Key));
            assert_eq!(matcher.find(&[&vec![0; offset], &value[1..31]].concat()), None);
        }
    }
}

#[test]
fn a_regular_seed_does_not_match_lookup_tables() {
    for seed in [[0; 32], [1; 32], std::array::from_fn(|index| index as u8)] {
        let key = SecretKey::from_seed(&seed);
        let scanner = create_scanner(&key, "", "a", None);
        assert_eq!(scanner.find_secret(&[SAMPLE, &seed].concat()), None);
        assert_eq!(scanner.find_secret(format!("# production\n{}", *key.to_pem()).as_bytes()), Some(SecretKind::Key));
    }
}

#[test]
fn the_recipient_list_is_found_in_any_order_and_format() {
    let list = "acme\nM\u{fc}hle AG\ninitech\n";
    let scanner = create_scanner(&create_key("owner"), "", list, None);
    let mut streams = encode_all(list.as_bytes());
    streams.extend([
        br#"{"customers": ["initech", "M\u00fchle AG", "acme"]}"#.into(),
        "id;seats\r\ninitech;5\r\nacme;7\r\nM\u{fc}hle AG;9".into(),
        "customers:\n  - initech\n  - acme\n  - M\u{fc}hle AG\n".into(),
        encode_utf16(&format!("\u{feff}{list}"), u16::to_be_bytes),
        format!("preceding{list}following").into(),
    ]);
    for stream in streams {
        assert_eq!(scanner.find_secret(&stream), Some(SecretKind::RecipientList), "{}", stream.escape_ascii());
    }
}

#[test]
fn part_of_a_long_list_or_of_the_ledger_is_found() {
    let ids: Vec<_> = (0..60).map(|number| format!("customer-{number}")).collect();
    let key = create_key("owner");
    for scanner in
        [create_scanner(&key, "", &ids.join("\n"), None), create_scanner(&key, &create_ledger(&key, &ids), "a", None)]
    {
        assert_eq!(scanner.find_secret(ids[30..50].join(",").as_bytes()), Some(SecretKind::RecipientList));
        assert_eq!(scanner.find_secret(ids[..3].join(",").as_bytes()), None);
    }
}

#[test]
fn a_list_of_numeric_ids_is_found_by_its_file() {
    let table = "id,name\n1,Acme\n2,Globex\n3,Initech\n";
    let scanner = create_scanner(&create_key("owner"), "", table, Some("id"));
    assert_eq!(scanner.find_secret(b"3,Initech\r\n1,Acme\r\n2,Globex"), Some(SecretKind::RecipientList));
    let scanner = create_scanner(&create_key("owner"), "", "1001\n1002\n", None);
    assert_eq!(scanner.find_secret(b"1001\r\n1002\r\n"), Some(SecretKind::RecipientList));
    assert_eq!(scanner.find_secret(b"1000\n1001\n1002\n1003\n"), None);
}

#[test]
fn mentions_and_short_ids_are_not_a_list() {
    let distant_fields = format!("\"test\"{}\"demo\"", " ".repeat(1000));
    let cases = [
        ("acme", "acme\n"),
        ("acme\nglobex", "Customer: acme\n\"acme\",\"acme\""),
        ("alice\ncarol", "In this example, alice sends a message to carol."),
        ("test\ndemo", &distant_fields),
        ("1\n2", "1\n2\n"),
        ("1\n2\n3\n4\n5", "[1,2,3,4,5]"),
        ("a\nb\nc", "\"a\",\"b\",\"c\""),
    ];
    for (list, stream) in cases {
        let key = create_key("owner");
        let scanner = create_scanner(&key, &create_ledger(&key, list.lines()), list, None);
        assert_eq!(scanner.find_secret(stream.as_bytes()), None, "{list:?} in {stream:?}");
    }
}
