//! Packs the objects of a window contiguously, without padding, so that the window keeps its size.
//!
//! Each object must keep its address modulo its alignment. The search is greedy, with backtracking at the end: an
//! object with a small alignment is preferred if it ends where one with a large alignment can start.

use std::cmp::Reverse;
use std::ops::Range;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::Rng;

use super::objects::Object;

/// A partial layout of one window.
#[derive(Clone)]
pub(super) struct Packing<'a> {
    objects: &'a [Object],
    pub start_address: u64,
    /// The indices of the placed objects, in address order.
    pub placed: Vec<usize>,
    /// The address after the last placed object.
    pub end_address: u64,
    /// The indices of the other objects.
    pub pending: Vec<usize>,
    /// Whether appending `pending` in its current order is known to give a valid layout.
    has_valid_completion: bool,
}

/// An object that may be placed next.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    /// The index in [`Packing::pending`].
    pub pending_index: usize,
    pub object_index: usize,
}

/// The distinct alignment constraints of a set of objects.
#[derive(Default)]
pub(super) struct AlignmentSet {
    /// The bitwise OR of the alignments whose residue is 0.
    zero_residue_mask: u64,
    /// The other constraints, as `(alignment, residue)`.
    nonzero_residues: Vec<(u64, u64)>,
}

impl AlignmentSet {
    fn is_empty(&self) -> bool {
        self.zero_residue_mask == 0 && self.nonzero_residues.is_empty()
    }

    /// Returns the bitwise OR of the alignments whose constraint `address` satisfies.
    fn find_satisfied(&self, address: u64) -> u64 {
        let satisfied =
            self.nonzero_residues.iter().filter(|&&(alignment, residue)| address & (alignment - 1) == residue);
        satisfied
            .fold(self.zero_residue_mask & (address ^ address.wrapping_sub(1)), |mask, (alignment, _)| mask | alignment)
    }
}

impl<'a> Packing<'a> {
    pub fn new(objects: &'a [Object], window: Range<usize>) -> Self {
        let start_address = objects[window.start].address;
        Self {
            objects,
            start_address,
            placed: Vec::new(),
            end_address: start_address,
            pending: window.collect(),
            has_valid_completion: false,
        }
    }

    pub(crate) fn list_candidates(&self) -> impl Iterator<Item = Candidate> {
        let mut max_skipped_alignment = 1;
        let pending = self.pending.iter().enumerate();
        pending.map(|(pending_index, &object_index)| Candidate { pending_index, object_index }).filter(
            move |candidate| {
                let object = &self.objects[candidate.object_index];
                let (alignment, size) = (object.alignment, object.size());
                let is_allowed = if self.has_valid_completion {
                    // The skipped objects shift by `size`.
                    size & (max_skipped_alignment - 1) == 0
                } else {
                    // Parity: an object of odd size leads from an odd address to an even one, and the linker's layout
                    // needs every object that does so. Placing one at an even address leaves another without a valid
                    // address. The same holds in units of 2 and 4 bytes.
                    let restores_parity =
                        alignment <= 4 && object.address & alignment != 0 && size % (2 * alignment) == alignment;
                    !restores_parity || self.end_address & alignment != 0
                };
                max_skipped_alignment = max_skipped_alignment.max(alignment);
                is_allowed && self.end_address & (alignment - 1) == object.residue()
            },
        )
    }

    pub(crate) fn place_object(&mut self, candidate: Candidate) {
        self.pending.remove(candidate.pending_index);
        self.end_address += self.objects[candidate.object_index].size();
        self.placed.push(candidate.object_index);
    }

    /// Places a random candidate, if there is one.
    pub(crate) fn place_random_object(&mut self, rng: &mut ChaCha8Rng) {
        if let Some(candidate) = self.list_candidates().min_by_key(|_| rng.next_u32()) {
            self.place_object(candidate);
        }
    }

    pub(crate) fn get_log2_alignment(&self, object_index: usize) -> u32 {
        self.objects[object_index].alignment.trailing_zeros()
    }

    /// Returns the constraints of the pending objects that satisfy `is_required`.
    pub(crate) fn collect_alignments(&self, is_required: impl Fn(usize) -> bool) -> AlignmentSet {
        let mut alignments = AlignmentSet::default();
        for object in self.pending.iter().filter(|&&index| is_required(index)).map(|&index| &self.objects[index]) {
            match object.residue() {
                0 => alignments.zero_residue_mask |= object.alignment,
                residue => alignments.nonzero_residues.push((object.alignment, residue)),
            }
        }
        alignments.nonzero_residues.sort_unstable();
        alignments.nonzero_residues.dedup();
        alignments
    }

    /// Returns 1 + log2 of the largest of `alignments` that is satisfied after placing the object, or 0 if none is.
    pub(crate) fn rank_successor(&self, object_index: usize, alignments: &AlignmentSet) -> u32 {
        u64::BITS - alignments.find_satisfied(self.end_address + self.objects[object_index].size()).leading_zeros()
    }

    /// Places the objects that satisfy `is_required`, and as few others as possible. Returns whether it placed them all.
    /// Without `rng`, objects with equal scores keep their order.
    pub(crate) fn pack_objects(
        &mut self,
        is_required: impl Fn(usize) -> bool,
        mut rng: Option<&mut ChaCha8Rng>,
    ) -> bool {
        loop {
            let alignments = self.collect_alignments(&is_required);
            if alignments.is_empty() {
                return true;
            }
            let best = self.list_candidates().min_by_key(|&Candidate { object_index, .. }| {
                let log2_alignment = self.get_log2_alignment(object_index);
                let successor_rank = self.rank_successor(object_index, &alignments);
                let score = if is_required(object_index) {
                    1024 + 4 * log2_alignment + 2 * successor_rank
                } else {
                    8 * successor_rank + log2_alignment
                };
                Reverse(score + rng.as_mut().map_or(0, |rng| rng.next_u32() % 5))
            });
            let Some(candidate) = best else { return false };
            self.place_object(candidate);
        }
    }

    /// Backtracks by a geometrically growing number of objects until the pending objects have a valid order. The
    /// worst case is the linker's order. All later candidates preserve a valid completion.
    pub(crate) fn find_completion(&mut self, rng: &mut ChaCha8Rng) {
        const TRIALS_PER_DEPTH: usize = 4;
        let mut backtrack_count = 4;
        while !self.placed.is_empty() {
            let mut trials = std::iter::repeat_n(&*self, TRIALS_PER_DEPTH).cloned();
            let order = trials.find_map(|mut trial| trial.pack_objects(|_| true, Some(rng)).then_some(trial.placed));
            if let Some(mut order) = order {
                self.pending = order.split_off(self.placed.len());
                break;
            }
            for object_index in self.placed.drain(self.placed.len().saturating_sub(backtrack_count)..) {
                self.end_address -= self.objects[object_index].size();
                self.pending.push(object_index);
            }
            self.pending.sort_unstable();
            backtrack_count += backtrack_count / 2;
        }
        self.has_valid_completion = true;
    }
}
