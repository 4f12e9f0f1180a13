//! `false-positives [TRIAL_COUNT]` compares the empirical false-positive rate with its bound.

use wasmtint_tests::false_positives::{MAX_THRESHOLD_BITS, NullHypothesis, count_false_positives, is_within_bound};

pub fn run(arguments: &[&str]) -> anyhow::Result<()> {
    let total_trials: usize = arguments.first().map_or(Ok(30_000), |count| count.parse())?;
    let results = NullHypothesis::ALL
        .map(|hypothesis| count_false_positives(hypothesis, total_trials / NullHypothesis::ALL.len()));
    let trial_count = results[0].0;
    println!("| Bits | The bound, of {trial_count} | Unmarked | Another key | Same key, similar message |");
    println!("|--:|--:|--:|--:|--:|");
    for bits in (2..=MAX_THRESHOLD_BITS).step_by(2).take_while(|bits| trial_count >> bits > 0) {
        let counts = results.map(|(_, counts)| counts[bits]);
        println!("| {bits} | {} | {} |", trial_count >> bits, counts.map(|count| count.to_string()).join(" | "));
        let is_bounded = counts.iter().all(|&count| is_within_bound(bits, count, trial_count));
        anyhow::ensure!(is_bounded, "the counts {counts:?} at {bits} bits exceed the bound");
    }
    Ok(())
}
