//! Orders the objects of each window for one mark, by randomized greedy search.
//!
//! Long objects are placed first. The short objects follow as a *chain*, in which each is the one whose bytes, hashed
//! after those of its predecessors, give the best sites. The chain is therefore dense in sites, which makes it a
//! high-scoring segment for the detector, and its symbols share long prefixes with the mark's target symbols.

use libm::log2;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::objects::ObjectTable;
use super::packing::Packing;
use super::windows::Windows;
use crate::format::data::{
    DataSite, GearTable, LIKELIHOOD_RATIOS, PREFIX_LENGTH_COUNT, RollingHasher, SLOT_COUNT, TargetSymbols,
};

/// The detector's mixture component whose likelihood ratio the search maximizes.
const TARGET_COMPONENT: usize = 2;

// The score of a candidate is the evidence that it adds, in bits, plus these terms.
/// Per site, for any symbol: the detector finds a denser segment more reliably.
const SCORE_PER_SITE: f64 = 0.8;
/// Per byte delta. A longer object has more potential sites, so it is best deferred until few candidates remain.
const SCORE_PER_DELTA: f64 = -0.02;
/// Per log2 of the alignment, because a highly aligned object is seldom a candidate.
const SCORE_PER_LOG2_ALIGNMENT: f64 = 0.7;
/// Per unit of [`Packing::rank_successor`], for ending where a highly aligned object can start.
const SCORE_PER_SUCCESSOR_RANK: f64 = 0.3;
/// For ending where no pending object can start.
const NO_SUCCESSOR_SCORE: f64 = -20.0;
/// The maximum of the random term, which makes attempts differ.
const MAX_RANDOM_SCORE: f64 = 0.4;

/// The inputs that all permutations of a module share.
#[derive(Clone, Copy)]
pub(super) struct SearchContext<'a> {
    pub module: &'a [u8],
    pub table: &'a ObjectTable,
    pub windows: &'a Windows,
    pub gear_table: &'a GearTable,
}

/// Returns the new address of every object. Each `seed` gives a different permutation.
pub(super) fn assign_addresses(context: SearchContext<'_>, targets: &TargetSymbols, seed: u64) -> Vec<u64> {
    let objects = &context.table.objects;
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut chain = Chain {
        context,
        targets,
        addresses: objects.iter().map(|object| object.address).collect(),
        has_final_address: vec![true; objects.len()],
        slots: vec![SlotTotals::default(); SLOT_COUNT],
        first_site_gains: LIKELIHOOD_RATIOS.map(|ratios| log2(ratios[TARGET_COMPONENT])),
        hasher: RollingHasher::default(),
    };
    context.windows.ranges.iter().for_each(|window| chain.has_final_address[window.clone()].fill(false));
    for window in &context.windows.ranges {
        let mut packing = Packing::new(objects, window.clone());
        packing.pack_objects(|index| !context.windows.is_short_object[index], (seed > 0).then_some(&mut rng));
        if seed > 0 {
            packing.place_random_object(&mut rng);
        }
        // The unconstrained pass may leave objects that cannot be packed. The objects that backtracking removes are
        // placed again by a second pass, which preserves a valid completion.
        chain.clone().extend_greedily(&mut packing, &mut rng);
        packing.find_completion(&mut rng);
        chain.extend_greedily(&mut packing, &mut rng);
    }
    chain.addresses
}

/// The sites that are compared with the same target symbol.
#[derive(Clone, Copy, Default)]
struct SlotTotals {
    site_count: f64,
    likelihood_ratio_sum: f64,
}

#[derive(Clone)]
struct Chain<'a> {
    context: SearchContext<'a>,
    targets: &'a TargetSymbols,
    addresses: Vec<u64>,
    has_final_address: Vec<bool>,
    slots: Vec<SlotTotals>,
    /// The gain of the first site in a slot, by the length of its matching prefix.
    first_site_gains: [f64; PREFIX_LENGTH_COUNT],
    hasher: RollingHasher,
}

impl Chain<'_> {
    /// Hashes the objects that `packing` has placed, and then places the best candidate until none remains.
    fn extend_greedily(&mut self, packing: &mut Packing<'_>, rng: &mut ChaCha8Rng) {
        let mut address = packing.start_address;
        for &object_index in &packing.placed {
            self.append_object(object_index, address);
            address += self.context.table.objects[object_index].size();
        }
        let mut cached_contents = vec![None; packing.pending.len()];
        loop {
            let alignments = packing.collect_alignments(|_| true);
            let scores = packing.list_candidates().map(|candidate| {
                let contents = &mut cached_contents[candidate.pending_index];
                if contents.is_none() {
                    *contents = self.build_contents(candidate.object_index);
                }
                let packing_score = match packing.rank_successor(candidate.object_index, &alignments) {
                    0 => NO_SUCCESSOR_SCORE,
                    rank => {
                        SCORE_PER_SUCCESSOR_RANK * f64::from(rank)
                            + SCORE_PER_LOG2_ALIGNMENT * f64::from(packing.get_log2_alignment(candidate.object_index))
                    }
                };
                let random_score = MAX_RANDOM_SCORE * f64::from(rng.next_u32()) / f64::from(u32::MAX);
                let site_score = contents.as_deref().map_or(NO_SUCCESSOR_SCORE / 2.0, |bytes| self.score_bytes(bytes));
                (candidate, site_score + packing_score + random_score)
            });
            let Some((best, _)) = scores.max_by(|left, right| left.1.total_cmp(&right.1)) else { return };
            cached_contents.remove(best.pending_index);
            self.append_object(best.object_index, packing.end_address);
            packing.place_object(best);
        }
    }

    fn append_object(&mut self, object_index: usize, address: u64) {
        let contents = self.build_contents(object_index).unwrap_or_default();
        self.hasher.update(self.context.gear_table, &contents, |site, _| {
            let slot = &mut self.slots[site.slot()];
            slot.site_count += 1.0;
            slot.likelihood_ratio_sum += LIKELIHOOD_RATIOS[site.matching_prefix_length(self.targets)][TARGET_COMPONENT];
        });
        (self.addresses[object_index], self.has_final_address[object_index]) = (address, true);
    }

    /// Returns the relocated bytes of a short object, if all targets of its pointers have their final addresses.
    fn build_contents(&self, object_index: usize) -> Option<Vec<u8>> {
        let SearchContext { module, table, windows, .. } = self.context;
        if !windows.is_short_object[object_index]
            || table
                .get_inner_pointers(object_index)
                .iter()
                .any(|pointer| !self.has_final_address[pointer.target_index])
        {
            return None;
        }
        let mut contents = module[table.objects[object_index].range.clone()].to_vec();
        table.relocate_contents(object_index, &mut contents, &self.addresses);
        Some(contents)
    }

    fn score_bytes(&self, bytes: &[u8]) -> f64 {
        let (mut hasher, mut score) = (self.hasher, 0.0);
        hasher.update(self.context.gear_table, bytes, |site, _| score += SCORE_PER_SITE + self.compute_gain(site));
        score + SCORE_PER_DELTA * (hasher.delta_count - self.hasher.delta_count) as f64
    }

    /// Returns the increase of the log2 e-value that `site` would cause.
    fn compute_gain(&self, site: DataSite) -> f64 {
        let SlotTotals { site_count, likelihood_ratio_sum } = self.slots[site.slot()];
        let prefix_length = site.matching_prefix_length(self.targets);
        if site_count == 0.0 {
            return self.first_site_gains[prefix_length];
        }
        let new_mean = (likelihood_ratio_sum + LIKELIHOOD_RATIOS[prefix_length][TARGET_COMPONENT]) / (site_count + 1.0);
        log2(new_mean / (likelihood_ratio_sum / site_count))
    }
}
