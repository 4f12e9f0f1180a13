//! Fuzzes the parsers of keys, receipts, ledgers, recipients, profiles and DIMACS.

#![no_main]

use std::sync::LazyLock;

use wasmtint_core::classic::{Host, Scheme};
use wasmtint_core::examine::{Examiner, InputFile, Tracer};
use wasmtint_core::profile::{Estimator, Probability, Profile, ProfileSample};
use wasmtint_core::record::{Ledger, Receipt, Recipients};
use wasmtint_core::stamp::{Release, StampOptions, Stamper};
use wasmtint_core::{PublicKey, SecretKey};
use wasmtint_core::{PublicKeyFile, SecretKeyFile};

const SCHEMES: [Scheme; 3] = [Scheme::Qp, Scheme::Qps, Scheme::Qpi];
const EMPTY_MODULE: &[u8] = b"\0asm\x01\0\0\0";
/// Larger graphs are only parsed, because coloring them would dominate the run time.
const MAX_VERTEX_COUNT_DIGITS: usize = 2;

static STAMPER: LazyLock<Stamper> = LazyLock::new(|| {
    let release = Release::module("sample.wasm", include_bytes!("../../../cli/assets/sample.wasm").to_vec());
    Stamper::new(release, &SecretKey::from_seed(&[0; 32]), StampOptions::default()).unwrap()
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    check_keys(file);
    check_records(file);
    check_profiles(file);
    check_dimacs(file);
});

fn check_keys(file: &[u8]) {
    if let Ok(key) = SecretKey::parse(file, None) {
        assert_eq!(SecretKey::parse(key.to_pem().as_bytes(), None).unwrap().public_key(), key.public_key());
    }
    if let Ok(key) = PublicKey::parse(file) {
        assert_eq!(PublicKey::parse(key.to_pem().as_bytes()).unwrap(), key);
    }
}

fn check_records(file: &[u8]) {
    // The key of core/fuzz/run, which signs the seeds.
    let owner = SecretKey::from_seed(&[0; 32]).public_key();
    if let Ok(receipt) = Receipt::parse(file) {
        assert_eq!(receipt.message().as_str(), "customer", "a receipt was forged");
        assert_eq!(Receipt::parse(receipt.to_json().as_bytes()).unwrap().mark(), receipt.mark());
    }
    if let Ok(tracer) = Ledger::read(file).and_then(|ledger| Tracer::new(ledger, &[owner])) {
        assert_eq!(
            Examiner::default().trace(InputFile::new("empty", EMPTY_MODULE), &tracer).unwrap().matches().count(),
            0
        );
    }
    let lists = [None, Some("id"), Some("1")].map(|column| Recipients::read(file, "list", column));
    for recipient in lists.iter().flatten().flat_map(|list| list.ids()) {
        let name = STAMPER.copy_name(recipient);
        assert!(name.len() < 256 && !name.starts_with('.') && !name.contains(['/', '\\', '\0']), "{name:?}");
    }
}

fn check_profiles(file: &[u8]) {
    let probability = Probability::try_from(0.9).unwrap();
    if let Ok(profile) = Profile::from_json(file) {
        profile.summarize(10, probability, None).unwrap();
    }
    let mut estimator = Estimator::default();
    if let Ok(profile) = ProfileSample::from_json(file)
        .and_then(|sample| estimator.add_sample(&sample))
        .and_then(|()| estimator.build_profile(probability))
    {
        Profile::from_json(profile.to_json().as_bytes()).unwrap();
    }
}

fn check_dimacs(file: &[u8]) {
    let path_graph = Host::parse(b"p edge 3 1\ne 1 2\n").unwrap();
    SCHEMES.into_iter().for_each(|scheme| drop(path_graph.extract(file, scheme, None)));
    let Ok(host) = Host::parse(file) else { return };
    // The vertex count of a graph is a decimal number in the file.
    let is_small = file.split(|byte| !byte.is_ascii_digit()).all(|digits| digits.len() <= MAX_VERTEX_COUNT_DIGITS);
    for scheme in SCHEMES.into_iter().filter(|_| is_small && !host.is_module()) {
        if let Ok(result) = host.embed(scheme, &"1011".parse().unwrap()) {
            host.extract(&result.output, scheme, None).unwrap();
        }
    }
}
