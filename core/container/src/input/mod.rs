//! Finds the modules in a file of any format: a binary or text module, a compressed stream, an archive, a script, an
//! HTML document or an executable.
//!
//! [`search()`] reports every item in a suspect file and tolerates damage. [`find_modules`], [`find_single_module`] and
//! [`read_plain_module`] are for files that must be intact.

mod modules;
mod search;
#[cfg(test)]
mod tests;

pub use modules::{ExtractedModule, find_modules, find_single_module, read_plain_module};
pub use search::{Content, SearchItem, search, search_bytes};

pub use crate::error::InputError;
pub use crate::format::has_media_magic;
pub use crate::limits::MAX_MEMBERS;
pub use crate::path::{Container, InnerPath};
pub use crate::utf8::{TextError, decode_utf8, strip_bom};
pub use crate::wasm::text::is_text_format;

/// A script that saves every module that a program compiles, and every memory. It is the remedy for
/// [`InputError::Opaque`], and runs through Node's `--import` or in a browser's console.
pub const CAPTURE_SNIPPET: &str = include_str!("capture.mjs");
