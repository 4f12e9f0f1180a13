//! The planned edits of one function, and the interface of the carriers that add to them.

use super::candidate::CandidateList;
use super::coloring::Coloring;
use super::target::TargetPattern;
use crate::analysis::{ConstantComparison, FunctionAnalysis};
use crate::debug_info::{FunctionConstraints, FunctionEdit};
use crate::format::Site;
use crate::module::Swap;

/// A carrier whose sites are inside function bodies.
pub(super) trait FunctionCarrier: Sync {
    /// Appends the sites of one function to `sites`, each tagged by [`CandidateList::tag_site`].
    fn find_sites(&self, analysis: &FunctionAnalysis, sites: &mut Vec<Site>);

    /// Adds the edits that make its active sites encode their `target` bits. The analysis of `plan` may be partial.
    fn plan_edits(&self, plan: &mut RewritePlan<'_>, target: &dyn TargetPattern);
}

/// The edits to one function body.
pub struct RewritePlan<'a> {
    pub(super) analysis: &'a FunctionAnalysis,
    pub(super) constraints: FunctionConstraints<'a>,
    /// The sites of the function that the mark uses.
    active_sites: &'a [Site],
    /// The new assignment of webs to locals.
    pub coloring: Coloring<'a>,
    /// The comparisons that are replaced by their equivalent form.
    pub(super) replaced_comparisons: Vec<ConstantComparison>,
    /// The swaps, which are applied in this order after all other edits.
    pub swaps: Vec<Swap>,
}

impl<'a> RewritePlan<'a> {
    /// Creates a plan without edits.
    pub(super) fn new(
        analysis: &'a FunctionAnalysis,
        constraints: FunctionConstraints<'a>,
        active_sites: &'a [Site],
    ) -> Self {
        Self {
            analysis,
            constraints,
            active_sites,
            coloring: Coloring::new(analysis, constraints),
            replaced_comparisons: Vec::new(),
            swaps: Vec::new(),
        }
    }

    /// Returns the keys of the candidates in `list` whose sites are active.
    pub(super) fn list_active_candidates(&self, list: CandidateList) -> impl Iterator<Item = usize> + use<'a> {
        self.active_sites.iter().filter_map(move |site| list.get_key(site))
    }

    /// Describes the edits, for updating the debug information of the function at `function_index`.
    pub(crate) fn describe_edit(&self, function_index: usize) -> FunctionEdit {
        let comparison_ranges = self.replaced_comparisons.iter().map(ConstantComparison::byte_range);
        FunctionEdit {
            function_index,
            recolored_accesses: self.coloring.list_recolored_accesses().collect(),
            modified_ranges: comparison_ranges.chain(self.swaps.iter().map(Swap::byte_range)).collect(),
        }
    }

    /// Applies the edits to `body`, which must equal the analyzed body.
    pub fn apply(&self, body: &mut [u8]) {
        self.coloring.apply(body);
        self.replaced_comparisons.iter().for_each(|comparison| comparison.write_alternate_form(body));
        self.swaps.iter().for_each(|swap| swap.apply(body));
    }
}
