//! The back reference from a site to its rewrite candidate: a tagged index in `Site::choice_index`.

use crate::format::Site;

/// The number of low bits that encode the [`CandidateList`].
const TAG_BITS: u32 = 2;

/// The list of a function's analysis that contains a candidate.
#[derive(Clone, Copy)]
pub(super) enum CandidateList {
    Webs,
    /// Keyed by start offset instead of by index, because a packed analysis omits some statements.
    Statements,
    OperandPairs,
    ConstantComparisons,
}

impl CandidateList {
    /// Returns `site` with a reference to the candidate that has `key` in this list.
    #[inline]
    pub(crate) fn tag_site(self, key: usize, site: Site) -> Site {
        Site { choice_index: (key as u32) << TAG_BITS | self as u32, ..site }
    }

    /// Returns the key of the candidate of `site`, or `None` if that is in another list.
    #[inline]
    pub(crate) fn get_key(self, site: &Site) -> Option<usize> {
        (site.choice_index & ((1 << TAG_BITS) - 1) == self as u32).then_some(site.choice_index as usize >> TAG_BITS)
    }
}
