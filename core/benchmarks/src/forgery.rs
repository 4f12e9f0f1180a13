//! `forgery [MARKED_MODULE OTHER_MODULE]...` measures the evidence that a copy attack transfers: the attacker copies the
//! bit of each site of a marked copy to the site with the same ID in an unrelated module.

use wasmtint_core::Suspect;
use wasmtint_engine::align;
use wasmtint_engine::embed::copy_site_bits;
use wasmtint_tests::{embed_message, read_named_module};

const DEFAULT_PAIRS: [[&str; 2]; 4] = [["png", "resvg"], ["dprint", "resvg"], ["lua", "webp"], ["lua", "sqlite"]];

pub fn run(arguments: &[&str]) -> anyhow::Result<()> {
    println!("| Marked copy | Its evidence | Imitated in | Code that they share | Evidence gained |");
    println!("|---|--:|---|--:|--:|");
    for [marked_name, other_name] in crate::or_default(arguments, DEFAULT_PAIRS.as_flattened()).as_chunks().0 {
        let (original, other) = (read_named_module(marked_name), read_named_module(other_name));
        let measure_bits = |key_index| {
            let marked = embed_message(&original, key_index, "customer");
            let forged = copy_site_bits(&other, &marked.module).unwrap().module;
            (Suspect::read(&forged).unwrap().verify(&marked.mark).evidence_bits, marked.detection.evidence_bits)
        };
        let (forged_bits, marked_bits) = (1..=3).map(measure_bits).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let shared_percent = 100.0 * align::compare_modules(&original, &other)?.shared;
        println!("| {marked_name} | {marked_bits:.0} | {other_name} | {shared_percent:.1}% | {forged_bits:.0} |");
    }
    Ok(())
}
