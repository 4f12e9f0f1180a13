//! Applies a permutation to the exports or the functions of a core module, without changing its size.
//!
//! A permutation is a slice `order` in which `order[new_index]` is the old index of an item.

mod entries;
mod error;
mod exports;
mod functions;

pub use error::ReorderError;
pub use exports::{read_export_names, reorder_exports};
pub use functions::{can_swap_functions, reorder_functions};
