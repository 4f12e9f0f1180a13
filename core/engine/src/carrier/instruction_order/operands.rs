//! The operand and select carriers: the order of the operands of a binary operator, or of the arms of a `select`.

use super::dependence::{check_independence, hash_with_webs};
use super::references;
use crate::analysis::{FunctionAnalysis, OperandPair};
use crate::carrier::candidate::CandidateList;
use crate::carrier::plan::{FunctionCarrier, RewritePlan};
use crate::carrier::target::TargetPattern;
use crate::format::{Channel, Site, rules};
use crate::module::SwapKind;

pub struct OperandCarrier;

/// Builds the site of `pair`, or returns `None` if its operands are dependent or indistinguishable.
pub fn build_operand_site(analysis: &FunctionAnalysis, pair: &OperandPair) -> Option<Site> {
    let [first, second] = &pair.operands;
    if pair.are_references || !first.effects.commutes_with(second.effects) {
        return references::build_reference_operand_site(analysis, pair);
    }
    let hazards = check_independence(analysis, first, second)?;
    let channel = if pair.kind == SwapKind::Operands { Channel::Operands } else { Channel::Select };
    // Operands with equal expression hashes are distinguished by their webs.
    let hashes = pair
        .operands
        .map(|operand| if first.hash == second.hash { hash_with_webs(analysis, &operand) } else { operand.hash });
    Some(Site { hazards, ..rules::build_order_site(channel, pair.hash, hashes, 1)? })
}

impl FunctionCarrier for OperandCarrier {
    fn find_sites(&self, analysis: &FunctionAnalysis, sites: &mut Vec<Site>) {
        let build_tagged_site =
            |(index, pair)| Some(CandidateList::OperandPairs.tag_site(index, build_operand_site(analysis, pair)?));
        sites.extend(analysis.operand_pairs().iter().enumerate().filter_map(build_tagged_site));
    }

    fn plan_edits(&self, plan: &mut RewritePlan<'_>, target: &dyn TargetPattern) {
        let analysis = plan.analysis;
        for pair in
            plan.list_active_candidates(CandidateList::OperandPairs).map(|index| &analysis.operand_pairs()[index])
        {
            plan.try_swap(build_operand_site(analysis, pair), pair.operands, pair.kind, target);
        }
    }
}
