//! Robustness to optimization and merging. Each minimum is about 80% of the evidence that the `survival` example
//! measures.

use wasmtint_core::record::ModuleHash;
use wasmtint_core::{Carrier, EmbedError, EmbedOptions, Embedder, Suspect, embed};
use wasmtint_engine::embed::randomize_sites;
use wasmtint_tests::{
    create_message, create_test_key, embed_message, measure_brotli_size, read_corpus_module, read_sample,
    run_wasm_merge, run_wasm_opt,
};

#[test]
fn after_wasm_opt_the_message_is_extracted_and_a_second_mark_is_rejected() {
    for (original, optimization_level, min_bits) in
        [(read_corpus_module("png"), "-Oz", 400.0), (read_sample(), "-O3", 260.0)]
    {
        let marked = embed_message(&original, 1, "customer");
        assert!(measure_brotli_size(&marked.module) <= measure_brotli_size(&original) + 1024);
        let optimized = run_wasm_opt(&marked.module, &[optimization_level]);
        let detection = Suspect::read(&optimized).unwrap().extract(&create_test_key(1));
        assert_eq!(detection.message, Some(create_message("customer")));
        assert!(detection.evidence_bits >= min_bits, "{detection:?}");
        let second_embedding =
            embed(&optimized, &create_test_key(1), &create_message("another"), &EmbedOptions::default());
        assert!(matches!(second_embedding, Err(EmbedError::AlreadyMarked)));
    }
}

#[test]
fn coloring_alone_verifies_after_wasm_opt() {
    let options = EmbedOptions { carriers: vec![Carrier::Coloring], ..EmbedOptions::default() };
    for (name, optimization_level, min_bits) in [("png", "-O3", 125.0), ("lua", "-Oz", 80.0)] {
        let marked =
            embed(&read_corpus_module(name), &create_test_key(1), &create_message("customer"), &options).unwrap();
        let detection =
            Suspect::read(&run_wasm_opt(&marked.module, &[optimization_level])).unwrap().verify(&marked.mark);
        assert!(detection.evidence_bits >= min_bits, "{name}: {detection:?}");
    }
}

#[test]
fn the_message_is_extracted_after_merging_into_a_module_forty_times_larger() {
    let marked = embed_message(&read_corpus_module("png"), 1, "customer");
    let detection = Suspect::read(&run_wasm_merge(&read_corpus_module("canvaskit"), &marked.module))
        .unwrap()
        .extract(&create_test_key(1));
    assert_eq!(detection.message, Some(create_message("customer")));
    assert!(detection.evidence_bits >= 400.0, "{detection:?}");
}

#[test]
fn randomizing_every_site_removes_the_mark() {
    let marked = embed_message(&read_corpus_module("lua"), 1, "customer");
    let randomized = randomize_sites(&marked.module, &Carrier::DEFAULT, 7).unwrap();
    assert!(!Suspect::read(&randomized.module).unwrap().verify(&marked.mark).is_found());
}

#[test]
fn copy_marks_of_a_small_module_verify_after_wasm_opt() {
    let (lz4, key) = (read_corpus_module("lz4"), create_test_key(1));
    let embedder = Embedder::new(&lz4, &key, &EmbedOptions::default()).unwrap();
    embedder.check_capacity().unwrap();
    for recipient in ["acme", "globex"] {
        let marked = embedder.embed_mark(&key.sign_copy(&create_message(recipient), ModuleHash::of(&lz4))).unwrap();
        let detection = Suspect::read(&run_wasm_opt(&marked.module, &["-O3"])).unwrap().verify(&marked.mark);
        assert!(detection.evidence_bits >= 75.0, "{detection:?}");
    }
}
