//! Measures the speed and the false-positive rate of the data mark.
//!
//! `data-mark speed LINKED...` prints CPU time as multiples of the validation time. `data-mark false-positives LINKED
//! [RAW_FILE...]` counts how many of 100,000 trials under the null hypothesis reach each threshold.

use std::hint::black_box;

use anyhow::{Result, bail, ensure};
use wasmparser::Validator;
use wasmtint_core::{Mark, SecretKey};
use wasmtint_engine::data::{LinkedModule, MemoryImage, strip_link_metadata};
use wasmtint_engine::module::FEATURES;
use wasmtint_tests::{create_message, create_test_key, read_named_module};

use crate::timing::measure_cpu_seconds;

const TRIAL_COUNT: usize = 100_000;
const THRESHOLD_BITS: [u32; 5] = [1, 2, 4, 8, 16];

pub fn run(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["speed", names @ ..] => measure_speed(names),
        ["false-positives", linked, raw_paths @ ..] => measure_false_positives(&read_named_module(linked), raw_paths),
        _ => bail!("usage: data-mark speed LINKED... | data-mark false-positives LINKED [RAW_FILE...]"),
    }
}

fn measure_speed(names: &[&str]) -> Result<()> {
    println!(
        "| Module | Validation | Read data | Read as raw bytes | Objects | Prepare, once | Move, each copy | Score a mark |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let (key, layout_key) = (create_test_key(1), create_test_key(1).layout_key());
    let mark = key.sign(&create_message("customer"));
    for name in names {
        let module = read_named_module(name);
        let stripped = strip_link_metadata(&module);
        let linked = LinkedModule::analyze(&module, &key)?;
        let sites = MemoryImage::from_module(&linked.permute_data(&mark)?.module).find_sites(&layout_key);
        let [validation, seconds @ .., thousand_scores] = measure_cpu_seconds([
            &|| drop(black_box(Validator::new_with_features(FEATURES).validate_all(&stripped))),
            &|| drop(black_box(MemoryImage::from_module(&stripped).find_sites(&layout_key))),
            &|| drop(black_box(MemoryImage::from_bytes(&stripped[..]).find_sites(&layout_key))),
            &|| drop(black_box(LinkedModule::analyze(&module, &key))),
            &|| drop(black_box(linked.permute_data(&mark))),
            &|| (0..1000).for_each(|_| _ = black_box(sites.compute_evidence(black_box(&mark)))),
        ]);
        let [read, read_raw, prepare, permute] = seconds.map(|seconds| seconds / validation);
        print!("| {} | {:.1} ms | {read:.2} | {read_raw:.2} |", name.trim_end_matches(".wasm"), 1e3 * validation);
        println!(" {} | {prepare:.2} | {permute:.2} | {:.1} µs |", linked.object_count(), 1e3 * thousand_scores);
    }
    Ok(())
}

fn measure_false_positives(linked: &[u8], raw_paths: &[&str]) -> Result<()> {
    let headings = THRESHOLD_BITS.map(|bits| format!("{bits} bits")).join(" | ");
    println!("| Suspect | Keys with a segment | {headings} | Most bits |");
    println!("|---|{}", "--:|".repeat(THRESHOLD_BITS.len() + 2));
    println!(
        "| The bound | any | {} | any |",
        THRESHOLD_BITS.map(|bits| (TRIAL_COUNT >> bits).to_string()).join(" | ")
    );
    let create_copy = |key: &SecretKey, mark: &Mark| Ok(LinkedModule::analyze(linked, key)?.permute_data(mark)?.module);
    let other_key_copy = create_copy(&create_test_key(200), &create_test_key(200).sign(&create_message("customer-0")))?;
    print_row("Unmarked", 1000, |_, _| Ok(linked.to_vec()))?;
    print_row("Another key", 1000, |_, _| Ok(other_key_copy.clone()))?;
    print_row("Another recipient", 100, create_copy)?;
    for path in raw_paths {
        let raw = std::fs::read(path)?;
        print_row(&format!("An executable of {} MB", raw.len() / 1_000_000), 20, |_, _| Ok(raw.clone()))?;
        print_row("The same, around another recipient's copy", 10, |key, mark| {
            Ok([&raw, &create_copy(key, mark)?[..]].concat())
        })?;
    }
    Ok(())
}

/// `create_suspect` receives a key, and the mark of a recipient who is not among those tested.
fn print_row(
    title: &str,
    key_count: usize,
    create_suspect: impl Fn(&SecretKey, &Mark) -> Result<Vec<u8>>,
) -> Result<()> {
    let (mut counts, mut keys_with_sites, mut max_bits) = ([0; THRESHOLD_BITS.len()], 0, f64::MIN);
    for key_index in 0..key_count {
        let key = SecretKey::from_seed(&std::array::from_fn(|byte| (key_index >> (8 * (byte % 4))) as u8));
        let sites = MemoryImage::from_bytes(create_suspect(&key, &key.sign(&create_message("customer")))?)
            .find_sites(&key.layout_key());
        keys_with_sites += usize::from(!sites.is_empty());
        for recipient in 0..TRIAL_COUNT / key_count {
            let bits =
                sites.compute_evidence(&key.sign(&create_message(&format!("customer-{recipient}")))).log2_e_value;
            for (count, threshold) in counts.iter_mut().zip(THRESHOLD_BITS) {
                *count += usize::from(bits >= threshold.into());
            }
            max_bits = max_bits.max(bits);
        }
    }
    let cells = counts.map(|count| count.to_string()).join(" | ");
    println!("| {title} | {keys_with_sites} of {key_count} | {cells} | {max_bits:.1} |");
    for (count, bits) in counts.into_iter().zip(THRESHOLD_BITS) {
        ensure!(count <= TRIAL_COUNT.div_ceil(1 << bits), "{title}: {count} trials reach {bits} bits, above the bound");
    }
    Ok(())
}
