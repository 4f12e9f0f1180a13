//! The description of a function's rewrite, from which its debug information is updated.

use std::ops::Range;

/// The changes made to one function. Offsets are relative to the start of the original body.
#[derive(Clone, Debug, Default)]
pub struct FunctionEdit {
    /// The index of the function in `Module::functions`.
    pub function_index: usize,
    /// The accesses whose local index was changed.
    pub recolored_accesses: Vec<RecoloredAccess>,
    /// The byte ranges in which instructions were replaced or swapped.
    pub modified_ranges: Vec<Range<u32>>,
}

/// A `local.get`, `local.set` or `local.tee` whose web was assigned to a different local.
#[derive(Clone, Copy, Debug)]
pub struct RecoloredAccess {
    /// The offset of the opcode.
    pub offset: u32,
    /// The index of the local that the instruction now accesses.
    pub new_local: u32,
}
