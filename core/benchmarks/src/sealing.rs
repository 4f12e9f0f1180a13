//! `sealing` measures the time to seal a ledger relative to verifying its signatures, and the size of a case.

use rayon::prelude::*;
use wasmtint_core::case::{Case, ExistingSealFiles, SealedLedger, audit, seal_ledger};
use wasmtint_core::examine::{Examiner, InputFile, Tracer};
use wasmtint_core::record::{Ledger, ModuleHash, Receipt, Timestamp};
use wasmtint_core::report::{CommandArguments, Report, ReportMetadata};
use wasmtint_core::stamp::Contents;
use wasmtint_core::{EmbedOptions, embed};
use wasmtint_tests::{create_message, create_test_key, read_sample};

use crate::timing::measure_cpu_seconds;

pub fn run(_: &[&str]) -> anyhow::Result<()> {
    let (key, original) = (create_test_key(1), read_sample());
    let copy = embed(&original, &key, &create_message("0"), &EmbedOptions::default())?.module;
    let (original_hash, copy_hash) = (ModuleHash::of(&original), ModuleHash::of(&copy));
    let format_line = |index: usize| {
        let copy = if index == 0 { copy_hash } else { ModuleHash::of(&index.to_le_bytes()) };
        Receipt::issue(&key, &key.sign(&create_message(&index.to_string())), original_hash, copy).to_json()
    };
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    println!("| Lines | Sealing, in checks of the signatures | Case, in bytes |\n|--:|--:|--:|");
    for line_count in [100, 1_000, 10_000] {
        let text: String = (0..line_count).into_par_iter().map(format_line).collect();
        let mut ledger = Ledger::read(text.as_bytes())?;
        let lines: Vec<_> = Ledger::read_lines(text.as_bytes()).flatten().flatten().collect();
        let seal = || seal_ledger(text.as_bytes(), &key, ExistingSealFiles::default());
        let [seal_seconds, verify_seconds] =
            measure_cpu_seconds([&|| assert!(one_thread.install(seal).is_ok()), &|| {
                assert!(lines.iter().all(|line| line.authenticate().is_ok()))
            }]);

        let sealed = SealedLedger::open(seal()?.seal().clone(), None, &mut ledger)?;
        let tracer = Tracer::new(ledger, &[key.public_key()])?;
        let traces = [Examiner::default().with_report_data().trace(InputFile::new("leak.wasm", &copy), &tracer)?];
        let report =
            Report::of_traces(&traces, &CommandArguments::default(), ReportMetadata::new(Timestamp::UNIX_EPOCH))?;
        let case = Case::new(&report, Some(&sealed))
            .to_zip(&[Contents::File(copy.clone())], &CommandArguments::default())?
            .zip;
        audit(&case, &[key.public_key()], None)?;
        println!("| {line_count} | {:.2} | {} |", seal_seconds / verify_seconds, case.len());
    }
    Ok(())
}
