//! Translation validation of changes to a module's data: a permutation of its objects, and the removal of `.bss`.
//!
//! The rules follow from the WebAssembly linking convention (`Linking.md` in tool-conventions) and from the semantics
//! of instantiation. The checker parses the symbols and relocations itself, and shares no code with the embedder.

mod alignment;
mod error;
mod input;
mod permutation;
mod segment_removal;
mod shift_map;
#[cfg(test)]
mod tests;

pub use error::{DataCheckError, DataLocation, DataViolation};
pub use permutation::check_permutation;
pub use segment_removal::check_segment_removal;
pub use shift_map::Placement;
