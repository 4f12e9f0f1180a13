//! Issues marked copies of a release, each with a signed receipt.
//!
//! A [`Stamper`] analyzes the release once, and then issues copies for any number of recipients, from any thread.
//! [`stamp_recipients`] does that for a whole list, and writes the copies and the ledger in a crash-safe order.
//!
//! ```
//! use wasmtint_core::package::{Entry, EntryKind};
//! use wasmtint_core::record::{Ledger, Receipt, Timestamp};
//! use wasmtint_core::stamp::{Contents, Release, StampOptions, Stamper};
//! use wasmtint_core::{Message, SecretKey, Suspect};
//!
//! # let module = std::fs::read("../cli/assets/sample.wasm")?;
//! # let key = SecretKey::from_seed(&[7; 32]);
//! let create_file = |path: &str, bytes: Vec<u8>| Entry { path: path.into(), mode: 0o644, kind: EntryKind::File(bytes) };
//! let files = vec![create_file("app.wasm", module), create_file("package.json", br#"{"version": "1.4.0"}"#.into())];
//! let release = Release::read("sdk", Contents::Directory(files))?;
//!
//! let stamper = Stamper::with_ledger(release, &key, StampOptions::default(), Ledger::default())?;
//! let copy = stamper.issue(&Message::from_user_input("customer-1")?, Timestamp::UNIX_EPOCH)?;
//!
//! // Append the line to the ledger before shipping the copy.
//! let line = copy.new_ledger_line().expect("the ledger was empty");
//! let receipt = Receipt::parse(line.as_bytes())?;
//! assert_eq!(receipt.release(), Some("1.4.0"));
//!
//! let (_, marked_module) = copy.contents.files().find(|(path, _)| *path == "app.wasm").unwrap();
//! assert!(Suspect::read(marked_module)?.verify(&receipt.mark()).is_found());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analyzed;
mod batch;
mod checker;
mod copy;
mod data_mark;
mod debug_file;
mod error;
mod existing;
mod ledger_index;
mod options;
mod release;
mod secrets;
mod stamper;
mod summary;
#[cfg(test)]
mod tests;

pub use crate::contents::Contents;
pub use batch::{BatchSummary, Destination, stamp_recipients};
pub use copy::{CopySummary, IssuedCopy, ModuleSummary};
pub use error::StampError;
pub use existing::RecordKind;
pub use options::{Finish, MarkKind, StampOptions};
pub use release::Release;
pub use secrets::SecretKind;
pub use stamper::Stamper;
pub use summary::OutputNames;
