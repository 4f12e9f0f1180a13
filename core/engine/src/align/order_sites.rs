//! Observes the original's statement, operand and bound sites in the suspect, by a nearest-neighbor search around the
//! position that the token diff predicts.
//!
//! The embedder orders each sequence of statements by insertion sort. Replaying that sort against the suspect's order
//! yields an observation for every comparison, whereas blind detection sees only the statements that end up adjacent.

use super::function_mapping::FunctionMapping;
use super::summary::{OperandPairSummary, StatementSummary, find_defined_web};
use crate::analysis::{ConstantComparison, InstructionRange, OperandPair, Statement, WebId};
use crate::carrier::bounds;
use crate::carrier::instruction_order::{build_operand_site, build_statement_site, sort_by_adjacent_swaps};
use crate::format::{Site, SiteStatus};

/// The number of items that are searched on each side of the predicted position.
const SEARCH_RADIUS: usize = 12;
/// The maximum distance in tokens from the predicted position, for a comparison whose operand does not match.
const MAX_TOKEN_DISTANCE: u32 = 2;
/// The highest match score, which ends the search.
const EXACT_MATCH_SCORE: usize = usize::MAX;

/// A statement of the original, and the matching statement of the suspect.
struct StatementMatch {
    /// The index within the original's sequence.
    original_index: usize,
    /// The index among all statements of the suspect's function.
    suspect_index: usize,
}

/// Calls `emit_site` with each order or bound site of the original that has a match in the suspect.
pub(super) fn align_sites(mapping: &FunctionMapping<'_>, emit_site: &mut impl FnMut(Site)) {
    let analysis = mapping.original;
    let mut matches = Vec::new();
    for sequence in analysis.statements().chunk_by(Statement::is_followed_by) {
        if sequence.array_windows().any(|[first, second]| build_statement_site(analysis, first, second).is_some()) {
            match_statements(mapping, sequence, &mut matches);
            replay_insertion_sort(mapping, sequence, &mut matches, emit_site);
        }
    }
    for pair in analysis.operand_pairs() {
        if let Some(site) = build_operand_site(analysis, pair)
            && let Some(is_swapped) = detect_operand_swap(mapping, pair)
        {
            emit_site(apply_flip(site, is_swapped));
        }
    }
    for comparison in analysis.constant_comparisons() {
        if let Some(is_flipped) = detect_bound_flip(mapping, comparison) {
            emit_site(apply_flip(bounds::build_site(analysis, comparison), is_flipped));
        }
    }
}

/// The original's `site` with the bit and status that the suspect has.
fn apply_flip(site: Site, is_flipped: bool) -> Site {
    Site {
        bit: site.bit != is_flipped,
        status: if is_flipped { SiteStatus::Changed } else { SiteStatus::Observed },
        ..site
    }
}

/// Greedily matches the statements of `sequence`, and replaces the contents of `matches` with the result.
fn match_statements(mapping: &FunctionMapping<'_>, sequence: &[Statement], matches: &mut Vec<StatementMatch>) {
    let candidates = &mapping.suspect.statements;
    matches.clear();
    for (original_index, statement) in sequence.iter().enumerate() {
        let expected_token = mapping.map_access(statement.instructions.first_access);
        let mapped_web = find_defined_web(mapping.original, statement).map(|web| mapping.map_web(web));
        let defines_same_web =
            |candidate: &StatementSummary| mapped_web.is_none_or(|web| web == Some(candidate.defined_web));
        let is_unclaimed = |index: usize| {
            !matches.iter().rev().take(2 * SEARCH_RADIUS).any(|previous| previous.suspect_index == index)
        };
        let score_candidate = |index: usize| {
            let candidate = &candidates[index];
            let score = match (candidate.hash == statement.instructions.hash, defines_same_web(candidate)) {
                (true, true) => EXACT_MATCH_SCORE,
                (false, true) if statement.sets_local => 2,
                (has_same_hash, _) => usize::from(has_same_hash),
            };
            if score > 0 && is_unclaimed(index) { score } else { 0 }
        };
        let successor = matches
            .last()
            .map(|previous| previous.suspect_index + 1)
            .filter(|&index| candidates.get(index).is_some_and(|candidate| candidate.token_index == expected_token));
        let center =
            successor.unwrap_or_else(|| candidates.partition_point(|candidate| candidate.token_index < expected_token));
        let best = find_best_nearby(center, candidates.len(), score_candidate);
        matches.extend(best.map(|suspect_index| StatementMatch { original_index, suspect_index }));
    }
}

fn replay_insertion_sort(
    mapping: &FunctionMapping<'_>,
    sequence: &[Statement],
    matches: &mut [StatementMatch],
    emit_site: &mut impl FnMut(Site),
) {
    let suspect_statements = &mapping.suspect.statements;
    sort_by_adjacent_swaps(matches, |first, second| {
        let is_swapped = second.suspect_index < first.suspect_index;
        let (earlier, later) = (&sequence[first.original_index], &sequence[second.original_index]);
        let made_adjacent = Statement {
            instructions: InstructionRange { start: earlier.instructions.end, ..later.instructions },
            ..*later
        };
        // If an optimizer moved the two into different sequences, it also determined their order.
        if suspect_statements[first.suspect_index].sequence_id == suspect_statements[second.suspect_index].sequence_id
            && let Some(site) = build_statement_site(mapping.original, earlier, &made_adjacent)
        {
            emit_site(apply_flip(site, is_swapped));
        }
        is_swapped
    });
}

/// Whether the suspect has the operands of `pair` in the opposite order. Returns `None` if no pair matches, or if the
/// order is ambiguous.
fn detect_operand_swap(mapping: &FunctionMapping<'_>, pair: &OperandPair) -> Option<bool> {
    let (candidates, expected_token) =
        (&mapping.suspect.operand_pairs, mapping.map_access(pair.operands[1].end_access));
    let score_order = |candidate: &OperandPairSummary, is_swapped: bool| -> usize {
        let score_operand = |original_side: usize| {
            let (operand, suspect_side) = (&pair.operands[original_side], original_side ^ usize::from(is_swapped));
            let token_range = candidate.token_boundaries[suspect_side] as usize
                ..candidate.token_boundaries[suspect_side + 1] as usize;
            let suspect_webs = &mapping.suspect.token_webs[token_range];
            let is_accessed =
                |web: &WebId| suspect_webs.iter().take(4 * SEARCH_RADIUS).any(|suspect_web| suspect_web == web);
            let mapped_webs =
                mapping.original.accesses_in(operand).iter().filter_map(|access| mapping.map_web(access.web));
            2 * usize::from(operand.hash == candidate.operand_hashes[suspect_side])
                + mapped_webs.filter(is_accessed).count()
        };
        score_operand(0) + score_operand(1)
    };
    let score_candidate = |index: usize| {
        let candidate = &candidates[index];
        if candidate.hash != pair.hash {
            return 0;
        }
        let max_score = 4 + pair.operands[1].end_access - pair.operands[0].first_access;
        let score = score_order(candidate, false).max(score_order(candidate, true));
        if score == max_score as usize { EXACT_MATCH_SCORE } else { score }
    };
    let center = candidates.partition_point(|candidate| candidate.token_boundaries[2] < expected_token);
    let best = &candidates[find_best_nearby(center, candidates.len(), score_candidate)?];
    let (same_order_score, swapped_score) = (score_order(best, false), score_order(best, true));
    (same_order_score != swapped_score && same_order_score.max(swapped_score) >= 2)
        .then_some(swapped_score > same_order_score)
}

/// Whether the suspect has the other form of `comparison`, such as `x <= 7` for `x < 8`. Returns `None` if none
/// matches.
fn detect_bound_flip(mapping: &FunctionMapping<'_>, comparison: &ConstantComparison) -> Option<bool> {
    let (candidates, expected_token) = (&mapping.suspect.comparisons, mapping.map_access(comparison.next_access));
    let compared_web = mapping.original.find_compared_web(comparison);
    let mapped_web = compared_web.and_then(|web| mapping.map_web(web));
    let score_candidate = |index: usize| {
        let candidate = &candidates[index];
        let has_same_operand = if compared_web.is_some() {
            mapped_web == Some(candidate.compared_web)
        } else {
            candidate.operand_hash == comparison.operand_hash
        };
        match (candidate.hash == comparison.hash, has_same_operand) {
            (true, true) => EXACT_MATCH_SCORE,
            (has_same_hash, _) => {
                usize::from(has_same_hash && candidate.next_token_index.abs_diff(expected_token) <= MAX_TOKEN_DISTANCE)
            }
        }
    };
    let center = candidates.partition_point(|candidate| candidate.next_token_index < expected_token);
    let best = &candidates[find_best_nearby(center, candidates.len(), score_candidate)?];
    Some(best.is_inclusive != comparison.is_inclusive)
}

/// Searches outward from `center` for the index below `length` with the highest positive score. The nearest wins a tie.
fn find_best_nearby(center: usize, length: usize, compute_score: impl Fn(usize) -> usize) -> Option<usize> {
    let (mut best_index, mut max_score) = (None, 0);
    for step in 0..2 * SEARCH_RADIUS {
        let index = if step.is_multiple_of(2) { center + step / 2 } else { center.wrapping_sub(step.div_ceil(2)) };
        let score = if index < length { compute_score(index) } else { 0 };
        if score == EXACT_MATCH_SCORE {
            return Some(index);
        }
        if score > max_score {
            (best_index, max_score) = (Some(index), score);
        }
    }
    best_index
}
