//! Incremental recoloring of the interference graph, in which the vertices are webs and the colors are locals.
//!
//! The coloring starts as the compiler's, and stays proper while webs are recolored and *constraint edges* are added.
//! A constraint edge keeps two webs in different locals although their live ranges do not overlap.

use foldhash::HashMap;

use super::interference::InterferenceMap;
use crate::analysis::{AccessSummary, FunctionAnalysis, LocalId, WebId};
use crate::debug_info::{FunctionConstraints, RecoloredAccess};
use crate::module::overwrite_leb128;

/// An assignment of the webs of one function to its locals.
pub struct Coloring<'a> {
    analysis: &'a FunctionAnalysis,
    constraints: FunctionConstraints<'a>,
    /// Indexed by web.
    colors: Vec<LocalId>,
    /// Whether the color of each web is final.
    is_locked: Vec<bool>,
    /// The adjacency lists of the constraint edges that later recoloring must respect.
    constraint_neighbors: HashMap<WebId, Vec<WebId>>,
    /// The constraint edges between locked webs, which are recorded only for display.
    satisfied_edges: Vec<(WebId, WebId)>,
    /// The web and offset of each write, sorted. Empty unless `constraints` has pins.
    write_offsets: Vec<(WebId, u32)>,
    /// Built on first use, because most functions are never recolored.
    interference: Option<InterferenceMap>,
}

/// The webs that must be evicted from a local before another web can be assigned to it.
pub(super) struct Conflicts {
    pub webs: Vec<WebId>,
    /// Their total access count, which is the cost of evicting them.
    pub access_count: u32,
}

impl<'a> Coloring<'a> {
    /// Creates the coloring that the analyzed function has.
    pub(super) fn new(analysis: &'a FunctionAnalysis, constraints: FunctionConstraints<'a>) -> Self {
        let mut write_offsets = Vec::new();
        if constraints.has_pins() {
            let writes = analysis.summarize_accesses().filter(|access| access.is_write);
            write_offsets.extend(writes.map(|write| (write.web, write.offset)));
            write_offsets.sort_unstable();
        }
        Self {
            analysis,
            constraints,
            colors: analysis.webs().iter().map(|web| web.local).collect(),
            is_locked: analysis.webs().iter().map(|web| web.is_precolored).collect(),
            constraint_neighbors: HashMap::default(),
            satisfied_edges: Vec::new(),
            write_offsets,
            interference: None,
        }
    }

    /// Returns the local that `web` is currently assigned to.
    pub(crate) fn get_color(&self, web: WebId) -> LocalId {
        self.colors[web.index()]
    }

    /// Returns all constraint edges, sorted and without duplicates.
    pub(crate) fn collect_constraint_edges(&self) -> Vec<(WebId, WebId)> {
        let directed_edges = self
            .constraint_neighbors
            .iter()
            .flat_map(|(&web, neighbors)| neighbors.iter().map(move |&neighbor| (web, neighbor)));
        let mut edges: Vec<_> = directed_edges.filter(|(web, neighbor)| web < neighbor).collect();
        edges.extend(&self.satisfied_edges);
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    /// Returns the accesses of the webs whose color has changed.
    pub(super) fn list_recolored_accesses(&self) -> impl Iterator<Item = RecoloredAccess> {
        // Without an interference map no web has been recolored, so the accesses need not be scanned.
        let accesses = self.interference.iter().flat_map(|_| self.analysis.summarize_accesses());
        accesses.filter(|access| access.local != self.get_color(access.web)).map(|access| RecoloredAccess {
            offset: access.offset,
            new_local: self.get_wasm_index(self.get_color(access.web)),
        })
    }

    /// Overwrites the local index of each recolored access in `body`.
    pub(super) fn apply(&self, body: &mut [u8]) {
        self.list_recolored_accesses()
            .for_each(|access| overwrite_leb128(&mut body[access.offset as usize + 1..], access.new_local));
    }

    /// Records a constraint edge between two webs whose colors differ and will not change again.
    pub(super) fn record_satisfied_edge(&mut self, first: WebId, second: WebId) {
        self.satisfied_edges.push((first.min(second), first.max(second)));
    }

    /// Adds a constraint edge. If the webs share a color, first recolors one that has at most `max_access_count`
    /// accesses. Returns `false`, and adds no edge, if that fails.
    pub(super) fn try_add_constraint_edge(&mut self, first: WebId, second: WebId, max_access_count: u32) -> bool {
        let webs = self.analysis.webs();
        let mut endpoints = [first, second];
        endpoints.sort_by_key(|web| webs[web.index()].access_count);
        let mut small_endpoints =
            endpoints.into_iter().filter(|web| webs[web.index()].access_count <= max_access_count);
        let is_satisfied = self.get_color(first) != self.get_color(second)
            || small_endpoints.any(|web| self.try_recolor_first_fit(web));
        if is_satisfied {
            self.constraint_neighbors.entry(first).or_default().push(second);
            self.constraint_neighbors.entry(second).or_default().push(first);
        }
        is_satisfied
    }

    /// Whether `access` is a write that the debug constraints forbid moving.
    pub(super) fn is_pinned_write(&self, access: AccessSummary) -> bool {
        access.is_write && !self.constraints.allows_write_change(self.get_wasm_index(access.local), access.offset)
    }

    /// Returns the other locals that `web` may be assigned to, most used first, without checking for interference.
    pub(super) fn list_candidate_colors(&mut self, web: WebId) -> Vec<LocalId> {
        let current_color = self.get_color(web);
        if !self.can_recolor(web) {
            return Vec::new();
        }
        let mut locals = self.get_or_build_interference().compatible_locals(current_color).to_vec();
        locals.retain(|&local| local != current_color && self.allows_write_changes(web, local));
        locals
    }

    /// Makes the current color of `web` final.
    pub(super) fn lock_color(&mut self, web: WebId) {
        self.is_locked[web.index()] = true;
    }

    /// Finds the webs in `local` that have an interference or constraint edge to `web`. Returns `None` if one of them
    /// cannot be recolored, or if they have more than `max_access_count` accesses in total.
    pub(super) fn find_conflicts(&mut self, web: WebId, local: LocalId, max_access_count: u32) -> Option<Conflicts> {
        self.get_or_build_interference();
        let interfering =
            self.interference.iter().flat_map(|interference| interference.find_interfering_webs(web, local));
        let neighbors = self.constraint_neighbors.get(&web).into_iter().flatten().copied();
        let mut conflicts = Conflicts { webs: Vec::new(), access_count: 0 };
        for conflicting_web in interfering.chain(neighbors.filter(|&neighbor| self.get_color(neighbor) == local)) {
            if !conflicts.webs.contains(&conflicting_web) {
                conflicts.access_count += self.analysis.webs()[conflicting_web.index()].access_count.max(1);
                if conflicts.access_count > max_access_count || !self.can_recolor(conflicting_web) {
                    return None;
                }
                conflicts.webs.push(conflicting_web);
            }
        }
        Some(conflicts)
    }

    /// Assigns `web` to `local`, after recoloring each of `evicted_webs` to a free local. If one of them has none,
    /// rolls back and returns `false`.
    pub(super) fn try_recolor_with_eviction(&mut self, web: WebId, local: LocalId, evicted_webs: &[WebId]) -> bool {
        let previous_color = self.get_color(web);
        self.unassign_web(web);
        let recolored_count = evicted_webs.iter().take_while(|&&evicted| self.try_recolor_first_fit(evicted)).count();
        if recolored_count == evicted_webs.len() {
            self.assign_web(web, local);
            return true;
        }
        for &evicted in &evicted_webs[..recolored_count] {
            self.unassign_web(evicted);
            self.assign_web(evicted, local);
        }
        self.assign_web(web, previous_color);
        false
    }

    /// Recolors `web` to the first candidate without conflicts, and returns whether there was one.
    fn try_recolor_first_fit(&mut self, web: WebId) -> bool {
        let free_local =
            self.list_candidate_colors(web).into_iter().find(|&local| self.find_conflicts(web, local, 0).is_some());
        if let Some(local) = free_local {
            self.unassign_web(web);
            self.assign_web(web, local);
        }
        free_local.is_some()
    }

    fn can_recolor(&self, web: WebId) -> bool {
        self.constraints.allows_recoloring
            && !self.is_locked[web.index()]
            && self.allows_write_changes(web, self.analysis.webs()[web.index()].local)
    }

    /// Whether the debug constraints allow redirecting all writes of `web` to or from `local`.
    fn allows_write_changes(&self, web: WebId, local: LocalId) -> bool {
        let first_index = self.write_offsets.partition_point(|&(write_web, _)| write_web < web);
        let mut writes = self.write_offsets[first_index..].iter().take_while(|&&(write_web, _)| write_web == web);
        writes.all(|&(_, offset)| self.constraints.allows_write_change(self.get_wasm_index(local), offset))
    }

    fn get_wasm_index(&self, local: LocalId) -> u32 {
        self.analysis.locals()[local.index()].wasm_index
    }

    fn unassign_web(&mut self, web: WebId) {
        let local = self.get_color(web);
        self.get_or_build_interference().remove_web(web, local);
    }

    fn assign_web(&mut self, web: WebId, local: LocalId) {
        self.get_or_build_interference().insert_web(web, local);
        self.colors[web.index()] = local;
    }

    fn get_or_build_interference(&mut self) -> &mut InterferenceMap {
        self.interference.get_or_insert_with(|| InterferenceMap::new(self.analysis))
    }
}
