//! Finds WebAssembly modules in archives, compressed streams and text encodings, and writes changed modules back.
//!
//! Applications use `wasmtint-core`. The items of this crate may change in any release.
//!
//! Each row imports only from the rows above it.
//!
//! | Modules | Responsibility |
//! |---|---|
//! | `limits`, `path`, `utf8`, `error`, `budget` | Resource limits, paths inside a file, text decoding and errors |
//! | `format`, `version_control`, `edge`, `edit` | Format detection, the location of a child in its parent, and range replacement |
//! | `archive`, `compression`, `encoding`, `wasm` | One module for each format, with its reader and, if it has one, its writer |
//! | `walk` | The depth-first traversal of nested containers |
//! | [`input`] | A streaming visitor that reports every module and tolerates damage |
//! | [`package`] | A buffering visitor that rejects damage and records how to re-encode each child |

#![deny(missing_docs)]

mod archive;
mod budget;
mod compression;
mod edge;
mod edit;
mod encoding;
mod error;
mod format;
pub mod input;
mod limits;
pub mod package;
mod path;
#[cfg(test)]
mod test_support;
mod utf8;
mod version_control;
mod walk;
mod wasm;
