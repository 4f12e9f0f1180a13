//! Lifts the token diff of two matched functions to a mapping of their accesses and def-use webs.

use super::diff::UNMATCHED;
use super::summary::{FunctionSummary, TokenSequence, WebSummary};
use crate::analysis::{FunctionAnalysis, WebId};

/// The correspondence between a function of the original and the suspect's function that contains it.
pub(super) struct FunctionMapping<'a> {
    pub original: &'a FunctionAnalysis,
    pub suspect: &'a FunctionSummary,
    original_tokens: &'a TokenSequence,
    /// For each original token and for the end position, the matching or expected token index in the suspect.
    token_map: &'a [u32],
    /// For each original web, the vote of its tokens on the suspect's web.
    web_votes: Vec<MajorityVote>,
}

impl<'a> FunctionMapping<'a> {
    /// `token_map` is the output of the diff. Its unmatched entries are replaced by the position after the previous
    /// match.
    pub fn new(
        original: &'a FunctionAnalysis,
        original_tokens: &'a TokenSequence,
        suspect: &'a FunctionSummary,
        token_map: &'a mut Vec<u32>,
    ) -> Self {
        let mut web_votes = vec![MajorityVote::default(); original.webs().len()];
        let mut expected_index = token_map.iter().copied().find(|&index| index != UNMATCHED).unwrap_or(0);
        for (suspect_index, web) in token_map.iter_mut().zip(&original_tokens.webs) {
            if *suspect_index == UNMATCHED {
                *suspect_index = expected_index;
                continue;
            }
            expected_index = *suspect_index + 1;
            if let Some(vote) = web_votes.get_mut(web.index()) {
                vote.add_vote(suspect.token_webs[*suspect_index as usize].0, 1);
            }
        }
        token_map.push(expected_index);
        Self { original, suspect, original_tokens, token_map, web_votes }
    }

    /// The suspect's token index that corresponds to the original's access at `access_index`.
    #[inline]
    pub(crate) fn map_access(&self, access_index: u32) -> u32 {
        self.token_map[self.original_tokens.first_token_index(access_index) as usize]
    }

    /// The suspect's web that contains most of the tokens of the original's `web`.
    #[inline]
    pub(crate) fn map_web(&self, web: WebId) -> Option<WebId> {
        self.web_votes.get(web.index())?.winner().map(WebId)
    }

    /// The summary of the suspect's web that corresponds to the original's `web`.
    #[inline]
    pub(crate) fn get_mapped_web(&self, web: WebId) -> Option<WebSummary> {
        self.suspect.webs.get(self.map_web(web)?.index()).copied()
    }
}

/// The weighted Boyer-Moore majority vote. A value with more than half of the total weight is always the winner.
#[derive(Clone, Copy, Default)]
pub(super) struct MajorityVote {
    candidate: u32,
    margin: u32,
}

impl MajorityVote {
    #[inline]
    pub(crate) fn add_vote(&mut self, value: u32, weight: u32) {
        if value == self.candidate {
            self.margin = self.margin.saturating_add(weight);
        } else {
            let candidate = if weight > self.margin { value } else { self.candidate };
            *self = Self { candidate, margin: self.margin.abs_diff(weight) };
        }
    }

    #[inline]
    pub fn winner(self) -> Option<u32> {
        (self.margin > 0).then_some(self.candidate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weighted_majority_wins_and_a_tie_has_no_winner() {
        let find_winner = |votes: &[(u32, u32)]| {
            let mut majority = MajorityVote::default();
            votes.iter().for_each(|&(value, weight)| majority.add_vote(value, weight));
            majority.winner()
        };
        assert_eq!(find_winner(&[(1, 2), (7, 3), (2, 2), (7, 2)]), Some(7));
        assert_eq!(find_winner(&[(1, 2), (7, 2)]), None);
    }
}
