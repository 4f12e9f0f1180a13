//! Modules and messages that the embedder rejects, and the remedies that it suggests.

use std::mem::discriminant;

use wasmtint_core::remedy::{Action, Advice, Diagnostics};
use wasmtint_core::{EmbedError, EmbedOptions, Embedder, Message, Suspect, embed, measure_capacity};
use wasmtint_engine::embed::Acceptance;
use wasmtint_engine::module::ModuleError;
use wasmtint_tests::{create_message, create_test_key, embed_message, read_corpus_module, read_sample};

fn expect_embed_error(module: &[u8], text: &str, options: &EmbedOptions) -> EmbedError {
    embed(module, &create_test_key(1), &create_message(text), options).map(|marked| marked.detection).unwrap_err()
}

/// Returns `options` with the change that `action` suggests.
fn apply_action(action: &Action, options: &EmbedOptions) -> EmbedOptions {
    let options = options.clone();
    match action {
        Action::All(actions) => actions.iter().fold(options, |options, action| apply_action(action, &options)),
        Action::NoPayload => EmbedOptions { payload: false, ..options },
        Action::MinEvidence(bits) => EmbedOptions { min_evidence: *bits, ..options },
        Action::MaxGrowth(percent) => EmbedOptions { max_growth_percent: Some(*percent), ..options },
        Action::Debug(mode) => EmbedOptions { debug: mode.parse().unwrap(), ..options },
        other => panic!("the action {other:?} has no corresponding option"),
    }
}

#[test]
fn every_suggested_remedy_produces_a_detectable_mark() {
    let (lz4, key) = (read_corpus_module("lz4"), create_test_key(1));
    let with_build_id = [&lz4[..], b"\0\x0b\x08build_id\x01\x07"].concat();
    let defaults = EmbedOptions::default();
    for (module, text, options, expected_action) in [
        (&lz4, "a much longer customer's name", defaults.clone(), Action::NoPayload),
        (&lz4, "acme", EmbedOptions { min_evidence: 150.0, ..defaults.clone() }, Action::NoPayload),
        (&lz4, "acme", EmbedOptions { min_evidence: 900.0, ..defaults.clone() }, Action::MinEvidence(0.0)),
        (&lz4, "acme", EmbedOptions { max_growth_percent: Some(0.0), ..defaults.clone() }, Action::MaxGrowth(0.0)),
        (
            &with_build_id,
            "",
            EmbedOptions { min_evidence: 120.0, payload: false, ..defaults.clone() },
            Action::Debug(String::new()),
        ),
    ] {
        let remedies = expect_embed_error(module, text, &options).remedies();
        assert_eq!(discriminant(&remedies[0].action), discriminant(&expected_action), "{remedies:?}");
        // The test has no debug file to supply.
        let applicable: Vec<_> = remedies.iter().filter(|remedy| remedy.action != Action::DebugFile).collect();
        assert!(!applicable.is_empty(), "{remedies:?}");
        for remedy in applicable {
            let options = apply_action(&remedy.action, &options);
            let marked = embed(module, &key, &create_message(text), &options).unwrap();
            assert!(options.min_evidence >= 32.0 && marked.detection.is_found(), "{remedy:?}");
        }
    }
}

#[test]
fn a_module_without_sites_is_rejected_without_remedies() {
    let permissive_options = EmbedOptions { min_evidence: 0.0, payload: false, ..EmbedOptions::default() };
    for module in ["(module)", "(component)"].map(|text| wat::parse_str(text).unwrap()) {
        let error = expect_embed_error(&module, "customer", &EmbedOptions::default());
        assert!(matches!(error, EmbedError::InsufficientEvidence { .. }) && error.remedies().is_empty(), "{error}");
        let embedder = Embedder::new(&module, &create_test_key(1), &permissive_options).unwrap();
        let marked = embedder.embed(&create_message("customer")).unwrap();
        assert!(!marked.detection.is_found() && !marked.notes().is_empty());
        assert!(
            embedder.check_capacity().is_err()
                && embedder.embed_mark(&create_test_key(1).sign(&create_message("a"))).is_err()
        );
    }
}

#[test]
fn low_post_optimization_evidence_is_rejected_until_the_remedy_is_applied() {
    let (unoptimized, key) = (read_corpus_module("tree-sitter"), create_test_key(1));
    let error = Embedder::new(&unoptimized, &key, &EmbedOptions::default()).unwrap().check_capacity().unwrap_err();
    assert!(
        matches!(
            error,
            EmbedError::InsufficientEvidence { evidence_bits: 500.0.., post_optimization_bits: Some(..32.0), .. }
        ),
        "{error}"
    );
    let relaxed_options = apply_action(&error.remedies().last().unwrap().action, &EmbedOptions::default());
    assert!(
        Embedder::new(&unoptimized, &key, &relaxed_options).unwrap().check_capacity().unwrap().evidence_bits > 500.0
    );
}

#[test]
fn the_capacity_estimate_agrees_with_the_embedder() {
    let mut predictions = Vec::new();
    for name in ["rabin", "lz4", "mappings"] {
        let module = read_corpus_module(name);
        let capacity = measure_capacity(&module).unwrap();
        predictions.extend([capacity.takes_copies, capacity.takes_message]);
        for key in (11..15).map(create_test_key) {
            let embedder = Embedder::new(&module, &key, &EmbedOptions::default()).unwrap();
            let is_consistent = |prediction, is_accepted| {
                prediction == Acceptance::Borderline || (prediction == Acceptance::Yes) == is_accepted
            };
            assert!(is_consistent(capacity.takes_copies, embedder.check_capacity().is_ok()), "{name}");
            assert!(
                is_consistent(capacity.takes_message, embedder.embed(&create_message("customer")).is_ok()),
                "{name}"
            );
            let longest = create_message(&"Zq7-".repeat(64)[..capacity.message_bytes]);
            assert!(capacity.message_bytes == 0 || embedder.embed(&longest).is_ok(), "{name}");
        }
    }
    // `Borderline` agrees with any result, so both definite predictions must occur.
    assert!(predictions.contains(&Acceptance::Yes) && predictions.contains(&Acceptance::No), "{predictions:?}");
}

#[test]
fn the_error_for_a_long_message_reports_a_length_that_fits() {
    for module in [read_corpus_module("mappings"), read_corpus_module("lua"), read_sample()] {
        let error = expect_embed_error(&module, &"x".repeat(255), &EmbedOptions::default());
        let EmbedError::MessageTooLong { message_bytes: 255, max_message_bytes: max_length @ 8.., .. } = error else {
            panic!("{error}")
        };
        assert!(embed_message(&module, 1, &"x".repeat(max_length)).detection.is_found());
    }
    assert!(Message::new(&"é".repeat(128)).is_err());
}

#[test]
fn a_marked_module_is_rejected_only_for_the_same_key() {
    for payload in [true, false] {
        let options = EmbedOptions { payload, ..EmbedOptions::default() };
        let marked = embed(&read_sample(), &create_test_key(1), &create_message("first"), &options).unwrap();
        assert!(matches!(
            expect_embed_error(&marked.module, "second", &EmbedOptions::default()),
            EmbedError::AlreadyMarked
        ));
        assert!(embed_message(&marked.module, 2, "second").detection.is_found());
    }
}

#[test]
fn a_smaller_growth_budget_changes_fewer_bytes() {
    let sqlite = read_corpus_module("sqlite");
    let count_changed_bytes = |percent| {
        let options = EmbedOptions { max_growth_percent: Some(percent), ..EmbedOptions::default() };
        let marked = embed(&sqlite, &create_test_key(1), &create_message("customer"), &options).unwrap();
        marked.module.iter().zip(&sqlite).filter(|(new, old)| new != old).count()
    };
    assert!(2 * count_changed_bytes(0.2) < count_changed_bytes(2.0));
    let zero_budget = EmbedOptions { max_growth_percent: Some(0.0), ..EmbedOptions::default() };
    assert!(matches!(expect_embed_error(&sqlite, "customer", &zero_budget), EmbedError::InsufficientEvidence { .. }));
}

#[test]
fn each_kind_of_invalid_module_has_its_own_error() {
    let read_error = |bytes: &[u8]| Suspect::read(bytes).err().unwrap();
    assert!(matches!(read_error(b"GIF89a"), ModuleError::NotWasm));
    assert!(matches!(read_error(&read_sample()[..50_000]), ModuleError::Truncated(50_000)));
    assert!(matches!(
        read_error(&wat::parse_str("(module (func (result i32) i64.const 1))").unwrap()),
        ModuleError::Invalid(_)
    ));
}
