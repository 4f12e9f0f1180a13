//! The statement carrier: the order of adjacent statements. It also dispatches to the store and reference carriers.

use super::dependence::check_independence;
use super::sort::sort_by_adjacent_swaps;
use super::{references, stores};
use crate::analysis::{FunctionAnalysis, Statement};
use crate::carrier::candidate::CandidateList;
use crate::carrier::plan::{FunctionCarrier, RewritePlan};
use crate::carrier::target::TargetPattern;
use crate::format::{Channel, Site, rules};
use crate::module::SwapKind;

pub struct StatementCarrier;

/// Builds the site of two statements, or returns `None` unless they are adjacent, independent and distinguishable.
#[inline(always)]
pub fn build_statement_site(analysis: &FunctionAnalysis, first: &Statement, second: &Statement) -> Option<Site> {
    if !first.is_followed_by(second) {
        return None;
    }
    if !first.instructions.effects.commutes_with_refined(second.instructions.effects) {
        return stores::build_store_site(analysis, first, second);
    }
    if !first.instructions.effects.commutes_with(second.instructions.effects) {
        return references::build_reference_statement_site(analysis, first, second);
    }
    let hazards = check_independence(analysis, &first.instructions, &second.instructions)?;
    let cost = rules::statement_cost([first.sets_local, second.sets_local]);
    Some(Site {
        hazards,
        ..rules::build_order_site(Channel::Statements, 0, [first.instructions.hash, second.instructions.hash], cost)?
    })
}

impl FunctionCarrier for StatementCarrier {
    fn find_sites(&self, analysis: &FunctionAnalysis, sites: &mut Vec<Site>) {
        for [first, second] in analysis.swappable_statements().array_windows() {
            let site = build_statement_site(analysis, first, second);
            sites.extend(site.map(|site| CandidateList::Statements.tag_site(first.instructions.start as usize, site)));
        }
    }

    /// Sorts each maximal sequence of adjacent statements that contains an active site.
    fn plan_edits(&self, plan: &mut RewritePlan<'_>, target: &dyn TargetPattern) {
        let (statements, mut sequence_end) = (plan.analysis.swappable_statements(), 0);
        let are_adjacent = |[first, second]: &&[Statement; 2]| first.is_followed_by(second);
        for offset in plan.list_active_candidates(CandidateList::Statements) {
            let index = statements.partition_point(|statement| (statement.instructions.start as usize) < offset);
            if index >= sequence_end {
                let sequence_start =
                    index - statements[..=index].array_windows().rev().take_while(are_adjacent).count();
                sequence_end = index + 1 + statements[index..].array_windows().take_while(are_adjacent).count();
                sort_statements(plan, statements[sequence_start..sequence_end].to_vec(), target);
            }
        }
    }
}

/// Plans the swaps that put `sequence` in its target order, updating the offsets of the statements after each swap.
fn sort_statements(plan: &mut RewritePlan<'_>, mut sequence: Vec<Statement>, target: &dyn TargetPattern) {
    let analysis = plan.analysis;
    sort_by_adjacent_swaps(&mut sequence, |first, second| {
        let site = build_statement_site(analysis, first, second);
        let is_swapped = plan.try_swap(site, [first.instructions, second.instructions], SwapKind::Statements, target);
        if is_swapped {
            let (start, end) = (first.instructions.start, second.instructions.end);
            let middle = start + (end - second.instructions.start);
            (second.instructions.start, second.instructions.end) = (start, middle);
            (first.instructions.start, first.instructions.end) = (middle, end);
        }
        is_swapped
    });
}
