//! The bounds carrier: a site is a comparison with a constant, and its bit selects between `x < 8` and `x <= 7`.
//!
//! The edit moves no instruction and changes no local, so it leaves debug information valid.

use super::candidate::CandidateList;
use super::plan::{FunctionCarrier, RewritePlan};
use super::target::TargetPattern;
use crate::analysis::{ConstantComparison, FunctionAnalysis};
use crate::debug_info::EffectLevel;
use crate::format::{Site, rules};

pub(super) struct BoundsCarrier;

/// Builds the site of `comparison`. The compared operand is identified by its web if it has one.
#[inline]
pub fn build_site(analysis: &FunctionAnalysis, comparison: &ConstantComparison) -> Site {
    let web_hash = analysis.find_compared_web(comparison).map(|web| analysis.webs()[web.index()].context_hash());
    rules::build_bound_site(comparison.hash, web_hash.unwrap_or(comparison.operand_hash), comparison.is_inclusive)
}

impl FunctionCarrier for BoundsCarrier {
    fn find_sites(&self, analysis: &FunctionAnalysis, sites: &mut Vec<Site>) {
        let comparisons = analysis.constant_comparisons().iter().enumerate();
        sites.extend(comparisons.map(|(index, comparison)| {
            CandidateList::ConstantComparisons.tag_site(index, build_site(analysis, comparison))
        }));
    }

    fn plan_edits(&self, plan: &mut RewritePlan<'_>, target: &dyn TargetPattern) {
        let (analysis, constraints) = (plan.analysis, plan.constraints);
        let should_replace = |comparison: &&ConstantComparison| {
            target(&build_site(analysis, comparison)) == Some(!comparison.is_inclusive)
                && constraints.allows_swap(comparison.byte_range(), EffectLevel::LocalsOnly)
        };
        let active_indices = plan.list_active_candidates(CandidateList::ConstantComparisons);
        plan.replaced_comparisons
            .extend(active_indices.map(|index| &analysis.constant_comparisons()[index]).filter(should_replace));
    }
}
