//! Adds a swap to a rewrite plan, with the constraint edges that keep it correct under recoloring.

use super::dependence::get_effect_level;
use crate::analysis::InstructionRange;
use crate::carrier::plan::RewritePlan;
use crate::carrier::target::TargetPattern;
use crate::format::Site;
use crate::module::{Swap, SwapKind};

/// The maximum access count of a web that is recolored to remove a false dependence.
const MAX_RECOLORED_ACCESSES: u32 = 8;

impl RewritePlan<'_> {
    /// Plans to swap the adjacent `ranges` if their `site` differs from its `target` bit and the swap can be made
    /// legal. Returns whether it was planned.
    pub(super) fn try_swap(
        &mut self,
        site: Option<Site>,
        ranges: [InstructionRange; 2],
        kind: SwapKind,
        target: &dyn TargetPattern,
    ) -> bool {
        let [first, second] = ranges;
        let swap = Swap { start: first.start, middle: first.end, end: second.end, kind };
        let is_planned = site.is_some_and(|site| {
            target(&site) == Some(!site.bit)
                && self.constraints.allows_swap(swap.byte_range(), get_effect_level(&site))
                && self.try_remove_false_dependences(&first, &second)
        });
        self.swaps.extend(is_planned.then_some(swap));
        is_planned
    }

    /// Adds a constraint edge for each pair of accesses, one from each range, that includes a write. Without those
    /// edges the swap and a recoloring could each be correct alone, and incorrect together.
    fn try_remove_false_dependences(&mut self, first: &InstructionRange, second: &InstructionRange) -> bool {
        let (analysis, coloring) = (self.analysis, &mut self.coloring);
        let [first_accesses, second_accesses] = [first, second].map(|range| analysis.summarize_accesses_in(range));
        if first_accesses.clone().chain(second_accesses.clone()).any(|access| coloring.is_pinned_write(access)) {
            return false;
        }
        first_accesses
            .flat_map(|earlier| second_accesses.clone().map(move |later| (earlier, later)))
            .filter(|(earlier, later)| earlier.is_write | later.is_write)
            .all(|(earlier, later)| coloring.try_add_constraint_edge(earlier.web, later.web, MAX_RECOLORED_ACCESSES))
    }
}
