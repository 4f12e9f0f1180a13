//! Incremental update of a site table: after an edit, only the anchors that gained or lost a site are recounted.

use super::SiteTable;
use crate::format::Site;

/// The dirty bitmap is indexed by this many leading bits of the anchor. A collision only causes a redundant recount.
const ANCHOR_PREFIX_BITS: u32 = 18;
const BITMAP_WORDS: usize = (1 << ANCHOR_PREFIX_BITS) / 64;
/// The number of new sites that the greedy diff searches for a match of each old site.
const MAX_LOOKAHEAD: usize = 16;

/// An edit script that transforms one list of sites into another.
#[derive(Default)]
pub struct SiteEditScript {
    /// Each edit with its index in the old list, in ascending order.
    edits: Vec<(usize, SiteEdit)>,
}

#[derive(Clone, Copy)]
enum SiteEdit {
    InsertBefore(Site),
    Delete,
}

impl SiteEditScript {
    /// A greedy diff with bounded lookahead. The script is correct for any two lists, and short if they are similar.
    pub(crate) fn diff(old_sites: &[Site], mut new_sites: &[Site]) -> Self {
        let mut edits = Vec::new();
        for (index, old) in old_sites.iter().enumerate() {
            match new_sites
                .iter()
                .take(MAX_LOOKAHEAD)
                .position(|new| Site { choice_index: old.choice_index, ..*new } == *old)
            {
                Some(inserted_count) => {
                    edits.extend(new_sites[..inserted_count].iter().map(|&site| (index, SiteEdit::InsertBefore(site))));
                    new_sites = &new_sites[inserted_count + 1..];
                }
                None => edits.push((index, SiteEdit::Delete)),
            }
        }
        edits.extend(new_sites.iter().map(|&site| (old_sites.len(), SiteEdit::InsertBefore(site))));
        Self { edits }
    }
}

/// The entries of an edited module's site table that may differ from the original's.
pub struct SiteTableUpdate {
    /// One bit for each anchor prefix, set if an anchor with that prefix gained or lost a site.
    dirty_bitmap: Vec<u64>,
    pub(super) dirty_sites: SiteTable,
}

impl SiteTableUpdate {
    /// An update that replaces the whole table. `site_slices` are all sites of the edited module.
    pub(crate) fn from_all_sites(site_slices: &[&[Site]]) -> Self {
        Self { dirty_bitmap: vec![u64::MAX; BITMAP_WORDS], dirty_sites: SiteTable::new(site_slices) }
    }

    /// `edited_slices` are all sites of the original in order, with the edit script of each slice.
    pub fn new(edited_slices: &[(&[Site], &SiteEditScript)]) -> Self {
        let mut update = Self { dirty_bitmap: vec![0; BITMAP_WORDS], dirty_sites: SiteTable::new(&[]) };
        for (sites, script) in edited_slices {
            for (index, edit) in &script.edits {
                let prefix = anchor_prefix(match edit {
                    SiteEdit::InsertBefore(site) => site.id,
                    SiteEdit::Delete => sites[*index].id,
                });
                update.dirty_bitmap[prefix / 64] |= 1 << (prefix % 64);
            }
        }
        let (mut dirty_sites, is_dirty) = (Vec::new(), |site: &&Site| update.is_dirty(site.id));
        for (sites, script) in edited_slices {
            let mut next_index = 0;
            for &(index, edit) in &script.edits {
                dirty_sites.extend(sites[next_index..index].iter().filter(is_dirty));
                next_index = index;
                match edit {
                    SiteEdit::InsertBefore(site) => dirty_sites.push(site),
                    SiteEdit::Delete => next_index += 1,
                }
            }
            dirty_sites.extend(sites[next_index..].iter().filter(is_dirty));
        }
        Self { dirty_sites: SiteTable::new(&[&dirty_sites]), ..update }
    }

    /// Whether this update replaces the entry of `site_id`.
    #[inline]
    pub(super) fn is_dirty(&self, site_id: u64) -> bool {
        let prefix = anchor_prefix(site_id);
        self.dirty_bitmap[prefix / 64] >> (prefix % 64) & 1 == 1
    }
}

#[inline]
fn anchor_prefix(site_id: u64) -> usize {
    (site_id >> (64 - ANCHOR_PREFIX_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_chacha::rand_core::{Rng, SeedableRng};

    use super::*;
    use crate::evidence::KeyedObservations;
    use crate::format::{Channel, SecretKey};

    fn dump_sorted(observations: &KeyedObservations) -> Vec<String> {
        let all_roles = observations.by_width.iter().flatten().chain(&observations.pilots);
        let mut lines: Vec<_> = all_roles.map(|observation| format!("{observation:?}")).collect();
        lines.sort();
        lines
    }

    /// There are only 700 anchors, so that many sites share one and their order matters.
    fn generate_site(seed: u32, function_index: u32) -> Site {
        let (anchor, detail) = ((seed % 700).wrapping_mul(0x9e37_79b1), (seed % 3) << 8);
        let site = Site::new(Channel::Statements, anchor, detail, seed % 11 < 5, 1 + u8::from(seed % 13 < 4));
        Site { function_index, ..site }
    }

    #[test]
    fn an_incremental_update_equals_a_full_rebuild() {
        let (key, mut rng) = (SecretKey::from_seed(&[1; 32]).layout_key(), ChaCha8Rng::seed_from_u64(1));
        let mut sample_below = |bound: u32| rng.next_u32() % bound;
        for deletion_period in [2, 5, 50, 500] {
            let old_functions: Vec<Vec<Site>> = (0..30)
                .map(|function_index| (0..60).map(|_| generate_site(sample_below(u32::MAX), function_index)).collect())
                .collect();
            let mut new_functions = old_functions.clone();
            for (sites, function_index) in new_functions.iter_mut().zip(0..) {
                sites.retain(|_| sample_below(deletion_period) > 0);
                for _ in 0..sample_below(120 / deletion_period + 2) {
                    let index = sample_below(sites.len() as u32 + 1) as usize;
                    sites.insert(index, generate_site(sample_below(u32::MAX), function_index));
                }
            }
            let scripts: Vec<_> =
                old_functions.iter().zip(&new_functions).map(|(old, new)| SiteEditScript::diff(old, new)).collect();
            let edited_slices: Vec<_> = old_functions.iter().map(Vec::as_slice).zip(&scripts).collect();
            let [old, rebuilt] = [&old_functions, &new_functions]
                .map(|sites| KeyedObservations::new(&SiteTable::new(&[&sites.concat()]), &key));
            assert_ne!(dump_sorted(&old), dump_sorted(&rebuilt));
            let updated = old.with_update(&SiteTableUpdate::new(&edited_slices), &key);
            assert_eq!(dump_sorted(&updated), dump_sorted(&rebuilt), "deletion_period {deletion_period}");
        }
    }
}
