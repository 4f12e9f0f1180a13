//! Watermarks for WebAssembly that add no byte and survive `wasm-opt`.
//!
//! The owner embeds a message in a module, and later extracts it from a suspect:
//!
//! ```
//! use wasmtint_core::{EmbedOptions, Message, SecretKey, Suspect, embed};
//!
//! # let module = std::fs::read("../cli/assets/sample.wasm")?;
//! # let random_bytes = [7; 32];
//! let key = SecretKey::from_seed(&random_bytes);
//! let message = Message::new("customer-1")?;
//! let marked = embed(&module, &key, &message, &EmbedOptions::default())?;
//! assert_eq!(marked.module.len(), module.len());
//!
//! let detection = Suspect::read(&marked.module)?.extract(&key);
//! assert_eq!(detection.message, Some(message));
//! println!("The odds of that by chance are {}.", detection.odds());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! An [`Embedder`] analyzes a module once for many recipients. With a [receipt](record::Receipt), a third party can verify one
//! copy without the secret key:
//!
//! ```
//! use wasmtint_core::record::{ModuleHash, Receipt};
//! use wasmtint_core::{EmbedOptions, Embedder, Message, SecretKey, Suspect};
//!
//! # let module = std::fs::read("../cli/assets/sample.wasm")?;
//! # let key = SecretKey::from_seed(&[7; 32]);
//! let embedder = Embedder::new(&module, &key, &EmbedOptions::default())?;
//! let first = embedder.embed(&Message::new("customer-1")?)?;
//! let second = embedder.embed(&Message::new("customer-2")?)?;
//! let json = Receipt::issue(&key, &first.mark, ModuleHash::of(&module), ModuleHash::of(&first.module)).to_json();
//!
//! let receipt = Receipt::parse(json.as_bytes())?;
//! receipt.check_key(&key.public_key())?;
//! assert!(Suspect::read(&first.module)?.verify(&receipt.mark()).is_found());
//! assert!(!Suspect::read(&second.module)?.verify(&receipt.mark()).is_found());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Issue copies of a module or a package, with their ledger lines | [`stamp::Stamper`] |
//! | Verify, extract, trace or compare a file of any form | [`examine::Examiner`] |
//! | Explain a result to a third party | [`report::Report`] |
//! | Seal a ledger, and build or audit a case | `case` |
//! | List the remedies for an error | [`remedies_of`] |
//!
//! The library does no I/O, takes no randomness from the system, and builds for `wasm32-unknown-unknown`.

#![deny(missing_docs)]

mod capacity;
#[cfg(feature = "cases")]
pub mod case;
pub mod classic;
#[cfg(feature = "cases")]
pub mod classify;
mod contents;
mod demangle;
mod errors;
pub mod examine;
pub mod inspect;
pub mod profile;
pub mod record;
mod redact;
pub mod remedy;
pub mod report;
pub mod stamp;
#[cfg(feature = "stress")]
pub mod stress;
pub mod wasm_opt;

pub use capacity::{Capacity, measure_capacity, measure_capacity_with};
pub use errors::remedies_of;
pub use record::{PublicKeyFile, SecretKeyFile};
pub use wasmtint_container::{input, package};
pub use wasmtint_engine::carrier::Carrier;
pub use wasmtint_engine::debug_info::{DebugMode, read_external_debug_path};
pub use wasmtint_engine::detect::{CarrierEvidence, Detection, Suspect, Verdict};
pub use wasmtint_engine::embed::{EmbedError, EmbedOptions, Embedder, MarkedModule, embed};
pub use wasmtint_engine::evidence::DETECTION_THRESHOLD_BITS;
pub use wasmtint_engine::format::{Mark, Message, MessageError, MessageInputError, PublicKey, SecretKey};
pub use wasmtint_engine::graph::FunctionId;
pub use wasmtint_engine::module::{MAX_MODULE_BYTES, ModuleError, is_component};
