//! Measures the containment of an original's code in a suspect, weighted by function body size.

use std::cmp::Reverse;

use serde::Serialize;

use super::function_matching::{CONFIDENT_SIMILARITY, Match};
use crate::debug_info::FunctionNames;
use crate::module::Module;

/// The code that an original and a suspect share. All sizes are those of the original's function bodies, in bytes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Comparison {
    /// `shared_bytes / compared_bytes`, or 0 if no code was compared.
    pub shared: f64,
    /// The size of the matched functions. A function with a similarity below 0.8 counts in proportion.
    pub shared_bytes: usize,
    /// The size of all functions that are not excluded.
    pub compared_bytes: usize,
    /// The size of the functions that are excluded because a third module also contains them.
    pub excluded_bytes: usize,
    /// The number of functions that are not excluded.
    pub compared_functions: usize,
    /// The number of excluded functions.
    pub excluded_functions: usize,
    /// The matched functions, in descending order of size.
    pub functions: Vec<FunctionMatch>,
}

/// A function of the original, and the suspect's function that contains it. Several may map to the same function.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct FunctionMatch {
    /// The function in the original.
    pub original: FunctionLabel,
    /// The function in the suspect.
    pub suspect: FunctionLabel,
    /// The fraction of the original function that was matched, from 0 to 1.
    pub similarity: f64,
}

/// Identifies a function for display.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct FunctionLabel {
    /// The index among the defined functions of all core modules, excluding imports.
    pub position: usize,
    /// The index in the function index space of its core module.
    pub index: u32,
    /// The name from the name section. It is untrusted input, so escape it before displaying it.
    pub name: Option<String>,
    /// The size of the body in bytes.
    pub bytes: usize,
}

impl Comparison {
    pub(super) fn new(
        original: &Module<'_>,
        suspect: &Module<'_>,
        matches: &[Option<Match>],
        is_excluded: impl Fn(usize) -> bool,
    ) -> Self {
        let (label_original, label_suspect) = (create_labeler(original), create_labeler(suspect));
        let compared_indices: Vec<usize> = (0..matches.len()).filter(|&index| !is_excluded(index)).collect();
        let label_match = |&original_index: &usize| {
            let Match { suspect_index, similarity } = matches[original_index]?;
            Some(FunctionMatch {
                original: label_original(original_index),
                suspect: label_suspect(suspect_index),
                similarity,
            })
        };
        let mut functions: Vec<FunctionMatch> = compared_indices.iter().filter_map(label_match).collect();
        functions.sort_by_cached_key(|matched| Reverse(matched.original.bytes));
        let weighted_size = |matched: &FunctionMatch| {
            matched.original.bytes as f64 * (matched.similarity / CONFIDENT_SIMILARITY).min(1.0)
        };
        let shared_bytes = functions.iter().map(|matched| weighted_size(matched) as usize).sum();
        let compared_bytes: usize = compared_indices.iter().map(|&index| original.functions[index].body.len()).sum();
        Self {
            shared: shared_bytes as f64 / compared_bytes.max(1) as f64,
            shared_bytes,
            compared_bytes,
            excluded_bytes: original.code_bytes() - compared_bytes,
            compared_functions: compared_indices.len(),
            excluded_functions: matches.len() - compared_indices.len(),
            functions,
        }
    }
}

/// Returns a closure that maps a function index in `module` to its label.
fn create_labeler(module: &Module<'_>) -> impl Fn(usize) -> FunctionLabel {
    let names = FunctionNames::parse(module);
    move |function_index| {
        let function = &module.functions[function_index];
        let name = names.get(function).map(String::from);
        FunctionLabel { position: function_index, index: function.wasm_index, name, bytes: function.body.len() }
    }
}
