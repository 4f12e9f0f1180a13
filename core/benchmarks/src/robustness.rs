//! `robustness [MODULE...]` measures the evidence of a copy mark after standard tools, and its compressed size overhead.
//!
//! With arguments, it prints only the first of its two tables.

use anyhow::Result;
use rayon::prelude::*;
use wasmtint_core::record::ModuleHash;
use wasmtint_core::stress::{self, Transformation};
use wasmtint_core::{Carrier, EmbedOptions, Embedder, MarkedModule, Suspect};
use wasmtint_engine::module::Module;
use wasmtint_tests::{
    create_message, create_test_key, measure_brotli_size, read_corpus_module, read_named_module, run_wasm_merge,
    run_wasm_opt,
};

const DEFAULT_MODULES: [&str; 9] =
    ["lz4", "mappings", "png", "gofmt", "lua", "dart", "dart, stripped", "sqlite", "resvg"];
const SECOND_TABLE_MODULES: [&str; 2] = ["mappings", "png"];
const RECIPIENT_COUNT: usize = 10;
/// Below this code size, every recipient's copy is optimized. Above it, only the weakest copy is.
const SMALL_CODE_BYTES: usize = 50_000;

/// The heading and the `wasm-opt` arguments of each column of the second table.
const PASSES: [(&str, &str); 6] = [
    ("-O1", "-O1"),
    ("-Oz", "-Oz"),
    ("reordered", "--reorder-functions --reorder-locals"),
    ("SSA", "--ssa --coalesce-locals --reorder-locals --vacuum"),
    ("flattened", "--flatten --rereloop -Oz -Oz"),
    ("asyncify", "--asyncify -O2"),
];

fn load_original(name: &str) -> Result<Vec<u8>> {
    Ok(match name.strip_suffix(", stripped") {
        Some(name) => Transformation::Strip.apply(&read_named_module(name), 0)?,
        None => read_named_module(name),
    })
}

/// The copies for all recipients, weakest first.
fn embed_copies(original: &[u8]) -> Result<Vec<MarkedModule>> {
    let (key, release) = (create_test_key(1), ModuleHash::of(original));
    let embedder = Embedder::new(original, &key, &EmbedOptions::default())?;
    let embed_copy =
        |index| embedder.embed_mark(&key.sign_copy(&create_message(&format!("customer-{index}")), release));
    let mut copies = (0..RECIPIENT_COUNT).map(embed_copy).collect::<Result<Vec<_>, _>>()?;
    copies.sort_by(|a, b| a.detection.evidence_bits.total_cmp(&b.detection.evidence_bits));
    Ok(copies)
}

fn measure_bits(suspect: &[u8], copy: &MarkedModule) -> Result<usize> {
    Ok(Suspect::read(suspect)?.verify(&copy.mark).evidence_bits as usize)
}

fn format_main_row(name: &str) -> Result<String> {
    let original = load_original(name)?;
    let (copies, code_bytes) = (embed_copies(&original)?, Module::parse(&original)?.code_bytes());
    let weakest = &copies[0];
    let arguments: &[&str] = if name.contains("dart") { &["--enable-gc", "-O3"] } else { &["-O3"] };
    let optimized = copies.iter().take(if code_bytes < SMALL_CODE_BYTES { RECIPIENT_COUNT } else { 1 });
    let optimized =
        optimized.map(|copy| measure_bits(&run_wasm_opt(&copy.module, arguments), copy)).collect::<Result<Vec<_>>>()?;
    let original_size = measure_brotli_size(&original) as f64;
    let growth = measure_brotli_size(&weakest.module) as f64 - original_size;
    Ok(format!(
        "| {name} | {} | {} | {} | {} | {} | {} | {growth} B, {:.2}% |",
        code_bytes / 1000,
        weakest.detection.evidence_bits as usize,
        weakest.detection.carriers[&Carrier::Coloring].evidence_bits as usize,
        optimized.into_iter().min().unwrap_or(0),
        measure_bits(&stress::drop_functions(&weakest.module, 0.9, 1)?, weakest)?,
        measure_bits(&Transformation::MarkedAgain.apply(&weakest.module, 1)?, weakest)?,
        100.0 * growth / original_size,
    ))
}

fn format_passes_row(name: &str) -> Result<String> {
    let weakest = embed_copies(&load_original(name)?)?.swap_remove(0);
    let optimized = PASSES.map(|(_, passes)| run_wasm_opt(&weakest.module, &passes.split(' ').collect::<Vec<_>>()));
    let others =
        [stress::mutate(&weakest.module, 1000, 1)?, run_wasm_merge(&read_corpus_module("resvg"), &weakest.module)];
    let cells = optimized.iter().chain(&others).map(|suspect| Ok(measure_bits(suspect, &weakest)?.to_string()));
    Ok(format!("| {name} | {} |", cells.collect::<Result<Vec<_>>>()?.join(" | ")))
}

fn print_table(columns: &[&str], names: &[&str], format_row: fn(&str) -> Result<String>) -> Result<()> {
    let rows = names.par_iter().map(|name| format_row(name)).collect::<Result<Vec<_>>>()?;
    println!("| Module | {} |\n|---|{}\n{}\n", columns.join(" | "), "--:|".repeat(columns.len()), rows.join("\n"));
    Ok(())
}

pub fn run(arguments: &[&str]) -> Result<()> {
    let columns =
        ["Code, KB", "As marked", "Colouring's part", "-O3", "9 in 10 dropped", "Marked again", "Brotli growth"];
    print_table(&columns, crate::or_default(arguments, &DEFAULT_MODULES), format_main_row)?;
    if arguments.is_empty() {
        let columns: Vec<&str> = PASSES.iter().map(|pass| pass.0).chain(["mutated", "merged into resvg"]).collect();
        print_table(&columns, &SECOND_TABLE_MODULES, format_passes_row)?;
    }
    Ok(())
}
