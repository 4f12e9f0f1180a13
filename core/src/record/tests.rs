use super::copy_name::build_file_stem;
use super::*;
use crate::{Message, PublicKey, SecretKey};

fn create_key(seed: u8) -> SecretKey {
    SecretKey::from_seed(&[seed; 32])
}

fn issue_message_receipt(key: &SecretKey) -> Receipt {
    Receipt::issue(key, &key.sign(&Message::new("acme").unwrap()), ModuleHash::of(b"in"), ModuleHash::of(b"out"))
}

fn issue_copy_receipt(key: &SecretKey) -> Receipt {
    let mark = key.sign_copy(&Message::new("acme").unwrap(), ModuleHash::of(b"in"));
    Receipt::issue(key, &mark, ModuleHash::of(b"in"), ModuleHash::of(b"out"))
}

fn parse_ids(file: impl AsRef<[u8]>, column: Option<&str>) -> Result<Vec<String>, RecipientsError> {
    Ok(Recipients::read(file.as_ref(), "list", column)?.ids().iter().map(|id| id.as_str().into()).collect())
}

#[track_caller]
fn assert_row_error(file: &str, column: Option<&str>, expected_line: usize, expected: RowError) {
    match parse_ids(file, column) {
        Err(RecipientsError::Row { line, error }) => assert_eq!((line, error), (expected_line, expected), "{file}"),
        result => panic!("{file}: {result:?}"),
    }
}

#[test]
fn select_key_returns_the_signer_only_if_it_is_trusted() {
    let receipt = issue_message_receipt(&create_key(2));
    let keys = [1, 2, 3].map(|seed| create_key(seed).public_key());
    assert_eq!(receipt.select_key(&keys).unwrap(), keys[1]);
    for untrusted in [&[][..], &[keys[0], keys[2]]] {
        let error = receipt.select_key(untrusted).unwrap_err();
        assert!(matches!(error, ReceiptError::OtherKey { issuer, .. } if issuer == keys[1].fingerprint()));
    }
}

#[test]
fn every_receipt_field_is_signed() {
    for receipt in [issue_message_receipt(&create_key(1)), issue_copy_receipt(&create_key(1))] {
        let fields: serde_json::Map<_, _> = serde_json::from_str(&receipt.to_json()).unwrap();
        assert_eq!(Receipt::parse(receipt.to_json().as_bytes()).unwrap(), receipt);
        for (name, value) in fields.iter().filter(|(name, _)| *name != "version") {
            let (mut edited, value) = (fields.clone(), value.as_str().unwrap());
            edited[name] = format!("{}{}", if value.starts_with('2') { 3 } else { 2 }, &value[1..]).into();
            let result = Receipt::parse(&serde_json::to_vec(&edited).unwrap());
            assert!(matches!(result, Err(ReceiptError::Signature)), "{name}: {result:?}");
        }
    }
}

#[test]
fn only_the_torn_line_of_an_interrupted_write_is_harmless() {
    let (version_1, version_2) =
        (issue_message_receipt(&create_key(1)).to_json(), issue_copy_receipt(&create_key(1)).to_json());
    let cases = [
        (format!("{version_1}{}", &version_2[..90]), vec![true]),
        (format!("{version_1}{}\0\0\0", &version_2[..90]), vec![true]),
        (format!("{}\n{version_1}", &version_1[..90]), vec![]),
        (format!("{}\n{version_1}", &version_1[..14]), vec![false]),
        (format!("{}\n{version_2}", &version_1[..90]), vec![false]),
        (format!("{}\n{version_1}", &version_2[..90]), vec![false]),
    ];
    for (text, expected) in cases {
        let ledger = Ledger::read(text.as_bytes()).unwrap();
        assert_eq!(ledger.invalid_lines().iter().map(InvalidLine::is_torn).collect::<Vec<_>>(), expected, "{text}");
    }
}

#[test]
fn a_terminated_torn_line_is_skipped() {
    let line = issue_copy_receipt(&create_key(1)).to_json();
    let torn = format!("{line}{}", &line[..90]);
    let repaired = format!("{torn}{}{line}", Ledger::read(torn.as_bytes()).unwrap().build_line_terminator());
    let ledger = Ledger::read(repaired.as_bytes()).unwrap();
    assert_eq!((ledger.lines.len(), ledger.invalid_lines().len()), (2, 0));
}

#[test]
fn der_and_pem_give_the_same_key() {
    let key = create_key(1);
    let to_der = |text: &str| pem::parse(text).unwrap().into_contents();
    let (secret_der, public_der) = (to_der(&key.to_pem()), to_der(&key.public_key().to_pem()));
    assert_eq!(SecretKey::parse(&secret_der, None).unwrap().public_key(), key.public_key());
    assert_eq!(PublicKey::parse(&public_der), Ok(key.public_key()));
    assert_eq!(PublicKey::parse(&secret_der), Err(KeyError::SecretForPublic));
    assert_eq!(SecretKey::parse(&public_der, None).unwrap_err(), KeyError::PublicForSecret);
    assert_eq!(PublicKey::parse(b"\x89PNG\xff"), Err(KeyError::NotAKey));
    assert_eq!(PublicKey::parse(b"\xff\xfe-\0-\0"), Err(KeyError::Utf16));
}

#[test]
fn file_stems_are_portable_and_distinct() {
    let ids = ["acme", "Acme", "../acme", "con", "CON.x", "-rf", "Zo\u{eb}", "東京", "大阪", ".", "a/b", "a\\b"];
    let stems = ids.map(|id| build_file_stem(&Message::new(id).unwrap()));
    assert_eq!(stems[0], "acme");
    assert_eq!(std::collections::BTreeSet::from(stems.clone()).len(), ids.len());
    for stem in stems {
        assert!(stem.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')), "{stem}");
        assert!(stem != "con" && !stem.starts_with('-'), "{stem}");
    }
}

#[test]
fn every_table_dialect_gives_the_same_ids() {
    let tsv = "id\tcompany\r\n1001\tM\u{fc}hle, AG\r\n1002\tGlobex\r\n";
    let encode_utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{tsv}").encode_utf16().flat_map(to_bytes).collect();
    let tables: [Vec<u8>; _] = [
        "\u{feff} ID ,Company,Email\r\n1001,\"Acme, Inc.\",a@acme.example\r\n1002,\"Globex\r\nEurope\",\r\n,,\r\n"
            .into(),
        tsv.into(),
        encode_utf16(u16::to_le_bytes),
        encode_utf16(u16::to_be_bytes),
        "sep=;\r\nKunden Q1;;\r\nID;Firma\r\n1001;Acme\r\n1002;Globex\r\n;\r\n".into(),
        "ID\nExported on Monday\n\nSum;Name;Id\n1,5;Acme;1001\n2,5;Globex;1002".into(),
        "id,name\r1001,Acme\rid,name\r1002,Globex\r".into(),
        "\"id\",\"name\"\n\"=\"\"1001\"\"\",\"5\"\" disks\"\n\"1002\",\"\"\n".into(),
        "id, name\n1001, Acme\n1002, Globex\n".into(),
        "Id\r\n\"1001\"\r\n1002\r\n\"\"\r\n".into(),
        "name, \"id\"\n \"Acme, \"\" Inc.\" ,  \"1001\"\n5\" disks, \"1002\"\n".into(),
    ];
    for table in tables {
        assert_eq!(parse_ids(&table, Some("id")).unwrap(), ["1001", "1002"], "{}", table.escape_ascii());
        assert!(
            matches!(parse_ids(&table, None), Err(RecipientsError::ColumnRequired { .. })),
            "{}",
            table.escape_ascii()
        );
    }
    assert_eq!(parse_ids("Acme;1001\nGlobex;1002", Some("2")).unwrap(), ["1001", "1002"]);
}

#[test]
fn a_single_column_may_have_a_header() {
    let table = "Customer\r\n\"Acme, Inc.\"\r\nGlobex\r\n";
    assert!(
        matches!(parse_ids(table, None), Err(RecipientsError::ColumnRequired { headings }) if headings == ["Customer"])
    );
    assert!(matches!(
        Recipients::read(b"Customer\nAcme\n", "list.CSV", None),
        Err(RecipientsError::ColumnRequired { .. })
    ));
    assert_eq!(parse_ids(table, Some("customer")).unwrap(), ["Acme, Inc.", "Globex"]);
    assert_eq!(parse_ids(table, Some("1")).unwrap(), ["Customer", "Acme, Inc.", "Globex"]);
}

#[test]
fn a_plain_list_keeps_its_punctuation() {
    let lists = [
        "Acme, Inc.\nGlobex\nInitech; Ltd",
        "Acme, Inc.",
        "Doe, Jane\nRoe, Richard",
        "[beta]\n\"Bob\"\n{0f8f}",
        "a1\nal\na0\naO",
        "Doe, Jane <jane@a.example>\nrick@b.example <rick@b.example>\nsam@c.example",
        "Total\nShell\nTotal Energies",
    ];
    for list in lists {
        assert_eq!(parse_ids(list, None).unwrap(), list.lines().collect::<Vec<_>>());
    }
}

#[test]
fn several_recipients_on_one_line_are_rejected() {
    let lines =
        ["a@x.example, b@y.example", "a@x.example;b@y.example", "A <a@x.example> B <b@y.example>", "a,b", "a, b, c"];
    for line in lines {
        assert_row_error(line, None, 1, RowError::SeveralRecipients(line.into()));
    }
    assert_row_error(&format!("c\nd\n{}", lines[0]), None, 3, RowError::SeveralRecipients(lines[0].into()));
    assert_row_error(&format!("id,n\n\"{}\",1", lines[0]), Some("id"), 2, RowError::SeveralRecipients(lines[0].into()));
    assert_row_error("a@x.example,\nb@y.example", None, 1, RowError::TrailingSeparator("a@x.example,".into()));
}

#[test]
fn a_summary_row_is_not_a_recipient() {
    let cases = [
        ("id,seats\nacme,5\nglobex,7\nTotal,12\n", Some("id"), 4, "Total"),
        ("id,seats\nacme,5\nSubtotal:,\"1,200.00 EUR\"\nglobex,7\n", Some("id"), 3, "Subtotal:"),
        ("name;id\nacme;5\nglobex;7\nGRAND TOTAL;2\n", Some("id"), 4, "GRAND TOTAL"),
        ("id\nacme\nglobex\nTotal\n", Some("id"), 4, "Total"),
        ("acme\nglobex\nTotal: 2\n", None, 3, "Total: 2"),
    ];
    for (file, column, line, label) in cases {
        assert_row_error(file, column, line, RowError::SummaryRow(label.into()));
    }
    assert_eq!(parse_ids("name,city\nShell,London\nTotal,Paris", Some("name")).unwrap(), ["Shell", "Total"]);
    assert_eq!(parse_ids("id,name\n1,Shell\n2,Total", Some("name")).unwrap(), ["Shell", "Total"]);
}

#[test]
fn a_row_with_an_ambiguous_id_is_rejected() {
    let cases = [
        ("name,id\nAcme,1\n\nGlobex,\n", 4, RowError::EmptyCell),
        ("name,id\nAcme, Inc.,1\nGlobex,2\n", 2, RowError::ExtraCells),
        ("id,name\n1,\"Acme\n2,Globex\n3,Initech\n", 2, RowError::UnclosedQuote),
        ("id,name\n1,Acme\n2,Globex\nTwo records\n", 4, RowError::Footnote("Two records".into())),
        ("id;name\n1,23457E+11;Acme\n", 2, RowError::RoundedNumber("1,23457E+11".into())),
        ("id,ID\n1,2\n", 1, RowError::DuplicateHeading("id".into())),
        ("id,name\n1\u{7},Acme\n", 2, RowError::ControlCharacter('\u{7}')),
    ];
    for (table, line, expected) in cases {
        assert_row_error(table, Some("id"), line, expected);
    }
    assert!(matches!(parse_ids("id,name\n", Some("id")), Err(RecipientsError::Empty)));
}

#[test]
fn markup_is_not_parsed_as_ids() {
    for document in ["[\"acme\",\n \"globex\"]\n", "{\"id\":1}\n{\"id\":2}\n", "{\\rtf1\\ansi acme\\par}", "PK\x03\x04"]
    {
        assert!(matches!(parse_ids(document, None), Err(RecipientsError::Document(_))), "{document}");
    }
}

#[test]
fn confusable_ids_are_rejected() {
    for id in ["Acme\u{a0}Inc", "Acme\u{200b} Inc", "Acme Inc\u{200e}", "Acme  Inc", "\u{410}cme Inc", "Ac\u{ad}me Inc"]
    {
        let result = parse_ids(format!("Acme Inc\nGlobex\n{id}"), None);
        assert!(matches!(result, Err(RecipientsError::Confusable { first_line: 1, line: 3, .. })), "{id:?}");
    }
}
