//! Matches each function of the original to a function of the suspect: first by content, and then by propagating
//! matches to callees and adjacent functions, as binary diffing tools do.
//!
//! The mapping is many-to-one, because several functions may have been inlined into one, or deduplicated.

use std::ops::Range;

use rayon::prelude::*;

use super::coloring_sites::{ColoringAligner, Recoloring};
use super::diff::{Differ, TokenPair, search_window};
use super::function_mapping::FunctionMapping;
use super::indexed_suspect::analyze_function;
use super::ngram_index::{Candidate, QueryScratch, SimilarityIndex};
use super::order_sites;
use super::summary::{FunctionSummary, MIN_DISTINCTIVE_TOKENS, TokenSequence};
use crate::analysis::FunctionAnalysis;
use crate::format::Site;
use crate::module::{Module, ModuleError};
use crate::scan::{FunctionSites, SiteBatch, split_into_batches, try_map_parallel};

/// The minimum similarity of a match by content.
const MIN_SIMILARITY: f64 = 0.5;
/// The minimum similarity of a match that a caller or an adjacent function suggests.
const MIN_PROPAGATED_SIMILARITY: f64 = 0.4;
/// The typical similarity of a function to its optimized form. A candidate that reaches it ends the search.
pub(super) const CONFIDENT_SIMILARITY: f64 = 0.8;
/// The minimum number of matching tokens in a function of a different size. Shorter matches are common idioms.
const MIN_INLINED_TOKENS: f64 = 24.0;
const MAX_PROPAGATION_ROUNDS: usize = 4;
/// The maximum number of call sites of one function that suggest candidates in one round.
const MAX_CALL_SITES: usize = 2;
/// The maximum ratio between the body sizes of a function and a propagated candidate.
const MAX_SIZE_RATIO: usize = 3;

/// The suspect's function that contains a function of the original.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub suspect_index: usize,
    /// The fraction of the original function that was matched.
    pub similarity: f64,
}

/// The position in the suspect that corresponds to a call in the original. The callee is called or inlined there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CallSiteHint {
    original_callee_index: u32,
    suspect_caller_index: u32,
    token_index: u32,
}

/// A recoloring, with the pair of functions in which it was observed.
pub(super) struct MatchedRecoloring {
    pub original_index: u32,
    pub suspect_index: u32,
    pub recoloring: Recoloring,
}

/// The results for one batch of the original's functions.
#[derive(Default)]
pub(super) struct BatchResult {
    /// Each match with its function index in the original.
    matches: Vec<(usize, Match)>,
    hints: Vec<CallSiteHint>,
    /// The original's sites, with the bits that the suspect encodes.
    pub aligned_sites: Vec<Site>,
    pub recolorings: Vec<MatchedRecoloring>,
}

/// The results for all functions of the original.
pub(super) struct ModuleMatches {
    /// By function index in the original.
    pub matches: Vec<Option<Match>>,
    pub batch_results: Vec<BatchResult>,
    /// The original's own sites if they were collected, except those of identical functions.
    pub original_sites: Vec<SiteBatch>,
}

/// An unmatched function of the original, and the candidates that propagation suggests for it.
struct PropagatedCandidates {
    original_index: usize,
    candidates: Vec<Candidate>,
}

#[derive(Default)]
struct Scratch {
    analysis: FunctionAnalysis,
    tokens: TokenSequence,
    query: QueryScratch,
    differ: Differ,
    coloring_aligner: ColoringAligner,
    best_token_map: Vec<u32>,
    candidate_token_map: Vec<u32>,
}

pub(super) struct FunctionMatcher<'a> {
    pub original: &'a Module<'a>,
    pub suspect: &'a Module<'a>,
    pub index: &'a SimilarityIndex,
    /// For each function of the original, whether the suspect has an identical one at the same index. Those functions
    /// are not analyzed, and yield no aligned sites.
    pub is_identical: &'a [bool],
    /// Whether to produce [`BatchResult::aligned_sites`] and recolorings.
    pub aligns_sites: bool,
}

impl FunctionMatcher<'_> {
    /// Validates and matches every function. With `collects_sites`, the same pass collects the original's own sites.
    pub(crate) fn match_all(&self, collects_sites: bool) -> Result<ModuleMatches, ModuleError> {
        let match_batch = |scratch: &mut Scratch, original_indices: Range<usize>| {
            let mut sites = FunctionSites::default();
            let result =
                self.match_by_content(scratch, original_indices.clone(), collects_sites.then_some(&mut sites))?;
            Ok::<_, ModuleError>((result, (original_indices, sites)))
        };
        let (results, original_sites) =
            try_map_parallel(split_into_batches(self.original), match_batch)?.into_iter().unzip();
        self.propagate_matches(results, original_sites)
    }

    /// Matches the functions at `original_indices`, and those that propagation reaches from them.
    pub(crate) fn match_subset(&self, original_indices: &[usize]) -> Result<ModuleMatches, ModuleError> {
        let match_chunk =
            |scratch: &mut Scratch, chunk: &[usize]| self.match_by_content(scratch, chunk.iter().copied(), None);
        self.propagate_matches(try_map_parallel(original_indices.chunks(64).collect(), match_chunk)?, Vec::new())
    }

    fn propagate_matches(
        &self,
        mut new_results: Vec<BatchResult>,
        original_sites: Vec<SiteBatch>,
    ) -> Result<ModuleMatches, ModuleError> {
        let (mut matches, mut batch_results) = (vec![None; self.original.functions.len()], Vec::new());
        for round in 0..=MAX_PROPAGATION_ROUNDS {
            let mut is_new = vec![false; matches.len()];
            for &(original_index, matched) in new_results.iter().flat_map(|result| &result.matches) {
                (matches[original_index], is_new[original_index]) = (Some(matched), true);
            }
            let hints: Vec<_> = new_results.iter_mut().map(|result| std::mem::take(&mut result.hints)).collect();
            batch_results.append(&mut new_results);
            if round < MAX_PROPAGATION_ROUNDS && is_new.contains(&true) {
                let worklist = self.propagate_candidates(&matches, &is_new, &hints);
                let match_chunk = |scratch: &mut Scratch, chunk: &[_]| self.match_propagated(scratch, chunk);
                new_results =
                    worklist.par_chunks(16).map_init(Scratch::default, match_chunk).collect::<Result<_, _>>()?;
            }
        }
        Ok(ModuleMatches { matches, batch_results, original_sites })
    }

    fn match_by_content(
        &self,
        scratch: &mut Scratch,
        original_indices: impl Iterator<Item = usize>,
        mut sites: Option<&mut FunctionSites>,
    ) -> Result<BatchResult, ModuleError> {
        let (mut result, mut index_shift) = (BatchResult::default(), 0);
        for original_index in original_indices {
            if self.is_identical[original_index] {
                result.matches.push((original_index, Match { suspect_index: original_index, similarity: 1.0 }));
                continue;
            }
            analyze_function(self.original, original_index, &mut scratch.analysis, sites.as_deref_mut())?;
            scratch.tokens.tokenize(&scratch.analysis);
            let fingerprint = scratch.tokens.compute_fingerprint(self.original.functions[original_index].body.len());
            let expected_index = original_index.wrapping_add(index_shift);
            let matched = if let Some(suspect_index) = self.index.find_by_fingerprint(fingerprint, expected_index) {
                let suspect_tokens = &self.index.summaries[suspect_index].token_hashes;
                scratch.differ.diff_tokens(&scratch.tokens.hashes, suspect_tokens, &[], &mut scratch.best_token_map);
                Some(Match { suspect_index, similarity: 1.0 })
            } else {
                let candidates = self.index.find_candidates(&scratch.tokens.hashes, &mut scratch.query);
                self.select_best_candidate(scratch, &candidates, |token_count, summary| {
                    let is_comparable =
                        summary.token_hashes.len() <= 2 * token_count && token_count >= MIN_DISTINCTIVE_TOKENS;
                    if is_comparable {
                        MIN_SIMILARITY
                    } else {
                        MIN_SIMILARITY.max(MIN_INLINED_TOKENS / token_count as f64)
                    }
                })
            };
            if let Some(matched) = matched {
                index_shift = matched.suspect_index.wrapping_sub(original_index);
                self.record_match(scratch, original_index, matched, &mut result);
            }
        }
        Ok(result)
    }

    /// For each unmatched function, lists the candidates that its call sites and newly matched neighbors suggest.
    fn propagate_candidates(
        &self,
        matches: &[Option<Match>],
        is_new: &[bool],
        hints: &[Vec<CallSiteHint>],
    ) -> Vec<PropagatedCandidates> {
        let mut hints: Vec<CallSiteHint> = hints
            .iter()
            .flatten()
            .filter(|hint| matches[hint.original_callee_index as usize].is_none())
            .copied()
            .collect();
        hints.sort_unstable();
        let list_candidates = |original_index: usize| {
            let original_size = self.original.functions[original_index].body.len();
            let candidate_if_similar_size = |function_index: usize| {
                let suspect_size = self.suspect.functions.get(function_index)?.body.len();
                let is_similar = original_size.max(suspect_size) <= MAX_SIZE_RATIO * original_size.min(suspect_size);
                is_similar.then(|| Candidate { function_index, seeds: Vec::new() })
            };
            let first_hint = hints.partition_point(|hint| (hint.original_callee_index as usize) < original_index);
            let own_hints =
                hints[first_hint..].iter().take_while(|hint| hint.original_callee_index as usize == original_index);
            let mut candidates = Vec::new();
            for hint in own_hints.take(MAX_CALL_SITES) {
                let caller_index = hint.suspect_caller_index as usize;
                let calls = &self.index.summaries[caller_index].calls;
                let next_call = calls.partition_point(|call| call.token_index < hint.token_index);
                let nearby_calls = calls[next_call.saturating_sub(1)..].iter().take(3);
                let callees =
                    nearby_calls.filter_map(|call| resolve_callee(self.suspect, caller_index, call.callee_wasm_index));
                candidates.extend(callees.filter_map(candidate_if_similar_size));
                // The function may have been inlined into the caller.
                if self.suspect.functions[caller_index].body.len() >= original_size / 2 {
                    let seed = TokenPair { old: 0, new: hint.token_index };
                    candidates.push(Candidate { function_index: caller_index, seeds: vec![seed] });
                }
            }
            for offset in [1, -1] {
                let neighbor_index = original_index.wrapping_add_signed(-offset);
                let neighbor = matches.get(neighbor_index).copied().flatten().filter(|_| is_new[neighbor_index]);
                let expected_index = neighbor.map(|matched| matched.suspect_index.wrapping_add_signed(offset));
                candidates.extend(expected_index.and_then(candidate_if_similar_size));
            }
            (!candidates.is_empty()).then_some(PropagatedCandidates { original_index, candidates })
        };
        (0..matches.len()).filter(|&index| matches[index].is_none()).filter_map(list_candidates).collect()
    }

    fn match_propagated(
        &self,
        scratch: &mut Scratch,
        worklist: &[PropagatedCandidates],
    ) -> Result<BatchResult, ModuleError> {
        let mut result = BatchResult::default();
        for PropagatedCandidates { original_index, candidates } in worklist {
            let function = &self.original.functions[*original_index];
            scratch.analysis.analyze_prevalidated(function, self.original.body(function))?;
            scratch.tokens.tokenize(&scratch.analysis);
            if let Some(matched) = self.select_best_candidate(scratch, candidates, |_, _| MIN_PROPAGATED_SIMILARITY) {
                self.record_match(scratch, *original_index, matched, &mut result);
            }
        }
        Ok(result)
    }

    /// Returns the most similar candidate that reaches its threshold, and leaves its diff in `scratch.best_token_map`.
    /// `get_threshold` receives the original function's token count and the candidate's summary.
    fn select_best_candidate(
        &self,
        scratch: &mut Scratch,
        candidates: &[Candidate],
        get_threshold: impl Fn(usize, &FunctionSummary) -> f64,
    ) -> Option<Match> {
        let (original_tokens, mut best) = (&scratch.tokens.hashes, None::<Match>);
        let token_count = original_tokens.len();
        for Candidate { function_index, seeds } in candidates {
            let summary = &self.index.summaries[*function_index];
            let suspect_tokens = &summary.token_hashes;
            let threshold = get_threshold(token_count, summary).max(best.map_or(0.0, |best| best.similarity));
            let is_too_long = seeds.is_empty() && suspect_tokens.len() > search_window(token_count);
            if is_too_long || threshold * token_count as f64 > token_count.min(suspect_tokens.len()) as f64 {
                continue;
            }
            let similarity =
                scratch.differ.diff_tokens(original_tokens, suspect_tokens, seeds, &mut scratch.candidate_token_map);
            if similarity >= threshold && best.is_none_or(|best| similarity > best.similarity) {
                std::mem::swap(&mut scratch.best_token_map, &mut scratch.candidate_token_map);
                best = Some(Match { suspect_index: *function_index, similarity });
                if similarity >= CONFIDENT_SIMILARITY {
                    break;
                }
            }
        }
        best
    }

    fn record_match(&self, scratch: &mut Scratch, original_index: usize, matched: Match, result: &mut BatchResult) {
        result.matches.push((original_index, matched));
        let summary = &self.index.summaries[matched.suspect_index];
        let mapping = FunctionMapping::new(&scratch.analysis, &scratch.tokens, summary, &mut scratch.best_token_map);
        let suspect_index = matched.suspect_index as u32;
        result.hints.extend(scratch.analysis.calls().iter().filter_map(|call| {
            Some(CallSiteHint {
                original_callee_index: resolve_callee(self.original, original_index, call.callee)? as u32,
                suspect_caller_index: suspect_index,
                token_index: mapping.map_access(call.next_access),
            })
        }));
        if self.aligns_sites {
            let original_index = original_index as u32;
            let mut emit_site = |site: Site| result.aligned_sites.push(Site { function_index: suspect_index, ..site });
            let mut emit_recoloring =
                |recoloring| result.recolorings.push(MatchedRecoloring { original_index, suspect_index, recoloring });
            scratch.coloring_aligner.align_sites(&mapping, &mut emit_site, &mut emit_recoloring);
            order_sites::align_sites(&mapping, &mut emit_site);
        }
    }
}

/// Converts `callee_wasm_index`, in the core module of the function at `caller_index`, to a function index. Returns
/// `None` for an import.
fn resolve_callee(module: &Module<'_>, caller_index: usize, callee_wasm_index: u32) -> Option<usize> {
    let caller = &module.functions[caller_index];
    let callee_index = (caller_index + callee_wasm_index as usize).checked_sub(caller.wasm_index as usize)?;
    match module.functions.get(callee_index) {
        Some(callee) if (callee.core_index, callee.wasm_index) == (caller.core_index, callee_wasm_index) => {
            Some(callee_index)
        }
        // In a module that was parsed with error recovery, the indices are not contiguous.
        _ => module.find_function_index(caller.core_index, callee_wasm_index),
    }
}
