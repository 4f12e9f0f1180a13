//! `library-speed [MODULE...]` times the library on one thread, as multiples of wasmparser's validation time.

use std::hint::black_box;

use wasmparser::Validator;
use wasmtint_core::{EmbedOptions, Embedder, Suspect, embed};
use wasmtint_engine::module::FEATURES;
use wasmtint_tests::{create_message, create_test_key, list_corpus_names, read_named_module};

use crate::or_default;
use crate::timing::measure_cpu_seconds;

pub fn run(arguments: &[&str]) -> anyhow::Result<()> {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
    let (key, message) = (create_test_key(1), create_message("customer"));
    let options = EmbedOptions { min_evidence: 0.0, ..EmbedOptions::default() };
    println!(
        "| Module | Validation, ms | embed | next copy | verify | extract | extract, not found | Functions changed |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for name in or_default(arguments, &list_corpus_names()[1..]) {
        let original = read_named_module(name);
        let embedder = Embedder::new(&original, &key, &options)?;
        let marked = embedder.embed(&message)?;
        // The second copy fills the caches that later copies use.
        embedder.embed_mark(&marked.mark)?;
        let read_suspect = |module| Suspect::read(module).unwrap();
        let [validation_seconds, seconds @ ..] = measure_cpu_seconds([
            &|| drop(black_box(Validator::new_with_features(FEATURES).validate_all(&original))),
            &|| drop(black_box(embed(&original, &key, &message, &options))),
            &|| drop(black_box(embedder.embed_mark(&marked.mark))),
            &|| drop(black_box(read_suspect(&marked.module).verify(&marked.mark))),
            &|| drop(black_box(read_suspect(&marked.module).extract(&key))),
            &|| drop(black_box(read_suspect(&original).extract(&key))),
        ]);
        let ratios = seconds.map(|seconds| format!("{:.1}", seconds / validation_seconds)).join(" | ");
        let changed = format!("{} of {}", marked.changed_function_count, marked.function_count);
        println!("| {name} | {:.1} | {ratios} | {changed} |", validation_seconds * 1e3);
    }
    Ok(())
}
