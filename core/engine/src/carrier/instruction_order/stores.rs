//! The store carrier: the order of two stores through the same base to disjoint extents. No optimizer reorders stores.
//!
//! The swap is legal if neither store can trap without the other. In linear memory, an earlier access must have proved
//! both to be in bounds. In a struct, both trap exactly if the reference is null.

use super::dependence::{check_independence, hash_with_webs};
use crate::analysis::{FunctionAnalysis, Statement};
use crate::format::{Channel, Hazards, Site, rules};

/// Builds the site of two adjacent statements, if they are such a pair of stores.
#[inline]
pub(crate) fn build_store_site(analysis: &FunctionAnalysis, first: &Statement, second: &Statement) -> Option<Site> {
    let (first_extent, second_extent) = (first.stored_extent?, second.stored_extent?);
    let [first_base, second_base] =
        [first, second].map(|store| analysis.summarize_access(store.instructions.first_access));
    if first_base.web != second_base.web || first_extent.overlaps(second_extent) {
        return None;
    }
    let base_local = &analysis.locals()[first_base.local.index()];
    let hazards = Hazards {
        traps: base_local.is_nullable(),
        ..check_independence(analysis, &first.instructions, &second.instructions)?
    };
    // Optimizers change the hashes of reference webs too often for those to be part of a site ID.
    let hashes = [first.instructions, second.instructions]
        .map(|range| if base_local.is_reference() { range.hash } else { hash_with_webs(analysis, &range) });
    Some(Site { hazards, ..rules::build_order_site(Channel::Stores, 0, hashes, 1)? })
}
