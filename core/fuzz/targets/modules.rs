//! Fuzzes everything that parses a module or a component, including its debug information.

#![no_main]

use wasmparser::Validator;
use wasmtint_core::classic::{self, Scheme};
use wasmtint_core::examine::{Claim, Examiner, InputFile};
use wasmtint_core::report::GraphExcerpt;
use wasmtint_core::{
    DebugMode, EmbedError, EmbedOptions, Message, SecretKey, Suspect, embed, measure_capacity, profile,
    read_external_debug_path,
};
use wasmtint_engine::graph::build_function_graph;
use wasmtint_engine::module::{FEATURES, Module};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let is_valid = |bytes: &[u8]| Validator::new_with_features(FEATURES).validate_all(bytes).is_ok();
    if let Ok((recovered, damage)) = Module::parse_with_recovery(bytes) {
        assert!(damage.is_valid() || !is_valid(bytes), "a valid module has damage: {damage}");
        assert!(recovered.functions.iter().all(|function| recovered.body(function).ends_with(&[0x0b])));
    }
    let Ok(module) = Module::parse(bytes) else { return };
    let (key, message) = (SecretKey::from_seed(&[1; 32]), Message::new("customer").unwrap());
    let mark = key.sign(&message);
    let suspect = Suspect::read(bytes);
    assert!(suspect.is_ok() || !is_valid(bytes), "a valid module was not read");
    if let Ok(suspect) = suspect {
        assert!(!suspect.verify(&mark).is_found() && !suspect.extract(&key).is_found());
    }
    let _ = measure_capacity(bytes);
    let _ = profile::instrument(bytes);
    if let Ok(marked) = classic::embed(bytes, Scheme::Qp, classic::seeded_bits(0)) {
        assert!(is_valid(&marked.module));
    }
    for function in module.functions.iter().take(2) {
        if let Ok(graph) = build_function_graph(bytes, function.wasm_index) {
            GraphExcerpt::split_graph(&graph).first().map(|part| part.to_svg("title"));
        }
    }

    // A module that names a debug file also serves as that file.
    let external_debug_info = read_external_debug_path(bytes).map(|_| bytes.to_vec());
    let debug = DebugMode::ALL[bytes.len() % 3];
    let options = EmbedOptions { debug, min_evidence: 0.0, payload: false, external_debug_info, ..Default::default() };
    match embed(bytes, &key, &message, &options) {
        Ok(marked) => {
            assert!(is_valid(bytes) && is_valid(&marked.module));
            assert_eq!(Suspect::read(&marked.module).unwrap().verify(&mark), marked.detection);
            let examiner = Examiner::default().with_report_data().with_original("original", bytes.to_vec()).unwrap();
            examiner.verify(InputFile::new("marked", &marked.module), &Claim::from_message(&key, &message)).unwrap();
        }
        Err(EmbedError::Debug(_)) => {}
        Err(error) => assert!(!is_valid(bytes), "a valid module was rejected: {error}"),
    }
});
