//! Observes the original's coloring sites in the suspect, by inferring which webs were recolored.
//!
//! Optimizers renumber and coalesce locals, so each local of the original is first mapped to a local of the suspect, by
//! a weighted majority vote of its webs. A web in its local's *mapped local* was not recolored, and counts as following
//! its original predecessor, whatever was inserted between them. A web in any other local yields two observations: a 0
//! for its original predecessor, and a 1 for its new one.

use super::function_mapping::{FunctionMapping, MajorityVote};
use crate::analysis::{FunctionAnalysis, LocalId, WebId};
use crate::carrier::web_predecessors::{build_site, is_eligible};
use crate::format::{Site, SiteStatus};

/// The factor on a web's vote if its predecessor in the suspect's local is not from a different original local. A
/// recolored web usually has such a predecessor.
const CONSISTENT_VOTE_FACTOR: u32 = 8;
/// The vote weight of a precolored web, which the embedder cannot recolor.
const PRECOLORED_VOTE_WEIGHT: u32 = 1 << 20;

/// A web that no longer shares a local with its original predecessor.
#[derive(Clone, Copy)]
pub(super) struct Recoloring {
    /// The predecessor, and the recolored web.
    pub webs: [WebId; 2],
    /// The Wasm index of the web's local in the original.
    pub original_local: u32,
    /// The Wasm index of the web's local in the suspect.
    pub suspect_local: u32,
    /// The site that the recoloring removed.
    pub site: Site,
}

/// A web of the original, with the Wasm index of its local in the suspect if that is known.
#[derive(Clone, Copy)]
struct AlignedWeb {
    id: WebId,
    suspect_local: Option<u32>,
}

/// Maps each local of the suspect to the original's local that it currently represents.
#[derive(Default)]
struct InverseLocalMap {
    /// Each value with the generation in which it was set, so that clearing takes constant time.
    entries: Vec<(u64, LocalId)>,
    generation: u64,
}

impl InverseLocalMap {
    fn clear(&mut self) {
        self.generation += 1;
    }

    #[inline]
    fn get(&self, suspect_local: u32) -> Option<LocalId> {
        let entry = self.entries.get(suspect_local as usize);
        entry.filter(|(generation, _)| *generation == self.generation).map(|&(_, original_local)| original_local)
    }

    /// Returns the previous value.
    #[inline]
    fn insert(&mut self, suspect_local: u32, original_local: LocalId) -> Option<LocalId> {
        let previous = self.get(suspect_local);
        if self.entries.len() <= suspect_local as usize {
            self.entries.resize(suspect_local as usize + 1, (0, original_local));
        }
        self.entries[suspect_local as usize] = (self.generation, original_local);
        previous
    }
}

/// Reusable buffers for [`ColoringAligner::align_sites`].
#[derive(Default)]
pub(super) struct ColoringAligner {
    /// The webs of the current channel, in order of first use.
    webs: Vec<AlignedWeb>,
    /// For each local of the original, the vote on its mapped local.
    mapped_locals: Vec<MajorityVote>,
    inverse_map: InverseLocalMap,
    /// The most recent web in each local of the original, followed by the locals that contain only recolored webs.
    last_webs: Vec<Option<AlignedWeb>>,
}

impl ColoringAligner {
    /// Emits the observed sites of both coloring channels, and each recoloring.
    pub(crate) fn align_sites(
        &mut self,
        mapping: &FunctionMapping<'_>,
        emit_site: &mut impl FnMut(Site),
        emit_recoloring: &mut impl FnMut(Recoloring),
    ) {
        let analysis = mapping.original;
        for is_merge in [true, false] {
            self.webs.clear();
            for &id in analysis.webs_by_first_read() {
                let web = &analysis.webs()[id.index()];
                if web.is_merge == is_merge && is_eligible(web) {
                    // If a web changed between merge and single-definition, the optimizer chose its local.
                    let mapped_web = mapping.get_mapped_web(id).filter(|mapped| mapped.is_merge == is_merge);
                    self.webs.push(AlignedWeb { id, suspect_local: mapped_web.map(|mapped| mapped.local_index) });
                }
            }
            if self.webs.len() > 1 {
                self.map_locals(mapping, is_merge);
                self.emit_observations(analysis, emit_site, emit_recoloring);
            }
        }
    }

    fn map_locals(&mut self, mapping: &FunctionMapping<'_>, is_merge: bool) {
        let analysis = mapping.original;
        self.mapped_locals.clear();
        self.mapped_locals.resize(analysis.locals().len(), MajorityVote::default());
        self.inverse_map.clear();
        for &id in analysis.webs_by_first_read() {
            let web = &analysis.webs()[id.index()];
            // An optimizer that preserves the coloring of merge webs may still recolor the single-definition webs.
            let is_informative = web.is_merge || !is_merge;
            let Some(mapped) =
                mapping.get_mapped_web(id).filter(|mapped| is_informative && mapped.is_merge == web.is_merge)
            else {
                continue;
            };
            let is_consistent = web.is_merge != is_merge
                || self.inverse_map.insert(mapped.local_index, web.local).is_none_or(|previous| previous == web.local);
            // A web with more accesses costs more to recolor, so it is more likely to be in the mapped local.
            let weight = (web.access_count + 4).saturating_mul(if is_consistent { CONSISTENT_VOTE_FACTOR } else { 1 });
            self.mapped_locals[web.local.index()]
                .add_vote(mapped.local_index, if web.is_precolored { PRECOLORED_VOTE_WEIGHT } else { weight });
        }
        self.inverse_map.clear();
        for (vote, original_local) in self.mapped_locals.iter().zip(0..) {
            if let Some(suspect_local) = vote.winner() {
                self.inverse_map.insert(suspect_local, LocalId(original_local));
            }
        }
    }

    fn emit_observations(
        &mut self,
        analysis: &FunctionAnalysis,
        emit_site: &mut impl FnMut(Site),
        emit_recoloring: &mut impl FnMut(Recoloring),
    ) {
        let Self { webs, mapped_locals, inverse_map, last_webs } = self;
        last_webs.clear();
        last_webs.resize(mapped_locals.len(), None);
        for &aligned in webs.iter() {
            let web = &analysis.webs()[aligned.id.index()];
            let build_site_after = |predecessor: AlignedWeb| {
                build_site(web, web.context_hash(), Some(analysis.webs()[predecessor.id.index()].context_hash()))
            };
            let predecessor = last_webs[web.local.index()];
            let Some(suspect_local) = aligned.suspect_local else {
                last_webs[web.local.index()] = Some(aligned);
                continue;
            };
            if web.is_precolored
                || mapped_locals[web.local.index()].winner().is_none_or(|mapped_local| mapped_local == suspect_local)
            {
                let previous_local = inverse_map.insert(suspect_local, web.local);
                // The only web of a local always wins the vote, even if it was recolored. It therefore counts as
                // following its predecessor in the suspect.
                let predecessor = predecessor.or_else(|| last_webs[previous_local?.index()]);
                if let Some(predecessor) =
                    predecessor.filter(|predecessor| !web.is_precolored && predecessor.suspect_local.is_some())
                {
                    emit_site(build_site_after(predecessor));
                }
                last_webs[web.local.index()] = Some(aligned);
                continue;
            }
            if let Some(predecessor) = predecessor {
                let site = Site { bit: false, status: SiteStatus::Changed, ..build_site_after(predecessor) };
                emit_site(site);
                let original_local = analysis.locals()[web.local.index()].wasm_index;
                emit_recoloring(Recoloring { webs: [predecessor.id, aligned.id], original_local, suspect_local, site });
            }
            let new_local = inverse_map.get(suspect_local).unwrap_or_else(|| {
                last_webs.push(None);
                LocalId(last_webs.len() as u32 - 1)
            });
            inverse_map.insert(suspect_local, new_local);
            if let Some(new_predecessor) = last_webs[new_local.index()].replace(aligned) {
                emit_site(Site { status: SiteStatus::Changed, ..build_site_after(new_predecessor) });
            }
        }
    }
}
