use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use wasmtint_engine::module::Module;

use super::attribution::{Attribution, DetectedMark, SuspectIdentity, attribute_marks};
use super::original::OriginalRelease;
use super::*;
use crate::record::{CopyRecord, Ledger, ModuleHash, Receipt, Timestamp};
use crate::{EmbedOptions, Embedder, Message, SecretKey};

const SAMPLE: &[u8] = include_bytes!("../../../cli/assets/sample.wasm");
const EMPTY_MODULE: &[u8] = b"\0asm\x01\0\0\0";

fn create_key() -> SecretKey {
    SecretKey::from_seed(&[1; 32])
}

fn create_message(text: &str) -> Message {
    Message::new(text).unwrap()
}

fn create_tracer(ledger: &str) -> Tracer {
    Tracer::new(Ledger::read(ledger.as_bytes()).unwrap(), &[create_key().public_key()]).unwrap()
}

/// Returns the ledger line of a message mark.
fn issue_line(recipient: &str, original: &[u8], copy: &[u8]) -> String {
    let mark = create_key().sign(&create_message(recipient));
    Receipt::issue(&create_key(), &mark, ModuleHash::of(original), ModuleHash::of(copy)).to_json()
}

/// Appends a custom section, which changes the hash but no site.
fn change_hash(module: &[u8]) -> Vec<u8> {
    [module, b"\0\x02\x01a"].concat()
}

/// Two releases. The first, `SAMPLE`, went to "innocent". The second took half of its code from that copy, and went to
/// "leaker".
struct InheritanceFixture {
    first_copy: Vec<u8>,
    second_release: Vec<u8>,
    second_copy: Vec<u8>,
    ledger: String,
}

static FIXTURE: LazyLock<InheritanceFixture> = LazyLock::new(|| {
    let embedder = Embedder::new(SAMPLE, &create_key(), &EmbedOptions::default()).unwrap();
    let [first_copy, mut second_copy] =
        ["innocent", "leaker"].map(|recipient| embedder.embed(&create_message(recipient)).unwrap().module);
    let module = Module::parse(SAMPLE).unwrap();
    let midpoint = module.functions[0].body.start + module.code_bytes() / 2;
    let split = module.functions.iter().find(|function| function.body.end > midpoint).unwrap().body.start;
    let second_release = [&first_copy[..split], &SAMPLE[split..]].concat();
    second_copy[..split].copy_from_slice(&first_copy[..split]);
    let ledger = issue_line("innocent", SAMPLE, &first_copy) + &issue_line("leaker", &second_release, &second_copy);
    InheritanceFixture { first_copy, second_release, second_copy, ledger }
});

fn trace_with_originals(suspect: &[u8], originals: &[&[u8]]) -> Trace {
    let add_original = |examiner: Examiner, bytes: &&[u8]| examiner.with_original("original", bytes.to_vec()).unwrap();
    let examiner = originals.iter().fold(Examiner::default(), add_original);
    examiner.trace(InputFile::new("leak", suspect), &create_tracer(&FIXTURE.ledger)).unwrap()
}

fn list_recipients(trace: &Trace) -> Vec<&str> {
    trace.matches().map(|(_, found)| found.message.as_str()).collect()
}

#[test]
fn marks_of_several_releases_are_unresolved_without_originals() {
    let trace = trace_with_originals(&change_hash(&FIXTURE.second_copy), &[]);
    assert_eq!((trace.outcome, trace.outcome.exit_status()), (Outcome::Unresolved, 2));
    assert_eq!((list_recipients(&trace).len(), trace.modules[0].unresolved), (0, 2));
    let required: Vec<_> = trace.required_originals().iter().map(|original| original.sha256).collect();
    assert!(required.len() == 2 && required.contains(&ModuleHash::of(&FIXTURE.second_release)));

    let output = json!([trace.summary(), trace]).to_string();
    assert!(!output.contains("innocent") && !output.contains("leaker"), "{output}");
}

#[test]
fn the_later_original_resolves_both_marks() {
    let trace = trace_with_originals(&change_hash(&FIXTURE.second_copy), &[&FIXTURE.second_release]);
    assert_eq!(list_recipients(&trace), ["leaker"]);
    assert_eq!((trace.modules[0].inherited, trace.modules[0].unresolved), (1, 0));
}

#[test]
fn the_earlier_original_resolves_only_the_later_mark() {
    let trace = trace_with_originals(&change_hash(&FIXTURE.second_copy), &[SAMPLE]);
    assert_eq!((trace.outcome, list_recipients(&trace)), (Outcome::Found, vec!["leaker"]));
    let expected = RequiredOriginal { release: None, sha256: ModuleHash::of(&FIXTURE.second_release) };
    assert_eq!((trace.modules[0].unresolved, trace.required_originals()), (1, vec![&expected]));
}

#[test]
fn an_unmodified_copy_needs_no_original() {
    let trace = trace_with_originals(&FIXTURE.second_copy, &[]);
    assert_eq!((list_recipients(&trace), trace.modules[0].inherited), (vec!["leaker"], 1));
}

#[test]
fn an_unmarked_release_does_not_name_the_recipient_whose_mark_it_inherited() {
    let trace = trace_with_originals(&FIXTURE.second_release, &[]);
    assert_eq!((trace.outcome, trace.modules[0].inherited), (Outcome::NotFound, 1));
}

#[test]
fn a_copy_passed_as_original_does_not_hide_its_recipient() {
    let trace = trace_with_originals(&change_hash(&FIXTURE.first_copy), &[&FIXTURE.first_copy]);
    assert_eq!(list_recipients(&trace), ["innocent"]);
}

#[test]
fn a_mark_with_an_invalid_line_still_makes_another_mark_unresolved() {
    let tracer = create_tracer(&FIXTURE.ledger.replace("leaker", "forged"));
    let trace = Examiner::default().trace(InputFile::new("leak", &change_hash(&FIXTURE.second_copy)), &tracer).unwrap();
    assert_eq!((trace.outcome, &trace.untried[0].lines), (Outcome::Unresolved, &vec![2]));
}

/// Issues a copy mark of the release whose contents and label are `release`, and whose modules are `modules`.
fn issue_copy_line(recipient: &str, release: &str, modules: &[ModuleHash]) -> String {
    let issue = CopyRecord {
        recipient: &create_message(recipient),
        label: &create_message(release),
        time: Timestamp::UNIX_EPOCH,
        release_hash: ModuleHash::of(release.as_bytes()),
        copy_hash: ModuleHash::of(recipient.as_bytes()),
        original_parts: modules,
        marked_parts: &[],
    };
    Receipt::issue_copy(&create_key(), &issue).to_json()
}

/// Attributes all marks of `ledger` as if they were detected in one module. Returns for each mark, in ledger order, the
/// number of originals that it requires.
fn count_required_originals(ledger: &str, originals: &[OriginalRelease]) -> Vec<usize> {
    let lines = Ledger::read(ledger.as_bytes()).unwrap().lines;
    let groups: Vec<_> = lines.chunk_by(|left, right| left.fields.signature == right.fields.signature).collect();
    let receipts: Vec<_> = groups.iter().map(|group| group[0].authenticate().unwrap()).collect();
    let marks: Vec<_> = (groups.iter().zip(&receipts))
        .map(|(group, receipt)| DetectedMark { lines: group.iter().collect(), receipt: Some(receipt) })
        .collect();
    let suspect = SuspectIdentity { hash: ModuleHash([0; 32]), is_issued_copy: false, is_unmarked_release: false };
    let count_originals = |attribution| match attribution {
        Attribution::Attributed => 0,
        Attribution::Unresolved(originals) => originals.len(),
        Attribution::Inherited => panic!("no original contains a mark"),
    };
    attribute_marks(&marks, suspect, originals).into_iter().map(count_originals).collect()
}

#[test]
fn attribution_depends_on_the_recipients_and_releases_of_the_other_marks() {
    let count_for = |copies: &[(&str, &str)]| {
        let ledger: String =
            copies.iter().map(|(recipient, release)| issue_copy_line(recipient, release, &[])).collect();
        count_required_originals(&ledger, &[])
    };
    assert_eq!(count_for(&[("ann", "1.0"), ("bob", "1.0")]), [0, 0]);
    assert_eq!(count_for(&[("ann", "1.0"), ("ann", "2.0")]), [0, 0]);
    assert_eq!(count_for(&[("ann", "1.0"), ("bob", "2.0"), ("cy", "2.0")]), [1, 1, 1]);
    assert_eq!(count_for(&[("ann", "1.0"), ("bob", "2.0"), ("cy", "3.0")]), [2, 2, 2]);
    assert_eq!(count_for(&[("ann", "1.0"), ("ann", "2.0"), ("bob", "2.0")]), [1, 0, 1]);
}

#[test]
fn message_marks_that_share_several_releases_are_unresolved() {
    let issue_both = |recipient| issue_line(recipient, b"1.0", b"") + &issue_line(recipient, b"2.0", b"");
    assert_eq!(count_required_originals(&(issue_both("ann") + &issue_both("bob")), &[]), [2, 2]);
}

#[test]
fn one_module_of_a_package_does_not_resolve_a_mark() {
    let originals = [OriginalRelease::from_file("empty.wasm", EMPTY_MODULE.to_vec()).unwrap()];
    let count_for = |modules: &[ModuleHash]| {
        let ledger = issue_copy_line("ann", "1.0", &[]) + &issue_copy_line("bob", "2.0", modules);
        count_required_originals(&ledger, &originals)
    };
    assert_eq!(count_for(&[ModuleHash::of(EMPTY_MODULE), ModuleHash::of(SAMPLE)]), [1, 1]);
    assert_eq!(count_for(&[ModuleHash::of(EMPTY_MODULE)]), [0, 1]);
}

fn create_zip(member_name: &str, contents: &[u8]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    writer.start_file(member_name, options).unwrap();
    std::io::Write::write_all(&mut writer, contents).unwrap();
    writer.finish().unwrap().into_inner()
}

#[test]
fn not_found_requires_a_module_or_a_memory_image() {
    let tracer = create_tracer(&issue_line("ann", b"", b""));
    let claim = Claim::from_message(&create_key(), &create_message("ann"));
    let probe = format!("WebAssembly.validate(decode('{}'))", BASE64_STANDARD.encode(change_hash(EMPTY_MODULE)));
    let (memory, executable) = (vec![0; 1 << 16], b"\x7fELF\0\0\0\0\xff".to_vec());
    for (file_name, bytes, has_verdict) in [
        ("empty.wasm", EMPTY_MODULE.to_vec(), true),
        ("memory.bin", memory.clone(), true),
        ("executable", executable.clone(), true),
        ("memory.zip", create_zip("memory.bin", &memory), true),
        ("empty", Vec::new(), false),
        ("index.html", b"<p>".to_vec(), false),
        ("logo.png", b"\x89PNG\0".to_vec(), false),
        ("probe.js", probe.into_bytes(), false),
        ("site.zip", create_zip("index.html", b"<p>"), false),
        ("other.zip", create_zip("favicon.ico", &executable), false),
    ] {
        let (examiner, open) = (Examiner::default(), || InputFile::new(file_name, &bytes));
        let trace = examiner.trace(open(), &tracer).unwrap();
        let expected = if has_verdict { Outcome::NotFound } else { Outcome::Incomplete };
        assert_eq!((trace.outcome, trace.unread.is_empty()), (expected, has_verdict), "{file_name}");
        for finding in [examiner.verify(open(), &claim), examiner.extract(open(), &create_key())] {
            assert_eq!(finding.ok().map(|finding| finding.outcome), has_verdict.then_some(expected), "{file_name}");
        }
    }
}

#[test]
fn a_batch_has_a_verdict_only_once_it_includes_a_module() {
    let tracer = create_tracer(&issue_line("ann", b"", b""));
    let mut totals = TraceTotals::new(&tracer);
    let mut add_file = |file_name, bytes| {
        let file = InputFile::new(file_name, bytes).into_directory_entry();
        totals.add_trace(&Examiner::default().trace_in_batch(file, &tracer).unwrap());
        (totals.outcome(), totals.check_has_content("site").is_ok())
    };
    assert_eq!(add_file("index.html", b"<p>"), (Outcome::Incomplete, false));
    assert_eq!(add_file("logo.png", b"\x89PNG\0"), (Outcome::Incomplete, false));
    assert_eq!(add_file("app.wasm", EMPTY_MODULE), (Outcome::NotFound, true));
    assert_eq!(add_file("truncated.wasm", &SAMPLE[..500]), (Outcome::Incomplete, true));
}

#[test]
fn evidence_is_corrected_for_the_number_of_modules() {
    let claim = Claim::from_message(&create_key(), &create_message("innocent"));
    let verify = |bytes: &[u8]| Examiner::default().verify(InputFile::new("leak.js", bytes), &claim).unwrap();
    let [unmarked, marked] = [SAMPLE, &FIXTURE.first_copy].map(|module| BASE64_STANDARD.encode(module));
    let (single, pair) = (verify(&FIXTURE.first_copy), verify(format!("f('{unmarked}', '{marked}')").as_bytes()));
    assert_eq!((pair.module, pair.module_count), (ContentId::Module(2), 2));
    assert!((single.detection.evidence_bits - pair.detection.evidence_bits - 1.0).abs() < 0.01);
    assert_eq!(json!([pair.module, ContentId::RawBytes]), json!([2, 0]));
}

#[test]
fn an_original_that_the_receipt_does_not_record_is_rejected() {
    let receipt = Receipt::parse(issue_line("ann", SAMPLE, b"").as_bytes()).unwrap();
    let claim = Claim::from_receipt(receipt, &create_key().public_key()).unwrap();
    let examiner = Examiner::default().with_original("other.wasm", EMPTY_MODULE.to_vec()).unwrap();
    let result = examiner.verify(InputFile::new("leak", EMPTY_MODULE), &claim);
    assert!(matches!(result, Err(ExamineError::OtherOriginal { path, .. }) if path == "other.wasm"));
}

#[test]
fn numbers_are_rounded_down_and_grouped() {
    assert_eq!(
        [formatting::format_count(1_002_003), formatting::format_bits(1.9), format_percent(0.9999)],
        ["1,002,003", "1 bit", "99.9%"]
    );
}
