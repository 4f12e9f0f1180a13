//! Deduplicates a module's sites by ID, in a sharded hash table.
//!
//! Sites with the same ID have the same target bit, so they are not independent. They are merged into one *observation*
//! by majority vote, and a tie is an *erasure*. Distinct observations are independent under the null hypothesis.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashMapExt};
use hashbrown::HashTable;
use rayon::prelude::*;

use crate::format::{Channel, KeyedBits, Layout, ROLE_COUNT, Rank, Site, SiteStatus};

/// The target size of a shard, chosen so that it fits in the CPU cache.
const SITES_PER_SHARD: usize = 1 << 14;
/// The number of site IDs that are hashed in one batch, chosen so that they stay in the L1 cache.
pub(super) const HASH_BATCH_SIZE: usize = 512;

/// The majority bit of the sites with one ID, and its parameters under one layout key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub site_id: u64,
    pub keyed_bits: KeyedBits,
    /// The function of the first site with this ID.
    pub function_index: u32,
    pub channel: Channel,
    /// The priority bucket of the first site.
    pub priority_bucket: u8,
    /// The hazard class of the first site.
    pub hazard_class: u8,
    /// Bit 0 is [`Observation::bit`], and bit 1 is [`Observation::is_changed`].
    flags: u8,
}

impl Observation {
    /// The majority bit.
    #[inline]
    pub fn bit(&self) -> bool {
        self.flags & 1 != 0
    }

    /// Whether any of the sites is known to differ from the original.
    #[inline]
    pub fn is_changed(&self) -> bool {
        self.flags & 2 != 0
    }
}

/// The sites of a module, deduplicated by ID. It does not depend on any key.
pub struct SiteTable {
    shards: Vec<Shard>,
    /// One more than the highest function index of any site.
    pub(super) function_count: usize,
}

/// The sites with one ID. The counts saturate, because no caller distinguishes values above a few thousand.
pub struct SiteEntry {
    /// The first site with the ID. Its status is `Changed` if that of any site with the ID is.
    pub site: Site,
    /// The number of sites with the same anchor.
    pub occurrence_count: u16,
    /// The number of sites with the same ID.
    pub site_count: u16,
    /// The number of sites that encode 1, minus the number that encode 0.
    majority_margin: i32,
}

struct Shard {
    /// For each anchor, the index in `entries` of its first ID.
    first_entries: HashTable<u32>,
    hasher: RandomState,
    entries: Vec<SiteEntry>,
}

/// The indices of an entry that is not the first of its anchor, and of the first, which counts the occurrences.
#[derive(Clone, Copy)]
struct SecondaryEntry {
    index: u32,
    first_index: u32,
}

impl SiteTable {
    /// Builds the table from the concatenation of `site_slices`.
    pub fn new(site_slices: &[&[Site]]) -> Self {
        let site_count: usize = site_slices.iter().map(|sites| sites.len()).sum();
        let shard_count = site_count.div_ceil(SITES_PER_SHARD).next_power_of_two();
        let mut partitions: Vec<Vec<&Site>> =
            (0..shard_count).map(|_| Vec::with_capacity(site_count.min(SITES_PER_SHARD))).collect();
        let mut function_count = 0;
        for site in site_slices.iter().copied().flatten() {
            function_count = function_count.max(site.function_index as usize + 1);
            partitions[shard_index(site, shard_count)].push(site);
        }
        Self { shards: partitions.into_par_iter().map(|sites| Shard::new(&sites)).collect(), function_count }
    }

    /// The number of sites with the anchor of `site`, or 1 if the table does not contain that anchor.
    #[inline]
    pub fn occurrence_count(&self, site: &Site) -> u32 {
        let Shard { first_entries, hasher, entries } = &self.shards[shard_index(site, self.shards.len())];
        let hash = hasher.hash_one(anchor_key(site));
        let first_index = first_entries.find(hash, |&index| entries[index as usize].has_anchor_of(site));
        first_index.map_or(1, |&index| entries[index as usize].occurrence_count.into())
    }

    /// Replaces the occurrence counts by those of `original`, which are the ones that the embedder used.
    #[must_use]
    pub(crate) fn with_occurrence_counts_of(mut self, original: &Self) -> Self {
        self.shards.par_iter_mut().for_each(|shard| {
            shard
                .entries
                .iter_mut()
                .for_each(|entry| entry.occurrence_count = original.occurrence_count(&entry.site) as u16);
        });
        self
    }

    /// One entry for each distinct site ID.
    pub fn entries(&self) -> impl Iterator<Item = &SiteEntry> {
        self.shards.iter().flat_map(|shard| &shard.entries)
    }

    /// Each entry with its rank under `layout`.
    pub(crate) fn ranked_entries(&self, layout: &Layout) -> impl Iterator<Item = (&SiteEntry, Rank)> {
        let batches = self.shards.iter().flat_map(|shard| shard.entries.chunks(HASH_BATCH_SIZE));
        self.entries().zip(batches.flat_map(|batch| layout.ranks(batch.iter().map(|entry| &entry.site))))
    }

    /// The observations under `layout`, indexed by role. Erasures are omitted.
    pub(super) fn observations_by_role(&self, layout: &Layout) -> [Vec<Observation>; ROLE_COUNT] {
        // The capacities are overestimates. Unused pages are never touched, so they cost no physical memory.
        let entry_count = self.shards.iter().map(|shard| shard.entries.len()).sum();
        let mut by_role = [5, 4, 2, 1].map(|divisor| Vec::with_capacity(usize::div_ceil(entry_count, divisor)));
        self.shards.iter().for_each(|shard| shard.append_observations(layout, &mut by_role));
        by_role
    }
}

/// A key that distinguishes the same anchors as [`Site::anchor`], and is cheaper to compute.
#[inline]
fn anchor_key(site: &Site) -> u64 {
    site.id >> 32 << 32 | site.channel as u64
}

#[inline]
fn shard_index(site: &Site, shard_count: usize) -> usize {
    (site.id >> 48) as usize & (shard_count - 1)
}

impl SiteEntry {
    #[inline]
    fn has_anchor_of(&self, site: &Site) -> bool {
        anchor_key(&self.site) == anchor_key(site)
    }
}

impl Shard {
    fn new(sites: &[&Site]) -> Self {
        let (first_entries, entries) = (HashTable::with_capacity(sites.len()), Vec::with_capacity(sites.len()));
        let mut shard = Self { first_entries, hasher: RandomState::default(), entries };
        let (mut secondary_entries, mut prefetched) = (HashMap::new(), Vec::with_capacity(HASH_BATCH_SIZE));
        for batch in sites.chunks(HASH_BATCH_SIZE) {
            // The sites are scattered in memory. A separate copy loop lets their cache misses overlap.
            prefetched.clear();
            prefetched.extend(batch.iter().map(|&&site| site));
            prefetched.iter().for_each(|site| shard.insert_site(site, &mut secondary_entries));
        }
        for SecondaryEntry { index, first_index } in secondary_entries.into_values() {
            shard.entries[index as usize].occurrence_count = shard.entries[first_index as usize].occurrence_count;
        }
        shard.entries.shrink_to_fit();
        shard
    }

    /// `secondary_entries` is keyed by site ID.
    #[inline]
    fn insert_site(&mut self, site: &Site, secondary_entries: &mut HashMap<u64, SecondaryEntry>) {
        let Self { first_entries, hasher, entries } = self;
        let (next_index, hash_anchor) = (entries.len() as u32, |site: &Site| hasher.hash_one(anchor_key(site)));
        let margin = i32::from(site.status != SiteStatus::Erased) * (2 * i32::from(site.bit) - 1);
        let new_entry =
            |occurrence_count| SiteEntry { site: *site, occurrence_count, site_count: 1, majority_margin: margin };
        let hash = hash_anchor(site);
        let Some(&first_index) = first_entries.find(hash, |&index| entries[index as usize].has_anchor_of(site)) else {
            first_entries.insert_unique(hash, next_index, |&index| hash_anchor(&entries[index as usize].site));
            return entries.push(new_entry(1));
        };
        let first_entry = &mut entries[first_index as usize];
        first_entry.occurrence_count = first_entry.occurrence_count.saturating_add(1);
        let index = if first_entry.site.id == site.id {
            first_index
        } else {
            secondary_entries.entry(site.id).or_insert(SecondaryEntry { index: next_index, first_index }).index
        };
        let Some(entry) = entries.get_mut(index as usize) else {
            // `Shard::new` copies the occurrence count from the first entry once it is final.
            return entries.push(new_entry(0));
        };
        entry.site_count = entry.site_count.saturating_add(1);
        entry.majority_margin += margin;
        if site.status == SiteStatus::Changed {
            entry.site.status = SiteStatus::Changed;
        }
    }

    fn append_observations(&self, layout: &Layout, by_role: &mut [Vec<Observation>; ROLE_COUNT]) {
        for batch in self.entries.chunks(HASH_BATCH_SIZE) {
            let sites = || batch.iter().map(|entry| &entry.site);
            let prf_outputs = layout.ranks(sites()).zip(layout.keyed_bits_batch(sites().map(|site| site.id)));
            for (entry, (rank, keyed_bits)) in batch.iter().zip(prf_outputs) {
                let SiteEntry { ref site, occurrence_count, majority_margin, .. } = *entry;
                if let Some(priority_bucket) =
                    rank.priority_bucket(site, occurrence_count.into()).filter(|_| majority_margin != 0)
                {
                    by_role[keyed_bits.role(site.channel) as usize].push(Observation {
                        site_id: site.id,
                        keyed_bits,
                        function_index: site.function_index,
                        channel: site.channel,
                        priority_bucket,
                        hazard_class: site.hazards.class() as u8,
                        flags: u8::from(majority_margin > 0) | u8::from(site.status == SiteStatus::Changed) << 1,
                    });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::SecretKey;

    fn create_site(anchor: u32, detail: u32, bit: bool) -> Site {
        Site::new(Channel::Statements, anchor, detail << 8, bit, 1)
    }

    #[test]
    fn counts_sites_by_id_and_by_anchor() {
        let sites = [(1, 0), (1, 1), (1, 1), (2, 0)].map(|(anchor, detail)| create_site(anchor, detail, true));
        let table = SiteTable::new(&[&sites]);
        let counts: Vec<_> = table.entries().map(|entry| (entry.site_count, entry.occurrence_count)).collect();
        assert_eq!(counts, [(1, 3), (2, 3), (1, 1)]);
        assert_eq!(table.occurrence_count(&create_site(3, 0, true)), 1);
    }

    #[test]
    fn sites_with_one_id_yield_their_majority_bit_and_a_tie_is_an_erasure() {
        let layout = Layout::new(&SecretKey::from_seed(&[1; 32]).layout_key());
        let observe_bits = |bits: &[bool]| -> Vec<bool> {
            let sites: Vec<Site> = bits.iter().map(|&bit| create_site(1, 0, bit)).collect();
            SiteTable::new(&[&sites]).observations_by_role(&layout).iter().flatten().map(Observation::bit).collect()
        };
        assert_eq!(observe_bits(&[false, true, true]), [true]);
        assert_eq!(observe_bits(&[true, false, false]), [false]);
        assert!(observe_bits(&[true, false]).is_empty());
    }
}
