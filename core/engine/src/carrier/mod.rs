//! The carriers: families of semantics-preserving choices that can each encode bits. One such choice is a *site*.
//!
//! A carrier lists the sites of a function or module, and plans the edits that make them encode a [`TargetPattern`].
//! This module knows nothing of keys. Imports run one way: this file dispatches through `table` to the carriers, which
//! build on `plan`, `coloring` and `target`.

pub mod bounds;
mod candidate;
pub mod coloring;
pub mod instruction_order;
mod interference;
mod plan;
pub mod section_order;
mod table;
mod target;
pub mod web_predecessors;

pub use plan::RewritePlan;
pub use table::{Carrier, UnknownCarrier};
pub use target::TargetPattern;

use crate::analysis::FunctionAnalysis;
use crate::debug_info::FunctionConstraints;
use crate::format::{Channel, Site};
use section_order::{ModuleItems, SectionOrderError};

/// Appends the sites of the analyzed function, whose index is `function_index`, to `sites`.
pub fn find_sites(analysis: &FunctionAnalysis, function_index: u32, sites: &mut Vec<Site>) {
    let previous_count = sites.len();
    table::list_function_carriers().for_each(|carrier| carrier.find_sites(analysis, sites));
    sites[previous_count..].iter_mut().for_each(|site| site.function_index = function_index);
}

/// Returns the sites in the order of a module's functions and exports.
pub(crate) fn find_section_sites(items: &ModuleItems<'_>) -> Vec<Site> {
    let mut sites = Vec::new();
    table::list_section_carriers().rev().for_each(|(_, implementation)| implementation.find_sites(items, &mut sites));
    sites
}

/// Whether `carrier` permutes the entries of a section, as opposed to editing function bodies.
pub(crate) fn is_section_carrier(carrier: Carrier) -> bool {
    table::list_section_carriers().any(|(section_carrier, _)| section_carrier == carrier)
}

/// Estimates the probability that the debug constraints of its function allow changing `site`.
#[inline]
pub(crate) fn estimate_mutable_fraction<'a>(
    site: &Site,
    get_constraints: impl FnOnce() -> FunctionConstraints<'a>,
) -> f64 {
    match site.channel {
        Channel::MergeWebs | Channel::SingleWebs => get_constraints().estimate_recolorable_fraction(),
        Channel::Statements
        | Channel::Operands
        | Channel::Select
        | Channel::Bounds
        | Channel::Stores
        | Channel::References => {
            get_constraints().estimate_swappable_fraction(instruction_order::get_effect_level(site))
        }
        Channel::Exports | Channel::Functions => 1.0,
    }
}

/// Applies the section carriers among `carriers` to `bytes`, whose function bodies have already been rewritten.
pub(crate) fn reorder_sections(
    carriers: &[Carrier],
    items: &ModuleItems<'_>,
    bytes: Vec<u8>,
    target: &dyn TargetPattern,
) -> Result<Vec<u8>, SectionOrderError> {
    let mut enabled = table::list_section_carriers().filter(|(carrier, _)| carriers.contains(carrier));
    enabled.try_fold(bytes, |bytes, (_, implementation)| implementation.reorder_entries(items, bytes, target))
}

impl<'a> RewritePlan<'a> {
    /// Plans the edits that make as many of `active_sites` as possible encode their `target` bits. `active_sites` is a
    /// subsequence of what [`find_sites`] returns for the function.
    pub fn build(
        analysis: &'a FunctionAnalysis,
        constraints: FunctionConstraints<'a>,
        active_sites: &'a [Site],
        target: &impl TargetPattern,
    ) -> Self {
        let mut plan = Self::new(analysis, constraints, active_sites);
        // Operands are swapped before their enclosing statements, so that each swap finds its instructions at the
        // analyzed offsets. Coloring is last, because each swap adds constraint edges that recoloring must respect.
        table::list_function_carriers().rev().for_each(|carrier| carrier.plan_edits(&mut plan, target));
        plan
    }
}
