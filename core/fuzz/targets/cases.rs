//! Fuzzes the parsers of seals, timestamp tokens, root certificates and cases.
//!
//! A mutated archive would fail at its first checksum, so the input also replaces single members of a valid case, whose
//! `SHA256SUMS` is then recomputed.

#![no_main]

use std::io::{Cursor, Read, Write};
use std::sync::LazyLock;

use wasmtint_core::case::{RootCertificates, Seal, Token, audit, is_case};
use wasmtint_core::record::{ModuleHash, Timestamp};
use wasmtint_core::report::{CommandArguments, ReportMetadata};
use wasmtint_core::{PublicKey, SecretKey};

/// The key of core/fuzz/run, which signs the seeds.
static OWNER: LazyLock<PublicKey> = LazyLock::new(|| SecretKey::from_seed(&[0; 32]).public_key());
static ROOTS: LazyLock<RootCertificates> = LazyLock::new(|| RootCertificates::parse(&read_seed("root.pem")).unwrap());
static MEMBERS: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let mut zip = zip::ZipArchive::new(Cursor::new(read_seed("case.zip"))).unwrap();
    let members = (0..zip.len()).map(|index| {
        let (mut entry, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (entry.name().unwrap().to_string(), bytes)
    });
    members.filter(|(name, _)| name != "SHA256SUMS").collect()
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(seal) = Seal::parse(file) {
        assert_eq!(seal.to_json().as_bytes(), get_member("seal.json"), "a seal was forged");
    }
    if is_case(Cursor::new(file)) {
        audit_case(file, ROOTS.clone());
    }
    if let Ok(roots) = RootCertificates::parse(file) {
        audit_case(&replace_member("", file), roots);
    }
    if Token::parse(file).is_ok() {
        audit_case(&replace_member("seal.json.tsr", file), ROOTS.clone());
    }
    if file.starts_with(b"{") {
        audit_case(&replace_member("case.json", file), ROOTS.clone());
    }
});

fn read_seed(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/corpus/cases/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn get_member(name: &str) -> &'static [u8] {
    &MEMBERS.iter().find(|(member_name, _)| member_name == name).unwrap().1
}

fn replace_member(replaced: &str, file: &[u8]) -> Vec<u8> {
    let (mut zip, mut sums) = (zip::ZipWriter::new(Cursor::new(Vec::new())), String::new());
    let options = zip::write::SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in MEMBERS.iter() {
        let bytes = if name == replaced { file } else { bytes };
        sums += &format!("{}  {name}\n", ModuleHash::of(bytes));
        zip.start_file(name, options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.start_file("SHA256SUMS", options).unwrap();
    zip.write_all(sums.as_bytes()).unwrap();
    zip.finish().unwrap().into_inner()
}

fn audit_case(case: &[u8], roots: RootCertificates) {
    let Ok(audited) = audit(case, &[*OWNER], Some(roots)) else { return };
    for detection in audited.summarize().matches {
        assert!(
            detection.message.as_str() == "customer"
                && detection.evidence_bits >= wasmtint_core::DETECTION_THRESHOLD_BITS
        );
    }
    let page = audited.build_report(&CommandArguments::default(), ReportMetadata::new(Timestamp::UNIX_EPOCH)).to_html();
    assert!(!page.contains("<script") && !page.contains('\0'));
}
