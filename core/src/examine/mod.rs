//! Mark detection in suspect files: the workflows behind `verify`, `extract`, `trace` and `compare`.
//!
//! An [`Examiner`] unpacks an [`InputFile`] of any format, computes an e-value for each module in it, applies a
//! Bonferroni correction for every module, mark and original that it tested, and lists what it could not read. Each
//! result serializes to the JSON that the command line prints, and has a human-readable [`Summary`].
//!
//! Tracing a leak needs only the ledger and the public key:
//!
//! ```
//! use wasmtint_core::examine::{Examiner, InputFile, Outcome, Tracer};
//! use wasmtint_core::record::{Ledger, ModuleHash, Receipt};
//! use wasmtint_core::{EmbedOptions, Embedder, Message, SecretKey};
//!
//! # let release = std::fs::read("../cli/assets/sample.wasm")?;
//! # let key = SecretKey::from_seed(&[7; 32]);
//! # let embedder = Embedder::new(&release, &key, &EmbedOptions::default())?;
//! # let (mut ledger_file, mut leaked_bytes) = (String::new(), Vec::new());
//! # for recipient in ["acme", "globex"] {
//! #     let copy = embedder.embed(&Message::new(recipient)?)?;
//! #     ledger_file += &Receipt::issue(&key, &copy.mark, ModuleHash::of(&release), ModuleHash::of(&copy.module)).to_json();
//! #     leaked_bytes = copy.module;
//! # }
//! # let public_key = key.public_key();
//! let tracer = Tracer::new(Ledger::read(ledger_file.as_bytes())?, &[public_key])?;
//! let trace = Examiner::default().trace(InputFile::new("leak.wasm", &leaked_bytes), &tracer)?;
//!
//! assert_eq!(trace.outcome, Outcome::Found);
//! let recipients: Vec<_> = trace.matches().map(|(_, found)| found.message.as_str()).collect();
//! assert_eq!(recipients, ["globex"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Examiner::verify`] tests a single mark. The unmarked original recovers evidence from an optimized suspect:
//!
//! ```
//! use wasmtint_core::examine::{Claim, Examiner, InputFile, Outcome};
//! use wasmtint_core::{EmbedOptions, Message, SecretKey, embed};
//!
//! # let release = std::fs::read("../cli/assets/sample.wasm")?;
//! # let key = SecretKey::from_seed(&[7; 32]);
//! let message = Message::new("customer-1")?;
//! let marked = embed(&release, &key, &message, &EmbedOptions::default())?.module;
//!
//! let examiner = Examiner::default().with_original("app.wasm", release)?;
//! let finding = examiner.verify(InputFile::new("leak.wasm", &marked), &Claim::from_message(&key, &message))?;
//! assert_eq!(finding.outcome, Outcome::Found);
//! println!("{}", finding.summary().headline);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analyzed_input;
mod attribution;
mod claim;
mod compare;
mod error;
mod examiner;
mod file_scan;
pub(crate) mod formatting;
mod input_file;
mod original;
mod report_data;
mod result;
mod summary;
#[cfg(test)]
mod tests;
mod totals;
mod trace;
mod tracer;
mod verify;

pub use claim::Claim;
pub use compare::{ComparisonResult, compare};
pub use error::ExamineError;
pub use examiner::Examiner;
pub use formatting::format_percent;
pub use input_file::InputFile;
pub(crate) use report_data::{ExaminedContent, FileMetadata, InputMetadata};
pub use result::{
    ContentId, Finding, Match, Outcome, ReceiptChecks, RequiredOriginal, SkippedLines, Trace, TracedModule, UnreadInput,
};
pub(crate) use summary::describe_evidence;
pub use summary::{Summary, SummaryRow, VerdictLine};
pub use totals::TraceTotals;
pub use tracer::Tracer;

pub use wasmtint_engine::align::{AlignError, Comparison, ConstraintEdge, FunctionLabel, FunctionMatch};
