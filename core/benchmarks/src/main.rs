//! `benchmark NAME [ARGUMENT...]` runs one benchmark. Each module documents its arguments.
//!
//! A `MODULE` argument is a corpus name, or a path if it contains a dot.

mod alignment;
mod calibration;
mod classic_schemes;
mod data_mark;
mod data_shuffle;
mod extreme_modules;
mod false_positives;
mod forgery;
mod large_ledger;
mod library_speed;
mod robustness;
mod sealing;
mod timing;
mod tracing;
mod weak_marks;

use anyhow::{Context, Result};

type Benchmark = fn(&[&str]) -> Result<()>;

const BENCHMARKS: [(&str, Benchmark); 14] = [
    ("alignment", alignment::run),
    ("calibration", calibration::run),
    ("classic-schemes", classic_schemes::run),
    ("data-mark", data_mark::run),
    ("data-shuffle", data_shuffle::run),
    ("extreme-modules", extreme_modules::run),
    ("false-positives", false_positives::run),
    ("forgery", forgery::run),
    ("large-ledger", large_ledger::run),
    ("library-speed", library_speed::run),
    ("robustness", robustness::run),
    ("sealing", sealing::run),
    ("tracing", tracing::run),
    ("weak-marks", weak_marks::run),
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let (_, benchmark) = (BENCHMARKS.iter().find(|(name, _)| arguments.first() == Some(name))).with_context(|| {
        format!("the first argument must be one of: {}", BENCHMARKS.map(|(name, _)| name).join(", "))
    })?;
    benchmark(&arguments[1..])
}

/// Returns `arguments`, or `default` if there are none.
fn or_default<'a>(arguments: &'a [&'a str], default: &'a [&'a str]) -> &'a [&'a str] {
    if arguments.is_empty() { default } else { arguments }
}
