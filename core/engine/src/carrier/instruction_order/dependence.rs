//! The data dependence test for two instruction ranges, and the hash that distinguishes ranges of the same shape.

use crate::analysis::{FunctionAnalysis, InstructionRange};
use crate::debug_info::EffectLevel;
use crate::format::{Channel, Hazards, Site, rules};

/// Returns the hazards of swapping `first` and `second`. Returns `None` if either exceeds the size limit, or if one
/// writes a web that the other accesses.
#[inline]
pub(crate) fn check_independence(
    analysis: &FunctionAnalysis,
    first: &InstructionRange,
    second: &InstructionRange,
) -> Option<Hazards> {
    let is_within_limit = |range: &InstructionRange| {
        rules::is_within_size_limit(range.end_access - range.first_access, range.end - range.start)
    };
    if !(is_within_limit(first) & is_within_limit(second)) {
        return None;
    }
    let [first_accesses, second_accesses] = [first, second].map(|range| analysis.summarize_accesses_in(range));
    let mut has_write = false;
    for (accesses, other_accesses) in [(&first_accesses, &second_accesses), (&second_accesses, &first_accesses)] {
        for write in accesses.clone().filter(|access| access.is_write) {
            if other_accesses.clone().any(|access| access.web == write.web) {
                return None;
            }
            has_write = true;
        }
    }
    let effects = first.effects | second.effects;
    Some(Hazards { calls: effects.may_call(), traps: effects.may_trap(), writes: has_write })
}

/// Returns the highest effect level among the instructions that changing `site` moves.
#[inline]
pub(crate) fn get_effect_level(site: &Site) -> EffectLevel {
    match site.hazards {
        Hazards { calls: true, .. } => EffectLevel::Calls,
        Hazards { traps: true, .. } => EffectLevel::Traps,
        Hazards { .. } if site.channel == Channel::Stores => EffectLevel::Stores,
        Hazards { .. } => EffectLevel::LocalsOnly,
    }
}

/// Combines the expression hash of `range` with the hashes of the webs that it accesses.
#[inline]
pub(crate) fn hash_with_webs(analysis: &FunctionAnalysis, range: &InstructionRange) -> u32 {
    rules::hash_instruction_range(
        range.hash,
        analysis.summarize_accesses_in(range).map(|access| analysis.webs()[access.web.index()].context_hash()),
    )
}
