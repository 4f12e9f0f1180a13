//! `classic-schemes [CORPUS_NAME...]` compares the capacity, size and robustness of QP, QPS and QPI with wasmtint's.

use wasmtint_core::classic::{self, Scheme, seeded_bits};
use wasmtint_core::{EmbedOptions, Message, Suspect, embed};
use wasmtint_tests::{create_test_key, measure_brotli_size, read_corpus_module, run_wasm_opt};

const DEFAULT_MODULES: [&str; 2] = ["mappings", "png"];
const SEED: u64 = 1;

pub fn run(arguments: &[&str]) -> anyhow::Result<()> {
    println!("| Module | Scheme | Capacity | Added bytes | Added, brotli | Untouched | -O2 | -O3 |");
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    for name in crate::or_default(arguments, &DEFAULT_MODULES) {
        let original = read_corpus_module(name);
        let print_row = |scheme: &str,
                         capacity: usize,
                         added: isize,
                         unmarked: &[u8],
                         marked: &[u8],
                         score_suspect: &dyn Fn(&[u8]) -> String| {
            let compressed_growth = measure_brotli_size(marked) as isize - measure_brotli_size(unmarked) as isize;
            let scores = [
                score_suspect(marked),
                score_suspect(&run_wasm_opt(marked, &["-O2"])),
                score_suspect(&run_wasm_opt(marked, &["-O3"])),
            ];
            println!("| {name} | {scheme} | {capacity} | {added} | {compressed_growth} | {} |", scores.join(" | "));
        };

        // The classic schemes drop debug data, which must not count as a saving.
        let stripped = classic::embed(&original, Scheme::Qp, [])?.module;
        for scheme in Scheme::ALL {
            let marked = classic::embed(&original, scheme, seeded_bits(SEED))?;
            print_row(
                &scheme.to_string(),
                marked.bit_count,
                marked.added_bytes,
                &stripped,
                &marked.module,
                &|suspect| {
                    let score =
                        classic::score(suspect, &original, scheme, SEED).expect("wasm-opt writes valid modules");
                    format!("{:.1}%", 100.0 * score.accuracy)
                },
            );
        }
        match embed(&original, &create_test_key(1), &Message::new("customer")?, &EmbedOptions::default()) {
            Ok(marked) => {
                let (capacity, added) =
                    (marked.detection.evidence_bits, marked.module.len() as isize - original.len() as isize);
                print_row("wasmtint", capacity as usize, added, &original, &marked.module, &|suspect| {
                    let suspect = Suspect::read(suspect).expect("wasm-opt writes valid modules");
                    format!("{:.0} bits", suspect.verify(&marked.mark).evidence_bits.floor())
                });
            }
            Err(error) => {
                eprintln!("{name}: {error}");
                println!("| {name} | wasmtint | rejected | | | | | |");
            }
        }
    }
    Ok(())
}
