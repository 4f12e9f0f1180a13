//! `alignment [MODULE...]` measures non-blind detection, which aligns the suspect with the original, and `compare`.

use anyhow::{Context, Result};
use wasmtint_core::examine::{Claim, Examiner, InputFile, compare};
use wasmtint_core::record::ModuleHash;
use wasmtint_core::{Carrier, EmbedOptions, Embedder};
use wasmtint_engine::embed::randomize_sites;
use wasmtint_tests::{
    create_message, create_test_key, read_corpus_module, read_named_module, run_wasm_merge, run_wasm_opt,
};

const DEFAULT_MODULES: [&str; 4] = ["mappings", "png", "lua", "webp"];
/// The module that copies are merged into.
const HOST: &str = "sqlite";

fn measure_shared_code(original: &[u8], suspect: &[u8]) -> Result<f64> {
    Ok(compare(InputFile::new("original", original), InputFile::new("suspect", suspect), Vec::new())?.comparison.shared)
}

pub fn run(arguments: &[&str]) -> Result<()> {
    let names = crate::or_default(arguments, &DEFAULT_MODULES);
    let (key, host) = (create_test_key(1), read_corpus_module(HOST));
    println!("| Module | Marked | -O3 | -O3, merged | Shared after -O3 | Redrawn | Most with another program |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for &name in names {
        let original = read_named_module(name);
        let mark = key.sign_copy(&create_message("customer"), ModuleHash::of(&original));
        let marked = Embedder::new(&original, &key, &EmbedOptions::default())?.embed_mark(&mark)?.module;
        let examiner = Examiner::default().with_original(name, original.clone())?;
        let claim = Claim::from_message(&key, mark.message());
        let format_cell = |suspect: &[u8]| -> Result<String> {
            let finding = examiner.verify(InputFile::new("suspect", suspect), &claim)?;
            let blind_bits = finding.evidence_bits_without_original.context("the original was not used")?;
            Ok(format!("{} → {}", blind_bits.floor(), finding.detection.evidence_bits.floor()))
        };
        let optimized = run_wasm_opt(&marked, &["-O3"]);
        let cells = [format_cell(&marked)?, format_cell(&optimized)?, format_cell(&run_wasm_merge(&host, &optimized))?]
            .join(" | ");
        let randomized = measure_shared_code(&original, &randomize_sites(&marked, &Carrier::DEFAULT, 1)?.module)?;
        let others = names.iter().copied().chain([HOST, "resvg"]).filter(|other| *other != name);
        let others = others.map(|other| Ok((measure_shared_code(&original, &read_named_module(other))?, other)));
        let (max_shared, other) =
            others.collect::<Result<Vec<_>>>()?.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!(
            "| {name} | {cells} | {:.3} | {randomized:.3} | {max_shared:.3}, {other} |",
            measure_shared_code(&original, &optimized)?
        );
    }
    Ok(())
}
