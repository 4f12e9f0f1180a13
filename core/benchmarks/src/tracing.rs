//! `tracing` measures tracing among 1,000 recipients, for nearly identical releases and for collusion attacks.

use rayon::prelude::*;
use wasmtint_core::examine::{Examiner, InputFile, Tracer};
use wasmtint_core::record::{Ledger, ModuleHash, Receipt};
use wasmtint_core::{Carrier, EmbedOptions, Embedder, Mark};
use wasmtint_engine::embed::randomize_sites;
use wasmtint_engine::module::Module;
use wasmtint_tests::{create_message, create_test_key, mix_functions, read_corpus_module, run_wasm_opt};

const RECIPIENT_COUNT: usize = 1000;
const RELEASE_COUNT: usize = 20;
const COLLUSION_TRIAL_COUNT: usize = 10;

fn sign_marks(release: &[u8]) -> Vec<Mark> {
    let (key, hash) = (create_test_key(1), ModuleHash::of(release));
    (0..RECIPIENT_COUNT).map(|index| key.sign_copy(&create_message(&format!("user-{index:03}")), hash)).collect()
}

/// A tracer whose ledger has one line for each of `marks`, in order.
fn create_tracer(marks: &[Mark]) -> anyhow::Result<Tracer> {
    // The hash of the copy is irrelevant here, and that of the release comes from the mark.
    let (key, placeholder) = (create_test_key(1), ModuleHash::of(b""));
    let issue_receipt = |mark: &Mark| Receipt::issue(&key, mark, placeholder, placeholder);
    let ledger: String = marks.par_iter().map(|mark| issue_receipt(mark).to_json() + "\n").collect();
    Ok(Tracer::new(Ledger::read(ledger.as_bytes())?, &[key.public_key()])?)
}

/// Traces a suspect that was derived from the copies with the marks in `sources`. Returns the highest evidence for one
/// of them, and the number of false positives.
fn trace_suspect(suspect: &[u8], tracer: &Tracer, sources: &[&Mark]) -> (f64, usize) {
    let trace = Examiner::default().trace(InputFile::new("suspect", suspect), tracer).unwrap();
    let matches = trace.matches().map(|(_, found)| found);
    let (true_positives, false_positives): (Vec<_>, Vec<_>) =
        matches.partition(|found| sources.contains(&&found.receipt.mark()));
    (true_positives.iter().map(|found| found.evidence_bits).fold(0.0, f64::max), false_positives.len())
}

fn print_row(name: &str, suspects: &str, results: &[(f64, usize)]) {
    let detected_count = results.iter().filter(|(bits, _)| *bits > 0.0).count();
    let min_bits = results.iter().map(|(bits, _)| *bits).fold(f64::INFINITY, f64::min);
    let false_positives: usize = results.iter().map(|(_, false_positives)| false_positives).sum();
    println!("| {name} | {suspects} | {detected_count} of {} | {min_bits:.0} | {false_positives} |", results.len());
}

/// Each release differs from the corpus module in one function. One copy of each is optimized and trace_release.
fn measure_similar_releases(name: &str) -> anyhow::Result<()> {
    let original = read_corpus_module(name);
    let randomized = randomize_sites(&original, &Carrier::DEFAULT, 1)?.module;
    let bodies = Module::parse(&original)?.functions.into_iter().map(|function| function.body);
    let changed = bodies.filter(|body| original[body.clone()] != randomized[body.clone()]).take(RELEASE_COUNT);
    let releases: Vec<Vec<u8>> = changed
        .map(|body| [&original[..body.start], &randomized[body.clone()], &original[body.end..]].concat())
        .collect();
    let marks: Vec<Mark> = releases.iter().flat_map(|release| sign_marks(release)).collect();
    let tracer = create_tracer(&marks)?;
    let trace_release = |(index, release): (usize, &Vec<u8>)| {
        let source = index * RECIPIENT_COUNT + index * 47;
        let copy = Embedder::new(release, &create_test_key(1), &EmbedOptions::default())?.embed_mark(&marks[source])?;
        Ok(trace_suspect(&run_wasm_opt(&copy.module, &["-O3"]), &tracer, &[&marks[source]]))
    };
    let results: Vec<_> = releases.par_iter().enumerate().map(trace_release).collect::<anyhow::Result<_>>()?;
    print_row(name, &format!("one copy of each of {RELEASE_COUNT} releases, after -O3"), &results);
    Ok(())
}

fn measure_collusion(name: &str, colluder_count: usize) -> anyhow::Result<()> {
    let (original, key) = (read_corpus_module(name), create_test_key(1));
    let (embedder, marks) = (Embedder::new(&original, &key, &EmbedOptions::default())?, sign_marks(&original));
    let tracer = create_tracer(&marks)?;
    let run_trial = |trial: usize| {
        let sources: Vec<&Mark> =
            (0..colluder_count).map(|colluder| &marks[(trial * 47 + colluder * 199) % RECIPIENT_COUNT]).collect();
        let copies: Vec<_> = sources.iter().map(|source| embedder.embed_mark(source).unwrap().module).collect();
        trace_suspect(
            &mix_functions(&copies.iter().map(Vec::as_slice).collect::<Vec<_>>(), trial as u64),
            &tracer,
            &sources,
        )
    };
    print_row(
        name,
        &format!("{colluder_count} copies mixed"),
        &(0..COLLUSION_TRIAL_COUNT).map(run_trial).collect::<Vec<_>>(),
    );
    Ok(())
}

pub fn run(_: &[&str]) -> anyhow::Result<()> {
    println!("| Module | Suspects | A source is named | Least evidence | Others named |\n|---|---|--:|--:|--:|");
    measure_similar_releases("png")?;
    [("sqlite", 3), ("dprint", 3), ("resvg", 5)]
        .into_iter()
        .try_for_each(|(name, count)| measure_collusion(name, count))
}
