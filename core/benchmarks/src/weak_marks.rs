//! `weak-marks [SUSPECT_COUNT] [CORPUS_NAME...]` measures the false-negative rate of the detector's approximations on
//! marks near the threshold.
//!
//! `SUSPECT_COUNT` applies to each combination of module, mark type and splicing method. For a small module, the first
//! suspect of each combination is also optimized.

use std::ops::Range;

use rayon::prelude::*;
use wasmtint_core::DebugMode;
use wasmtint_tests::read_corpus_module;
use wasmtint_tests::weak_marks::{LEDGER_SIZES, Splicing, TrialResult, WeakMarkFixture};

/// The evidence at which `embed` rejects a module as already marked.
const ALREADY_MARKED_BITS: f64 = 14.0;
const MAX_OPTIMIZED_BYTES: usize = 200_000;

struct Trial {
    has_payload: bool,
    splicing: Splicing,
    result: TrialResult,
}

pub fn run(arguments: &[&str]) -> anyhow::Result<()> {
    let suspect_count: u64 = arguments.first().map_or(Ok(16), |count| count.parse())?;
    let names = crate::or_default(arguments.get(1..).unwrap_or_default(), &["png", "lua", "sqlite"]);
    let mut trials: Vec<Trial> = Vec::new();
    for (name, key_index) in names.iter().zip(1..) {
        let is_small = read_corpus_module(name).len() <= MAX_OPTIMIZED_BYTES;
        for (has_payload, debug) in [(false, DebugMode::Keep), (false, DebugMode::Traces), (true, DebugMode::Keep)] {
            let fixture = WeakMarkFixture::new(name, key_index, has_payload, debug);
            for splicing in Splicing::ALL {
                trials.par_extend((0..suspect_count).into_par_iter().map(|seed| {
                    let suspect = fixture.build_suspect(splicing, seed, is_small && seed == 0);
                    Trial { has_payload, splicing, result: fixture.run_detectors(&suspect) }
                }));
            }
        }
    }
    print_prefilter_table(&trials);
    print_presence_table(&trials);
    Ok(())
}

fn format_fraction<'a>(
    trials: impl Iterator<Item = &'a Trial> + Clone,
    is_hit: impl Fn(&TrialResult) -> bool,
) -> String {
    format!("{} of {}", trials.clone().filter(|trial| is_hit(&trial.result)).count(), trials.count())
}

fn print_prefilter_table(trials: &[Trial]) {
    println!("| Marks | Lost with 0 to 8 bits to spare | With 8 to 32 | With more | Other marks kept |");
    println!("|--:|--:|--:|--:|--:|");
    for (index, ledger_size) in LEDGER_SIZES.into_iter().enumerate() {
        let format_losses = |margin: Range<f64>| {
            let detected = trials.iter().filter(|trial| margin.contains(&trial.result.get_margin_bits(index)));
            format_fraction(detected, |result| !result.passes_prefilter[index])
        };
        let losses = [0.0..8.0, 8.0..32.0, 32.0..f64::MAX].map(format_losses).join(" | ");
        let pass_rate =
            trials.iter().map(|trial| trial.result.absent_pass_rates[index]).sum::<f64>() / trials.len() as f64;
        println!("| {ledger_size} | {losses} | {:.1}% |", 100.0 * pass_rate);
    }
}

fn print_presence_table(trials: &[Trial]) {
    println!("\n| Bits | Copy marks that pass the guard | Message marks | Messages extracted |\n|---|--:|--:|--:|");
    for bits in [32.0..64.0, 64.0..100.0, 100.0..150.0, 150.0..200.0, 200.0..500.0] {
        // A build that links in a marked library contains it as one contiguous range.
        let select_trials = |has_payload: bool| {
            let contiguous = trials.iter().filter(|trial| trial.splicing == Splicing::OneRange);
            let bits = &bits;
            contiguous
                .filter(move |trial| trial.has_payload == has_payload && bits.contains(&trial.result.evidence_bits))
        };
        let [copy_marks, message_marks] = [false, true].map(|has_payload| {
            format_fraction(select_trials(has_payload), |result| result.presence_bits < ALREADY_MARKED_BITS)
        });
        let extracted = format_fraction(select_trials(true), |result| result.is_extracted);
        println!("| {} to {} | {copy_marks} | {message_marks} | {extracted} |", bits.start, bits.end);
    }
}
