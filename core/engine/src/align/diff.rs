//! Patience diff of two token sequences, with move detection. The time is bounded in the length of the old sequence.
//!
//! N-grams that occur exactly once on each side are *anchors*. Their longest increasing subsequence (LIS) is matched,
//! and the gaps between them are diffed recursively. A final pass matches moved blocks and moved single tokens. The
//! *old* sequence is the original's function, and the *new* sequence is the suspect's.

use std::ops::Range;

/// The entry of a token map for a token without a match. It keeps the map at four bytes per token.
pub(super) const UNMATCHED: u32 = u32::MAX;
/// A gap with fewer old tokens than this is left to move detection.
const MIN_GAP_LENGTH: usize = 12;
const MAX_RECURSION_DEPTH: u32 = 24;
/// The length of the n-grams that are tried as anchors first. Single tokens are the fallback.
const ANCHOR_LENGTH: usize = 3;
/// The maximum distance of a moved single token from its expected position.
const MAX_MOVE_DISTANCE: usize = 8;

/// The maximum number of new tokens that are searched for `old_length` old tokens.
pub(super) fn search_window(old_length: usize) -> usize {
    4 * old_length + 32
}

#[inline]
pub(super) fn hash_ngram(tokens: &[u32]) -> u32 {
    tokens.iter().fold(0_u32, |hash, &token| hash.rotate_left(7) ^ token).wrapping_mul(0x9e37_79b1)
}

/// An index in the old sequence, and the corresponding index in the new sequence.
#[derive(Clone, Copy)]
pub(super) struct TokenPair {
    pub old: u32,
    pub new: u32,
}

/// A pair of ranges that remain to be diffed.
struct Gap {
    old: Range<usize>,
    new: Range<usize>,
    depth: u32,
}

/// The occurrences of an n-gram hash on one side: none, several, or the index of the only one.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Occurrence(u32);

impl Occurrence {
    const NONE: Self = Self(u32::MAX);
    const SEVERAL: Self = Self(u32::MAX - 1);

    #[inline]
    fn record(&mut self, token_index: usize) {
        self.0 = std::hint::select_unpredictable(*self == Self::NONE, token_index as u32, Self::SEVERAL.0);
    }

    /// The two indices, if the hash is unique on both sides.
    #[inline]
    fn pair_if_unique([old, new]: [Self; 2]) -> Option<TokenPair> {
        (old.0.max(new.0) < Self::SEVERAL.0).then_some(TokenPair { old: old.0, new: new.0 })
    }
}

/// Reusable buffers for [`Differ::diff_tokens`].
#[derive(Default)]
pub(super) struct Differ {
    pending_gaps: Vec<Gap>,
    /// A direct-mapped hash table of the n-grams' occurrences in the old and in the new sequence.
    slots: Vec<[Occurrence; 2]>,
    /// The slot of each n-gram of the old sequence.
    old_slot_indices: Vec<u32>,
    anchors: Vec<TokenPair>,
    /// The anchors outside the LIS. They start moved blocks.
    out_of_order_anchors: Vec<TokenPair>,
    lis: LisScratch,
    /// For each new token, whether it is matched. All are false between calls.
    is_new_matched: Vec<bool>,
}

impl Differ {
    /// Fills `token_map` with the index in `new` of each token of `old`, or [`UNMATCHED`].
    ///
    /// Returns the similarity: the fraction of `old` in matched blocks of at least two tokens. Isolated matches are not
    /// counted, because many occur by chance.
    ///
    /// `seeds` are likely matches that locate `old` within a much longer `new`. They must be sorted by ascending old
    /// index, and then by descending new index.
    pub(crate) fn diff_tokens(
        &mut self,
        old: &[u32],
        new: &[u32],
        seeds: &[TokenPair],
        token_map: &mut Vec<u32>,
    ) -> f64 {
        token_map.clear();
        if old == new {
            token_map.extend(0..old.len() as u32);
            return 1.0;
        }
        token_map.resize(old.len(), UNMATCHED);
        self.anchors.clear();
        self.anchors.extend(seeds.iter().filter(|_| new.len() > search_window(old.len())));
        self.out_of_order_anchors.clear();
        self.lis.retain_longest_increasing(&mut self.anchors, |_| ());
        let window = match (self.anchors.first(), self.anchors.last()) {
            (Some(first), Some(last)) => {
                let end = last.new as usize + search_window(old.len() - last.old as usize);
                (first.new as usize).saturating_sub(search_window(first.old as usize))..end.min(new.len())
            }
            _ => 0..new.len(),
        };
        self.split_at_anchors(Gap { old: 0..old.len(), new: window, depth: 0 });
        while let Some(gap) = self.pending_gaps.pop() {
            self.diff_gap(old, new, gap, token_map);
        }
        self.match_moves(old, new, token_map);

        let (mut block_token_count, mut was_contiguous) = (0, false);
        for &[current, next] in token_map.array_windows() {
            let is_contiguous = (current != UNMATCHED) & (current.wrapping_add(1) == next);
            block_token_count += usize::from(is_contiguous) + usize::from(is_contiguous & !was_contiguous);
            was_contiguous = is_contiguous;
        }
        block_token_count as f64 / old.len().max(1) as f64
    }

    /// Matches the common prefix and suffix of `gap`, and splits the remainder at its anchors.
    fn diff_gap(&mut self, old: &[u32], new: &[u32], mut gap: Gap, token_map: &mut [u32]) {
        let has_both_sides = |gap: &Gap| !gap.old.is_empty() && !gap.new.is_empty();
        while has_both_sides(&gap) && old[gap.old.start] == new[gap.new.start] {
            token_map[gap.old.start] = gap.new.start as u32;
            (gap.old.start, gap.new.start) = (gap.old.start + 1, gap.new.start + 1);
        }
        while has_both_sides(&gap) && old[gap.old.end - 1] == new[gap.new.end - 1] {
            (gap.old.end, gap.new.end) = (gap.old.end - 1, gap.new.end - 1);
            token_map[gap.old.end] = gap.new.end as u32;
        }
        if gap.old.len() < MIN_GAP_LENGTH || gap.new.is_empty() || gap.depth > MAX_RECURSION_DEPTH {
            return;
        }
        if self.find_anchors::<ANCHOR_LENGTH>(old, new, &gap) {
            self.lis.retain_longest_increasing(&mut self.anchors, |anchor| self.out_of_order_anchors.push(anchor));
        } else if self.find_anchors::<1>(old, new, &gap) {
            self.lis.retain_longest_increasing(&mut self.anchors, |_| ());
        } else if gap.new.len() <= search_window(gap.old.len()) {
            // Periodic code has no unique n-gram, but its halves may have.
            let midpoint = |range: &Range<usize>| range.start.midpoint(range.end) as u32;
            self.anchors.push(TokenPair { old: midpoint(&gap.old), new: midpoint(&gap.new) });
        } else {
            return;
        }
        self.split_at_anchors(gap);
    }

    /// Splits `gap` before each anchor, and queues the pieces.
    fn split_at_anchors(&mut self, gap: Gap) {
        let (mut old_start, mut new_start, depth) = (gap.old.start, gap.new.start, gap.depth + 1);
        let mut previous_anchor = None;
        for (old_index, new_index) in self.anchors.iter().map(|anchor| (anchor.old as usize, anchor.new as usize)) {
            // An anchor that directly follows the previous one is matched as part of that one's common prefix.
            if previous_anchor.replace((old_index, new_index))
                != Some((old_index.wrapping_sub(1), new_index.wrapping_sub(1)))
            {
                self.pending_gaps.push(Gap { old: old_start..old_index, new: new_start..new_index, depth });
                (old_start, new_start) = (old_index, new_index);
            }
        }
        self.pending_gaps.push(Gap { old: old_start..gap.old.end, new: new_start..gap.new.end, depth });
    }

    /// Sets `self.anchors` to the n-grams of `LENGTH` tokens that are unique on both sides of `gap`, and returns
    /// whether there are any. If the new side is much longer, only its two ends are searched, since the middle is
    /// inlined code.
    fn find_anchors<const LENGTH: usize>(&mut self, old: &[u32], new: &[u32], gap: &Gap) -> bool {
        let table_bits = (3 * gap.old.len()).next_power_of_two().ilog2();
        let slot_index = |ngram: &[u32]| hash_ngram(&ngram[..LENGTH]) >> (32 - table_bits);
        self.slots.clear();
        self.slots.resize(1 << table_bits, [Occurrence::NONE; 2]);
        self.old_slot_indices.clear();
        self.old_slot_indices.extend(old[gap.old.clone()].windows(LENGTH).map(slot_index));
        for (&slot, old_index) in self.old_slot_indices.iter().zip(gap.old.start..) {
            self.slots[slot as usize][0].record(old_index);
        }
        let head_end = gap.new.end.min(gap.new.start + search_window(gap.old.len()));
        let tail_start = head_end.max(gap.new.end.saturating_sub(search_window(gap.old.len())));
        for range in [gap.new.start..head_end, tail_start..gap.new.end] {
            for (ngram, new_index) in new[range.clone()].windows(LENGTH).zip(range) {
                self.slots[slot_index(ngram) as usize][1].record(new_index);
            }
        }
        self.anchors.clear();
        for &slot in &self.old_slot_indices {
            if let Some(anchor) = Occurrence::pair_if_unique(self.slots[slot as usize])
                && old[anchor.old as usize..][..LENGTH] == new[anchor.new as usize..][..LENGTH]
            {
                self.anchors.push(anchor);
            }
        }
        !self.anchors.is_empty()
    }

    /// Matches the remaining tokens regardless of order: first the blocks that start at out-of-order anchors, and then
    /// single tokens near their expected position.
    fn match_moves(&mut self, old: &[u32], new: &[u32], token_map: &mut [u32]) {
        let is_matched = &mut self.is_new_matched;
        is_matched.resize(is_matched.len().max(new.len()), false);
        token_map.iter().filter(|&&index| index != UNMATCHED).for_each(|&index| is_matched[index as usize] = true);
        for anchor in &self.out_of_order_anchors {
            for (old_index, new_index) in (anchor.old as usize..old.len()).zip(anchor.new as usize..new.len()) {
                if token_map[old_index] != UNMATCHED || is_matched[new_index] || old[old_index] != new[new_index] {
                    break;
                }
                (token_map[old_index], is_matched[new_index]) = (new_index as u32, true);
            }
        }

        let mut expected_index = token_map.iter().find(|&&index| index != UNMATCHED).map_or(0, |&index| index as usize);
        for (token, mapped_index) in old.iter().zip(&mut *token_map) {
            if *mapped_index == UNMATCHED {
                let window =
                    expected_index.saturating_sub(MAX_MOVE_DISTANCE)..new.len().min(expected_index + MAX_MOVE_DISTANCE);
                if !new[window.clone()].contains(token) {
                    continue;
                }
                let candidates = window.filter(|&index| new[index] == *token && !is_matched[index]);
                let Some(new_index) = candidates.min_by_key(|index| index.abs_diff(expected_index)) else { continue };
                (*mapped_index, is_matched[new_index]) = (new_index as u32, true);
            }
            expected_index = *mapped_index as usize + 1;
        }
        token_map.iter().filter(|&&index| index != UNMATCHED).for_each(|&index| is_matched[index as usize] = false);
    }
}

/// Reusable buffers for computing a longest increasing subsequence by patience sorting.
#[derive(Default)]
struct LisScratch {
    /// For each length, the index of the anchor that ends the lowest increasing subsequence of that length.
    tails: Vec<u32>,
    /// For each anchor, the index of its predecessor in its subsequence, or its own index if it is the first.
    predecessors: Vec<u32>,
}

impl LisScratch {
    /// Retains the longest subsequence of `anchors` that increases on both sides, and passes the others to
    /// `on_removed`. `anchors` must be sorted by ascending old index, and then by descending new index.
    fn retain_longest_increasing(&mut self, anchors: &mut Vec<TokenPair>, mut on_removed: impl FnMut(TokenPair)) {
        if anchors.is_sorted_by(|left, right| left.new < right.new) {
            return;
        }
        self.tails.clear();
        self.predecessors.clear();
        for (anchor, index) in anchors.iter().zip(0..) {
            let is_lower = |&tail: &u32| anchors[tail as usize].new < anchor.new;
            let length = if self.tails.last().is_none_or(is_lower) {
                self.tails.len()
            } else {
                self.tails.partition_point(is_lower)
            };
            self.predecessors.push(length.checked_sub(1).map_or(index, |shorter| self.tails[shorter]));
            if length == self.tails.len() { self.tails.push(index) } else { self.tails[length] = index }
        }
        for length in (1..self.tails.len()).rev() {
            self.tails[length - 1] = self.predecessors[self.tails[length] as usize];
        }
        let (mut retained_indices, mut indices) = (self.tails.iter().peekable(), 0..);
        anchors.retain(|&anchor| {
            let index = indices.next();
            retained_indices.next_if(|&&retained| Some(retained) == index).ok_or_else(|| on_removed(anchor)).is_ok()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::context_hash::mix;

    fn generate_tokens(seeds: Range<u32>) -> Vec<u32> {
        seeds.map(|seed| mix(seed, 7)).collect()
    }

    #[test]
    fn matches_tokens_around_an_insertion_and_in_a_moved_block() {
        let old = generate_tokens(0..200);
        let new = [&old[..50], &generate_tokens(1000..1300), &old[120..], &old[50..120]].concat();
        let mut token_map = Vec::new();
        assert!(Differ::default().diff_tokens(&old, &new, &[], &mut token_map) > 0.95);
        assert!(token_map.iter().zip(&old).all(|(&index, token)| index == UNMATCHED || new[index as usize] == *token));
    }

    #[test]
    fn a_seed_locates_a_function_inside_a_much_larger_one() {
        let (new, mut token_map) = (generate_tokens(0..10_000), Vec::new());
        let seed = TokenPair { old: 20, new: 5020 };
        assert_eq!(Differ::default().diff_tokens(&new[5000..5040], &new, &[seed], &mut token_map), 1.0);
        assert_eq!(token_map, Vec::from_iter(5000..5040));
    }

    #[test]
    fn periodic_code_matches_itself_but_not_unrelated_code() {
        let (old, mut token_map) = (generate_tokens(0..3).repeat(500), Vec::new());
        let new = [&generate_tokens(7..9)[..], &old, &generate_tokens(9..11)].concat();
        assert!(Differ::default().diff_tokens(&old, &new, &[], &mut token_map) > 0.9);
        assert_eq!(Differ::default().diff_tokens(&old, &generate_tokens(10..1500), &[], &mut token_map), 0.0);
    }
}
