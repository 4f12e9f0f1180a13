//! `calibration [--channels A,B] [MODULE...]` measures the per-site rates of the engine's cost model, and prints them as
//! rows of its table.
//!
//! Each module is marked with one channel at a time, compressed, and verified before and after `wasm-opt -O3`. A rate
//! is the total over all modules, divided by the number of sites.

use anyhow::Result;
use rayon::prelude::*;
use wasmtint_core::{Carrier, Suspect};
use wasmtint_engine::embed::{ChannelSample, sample_channel};
use wasmtint_engine::format::Channel;
use wasmtint_tests::{create_message, create_test_key, measure_brotli_size, read_named_module, run_wasm_opt};

const DEFAULT_MODULES: [&str; 6] = ["mappings", "png", "gofmt", "lua", "webp", "dprint"];
/// Enough sites for their growth to exceed the noise in Brotli's output size.
const SITE_COUNT: f64 = 3000.0;
/// The detector's correction for the unknown bucket cutoff of one channel.
const CUTOFF_CORRECTION_BITS: f64 = 8.0;

struct Measurement {
    sample: ChannelSample,
    evidence_bits: f64,
    post_optimization_bits: f64,
    growth_bytes: f64,
}

fn measure_channel(original: &[u8], compressed_size: usize, channel: Channel) -> Result<Measurement> {
    let key = create_test_key(1);
    let mark = key.sign(&create_message("customer"));
    let sample = sample_channel(original, (&key, &mark), channel, SITE_COUNT)?;
    let measure_bits = |module: &[u8]| -> Result<f64> {
        let bits = Suspect::read(module)?.verify(&mark).carriers[&Carrier::from_channel(channel)].evidence_bits;
        // One site in eight is a pilot.
        Ok(if bits > 0.0 { (bits + CUTOFF_CORRECTION_BITS) * 8.0 / 7.0 } else { 0.0 })
    };
    Ok(Measurement {
        evidence_bits: measure_bits(&sample.module)?,
        post_optimization_bits: measure_bits(&run_wasm_opt(&sample.module, &["-O3"]))?,
        growth_bytes: measure_brotli_size(&sample.module) as f64 - compressed_size as f64,
        sample,
    })
}

pub fn run(mut arguments: &[&str]) -> Result<()> {
    let mut channels = Vec::from(Channel::ALL);
    if let ["--channels", selection, rest @ ..] = arguments {
        channels.retain(|channel| selection.split(',').any(|name| name.eq_ignore_ascii_case(&format!("{channel:?}"))));
        arguments = rest;
    }
    let names = crate::or_default(arguments, &DEFAULT_MODULES);
    let modules = names.par_iter().map(|name| read_named_module(name));
    let modules: Vec<_> = modules.map(|module| (measure_brotli_size(&module), module)).collect();
    for channel in channels {
        let measurements = modules.par_iter().map(|(size, module)| measure_channel(module, *size, channel));
        let measurements = measurements.collect::<Result<Vec<_>>>()?;
        let sum = |get_value: fn(&Measurement) -> f64| measurements.iter().map(get_value).sum::<f64>();
        let site_count = sum(|row| row.sample.sites);
        let growth_scale = sum(|row| row.growth_bytes) / sum(|row| row.sample.expected_growth);
        let [base_growth, growth_per_cost] = measurements[0].sample.growth_rates.map(|rate| rate * growth_scale);
        println!(
            "Channel::{channel:?} => ({:.2}, {:.2}, {base_growth:.2}, {growth_per_cost:.3}, ..), // {site_count:.0} sites",
            sum(|row| row.evidence_bits) / site_count,
            sum(|row| row.post_optimization_bits) / site_count,
        );
    }
    for (name, (compressed_size, module)) in names.iter().zip(&modules) {
        let key = create_test_key(1);
        let sample = sample_channel(module, (&key, &key.sign(&create_message("a"))), Channel::Bounds, 0.0)?;
        let ratio = sample.expected_size / *compressed_size as f64;
        println!("// The size model predicts {ratio:.2} of the compressed size of {name}. It must stay below 1.");
    }
    Ok(())
}
