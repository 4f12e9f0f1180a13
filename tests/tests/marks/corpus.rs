//! Round trips of embedding and detection on the corpus, and determinism of the embedder.

use wasmparser::Validator;
use wasmtint_core::record::{ModuleHash, Receipt};
use wasmtint_core::{Carrier, EmbedOptions, Embedder, Suspect, embed};
use wasmtint_engine::module::{FEATURES, Module};
use wasmtint_tests::{
    create_message, create_test_key, embed_message, list_corpus_names, read_corpus_module, read_sample,
};

fn list_body_offsets(module: &[u8]) -> Vec<usize> {
    Module::parse(module).unwrap().functions.iter().map(|function| function.body.start).collect()
}

/// 95% of the evidence of version 0.1.0, or 80% of the current evidence where that version had much less.
#[rustfmt::skip]
const MIN_EVIDENCE_BITS: [(&str, f64); 15] = [
    ("lz4", 95.0), ("mappings", 220.0), ("png", 485.0), ("gofmt", 600.0), ("lua", 440.0), ("webp", 650.0),
    ("sqlite", 1160.0), ("shfmt", 925.0), ("dart", 280.0), ("dprint", 910.0), ("tree-sitter", 450.0), ("resvg", 925.0),
    ("canvaskit", 1675.0), ("esbuild", 1590.0), ("duckdb", 2280.0),
];

#[test]
fn marks_are_detected_only_with_the_correct_key_and_message() {
    let (key, expected_message) = (create_test_key(1), create_message("client-1"));
    assert_eq!(MIN_EVIDENCE_BITS.len() + 1, list_corpus_names().len(), "only rabin is too small");
    for (name, min_bits) in MIN_EVIDENCE_BITS {
        let original = read_corpus_module(name);
        let marked = embed_message(&original, 1, "client-1");
        assert_eq!(marked.module.len(), original.len(), "{name}");
        assert_eq!(list_body_offsets(&marked.module), list_body_offsets(&original), "{name}");
        Validator::new_with_features(FEATURES).validate_all(&marked.module).unwrap();

        let suspect = Suspect::read(&marked.module).unwrap();
        assert_eq!(suspect.verify(&key.sign(&expected_message)), marked.detection, "{name}");
        assert!(marked.detection.evidence_bits >= min_bits, "{name}: {}", marked.detection.evidence_bits);
        let receipt = Receipt::issue(&key, &marked.mark, ModuleHash::of(&original), ModuleHash::of(&marked.module));
        assert!(suspect.verify(&Receipt::parse(receipt.to_json().as_bytes()).unwrap().mark()).is_found(), "{name}");
        assert_eq!(suspect.extract(&key).message, Some(expected_message.clone()), "{name}");

        let unmarked = Suspect::read(&original).unwrap();
        let negatives = [
            unmarked.verify(&marked.mark),
            unmarked.extract(&key),
            suspect.verify(&create_test_key(2).sign(&expected_message)),
            suspect.extract(&create_test_key(2)),
            suspect.verify(&key.sign(&create_message("client-2"))),
        ];
        assert!(
            negatives.iter().all(|detection| !detection.is_found() && detection.message.is_none()),
            "{name}: {negatives:?}"
        );
    }
}

#[test]
fn messages_of_any_length_and_script_round_trip() {
    let resvg = read_corpus_module("resvg");
    let longest = "ü".repeat(127) + "!";
    for text in ["", "a", "12345", "nul\0 and\nnewline ", "顧客-42 😀", &"x".repeat(33), &"y".repeat(130), &longest]
    {
        let detection = Suspect::read(&embed_message(&resvg, 3, text).module).unwrap().extract(&create_test_key(3));
        assert_eq!(detection.message.as_ref().map(|message| message.as_str()), Some(text));
    }
}

#[test]
fn canonically_equivalent_messages_produce_the_same_copy() {
    assert_eq!(
        embed_message(&read_sample(), 1, "Zoe\u{308}").module,
        embed_message(&read_sample(), 1, "Zo\u{eb}").module
    );
}

#[test]
fn embedding_is_independent_of_the_thread_count() {
    let resvg = read_corpus_module("resvg");
    let mark_with_threads = |thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        let marked = pool.install(|| embed_message(&resvg, 1, "customer"));
        (marked.module, marked.detection)
    };
    assert!(mark_with_threads(1) == mark_with_threads(5));
}

#[test]
fn each_carrier_alone_yields_a_detectable_mark() {
    for carrier in Carrier::ALL {
        let module = read_corpus_module(match carrier {
            Carrier::References => "dart",
            Carrier::Exports => "duckdb",
            _ => "sqlite",
        });
        let options = EmbedOptions { carriers: vec![carrier], payload: false, ..EmbedOptions::default() };
        let marked = embed(&module, &create_test_key(1), &create_message("customer"), &options).unwrap();
        assert_eq!(marked.module.len(), module.len(), "{carrier}");
        let detection = Suspect::read(&marked.module).unwrap().verify(&marked.mark);
        for (other, evidence) in detection.carriers {
            assert_eq!(evidence.evidence_bits >= 32.0, other == carrier, "{other} in a mark on {carrier}");
        }
    }
}

#[test]
fn omitting_the_payload_increases_the_evidence_and_prevents_extraction() {
    let options = EmbedOptions { payload: false, ..EmbedOptions::default() };
    let marked = embed(&read_sample(), &create_test_key(1), &create_message(&"long ".repeat(50)), &options).unwrap();
    assert!(
        marked.detection.evidence_bits > 1.3 * embed_message(&read_sample(), 1, "customer").detection.evidence_bits
    );
    assert!(!Suspect::read(&marked.module).unwrap().extract(&create_test_key(1)).is_found());
}

#[test]
fn a_reused_embedder_produces_the_same_copies_as_a_new_one() {
    let (module, key) = (read_corpus_module("gofmt"), create_test_key(1));
    let embedder = Embedder::from_owned(module.clone(), &key, &EmbedOptions::default()).unwrap();
    for text in ["first", "second", "a third and longer one", "fourth"] {
        assert!(
            embedder.embed(&create_message(text)).unwrap().module == embed_message(&module, 1, text).module,
            "{text}"
        );
    }
}

#[test]
fn incremental_detection_in_the_embedder_equals_full_detection() {
    for name in ["lua", "dart"] {
        let (module, key) = (read_corpus_module(name), create_test_key(1));
        let embedder = Embedder::new(&module, &key, &EmbedOptions::default()).unwrap();
        for copy_index in 0..12 {
            let marked = embedder.embed_mark(&key.sign(&create_message(&copy_index.to_string()))).unwrap();
            assert_eq!(
                Suspect::read(&marked.module).unwrap().verify(&marked.mark),
                marked.detection,
                "{name} {copy_index}"
            );
        }
    }
}
