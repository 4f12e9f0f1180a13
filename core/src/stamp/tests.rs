use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;

use base64::Engine;
use wasm_encoder::{CustomSection, Encode, Section};

use super::*;
use crate::package::{Entry, EntryKind};
use crate::record::{Ledger, ModuleHash, Receipt, Recipients, Timestamp};
use crate::remedy::Action;
use crate::{EmbedError, Message, SecretKey, SecretKeyFile, Suspect};

const SAMPLE: &[u8] = include_bytes!("../../../cli/assets/sample.wasm");
const LINKED: &[u8] = include_bytes!("../../../cli/assets/sample-linked.wasm");

fn create_key() -> SecretKey {
    SecretKey::from_seed(&ModuleHash::of(b"owner").0)
}

fn create_directory(files: &[(&str, &[u8])]) -> Contents {
    let to_entry =
        |&(path, bytes): &(&str, &[u8])| Entry { path: path.into(), mode: 0o644, kind: EntryKind::File(bytes.into()) };
    Contents::Directory(files.iter().map(to_entry).collect())
}

fn create_package(files: &[(&str, &[u8])]) -> Release {
    Release::read("sdk", create_directory(files)).unwrap()
}

fn wrap_module(binary: &[u8]) -> Release {
    Release::module("app.wasm", binary.into())
}

fn append_section(module: &[u8], name: &str, data: &[u8]) -> Vec<u8> {
    let mut module = module.to_vec();
    CustomSection { name: name.into(), data: data.into() }.append_to(&mut module);
    module
}

fn link_debug_file(module: &[u8], url: &str) -> Vec<u8> {
    let mut data = Vec::new();
    url.encode(&mut data);
    append_section(module, "external_debug_info", &data)
}

fn with_data_mark() -> StampOptions {
    StampOptions { move_data: true, ..StampOptions::default() }
}

fn with_finish(move_data: bool, finish: impl Fn(&[u8]) -> Release + Send + Sync + 'static) -> StampOptions {
    StampOptions { move_data, finish: Some(Box::new(move |module| Ok(finish(module)))), ..StampOptions::default() }
}

fn issue_copy(release: Release, options: StampOptions, recipient: &str) -> Result<IssuedCopy, StampError> {
    let recipient = Message::new(recipient).unwrap();
    let options = StampOptions { first_recipient: Some(recipient.clone()), ..options };
    Stamper::new(release, &create_key(), options)?.issue(&recipient, Timestamp::UNIX_EPOCH)
}

#[derive(Default)]
struct MemoryDestination {
    ledger: Mutex<String>,
    copies: Mutex<BTreeMap<String, Contents>>,
}

impl MemoryDestination {
    fn stamp(
        &self,
        release: Release,
        options: StampOptions,
        list: &str,
        overwrite: bool,
    ) -> Result<BatchSummary, StampError> {
        let recipients = Recipients::read(list.as_bytes(), "", None).unwrap();
        stamp_recipients(release, &create_key(), options, &recipients, overwrite, self)
    }

    fn parse_receipts(&self) -> Vec<Receipt> {
        self.ledger.lock().unwrap().lines().map(|line| Receipt::parse(line.as_bytes()).unwrap()).collect()
    }

    /// Verifies every module of every copy against its latest receipt, and returns the minimum evidence.
    fn measure_min_bits(&self) -> f64 {
        let receipts = self.parse_receipts();
        let mut min_bits = f64::INFINITY;
        for (file_name, copy) in self.copies.lock().unwrap().iter() {
            let mark = receipts.iter().rfind(|receipt| receipt.file() == Some(file_name)).unwrap().mark();
            for module in copy.files().filter_map(|(_, file)| Suspect::read(file).ok()) {
                min_bits = min_bits.min(module.verify(&mark).evidence_bits);
            }
        }
        min_bits
    }
}

impl Destination for MemoryDestination {
    type Error = StampError;

    fn read_ledger(&self) -> Result<Ledger, StampError> {
        Ok(Ledger::read(self.ledger.lock().unwrap().as_bytes()).unwrap())
    }

    fn read_copy(&self, file_name: &str) -> Result<Option<Contents>, StampError> {
        Ok(self.copies.lock().unwrap().get(file_name).cloned())
    }

    fn prepare_directory(&self) -> Result<(), StampError> {
        Ok(())
    }

    fn append_to_ledger(&self, lines: &str) -> Result<(), StampError> {
        self.ledger.lock().unwrap().push_str(lines);
        Ok(())
    }

    fn write_copy(&self, file_name: &str, contents: &Contents, may_replace: bool) -> Result<(), StampError> {
        assert!(self.parse_receipts().iter().any(|receipt| receipt.marked_hash() == contents.compute_hash()));
        assert_eq!(self.copies.lock().unwrap().insert(file_name.into(), contents.clone()).is_some(), may_replace);
        Ok(())
    }

    fn get_time(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }

    fn report_progress(&self) {}
}

#[test]
fn a_copy_has_a_ledger_line_only_after_a_check_against_the_ledger() {
    assert_eq!(issue_copy(wrap_module(SAMPLE), StampOptions::default(), "acme").unwrap().new_ledger_line(), None);
    let issue_line = |ledger: &str| {
        let ledger = Ledger::read(ledger.as_bytes()).unwrap();
        let stamper =
            Stamper::with_ledger(wrap_module(SAMPLE), &create_key(), StampOptions::default(), ledger).unwrap();
        stamper.issue(&Message::new("acme").unwrap(), Timestamp::UNIX_EPOCH).unwrap().new_ledger_line()
    };
    assert_eq!(issue_line(&issue_line("").unwrap()), None);
}

#[test]
fn a_finish_step_that_keeps_earlier_outputs_is_rejected() {
    type Encoder = fn(&[u8]) -> Vec<u8>;
    let encoders: [Encoder; _] = [
        <[u8]>::to_vec,
        // A memory image that is not in a module, raw and as `wasm2js` embeds it.
        |module| module[8..].to_vec(),
        |module| base64::engine::general_purpose::STANDARD.encode(&module[8..]).into_bytes(),
    ];
    for encode in encoders {
        let first_output = std::sync::OnceLock::new();
        let options = with_finish(true, move |module| {
            create_package(&[("app.wasm", module), ("stale", first_output.get_or_init(|| encode(module)))])
        });
        let destination = MemoryDestination::default();
        let error = destination.stamp(wrap_module(LINKED), options, "acme\nglobex", false).unwrap_err();
        assert!(matches!(&error, StampError::ForeignDataMark { path } if path == "stale"), "{error}");
        assert!(!destination.copies.lock().unwrap().contains_key("globex"));
    }
}

#[test]
fn a_data_mark_from_an_earlier_process_is_rejected_without_a_ledger() {
    let mark = create_key().sign(&Message::new("acme").unwrap());
    let stale = wasmtint_engine::data::LinkedModule::analyze(LINKED, &create_key())
        .unwrap()
        .permute_data(&mark)
        .unwrap()
        .module;
    let result = issue_copy(wrap_module(&stale), StampOptions::default(), "globex");
    assert!(matches!(result, Err(StampError::ForeignDataMark { .. })));
    for move_data in [false, true] {
        let stale = stale.clone();
        let options =
            with_finish(move_data, move |module| create_package(&[("app.wasm", module), ("old.wasm", &stale)]));
        let result = issue_copy(wrap_module(LINKED), options, "globex");
        assert!(matches!(result, Err(StampError::ForeignDataMark { path }) if path == "old.wasm"));
    }
}

#[test]
fn every_finish_output_is_checked_against_the_ledger() {
    let retired = Stamper::new(wrap_module(SAMPLE), &SecretKey::from_seed(&[2; 32]), StampOptions::default()).unwrap();
    let old_copy = retired.issue(&Message::new("initech").unwrap(), Timestamp::UNIX_EPOCH).unwrap();
    let destination = MemoryDestination { ledger: old_copy.receipt.to_json().into(), ..MemoryDestination::default() };
    let (old_module, first_input) = (old_copy.contents.as_file().unwrap().to_vec(), std::sync::OnceLock::new());
    let options = with_finish(true, move |module| {
        let is_first = first_input.get_or_init(|| module.to_vec()) == module;
        create_package(&[("app.wasm", module), ("old.wasm", if is_first { b"none" } else { &old_module })])
    });
    let error = destination.stamp(wrap_module(LINKED), options, "acme\nglobex", false).unwrap_err();
    assert!(
        matches!(&error, StampError::InheritedMarks { recipients, .. } if recipients[0].as_str() == "initech"),
        "{error}"
    );
}

#[test]
fn a_finish_step_may_not_ship_the_original_data_layout() {
    let options = with_finish(true, |module| create_package(&[("app.wasm", module), ("input.wasm", LINKED)]));
    let result = issue_copy(wrap_module(LINKED), options, "acme");
    assert!(matches!(result, Err(StampError::UnmarkedDuplicate { path }) if path == "input.wasm"));

    let options =
        with_finish(true, |module| create_package(&[("app.wasm", module), ("other.wasm", &generate_module(400))]));
    let summary = issue_copy(wrap_module(LINKED), options, "acme").unwrap().summary();
    assert!(summary.modules.iter().all(|module| module.evidence_bits.is_some()));
}

#[test]
fn secrets_are_rejected_in_a_bare_module_and_in_a_finish_output() {
    let module = append_section(SAMPLE, "config", create_key().to_pem().as_bytes());
    let result = issue_copy(wrap_module(&module), StampOptions::default(), "acme");
    assert!(matches!(result, Err(StampError::Secret { kind: SecretKind::Key, .. })));

    let options =
        with_finish(false, |module| create_package(&[("app.wasm", module), ("ids.json", br#"["globex","acme"]"#)]));
    let result = MemoryDestination::default().stamp(wrap_module(SAMPLE), options, "acme\nglobex", false);
    assert!(matches!(result, Err(StampError::Secret { path, kind: SecretKind::RecipientList }) if path == "ids.json"));
}

#[test]
fn existing_copies_with_other_options_are_rejected_or_replaced() {
    let destination = MemoryDestination::default();
    assert!(destination.stamp(wrap_module(LINKED), StampOptions::default(), "globex", false).unwrap().code_only);
    let result = destination.stamp(wrap_module(LINKED), with_data_mark(), "acme\nglobex", false);
    assert!(matches!(result, Err(StampError::CopyConflict { file_name }) if file_name == "globex.wasm"));
    let result = destination.stamp(wrap_module(LINKED), with_finish(true, wrap_module), "acme\nglobex", false);
    assert!(matches!(result, Err(StampError::CopyConflict { file_name }) if file_name == "globex.wasm"));
    assert_eq!(destination.parse_receipts().len(), 1);

    let summary = destination.stamp(wrap_module(LINKED), with_data_mark(), "acme\nglobex", true).unwrap();
    assert_eq!((summary.written_count, summary.code_only), (2, false));
    assert_eq!(summary.weakest_evidence_bits, destination.measure_min_bits());
}

#[test]
fn existing_copies_of_an_irreproducible_finish_step_are_kept_and_measured() {
    let destination = MemoryDestination::default();
    let stamp = |build_id: &'static [u8]| {
        let options = with_finish(true, move |module| wrap_module(&append_section(module, "id", build_id)));
        destination.stamp(wrap_module(LINKED), options, "acme\nglobex", false).unwrap()
    };
    let (first, second) = (stamp(b"1"), stamp(b"2"));
    assert_eq!((first.written_count, second.written_count), (2, 0));
    assert_eq!([first.weakest_evidence_bits, second.weakest_evidence_bits], [destination.measure_min_bits(); 2]);
}

#[test]
fn a_label_that_would_not_be_recorded_is_rejected() {
    let destination = MemoryDestination::default();
    let stamp = |label: &str, list: &str| {
        let options = StampOptions { label: Message::from_user_input(label).ok(), ..StampOptions::default() };
        destination.stamp(wrap_module(SAMPLE), options, list, false)
    };
    stamp("1.0", "acme").unwrap();
    assert!(
        matches!(stamp("2.0", "acme\nglobex"), Err(StampError::LabelConflict { recorded, .. }) if recorded == "1.0")
    );
    stamp("2.0", "globex").unwrap();
    assert_eq!(stamp("", "globex").unwrap().release, "2.0");
}

/// Generates a module with one operand site per function.
fn generate_module(function_count: usize) -> Vec<u8> {
    let mut text = String::from("(module (memory 1)");
    for index in 0..function_count {
        let body =
            format!("(i32.add (i32.load offset={index} (local.get 0)) (i32.load8_u offset={index} (local.get 1)))");
        write!(text, "(func (export \"f{index}\") (param i32 i32) (result i32) {body})").unwrap();
    }
    wat::parse_str(text + ")").unwrap()
}

#[test]
fn the_weakest_evidence_includes_optional_modules_and_existing_copies() {
    let destination = MemoryDestination::default();
    for expected_written_count in [3, 0] {
        let mut options = StampOptions::default();
        options.embed.min_evidence = 400.0;
        let release = create_package(&[("app.wasm", SAMPLE), ("small.wasm", &generate_module(120))]);
        let summary = destination.stamp(release, options, "acme\nglobex\ninitech", false).unwrap();
        assert_eq!(summary.written_count, expected_written_count);
        assert_eq!(summary.weakest_evidence_bits, destination.measure_min_bits());
        assert!((32.0..400.0).contains(&summary.weakest_evidence_bits));
    }
}

#[test]
fn a_module_that_debug_data_limits_may_not_ship_unmarked() {
    let release = create_package(&[("app.wasm", SAMPLE), ("worker.wasm", &link_debug_file(SAMPLE, "missing.wasm"))]);
    let result = issue_copy(release, StampOptions::default(), "acme");
    assert!(
        matches!(result, Err(StampError::Module { path, source: EmbedError::InsufficientEvidence { .. } }) if path == "worker.wasm")
    );
}

#[test]
fn a_debug_file_in_the_package_receives_the_marked_code() {
    // One compilation unit without variables.
    let debug_file = append_section(SAMPLE, ".debug_abbrev", b"\x01\x11\0\0\0\0");
    let debug_file = append_section(&debug_file, ".debug_info", b"\x08\0\0\0\x04\0\0\0\0\0\x04\x01");
    for url in ["app.debug.wasm", "./app.debug.wasm", "https://cdn.example/1.0/app.debug.wasm"] {
        let release = create_package(&[("app.debug.wasm", &debug_file), ("app.wasm", &link_debug_file(SAMPLE, url))]);
        let copy = issue_copy(release, StampOptions::default(), "acme").unwrap();
        let files: BTreeMap<_, _> = copy.contents.files().collect();
        let (marked_code, dwarf) = files["app.debug.wasm"].split_at(SAMPLE.len());
        assert!(marked_code != SAMPLE && files["app.wasm"].starts_with(marked_code) && debug_file.ends_with(dwarf));
    }
}

#[test]
fn a_data_mark_is_advised_only_where_the_toolchain_supports_it() {
    for (module, expected) in [(SAMPLE.to_vec(), true), (append_section(SAMPLE, "go:buildid", b"id"), false)] {
        let copy = issue_copy(wrap_module(&module), StampOptions::default(), "acme").unwrap();
        let summary = copy.describe(&OutputNames::default(), false, None);
        assert_eq!(summary.remedies.iter().any(|remedy| remedy.action == Action::MoveData), expected);
    }
}

#[test]
fn overwriting_never_deletes_a_record_or_a_recorded_release() {
    let destination = MemoryDestination::default();
    let old_release = append_section(SAMPLE, "version", b"0");
    destination.stamp(wrap_module(&old_release), StampOptions::default(), "acme", false).unwrap();
    let overwrite = |existing: &[u8]| {
        destination.copies.lock().unwrap().insert("acme".into(), create_directory(&[("backup", existing)]));
        destination.stamp(create_package(&[("app.wasm", SAMPLE)]), StampOptions::default(), "acme", true)
    };
    let ledger = destination.ledger.lock().unwrap().clone();
    let records = [
        (SecretKey::from_seed(&[2; 32]).to_pem().as_bytes().to_vec(), RecordKind::SecretKey),
        (format!("SEED={}", const_hex::encode(create_key().0.as_bytes())).into(), RecordKind::SecretKey),
        (ledger.into(), RecordKind::Receipts),
        (old_release, RecordKind::Release),
    ];
    for (record, expected) in records {
        let error = overwrite(&record).unwrap_err();
        assert!(
            matches!(&error, StampError::RecordLoss { output_path, kind } if output_path == "acme/backup" && *kind == expected),
            "{error}"
        );
    }
    assert_eq!(overwrite(b"an ordinary file").unwrap().written_count, 1);
}

#[test]
fn a_copy_has_the_extension_of_its_release() {
    let cases =
        [("sdk-1.4.0.tgz", ".tgz"), ("App.WASM.br", ".wasm.br"), ("sdk.1.gz", ".gz"), ("sdk-1.4", ""), ("gz", "")];
    for (file_name, expected) in cases {
        assert_eq!(release::extract_extension(file_name), expected);
    }
}
