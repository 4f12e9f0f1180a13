//! The result of aligning a suspect with an original: the function matches, and the differences between their
//! colorings.

use std::fmt;

use serde::Serialize;

use super::comparison::Comparison;
use super::constant_matching;
use super::function_matching::{Match, MatchedRecoloring, ModuleMatches};
use crate::format::Site;
use crate::module::Module;

/// An inferred constraint edge: two webs that share a local in the original, and have different locals in the suspect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct ConstraintEdge {
    /// The Wasm index of the function in the original.
    pub function: u32,
    /// The two webs, as node indices in that function's interference graph.
    pub webs: [u32; 2],
    /// The index of the local that they share in the original.
    pub local: u32,
    /// The Wasm index of the matching function in the suspect.
    pub suspect_function: u32,
    /// The index of the second web's local in the suspect.
    pub suspect_local: u32,
}

impl fmt::Display for ConstraintEdge {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, webs: [predecessor, web], local, suspect_function, suspect_local } = self;
        write!(formatter, "function {function}: web {web} left web {predecessor} in local {local}")?;
        write!(formatter, ", and is in local {suspect_local} of the suspect's function {suspect_function}")
    }
}

/// The mapping from the functions of an original to those of a suspect.
pub struct Alignment<'a> {
    original: &'a Module<'a>,
    suspect: &'a Module<'a>,
    /// The token-based match of each function of the original.
    matches: Vec<Option<Match>>,
    recolorings_by_batch: Vec<Vec<MatchedRecoloring>>,
}

impl<'a> Alignment<'a> {
    pub(super) fn new(original: &'a Module<'a>, suspect: &'a Module<'a>, module_matches: ModuleMatches) -> Self {
        let recolorings_by_batch = module_matches.batch_results.into_iter().map(|batch| batch.recolorings).collect();
        Self { original, suspect, matches: module_matches.matches, recolorings_by_batch }
    }

    /// The total body size of the original's functions that were matched by tokens.
    pub fn matched_bytes(&self) -> usize {
        let functions = self.matches.iter().zip(&self.original.functions);
        functions.filter(|(matched, _)| matched.is_some()).map(|(_, function)| function.body.len()).sum()
    }

    /// Measures the shared code. Each of `exclusions` is the result of [`Alignment::matched_flags`] for a third module,
    /// and the functions that it flags are not counted.
    pub fn to_comparison(&self, exclusions: &[Vec<bool>]) -> Comparison {
        let is_excluded = |function_index: usize| exclusions.iter().any(|flags| flags[function_index]);
        Comparison::new(self.original, self.suspect, &self.compute_refined_matches(), is_excluded)
    }

    /// For each function of the original, whether it was matched by tokens or by constants.
    pub fn matched_flags(&self) -> Vec<bool> {
        self.compute_refined_matches().iter().map(Option::is_some).collect()
    }

    fn compute_refined_matches(&self) -> Vec<Option<Match>> {
        constant_matching::refine_matches(self.original, self.suspect, &self.matches)
            .unwrap_or_else(|| self.matches.clone())
    }

    /// Infers constraint edges from the two colorings, in the order of the original's functions. Optimizers also
    /// recolor webs, so only the sites that satisfy `is_selected` count.
    pub fn constraint_edges(&self, is_selected: impl Fn(&Site) -> bool) -> Vec<ConstraintEdge> {
        let mut recolorings: Vec<&MatchedRecoloring> = self
            .recolorings_by_batch
            .iter()
            .flatten()
            .filter(|matched| is_selected(&matched.recoloring.site))
            .collect();
        recolorings.sort_by_key(|matched| (matched.original_index, matched.recoloring.webs));
        let build_edge =
            |MatchedRecoloring { original_index, suspect_index, recoloring }: &MatchedRecoloring| ConstraintEdge {
                function: self.original.functions[*original_index as usize].wasm_index,
                webs: recoloring.webs.map(|web| web.0),
                local: recoloring.original_local,
                suspect_function: self.suspect.functions[*suspect_index as usize].wasm_index,
                suspect_local: recoloring.suspect_local,
            };
        recolorings.into_iter().map(build_edge).collect()
    }
}
