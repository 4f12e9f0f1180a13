//! The watermarking engine of wasmtint: it embeds a mark in one module, and detects a mark in one module.
//!
//! Applications use `wasmtint-core`. The items of this crate may change in any release.
//! `docs/architecture.md` lists the modules in the order of their dependencies.

pub mod align;
pub mod analysis;
pub mod carrier;
pub mod check;
pub mod data;
pub mod debug_info;
pub mod detect;
pub mod embed;
pub mod evidence;
pub mod format;
pub mod graph;
pub mod module;
pub mod permutation;
pub mod scan;
