//! The statistical validity of the evidence: false-positive rates, independence, multiple-testing corrections, and the
//! recall of the prefilter.

use std::collections::HashSet;

use rayon::prelude::*;
use wasmtint_core::examine::{Examiner, InputFile, Tracer};
use wasmtint_core::record::{Ledger, ModuleHash, Receipt};
use wasmtint_core::{EmbedError, EmbedOptions, Embedder, Mark, Suspect, stress};
use wasmtint_engine::debug_info::DebugMode;
use wasmtint_engine::embed::copy_site_bits;
use wasmtint_engine::evidence::{DETECTION_THRESHOLD_BITS, KeyedObservations, SiteTable};
use wasmtint_engine::format::{
    Channel, Layout, MarkPattern, PayloadClass, PayloadWidth, SignatureStream, Site, SiteRole,
};
use wasmtint_engine::module::Module;
use wasmtint_engine::scan::ModuleSites;
use wasmtint_tests::false_positives::{self, MAX_THRESHOLD_BITS, NullHypothesis};
use wasmtint_tests::weak_marks::{LEDGER_SIZES, Splicing, WeakMarkFixture};
use wasmtint_tests::{
    create_message, create_test_key, embed_message, mix_functions, read_corpus_module, read_sample, run_wasm_merge,
};

fn generate_sites(count: u32) -> impl Iterator<Item = Site> {
    (0..count).map(|index| Site::new(Channel::Statements, index.wrapping_mul(0x9e37_79b1), 0, true, 1))
}

/// The monobit test: whether there are over 500 `bits`, and their balance is within four standard deviations of zero.
fn is_unbiased(bits: impl Iterator<Item = bool>) -> bool {
    let (count, balance) =
        bits.fold((0.0, 0.0), |(count, balance), bit| (count + 1.0, balance + if bit { 1.0 } else { -1.0 }));
    count > 500.0 && f64::abs(balance) < 4.0 * f64::sqrt(count)
}

/// Creates a tracer for a ledger with one copy of `original` for each of `recipients`.
fn create_tracer(original: &[u8], recipients: impl Iterator<Item = String>) -> Tracer {
    let (key, original_hash) = (create_test_key(1), ModuleHash::of(original));
    let issue_receipt = |recipient: String| {
        Receipt::issue(&key, &key.sign(&create_message(&recipient)), original_hash, ModuleHash::of(b"")).to_json()
    };
    let ledger: String = recipients.map(issue_receipt).collect();
    Tracer::new(Ledger::read(ledger.as_bytes()).unwrap(), &[key.public_key()]).unwrap()
}

/// Returns each matching recipient with its evidence in bits.
fn trace_recipients(suspect: &[u8], tracer: &Tracer) -> Vec<(String, f64)> {
    let trace = Examiner::default().trace(InputFile::new("suspect", suspect), tracer).unwrap();
    trace.matches().map(|(_, matched)| (matched.message.as_str().into(), matched.evidence_bits)).collect()
}

#[test]
fn the_false_positive_rate_respects_markovs_inequality() {
    for null_case in NullHypothesis::ALL {
        let (trial_count, positive_counts) = false_positives::count_false_positives(null_case, 4000);
        assert!(positive_counts[0] > 0, "{null_case:?}: no trial reached 0 bits, so the test is vacuous");
        assert!(
            (0..=MAX_THRESHOLD_BITS).all(|bits| false_positives::is_within_bound(
                bits,
                positive_counts[bits],
                trial_count
            )),
            "{null_case:?}: {positive_counts:?}"
        );
    }
}

#[test]
fn similar_messages_have_uncorrelated_signature_and_payload_bits() {
    let (key, class) = (create_test_key(1), PayloadClass::find_smallest(64, PayloadWidth::Wide).unwrap());
    let layout = Layout::new(&key.layout_key());
    let [first, second] =
        ["1", "2"].map(|suffix| MarkPattern::new(&key.sign(&create_message(&("a".repeat(63) + suffix))), &key, class));
    for role in [SiteRole::Payload, SiteRole::Signature] {
        let sites = generate_sites(20_000).filter(|site| layout.keyed_bits(site.id).role(site.channel) == role);
        assert!(is_unbiased(sites.map(|site| first.target_bit(&site) == second.target_bit(&site))), "{role:?}");
    }
}

#[test]
fn ranks_are_uncorrelated_with_the_signature_stream_and_between_keys() {
    let [layout, other_layout] = [1, 2].map(|seed| Layout::new(&create_test_key(seed).layout_key()));
    let is_below = |layout: &Layout, site: &Site, cutoff| layout.rank(site).priority_bucket(site, 1) < Some(cutoff);
    let stream = SignatureStream::new(&create_test_key(1).sign(&create_message("customer")));
    let selected_sites = generate_sites(20_000).filter(|site| is_below(&layout, site, 48));
    assert!(is_unbiased(selected_sites.map(|site| stream.bit(site.id))));
    assert!(is_unbiased(
        generate_sites(5000).map(|site| is_below(&layout, &site, 52) == is_below(&other_layout, &site, 52))
    ));
}

#[test]
fn duplicating_sites_that_agree_by_chance_adds_no_evidence() {
    let mark = create_test_key(1).sign(&create_message("customer"));
    let stream = SignatureStream::new(&mark);
    let agreeing_sites: Vec<Site> = generate_sites(40).map(|site| Site { bit: stream.bit(site.id), ..site }).collect();
    let [single_bits, duplicated_bits] = [1, 8].map(|occurrence_count| {
        let site_table = SiteTable::new(&vec![&agreeing_sites[..]; occurrence_count]);
        KeyedObservations::new(&site_table, &create_test_key(1).layout_key()).verify(&mark).fit.log2_e_value
    });
    assert!(single_bits > 10.0, "{single_bits}");
    assert_eq!(duplicated_bits, single_bits);
}

#[test]
fn tracing_and_extraction_apply_their_bonferroni_corrections() {
    let marked = embed_message(&read_sample(), 1, "user-7");
    let tracer = create_tracer(&read_sample(), (0..1024).map(|index| format!("user-{index}")));
    let [(ref recipient, traced_bits)] = trace_recipients(&marked.module, &tracer)[..] else {
        panic!("expected exactly one match")
    };
    assert_eq!(recipient, "user-7");
    let extracted_bits = Suspect::read(&marked.module).unwrap().extract(&create_test_key(1)).evidence_bits;
    let corrections = [traced_bits, extracted_bits].map(|bits| (marked.detection.evidence_bits - bits).round());
    assert_eq!(corrections, [10.0, 2.0]);
}

#[test]
fn a_collusion_is_traced_only_to_colluders() {
    let sqlite = read_corpus_module("sqlite");
    let tracer = create_tracer(&sqlite, (0..1000).map(|index| format!("user-{index:03}")));
    let embedder = Embedder::new(&sqlite, &create_test_key(1), &EmbedOptions::default()).unwrap();
    let colluders = ["user-012", "user-345", "user-678"];
    let copies = colluders.map(|colluder| embedder.embed(&create_message(colluder)).unwrap().module);
    for seed in 0..5 {
        let matches = trace_recipients(&mix_functions(&copies.each_ref().map(Vec::as_slice), seed), &tracer);
        let recipients: HashSet<&str> = matches.iter().map(|(recipient, _)| recipient.as_str()).collect();
        assert!(!recipients.is_empty() && recipients.is_subset(&colluders.into()), "{recipients:?}");
    }
}

#[test]
fn the_prefilter_retains_every_mark_that_verification_finds() {
    let (mut borderline_counts, mut false_positive_rates) = ([0; LEDGER_SIZES.len()], Vec::new());
    for (name, has_payload, debug_mode) in
        [("png", true, DebugMode::Keep), ("lua", false, DebugMode::Traces), ("sqlite", false, DebugMode::Keep)]
    {
        let fixture = WeakMarkFixture::new(name, 1, has_payload, debug_mode);
        for (splicing, seed) in Splicing::ALL.into_iter().flat_map(|splicing| (0..10).map(move |seed| (splicing, seed)))
        {
            let is_optimized = name == "png"
                && seed == 0
                && matches!(splicing, Splicing::OneRange | Splicing::RandomFunctionsInOtherCopy);
            let outcome = fixture.run_detectors(&fixture.build_suspect(splicing, seed, is_optimized));
            for (ledger_index, borderline_count) in borderline_counts.iter_mut().enumerate() {
                let margin_bits = outcome.get_margin_bits(ledger_index);
                assert!(
                    margin_bits < 8.0 || outcome.passes_prefilter[ledger_index],
                    "{name}, {splicing:?} {seed}: {outcome:?}"
                );
                *borderline_count += usize::from((8.0..40.0).contains(&margin_bits));
            }
            false_positive_rates.push(outcome.absent_pass_rates[LEDGER_SIZES.len() - 1]);
        }
    }
    assert!(borderline_counts.iter().all(|&count| count >= 10), "{borderline_counts:?}");
    assert!(false_positive_rates.iter().sum::<f64>() < 0.02 * false_positive_rates.len() as f64);
}

#[test]
fn the_two_pass_prefilter_retains_a_weak_mark_beside_a_strong_one() {
    let key = create_test_key(1);
    let marks: Vec<Mark> =
        (0..100_000).into_par_iter().map(|index| key.sign(&create_message(&format!("u{index}")))).collect();
    let [large, small] = [("lua", "u99999"), ("mappings", "u7")]
        .map(|(name, text)| embed_message(&read_corpus_module(name), 1, text).module);
    let merged = run_wasm_merge(&large, &stress::drop_functions(&small, 0.3, 1).unwrap());
    let site_table = ModuleSites::new(&Module::parse(&merged).unwrap()).unwrap().build_site_table();
    let mut shortlist = KeyedObservations::new(&site_table, &key.layout_key()).prefilter(
        &marks,
        marks.len(),
        DETECTION_THRESHOLD_BITS,
        || false,
    );
    let suspect = Suspect::read(&merged).unwrap();
    shortlist.retain(|&index| suspect.verify(&marks[index]).correct_for(marks.len()).is_found());
    assert_eq!(shortlist, [7, 99_999]);
}

#[test]
fn a_mark_is_detected_after_merging_with_or_without_a_payload() {
    let (key, png, unmarked) = (create_test_key(1), read_corpus_module("png"), read_corpus_module("sqlite"));
    for payload in [true, false] {
        let options = EmbedOptions { payload, ..EmbedOptions::default() };
        let marked = Embedder::new(&png, &key, &options).unwrap().embed(&create_message("c1")).unwrap();
        let merged = run_wasm_merge(&marked.module, &unmarked);
        let suspect = Suspect::read(&merged).unwrap();
        let (merged_bits, unmerged_bits) = (suspect.verify(&marked.mark).evidence_bits, marked.detection.evidence_bits);
        assert!(merged_bits > 0.7 * unmerged_bits, "{merged_bits} of {unmerged_bits} bits");
        assert_eq!(suspect.extract(&key).message, payload.then(|| create_message("c1")));
        assert!(matches!(Embedder::new(&merged, &key, &options), Err(EmbedError::AlreadyMarked)));
    }
}

#[test]
fn a_copy_attack_transfers_the_mark_only_to_the_same_code() {
    let marked = embed_message(&read_corpus_module("lua"), 1, "customer");
    let verify_imitation = |name| {
        Suspect::read(&copy_site_bits(&read_corpus_module(name), &marked.module).unwrap().module)
            .unwrap()
            .verify(&marked.mark)
    };
    assert!(verify_imitation("lua").evidence_bits > 128.0);
    assert!(!verify_imitation("webp").is_found());
}
