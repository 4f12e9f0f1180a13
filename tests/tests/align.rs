//! Non-blind detection by alignment with the original, and the measurement of shared code by `compare`.

use std::sync::LazyLock;

use arbitrary::Unstructured;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasmtint_core::examine::{self, Claim, Comparison, ExamineError, Examiner, Finding, InputFile, Tracer};
use wasmtint_core::record::{Ledger, ModuleHash, Receipt};
use wasmtint_core::stress::{self, Transformation};
use wasmtint_core::{Carrier, EmbedOptions, Embedder, Mark, MarkedModule, Suspect, embed};
use wasmtint_engine::embed::randomize_sites;
use wasmtint_engine::graph::WebEdge;
use wasmtint_tests::false_positives::{MAX_THRESHOLD_BITS, is_within_bound};
use wasmtint_tests::{
    create_message, create_test_key, embed_message, extreme_modules, mix_functions, read_corpus_module, run_wasm_merge,
    run_wasm_opt,
};

static ORIGINAL: LazyLock<Vec<u8>> = LazyLock::new(|| read_corpus_module("mappings"));
static MARKED: LazyLock<MarkedModule> = LazyLock::new(|| embed_message(&ORIGINAL, 1, "customer"));
static OPTIMIZED: LazyLock<Vec<u8>> = LazyLock::new(|| run_wasm_opt(&MARKED.module, &["-O3"]));

fn create_examiner(original: &[u8]) -> Examiner {
    Examiner::default().with_original("original", original.into()).unwrap()
}

fn issue_receipt(mark: &Mark, original: &[u8]) -> Receipt {
    Receipt::issue(&create_test_key(1), mark, ModuleHash::of(original), ModuleHash::of(b""))
}

fn verify_with_original(original: &[u8], suspect: &[u8], mark: &Mark) -> Finding {
    let claim = Claim::from_receipt(issue_receipt(mark, original), &create_test_key(1).public_key()).unwrap();
    create_examiner(original).with_edges().verify(InputFile::new("suspect", suspect), &claim).unwrap()
}

/// Returns each matching recipient with its evidence in bits.
fn trace_with_original(original: &[u8], suspect: &[u8], marks: &[Mark]) -> Vec<(String, f64)> {
    let ledger: String = marks.iter().map(|mark| issue_receipt(mark, original).to_json()).collect();
    let tracer = Tracer::new(Ledger::read(ledger.as_bytes()).unwrap(), &[create_test_key(1).public_key()]).unwrap();
    let trace = create_examiner(original).trace(InputFile::new("suspect", suspect), &tracer).unwrap();
    trace.matches().map(|(_, matched)| (matched.message.as_str().into(), matched.evidence_bits)).collect()
}

/// Returns the evidence for `MARKED` in bits, with and without the original.
fn measure_evidence(original: &[u8], suspect: &[u8]) -> (f64, f64) {
    let finding = verify_with_original(original, suspect, &MARKED.mark);
    (finding.detection.evidence_bits, finding.evidence_bits_without_original.unwrap())
}

fn compare_bytes(original: &[u8], suspect: &[u8], excluded: &[&[u8]]) -> Result<Comparison, ExamineError> {
    let excluded = excluded.iter().map(|module| InputFile::new("excluded", module)).collect();
    Ok(examine::compare(InputFile::new("original", original), InputFile::new("suspect", suspect), excluded)?.comparison)
}

fn measure_shared_fraction(original: &[u8], suspect: &[u8]) -> f64 {
    compare_bytes(original, suspect, &[]).unwrap().shared
}

#[test]
fn alignment_increases_the_evidence() {
    let shuffled = Transformation::ShuffleFunctions.apply(&MARKED.module, 1).unwrap();
    for suspect in [&MARKED.module, &OPTIMIZED, &shuffled] {
        let (aligned_bits, blind_bits) = measure_evidence(&ORIGINAL, suspect);
        assert_eq!(blind_bits, Suspect::read(suspect).unwrap().verify(&MARKED.mark).evidence_bits);
        assert!(
            aligned_bits > 1.1 * blind_bits && blind_bits > 32.0,
            "{aligned_bits} bits aligned, {blind_bits} blind"
        );
    }
}

#[test]
fn an_unrelated_original_costs_one_bit() {
    let (aligned_bits, blind_bits) = measure_evidence(&read_corpus_module("rabin"), &MARKED.module);
    assert!((0.99..1.11).contains(&(blind_bits - aligned_bits)), "{aligned_bits} bits aligned, {blind_bits} blind");
}

#[test]
fn merging_with_unmarked_code_preserves_most_evidence() {
    let merged = run_wasm_opt(&run_wasm_merge(&read_corpus_module("png"), &MARKED.module), &["-O3"]);
    assert!(measure_evidence(&ORIGINAL, &merged).0 >= 0.8 * measure_evidence(&ORIGINAL, &OPTIMIZED).0);
    let extract = |key| {
        create_examiner(&ORIGINAL).extract(InputFile::new("merged", &merged), &create_test_key(key)).unwrap().detection
    };
    assert_eq!([extract(1).message, extract(2).message], [Some(create_message("customer")), None]);
    assert!(measure_shared_fraction(&ORIGINAL, &merged) >= 0.85);
}

#[test]
fn a_small_part_of_a_large_original_is_found() {
    let large_original = run_wasm_merge(&read_corpus_module("sqlite"), &ORIGINAL);
    let (aligned_bits, blind_bits) = measure_evidence(&large_original, &OPTIMIZED);
    assert!(
        aligned_bits > 1.1 * blind_bits && aligned_bits > 0.8 * measure_evidence(&ORIGINAL, &OPTIMIZED).0,
        "{aligned_bits} bits aligned, {blind_bits} blind"
    );
}

#[test]
fn trace_applies_the_bonferroni_correction_for_the_ledger() {
    let marks =
        ["other", "customer", "customer2", "Customer"].map(|text| create_test_key(1).sign(&create_message(text)));
    let [(ref recipient, bits)] = trace_with_original(&ORIGINAL, &OPTIMIZED, &marks)[..] else {
        panic!("expected exactly one match")
    };
    let verified_bits = measure_evidence(&ORIGINAL, &OPTIMIZED).0;
    assert_eq!(recipient, "customer");
    assert!((verified_bits - 2.0 - bits).abs() < 0.11, "{bits} bits traced, {verified_bits} verified");
}

#[test]
fn a_mix_of_two_copies_is_traced_to_both_recipients() {
    let (original, names) = (read_corpus_module("png"), ["first", "second", "third"]);
    let copies = names.map(|name| embed_message(&original, 1, name));
    let mixed = mix_functions(&[&copies[0].module, &copies[2].module], 1);
    let mut recipients: Vec<_> = trace_with_original(&original, &mixed, &copies.map(|copy| copy.mark))
        .into_iter()
        .map(|(recipient, _)| recipient)
        .collect();
    recipients.sort_unstable();
    assert_eq!(recipients, ["first", "third"]);
}

#[test]
fn export_and_function_order_sites_are_aligned() {
    let (original, carriers) = (read_corpus_module("lua"), [Carrier::Exports, Carrier::Functions]);
    let options =
        EmbedOptions { carriers: Carrier::ALL.into(), max_growth_percent: Some(10.0), ..EmbedOptions::default() };
    let marked = embed(&original, &create_test_key(1), &create_message("customer"), &options).unwrap();
    let aligned = verify_with_original(&original, &marked.module, &marked.mark).detection;
    assert!(aligned.evidence_bits > marked.detection.evidence_bits);
    for carrier in carriers {
        let [aligned_bits, blind_bits] =
            [&aligned, &marked.detection].map(|detection| detection.carriers[&carrier].evidence_bits);
        assert!(
            blind_bits > 10.0 && aligned_bits >= 0.8 * blind_bits,
            "{carrier}: {aligned_bits} bits aligned, {blind_bits} blind"
        );
    }
}

#[test]
fn extreme_functions_match_themselves_and_not_real_code() {
    for ((name, module), (_, shorter)) in
        extreme_modules::generate_all(60_000).into_iter().zip(extreme_modules::generate_all(55_000))
    {
        let randomized = randomize_sites(&module, &Carrier::DEFAULT, 1).unwrap().module;
        assert_eq!(measure_shared_fraction(&module, &randomized), 1.0, "{name}");
        assert!(measure_shared_fraction(&shorter, &randomized) > 0.85, "{name}");
        assert_eq!(
            measure_shared_fraction(&module, &ORIGINAL) + measure_shared_fraction(&ORIGINAL, &module),
            0.0,
            "{name}"
        );
    }
}

#[test]
fn generated_modules_match_their_randomized_copies() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let mut previous_module = ORIGINAL.clone();
    for seed in 0..150 {
        let mut entropy = vec![0; 6000];
        rng.fill_bytes(&mut entropy);
        let config = wasm_smith::Config { min_types: 1, min_funcs: 3, max_imports: 1, ..Default::default() };
        let module = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy)).unwrap().to_bytes();
        let randomized = randomize_sites(&module, &Carrier::DEFAULT, seed).unwrap();
        assert_eq!(
            compare_bytes(&module, &randomized.module, &[]).unwrap().functions.len(),
            randomized.function_count,
            "seed {seed}"
        );
        assert!(!verify_with_original(&module, &previous_module, &MARKED.mark).detection.is_found());
        previous_module = module;
    }
}

#[test]
fn comparison_is_independent_of_the_thread_count() {
    let (original, suspect) = (read_corpus_module("png"), read_corpus_module("dprint"));
    let [sequential, parallel] = [1, 5].map(|thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| compare_bytes(&original, &suspect, &[]).unwrap())
    });
    assert!(sequential == parallel && !sequential.functions.is_empty());
}

#[test]
fn the_false_positive_rate_with_alignment_respects_markovs_inequality() {
    const TRIAL_COUNT: usize = 400;
    let examiner = create_examiner(&ORIGINAL);
    let verify_message = |suspect: &[u8], key_seed: u8, text: &str| {
        let claim = Claim::from_message(&create_test_key(key_seed), &create_message(text));
        examiner.verify(InputFile::new("suspect", suspect), &claim).unwrap().detection
    };
    assert!(verify_message(&OPTIMIZED, 1, "customer").is_found(), "the positive control failed");
    // The last suspect has a mark with the same layout key, for a different message.
    for suspect in [&ORIGINAL, &run_wasm_opt(&ORIGINAL, &["-O3"]), &OPTIMIZED] {
        let run_trial = |trial: usize| {
            let key_seed = if trial.is_multiple_of(2) { 1 } else { (trial / 2) as u8 };
            verify_message(suspect, key_seed, &format!("customer{trial}")).evidence_bits
        };
        let samples: Vec<f64> = (0..TRIAL_COUNT).map(run_trial).collect();
        for threshold in 1..=MAX_THRESHOLD_BITS {
            let positive_count = samples.iter().filter(|&&bits| bits >= threshold as f64).count();
            assert!(
                is_within_bound(threshold, positive_count, TRIAL_COUNT),
                "{positive_count} of {TRIAL_COUNT} trials reach {threshold} bits"
            );
        }
    }
}

#[test]
fn recovered_constraint_edges_are_mostly_those_that_embedding_added() {
    let embedder = Embedder::new(&ORIGINAL, &create_test_key(1), &EmbedOptions::default()).unwrap();
    let edges = verify_with_original(&ORIGINAL, &OPTIMIZED, &MARKED.mark).constraint_edges.unwrap();
    let mut true_positive_count = 0;
    for function_edges in edges.chunk_by(|left, right| left.function == right.function) {
        let graph = embedder.build_graph(function_edges[0].function, &MARKED).unwrap();
        let find_edge =
            |[source, target]: [u32; 2]| graph.find_edge(source.into(), target.into()).map(|edge| graph[edge]);
        true_positive_count +=
            function_edges.iter().filter(|edge| find_edge(edge.webs) == Some(WebEdge::Constraint)).count();
    }
    assert!(
        true_positive_count >= 20 && 2 * true_positive_count > edges.len(),
        "{true_positive_count} of {}",
        edges.len()
    );
    assert_eq!(
        verify_with_original(&ORIGINAL, &OPTIMIZED, &create_test_key(1).sign(&create_message("other")))
            .constraint_edges
            .unwrap(),
        []
    );
}

#[test]
fn compare_finds_copies_and_not_other_programs() {
    assert_eq!(measure_shared_fraction(&ORIGINAL, &MARKED.module), 1.0);
    assert_eq!(
        measure_shared_fraction(&ORIGINAL, &randomize_sites(&MARKED.module, &Carrier::DEFAULT, 1).unwrap().module),
        1.0
    );
    assert!(measure_shared_fraction(&ORIGINAL, &OPTIMIZED) >= 0.95);
    assert!(measure_shared_fraction(&ORIGINAL, &read_corpus_module("lua")) <= 0.02);
    let fraction = measure_shared_fraction(
        &read_corpus_module("lua"),
        &stress::drop_functions(&read_corpus_module("lua"), 0.5, 1).unwrap(),
    );
    assert!((0.35..0.65).contains(&fraction), "{fraction}");
}

/// Generates a function whose constants are unique to `seed`.
fn generate_function(name: &str, seed: u32, callees: &[&str]) -> String {
    let generate_statements = |index: u32| {
        let (offset, factor) = (4 * (100 * seed + index), 1000 * seed + 2 * index + 3);
        format!(
            "(local.set 1 (i32.load offset={offset} (local.get 0)))
                 (i32.store offset={offset} (local.get 1) (i32.mul (local.get 1) (i32.const {factor})))"
        )
    };
    let calls: String = callees.iter().map(|callee| format!("(call ${callee} (local.get 0))")).collect();
    format!("(func ${name} (param i32) (local i32) {} {calls})", (0..12).map(generate_statements).collect::<String>())
}

fn assemble_module(functions: &[String]) -> Vec<u8> {
    wat::parse_str(format!(r#"(module (memory 1) {} (export "run" (func 0)))"#, functions.concat())).unwrap()
}

#[test]
fn compare_matches_inlined_functions_and_reports_their_names() {
    let original = assemble_module(&[
        generate_function("main", 1, &["a", "b", "a"]),
        generate_function("a", 2, &[]),
        generate_function("b", 3, &[]),
    ]);
    let inlined = run_wasm_opt(&original, &["--always-inline-max-function-size=1000", "-O3"]);
    let comparison = compare_bytes(&original, &inlined, &[]).unwrap();
    let mut names: Vec<_> =
        comparison.functions.iter().map(|matched| matched.original.name.as_deref().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["a", "b", "main"]);
    assert!(comparison.functions.iter().all(|matched| matched.suspect.index == 0));
}

#[test]
fn compare_matches_an_unoptimized_build_with_its_optimized_form() {
    // Flattening passes every value through a local, as in a debug build.
    let unoptimized = run_wasm_opt(&ORIGINAL, &["--flatten"]);
    let fraction = measure_shared_fraction(&unoptimized, &OPTIMIZED);
    assert!(fraction >= 0.85, "{fraction}");
}

#[test]
fn compare_excludes_the_functions_of_a_third_module() {
    let [library, application, other] = [1, 2, 3].map(|seed| generate_function(&format!("f{seed}"), seed, &[]));
    let library_module = assemble_module(std::slice::from_ref(&library));
    let (original, unrelated) = (assemble_module(&[application, library.clone()]), assemble_module(&[library, other]));
    assert!((0.45..0.55).contains(&measure_shared_fraction(&original, &unrelated)));
    let comparison = compare_bytes(&original, &unrelated, &[&library_module]).unwrap();
    assert_eq!((comparison.shared, comparison.compared_functions, comparison.excluded_functions), (0.0, 1, 1));
    assert_eq!(compare_bytes(&original, &original, &[&library_module]).unwrap().shared, 1.0);
    assert_eq!(compare_bytes(&library_module, &original, &[&library_module]).unwrap().compared_bytes, 0);
}

#[test]
fn errors_identify_the_invalid_input() {
    fn get_unreadable_path(error: ExamineError) -> String {
        let ExamineError::Unreadable { path, .. } = error else { panic!("expected Unreadable, but got {error:?}") };
        path
    }
    let valid = wat::parse_str("(module)").unwrap();
    let invalid = wat::parse_str("(module (func (result i32)))").unwrap();
    let errors = [
        compare_bytes(&invalid, &valid, &[]).unwrap_err(),
        compare_bytes(&valid, &invalid, &[]).unwrap_err(),
        compare_bytes(&valid, &valid, &[&valid, b"text"]).unwrap_err(),
        create_examiner(&invalid).extract(InputFile::new("suspect", &valid), &create_test_key(1)).unwrap_err(),
    ];
    assert_eq!(errors.map(get_unreadable_path), ["original", "suspect", "excluded", "original"]);
}

#[test]
fn an_empty_module_shares_no_code() {
    let empty = wat::parse_str("(module)").unwrap();
    assert_eq!([measure_shared_fraction(&empty, &ORIGINAL), measure_shared_fraction(&ORIGINAL, &empty)], [0.0; 2]);
}
