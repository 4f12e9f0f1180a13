//! Format 1 is frozen. A failure here means that existing marks are no longer detected: fix the code, not the vectors.

use std::fs;

use serde_json::Value;
use wasmtint_core::examine::{Examiner, InputFile, Tracer};
use wasmtint_core::profile::Profile;
use wasmtint_core::record::{Ledger, Receipt};
use wasmtint_core::{PublicKey, SecretKey, Suspect};
use wasmtint_core::{PublicKeyFile, SecretKeyFile};
use wasmtint_engine::format::SiteStatus;
use wasmtint_engine::module::Module;
use wasmtint_engine::scan::ModuleSites;
use wasmtint_tests::{create_message, get_project_directory};

const FORMAT_1_CHANNEL_COUNT: usize = 7;

fn read_vector(name: &str) -> Vec<u8> {
    fs::read(get_project_directory().join("tests/vectors").join(name)).unwrap()
}

fn read_expected_results() -> Value {
    serde_json::from_slice(&read_vector("expected.json")).unwrap()
}

fn read_secret_key() -> SecretKey {
    SecretKey::parse(&read_vector("key"), None).unwrap()
}

#[test]
fn stored_marks_yield_the_stored_results() {
    let receipt = Receipt::parse(&read_vector("receipt.json")).unwrap();
    receipt.check_key(&PublicKey::parse(&read_vector("key.pub")).unwrap()).unwrap();
    receipt.check_original(&read_vector("original.wasm")).unwrap();
    assert_eq!(
        receipt.mark(),
        read_secret_key().sign(&create_message(read_expected_results()["message"].as_str().unwrap()))
    );
    for name in ["marked", "optimised"] {
        let suspect = Suspect::read(&read_vector(&format!("{name}.wasm"))).unwrap();
        for (command, detection) in
            [("verify", suspect.verify(&receipt.mark())), ("extract", suspect.extract(&read_secret_key()))]
        {
            let (actual, expected) =
                (serde_json::to_value(detection).unwrap(), &read_expected_results()[name][command]);
            assert_eq!([&actual["verdict"], &actual["message"]], [&expected["verdict"], &expected["message"]]);
            // The channels and hazard classes of format 2 take some prior weight. The other terms are unchanged.
            let lost_bits = expected["evidence_bits"].as_f64().unwrap() - actual["evidence_bits"].as_f64().unwrap();
            assert!(lost_bits.abs() <= 3.0, "{command} of {name} lost {lost_bits} bits");
            for (carrier, expected_evidence) in expected["carriers"].as_object().unwrap() {
                assert_eq!(&actual["carriers"][carrier], expected_evidence, "{carrier} in {command} of {name}");
            }
        }
    }
}

#[test]
fn format_1_site_ids_match_the_vector() {
    let module = wat::parse_bytes(&read_vector("operators.wat")).unwrap().into_owned();
    let sites = ModuleSites::new(&Module::parse(&module).unwrap()).unwrap();
    let lines =
        sites.site_slices().into_iter().flatten().filter(|site| (site.channel as usize) < FORMAT_1_CHANNEL_COUNT).map(
            |site| {
                let bit = if site.status == SiteStatus::Erased { '-' } else { char::from(b'0' + u8::from(site.bit)) };
                format!("{:016x} {} {} {bit}\n", site.id, site.function_index, site.cost)
            },
        );
    assert_eq!(lines.collect::<String>(), String::from_utf8(read_vector("operators.txt")).unwrap());
}

#[test]
fn a_stored_ledger_traces_and_a_stored_profile_round_trips() {
    let ledger = Ledger::read(&read_vector("ledger.jsonl")[..]).unwrap();
    let tracer = Tracer::new(ledger, &[read_secret_key().public_key()]).unwrap();
    let examiner = Examiner::default().with_original("original", read_vector("original.wasm")).unwrap();
    let trace = examiner.trace(InputFile::new("optimised", &read_vector("optimised.wasm")), &tracer).unwrap();
    let recipients: Vec<_> = trace.matches().map(|(_, matched)| matched.message.as_str()).collect();
    assert_eq!((trace.marks_tried, recipients), (2, vec![read_expected_results()["message"].as_str().unwrap()]));

    let profile_json = read_vector("profile.json");
    let round_tripped: Value = serde_json::from_str(&Profile::from_json(&profile_json).unwrap().to_json()).unwrap();
    assert_eq!(round_tripped, serde_json::from_slice::<Value>(&profile_json).unwrap());
}
